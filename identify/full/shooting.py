"""Multiple shooting: the coefficients, and every segment's starting state, that together predict the logs best.

The cost is the sum over segments of log(1 + mean square error), where each sensor's error is in units of its usual
error in that log. Each segment thus has a noise level of its own: gentle moves count as much as violent ones, and a
knock counts for little.

Levenberg-Marquardt lowers the cost. A starting state affects only its own segment, so it is eliminated there (a Schur
complement), and the time taken is linear in the length of the logs.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from upright.identify.full.prediction import KEY_INDEX, KEYS, SCALES, START_SIZE, predict
from upright.identify.full.segments import BINS, Indices, Segments
from upright.sim.arrays import Array
from upright.sim.rig import Dynamics, Rig

RANGES = {spec.name: spec.metadata["range"] for spec in fields(Dynamics)} | dict.fromkeys(SCALES, (0.1, 10.0))
RANGES["angle_offset"] = (-1.0, 1.0)  # wider than a rig file's, so that the search does not stick at its edge
RANGES["angle_delay_s"] = (-0.02, 0.02)  # what the rough fit leaves of the skew
RANGES["drive_dead_band_skew"] = (-0.95, 0.95)
RANGES["drive_current_limit"] = (0.1, 3.0)
MOST_RECOIL_SHARE = 0.98  # of κρ; the equations are singular at 1
MOST_START_SPEED = 0.95  # of a stepper's limit; at the limit itself, the speed would have no derivative
LARGEST_ERROR = 1e6  # stands for the error of a prediction that has diverged
DIFFERENCE_STEP = 1e-4  # for finite differences, as a share of a value's usual size

# Levenberg-Marquardt.
MOST_ITERATIONS = 40
FIRST_DAMPING = 1e-4
DAMPING_FACTOR = 10  # the damping rises by this after a failed step, and falls by it after a good one
MOST_TRIES = 7  # of one step, each with more damping
LEAST_IMPROVEMENT = 3e-4  # in the cost per segment; less means that the fit has converged
START_DAMPINGS = (1e-5, 1e-3, 1e-1)  # tried in turn for each segment's starting state

# A model's error does not average away as noise does. However long the logs, it counts as this many observations.
INDEPENDENT_ERRORS = 60
WEAK_PRIOR = 1e-6  # keeps the Hessian invertible for a coefficient that the logs do not show


@dataclass(frozen=True)
class ShootingEstimate:
    values: Array  # one for each of KEYS
    offsets: Array  # of the angle, one for each log
    starts: Array  # [segment, START_SIZE]

    def __getitem__(self, key: str) -> float:
        return float(self.values[KEY_INDEX[key]])

    def take(self, which: Any) -> ShootingEstimate:
        return replace(self, starts=self.starts[which])

    def with_values(self, changes: Mapping[str, float]) -> ShootingEstimate:
        return replace(self, values=np.array([changes.get(key, self[key]) for key in KEYS]))


@dataclass(frozen=True)
class ShootingProblem:
    segments: Segments
    rig: Rig
    free: tuple[str, ...]  # the keys to fit, besides each log's angle offset
    sizes: Mapping[str, float]  # how large each key usually is
    regularised: tuple[str, ...]  # keys with a prior at 0, so that they stay there if the logs say nothing
    noise: tuple[float, float]  # the standard deviation of the position's noise, and of the angle's

    def take(self, which: Any) -> ShootingProblem:
        return replace(self, segments=self.segments.take(which))

    @property
    def measured(self) -> Array:
        """The readings, as [segment, sensor, bin]."""
        return self.segments.binned(self.segments.readings, BINS)

    @property
    def reading_variance(self) -> Array:
        """For each sensor, the variance of its noise and of rounding to whole counts."""
        rounding = np.array([self.rig.position_counts_per_unit, self.rig.angle_counts_per_rad]) ** -2.0 / 12
        return rounding + np.square(self.noise)


@dataclass(frozen=True)
class Linearised:
    """The problem near an estimate. The unknowns are the free keys in units of their sizes, then the offsets."""

    # Each as [segment, sensor]:
    mean_squares: Array  # of the error
    noise_levels: Array  # the usual mean square in that log
    weights: Array

    # For each segment's starting state:
    start_jacobian: Array  # [segment, start, sensor × bin]: the readings' derivatives, times their weights
    start_hessian: Array  # [segment, start, start]
    start_damping: Array  # the same for a coasting body; a stuck joint hides its speed, so this keeps the step small
    start_response: Array  # [segment, start, unknown]: the change of start that has the same effect as each unknown

    # For the unknowns, with the starting states eliminated. A segment's last unknown is the offset of its own log.
    hessians: Array  # [segment, unknown, unknown]
    gradients: Array  # [segment, unknown]
    places: Indices  # [segment, unknown]: the index of each among the unknowns of all logs
    prior: Array  # the prior's Hessian, which is diagonal

    def total(self, which: Any = slice(None)) -> tuple[Array, Array]:
        """The Hessian and gradient of these segments."""
        size, places = len(self.prior), self.places[which]
        hessian, gradient = np.zeros((size, size)), np.zeros(size)
        np.add.at(hessian, (places[:, :, None], places[:, None, :]), self.hessians[which])
        np.add.at(gradient, places, self.gradients[which])
        return hessian, gradient


def residuals(problem: ShootingProblem, estimate: ShootingEstimate, bins: int = BINS) -> Array:
    """Predicted minus measured, as [segment, sensor, bin]."""
    segments = problem.segments
    offsets, starts = estimate.offsets[segments.log, None], estimate.starts[..., None]
    predicted = predict(segments, problem.rig, estimate.values[:, None], offsets, starts, bins)[..., 0]
    return _finite(predicted - segments.binned(segments.readings, bins))


def misfit(problem: ShootingProblem, estimate: ShootingEstimate) -> float:
    """A cost on which two estimates can be compared, because it does not depend on their noise levels."""
    mean_squares = np.mean(residuals(problem, estimate) ** 2, axis=-1)
    return float(np.log(mean_squares + problem.reading_variance).sum())


def linearise(problem: ShootingProblem, estimate: ShootingEstimate, horizon: int = BINS) -> Linearised:
    """The Gauss-Newton approximation of the cost. Only the first `horizon` bins of each segment count."""
    segments, free = problem.segments, problem.free
    columns = _residuals_and_jacobian(problem, estimate)
    columns[:, :, horizon:] = 0

    mean_squares = np.mean(columns[:, :, :horizon, 0] ** 2, axis=-1)
    noise_levels = _noise_levels(problem, mean_squares)
    weights = 1 / (noise_levels * (1 + np.mean(mean_squares / noise_levels, axis=1, keepdims=True)))
    root_weights = np.repeat(np.sqrt(weights / horizon), BINS, axis=1)
    columns = columns.reshape(len(segments), 2 * BINS, -1) * root_weights[..., None]

    start_columns = slice(1, 1 + START_SIZE)
    by_start = columns[..., start_columns]
    others = np.delete(columns, start_columns, axis=-1)  # the residual, then the derivative by each unknown
    start_hessian = by_start.mT @ by_start
    seconds = segments.seconds[:, None] * horizon / BINS
    coasting = seconds ** np.array([0, 2, 0, 2])  # an error in a speed grows into an error in the reading with time
    start_damping = (weights.repeat(2, axis=1) * coasting)[..., None] * np.eye(START_SIZE)

    # Eliminate the starting states: take from each column the part that a change of start could imitate.
    least_damping = START_DAMPINGS[0]
    response = np.linalg.solve(start_hessian + least_damping * start_damping, by_start.mT @ others)
    others -= by_start @ response
    products = others.mT @ others + least_damping * response.mT @ start_damping @ response

    places = np.tile(np.arange(len(free) + 1), (len(segments), 1))
    places[:, -1] += segments.log
    has_prior = [key in problem.regularised for key in free] + [True] * len(estimate.offsets)
    return Linearised(
        mean_squares=mean_squares,
        noise_levels=noise_levels,
        weights=weights,
        start_jacobian=by_start.mT * root_weights[:, None],
        start_hessian=start_hessian,
        start_damping=start_damping,
        start_response=response[..., 1:],
        hessians=products[:, 1:, 1:],
        gradients=products[:, 1:, 0],
        places=places,
        prior=np.where(has_prior, len(segments) / INDEPENDENT_ERRORS, WEAK_PRIOR),
    )


def find_starts(problem: ShootingProblem, estimate: ShootingEstimate, horizon: int = BINS) -> ShootingEstimate:
    """The best starting states for these coefficients, judged on the first `horizon` bins.

    They are fitted to a growing part of each segment. If an upright pole fell over in a long first prediction, the
    search would not recover.
    """
    problem = replace(problem, free=())
    estimate = replace(estimate, starts=_starts_from_parabolas(problem))
    for bins in (BINS // 4, BINS // 2, min(3 * BINS // 4, horizon), horizon):
        estimate, _ = _improve_starts(problem, estimate, linearise(problem, estimate, bins), bins)
    return estimate


def solve(problem: ShootingProblem, estimate: ShootingEstimate) -> ShootingEstimate:
    """Levenberg-Marquardt from this estimate, with each unknown kept within its range."""
    sizes = unknown_sizes(problem, estimate)
    unknowns = np.array([*(estimate[key] for key in problem.free), *estimate.offsets]) / sizes
    low, high = np.array([RANGES[key] for key in _unknown_names(problem, estimate)]).T / sizes
    damping = FIRST_DAMPING
    for _ in range(MOST_ITERATIONS):
        linear = linearise(problem, estimate)
        hessian, gradient = linear.total()
        hessian, gradient = hessian + np.diag(linear.prior), gradient + linear.prior * unknowns
        cost = _costs(linear.noise_levels, linear.mean_squares).sum() + linear.prior @ unknowns**2
        for _ in range(MOST_TRIES):
            damped = hessian + damping * np.diag(np.diag(hessian))
            step = _bounded_step(damped, gradient, low - unknowns, high - unknowns)
            trial, costs = _try_step(problem, estimate, linear, step, (unknowns + step) * sizes)
            improvement = cost - costs.sum() - linear.prior @ (unknowns + step) ** 2
            if improvement > 0:
                break
            damping = max(DAMPING_FACTOR * damping, FIRST_DAMPING)
        else:
            return estimate
        estimate, unknowns = trial, unknowns + step
        damping /= DAMPING_FACTOR
        if improvement < LEAST_IMPROVEMENT * len(problem.segments):
            break
    return estimate


def unknown_sizes(problem: ShootingProblem, estimate: ShootingEstimate) -> Array:
    return np.array([problem.sizes[key] for key in _unknown_names(problem, estimate)])


def _unknown_names(problem: ShootingProblem, estimate: ShootingEstimate) -> list[str]:
    return [*problem.free, *["angle_offset"] * len(estimate.offsets)]


def _residuals_and_jacobian(problem: ShootingProblem, estimate: ShootingEstimate) -> Array:
    """As [segment, sensor, bin, column], by forward differences with one lane of the prediction for each column.

    Column 0 is the residual. Its derivatives follow: by the starting state, by the free keys and by the offset.
    """
    segments = problem.segments
    lanes = 1 + START_SIZE + len(problem.free) + 1
    steps = DIFFERENCE_STEP * np.eye(lanes)
    start_steps, key_steps, offset_step = steps[1 : 1 + START_SIZE], steps[1 + START_SIZE : -1], steps[-1]
    values = np.repeat(estimate.values[:, None], lanes, axis=1)
    for key, key_step in zip(problem.free, key_steps, strict=True):
        values[KEY_INDEX[key]] += problem.sizes[key] * key_step
    offsets = estimate.offsets[segments.log, None] + problem.sizes["angle_offset"] * offset_step
    columns = predict(segments, problem.rig, values, offsets, estimate.starts[..., None] + start_steps, BINS)
    columns[..., 1:] -= columns[..., :1]
    columns[..., 1:] /= DIFFERENCE_STEP
    columns[..., 0] -= problem.measured
    return _finite(columns)


def _starts_from_parabolas(problem: ShootingProblem) -> Array:
    """Each sensor's value and rate, from a parabola through the first quarter of each segment."""
    segments, rig, bins = problem.segments, problem.rig, BINS // 4
    time = segments.binned(segments.time, BINS)[:, :bins] - segments.time[segments.first, None]
    powers_of_time = time[..., None] ** np.arange(3)
    parabolas = problem.measured[..., :bins] @ np.linalg.pinv(powers_of_time).mT
    starts = parabolas[..., :2].reshape(-1, START_SIZE)
    if rig.drive == "stepper" and rig.max_speed:
        limit = MOST_START_SPEED * rig.max_speed
        starts[:, 1] = starts[:, 1].clip(-limit, limit)
    return starts


