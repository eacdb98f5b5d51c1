"""One short file for each way to search for a policy.

Each has a `Settings` dataclass and `search(run, settings)`, which improves `run.policy` and yields an `Update`, for as
long as the trainer asks for more.
"""

from importlib import import_module
from types import ModuleType

from upright.sim.errors import BadInput

REINFORCE = ("reinforce-trajectory", "reinforce-step", "reinforce-q", "reinforce")
GRADIENT = (*REINFORCE, "actor-critic", "trpo", "ppo")
BLACK_BOX = ("hill-climb", "genetic", "cross-entropy", "nelder-mead", "hooke-jeeves", "particle-swarm", "bayesian")
METHODS = GRADIENT + BLACK_BOX


def load_method(name: str) -> ModuleType:
    if name not in METHODS:
        raise BadInput(f"There is no method `{name}`: choose from {', '.join(METHODS)}.")
    return import_module(f"{__name__}.{name.replace('-', '_')}")
