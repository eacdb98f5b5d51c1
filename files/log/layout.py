"""How someone else's log differs from ours: its columns' names, units, zero and signs."""

import math
from dataclasses import dataclass

from upright.files.errors import BadInput
from upright.files.validation import checked_choice

# The size of each unit, in seconds, metres or radians.
SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
METRES = {"m": 1.0, "cm": 1e-2, "mm": 1e-3}
RADIANS = {"rad": 1.0, "deg": math.pi / 180, "turns": math.tau}
COUNTS = "counts"  # converted by the rig file
UNITS = {"time": (*SECONDS,), "position": (*METRES, *RADIANS, COUNTS), "angle": (*RADIANS, COUNTS)}
SIGNED = ("position", "angle", "command")  # the columns that can be flipped


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Each field is the option of `upright identify` with the same name. The defaults describe our own logs."""

    time: str | int | None = None  # the column's name, or its number from 1
    position: str | int | None = None
    angle: str | int | None = None
    command: str | int | None = None
    time_unit: str | None = None  # by default what the header states, as in `time (ms)`, or else ours
    position_unit: str | None = None
    angle_unit: str | None = None
    command_scale: float = 1.0  # what the column reads at a full command
    angle_zero: str | float = "up"  # where the column reads 0, "up" or "down"; or else its reading upright
    flip: tuple[str, ...] = ()  # the columns that count the other way

    def __post_init__(self) -> None:
        for role, known in UNITS.items():
            if (unit := getattr(self, f"{role}_unit")) is not None:
                checked_choice(f"--{role}-unit", unit, known)
        if not set(self.flip) <= set(SIGNED):
            raise BadInput(f"--flip takes {', '.join(SIGNED)}, not {self.flip!r}.")
        if not 0 < self.command_scale < math.inf:
            raise BadInput(f"--command-scale must be a positive number, not {self.command_scale}.")
        zero = self.angle_zero
        is_valid = zero in ("up", "down") if isinstance(zero, str) else math.isfinite(zero)
        if not is_valid:
            raise BadInput(f"--angle-zero must be up, down, or what the column reads upright, not {zero!r}.")
