"""The state machine: who may start the drive, and what stops it."""

import math
import random
from dataclasses import replace

import pytest

from tests.firmware_bridge.board.bench import Bench
from tests.sim.guarded import Guarded
from upright.files.errors import BadInput
from upright.firmware_bridge import protocol
from upright.firmware_bridge.config import check_board, make_config, when_to_damp
from upright.firmware_bridge.faults import Fault
from upright.firmware_bridge.protocol import FULL_COMMAND, Action, Command, Config, Damps, Hello, Mode, Request
from upright.sim.plant import ModelPlant
from upright.sim.rig_file import PRESETS, TIDY_PRESETS, edit_rig, load_rig


def at_rate(rate_hz, preset="cart"):
    return replace(load_rig(preset), rate_hz=rate_hz)


@pytest.mark.parametrize("preset", TIDY_PRESETS)
def test_an_armed_rig_moves_as_training_expects(preset):
    bench, rng = Bench(preset).arm(), random.Random(0)
    rig, scale = bench.rig, bench.rig.position_counts_per_unit
    plant, board, command, guarded = ModelPlant(rig), Guarded(rig), 0.0, False
    for _ in range(int(0.7 * rig.rate_hz)):
        wanted = round(rng.uniform(0.5, 1) * FULL_COMMAND) / FULL_COMMAND
        plant.step(command, rig.period_s)
        position, _, command = board.tick(*plant.sense(), wanted)
        state = bench.tick(wanted)
        assert state.position == round(position * scale)
        assert state.command / FULL_COMMAND == pytest.approx(command, abs=2e-3)  # a step of the guard's memory
        guarded |= command != wanted
        command = state.command / FULL_COMMAND  # or the wire's rounding would grow into a count
    assert guarded


def test_commands_do_nothing_until_it_is_armed_but_are_timed():
    bench = Bench()
    missed = bench.state.missed
    states = bench.run(0.2, 1.0)
    assert {(state.command, state.position, state.missed, state.latency) for state in states} == {(0, 0, missed, 500)}
    assert bench.tick().missed == missed + 1
    assert math.isnan(bench.state.latency_s)


def test_a_late_command_is_timed_counted_and_dropped():
    bench = Bench().arm()
    before = bench.tick(0.25)
    bench.send(Command(before.tick - 3, FULL_COMMAND))
    state = bench.tick()
    assert (state.command, state.missed) == (before.command, before.missed + 1)
    assert state.latency_s == pytest.approx(0.0605, abs=0.0011)


def test_only_the_first_answer_to_a_tick_counts():
    bench = Bench().arm()
    bench.send(Command(bench.state.tick + 1, 300))
    bench.send(Command(bench.state.tick, 100))
    bench.send(Command(bench.state.tick, 200))
    assert bench.tick().command == 100


@pytest.mark.parametrize("rate_hz", [20, 30, 50, 75, 100, 333, 1000])
def test_braking_starts_within_100_ms_of_the_last_command_and_ends_within_a_second(rate_hz):
    bench = Bench(at_rate(rate_hz)).arm()
    bench.run(0.15, 1.0)
    sent_us = bench.state.clock_us
    bench.tick(1.0)
    states = bench.run(2, until_off=True)
    braking = next(state for state in states if state.mode == Mode.BRAKING)
    assert 100_000 - 1e6 / rate_hz < braking.clock_us - sent_us <= 100_000
    assert braking.command < 0
    assert (states[-1].mode, states[-1].fault) == (Mode.IDLE, Fault.WATCHDOG)
    assert states[-1].clock_us - sent_us < 1_000_000
    assert abs(bench.plant.state.speed) < 0.02


@pytest.mark.parametrize(("every", "fault"), [(2, Fault.MISSED_DEADLINES), (6, Fault.NONE)])
def test_missed_deadlines_add_up_only_when_they_are_many(every, fault):
    bench = Bench().arm()
    for index in range(300):
        bench.tick(0.0 if index % every else None)
    assert bench.state.fault == fault


def test_a_repeated_or_stale_request_never_arms():
    bench = Bench()
    arm = Request(bench.state.tick, bench.state.ticket, Action.ARM)
    bench.send(arm)
    assert bench.tick().mode == Mode.ARMED
    bench.run(1)
    for replay in (arm, arm._replace(tick=bench.state.tick), arm._replace(ticket=bench.state.ticket)):
        bench.send(replay)
        assert {(state.mode, state.fault) for state in bench.run(0.02, 1.0)} == {(Mode.IDLE, Fault.WATCHDOG)}
    assert bench.arm().state.fault == Fault.NONE


