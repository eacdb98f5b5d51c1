"""The travel guard, which stands between every command and the motor. The firmware's C is the only other copy."""

import math
from typing import NamedTuple

from upright.sim.equations import clip


class Limits(NamedTuple):
    """All that the guard knows of a rig. The host sends it to the board."""

    period_s: float
    position: float  # from the centre; short of the end stop by a margin
    speed: float
    gain: float  # the most acceleration that a full command gives
    braking: float  # the least deceleration that a full opposing command gives
    reaction_s: float  # how long a command acts before another can undo it


SPEED_SMOOTHING_S = 0.01  # over a shorter time, one count looks like a high speed
TRAVEL_USED = 0.92


def make_limits(
    *, rate_hz: float, travel: float, speed: float, most_gain: float, least_gain: float, lag_s: float, sway: float
) -> Limits:
    """Limits for a drive of this strength. `sway` is how far the swinging pole can drag the cart or arm (κ)."""
    period = 1 / rate_hz
    return Limits(
        period_s=period,
        position=max(TRAVEL_USED * travel - 1.5 * sway, travel / 3),
        speed=speed,
        gain=most_gain,
        braking=least_gain,
        reaction_s=1.5 * max(period, SPEED_SMOOTHING_S) + lag_s,
    )


def estimate_speed(limits: Limits, speed: float, moved: float) -> float:
    """The new estimate, from the last one and the distance counted since."""
    return speed + (moved / limits.period_s - speed) * min(1.0, limits.period_s / SPEED_SMOOTHING_S)


def highest_command(limits: Limits, position: float, speed: float) -> float:
    """The highest command after which the drive can still stop short of the upper limit."""
    room = min(limits.position - position, 1e6)  # a slip ring's room is infinite
    slack = limits.braking * limits.reaction_s
    stoppable = math.sqrt(slack * slack + 2 * limits.braking * max(room, 0.0)) - slack
    allowed = min(stoppable + min(room, 0.0) / limits.reaction_s, limits.speed)
    return clip((allowed - speed) / (limits.gain * limits.reaction_s), -1.0, 1.0)


def guard(limits: Limits, position: float, speed: float, command: float) -> float:
    """The nearest safe command: `command` itself, unless that leads to an end stop or past the speed limit."""
    return clip(command, -highest_command(limits, -position, -speed), highest_command(limits, position, speed))
