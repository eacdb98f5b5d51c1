"""What every rig must do, judged by its bytes and its mechanics: the simulated rig, and the compiled firmware."""

import dataclasses
import functools
import math
import random
from itertools import pairwise

import pytest

from tests.firmware_bridge.firmware.emulator.host import Host
from tests.firmware_bridge.firmware.emulator.rig import EmulatedRig
from tests.sim.guarded import Guarded
from upright.firmware_bridge import protocol
from upright.firmware_bridge.faults import Fault
from upright.firmware_bridge.protocol import (
    FULL_COMMAND,
    ZEROED,
    Action,
    Command,
    Mode,
    Request,
    encode,
    encode_command,
)
from upright.firmware_bridge.simulated.simulated_rig import Setup, SimulatedRig, wild_readings
from upright.sim.rig_file import load_rig

PortableRig = functools.partial(EmulatedRig, board="portable")
both_drives = pytest.mark.parametrize("preset", ["cart", "stepper-cart"])


def connector(far_end):
    def connect(preset="cart", wiring=(1, 1, 1), **setup):
        directions = dict(zip(("motor_direction", "position_direction", "angle_direction"), wiring, strict=True))
        rig = dataclasses.replace(load_rig(preset), **directions)
        if setup.get("absolute_angle"):
            rig = dataclasses.replace(rig, angle_counts_per_turn=4096)
        if far_end is PortableRig and rig.drive == "stepper":
            rig = dataclasses.replace(rig, max_speed=0.39)  # the layer's limit
        return Host(far_end(rig, Setup(zeroed=False, claims_real=True, **setup)))

    return connect


@pytest.fixture(params=[SimulatedRig, EmulatedRig], ids=["simulated", "firmware"])
def connect(request):
    return connector(request.param)


@pytest.fixture(params=[SimulatedRig, EmulatedRig, PortableRig], ids=["simulated", "firmware", "portable"])
def connect_any(request):
    """For what the board layer has a part in, so the portable layer is tried too."""
    return connector(request.param)


def assert_stays_off(host, fault):
    """A fault is latched: good commands do not bring the drive back."""
    states = host.run(0.2, 1.0)
    assert {(state.mode, state.fault, state.command) for state in states} == {(Mode.IDLE, fault, 0)}


@both_drives
def test_it_boots_disarmed_without_a_zero_and_says_what_it_is(connect, preset):
    host = connect(preset)
    assert host.info.version == protocol.VERSION
    assert host.info.features == protocol.HAS_EMERGENCY_STOP | protocol.STEPPER * (preset == "stepper-cart")
    assert {(state.status, state.command) for state in host.run(0.2, 1.0)} == {(Mode.BOOTED, 0)}
    assert host.plant.state.position == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("period_us", [50_000, 7001, 4000])
def test_it_ticks_at_the_period_that_it_is_given(connect, period_us):
    host = connect()
    host.configure(period_us=period_us)
    start_s, states = host.link.now(), [host.tick() for _ in range(20)]
    assert {(b.tick - a.tick, b.clock_us - a.clock_us) for a, b in pairwise(states)} == {(1, period_us)}
    assert host.link.now() - start_s == pytest.approx(20e-6 * period_us, abs=0.001)


@pytest.mark.parametrize("change", [{"stepper": 1}, {"period_us": 500}, {"gain": math.nan}, {"motor_direction": 0}])
def test_it_refuses_a_config_that_it_cannot_run(connect, change):
    host = connect()
    assert (host.configure(**change).mode, host.state.fault) == (Mode.BOOTED, Fault.BAD_CONFIG)
    assert host.request(Action.PROBE).mode == Mode.BOOTED


def test_it_arms_only_when_measured_and_zeroed(connect):
    host = connect()
    host.configure(braking=0.0)
    assert host.request(Action.ARM).fault == Fault.NOT_MEASURED
    host.configure()
    assert host.request(Action.ARM).fault == Fault.NOT_ZEROED
    assert host.request(Action.HOME).fault == Fault.NO_SWITCHES
    assert host.zero().request(Action.ARM).mode == Mode.ARMED


