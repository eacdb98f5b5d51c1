"""The one reader of logs, ours and other people's.

A column's *role* is its name in our own logs, such as "angle". Errors are raised as clauses about the log, which
`read_log` makes into a sentence.
"""

from __future__ import annotations  # `Rig` is not imported, and `help(read_log)` must not look for it

import math
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from upright.files.errors import BadInput
from upright.files.log.captures import as_table
from upright.files.log.containers import Columns, chosen_columns, mat_columns, npz_columns, sheet_text
from upright.files.log.layout import COUNTS, METRES, RADIANS, SECONDS, SIGNED, UNITS, Layout
from upright.files.log.schema import COLUMNS, NEEDED_COLUMNS, OPTIONAL_COLUMNS, Log
from upright.files.log.table import find_header, read_columns
from upright.files.reading import PathLike, read_bytes, read_text

if TYPE_CHECKING:  # only a rig's counts and its kind are used
    from upright.sim.rig import Rig

LIMIT_MB = 500  # two hours at 1 kHz
ARRAY_READERS = {".mat": mat_columns, ".npz": npz_columns}
WORKBOOKS = (".xlsx", ".xlsm", ".ods")
LARGEST_VALUE = 1e20  # above a Unix time in nanoseconds
LARGEST_COMMAND = 1.001  # a full command, with room for rounding
WRAPPED_SPAN = 1.001 * math.tau  # one turn, likewise
MOST_SHARED_TIMES = 0.2  # of the rows; if more differ from a row of the same time, the time has too few digits
MOST_NAMES_LISTED, LONGEST_NAME_LISTED = 30, 60  # in a message
TIME_NAMES = ("time", "t", "timestamp")
# A log with a column of such a name was driven, so it is not taken for a free swing.
COMMAND_NAMES = re.compile(r"(^|_)(u|cmd|pwm|duty|volts?|voltage|action|input|control|force|torque|motor)\d*($|_)")
NO_FAULT = ("0", "0.0", "false", "False", "none", "None", "ok", "OK")  # as other programs write it
SPELLINGS = {"sec": "s", "seconds": "s", "µs": "us", "radians": "rad", "degrees": "deg", "°": "deg", "rev": "turns"}
HEADING = re.compile(r"(?P<name>.+?)(?:[(\[](?P<bracketed>.*)[)\]]|[_/ ](?P<suffix>[^_/ ()\[\]]+))")

Column = NDArray[np.float64]


class Chosen(NamedTuple):
    """The columns that have a role, as the file has them."""

    columns: dict[str, Any]
    headings: dict[str, str]
    broken_lines: list[int]


def read_log(path: PathLike, *, rig: Rig | None = None, **layout: Any) -> Log:
    """The log at `path`, in our units and signs. `layout` holds fields of `Layout`; a unit of counts needs `rig`.

    A log with neither position nor command is a free swing, and both are 0. Before the first recorded command,
    the command is NaN.
    """
    options, suffix = Layout(**layout), Path(path).suffix.lower()
    is_text = suffix not in (*ARRAY_READERS, *WORKBOOKS)
    contents = (read_text if is_text else read_bytes)(path, "log", LIMIT_MB)
    try:
        if isinstance(contents, str):
            chosen = _from_text(*as_table(contents), options)
        elif suffix in WORKBOOKS:
            chosen = _from_text(sheet_text(contents, LIMIT_MB), 0, options)
        else:
            chosen = _from_arrays(ARRAY_READERS[suffix](contents, LIMIT_MB), options)
        scales = {}
        for role in (role for role in UNITS if role in chosen.headings):
            _, stated_unit = _name_and_unit(chosen.headings[role])
            scales[role] = _scale(role, getattr(options, f"{role}_unit") or stated_unit, rig)
        return _assemble(_in_our_units_and_signs(chosen.columns, scales, options), chosen.broken_lines)
    except BadInput as error:
        raise BadInput(f"Cannot use the log {path}: {error}.") from None


