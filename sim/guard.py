"""The guard: a safety filter between every command and the motor. The firmware's C is the only other copy.

It guards the centre of mass of drive and pole together, whose momentum answers to the motor alone. However the pole
swings, the drive itself stays within κ of that point. Commands that have yet to show in the sensors are remembered,
so the guard judges a command by the state in which it will start to act. docs/model.md has the reasoning.
"""

import math
from typing import NamedTuple

from upright.sim.equations import PlantState, clip, sin_cos

SPEED_SMOOTHING_S = 0.01  # the least; over a shorter time, one count looks like a high speed
REACTION_TICKS = 1.5  # a command acts for a tick, and the speed that it answers is half a tick old
MAX_ROOM = 1e6  # stands for a slip ring's infinite room, to keep the arithmetic finite
DEAD_BAND_SLOPE = 4  # the dead band is crossed along a ramp this steep, so that the limit on a command has no jump
MOST_DELAY_TICKS = 48  # what a board has the memory for: 100 ms at 400 Hz, with the speed's own age
# A remembered acceleration is a 16-bit integer, so that an 8-bit processor can add up many of them in a tick.
STEPS_PER_GAIN, MOST_STEPS = 4096, 32767


class Limits(NamedTuple):
    """All that the guard knows of a rig. The host sends it to the board."""

    period_s: float
    position: float  # of the centre of mass, from the centre; short of the end stop by a margin
    speed: float
    gain: float  # the most acceleration of the drive itself that a full command gives
    braking: float  # the least deceleration of the centre of mass that a full opposing command gives
    reaction_s: float  # from a reading until the command that answers it has acted
    hold_s: float  # for how long a command is assumed to act before full braking can follow it
    smoothing_s: float = SPEED_SMOOTHING_S  # the time constant of the estimated speeds
    delay_ticks: float = 0.0  # from the moment that the estimated speeds describe, until a new command acts
    skew_ticks: float = 0.0  # by how much the angle's readings are later than the position's
    recoil: float = 0.0  # κ
    swing_inertia: float = 0.0  # s
    drive_gain: float = 1.0  # G, over the share of the command that lies past the dead band
    dead_band: float = 0.0
    damping: float = 0.0  # b
    coasting: float = 0.0
    most_force: float = math.inf  # of a drive with a current limit, as an acceleration


class Outlook(NamedTuple):
    """The rig when the next command starts to act."""

    centre_of_mass: float
    momentum: float  # of drive and pole together, as a speed
    speed: float  # of the drive


def estimate_speed(limits: Limits, speed: float, moved: float) -> float:
    """The new estimate of the speed, from the last one and the distance moved since: a low-pass filter."""
    return speed + (moved / limits.period_s - speed) * min(1.0, limits.period_s / limits.smoothing_s)


def estimate_momentum(limits: Limits, momentum: float, moved: float, sin: float, last_sin: float) -> float:
    """The same for the momentum, which is (1 + s·sin²θ)·q̇ + κ·θ̇·cosθ."""
    carried = moved * (1 + limits.swing_inertia * sin * sin) + limits.recoil * (sin - last_sin)
    return estimate_speed(limits, momentum, carried)


def expected_acceleration(limits: Limits, speed: float, command: float) -> float:
    """The mean rate at which a command changes the momentum in a tick that starts at this speed, without friction."""
    push = limits.drive_gain * (command - clip(command, -limits.dead_band, limits.dead_band))
    back_emf = limits.damping * speed * (1 - limits.coasting * (1 - abs(command)))
    settling = 1 + limits.damping * limits.period_s / 2  # the back EMF grows with the speed during the tick
    return clip((push - back_emf) / settling, -limits.most_force, limits.most_force)


def pending_steps(limits: Limits, speed: float, command: float) -> float:
    """What the guard remembers of an applied command: its expected acceleration, as a whole number."""
    steps = expected_acceleration(limits, speed, command) * (STEPS_PER_GAIN / limits.gain)
    return float(round(clip(steps, -MOST_STEPS, MOST_STEPS)))


def pending_speed(limits: Limits, steps: float) -> float:
    """The speed that a sum of `pending_steps` will add."""
    return steps * (limits.gain * limits.period_s / STEPS_PER_GAIN)


def look_ahead(
    limits: Limits, position: float, sin: float, speed: float, momentum: float, pending: tuple[float, float]
) -> Outlook:
    """`pending` holds the `recent_sums` of the `pending_steps`, over `limits.delay_ticks`."""
    total, weighted = pending
    speed_gain = pending_speed(limits, total)
    distance = (momentum * limits.delay_ticks + pending_speed(limits, weighted)) * limits.period_s
    return Outlook(position + limits.recoil * sin + distance, momentum + speed_gain, speed + speed_gain)


def outlook_of(limits: Limits, state: PlantState) -> Outlook:
    """The same, for a state that is already known for the moment when the command acts."""
    sin, cos = sin_cos(state.angle)
    momentum = (1 + limits.swing_inertia * sin * sin) * state.speed + limits.recoil * state.spin * cos
    return Outlook(state.position + limits.recoil * sin, momentum, state.speed)


def highest_command(limits: Limits, centre_of_mass: float, momentum: float, speed: float) -> float:
    """The highest command after which the centre of mass can still stop short of the upper limit."""
    room = min(limits.position - centre_of_mass - momentum * limits.hold_s / 2, MAX_ROOM)
    # The momentum p from which it just stops in that room solves p·hold_s/2 + p²/(2·braking) = room.
    slack = limits.braking * limits.hold_s / 2
    stoppable = math.sqrt(slack * slack + 2 * limits.braking * max(room, 0.0)) - slack
    returning = min(room, 0.0) / limits.reaction_s  # past the limit, it must move back
    force = (stoppable + returning - momentum) / limits.hold_s + limits.damping * (1 - limits.coasting) * speed
    past_band = force / limits.drive_gain
    for_travel = past_band + clip(DEAD_BAND_SLOPE * past_band, -limits.dead_band, limits.dead_band)
    for_speed = (limits.speed - speed) / (limits.gain * limits.hold_s)
    return clip(min(for_travel, for_speed), -1.0, 1.0)


def guard(limits: Limits, outlook: Outlook, command: float) -> float:
    """The nearest safe command: `command` itself, unless that leads to an end stop or past the speed limit."""
    centre_of_mass, momentum, speed = outlook
    lowest = -highest_command(limits, -centre_of_mass, -momentum, -speed)
    return clip(command, lowest, highest_command(limits, centre_of_mass, momentum, speed))
