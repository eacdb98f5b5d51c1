"""The files in `auto`'s folder, which of its steps they hold, and how to do the rest on a laptop."""

import itertools
import os
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from upright.commands.calibration import rig_file_beside
from upright.files.errors import BadInput
from upright.runtime.matching import count_limit
from upright.runtime.policy_file import load_policy
from upright.sim.rig import Rig
from upright.sim.rig_file import load_rig
from upright.sim.scores import is_worth_a_trial

LOG, FITTED, POLICY, SIMULATED = "log.csv", "fitted.toml", "policy.onnx", "simulated.txt"
RECORDED, CHECKPOINT = rig_file_beside(Path(LOG)).name, "policy.checkpoint"
# The files that each step writes, in the order of the steps. Redoing a step makes all that follow it stale.
STEP_FILES = {
    "calibrate": (LOG, RECORDED, SIMULATED),
    "identify": (FITTED, "fitted.fit.json"),
    "train": (POLICY, CHECKPOINT),
}


def steps_left(folder: Path, rig: Rig) -> list[str]:
    """The steps before the run that the folder does not hold. It may hold a laptop's policy without the fit."""
    recorded = load_rig(folder / RECORDED) if (folder / RECORDED).exists() else None
    fitted = load_rig(folder / FITTED) if (folder / FITTED).exists() else None
    policy = load_policy(folder / POLICY) if (folder / POLICY).exists() else None
    differs = {
        RECORDED: recorded and _without_directions(recorded) != _without_directions(_on_board_of(recorded, rig)),
        FITTED: fitted and _hardware(fitted) != _hardware(_on_board_of(fitted, rig)),
        POLICY: policy and (policy.rig is None or _hardware(policy.rig) != _hardware(_on_board_of(policy.rig, rig))),
    }
    if foreign := next(filter(differs.get, differs), None):
        raise BadInput(
            f"{folder / foreign} was made from another rig file than {rig.name} as it is now: "
            "give another folder with -o, or move this one away."
        )
    if not (recorded and (folder / LOG).exists()):
        return list(STEP_FILES)
    is_usable = policy and (policy.passed or is_worth_a_trial(policy.metadata.get("score", {})))
    if policy and is_usable and policy.task == "swing-up" and fitted in (None, policy.rig):
        return []
    return ["train"] if fitted else ["identify", "train"]


def _on_board_of(earlier: Rig, rig: Rig) -> Rig:
    """The rig with the limit that calibration would record on the board that `earlier` was recorded on."""
    return replace(rig, max_counts_per_s=count_limit(rig, earlier.max_counts_per_s))


def _without_directions(rig: Rig) -> Rig:
    return replace(rig, motor_direction=None, position_direction=None, angle_direction=None)


def _hardware(rig: Rig) -> Rig:
    """The rig without what calibration and the fit add to it."""
    return replace(_without_directions(rig), dynamics=None, uncertainty={})


def first_unused_name(folder: Path, pattern: str) -> Path:
    return next(path for number in itertools.count(1) if not (path := folder / pattern.format(number)).exists())


def laptop_command(
    folder: Path, steps: list[str], seed: int, trial_logs: Sequence[Path] = (), train_on: bool = False
) -> str:
    """The shell line that does these steps on a computer that can train."""
    commands = [["cd", str(folder) if folder.is_absolute() else f".{os.sep}{folder}"]]
    if "identify" in steps:
        commands.append(
            ["upright", "identify", LOG, *(log.name for log in trial_logs), "--rig", RECORDED, "-o", FITTED]
        )
    seed_option = ["--seed", str(seed)] if seed else []
    from_option = ["--from", CHECKPOINT] if train_on and (folder / CHECKPOINT).exists() else []
    commands.append(["upright", "train", "--rig", FITTED, *seed_option, *from_option, "--for-trial", "-o", POLICY])
    return " && ".join(map(shell_line, commands))


def shell_line(words: list[str]) -> str:
    """The words, quoted for this system's shell. Windows uses double quotes, which its paths cannot contain."""
    if os.name == "nt":
        return " ".join(word if shlex.quote(word) == word else f'"{word}"' for word in words)
    return shlex.join(words)