def _from_text(text: str, added_lines: int, layout: Layout) -> Chosen:
    """The first `added_lines` are not in the file, so they do not count in the numbers of lines."""
    header = find_header(text)
    indices = _choose_columns(header.names, layout)
    columns, broken_lines = read_columns(text, replace(header, line=header.line - added_lines), indices, words="fault")
    if "fault" in columns:
        columns["fault"] = np.where(np.isin(columns["fault"], NO_FAULT), "", columns["fault"])
    return Chosen(columns, {role: header.names[index] for role, index in indices.items()}, broken_lines)


def _from_arrays(arrays: Columns, layout: Layout) -> Chosen:
    names = [name for name, _ in arrays]
    indices = {role: index for role, index in _choose_columns(names, layout).items() if role != "fault"}
    return Chosen(chosen_columns(arrays, indices), {role: names[index] for role, index in indices.items()}, [])


def _plain(name: str) -> str:
    """The name in lower case, with one underscore between its words."""
    return re.sub(r"[\s_-]+", "_", name.lower()).strip("_")


def _name_and_unit(heading: str) -> tuple[str, str | None]:
    """`Angle (deg)`, `angle [°]` and `angle_deg` are all the angle in degrees."""
    if match := HEADING.fullmatch(heading.lower()):
        unit = (match["bracketed"] or match["suffix"] or "").strip()
        unit = SPELLINGS.get(unit, unit)
        if unit in (*SECONDS, *METRES, *RADIANS, COUNTS):
            return _plain(match["name"]), unit
        if match["bracketed"] is not None:
            return _plain(match["name"]), None
    return _plain(heading), None


def _choose_columns(names: list[str], layout: Layout) -> dict[str, int]:
    listing = ", ".join(name[:LONGEST_NAME_LISTED] for name in names[:MOST_NAMES_LISTED] if name)
    listing = listing or f"unnamed, and numbered from 1 to {len(names)}"
    indices = {}
    for role in COLUMNS:
        given = None if getattr(layout, role, None) is None else str(getattr(layout, role))
        usual_names = TIME_NAMES if role == "time" else (role,)
        for wanted in (given,) if given else usual_names:
            found = _columns_called(wanted, names)
            if len(found) > 1:
                raise BadInput(f"{len(found)} of its columns are called `{wanted}`")
            if found:
                indices[role] = found[0]
                break
        if given and role not in indices:
            raise BadInput(f"it has no column `{given}` for --{role}; its columns are {listing}")
    free_swing = "position" not in indices and "command" not in indices
    unused = [name for index, name in enumerate(names) if name and index not in indices.values()]
    if free_swing and len(unused) > 1 and any(COMMAND_NAMES.search(_name_and_unit(name)[0]) for name in unused):
        raise BadInput(f"say with --position and --command which of its columns ({listing}) those are")
    needed = ("time", "angle") if free_swing else NEEDED_COLUMNS
    if missing := [role for role in needed if role not in indices]:
        raise BadInput(f"say with --{missing[0]} which of its columns ({listing}) is the {missing[0]}")
    if len(set(indices.values())) < len(indices):
        raise BadInput("one of its columns is named for two purposes")
    return indices


def _columns_called(wanted: str, names: list[str]) -> list[int]:
    """The exact matches; or else those that differ only in case and spacing; or else those that add a unit.

    A number that is no name counts the columns from 1.
    """
    return (
        [index for index, name in enumerate(names) if name == wanted]
        or [index for index, name in enumerate(names) if _plain(name) == _plain(wanted)]
        or [index for index, name in enumerate(names) if _name_and_unit(name)[0] == _plain(wanted)]
        or [index for index in range(len(names)) if wanted == str(index + 1)]
    )


def _scale(role: str, unit: str | None, rig: Rig | None) -> float:
    """The factor that turns the column's unit into ours."""
    if unit is None:
        return 1.0
    if unit == COUNTS and role != "time":
        if rig is None:
            raise BadInput(f"its {role} is in counts, which only a rig file can convert")
        return 1 / (rig.angle_counts_per_rad if role == "angle" else rig.position_counts_per_unit)
    position_units = METRES | RADIANS if rig is None else {"cart": METRES, "rotary": RADIANS}[rig.kind]
    known = {"time": SECONDS, "position": position_units, "angle": RADIANS}[role]
    if unit not in known:
        raise BadInput(f"this rig's {role} cannot be in {unit}: give --{role}-unit {' or '.join(known)}")
    return known[unit]


