"""Learning from the rig: try the policy, and if it does badly, fit again, train on and try again."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from upright.commands.auto.folder import CHECKPOINT, POLICY, STEP_FILES, first_unused_name, laptop_command
from upright.commands.auto.steps import Steps
from upright.extras import MissingExtra
from upright.files.errors import BadInput, Failed
from upright.files.kinds import ANY
from upright.files.outputs import claim, kept_note
from upright.identify.diagnosis.mismatch import DynamicsChanged
from upright.runtime.connection import Connection
from upright.runtime.control.run import RunResult
from upright.runtime.policy_file import load_policy, with_trial
from upright.runtime.supervision.trial import TrialResult
from upright.sim.scores import SWING_UP_S

MOST_RETRIES = 3
WARNING_S = 3.0  # time to step back before the rig moves again
STEADIER = 0.8  # a policy that holds the pole is trained on only while each new one shakes less than this share as much
CHANGE_PER_DEG = 0.2  # to compare two balances: this much change of command a tick counts as 1° of RMS
SOUND_IN_SIMULATION = 0.85  # the share of rigs held, above which a failure on the rig shows a gap in the model
FINDINGS = {
    "not_up": f"the pole was not up within {SWING_UP_S:g} s",
    "fell": "the pole fell",
    "mismatch": "the rig did not move as its model says",
    "unsteady": "the pole stayed up, but shook far more than in simulation",
}

Run = Callable[[Path, bool], RunResult]  # runs the folder's policy with this log, as a trial or not


@dataclass(frozen=True)
class Attempt:
    log: Path
    run: RunResult
    trial: TrialResult
    files: dict[Path, bytes | None]  # of its fit and its policy

    @property
    def shaking(self) -> float:
        return (self.trial.rms_deg or 0.0) + (self.trial.command_change or 0.0) / CHANGE_PER_DEG

    @property
    def merit(self) -> tuple[bool, float]:
        return self.trial.held, -self.shaking if self.trial.held else self.trial.held_s


class Trials:
    """The run is the trial: a policy that does well is never interrupted."""

    def __init__(self, steps: Steps, connection: Connection, run: Run, calibrate: Callable[[], None]) -> None:
        self._steps, self._connection, self._run, self._calibrate = steps, connection, run, calibrate
        self._folder, self._say = steps.folder, steps.say
        self._attempts: list[Attempt] = []  # on the rig as it is now
        self.results: list[TrialResult] = []
        self.laptop_command = ""  # for the next try, on an install that cannot train

    def perform(self, warn: bool) -> tuple[Path | None, RunResult | None]:
        """Returns the last run and its log. `warn` is whether the owner's permission to move is from a while ago."""
        for retry in range(1, MOST_RETRIES + 2):
            announcement = f"Retry {retry} of at most {MOST_RETRIES}"
            try:
                attempt = self._try(warn or retry > 1)
            except DynamicsChanged as changed:
                if retry > MOST_RETRIES:
                    raise
                self._say(f"{changed.finding} {announcement}: measuring the rig again.")
                self._measure_again(retry)
            else:
                if attempt.trial.outcome not in FINDINGS or self._connection.stop.is_set():
                    return attempt.log, attempt.run
                finding = f"In its trial {FINDINGS[attempt.trial.outcome]}."
                if retry > MOST_RETRIES or not self._may_improve():
                    self._say(finding)
                    break
                self._say(f"{finding} {announcement}: learning from that run.")
                if not self._learn(retry):
                    break
            if self.laptop_command:
                return None, None
        return self._finish()

    def _try(self, warn: bool) -> Attempt:
        log, run = self._start_run(warn, is_trial=True)
        assert run.trial
        self.results.append(run.trial)
        self._record(run.trial)
        paths = [self._folder / name for step in ("identify", "train") for name in STEP_FILES[step]]
        files = {path: path.read_bytes() if path.exists() else None for path in paths}
        self._attempts.append(Attempt(log, run, run.trial, files))
        return self._attempts[-1]

    def _start_run(self, warn: bool, is_trial: bool) -> tuple[Path, RunResult]:
        if warn and not self._connection.simulated:
            self._say(f"The rig moves again in {WARNING_S:g} s: stand clear.")
            self._connection.listen(WARNING_S)
        log = first_unused_name(self._folder, "run-{}.csv")
        return log, self._run(log, is_trial)

    def _record(self, trial: TrialResult) -> None:
        """Only a real rig's trial says anything about a real rig. A success that is recorded is not written again."""
        path = self._folder / POLICY
        is_news = trial.outcome and not trial.outcome == load_policy(path).trial.get("outcome") == "balanced"
        if is_news and not self._connection.simulated:
            with claim({path: ANY}) as outputs:
                outputs.write({path: with_trial(path.read_bytes(), asdict(trial))}, disposable=[path])

    def _may_improve(self) -> bool:
        *earlier, last = self._attempts
        held = [attempt.shaking for attempt in earlier if attempt.trial.held]
        return not held or (last.trial.held and last.shaking < STEADIER * min(held))

    def _learn(self, retry: int) -> bool:
        """Fit to every log so far, and train on. Returns whether there is a new policy, or a command that makes one."""
        steps, logs = self._steps, [attempt.log for attempt in self._attempts]
        checkpoint = self._folder / CHECKPOINT
        try:
            try:
                steps.identify(logs)
            except BadInput as error:
                if isinstance(error, MissingExtra):
                    raise
                self._say(f"The earlier fit stays. {error}")
            steps.train(checkpoint if checkpoint.exists() else None, retry)
        except MissingExtra:
            command = laptop_command(self._folder, ["identify", "train"], steps.seed + retry, logs, train_on=True)
            if self._attempts[-1].trial.held:
                self._say(f"This install cannot train. For a steadier policy, run this on a laptop: {command}")
                return False
            self.laptop_command = command
        except Failed as failure:
            self._say(str(failure))
            return False
        return True

    def _measure_again(self, retry: int) -> None:
        """The logs so far are of a rig that has changed since, but the weights are still a good start."""
        steps, self._attempts = self._steps, []
        kept = steps.set_aside(list(STEP_FILES))
        self._say(kept_note(kept))
        self._calibrate()
        try:
            steps.identify()
            steps.train(next((path for path in kept if path.name == CHECKPOINT), None), retry)
        except MissingExtra:
            self.laptop_command = laptop_command(self._folder, ["identify", "train"], steps.seed)

    def _finish(self) -> tuple[Path, RunResult]:
        """Put the best policy back, and run it if it held the pole. Else say why none did."""
        best = max(reversed(self._attempts), key=lambda attempt: attempt.merit)
        with claim(dict.fromkeys(best.files, ANY), keep_in=self._folder) as outputs:
            self._steps.kept += outputs.write(best.files)
        if len(self._attempts) > 1:
            self._say(f"The best policy is that of {best.log.name}, and is kept as {POLICY}.")
        if best.trial.held:
            return self._start_run(warn=True, is_trial=False)
        last = self._attempts[-1]
        return last.log, replace(last.run, ok=False, advice=self._why_none_held(best))

    def _why_none_held(self, best: Attempt) -> str:
        count, policy = len(self._attempts), load_policy(self._folder / POLICY)
        trials = "its trial:" if count == 1 else f"{count} trials. In the best,"
        what = f"No policy kept the pole up in {trials} {FINDINGS[best.trial.outcome]}."
        rigs = policy.metadata["score"]["rigs"]
        held = rigs - policy.metadata["score"]["not_held"]
        if held < SOUND_IN_SIMULATION * rigs:
            return (
                f"{what} In simulation too it holds only {held} of {rigs} rigs. {self._steps.explain_failure()}".strip()
            )
        return (
            f"{what} In simulation it holds {held} of {rigs} rigs, so this rig does something that its model lacks, "
            f"such as flexing, cogging or losing steps: `upright report {best.log}` shows the run."
        )
