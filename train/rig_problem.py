"""Swing-up or balance on a rig, as a problem to train on."""

from typing import Any

import numpy as np
import torch

from upright.sim.errors import BadInput
from upright.sim.rig import Rig
from upright.train.encoding import Cells, LastMove
from upright.train.features import WindowFeatures
from upright.train.problem import Update, Verdict
from upright.train.recipes import RIG
from upright.train.tasks.evaluate import HOLD_S, evaluate_rig
from upright.train.tasks.feasibility import tightest_margin
from upright.train.tasks.pendulum import LEVELS, TASKS, PendulumTask, Reward, training_task
from upright.train.tasks.scales import scales_of
from upright.train.tasks.task import Act

HORIZON_RAD = 15  # of the pole's free swing, over which rewards count
SURE = 0.997  # 1000 rigs show this much about once in a hundred tries if the true share is 99%


class RigProblem:
    action = "mean"

    def __init__(self, rig: Rig, task: str, reward: Reward | None = None) -> None:
        if task not in TASKS:
            raise BadInput(f"The task must be {' or '.join(TASKS)}, not {task}.")
        self.rig: Any = rig
        self.task, self.reward, self.scales = task, reward, scales_of(rig)
        self.levels = torch.tensor(LEVELS)

    def defaults(self, algo: str) -> dict[str, Any]:
        discount = 1 - self.scales.omega * self.scales.repeat * self.rig.period_s / HORIZON_RAD
        return {"discount": discount} | RIG.get(algo, {})

    def features(self) -> WindowFeatures:
        return WindowFeatures(self.rig, self.scales.window)

    def cells(self, bins: int) -> Cells:
        return Cells(LastMove(), self.make_task(1024, np.random.default_rng(0)).obs, bins)

    def make_task(self, size: int, rng: np.random.Generator, *, held: bool = True) -> PendulumTask:
        return training_task(self.rig, self.task, size, rng, held=held, reward=self.reward)

    def episodes(self, count: int, rng: np.random.Generator, copies: int = 1) -> PendulumTask:
        task = self.make_task(count * copies, rng)
        task.starts, task.next_start = task.starts[:count], 0  # which the rigs take in turn
        task.reset()
        return task

    def figure(self, update: Update) -> float:
        return update.reward

    def promising(self, update: Update) -> bool:
        return False  # a policy passes early, but is steady only once its learning rate has fallen

    def judge(self, act: Act, seed: int, *, thorough: bool) -> Verdict:
        rigs, hold_s = (1000, HOLD_S) if thorough else (512, 4.0)
        score = evaluate_rig(act, self.rig, self.task, self.scales.window, rigs=rigs, hold_s=hold_s, seed=seed)
        return Verdict(score.success >= SURE, score.not_held > rigs / 2, score, score.summary())

    def advice(self) -> str:
        return tightest_margin(self.rig, self.task).advice