def _try_step(
    problem: ShootingProblem, old: ShootingEstimate, linear: Linearised, step: Array, values: Array
) -> tuple[ShootingEstimate, Array]:
    """The estimate after a step that leads to these values of the unknowns, and each segment's cost."""
    key_values, offsets = np.split(values, [len(problem.free)])
    new = old.with_values(dict(zip(problem.free, key_values, strict=True)))
    if new["drive_recoil"] * new["pole_coupling"] >= MOST_RECOIL_SHARE:
        return old, np.array([np.inf])
    starts = old.starts - (linear.start_response @ step[linear.places][..., None])[..., 0]
    return _improve_starts(problem, replace(new, offsets=offsets, starts=starts), linear, BINS)


def _improve_starts(
    problem: ShootingProblem, estimate: ShootingEstimate, linear: Linearised, horizon: int
) -> tuple[ShootingEstimate, Array]:
    """The estimate with better starting states, and each segment's cost.

    Dry friction puts kinks in the cost, so each segment takes only those steps that lower its own.
    """

    def costs_of(errors: Array) -> Array:
        return _costs(linear.noise_levels, np.mean(errors[..., :horizon] ** 2, axis=-1))

    starts, errors = estimate.starts.copy(), residuals(problem, estimate)
    costs = costs_of(errors)
    for damping in START_DAMPINGS:
        gradient = linear.start_jacobian @ errors.reshape(len(errors), -1, 1)
        trial = starts - np.linalg.solve(linear.start_hessian + damping * linear.start_damping, gradient)[..., 0]
        trial_errors = residuals(problem, replace(estimate, starts=trial))
        trial_costs = costs_of(trial_errors)
        better = trial_costs < costs
        starts[better] = trial[better]
        errors[better] = trial_errors[better]
        costs[better] = trial_costs[better]
    return replace(estimate, starts=starts), costs


