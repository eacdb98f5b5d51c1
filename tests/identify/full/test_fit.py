import math
import re
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.random_rigs import draw_rigs
from tests.identify.recordings import balancing, bare, free_swing, random_steps
from tests.runtime.fakes import changed
from upright import BadInput, identify_rig, load_rig
from upright.files.log.schema import Log
from upright.sim.plant import ModelPlant
from upright.sim.rig_file import TIDY_PRESETS, edit_rig


def assert_recovers(result, rig, within=0.02):
    truth = rig.model()
    for key, found in result.coefficients.items():
        assert abs(found.value - getattr(truth, key)) <= 4 * found.error, key
        if key in ("drive_gain", "pole_gravity", "pole_coupling"):
            assert found.value == pytest.approx(getattr(truth, key), rel=within), key


def rows(log, which):
    return Log(log.time[which], log.position[which], log.angle[which], log.command[which])


@pytest.mark.parametrize("preset", TIDY_PRESETS)
def test_each_preset_is_recovered_from_no_guess(preset):
    rig = load_rig(preset)
    result = identify_rig(random_steps(rig), rig=bare(rig))
    assert_recovers(result, rig, 0.005)
    assert not {"drive_bias", "drive_spring"} & set(result.coefficients)
    assert result.notes == []
    assert 0 < result.validation.angle_rms < 0.02 * result.validation.angle_moved_rms


@pytest.mark.parametrize(
    "changes",
    [
        {"rate_hz": 1000, "angle_counts_per_turn": 360, "position_counts_per_unit": 1000},
        {"rate_hz": 25, "dynamics": {"pole_gravity": 18.4, "pole_coupling": 1.876}, "travel": 0.6},
        {"rate_hz": 200, "dynamics": {"drive_gain": 120.0, "pole_gravity": 122.6, "pole_coupling": 12.5}},
        {"dynamics": {"drive_gain": 2.5, "drive_damping": 3.0}},
        {"dynamics": {"drive_dead_band": 0.3, "drive_lag_s": 0.03, "drive_friction": 1.0, "pole_friction": 0.4}},
        {"dynamics": {"drive_bias": 0.15, "drive_spring": 2.0}},
    ],
)
def test_awkward_rigs(changes):
    rig = edit_rig(load_rig("cart"), changes)
    result = identify_rig(random_steps(rig, 20), rig=bare(rig))
    assert_recovers(result, rig)
    assert set(changes.get("dynamics", {})) <= set(result.coefficients)


def test_errors_cover_the_truth_on_rigs_with_effects_that_the_equations_lack():
    misses = []
    for drawn in draw_rigs(12, seed=4):
        found = identify_rig(random_steps(drawn.known, plant=drawn.plant()), rig=drawn.bare).coefficients
        truth = drawn.known.model()._asdict()
        assert found["pole_gravity"].value == pytest.approx(truth["pole_gravity"], rel=0.01)
        assert found["pole_coupling"].error < 0.03 * truth["pole_coupling"]
        misses += [abs(c.value - truth[key]) / c.error for key, c in found.items() if truth[key]]
    assert np.mean(np.array(misses) < 3) > 0.95


def test_each_log_has_its_own_angle_offset_which_stays_out_of_the_rig_file():
    rig = load_rig("rotary")
    logs = [random_steps(edit_rig(rig, {"dynamics": {"angle_offset": x}}), 10) for x in (0.03, -0.05)]
    result = identify_rig([*logs, free_swing(rig, 6)], rig=bare(rig))
    assert_recovers(result, rig)
    assert [log.angle_offset.value for log in result.logs] == pytest.approx([0.03, -0.05, 0], abs=0.002)
    assert "angle_offset" not in result.rig.text


def test_lost_ticks_uneven_steps_and_sensor_noise():
    rig, rng = load_rig("rotary"), np.random.default_rng(0)
    log = random_steps(rig)
    ticks = np.flatnonzero(rng.random(len(log.time)) > 0.05)
    assert_recovers(identify_rig(replace(rows(log, ticks), tick=ticks), rig=bare(rig)), rig)
    noise = rng.normal(size=(3, len(log.time))) * [[0.0003], [0.01], [0.01]]
    noisy = Log(log.time + noise[0], log.position + noise[1], log.angle + noise[2], log.command)
    assert_recovers(identify_rig(noisy, rig=bare(rig)), changed(rig, position_noise=0.01, angle_noise=0.01))


def test_a_short_log_of_moves_still_counts_beside_minutes_of_balancing():
    rig = load_rig("stepper-cart")
    result = identify_rig([random_steps(rig, 8), balancing(rig, 120, stride=0)], rig=bare(rig))
    assert_recovers(result, rig)
    assert result.coefficients["pole_gravity"].error < 0.01 * rig.dynamics.pole_gravity


def test_a_knock_and_a_missing_command_are_set_aside_and_named():
    class Knocked(ModelPlant):
        ticks = 0

        def step(self, command, seconds):
            self.ticks += 1
            self.push(3.0 * (self.ticks == 1020))
            super().step(command, seconds)

    rig = load_rig("cart")
    log = random_steps(rig, plant=Knocked(rig))
    log.command[:100] = 0
    result = identify_rig(log, rig=bare(rig))
    assert_recovers(result, rig)
    assert re.search(r", 0.0 to .*(1.9|2.0) s, 20.. to 20.. s did not follow", result.notes[0])


