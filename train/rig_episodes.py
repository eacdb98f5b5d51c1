"""What tables and whole episodes need of a rig's problem."""

from typing import Any

import numpy as np

from upright.train import rig_problem
from upright.train.encoding import Cells, LastMove
from upright.train.problem import Update
from upright.train.recipes import RIG
from upright.train.tasks.pendulum import PendulumTask


class RigProblem(rig_problem.RigProblem):
    def defaults(self, algo: str) -> dict[str, Any]:
        return super().defaults(algo) | RIG.get(algo, {})

    def cells(self, bins: int) -> Cells:
        return Cells(LastMove(), self.make_task(1024, np.random.default_rng(0)).obs, bins)

    def episodes(self, count: int, rng: np.random.Generator, copies: int = 1) -> PendulumTask:
        task = self.make_task(count * copies, rng)
        task.starts, task.next_start = task.starts[:count], 0  # which the rigs take in turn
        task.reset()
        return task

    def figure(self, update: Update) -> float:
        return update.reward
