"""Classical controllers to compare with. Each is built from a rig alone, and called like a policy file."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_discrete_are

from upright.sim.arrays import Array
from upright.sim.compiled import inlined, kernel
from upright.sim.equations import Model, PlantState, advance, clip, pole_energy, wrap
from upright.sim.guard import Limits, guard, outlook_of
from upright.sim.inverse import command_for, feedforward, friction_at, one_g
from upright.sim.rig import Rig
from upright.sim.tick import ANGLE_COLUMN, COMMAND_COLUMN, POSITION_COLUMN

STATES = len(PlantState._fields)
POSITION, SPEED, ANGLE, SPIN, DRIVE = range(STATES)
DIFFERENCE_STEP = 1e-6  # for the derivatives of the equations

RULE_PUSH_G = 0.5  # the three-action rule's push; far more than any lean that it can catch needs

# The swing-up.
CATCH_RAD = 0.45  # nearer to upright than this, it hands over to the LQR
RESTING_ENERGY = -1.995  # just above hanging at rest, where the pumping law gives no push and needs a start
PUMPING_GAIN = 8  # in natural units; high, so that the push saturates until the energy is nearly right
MAX_SWING_ROOM = 2.0  # a slip ring's arm that swings further only flings the pole outwards
CENTRING_RATE = 0.4  # times ω; slow against the pole, but enough to bring the drive back from a catch that has failed
CENTRING_DAMPING_RATIO = 0.8  # so that it hardly overshoots the centre

# The LQR's weights follow Bryson's rule: each is one over the square of a tolerable error.
TOLERABLE_POSITION = 0.6  # of the guard's limit, or of the natural length if that is less
TOLERABLE_ANGLE_RAD = 0.05
TOLERABLE_ACCELERATION_G = 0.15
OWN_GUARD_SHARE = 0.95  # of the position limit. The controllers guard themselves there, so the rig's guard need not.
OWN_GUARD_HOLDS = 3  # times the rig's hold, so that their braking starts sooner and jolts the pole less

# The Kalman filter, which starts afresh on each window.
PROCESS_NOISE_G = 0.03  # the accelerations that it expects the model to miss
INITIAL_VARIANCES = (1.0, 100.0, 1.0, 100.0, 0.0)  # large, as it knows only the command at first
WINDOW_RAD = 0.6  # of the pole's free swing; long enough for the estimate to settle
MIN_WINDOW, MAX_WINDOW = 4, 16  # ticks; each costs a step of the equations


@dataclass(frozen=True)
class Baseline:
    """A controller: a function from `obs`, float32 [batch, window, 3], to commands, float32 [batch]."""

    window: int
    act: Callable[[Array], Array]

    def __call__(self, obs: Array) -> Array:
        return self.act(obs)


class Pumping(NamedTuple):
    """The swing-up asks for q̈ = amplitude·sat(gain·E·θ̇·cosθ) − stiffness·q − damping·q̇. E is the pole's energy."""

    catch_rad: float
    amplitude: float
    gain: float
    stiffness: float
    damping: float


def three_action_rule(rig: Rig) -> Baseline:
    """Push against the fall when the angle and its rate have the same sign, else do nothing."""
    model = rig.model()
    push = command_for(model, RULE_PUSH_G * one_g(model) + model.drive_friction)

    def act(obs: Array) -> Array:
        last_angle, angle = obs[:, :, ANGLE_COLUMN].T
        falling = angle * (angle - last_angle) > 0
        return (push * np.sign(angle) * falling).astype(np.float32)

    return Baseline(2, act)


def lqr(rig: Rig) -> Baseline:
    """A linear-quadratic regulator on the state that a Kalman filter predicts for the tick when its command acts."""
    return _model_based(rig, Pumping(catch_rad=math.inf, amplitude=0.0, gain=0.0, stiffness=0.0, damping=0.0))


def energy_swing_up(rig: Rig) -> Baseline:
    """Åström and Furuta's energy pumping, with a pull to the centre, and `lqr` near the top."""
    model = rig.model()
    omega = math.sqrt(model.pole_gravity)
    room = min(rig.limits().position, MAX_SWING_ROOM)
    centring = CENTRING_RATE * omega
    pumping = Pumping(
        catch_rad=CATCH_RAD,
        amplitude=min(model.drive_gain, one_g(model), model.pole_gravity * room),
        gain=PUMPING_GAIN / omega,
        stiffness=centring**2,
        damping=2 * CENTRING_DAMPING_RATIO * centring,
    )
    return _model_based(rig, pumping)


def linearise(model: Model, period_s: float) -> tuple[Array, Array]:
    """A and B of one tick about upright, by central differences, for a command that is already past the dead band."""
    smooth = model._replace(drive_friction=0.0, pole_friction=0.0, drive_dead_band=0.0)

    def next_state(state_and_command: Array) -> Array:
        *state, command = state_and_command
        return np.array(advance(smooth, PlantState(*state), command, period_s))

    steps = DIFFERENCE_STEP * np.eye(STATES + 1)
    jacobian = np.column_stack([(next_state(step) - next_state(-step)) / (2 * DIFFERENCE_STEP) for step in steps])
    return jacobian[:, :STATES], jacobian[:, STATES:]


