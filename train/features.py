"""From a window of raw ticks to what a rig's network sees. This module is exported, so it is the only copy.

A policy's answer takes effect one tick later, and differences of encoder counts are noisy. So the features start from
an estimate of the next tick's state: a linear filter over the window, fitted by least squares on the randomised model.
It has one set of weights for the top and one for the bottom, blended by cos θ: smooth while balancing, quick in a swing.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn

from upright.sim.rig import Rig
from upright.train.tasks.pendulum import PendulumTask, X, starts_from
from upright.train.tasks.randomise import draw_models
from upright.train.tasks.scales import scales_of
from upright.train.tasks.task import Array

SAMPLES = 4096
FINE = 0.07  # rad: the range of the features that resolve small errors near the top


class WindowFeatures(nn.Module):
    filter: Tensor
    mix: Tensor
    shift: Tensor
    bound: Tensor

    def __init__(self, rig: Rig, window: int) -> None:
        super().__init__()
        scales = scales_of(rig)
        position, speed, spin, command, sin, cos, spin_squared, spin_cos = np.eye(8)
        position = position * scales.length / scales.reach
        gentle = FINE * scales.strength**-1 * 3
        rows = [  # (weights, shift, bound)
            (2 * position, 0, 4),
            (speed * scales.speed / min(scales.top_speed, scales.speed, scales.reach * scales.omega) * 2, 0, 6),
            (spin / 1.5, 0, 4),
            (command * X.get("grav", 10), 0, 2),
            (sin * 1.5, 0, 2),
            (cos, 0, 1),
            (spin_cos, 0, 4),
            (spin_squared / 2 + cos, -1, 3),  # the pole's energy
            (2 * spin_squared + 4 * cos, -4, 1),
            (sin / FINE, 0, 1.5),
            ((sin + spin) / FINE, 0, 1.5),
            (spin / FINE, 0, 1.5),
            (speed / FINE, 0, 1.5),
            (speed / FINE * X.get("sgn", 15), 0, 0.5),  # dry friction's sign
        ]
        for name, values in zip(("mix", "shift", "bound"), zip(*rows, strict=True), strict=True):
            self.register_buffer(name, torch.tensor(np.array(values).T, dtype=torch.float32).contiguous())
        self.register_buffer("filter", torch.tensor(fit_filter(rig, window), dtype=torch.float32))
        self.size = len(rows)

    def forward(self, obs: Tensor) -> Tensor:
        # Each quantity is a row over the batch, which keeps every operation on contiguous memory.
        window = obs.flatten(1).T
        angle = window[-2:-1]
        terms = self.filter @ torch.cat([window, window[1::3].sin()])
        state = terms[:5] + terms[5:] * angle.cos()
        angle, spin = state[:1], state[3:4]
        sin, cos = angle.sin(), angle.cos()
        raw = torch.cat([state[1:4], state[4:] * sin, sin, cos, spin * spin, spin * cos])
        return torch.addmm(self.shift, raw.T, self.mix).clamp(-self.bound, self.bound)


def fit_filter(rig: Rig, window: int) -> Array:
    """Weights from a flat window and sin θ to (θ, position, speed, spin, command) in natural units: plain, then times cos θ."""
    scales, rng = scales_of(rig), np.random.default_rng(0)
    gentle = np.arange(SAMPLES) % 2 == 0
    size = np.where(gentle, X.get("gentle", 0.1), 1.0)  # of the motion, in natural units
    position, speed, angle, spin = rng.uniform(-1, 1, (4, SAMPLES))
    models = draw_models(rig, SAMPLES, rng)
    angle = angle * np.where(gentle, size, math.pi)
    starts = starts_from(
        models,
        angle_offset=X.get("off", 0) * models[12],  # a steady error is harmless, and must not be traded against noise
        position=0.1 * scales.reach * position,
        speed=0.3 * min(scales.top_speed, scales.speed) * speed * np.minimum(5 * size, 1),
        angle=angle,
        spin=scales.omega * spin * np.where(gentle, size, np.sqrt(2 * (1.3 - np.cos(angle)))),
        life=math.inf,
    )
    task = PendulumTask(rig, "swing-up", SAMPLES, starts, window=window)
    amplitude = np.minimum(size / scales.strength + scales.sticking, 1)
    command = rng.uniform(-1, 1, SAMPLES)
    for _ in range(window):
        command = np.where(rng.random(SAMPLES) < 0.3 / scales.repeat, rng.uniform(-1, 1, SAMPLES), command)
        task.step(amplitude * command)
    obs, angle_now = task.obs.astype(float), task.field("seen_angle").copy()
    kept = task.field("age") == window
    task.step(amplitude * command)
    kept &= task.field("age") == window + 1

    # The filter works on differences from the newest row, so that it is the same at every position.
    relative = np.eye(4 * window)
    relative[0 : 3 * window : 3, 3 * window - 3] -= 1
    relative[1 : 3 * window : 3, 3 * window - 2] -= 1
    relative[0 : 3 * window : 3] /= scales.length
    relative[2 : 3 * window : 3] *= scales.strength / scales.omega / 10
    inputs = np.column_stack([obs.reshape(SAMPLES, -1), np.sin(obs[:, :, 1])]) @ relative.T
    inputs = np.hstack([inputs, inputs * np.cos(obs[:, -1, 1:2])]) * (kept / size)[:, None]
    targets = (
        np.column_stack(
            [
                task.field("angle") + task.field("angle_offset") - angle_now,
                (task.field("position") - obs[:, -1, 0]) / scales.length,
                task.field("speed") / scales.speed,
                task.field("spin") / scales.omega,
 (task.field("pole_gravity") / scales.omega**2 - 1) * np.sin(obs[:, -1, 1]),
            ]
        )
        * (kept / size)[:, None]
    )
    gram = inputs.T @ inputs + 1e-5 * SAMPLES * np.eye(inputs.shape[1])
    weights = np.zeros((2, 5, len(relative)))
    weights[:] = np.linalg.solve(gram, inputs.T @ targets).reshape(2, -1, 5).transpose(0, 2, 1) @ relative
    weights[0, 0, 3 * window - 2] += 1
    weights[0, 1, 3 * window - 3] += 1 / scales.length
    if X.get("v"): print(((inputs@np.linalg.solve(gram, inputs.T @ targets)-targets)[1::2].std(0), targets[1::2].std(0), (inputs@np.linalg.solve(gram, inputs.T @ targets)-targets)[::2].std(0)))
    return weights.reshape(10, -1)
