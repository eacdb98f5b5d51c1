"""A flexing pole or base: one lightly damped mode, which the pivot's acceleration excites and the angle sensor sees.

    η̈ + 2ζΩ·η̇ + Ω²·η = γ·ρ·q̈·cosθ

The sensor reads θ + η. The mode is too small to move the rig, but feedback through it can make it grow.
"""

import math

from upright.sim.equations import Model, sin_cos

VIBRATION_KEYS = ("vibration_hz", "vibration_damping", "vibration_gain")
LEAST_RATE = 1.0  # rad/s; stands for the frequency of a rig without a mode, to avoid a division by zero


def vibrate(
    model: Model, bend: float, quadrature: float, speed_change: float, angle: float, seconds: float
) -> tuple[float, float]:
    """η and η̇/Ω after `seconds`, in which the drive's speed changed steadily by this much.

    The step is a rotation about the bend that this acceleration would hold, so it may be longer than a period.
    """
    rate = max(math.tau * model.vibration_hz, LEAST_RATE)
    held = model.vibration_gain * model.pole_coupling * speed_change / seconds * sin_cos(angle)[1] / (rate * rate)
    sin, cos = sin_cos(rate * seconds)
    half_decay = model.vibration_damping * rate * seconds / 2
    kept = (1 - half_decay) / (1 + half_decay)  # close to an exponential, and it can be vectorised
    return held + kept * ((bend - held) * cos + quadrature * sin), kept * (quadrature * cos - (bend - held) * sin)