def _model_based(rig: Rig, pumping: Pumping) -> Baseline:
    model, limits = rig.model(), rig.limits()
    a, b = linearise(model, rig.period_s)
    feedback = _lqr_gains(rig, a, b)
    window = round(clip(WINDOW_RAD / math.sqrt(model.pole_gravity) * rig.rate_hz, MIN_WINDOW, MAX_WINDOW))
    kalman_gains = _kalman_gains(rig, a, b, window)
    own_limits = limits._replace(position=OWN_GUARD_SHARE * limits.position, hold_s=OWN_GUARD_HOLDS * limits.hold_s)

    def act(obs: Array) -> Array:
        return _commands(np.ascontiguousarray(obs, np.float32), model, own_limits, kalman_gains, feedback, pumping)

    return Baseline(window, act)


def _lqr_gains(rig: Rig, a: Array, b: Array) -> Array:
    """K of the feedback u = −K·state."""
    model = rig.model()
    position = TOLERABLE_POSITION * min(rig.limits().position, 1 / model.pole_coupling)
    # At the pole's own frequency, the command must overcome the drive's damping as well as its inertia.
    impedance = math.hypot(1, model.drive_damping / math.sqrt(model.pole_gravity))
    command = TOLERABLE_ACCELERATION_G * one_g(model) / model.drive_gain * impedance
    state_cost = np.diag([position**-2, 0, TOLERABLE_ANGLE_RAD**-2, 0, 0])
    command_cost = np.array([[command**-2]])
    cost_to_go = solve_discrete_are(a, b, state_cost, command_cost)
    return np.linalg.solve(command_cost + b.T @ cost_to_go @ b, b.T @ cost_to_go @ a)[0]


def _kalman_gains(rig: Rig, a: Array, b: Array, window: int) -> Array:
    """The Kalman gain at each row of a window, as [row, state, (position, angle)]."""
    model = rig.model()
    c = np.eye(STATES)[[POSITION, ANGLE]]
    # Rounding to whole counts has a variance of a twelfth of a count squared.
    measurement_noise = np.diag([rig.position_counts_per_unit**-2, rig.angle_counts_per_rad**-2]) / 12
    command_error = (PROCESS_NOISE_G * one_g(model) + model.drive_friction) / model.drive_gain
    torque_effect = np.array([0, 0, rig.period_s / 2, 1, 0]) * PROCESS_NOISE_G * model.pole_gravity * rig.period_s
    process_noise = command_error**2 * b @ b.T + np.outer(torque_effect, torque_effect)
    covariance, gains = np.diag(INITIAL_VARIANCES), []
    for _ in range(window):
        gain = covariance @ c.T @ np.linalg.inv(c @ covariance @ c.T + measurement_noise)
        covariance = a @ (covariance - gain @ c @ covariance) @ a.T + process_noise
        gains.append(gain)
    return np.array(gains)


@inlined
def _predict(rows: Array, model: Model, period_s: float, kalman_gains: Array) -> PlantState:
    """The state at the next tick. The Kalman filter runs along the window, and predicts by the full equations."""
    positions, angles, commands = rows[:, POSITION_COLUMN], rows[:, ANGLE_COLUMN], rows[:, COMMAND_COLUMN]
    state = PlantState(
        np.float64(positions[0]),
        (positions[1] - positions[0]) / period_s,
        np.float64(angles[0]) - model.angle_offset,
        (angles[1] - angles[0]) / period_s,
        np.float64(commands[0]),
    )
    for row in range(len(rows)):
        gain = kalman_gains[row]
        position_error = positions[row] - state.position
        angle_error = angles[row] - model.angle_offset - state.angle
        state = PlantState(
            state.position + gain[POSITION, 0] * position_error + gain[POSITION, 1] * angle_error,
            state.speed + gain[SPEED, 0] * position_error + gain[SPEED, 1] * angle_error,
            state.angle + gain[ANGLE, 0] * position_error + gain[ANGLE, 1] * angle_error,
            state.spin + gain[SPIN, 0] * position_error + gain[SPIN, 1] * angle_error,
            state.drive,
        )
        state = advance(model, state, np.float64(commands[row]), period_s)
    return state


@inlined
def _balance_command(model: Model, state: PlantState, feedback: Array) -> float:
    """The LQR's command, with the drive's dry friction and dead band cancelled."""
    from_pole = feedback[ANGLE] * wrap(state.angle) + feedback[SPIN] * state.spin
    from_drive = feedback[POSITION] * state.position + feedback[SPEED] * state.speed
    force = -model.drive_gain * (from_drive + from_pole + feedback[DRIVE] * state.drive)
    return command_for(model, force + friction_at(model, state.speed))


@inlined
def _pumping_command(model: Model, state: PlantState, pumping: Pumping, period_s: float) -> float:
    cos = math.cos(wrap(state.angle))
    energy = pole_energy(model.pole_gravity, cos, state.spin)
    push = 1.0 if energy < RESTING_ENERGY else clip(pumping.gain * energy * state.spin * cos, -1.0, 1.0)
    acceleration = pumping.amplitude * push - pumping.stiffness * state.position - pumping.damping * state.speed
    return feedforward(model, state, acceleration, period_s)


@kernel
def _commands(
    obs: Array, model: Model, limits: Limits, kalman_gains: Array, feedback: Array, pumping: Pumping
) -> Array:
    commands = np.empty(len(obs), np.float32)
    for index in range(len(obs)):
        state = _predict(obs[index], model, limits.period_s, kalman_gains)
        if abs(wrap(state.angle)) < pumping.catch_rad:
            command = _balance_command(model, state, feedback)
        else:
            command = _pumping_command(model, state, pumping, limits.period_s)
        commands[index] = guard(limits, outlook_of(limits, state), command)
    return commands
