"""The log: one row for each tick received."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

NEEDED_COLUMNS = ("time", "position", "angle", "command")
OPTIONAL_COLUMNS = ("tick", "latency_s", "missed", "fault")
COLUMNS = (*NEEDED_COLUMNS, *OPTIONAL_COLUMNS)
HEADER = ",".join(COLUMNS) + "\n"


@dataclass(frozen=True)
class Log:
    """A log's columns. Those after `command` are None in other people's logs."""

    time: NDArray[np.float64]
    position: NDArray[np.float64]
    angle: NDArray[np.float64]  # unwrapped
    command: NDArray[np.float64]  # applied from this row to the next
    tick: NDArray[np.float64] | None = None
    latency_s: NDArray[np.float64] | None = None  # from the rig's sending a state to the answer; NaN if unknown
    missed: NDArray[np.float64] | None = None  # the number of deadlines missed so far
    fault: NDArray[np.str_] | None = None  # its name, or ""
    broken_lines: tuple[int, ...] = ()  # the numbers of the file's lines that were left out


def log_of_ticks(rows: Sequence[tuple[Any, ...]]) -> Log:
    """A log of the columns up to `tick`, from rows in the order of `COLUMNS`, such as a connection's samples."""
    width = COLUMNS.index("tick") + 1
    time, position, angle, command, tick = np.array([row[:width] for row in rows]).reshape(-1, width).T
    return Log(time, position, angle, command, tick)


def format_row(
    time: float, position: float, angle: float, command: float, tick: int, latency_s: float, missed: int, fault: str
) -> str:
    return f"{time:.6f},{position:.7f},{angle:.7f},{command:.6f},{tick},{latency_s:.6f},{missed},{fault}\n"
