"""The board layers, at their pins: every build of the sketch, in simavr."""

import dataclasses
import math

import pytest

from tests.firmware_bridge.firmware.emulator import toolchain
from tests.firmware_bridge.firmware.emulator.chip import CLOCK_HZ, MAGNET_DETECTED, Chip
from tests.firmware_bridge.firmware.emulator.host import Host
from tests.firmware_bridge.firmware.emulator.rig import EmulatedRig
from tests.firmware_bridge.firmware.emulator.stress import Spinner, stress
from upright.firmware_bridge import protocol
from upright.firmware_bridge.faults import Fault
from upright.firmware_bridge.protocol import Action, Command, Mode
from upright.firmware_bridge.simulated.simulated_rig import Setup, SimulatedRig
from upright.firmware_bridge.sketch import ANGLE_SENSORS, BAUDS, BOARDS, DRIVES, write_firmware
from upright.sim.rig_file import load_rig

each_board = pytest.mark.parametrize("board", BOARDS)
each_drive = pytest.mark.parametrize("drive", DRIVES)
# The drive and the sensor meet only in their use of time, so each bridge is tried with one sensor.
PARTS = [*zip(DRIVES, ANGLE_SENSORS, strict=False), *(("stepper", sensor) for sensor in ANGLE_SENSORS)]


def rig_for(drive):
    rig = load_rig("stepper-cart" if drive == "stepper" else "cart")
    slow = {"max_speed": 0.8} if drive == "stepper" else {}  # for the portable layer
    directions = dict.fromkeys(("motor_direction", "position_direction", "angle_direction"), 1)
    return dataclasses.replace(rig, angle_counts_per_turn=4096, **directions, **slow)


def connect(drive="pwm-dir", **options):
    return Host(EmulatedRig(rig_for(drive), drive=drive, **{"limit_switches": True} | options))


def is_off(chip):
    """Also for a bridge that has no enable pin."""
    if chip.options["drive"] == "stepper":
        return chip.level("enable") != 0
    inputs = (
        ["enable", "drive_a"] if chip.options["drive"] == "pwm-dir" else ["enable", "drive_a", "drive_b", "drive_c"]
    )
    return not any(map(chip.level, inputs))


@each_board
@pytest.mark.parametrize(("drive", "angle_sensor"), PARTS)
def test_every_build_moves_the_rig_as_the_simulated_board_does(board, drive, angle_sensor):
    assert_moves_as_simulated(connect(drive, board=board, angle_sensor=angle_sensor))


@pytest.mark.parametrize(
    ("pins", "edges_per_s"),
    [
        ({"position_a": "A2", "position_b": "A3", "angle_a": 5, "angle_b": 4}, 50_000),
        ({"angle_a": 4, "angle_b": 5}, 30_000),
        ({"position_b": 12, "limit_b": 3, "angle_a": 4, "angle_b": "A3"}, 30_000),
    ],
    ids=["other ports", "one port", "split"],
)
def test_an_unos_encoders_count_on_any_free_pins_at_the_rate_that_it_announces(pins, edges_per_s):
    options = {"pins": tuple(pins.items()), "limit_switches": True, "emergency_stop": True}
    host = connect(**options)
    assert host.info.max_counts_per_s == edges_per_s
    assert_moves_as_simulated(host)
    assert stress(host.info.max_rate_hz, edges_per_s, 0.3, **options).held


def assert_moves_as_simulated(real):
    runs = []
    for host in (real, Host(SimulatedRig(real.rig, Setup(zeroed=False)))):
        host.arm()
        runs.append(host.run(0.2, 0.4) + host.run(0.3, -1.0) + host.run(0.2, 1.0) + host.run(0.1, 0.0))
    for state, expected in zip(*runs, strict=True):
        assert state.mode == Mode.ARMED
        assert state.command == pytest.approx(expected.command, abs=2000)  # the guard's, from nearly the same counts
        assert (state.position, state.angle) == pytest.approx((expected.position, expected.angle), abs=20)
    assert real.state.missed == runs[0][0].missed and real.far_end.chip.meters.resets == 0


@each_board
def test_the_default_build_ignores_the_switch_pins(board):
    host = connect(board=board, limit_switches=False, emergency_stop=False)
    host.far_end.emergency_stop = True
    host.far_end.chip.press("limit_a", True)
    assert host.info.features == 0
    assert host.arm().run(0.1, 0.5)[-1].status & ~protocol.POSITION_ZEROED & ~protocol.ANGLE_ZEROED == Mode.ARMED


@pytest.mark.parametrize("baud", BAUDS[1:])
def test_slower_baud_rates_work(baud):
    assert connect(baud=baud).arm().tick(0.5).command == 16384


