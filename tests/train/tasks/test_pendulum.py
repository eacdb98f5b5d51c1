import itertools
import math
import signal
import threading

import numpy as np
import pytest

from tests.runtime.fakes import changed
from tests.sim.guarded import Guarded
from upright.sim.equations import Model, PlantState
from upright.sim.plant import ModelPlant
from upright.sim.rig_file import TIDY_PRESETS, edit_rig, load_rig
from upright.sim.tick import push_window, start_window
from upright.train.tasks.evaluator import RigScore, evaluate_rig
from upright.train.tasks.rig.pendulum import PendulumTask
from upright.train.tasks.rig.randomise import draw_models
from upright.train.tasks.rig.starts import starts_from

LATE = changed("cart", drive_delay_s=0.04)
LATE_ANGLE, LATE_POSITION = (changed("rotary", **{key: 0.025}) for key in ("angle_delay_s", "position_delay_s"))
FLAWED_DRIVE = changed("cart", drive_current_limit=0.6, drive_coasting=1.0, drive_dead_band_skew=0.5, pole_drag=0.01)
BENT = changed("rotary", angle_once_cos=0.03, angle_twice_sin=0.02, angle_gap=0.26, angle_gap_centre=2.5)
FLAWED = {"late": LATE, "late angle": LATE_ANGLE, "late position": LATE_POSITION, "drive": FLAWED_DRIVE, "bent": BENT}


@pytest.mark.parametrize("preset", [*TIDY_PRESETS, *FLAWED.values()], ids=[*TIDY_PRESETS, *FLAWED])
def test_the_compiled_task_is_the_simulated_rig_with_its_flaws_and_guard(preset):
    rig = load_rig(preset)
    task = PendulumTask(rig, "swing-up", 3, starts_from(np.array([rig.model()]).T, angle=3.0, time_limit=1e9), window=4)
    plant, window = ModelPlant(rig, PlantState(0, 0, 3.0, 0, 0)), np.zeros(12)
    board, command, guarded = Guarded(rig, *plant.sense()), 0.0, 0
    start_window(window, *task.obs[0, -1])
    for k in range(int(1.5 * rig.rate_hz)):
        wanted = 0.75 if k < rig.rate_hz else -0.5
        plant.step(command, rig.period_s)
        position, angle, command = board.tick(*plant.sense(), wanted)
        push_window(window, position, angle, command)
        task.step(np.full(3, wanted))
        assert task.obs[2].ravel() == pytest.approx(window, abs=1e-5)
        assert task.guarded[2] == (command != wanted)
        guarded += command != wanted
    assert guarded


def test_each_rig_has_white_noise_of_its_own():
    rig = changed("cart", angle_noise=0.01, position_noise=0.001)
    task = PendulumTask(
        rig, "swing-up", 2, starts_from(np.array([rig.model()] * 2).T, angle=math.pi, time_limit=1e9), window=2
    )
    errors = []
    for _ in range(2000):
        task.step(np.zeros(2))
        errors.append([task.field(f"measured_{key}") - task.field(key) for key in ("position", "angle")])
    series = np.reshape(errors, (2000, 4)).T
    assert series.std(axis=1) == pytest.approx([0.001, 0.001, 0.01, 0.01], rel=0.06)
    correlations = np.corrcoef([*series[:, 1:], *series[:, :-1]])
    assert np.abs(correlations - np.eye(8)).max() < 0.08


def test_a_time_limit_differs_from_a_fall_and_both_restart():
    rig = load_rig("cart")
    starts = starts_from(np.array([rig.model()] * 2).T, angle=np.array([0.0, 0.49]), time_limit=3)
    task = PendulumTask(rig, "balance", 2, starts, window=2)
    ends = []
    for _ in range(3):
        step = task.step(np.zeros(2))
        ends.append((step.terminated.copy(), step.truncated.copy(), step.final_obs.copy()))
    terminated, truncated, final_obs = map(np.array, zip(*ends, strict=True))
    assert not terminated[:, 0].any() and truncated[:, 0].tolist() == [False, False, True]
    assert final_obs[terminated[:, 1].argmax(), 1, -1, 1] > 0.5 > task.obs[1, -1, 1]


def test_randomised_rigs_stay_physical_however_uncertain():
    rig = edit_rig(load_rig("rotary"), {"uncertainty": dict.fromkeys(Model._fields[:10], 100.0)})
    models = Model(*draw_models(rig, 5000, np.random.default_rng(0)))
    assert (models.drive_recoil * models.pole_coupling < 1).all()
    assert min(models.drive_gain.min(), models.pole_gravity.min()) > 0
    assert np.min(models[:10]) >= 0 and models.drive_dead_band.max() < 1


def test_randomisation_follows_the_fits_uncertainty_down_to_a_floor():
    def half_range(error):
        rig = edit_rig(load_rig("cart"), {"uncertainty": {"drive_gain": error}})
        return np.ptp(Model(*draw_models(rig, 5000, np.random.default_rng(0))).drive_gain) / 2

    assert (half_range(0.5), half_range(0.0)) == pytest.approx((1.5, 0.732), rel=0.01)


@pytest.mark.parametrize(("command", "guarded"), [(0.0, 0), (1.0, 20), (math.nan, None)])
def test_the_evaluator_fails_a_controller_that_does_nothing_useful(command, guarded):
    score = evaluate_rig(lambda obs: np.full(len(obs), command), load_rig("cart"), "swing-up", 2, rigs=20, hold_s=2)
    assert (score.passed, score.success, score.not_held, score.swing_up_s) == (False, 0, 20, None)
    assert guarded in (None, score.guarded)


def test_a_score_reads_as_its_successes_and_names_only_the_failures_that_happened():
    def summary(not_held, guarded):
        success = 1 - (not_held + guarded) / 1000
        return RigScore(True, success, 1000, 60.0, not_held, guarded, 2.0, 0.1, 0.01).summary()

    assert summary(0, 0) == "balanced on 1000 of 1000 randomised rigs"
    assert summary(0, 3) == "balanced on 997 of 1000 randomised rigs (the guard stepped in on 3)"


def test_ctrl_c_stops_the_evaluators_threads():
    calls = itertools.count()

    def act(obs):
        if next(calls) == 10:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return np.zeros(len(obs))

    rig = edit_rig(load_rig("cart"), {"rate_hz": 1000})
    with pytest.raises(KeyboardInterrupt):
        evaluate_rig(act, rig, "swing-up", 2, rigs=20)
    assert next(calls) < 20_000  # of 140,000
