"""The largest knock that a controller survives. A knock is a sudden change of the balanced pole's angular velocity."""

import math

import numpy as np

from upright.sim.arrays import Array
from upright.sim.rig import Rig
from upright.sim.scores import UPRIGHT_RAD
from upright.train.tasks.rig.pendulum import PendulumTask
from upright.train.tasks.rig.starts import starts_from
from upright.train.tasks.task import Act

MOST_LEAN_RAD = 1.0  # a pole that leans farther has been knocked over, even if it is swung up again
# In radians of the pole's free swing. The controller settles first, and knocks come at several moments of its rocking.
KNOCK_TIMES_RAD, RECOVERY_RAD = (10.0, 11.5, 13.0), 25.0
SIZES = np.geomspace(0.02, 2.0, 96)  # times ω, in steps of 5%; a knock of 2ω would take a hanging pole to the top


def largest_knock(act: Act, rig: Rig, window: int) -> float:
    """In rad/s, on the rig as its file describes it, behind its guard.

    For each side and moment, it is the size up to which every knock is survived. The result is the median of those.
    """
    omega = math.sqrt(rig.model().pole_gravity)
    ticks_per_rad = rig.rate_hz / omega
    sides, moments, sizes = (grid.ravel() for grid in np.meshgrid((1, -1), KNOCK_TIMES_RAD, SIZES, indexing="ij"))
    ticks = math.ceil((max(KNOCK_TIMES_RAD) + RECOVERY_RAD) * ticks_per_rad)
    starts = starts_from(
        np.tile(np.array(rig.model())[:, None], len(sizes)),
        time_limit=math.inf,
        push_step=np.ceil(moments * ticks_per_rad),
        push_spin=sides * sizes * omega,
    )
    batch = PendulumTask(rig, "swing-up", len(starts), starts, window=window)
    survived = np.ones(len(starts), bool)
    for _ in range(ticks):
        survived &= ~batch.step(act(batch.obs)).terminated & _leans_less(batch, MOST_LEAN_RAD)
    survived &= _leans_less(batch, UPRIGHT_RAD)
    in_a_row = survived.reshape(-1, len(SIZES)).cumprod(axis=1).sum(axis=1)
    return omega * float(np.median(np.append(0.0, SIZES)[in_a_row]))


def _leans_less(batch: PendulumTask, rad: float) -> Array:
    return np.cos(batch.field("angle")) > math.cos(rad)
