"""One short file for each way to search for a policy.

Each has a `Settings` dataclass and a generator `search(run, settings)`. That improves `run.policy` and yields an
`Update` after each change, for as long as the trainer asks for more. To add a method, list its file in `MODULES`.
"""

from importlib import import_module
from types import ModuleType

from upright.files.errors import BadInput

MODULES = {
    "reinforce-trajectory": "gradient.reinforce.per_trajectory",
    "reinforce-step": "gradient.reinforce.per_step",
    "reinforce-q": "gradient.reinforce.sampled_q",
    "reinforce": "gradient.reinforce.with_baseline",
    "actor-critic": "gradient.actor_critic",
    "trpo": "gradient.trpo",
    "ppo": "gradient.ppo",
    "hill-climb": "black_box.hill_climb",
    "genetic": "black_box.genetic",
    "cross-entropy": "black_box.cross_entropy",
    "nelder-mead": "black_box.nelder_mead",
    "hooke-jeeves": "black_box.hooke_jeeves",
    "particle-swarm": "black_box.particle_swarm",
    "bayesian": "black_box.bayesian",
}
METHODS = tuple(MODULES)
LQR = "lqr"  # `train` takes this too. It is designed and not learned, so it is in `upright.train.classical`.
REINFORCE = tuple(name for name in METHODS if MODULES[name].startswith("gradient.reinforce."))
GRADIENT = tuple(name for name in METHODS if MODULES[name].startswith("gradient."))
BLACK_BOX = tuple(name for name in METHODS if MODULES[name].startswith("black_box."))


def load_method(name: str) -> ModuleType:
    if name not in METHODS:
        raise BadInput(f"There is no method `{name}`: choose from {', '.join(METHODS)}.")
    return import_module(f"{__name__}.{MODULES[name]}")
