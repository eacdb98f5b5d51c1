"""The one way from a torch module to a policy file: trace it, compare it with torch, then test it in closed loop."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import numpy as np
from torch import nn

from upright.export.graph import run_module, serialise, trace
from upright.export.proof import check_agreement
from upright.runtime.policy_file import onnxruntime, parse_policy
from upright.train.problems.problem import Problem, Verdict
from upright.train.tasks.evaluator import visited_states
from upright.train.tasks.task import Act, Task

# Environments that give the observations on which the file is compared with torch. Gymnasium's are slower to step.
RIG_ENVS, GYMNASIUM_ENVS = 32, 8

Judge = Callable[[Act, bytes], Verdict]  # the acceptance test, given the file's `act` and its bytes


def example_task(problem: Problem) -> Task:
    """A few environments that take one action each tick, as a real rig does."""
    return problem.make_task(RIG_ENVS if problem.rig else GYMNASIUM_ENVS, np.random.default_rng(0), held=False)


def checked_file(
    module: nn.Module, problem: Problem, judge: Judge, *, action: str, training: Mapping[str, Any], seed: int = 0
) -> tuple[bytes, Verdict]:
    """The bytes of a policy file, and the verdict on that very graph in onnxruntime.

    `module` gives the actions for a batch of observations, or the levels' probabilities and the actions. `action` and
    `training` go into the metadata. `seed` makes the test repeat for a file that samples its actions.
    """
    with evaluation_mode(module):
        obs = visited_states(example_task(problem), lambda obs: run_module(module, obs)["action"])
        graph = trace(module, obs)

        def file_with(score: Mapping[str, Any]) -> bytes:
            return serialise(graph, task=problem.task, rig=problem.rig, action=action, training=training, score=score)

        if action == "sample":
            onnxruntime.set_seed(seed % 2**31)
        untested = file_with({"passed": False})
        file = parse_policy(untested, "the exported policy")
        check_agreement(file, module, obs)
    verdict = judge(file.act, untested)
    return file_with(asdict(verdict.score)), verdict


@contextmanager
def evaluation_mode(module: nn.Module) -> Iterator[None]:
    """Switch off dropout and the like. Each part gets its own mode back, since training may go on."""
    modes = [(part, part.training) for part in module.modules()]
    module.eval()
    try:
        yield
    finally:
        for part, training in modes:
            part.training = training
