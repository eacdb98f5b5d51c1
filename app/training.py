"""Training a policy into a checked file, and exporting a checkpoint again."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from upright.export.candidate import export_checked
from upright.sim.errors import BadInput, Failed
from upright.sim.files import PathLike, check_writable, write_atomically
from upright.sim.rig import Rig
from upright.sim.rig_file import RigLike, load_rig
from upright.train.checkpoint import load_checkpoint, save_checkpoint
from upright.train.methods import load_method
from upright.train.problem import Problem, Verdict
from upright.train.rig_problem import RigProblem
from upright.train.tasks.feasibility import check_feasible
from upright.train.tasks.pendulum import Reward
from upright.train.tasks.task import harmless_id
from upright.train.trainer import Progress, Record, Trainer, new_record, repeatable


@dataclass(frozen=True)
class Trained:
    policy: Path
    checkpoint: Path
    passed: bool
    summary: str
    score: Any  # of the file itself, on rigs or episodes that it was not screened on
    steps: int
    seconds: float


def make_problem(rig: Rig | None, task: str, reward: Reward | None = None, target: float | None = None) -> Problem:
    """A task on a rig or, without one, the Gymnasium environment whose ID is `task`."""
    if rig:
        if target is not None:
            raise BadInput("--target is for Gymnasium tasks: a rig's bar is fixed.")
        return RigProblem(rig, task, reward)
    if reward:
        raise BadInput("A reward function is for a rig's tasks: a Gymnasium environment has its own.")
    import upright.envs  # noqa: F401  (here, since a rig needs no Gymnasium)
    from upright.train.gym_problem import GymProblem

    return GymProblem(task, target)


def train_policy(
    rig: RigLike | None = None,
    output: PathLike = "policy.onnx",
    *,
    env: str | None = None,
    task: str | None = None,
    algo: str = "ppo",
    policy: str | None = None,
    target: float | None = None,
    seed: int = 0,
    steps: int | None = None,
    settings: Mapping[str, Any] | None = None,
    reward: Reward | None = None,
    resume: bool = False,
    on_progress: Callable[[Progress], None] | None = None,
) -> Trained:
    """Train until the exported file passes, then write it and its checkpoint. Raises Failed if none does.

    Give a `rig`, whose `task` is swing-up by default, or the ID of a Gymnasium `env`, whose bar `target` replaces.
    With `steps`, train for that long and keep the file, passed or not. An interrupted or failed training leaves an
    unfinished checkpoint, from which the same call goes on if given `resume`.
    """
    started, report = time.perf_counter(), on_progress or (lambda _: None)
    output = policy_path(output)
    unfinished = output.with_suffix(".unfinished.checkpoint")
    problem = problem_asked_for(rig, env, task, reward, target)
    record = replace(new_record(problem, algo, policy, seed, settings or {}), target=target)
    if steps is not None and steps < 1:
        raise BadInput(f"The number of steps must be positive, not {steps}.")
    if problem.rig and steps is None:
        check_feasible(problem.rig, problem.task)
    with repeatable(seed):
        trainer = _resumed(unfinished, problem, record) if resume else Trainer(problem, record)
        try:
            data, verdict = _search(trainer, report) if steps is None else spend(trainer, steps, report)
        except KeyboardInterrupt:
            save_checkpoint(trainer, unfinished)
            raise KeyboardInterrupt(
                f"Interrupted. Add --resume to the same command to go on from {unfinished}."
            ) from None
        except Failed as failure:
            save_checkpoint(trainer, unfinished)
            older = f" {output} is still the earlier policy." if output.exists() else ""
            raise Failed(f"{failure}{older}") from None
    checkpoint = save_checkpoint(trainer, output.with_suffix(".checkpoint"))
    if resume:
        unfinished.unlink()
    return _written(data, output, checkpoint, verdict, trainer, started)


def export_policy(
    checkpoint: PathLike,
    output: PathLike = "policy.onnx",
    *,
    env: str | None = None,
    action: str | None = None,
    temperature: float = 1.0,
    keep_failed: bool = False,
) -> Trained:
    """Export a checkpoint and check the file. One that fails is written, marked so, only with `keep_failed`.

    `env` is needed only for an ID of the form `module:Name`, to allow that module to be imported.
    """
    started, output = time.perf_counter(), policy_path(output)

    def its_problem(rig: Rig | None, task: str, target: float | None) -> Problem:
        if env is not None and env != task:
            raise BadInput(f"{checkpoint} was trained on {task}, not on {env}.")
        return make_problem(rig, task if rig else env or harmless_id(task, checkpoint), target=target)

    with repeatable(0):
        trainer = load_checkpoint(checkpoint, its_problem)
        data, verdict = export_checked(trainer, action or trainer.problem.action, temperature)
    if not (verdict.score.passed or keep_failed):
        raise Failed(
            f"Not written: this policy {verdict.summary}, which is below the bar; --keep-failed keeps it for study."
        )
    return _written(data, output, Path(checkpoint), verdict, trainer, started)


def list_settings(
    rig: RigLike | None = None,
    *,
    env: str | None = None,
    task: str | None = None,
    algo: str = "ppo",
    policy: str | None = None,
    target: float | None = None,
    settings: Mapping[str, Any] | None = None,
) -> dict[str, dict[str, Any]]:
    """Each setting that `train_policy` would use, with its `value` and its line of `help`."""
    values = new_record(problem_asked_for(rig, env, task, None, target), algo, policy, 0, settings or {}).settings
    specs = fields(load_method(algo).Settings)
    return {spec.name: {"value": values[spec.name], "help": spec.metadata["help"]} for spec in specs}


def problem_asked_for(
    rig: RigLike | None, env: str | None, task: str | None, reward: Reward | None = None, target: float | None = None
) -> Problem:
    if (rig is None) == (env is None):
        raise BadInput("Give either a rig or a Gymnasium environment to train on.")
    if env is not None and task is not None:
        raise BadInput("--task is for a rig: a Gymnasium environment is its own task.")
    return make_problem(None if rig is None else load_rig(rig), env or task or "swing-up", reward, target)


def policy_path(output: PathLike) -> Path:
    if Path(output).suffix.lower() != ".onnx":  # and so is no rig file, log or checkpoint named by mistake
        raise BadInput(f"A policy file's name ends in .onnx, and {output} does not.")
    return check_writable(output)


def _resumed(path: Path, problem: Problem, record: Record) -> Trainer:
    def same_problem(rig: Rig | None, task: str, _: float | None) -> Problem:
        if (rig, task) != (problem.rig, problem.task):
            raise BadInput(f"{path} was trained on another rig or task: leave out --resume to start again.")
        return problem

    trainer = load_checkpoint(path, same_problem)
    if _identity(trainer.record) != _identity(record):
        raise BadInput(f"{path} was trained with another method, policy or seed: leave out --resume to start again.")
    trainer.record.target = record.target
    trainer.configure(record.settings)
    return trainer


def _identity(record: Record) -> tuple[Any, ...]:
    settings = record.settings
    return record.algo, record.policy, record.seed, tuple(settings["hidden"]), settings["bins"], settings["temperature"]


def _search(trainer: Trainer, report: Callable[[Progress], None]) -> tuple[bytes, Verdict]:
    for _ in trainer.candidates(report):
        report(Progress("checking", 1.0, *trainer.record.curve[-1]))
        data, verdict = export_checked(trainer, trainer.problem.action)
        if trainer.accepts(verdict):
            return data, verdict
    if trainer.verdict is None:
        raise BadInput("That training has used all its rounds: add --set rounds=N, with a higher N, to go on.")
    weaker = trainer.problem.rig and (trainer.record.algo, trainer.record.policy) != ("ppo", "mlp")
    cause = "the default, PPO with an mlp, would do better" if weaker else trainer.problem.advice()
    raise Failed(
        f"No policy passed in {trainer.record.steps:,} steps: the last one {trainer.verdict.summary}. "
        f"Most likely {cause}."
    )


def spend(trainer: Trainer, steps: int, report: Callable[[Progress], None]) -> tuple[bytes, Verdict]:
    for _ in trainer.train(steps, report):
        pass
    return export_checked(trainer, trainer.problem.action)


def _written(
    data: bytes, output: Path, checkpoint: Path, verdict: Verdict, trainer: Trainer, started: float
) -> Trained:
    write_atomically(output, data)
    seconds = time.perf_counter() - started
    return Trained(
        output, checkpoint, verdict.score.passed, verdict.summary, verdict.score, trainer.record.steps, seconds
    )
