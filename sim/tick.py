"""What happens at a tick, on the rig and then on the host.

At tick k the rig samples its encoders, guards the command that answered tick k−1, applies it until tick k+1 and
reports all three. The host adds them to its window, and answers.
"""

import math
from typing import Any

from upright.sim.equations import wrap

ROW = 3  # the values in each row of a policy's window
POSITION_COLUMN, ANGLE_COLUMN, COMMAND_COLUMN = range(ROW)


def count(value: float, counts_per_unit: float) -> int:
    """What an encoder reads: the nearest whole count."""
    return math.floor(value * counts_per_unit + 0.5)


def start_window(window: Any, position: float, angle: float, command: float) -> None:
    """Fill a policy's window, a flat buffer of K rows, with its first row."""
    for row in range(0, len(window), ROW):
        _write_row(window, row, position, wrap(angle), command)


def push_window(window: Any, position: float, angle: float, command: float) -> None:
    """Add the newest row. The angle stays continuous along the window, with its newest value in [-π, π]."""
    newest = len(window) - ROW
    angle = wrap(angle)
    jump = angle - window[newest + ANGLE_COLUMN]
    for index in range(newest):
        window[index] = window[index + ROW]
    if abs(jump) > math.pi:  # the angle wrapped, so move the older ones by the same turn
        for index in range(ANGLE_COLUMN, newest, ROW):
            window[index] += math.copysign(math.tau, jump)
    _write_row(window, newest, position, angle, command)


def _write_row(window: Any, first: int, position: float, angle: float, command: float) -> None:
    window[first + POSITION_COLUMN] = position
    window[first + ANGLE_COLUMN] = angle
    window[first + COMMAND_COLUMN] = command
