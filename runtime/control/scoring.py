"""Collecting, tick by tick, what `upright.sim.scores` needs to score a run. Its memory does not grow with time."""

import math
from array import array

import numpy as np

from upright.sim.equations import wrap
from upright.sim.scores import (
    LONG_HOLD_S,
    SHORTEST_HOLD_S,
    UPRIGHT_RAD,
    Balance,
    LaterTicks,
    RunScore,
    finite_or_none,
    make_score,
    score_balance,
)

LONGEST_LATENCY_US = 100_000  # a longer one is counted as this; by then the board's watchdog has braked
BINS_PER_DECADE = 20  # in a histogram of latencies, so each bin is 12% wider than the one before
DECADES = 6  # that histogram covers 1 µs to 1 s


class Latencies:
    """How many ticks had each latency, to the nearest microsecond."""

    def __init__(self) -> None:
        self._counts = array("q", [0]) * (LONGEST_LATENCY_US + 1)
        self.worst_s = math.nan

    def add(self, latency_s: float) -> None:
        if latency_s >= 0:  # false for NaN, which stands for an unknown latency
            self._counts[min(round(latency_s * 1e6), LONGEST_LATENCY_US)] += 1
            if not latency_s <= self.worst_s:  # also true while the worst is still NaN
                self.worst_s = latency_s

    def percentile(self, percent: float) -> float | None:
        """Interpolated between the two nearest ranks, as `numpy.percentile` does."""
        total = np.cumsum(self._counts)
        if not total[-1]:
            return None
        rank = percent / 100 * (total[-1] - 1)
        below, above = np.searchsorted(total, [math.floor(rank), math.ceil(rank)], side="right")
        return float(below + (above - below) * (rank % 1)) / 1e6

    def histogram(self) -> tuple[list[float], list[int]]:
        """Edges in seconds, evenly spaced on a log scale over the latencies seen, and the counts between them."""
        edges_us = np.unique(np.rint(np.logspace(0, DECADES, DECADES * BINS_PER_DECADE + 1)))
        latencies_us = np.arange(len(self._counts)).clip(1)  # a log scale has no 0
        counts, _ = np.histogram(latencies_us, edges_us, weights=self._counts)
        used = np.flatnonzero(counts)
        if not len(used):
            return [], []
        first, last = used[0], used[-1]
        return (edges_us[first : last + 2] / 1e6).tolist(), counts[first : last + 1].tolist()


class Scorekeeper:
    """Keeps the rows at the start of the current hold, and only sums of the later ones."""

    def __init__(self) -> None:
        self.latencies = Latencies()
        self.seconds = 0.0
        self.up_for_s = 0.0  # the length of the current hold
        self.held = False  # whether the pole has been up for long enough to count as balancing
        self._start_s: float | None = None
        self._up_since_s: float | None = None
        self._farthest = self._last_command = 0.0
        self._rows = array("d")  # the time, lean and command of each
        self._later = LaterTicks(end_s=0.0)

    def add(self, time_s: float, position: float, angle: float, command: float, latency_s: float) -> None:
        if self._start_s is None:
            self._start_s = time_s
        self.seconds = time_s - self._start_s
        self._farthest = max(self._farthest, abs(position))
        self.latencies.add(latency_s)
        lean = wrap(angle)
        if not abs(lean) < UPRIGHT_RAD:
            self._up_since_s, self.up_for_s, self.held = None, 0.0, False
            return

        if self._up_since_s is None:
            self._up_since_s, self._rows, self._later = time_s, array("d"), LaterTicks(end_s=time_s)
        self.up_for_s = time_s - self._up_since_s
        self.held = self.up_for_s > SHORTEST_HOLD_S
        later = self._later
        later.end_s = time_s
        if self.up_for_s <= LONG_HOLD_S:
            self._rows.extend((time_s, lean, command))
        else:
            later.count += 1
            later.lean += lean
            later.lean_squared += lean * lean
            later.command_change += abs(command - self._last_command)
        self._last_command = command

    def score(self, missed: int, fault: str) -> RunScore:
        """What `score_run` gives for a log of the same ticks."""
        latencies = self.latencies
        return make_score(
            self.balance(),
            seconds=self.seconds,
            farthest=self._farthest,
            latencies_s=(latencies.percentile(50), latencies.percentile(99), finite_or_none(latencies.worst_s)),
            missed=missed,
            fault=fault,
        )

    def balance(self) -> Balance:
        """The figures of the current hold."""
        if self._start_s is None or self._up_since_s is None:
            return Balance(*np.full((len(Balance._fields), 1), np.nan))
        time, lean, command = np.array(self._rows).reshape(-1, 3).T
        hold = score_balance(time, lean[:, None], command[:, None], self._later)
        return hold._replace(swing_up_s=hold.swing_up_s + (self._up_since_s - self._start_s))
