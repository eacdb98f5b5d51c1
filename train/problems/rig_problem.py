"""Swing-up or balance on a rig, as a problem to train on."""

from typing import Any

import numpy as np
import torch

from upright.files.errors import BadInput
from upright.files.validation import checked_choice
from upright.sim.rig import Rig
from upright.sim.scores import HOLD_S
from upright.train.encoding import Cells, LastMove
from upright.train.features import WindowFeatures
from upright.train.problems.problem import Update, Verdict
from upright.train.problems.recipes import rig_recipe
from upright.train.settings import CommonSettings
from upright.train.tasks.evaluator import TEST_RIGS, evaluate_rig
from upright.train.tasks.rig.feasibility import NARROW_MARGIN, margins, speed_limit
from upright.train.tasks.rig.pendulum import TASKS, PendulumTask, Reward, levels_of, training_task
from upright.train.tasks.rig.reward import Costs
from upright.train.tasks.rig.scales import scales_of
from upright.train.tasks.task import Act

HORIZON_RAD = 15  # the discount's horizon, in radians of the pole's free swing: about two and a half swings
LONG_HORIZON_RAD = 25  # on a rig with noise, delay or a sticky bearing, where a drift towards the guard is slow to tell
HOPELESS = 0.85  # the share of rigs not held, beyond which a new start is better than going on
CLEAR_PASS = 0.997  # if the true success rate were only 99%, 1000 rigs would show this about once in 100 tests
NARROW_PASS = 0.993  # enough once two rounds have failed to give that
NEAR_MISS = 0.96  # from this success rate on, fine-tuning is tried before a longer round
SCREENING_RIGS, SCREENING_HOLD_S = 512, 4.0  # a screening costs a small part of the acceptance test
TABLE_SAMPLE = 1024  # start states, from which a table's bins are scaled
VERY_HEAVY_POLE = 0.6  # κρ, the pole's share of the inertia that the drive moves


class RigProblem:
    action = "mean"
    rounds_before_narrow_pass = 2

    def __init__(self, rig: Rig, task: str, reward: Reward | None = None) -> None:
        checked_choice("The task", task, TASKS)
        self.rig: Any = rig
        self.task = task
        self.reward = reward
        self.costs, self.randomisation = Costs(), 1.0
        self.scales = scales_of(rig)
        self.levels = torch.tensor(levels_of(rig))

    def defaults(self, algo: str) -> dict[str, Any]:
        patient = algo == "ppo" and self.scales.is_flawed
        decision_rad = self.scales.omega * self.scales.repeat * self.rig.period_s
        discount = 1 - decision_rad / (LONG_HORIZON_RAD if patient else HORIZON_RAD)
        return {"discount": discount} | rig_recipe(algo, self.task, self.scales.is_flawed)

    def configure(self, settings: CommonSettings) -> None:
        costs = Costs(float(settings.effort_cost), float(settings.change_cost))
        if self.reward and costs != Costs():
            raise BadInput("`effort_cost` and `change_cost` are part of the built-in reward, which yours replaces.")
        self.costs, self.randomisation = costs, settings.randomisation

    def features(self) -> WindowFeatures:
        return WindowFeatures(self.rig, self.scales.window)

    def table_features(self, bins: int) -> Cells:
        return Cells(LastMove(), self.make_task(TABLE_SAMPLE, np.random.default_rng(0)).obs, bins)

    def make_task(self, size: int, rng: np.random.Generator, *, held: bool = True) -> PendulumTask:
        task = training_task(self.rig, self.task, size, rng, held=held, reward=self.reward, spread=self.randomisation)
        task.constants = task.constants._replace(costs=self.costs)
        return task

    def episodes(self, count: int, rng: np.random.Generator, copies: int = 1) -> PendulumTask:
        task = self.make_task(count * copies, rng)
        task.starts, task.next_start = task.starts[:count], 0  # the rigs take these starts in turn
        task.reset()
        return task

    def curve_value(self, update: Update) -> float:
        return update.reward

    def screening_is_due(self) -> bool:
        return False  # a policy passes early, but is steady only once its learning rate has fallen

    def judge(self, act: Act, seed: int, *, thorough: bool) -> Verdict:
        rigs, hold_s = (TEST_RIGS, HOLD_S) if thorough else (SCREENING_RIGS, SCREENING_HOLD_S)
        score = evaluate_rig(act, self.rig, self.task, self.scales.window, rigs=rigs, hold_s=hold_s, seed=seed)
        hopeless = score.not_held > HOPELESS * rigs
        clear, narrow, near = (score.success >= share for share in (CLEAR_PASS, NARROW_PASS, NEAR_MISS))
        return Verdict(clear, hopeless, score, score.summary(), narrow, near)

    def possible_causes(self, verdict: Verdict) -> list[str]:
        rig, model, guarded = self.rig, self.rig.model(), verdict.score.guarded
        causes = []
        if self.reward and guarded:
            causes.append(
                "your reward may not keep the policy clear of the guard: penalise speed and distance from the "
                "centre, or try the built-in reward"
            )
        elif self.reward:
            causes.append("your reward may not be highest when the pole is held up: try the built-in reward")
        if (share := model.drive_recoil * model.pole_coupling) > VERY_HEAVY_POLE:
            base = "cart" if rig.kind == "cart" else "arm"
            causes.append(
                f"the pole may be too heavy for the {base} (`drive_recoil` times `pole_coupling` makes it {share:.0%} "
                f"of the inertia that the drive moves): use a lighter pole or a heavier {base}"
            )
        limits = [limit for limit, ratio in margins(rig, self.task).items() if ratio < NARROW_MARGIN]
        # The guard enforces a speed limit too, which can matter if it is below the speed of the pole's own swing.
        if guarded and self.scales.top_speed == rig.limits().speed < self.scales.speed:
            limits.append(speed_limit(rig))
        return causes + [limit.sentence("may be") for limit in dict.fromkeys(limits)]