def test_settings_and_zeros_cannot_change_while_the_drive_is_on():
    bench = Bench(position=0.05).arm()
    before = bench.state
    bench.configure(motor_direction=-1)
    state = bench.request(Action.ZERO_POSITION, before.position)
    assert (state.mode, state.ticket, state.position) == (Mode.ARMED, before.ticket, before.position)
    assert bench.sim.board.config.motor_direction == 1


def test_a_stop_needs_no_ticket_and_is_no_fault():
    bench = Bench("stepper-cart").arm()
    bench.run(0.2, 1.0)
    bench.send(Request(12345, 99, Action.STOP))
    speeds = []
    while bench.tick(1.0).mode != Mode.IDLE:
        speeds.append(bench.plant.state.speed)
    assert speeds == pytest.approx([0.7 - 0.07 * index for index in range(10)], abs=1e-4)  # a ramp, not a dead stop
    assert bench.state.fault == Fault.NONE
    assert bench.state.status & protocol.POSITION_ZEROED


def test_arming_needs_settings_measurements_and_both_zeros():
    bench = Bench(configure=False, zeroed=False, position=0.03, angle=3.0)
    assert bench.request(Action.ARM).fault == Fault.BAD_CONFIG
    bench.configure(braking=0.0)
    assert bench.request(Action.ARM).fault == Fault.NOT_MEASURED
    bench.configure()
    assert bench.request(Action.ARM).fault == Fault.NOT_ZEROED
    bench.request(Action.ZERO_POSITION, bench.state.position)
    assert bench.request(Action.ARM).fault == Fault.NOT_ZEROED
    bench.request(Action.ZERO_ANGLE, bench.state.angle)
    assert bench.request(Action.HOME).fault == Fault.NO_SWITCHES
    assert bench.arm().state.fault == Fault.NONE


def test_it_will_not_arm_where_its_zero_must_be_wrong():
    bench = Bench()
    bench.request(Action.ZERO_POSITION, 3000)
    assert bench.request(Action.ARM).fault == Fault.NOT_ZEROED


@pytest.mark.parametrize("field", Config._fields[2:])
def test_an_impossible_setting_is_refused(field):
    bad = {int: [0 if field != "stepper" else 1, 60_000 if field == "period_us" else 2], float: [math.nan, -1.0]}
    special = {"may_have_gap": [2], "skew_ticks": [math.nan, -49.0, 49.0], "delay_ticks": [math.nan, -1.0, 49.0]}
    special |= {"damps_pole": [3], "max_command": [0, -1], "dead_band": [math.nan, -1.0, 1.5]}
    for value in special.get(field) or bad[Config.__annotations__[field]]:
        state = Bench().configure(**{field: value})
        assert (state.mode, state.fault) == (Mode.BOOTED, Fault.BAD_CONFIG)


def test_a_heavy_pole_that_spins_too_fast_is_damped_before_the_drive_goes_off():
    heavy = edit_rig(load_rig("rotary"), {"dynamics": {"drive_recoil": 0.6}})
    bench = Bench(heavy).arm()
    bench.plant.push(80.0)
    states = bench.run(7.0, 0.0, until_off=True)
    assert (states[-1].mode, states[-1].fault) == (Mode.IDLE, Fault.POLE_TOO_FAST)
    assert len(states) > heavy.rate_hz
    assert abs(bench.plant.state.spin) < math.sqrt(heavy.dynamics.pole_gravity)


@pytest.mark.parametrize("pull", [0.6, -0.6])
def test_a_heavy_pole_does_not_shake_a_drive_with_a_steady_pull_to_its_stop(pull):
    rotary = load_rig("rotary")
    rig = edit_rig(rotary, {"dynamics": {"drive_recoil": 0.6, "drive_bias": pull * rotary.dynamics.drive_friction}})

    def after_a_fault(**config):
        bench = Bench(rig, angle=0.05)
        bench.configure(**config)
        states = bench.arm().run(7.0, until_off=True)
        bench.run(15.0)
        return len(states) * rig.period_s, bench.plant.touched_end_stop

    assert after_a_fault(damps_pole=Damps.NEVER)[1]
    until_off_s, touched = after_a_fault()
    assert 1 < until_off_s < 6.1 and not touched


def test_the_pole_is_damped_only_where_the_model_foresees_a_drift():
    level = edit_rig(load_rig("rotary"), {"dynamics": {"drive_recoil": 0.6}})
    assert when_to_damp(level) == Damps.AFTER_SPINNING
    assert {when_to_damp(load_rig(preset)) for preset in PRESETS} == {Damps.NEVER}


