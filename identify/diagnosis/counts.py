"""Wrong encoder counts: how they show in the pole's motion, and what the rig file should say.

A sensor's *scale* is what it reads for one true metre or radian, so it is 1 if the counts are right.

- The angle's scale shows in a wide swing, because gravity goes with the sine of the true angle only.
- A cart's scale shows in the pole's lean, because ρ = ω²/g on every cart.
- An arm's scale shows in the centrifugal term, which flings the pole outwards by the arm's true speed.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from upright.files.errors import BadInput
from upright.files.log.schema import Log
from upright.identify.rough.calibration_fit import CERTAIN, aligned_windows, pole_response
from upright.identify.rough.regression import MOST_UNEXPLAINED, PoleEstimate, estimate_pole
from upright.identify.rough.windows import Windows
from upright.sim.equations import GRAVITY, clip
from upright.sim.rig import Rig

# The search for the angle's scale in any log.
WELL_EXPLAINED = 0.05  # if a scale of 1 leaves less unexplained, no other is looked for
COARSE_SCALES = 2 ** np.linspace(-3, 3, 25)  # from 1/8 to 8
NEAR_SCALES = (0.8, 1.25)  # tried more densely the farther the pole turns, as the best fit then gets narrower
MOST_NEAR_SCALES = 200
REFINEMENTS = (np.linspace(0.9, 1.1, 21), np.linspace(0.99, 1.01, 21))  # factors on the best scale so far
TIE = 1.05  # a likely scale wins if it leaves at most this many times as much unexplained as the best one
LEAST_ERRORS = (0.01, 0.2)  # bounds on the least error that is reported, which is otherwise 1 rad over the angle's span
CLEARLY_BETTER = 0.5  # the scale must leave less than this share of what a scale of 1 leaves unexplained

# The finer search in test moves, which swing the pole to the horizontal. It finds 2000 counts given for 2400.
FINE_SCALES = [fiftieths / 50 for fiftieths in range(35, 71)]  # from 0.7 to 1.4
FINE_LEAST_ERROR = 0.11  # a magnet off its axis can pass for this much, and the full fit tells the two apart
FINE_CLEARLY_BETTER = 0.75
SENSOR_SLOPES = (0.92, 0.96, 1.0, 1.04, 1.08)  # of a magnet off its axis or a potentiometer, near hanging
# Uneven microsteps make an arm's speed ripple, which adds to its mean square and so to the centrifugal term.
STEPPER_RIPPLE = 1.45


class TrueMovement(NamedTuple):
    """How far the rig really moves for each unit that its position reads."""

    likely: float
    most: float  # two standard errors higher


def pivot_reach(pole_gravity: float, pole_coupling: float) -> float:
    """The metres that the pole's pivot moves for one unit of position: an arm's length, or 1 on a cart."""
    return GRAVITY * abs(pole_coupling) / pole_gravity


def ripple_factor(rig: Rig) -> float:
    """How much farther than it reads an arm may seem to move, though its counts are right."""
    return STEPPER_RIPPLE if (rig.kind, rig.drive) == ("rotary", "stepper") else 1.0


def true_movement(log: Log, rig: Rig) -> TrueMovement:
    if (response := pole_response(log, rig)) is None:
        return TrueMovement(1.0, math.inf)
    pole = response.pole
    if rig.kind == "rotary":
        poles = _with_any_slope(response.windows, rotary=True)
        return TrueMovement(min(map(_arm_movement, poles)), _arm_movement(pole, standard_errors=2))
    reach = pivot_reach(pole.gravity, pole.coupling)
    return TrueMovement(reach, reach * (1 + 2 * pole.gravity_error / pole.gravity))


def check_counts(log: Log, rig: Rig, factor: float, standard_errors: float = CERTAIN) -> None:
    """Refuse counts that calibration's test moves show to be wrong.

    The position's counts must be off by more than `factor`, and an arm's by this many `standard_errors` besides.
    """
    if (aligned := aligned_windows(log, rig)) is None:
        return
    data, rotary = aligned.windows, rig.kind == "rotary"
    for search in (find_angle_scale, _find_angle_scale_finely):
        if (scale := search(data, rotary)) != 1:
            raise _refusal(rig, angle_counts_advice(rig, scale))
    pole = estimate_pole(data, rotary)
    if abs(pole.coupling) < CERTAIN * pole.coupling_error:
        return
    poles = _with_any_slope(data, rotary)
    if rotary:
        least = min(_arm_movement(each, -standard_errors) for each in poles)
        most = max(_arm_movement(each, standard_errors) for each in poles)
        if (least > max(factor, ripple_factor(rig)) or most < 1 / factor) and pole.centrifugal > 0:
            raise _refusal(rig, position_counts_advice(rig, 1 / _arm_movement(pole)))
    elif not any(1 / factor < pivot_reach(each.gravity, each.coupling) < factor for each in poles):
        raise _refusal(rig, _cart_counts_advice(rig, pivot_reach(pole.gravity, pole.coupling)))


def find_angle_scale(data: Windows, rotary: bool, likely: Sequence[float] = ()) -> float:
    """The angle's scale, which is taken as 1 unless it is clearly something else. A `likely` scale wins a tie."""

    def unexplained(scale: float) -> float:
        return _unexplained(data, rotary, scale)

    def best(scales: Iterable[float]) -> float:
        return float(min(scales, key=unexplained))

    as_stated = unexplained(1.0)
    if as_stated < WELL_EXPLAINED:
        return 1.0
    span_rad = float(np.ptp(data.angle))
    scale = best([*COARSE_SCALES, *np.linspace(*NEAR_SCALES, min(int(span_rad) + 3, MOST_NEAR_SCALES))])
    for factors in REFINEMENTS:
        scale = best(scale * factors)
    if likely and unexplained(best(likely)) < TIE * unexplained(scale):
        scale = best(likely)
    is_far_from_one = abs(math.log(scale)) > clip(1 / span_rad, *LEAST_ERRORS)
    is_clearly_better = unexplained(scale) < min(CLEARLY_BETTER * as_stated, MOST_UNEXPLAINED)
    return scale if is_far_from_one and is_clearly_better else 1.0


