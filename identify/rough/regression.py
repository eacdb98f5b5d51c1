"""The coefficients of the pole's and the drive's equation, by linear regression.

The equations are linear in their coefficients. They stay linear when averaged over a smooth window, and the noise
from differencing an encoder twice then cancels. The estimate is rough, but it needs no initial guess and has no local
minimum, whatever the units and signs of the log.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from upright.identify.rough.derivatives import derivative, second_derivative
from upright.identify.rough.windows import STRIDE, Windows
from upright.sim.arrays import Array
from upright.sim.equations import past_dead_band
from upright.sim.rig import Rig

MOST_UNEXPLAINED = 0.35  # a regression that leaves a larger share unexplained proves nothing
RECOIL_PASSES = 2  # of the drive's regression, each with the κ of the one before
STICKING_ERROR = 0.3  # of the pole's friction: what a bearing that sticks leaves, which can pass for a centrifugal term
NEAR_MAX_SPEED = 0.05  # within this share of its top speed, a stepper may not follow its command

# Robust least squares, by iterative reweighting with Cauchy's weights.
REWEIGHTINGS = 6
USUAL_QUANTILE = 0.7  # of the squared residuals; up to 30% of the windows can be outliers without moving it
OUTLIER_FACTOR = 10  # a window whose squared residual is this many times the usual one gets half the weight
CHANGE_WEIGHT = 5.0  # a change across a window then counts about twice as much as its mean
RIDGE = 1e-12  # keeps the normal equations solvable when a term is zero throughout
TINY = 1e-100  # avoids a division by zero


@dataclass(frozen=True)
class PoleEstimate:
    """Each `_error` is one standard error."""

    gravity: float  # ω²
    gravity_error: float
    coupling: float  # ρ
    coupling_error: float
    centrifugal: float  # the coefficient of q̇²·sinθ·cosθ, which is 1 if an arm's position is in true radians
    centrifugal_error: float
    damping: float  # d
    friction: float  # f
    zero: float  # what the angle reads upright
    unexplained: float  # the residual's share of the acceleration, both as RMS


@dataclass(frozen=True)
class DriveEstimate:
    """Not held to the ranges of the rig file: noise can make a small coefficient negative."""

    gain: float  # G
    gain_error: float
    unexplained: float
    dead_band: float = 0.0
    damping: float = 0.0  # b
    friction: float = 0.0  # c
    recoil: float = 0.0  # κ


@dataclass(frozen=True)
class LinearFit:
    values: Array  # one for each term
    errors: Array
    unexplained: float


def estimate_pole(data: Windows, rotary: bool, scale: float = 1.0) -> PoleEstimate:
    """Fit the pole's equation, with the angle multiplied by `scale`. It needs neither the command nor the zero.

    The true angle is θ − zero, and sin(θ − zero) is linear in sinθ and cosθ. So each term that depends on the angle
    is fitted as a pair, and gravity's pair gives the zero.
    """
    angle = scale * data.angle
    sin, cos = np.sin(angle[:, 1:-1]), np.cos(angle[:, 1:-1])
    acceleration, arm_speed_squared = data.acceleration, rotary * data.speed**2
    spin = derivative(angle, data.step_s)
    terms = [
        *(sin, cos),
        *(-acceleration * cos, acceleration * sin),
        -spin,
        *(arm_speed_squared * sin * cos, arm_speed_squared * (cos * cos - sin * sin)),
        -np.sign(spin),
    ]
    gravity, coupling, damping, centrifugal, friction = slice(0, 2), slice(2, 4), 4, slice(5, 7), 7  # in `terms`
    fit = _robust_least_squares(second_derivative(angle, data.step_s), terms)

    zero = -math.atan2(fit.values[1], fit.values[0])
    # These turn a pair back into one coefficient. The centrifugal term goes with twice the angle.
    single_angle = np.array([math.cos(zero), -math.sin(zero)])
    double_angle = np.array([math.cos(2 * zero), -2 * math.sin(2 * zero)])
    sticking, flinging = STICKING_ERROR * fit.values[friction], math.sqrt(np.mean(terms[centrifugal.start] ** 2))
    return PoleEstimate(
        gravity=math.hypot(*fit.values[gravity]),
        gravity_error=math.hypot(*(single_angle * fit.errors[gravity])),
        coupling=float(single_angle @ fit.values[coupling]),
        coupling_error=math.hypot(*(single_angle * fit.errors[coupling])),
        centrifugal=float(double_angle @ fit.values[centrifugal]),
        centrifugal_error=math.hypot(*(double_angle * fit.errors[centrifugal]), sticking / (flinging + TINY)),
        damping=float(fit.values[damping]),
        friction=float(fit.values[friction]),
        zero=zero,
        unexplained=fit.unexplained,
    )


def estimate_drive(
    data: Windows, rig: Rig, pole: PoleEstimate, dead_bands: Sequence[float], gentle: bool = False
) -> DriveEstimate:
    """Fit the drive's equation. A DC motor's dead band is not linear, so the best of `dead_bands` is taken.

    Under `gentle` commands, cogging and a slope can be as strong as the drive, so sudden changes count for more.
    """
    if rig.drive == "stepper":
        return _estimate_stepper(data, rig)
    speed, angle = data.speed, data.angle[:, 1:-1] - pole.zero
    sin, cos, spin = np.sin(angle), np.cos(angle), derivative(data.angle, data.step_s)
    rotary, coupling = rig.kind == "rotary", abs(pole.coupling)
    moving = np.abs(np.sign(speed))  # at rest, static friction takes an unknown share of the command
    # The pole's own equation replaces θ̈. The measured θ̈ mirrors q̈, and would draw the fit towards κρ = 1.
    torque = pole.gravity * sin + rotary * speed**2 * sin * cos
    side = math.copysign(1, pole.coupling)
    pull = side * (torque * cos - spin**2 * sin) + rotary * 2 * sin * cos * speed * spin / coupling
    others = [-speed, -np.sign(speed), -pull * moving, moving]
    swung_out = sin**2 * (coupling + rotary / coupling)  # times κ/(1 − κρ), the inertia that a leaning pole adds

    def with_dead_band(band: float, recoil: float = 0.0) -> DriveEstimate:
        """The equation is divided by 1 − κρ, which needs an earlier estimate of κ only while the pole leans far."""
        inertia = 1 + swung_out * recoil / (1 - recoil * coupling)
        terms = [moving * past_dead_band(data.command, band), *others]
        fit = _robust_least_squares(data.acceleration * inertia, terms, with_changes=gentle)
        least_inertia = 1 / (1 + max(fit.values[3], 0.0) * coupling)
        gain, damping, friction, recoil, _ = (least_inertia * fit.values).tolist()
        return DriveEstimate(gain, least_inertia * fit.errors[0], fit.unexplained, band, damping, friction, recoil)

    recoil = 0.0
    for _ in range(RECOIL_PASSES):
        recoil = max(with_dead_band(dead_bands[len(dead_bands) // 2], recoil).recoil, 0.0)
    return min((with_dead_band(band, recoil) for band in dead_bands), key=lambda drive: drive.unexplained)


def estimate_gain(data: Windows, rig: Rig, pole: PoleEstimate) -> tuple[float, float]:
    """The drive's gain and its standard error, from less data than `estimate_drive` needs.

    Damping, dead band, lag and recoil are taken from the rig file. Friction and a tilt are fitted, as they change.
    """
    if rig.drive == "stepper":
        stepper = _estimate_stepper(data, rig)
        return stepper.gain, stepper.gain_error
    model, speed = rig.model(), data.speed
    recoil = model.drive_recoil * model.pole_coupling / pole.coupling  # κρ does not depend on the encoders' counts
    drive = past_dead_band(data.command, model.drive_dead_band, model.drive_dead_band_skew)
    back_emf = model.drive_damping * speed * (1 - model.drive_coasting * (1 - np.abs(drive)))
    most = model.drive_current_limit * model.drive_gain
    drive = (np.clip(model.drive_gain * drive - back_emf, -most, most) + back_emf) / model.drive_gain
    force = data.acceleration + back_emf + recoil * _recoil_term(data, rig, pole)
    force += model.drive_lag_s * np.gradient(force, data.step_s, axis=1)
    moving = np.abs(np.sign(speed))  # at rest, static friction takes an unknown share of the command
    command, friction, tilt = moving * drive, -np.sign(speed), moving
    fit = _robust_least_squares(moving * force, [command, friction, tilt])
    return float(fit.values[0]), float(fit.errors[0])


def _estimate_stepper(data: Windows, rig: Rig) -> DriveEstimate:
    """Only the gain is fitted, without the windows in which the speed saturates, unless it does so in all."""
    share_of_max_speed = np.abs(data.speed) / (rig.max_speed or math.inf)
    saturated = np.abs(share_of_max_speed - 1).min(axis=1) < NEAR_MAX_SPEED
    used = saturated if saturated.all() else ~saturated
    fit = _robust_least_squares(data.acceleration[used], [data.command[used]])
    return DriveEstimate(float(fit.values[0]), float(fit.errors[0]), fit.unexplained)


def _recoil_term(data: Windows, rig: Rig, pole: PoleEstimate) -> Array:
    """All that κ multiplies in the drive's equation."""
    sin = np.sin(data.angle - pole.zero)
    term = second_derivative(sin, data.step_s)
    if rig.kind == "rotary":  # the leaning pole adds to the arm's inertia
        term += (sin[:, 1:-1] ** 2 * data.acceleration + derivative(sin**2, data.step_s) * data.speed) / pole.coupling
    return term


