"""Probing, homing, braking, and the rig's checks on its own motion."""

import copy
import math
import random
from dataclasses import replace

import pytest

from tests.firmware_bridge.board.bench import Bench
from upright.firmware_bridge.board.motion import Flicker
from upright.firmware_bridge.faults import Fault
from upright.firmware_bridge.protocol import FULL_COMMAND, POSITION_ZEROED, Action, Mode
from upright.sim.rig_file import TIDY_PRESETS, edit_rig, load_rig


def variant(preset, **dynamics):
    rig = load_rig(preset)
    return replace(rig, dynamics=replace(rig.dynamics, **dynamics))


def pump(state):
    return -math.copysign(1, state.spin * math.cos(state.angle))


def probing(truth, **setup):
    bench = Bench(replace(truth, dynamics=None), truth=truth, zeroed=False, **setup)
    assert bench.request(Action.PROBE).mode == Mode.PROBING
    return bench


@pytest.mark.parametrize("motor", [1, -1])
@pytest.mark.parametrize("rig", [*map(load_rig, TIDY_PRESETS), variant("cart", drive_gain=60.0, drive_damping=4.0)])
def test_a_host_that_holds_a_full_command_cannot_crash_an_unknown_rig(rig, motor):
    bench = probing(rig, wiring=(motor, 1, 1))
    states = bench.run(4, 1.0)
    assert not bench.plant.touched_end_stop
    assert states[0].command == round(FULL_COMMAND / 8)
    assert sum(state.command > 0 for state in states) * rig.period_s <= 0.26


def test_probing_works_up_to_a_full_command_on_a_drive_that_needs_one():
    bench = probing(variant("cart", drive_dead_band=0.5, drive_friction=6.0))
    states = [state for command in (1.0, -1.0, 1.0) for state in bench.run(0.3, command) + bench.run(0.3, 0.0)]
    assert max(state.command for state in states) == FULL_COMMAND
    assert states[-1].mode == Mode.PROBING
    assert states[-1].position > 0


def test_probing_lets_the_host_brake_but_not_go_faster():
    bench = probing(load_rig("rotary"))
    while bench.tick(0.12).command:
        pass
    assert bench.plant.state.speed > 2.3
    assert bench.tick(-0.12).command < 0


@pytest.mark.parametrize("start", [-0.8, 0.3])
@pytest.mark.parametrize(
    "rig", [*map(load_rig, TIDY_PRESETS), variant("cart", drive_dead_band=0.3, drive_friction=1.5)]
)
def test_homing_finds_the_centre(rig, start):
    bench = Bench(rig, switches=True, zeroed=False, position=start * rig.travel)
    bench.request(Action.HOME)
    state = bench.run(30, 0.0, until_off=True)[-1]
    assert (state.fault, state.status) == (Fault.NONE, Mode.IDLE | POSITION_ZEROED)
    assert state.position / rig.position_counts_per_unit == pytest.approx(
        bench.plant.state.position, abs=rig.travel / 200
    )
    assert abs(bench.plant.state.position) < rig.travel / 20
    assert not bench.plant.touched_end_stop


@pytest.mark.parametrize(("true_travel", "fault"), [(0.1, Fault.LIMIT_SWITCH), (0.5, Fault.HOMING_FAILED)])
def test_homing_fails_if_the_switches_are_not_where_the_travel_says(true_travel, fault):
    bench = Bench(truth=replace(load_rig("cart"), travel=true_travel), switches=True, zeroed=False)
    bench.request(Action.HOME)
    state = bench.run(30, 0.0, until_off=True)[-1]
    assert (state.fault, state.status & POSITION_ZEROED) == (fault, 0)


