"""Training a policy into a checked file, and exporting a checkpoint again."""

import signal
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from upright.export.classical_policy import export_classical
from upright.export.trained_policy import export_checked
from upright.export.until_passed import HURRIED, is_in_a_hurry, train_until_passed
from upright.files.errors import BadInput, Failed
from upright.files.kinds import CHECKPOINT
from upright.files.outputs import claim, holds, naming_kept
from upright.files.policy_outputs import checkpoint_beside, claim_policy, unfinished_beside
from upright.files.reading import PathLike
from upright.runtime.host.priority import on_signals
from upright.sim.rig import Rig
from upright.sim.rig_file import RigLike, load_rig
from upright.sim.scores import is_worth_a_trial
from upright.train.checkpoint import checkpoint_bytes, load_checkpoint, read_checkpoint
from upright.train.classical.design import LqrDesign
from upright.train.experiments import find_cause
from upright.train.methods import LQR, load_method
from upright.train.problems.problem import Problem, Verdict
from upright.train.problems.rig_problem import RigProblem
from upright.train.tasks.rig.feasibility import check_feasible
from upright.train.tasks.rig.pendulum import Reward
from upright.train.tasks.task import harmless_id
from upright.train.trainer import Progress, Record, Trainer, new_record, repeatable


@dataclass(frozen=True)
class Trained:
    policy: Path
    checkpoint: Path | None  # the classical controller has none
    passed: bool
    summary: str
    score: Any  # the file's own, in the acceptance test
    steps: int
    seconds: float
    kept: list[Path]  # where the earlier files of these names are now
    notes: list[str]  # each reason why plain torch was used in place of the fused kernels
    design: LqrDesign | None = None  # of the classical controller


def make_problem(rig: Rig | None, task: str, reward: Reward | None = None, target: float | None = None) -> Problem:
    """A task on a rig or, without one, the Gymnasium environment whose ID is `task`."""
    if rig:
        if target is not None:
            raise BadInput("--target is for Gymnasium tasks: a rig's pass threshold is fixed.")
        return RigProblem(rig, task, reward)
    if reward:
        raise BadInput("A reward function is for a rig's tasks: a Gymnasium environment has its own.")
    import upright.envs  # noqa: F401  (it registers our environments; a rig needs no Gymnasium)
    from upright.train.problems.gym_problem import GymProblem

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
    start_from: PathLike | None = None,
    for_trial: bool = False,
    on_progress: Callable[[Progress], None] | None = None,
    on_message: Callable[[str], None] | None = None,
) -> Trained:
    """Train until the exported file passes, then write it and its checkpoint. Raises Failed if none does.

    Give a `rig`, whose `task` is swing-up by default, or the ID of a Gymnasium `env`. `target` replaces that
    environment's pass threshold. With `steps`, train for that long and keep the file, passed or not.

    An interrupted or failed training leaves an unfinished checkpoint. The same call with `resume` goes on from it.
    `start_from` names a checkpoint whose weights to start with, as after a new fit of the same rig. With `for_trial`, a
    rig's policy that misses the pass threshold is written too, for `auto` to try on the rig.
    With `algo="lqr"`, the file holds the classical controller: an LQR, with energy pumping for the swing-up.
    `on_message` is given each of the result's `notes` as soon as it is known.
    """
    started = time.perf_counter()
    report = on_progress or (lambda _: None)
    output = Path(output)
    unfinished = unfinished_beside(output)
    problem = problem_asked_for(rig, env, task, reward, target)
    if algo == LQR:
        learning = {"--policy": policy, "--steps": steps, "--set": settings, "--resume": resume, "--from": start_from}
        if given := [name for name, value in (learning | {"a reward": reward}).items() if value]:
            raise BadInput(f"The LQR is designed and not learned, so it does not take {' or '.join(given)}.")
        return _write_classical(problem, output, seed, for_trial)
    shorter_rounds = HURRIED if is_in_a_hurry(problem, for_trial) else {}
    record = new_record(problem, algo, policy, seed, {**shorter_rounds, **(settings or {})})
    record.target = target
    if steps is not None and steps < 1:
        raise BadInput(f"The number of steps must be positive, not {steps}.")
    if for_trial and problem.task != "swing-up":
        raise BadInput("--for-trial is for a rig's swing-up, which is what `upright auto` tries.")
    with claim_policy(output) as write_pair, claim({unfinished: CHECKPOINT}) as unfinished_output, repeatable(seed):
        if problem.rig and steps is None:
            check_feasible(problem.rig, problem.task)
        trainer = _resumed(unfinished, problem, record) if resume else Trainer(problem, record)
        if start_from is not None and not resume:
            trainer.take_weights(_source_of_weights(start_from, problem))
        trainer.accelerator.on_note = on_message
        resumed_from = [unfinished] if resume else []
        try:
            with _ending_as_ctrl_c():
                if steps is None:
                    data, verdict = train_until_passed(trainer, report, for_trial)
                else:
                    data, verdict = train_for(trainer, steps, report)
            kept = write_pair(data, checkpoint_bytes(trainer))
        except KeyboardInterrupt:
            kept = unfinished_output.write({unfinished: checkpoint_bytes(trainer)}, disposable=resumed_from)
            message = f"Interrupted. Add --resume to the same command to go on from {unfinished}."
            raise KeyboardInterrupt(naming_kept(message, kept, " ")) from None
        except Failed as failure:  # the weights may have diverged, so the checkpoint that was resumed is kept too
            kept = unfinished_output.write({unfinished: checkpoint_bytes(trainer)})
            older = f" {output} is still the earlier policy." if output.exists() else ""
            raise Failed(naming_kept(f"{failure}{older}", kept, " ")) from None
        unfinished_output.write(dict.fromkeys(resumed_from), disposable=resumed_from)  # None removes a file
    return _result(output, checkpoint_beside(output), verdict, trainer, started, kept)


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
    started = time.perf_counter()
    output = Path(output)

    def its_problem(rig: Rig | None, task: str, target: float | None) -> Problem:
        if env is not None and env != task:
            raise BadInput(f"{checkpoint} was trained on {task}, not on {env}.")
        return make_problem(rig, task if rig else env or harmless_id(task, checkpoint), target=target)

    with claim_policy(output) as write_pair, repeatable(0):
        source = read_checkpoint(checkpoint)
        trainer = load_checkpoint(checkpoint, its_problem)
        data, verdict = export_checked(trainer, action or trainer.problem.action, temperature)
        if not (verdict.score.passed or keep_failed):
            raise Failed(
                f"Not written: this policy {verdict.summary}, which is below the pass threshold; "
                "--keep-failed keeps it for study."
            )
        # The checkpoint beside the output stays only if it is the one that was exported.
        kept = write_pair(data, source if holds(checkpoint_beside(output), source) else None)
    return _result(output, Path(checkpoint), verdict, trainer, started, kept)


