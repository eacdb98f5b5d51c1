"""What the trainer and the methods need to know about the thing to be learned."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from torch import Tensor, nn

from upright.sim.rig import Rig
from upright.train.fused.accelerator import Accelerator
from upright.train.policy import Network, Policy
from upright.train.settings import CommonSettings
from upright.train.tasks.task import Act, Task


class Update(NamedTuple):
    """What a method reports after each change to the policy."""

    steps: int  # the environment steps that it used
    reward: float  # the mean reward of those steps


class Verdict(NamedTuple):
    """The outcome of a screening or of the acceptance test."""

    clear_pass: bool  # so far above the pass threshold that another sample would pass too
    hopeless: bool  # so far below it that a new start is better than going on
    score: Any  # a dataclass with the field `passed`
    summary: str  # a clause for messages
    narrow_pass: bool = False  # above the threshold by less, which is accepted at the end of a round
    near_miss: bool = False  # so close to a pass that a little fine-tuning may give one


class Problem(Protocol):
    task: str  # `swing-up`, `balance` or a Gymnasium ID
    rig: Rig | None
    levels: Tensor  # the actions that the policy chooses from
    action: str  # how the exported file picks its action, by default
    rounds_before_narrow_pass: int  # until so many are over, only a clear pass is accepted

    def defaults(self, algo: str) -> dict[str, Any]:
        """The settings that depend on the problem. Those that the method does not have are ignored."""

    def configure(self, settings: CommonSettings) -> None:
        """Use those of the settings that change the task, or raise BadInput for one that it does not have."""

    def features(self) -> nn.Module:
        """A new module from `obs` to features. Its attribute `size` is their number."""

    def table_features(self, bins: int) -> nn.Module:
        """The same for a tabular policy: one feature for each discrete or binned state."""

    def make_task(self, size: int, rng: np.random.Generator, *, held: bool = True) -> Task:
        """Environments to train on. With `held`, a rig may repeat each action for several ticks."""

    def episodes(self, count: int, rng: np.random.Generator, copies: int = 1) -> Task:
        """Environments for one episode each: `count` different starts, each repeated `copies` times."""

    def curve_value(self, update: Update) -> float:
        """The update's point on the learning curve: the mean reward on a rig, or else the mean return."""

    def screening_is_due(self) -> bool:
        """Whether to screen the policy now, before its round is over."""

    def judge(self, act: Act, seed: int, *, thorough: bool) -> Verdict:
        """A cheap screening or, if `thorough`, the acceptance test."""

    def possible_causes(self, verdict: Verdict) -> list[str]:
        """What in the problem may have kept a policy with this verdict from passing, each with what to try."""


@dataclass
class Run:
    """What a method works on. It changes `policy` in place, and also `critic` if it uses one."""

    problem: Problem
    policy: Policy
    critic: Network
    rng: np.random.Generator
    accelerator: Accelerator
    remaining: float = 1.0  # the share of the round that is left

    @property
    def feature_count(self) -> int:
        features: Any = self.policy.features
        return features.size
