"""Each method's defaults for the two kinds of problem, where they differ from those in its `Settings`."""

from typing import Any

Recipe = dict[str, Any]

_EPISODES: Recipe = {"envs": 32, "round_steps": 1_500_000, "discount": 0.997}
_POPULATION: Recipe = {"envs": 8, "round_steps": 200_000, "rounds": 8, "discount": 1.0}
GYMNASIUM: dict[str, Recipe] = {
    "reinforce-trajectory": _EPISODES,
    "reinforce-step": _EPISODES,
    "reinforce-q": _EPISODES,
    "reinforce": _EPISODES,
    "actor-critic": {"envs": 32, "round_steps": 500_000, "discount": 0.99},
    "trpo": {"envs": 32, "rollout": 64, "round_steps": 300_000, "discount": 0.99},
    "ppo": {
        "envs": 32,
        "rollout": 32,
        "round_steps": 300_000,
        "discount": 0.99,
        "hidden": (64, 64),
        "epochs": 8,
        "minibatches": 4,
        "learning_rate": 0.002,
        "clip": 0.2,
        "trace": 0.9,
        "entropy": 0.01,
    },
    "hill-climb": _POPULATION,
    "genetic": _POPULATION,
    "cross-entropy": _POPULATION,
    "nelder-mead": _POPULATION,
    "hooke-jeeves": _POPULATION,
    "particle-swarm": _POPULATION,
    "bayesian": _POPULATION,
}

_EPISODES = {"envs": 256, "rollout": 1000, "round_steps": 10_000_000, "rounds": 3}
_POPULATION = {"envs": 32, "round_steps": 10_000_000, "rounds": 3, "discount": 1.0}
RIG: dict[str, Recipe] = {
    "reinforce-trajectory": _EPISODES,
    "reinforce-step": _EPISODES,
    "reinforce-q": _EPISODES,
    "reinforce": _EPISODES,
    "actor-critic": {"envs": 256, "round_steps": 6_000_000, "rounds": 3},
    "trpo": {"envs": 256, "round_steps": 2_000_000, "rounds": 3},
    "hill-climb": _POPULATION,
    "genetic": _POPULATION,
    "cross-entropy": _POPULATION,
    "nelder-mead": _POPULATION,
    "hooke-jeeves": _POPULATION,
    "particle-swarm": _POPULATION,
    "bayesian": _POPULATION,
}
