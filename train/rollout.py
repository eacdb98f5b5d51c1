"""The one rollout: a policy sampling its actions on a batch of environments."""

from dataclasses import dataclass

import numpy as np
import torch

from upright.train.compiled import kernel
from upright.train.fused.network import FusedNetwork
from upright.train.policy import Policy
from upright.train.tasks.task import Array, Task


@dataclass(frozen=True)
class Rollout:
    """Arrays of [step, environment]."""

    features: Array  # one step longer than the rest
    actions: Array  # the number of the level drawn
    log_probs: Array
    rewards: Array
    terminated: Array
    truncated: Array
    final_features: Array  # of the last observation of each truncated episode, in the order of `truncated.nonzero()`

    @property
    def inputs(self) -> Array:
        """The features that actions were drawn for, as [sample, feature]."""
        return self.features[:-1].reshape(self.actions.size, -1)

    @property
    def ended(self) -> Array:
        return self.terminated | self.truncated


@torch.inference_mode()
def collect(task: Task, policy: Policy, steps: int, rng: np.random.Generator) -> Rollout:
    """Go on from where the task stands, for `steps` steps of each environment."""
    network, levels, shape = FusedNetwork(policy.network), policy.levels.numpy(), (steps, task.size)
    features = np.empty((steps + 1, task.size, policy.network.sizes[0]), np.float32)
    actions, log_probs, rewards = np.empty(shape, np.int64), np.empty(shape, np.float32), np.empty(shape, np.float32)
    terminated, truncated = np.empty(shape, bool), np.empty(shape, bool)
    dice, final_obs = rng.random(shape, np.float32), []

    def features_of(obs: Array) -> Array:
        return policy.features(torch.from_numpy(obs)).numpy()

    for k in range(steps):
        features[k] = features_of(task.obs)
        network.sample(features[k], dice[k], actions[k], log_probs[k])
        step = task.step(levels[actions[k]])
        rewards[k], terminated[k], truncated[k] = step.reward, step.terminated, step.truncated
        final_obs.append(step.final_obs[step.truncated])
    last = features_of(np.concatenate([task.obs, *final_obs]))
    features[steps] = last[: task.size]
    return Rollout(features, actions, log_probs, rewards, terminated, truncated, last[task.size :])


@kernel
def discounted_sums(values: Array, ended: Array, factor: float) -> Array:
    """For each step, the sum of `values` from it to the end of its episode or of the rollout, each `factor` less."""
    sums = values.copy()
    for k in range(len(values) - 2, -1, -1):
        for i in range(values.shape[1]):
            sums[k, i] += np.float32(factor) * sums[k + 1, i] * (not ended[k, i])
    return sums
