"""A Gymnasium environment, as a problem to train on."""

import math
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Discrete
from torch import nn

from upright.files.errors import BadInput
from upright.sim.arrays import Array
from upright.train.encoding import Cells, Normalised, OneHot
from upright.train.methods import REINFORCE
from upright.train.methods.gradient.reinforce.score_function import MAX_EPISODE_STEPS
from upright.train.problems.problem import Update, Verdict
from upright.train.problems.recipes import GYMNASIUM
from upright.train.settings import RIG_SETTINGS, CommonSettings
from upright.train.tasks.gym.environment import Environment
from upright.train.tasks.returns import ReturnScore, sample_returns, score_returns
from upright.train.tasks.task import Act, Step

RANDOM_EPISODES = 16  # enough to measure the rough sizes of observations and rewards
SCREENING_EPISODES = 20
TEST_EPISODES = 100  # the usual number for a Gymnasium task's reward threshold
MAX_TEST_EPISODES = 1600  # a result that is too close to call is tested on four times as many, up to this
ONE_SIDED_Z_95 = 1.645  # standard errors for one-sided 95% confidence
TRAINING_PER_SCREENING = 2  # train for this many times the calls of `step` that the last check took, before the next


class GymProblem:
    rounds_before_narrow_pass = 0

    rig: Any = None

    def __init__(self, name: str, target: float | None = None) -> None:
        if target is not None and not math.isfinite(target):
            raise BadInput(f"The target must be a finite number, not {target}.")
        self.task = name
        self.environment = Environment(name)
        self.pass_threshold = self.environment.pass_threshold if target is None else target
        self.levels = torch.from_numpy(self.environment.levels)
        self.own_defaults = self.environment.metadata.get("upright", {})
        self.action = self.own_defaults.get("action", "argmax" if self.environment.discrete_actions else "mean")
        self.sample, self.reward_size, self.random_return = _act_at_random(self.environment)
        self.returns: list[float] = []  # of the training episodes that have ended since the last update
        self.latest_return = self.random_return
        self.training_calls = self.screening_calls = 0

    def defaults(self, algo: str) -> dict[str, Any]:
        whole_episodes = {"rollout": min(self.environment.limit, MAX_EPISODE_STEPS)} if algo in REINFORCE else {}
        one_round = {"rounds": 1} if self.pass_threshold is None else {}  # with no threshold, no round can fail
        return GYMNASIUM[algo] | whole_episodes | one_round | self.own_defaults

    def configure(self, settings: CommonSettings) -> None:
        for name in RIG_SETTINGS:
            if getattr(settings, name) != getattr(CommonSettings, name):
                raise BadInput(f"The setting `{name}` is for a rig, and {self.task} is a Gymnasium task.")

    def features(self) -> nn.Module:
        space = self.environment.observations
        return OneHot(int(space.n), int(space.start)) if isinstance(space, Discrete) else Normalised(self.sample)

    def table_features(self, bins: int) -> nn.Module:
        discrete = isinstance(self.environment.observations, Discrete)
        return self.features() if discrete else Cells(nn.Flatten(), self.sample, bins)

    def make_task(self, size: int, rng: np.random.Generator, *, held: bool = True) -> TrainingTask:
        return TrainingTask(self, self.environment.endless(size, int(rng.integers(2**32))), one_episode=False)

    def episodes(self, count: int, rng: np.random.Generator, copies: int = 1) -> TrainingTask:
        return TrainingTask(self, self.environment.episodes(count, int(rng.integers(2**32)), copies), one_episode=True)

    def curve_value(self, update: Update) -> float:
        if self.returns:
            self.latest_return, self.returns = float(np.mean(self.returns)), []
        return self.latest_return

    def screening_is_due(self) -> bool:
        """A greedy policy passes long before its sampled episodes do, so screenings take a fixed share of the work."""
        return self.pass_threshold is not None and self.training_calls >= TRAINING_PER_SCREENING * self.screening_calls

    def judge(self, act: Act, seed: int, *, thorough: bool) -> Verdict:
        rng = np.random.default_rng(seed)
        tasks = []

        def episodes(size: int, seed: int) -> Any:
            tasks.append(self.environment.episodes(size, seed))
            return tasks[-1]

        returns = sample_returns(episodes, act, TEST_EPISODES if thorough else SCREENING_EPISODES, rng)
        while thorough and len(returns) < MAX_TEST_EPISODES and _undecided(score_returns(returns, self.pass_threshold)):
            returns = np.append(returns, sample_returns(episodes, act, 3 * len(returns), rng))
        self.training_calls = 0
        self.screening_calls = sum(task.calls for task in tasks)
        self.returns = []
        return self._verdict(score_returns(returns, self.pass_threshold), thorough)

    def _verdict(self, score: ReturnScore, thorough: bool) -> Verdict:
        if self.pass_threshold is None:
            return Verdict(clear_pass=True, hopeless=False, score=score, summary=score.summary())
        # A clear pass allows for the error of this test and for that of another one. A screening only has to show
        # that a test is worth running, so its own error counts in its favour or not at all.
        error = _standard_error(score)
        error_of_another_test = score.deviation / math.sqrt(TEST_EPISODES)
        clear_margin = ONE_SIDED_Z_95 * math.hypot(error if thorough else 0.0, error_of_another_test)
        narrow_margin = ONE_SIDED_Z_95 * error if thorough else -error
        return Verdict(
            clear_pass=score.mean - clear_margin >= self.pass_threshold,
            narrow_pass=score.mean - narrow_margin >= self.pass_threshold,
            hopeless=score.mean < (self.random_return + self.pass_threshold) / 2,
            score=score,
            summary=score.summary(),
        )

    def possible_causes(self, verdict: Verdict) -> list[str]:
        return [
            "this method or policy may not suit the task: try another --algo or --policy",
            "the pass threshold may be out of reach: give a lower --target",
        ]


