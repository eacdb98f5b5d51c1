"""The proof that a policy file, in onnxruntime, behaves like the torch module that it came from."""

import numpy as np
from torch import nn

from upright.export.graph import run_module
from upright.files.errors import Failed
from upright.runtime.policy_file import PolicyFile
from upright.sim.arrays import Array

TOLERANCE = 2e-3  # onnxruntime adds float32 numbers in another order, and the state observer has large weights
# A file that samples is called twice. With this many states whose most likely level is less likely than this,
# the two calls cannot agree by chance.
UNCERTAIN_STATES, UNCERTAIN_PROBABILITY = 200, 0.9


def check_agreement(file: PolicyFile, module: nn.Module, obs: Array) -> float:
    """The largest difference between the two on `obs`. Raises Failed if it is more than rounding explains."""
    expected = run_module(module, obs)
    differences = []
    if "probs" in expected:
        differences.append(np.abs(file.probs(obs) - expected["probs"]).max())
    if file.metadata["action"] == "sample":
        _check_that_it_samples(file, obs, expected["probs"])
    else:
        differences.append(_action_difference(file, obs, expected))
    worst = float(np.max(differences))
    if not worst <= TOLERANCE:  # written so that NaN fails too
        raise Failed(f"The exported file differs from the trained policy by {worst:.2g}, so it was not written.")
    return worst


def _check_that_it_samples(file: PolicyFile, obs: Array, probs: Array) -> None:
    """A random draw that was traced as a constant would give the same actions every time."""
    first_actions = file.act(obs)
    uncertain = np.count_nonzero(probs.max(axis=1) < UNCERTAIN_PROBABILITY)
    if uncertain > UNCERTAIN_STATES and np.array_equal(first_actions, file.act(obs)):
        raise Failed("The exported file does not sample its actions, so it was not written.")


def _action_difference(file: PolicyFile, obs: Array, expected: dict[str, Array]) -> float:
    """The largest difference between the actions, relative to their size if that is above 1."""
    differences = np.abs(file.act(obs) - expected["action"])
    if file.metadata["action"] == "argmax":  # rounding may break a near tie either way, so leave those out
        second, best = np.sort(expected["probs"])[:, -2:].T
        differences = differences[best - second > 2 * TOLERANCE]
    return differences.max(initial=0) / max(np.abs(expected["action"]).max(), 1)