@each_board
@pytest.mark.parametrize(
    ("drive", "levels"),
    [
        ("pwm-dir", {0.25: (0.25, 1), -0.75: (0.75, 0), 1.0: (1, 1), 0.0: (0, 1)}),
        ("two-pwm", {0.25: (1, 0.75), -0.75: (0.25, 1), 1.0: (1, 0), 0.0: (1, 1)}),
        ("pwm-two-dir", {0.25: (0.25, 1, 0), -0.75: (0.75, 0, 1), 1.0: (1, 1, 0), 0.0: (0, 1, 0)}),
    ],
)
def test_a_bridge_gets_its_duty_and_brakes_between_pulses(board, drive, levels):
    host = connect(drive, board=board)
    chip = host.far_end.chip
    assert is_off(chip)
    for command, expected in levels.items():
        host.arm().tick(command)
        assert tuple(map(chip.level, ("drive_a", "drive_b", "drive_c")[: len(expected)])) == pytest.approx(
            expected, abs=0.004
        )
        assert chip.level("enable") == 1
        host.run(1.0, until_off=True)
        assert is_off(chip)


@each_board
def test_every_step_is_counted_and_is_long_enough_for_a_driver(board):
    host = connect("stepper", board=board)
    chip = host.far_end.chip
    assert is_off(chip)  # so that it can be centred by hand
    host.arm()
    for command in (1.0, -1.0, -0.3, 0.7, 0.01, -1.0, 1.0, 1.0):
        host.run(0.1, command)
    host.run(1.0, until_off=True)
    assert host.tick().position == chip.meters.steps != 0
    assert chip.meters.shortest_pulse / CLOCK_HZ >= 2.5e-6 and chip.meters.shortest_setup / CLOCK_HZ >= 5e-6
    assert not is_off(chip)  # it holds, or the zero would be lost unseen


@each_board
@each_drive
def test_the_emergency_stop_cuts_the_drive_between_ticks_and_is_not_forgotten(board, drive):
    host = connect(drive, board=board).arm()
    chip = host.far_end.chip
    host.run(0.06, 0.5)
    chip.press("emergency_stop", True)
    host.link.sleep(0.0015)
    assert is_off(chip)
    chip.press("emergency_stop", False)
    assert host.tick(0.5).fault == Fault.EMERGENCY_STOP
    assert host.tick(0.5).mode == Mode.IDLE and is_off(chip)


@each_board
@pytest.mark.parametrize("switch", ["limit_a", "limit_b"])
def test_a_limit_switch_that_is_pressed_between_ticks_is_not_forgotten(board, switch):
    host = connect(board=board).arm()
    host.run(0.06, 0.5)
    host.far_end.chip.press(switch, True)
    host.link.sleep(0.005)
    host.far_end.chip.press(switch, False)
    assert (host.tick(0.5).mode, host.state.fault) == (Mode.BRAKING, Fault.LIMIT_SWITCH)


@each_board
@pytest.mark.parametrize("action", [Action.PROBE, Action.HOME, Action.ARM])
def test_a_stepper_driver_is_enabled_200_ms_before_its_first_step(board, action):
    host = connect("stepper", board=board)
    chip = host.far_end.chip
    host.configure()
    assert is_off(chip)
    if action == Action.ARM:
        host.zero()
    assert host.request(action).mode > Mode.IDLE
    host.run(0.1, 1.0)
    host.run(1.0, until_off=True)
    assert 0.2 <= chip.meters.shortest_enable / CLOCK_HZ < 0.3
    assert host.tick().position == chip.meters.steps != 0
    asked_s = host.link.now()
    assert host.request(Action.PROBE).mode == Mode.PROBING and host.link.now() - asked_s < 0.03  # it is still enabled
    host.run(1.3)
    assert is_off(chip) == (action != Action.ARM)  # without a centre it is set free again


@each_board
def test_the_bridge_is_reversed_100_ms_after_the_last_command(board):
    host = connect(board=board).arm()
    host.run(0.2, 1.0)
    host.send(Command(host.state.tick, protocol.FULL_COMMAND))
    host.link.sleep(0.1)
    assert host.far_end.bridge_command() < 0


@each_board
@pytest.mark.parametrize("drive", ["two-pwm", "stepper"])
def test_the_watchdog_resets_a_program_that_hangs(board, drive):
    host = connect(drive, board=board).arm()
    chip = host.far_end.chip
    host.run(0.06, 0.5)
    chip.hang()
    host.link.sleep(0.005)
    assert not is_off(chip)
    host.link.sleep(0.013)
    assert is_off(chip)
    assert host.run(0.3, 0.5)[-1].status == Mode.BOOTED and chip.meters.resets == 1


