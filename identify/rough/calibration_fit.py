"""What calibration's test moves show so far: the pole's response, and dynamics that are good enough for the guard."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from upright.files.errors import Failed
from upright.files.log.schema import Log
from upright.identify.rough.delays import delay_keys, estimate_dead_time, estimate_skew, windows_of_known_rig
from upright.identify.rough.regression import PoleEstimate, estimate_drive, estimate_pole
from upright.identify.rough.sensor_flaws import find_gap, noise_of, without_gap
from upright.identify.rough.windows import Windows
from upright.sim.equations import clip
from upright.sim.rig import Dynamics, Rig

CERTAIN = 5  # standard errors, for an estimate that decides how the motor is driven
FARTHEST_ZERO_RAD = 0.5  # from the mean angle; if gravity seems to point farther away, the pole was not hanging
LEAST_GRAVITY = 5.0  # ω², of a rod of 3 m
DEAD_BANDS_TRIED = 20
WIDEST_DEAD_BAND = 0.8  # the widest that a rig file allows
RECOIL_TRUSTED = 0.8  # feedback that assumes too heavy a pole pumps it, while too light a one only calms it
MOST_STICKING_RAD = 0.1  # a bearing that holds the pole farther off would leave it no swing
ASSUMED_LAG_S = 0.01  # the regression cannot measure the lag, and this is a typical drive's

POLE_NOT_FOLLOWING = (
    "The pole's angle has no steady relation to the position during the test moves. Something may touch the pole, "
    "a sensor may be noisy or slip on its shaft, a belt may be slack, or a stepper may lose steps: "
    "`upright monitor` shows both sensors."
)
DRIVE_NOT_FOLLOWING = (
    "The position has no steady relation to the commands during the test moves. The drive may have a long "
    "delay, cogging, uneven friction or an unsteady supply, or something may push the rig."
)


class Aligned(NamedTuple):
    """Windows without the sensors' skew and gap, and what was measured of those."""

    windows: Windows
    skew_s: float
    gap: dict[str, float]


class PoleResponse(NamedTuple):
    windows: Windows
    pole: PoleEstimate
    skew_s: float


def about_hanging(log: Log) -> Log:
    """The log of a hanging pole, from any zero, with its mean angle taken as straight down."""
    return replace(log, angle=log.angle - log.angle.mean() + math.pi)


def timing_keys(rig: Rig, dead_time_s: float, skew_s: float) -> dict[str, float]:
    """The rig file's lag and delays. The pure delay is what the assumed lag leaves of the dead time."""
    lag_s = ASSUMED_LAG_S if rig.drive == "dc" else 0.0
    return {"drive_lag_s": lag_s} | delay_keys(dead_time_s - lag_s, skew_s)


def aligned_windows(log: Log, rig: Rig, direction: float = 0.0) -> Aligned | None:
    """The flaws that are undone are the rig file's if that has dynamics, and are else measured."""
    if (data := windows_of_known_rig(log, rig)) is None:
        return None
    if rig.dynamics:
        return Aligned(data, 0.0, {})
    skew_s = estimate_skew(data, rig, direction)
    data = data.shifted(skew_s=skew_s)
    gap = find_gap(data, rig.kind == "rotary", 1 / rig.angle_counts_per_rad)
    return Aligned(without_gap(data, gap), skew_s, gap)


def pole_response(log: Log, rig: Rig) -> PoleResponse | None:
    """How a hanging pole responds to the position, in any signs and from any zero.

    None while the sign of the coupling is still uncertain.
    """
    if not len(log.time):
        return None
    if (aligned := aligned_windows(about_hanging(log), rig)) is None:
        return None
    data, skew_s, _ = aligned
    pole = estimate_pole(data, rig.kind == "rotary")
    has_swung = pole.gravity > LEAST_GRAVITY  # one that its bearing holds shows hardly any gravity
    if has_swung and abs(pole.coupling) > CERTAIN * pole.coupling_error and abs(pole.zero) < FARTHEST_ZERO_RAD:
        return PoleResponse(data, pole, skew_s)
    return None


def rough_dynamics(log: Log, rig: Rig, breakaway: float) -> Dynamics:
    """From moves in the signs of the equations. `breakaway` is a command that is known to move the rig."""
    if (aligned := aligned_windows(log, rig, direction=1)) is None:
        raise Failed(POLE_NOT_FOLLOWING)
    data, skew_s, gap = aligned
    pole = estimate_pole(data, rig.kind == "rotary")
    if pole.coupling < CERTAIN * pole.coupling_error:
        raise Failed(POLE_NOT_FOLLOWING)
    dead_bands = np.linspace(0, min(breakaway, WIDEST_DEAD_BAND), DEAD_BANDS_TRIED).tolist()
    dead_time_s = estimate_dead_time(data, rig, pole, breakaway / 2, direction=1)
    drive = estimate_drive(data.shifted(dead_time_s=dead_time_s), rig, pole, dead_bands, gentle=True)
    if drive.gain < CERTAIN * drive.gain_error:
        raise Failed(DRIVE_NOT_FOLLOWING)
    return Dynamics(
        pole_gravity=pole.gravity,
        pole_coupling=pole.coupling,
        drive_gain=drive.gain,
        drive_damping=max(drive.damping, 0.0),
        drive_friction=max(drive.friction, 0.0),
        drive_recoil=RECOIL_TRUSTED * max(drive.recoil, 0.0),
        drive_dead_band=drive.dead_band,
        pole_friction=clip(pole.friction, 0.0, MOST_STICKING_RAD * pole.gravity),
        angle_noise=noise_of(log.angle, 1 / rig.angle_counts_per_rad),
        **timing_keys(rig, dead_time_s, skew_s),
        **gap,
    )
