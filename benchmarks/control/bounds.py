"""What no controller can beat, by trajectory optimisation in CasADi: direct collocation on the rig's true model.

The optimiser knows the state exactly, and its drive has no lag or dead band. It keeps within 80% of the travel.
"""

import math
from types import SimpleNamespace
from typing import Any

import casadi
import numpy as np

from upright.sim.equations import PlantState, accelerations, advance
from upright.sim.rig import Rig
from upright.sim.scores import UPRIGHT_RAD
from upright.sim.symbolic import rebound
from upright.train.tasks.rig.knocks import MOST_LEAN_RAD

TRAVEL_SHARE = 0.8
POINTS, CATCH_POINTS = 70, 25
CATCH_RAD, RECOVERY_RAD = 5.0, 10.0  # of the pole's free swing: the time to come to rest after a swing-up, or a knock
LATE_TICKS = 2.5  # after a knock, before any controller can act on it
FRICTION_RAMP = 0.05  # in natural units; dry friction is a tanh of the speed, so that it has a derivative
HALF_SWINGS = (1, 2, 3, 4, 6)  # of the first guesses at a swing-up; each is tried with two rates of growth
MOST_ITERATIONS = 300
POSITION, SPEED, ANGLE, SPIN = range(4)

_accelerations = rebound(accelerations, {"math": SimpleNamespace(sin=casadi.sin, cos=casadi.cos), "abs": casadi.fabs})


class Problem:
    def __init__(self, rig: Rig) -> None:
        self.rig, self.opti = rig, casadi.Opti()
        model = rig.model()
        self.omega = math.sqrt(model.pole_gravity)
        state, command = casadi.SX.sym("state", 4), casadi.SX.sym("command")
        position, speed, angle, spin = casadi.vertsplit(state)
        friction = model.drive_friction * casadi.tanh(speed * model.pole_coupling / self.omega / FRICTION_RAMP)
        torque = -model.pole_friction * casadi.tanh(spin / self.omega / FRICTION_RAMP)
        drive, pole = _accelerations(model, position, speed, angle, spin, rig.most_force() * command - friction, torque)
        self._rates = casadi.Function("rates", [state, command], [casadi.vertcat(speed, drive, spin, pole)])
        options = {"print_level": 0, "sb": "yes", "max_iter": MOST_ITERATIONS}
        self.opti.solver("ipopt", {"print_time": False, "expand": True}, options)

    def phase(self, points: int, seconds: Any) -> Any:
        """The states of a stretch of time, as [part of the state, point], held to the equations by trapezoids."""
        opti, rig = self.opti, self.rig
        states, commands = opti.variable(4, points), opti.variable(1, points - 1)
        rates = self._rates.map(points - 1)
        mean_rates = (rates(states[:, :-1], commands) + rates(states[:, 1:], commands)) / 2
        opti.subject_to(states[:, 1:] == states[:, :-1] + seconds / (points - 1) * mean_rates)
        self.within(commands, 1.0)
        self.within(states[POSITION, :], TRAVEL_SHARE * rig.travel)
        self.within(states[SPEED, :], min(rig.limits().speed, rig.model().max_speed))
        return states

    def within(self, values: Any, most: float) -> None:
        if math.isfinite(most):
            self.opti.subject_to(self.opti.bounded(-most, values, most))

    def solved(self, value: Any) -> float:
        """NaN if the optimiser does not converge from this guess."""
        try:
            return float(self.opti.solve().value(value))
        except RuntimeError:
            return math.nan


def least_swing_up_s(rig: Rig) -> float:
    """From hanging until the pole is up for good, as a run is scored. It is the best of several local optima."""
    problem = Problem(rig)
    opti, seconds = problem.opti, problem.opti.variable()
    swing, catch = problem.phase(POINTS, seconds), problem.phase(CATCH_POINTS, CATCH_RAD / problem.omega)
    opti.subject_to([swing[:, 0] == [0, 0, math.pi, 0], swing[:, -1] == catch[:, 0], catch[SPEED:, -1] == 0])
    opti.subject_to(seconds >= 0.5 / problem.omega)
    problem.within(catch[ANGLE, :], UPRIGHT_RAD)
    opti.minimize(seconds)
    found, share = [], np.linspace(0, 1, POINTS)
    for half_swings in HALF_SWINGS:
        for growth in (0.5, 1.0):
            angle = math.pi * (1 - share**growth * np.cos(math.pi * (half_swings - 0.5) * (1 - share)))
            guess_s = 1.3 * math.pi * half_swings / problem.omega
            opti.set_initial(seconds, guess_s)
            opti.set_initial(swing[ANGLE:, :], np.array([angle, np.gradient(angle, guess_s * share)]))
            found.append(problem.solved(seconds))
    return float(np.fmin.reduce(found))


def largest_possible_knock(rig: Rig) -> float:
    """In rad/s, from rest at the centre, with the lean kept under MOST_LEAN_RAD."""
    problem = Problem(rig)
    opti, spin = problem.opti, problem.opti.variable()
    # Until the first command acts, the motion is small, and so in proportion to the knock.
    probe = 0.3 * problem.omega
    late = np.array(advance(rig.model(), PlantState(0, 0, 0, probe, 0), 0.0, LATE_TICKS * rig.period_s)[:4]) / probe
    states = problem.phase(POINTS, RECOVERY_RAD / problem.omega)
    opti.subject_to([states[:, 0] == spin * casadi.DM(late), states[SPEED:, -1] == 0])
    problem.within(states[ANGLE, :], MOST_LEAN_RAD)
    opti.minimize(-spin)
    return problem.solved(spin)