def angle_counts_advice(rig: Rig, scale: float) -> str:
    return (
        f"its angle reads {scale:.4g} times the pole's true turn: `angle_counts_per_turn` should be about "
        f"{rig.angle_counts_per_turn * scale:.0f}, not {rig.angle_counts_per_turn:g}"
    )


def position_counts_advice(rig: Rig, scale: float) -> str:
    ripple = ", or very uneven microsteps shake the arm" if scale < 1 < ripple_factor(rig) else ""
    return (
        f"its position reads {scale:.3g} times the true movement: `position_counts_per_unit` should be about "
        f"{rig.position_counts_per_unit * scale:.0f}, not {rig.position_counts_per_unit:g} "
        f"(unless `angle_counts_per_turn` or `kind` is what is wrong{ripple})"
    )


def _cart_counts_advice(rig: Rig, reach: float) -> str:
    """Small swings cannot tell which of the two encoders is wrong, so both are named."""
    return (
        f"its pole responds {reach:.2f} times as strongly as a cart's can, so either `position_counts_per_unit` "
        f"should be about {rig.position_counts_per_unit / reach:.0f} or `angle_counts_per_turn` about "
        f"{rig.angle_counts_per_turn * reach:.0f}, or it is an arm and `kind` is wrong"
    )


def _find_angle_scale_finely(data: Windows, rotary: bool) -> float:
    if np.ptp(data.angle) < math.pi:
        return 1.0
    unexplained = {scale: _unexplained(data, rotary, scale) for scale in FINE_SCALES}
    scale = min(FINE_SCALES, key=lambda scale: unexplained[scale])
    is_clearly_better = unexplained[scale] < FINE_CLEARLY_BETTER * unexplained[1.0]
    return scale if abs(scale - 1) > FINE_LEAST_ERROR and is_clearly_better else 1.0


def _unexplained(data: Windows, rotary: bool, angle_scale: float) -> float:
    return estimate_pole(data, rotary, 1 / angle_scale).unexplained


def _with_any_slope(data: Windows, rotary: bool) -> list[PoleEstimate]:
    """The fits for the angle scales that a flawed sensor can seem to have, unless they fit clearly worse.

    Such an error passes for a cart's counts directly. An arm turns fastest in the widest swings, so there it passes
    for a centrifugal term.
    """
    poles = [estimate_pole(data, rotary, scale) for scale in SENSOR_SLOPES]
    return [pole for pole in poles if FINE_CLEARLY_BETTER * pole.unexplained < min(each.unexplained for each in poles)]


def _arm_movement(pole: PoleEstimate, standard_errors: float = 0.0) -> float:
    """The true radians for each one that is read. The centrifugal term goes with the square of that."""
    return math.sqrt(max(pole.centrifugal + standard_errors * pole.centrifugal_error, 0.0))


def _refusal(rig: Rig, advice: str) -> BadInput:
    return BadInput(f"The rig does not match {rig.name}: {advice}; an encoder gives four counts for each of its lines.")
