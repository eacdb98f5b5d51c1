"""Exporting the classical controller as a policy file.

Its control law is written once, for plain numbers. Here the same code is run on tensors, so that torch can trace it.
"""

import math
from collections.abc import Callable
from dataclasses import asdict
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn

from upright.export.candidate import checked_file
from upright.sim.symbolic import rebound
from upright.sim.tick import COMMAND_COLUMN
from upright.train.classical.controller import Controller
from upright.train.classical.design import LqrDesign
from upright.train.classical.law import command_of
from upright.train.classical.tuning import tuned
from upright.train.methods import LQR
from upright.train.problems.problem import Problem, Verdict
from upright.train.tasks.task import Act

TUNING_EFFORTS = (1, 3, 2)  # a classical controller that misses its screening is tuned again, with each of these
FIRST_SEED = 2**34  # of the acceptance test: apart from those of the tuning, of training and of `evaluate`


def _for_tensors(on_numbers: Callable[..., Any], on_tensors: Callable[..., Tensor]) -> Callable[..., Any]:
    def either(*values: Any) -> Any:
        if not any(isinstance(value, Tensor) for value in values):
            return on_numbers(*values)
        return on_tensors(*(value if isinstance(value, Tensor) else torch.tensor(float(value)) for value in values))

    return either


def _copysign(size: Tensor, sign: Tensor) -> Tensor:
    """ONNX has no such operator."""
    return torch.where(sign < 0, -size.abs(), size.abs())


_FUNCTIONS = {name: _for_tensors(getattr(math, name), getattr(torch, name)) for name in ("sin", "cos", "sqrt", "floor")}
_ON_TENSORS = {
    "math": SimpleNamespace(**_FUNCTIONS, copysign=_for_tensors(math.copysign, _copysign), tau=math.tau),
    "min": _for_tensors(min, torch.minimum),
    "max": _for_tensors(max, torch.maximum),
}


class ClassicalModule(nn.Module):
    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self._controller, self._law = controller, rebound(command_of, _ON_TENSORS)

    def forward(self, obs: Tensor) -> Tensor:
        controller = self._controller
        (gains,), observer, most = controller.gains, controller.observer, controller.rig.max_command
        estimate, last_command = observer.estimate(obs, torch), obs[:, -1, COMMAND_COLUMN]
        return self._law(observer.model, controller.limits, gains, estimate, last_command).clamp(-most, most)


def export_classical(problem: Problem, seed: int) -> tuple[bytes, Verdict, LqrDesign]:
    """The policy file for a rig's task, its verdict in the acceptance test, and the design of its LQR."""
    assert problem.rig
    screened = []
    for effort in TUNING_EFFORTS:
        controller = tuned(problem.rig, problem.task, effort)
        verdict = problem.judge(controller, seed, thorough=False)
        screened.append((verdict.score.success, controller))
        if verdict.clear_pass:
            break
    _, controller = max(screened, key=lambda each: each[0])
    assert controller.design

    def judge(act: Act, _: bytes) -> Verdict:
        return problem.judge(act, FIRST_SEED + seed, thorough=True)

    gains = {name: value for name, value in controller.gains[0]._asdict().items() if math.isfinite(value)}
    training = {"algo": LQR, "design": asdict(controller.design), "settings": gains}
    data, verdict = checked_file(ClassicalModule(controller), problem, judge, action="mean", training=training)
    return data, verdict, controller.design