def test_a_repeated_request_does_not_arm_it_again(connect):
    host = connect()
    host.configure()
    ticket = host.zero().state.ticket
    host.request(Action.ARM)
    host.run(1.0, until_off=True)
    host.send(Request(host.state.tick, ticket, Action.ARM))
    assert_stays_off(host, Fault.WATCHDOG)


@both_drives
@pytest.mark.parametrize("wiring", [(1, 1, 1), (-1, 1, -1), (1, -1, -1)])
def test_a_command_acts_from_the_next_tick_with_the_signs_of_the_equations(connect, preset, wiring):
    host = connect(preset, wiring).arm()
    first = host.tick(0.5)
    assert (first.command, first.position) == (16384, 0)
    state = host.run(0.16, 0.5)[-1]
    position, _, angle, *_ = host.plant.state
    assert position > 0.015 and angle - math.pi > 0.05
    assert state.position / host.rig.position_counts_per_unit == pytest.approx(position, abs=0.001)
    assert state.angle / host.rig.angle_counts_per_rad == pytest.approx(angle - math.pi, abs=0.005)


def test_a_late_damaged_or_second_answer_is_not_applied(connect):
    host = connect().arm()
    missed = host.tick(0.25).missed
    host.send(Command(host.state.tick - 1, -FULL_COMMAND))
    assert (host.tick().command, host.state.missed) == (8192, missed + 1)
    assert 1 <= host.state.latency_s / host.rig.period_s < 1.2
    damaged = bytearray(encode_command(host.state.tick, -0.9))
    damaged[-4] ^= 0x10
    host.link.write(bytes(damaged))
    assert (host.tick().command, host.state.missed) == (8192, missed + 2)
    host.link.write(encode_command(host.state.tick, 0.125) + encode_command(host.state.tick, -1.0))
    assert (host.tick().command, host.state.missed) == (4096, missed + 2)


def test_noise_on_the_line_costs_no_tick(connect):
    host, rng = connect().arm(), random.Random(0)
    missed = host.state.missed
    for _ in range(20):
        host.link.write(rng.randbytes(600) + b"\0")
        assert (host.tick(0.125).command, host.state.missed) == (4096, missed)


@pytest.mark.parametrize("preset", ["cart", "rotary", "stepper-cart", "stepper-rotary"])
def test_the_guard_keeps_full_commands_from_the_end_stops(connect, preset):
    host = connect(preset).arm()
    board, reached = Guarded(host.rig), [0.0]
    for wanted in (1.0, -1.0):
        for state in host.run(1.2, wanted):
            reached.append(state.position / host.rig.position_counts_per_unit)
            *_, command = board.tick(reached[-1], math.pi + state.angle / host.rig.angle_counts_per_rad, wanted)
            assert state.command / FULL_COMMAND == pytest.approx(command, abs=0.01)  # an AVR has a rough sine
    assert min(max(reached), -min(reached)) > 0.6 * host.rig.travel
    assert host.state.mode == Mode.ARMED and not host.plant.touched_end_stop


@both_drives
def test_silence_brakes_it_within_100_ms_and_it_is_off_within_a_second(connect, preset):
    host = connect(preset).arm()
    last_answered, last_command_s = host.run(0.2, 1.0)[-1], host.link.now()
    host.tick(1.0)
    while host.tick().mode == Mode.ARMED:
        pass
    assert host.state.clock_us - last_answered.clock_us <= 100_000
    assert host.state.mode == Mode.BRAKING and host.state.command < 0
    host.run(1.0, until_off=True)
    assert host.link.now() - last_command_s < 1.0
    assert_stays_off(host, Fault.WATCHDOG)
    assert abs(host.plant.state.speed) < 0.02 and not host.plant.touched_end_stop
    assert host.request(Action.ARM).mode == Mode.ARMED


