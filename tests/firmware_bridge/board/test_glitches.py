"""Bad samples: a board tolerates and counts them, and gives up a zero only once it may be wrong."""

import math
import random
from dataclasses import replace

import pytest

from tests.firmware_bridge.board.bench import Bench
from upright.firmware_bridge.board.braking import DAMPING_S
from upright.firmware_bridge.board.glitches import MOST_ERRORS, ReadingFilter
from upright.firmware_bridge.faults import Fault
from upright.firmware_bridge.protocol import ANGLE_ZEROED, POSITION_ZEROED, SWITCH_A, SWITCH_B, ZEROED, Action, Mode
from upright.firmware_bridge.simulated.simulated_rig import WILD_COUNTS, wild_readings
from upright.sim.rig_file import TIDY_PRESETS, load_rig

DEGREE = 4096 / 360  # in an AS5600's counts
GATE = round(30 * DEGREE)
WITHOUT_ANGLE_S = 1 + DAMPING_S  # to notice the loss, and then for a DC drive to damp the pole


def filtered(truth, misread):
    """The filter's errors on these true counts, and the readings that it counted as wild."""
    sensor, angle, errors, wild = ReadingFilter(12, GATE), 0, [], 0
    sensor.estimate = angle = truth[0]
    for index, counts in enumerate(truth):
        angle += sensor.update(misread(index, counts % 4096))
        errors.append(angle - counts)
        wild += sensor.wild
        assert not sensor.lost
    return errors, wild


@pytest.mark.parametrize("may_have_gap", [True, False])
def test_a_reading_that_runs_into_a_potentiometers_gap_may_stay_there(may_have_gap):
    sensor = ReadingFilter(12, GATE)
    sensor.estimate, sensor.may_have_gap = 3000, may_have_gap
    for reading in [*range(3000, 4090, 40), *[0] * (2 * MOST_ERRORS)]:
        sensor.update(reading)
        if sensor.lost:
            break
    assert sensor.lost != may_have_gap


@pytest.mark.parametrize(("start", "speed"), [(2000, 0), (0, 0), (20, 0), (4080, 0), (2048, 0), (0, 3), (0, -390)])
def test_one_wild_reading_in_20_never_shows_at_rest_near_the_wrap_or_at_full_spin(start, speed):
    truth, spoil = [start + speed * index for index in range(20_000)], wild_readings(0.05)
    readings = [spoil(counts % 4096) if 100 < index < 19_990 else counts % 4096 for index, counts in enumerate(truth)]
    errors, wild = filtered(truth, lambda index, _: readings[index])
    spoilt = sum(reading != counts % 4096 for reading, counts in zip(readings, truth, strict=True))
    assert max(map(abs, errors[100:])) <= 3
    assert wild == pytest.approx(spoilt, abs=5) and spoilt > 500


@pytest.mark.parametrize("length", range(1, MOST_ERRORS))
@pytest.mark.parametrize("kind", ["off", "zero", "ones", "failed"])
def test_wild_readings_in_a_row_do_not_confirm_each_other(length, kind):
    def misread(index, reading):
        wild = {"off": (reading + WILD_COUNTS) % 4096, "zero": 0, "ones": 4095, "failed": None}[kind]
        return wild if 20 <= index < 20 + length else reading

    assert filtered([1000 + 50 * index for index in range(40)], misread) == ([0] * 40, length)


@pytest.mark.parametrize("share_of_tick", [0.05, 0.5, 1.0])
@pytest.mark.parametrize("degrees_a_tick", [5, -29, 35, 50, -100])
def test_a_knock_is_never_counted_and_only_one_past_the_gate_waits_two_ticks(degrees_a_tick, share_of_tick):
    truth = [700 + round(degrees_a_tick * DEGREE * max(index - 11 + share_of_tick, 0)) for index in range(30)]
    errors, wild = filtered(truth, lambda _, reading: reading)
    assert wild == 0
    assert sum(map(bool, errors)) <= (0 if abs(degrees_a_tick) < 30 else 2) and errors[-1] == 0


def test_a_wild_reading_inside_the_gate_lasts_one_tick():
    errors, wild = filtered([1000] * 20, lambda index, reading: reading + 256 * (index == 10))
    assert (errors, wild) == ([0] * 10 + [256] + [0] * 9, 1)


@pytest.mark.parametrize("first", [0, 1569])
def test_a_wild_first_reading_is_soon_corrected(first):
    errors, _ = filtered([1000] * 20, lambda index, reading: reading if index else first)
    assert not any(errors[3:])


def pump(state):
    """Swings the pole up and then round, but not past the spin limit."""
    return -math.copysign(1, state.spin * math.cos(state.angle)) if abs(state.spin) < 18 else 0.0


def with_as5600(preset, **changes):
    return Bench(replace(load_rig(preset), angle_counts_per_turn=4096, **changes), absolute_angle=True)


@pytest.mark.parametrize("preset", TIDY_PRESETS)
def test_a_swinging_rig_follows_its_pole_through_wild_readings(preset):
    bench, errors = with_as5600(preset).arm(), []
    assert bench.run(10, pump)[-1].wild_readings <= 1
    bench.sim.misread = wild_readings(0.05, seed=1)
    for _ in range(3000):
        state = bench.tick(pump(bench.plant.state))
        errors.append(abs(state.angle / DEGREE - math.degrees(bench.plant.state.angle - math.pi)))
    assert (state.mode, state.status & ZEROED) == (Mode.ARMED, ZEROED)
    assert 120 < state.wild_readings < 180
    assert max(errors) < 10 and sorted(errors)[2800] < 0.1


