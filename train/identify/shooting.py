"""Multiple shooting: the coefficients and every segment's starting state that together predict the logs best.

The cost is the sum, over segments and both sensors, of log(floor + mean square error). Each segment thus has a noise
level of its own: gentle moves count as much as violent ones, and a segment with a knock in it counts for little.
Levenberg-Marquardt lowers it. The starting states are eliminated segment by segment, so time is linear in the logs.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from upright.sim.rig import Dynamics, Rig
from upright.train.identify.prediction import AT, KEYS, predict
from upright.train.identify.segments import BINS, Array, Indices, Segments

RANGES = {spec.name: spec.metadata["range"] for spec in fields(Dynamics)} | dict.fromkeys(KEYS[-2:], (0.1, 10.0))
RANGES["angle_offset"] = (-1.0, 1.0)
NUDGE = 1e-6  # for derivatives, as a share of a value's usual size
# A model's error does not average away as noise does. However long the logs, it counts as this many observations.
INDEPENDENT_ERRORS = 60


@dataclass(frozen=True)
class Estimate:
    values: Array  # one for each of KEYS
    offsets: Array  # of the angle, one for each log
    starts: Array  # [segment, 4]

    def __getitem__(self, key: str) -> float:
        return float(self.values[AT[key]])

    def take(self, which: Any) -> "Estimate":
        return replace(self, starts=self.starts[which])

    def setting(self, changes: Mapping[str, float]) -> "Estimate":
        return replace(self, values=np.array([changes.get(key, self[key]) for key in KEYS]))


@dataclass(frozen=True)
class Problem:
    segments: Segments
    rig: Rig
    free: tuple[str, ...]  # the keys to fit, beside each log's angle offset
    sizes: Mapping[str, float]  # how large each key usually is
    small: tuple[str, ...]  # keys that are drawn gently to 0, so that they stay there if the logs say nothing

    def take(self, which: Any) -> "Problem":
        return replace(self, segments=self.segments.take(which))

    @property
    def measured(self) -> Array:
        return self.segments.binned(self.segments.readings, BINS)

    @property
    def count_variance(self) -> Array:
        return np.array([self.rig.position_counts_per_unit, self.rig.angle_counts_per_rad]) ** -2.0 / 12


@dataclass(frozen=True)
class Linearised:
    """The problem near an estimate. The unknowns are the free keys in units of their sizes, then the offsets."""

    squares: Array  # [segment, sensor]: the mean square error
    floors: Array
    to_starts: Array  # [segment, 4, sensor × bin]: the change of start that best undoes a residual
    coupled: Array  # [segment, 4, 1 + unknown]: the same for the present residual, and for each unknown's effect
    hessians: Array  # [segment, unknown, unknown], of which the last is the offset of that segment's log
    gradients: Array
    places: Indices  # [segment, unknown]: where each stands among the unknowns of all logs
    prior: Array  # the curvature that draws small keys to 0

    def total(self, which: Any = slice(None)) -> tuple[Array, Array]:
        """The Hessian and gradient of these segments."""
        size, places = len(self.prior), self.places[which]
        hessian, gradient = np.zeros((size, size)), np.zeros(size)
        np.add.at(hessian, (places[:, :, None], places[:, None, :]), self.hessians[which])
        np.add.at(gradient, places, self.gradients[which])
        return hessian, gradient


def first_starts(segments: Segments) -> Array:
    """Starting states from a parabola through each segment's first quarter."""
    time = segments.binned(segments.time, BINS)[:, : BINS // 3] - segments.time[segments.first, None]
    readings = segments.binned(segments.readings, BINS)[..., : BINS // 3]
    powers = time[..., None] ** np.arange(3)
    return (readings @ np.linalg.pinv(powers).mT)[..., :2].reshape(-1, 4)


def residuals(problem: Problem, estimate: Estimate, bins: int = BINS) -> Array:
    """Predicted less measured, as [segment, sensor, bin]."""
    segments = problem.segments
    offsets, starts = estimate.offsets[segments.log, None], estimate.starts[..., None]
    predicted = predict(segments, problem.rig, estimate.values[:, None], offsets, starts, bins)[..., 0]
    return _tamed(predicted - segments.binned(segments.readings, bins))


def linearise(problem: Problem, estimate: Estimate, seen: int = BINS, floors: Array | None = None) -> Linearised:
    """Only the first `seen` bins of each segment count."""
    segments, free = problem.segments, problem.free
    nudges = NUDGE * np.eye(len(free) + 6)[1:]  # lanes: the estimate, 4 starting states, the free keys, the offset
    values = np.repeat(estimate.values[:, None], len(free) + 6, axis=1)
    for key, nudge in zip(free, nudges[4:], strict=False):
        values[AT[key]] += problem.sizes[key] * nudge
    offsets = estimate.offsets[segments.log, None] + problem.sizes["angle_offset"] * nudges[-1]
    lanes = predict(segments, problem.rig, values, offsets, estimate.starts[..., None] + nudges[:4], BINS)
    lanes[..., 1:] -= lanes[..., :1]
    lanes[..., 1:] /= NUDGE
    lanes[..., 0] -= problem.measured
    lanes = _tamed(lanes)
    lanes[:, :, seen:] = 0

    squares = np.mean(lanes[:, :, :seen, 0] ** 2, axis=-1)
    if floors is None:
        floors = np.empty_like(squares)
        for log in np.unique(segments.log):
            floors[segments.log == log] = np.median(squares[segments.log == log], axis=0) + problem.count_variance
    roots = np.repeat((seen * (floors + squares)) ** -0.5, BINS, axis=1)
    lanes = lanes.reshape(len(segments), 2 * BINS, -1) * roots[..., None]
    by_start, others = lanes[..., 1:5], np.delete(lanes, np.s_[1:5], axis=-1)
    normal = by_start.mT @ by_start
    to_starts = np.linalg.solve(normal + (1e-9 * normal + 1e-9) * np.eye(4), by_start.mT)
    coupled = to_starts @ others
    others -= by_start @ coupled
    products = others.mT @ others

    places = np.tile(np.arange(len(free) + 1), (len(segments), 1))
    places[:, -1] += segments.log
    drawn = [key in problem.small for key in free] + [True] * len(estimate.offsets)
    prior = np.where(drawn, len(segments) / INDEPENDENT_ERRORS, 1e-6)
    return Linearised(
        squares, floors, to_starts * roots[:, None], coupled, products[:, 1:, 1:], products[:, 1:, 0], places, prior
    )


def settle_starts(problem: Problem, estimate: Estimate, seen: int = BINS, rounds: int = 3) -> Estimate:
    """The best starting states for these coefficients, judged on the first `seen` bins."""
    problem = replace(problem, free=())
    for _ in range(rounds):
        near = linearise(problem, estimate, seen)
        best, starts = _costs(near.floors, near.squares), estimate.starts.copy()
        for share in (1.0, 0.3):
            trial = replace(estimate, starts=estimate.starts - share * near.coupled[..., 0])
            costs = _costs(near.floors, np.mean(residuals(problem, trial)[..., :seen] ** 2, axis=-1))
            starts[costs < best] = trial.starts[costs < best]
            best = np.minimum(best, costs)
        estimate = replace(estimate, starts=starts)
    return estimate


def solve(problem: Problem, estimate: Estimate, rounds: int = 40) -> Estimate:
    sizes, now = unknowns(problem, estimate)
    low, high = np.array([RANGES[key] for key in _names(problem, estimate)]).T / sizes
    damping = 1e-4
    for _ in range(rounds):
        near = linearise(problem, estimate)
        hessian, gradient = near.total()
        hessian, gradient = hessian + np.diag(near.prior), gradient + near.prior * now
        cost = _costs(near.floors, near.squares).sum() + near.prior @ now**2
        for _ in range(7):
            step = _bounded_step(hessian + damping * np.diag(np.diag(hessian)), gradient, low - now, high - now)
            trial, costs = _try(problem, estimate, near, step, (now + step) * sizes)
            if (gain := cost - costs.sum() - near.prior @ (now + step) ** 2) > 0:
                break
            damping = max(10 * damping, 1e-4)
        else:
            break
        estimate, now, damping = trial, now + step, damping / 10
        if gain < 3e-4 * len(problem.segments):
            break
    return estimate


def unknowns(problem: Problem, estimate: Estimate) -> tuple[Array, Array]:
    """The size of each unknown, and its value in that unit."""
    sizes = np.array([problem.sizes[key] for key in _names(problem, estimate)])
    return sizes, np.array([*(estimate[key] for key in problem.free), *estimate.offsets]) / sizes


def _names(problem: Problem, estimate: Estimate) -> list[str]:
    return [*problem.free, *["angle_offset"] * len(estimate.offsets)]


def _try(problem: Problem, old: Estimate, near: Linearised, step: Array, values: Array) -> tuple[Estimate, Array]:
    """The estimate after a step, and each segment's cost. Friction makes kinks, so each picks its best start."""
    new = old.setting(dict(zip(problem.free, values, strict=False)))
    if new["drive_recoil"] * new["pole_coupling"] >= 0.98:
        return old, np.array([np.inf])
    follow = old.starts - (near.coupled[..., 1:] @ step[near.places][..., None])[..., 0]
    new = replace(new, offsets=values[len(problem.free) :], starts=follow)
    errors = residuals(problem, new)
    best = _costs(near.floors, np.mean(errors**2, axis=-1))
    for share in (1.0, 0.5):
        starts = new.starts - share * (near.to_starts @ errors.reshape(len(errors), -1, 1))[..., 0]
        after = residuals(problem, replace(new, starts=starts))
        costs = _costs(near.floors, np.mean(after**2, axis=-1))
        better = costs < best
        new.starts[better], errors[better], best[better] = starts[better], after[better], costs[better]
    return new, best


def _bounded_step(hessian: Array, gradient: Array, low: Array, high: Array) -> Array:
    """Newton's step, with unknowns that would leave their range pinned at its edge."""
    step, loose = np.zeros(len(gradient)), ~((low > -1e-12) & (gradient > 0))
    while True:
        step[loose] = 0
        step[loose] = -np.linalg.solve(hessian[np.ix_(loose, loose)], (gradient + hessian @ step)[loose])
        if not (outside := (step < low) | (step > high)).any():
            return step
        step, loose = step.clip(low, high), loose & ~outside


def _costs(floors: Array, squares: Array) -> Array:
    return np.log1p(squares / floors).sum(axis=1)


def _tamed(values: Array) -> Array:
    """A prediction that has run away is merely very wrong."""
    return np.nan_to_num(values, copy=False, nan=1e6).clip(-1e6, 1e6)
