"""How far to trust a fit: standard errors, and predictions of segments that it has not seen."""

import math
from dataclasses import dataclass, replace

import numpy as np

from upright.identify.full.segments import BINS
from upright.identify.full.shooting import (
    INDEPENDENT_ERRORS,
    ShootingEstimate,
    ShootingProblem,
    find_starts,
    linearise,
    residuals,
    solve,
    unknown_sizes,
)
from upright.sim.arrays import Array

BLOCKS = 12  # of the jackknife
# Shares of a coefficient that a tilted base or a stretching belt can imitate, without showing in the residuals.
UNMODELLED = {"drive_gain": 0.007, "drive_damping": 0.01, "pole_gravity": 0.0015, "pole_coupling": 0.007}
HELD_OUT_EVERY = 4  # segments
# Of the held-out segments, for the report's plots. These keep the result file small.
MOST_TRACES = 12
MOST_POINTS = 60


@dataclass(frozen=True)
class Trace:
    """One segment that was not fitted. Its first `seen` points set the starting state, and the rest is predicted."""

    log: int
    seen: int
    time: list[float]  # from the start of the log
    command: list[float]
    position: list[float]
    angle: list[float]
    predicted_position: list[float]
    predicted_angle: list[float]


@dataclass(frozen=True)
class Validation:
    """RMS errors of predictions up to `horizon_s` ahead, and for comparison the RMS of the movement in that time."""

    seconds: float
    horizon_s: float
    position_rms: float
    angle_rms: float
    position_moved_rms: float
    angle_moved_rms: float


def standard_errors(
    problem: ShootingProblem, estimate: ShootingEstimate, scatter_only: bool = False
) -> tuple[dict[str, float], Array]:
    """The standard errors of the free keys, and of the offsets.

    Residuals are far from independent, so the scatter comes from a block jackknife: one block of segments is left out
    at a time. That misses an error of the model that is the same in every block. So we add the shift in each
    coefficient that the unexplained part of the residuals could cause, unless asked for the `scatter_only`.
    """
    linear, count = linearise(problem, estimate), len(problem.segments)
    hessian, gradient = linear.total()
    hessian += np.diag(linear.prior)

    # Pairs of neighbours go to the blocks in turn, because one short swing-up may hold all that a long log shows.
    neighbours = 2 if count >= 2 * BLOCKS else 1
    block_of = np.arange(count) // neighbours % BLOCKS
    shifts = []
    for block in np.unique(block_of):
        block_hessian, block_gradient = linear.total(block_of == block)
        shifts.append(np.linalg.solve(hessian - block_hessian, gradient - block_gradient))
    jackknife_variances = (len(shifts) - 1) * np.var(shifts, axis=0)

    # The rounding to counts averages away over all points. The rest of the residuals does not.
    rows_per_bin = np.maximum(problem.segments.rows / BINS, 1)
    rounding = np.minimum(linear.mean_squares, problem.reading_variance / rows_per_bin[:, None])
    points = np.minimum(problem.segments.rows, BINS).sum()
    residual_variance = (linear.weights * (linear.mean_squares - rounding)).sum() / INDEPENDENT_ERRORS
    residual_variance *= not scatter_only
    residual_variance += (linear.weights * rounding).sum() / points

    variances = jackknife_variances + residual_variance * np.diag(np.linalg.inv(hessian))
    errors = np.sqrt(np.abs(variances)) * unknown_sizes(problem, estimate)
    return dict(zip(problem.free, errors.tolist(), strict=False)), errors[len(problem.free) :]


def model_errors(problem: ShootingProblem, estimate: ShootingEstimate) -> dict[str, float]:
    """The error that the equations themselves cause. If they were exact, segments half as long would fit the same."""
    whole = problem.segments
    halves, rows = whole.take(np.arange(len(whole)).repeat(2)), whole.rows // 2
    first = np.stack([whole.first, whole.first + rows], axis=1).ravel()
    shorter = replace(problem, segments=replace(halves, first=first, rows=rows.repeat(2)))
    other = solve(shorter, find_starts(shorter, estimate))
    return {key: math.hypot(other[key] - estimate[key], UNMODELLED.get(key, 0) * estimate[key]) for key in problem.free}


def validate(problem: ShootingProblem, estimate: ShootingEstimate) -> tuple[Validation, list[Trace]]:
    """Fit again without every fourth segment, and predict the second half of each of those from its first."""
    held_out = np.arange(len(problem.segments)) % HELD_OUT_EVERY == 1
    fitted = solve(problem.take(~held_out), estimate.take(~held_out))
    problem = problem.take(held_out)
    fitted = find_starts(problem, fitted, BINS // 2)
    segments, half = problem.segments, BINS // 2
    errors = residuals(problem, fitted)[..., half:]
    moved = problem.measured[..., half:] - problem.measured[..., half - 1, None]
    error_rms, moved_rms = (np.sqrt(np.mean(values**2, axis=(0, 2))).tolist() for values in (errors, moved))
    summary = Validation(float(segments.seconds.sum()), float(np.median(segments.seconds)) / 2, *error_rms, *moved_rms)
    shown = np.unique(np.linspace(0, len(segments) - 1, MOST_TRACES).astype(int))
    return summary, [_trace(problem.take([index]), fitted.take([index])) for index in shown]


def _trace(problem: ShootingProblem, estimate: ShootingEstimate) -> Trace:
    segments = problem.segments
    points = min(int(segments.rows[0]), MOST_POINTS)
    time, command, measured = (
        segments.binned(values, points)[0] for values in (segments.time, segments.command, segments.readings)
    )
    predicted = measured + residuals(problem, estimate, points)[0]
    columns = np.round([time, command, *measured, *predicted], 6).tolist()
    return Trace(int(segments.log[0]), points // 2, *columns)
