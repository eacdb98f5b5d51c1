"""Classical controllers to compare with. Each is built from a rig alone, and called like a policy file."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from upright.sim.arrays import Array
from upright.sim.inverse import command_for, one_g
from upright.sim.rig import Rig
from upright.sim.rig_file import RigLike, load_rig
from upright.sim.tick import ANGLE_COLUMN
from upright.train.classical.controller import Controller
from upright.train.classical.design import LqrDesign
from upright.train.classical.tuning import tuned

RULE_PUSH_G = 0.5  # the three-action rule's push; far more than any lean that it can catch needs


def lqr(rig: Rig) -> Controller:
    """A linear-quadratic regulator, on the state that is predicted for the moment when its command acts."""
    return tuned(rig, "balance")


def energy_swing_up(rig: Rig) -> Controller:
    """Energy pumping, and `lqr` near the top."""
    return tuned(rig, "swing-up")


def design_lqr(rig: RigLike) -> LqrDesign:
    """The rig's discrete linear model about upright, with the weights and the gain that `train --algo lqr` uses."""
    design = lqr(load_rig(rig)).design
    assert design
    return design


@dataclass(frozen=True)
class Rule:
    window: int
    act: Callable[[Array], Array]

    def __call__(self, obs: Array) -> Array:
        return self.act(obs)


def three_action_rule(rig: Rig) -> Rule:
    """Push against the fall when the angle and its rate have the same sign, else do nothing."""
    model = rig.model()
    push = command_for(model, RULE_PUSH_G * one_g(model) + model.drive_friction)

    def act(obs: Array) -> Array:
        last_angle, angle = obs[:, :, ANGLE_COLUMN].T
        falling = angle * (angle - last_angle) > 0
        return (push * np.sign(angle) * falling).astype(np.float32)

    return Rule(2, act)
