"""From power-on to balancing: `run_policy` and `run_auto`, unchanged, drive the compiled firmware."""

import math
import random

import pytest

import upright
from benchmarks.wide.flaws import WideFlaws
from benchmarks.wide.sensors import COUNT_RAD, AngleSensor
from tests.firmware_bridge.firmware.emulator.rig import EmulatedRig
from upright.firmware_bridge.simulated.lockstep import LockstepLink
from upright.firmware_bridge.simulated.simulated_rig import Setup
from upright.sim.equations import wrap
from upright.sim.rig_file import edit_rig, load_rig


@pytest.mark.parametrize(
    ("preset", "setup", "options"),
    [
        ("cart", Setup(wiring=(-1, 1, -1)), {"emergency_stop": False}),
        ("cart", Setup(absolute_angle=True, switches=True, position=-0.1), {"drive": "two-pwm"}),
        ("cart", Setup(), {"board": "portable", "baud": 250_000}),  # as docs/hardware.md advises
        ("stepper-rotary", Setup(wiring=(-1, 1, 1)), {}),
    ],
    ids=["dc", "dc-as5600-homing", "dc-portable", "stepper"],
)
def test_a_trained_policy_swings_up_and_balances(trained, preset, setup, options):
    rig = EmulatedRig(load_rig(preset), setup, **options)
    link, angles = LockstepLink(rig), []

    def note_true_angle(seconds):  # the loop asks for a setpoint at each tick of the run
        angles.append(abs(wrap(rig.plant.state.angle)) if seconds > 7 else 0.0)

    result = upright.run_policy(trained(preset), link, seconds=10, setpoint=note_true_angle, confirm=lambda _: True)
    assert result.ok, result
    assert 0 < max(angles) < 0.1 and not rig.plant.touched_end_stop
    assert result.score.missed == 0


def test_auto_finds_a_potentiometers_gap_and_balances(tmp_path):
    truth = edit_rig(load_rig("cart"), {"angle_counts_per_turn": 4096})
    rig = EmulatedRig(truth, Setup(wiring=(-1, 1, 1)), slice_s=0.001, drive="pwm-two-dir", angle_sensor="potentiometer")
    sensor = AngleSensor(WideFlaws(potentiometer_bits=10, noise_counts=1.0, mounting_rad=1.9), random.Random(0))

    def read_wiper(_):
        return (round((sensor.read(rig.plant.state.angle) - math.pi) / COUNT_RAD) + sensor.hanging_counts) % 4096

    rig.misread = read_wiper
    bare = edit_rig(truth, {"dynamics": None})
    result = upright.run_auto(bare, tmp_path, port=LockstepLink(rig), seconds=12, confirm=lambda _: True)
    assert result.run.ok and not rig.plant.touched_end_stop
    fitted = load_rig(tmp_path / "fitted.toml").dynamics
    assert math.degrees(fitted.angle_gap) == pytest.approx(15, abs=1)
    assert fitted.angle_gap_centre == pytest.approx(wrap(math.pi + 1.9), abs=0.05)
