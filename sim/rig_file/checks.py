"""From the tables of a rig file to a `Rig`. An unknown key or an impossible value is an error that names it."""

import math
from collections.abc import Mapping
from dataclasses import MISSING
from typing import Any

from upright.files.errors import BadInput
from upright.files.validation import checked_field, checked_number, declared_fields, suggestion
from upright.sim.equations import GRAVITY
from upright.sim.rig import MAX_DEAD_BAND, Dynamics, Rig
from upright.sim.rig_file.measures import Measures, coefficients

TABLES = ("dynamics", "uncertainty", "measures")
PLACES = {Rig: "above the first [table]", Dynamics: "in [dynamics]", Measures: "in [measures]"}  # of each class's keys
MAX_CART_TRAVEL_M = 10  # a larger number is probably in centimetres or millimetres
MAX_ARM_TRAVEL_RAD = 2 * math.tau  # a larger number is probably in degrees
MAX_STANDARD_ERROR = 1e6  # beyond the range of every coefficient
MAX_POLE_SHARE = 0.99  # κρ; the equations are singular at 1


def checked_rig(table: Mapping[str, Any], name: str, text: str) -> Rig:
    for key in TABLES:
        if not isinstance(table.get(key, {}), Mapping):
            raise BadInput(f"`{key}` must be a table, written [{key}].")
    top_keys = _checked_keys(Rig, {key: value for key, value in table.items() if key not in TABLES})
    _check_travel(top_keys["kind"], top_keys["travel"])
    _check_stepper_keys(top_keys)
    uncertainty = _checked_uncertainty(table.get("uncertainty", {}))
    dynamics, lacking = _checked_dynamics(table, top_keys)
    rig = Rig(**top_keys, dynamics=dynamics, lacking=lacking, uncertainty=uncertainty, name=name, text=text)
    if dynamics and rig.max_command < 1 and rig.most_push() <= dynamics.drive_friction + abs(dynamics.drive_bias):
        raise BadInput("`max_command` is within the drive's dead band and friction, so the drive could never move.")
    return rig


def _check_travel(kind: str, travel: float) -> None:
    if kind == "cart" and math.isinf(travel):
        raise BadInput("`travel` can be inf only for a rotary rig with a slip ring.")
    if kind == "cart" and travel > MAX_CART_TRAVEL_M:
        raise BadInput(f"`travel` is in metres, from the centre to an end stop, and cannot be {travel:g}.")
    if kind == "rotary" and MAX_ARM_TRAVEL_RAD < travel < math.inf:
        raise BadInput(f"`travel` is in radians, at most two turns or inf, and cannot be {travel:g}.")


def _check_stepper_keys(top_keys: Mapping[str, Any]) -> None:
    if top_keys["drive"] == "stepper":
        for key in ("max_speed", "max_acceleration"):
            if key not in top_keys:
                raise BadInput(f"a stepper needs `{key}`.")
        if top_keys.get("max_command", 1) < 1:
            raise BadInput("`max_command` is for a DC motor: to limit a stepper, lower `max_acceleration`.")
    elif "max_acceleration" in top_keys:
        raise BadInput("`max_acceleration` is for a stepper, and this rig's drive is dc.")


def _checked_uncertainty(table: Mapping[str, Any]) -> dict[str, float]:
    known, errors = declared_fields(Dynamics), {}
    for key, value in table.items():
        if key not in known:
            raise BadInput(f"unknown key `{key}` in [uncertainty]{suggestion(key, known)}.")
        errors[key] = checked_number(f"`uncertainty.{key}`", value, 0, MAX_STANDARD_ERROR)
    return errors


def _checked_dynamics(table: Mapping[str, Any], top_keys: Mapping[str, Any]) -> tuple[Dynamics | None, tuple[str, ...]]:
    """The dynamics, if they are complete, and the keys that they lack. `[dynamics]` overrides `[measures]`."""
    kind, drive = top_keys["kind"], top_keys["drive"]
    values = dict(table.get("dynamics", {}))
    if table.get("measures"):
        measures = Measures(**_checked_keys(Measures, table["measures"]))
        values = coefficients(measures, kind, drive) | values
    if not values:
        return None, ()
    if drive == "stepper":
        values["drive_gain"] = top_keys["max_acceleration"]
    if kind == "cart" and isinstance(values.get("pole_gravity"), int | float):
        values.setdefault("pole_coupling", values["pole_gravity"] / GRAVITY)

    # A fit to a free swing lacks these keys. Placeholders let its other keys be checked.
    lacking = tuple(key for key in ("drive_gain", "pole_coupling") if key not in values)
    dynamics = Dynamics(**_checked_keys(Dynamics, dict.fromkeys(lacking, 1.0) | values))
    if lacking:
        return None, lacking
    if dynamics.vibration_gain and dynamics.vibration_hz * math.tau <= math.sqrt(dynamics.pole_gravity):
        raise BadInput("`vibration_gain` needs a `vibration_hz` above the frequency at which the pole swings.")
    if drive == "dc":
        _check_dc_drive(dynamics)
    return dynamics, ()


def _check_dc_drive(dynamics: Dynamics) -> None:
    if dynamics.drive_recoil * dynamics.pole_coupling >= MAX_POLE_SHARE:
        raise BadInput("`drive_recoil` times `pole_coupling` must be below 1, as it is for any real masses.")
    if dynamics.drive_friction >= dynamics.drive_gain:
        raise BadInput("`drive_friction` is not below `drive_gain`, so the drive could never move.")
    if dynamics.drive_friction >= dynamics.drive_current_limit * dynamics.drive_gain:
        raise BadInput(
            "`drive_current_limit` leaves no more force than `drive_friction`, so the drive could never move."
        )
    if dynamics.drive_dead_band * (1 + abs(dynamics.drive_dead_band_skew)) > MAX_DEAD_BAND:
        raise BadInput(f"`drive_dead_band_skew` makes the dead band wider than {MAX_DEAD_BAND} in one direction.")
    if abs(dynamics.drive_bias) >= dynamics.drive_gain:
        raise BadInput("`drive_bias` pulls at least as hard as `drive_gain`, so the drive could never hold against it.")


def _checked_keys(cls: type, table: Mapping[str, Any]) -> dict[str, Any]:
    """The table's values, each checked against what the dataclass `cls` declares for it."""
    specs, values = declared_fields(cls), {}
    for key, value in table.items():
        if key not in specs:
            for owner, place in PLACES.items():
                if key in declared_fields(owner):
                    raise BadInput(f"`{key}` belongs {place}.")
            raise BadInput(f"unknown key `{key}`{suggestion(key, [*specs, *TABLES])}.")
        if value == "inf":  # as `rig_to_table` writes it
            value = math.inf
        elif isinstance(value, str):
            value = value.strip().lower()
        values[key] = checked_field(f"`{key}`", value, specs[key])
    if missing := [f"`{key}`" for key, spec in specs.items() if spec.default is MISSING and key not in values]:
        raise BadInput(f"{', '.join(missing)} {'is' if len(missing) == 1 else 'are'} missing.")
    return values
