"""Undoing the flaws that a rig file states for its sensors, for the host's own predictions and checks."""

import numpy as np

from upright.runtime.connection import Sample
from upright.sim.delay import DelayLine
from upright.sim.equations import Model, wrap
from upright.sim.sensors import corrected_angle


def lean(model: Model, sample: Sample) -> float:
    """The pole's true angle from upright, in [-π, π]. A potentiometer can read the top 8° off."""
    return wrap(float(corrected_angle(model, sample.angle, np)))


class Aligner:
    """Corrects the angle, and delays the earlier sensor to match the later one.

    The samples are then those of a rig with true sensors, whose commands act `Rig.delay_s` late.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        skew_s = model.angle_delay_s - model.position_delay_s
        self._position, self._angle = DelayLine(max(skew_s, 0.0)), DelayLine(max(-skew_s, 0.0))

    def add(self, sample: Sample) -> Sample:
        self._position.record(sample.time_s, sample.position)
        self._angle.record(sample.time_s, float(corrected_angle(self._model, sample.angle, np)))
        return sample._replace(position=self._position.read(), angle=self._angle.read())
