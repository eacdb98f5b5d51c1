"""The work after each tick's command has been sent: updating the log, the scores and the angle's trim."""

import math

from upright.files.log.writer import LogWriter
from upright.runtime.alignment import lean
from upright.runtime.connection import Sample
from upright.runtime.control.loop import Controller
from upright.runtime.control.scoring import Scorekeeper
from upright.sim.equations import clip
from upright.sim.rig import Rig

# The trim is slow integral action. A tilted base or a wrong zero makes the rig balance off centre, so the position is
# integrated into an offset of the angle. The policy then sees the pole lean outwards, and brings the rig back.
MAX_TRIM_RAD = math.radians(3)  # anti-windup: more than a plausible tilt, and little enough for a policy to balance
TRIM_RAD_PER_S = math.radians(0.7)  # the rate at the end of the travel, which is far slower than any policy


class Recorder:
    def __init__(self, rig: Rig, controller: Controller, log: LogWriter | None = None) -> None:
        self.scores = Scorekeeper()
        self.last: Sample | None = None
        self.longest_lapse = self._lapse = 0  # a lapse is a number of deadlines missed in a row
        self._model, self._controller, self._log = rig.model(), controller, log
        self._trim_gain = TRIM_RAD_PER_S * rig.period_s / rig.travel  # 0 for a slip ring, which has no centre

    def add(self, sample: Sample) -> None:
        time_s, position, _, command, _, latency_s, missed, _ = sample
        last, self.last = self.last, sample
        if last:
            newly_missed = missed - last.missed
            self._lapse = self._lapse + newly_missed if newly_missed > 0 else 0
            self.longest_lapse = max(self.longest_lapse, self._lapse)
            if self._log:  # the log is one row behind, so that its last row can get the fault that ends the run
                self._log.write(*last)
        self.scores.add(time_s, position, lean(self._model, sample), command, latency_s)
        if self.scores.held:
            trim_rad = self._controller.trim_rad + self._trim_gain * position
            self._controller.trim_rad = clip(trim_rad, -MAX_TRIM_RAD, MAX_TRIM_RAD)

    def finish(self, fault: str) -> None:
        if self._log and self.last:
            self._log.write(*self.last._replace(fault=fault))
