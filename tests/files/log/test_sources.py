"""Logs as other tools save them: each must give the same rows as the clean file."""

import datetime
import io

import numpy as np
import openpyxl
import pytest
import scipy.io

from upright import BadInput, read_log
from upright.files.log import reader

NAMES = ["time", "position", "angle", "command"]
TICKS = np.arange(400)
ROWS = np.column_stack([TICKS / 50, np.sin(TICKS / 9) / 10, 3 + np.cos(TICKS / 7), np.sin(TICKS / 3)]).round(4)
COLUMNS = dict(zip(NAMES, ROWS.T, strict=True))
LINES = [",".join(f"{value:.4f}" for value in row) for row in ROWS]
HEADER = ",".join(NAMES)
NUMBERS = {"time": 1, "position": 2, "angle": 3, "command": "4"}
START = datetime.datetime(2027, 1, 8, 23, 59, 57)


@pytest.fixture
def read(tmp_path):
    def read(data, name="log.txt", **options):
        (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
        return read_log(tmp_path / name, **options)

    return read


def assert_rows(log, rows=ROWS):
    found = np.column_stack([log.time - log.time[0], log.position, log.angle, log.command])
    assert found == pytest.approx(rows, abs=1e-6)


def text(*lines):
    return "\r\n".join(lines) + "\r\n"


def clock(tick):
    return START + datetime.timedelta(seconds=int(tick) / 50)


def labelled(line, separator=","):
    return separator.join(f"{name}:{cell}" for name, cell in zip(NAMES, line.split(","), strict=False))


def with_times(form, separator=","):
    rows = ([f"{clock(tick):{form}}", *line.split(",")[1:]] for tick, line in enumerate(LINES))
    return text(*(separator.join(row) for row in (NAMES, *rows)))


TEXTS = {
    "Serial Monitor": text(*(f"12:00:01.{number // 3:03} -> {line}" for number, line in enumerate([HEADER, *LINES]))),
    "Serial Plotter": text("Ready, version: 2", *map(labelled, LINES)),
    "Serial Plotter with spaces": text(*(labelled(line, " ") for line in LINES)),
    "Serial Plotter in the Monitor": text(*(f"12:00:01.500 -> {labelled(line, '\t')}" for line in LINES)),
    "noise at boot": b"\x81\x00\xf8\xfe\r\nrst:0x1 (POWERON_RESET),boot:0x13\r\n" + text(HEADER, *LINES).encode(),
    "times of day across midnight": with_times("%H:%M:%S.%f"),
    "dates and times": with_times("%d/%m/%Y %I:%M:%S.%f %p", ";"),
    "ISO times": with_times("%Y-%m-%dT%H:%M:%S.%fZ"),
    "UTF-16": text(HEADER, *LINES).replace(",", "\t").encode("utf-16"),
}


@pytest.mark.parametrize("form", TEXTS)
def test_text_as_tools_save_it(read, form):
    log = read(TEXTS[form])
    assert_rows(log)
    assert log.broken_lines == ()


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_units_that_are_not_ascii_keep_their_meaning(read, encoding):
    log = read(text("time (µs),position,angle (°),command", *LINES).encode(encoding))
    assert (log.time[-1], log.angle[0]) == pytest.approx((ROWS[-1, 0] / 1e6, np.radians(ROWS[0, 2])))


def test_columns_are_chosen_by_number_with_or_without_a_header(read):
    assert_rows(read(text(*LINES), **NUMBERS))
    assert_rows(read(text("Lab 3", *LINES), **NUMBERS))
    assert_rows(read(text("a,b,c,d", *LINES), **NUMBERS))
    with pytest.raises(BadInput, match="no column `5` for --angle"):
        read(text(*LINES), **NUMBERS | {"angle": 5})


BREAKS = {
    "cut short": lambda line: line[:16],
    "its start lost": lambda line: line[9:],
    "two in one": lambda line: line[:11] + line,
    "noise": lambda line: line[:17] + "\xff?" + line[19:],
    "a lost decimal point": lambda line: line.replace(".", "", 1),
}


@pytest.mark.parametrize("damage", BREAKS)
def test_the_odd_broken_line_is_left_out_and_named(read, damage):
    lines = [BREAKS[damage](line) if tick in (70, 390) else line for tick, line in enumerate(LINES)]
    log = read(text(HEADER, *lines))
    assert_rows(log, np.delete(ROWS, [70, 390], axis=0))
    assert log.broken_lines == (72, 392)


def test_a_plotters_broken_line_has_its_number_in_the_file(read):
    log = read(text(*(labelled(line)[: 30 if tick == 70 else None] for tick, line in enumerate(LINES))))
    assert log.broken_lines == (71,)


def test_many_broken_lines_are_refused(read):
    lines = [BREAKS["noise"](line) if tick % 20 == 5 else line for tick, line in enumerate(LINES)]
    with pytest.raises(BadInput, match=r"line 7 has .* for `angle`"):
        read(text(HEADER, *lines))


def test_a_few_short_rows_that_hold_the_commands_are_kept(read):
    states = [f"{time},,{position},{angle}" for time, position, angle, _ in ROWS]
    log = read(text("time,command,position,angle", "0,0.5", *states[:100], "2,-0.5", *states[100:]))
    assert log.command.tolist() == [0.5] * 100 + [-0.5] * 300


def saved(save, **variables):
    file = io.BytesIO()
    save(file, **variables)
    return file.getvalue()


def mat(file, **variables):
    scipy.io.savemat(file, variables, do_compression=True)


def workbook(file, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)


@pytest.mark.parametrize(("save", "name"), [(mat, "log.mat"), (np.savez_compressed, "log.NPZ")])
def test_variables_are_columns(read, save, name):
    assert_rows(read(saved(save, note="first try", gain=2.0, **COLUMNS), name))
    assert_rows(read(saved(save, data=ROWS), name, **NUMBERS))
    assert_rows(read(saved(save, t=ROWS[:, 0], y=ROWS[:, 1:].T), name, position="y:1", angle="y:2", command="y:3"))
    assert_rows(read(saved(save, out=np.rec.fromarrays(ROWS.T, names=NAMES) if save is not mat else COLUMNS), name))
    with pytest.raises(BadInput, match=r"differ in length.*`angle` has 399"):
        read(saved(save, **COLUMNS | {"angle": ROWS[1:, 2]}), name)


def test_a_workbook_is_read_like_text(read):
    rows = [["Lab 3"], [], NAMES, ["s", "m", "rad", "-"], *ROWS.tolist()]
    assert_rows(read(saved(workbook, notes=[["warm", 21]], run=rows), "log.xlsx"))
    timed = [NAMES, *([clock(tick), *row[1:]] for tick, row in enumerate(ROWS.tolist()))]
    assert_rows(read(saved(workbook, run=timed), "log.xlsx"))
    with pytest.raises(BadInput, match=r"several sheets \(first, second\)"):
        read(saved(workbook, first=rows, second=rows), "log.xlsx")


@pytest.mark.parametrize("name", ["log.mat", "log.npz", "log.xlsx"])
def test_a_damaged_container_gets_a_sentence(read, name):
    whole = saved({"log.mat": mat, "log.npz": np.savez}.get(name, workbook), run=ROWS.tolist())
    for data in (b"", whole[: len(whole) // 2], text(HEADER, *LINES).encode()):
        with pytest.raises(BadInput, match="damaged, or is not"):
            read(data, name)


def test_pickles_are_not_run_and_what_unpacks_past_the_limit_is_refused(read, monkeypatch):
    with pytest.raises(BadInput, match="plain numbers"):
        read(saved(np.savez, time=np.array([{}, {}])), "log.npz")
    monkeypatch.setattr(reader, "LIMIT_MB", 1)
    for save, name in (mat, "log.mat"), (np.savez_compressed, "log.npz"):
        with pytest.raises(BadInput, match="unpacked, it is larger"):
            read(saved(save, time=np.zeros(200_000)), name)
