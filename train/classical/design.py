"""The linear model about upright, and the gain of the linear-quadratic regulator (LQR) for it."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_discrete_are

from upright.sim.arrays import Array
from upright.sim.equations import Model, PlantState, advance
from upright.sim.inverse import one_g
from upright.sim.rig import Rig

STATES = len(PlantState._fields)
DIFFERENCE_STEP = 1e-6  # for the derivatives of the equations

# The weights follow Bryson's rule: each is one over the square of a tolerable error.
TOLERABLE_POSITION = 0.6  # of the guard's limit, or of the natural length if that is less
TOLERABLE_ANGLE_RAD = 0.05
TOLERABLE_ACCELERATION_G = 0.15

Matrix = list[list[float]]  # by rows


@dataclass(frozen=True)
class LqrDesign:
    """x[k+1] = A·x[k] + B·u[k] and y = C·x + D·u, with a period of `dt`. The feedback u = −K·x is optimal for Q and R.

    The input u is the command past the dead band. Dry friction and pure delays are left out: the controller cancels
    the first, and its state observer predicts across the second.
    """

    states: list[str]
    dt: float
    A: Matrix
    B: Matrix
    C: Matrix
    D: Matrix
    Q: Matrix
    R: Matrix
    K: Matrix


def linearise(model: Model, period_s: float) -> tuple[Array, Array]:
    """A and B of one tick about upright, by central differences, for a command that is already past the dead band."""
    smooth = model._replace(drive_friction=0.0, pole_friction=0.0, drive_dead_band=0.0)

    def next_state(state_and_command: Array) -> Array:
        *state, command = state_and_command
        return np.array(advance(smooth, PlantState(*state), command, period_s))

    steps = DIFFERENCE_STEP * np.eye(STATES + 1)
    jacobian = np.column_stack([(next_state(step) - next_state(-step)) / (2 * DIFFERENCE_STEP) for step in steps])
    return jacobian[:, :STATES], jacobian[:, STATES:]


def design_for(rig: Rig, position_factor: float = 1.0, command_factor: float = 1.0) -> LqrDesign:
    """The factors multiply the tolerable position and the tolerable command."""
    model = rig.model()
    a, b = linearise(model, rig.period_s)
    position = position_factor * TOLERABLE_POSITION * min(rig.limits().position, 1 / model.pole_coupling)
    # At the pole's own frequency, the command must overcome the drive's damping as well as its inertia.
    impedance = math.hypot(1, model.drive_damping / math.sqrt(model.pole_gravity))
    command = command_factor * TOLERABLE_ACCELERATION_G * one_g(model) / model.drive_gain * impedance
    q, r = np.diag([position**-2, 0, TOLERABLE_ANGLE_RAD**-2, 0, 0]), np.array([[command**-2]])
    cost_to_go = solve_discrete_are(a, b, q, r)
    k = np.linalg.solve(r + b.T @ cost_to_go @ b, b.T @ cost_to_go @ a)
    c = np.eye(STATES)[[PlantState._fields.index(name) for name in ("position", "angle")]]
    matrices = (a, b, c, np.zeros((len(c), 1)), q, r, k)
    return LqrDesign(list(PlantState._fields), rig.period_s, *(matrix.tolist() for matrix in matrices))
