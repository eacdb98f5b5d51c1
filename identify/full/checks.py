"""What the full fit shows about its logs: wrong encoder counts, and stretches where something else moved the rig."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from upright.files.errors import BadInput
from upright.files.log.schema import Log
from upright.identify.diagnosis.counts import pivot_reach, ripple_factor
from upright.identify.diagnosis.log_mistakes import explain_angle_scale, explain_position_scale
from upright.identify.full.first_guess import SIGNIFICANT
from upright.identify.full.segments import Mask, Segments
from upright.identify.full.shooting import ShootingEstimate, ShootingProblem, residuals, solve
from upright.identify.full.uncertainty import standard_errors
from upright.sim.rig import Rig

# A smaller error in a sensor's scale can come from what the equations lack. 2000 counts for 2048 is 2.4%.
ANGLE_TOLERANCE = 0.015
POSITION_TOLERANCE = {"cart": 0.08, "rotary": 0.15}
LIKELY = 2.5  # standard errors; an error of this many, and of half the tolerance, gets a note
SENSORS = {  # the key that holds each sensor's counts, and the function that explains a wrong scale
    "angle": ("angle_counts_per_turn", explain_angle_scale),
    "position": ("position_counts_per_unit", explain_position_scale),
}

# Outliers. These compare mean squares, so a factor of 50 is about 7 in RMS.
OUTLIER_FACTOR = 50  # times the usual segment's error, or the rounding to counts
OUTLIER_SHARE_FACTOR = 30  # times the share of its movement that is missed in the usual segment
NEGLIGIBLE_SHARE = 0.01  # of the movement
HOPELESS_SHARE = 0.5
LIVELY_QUANTILE = 0.75  # of the segments' movement
NOISE_VARIANCES = 100  # of the rounding to counts; a movement within about 3 counts need not be explained

MOST_SPANS = 5  # that a note lists
STILL_COUNTS = 5  # a rig that moves by less is standing still


def check_scales(problem: ShootingProblem, estimate: ShootingEstimate, names: Sequence[str]) -> list[str]:
    """Refuse a sensor whose scale is clearly not 1. Returns a note for each whose scale is only likely to be wrong."""
    rig, notes = problem.rig, []
    for sensor, (scale, error) in _measure_scales(problem, estimate).items():
        key, explain = SENSORS[sensor]
        tolerance = ANGLE_TOLERANCE if sensor == "angle" else POSITION_TOLERANCE[rig.kind]
        may_be_ripple = sensor == "position" and 1 / ripple_factor(rig) < scale < 1
        if abs(scale - 1) > max(tolerance, SIGNIFICANT * error) and not may_be_ripple:
            raise BadInput(f"Cannot fit {', '.join(names)}: {explain(rig, scale)}.")
        if abs(scale - 1) > max(tolerance / 2, LIKELY * error):
            notes.append(
                f"The {sensor} seems to read {scale:.3f} ± {error:.3f} times the true movement: check `{key}`."
            )
    return notes


def _measure_scales(problem: ShootingProblem, estimate: ShootingEstimate) -> dict[str, tuple[float, float]]:
    """Each sensor's scale and its standard error. `upright.identify.diagnosis.counts` says how the scales show."""
    driven, rotary = "pole_coupling" in problem.free, problem.rig.kind == "rotary"
    sensors = ("angle", "position") if driven and rotary else ("angle",)
    with_scales = replace(problem, free=(*problem.free, *(f"{sensor}_scale" for sensor in sensors)))
    refitted = solve(with_scales, estimate)
    errors, _ = standard_errors(with_scales, refitted)
    scales = {sensor: (refitted[f"{sensor}_scale"], errors[f"{sensor}_scale"]) for sensor in sensors}
    if driven and not rotary:
        errors, _ = standard_errors(problem, estimate)
        scale = 1 / pivot_reach(estimate["pole_gravity"], estimate["pole_coupling"])
        relative_error = math.hypot(*(errors[key] / estimate[key] for key in ("pole_gravity", "pole_coupling")))
        scales["position"] = (scale, scale * relative_error)
    return scales


def find_outliers(problem: ShootingProblem, estimate: ShootingEstimate) -> Mask:
    """The segments that the fit misses by far more than the others, or by about all their movement."""
    misses = residuals(problem, estimate)
    errors = np.mean(misses**2, axis=-1)
    movement = problem.measured.var(axis=-1)
    shares = errors / (movement + problem.reading_variance)

    usual_error = np.median(errors, axis=0) + problem.reading_variance
    unusual_share = np.maximum(OUTLIER_SHARE_FACTOR * np.median(shares, axis=0), NEGLIGIBLE_SHARE)
    unusual = (errors > OUTLIER_FACTOR * usual_error) & (shares > unusual_share)
    hopeless = (errors > OUTLIER_FACTOR * problem.reading_variance) & (shares > HOPELESS_SHARE)
    # A joint that stuck a moment too long gives only a small error, and a sensor's noise gives no smooth one.
    large = errors > NEGLIGIBLE_SHARE * np.quantile(movement, LIVELY_QUANTILE, axis=0)
    smooth = errors > 2 * np.mean(np.diff(misses) ** 2, axis=-1)
    return ((unusual | hopeless) & large & smooth).any(axis=1)


def unexplained_logs(problem: ShootingProblem, estimate: ShootingEstimate, share: float) -> list[int]:
    """The logs in most of whose segments the fit misses more than this share of a sensor's movement, as RMS."""
    errors = np.mean(residuals(problem, estimate) ** 2, axis=-1)
    movement = problem.measured.var(axis=-1) + NOISE_VARIANCES * problem.reading_variance
    missed = errors > share**2 * movement
    logs = problem.segments.log
    return [log for log in np.unique(logs).tolist() if missed[logs == log].mean(axis=0).max() > 0.5]


def describe_outliers(problem: ShootingProblem, outliers: Mask, names: Sequence[str]) -> list[str]:
    segments, notes = problem.segments.take(outliers), []
    time = segments.time
    for log in np.unique(segments.log):
        spans = _joined(segments.take(segments.log == log))
        listed = [f"{time[first]:.1f} to {time[stop - 1]:.1f} s" for first, stop in spans[:MOST_SPANS]]
        more = f" and {len(spans) - MOST_SPANS} more stretches" if len(spans) > MOST_SPANS else ""
        notes.append(
            f"In {names[log]}, {', '.join(listed)}{more} did not follow the commands and the equations "
            "(a push, an end stop, lost steps or a missing command?): set aside."
        )
    return notes


def _joined(segments: Segments) -> list[list[int]]:
    """For each run of adjoining segments, its first row and the row after its last."""
    spans: list[list[int]] = []
    for first, stop in zip(segments.first, segments.first + segments.rows, strict=True):
        if spans and spans[-1][1] == first:
            spans[-1][1] = stop
        else:
            spans.append([first, stop])
    return spans


def describe_unrecorded(log: Log, name: str, rig: Rig) -> list[str]:
    """A note, if the rig moves before the log's first command."""
    unknown = np.isnan(log.command)
    if not unknown.any() or np.ptp(log.position[unknown]) * rig.position_counts_per_unit < STILL_COUNTS:
        return []
    seconds = log.time[unknown][-1] - log.time[0]
    return [
        f"In {name} the rig moves before any command is recorded, so a command is missing: "
        f"the first {seconds:.1f} s are set aside."
    ]
