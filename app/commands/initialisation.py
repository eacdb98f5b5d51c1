"""Starting a rig file, from a preset or from a few answers."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from upright.files.errors import BadInput
from upright.files.kinds import NEW
from upright.files.outputs import claim
from upright.files.reading import PathLike
from upright.files.validation import suggestion
from upright.sim.rig import Rig
from upright.sim.rig_file import PRESETS, load_rig, rig_from_table, rig_to_table

OPTIONS = {  # each key that can be given, and its option of `upright init`
    "kind": "--kind",
    "drive": "--drive",
    "travel": "--travel",
    "position_counts_per_unit": "--position-counts",
    "angle_counts_per_turn": "--angle-counts",
    "max_speed": "--max-speed",
    "max_acceleration": "--max-acceleration",
    "rate_hz": "--rate",
}
RATE_HZ = {"cart": 50, "rotary": 100}  # a rotary rig's pole is usually shorter, and so falls faster
# What `position_counts_per_unit` means on each rig. 1600 steps a turn is the fewest that a TMC2209's pins can set.
POSITION_COUNTS = {
    ("cart", "dc"): "encoder counts per metre: those in a turn of the pulley, divided by its circumference",
    ("rotary", "dc"): "encoder counts per radian: those in a turn of the arm, divided by 6.283",
    ("cart", "stepper"): "microsteps per metre: 40000 for 1600 a turn on a 20-tooth GT2 pulley, which moves 0.04 m",
    ("rotary", "stepper"): "microsteps per radian: 254.6 for 1600 in a turn of the arm, which is 6.283 rad",
}
ANGLE_COUNTS = "counts in a turn of the pole: 4 times an encoder's pulses, or 4096 for an AS5600 or a potentiometer"
COMMENT_COLUMN = 36  # past the longest key and its value

Values = dict[str, Any]


@dataclass(frozen=True)
class Started:
    output: Path
    borrowed: list[str]  # the keys whose numbers are still the preset's
    has_dynamics: bool
    kept: list[Path]  # where a file was moved to, if one appeared under this name during the questions


def init_rig(
    output: PathLike = "rig.toml",
    *,
    preset: str | None = None,
    keep_dynamics: bool = False,
    ask: Callable[[str], str] | None = None,
    **given: Any,
) -> Started:
    """Write a new, commented rig file. `given` holds its keys; the rest come from `preset`, or from `ask(question)`.

    A preset's dynamics describe another rig, so they are left out unless `keep_dynamics`, for use in simulation.
    """
    if unknown := [key for key in given if key not in OPTIONS]:
        raise BadInput(f"A new rig file takes no `{unknown[0]}`{suggestion(unknown[0], OPTIONS)}.")
    if preset not in (None, *PRESETS):
        raise BadInput(f"{preset} is not a preset: choose from {', '.join(PRESETS)}.")
    if keep_dynamics and preset is None:
        raise BadInput("--keep-dynamics needs the --preset to keep them from.")
    from_preset = {} if preset is None else rig_to_table(load_rig(preset))
    given, output = {key: value for key, value in given.items() if value is not None}, Path(output)
    with claim({output: NEW}) as outputs:
        values = _values(given, from_preset, preset, ask)
        borrowed = [key for key in values if key in from_preset and key not in (*given, "kind", "drive", "rate_hz")]
        text = _text(values, preset, borrowed) + (
            _dynamics(from_preset, preset) if keep_dynamics else _measures(values)
        )
        return Started(output, borrowed, keep_dynamics, outputs.write({output: text}))


def _values(given: Values, from_preset: Values, preset: str | None, ask: Callable[[str], str] | None) -> Values:
    """Each key that the rig needs: as it was given, or else as the preset has it, or else as it is answered."""
    values = Values()
    for key, meaning in _keys(values):
        if key in given or key in from_preset:
            values[key] = _checked(key, (from_preset | given)[key], values, "Nothing was written")
        else:
            values[key] = RATE_HZ[values["kind"]] if key == "rate_hz" else _answer(key, meaning, values, ask)
        if from_preset and key in ("kind", "drive") and values[key] != from_preset[key]:
            raise BadInput(
                f"The {preset} preset's {key} is {from_preset[key]}, not {values[key]}: choose another, or none."
            )
    if extra := given.keys() - values.keys():
        raise BadInput(f"{OPTIONS[min(extra)]} is for a stepper, and this rig's drive is dc.")
    return values


def _keys(values: Values) -> Iterator[tuple[str, str]]:
    """Each key that this rig needs, and its meaning. The later ones depend on `values` for the first two."""
    yield "kind", "cart, for a cart on a track, or rotary, for an arm that turns"
    yield "drive", "dc, for a DC motor with an encoder, or stepper"
    cart, stepper = values["kind"] == "cart", values["drive"] == "stepper"
    unit = "m" if cart else "rad"
    if cart:
        yield "travel", "metres that the cart can move from the centre to either end stop"
    else:
        yield "travel", "radians from the centre to either end stop (90 degrees is 1.57), or inf with a slip ring"
    yield "position_counts_per_unit", POSITION_COUNTS[values["kind"], values["drive"]]
    yield "angle_counts_per_turn", ANGLE_COUNTS
    if stepper:
        yield "max_speed", f"{unit}/s that the motor reaches without losing steps"
        yield "max_acceleration", f"{unit}/s^2 that it manages without losing steps"
    yield "rate_hz", "control ticks a second"


def _answer(key: str, meaning: str, values: Values, ask: Callable[[str], str] | None) -> Any:
    if ask is None:
        raise BadInput(f"Give {OPTIONS[key]} ({meaning}), or start from a --preset, or run this in a terminal.")
    question = f"{key}: {meaning}"
    while True:
        answer = ask(question)
        try:
            return _checked(key, answer, values, "Try again")
        except BadInput as error:
            question = str(error)


def _checked(key: str, value: Any, values: Values, preamble: str) -> Any:
    """One value, checked by the rig file's own rules: it is tried in a stepper preset, which has every key."""
    if isinstance(value, str) and key not in ("kind", "drive"):
        try:
            value = float(value)
        except ValueError:
            raise BadInput(f"{preamble}: `{key}` must be a number with no unit or comma, not {value!r}.") from None
    trial = rig_to_table(load_rig(f"stepper-{values.get('kind', 'cart')}"))
    if key == "drive" and str(value).strip().lower() == "dc":
        del trial["max_acceleration"]
    return getattr(rig_from_table(trial | {key: value}, preamble), key)