def _robust_least_squares(target: Array, terms: list[Array], with_changes: bool = False) -> LinearFit:
    """Least squares on the windows' means. Windows that fit badly, as after a push, get little weight.

    `with_changes` adds a row for the change across each window, from which a slow disturbance drops out.
    """
    taper = np.hanning(target.shape[1] + 2)[1:-1]
    tapers = np.array([taper, CHANGE_WEIGHT * taper * np.linspace(-1, 1, len(taper))] if with_changes else [taper]).T
    y = (target @ tapers).ravel()
    x = np.stack([(term @ tapers).ravel() for term in terms], axis=1)
    norms = np.linalg.norm(x, axis=0) + TINY
    x, weights = x / norms, np.ones(len(y))
    for _ in range(REWEIGHTINGS):
        inverse = np.linalg.inv(x.T * weights @ x + RIDGE * np.eye(len(terms)))
        values = inverse @ (x.T @ (weights * y))
        squares = (y - x @ values) ** 2
        weights = 1 / (1 + squares / (OUTLIER_FACTOR * np.quantile(squares, USUAL_QUANTILE) + TINY))
    variance = weights @ squares / weights.sum()
    overlap = target.shape[1] / STRIDE  # this many windows share each sample, so they are not independent
    errors = np.sqrt(overlap * variance * np.abs(np.diag(inverse)))
    unexplained = math.sqrt((weights @ squares + TINY) / (weights @ y**2 + TINY))
    return LinearFit(values / norms, errors / norms, unexplained)