def test_a_log_of_balancing_refines_a_fit_and_never_spoils_it():
    rig = load_rig("rotary")
    moves, run = random_steps(rig, 10), balancing(rig)
    first = identify_rig(moves, rig=bare(rig))
    for result in (identify_rig([moves, run], rig=bare(rig)), identify_rig(run, rig=first.rig)):
        assert_recovers(result, rig)
        assert result.logs[-1].fitted_seconds > 12
        assert result.coefficients["pole_gravity"].error < 1.3 * first.coefficients["pole_gravity"].error


@pytest.mark.parametrize("column", ["position", "angle", "command"])
def test_a_wrong_sign_in_a_log_of_balancing_is_not_hidden_by_a_good_log_or_an_earlier_fit(column):
    rig = load_rig("rotary")
    moves, run = random_steps(rig, 20), balancing(rig, 8)
    run = replace(run, **{column: -getattr(run, column)})
    for logs, known in (([moves, run], bare(rig)), (run, identify_rig(moves, rig=rig).rig), (run, bare(rig))):
        with pytest.raises(BadInput, match=f"--flip {column}"):
            identify_rig(logs, rig=known)


def test_a_rig_that_has_changed_keeps_nothing_of_its_earlier_fit():
    rig = load_rig("cart")
    first = identify_rig(random_steps(rig), rig=bare(rig))
    weaker = edit_rig(rig, {"dynamics": {"drive_gain": 5.5}})
    result = identify_rig(random_steps(weaker, 10), rig=first.rig)
    assert_recovers(result, weaker)
    assert "contradict the earlier fit's `drive_gain`" in result.notes[0]


def scaled_angle(factor):
    return lambda log: {"angle": math.pi + (log.angle - math.pi) * factor}


@pytest.mark.parametrize("preset", TIDY_PRESETS)
@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda log: {"angle": -log.angle}, "give --flip angle"),
        (lambda log: {"position": -log.position}, "give --flip position"),
        (lambda log: {"command": -log.command}, "give --flip command"),
        (lambda log: {"angle": math.pi - log.angle}, "--angle-zero down; and .* --flip angle"),
        (lambda log: {"angle": log.angle + 1}, "zero is 57° off"),
        (lambda log: {"angle": np.degrees(log.angle)}, "--angle-unit deg"),
        (lambda log: {"time": 1000 * log.time}, "--time-unit"),
        (lambda log: {"position": 1000 * log.position}, "--position-unit"),
        (lambda log: {"position": 1.3 * log.position}, "--position-unit"),
        (scaled_angle(4), "reads (4|3.9).* `angle_counts_per_turn`"),
        (scaled_angle(2048 / 2400), "reads 0.85.* `angle_counts_per_turn`"),
        (scaled_angle(2048 / 2000), "reads 1.02.* `angle_counts_per_turn`"),
    ],
)
def test_a_mistake_is_named_with_its_correction(preset, mistake, message):
    rig = load_rig(preset)
    log = random_steps(rig, 20)
    with pytest.raises(BadInput, match=message):
        identify_rig(replace(log, **mistake(log)), rig=bare(rig))


@pytest.mark.parametrize("fitted_before", [False, True])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda log: rows(log, slice(5)),
        lambda log: rows(log, slice(60)),
        lambda log: replace(log, position=0 * log.position, angle=0 * log.angle, command=0 * log.command),
        lambda log: replace(log, position=0 * log.position),
        lambda log: replace(log, angle=0 * log.angle + math.pi),
        lambda log: replace(log, command=0 * log.command),
        lambda log: replace(log, command=log.command[::-1]),
        lambda log: replace(log, angle=np.random.default_rng(0).normal(size=len(log.time))),
    ],
)
def test_a_log_that_cannot_determine_the_model_is_refused_with_what_to_record(spoil, fitted_before):
    rig = load_rig("cart")
    log = random_steps(rig)
    with pytest.raises(BadInput, match=r"record (about 30|at least 10) s"):
        identify_rig(spoil(log), rig=identify_rig(log, rig=rig).rig if fitted_before else bare(rig))


@pytest.mark.parametrize("column", ["position", "angle"])
def test_wild_readings_are_not_taken_for_wrong_counts_and_do_not_hide_them(column):
    rig = load_rig("cart")
    log = random_steps(rig, 15)
    getattr(log, column)[[100, 250, 400]] += {"position": 0.2, "angle": 2.5}[column]
    assert_recovers(identify_rig(log, rig=bare(rig)), rig)
    with pytest.raises(BadInput, match="position reads 2 times"):
        identify_rig(replace(log, position=2 * log.position), rig=bare(rig))


@pytest.mark.parametrize("preset", TIDY_PRESETS)
def test_a_command_that_is_logged_a_row_late_is_moved_and_named(preset):
    rig = load_rig(preset)
    log = random_steps(rig)
    result = identify_rig(replace(log, command=np.append(0.0, log.command[:-1])), rig=bare(rig))
    assert_recovers(result, rig, 0.005)
    assert result.notes == ["In log 1, each command is logged a row late, so it was moved to the row before."]