@pytest.mark.parametrize("true_recoil", [0.28, 0.38])
def test_an_arm_with_hardly_any_friction_does_not_coast_into_a_stop_after_braking(true_recoil):
    """With none at all, the least momentum would carry it there in the end."""
    rig = variant("rotary", drive_friction=0.0)
    bench, rng = (
        Bench(rig, truth=variant("rotary", drive_friction=0.25, drive_recoil=true_recoil)).arm(),
        random.Random(0),
    )
    cutting_hits = 0
    for index in range(20):
        bench.run(0.07, pump if index < 6 else rng.choice([-1.0, 1.0]))
        braked, cut = copy.deepcopy(bench.sim), copy.deepcopy(bench.plant)
        for _ in range(500):
            braked.tick()
            cut.step(None, 0.01)
        assert not braked.plant.touched_end_stop
        cutting_hits += cut.touched_end_stop
    assert cutting_hits >= 5


def test_a_pole_that_spins_too_fast_is_a_fault():
    bench = Bench("cart", pushes=((0.1, 28.0), (1.0, 8.0))).arm()  # 4.6 times its natural rate, then more
    assert bench.run(0.9, 0.0)[-1].fault == Fault.NONE
    assert bench.run(2, 0.0, until_off=True)[-1].fault == Fault.POLE_TOO_FAST


def test_a_pole_that_is_pumped_without_end_does_not_overpower_the_guard():
    bench = Bench("rotary").arm()
    bench.run(10, pump, until_off=True)
    bench.run(5)
    assert not bench.plant.touched_end_stop


@pytest.mark.parametrize("preset", ["cart", "rotary"])
@pytest.mark.parametrize(
    ("cause", "value", "fault"), [("dead_position", True, Fault.NO_COUNTS), ("motor_direction", -1, Fault.WRONG_WAY)]
)
def test_a_dead_encoder_or_a_reversed_motor_is_stopped(preset, cause, value, fault):
    bench = Bench(preset).arm()
    setattr(bench.sim, cause, value)
    assert bench.run(0.15, 0.6)[-1].fault == fault
    assert bench.run(0.6, 0.6)[-1].mode == Mode.IDLE
    bench.run(4)
    assert not bench.plant.touched_end_stop


@pytest.mark.parametrize("preset", TIDY_PRESETS)
def test_a_dead_angle_sensor_is_noticed(preset):
    bench = Bench(preset).arm()
    bench.sim.dead_angle = True
    assert bench.run(0.4, 0.6)[-1].fault == Fault.DEAD_ANGLE_SENSOR


@pytest.mark.parametrize("true_gain", [0.9, 1.1])
@pytest.mark.parametrize("preset", ["cart", "rotary"])
def test_a_drive_whose_encoder_dies_at_speed_is_braked_by_dead_reckoning(preset, true_gain):
    bench = Bench(preset, truth=variant(preset, drive_gain=true_gain * load_rig(preset).dynamics.drive_gain)).arm()
    bench.run(0.08, 1.0 if preset == "cart" else 0.6)
    coasting, bench.sim.dead_position = copy.deepcopy(bench.plant), True
    bench.run(0.02, 0.0)
    assert bench.request(Action.BLOCKED).fault == Fault.NO_COUNTS
    state = bench.run(1, 0.0, until_off=True)[-1]
    assert (state.mode, state.fault, state.status & POSITION_ZEROED) == (Mode.IDLE, Fault.NO_COUNTS, 0)
    bench.run(4)
    coasting.step(None, 1.5)
    assert (bench.plant.touched_end_stop, coasting.touched_end_stop) == (False, True)


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("preset", ["cart", "rotary"])
def test_a_drive_that_pushes_against_an_end_stop_names_it(preset, side):
    rig = load_rig(preset)
    bench = Bench(truth=replace(rig, travel=0.3 * rig.travel), rig=rig).arm()
    state = bench.run(3, 0.3 * side, until_off=True)[-1]
    assert (state.mode, state.fault, state.status & POSITION_ZEROED) == (Mode.IDLE, Fault.END_STOP, 0)


