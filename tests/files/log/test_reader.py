import math
import random

import numpy as np
import pytest

from upright import BadInput, load_rig, read_log
from upright.files.log import reader, table
from upright.files.log.schema import HEADER, format_row

ROWS = [(k / 50, 0.01 * k - 0.05, 3 + 0.25 * k, (-1) ** k * 0.125) for k in range(12)]
PLAIN = "time,position,angle,command\n" + "".join(",".join(f"{x:.4f}" for x in row) + "\n" for row in ROWS)


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "log.csv").write_bytes(text.encode())
        return read_log(tmp_path / "log.csv", **options)

    return read


def as_array(log):
    return np.stack([log.time, log.position, log.angle, log.command], axis=1)


def own_log(ticks):
    return HEADER + "".join(format_row(*ROWS[k], k, math.nan, k // 4, "link lost" * (k == 11)) for k in ticks)


def test_our_own_log_keeps_its_lost_ticks_and_its_fault(read):
    ticks = [0, 1, 2, 6, 7, 11]
    log = read(own_log(ticks))
    assert as_array(log) == pytest.approx(np.array(ROWS)[ticks])
    assert (log.tick.tolist(), log.missed[-1], log.fault.tolist()) == (ticks, 2, [""] * 5 + ["link lost"])
    assert np.isnan(log.latency_s).all()


@pytest.mark.parametrize("header", ["time,x,angle,u", "t,cart (mm),angle,Motor PWM"])
def test_a_driven_log_with_other_names_is_not_taken_for_a_free_swing(read, header):
    with pytest.raises(BadInput, match="--position and --command"):
        read(PLAIN.replace("time,position,angle,command", header))
    assert not read(PLAIN.replace("position", "spin").replace("command", "energy")).command.any()


def test_a_fault_of_0_is_no_fault(read):
    text = PLAIN.replace("\n", ",0\n").replace("command,0", "command,fault")
    assert read(text[:-2] + "3\n").fault.tolist() == [""] * 11 + ["3"]


def test_a_log_cut_off_anywhere_gives_only_whole_rows(read):
    whole, shorter = own_log(range(6)), own_log(range(5))
    for end in range(len(shorter), len(whole) - 1):
        assert as_array(read(whole[:end])) == pytest.approx(np.array(ROWS[:5]))
    assert len(read(shorter + "\0" * 100).time) == 5


SAVED = {
    "byte-order mark and CRLF": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "CR": PLAIN.replace("\n", "\r"),
    "no last newline": PLAIN.rstrip(),
    "semicolons and decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": PLAIN.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": "".join('"' + x.replace(",", '","').replace(".", ",") + '"\n' for x in PLAIN.split()),
    "aligned": PLAIN.replace(",", "    "),
    "spaces and capitals": PLAIN.replace(",", " , ").upper(),
    "title and comments": "Lab 3, group 2\nRate,50,Hz,1\n\n# angle, time\n" + PLAIN.replace("\n0.1", "\n# hm\n0.1"),
    "header as a comment": "# recorded on Monday\n# " + PLAIN,
    "empty rows and a footer": PLAIN.replace("\n", "\n,,,\n\n") + "Total,,3,\n",
    "trailing separators": PLAIN.replace("\n", ",\n"),
    "row of units": PLAIN.replace("command\n", "command\ns,m,rad,-\n"),
    "repeated header and row": PLAIN + "time,position,angle,command\n" + PLAIN.splitlines()[-1] + "\n",
    "typeset minus": PLAIN.replace("-", "−"),
}


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize("block", [30, table.BLOCK])
def test_files_as_people_save_them(read, monkeypatch, form, block):
    monkeypatch.setattr(table, "BLOCK", block)
    assert as_array(read(SAVED[form])) == pytest.approx(np.array(ROWS))


def test_options_and_headers_give_names_units_zero_and_signs(read):
    rows = [(math.degrees(math.pi - a), 1000 * t, -12 * u, 20 * q * 1000) for t, q, a, u in ROWS]
    text = "Pole [°],Time (ms),Volts,enc\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)
    options = {"angle": "pole", "position": "ENC", "command": "volts", "command_scale": 12, "position_unit": "counts"}
    rig = load_rig("stepper-cart")
    log = read(text, rig=rig, **options, angle_zero="down", flip=("angle", "command"))
    assert as_array(log) == pytest.approx(np.array(ROWS) * [1, 20_000 / rig.position_counts_per_unit, 1, 1])
    assert read(text, rig=rig, **options, angle_zero=180, flip=("angle",)).angle == pytest.approx(log.angle)


def test_wrapped_angles_are_unwrapped(read):
    log = read("t,angle_deg\n" + "".join(f"{k},{70 * k % 360}\n" for k in range(20)))
    assert np.degrees(log.angle) == pytest.approx(70 * np.arange(20))
    assert not log.position.any() and not log.command.any()


def test_commands_in_rows_of_their_own_keep_their_impulse(read):
    log = read("time,position,angle,command\n0,0,3,\n1,1,3,\n1.5,,,1\n2,2,3,\n2.25,,,0\n3,3,3,\n4,4,3,\n")
    assert log.time.tolist() == [0, 1, 2, 3, 4]
    np.testing.assert_array_equal(log.command, [np.nan, np.nan, 0.25, 0, 0])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "no rows of numbers"),
        (PLAIN.split("\n", 1)[1], {}, "unnamed, and numbered from 1 to 4"),
        (PLAIN.replace("angle", "theta"), {}, r"--angle which of its columns \(time, position, theta, command\)"),
        (PLAIN.replace("command", "volts"), {}, "--command"),
        (PLAIN, {"angle": "alpha"}, "no column `alpha`"),
        (PLAIN, {"angle": "position"}, "two purposes"),
        (PLAIN.replace("position", "angle"), {}, "2 of its columns"),
        (PLAIN.replace("3.5000", "3.5 rad"), {}, "line 4 has '3.5 rad' for `angle`"),
        (PLAIN.replace("3.5000", "3,5000"), {}, "line 4 has 5 cells"),
        (PLAIN.replace("3.5000", '"3,500"'), {}, "one decimal mark"),
        ("time;angle\n1;900\n2;1,200\n", {}, "1,200 on line 3"),
        (PLAIN.replace("3.5000", "inf"), {}, "angle reaches inf"),
        (PLAIN + PLAIN, {}, "goes back from 0.22 to 0 s"),
        ("time,angle\n" + "".join(f"{k // 5},{k}\n" for k in range(20)), {}, "more digits"),
        (PLAIN.replace("0.1250", "6"), {}, "--command-scale"),
        (PLAIN, {"angle_unit": "counts"}, "only a rig file"),
        (PLAIN, {"position_unit": "deg", "rig": load_rig("cart")}, "cannot be in deg"),
        (PLAIN, {"flip": ("pole",)}, "--flip takes"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(read, text, options, message):
    with pytest.raises(BadInput, match=message):
        read(text, **options)


def test_a_file_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(reader, "LIMIT_MB", 1)
    with pytest.raises(BadInput, match="larger than the 1 MB"):
        read(PLAIN + "\n" * 1_000_000)


def test_a_damaged_file_gives_a_usable_log_or_a_sentence(read):
    rng, refused = random.Random(0), 0
    for _ in range(400):
        text = list(rng.choice([own_log(range(12)), *SAVED.values()]))
        for _ in range(rng.randint(1, 4)):
            text[rng.randrange(len(text))] = rng.choice(['"', ",", ";", "\n", "\0", "e", "", "#", "nan", " ", "9"])
        try:
            log = read("".join(text))
        except BadInput:
            refused += 1
        else:
            assert (np.diff(log.time) > 0).all() and np.isfinite(as_array(log)[:, :3]).all()
    assert 0 < refused < 400
