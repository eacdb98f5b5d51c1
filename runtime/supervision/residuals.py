"""The last moments of a run, put through the rig's equations. A residual is what they leave unexplained."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from upright.identify.rough.derivatives import derivative, second_derivative
from upright.runtime.connection import Sample
from upright.sim.arrays import Array
from upright.sim.equations import accelerations, motor_force, past_dead_band
from upright.sim.rig import Rig

STEP_S = 0.02  # differences are taken over about this long, as over less they are mostly the rounding to counts
HISTORY_STEPS = 40


class Residuals(NamedTuple):
    """One value for each step, oldest first. Where a tick was lost, `known` is False and the rest but `position` 0."""

    position: Array  # with one more step at each end
    angle: Array
    known: NDArray[np.bool_]
    force: Array  # the acceleration that the command should have given
    drive: Array  # q̈, measured less modelled, without dry friction
    pole: Array  # the residual of the pole's equation, which a force on the drive alone leaves at 0


class History:
    """The newest ticks, in a ring buffer."""

    def __init__(self, rig: Rig) -> None:
        self._model, self._period_s, self._delay_s = rig.model(), rig.period_s, rig.delay_s
        self.ticks_per_step = max(round(STEP_S * rig.rate_hz), 1)
        self.step_s = self.ticks_per_step * rig.period_s
        self._size = HISTORY_STEPS * self.ticks_per_step + 1
        self._position, self._angle, self._command = ([0.0] * self._size for _ in range(3))
        self._ticks = range(0)  # those in the buffer
        self._missed = 0

    @property
    def steps(self) -> int:
        return (len(self._ticks) - 1) // self.ticks_per_step

    def add(self, sample: Sample) -> None:
        first = max(self._ticks.start if self._ticks else sample.tick, sample.tick + 1 - self._size)
        for tick in range(max(self._ticks.stop, first), sample.tick + 1):
            # A lost tick got no answer, so it had the command that the next one shows. A missed one counts as lost,
            # since for a `Hardware` object its readings are only interpolated.
            slot, lost = tick % self._size, tick < sample.tick or sample.missed > self._missed
            self._position[slot], self._angle[slot] = (math.nan, math.nan) if lost else (sample.position, sample.angle)
            self._command[slot] = sample.command
        self._ticks, self._missed = range(first, sample.tick + 1), sample.missed

    def moved(self, steps: int) -> float:
        """The change of position over the last few steps."""
        newest = self._ticks[-1]
        return self._position[newest % self._size] - self._position[(newest - steps * self.ticks_per_step) % self._size]

    def residuals(self) -> Residuals:
        model, step_s = self._model, self.step_s
        ticks = np.array(self._ticks[:: -self.ticks_per_step][::-1])
        position, angle = (np.take(values, ticks, mode="wrap") for values in (self._position, self._angle))
        force = second_derivative(self._driven_distance(ticks), step_s)
        speed, spin = derivative(position, step_s), derivative(angle, step_s)
        states = np.stack([position[1:-1], speed, angle[1:-1], spin, force, np.zeros_like(force)], axis=1)
        modelled = np.array([accelerations(model, *state) for state in states.tolist()])
        drive = second_derivative(position, step_s) - modelled[:, 0]
        pole = second_derivative(angle, step_s) - modelled[:, 1] + model.pole_coupling * np.cos(angle[1:-1]) * drive

        known = np.isfinite(pole)
        seen = np.isfinite(position)
        angle, force, drive, pole = (np.where(known, values, 0.0) for values in (angle[1:-1], force, drive, pole))
        return Residuals(np.interp(ticks, ticks[seen], position[seen]), angle, known, force, drive, pole)

    def _driven_distance(self, ticks: NDArray[np.int_]) -> Array:
        """The drive's force, integrated twice up to these ticks. Its lag is taken as part of its delay."""
        model, period_s, every_tick = self._model, self._period_s, np.array(self._ticks)
        command = np.take(self._command, every_tick[:-1], mode="wrap")
        drive = past_dead_band(command, model.drive_dead_band, model.drive_dead_band_skew)
        force = model.drive_gain * drive
        if model.drive_coasting or math.isfinite(model.drive_current_limit):  # these depend on the speed
            position = np.take(self._position, every_tick, mode="wrap")
            acting_ticks = every_tick[:-1] + self._delay_s / period_s
            speeds = np.nan_to_num(np.interp(acting_ticks, every_tick[:-1], np.diff(position) / period_s))
            force = np.array([motor_force(model, *each) for each in zip(force, np.abs(drive), speeds, strict=True)])
        speed = np.append(0.0, np.cumsum(force) * period_s)
        distance = np.append(0.0, np.cumsum(speed[1:] + speed[:-1]) * period_s / 2)
        return np.interp(ticks - (model.drive_lag_s + self._delay_s) / period_s, every_tick, distance)