def test_a_reset_cuts_the_drive_and_forgets_everything():
    bench = Bench().arm()
    bench.run(0.1, 1.0)
    bench.sim.reset()
    assert {(state.status, state.command) for state in bench.run(0.2, 1.0)} == {(Mode.BOOTED, 0)}


@pytest.mark.parametrize("preset", ["cart", "stepper-cart"])
@pytest.mark.parametrize(
    ("cause", "fault"), [("emergency_stop", Fault.EMERGENCY_STOP), ("bad_counts", Fault.BAD_COUNTS)]
)
def test_some_faults_cut_the_drive_at_once(preset, cause, fault):
    bench = Bench(preset).arm()
    bench.run(0.1, 1.0)
    setattr(bench.sim, cause, True)
    state = bench.tick(1.0)
    assert (state.mode, state.fault, bench.sim.board.output) == (Mode.IDLE, fault, None)
    assert bool(state.status & protocol.POSITION_ZEROED) == (preset == "cart" and cause == "emergency_stop")
    assert bench.request(Action.ARM).mode == Mode.IDLE


def test_a_limit_switch_stops_a_rig_whose_centre_was_wrong():
    bench = Bench(switches=True, position=0.1)
    bench.request(Action.ZERO_POSITION, bench.state.position)
    assert bench.arm().run(3, 0.3, until_off=True)[-1].fault == Fault.LIMIT_SWITCH
    assert bench.request(Action.PROBE).fault == Fault.LIMIT_SWITCH


@pytest.mark.parametrize("wiring", [(-1, 1, 1), (1, -1, -1), (-1, -1, 1)])
@pytest.mark.parametrize("preset", ["rotary", "stepper-cart"])
def test_directions_undo_the_wiring(preset, wiring):
    names = ("motor_direction", "position_direction", "angle_direction")
    rewired = replace(load_rig(preset), **dict(zip(names, wiring, strict=True)))
    assert Bench(rewired).arm().run(0.5, 0.4) == Bench(preset).arm().run(0.5, 0.4)


def test_an_as5600s_wrap_does_not_show():
    def pump(state):
        return -math.copysign(1, state.spin * math.cos(state.angle))

    states = Bench(absolute_angle=True).arm().run(4, pump)
    assert states == Bench().arm().run(4, pump)
    assert max(abs(state.angle) for state in states) > 2048


def test_rollover_changes_nothing_but_the_numbers():
    def shake(state):
        return -math.copysign(1, state.spin * math.cos(state.angle))

    runs = [Bench("rotary", rollover_s=seconds).arm() for seconds in (None, 0.3)]
    for bench in runs:  # a real run would take the zero again, and not work the angle out from so many turns
        bench.sim.board.motion.place_pole(0)
    plain, rolled = (bench.run(1.6, shake) for bench in runs)
    assert [state.command for state in rolled] == [state.command for state in plain]
    assert rolled[-1].tick < rolled[0].tick
    assert rolled[-1].clock_us < rolled[0].clock_us
    assert min(state.angle for state in rolled) < -(2**30) < 2**30 < max(state.angle for state in rolled)


def test_random_messages_never_break_it_or_drive_it_unasked():
    bench, rng = Bench("rotary"), random.Random(0)
    for _ in range(3000):
        message, (_, layout) = rng.choice(list(protocol.LAYOUTS.items()))
        bench.send(message(*layout.unpack(rng.randbytes(layout.size))))
        assert bench.tick().mode <= Mode.IDLE
    assert bench.send(Hello())[0].version == protocol.VERSION


@pytest.mark.parametrize(
    ("preset", "changes", "words"),
    [
        ("cart", {"version": 1}, "protocol 1"),
        ("cart", {"features": protocol.STEPPER}, "has a stepper drive"),
        ("rotary", {"max_rate_hz": 50}, "up to 50 Hz"),
        ("rotary", {"angle_bits": 12}, "4096 counts a turn"),
        ("stepper-cart", {"max_counts_per_s": 10_000}, "lower max_speed"),
    ],
)
def test_a_board_that_does_not_suit_the_rig_is_named(preset, changes, words):
    bench = Bench(preset)
    with pytest.raises(BadInput, match=words):
        check_board(bench.sim.board.info._replace(**changes), bench.rig)


def test_a_real_board_is_not_trusted_with_unmeasured_directions():
    rig, info = load_rig("cart"), Bench(claims_real=True).sim.board.info
    assert make_config(info, rig).braking == 0
    assert make_config(info, replace(rig, motor_direction=1, position_direction=1, angle_direction=-1)).braking > 0
