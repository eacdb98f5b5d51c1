"""What a board does with each message from its host: a configuration, a request or a command."""

import math

from upright.firmware_bridge import protocol
from upright.firmware_bridge.board.glitches import angle_gate_rad
from upright.firmware_bridge.board.motion import Motion
from upright.firmware_bridge.board.moves import Homing, Probe
from upright.firmware_bridge.board.state import BoardState
from upright.firmware_bridge.board.stepper import wake_driver
from upright.firmware_bridge.faults import Fault
from upright.firmware_bridge.protocol import ZEROED, Action, Command, Config, Info, Mode, Request
from upright.sim.guard import MOST_DELAY_TICKS, Limits

LONGEST_PERIOD_US = 50_000  # two ticks must fit within the watchdog's time
OLDEST_TICKS = 0x8000  # ticks wrap at 16 bits, so one that seems older than this lies in the future
INT16_MAX = 0x7FFF
COARSE_LATENCY_SHIFT = 10  # a latency too long for 16 bits is sent as a negative number of 1024 µs

SHARED_LIMITS = [name for name in Limits._fields if name in Config._fields]  # they go over the wire as they are

# This serves until the host sends a configuration. The drive cannot come on with it.
BOOT_CONFIG = Config._make([1] * len(Config._fields))._replace(
    stepper=0, may_have_gap=0, damps_pole=0, period_us=20_000, spin_limit=math.inf
)


def receive_message(board: BoardState, message: protocol.Message, clock_us: int) -> None:
    """Act on a `Config`, `Request` or `Command` that arrived whole at `clock_us`."""
    age = (board.tick_count - message.tick) & 0xFFFF
    if isinstance(message, Command):
        if not board.latency and age < OLDEST_TICKS:
            board.latency = _latency_of(board, age, clock_us)
        if age == 0 and not board.answered:
            board.wanted, board.answered = message.command, True
    elif isinstance(message, Request) and message.action == Action.STOP:
        board.start_braking(Fault.NONE)
    elif isinstance(message, Request) and message.action == Action.BLOCKED:
        board.zeros_to_forget |= protocol.POSITION_ZEROED
        if Mode.IDLE < board.mode < Mode.BRAKING:
            board.brake_when_blocked()
    elif isinstance(message, Config | Request) and message.ticket == board.ticket and board.mode <= Mode.IDLE:
        if isinstance(message, Config):
            _configure(board, message)
        elif age <= board.watchdog_ticks and message.action <= Action.ARM:
            _handle_request(board, message)


def adopt_config(board: BoardState, config: Config) -> None:
    """Work out what follows from a new configuration. The counts and the zeros stay."""
    board.config = config
    period_s = config.period_us * 1e-6
    gate_turns = angle_gate_rad(config.spin_limit, period_s) / math.tau
    board.angle_filter.gate = int(gate_turns * (1 << board.info.angle_bits))
    board.angle_filter.may_have_gap = bool(config.may_have_gap)
    board.position_direction = config.motor_direction if config.stepper else config.position_direction
    board.watchdog_ticks = protocol.WATCHDOG_US // config.period_us
    countable_speed = board.info.max_counts_per_s * config.position_per_count
    board.top_speed = min(config.speed_limit, countable_speed)
    board.limits = Limits(
        period_s=period_s,
        position=config.position_limit,
        speed=math.inf if config.stepper else board.top_speed,  # a stepper's ramp limits its speed
        **{name: getattr(config, name) for name in SHARED_LIMITS},
    )
    board.motion = Motion(config, board.limits)
    board.place_pole_if_zeroed()


def _latency_of(board: BoardState, age: int, clock_us: int) -> int:
    """How long after its tick a command came, in the form of `State.latency`. It is never 0, which means none."""
    waited_us = age * board.config.period_us + ((clock_us - board.clock_us) & 0xFFFFFFFF)
    if waited_us <= INT16_MAX:
        return max(waited_us, 1)
    return -min(waited_us >> COARSE_LATENCY_SHIFT, INT16_MAX)


def _configure(board: BoardState, config: Config) -> None:
    board.ticket = (board.ticket + 1) & 0xFF
    if _is_runnable(config, board.info):
        adopt_config(board, config)
        board.mode, board.fault = Mode.IDLE, Fault.NONE
    else:
        board.mode, board.fault = Mode.BOOTED, Fault.BAD_CONFIG


