"""The flaws that only some rigs have. All are fitted at once, and each is kept only if the logs show it."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from upright.identify.full.shooting import ShootingEstimate, ShootingProblem, find_starts, misfit, solve
from upright.identify.full.uncertainty import standard_errors
from upright.sim.equations import FLAWLESS, Model
from upright.sim.rig import DC_ONLY
from upright.sim.sensors import GAP_KEYS, MAGNET_KEYS, magnet_error

SHOWN = 3  # standard errors from a rig without the flaw
WIDE_SWING_RAD = math.radians(100)  # from hanging; a narrower swing says too little about the sensor's error at the top
# A current limit has no effect until it is reached, so its search starts from a limit that surely is.
FIRST_LIMIT, FIRST_LIMIT_GAIN = 0.6, 1.15  # and from a gain that is this much higher, as a limit hides some of it
LIMIT_IMPROVEMENT = 0.15  # in the `misfit` of a segment; a limit that improves it by less is not kept
HIGHEST_LIMIT = 1.5  # a higher one is reached only for an instant, when the motor reverses at speed

Values = Mapping[str, float]


class Flaw(NamedTuple):
    keys: tuple[str, ...]
    size: Callable[[Values], float]
    least: float  # a smaller size can come from what the equations lack, such as backlash or a tilted base


def largest_magnet_error(values: Values) -> float:
    model = Model._make([values.get(key, 0.0) for key in Model._fields])
    angles = np.linspace(-math.pi, math.pi, 73)
    return float(np.abs(magnet_error(model, np.sin(angles), np.cos(angles))).max())


def _by_value(key: str, least: float) -> Flaw:
    return Flaw((key,), lambda values: abs(values[key]), least)


# In a fit, the first is the whole pure delay from a command to the position, and the second is the skew.
DELAY, SKEW = _by_value("drive_delay_s", 0.004), _by_value("angle_delay_s", 0.003)
MAGNET = Flaw(MAGNET_KEYS, largest_magnet_error, math.radians(0.5))
GAP = Flaw(GAP_KEYS, lambda values: values["angle_gap"], math.radians(4))
AIR_DRAG = _by_value("pole_drag", 0.002)
COASTING = _by_value("drive_coasting", 0.3)
ONE_SIDED_BAND = Flaw(
    ("drive_dead_band_skew",), lambda values: abs(values["drive_dead_band_skew"]) * values["drive_dead_band"], 0.005
)
LIMIT_KEY = "drive_current_limit"


def flaws_to_try(problem: ShootingProblem, estimate: ShootingEstimate) -> list[Flaw]:
    """Those that these logs could show."""
    if "pole_coupling" not in problem.free:
        return [AIR_DRAG]
    flaws = [AIR_DRAG, DELAY, SKEW, COASTING, ONE_SIDED_BAND]
    if np.cos(problem.measured[:, 1]).max() > -math.cos(WIDE_SWING_RAD) > np.cos(problem.measured[:, 1]).min():
        flaws += [MAGNET, GAP] if estimate["angle_gap"] else [MAGNET]
    return [flaw for flaw in flaws if problem.rig.drive == "dc" or flaw.keys[0] not in DC_ONLY]


def fit_flaws(problem: ShootingProblem, estimate: ShootingEstimate) -> tuple[ShootingEstimate, list[str], list[str]]:
    """The estimate with the flaws that the logs show, the keys of those, and the keys of those that were not found.

    A flaw that an earlier fit found stays, unless the logs contradict it. The angle's scale is free during the search,
    so that wrong counts do not pass for a magnet's error.
    """
    flaws = flaws_to_try(problem, estimate)
    tried = [key for flaw in flaws for key in flaw.keys]
    wider = replace(problem, free=(*problem.free, *tried, *(["angle_scale"] if MAGNET in flaws else [])))
    found = solve(wider, estimate)
    shown: list[str] = []
    absent: list[str] = []
    if "drive_gain" in problem.free:
        wider, found = _with_any_limit(wider, found)
        (shown if LIMIT_KEY in wider.free else absent).append(LIMIT_KEY)

    errors, _ = standard_errors(wider, found, scatter_only=True)
    values = {key: found[key] for key in Model._fields if key in errors}
    values["angle_delay_s"] = found["angle_delay_s"] + problem.segments.skew_s
    for flaw in flaws:
        significance = max(abs(values[key]) / errors[key] for key in flaw.keys if key != "angle_gap_centre")
        is_shown = significance > SHOWN and flaw.size(values) > flaw.least
        was_known = any(estimate[key] for key in flaw.keys) and flaw.keys[0] in problem.rig.uncertainty
        still_fits = all(abs(found[key] - estimate[key]) < SHOWN * errors[key] for key in flaw.keys)
        is_shifted = flaw is SKEW and problem.segments.skew_s
        (shown if is_shown or is_shifted or (was_known and still_fits) else absent).extend(flaw.keys)
    flawless = {key: FLAWLESS[key] for key in absent} | {"angle_scale": 1.0}
    if GAP not in flaws:  # a gap that only the rough fit has seen is not believed
        flawless |= {key: problem.rig.dynamics.flaws.get(key, 0.0) if problem.rig.dynamics else 0.0 for key in GAP_KEYS}
    if "drive_delay_s" in absent:  # the lag stands in for a short delay
        flawless["drive_lag_s"] = found["drive_lag_s"] + found["drive_delay_s"]
    return found.with_values(flawless), shown, absent


def _with_any_limit(problem: ShootingProblem, estimate: ShootingEstimate) -> tuple[ShootingProblem, ShootingEstimate]:
    """The better of the fits with and without a current limit."""
    limited = replace(problem, free=(*problem.free, LIMIT_KEY))
    if math.isfinite(estimate[LIMIT_KEY]):  # from an earlier fit; logs that never reach it cannot contradict it
        return limited, solve(limited, estimate)
    stronger = {key: FIRST_LIMIT_GAIN * estimate[key] for key in ("drive_gain", "drive_damping")}
    found = solve(limited, find_starts(limited, estimate.with_values(stronger | {LIMIT_KEY: FIRST_LIMIT})))
    improvement = (misfit(problem, estimate) - misfit(limited, found)) / len(problem.segments)
    if improvement > LIMIT_IMPROVEMENT and found[LIMIT_KEY] < HIGHEST_LIMIT:
        return limited, found
    return problem, estimate


def describe_flaws(values: Values, unit: str) -> list[str]:
    """A sentence for each flaw among these keys of a rig file."""
    sentences: dict[str, Callable[[float], str]] = {
        "drive_delay_s": lambda s: (
            f"A command takes {1000 * s:.0f} ms to reach the drive, or is logged that much too early."
        ),
        "position_delay_s": lambda s: f"The position is read {1000 * s:.0f} ms later than the angle.",
        "angle_delay_s": lambda s: f"The angle is read {1000 * s:.0f} ms later than the position.",
        "position_noise": lambda noise: f"The position has {noise:.2g} {unit} of noise and vibration, as RMS.",
        "angle_noise": lambda noise: f"The angle has {math.degrees(noise):.2g}° of noise and vibration, as RMS.",
        "angle_once_sin": lambda _: (
            f"The angle is wrong by up to {math.degrees(largest_magnet_error(values)):.1f}° in a way that repeats at "
            "each turn, as when a magnet is off its axis."
        ),
        "angle_gap": lambda gap: (
            f"The angle stands still for {math.degrees(gap):.0f}°, about "
            f"{180 - abs(math.degrees(math.remainder(values['angle_gap_centre'], math.tau))):.0f}° from hanging, as in "
            "a potentiometer's gap."
        ),
        "vibration_hz": lambda hz: (
            f"The {'pole' if values['vibration_gain'] < 0 else 'base or the drive'} flexes, and rings at {hz:.1f} Hz."
        ),
        LIMIT_KEY: lambda limit: (
            f"The drive's force stops growing at {limit:.0%} of its stall force, as with a current limit."
        ),
        "drive_coasting": lambda _: "The motor does not brake between its pulses, as with a bridge that coasts.",
        "drive_dead_band_skew": lambda skew: f"The dead band is wider {'forwards' if skew > 0 else 'backwards'}.",
        "pole_drag": lambda _: "Air drag slows the pole.",
    }
    return [sentence(values[key]) for key, sentence in sentences.items() if key in values]
