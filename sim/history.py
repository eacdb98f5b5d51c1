"""The last few values of a signal that changes once a tick, newest first.

A history lies in a flat buffer, at the indices `first`, `first + stride` and so on. So the same functions serve a
board's list, and one rig in a block of the compiled task.
"""

from typing import Any


def history_rows(ticks: float) -> int:
    """The length of a history that reaches this far back."""
    return int(ticks) + 2


def remember(buffer: Any, first: int, stride: int, rows: int, value: float) -> None:
    for row in range(rows - 1, 0, -1):
        buffer[first + row * stride] = buffer[first + (row - 1) * stride]
    buffer[first] = value


def value_ago(buffer: Any, first: int, stride: int, ticks: float) -> float:
    """The value this many ticks before the newest, by linear interpolation."""
    whole = int(ticks)
    newer, older = buffer[first + whole * stride], buffer[first + (whole + 1) * stride]
    return newer + (ticks - whole) * (older - newer)


def recent_sums(buffer: Any, first: int, stride: int, ticks: float) -> tuple[float, float]:
    """Over the last `ticks`, the sum of the values, and the sum of each value times its mean age in ticks."""
    whole = int(ticks)
    total = weighted = 0.0
    for row in range(whole):
        total += buffer[first + row * stride]
        weighted += row * buffer[first + row * stride]
    share = ticks - whole
    oldest = share * buffer[first + whole * stride]
    return total + oldest, weighted + total / 2 + oldest * (whole + share / 2)
