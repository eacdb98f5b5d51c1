"""Logs cut into short segments, each of which the model predicts from a starting state of its own."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from upright.files.log.schema import Log
from upright.identify.rough.windows import LONGEST_STEP_S, known_steps
from upright.sim.arrays import Array
from upright.sim.rig import Rig

Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

SEGMENT_PHASE = 3.0  # ω·t, so about half a swing; over a longer time, an upright pole's prediction diverges
FEWEST_ROWS = 10  # of a segment, which must show more than its own starting state
BINS = 24  # a segment's rows are averaged into this many points, so a fast log costs little more than a slow one
STILL_POLE_COUNTS = 2.5  # a pole that moves by less is at rest
# A pivot counts as held if it moves by no more than a few counts, or than the give of a hand or a clamp.
HELD_COUNTS = 3
HELD_MOVEMENT = {"cart": 0.001, "rotary": 0.005}  # m and rad


@dataclass(frozen=True)
class Segments:
    """The rows of all logs end to end, and the segments that lie in them."""

    time: Array
    step_s: Array
    command: Array
    readings: Array  # [position or angle, row]
    skew_s: float  # by which the angles have been moved to earlier rows
    # One for each segment:
    first: Indices  # its first row
    rows: Indices  # how many it has
    log: Indices  # the index of its log
    held: Mask  # the pivot is held still

    def __len__(self) -> int:
        return len(self.first)

    def take(self, which: Any) -> Segments:
        return replace(self, first=self.first[which], rows=self.rows[which], log=self.log[which], held=self.held[which])

    @property
    def seconds(self) -> Array:
        return self.time[self.first + self.rows - 1] - self.time[self.first]

    def binned(self, values: Array, bins: int) -> Array:
        """Means of `values[..., row]`, as [segment, ..., bin]. A segment with fewer rows than bins repeats rows."""
        edges = self.first[:, None] + np.arange(bins + 1) * self.rows[:, None] // bins
        low, high = edges[:, :-1], np.maximum(edges[:, 1:], edges[:, :-1] + 1)
        sums = np.add.reduceat(values, np.stack([low, high], axis=-1).ravel(), axis=-1)[..., ::2]
        return np.moveaxis(sums.reshape(*values.shape[:-1], len(self), bins) / (high - low), -2, 0)


def is_free_swing(log: Log, rig: Rig) -> bool:
    """Whether there is no command, and the pivot is held still."""
    slack = max(HELD_COUNTS / rig.position_counts_per_unit, HELD_MOVEMENT[rig.kind])
    return not np.nan_to_num(log.command).any() and bool(np.ptp(log.position) <= slack)


def cut(logs: Sequence[Log], rig: Rig, pole_gravity: float, skew_s: float) -> Segments:
    """Segments of all that is known in the logs, without those in which nothing happens."""
    pieces, start = [], 0
    for index, log in enumerate(logs):
        held = is_free_swing(log, rig)
        for first, stop in _row_ranges(log, seconds=SEGMENT_PHASE / math.sqrt(pole_gravity)):
            swings = np.ptp(log.angle[first:stop]) * rig.angle_counts_per_rad > STILL_POLE_COUNTS
            if swings or log.command[first:stop].any():
                pieces.append((start + first, stop - first, index, held))
        start += len(log.time)
    firsts, rows, source, pinned = np.array(pieces, dtype=np.intp).reshape(-1, 4).T.copy()
    padding = [np.zeros(1)]  # so that the last segment has a row to end before
    return Segments(
        time=np.concatenate([log.time - log.time[0] for log in logs] + padding),
        step_s=np.concatenate([np.diff(log.time, append=math.inf) for log in logs]).clip(max=LONGEST_STEP_S),
        command=np.nan_to_num(np.concatenate([log.command for log in logs] + padding)),
        readings=np.concatenate(
            [[log.position, _angle_later(log, skew_s)] for log in logs] + [np.zeros((2, 1))], axis=1
        ),
        skew_s=skew_s,
        first=firsts,
        rows=rows,
        log=source,
        held=pinned.astype(bool),
    )


def _angle_later(log: Log, seconds: float) -> Array:
    """For each row, the angle that is read this much later. Linear interpolation would shrink the swings."""
    if not seconds:
        return log.angle
    from scipy.interpolate import PchipInterpolator  # it is slow to load

    return PchipInterpolator(log.time, log.angle)((log.time + seconds).clip(log.time[0], log.time[-1]))


def _row_ranges(log: Log, seconds: float) -> Iterator[tuple[int, int]]:
    """Each stretch in which every command is known, divided evenly into ranges of about this length."""
    wanted_rows = max(seconds / float(np.median(np.diff(log.time))), FEWEST_ROWS)
    breaks = np.flatnonzero(~known_steps(log)) + 1
    for low, high in pairwise([0, *breaks, len(log.time)]):
        if high - low >= max(wanted_rows / 3, FEWEST_ROWS):
            parts = max(1, int((high - low) / wanted_rows))
            yield from pairwise(np.linspace(low, high, parts + 1).astype(int))
