"""The rough fit of one log, as a starting point for the full fit."""

import numpy as np

from upright.files.log.layout import Layout
from upright.files.log.schema import Log
from upright.identify.diagnosis import log_mistakes
from upright.identify.full.segments import is_free_swing
from upright.identify.rough.delays import delay_keys, estimate_dead_time, estimate_skew
from upright.identify.rough.regression import MOST_UNEXPLAINED, estimate_drive, estimate_pole
from upright.identify.rough.sensor_flaws import find_gap, without_gap
from upright.identify.rough.windows import make_windows
from upright.sim.equations import clip
from upright.sim.rig import Rig

SIGNIFICANT = 4  # standard errors, for a finding that a log is refused for
LEAST_SWING_COUNTS = 5.5  # a pole that is balanced within a few counts gives a wrong regression with small errors
BALANCING_COS = 0.85  # a pole that stays within about 30° of upright is only being balanced
DEAD_BANDS = (0.0, 0.05, 0.1, 0.2, 0.3, 0.45)  # a coarse grid is enough, as the full fit refines it

# The rough fit's weaker coefficients are noisy, so the start is held to values that real rigs have.
MOST_POLE_DAMPING = 1
MOST_DRIVE_DAMPING = 500
FRICTION_SHARES = (0.002, 0.3)  # of the gain
MOST_RECOIL_SHARE = 0.8  # of κρ; the equations are singular at 1
STARTING_LAG_S = 0.003  # short, but above 0 so that a change in it changes the prediction


def only_balances(log: Log) -> bool:
    return bool(np.cos(log.angle).min() > BALANCING_COS)


def first_guess(log: Log, rig: Rig, layout: Layout) -> dict[str, float]:
    """Rough coefficients and the angle's offset. It is empty if this log alone shows too little.

    Raises BadInput for a mistake in the log's units, zero or signs.
    """
    log_mistakes.check_time_step(log)
    count_rad = np.diff(np.unique(log.angle)).min()
    if (data := make_windows(log, LEAST_SWING_COUNTS * count_rad)) is None:
        return {}
    rotary, swings = rig.kind == "rotary", not only_balances(log)  # feedback would make any shift seem to fit
    skew_s = estimate_skew(data, rig, direction=1) if swings else 0.0
    data = data.shifted(skew_s=skew_s)
    gap = find_gap(data, rotary, count_rad) if swings and not is_free_swing(log, rig) else {}
    data = without_gap(data, gap)
    log_mistakes.check_angle_unit(data, rig)
    pole = estimate_pole(data, rotary)
    if pole.unexplained > MOST_UNEXPLAINED:
        return {}
    log_mistakes.check_period(pole)
    guess = {
        "pole_gravity": pole.gravity,
        "pole_damping": clip(pole.damping, 0, MOST_POLE_DAMPING),
        "angle_offset": pole.zero,
    }
    if is_free_swing(log, rig):
        log_mistakes.check_zero_and_signs(pole, None, layout)
        return guess

    if abs(pole.coupling) < SIGNIFICANT * pole.coupling_error:
        return {}
    log_mistakes.check_position_unit(pole, rig)
    dead_time_s = estimate_dead_time(data, rig, pole, direction=1) if swings else 0.0
    drive = estimate_drive(data.shifted(dead_time_s=dead_time_s), rig, pole, DEAD_BANDS)
    is_driven = abs(drive.gain) > SIGNIFICANT * drive.gain_error and np.ptp(data.command) > 0
    log_mistakes.check_zero_and_signs(pole, drive if is_driven else None, layout)
    if not is_driven:
        return {}
    guess |= {"pole_coupling": pole.coupling} | gap | delay_keys(dead_time_s - STARTING_LAG_S, skew_s)
    if rig.drive == "stepper":
        log_mistakes.check_stepper_gain(drive, rig)
        return guess

    least_friction, most_friction = (share * drive.gain for share in FRICTION_SHARES)
    return guess | {
        "drive_gain": drive.gain,
        "drive_dead_band": drive.dead_band,
        "drive_damping": clip(drive.damping, 0, MOST_DRIVE_DAMPING),
        "drive_friction": clip(drive.friction, least_friction, most_friction),
        "drive_recoil": clip(drive.recoil, 0, MOST_RECOIL_SHARE / pole.coupling),
        "drive_lag_s": STARTING_LAG_S,
    }
