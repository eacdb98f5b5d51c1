"""Mistakes in a log's units, zero and signs, as the rough fit shows them, each with the option that corrects it.

Each message is a clause about the log, which follows "Cannot fit NAME: ".
"""

import math
from collections.abc import Mapping

import numpy as np

from upright.files.errors import BadInput
from upright.files.log.layout import Layout
from upright.files.log.schema import Log
from upright.identify.diagnosis.counts import (
    angle_counts_advice,
    find_angle_scale,
    pivot_reach,
    position_counts_advice,
)
from upright.identify.rough.regression import MOST_UNEXPLAINED, DriveEstimate, PoleEstimate
from upright.identify.rough.windows import LONGEST_STEP_S, Windows
from upright.sim.rig import Rig

DEGREES_PER_RAD = 180 / math.pi
# A scale within this share of another unit's is taken to be that unit. The position's is measured less well.
ANGLE_UNIT_TOLERANCE, POSITION_UNIT_TOLERANCE = 0.05, 0.15
POTENTIOMETER_SCALES = (1.02, 1.13)  # of a track that spans 320° to 353°, and is read as a whole turn
POLE_GRAVITIES = (1, 2000)  # the range of ω² in a rig file
LARGEST_OFFSET_RAD = 0.2  # the largest `angle_offset` in a rig file
# Metres of the pivot's movement for one unit of position: any likely arm, or 1 within the rough fit's accuracy.
PIVOT_REACHES = {"rotary": (0.02, 2.0), "cart": (0.6, 1.6)}
STEPPER_GAIN_TOLERANCE = 0.1  # a stepper's gain is set by the board, so only the fit's own error is allowed for


def check_time_step(log: Log) -> None:
    step_s = float(np.median(np.diff(log.time)))
    if step_s > LONGEST_STEP_S:
        raise BadInput(
            f"its rows are {step_s:.3g} s apart: if its time is not in seconds give --time-unit, "
            "and otherwise record at 20 Hz or more"
        )


def check_angle_unit(data: Windows, rig: Rig) -> None:
    scale = find_angle_scale(data, rig.kind == "rotary", likely=list(_angle_units(rig).values()))
    if scale != 1:
        raise BadInput(explain_angle_scale(rig, scale))


def check_period(pole: PoleEstimate) -> None:
    lowest, highest = POLE_GRAVITIES
    if not lowest <= pole.gravity <= highest:
        raise BadInput(
            f"its pole seems to swing once in {math.tau / math.sqrt(pole.gravity):.3g} s: "
            "check --time-unit, and that --time and --angle name the right columns"
        )


def check_position_unit(pole: PoleEstimate, rig: Rig) -> None:
    reach = pivot_reach(pole.gravity, pole.coupling)
    shortest, longest = PIVOT_REACHES[rig.kind]
    if shortest < reach < longest:
        return
    if rig.kind == "rotary":
        options = "--position-unit deg or counts" if reach < 1 else "--angle-unit deg, or --position-unit turns"
        raise BadInput(
            f"the pole responds as if the arm were {reach:.2g} m long: give {options}, or check the rig file's counts"
        )
    if abs(reach / DEGREES_PER_RAD - 1) < ANGLE_UNIT_TOLERANCE:  # in small swings, an angle in degrees shows only here
        raise BadInput(explain_angle_scale(rig, reach))
    raise BadInput(explain_position_scale(rig, 1 / reach))


def check_zero_and_signs(pole: PoleEstimate, drive: DriveEstimate | None, layout: Layout) -> None:
    """Name both mistakes at once. The signs are checked only if the log shows the `drive`."""
    mistakes = [_wrong_zero(pole, layout), _wrong_sign(pole, drive, layout) if drive else ""]
    if any(mistakes):
        raise BadInput("; and ".join(filter(None, mistakes)))


def check_stepper_gain(drive: DriveEstimate, rig: Rig) -> None:
    assert rig.max_acceleration
    fits_well = drive.unexplained < MOST_UNEXPLAINED / 2
    if fits_well and abs(drive.gain / rig.max_acceleration - 1) > STEPPER_GAIN_TOLERANCE:
        raise BadInput(
            f"a full command gives {drive.gain:.3g} {rig.unit}/s² in it, and `max_acceleration` is "
            f"{rig.max_acceleration:g}: use the rig file that it was recorded with, or check --command-scale "
            "and --position-unit"
        )


def explain_angle_scale(rig: Rig, scale: float) -> str:
    """`scale` is what the angle reads for one true radian."""
    if unit := _matching_unit(scale, _angle_units(rig), ANGLE_UNIT_TOLERANCE):
        return f"its angle is not in radians: give --angle-unit {unit}"
    advice = f"{angle_counts_advice(rig, scale)}; correct it and record again, or check --angle-unit"
    if POTENTIOMETER_SCALES[0] < scale < POTENTIOMETER_SCALES[1]:
        advice += (
            ". A potentiometer also reads like this if the pole never swung right through its gap: "
            "turn it so that the gap is met with the pole about level"
        )
    return advice


def explain_position_scale(rig: Rig, scale: float) -> str:
    """`scale` is what the position reads for one true metre or radian."""
    units = {"mm": 1000, "cm": 100} if rig.kind == "cart" else _angle_units(rig)
    if unit := _matching_unit(scale, units | {"counts": rig.position_counts_per_unit}, POSITION_UNIT_TOLERANCE):
        return f"its position is not in {rig.unit}: give --position-unit {unit}"
    return f"{position_counts_advice(rig, scale)}; correct it and record again, or check --position-unit"


def _angle_units(rig: Rig) -> dict[str, float]:
    """How many of each unit make one radian."""
    return {"deg": DEGREES_PER_RAD, "turns": 1 / math.tau, "counts": rig.angle_counts_per_rad}


def _matching_unit(scale: float, units: Mapping[str, float], tolerance: float) -> str | None:
    return next((unit for unit, its_scale in units.items() if abs(scale / its_scale - 1) < tolerance), None)


def _wrong_zero(pole: PoleEstimate, layout: Layout) -> str:
    if abs(pole.zero) <= LARGEST_OFFSET_RAD:
        return ""
    if abs(pole.zero) >= math.pi - LARGEST_OFFSET_RAD and layout.angle_zero in ("up", "down"):
        where, option = ("hanging", "down") if layout.angle_zero == "up" else ("upright", "up")
        return f"its angle is 0 with the pole {where}: give --angle-zero {option}"
    return (
        f"its angle's zero is {abs(math.degrees(pole.zero)):.0f}° off: give --angle-zero with what the column "
        "reads when the pole is upright, or check --angle-unit"
    )


def _wrong_sign(pole: PoleEstimate, drive: DriveEstimate, layout: Layout) -> str:
    """Reversing all three columns gives the same rig in a mirror, so flipping one column is always enough."""
    if pole.coupling < 0:
        column = "position" if drive.gain < 0 else "angle"
    elif drive.gain < 0:
        column = "command"
    else:
        return ""
    action = "leave out" if column in layout.flip else "give"
    return f"its {column} counts the wrong way for the other two columns: {action} --flip {column}"
