"""The classical controller as a function of a window: the state observer, and then the control law."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from upright.sim.arrays import Array
from upright.sim.guard import Limits
from upright.sim.rig import Rig
from upright.sim.tick import COMMAND_COLUMN
from upright.train.classical.design import LqrDesign
from upright.train.classical.law import Gains, commands_of
from upright.train.observer import ANGLE, POSITION, SPEED, SPIN, estimate_state, fit_observer
from upright.train.tasks.rig.scales import scales_of

OWN_GUARD_SHARE = 0.95  # of the position limit. The controller guards itself there, so the rig's guard need not.
OWN_GUARD_HOLDS = 3  # times the rig's hold, so that its braking starts sooner and jolts the pole less
OWN_GUARD_SPEED = 0.9  # of the speed limit


class Observer:
    """The same state observer as in a learned policy, with its estimates in metres, radians and seconds."""

    def __init__(self, rig: Rig) -> None:
        self.model, self.scales = rig.model(), scales_of(rig)
        self.filter: Any = fit_observer(rig, self.scales.window).astype(np.float32)

    def estimate(self, obs: Any, library: Any = np) -> tuple[Any, Any, Any, Any]:
        """The position, speed, angle and spin. `library` is numpy or torch, whichever `obs` belongs to."""
        state, scales = estimate_state(self.model, library.asarray(self.filter), obs, library), self.scales
        return state[POSITION] * scales.length, state[SPEED] * scales.speed, state[ANGLE], state[SPIN] * scales.omega


class Controller:
    """Called like a policy file. With several `gains`, the rigs of a batch take them in turn."""

    def __init__(self, rig: Rig, observer: Observer, gains: Sequence[Gains], design: LqrDesign | None = None) -> None:
        self.rig, self.observer, self.gains, self.design = rig, observer, gains, design
        self.window, self.limits = observer.scales.window, own_limits(rig)
        self._table = np.array(gains, float)

    def __call__(self, obs: Array) -> Array:
        estimates = np.array(self.observer.estimate(obs), float)
        last_commands = obs[:, -1, COMMAND_COLUMN].astype(float)
        commands = commands_of(self.observer.model, self.limits, self._table, estimates, last_commands)
        return commands.clip(-self.rig.max_command, self.rig.max_command)


def own_limits(rig: Rig) -> Limits:
    limits = rig.limits()
    return limits._replace(
        position=OWN_GUARD_SHARE * limits.position,
        speed=OWN_GUARD_SPEED * limits.speed,
        hold_s=OWN_GUARD_HOLDS * limits.hold_s,
    )
