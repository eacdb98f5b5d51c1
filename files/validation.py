"""Checks on the named values that users give: the keys of a rig file, the settings of a training, and options.

A dataclass declares what each of its fields allows, with `number` or `choice`. Each check returns the value, or raises
BadInput with a sentence that starts with `subject`, such as "The setting `epochs`".
"""

import difflib
import math
from collections.abc import Iterable, Sequence
from dataclasses import Field, field, fields
from typing import Any

import numpy as np

from upright.files.errors import BadInput


def number(low: float, high: float | None, *, whole: bool = False, help: str = "", **options: Any) -> Any:
    """A dataclass field that holds a number from `low` to `high`. `options` are those of `dataclasses.field`."""
    return field(metadata={"range": (low, high), "whole": whole, "help": help}, **options)


def choice(*values: object, help: str = "", **options: Any) -> Any:
    """A dataclass field that holds one of `values`."""
    return field(metadata={"choices": values, "help": help}, **options)


def declared_fields(dataclass: Any) -> dict[str, Field[Any]]:
    """The fields that were declared with `number` or `choice`, by name."""
    return {spec.name: spec for spec in fields(dataclass) if spec.metadata}


def checked_field(subject: str, value: Any, spec: Field[Any]) -> Any:
    """`value`, if the field allows it."""
    if "choices" in spec.metadata:
        return checked_choice(subject, value, spec.metadata["choices"])
    low, high = spec.metadata["range"]
    return checked_number(subject, value, low, high, whole=spec.metadata["whole"])


def checked_number(subject: str, value: Any, low: float, high: float | None, *, whole: bool = False) -> Any:
    """`value` as a float, or as an int if it must be `whole`. With no `high`, it only has to be finite."""
    if isinstance(value, bool) or not isinstance(value, int | float | np.integer | np.floating):
        raise BadInput(f"{subject} must be a number without quotes or a unit, not {value!r}.")
    if high is None and not low <= value < math.inf:
        raise BadInput(f"{subject} must be finite and at least {low:g}, not {value}.")
    if high is not None and not low <= value <= high:
        raise BadInput(f"{subject} must be from {low:g} to {high:g}, not {value}.")
    if whole and value % 1:
        raise BadInput(f"{subject} must be a whole number, not {value}.")
    return int(value) if whole else float(value)


def checked_choice[Choice](subject: str, value: Any, choices: Sequence[Choice]) -> Choice:
    """The member of `choices` that equals `value`."""
    if isinstance(value, bool) or value not in choices:  # True equals 1, but it is not a direction
        raise BadInput(f"{subject} must be one of {', '.join(map(str, choices))}, not {value!r}.")
    return choices[choices.index(value)]


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown word: the known word that is closest, if any is close."""
    close = difflib.get_close_matches(word.lower(), list(known), n=1)
    return f" (did you mean `{close[0]}`?)" if close else ""
