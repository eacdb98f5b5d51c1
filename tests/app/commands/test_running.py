"""What a run does, in lock-step."""

import gc
import json
import math
import threading
import tracemalloc
from dataclasses import astuple, replace

import pytest

from tests.runtime.fakes import change_at, changed, lockstep, moved, relabel, write_policy
from upright import BadInput, Failed, load_policy, load_rig, measure_timing, read_log, run_policy, score_run
from upright.firmware_bridge.protocol import Mode
from upright.firmware_bridge.simulated.line import LinkFaults
from upright.runtime.control import setpoint
from upright.runtime.host.ports import connect

CART = load_rig("cart")
REAL = {"claims_real": True, "zeroed": False}


@pytest.fixture(scope="module")
def policy(trained):
    return load_policy(trained("cart"))


@pytest.fixture
def idle(tmp_path):
    return write_policy(tmp_path / "idle.onnx")


def test_it_swings_up_at_once_and_its_log_gives_the_same_scores(policy, tmp_path):
    result = run_policy(policy, link := lockstep(), seconds=12, log=tmp_path / "run.csv")
    assert (result.ok, result.ended, result.notices, result.score.seconds) == (True, "time", (), 12)
    assert link.now() < 13.5 + 6  # the rest is for lowering the pole
    assert link.states[-1].mode == Mode.IDLE
    assert astuple(score_run(read_log(tmp_path / "run.csv"))) == pytest.approx(astuple(result.score), abs=1e-4)


@pytest.mark.parametrize("wiring", [(1, 1, 1), (-1, 1, 1), (1, 1, -1), (1, -1, -1)])
def test_a_real_rig_gets_its_directions_and_zero_found(policy, wiring):
    link = lockstep(changed("cart", angle_offset=0.2), LinkFaults(boot_s=1.5), wiring=wiring, **REAL)
    questions = []
    assert run_policy(policy, link, seconds=12, confirm=lambda question: not questions.append(question)).ok
    assert ["about to move" in questions[0], "centre" in questions[1]] == [True, True]
    assert not link.rig.plant.touched_end_stop


def test_a_miswired_simulated_rig_still_gets_its_directions_checked(policy):
    assert run_policy(policy, lockstep(wiring=(-1, 1, 1)), seconds=12).ok


def test_a_rig_with_switches_homes_without_a_question(policy):
    link = lockstep(position=0.08, switches=True, **REAL)
    assert run_policy(policy, link, seconds=12, yes=True).ok
    assert abs(link.rig.plant.state.position) < 0.04


def test_a_rewired_rig_is_never_armed(idle):
    stated = replace(CART, motor_direction=1, position_direction=1, angle_direction=1)
    with pytest.raises(Failed, match="motor_direction = -1"):
        run_policy(idle, link := lockstep(wiring=(-1, 1, 1)), rig=stated, seconds=1)
    assert Mode.ARMED not in {state.mode for state in link.states}


@pytest.mark.parametrize(
    "answers", [{}, {"confirm": lambda _: False}, {"yes": True}, {"yes": True, "confirm": lambda _: False}]
)
def test_nothing_moves_without_permission_and_a_confirmed_centre(idle, tmp_path, answers):
    with pytest.raises(BadInput):
        run_policy(idle, link := lockstep(**REAL), seconds=1, log=tmp_path / "run.csv", **answers)
    assert not moved(link)
    assert not (tmp_path / "run.csv").exists()


@pytest.mark.parametrize(
    ("options", "rig", "words"),
    [
        ({"rig": None, "task": "CartPole-v1"}, None, "Gymnasium's CartPole-v1"),
        ({"rig": "stepper-cart"}, None, "board has a dc drive"),
        ({"score": {"passed": False}}, None, "did not pass"),
        ({}, "rotary", "kind = cart"),
        ({}, replace(CART, rate_hz=100), "rate_hz = 50"),
        ({}, replace(CART, travel=0.15), "travel"),
        ({}, changed(CART, pole_gravity=20), "pole_gravity"),
        ({"command": math.nan}, None, "gave nan"),
    ],
)
def test_a_mismatch_moves_nothing(tmp_path, options, rig, words):
    link = lockstep(claims_real=True)
    with pytest.raises(BadInput, match=words):
        run_policy(write_policy(tmp_path / "p.onnx", **options), link, rig=rig, seconds=1, yes=True)
    assert not moved(link)


def test_a_rig_file_without_dynamics_borrows_those_of_the_policy(policy):
    assert run_policy(policy, lockstep(), rig=replace(CART, dynamics=None), seconds=10).ok


def test_an_open_connection_stays_open_and_runs_again_after_a_pause(policy):
    with connect(link := lockstep(wiring=(-1, 1, 1)), CART) as connection:
        assert run_policy(policy, connection, seconds=10).ok
        link.sleep(30)
        assert run_policy(policy, connection, seconds=10).ok


def test_it_recovers_from_a_push_and_a_fall_on_a_lossy_line(policy):
    result = run_policy(policy, lockstep(faults=LinkFaults(drop=0.01), pushes=((8, 0.3), (11, 6.0))), seconds=25)
    assert (result.ok, result.notices) == (True, ())
    assert result.score.swing_up_s > 11
    assert result.score.missed > 0


