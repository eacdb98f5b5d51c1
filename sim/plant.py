"""The mechanics behind a simulated rig."""

import math
from typing import Protocol

from upright.sim.equations import HANGING, State, advance
from upright.sim.rig import Rig


class Plant(Protocol):
    """In the units and signs of the equations. Encoder counts and wiring belong to the simulated rig."""

    touched_end_stop: bool

    @property
    def state(self) -> State:
        """The truth, with the angle unwrapped."""

    def sense(self) -> tuple[float, float]:
        """Position and angle as the sensors have them, before rounding to counts."""

    def step(self, command: float | None, seconds: float) -> None:
        """Hold `command` for this long. None is the drive off: a DC motor coasts, a stepper stops dead."""

    def push(self, spin: float) -> None:
        """Knock the pole, adding `spin` rad/s."""


class ModelPlant:
    """The rig's own equations, between two end stops."""

    def __init__(self, rig: Rig, state: State = HANGING) -> None:
        self.model, self.travel = rig.model(), rig.travel
        self.state = state
        self.touched_end_stop = False

    def sense(self) -> tuple[float, float]:
        return self.state.position, self.state.angle + self.model.angle_offset

    def step(self, command: float | None, seconds: float) -> None:
        if command is None and math.isfinite(self.model.max_speed):
            self._stop_dead(self.state.position)
        self.state = advance(self.model, self.state, command or 0.0, seconds)
        if abs(self.state.position) >= self.travel:
            self.touched_end_stop = True
            self._stop_dead(math.copysign(self.travel, self.state.position))

    def push(self, spin: float) -> None:
        self.state = self.state._replace(spin=self.state.spin + spin)

    def _stop_dead(self, position: float) -> None:
        _, speed, angle, spin, _ = self.state
        self.state = State(position, 0.0, angle, spin + self.model.pole_coupling * math.cos(angle) * speed, 0.0)
