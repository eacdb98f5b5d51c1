import math

import numpy as np
import pytest

from benchmarks.random_rigs import draw_rigs
from upright.sim.equations import HANGING, PlantState
from upright.sim.plant import ModelPlant
from upright.sim.rig_file import TIDY_PRESETS, load_rig
from upright.sim.scores import score_balance
from upright.sim.tick import count, push_window, start_window
from upright.train.classical import energy_swing_up, lqr, three_action_rule
from upright.train.classical.design import linearise
from upright.train.tasks.evaluator import evaluate_rig


def control(rig, plant, baseline, seconds):
    """Scores of a run with the rig's delay and encoder counts, and no guard."""
    window, command, rows = np.zeros(3 * baseline.window, np.float32), 0.0, []
    scales = (rig.position_counts_per_unit, rig.angle_counts_per_rad)
    for tick in range(round(seconds * rig.rate_hz)):
        position, angle = (count(value, scale) / scale for value, scale in zip(plant.sense(), scales, strict=True))
        (push_window if tick else start_window)(window, position, angle, command)
        rows.append((tick * rig.period_s, angle, command))
        plant.step(command, rig.period_s)
        command = float(baseline(window.reshape(1, -1, 3))[0])
    time, angle, commands = np.array(rows).T
    return score_balance(time, angle[:, None], commands[:, None])


@pytest.mark.parametrize("preset", TIDY_PRESETS)
def test_energy_pumping_swings_up_each_preset_within_its_travel(preset):
    rig = load_rig(preset)
    plant = ModelPlant(rig, HANGING)
    score = control(rig, plant, energy_swing_up(rig), 10)
    assert score.swing_up_s[0] < 6
    assert score.rms_deg[0] < 0.3
    assert not plant.touched_end_stop


@pytest.mark.parametrize("drawn", draw_rigs(4, seed=1), ids=lambda drawn: drawn.name)
def test_energy_pumping_carries_over_to_mujoco(drawn):
    plant = drawn.plant()
    assert control(drawn.known, plant, energy_swing_up(drawn.known), 12).swing_up_s[0] < 9
    assert not plant.touched_end_stop


@pytest.mark.parametrize("preset", TIDY_PRESETS)
def test_lqr_catches_a_lean_and_returns_to_the_centre(preset):
    rig = load_rig(preset)
    plant = ModelPlant(rig, PlantState(0.3 * rig.travel, 0.0, -0.08, 0.0, 0.0))
    assert control(rig, plant, lqr(rig), 8).swing_up_s[0] == 0
    assert abs(plant.state.position) < 0.1 * rig.travel


@pytest.mark.parametrize(("preset", "least"), [("cart", 0.95), ("rotary", 0.85), ("ip02", 0.95)])
def test_the_swing_up_copes_with_a_wrong_model_and_with_delay(preset, least):
    rig = load_rig(preset)
    controller = energy_swing_up(rig)
    assert evaluate_rig(controller, rig, "swing-up", controller.window, rigs=200, hold_s=5).success > least


def test_the_linearised_pole_falls_at_its_own_rate():
    rig = load_rig("stepper-cart")
    a, _ = linearise(rig.model()._replace(pole_damping=0.0), rig.period_s)
    growth = math.exp(math.sqrt(rig.dynamics.pole_gravity) * rig.period_s)
    assert max(abs(np.linalg.eigvals(a))) == pytest.approx(growth, rel=1e-5)


def test_the_rule_pushes_only_while_the_pole_falls():
    obs = np.zeros((4, 2, 3), np.float32)
    obs[:, :, 1] = [[0.01, 0.02], [-0.01, -0.02], [0.02, 0.01], [-0.02, -0.01]]
    assert np.sign(three_action_rule(load_rig("cart"))(obs)).tolist() == [1, -1, 0, 0]
