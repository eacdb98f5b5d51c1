"""Columns of numbers out of a text table, as loggers and spreadsheets write them."""

import csv
import math
import re
import statistics
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from upright.files.errors import BadInput

SEPARATORS = ";\t|, "  # in order of preference: commas and spaces also occur inside cells
COMMENTS = ("#", "%", "//")
BLANKS = {"", "-", "na", "n/a", "#n/a", "null", "none"}
TIME_UNITS = ("s", "sec", "seconds", "ms", "us", "µs", "ns")
HEADER_WITHIN = 200_000  # characters from the start of the text
HEADER_LINES = 50  # above the first row of numbers, in which the header is looked for
SAMPLE_ROWS, LONGEST_SAMPLE = 20, 20_000  # rows of numbers, and their characters, from which the separator is found
MOST_BROKEN = 0.01  # of the rows; more are no accident, and are not left out
BLOCK = 1_000_000  # characters parsed at a time: one odd line slows only its own block
LONGEST_WORD = 32  # in a column of text; a fault's name is shorter
LONGEST_CELL_QUOTED = 40  # in a message

NUMBER = re.compile(r"[-+−]?[\d.,]*\d[.,]?([eE][-+]?\d+)?")  # with either decimal mark
NUMBER_START = re.compile(r"[-+−]?\.?\d")
ROW_START = re.compile(r"""[^\w#%/]*\d""")
UNFINISHED_NUMBER = re.compile(r"[-+.]|[-+.\d]+[eE][-+]?")
# A time of day, after any date. Only the minutes and seconds are used, so the date's order does not matter.
CLOCK = re.compile(r"(?:[\d./-]{8,10}[T ]+)?(?:\d?\d:)?(\d?\d):(\d\d(?:[.,]\d+)?)(?: ?[AP]M|Z|[-+]\d\d:\d\d)?")
HOUR_S = 3600
AMBIGUOUS_COMMA = re.compile(r"[-+−]?[1-9]\d{0,2},\d{3}")  # 1,200 may be 1.2 or 1200


@dataclass(frozen=True)
class Header:
    names: list[str]  # all are empty if the text has no row of names
    separator: str
    line: int  # counted from 1
    end: int  # where the rows start in the text


@dataclass
class Findings:
    """What the slow parser has met."""

    marks: dict[str, str] = field(default_factory=dict)  # an example of each decimal mark
    unreadable: dict[int, str] = field(default_factory=dict)  # by the line's number, what is wrong with it
    short: list[int] = field(default_factory=list)  # the lines that have too few cells
    has_clock: bool = False


def find_header(text: str) -> Header:
    """The last row of names above the numbers that is as wide as they are. A row of units joins the names."""
    lines = text[:HEADER_WITHIN].splitlines(keepends=True)
    separator = _separator_of(lines)
    rows = ((index, _split(line, separator)) for index, line in enumerate(lines) if not _is_comment(line))
    numbers = ((index, len(_trimmed(cells))) for index, cells in rows if sum(map(_is_number, cells)) >= 2)
    widths = dict(islice(numbers, HEADER_LINES))
    for index, width in widths.items():
        if header := _header_above(lines[:index], separator, width):
            return header
    if not widths:
        raise BadInput("it has no rows of numbers")
    first = min(widths)
    return Header([""] * statistics.mode(widths.values()), separator, first, sum(map(len, lines[:first])))


def _separator_of(lines: Sequence[str]) -> str:
    """It is judged from late rows of numbers, as the first lines may be titles and the very last may be cut short."""
    rows = [" ".join(filter(None, line.strip("\r\n").split(" "))) for line in lines if ROW_START.match(line)]
    sample = "\n".join(rows[-SAMPLE_ROWS - 1 : -1] or rows)[:LONGEST_SAMPLE]
    sniffer = csv.Sniffer()
    sniffer.preferred = list(SEPARATORS)
    try:
        return sniffer.sniff(sample, SEPARATORS).delimiter
    except csv.Error:
        return ","  # then a row that has too many cells or too few is named


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith(COMMENTS)


