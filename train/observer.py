"""The state observer in a rig's features: from a window of ticks to the state in which the policy's answer will act.

A policy's answer takes effect a tick later, plus any delay of the drive. The sensors may be late too, and differences
of their readings are noisy. The observer deals with all of that. It is a linear filter over the window, fitted by least
squares to simulated motions of randomised rigs. Its weights vary with cos θ, so it can be smooth while the pole
balances and quick during a swing.
"""

import math
from typing import Any

import numpy as np

from upright.sim.arrays import Array
from upright.sim.equations import Model, least_inertia
from upright.sim.rig import Rig
from upright.sim.sensors import corrected_angle, has_magnet_error
from upright.sim.tick import ANGLE_COLUMN, COMMAND_COLUMN, POSITION_COLUMN, ROW
from upright.train.tasks.rig.kernels import SPIN as SPIN_FIELD
from upright.train.tasks.rig.pendulum import PendulumTask
from upright.train.tasks.rig.randomise import draw_models
from upright.train.tasks.rig.scales import scales_of
from upright.train.tasks.rig.starts import highest_start_spin, starts_from

# What it estimates, in natural units. GRAVITY_ERROR is the relative error of ω², times sin θ.
ESTIMATES = 5
ANGLE, POSITION, SPEED, SPIN, GRAVITY_ERROR = range(ESTIMATES)

MOTIONS = 4096  # several for each weight, even with the longest window
RIDGE = 1e-7  # regularisation for each motion, since neighbouring ticks give nearly equal inputs
COMMAND_SCALE = 0.015  # about DECISION_RAD², which makes a command comparable to the move that it causes
GENTLE_SIZE = 0.06  # in natural units: the leans and spins of a balancing pole
GENTLE_RAD = 1.4  # of the free swing: for this long, such a pole stays near the top by itself
# A flawed rig needs an observer that leans on the model, and would take an error in the zero for a spin.
# So its motions have such an error. They are also larger, or else noise would shrink every estimate towards the top.
OFFSET_RAD, WIDER_GENTLE_SIZE = 0.004, 0.3
AIMING_SHARES = (0.25, 0.5, 0.75, 1, 1, 1)  # of the window, for each try
JITTERY_SHARE = 0.15  # of the motions get a new command at every tick, as a policy may give
START_POSITION = 0.1  # of the reach; near the centre, so that the guard and the end stops cut few motions short
START_SPEED = 0.3  # of the top speed, for the same reason
GENTLE_SPEED_RATIO = 5  # in natural units, a balancing drive moves several times as fast as its pole
SWITCH_PROBABILITY = 0.3  # of a new command at each decision, so that a window holds both steps and steady commands


def estimate_state(model: Model, weights: Any, obs: Any, library: Any) -> Any:
    """The estimates, as [estimate, batch]. `library` is numpy or torch, whichever `weights` and `obs` belong to."""
    obs = with_true_angles(model, obs, library)
    inputs = observer_inputs(obs, library)
    # numpy's `@` starts threads, which on a busy machine take ten times as long over a product this small.
    terms = np.einsum("ij,jk->ik", weights, inputs) if library is np else weights @ inputs
    return terms[:ESTIMATES] + terms[ESTIMATES:] * library.cos(obs[:, -1, ANGLE_COLUMN])


def with_true_angles(model: Model, obs: Any, library: Any) -> Any:
    """`obs` without the error that the angle sensor repeats at each turn."""
    if not (model.angle_gap or has_magnet_error(model)):
        return obs
    angle = corrected_angle(model, _contiguous(obs[:, :, ANGLE_COLUMN], library), library)
    return library.stack([obs[:, :, POSITION_COLUMN], angle, obs[:, :, COMMAND_COLUMN]], -1)


def observer_inputs(obs: Any, library: Any) -> Any:
    """[input, batch]: the flat window, each row's sin θ, and each move of the pivot times cos θ."""
    window = _contiguous(obs.reshape(-1, int(obs.shape[1]) * ROW).T, library)  # a row for each quantity
    positions, angles = window[POSITION_COLUMN::ROW], window[ANGLE_COLUMN::ROW]
    moves = positions[1:] - positions[:-1]
    return library.concatenate([window, library.sin(angles), moves * library.cos(angles[1:])])


def _contiguous(values: Any, library: Any) -> Any:
    """Operations on contiguous memory are several times as fast."""
    return np.ascontiguousarray(values) if library is np else values.contiguous()


def fit_observer(rig: Rig, window: int) -> Array:
    """Weights from `observer_inputs` to the estimates: first the constant ones, then those to multiply by cos θ."""
    obs, targets, motion_weights = random_motions(rig, window)
    to_regressors = _regressor_matrix(rig, window)
    regressors = observer_inputs(obs, np).T @ to_regressors.T
    newest_cos = np.cos(obs[:, -1, ANGLE_COLUMN, None])
    regressors = np.hstack([regressors, regressors * newest_cos]) * motion_weights

    gram = regressors.T @ regressors + RIDGE * MOTIONS * np.eye(regressors.shape[1])
    solution = np.linalg.solve(gram, regressors.T @ (targets * motion_weights))
    weights = solution.reshape(2, -1, ESTIMATES).transpose(0, 2, 1) @ to_regressors

    # The fit gives the angle and the position relative to the newest row, so add that row back.
    constant_weights, newest_row = weights[0], ROW * (window - 1)
    constant_weights[ANGLE, newest_row + ANGLE_COLUMN] += 1
    constant_weights[POSITION, newest_row + POSITION_COLUMN] += 1 / scales_of(rig).length
    return weights.reshape(2 * ESTIMATES, -1)


