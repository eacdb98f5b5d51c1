import io
import json
import re

import pytest

from upright.cli import main
from upright.cli.on_rig.firmware import CHOICES
from upright.files.errors import BadInput
from upright.firmware_bridge.sketch import ANGLE_SENSORS, BOARDS, DRIVES, write_firmware


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_command_writes_a_sketch_named_after_its_folder(tmp_path, capsys):
    options = "--drive stepper --angle-sensor as5600 --limit-switches --baud 250000 --json"
    assert main(["firmware", "-o", str(tmp_path / "my rigs" / "rig-2"), *options.split()]) == 0
    result = json.loads(capsys.readouterr().out)
    assert [path.name for path in tmp_path.rglob("*.ino")] == ["rig-2.ino"]
    assert result["main_file"] == str(tmp_path / "my rigs" / "rig-2" / "rig-2.ino")
    pins = (tmp_path / "my rigs" / "rig-2" / "pins.h").read_text()
    for line in ("DRIVE_TYPE DRIVE_STEPPER", "ANGLE_SENSOR ANGLE_AS5600", "LIMIT_SWITCHES 1", "SERIAL_BAUD 250000"):
        assert f"#define {line}" in pins


def test_writing_the_same_sketch_again_is_no_error(tmp_path):
    assert write_firmware(tmp_path / "sketch") == write_firmware(tmp_path / "sketch")


@pytest.mark.parametrize("name", ["pins.h", "src/machine.c", "sketch.ino"])
def test_an_edited_sketch_is_replaced_only_by_force(tmp_path, name):
    folder = write_firmware(tmp_path / "sketch").folder
    fresh = contents(folder)
    (folder / name).write_text("// mine")
    (folder / "board_uno.cpp").unlink()
    edited = contents(folder)
    with pytest.raises(BadInput, match=f"{name} has been edited.*--force"):
        write_firmware(folder)
    assert contents(folder) == edited
    kept = write_firmware(folder, force=True).kept
    assert contents(folder) == fresh
    assert {path: path.read_bytes() for path in kept} == {
        tmp_path / "earlier-1" / path.relative_to(tmp_path): data for path, data in edited.items()
    }


@pytest.mark.parametrize("name", ["my sketch", "sketch.ino", "-sketch", "péndulo", "x" * 64])
def test_a_name_that_arduino_cannot_open_is_refused(tmp_path, name):
    with pytest.raises(BadInput, match="cannot open a sketch"):
        write_firmware(tmp_path / name)
    assert not any(tmp_path.iterdir())


def test_a_folder_with_other_work_in_it_is_refused(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(BadInput, match="holds other files"):
        write_firmware(tmp_path, force=True)
    with pytest.raises(BadInput, match="Cannot make the folder"):
        write_firmware(tmp_path / "notes.txt")
    renamed = write_firmware(tmp_path / "old").folder.rename(tmp_path / "new")
    with pytest.raises(BadInput, match=r"another sketch, old\.ino"):
        write_firmware(renamed)


def test_an_unknown_choice_is_named(tmp_path):
    with pytest.raises(BadInput, match="drive must be one of pwm-dir, two-pwm, pwm-two-dir, stepper, not 'dc'"):
        write_firmware(tmp_path / "sketch", drive="dc")


def printed_table(capsys):
    rows = capsys.readouterr().out.split("\n\n")[1].splitlines()
    return {wire: pins for wire, *pins in (re.split(r"\s{3,}", row) for row in rows)}


def test_the_wiring_table_is_that_of_the_build(tmp_path, capsys):
    options = "--drive pwm-two-dir --angle-sensor potentiometer --pin position-a=D4 --pin potentiometer=a3"
    assert main(["firmware", "-o", str(tmp_path / "sketch"), *options.split()]) == 0
    table, header = printed_table(capsys), (tmp_path / "sketch" / "pins.h").read_text()
    assert (table["position encoder A"], table["potentiometer's wiper"], table["bridge IN2"]) == (["4"], ["A3"], ["6"])
    assert not [wire for wire in table if "switch" in wire or "pole encoder" in wire]
    assert "#define PIN_POSITION_A 4\n" in header and "#define PIN_POTENTIOMETER A3\n" in header


def test_the_portable_layers_table_has_a_column_for_each_kind_of_board(tmp_path, capsys):
    assert main(["firmware", "-o", str(tmp_path / "sketch"), "--board", "portable"]) == 0
    assert dict(zip(*map(printed_table(capsys).get, ("wire", "pole encoder A")), strict=True)) == {
        "classic ESP32": "18",
        "Uno R4 or Nucleo": "A1",
        "Mega, Pico and others": "18",
    }


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"pins": {"angle_a": 2}}, "`position_a` and `angle_a` are both on pin 2"),
        ({"pins": {"position_a": "A4"}, "angle_sensor": "as5600"}, "`position_a` and `sda` are both on pin A4"),
        ({"pins": {"angle_a": 1}}, "cannot be on pin 1"),
        ({"pins": {"drive_a": 5}}, "must stay on pins 9 and 10"),
        ({"pins": {"potentiometer": 5}, "angle_sensor": "potentiometer"}, "analogue pin"),
        ({"pins": {"limit_a": 5}}, "no pin `limit_a` to move"),
        ({"pins": {"angle_a": "4\n#define X"}}, "is not a pin"),
        ({"pins": {"angle_a": 20, "angle_b": 20}, "board": "portable"}, "both on pin 20"),
    ],
)
def test_pins_that_cannot_work_are_refused(tmp_path, options, words):
    with pytest.raises(BadInput, match=words):
        write_firmware(tmp_path / "sketch", **options)
    assert not any(tmp_path.iterdir())


def test_on_a_terminal_it_asks_for_the_parts(tmp_path, capsys, monkeypatch):
    typed = io.StringIO("\n".join(["", "9", "3", "pot", "y", "", "4", "4, 5", ""]))
    typed.isatty = lambda: True
    monkeypatch.setattr("sys.stdin", typed)
    assert main(["firmware", "-o", str(tmp_path / "sketch")]) == 0
    out, err = capsys.readouterr()
    assert out.startswith(
        "Wrote the sketch for --board uno --drive pwm-two-dir --angle-sensor potentiometer --limit-switches "
        "--pin position_a=4 --pin position_b=5."
    )
    assert "TB6612" in err and "Type a number from 1 to 4." in err and "Give two pins" in err


def test_the_questions_offer_every_part():
    assert [tuple(meanings) for _, meanings in CHOICES.values()] == [BOARDS, DRIVES, ANGLE_SENSORS]