class TrainingTask:
    """A task with its rewards scaled to about 1. It tells its problem the true returns and the calls of `step`."""

    def __init__(self, problem: GymProblem, task: Any, *, one_episode: bool) -> None:
        self.problem = problem
        self.task = task
        self.one_episode = one_episode
        self.size, self.obs = task.size, task.obs
        self.returns_so_far = np.zeros(task.size)
        self.reporting = np.ones(task.size, bool)  # with `one_episode`, false once an environment's episode has ended

    def reset(self) -> None:
        self.task.reset()
        self.returns_so_far[:] = 0
        self.reporting[:] = True

    def step(self, actions: Array) -> Step:
        calls_before = self.task.calls
        step = self.task.step(actions)
        self.problem.training_calls += self.task.calls - calls_before
        self.returns_so_far += step.reward
        ended = (step.terminated | step.truncated) & step.counted & self.reporting
        if ended.any():
            self.problem.returns += self.returns_so_far[ended].tolist()
            self.returns_so_far[ended] = 0
            self.reporting[ended] = not self.one_episode
        return step._replace(reward=step.reward / self.problem.reward_size)


def _standard_error(score: ReturnScore) -> float:
    return score.deviation / math.sqrt(score.episodes)


def _undecided(score: ReturnScore) -> bool:
    return score.bar is not None and abs(score.mean - score.bar) < ONE_SIDED_Z_95 * _standard_error(score)


def _act_at_random(environment: Environment) -> tuple[Array, float, float]:
    """Random play's observations, the root mean square of its rewards that are not 0, and its mean return."""
    task = environment.episodes(RANDOM_EPISODES, 0)
    rng = np.random.default_rng(0)
    obs_of_steps, rewards_of_steps = [], []
    running = np.ones(task.size, bool)
    while running.any():
        obs_of_steps.append(task.obs[running])
        step = task.step(rng.choice(environment.levels, task.size))
        rewards_of_steps.append(step.reward[running])
        running &= ~(step.terminated | step.truncated)
    obs = np.concatenate(obs_of_steps)
    rewards = np.concatenate(rewards_of_steps).astype(float)
    if not (np.isfinite(obs).all() and np.isfinite(rewards).all()):
        raise BadInput(f"{environment.name} gives observations or rewards that are not finite numbers.")
    reward_size = math.sqrt(np.mean(rewards[rewards != 0] ** 2)) if rewards.any() else 1.0
    return obs, reward_size, float(rewards.sum() / task.size)
