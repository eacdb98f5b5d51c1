"""The steps of `auto` that make its files: recording, fitting and training."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from upright.commands.auto.folder import CHECKPOINT, FITTED, LOG, POLICY, RECORDED, SIMULATED, STEP_FILES
from upright.commands.calibration import calibrate_rig
from upright.extras import explain_missing_extras
from upright.files.errors import BadInput
from upright.files.kinds import ANY, NEW
from upright.files.outputs import claim, kept_note
from upright.files.policy_outputs import unfinished_beside
from upright.runtime.connection import Connection
from upright.sim.rig import Rig


class Steps:
    """Each method that computes raises `MissingExtra` on an install that cannot train."""

    def __init__(
        self, rig: Rig, folder: Path, seed: int, say: Callable[[str], None], on_progress: Callable[[Any], None] | None
    ) -> None:
        self.rig, self.folder, self.seed, self.say, self._on_progress = rig, folder, seed, say, on_progress
        self.computing_s = 0.0  # in all
        self.kept: list[Path] = []  # where the earlier files are now

    def calibrate(self, connection: Connection, **options: Any) -> None:
        """`options` are those of `calibrate_rig`."""
        calibrate_rig(self.rig, self.folder / LOG, port=connection, yes=True, on_message=self.say, **options)
        if connection.simulated:
            with claim({self.folder / SIMULATED: NEW}) as outputs:
                outputs.write({self.folder / SIMULATED: f"{LOG} was recorded on a simulated rig.\n"})

    def set_aside(self, steps: Sequence[str], before_writing: Callable[[], None] = lambda: None) -> list[Path]:
        """Move these steps' files away. The last step's go first, so that an interruption leaves none that is stale."""
        stale = [self.folder / name for step in reversed(steps) for name in STEP_FILES[step]]
        with claim(dict.fromkeys(stale, ANY), inputs=[self.rig.name], keep_in=self.folder) as outputs:
            before_writing()
            kept = outputs.write(dict.fromkeys(stale))
        self.kept += kept
        return kept

    def identify(self, trial_logs: Sequence[Path] = ()) -> None:
        folder, started_s = self.folder, time.perf_counter()
        with explain_missing_extras():
            from upright.commands.identification import identify_rig

            self.say(f"Fitting the dynamics{' again, to the trial too' if trial_logs else ''}, with the drive off.")
            fit = identify_rig([folder / LOG, *trial_logs], rig=folder / RECORDED, output=folder / FITTED)
        for note in fit.notes:
            self.say(note)
        self.kept += fit.kept
        self.computing_s += time.perf_counter() - started_s

    def train(self, start_from: Path | None = None, attempt: int = 0) -> None:
        """Each `attempt` has a seed of its own, so that a fit which has hardly changed still gives another policy."""
        folder, started_s = self.folder, time.perf_counter()
        with explain_missing_extras():
            from upright.training import train_policy

            what = "on from the same weights" if start_from else "a policy"
            self.say(f"Training {what}, with the drive off. The rig will then move again.")
            train = partial(
                train_policy,
                folder / FITTED,
                folder / POLICY,
                seed=self.seed + attempt,
                start_from=start_from,
                for_trial=True,
                on_progress=self._on_progress,
                on_message=self.say,
            )
            trained = None
            try:
                if unfinished_beside(folder / POLICY).exists():
                    with suppress(BadInput):  # it is of another fit or seed, or has used all its rounds
                        trained = train(resume=True)
                    if trained is None:
                        self._set_unfinished_aside()
                trained = trained or train()
            except KeyboardInterrupt:
                raise KeyboardInterrupt(f"Interrupted. The same command goes on from the files in {folder}.") from None
        below = "" if trained.passed else " That is below the pass threshold, so its trial on the rig decides."
        self.say(f"In simulation, the policy {trained.summary}.{below}")
        self.kept += trained.kept
        self.computing_s += time.perf_counter() - started_s

    def explain_failure(self) -> str:
        """What experiments in simulation show. It is empty if they cannot be made here."""
        if not (self.folder / CHECKPOINT).exists():
            return ""
        with explain_missing_extras():
            from upright.training import explain_failure

            self.say("Looking for the cause by experiments in simulation, with the drive off.")
            return explain_failure(self.folder / CHECKPOINT, self._on_progress)

    def _set_unfinished_aside(self) -> None:
        unfinished = unfinished_beside(self.folder / POLICY)
        with claim({unfinished: ANY}) as outputs:
            if kept := outputs.write({unfinished: None}):
                self.say(f"The unfinished training cannot go on, so it starts again. {kept_note(kept)}")
        self.kept += kept
