"""Choosing the command for the coming tick, in each mode in which the drive is on."""

from upright.firmware_bridge import protocol
from upright.firmware_bridge.board.moves import Leg
from upright.firmware_bridge.board.state import BoardState
from upright.firmware_bridge.faults import Fault
from upright.firmware_bridge.protocol import Damps, Mode, signed
from upright.sim.equations import clip
from upright.sim.guard import guard


def choose_command(board: BoardState) -> float:
    """The command in [-1, 1]. This also ends homing and braking, once they are done."""
    wanted = board.wanted / protocol.FULL_COMMAND
    if board.mode == Mode.ARMED:
        return _guarded(board, wanted)
    if board.mode == Mode.PROBING:
        return board.probe.limit(board.motion, wanted)
    if board.mode == Mode.HOMING and (command := _homing_command(board)) is not None:
        return command
    if (command := _braking_command(board)) is not None:
        return command
    board.mode = Mode.IDLE
    return 0.0


def _homing_command(board: BoardState) -> float | None:
    """None once homing has arrived or failed. Braking then starts in the same tick."""
    command = board.homing.steer(board.motion, board.distance_from(board.start), bool(board.switches))
    if command is None:
        board.start_braking(Fault.HOMING_FAILED)
        return None
    if board.homing.leg != Leg.ARRIVED:
        return command
    centre = round(board.homing.centre / board.config.position_per_count) * board.position_direction
    board.position = signed(board.position - board.start - centre)
    board.zeroed |= protocol.POSITION_ZEROED
    board.start_braking(Fault.NONE)
    return None


def _braking_command(board: BoardState) -> float | None:
    """None once the drive can go off."""
    motion, limits = board.motion, board.limits
    if board.config.stepper:  # it brakes as hard as it may, so the guard has nothing to add
        return clip(-board.step_speed / (limits.gain * limits.period_s), -1.0, 1.0) if board.step_speed else None
    if board.direction_unknown:
        return board.probe.undo(motion)
    if board.retreat:  # there are no counts for the guard to use
        return board.brake.steer_without_position(motion, board.known_position(), board.retreat)
    brake, position = board.brake, board.known_position()
    damps = board.config.damps_pole >= (Damps.AFTER_SPINNING if board.fault == Fault.POLE_TOO_FAST else Damps.ALWAYS)
    if brake.is_dragged(motion) if board.angle_dead else damps and brake.pole_swings(motion):
        return _guarded(board, brake.damping_command(motion, position))
    command = None if board.angle_dead else brake.steer(motion, position)
    return None if command is None else _guarded(board, command)


def _guarded(board: BoardState, command: float) -> float:
    return guard(board.limits, board.motion.outlook(board.known_position(), not board.angle_dead), command)
