"""A log resampled into short, overlapping windows. Each window gives one row of a regression."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from upright.files.log.schema import Log
from upright.identify.rough.derivatives import derivative, second_derivative
from upright.sim.arrays import Array

LONGEST_STEP_S = 0.1  # between rows; over a longer step, the pole's motion cannot be followed
SHORTEST_STEP_S = 0.01  # a faster log is resampled to this, as its differences are mostly the rounding to counts
GAP_STEPS = 3.5  # in a log without tick numbers, a step of this many usual ones means that rows were lost
SAME_COMMAND = 0.02  # if the command differs by less across lost rows, it is taken as constant there

WINDOW_S = 0.2  # long enough to average out the noise, and short against the pole's period
FEWEST_SAMPLES = 5  # in a window, besides the two ends that the derivatives use up
STRIDE = 3  # samples from the start of one window to the start of the next
FEWEST_WINDOWS = 20  # about three for each of the seven terms in the pole's regression
MOST_WINDOWS = 1200  # bounds the time that a long log takes
STILL_SHARE = 0.05  # of the widest swings; in a window with less, the pole counts as still


@dataclass(frozen=True)
class Windows:
    """Evenly timed samples, as [window, sample]. The command and the derivatives lack the first and last sample."""

    step_s: float
    position: Array
    angle: Array
    command: Array  # the mean over the two steps around each sample
    log: Log  # that they were taken from,
    seconds: Array  # and when, from its start

    def shifted(self, *, dead_time_s: float | None = None, skew_s: float | None = None) -> Windows:
        """The same windows, with the command that was given `dead_time_s` earlier or the angle read `skew_s` later."""
        changes, log = {}, self.log
        if dead_time_s is not None:
            changes["command"] = derivative(_impulse(log, self.seconds - dead_time_s), self.step_s)
        if skew_s is not None:
            changes["angle"] = np.interp(self.seconds + skew_s, log.time - log.time[0], log.angle)
        return replace(self, **changes)  # type: ignore[arg-type]

    @property
    def speed(self) -> Array:
        return derivative(self.position, self.step_s)

    @property
    def acceleration(self) -> Array:
        return second_derivative(self.position, self.step_s)


def known_steps(log: Log) -> NDArray[np.bool_]:
    """For each row but the last, whether the command that acted until the next row is known."""
    step_s = np.diff(log.time)
    rows_lost = step_s > GAP_STEPS * np.median(step_s) if log.tick is None else np.diff(log.tick) > 1
    same_command = np.abs(np.diff(log.command)) < SAME_COMMAND
    known = np.isfinite(log.command[:-1]) & (step_s <= LONGEST_STEP_S) & (~rows_lost | same_command)
    if log.fault is not None:
        known &= (log.fault[:-1] == "") & (log.fault[1:] == "")
    return known


def make_windows(log: Log, least_swing: float = 0.0) -> Windows | None:
    """Windows in which the pole moves and every command is known, spread over the log. None if there are too few."""
    if len(log.time) < FEWEST_SAMPLES:
        return None
    step_s = max(float(np.median(np.diff(log.time))), SHORTEST_STEP_S)
    size = max(round(WINDOW_S / step_s), FEWEST_SAMPLES) + 2
    time = log.time - log.time[0]

    starts = np.unique(np.floor(time / (STRIDE * step_s))) * STRIDE * step_s
    ends = starts + size * step_s
    unknown_so_far = np.concatenate([[0], np.cumsum(~known_steps(log))])
    all_known = np.interp(starts, time, unknown_so_far) == np.interp(ends, time, unknown_so_far)
    starts = starts[all_known & (ends <= time[-1])]
    if len(starts) < FEWEST_WINDOWS:
        return None

    grid = starts[:, None] + step_s * np.arange(size)
    swings = np.ptp(np.interp(grid, time, log.angle), axis=1)
    wide_swing = np.sort(swings)[-FEWEST_WINDOWS]
    grid = grid[swings > max(least_swing, STILL_SHARE * wide_swing)]
    if len(grid) < FEWEST_WINDOWS:
        return None
    grid = grid[:: math.ceil(len(grid) / MOST_WINDOWS)]

    position, angle = (np.interp(grid, time, values) for values in (log.position, log.angle))
    return Windows(step_s, position, angle, derivative(_impulse(log, grid), step_s), log, grid)


def _impulse(log: Log, seconds: Array) -> Array:
    """The command's integral, this long after the start. Resampled through that, a short pulse keeps its effect."""
    time = log.time - log.time[0]
    return np.interp(seconds, time, np.append(0.0, np.cumsum(np.nan_to_num(log.command[:-1]) * np.diff(time))))
