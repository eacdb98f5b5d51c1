import numpy as np
import pytest

from upright.sim.rig_file import TIDY_PRESETS, load_rig
from upright.train.observer import SPIN, fit_observer, observer_inputs, random_motions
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
