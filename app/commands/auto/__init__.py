"""Calibrate, identify, train and run, on one connection, with each step's file kept in a folder."""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from upright.commands.auto.folder import POLICY, SIMULATED, STEP_FILES, laptop_command, steps_left
from upright.commands.auto.steps import Steps
from upright.commands.auto.trials import Trials
from upright.commands.calibration import check_simulable
from upright.commands.running import run_policy
from upright.extras import MissingExtra
from upright.files.errors import BadInput
from upright.files.kinds import ANY
from upright.files.outputs import claim, exclusive, kept_note
from upright.files.reading import PathLike
from upright.runtime.calibration.preparing import Confirm, get_permission
from upright.runtime.connection import Connection
from upright.runtime.control.run import RunResult
from upright.runtime.control.setpoint import Setpoint
from upright.runtime.control.status import Status
from upright.runtime.host.ports import Port, connect
from upright.runtime.supervision.trial import TrialResult
from upright.sim.rig_file import RigLike, load_rig


@dataclass(frozen=True)
class AutoResult:
    folder: Path
    steps: list[str]  # those that were done now, and not found done
    computing_s: float = 0.0  # fitting and training, with any retries
    policy: Path | None = None
    run_log: Path | None = None
    run: RunResult | None = None
    laptop_command: str = ""  # in place of the policy and the run, on an install that cannot train
    kept: list[Path] = field(default_factory=list)  # where the files of the steps that were done again are now
    trials: list[TrialResult] = field(default_factory=list)  # what each policy that was tried showed on the rig


def run_auto(
    rig: RigLike,
    output: PathLike | None = None,
    *,
    port: Port = None,
    seconds: float | None = None,
    setpoint: Setpoint = None,
    seed: int = 0,
    yes: bool = False,
    confirm: Confirm | None = None,
    stop: threading.Event | None = None,
    on_message: Callable[[str], None] | None = None,
    on_moving: Callable[[], None] | None = None,
    on_progress: Callable[[Any], None] | None = None,
    on_status: Callable[[Status], None] | None = None,
) -> AutoResult:
    """Take a rig from its six keys to a balanced pole, resuming from what the folder `output` already holds.

    The folder is by default `auto-NAME`, after the rig file. The rest is as for `calibrate_rig`, `train_policy` and
    `run_policy`. The run is also the policy's trial: one that fails it is refitted, trained on and tried again, up to
    three times. Without the `train` extra it records, and returns the command to run on a laptop.
    """
    rig, say = load_rig(rig), on_message or (lambda _: None)
    check_simulable(port, rig)
    folder = Path(f"auto-{Path(rig.name).stem}" if output is None else output)
    steps = Steps(rig, folder, seed, say, on_progress)
    with exclusive(folder), ExitStack() as stack:
        with claim({folder / name: ANY for names in STEP_FILES.values() for name in names}):
            left = steps_left(folder, rig)  # while no other command is writing these files
        connection: Connection | None = None
        is_permitted = yes

        def connected() -> Connection:
            nonlocal connection
            if connection is None:
                connection = stack.enter_context(connect(port, rig))
                connection.stop = stop or connection.stop
            return connection

        def ask_permission() -> None:
            nonlocal is_permitted
            get_permission(connected(), confirm, is_permitted)
            is_permitted = True

        def calibrate() -> None:
            steps.calibrate(connected(), confirm=confirm, stop=stop, on_moving=on_moving)

        def run(log: Path, trial: bool) -> RunResult:
            ask_permission()
            options: dict[str, Any] = {"stop": stop, "on_status": on_status, "on_message": on_message}
            options |= {"seconds": seconds, "setpoint": setpoint}
            return run_policy(folder / POLICY, connected(), log=log, yes=True, trial=trial, **options)

        # The port and the owner may still refuse, so they are asked before any file changes.
        if kept := steps.set_aside(left, before_writing=ask_permission if "calibrate" in left else lambda: None):
            say(f"Some files were unfinished or out of date. {kept_note(kept)}")
        if done := [step for step in STEP_FILES if step not in left]:
            say(f"Going on from the files in {folder}, which already holds these steps: {', '.join(done)}.")
        if "calibrate" in left:
            calibrate()
        try:
            if "identify" in left:
                steps.identify()
            if "train" in left:
                steps.train()
        except MissingExtra:
            command = laptop_command(folder, steps_left(folder, rig), seed)
            recorded = [step for step in left if step == "calibrate"]
            return AutoResult(folder, recorded, laptop_command=command, kept=steps.kept)
        if (folder / SIMULATED).exists() and not connected().simulated:
            raise BadInput(f"{folder} was made from a simulated rig, and this one is real: give another with -o.")
        trials = Trials(steps, connected(), run, calibrate)
        log, result = trials.perform(warn="calibrate" in left)
    return AutoResult(
        folder,
        steps=[*left, "run"],
        computing_s=steps.computing_s,
        policy=folder / POLICY if result else None,
        run_log=log if log and log.exists() else None,
        run=result,
        laptop_command=trials.laptop_command,
        kept=steps.kept,
        trials=trials.results,
    )
