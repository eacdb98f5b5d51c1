"""Loading and editing rig files. This package also holds their checks, the `[measures]` table and the presets."""

import math
import os
import tomllib
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from upright.files.errors import BadInput
from upright.files.reading import PathLike, read_text
from upright.sim.equations import FLAWLESS
from upright.sim.rig import Rig
from upright.sim.rig_file.checks import checked_rig

TIDY_PRESETS = ("cart", "rotary", "stepper-cart", "stepper-rotary")  # they have none of the flaws
PRESETS = (*TIDY_PRESETS, "ip02", "inteco", "ferrolho", "potentiometer-cart")
LARGEST_FILE_MB = 1
NOT_KEYS = ("lacking", "name", "text")  # the fields of a Rig that are not in its file
RigLike = Rig | PathLike


def load_rig(rig: RigLike) -> Rig:
    """Load a rig file, or a preset by its name. To mean a file called `cart`, write `./cart`."""
    if isinstance(rig, Rig):
        return rig
    if rig in PRESETS:
        path = Path(__file__).with_name("presets") / f"{rig}.toml"
        return parse_rig(read_text(path, "preset", LARGEST_FILE_MB), str(rig))
    if not Path(rig).suffix and not os.path.lexists(rig):
        raise BadInput(f"{rig} is neither a rig file nor a preset ({', '.join(PRESETS)}).")
    return parse_rig(read_text(rig, "rig file", LARGEST_FILE_MB), str(rig))


def parse_rig(text: str, name: str = "the rig") -> Rig:
    try:
        table = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError, ValueError) as error:
        raise BadInput(
            f"{name} is not valid TOML: {error}; each line is `key = value`, with words in straight quotes "
            "and numbers with a decimal point and no unit."
        ) from None
    return rig_from_table(table, name, text)


def rig_from_table(table: Mapping[str, Any], name: str = "the rig", text: str = "") -> Rig:
    try:
        return checked_rig(table, name, text)
    except BadInput as error:
        raise BadInput(f"{name}: {error}") from None


def rig_to_table(rig: Rig) -> dict[str, Any]:
    """The whole rig as plain data that is valid JSON, which has no infinity."""
    table = {key: value for key, value in asdict(rig).items() if value and key not in NOT_KEYS}
    if rig.max_command == 1:
        del table["max_command"]
    if rig.dynamics:  # without the keys of absent flaws, release 0.1.0 can run the policy too
        for key in FLAWLESS.keys() - rig.dynamics.flaws.keys():
            del table["dynamics"][key]
    return table | {"travel": rig.travel if math.isfinite(rig.travel) else "inf"}


def edit_rig(rig: Rig, changes: Mapping[str, Any]) -> Rig:
    """A copy of the rig with these keys set. None removes a key, and a dict edits a table.

    The copy's `text` keeps the owner's comments.
    """
    import tomlkit

    def apply(table: Any, changes: Mapping[str, Any]) -> None:
        for key, value in changes.items():
            if value is None:
                table.pop(key, None)
            elif isinstance(value, Mapping):
                apply(table.setdefault(key, tomlkit.table()), value)
            else:
                table[key] = value

    text_is_current = rig.text and parse_rig(rig.text, rig.name) == rig  # not so after `dataclasses.replace`
    document = tomlkit.parse(rig.text if text_is_current else tomlkit.dumps(rig_to_table(rig)))
    apply(document, changes)
    return parse_rig(tomlkit.dumps(document), rig.name)
