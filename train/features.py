"""From a window of raw ticks to what a rig's network sees. This module is part of the exported graph.

Any known error of the angle sensor is corrected first. The state observer (`upright.train.observer`) then estimates the
state at the moment when the policy's answer takes effect. Each feature is a weighted sum of a few quantities of that
state, clipped to a bound.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from upright.sim.arrays import Array
from upright.sim.rig import Rig
from upright.train.observer import ANGLE, GRAVITY_ERROR, POSITION, SPIN, estimate_state, fit_observer
from upright.train.tasks.rig.scales import Scales, scales_of

# Each scale gives its feature a usual size of about 1, which is what the network's initial weights expect.
DRIVE_SCALE = 2  # the position and the speed mostly stay within half of their ranges
USUAL_SPIN = 1.5  # in natural units; a pole that falls from the top passes the bottom at 2
SIN_SCALE = 1.5  # the pole spends most of its time near the top or the bottom, where sin θ is small
GRAVITY_ERROR_SCALE = 10  # ω² is usually wrong by less than a tenth
ENERGY_ZOOM = 4  # to resolve the last quarter of a unit of energy, which decides whether the pole can be caught
FINE_RAD = 0.07  # the unit of the features that resolve small errors near the top
FINE_BOUND = 1.5  # these saturate early, so that they do not swamp the others during a swing
# While that mode is held at 0, these weights bring the drive back at 0.45ω with a damping ratio of 0.9. Without them a
# policy often learns only to keep the pole up, and lets it fall when the drive has drifted to the guard.
CENTRING_POSITION, CENTRING_SPEED = 0.1, 0.5
FRICTION_SIGN_ZOOM = 15  # so steep that the clipped speed is nearly its sign


class Feature(NamedTuple):
    """clip(weights · quantities + shift, -bound, bound). The bound keeps a rare state from giving a huge input."""

    weights: Array
    bound: float
    shift: float = 0


def feature_table(scales: Scales) -> list[Feature]:
    """The network's inputs, in order. Stored checkpoints depend on that order."""
    # One unit vector for each of the `quantities` in `WindowFeatures.forward`, which are in natural units.
    position, speed, spin, gravity_error, sin, cos, spin_squared, spin_cos = np.eye(8)
    usual_speed = min(scales.top_speed, scales.speed, scales.reach * scales.omega)
    energy_plus_one = spin_squared / 2 + cos
    return [
        Feature(DRIVE_SCALE * position * scales.length / scales.reach, bound=4),
        Feature(DRIVE_SCALE * speed * scales.speed / usual_speed, bound=6),
        Feature(spin / USUAL_SPIN, bound=4),
        Feature(SIN_SCALE * sin, bound=2),
        Feature(cos, bound=1),
        Feature(spin_cos, bound=4),  # how fast an acceleration of the drive changes the pole's energy
        Feature(energy_plus_one, shift=-1, bound=3),
        Feature(ENERGY_ZOOM * energy_plus_one, shift=-ENERGY_ZOOM, bound=1),
        # Without this one, a pole that is longer than its model is thrown over the top again and again.
        Feature(GRAVITY_ERROR_SCALE * gravity_error, bound=2),
        Feature(sin / FINE_RAD, bound=FINE_BOUND),
        # The unstable mode of an upright pole, measured from the lean that leads back to the centre.
        Feature((sin + spin + CENTRING_POSITION * position + CENTRING_SPEED * speed) / FINE_RAD, bound=FINE_BOUND),
        Feature(spin / FINE_RAD, bound=FINE_BOUND),
        Feature(speed / FINE_RAD, bound=FINE_BOUND),
        Feature(FRICTION_SIGN_ZOOM * speed / FINE_RAD, bound=0.5),  # the direction of dry friction
    ]


class WindowFeatures(nn.Module):
    """From `obs`, [batch, window, 3], to features, [batch, size]. It has nothing to train."""

    # Checkpoints store these buffers by name.
    filter: Tensor  # the observer's weights
    mix: Tensor  # the features' weights, [quantity, feature]
    shift: Tensor
    bound: Tensor

    def __init__(self, rig: Rig, window: int) -> None:
        super().__init__()
        features = feature_table(scales_of(rig))
        self.register_buffer("mix", _tensor(np.column_stack([feature.weights for feature in features])))
        self.register_buffer("shift", _tensor(np.array([feature.shift for feature in features])))
        self.register_buffer("bound", _tensor(np.array([feature.bound for feature in features])))
        self.register_buffer("filter", _tensor(fit_observer(rig, window)))
        self.size = len(features)
        self.model = rig.model()

    def forward(self, obs: Tensor) -> Tensor:
        state = estimate_state(self.model, self.filter, obs, torch)
        sin = state[: ANGLE + 1].sin()
        cos = state[: ANGLE + 1].cos()
        spin = state[SPIN : SPIN + 1]
        position_speed_spin = state[POSITION : SPIN + 1]
        gravity_error = state[GRAVITY_ERROR:] * sin  # the error of ω² times sin² θ, so its sign is the error's
        quantities = torch.cat([position_speed_spin, gravity_error, sin, cos, spin * spin, spin * cos])
        return torch.addmm(self.shift, quantities.T, self.mix).clamp(-self.bound, self.bound)


def _tensor(values: Array) -> Tensor:
    return torch.tensor(values, dtype=torch.float32)
