"""From power-on to balancing: `run_policy`, unchanged, drives the compiled firmware."""

import pytest

import upright
from tests.firmware_bridge.firmware.emulator.rig import EmulatedRig
from upright.firmware_bridge.simulated.lockstep import LockstepLink
from upright.firmware_bridge.simulated.simulated_rig import Setup
from upright.sim.equations import wrap
from upright.sim.rig_file import load_rig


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
