"""The equations of every rig, as plain functions. The simulated rig calls them, and training compiles them.

    (1 + s·sin²θ)·q̈ + κ·(θ̈·cosθ − θ̇²·sinθ) + 2s·sinθ·cosθ·q̇·θ̇ = G·u − b·q̇ − c·sign(q̇) + bias − spring·q
    θ̈ + ρ·q̈·cosθ − r·q̇²·sinθ·cosθ                              = ω²·sinθ − d·θ̇ − f·sign(θ̇) − a·θ̇·|θ̇|

A stepper is the case κ = s = b = c = 0, with a finite `max_speed`. docs/model.md explains every symbol.
"""

import math
from typing import NamedTuple

from upright.sim.arrays import Array

GRAVITY = 9.81
ROD_LENGTH_RATIO = 1.5  # a uniform rod is this much longer than the simple pendulum with the same period
SHORTEST_LAG_S = 1e-9  # stands for a lag of 0, to avoid a division by zero
# A substep is short against the fastest motion: its length times that motion's rate is at most MAX_STEP_RATE.
MAX_STEP_RATE = 0.6  # well inside the range where Runge-Kutta is stable
SPIN_RATE = 4  # times ω; a pole that falls from the top reaches 2ω, and the equations have terms in 2θ
DAMPING_RATE = 2  # times b, for accuracy in the drive's decay as well as stability


class Model(NamedTuple):
    """The coefficients, under their names in the rig file. All floats, so that a batch of them is one array."""

    drive_gain: float  # G
    drive_damping: float  # b
    drive_friction: float  # c
    drive_recoil: float  # κ
    pole_gravity: float  # ω²
    pole_coupling: float  # ρ
    pole_damping: float  # d
    pole_friction: float  # f
    drive_dead_band: float  # D
    drive_lag_s: float  # τ
    drive_bias: float
    drive_spring: float
    angle_offset: float  # the measured angle minus the true one
    # The flaws that only some rigs have. Each default is a rig without that flaw.
    drive_current_limit: float = math.inf  # the most force, as a share of G
    drive_coasting: float = 0.0  # 1 for a bridge that is open between its pulses
    drive_dead_band_skew: float = 0.0  # the dead band is D·(1 + skew) forwards, and D·(1 − skew) backwards
    pole_drag: float = 0.0  # a
    drive_delay_s: float = 0.0
    position_delay_s: float = 0.0
    angle_delay_s: float = 0.0
    position_noise: float = 0.0  # the standard deviation of a reading
    angle_noise: float = 0.0
    angle_once_sin: float = 0.0  # `upright.sim.sensors` explains this and the next five
    angle_once_cos: float = 0.0
    angle_twice_sin: float = 0.0
    angle_twice_cos: float = 0.0
    angle_gap: float = 0.0
    angle_gap_centre: float = 0.0
    vibration_hz: float = 0.0  # `upright.sim.vibration` explains this and the next two
    vibration_damping: float = 0.0
    vibration_gain: float = 0.0
    # These follow from the rig's kind and drive.
    rotary: float = 0.0  # r: 1 for an arm, 0 for a cart
    max_speed: float = math.inf  # a stepper's; inf for a DC motor


DELAY_KEYS = ("drive_delay_s", "position_delay_s", "angle_delay_s")
# Each flaw's key, with the value that it has on a rig without it.
FLAWLESS = {key: value for key, value in Model._field_defaults.items() if key not in ("rotary", "max_speed")}
BLANK_MODEL = (0.0,) * len(Model._fields)  # a pattern for compiled code, which must know a tuple's length


class PlantState(NamedTuple):
    position: float  # q: m or rad from the centre
    speed: float  # q̇
    angle: float  # θ: rad from upright, positive when the pole leans the way q grows
    spin: float  # θ̇, the pole's angular velocity
    drive: float  # u: the command, after the dead band and the lag


HANGING = PlantState(0.0, 0.0, math.pi, 0.0, 0.0)


def clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


def wrap(angle: float) -> float:
    """The same angle in [-π, π]."""
    return angle - math.tau * math.floor(angle / math.tau + 0.5)


def sin_cos(angle: float) -> tuple[float, float]:
    """Compiled code replaces this with a faster series: see `upright.sim.compiled`."""
    return math.sin(angle), math.cos(angle)


def past_dead_band[Commands: (float, Array)](command: Commands, band: float, skew: float = 0.0) -> Commands:
    """What the dead band leaves of a command, or of an array of them: 0 within the band, and 1 of a full command."""
    forwards, backwards = band * (1 + skew), band * (1 - skew)
    above = (command > forwards) * (command - forwards) / (1 - forwards)
    below = (command < -backwards) * (command + backwards) / (1 - backwards)
    return above + below


def widest_dead_band(model: Model) -> float:
    """The dead band in the direction in which it is wider."""
    return model.drive_dead_band * (1 + abs(model.drive_dead_band_skew))


def motor_force(model: Model, push: float, duty: float, speed: float) -> float:
    """What is left of the force `push`, which is G·u, with a current limit or a bridge that coasts. `duty` is |u|.

    Both act on the force and the back EMF together. `accelerations` subtracts the full back EMF, so it is added here.
    """
    back_emf, most = model.drive_damping * speed, model.drive_current_limit * model.drive_gain
    closed_share = 1 - model.drive_coasting * (1 - duty)  # of the time, in which current can flow
    return clip(push - closed_share * back_emf, -most, most) + back_emf


