"""The wording of a controller's `Performance`, for the terminal and for pages alike."""

from collections.abc import Collection, Mapping
from typing import Any

FIGURES = {  # for each field, its heading and its format
    "swing_up_s": ("swing-up, s", ".2f"),
    "rms_deg": ("RMS angle, °", ".2f"),
    "command_change": ("effort: command change per tick", ".3f"),
    "knock_rad_s": ("largest knock, rad/s", ".2f"),
}
Figures = Mapping[str, float | None]


def performance_cells(figures: Figures) -> list[str]:
    """One for each of FIGURES. A figure that the controller does not have is a dash."""
    return ["-" if (value := figures.get(key)) is None else format(value, form) for key, (_, form) in FIGURES.items()]


def performance_rows(controllers: Collection[Figures]) -> list[tuple[str, ...]]:
    """A row for each figure that any of them has: its heading, and then a cell for each controller."""
    rows = zip((heading for heading, _ in FIGURES.values()), *map(performance_cells, controllers), strict=True)
    return [row for row in rows if set(row[1:]) != {"-"}]


def comparison_rows(entries: Collection[Mapping[str, Any]]) -> tuple[tuple[str, ...], list[tuple[str, ...]]]:
    """The header, and a row for each of a comparison's rows and baselines that has a `performance`."""
    header = ("", *(heading for heading, _ in FIGURES.values()))
    measured = [each for each in entries if each.get("performance")]
    return header, [(each["label"], *performance_cells(each["performance"])) for each in measured]
