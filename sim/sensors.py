"""The errors of an angle sensor that repeat at each turn, and their correction.

A magnet off its axis gives an error once and twice a turn. A potentiometer's track is shorter than a turn: its reading
stands still in the gap, and runs a little fast everywhere else. The zero is taken hanging, so there the error is 0.
"""

import math
from typing import Any

from upright.sim.equations import Model, clip, sin_cos, wrap

MAGNET_KEYS = ("angle_once_sin", "angle_once_cos", "angle_twice_sin", "angle_twice_cos")
GAP_KEYS = ("angle_gap", "angle_gap_centre")
SENSOR_KEYS = ("position_delay_s", "angle_delay_s", "position_noise", "angle_noise", *MAGNET_KEYS, *GAP_KEYS)
# Noise and an error of the zero move a reading off the gap's own value. Within this share of the gap's width, the
# correction therefore passes gradually from one edge of the gap to the other.
GAP_BLUR = 0.125


def magnet_error(model: Model, sin: Any, cos: Any) -> Any:
    """`sin` and `cos` are of the true angle, as numbers, arrays or tensors."""
    once = model.angle_once_sin * sin + model.angle_once_cos * (cos + 1)
    twice = 2 * sin * (model.angle_twice_sin * cos - model.angle_twice_cos * sin)
    return once + twice


def gap_error(model: Model, angle: float) -> float:
    """The reading minus the true angle, before the zero is taken."""
    from_gap, half_gap = wrap(angle - model.angle_gap_centre), model.angle_gap / 2
    return (from_gap - clip(from_gap, -half_gap, half_gap)) / (1 - half_gap / math.pi) - from_gap


def sensed_angle(model: Model, angle: float) -> float:
    """What the sensor reads at this true angle, without `angle_offset` and noise."""
    sin, cos = sin_cos(angle)
    return angle + magnet_error(model, sin, cos) + gap_error(model, angle) - gap_error(model, math.pi)


def has_magnet_error(model: Model) -> bool:
    return any(getattr(model, key) for key in MAGNET_KEYS)


def corrected_angle(model: Model, reading: Any, library: Any) -> Any:
    """The inverse of `sensed_angle`. `library` is numpy or torch, whichever `reading` belongs to."""
    angle = reading
    if model.angle_gap:
        from_gap = reading + gap_error(model, math.pi) - model.angle_gap_centre
        from_gap = from_gap - math.tau * library.floor(from_gap / math.tau + 0.5)
        side = library.clip(from_gap / (GAP_BLUR * model.angle_gap), -1.0, 1.0)
        angle = reading + gap_error(model, math.pi) + model.angle_gap * (side / 2 - from_gap / math.tau)
    if has_magnet_error(model):  # the error is a function of the true angle, so a rough correction comes first
        rough = angle - magnet_error(model, library.sin(angle), library.cos(angle))
        angle = angle - magnet_error(model, library.sin(rough), library.cos(rough))
    return angle
