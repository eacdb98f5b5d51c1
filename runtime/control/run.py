"""A policy's run on a connected rig, from the first test pulse to the drive going off."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from upright.files.log.writer import LogWriter
from upright.firmware_bridge.faults import Fault
from upright.firmware_bridge.protocol import Mode
from upright.runtime.alignment import lean
from upright.runtime.calibration.excitation import Moves
from upright.runtime.calibration.preparing import prepare, wait_for_lift
from upright.runtime.connection import Connection, Glitches, Sample, Stopped
from upright.runtime.control.loop import BadAction, Controller, control
from upright.runtime.control.recorder import Recorder
from upright.runtime.control.setpoint import Positioner, Setpoint
from upright.runtime.control.status import Status
from upright.runtime.host.priority import Realtime, realtime
from upright.runtime.stream import RigFault
from upright.runtime.supervision.supervisor import HardwareSupervisor, PolicySupervisor
from upright.runtime.supervision.trial import Trial, TrialResult
from upright.sim.coasting import has_heavy_pole, may_drift_to_a_stop
from upright.sim.scores import FALLEN_RAD, RunScore

SHOWN_AS_BALANCING_S = 0.3  # longer than most swings through the top, so that the live view does not flicker


@dataclass(frozen=True)
class RunResult:
    """How a run ended, and how well it went."""

    ok: bool  # no fault, and the pole was up at the end
    ended: str  # "time", "stopped", "fell", "fault", or "trial" if it failed its trial
    fault: str  # its name, or ""
    advice: str  # the fault's likely cause and what to do about it
    notices: tuple[str, ...]  # warnings that did not stop the run
    score: RunScore  # from when the policy took over
    trim_deg: float  # the offset that was being added to the angle at the end, to keep the rig centred
    realtime: Realtime  # what the operating system granted to the loop
    glitches: Glitches = field(default_factory=Glitches)  # the bad samples, from connecting to the end
    falls: int = 0  # how often the pole fell after it had been balanced
    trial: TrialResult | None = None  # only in `auto`


class PolicyRun:
    """One run. `status` and `messages` may be called from another thread while it goes on."""

    def __init__(
        self,
        connection: Connection,
        controller: Controller,
        log: LogWriter | None = None,
        trial: Trial | None = None,
        setpoint: Setpoint = None,
    ) -> None:
        """With a `trial`, the run ends as soon as that has failed."""
        self.trial = trial
        self.connection, self.controller, self._log = connection, controller, log
        self.recorder = Recorder(connection.rig, log)
        self.positioner = Positioner(connection.rig, controller, setpoint)
        self.hardware, self.policy = HardwareSupervisor(connection), PolicySupervisor(connection)
        self.granted = Realtime()
        self._phase = "starting"  # it is empty while the phase depends on whether the pole is up
        self._messages: list[str] = []
        if may_drift_to_a_stop(connection.rig):
            self._messages.append("This rig's pole is heavy, so after a stop the drive damps it for up to 6 s.")
        self._ended = self._fault = self._advice = ""

    def perform(self, balance_only: bool, seconds: float) -> None:
        """Move the rig. The caller must have permission. A fault or a stop is not raised, but given by `result`."""
        connection = self.connection
        with self.in_real_time():
            try:
                prepare(connection, self._enter)
                if balance_only:
                    self._enter("waiting for the pole to be lifted")
                    if not connection.simulated:
                        self._messages.append("Lift the pole upright by its tip, and let go when the drive takes over.")
                    wait_for_lift(connection)
                connection.arm()
                self._enter("balancing" if balance_only else "")
                self.control(seconds, FALLEN_RAD if balance_only else math.inf)
                if self.policy.fault:
                    if self.trial and self.policy.fault in (Fault.DRIVE_MISMATCH, Fault.POLE_MISMATCH):
                        self.trial.end("mismatch")
                    raise RigFault(self.policy.fault)
                self._lower_pole()
            except Stopped:
                self._ended = self._ended or "stopped"
            except RigFault as error:
                self._fault, self._advice = error.fault.label, str(error)
            except BadAction as error:
                self._fault, self._advice = "bad_action", str(error)
            finally:
                self._enter("braking")
                try:
                    connection.stop_and_check()
                except RigFault as error:
                    if not self._fault:  # the first fault is the one to report
                        self._fault, self._advice = error.fault.label, str(error)
                self._enter("stopped")
                self.recorder.finish(self._fault)

    def control(self, seconds: float, fallen_rad: float = math.inf) -> None:
        """Let the policy answer each tick for `seconds`. This neither arms nor disarms the rig."""
        connection, log, scores, trial = self.connection, self._log, self.recorder.scores, self.trial
        until_s = connection.sample.time_s + seconds - connection.rig.period_s / 2  # half a tick allows for rounding
        armed, model = connection.state.mode == Mode.ARMED, connection.rig.model()

        def record(sample: Sample) -> None:
            self.recorder.add(sample)
            self.positioner.add(scores.seconds, sample.position, scores.held)
            if armed:
                self.hardware.add(sample)
                self.policy.add(sample, scores.held)
            if trial:
                trial.add(scores.seconds, scores.up_for_s, self.policy.model.knocked)
                if trial.wants_figures(scores.up_for_s):
                    trial.judge_steadiness(scores.balance())

        def keep_going() -> bool:
            sample = connection.sample
            if sample.time_s >= until_s:
                self._ended = "time"
            elif fallen_rad < math.pi and abs(lean(model, sample)) > fallen_rad:
                self._ended = "fell"
            elif (log and log.error) or self.policy.fault:
                self._ended = "fault"
            elif trial and trial.has_failed:
                self._ended = "trial"
            return not self._ended

        with connection.recording(record):
            control(connection, self.controller, self.hardware.nudger, keep_going)

    def _lower_pole(self) -> None:
        """A pole that is left to fall swings for a minute. A heavy one can also throw a free drive to an end stop."""
        rig = self.connection.rig
        if self._ended in ("time", "trial") or has_heavy_pole(rig):
            self._enter("lowering the pole")
            Moves(self.connection, rig.model(), min(rig.limits().position, math.pi)).lower_pole()

    @contextmanager
    def in_real_time(self) -> Iterator[None]:
        if not self.connection.real_time:  # lock-step never waits, so with priority it would take a whole core
            yield
            return
        with realtime(getattr(self.connection.link, "low_latency", False)) as self.granted:
            self._messages.append(f"The loop has {self.granted}.")
            yield

    def messages(self) -> list[str]:
        return self._messages + self.policy.model.notices

    def status(self) -> Status:
        connection, scores, last = self.connection, self.recorder.scores, self.recorder.last
        sample, driving = connection.sample, connection.state.mode > Mode.IDLE
        up = scores.up_for_s > SHOWN_AS_BALANCING_S
        return Status(
            rig=connection.rig,
            phase=self._phase or ("balancing" if up else "swinging up"),
            driving=driving,
            position=sample.position,
            angle=sample.angle,
            command=sample.command,
            latency_s=sample.latency_s,
            seconds=scores.seconds,
            worst_latency_s=scores.latencies.worst_s,
            missed=last.missed if last else 0,
            setpoint=self.positioner.target,
        )

    def result(self) -> RunResult:
        """Call this after the log is closed, because writing its last rows can still fail."""
        fault, advice = self._fault, self._advice
        if self._log and self._log.error:
            fault, advice = fault or "log_failed", f"{advice} {self._log.error}".strip()
        missed = self.recorder.last.missed if self.recorder.last else 0
        score = self.recorder.scores.score(missed, fault)
        return RunResult(
            ok=score.balanced and not fault,
            ended="fault" if fault else self._ended,
            fault=fault,
            advice=advice,
            notices=tuple(self.policy.model.notices),
            score=score,
            trim_deg=math.degrees(self.controller.trim_rad),
            realtime=self.granted,
            glitches=self.connection.glitches,
            falls=self.policy.falls.falls,
            trial=self.trial.result if self.trial else None,
        )

    def _enter(self, phase: str) -> None:
        self._phase = phase
