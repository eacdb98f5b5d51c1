import json
import math

import pytest

from upright.files.errors import BadInput
from upright.sim.rig_file import PRESETS, edit_rig, load_rig, parse_rig, rig_from_table, rig_to_table

TOP = """kind = "rotary"  # on the shelf
drive = "dc"
rate_hz = 100
travel = inf
position_counts_per_unit = 326
angle_counts_per_turn = 2048
"""
CART = load_rig("cart").text


@pytest.mark.parametrize("rig", [*map(load_rig, PRESETS), parse_rig(TOP)], ids=[*PRESETS, "slip ring"])
def test_a_rig_survives_strict_json(rig):
    assert rig_from_table(json.loads(json.dumps(rig_to_table(rig), allow_nan=False))) == rig


def test_a_file_from_a_windows_editor_is_the_same_rig(tmp_path):
    (tmp_path / "rig.toml").write_text(CART.replace('"dc"', '"DC"'), encoding="utf-8-sig", newline="\r\n")
    assert load_rig(tmp_path / "rig.toml") == load_rig("cart")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("rate_hz", "rate_Hz", "did you mean `rate_hz`"),
        ("pole_damping", "pole_dampening", "did you mean `pole_damping`"),
        ("[dynamics]", "[dynamic]", "did you mean `dynamics`"),
        ("[dynamics]", "", "`drive_gain` belongs in .dynamics."),
        ("[dynamics]", "[dynamics]\nbaud = 9600", "`baud` belongs above"),
        ("travel = 0.198", "", "`travel` is missing"),
        ("travel = 0.198", "travel = 0,198", "line 6"),
        ("travel = 0.198", 'travel = "0.2 m"', "`travel` must be a number"),
        ("travel = 0.198", "travel = nan", "`travel` must be from"),
        ("travel = 0.198", "travel = 198", "`travel` is in metres"),
        ("travel = 0.198", "travel = inf", "slip ring"),
        ('"dc"', '"stepper"', "needs `max_speed`"),
        ('"cart"', '"car"', "`kind` must be"),
        ("drive_recoil = 0.0061", "drive_recoil = 0.3", "must be below 1"),
        ("drive_gain = 7.32", "drive_gain = -7.32", "`drive_gain` must be from"),
    ],
)
def test_a_mistake_is_named(old, new, message):
    with pytest.raises(BadInput, match=message):
        parse_rig(CART.replace(old, new))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_rig_file_is_read_in_the_encodings_that_editors_save(tmp_path, encoding):
    text = f"# Åström's rig, ±0.2 m and 5°\n{CART.replace('ω', 'w').replace('κ', 'k').replace('ρ', 'r')}"
    (tmp_path / "rig.toml").write_bytes(text.encode(encoding))
    rig = load_rig(tmp_path / "rig.toml")
    assert (rig, rig.text) == (load_rig("cart"), text)


def test_a_file_past_the_limit_is_refused(tmp_path):
    (tmp_path / "rig.toml").write_bytes(b"#" * 1_000_001)
    with pytest.raises(BadInput, match="larger than"):
        load_rig(tmp_path / "rig.toml")


def test_an_unknown_preset_lists_the_known_ones():
    with pytest.raises(BadInput, match="stepper-rotary"):
        load_rig("carts")


def test_a_rig_without_dynamics_says_how_to_get_them():
    with pytest.raises(BadInput, match="upright calibrate"):
        parse_rig(TOP).model()


def test_measures_give_the_coefficients_of_the_rig_that_they_describe():
    measures = f"""[measures]
pole_length_m = 0.129
pole_mass_kg = 0.024
arm_length_m = 0.085
arm_mass_kg = 0.095
motor_stall_torque_nm = {10 / 8.4 * 0.042}
motor_free_speed_rpm = {10 / 0.042 * 60 / math.tau}
"""
    measured, preset = parse_rig(TOP + measures).dynamics, load_rig("rotary").dynamics
    for key in ("drive_gain", "drive_damping", "drive_recoil", "pole_gravity", "pole_coupling"):
        assert getattr(measured, key) == pytest.approx(getattr(preset, key), rel=0.01)
    with pytest.raises(BadInput, match="needs `arm_mass_kg`"):
        parse_rig(TOP + measures.replace("arm_mass_kg = 0.095", ""))


def test_an_edit_keeps_comments_and_puts_a_top_key_above_the_tables():
    edited = edit_rig(load_rig("cart"), {"motor_direction": -1, "dynamics": {"drive_gain": 8.0}})
    assert (edited.motor_direction, edited.dynamics.drive_gain) == (-1, 8.0)
    assert edited.text.count("#") == CART.count("#")
