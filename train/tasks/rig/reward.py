"""The reward of both tasks, for one step. It is in the rig's natural units, so it means the same on every rig.

Three terms pay, each more than the one before: for the right energy, for being upright, and for being still there.
Three penalties keep the policy near the centre, smooth, and clear of the guard. docs/training.md has the formula, and
a test holds it to this code.
"""

import math
from typing import NamedTuple

from upright.sim.compiled import inlined
from upright.sim.equations import Model, PlantState, pole_energy, sin_cos

# The energy term rises from 0 for a hanging pole to 1 for the energy of an upright one.
HANGING_ENERGY = 2  # how far a hanging pole's energy is below an upright one's
# Too much energy costs more than too little. Else the policy settles for spinning, which passes the top often.
SURPLUS_ENERGY_WEIGHT = 3
SURPLUS_ENERGY_CAP = 0.5  # so that ending the episode is not better than slowing a spinning pole

UPRIGHT_WEIGHT = 3  # more than the energy term, so that catching the pole beats swinging it
UPRIGHT_WIDTH = 0.5  # rad, at which this term is halved; wide, so that an untrained policy finds it

STILL_WEIGHT = 6  # the largest, as the other terms hardly tell a steady balance from a shaky one
STILL_WIDTH = 0.006  # rad, at which this term is halved; a few counts of a usual encoder
# The drive's speed counts too. Else a pole that its bearing holds still would be carried to an end stop.
STILL_SPEED_WEIGHT = 0.15

POSITION_WEIGHT = 0.3  # small, as a swing-up needs room; it doubles once the pole is up
POSITION_CAP = 4.0  # of the squared position, since a slip ring's arm can go any distance
SPEED_WEIGHT = 0.3  # applies only near the top, where it damps the drive's drift

# Changes of command wear and shake a real rig. A swing-up needs large ones, so they cost little until the pole is up.
CHANGE_WEIGHT = 0.02
UPRIGHT_CHANGE_WEIGHT = 0.1
UPRIGHT_CHANGE_SQUARED_WEIGHT = 0.3  # so that one large jump costs more than several small ones

# A rig fails the acceptance test if the guard steps in once, however slightly. So any excess has a fixed cost.
GUARD_FIXED_COST = 6
GUARD_EXCESS_WEIGHT = 16  # and a cost that grows with it, which shows the policy the way back


class Costs(NamedTuple):
    """The settings that trade a quick swing-up against a quiet motor."""

    effort_cost: float = 0.0  # of a full command
    change_cost: float = 1.0  # a factor on the cost of changing the command


@inlined
def reward(
    model: Model, state: PlantState, reach: float, is_flawed: bool, change: float, excess: float, costs: Costs
) -> float:
    """`change` is how far the command moved in this step, and `excess` how much of it a tighter guard would cut."""
    _, cos = sin_cos(state.angle)
    energy = pole_energy(model.pole_gravity, cos, state.spin)
    lean_squared = abs(2 * (1 - cos))  # θ² near the top, and the same at every turn
    spin_squared = state.spin**2 / model.pole_gravity
    speed = abs(state.speed) * model.pole_coupling / math.sqrt(model.pole_gravity)

    upright = 1 / (1 + (lean_squared + spin_squared) / UPRIGHT_WIDTH**2)
    motion = math.sqrt(lean_squared + spin_squared + (STILL_SPEED_WEIGHT * speed) ** 2)
    off_centre = min((state.position / reach) ** 2, POSITION_CAP)
    still = 1 / (1 + motion / STILL_WIDTH)
    if is_flawed:  # such a rig is slow to turn back, so stillness must not tempt it to drift on towards the guard
        still *= max(1 - off_centre, 0.0)
    energy_match = max(0.0, 1 - abs(energy) / HANGING_ENERGY)
    surplus_energy = min(max(energy, 0.0), SURPLUS_ENERGY_CAP)
    energy_term = energy_match - SURPLUS_ENERGY_WEIGHT * surplus_energy

    position_cost = POSITION_WEIGHT * (1 + upright) * off_centre
    drift_penalty = position_cost + SPEED_WEIGHT * upright * speed
    linear_cost = (CHANGE_WEIGHT + UPRIGHT_CHANGE_WEIGHT * upright) * change
    change_penalty = costs.change_cost * (linear_cost + UPRIGHT_CHANGE_SQUARED_WEIGHT * (upright * change) ** 2)
    guard_penalty = GUARD_FIXED_COST * (excess > 0) + GUARD_EXCESS_WEIGHT * excess

    earned = energy_term + UPRIGHT_WEIGHT * upright + STILL_WEIGHT * still
    return earned - drift_penalty - change_penalty - guard_penalty - costs.effort_cost * state.drive**2