def test_a_spinning_pole_whose_sensor_dies_is_damped_before_the_arm_is_let_go():
    for pumped_s in (0.3, 0.35, 0.4, 0.45):
        bench = Bench("rotary").arm()
        bench.run(pumped_s, pump)
        bench.sim.dead_angle = True
        assert bench.run(8, 0.1, until_off=True)[-1].fault == Fault.DEAD_ANGLE_SENSOR
        bench.run(5)
        assert not bench.plant.touched_end_stop


@pytest.mark.parametrize(
    ("counts", "moves"), [([1, -1, 1, 0, -1], 0), ([-1, 1, -1], 0), ([1, -2], 1), ([1, 1, 1, 1], 2), ([-2], 1)]
)
def test_a_flicker_between_two_counts_is_no_move(counts, moves):
    assert sum(map(Flicker().is_move, counts)) == moves


def test_a_pole_that_stands_still_after_a_hard_catch_is_no_fault():
    motion = Bench().arm().sim.board.motion
    ticks = [(120, 30)] * 10 + [(0, 5)] + [(0, 0)] * 30  # counts of position and angle
    for moved, turned in ticks:
        motion.update(moved, turned)
        assert motion.check_pole(0) == Fault.NONE


@pytest.mark.parametrize(("lean", "fault"), [(0.18, Fault.NONE), (-0.18, Fault.DEAD_ANGLE_SENSOR)])
def test_a_steady_acceleration_may_hold_a_leaning_pole_still(lean, fault):
    bench = Bench("stepper-rotary").arm()
    motion, counts = bench.sim.board.motion, round((math.pi + lean) * bench.rig.angle_counts_per_rad)
    for tick in range(40):
        motion.update(tick, 0)
        found = motion.check_pole(counts)
    assert found == fault


def test_a_drive_that_sticks_under_small_commands_is_no_fault():
    rig = variant("cart", drive_friction=1.0, drive_dead_band=0.1)
    bench = Bench(rig, truth=variant("cart", drive_friction=1.9, drive_dead_band=0.1)).arm()
    assert {(state.position, state.fault) for state in bench.run(10, 0.32)} == {(0, Fault.NONE)}


def below_spin_limit(command):
    """The guard lets a strong drive spin the pole too fast, which is a fault of its own. So this calms a fast one."""
    return lambda state: command(state) if abs(state.spin) < 25 else -0.3 * pump(state)


@pytest.mark.parametrize(
    "rig",
    [
        variant("rotary", drive_recoil=0.6, drive_gain=200.0),
        variant("rotary", drive_friction=15.0, drive_damping=10.0),
        variant("cart", drive_recoil=0.08, drive_damping=1.0, drive_lag_s=0.03),
    ],
)
def test_a_heavy_pole_that_drags_the_drive_about_is_no_fault(rig):
    for seed in range(5):
        bench, rng = Bench(rig).arm(), random.Random(seed)
        bench.run(0.4, below_spin_limit(pump))
        for _ in range(20):
            level = rng.uniform(-0.5, 0.5)
            bench.run(rng.uniform(0.02, 0.3), below_spin_limit(lambda _, level=level: level))
        assert bench.state.fault == Fault.NONE


def test_the_hand_lifts_the_pole_and_lets_go_on_arming():
    bench = Bench("rotary")
    bench.request(Action.LIFT)
    bench.run(2)
    assert bench.plant.state[:4] == pytest.approx((0, 0, 0.02, 0), abs=0.001)
    bench.arm().run(0.5, 0.0)
    assert bench.plant.state.angle > 1


def test_a_late_stepper_that_gets_too_fast_may_still_take_its_pulse_back():
    changes = {"max_acceleration": 18.0, "rate_hz": 100, "dynamics": {"drive_delay_s": 0.03}}
    bench = Bench(edit_rig(load_rig("stepper-cart"), changes))
    assert bench.request(Action.PROBE).mode == Mode.PROBING
    states = bench.run(0.12, 0.125) + bench.run(0.12, -0.125) + bench.run(0.1, 0.0)
    assert {state.mode for state in states} == {Mode.PROBING}
    assert abs(bench.plant.state.speed) < 0.01