def test_the_trim_centres_a_rig_that_leans(policy, monkeypatch):
    def parked():
        change_at(link := lockstep(), 1, angle_offset=math.radians(1.5), drive_bias=-0.1)
        result = run_policy(policy, link, seconds=60)
        assert result.ok
        return abs(sum(state.position for state in link.states[2400:2900])), result.trim_deg

    trimmed, trim_deg = parked()
    monkeypatch.setattr(setpoint, "MAX_TRIM_RAD", 0.0)
    untrimmed, bounded_deg = parked()
    assert trimmed < untrimmed / 4
    assert (-3 <= trim_deg < -0.5, bounded_deg) == (True, 0)


def test_a_balance_policy_waits_for_the_lift_and_stops_at_a_fall(trained, tmp_path):
    balance = relabel(trained("cart"), tmp_path / "balance.onnx", task="balance")
    assert run_policy(balance, lockstep(), seconds=5).score.swing_up_s == 0
    result = run_policy(balance, link := lockstep(pushes=((2, 8.0),)), seconds=20)
    assert (result.ok, result.ended, link.states[-1].mode) == (False, "fell", Mode.IDLE)
    assert 2 < result.score.seconds < 2.5


def test_a_nan_in_mid_run_brakes_and_is_logged(tmp_path):
    bad = write_policy(tmp_path / "p.onnx", command=1.0, nan_beyond=0.05)
    result = run_policy(bad, link := lockstep(), seconds=5, log=tmp_path / "run.csv")
    assert (result.ok, result.fault, "gave nan" in result.advice) == (False, "bad_action", True)
    assert read_log(tmp_path / "run.csv").fault[-1] == "bad_action"
    assert (link.states[-1].mode, link.states[-1].fault, link.rig.plant.touched_end_stop) == (Mode.IDLE, 0, False)


def test_a_fault_of_the_rig_comes_back_with_its_advice(idle, tmp_path):
    link = lockstep()
    link.at(2, lambda: setattr(link.rig, "emergency_stop", True))
    result = run_policy(idle, link, seconds=5, log=tmp_path / "run.csv")
    assert (result.ended, result.fault, "release it" in result.advice) == ("fault", "emergency_stop", True)
    assert score_run(read_log(tmp_path / "run.csv")).fault == "emergency_stop"


@pytest.mark.parametrize("stop_s", [0.8, 2.5, 12])
def test_a_stop_is_obeyed_in_every_phase(policy, stop_s):
    link, stop = lockstep(claims_real=True), threading.Event()
    link.at(stop_s, stop.set)
    assert run_policy(policy, link, yes=True, stop=stop).ended == "stopped"
    assert (link.states[-1].mode, link.now() < stop_s + 1) == (Mode.IDLE, True)


def test_a_stalled_callback_holds_up_no_tick(idle):
    link, free = lockstep(), threading.Event()
    link.at(5, free.set)
    result = run_policy(idle, link, seconds=6, on_status=lambda _: free.wait())
    assert (result.score.seconds, result.score.missed) == (6, 0)


def test_a_failing_callback_stops_the_run(idle):
    with pytest.raises(ZeroDivisionError):
        run_policy(idle, link := lockstep(), on_status=lambda _: 1 / 0)
    assert link.states[-1].mode == Mode.IDLE


def test_memory_stays_flat_with_the_collector_off(policy):
    link, sizes = lockstep(), []
    link.rig.on_tick = None
    link.at(20, tracemalloc.start)
    for time_s in (25, 65):
        link.at(time_s, lambda: sizes.append(tracemalloc.get_traced_memory()[0]))
    gc.disable()
    try:
        run_policy(policy, link, seconds=66)
    finally:
        gc.enable()
        tracemalloc.stop()
    assert sizes[1] - sizes[0] < 4 * 2000  # under half of one number a tick


@pytest.mark.parametrize(("rate_hz", "holds"), [(50, True), (200, False)])
def test_timing_reports_what_the_rig_measured(idle, tmp_path, rate_hz, holds):
    link, output = lockstep(faults=LinkFaults(delay_s=0.003), **REAL), tmp_path / "timing.json"
    timing = measure_timing(idle, link, rate_hz=rate_hz, seconds=2, output=output)
    assert (timing.ok, timing.ticks, timing.missed) == (holds, 2 * rate_hz, 0 if holds else 2 * rate_hz)
    assert timing.latency_median_s == timing.latency_p999_s == pytest.approx(0.006)
    assert {state.mode for state in link.states} <= {Mode.BOOTED, Mode.IDLE}
    saved = json.loads(output.read_text())
    assert (saved["kind"], saved["format"], sum(saved["histogram"]["counts"])) == ("timing", 1, timing.ticks + 1)


def test_timing_fails_a_rare_gap_that_would_trip_the_watchdog(idle):
    link = lockstep()
    link.at(3, lambda: link.sleep(0.11))
    timing = measure_timing(idle, link, seconds=20)
    assert (timing.ok, timing.missed < timing.ticks / 100, "in a row" in timing.verdict) == (False, True, True)


def test_timing_does_not_write_over_its_policy(idle):
    with pytest.raises(BadInput, match="not a timing result"):
        measure_timing(idle, lockstep(), output=idle)