def accelerations(
    model: Model, position: float, speed: float, angle: float, spin: float, force: float, torque: float
) -> tuple[float, float]:
    """q̈ and θ̈. `force` is G·u with the drive's dry friction, and `torque` is the pole's dry friction."""
    sin, cos = sin_cos(angle)
    recoil, coupling = model.drive_recoil, model.pole_coupling
    s = model.rotary * recoil / coupling
    force += model.drive_bias - model.drive_spring * position - model.drive_damping * speed
    force += recoil * spin * spin * sin - 2 * s * sin * cos * speed * spin
    torque += model.pole_gravity * sin + model.rotary * speed * speed * sin * cos
    torque -= (model.pole_damping + model.pole_drag * abs(spin)) * spin
    # The pole's equation gives θ̈ in terms of q̈. Putting that into the drive's equation leaves only q̈.
    acceleration = (force - recoil * cos * torque) / (1 + s * sin * sin - recoil * coupling * cos * cos)
    return acceleration, torque - coupling * cos * acceleration


def least_inertia(model: Model) -> float:
    """The lowest inertia that the drive meets at any angle of the pole, as a share of the whole."""
    return 1 - model.drive_recoil * model.pole_coupling


def substep(model: Model, state: PlantState, command: float, h: float) -> PlantState:
    """One Runge-Kutta step of `h` seconds, with the drive and the dry friction held at their means."""
    q, v, angle, spin, drive = state
    target = past_dead_band(command, model.drive_dead_band, model.drive_dead_band_skew)
    lags = h / max(model.drive_lag_s, SHORTEST_LAG_S)  # the step's length in time constants
    exp_lags = 1 + lags * (1 + lags * (1 / 2 + lags * (1 / 6 + lags / 24)))  # a series, since it can be vectorised
    settled = 1 - 1 / exp_lags  # the share of the way to the target that the drive covers in this step
    mean_drive = target + (drive - target) * settled / lags
    push, duty = model.drive_gain * mean_drive, abs(mean_drive)
    push = clip(push, (-model.max_speed - v) / h, (model.max_speed - v) / h)  # a stepper's speed saturates

    # Dry friction is whatever would stop the joint within the step, up to its limit. So a joint can stick.
    force1 = motor_force(model, push, duty, v)
    free_q, free_angle = accelerations(model, q, v, angle, spin, force1, 0.0)
    inertia = least_inertia(model)  # so that friction never reverses a motion
    friction = -clip(inertia * (v / h + free_q), -model.drive_friction, model.drive_friction)
    torque = -clip(inertia * (spin / h + free_angle), -model.pole_friction, model.pole_friction)

    # The four stages. Each `a` is a q̈, and each `b` a θ̈.
    a1, b1 = accelerations(model, q, v, angle, spin, force1 + friction, torque)
    v2, spin2 = v + h / 2 * a1, spin + h / 2 * b1
    force2 = motor_force(model, push, duty, v2)
    a2, b2 = accelerations(model, q + h / 2 * v, v2, angle + h / 2 * spin, spin2, force2 + friction, torque)
    v3, spin3 = v + h / 2 * a2, spin + h / 2 * b2
    force3 = motor_force(model, push, duty, v3)
    a3, b3 = accelerations(model, q + h / 2 * v2, v3, angle + h / 2 * spin2, spin3, force3 + friction, torque)
    v4, spin4 = v + h * a3, spin + h * b3
    force4 = motor_force(model, push, duty, v4)
    a4, b4 = accelerations(model, q + h * v3, v4, angle + h * spin3, spin4, force4 + friction, torque)
    return PlantState(
        q + h / 6 * (v + 2 * v2 + 2 * v3 + v4),
        v + h / 6 * (a1 + 2 * a2 + 2 * a3 + a4),
        angle + h / 6 * (spin + 2 * spin2 + 2 * spin3 + spin4),
        spin + h / 6 * (b1 + 2 * b2 + 2 * b3 + b4),
        drive + (target - drive) * settled,
    )


def substeps(model: Model, seconds: float) -> int:
    """How many substeps `seconds` needs: each is short against the pole's swing and the drive's damping."""
    inertia = least_inertia(model)
    pole_rate = SPIN_RATE * math.sqrt(model.pole_gravity / inertia)
    drive_rate = DAMPING_RATE * model.drive_damping / inertia
    return max(1, math.ceil(seconds * max(pole_rate, drive_rate) / MAX_STEP_RATE))


def advance(model: Model, state: PlantState, command: float, seconds: float) -> PlantState:
    """The state after holding `command` for `seconds`."""
    count = substeps(model, seconds)
    for _ in range(count):
        state = substep(model, state, command, seconds / count)
    return state


def pole_energy(pole_gravity: float, cos: float, spin: float) -> float:
    """The pole's energy about a still pivot, in units of m·g·l: 0 at rest upright, -2 hanging."""
    return spin * spin / (2 * pole_gravity) + cos - 1
