"""Pure delays: of a command, as in a driver that filters its input or sits behind a bus, and of a sensor."""

import math
from collections import deque


class CommandDelay:
    """Remembers the last commands, which change once a tick. None stands for the drive being off."""

    def __init__(self, delay_s: float) -> None:
        self._delay_s = delay_s
        self._waiting: deque[tuple[float | None, float]] = deque([(None, delay_s)] if delay_s else [])

    @property
    def waiting(self) -> list[tuple[float | None, float]]:
        """The commands that have yet to act, oldest first, each with the time for which it will."""
        return list(self._waiting)

    def pass_on(self, command: float | None, seconds: float) -> list[tuple[float | None, float]]:
        """Give `command` for this long. Returns the commands that act in that time, each with its share of it."""
        if not self._delay_s:
            return [(command, seconds)]
        self._waiting.append((command, seconds))
        acting = []
        while not math.isclose(seconds, 0, abs_tol=1e-9):
            oldest, lasts_s = self._waiting.popleft()
            if lasts_s > seconds + 1e-9:
                self._waiting.appendleft((oldest, lasts_s - seconds))
            acting.append((oldest, min(lasts_s, seconds)))
            seconds -= acting[-1][1]
        return acting


class DelayLine:
    """A signal as it was `delay_s` ago, interpolated between its samples. Before the first sample it was constant."""

    def __init__(self, delay_s: float) -> None:
        self._delay_s = delay_s
        self._samples: deque[tuple[float, float]] = deque()

    def record(self, time_s: float, value: float) -> None:
        samples = self._samples
        samples.append((time_s, value))
        while len(samples) > 1 and samples[1][0] <= time_s - self._delay_s:
            samples.popleft()

    def read(self) -> float:
        (first_s, first), newest_s = self._samples[0], self._samples[-1][0]
        if len(self._samples) == 1:
            return first
        second_s, second = self._samples[1]
        return first + (second - first) * max(newest_s - self._delay_s - first_s, 0.0) / (second_s - first_s)