def _line(key: str, value: Any, comment: str = "") -> str:
    written = json.dumps(value) if isinstance(value, str) else f"{value:.12g}"
    line = f"{key} = {written}"
    return f"{line:<{COMMENT_COLUMN}} # {comment}\n" if comment else f"{line}\n"


def _text(values: Values, preset: str | None, borrowed: list[str]) -> str:
    text = "# A rig file for Upright. `upright calibrate` finds the directions of its wiring.\n"
    for key, meaning in _keys(values):
        check = f"from the {preset} preset: check it against your rig" if key in borrowed else ""
        text += f"\n# {meaning}\n{_line(key, values[key], check)}"
    return text


def _dynamics(table: Values, preset: str | None) -> str:
    derived = ("drive_gain",) if table["drive"] == "stepper" else ()  # it follows from max_acceleration
    lines = "".join(_line(key, value) for key, value in table["dynamics"].items() if value and key not in derived)
    board = ""
    if table["max_counts_per_s"] != Rig.max_counts_per_s:
        board = "\n" + _line("max_counts_per_s", table["max_counts_per_s"], "of the preset's board")
    return (
        f"{board}\n# NOT MEASURED: these are the {preset} preset's, for simulation. "
        "The guard relies on them to brake,\n"
        f"# so delete this table before the file drives a real rig.\n[dynamics]\n{lines}"
    )


def _measures(values: Values) -> str:
    cart, dc = values["kind"] == "cart", values["drive"] == "dc"
    examples = (  # whether this rig needs the key, the key, an example and a comment
        (True, "pole_length_m", 0.3, "from the pivot to the tip"),
        (True, "pole_mass_kg", 0.05, "of the bare rod"),
        (True, "tip_mass_kg", 0, "of any weight at the tip"),
        (not cart, "arm_length_m", 0.1, "from the motor's axis to the pole"),
        (dc and not cart, "arm_mass_kg", 0.1, ""),
        (dc and cart, "cart_mass_kg", 0.3, "without the pole"),
        (dc and cart, "pulley_radius_m", 0.0127, ""),
        (dc, "motor_stall_torque_nm", 0.1, "at the output shaft, at your supply's voltage"),
        (dc, "motor_free_speed_rpm", 1500, "likewise"),
        (dc, "motor_inertia_kg_m2", 0, "the rotor's, times the gear ratio squared"),
    )
    return (
        "\n# `upright auto` measures the dynamics, as do `upright calibrate` and then `upright identify`.\n"
        "# To estimate them from a ruler, a scale and a datasheet, uncomment these and put in your own numbers.\n"
        "[measures]\n"
        + "".join(f"# {_line(key, value, comment)}" for needed, key, value, comment in examples if needed)
    )