def test_too_many_missed_deadlines_stop_it(connect):
    host = connect().arm()
    for _ in range(25):
        host.tick(0.0), host.tick()
    assert_stays_off(host, Fault.MISSED_DEADLINES)


@both_drives
def test_stop_brakes_without_a_fault(connect, preset):
    host = connect(preset).arm()
    host.run(0.2, 1.0)
    host.link.write(encode(Request(0, 0, Action.STOP)))
    assert host.run(1.0, 1.0, until_off=True)[0].mode == Mode.BRAKING
    assert_stays_off(host, Fault.NONE)
    assert host.state.status & ZEROED == ZEROED


@both_drives
def test_the_emergency_stop_cuts_the_drive_and_must_be_released(connect, preset):
    host = connect(preset).arm()
    host.run(0.1, 0.5)
    host.far_end.emergency_stop = True
    assert (host.tick(0.5).mode, host.state.fault) == (Mode.IDLE, Fault.EMERGENCY_STOP)
    assert host.request(Action.PROBE).mode == Mode.IDLE
    host.far_end.emergency_stop = False
    assert_stays_off(host, Fault.EMERGENCY_STOP)
    assert bool(host.state.status & protocol.POSITION_ZEROED) == (preset == "cart")  # a stepper may have slipped


@pytest.mark.parametrize("side", [1, -1])
def test_a_limit_switch_brakes_it_and_the_centre_is_forgotten(connect_any, side):
    host = connect_any(switches=True, position=0.17 * side).arm(position_limit=10.0)
    states = host.run(2.0, 0.2 * side, until_off=True)
    pressed = next(state for state in states if state.status & (protocol.SWITCH_B if side > 0 else protocol.SWITCH_A))
    assert pressed.mode == Mode.BRAKING and pressed.command * side < 0
    assert_stays_off(host, Fault.LIMIT_SWITCH)
    assert host.state.status & ZEROED == protocol.ANGLE_ZEROED and not host.plant.touched_end_stop


@both_drives
def test_switch_pulses_under_2_ms_are_ridden_out_and_counted(connect_any, preset):
    host = connect_any(preset, switches=True).arm()
    for index in range(10):
        host.far_end.pulse_switch((protocol.SWITCH_A, protocol.SWITCH_B)[index % 2], 0.0015, after_s=0.0021 * index)
        assert {state.status for state in host.run(0.04, 0.0)} == {Mode.ARMED | ZEROED}
    assert host.state.switch_pulses == 10


@pytest.mark.parametrize(
    ("preset", "sensor", "harmless", "zero_left"),
    [
        ("cart", "position", 10, protocol.ANGLE_ZEROED),
        ("cart", "angle", 5, protocol.POSITION_ZEROED),
        ("stepper-cart", "angle", 3, protocol.POSITION_ZEROED),
    ],
)
def test_illegal_edges_are_ridden_out_until_they_matter_and_then_it_brakes(
    connect_any, preset, sensor, harmless, zero_left
):
    host = connect_any(preset).arm()
    host.far_end.skip_edges(**{sensor: harmless})
    state = host.run(0.1, 0.8)[-1]
    assert (state.status, state.illegal_edges) == (Mode.ARMED | ZEROED, harmless)
    host.far_end.skip_edges(**{sensor: 1})
    assert (host.tick(0.8).mode, host.state.command < 0) == (Mode.BRAKING, True)
    host.run(1.0, 0.8, until_off=True)
    assert_stays_off(host, Fault.BAD_COUNTS)
    assert host.state.status & ZEROED == zero_left


@pytest.mark.parametrize("spin", [0.0, -20.0])
def test_wild_readings_and_a_hard_knock_are_told_apart(connect_any, spin):
    host = connect_any(absolute_angle=True).arm()
    host.plant.push(spin)
    assert host.run(0.1, 0.0)[-1].wild_readings == 0
    host.far_end.misread = wild_readings(0.1, seed=1)
    for _ in range(80):
        angle = math.pi + host.tick(0.0).angle / host.rig.angle_counts_per_rad
        assert angle == pytest.approx(host.plant.state.angle, abs=0.2 if spin else 0.005)
    assert host.state.status == Mode.ARMED | ZEROED and 2 <= host.state.wild_readings <= 16