def _is_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell) or CLOCK.fullmatch(cell))


def _header_above(lines: Sequence[str], separator: str, width: int) -> Header | None:
    """The nearest of these lines that names `width` columns. A comment is taken only if no other line does."""
    units: list[str] = []
    nearest_first = range(len(lines) - 1, max(len(lines) - HEADER_LINES, -1), -1)
    for index in sorted(nearest_first, key=lambda index: _is_comment(lines[index])):
        names = _split(re.sub(r"^\s*(#|%|//)", "", lines[index]), separator)
        filled = [name for name in names if name]
        if len(_trimmed(names)) < width or len(filled) < 2 or any(NUMBER_START.match(name) for name in filled):
            continue
        bare = [name.strip("()[]-").lower() for name in names]
        if not units and (bare[0] in TIME_UNITS or set(bare) <= {"", *TIME_UNITS}):
            units = bare
            continue
        padded_units = units + [""] * len(names)
        names = [f"{name} ({unit})" if unit else name for name, unit in zip(names, padded_units, strict=False)]
        return Header(names, separator, index + 1, sum(map(len, lines[: index + 1])))
    return None


def read_columns(
    text: str, header: Header, columns: Mapping[str, int], words: str
) -> tuple[dict[str, NDArray[Any]], list[int]]:
    """The columns at these indices, the time first, and the numbers of the broken lines that were left out.

    An empty cell is NaN. The column `words` is text.
    """
    dtype = np.dtype([(role, f"U{LONGEST_WORD}" if role == words else float) for role in columns])
    parts: dict[str, list[NDArray[Any]]] = {role: [np.empty(0, "U1" if role == words else float)] for role in columns}
    line, line_numbers, found = header.line + 1, [np.empty(0, int)], Findings()
    for block in _blocks(text, header):
        lines = block.splitlines()
        if (rows := _clean_rows(block, lines, header, columns, dtype)) is not None:
            line_numbers.append(np.arange(line, line + len(rows)))
        else:
            by_line = dict(_rows(lines, line, header, columns, words, found))
            rows = np.array(list(by_line.values()), dtype)
            line_numbers.append(np.array(list(by_line), int))
        for role in columns:
            parts[role].append(_narrowed(rows[role]) if role == words else rows[role].copy())
        line += len(lines)
    values = {role: np.concatenate(part) for role, part in parts.items()}
    values, broken = _without_broken_lines(values, np.concatenate(line_numbers), found)
    marks_are_mixed = "." in found.marks and len(found.marks) > 1
    if marks_are_mixed or list(found.marks) == ["either"]:
        raise BadInput(f"it has {' and '.join(found.marks.values())}: use one decimal mark, and none for thousands")
    return values, broken


def _without_broken_lines(
    values: dict[str, NDArray[Any]], line_numbers: NDArray[Any], found: Findings
) -> tuple[dict[str, NDArray[Any]], list[int]]:
    """A serial line loses a few bytes now and then. That leaves a row unreadable, short, or with a stray time."""
    allowed = MOST_BROKEN * len(line_numbers)
    if len(found.unreadable) > allowed:
        raise BadInput(next(iter(found.unreadable.values())))
    is_broken = np.isin(line_numbers, found.short)
    # Rows are short by design if there are many, or if they hold a column that the others leave empty.
    numbers = [column for column in values.values() if column.dtype == float]
    if is_broken.sum() > allowed or any(np.isnan(column[~is_broken]).all() for column in numbers):
        is_broken[:] = False
    time = next(iter(values.values()))
    timed = np.flatnonzero(np.isfinite(time) & ~is_broken)
    if found.has_clock:
        time[timed] = np.unwrap(time[timed], period=HOUR_S)
    before, now, after = time[timed[:-2]], time[timed[1:-1]], time[timed[2:]]
    strays = timed[1:-1][(before <= after) & ((now < before) | (now > after))]
    is_broken[strays] = len(strays) <= allowed
    broken = sorted([*found.unreadable, *line_numbers[is_broken].tolist()])
    return {role: column[~is_broken] if broken else column for role, column in values.items()}, broken