def _in_our_units_and_signs(columns: dict[str, Any], scales: dict[str, float], layout: Layout) -> dict[str, Any]:
    for role in NEEDED_COLUMNS:
        if role in columns and (np.abs(columns[role]) > LARGEST_VALUE).any():
            raise BadInput(f"its {role} reaches {np.nanmax(np.abs(columns[role])):g}, which is impossible on a rig")
    if not isinstance(layout.angle_zero, str):
        columns["angle"] -= layout.angle_zero
    for role, scale in (scales | {"command": 1 / layout.command_scale}).items():
        if role in columns:
            columns[role] *= -scale if role in layout.flip else scale
    if layout.angle_zero == "down":
        columns["angle"] += math.pi
    if "command" not in columns:
        columns |= {role: np.zeros_like(columns["time"]) for role in SIGNED if role != "angle"}
    if (np.abs(columns["command"]) > LARGEST_COMMAND).any():
        raise BadInput(
            f"its command reaches {np.nanmax(np.abs(columns['command'])) * layout.command_scale:g}: say with "
            "--command-scale what the column reads at a full command, such as the supply's volts"
        )
    return columns


def _assemble(columns: dict[str, Any], broken_lines: list[int]) -> Log:
    """One row for each angle. Positions and commands may have rows of their own."""
    time = columns["time"]
    angles, positions, commands = (_rows_with(columns, role) for role in ("angle", "position", "command"))
    at = time[angles]
    return Log(
        time=at,
        position=np.interp(at, time[positions], _unwrapped(columns["position"][positions])),
        angle=_unwrapped(columns["angle"][angles]),
        command=_mean_commands(at, time[commands], columns["command"][commands]),
        **{role: columns[role][angles] for role in OPTIONAL_COLUMNS if role in columns},
        broken_lines=tuple(broken_lines),
    )


def _rows_with(columns: dict[str, Any], role: str) -> NDArray[np.intp]:
    """The rows that hold a value of this column, one for each time."""
    rows = np.flatnonzero(np.isfinite(columns[role]) & np.isfinite(columns["time"]))
    if not len(rows):
        raise BadInput(f"no row holds both a time and the {role}")
    time = columns["time"][rows]
    steps = np.diff(time, append=math.inf)
    if len(back := np.flatnonzero(steps < 0)):
        raise BadInput(
            f"its time goes back from {time[back[0]]:.13g} to {time[back[0] + 1]:.13g} s: "
            "keep the rows in order, and each recording in its own file"
        )
    changes_at_one_time = np.diff(columns[role][rows])[steps[:-1] == 0]
    if np.count_nonzero(changes_at_one_time) > MOST_SHARED_TIMES * len(rows):
        raise BadInput("many rows share one time: save the time with more digits")
    return rows[steps > 0]


def _unwrapped(values: Column) -> Column:
    """A column that spans more than a turn was never wrapped, and its jumps are real or show a wrong unit."""
    return np.unwrap(values) if math.pi < np.ptp(values) < WRAPPED_SPAN else values


def _mean_commands(at: Column, time: Column, command: Column) -> Column:
    """The mean, from each time in `at` to the next, of commands that hold until the next one."""
    latest = np.searchsorted(time, at, side="right") - 1
    held = command[latest]
    last_before_next = np.searchsorted(time, at[1:]) - 1
    changing = np.flatnonzero(last_before_next > latest[:-1])  # the steps within which a new command comes
    if len(changing):
        impulse_at_commands = np.concatenate([[0.0], np.cumsum(command[:-1] * np.diff(time))])
        impulse = impulse_at_commands[latest] + held * (at - time[latest])
        held[changing] = np.diff(impulse)[changing] / np.diff(at)[changing]
    return np.where(latest < 0, np.nan, held)
