"""The control law of energy swing-up with LQR, from an estimated state to a command.

It is compiled for simulation, and traced on tensors for a policy file. So it has no branches: a choice is a product
with a condition.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from upright.sim.arrays import Array
from upright.sim.compiled import inlined, kernel, strided_tuple
from upright.sim.equations import Model, PlantState, clip, past_dead_band, sin_cos, wrap
from upright.sim.guard import Limits, Outlook, guard, outlook_of
from upright.sim.inverse import command_for, friction_at

WIDER_ANGLE = 1.3  # the angle itself may be this many times `catch_rad`, while the pole is on its way up
RESTING_ENERGY = -1.995  # just above hanging at rest, where the pumping law gives no push and needs a start


class Gains(NamedTuple):
    """The LQR's K, and the swing-up: z̈ = amplitude·sat(pumping·(E − energy)·θ̇·cosθ) − stiffness·z − damping·ż."""

    position: float
    speed: float
    angle: float
    spin: float
    drive: float
    catch_rad: float = math.inf  # the LQR takes over when the unstable mode, θ + θ̇/ω, is below this
    wariness: float = 1.0  # its own guard takes the rig to be this many times as far out, and as fast
    amplitude: float = 0.0
    pumping: float = 0.0
    energy: float = 0.0
    gravity_error: float = 0.0  # how far ω² may be wrong, as a share of it
    stiffness: float = 0.0
    damping: float = 0.0


BLANK_GAINS = (0.0,) * len(Gains._fields)


@inlined
def balance_command(model: Model, gains: Gains, state: PlantState) -> float:
    """The LQR's command, with the drive's dry friction and dead band cancelled."""
    from_pole = gains.angle * state.angle + gains.spin * state.spin
    from_drive = gains.position * state.position + gains.speed * state.speed + gains.drive * state.drive
    force = -model.drive_gain * (from_drive + from_pole) - model.drive_bias
    return command_for(model, force + friction_at(model, state.speed), state.speed)


@inlined
def pumping_command(model: Model, limits: Limits, gains: Gains, state: PlantState) -> float:
    """Åström and Furuta's energy pumping, with a pull to the centre.

    Both act on the centre of mass, since holding the drive itself against a heavy pole would need an exact model.
    """
    sin, cos = sin_cos(state.angle)
    free_share = 1 - model.drive_recoil * model.pole_coupling * cos * cos / (1 + limits.swing_inertia * sin * sin)
    kinetic = free_share * state.spin * state.spin / (2 * model.pole_gravity)  # a free drive takes the rest
    # A wrong ω² misjudges the kinetic energy. So the last corrections wait until the pole is high, and has little.
    energy, uncertain = kinetic + cos - 1, gains.gravity_error * kinetic
    error = energy - gains.energy - clip(energy - gains.energy, -uncertain, uncertain)
    push = clip(gains.pumping * error * state.spin * cos, -1.0, 1.0)
    push = push + (energy < RESTING_ENERGY) * (1 - push)
    centre_of_mass, momentum, _ = outlook_of(limits, state)
    force = gains.amplitude * push - gains.stiffness * centre_of_mass - gains.damping * momentum
    losses = model.drive_damping * state.speed + friction_at(model, state.speed + force * limits.period_s)
    return command_for(model, force + losses - model.drive_bias, state.speed)


@inlined
def command_of(model: Model, limits: Limits, gains: Gains, estimate: Any, last_command: float) -> float:
    """`estimate` holds the position, speed, angle and spin. `limits` are those of the controller's own guard."""
    position, speed, angle, spin = estimate
    drive = past_dead_band(last_command, model.drive_dead_band, model.drive_dead_band_skew)
    state = PlantState(position, speed, wrap(angle), spin, drive)
    pumping = pumping_command(model, limits, gains, state)
    unstable_mode = state.angle + spin / math.sqrt(model.pole_gravity)
    is_caught = max(abs(state.angle) / WIDER_ANGLE, abs(unstable_mode)) < gains.catch_rad
    command = pumping + is_caught * (balance_command(model, gains, state) - pumping)
    centre_of_mass, momentum, _ = outlook_of(limits, state)
    return guard(limits, Outlook(gains.wariness * centre_of_mass, gains.wariness * momentum, speed), command)


@kernel
def commands_of(model: Model, limits: Limits, gains: Array, estimates: Array, last_commands: Array) -> Array:
    """For a batch, whose rigs take the rows of `gains` in turn. `estimates` is [part of the state, rig]."""
    commands = np.empty(len(last_commands), np.float32)
    for rig in range(len(commands)):
        its_gains = Gains(*strided_tuple(gains, rig % len(gains) * gains.shape[1], 1, BLANK_GAINS))
        estimate = estimates[0, rig], estimates[1, rig], estimates[2, rig], estimates[3, rig]
        commands[rig] = command_of(model, limits, its_gains, estimate, last_commands[rig])
    return commands