def _narrowed(words: NDArray[np.str_]) -> NDArray[np.str_]:
    """The words in the narrowest type that holds them, which saves memory in a long log."""
    words = np.strings.strip(words)
    return words.astype(f"U{np.strings.str_len(words).max(initial=1)}")


def _blocks(text: str, header: Header) -> Iterator[str]:
    """The rows in blocks of whole lines. A last line is left out if it was cut short, as by a crash of the logger."""
    start, end = header.end, len(text)
    tail = text[max(start, end - HEADER_WITHIN) :].splitlines(keepends=True)[-2:]
    if len(tail) == 2 and not tail[1].endswith(("\n", "\r")):
        before, last = (_split(line, header.separator) for line in tail)
        if len(last) < len(before) or "\0" in tail[1] or UNFINISHED_NUMBER.fullmatch(last[-1]):
            end -= len(tail[1])
    while start < end:
        stop = text.find("\n", start + BLOCK, end) + 1 or end
        yield text[start:stop]
        start = stop


def _clean_rows(
    block: str, lines: list[str], header: Header, columns: Mapping[str, int], dtype: np.dtype[Any]
) -> NDArray[Any] | None:
    """The rows by numpy's fast parser, or None if any needs a closer look."""
    if '"' in block or block.count(header.separator) != len(lines) * (len(header.names) - 1):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return np.loadtxt(
                lines, dtype, comments=None, delimiter=header.separator, usecols=list(columns.values()), ndmin=1
            )
    except ValueError:
        return None


def _rows(
    lines: list[str], first: int, header: Header, columns: Mapping[str, int], words: str, found: Findings
) -> Iterator[tuple[int, tuple[float | str, ...]]]:
    """The rows by the slow parser, each with its line's number, from `first` on."""
    width, time = len(header.names), next(iter(columns.values()))
    for number, line in enumerate(lines, first):
        cells = _split(line, header.separator)
        missing = width - len(cells)
        cells += [""] * missing
        if _is_comment(line) or not re.search(r"\d", cells[time]) or sum(map(bool, cells)) < 2:
            continue  # a remark, an empty row, or the header again
        if any(cells[width:]):
            found.unreadable[number] = f"line {number} has {len(_trimmed(cells))} cells, where the header has {width}"
            continue
        if missing > 0:
            found.short.append(number)
        row: list[float | str] = []
        marks = {}
        for role, index in columns.items():
            cell = cells[index]
            if role == words:
                row.append(cell)
            elif index == time and ":" in cell and (clock := CLOCK.fullmatch(cell)):
                found.has_clock = True
                row.append(60 * int(clock[1]) + _number(clock[2]))
            else:
                try:
                    row.append(_number(cell))
                except ValueError:
                    name, quoted = header.names[index] or f"column {index + 1}", cell[:LONGEST_CELL_QUOTED]
                    found.unreadable[number] = f"line {number} has {quoted!r} for `{name}`, not a plain number"
                    break
                if (mark := _decimal_mark(cell)) and mark not in found.marks:
                    marks[mark] = f"{cell} on line {number}"
        else:
            found.marks |= marks  # if both are in use, one of them may group thousands
            yield number, tuple(row)


def _decimal_mark(cell: str) -> str:
    if "," not in cell:
        return "." if "." in cell else ""
    return "either" if AMBIGUOUS_COMMA.fullmatch(cell) else ","


def _number(cell: str) -> float:
    return math.nan if cell.lower() in BLANKS else float(cell.replace(",", ".").replace("−", "-"))


def _split(line: str, separator: str) -> list[str]:
    if '"' in line and len(line) < csv.field_size_limit():
        cells = next(csv.reader([line.strip("\r\n ")], delimiter=separator, skipinitialspace=True))
    else:
        cells = line.split(None if separator == " " else separator) or [""]
    return [cell.strip() for cell in cells]


def _trimmed(cells: list[str]) -> list[str]:
    """Without the empty cells at the end."""
    return cells[: max((index + 1 for index, cell in enumerate(cells) if cell), default=0)]