def _regressor_matrix(rig: Rig, window: int) -> Array:
    """Turns `observer_inputs` into natural units, with positions and angles relative to the newest row.

    That makes the observer the same at every position and at every turn of the pole.
    """
    scales = scales_of(rig)
    newest_row, first_sine = ROW * (window - 1), ROW * window
    first_move = first_sine + window
    positions, angles, commands = (
        slice(column, first_sine, ROW) for column in (POSITION_COLUMN, ANGLE_COLUMN, COMMAND_COLUMN)
    )
    matrix = np.eye(first_move + window - 1)
    matrix[positions, newest_row + POSITION_COLUMN] -= 1
    matrix[angles, newest_row + ANGLE_COLUMN] -= 1
    matrix[positions] /= scales.length
    matrix[commands] *= scales.strength / rig.max_command * COMMAND_SCALE
    matrix[first_move:] /= scales.length
    return matrix


def random_motions(rig: Rig, window: int) -> tuple[Array, Array, Array]:
    """Data for the fit: windows, the true values of the estimates when the answer acts, and a weight for each.

    Half of the motions are gentle and near the top, and half are violent and anywhere. The weights make their
    relative errors count equally.
    """
    scales, rng = scales_of(rig), np.random.default_rng(0)
    gentle = np.arange(MOTIONS) % 2 == 0
    size = np.where(gentle, WIDER_GENTLE_SIZE if scales.is_flawed else GENTLE_SIZE, 1.0)
    # An upright pole falls away during a window, so its motion starts smaller. A flawed rig's is aimed instead.
    shrinkage = 1.0 if scales.is_flawed else min(math.exp(GENTLE_RAD - scales.omega * window * rig.period_s), 1)
    start_size = np.where(gentle, size * shrinkage, size)
    position, speed, angle, spin, command = rng.uniform(-1, 1, (5, MOTIONS))
    angle *= np.where(gentle, start_size, math.pi)
    starts = starts_from(
        draw_models(rig, MOTIONS, rng),
        angle_offset=rng.normal(0, OFFSET_RAD * scales.is_flawed, MOTIONS),  # else trying to see it only adds noise
        position=START_POSITION * scales.reach * position,
        speed=START_SPEED * min(scales.top_speed, scales.speed) * speed * np.minimum(GENTLE_SPEED_RATIO * size, 1),
        angle=angle,
        spin=scales.omega * spin * np.where(gentle, start_size, highest_start_spin(angle)),
        time_limit=math.inf,
    )
    amplitude = np.minimum(rig.max_command * start_size / scales.strength + scales.breakaway, rig.max_command)
    switch_probability = np.where(rng.random(MOTIONS) < JITTERY_SHARE, 1.0, SWITCH_PROBABILITY / scales.repeat)
    commands = np.empty((window, MOTIONS))
    for tick in range(window):
        switches = rng.random(MOTIONS) < switch_probability
        command = np.where(switches, rng.uniform(-1, 1, MOTIONS), command)
        commands[tick] = amplitude * command
    if scales.is_flawed:
        starts[gentle] = _aimed(
            rig, starts[gentle], commands[:, gentle], size[gentle] * rng.uniform(-1, 1, MOTIONS // 2)
        )
    task = _moved(rig, starts, commands, window)
    obs = with_true_angles(rig.model(), task.obs.astype(float), np)
    measured_angle = corrected_angle(rig.model(), task.field("measured_angle").copy(), np)

    ticks_ahead = 1 + int(rig.model().drive_delay_s * rig.rate_hz)  # until the policy's answer starts to act
    for _ in range(ticks_ahead):
        task.step(amplitude * command)
    targets = [
        task.field("angle") - measured_angle,
        (task.field("position") - obs[:, -1, POSITION_COLUMN]) / scales.length,
        task.field("speed") / scales.speed,
        task.field("spin") / scales.omega,
        (task.field("pole_gravity") / scales.omega**2 - 1) * np.sin(measured_angle),
    ]
    never_restarted = task.field("steps") == window + ticks_ahead
    return obs, np.column_stack(targets), (never_restarted / size)[:, None]


def _moved(rig: Rig, starts: Array, commands: Array, window: int) -> PendulumTask:
    """The rigs after these commands, which are [tick, motion]."""
    task = PendulumTask(rig, "swing-up", len(starts), starts, window=window)
    for command in commands:
        task.step(command)
    return task


def _aimed(rig: Rig, starts: Array, commands: Array, aims: Array) -> Array:
    """The starts, with the spins from which these commands leave each pole's unstable mode at its aim.

    A balanced pole is as near the top at the end of a window as at its start. If the motions fell away instead, the
    observer would learn to trust that they began at rest. This is the shooting method, over ever longer parts.
    """
    model, starts = rig.model(), starts.copy()
    rate = math.sqrt(model.pole_gravity / least_inertia(model))  # at which the mode grows
    for share in AIMING_SHARES:
        ticks = math.ceil(share * len(commands))
        task = _moved(rig, starts, commands[:ticks], window=1)
        miss = task.field("angle") + task.field("spin") / rate - aims
        starts[:, SPIN_FIELD] -= rate * miss.clip(-1, 1) * math.exp(-rate * ticks * rig.period_s)
    return starts
