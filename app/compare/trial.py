"""The parts of a comparison: one training, or one measurement of the gradient estimators. Neither writes a file."""

import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from upright.runtime.policy_file import parse_policy
from upright.sim.rig import Rig
from upright.train.classical.comparison import Performance, performance_of
from upright.train.problems.problem import Verdict
from upright.train.trainer import Trainer, new_record, repeatable
from upright.train.variance import estimator_variances
from upright.training import make_problem, train_for


class Trial(NamedTuple):
    curve: list[tuple[int, float]]  # (steps so far, the mean reward or return), after each update
    curve_name: str
    verdict: Verdict  # of the exported graph
    steps: int  # the budget, and what the last update took beyond it
    seconds: float
    performance: Performance | None  # on a rig


def try_method(
    rig: Rig | None,
    task: str,
    algo: str,
    policy: str | None,
    seed: int,
    steps: int,
    settings: Mapping[str, Any] | None = None,
) -> Trial:
    """Train for `steps` and check the result. Without a rig, `task` is a Gymnasium ID. Raises Failed if it diverges."""
    started = time.perf_counter()
    problem = make_problem(rig, task)
    with repeatable(seed):
        trainer = Trainer(problem, new_record(problem, algo, policy, seed, settings or {}))
        data, verdict = train_for(trainer, steps, lambda _: None)
    seconds, file = time.perf_counter() - started, parse_policy(data, "the trained policy")
    performance = performance_of(file.act, rig, task, file.window, verdict.score) if rig else None
    name = "mean reward per step in training" if rig else "mean return of the training episodes"
    return Trial(trainer.record.curve, name, verdict, trainer.record.steps, seconds, performance)


def measure_variances(rig: Rig | None, task: str, policy: str | None = None, seed: int = 0) -> dict[str, float]:
    """The variance of one episode's gradient estimate, for each estimator, at the untrained policy."""
    problem = make_problem(rig, task)
    with repeatable(seed):
        trainer = Trainer(problem, new_record(problem, "reinforce", policy, seed, {}))
        return estimator_variances(trainer.run, trainer.settings.discount)