@each_board
@pytest.mark.parametrize("lost", ["magnet_status", "magnet_answers", "the bus"])
def test_an_as5600_that_fails_is_ridden_out_for_a_moment_and_holds_up_no_tick(board, lost):
    host = connect(board=board, angle_sensor="as5600").arm()
    chip, before = host.far_end.chip, host.tick(0.5)

    def fail(failing):
        if lost == "the bus":
            chip.jam_bus(10**6 * failing)
        else:
            setattr(chip.meters, lost, 0 if failing else MAGNET_DETECTED)

    fail(True)
    host.run(0.04, 0.5)
    fail(False)
    assert (host.run(0.06, 0.5)[-1].mode, host.state.wild_readings) == (Mode.ARMED, 2)
    fail(True)
    assert (host.run(0.16, 0.5)[-1].mode, host.state.fault) == (Mode.BRAKING, Fault.BAD_COUNTS)
    assert host.run(1.0)[-1].clock_us == before.clock_us + 1_260_000
    assert is_off(chip) and host.state.status == Mode.IDLE | protocol.POSITION_ZEROED


@each_board
def test_an_as5600_is_freed_after_a_reset_in_mid_reading(board):
    host = connect(board=board, angle_sensor="as5600")
    host.far_end.chip.jam_bus(7)
    host.far_end.reset()
    assert {state.fault for state in host.run(0.1)} == {Fault.NONE}
    assert host.arm().state.mode == Mode.ARMED


def test_an_encoder_on_a_pin_without_an_interrupt_is_a_fault():
    host = connect(board="portable", edits=(("pins.h", "PIN_ANGLE_A 18", "PIN_ANGLE_A 5"),))
    host.configure()
    assert (host.zero().request(Action.ARM).mode, host.state.fault) == (Mode.IDLE, Fault.BAD_COUNTS)


@each_board
@pytest.mark.parametrize("drive", ["pwm-dir", "stepper"])
@pytest.mark.parametrize("angle_sensor", ["encoder", "as5600"])  # a potentiometer takes less time than either
def test_a_board_holds_the_limits_that_it_announces_all_at_once(board, drive, angle_sensor):
    options = {"board": board, "drive": drive, "angle_sensor": angle_sensor}
    options |= {"limit_switches": True, "emergency_stop": True}
    if (board, drive, angle_sensor) == ("portable", "pwm-dir", "encoder"):
        options["baud"] = 250_000  # any faster, a Mega loses a byte when both its handlers meet Arduino's own
    info = connect(**options).info
    assert stress(info.max_rate_hz, info.max_counts_per_s, 0.3, **options).held


@pytest.mark.parametrize("rates", [(120_000, 116_400), (500_000, 485_000), (0, 500_000)])
def test_encoders_too_fast_to_count_stop_the_drive(rates):
    host = Host(spinner := Spinner(Chip()), rig_for("pwm-dir"))
    host.configure(travel=math.inf, position_limit=math.inf)
    host.request(Action.ZERO_POSITION), host.request(Action.ZERO_ANGLE)
    assert host.request(Action.ARM).mode == Mode.ARMED
    host.tick(0.05)
    spinner.rates = rates
    host.link.sleep(0.02)
    assert is_off(spinner.chip)


def test_an_uno_has_stack_to_spare():
    host = connect("stepper", angle_sensor="as5600").arm()
    host.run(0.3, 1.0)
    sizes = toolchain.run("avr-size", toolchain.build(**host.far_end.chip.options)).splitlines()[1].split()
    assert host.far_end.chip.meters.lowest_stack - (0x100 + int(sizes[1]) + int(sizes[2])) > 500


@pytest.mark.parametrize(
    ("board", "board_name"), [("uno", "arduino:avr:nano:cpu=atmega328"), ("portable", "arduino:avr:leonardo")]
)
def test_it_builds_for_other_boards(tmp_path, board, board_name):
    sketch = write_firmware(tmp_path / "other", board=board, angle_sensor="as5600")
    assert toolchain.compile_sketch(sketch.main_file, board_name)[0].exists()


@pytest.mark.parametrize(
    ("edit", "message"),
    [(("PIN_DRIVE_A 9", "PIN_DRIVE_A 5"), "needs pins 9 and 10"), (("BAUD 500000", "BAUD 230400"), "cannot keep")],
)
def test_wiring_that_an_uno_cannot_serve_does_not_build(edit, message):
    with pytest.raises(AssertionError, match=message):
        toolchain.build(edits=(("pins.h", *edit),))
