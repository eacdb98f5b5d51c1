"""Exporting a policy that Upright has trained."""

from dataclasses import replace
from typing import Any

import numpy as np

from upright.export.candidate import checked_file
from upright.export.graph import Deployed
from upright.files.errors import BadInput
from upright.files.validation import checked_choice, checked_number
from upright.sim.arrays import Array
from upright.train.policy import ACTIONS, TEMPERATURE_RANGE
from upright.train.problems.problem import Verdict
from upright.train.tasks.task import Act
from upright.train.trainer import Record, Trainer

CURVE_POINTS = 60  # enough to draw the learning curve, and few enough to keep the file small


def export_checked(
    trainer: Trainer, action: str, temperature: float = 1.0, *, thorough: bool = True
) -> tuple[bytes, Verdict]:
    """The policy file, and its verdict in the acceptance test. A file that is only screened never counts as passed."""
    checked_choice("The action", action, ACTIONS)
    checked_number("The temperature", temperature, *TEMPERATURE_RANGE)
    problem, policy = trainer.problem, trainer.run.policy
    if action == "mean" and not policy.levels.is_floating_point():
        raise BadInput(f"{problem.task} has discrete actions, which have no mean: choose argmax or sample.")

    def judge(act: Act, _: bytes) -> Verdict:
        verdict = trainer.judge(act, thorough=thorough)
        return verdict if thorough else verdict._replace(score=replace(verdict.score, passed=False))

    module = Deployed(policy, action, temperature)
    training = _metadata(trainer.record) | {"export_temperature": temperature, "levels": policy.levels.tolist()}
    return checked_file(module, problem, judge, action=action, training=training, seed=trainer.record.seed)


def _metadata(record: Record) -> dict[str, Any]:
    """How the policy was trained. The time taken is left out, so that a seed always gives the same bytes."""
    metadata = {key: getattr(record, key) for key in ("algo", "policy", "seed", "settings", "steps")}
    return metadata | {"curve": _shortened(np.array(record.curve))}


def _shortened(curve: Array) -> list[tuple[int, float]]:
    """The learning curve in at most `CURVE_POINTS` points, each the mean of neighbouring updates."""
    parts = np.array_split(curve, min(len(curve), CURVE_POINTS)) if len(curve) else []
    return [(int(part[-1, 0]), float(f"{part[:, 1].mean():.4g}")) for part in parts]
