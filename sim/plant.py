"""The plant: the mechanics of a simulated rig."""

import math
import random
from typing import Protocol

from upright.sim.delay import CommandDelay, DelayLine
from upright.sim.equations import HANGING, Model, PlantState, advance, clip
from upright.sim.rig import Rig
from upright.sim.sensors import SENSOR_KEYS, sensed_angle
from upright.sim.vibration import VIBRATION_KEYS, vibrate


class Plant(Protocol):
    """Mechanics in the units and signs of the equations. The simulated rig adds encoder counts and wiring."""

    touched_end_stop: bool

    @property
    def state(self) -> PlantState:
        """The true state, with the angle unwrapped."""

    def sense(self) -> tuple[float, float]:
        """Position and angle as the sensors have them, before rounding to counts."""

    def step(self, command: float | None, seconds: float) -> None:
        """Hold `command` for this long. None turns the drive off: a DC motor coasts, and a stepper stops."""

    def push(self, spin: float) -> None:
        """Knock the pole, adding `spin` rad/s."""


class ModelSensors:
    """The two sensors, with the flaws that the model gives them. Their noise repeats from run to run."""

    def __init__(self, model: Model, position: float, angle: float) -> None:
        self._model, self._rng, self._time_s = model, random.Random(0), 0.0
        self._position, self._angle = DelayLine(model.position_delay_s), DelayLine(model.angle_delay_s)
        self.follow(0.0, position, angle)

    def follow(self, seconds: float, position: float, angle: float) -> None:
        """Take the true position and angle, this long after the last."""
        self._time_s += seconds
        self._position.record(self._time_s, position)
        self._angle.record(self._time_s, angle)

    def read(self) -> tuple[float, float]:
        model, gauss = self._model, self._rng.gauss
        angle = sensed_angle(model, self._angle.read()) + model.angle_offset
        return self._position.read() + gauss(0, model.position_noise), angle + gauss(0, model.angle_noise)


class ModelPlant:
    """The rig's own equations, between two end stops.

    A stepper that meets an end stop loses steps: its count runs on while the cart or arm stands still.
    """

    def __init__(self, rig: Rig, state: PlantState = HANGING) -> None:
        self.model, self.travel = rig.model(), rig.travel
        self.state = state
        self.touched_end_stop = False
        self._stepper = rig.drive == "stepper"
        self._delay = CommandDelay(self.model.drive_delay_s)
        has_flawed_sensors = any(getattr(self.model, key) for key in (*SENSOR_KEYS, *VIBRATION_KEYS))
        self._sensors = ModelSensors(self.model, state.position, state.angle) if has_flawed_sensors else None
        self._bend = (0.0, 0.0)  # of a flexing mode, with its quadrature
        self._lost = self._slip_speed = 0.0  # how far, and how fast, a stepper's count has run ahead

    def sense(self) -> tuple[float, float]:
        if self._sensors:
            return self._sensors.read()
        return self.state.position + self._lost, self.state.angle + self.model.angle_offset

    def step(self, command: float | None, seconds: float) -> None:
        for acting, acting_s in self._delay.pass_on(command, seconds):
            speed = self.state.speed
            self._move(acting, acting_s)
            if self._sensors:
                self._bend = vibrate(self.model, *self._bend, self.state.speed - speed, self.state.angle, acting_s)
                self._sensors.follow(acting_s, self.state.position + self._lost, self.state.angle + self._bend[0])

    def push(self, spin: float) -> None:
        self.state = self.state._replace(spin=self.state.spin + spin)

    def _move(self, command: float | None, seconds: float) -> None:
        model = self.model
        if command is None:
            model = model._replace(drive_damping=0.0)  # an open bridge carries no current, so back EMF cannot brake
        if self._stepper:  # it stops at once when off, and else its rotor catches up with any slipping count
            self._jerk_drive(0.0, -self.state.speed if command is None else self._slip_speed)
        self._slip_speed = 0.0
        self.state = advance(model, self.state, command or 0.0, seconds)
        position, speed = self.state.position, self.state.speed
        if overshoot := position - clip(position, -self.travel, self.travel):
            self.touched_end_stop = True
            outward_speed = speed if speed * overshoot > 0 else 0.0
            self._jerk_drive(-overshoot, -outward_speed)
            if self._stepper:
                self._lost += overshoot
                self._slip_speed = outward_speed

    def _jerk_drive(self, distance: float, speed_change: float) -> None:
        """Change the drive's position and speed in an instant. The pole's inertia turns it the other way."""
        position, speed, angle, spin, drive = self.state
        coupling = self.model.pole_coupling * math.cos(angle)
        self.state = PlantState(
            position + distance,
            speed + speed_change,
            angle - coupling * distance,
            spin - coupling * speed_change,
            drive,
        )
