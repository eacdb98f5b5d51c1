"""Inverse dynamics of the drive: from a wanted acceleration to a command.

As in the equations, a force is divided by the drive's inertia, so it has the unit of an acceleration.
"""

import math

from upright.sim.equations import Model, PlantState, accelerations, clip, widest_dead_band

# Friction and the dead band change sign at 0. Each is cancelled along a ramp, so that noise does not cause chatter.
FRICTION_RAMP = 0.01  # the speed at which friction is fully cancelled, in units of ω/ρ
DEAD_BAND_RAMP_G = 0.02  # the force at which the dead band is fully cancelled
LEAST_GAIN_SHARE = 0.01  # at its top speed a motor has no force left, and this avoids a division by zero


def one_g(model: Model) -> float:
    """The q̈ that accelerates the pole's pivot at one g."""
    return model.pole_gravity / model.pole_coupling


def force_for(model: Model, state: PlantState, acceleration: float) -> float:
    """The force that gives this q̈, leaving out dry friction. The equations are linear in it."""
    idle = accelerations(model, state.position, state.speed, state.angle, state.spin, 0.0, 0.0)[0]
    pushed = accelerations(model, state.position, state.speed, state.angle, state.spin, 1.0, 0.0)[0]
    return (acceleration - idle) / (pushed - idle)


def friction_at(model: Model, speed: float) -> float:
    """The force that cancels dry friction at this speed."""
    ramp_speed = FRICTION_RAMP * math.sqrt(model.pole_gravity) / model.pole_coupling
    return model.drive_friction * clip(speed / ramp_speed, -1.0, 1.0)


def command_for(model: Model, force: float, speed: float = 0.0) -> float:
    """The command that gives this force, saturating at ±1. The speed matters only to a bridge that coasts."""
    absent_emf = model.drive_coasting * model.drive_damping * speed  # of an open bridge; each pulse brings it back
    force -= absent_emf
    side = math.copysign(1.0, force)
    gain = max(model.drive_gain - side * absent_emf, LEAST_GAIN_SHARE * model.drive_gain)
    band = model.drive_dead_band * (1 + side * model.drive_dead_band_skew)
    across_band = band * clip(force / (DEAD_BAND_RAMP_G * one_g(model)), -1.0, 1.0)
    return clip(force / gain * (1 - band) + across_band, -1.0, 1.0)


def breakaway_command(model: Model) -> float:
    """The command that only just overcomes the dead band and the dry friction."""
    band = widest_dead_band(model)
    return band + (1 - band) * model.drive_friction / model.drive_gain
