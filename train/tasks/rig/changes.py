"""The changes that an owner could make to a rig, one at a time, for experiments on what holds it back."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from upright.sim.equations import DELAY_KEYS, FLAWLESS
from upright.sim.rig import MAIN_COEFFICIENTS, MAX_RATE_HZ, Rig
from upright.sim.sensors import GAP_KEYS, MAGNET_KEYS
from upright.sim.vibration import VIBRATION_KEYS
from upright.train.tasks.rig.randomise import STANDARD_ERRORS
from upright.train.tasks.rig.scales import MAX_REACH, scales_of

# A change is tried only if the rig is within reach of the limit that it lifts. Each is in natural units.
LONG_DELAY_RAD, LONG_TICK_RAD = 0.1, 0.1
COARSE_COUNT_RAD = 0.005
LOW_STRENGTH_G, LOW_SPEED = 1.5, 1.5
STIFF_BEARING = 0.015  # the lean that it holds, with its damping over ω
STIFF_DRIVE = 0.15  # of a full command
HEAVY_POLE = 0.3  # κρ, the pole's share of the inertia that the drive moves; a QUBE-Servo's is 0.32
ROUGH_FIT = 0.15  # the spread of a main coefficient, as a share of it

FINE_COUNTS_PER_TURN = 4096


class Change(NamedTuple):
    cause: str  # what holds the rig back, if this change makes it work
    remedy: str  # a phrase that follows "with"
    rig: Rig


def possible_changes(rig: Rig) -> list[Change]:
    return [*_of_timing_and_sensors(rig), *_of_the_drive(rig), *_of_the_mechanics(rig)]


def _with_dynamics(rig: Rig, **values: float) -> Rig:
    """The errors of the keys that change are scaled with them."""
    assert rig.dynamics
    scaled = {key: values[key] / old for key in values if (old := getattr(rig.dynamics, key)) and math.isfinite(old)}
    uncertainty = {key: error * scaled.get(key, 1.0) for key, error in rig.uncertainty.items()}
    return replace(rig, dynamics=replace(rig.dynamics, **values), uncertainty=uncertainty)


def _of_timing_and_sensors(rig: Rig) -> Iterator[Change]:
    model, omega = rig.model(), scales_of(rig).omega
    if omega * (delay_s := rig.delay_s + model.drive_lag_s) > LONG_DELAY_RAD:
        prompt = _with_dynamics(rig, **dict.fromkeys((*DELAY_KEYS, "drive_lag_s"), 0.0))
        yield Change(f"the delay of {1000 * delay_s:.0f} ms in the drive and the sensors", "no such delay", prompt)
    if omega * rig.period_s > LONG_TICK_RAD and 2 * rig.rate_hz <= MAX_RATE_HZ:
        yield Change("the slow loop", f"`rate_hz` at {2 * rig.rate_hz:g}", replace(rig, rate_hz=2 * rig.rate_hz))
    errors = {key: FLAWLESS[key] for key in ("angle_noise", "position_noise", *GAP_KEYS, *MAGNET_KEYS)}
    if any(getattr(model, key) for key in errors) or 1 / rig.angle_counts_per_rad > COARSE_COUNT_RAD:
        counts = max(rig.angle_counts_per_turn, FINE_COUNTS_PER_TURN)
        clean = replace(_with_dynamics(rig, **errors), angle_counts_per_turn=counts)
        yield Change("the sensors' noise and errors", f"clean encoders, of {counts:g} counts a turn on the pole", clean)
    spreads = [STANDARD_ERRORS * rig.uncertainty.get(key, 0.0) / getattr(model, key) for key in MAIN_COEFFICIENTS]
    if max(spreads) > ROUGH_FIT:
        exact = replace(rig, uncertainty=dict.fromkeys(rig.uncertainty, 0.0))
        yield Change("the uncertain fit", "an exact fit, towards which more of `upright calibrate` helps", exact)


def _of_the_drive(rig: Rig) -> Iterator[Change]:
    model, scales = rig.model(), scales_of(rig)
    if rig.max_command < 1:
        yield Change("the limit on the command", "`max_command` at 1", replace(rig, max_command=1.0))
    if scales.strength < LOW_STRENGTH_G:
        if rig.max_acceleration:
            stronger = replace(rig, max_acceleration=2 * rig.max_acceleration)
            yield Change("the weak drive", f"`max_acceleration` at {stronger.max_acceleration:g}", stronger)
        else:
            stronger = _with_dynamics(rig, drive_gain=2 * model.drive_gain)
            yield Change("the weak drive", "twice the force, as from twice the voltage", stronger)
    if scales.top_speed / scales.speed < LOW_SPEED:
        max_speed = rig.max_speed and 2 * rig.max_speed
        faster = _with_dynamics(rig, drive_damping=model.drive_damping / 2)
        faster = replace(faster, max_speed=max_speed, max_counts_per_s=2 * rig.max_counts_per_s)
        yield Change(f"the drive's top speed of {scales.top_speed:.2g} {rig.unit}/s", "twice that speed", faster)
    if scales.breakaway > STIFF_DRIVE:
        free = _with_dynamics(rig, drive_friction=model.drive_friction / 4, drive_dead_band=model.drive_dead_band / 4)
        yield Change("the drive's friction and dead band", "a quarter of each", free)


def _of_the_mechanics(rig: Rig) -> Iterator[Change]:
    model, scales = rig.model(), scales_of(rig)
    if scales.reach < MAX_REACH * scales.length:
        yield Change(
            "the short travel", f"`travel` at {2 * rig.travel:g} {rig.unit}", replace(rig, travel=2 * rig.travel)
        )
    if model.pole_friction / model.pole_gravity + model.pole_damping / scales.omega > STIFF_BEARING:
        free = _with_dynamics(rig, pole_friction=model.pole_friction / 10, pole_damping=model.pole_damping / 10)
        yield Change("the pole's stiff bearing", "a tenth of its friction", free)
    if model.vibration_gain:
        rigid = _with_dynamics(rig, **dict.fromkeys(VIBRATION_KEYS, 0.0))
        yield Change(f"the flexing at {model.vibration_hz:.1f} Hz", "a stiff pole and base", rigid)
    if model.drive_recoil * model.pole_coupling > HEAVY_POLE:
        base = "cart" if rig.kind == "cart" else "arm"
        lighter = _with_dynamics(rig, drive_recoil=model.drive_recoil / 3)
        yield Change(f"the pole's weight against the {base}", "a pole of a third of the mass", lighter)