@both_drives
def test_a_lost_angle_brakes_it_and_the_centre_is_kept(connect_any, preset):
    host = connect_any(preset, absolute_angle=True).arm()
    host.run(0.1, 0.5)
    host.far_end.misread = lambda reading: (reading + 1024) % 4096
    assert Mode.BRAKING in {state.mode for state in host.run(1.5, 0.5, until_off=True)}
    assert_stays_off(host, Fault.BAD_COUNTS)
    assert host.state.status & ZEROED == protocol.POSITION_ZEROED


@both_drives
def test_homing_finds_the_centre(connect, preset):
    host = connect(preset, (-1, 1, 1), switches=True, position=-0.12)
    host.configure()
    assert host.request(Action.HOME).mode == Mode.HOMING
    for after_s in (0.1, 1.5, 2.5):  # noise, on the way to each switch
        host.far_end.pulse_switch(protocol.SWITCH_B, 0.0015, after_s)
    state = host.run(20, 0.0, until_off=True)[-1]
    assert state.switch_pulses == 3
    assert (state.mode, state.fault, state.status & ZEROED) == (Mode.IDLE, Fault.NONE, protocol.POSITION_ZEROED)
    assert state.position / host.rig.position_counts_per_unit == pytest.approx(host.plant.state.position, abs=0.003)
    assert abs(host.plant.state.position) < 0.02 and not host.plant.touched_end_stop


@both_drives
def test_an_unmeasured_rig_allows_only_short_capped_pulses(connect, preset):
    host = connect(preset)
    host.configure(braking=0.0)
    assert host.request(Action.PROBE).mode == Mode.PROBING
    commands = [state.command / FULL_COMMAND for state in host.run(1.5, 1.0, until_off=True)]
    assert commands[0] == pytest.approx(0.125, abs=1e-4)
    assert sum(command > 0 for command in commands) * host.rig.period_s <= 0.25
    assert 0 < host.plant.state.position < host.rig.travel / 2


@pytest.mark.parametrize(
    ("preset", "part", "value", "fault"),
    [
        ("cart", "dead_position", True, Fault.NO_COUNTS),
        ("cart", "dead_angle", True, Fault.DEAD_ANGLE_SENSOR),
        ("cart", "motor_direction", -1, Fault.WRONG_WAY),
        ("stepper-cart", "dead_angle", True, Fault.DEAD_ANGLE_SENSOR),
    ],
)
def test_a_broken_part_latches_its_fault(connect, preset, part, value, fault):
    host = connect(preset).arm()
    setattr(host.far_end, part, value)
    host.run(1.2, 0.8, until_off=True)
    assert_stays_off(host, fault)
    assert not host.plant.touched_end_stop


def test_a_spinning_pole_stops_it(connect):
    host = connect().arm()
    host.plant.push(40.0)
    host.run(1.0, 0.0, until_off=True)
    assert_stays_off(host, Fault.POLE_TOO_FAST)


@both_drives
def test_a_reset_cuts_the_drive_and_forgets_everything(connect, preset):
    host = connect(preset).arm()
    host.run(0.1, 1.0)
    host.far_end.reset()
    assert {(state.status, state.command) for state in host.run(0.6, 1.0)} == {(Mode.BOOTED, 0)}
    assert abs(host.plant.state.speed) < 0.02


def test_an_absolute_angle_is_followed_through_whole_turns(connect):
    host = connect(absolute_angle=True)
    host.configure()
    host.zero().plant.push(-20.0)
    state = host.run(1.0)[-1]
    assert host.info.angle_bits == 12 and host.plant.state.angle < -10
    assert math.pi + state.angle / host.rig.angle_counts_per_rad == pytest.approx(host.plant.state.angle, abs=0.05)
