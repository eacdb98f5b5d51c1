"""The test moves before arming, on rigs that are and are not what their files say."""

import math
import re

import pytest

import upright
from benchmarks.calibration.mismatches import changed_link
from benchmarks.random_rigs import draw_rig, draw_rigs
from tests.runtime.fakes import changed, lockstep, moved, write_policy
from tests.runtime.test_hardware import Vendor
from upright.files.errors import BadInput
from upright.firmware_bridge.protocol import Mode
from upright.firmware_bridge.simulated.line import LinkFaults
from upright.rig_env import RigEnv
from upright.runtime.calibration.preparing import get_permission, prepare
from upright.runtime.host.ports import connect
from upright.sim.rig_file import TIDY_PRESETS, edit_rig, load_rig

LONG_POLE = changed("cart", pole_gravity=18.6, pole_coupling=1.9)


def agree(_):
    return True


def get_ready(link, rig):
    with connect(link, load_rig(rig)) as connection:
        get_permission(connection, agree, yes=True)
        prepare(connection, lambda _: None)
        return connection.rig


def refusal(preset, change, factor):
    link = changed_link(preset, change, factor)
    with pytest.raises(BadInput, match="does not match") as caught:
        get_ready(link, preset)
    link.sleep(3)
    assert not link.rig.plant.touched_end_stop
    return str(caught.value)


def advised(key, message):
    return float(re.search(rf"`{key}` is about (\d+)", message)[1])


@pytest.mark.parametrize("factor", [0.25, 0.5, 0.85, 2])
@pytest.mark.parametrize("preset", TIDY_PRESETS)
def test_other_position_counts_or_microsteps_are_named_with_their_value(preset, factor):
    message, true = refusal(preset, "position counts", factor), factor * load_rig(preset).position_counts_per_unit
    assert advised("position_counts_per_unit", message) == pytest.approx(true, rel=0.1)
    assert "supply" not in message


@pytest.mark.parametrize("factor", [0.25, 2000 / 2400, 4])
@pytest.mark.parametrize("preset", TIDY_PRESETS)
def test_other_angle_counts_are_named_with_their_value(preset, factor):
    true = factor * load_rig(preset).angle_counts_per_turn
    assert advised("angle_counts_per_turn", refusal(preset, "angle counts", factor)) == pytest.approx(true, rel=0.15)


def test_only_a_dc_drive_tells_the_two_encoders_apart():
    assert "angle_counts" not in refusal("cart", "position counts", 0.5)
    assert "position_counts" not in refusal("cart", "angle counts", 2)
    assert "angle_counts" in refusal("stepper-cart", "position counts", 0.5)


@pytest.mark.parametrize("preset", TIDY_PRESETS)
def test_the_other_kind_of_rig_is_named(preset):
    assert ("an arm, not a cart" if "cart" in preset else "a cart, not an arm") in refusal(preset, "kind", 1)


@pytest.mark.parametrize("factor", [0.7, 2])
@pytest.mark.parametrize("preset", TIDY_PRESETS)
def test_another_pole_is_named_with_both_periods(preset, factor):
    message = refusal(preset, "pole length", factor)
    measured, expected = map(float, re.search(r"period is ([\d.]+) s, not ([\d.]+) s", message).groups())
    assert measured / expected == pytest.approx(math.sqrt(factor), rel=0.05)
    assert f"The pole is {'longer' if factor > 1 else 'shorter'}" in message


@pytest.mark.parametrize("factor", [0.25, 0.5, 1.8, 4])
@pytest.mark.parametrize("preset", ["cart", "rotary"])
def test_a_much_weaker_or_stronger_drive_is_named_with_both_strengths(preset, factor):
    message = refusal(preset, "supply", factor)
    measured, expected = map(float, re.search(r"strength is ([\d.]+) \S+, not ([\d.]+)\.", message).groups())
    assert measured / expected == pytest.approx(factor, rel=0.2)


@pytest.mark.parametrize(("change", "factor"), [("nothing", 1), ("supply", 0.75), ("supply", 1.33), ("friction", 2)])
def test_mujoco_rigs_pass_with_changes_that_a_policy_tolerates(change, factor):
    sticky = [draw_rig(index, seed=100) for index in (101, 136, 157)]
    rolling = draw_rig(209, seed=100)  # the pulses shake its arm loose, and it drifts downhill
    for drawn in [*draw_rigs(4, seed=1), *sticky, rolling]:
        if drawn.bare.drive == "dc" or change == "nothing":
            link = changed_link(drawn, change, factor)
            assert drawn.agrees(get_ready(link, drawn.known))
            assert not link.rig.plant.touched_end_stop


@pytest.mark.parametrize("rate_hz", [20, 50, 500])
def test_the_moves_take_under_5_s_and_give_the_guard_its_room_back(rate_hz):
    rig = edit_rig(load_rig("cart"), {"rate_hz": rate_hz})
    get_ready(link := lockstep(rig, claims_real=True), rig)
    assert 2 < sum(state.mode in (Mode.ARMED, Mode.BRAKING) for state in link.states) / rate_hz < 4.5
    assert link.rig.board.limits.position == pytest.approx(rig.limits().position)


def test_a_lossy_link_is_no_mismatch():
    for seed in range(5):
        link = lockstep(faults=LinkFaults(drop=0.03, corrupt=0.01, seed=seed), wiring=(-1, 1, 1), claims_real=True)
        assert get_ready(link, "cart").motor_direction == -1


def test_only_a_simulation_of_the_same_rig_file_skips_the_moves():
    get_ready(link := lockstep(), "cart")
    assert not moved(link)
    with pytest.raises(BadInput, match="period"):
        get_ready(lockstep(LONG_POLE), "cart")


def test_an_open_connection_is_checked_again_at_each_run(tmp_path):
    policy = write_policy(tmp_path / "p.onnx", edit_rig(load_rig("cart"), {"motor_direction": 1}))
    with connect(link := lockstep(claims_real=True), load_rig("cart")) as connection:
        upright.run_policy(policy, connection, seconds=0.1, yes=True)
        link.rig.plant.model = LONG_POLE.model()
        with pytest.raises(BadInput, match="period"):
            upright.run_policy(policy, connection, seconds=0.1, yes=True)


def test_the_environment_and_a_vendors_hardware_are_checked_too(tmp_path, monkeypatch):
    with pytest.raises(BadInput, match="period"):
        RigEnv(lockstep(LONG_POLE, claims_real=True), "cart", yes=True).reset()
    vendor = Vendor(LONG_POLE, monkeypatch)
    with pytest.raises(BadInput, match="period"):
        upright.run_policy(write_policy(tmp_path / "p.onnx"), vendor, seconds=1, confirm=agree)
    assert vendor.command is None