def explain_failure(checkpoint: PathLike, on_progress: Callable[[Progress], None] | None = None) -> str:
    """What experiments in simulation show about the rig of a policy that has not passed."""
    with repeatable(0):
        trainer = load_checkpoint(
            checkpoint, lambda rig, task, _: make_problem(rig, task if rig else harmless_id(task, checkpoint))
        )
        return find_cause(trainer, on_progress or (lambda _: None))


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
    if algo == LQR:
        raise BadInput("The LQR has no settings: its weights and gains are chosen by trials in simulation.")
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


def _write_classical(problem: Problem, output: Path, seed: int, for_trial: bool) -> Trained:
    started = time.perf_counter()
    if not problem.rig:
        raise BadInput("The LQR is designed from a rig's model, so it needs --rig and not --env.")
    if seed < 0:
        raise BadInput(f"A seed cannot be negative, as {seed} is.")
    with claim_policy(output) as write_pair, repeatable(0):
        check_feasible(problem.rig, problem.task)
        data, verdict, design = export_classical(problem, seed)
        if not (verdict.score.passed or (for_trial and is_worth_a_trial(asdict(verdict.score)))):
            raise Failed(
                f"Not written: the classical controller {verdict.summary}, which is below the pass threshold. A fit "
                "from `upright identify` narrows the test's range of rigs. --for-trial writes it for `upright auto` "
                "to try on the rig, and --task balance leaves out the swing-up."
            )
        kept = write_pair(data, None)
    score, seconds = verdict.score, time.perf_counter() - started
    return Trained(output, None, score.passed, verdict.summary, score, 0, seconds, kept, [], design)


def _ending_as_ctrl_c() -> AbstractContextManager[None]:
    """Treat SIGTERM and SIGHUP as Ctrl-C, so that a checkpoint is saved. A program's own handlers are left alone."""

    def interrupt() -> None:
        raise KeyboardInterrupt

    names = [name for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    unhandled = [name for name in names if signal.getsignal(getattr(signal, name)) == signal.SIG_DFL]
    return on_signals(unhandled, interrupt)


def _resumed(path: Path, problem: Problem, record: Record) -> Trainer:
    def same_problem(rig: Rig | None, task: str, _: float | None) -> Problem:
        if (rig, task) != (problem.rig, problem.task):
            raise BadInput(f"{path} was trained on another rig or task: leave out --resume to start again.")
        return problem

    trainer = load_checkpoint(path, same_problem)
    if _fixed_choices(trainer.record) != _fixed_choices(record):
        raise BadInput(f"{path} was trained with another method, policy or seed: leave out --resume to start again.")
    trainer.record.target = record.target
    trainer.configure(record.settings)
    return trainer


def _source_of_weights(checkpoint: PathLike, problem: Problem) -> Trainer:
    def its_problem(rig: Rig | None, task: str, _: float | None) -> Problem:
        if rig and problem.rig:
            return make_problem(rig, task)
        if task != problem.task:
            raise BadInput(f"{checkpoint} was trained on {task}, so its weights do not suit {problem.task}.")
        return problem

    return load_checkpoint(checkpoint, its_problem)


def _fixed_choices(record: Record) -> tuple[Any, ...]:
    """What a resumed training cannot change."""
    settings = record.settings
    return record.algo, record.policy, record.seed, tuple(settings["hidden"]), settings["bins"], settings["temperature"]


def train_for(trainer: Trainer, steps: int, report: Callable[[Progress], None]) -> tuple[bytes, Verdict]:
    """Train for a fixed number of steps, with no screening, and then export and test the policy."""
    for _ in trainer.train(steps, report):
        pass
    return export_checked(trainer, trainer.problem.action)


def _result(
    output: Path, checkpoint: Path, verdict: Verdict, trainer: Trainer, started: float, kept: list[Path]
) -> Trained:
    return Trained(
        policy=output,
        checkpoint=checkpoint,
        passed=verdict.score.passed,
        summary=verdict.summary,
        score=verdict.score,
        steps=trainer.record.steps,
        seconds=time.perf_counter() - started,
        kept=kept,
        notes=trainer.accelerator.notes,
    )