def test_a_knock_past_the_gate_is_not_taken_for_a_faster_spin():
    bench = with_as5600("cart", rate_hz=20).arm()
    bench.plant.push(16.0)
    state = bench.run(1, 0.0)[-1]
    assert (state.mode, state.wild_readings) == (Mode.ARMED, 0)
    assert state.angle / DEGREE == pytest.approx(math.degrees(bench.plant.state.angle - math.pi), abs=0.1)


def assert_brakes(bench, fault, zeros_left, within_s=2):
    states = bench.run(within_s, 0.0, until_off=True)
    assert Mode.BRAKING in {state.mode for state in states}
    assert (bench.state.mode, bench.state.fault, bench.state.status & ZEROED) == (Mode.IDLE, fault, zeros_left)
    assert not bench.plant.touched_end_stop


@pytest.mark.parametrize("preset", TIDY_PRESETS)
@pytest.mark.parametrize("failure", ["silent", "zero", "mostly wild", "slipped"])
def test_a_lost_angle_brakes_and_keeps_the_centre(preset, failure):
    bench = with_as5600(preset).arm()
    bench.run(0.3, 0.6)
    bench.sim.misread = {
        "silent": lambda _: None,
        "zero": lambda _: 0,
        "mostly wild": wild_readings(0.75),
        "slipped": lambda reading: (reading + 1024) % 4096,
    }[failure]
    assert_brakes(bench, Fault.BAD_COUNTS, POSITION_ZEROED, within_s=WITHOUT_ANGLE_S)


@pytest.mark.parametrize("preset", TIDY_PRESETS)
def test_a_sensor_that_gives_only_noise_stops_the_rig_short_of_its_end_stops(preset):
    for seed in range(10):
        bench, rng = with_as5600(preset).arm(), random.Random(seed)
        bench.run(0.3, 0.6)
        bench.sim.misread = lambda _, rng=rng: rng.randrange(4096)
        state = bench.run(WITHOUT_ANGLE_S, 0.0, until_off=True)[-1]
        assert state.mode == Mode.IDLE and state.fault and not bench.plant.touched_end_stop


def skip_until_it_stops(bench, **edges):
    for count in range(1, 200):
        bench.sim.skip_edges(**edges)
        if bench.tick(0.3).mode != Mode.ARMED:
            return count
    return None


@pytest.mark.parametrize(("counts_per_turn", "edges"), [(4096, 6), (2400, 4), (600, 1)])
def test_illegal_edges_of_the_angle_stop_it_at_one_degree(counts_per_turn, edges):
    bench = Bench(replace(load_rig("cart"), angle_counts_per_turn=counts_per_turn)).arm()
    assert skip_until_it_stops(bench, angle=1) == edges == bench.state.illegal_edges
    assert_brakes(bench, Fault.BAD_COUNTS, POSITION_ZEROED)


@pytest.mark.parametrize(("preset", "edges"), [("cart", 11), ("rotary", 4)])
def test_illegal_edges_of_the_position_stop_it_at_a_hundredth_of_the_travel(preset, edges):
    bench = Bench(preset).arm()
    assert skip_until_it_stops(bench, position=1) == edges
    assert_brakes(bench, Fault.BAD_COUNTS, ANGLE_ZEROED)


def test_a_flood_of_illegal_edges_cuts_the_drive_as_the_position_is_unknown():
    bench = Bench().arm()
    assert skip_until_it_stops(bench, position=100) == 1
    assert (bench.state.mode, bench.state.status & ZEROED, bench.sim.board.output) == (Mode.IDLE, ANGLE_ZEROED, None)


def test_illegal_edges_add_up_until_that_zero_is_set_again():
    bench = Bench()
    bench.sim.skip_edges(position=8, angle=4)
    bench.tick()
    bench.request(Action.ZERO_ANGLE, bench.state.angle)
    bench.configure()
    bench.arm().sim.skip_edges(angle=4)
    assert skip_until_it_stops(bench, position=1) == 3
    assert_brakes(bench, Fault.BAD_COUNTS, ANGLE_ZEROED)


def test_on_a_slip_ring_only_a_burst_of_illegal_edges_matters():
    bench = Bench(replace(load_rig("rotary"), travel=math.inf)).arm()
    for _ in range(60):
        bench.sim.skip_edges(position=1)
        bench.run(0.2, 0.0)
    assert (bench.state.mode, bench.state.illegal_edges) == (Mode.ARMED, 60)
    assert skip_until_it_stops(bench, position=1) <= 11


@pytest.mark.parametrize("rate_hz", [50, 1000])
def test_switch_pulses_under_2_ms_are_counted_wherever_they_fall_in_a_tick(rate_hz):
    bench = Bench(replace(load_rig("cart"), rate_hz=rate_hz), switches=True).arm()
    for index in range(40):
        bench.sim.pulse_switch((SWITCH_A, SWITCH_B)[index % 2], 0.00199, after_s=index * 0.0005)
        assert {state.status for state in bench.run(0.04, 0.0)} == {Mode.ARMED | ZEROED}
    assert bench.state.switch_pulses == 40


@pytest.mark.parametrize("preset", ["cart", "stepper-cart"])
def test_a_longer_press_brakes_and_its_bounce_is_not_counted(preset):
    bench = Bench(preset, switches=True).arm()
    bench.run(0.1, 1.0)
    for after_s, seconds in ((0.001, 0.0003), (0.002, 0.0021), (0.0045, 0.0003)):
        bench.sim.pulse_switch(SWITCH_B, seconds, after_s)
    assert_brakes(bench, Fault.LIMIT_SWITCH, ANGLE_ZEROED)
    assert bench.state.switch_pulses == 0