def _is_runnable(config: Config, info: Info) -> bool:
    """Whether every setting is in its range. Each comparison also fails for a NaN."""
    directions = (config.motor_direction, config.position_direction, config.angle_direction)
    scales = (config.position_per_count, config.radians_per_count, config.reaction_s, config.hold_s, config.smoothing_s)
    gains = (config.gain, config.drive_gain, config.swing_rate)
    limits = (config.travel, config.position_limit, config.speed_limit, config.spin_limit, config.jolt)
    amounts = (config.braking, config.recoil, config.swing_inertia, config.stiction, config.jolt_distance)
    losses = (config.damping, config.friction, config.dead_band)
    return (
        config.stepper == info.features & protocol.STEPPER
        and 1_000_000 // info.max_rate_hz <= config.period_us <= LONGEST_PERIOD_US
        and all(direction in (1, -1) for direction in directions)
        and all(0 < value < math.inf for value in (*scales, *gains))
        and all(value > 0 for value in (*limits, config.homing_speed, config.most_force))
        and all(0 <= value < math.inf for value in (*amounts, *losses))
        and config.may_have_gap <= 1
        and config.damps_pole <= protocol.Damps.ALWAYS
        and config.max_command > 0
        and 0 <= config.coasting <= 1
        and config.dead_band <= 1
        and 0 <= config.delay_ticks <= MOST_DELAY_TICKS
        and abs(config.skew_ticks) <= MOST_DELAY_TICKS
    )


def _handle_request(board: BoardState, request: Request) -> None:
    refusal = _reason_to_refuse(board, request.action)
    if not refusal and request.action >= Action.PROBE and board.config.stepper and not wake_driver(board):
        return  # the ticket stays, so the host asks again
    board.ticket = (board.ticket + 1) & 0xFF
    board.fault = refusal
    if refusal:
        return
    if request.action == Action.ZERO_POSITION:
        board.position = protocol.signed(board.position - request.counts * board.position_direction)
        board.zeroed |= protocol.POSITION_ZEROED
        board.position_skips = 0
    elif request.action == Action.ZERO_ANGLE:
        board.angle = protocol.signed(board.angle - request.counts * board.config.angle_direction)
        board.zeroed |= protocol.ANGLE_ZEROED
        board.angle_skips = 0
        board.place_pole_if_zeroed()
    else:
        _start_move(board, Mode(request.action - 1))  # PROBE, HOME and ARM are in the same order as their modes


def _reason_to_refuse(board: BoardState, action: int) -> Fault:
    config = board.config
    if board.mode == Mode.BOOTED:
        return Fault.BAD_CONFIG
    if action < Action.PROBE:  # setting a zero moves nothing
        return Fault.NONE
    if board.switches:
        return Fault.EMERGENCY_STOP if board.switches & protocol.EMERGENCY_STOP else Fault.LIMIT_SWITCH
    if action != Action.PROBE and not config.braking:
        return Fault.NOT_MEASURED
    if action == Action.HOME and not (board.info.features & protocol.HAS_SWITCHES and config.travel < math.inf):
        return Fault.NO_SWITCHES
    if action == Action.ARM and (board.zeroed != ZEROED or abs(board.distance_from(0)) > config.travel):
        return Fault.NOT_ZEROED
    return Fault.NONE


def _start_move(board: BoardState, mode: Mode) -> None:
    board.mode = mode
    board.direction_unknown = mode == Mode.PROBING
    if mode == Mode.HOMING:
        board.zeroed &= ~protocol.POSITION_ZEROED
    # A sensor without a zero has only the counts of this move to lose.
    if not board.zeroed & protocol.POSITION_ZEROED:
        board.position_skips = 0
    if not board.zeroed & protocol.ANGLE_ZEROED:
        board.angle_skips = 0
    board.start = board.position
    board.probe = Probe()
    board.homing = Homing()
    board.wanted, board.answered = 0, True  # the request stands for a command of 0
    board.missed_in_a_row = board.miss_penalty = 0
    board.retreat = 0
    board.angle_dead = False
    board.motion.restart()