def _bounded_step(hessian: Array, gradient: Array, low: Array, high: Array) -> Array:
    """Newton's step by the active-set method: an unknown that would leave its range is pinned at the bound."""
    step = np.zeros(len(gradient))
    at_lower_bound = low > -1e-12  # allows for rounding
    pinned = at_lower_bound & (gradient > 0)
    while True:
        free = ~pinned
        step[free] = 0
        step[free] = -np.linalg.solve(hessian[np.ix_(free, free)], (gradient + hessian @ step)[free])
        outside = (step < low) | (step > high)
        if not outside.any():
            return step
        step = step.clip(low, high)
        pinned |= outside


def _noise_levels(problem: ShootingProblem, mean_squares: Array) -> Array:
    levels, logs = np.empty_like(mean_squares), problem.segments.log
    for log in np.unique(logs):
        levels[logs == log] = np.median(mean_squares[logs == log], axis=0) + problem.reading_variance
    return levels


def _costs(noise_levels: Array, mean_squares: Array) -> Array:
    return 2 * np.log1p(np.mean(mean_squares / noise_levels, axis=1))


def _finite(errors: Array) -> Array:
    """Give a prediction that has diverged a large but finite error."""
    return np.nan_to_num(errors, copy=False, nan=LARGEST_ERROR).clip(-LARGEST_ERROR, LARGEST_ERROR)
