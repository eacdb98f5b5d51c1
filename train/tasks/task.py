"""What a rollout and the evaluator need of a batch of environments."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

Array = NDArray[Any]
Act = Callable[[Array], Array]  # from a batch of observations to a batch of actions


class Step(NamedTuple):
    """The arrays belong to the task, and its next step overwrites them."""

    reward: Array
    terminated: Array
    truncated: Array  # by a time limit, which is no failure
    final_obs: Array  # valid where the episode has just ended


class Task(Protocol):
    """An environment whose episode ends starts its next within the same step."""

    size: int
    obs: Array

    def reset(self) -> None:
        """Start a new episode in every environment."""

    def step(self, actions: Array) -> Step: ...
