"""The work after each tick's command has been sent: updating the log and the scores."""

from upright.files.log.writer import LogWriter
from upright.runtime.alignment import lean
from upright.runtime.connection import Sample
from upright.runtime.control.scoring import Scorekeeper
from upright.sim.rig import Rig


class Recorder:
    def __init__(self, rig: Rig, log: LogWriter | None = None) -> None:
        self.scores = Scorekeeper()
        self.last: Sample | None = None
        self.longest_lapse = self._lapse = 0  # a lapse is a number of deadlines missed in a row
        self._model, self._log = rig.model(), log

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

    def finish(self, fault: str) -> None:
        if self._log and self.last:
            self._log.write(*self.last._replace(fault=fault))
