import numpy as np
import pytest

from upright.sim.rig_file import TIDY_PRESETS, edit_rig, load_rig
from upright.train.classical import lqr
from upright.train.observer import SPIN, fit_observer, observer_inputs, random_motions
from upright.train.tasks.evaluator import try_rigs
from upright.train.tasks.rig.randomise import draw_models
from upright.train.tasks.rig.scales import scales_of


@pytest.mark.parametrize("preset", TIDY_PRESETS)
def test_the_observer_predicts_the_next_spin_better_than_a_difference(preset):
    rig = load_rig(preset)
    scales = scales_of(rig)
    obs, truth, weight = random_motions(rig, scales.window)
    terms = fit_observer(rig, scales.window) @ observer_inputs(obs, np)
    plain, times_cos = np.split(terms, 2)
    estimate = plain[SPIN] + times_cos[SPIN] * np.cos(obs[:, -1, 1])
    difference = (obs[:, -1, 1] - obs[:, -2, 1]) * rig.rate_hz / scales.omega
    errors = [np.std((spin - truth[:, SPIN]) * weight[:, 0]) for spin in (estimate, difference)]
    assert errors[0] < errors[1] / 2


def test_a_late_and_noisy_angle_is_estimated_well_enough_to_balance():
    flaws = {"angle_delay_s": 0.06, "angle_noise": 0.003}
    rig = edit_rig(load_rig("stepper-rotary"), {"dynamics": flaws})
    controller, models = lqr(rig), draw_models(rig, 32, np.random.default_rng(0), spread=0.2)
    assert try_rigs(controller, rig, "balance", controller.window, models, hold_s=6).held.mean() > 0.9
