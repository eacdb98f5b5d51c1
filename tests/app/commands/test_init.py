import io
import math
import re
from dataclasses import fields, replace
from pathlib import Path

import pytest

import upright
from upright.cli import main
from upright.sim.rig import Dynamics, Rig
from upright.sim.rig_file import PRESETS, edit_rig, parse_rig
from upright.sim.rig_file.measures import Measures

CART = "--kind cart --drive dc --travel 0.35 --position-counts 20000 --angle-counts 2400"


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def type_in(monkeypatch, *answers):
    terminal = io.StringIO("".join(f"{answer}\n" for answer in answers))
    terminal.isatty = lambda: True
    monkeypatch.setattr("sys.stdin", terminal)


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_gives_its_sizes_and_nothing_that_must_be_measured(preset):
    rig = upright.load_rig(upright.init_rig(preset=preset).output)
    assert rig == replace(
        upright.load_rig(preset), dynamics=None, uncertainty={}, max_counts_per_s=rig.max_counts_per_s
    )
    assert (rig.motor_direction, rig.position_direction, rig.angle_direction) == (None, None, None)
    assert re.search(rf"travel = .* from the {preset} preset", rig.text)


@pytest.mark.parametrize("preset", PRESETS)
def test_dynamics_are_copied_on_request_and_marked(preset):
    rig = upright.load_rig(upright.init_rig(preset=preset, keep_dynamics=True).output)
    assert rig == replace(upright.load_rig(preset), uncertainty={}) and "NOT MEASURED" in rig.text


@pytest.mark.parametrize("preset", PRESETS)
def test_the_measures_work_once_uncommented_even_after_calibration_has_edited_the_file(preset):
    rig = edit_rig(upright.load_rig(upright.init_rig(preset=preset).output), {"motor_direction": -1})
    rig = parse_rig(re.sub(r"(?m)^# (\w+ = )", r"\1", rig.text))
    assert rig.motor_direction == -1 and rig.model().pole_gravity == pytest.approx(1.5 * 9.81 / 0.3)


def test_options_override_a_preset():
    started = upright.init_rig(preset="rotary", travel=math.inf, position_counts_per_unit=651.8986)
    rig = upright.load_rig(started.output)
    assert (rig.travel, rig.position_counts_per_unit) == (math.inf, 651.8986)
    assert started.borrowed == ["angle_counts_per_turn"]


def test_a_terminal_is_asked_for_the_rest_and_again_after_a_mistake(monkeypatch, capsys):
    type_in(monkeypatch, "cat", " Cart ", "35", "0,35", "0.35", "", "8e4", "2400", "1.5", "6")
    assert main(["init", "--drive", "stepper"]) == 0
    rig = upright.load_rig("rig.toml")
    assert (rig.kind, rig.travel, rig.position_counts_per_unit, rig.max_acceleration) == ("cart", 0.35, 80000, 6)
    assert capsys.readouterr().err.count("Try again") == 4


@pytest.mark.parametrize(("kind", "units_per_turn"), [("cart", 20 * 0.002), ("rotary", math.tau)])
def test_a_steppers_example_counts_are_those_of_1600_steps_a_turn(kind, units_per_turn):
    with pytest.raises(upright.BadInput, match="--position-counts") as missing:
        upright.init_rig(kind=kind, drive="stepper", travel=0.5)
    example = float(re.search(r"([\d.]+) for 1600", str(missing.value))[1])
    assert example == pytest.approx(1600 / units_per_turn, abs=0.05)


def test_answers_that_end_early_leave_no_file(monkeypatch, tmp_path):
    type_in(monkeypatch, "cart")
    assert main(["init"]) == 2 and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("", "--kind"),
        ("--kind cart --drive dc", "--travel"),
        (f"{CART} --travel 35", "metres"),
        (f"{CART} --travel inf", "slip ring"),
        (f"{CART} --rate nan", "rate_hz"),
        (f"{CART} --position-counts 20,000", "comma"),
        (f"{CART} --max-acceleration 3", "for a stepper"),
        (f"{CART} --drive stepper", "--max-speed"),
        (f"{CART} --keep-dynamics", "--preset"),
        ("--preset kart", "not a preset"),
        ("--preset cart --kind rotary", "preset's kind"),
    ],
)
def test_bad_options_get_one_sentence_and_no_file(options, words, tmp_path, capsys):
    assert main(["init", *options.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line and not list(tmp_path.iterdir())


def test_a_file_is_never_replaced(tmp_path):
    assert main(["init", *CART.split()]) == 0
    before = (tmp_path / "rig.toml").read_text()
    assert main(["init", "--preset", "rotary"]) == 2
    assert (tmp_path / "rig.toml").read_text() == before


def test_the_manual_lists_every_key_of_the_rig_file():
    manual = (Path(__file__).parents[3] / "docs" / "formats.md").read_text(encoding="utf-8")
    keys = [spec.name for table in (Rig, Dynamics, Measures) for spec in fields(table) if spec.metadata]
    assert [key for key in keys if f"`{key}`" not in manual] == []
