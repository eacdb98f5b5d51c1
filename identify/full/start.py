"""Where a fit starts: which coefficients are free, and a first estimate of them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict

import numpy as np

from upright.files.errors import BadInput
from upright.files.log.layout import Layout
from upright.files.log.schema import Log
from upright.identify.full.first_guess import first_guess, only_balances
from upright.identify.full.prediction import KEYS, SCALES, START_SIZE
from upright.identify.full.segments import cut, is_free_swing
from upright.identify.full.shooting import ShootingEstimate, ShootingProblem
from upright.identify.rough.sensor_flaws import noise_of
from upright.sim.equations import DELAY_KEYS, FLAWLESS
from upright.sim.rig import DC_ONLY, Rig
from upright.sim.sensors import GAP_KEYS, MAGNET_KEYS

POLE_KEYS = ("pole_gravity", "pole_damping", "pole_friction")
# The pulls of a tilt and of a cable, which are kept only where the logs show them.
PULLS = ("drive_bias", "drive_spring")
REGULARISED = (
    *("pole_damping", "pole_friction", "pole_drag", "drive_friction", "drive_dead_band", "drive_dead_band_skew"),
    *("drive_lag_s", "drive_coasting", *PULLS, *MAGNET_KEYS),
)
BEYOND_TRAVEL = 1.2  # a position of this many travels shows that the log does not count from the centre
# At the pole. Less noise does not matter, and a column with more is not a sensor's.
LEAST_NOISE_RAD, MOST_NOISE_RAD = 0.0005, 0.05


def free_keys(logs: Sequence[Log], rig: Rig) -> tuple[str, ...]:
    driven = [log for log in logs if not is_free_swing(log, rig)]
    if not driven:
        return POLE_KEYS
    fixed = {"angle_offset", *SCALES, *FLAWLESS}  # `upright.identify.full.flaws` frees the flaws
    if rig.drive == "stepper":
        fixed |= {"drive_gain", *DC_ONLY}
    if math.isinf(rig.travel) or any(np.abs(log.position).max() > BEYOND_TRAVEL * rig.travel for log in driven):
        fixed.add("drive_spring")  # there is no cable, or the position does not count from the centre
    return tuple(key for key in KEYS if key not in fixed)


def guess_from_each(
    logs: Sequence[Log], names: Sequence[str], rig: Rig, layout: Layout
) -> tuple[list[dict[str, float]], dict[int, str]]:
    """A guess from each log, which may be empty, and the suspected mistakes by the index of their log.

    Feedback biases the regression. So a mistake seen in a log of balancing is only a suspicion, for the fit to test.
    """
    guesses, suspicions = [], {}
    for index, (log, name) in enumerate(zip(logs, names, strict=True)):
        try:
            guesses.append(first_guess(log, rig, layout))
        except BadInput as error:
            if not only_balances(log):
                raise BadInput(f"Cannot fit {name}: {error}.") from None
            guesses.append({})
            suspicions[index] = f"Cannot fit {name}: the pole moves too little to be sure, but it seems that {error}."
    return guesses, suspicions


def first_estimate(
    logs: Sequence[Log], guesses: Sequence[dict[str, float]], rig: Rig, free: tuple[str, ...]
) -> tuple[ShootingProblem, ShootingEstimate] | None:
    """Start from the best source that there is: a log of the pole swinging, an earlier fit, or a log of balancing."""
    needed = "pole_gravity" if free == POLE_KEYS else "pole_coupling"
    usable = [(log, guess) for log, guess in zip(logs, guesses, strict=True) if needed in guess]
    sources = [guess for log, guess in usable if not only_balances(log)]
    if rig.dynamics and rig.uncertainty and free != POLE_KEYS:
        sources.append(asdict(rig.dynamics))
    sources += [guess for log, guess in usable if only_balances(log)]
    if not sources:
        return None
    guess = sources[0]
    values = dict.fromkeys(KEYS, 0.0) | dict.fromkeys((*SCALES, "pole_coupling"), 1.0)
    values |= {"drive_gain": rig.max_acceleration or 1.0} | {key: guess[key] for key in free if key in guess}
    values |= _first_flaws(guess, rig)
    skew_s = values["angle_delay_s"] - values["position_delay_s"]
    values |= {"drive_delay_s": values["drive_delay_s"] + values["position_delay_s"], "position_delay_s": 0.0}
    values["angle_delay_s"] = 0.0
    segments, noise = cut(logs, rig, values["pole_gravity"], skew_s), _noise(logs, rig, values["pole_coupling"])
    problem = ShootingProblem(segments, rig, free, _usual_sizes(values, rig), REGULARISED, noise)
    offsets = np.array([each.get("angle_offset", 0.0) for each in guesses])
    return problem, ShootingEstimate(np.array([values[key] for key in KEYS]), offsets, np.empty((0, START_SIZE)))


def _first_flaws(guess: Mapping[str, float], rig: Rig) -> dict[str, float]:
    """Those of an earlier fit, with the delays and any gap that the rough fit has found."""
    earlier = rig.dynamics.flaws if rig.dynamics and rig.uncertainty else {}
    rough = {key: guess[key] for key in GAP_KEYS if key in guess and key not in earlier}
    if any(guess.get(key) for key in DELAY_KEYS):
        rough |= {key: guess[key] for key in DELAY_KEYS}
    return FLAWLESS | earlier | rough


def _noise(logs: Sequence[Log], rig: Rig, pole_coupling: float) -> tuple[float, float]:
    """Of the position and of the angle, from the first log that swings. A controller's chatter would add to both."""
    log = min(logs, key=only_balances)
    position = noise_of(log.position, 1 / rig.position_counts_per_unit) if rig.drive == "dc" else 0.0
    angle = noise_of(log.angle, 1 / rig.angle_counts_per_rad)
    is_noise = [LEAST_NOISE_RAD < rad < MOST_NOISE_RAD for rad in (position * pole_coupling, angle)]
    return position * is_noise[0], angle * is_noise[1]


def _usual_sizes(guess: Mapping[str, float], rig: Rig) -> dict[str, float]:
    """How large each key is on a typical rig of this strength and period. It is the unit of its steps and prior."""
    gain, gravity = guess["drive_gain"], guess["pole_gravity"]
    return {
        "drive_gain": gain,
        "drive_damping": guess["drive_damping"] + math.sqrt(gravity),
        "drive_friction": 0.2 * gain,
        "drive_recoil": 1 / guess["pole_coupling"],
        "pole_gravity": gravity,
        "pole_coupling": guess["pole_coupling"],
        "pole_damping": 0.05 * math.sqrt(gravity),
        "pole_friction": 0.02 * gravity,
        "drive_dead_band": 0.2,
        "drive_lag_s": 0.03,
        "drive_bias": 0.1 * gain,
        "drive_spring": 0.1 * gain / min(rig.travel, math.tau),
        "angle_offset": 0.2,
        "drive_current_limit": 1.0,
        "drive_coasting": 3.0,  # a wide prior, since a bridge coasts either not at all or fully
        "drive_dead_band_skew": 1.0,
        "pole_drag": 0.03,
        **dict.fromkeys(DELAY_KEYS, 0.03),
        **dict.fromkeys(MAGNET_KEYS, 0.1),
        **dict.fromkeys(GAP_KEYS, 1.0),
        "position_scale": 1.0,
        "angle_scale": 1.0,
    }
