"""Each method's default hyperparameters for Gymnasium tasks and for rigs, where they differ from its `Settings`.

They were found by trial. `benchmarks/methods.py` measures how well they work. The setting `trace` is GAE λ.
"""

from typing import Any

from upright.train.methods import BLACK_BOX

Recipe = dict[str, Any]

LINEAR_BY_DEFAULT = ("reinforce-q", *BLACK_BOX)  # they learn too little from an episode to fit an mlp's many weights

_GYMNASIUM_BLACK_BOX = {"envs": 8, "round_steps": 200_000, "rounds": 8, "discount": 1.0}
GYMNASIUM: dict[str, Recipe] = {
    # The noisier an estimator, the more episodes it needs for a step.
    "reinforce-q": {"envs": 1024, "round_steps": 15_000_000, "discount": 0.985, "learning_rate": 0.012},
    "reinforce-trajectory": {"envs": 256, "round_steps": 6_000_000, "discount": 0.997, "learning_rate": 0.02},
    "reinforce-step": {"envs": 128, "round_steps": 4_000_000, "discount": 0.997},
    "reinforce": {"envs": 32, "round_steps": 1_500_000, "discount": 0.997},
    "actor-critic": {"envs": 32, "round_steps": 500_000},
    "trpo": {"envs": 32, "rollout": 64, "round_steps": 300_000},
    "ppo": {
        "envs": 32,
        "round_steps": 300_000,
        "clip": 0.2,
        "trace": 0.9,
        "entropy": 0.01,
        "rollout": 32,
        "hidden": (64, 64),
        "epochs": 8,
        "minibatches": 4,
        "learning_rate": 0.002,
    },
    **dict.fromkeys(BLACK_BOX, _GYMNASIUM_BLACK_BOX),
}

# Episodes are short, because γ^k gives almost no weight to later steps.
_RIG_REINFORCE: Recipe = {"envs": 64, "rollout": 100, "round_steps": 5_000_000, "rounds": 3}
_RIG_POPULATION = {"envs": 32, "round_steps": 6_000_000, "rounds": 3, "discount": 1.0, "spread": 0.5}
_RIG_SEQUENTIAL = _RIG_POPULATION | {"round_steps": 3_000_000, "patience": 50}  # for one policy at a time
RIG: dict[str, Recipe] = {
    # Sampling noise shakes a sticking joint free, but the exported file sends the mean. So the noise is reduced late
    # in a round, and the policy learns to deal with dry friction.
    "ppo": {"noise": 0.3, "trace": 0.92, "entropy": 0.05, "round_steps": 6_000_000},
    "reinforce-q": _RIG_REINFORCE | {"envs": 1024, "learning_rate": 0.05},
    "reinforce-trajectory": _RIG_REINFORCE | {"envs": 256},
    "reinforce-step": _RIG_REINFORCE,
    # It takes one step for each batch, so it needs many small batches. Its baseline values what an episode leaves out.
    "reinforce": {
        "envs": 128,
        "rollout": 80,
        "discount": 0.99,
        "learning_rate": 0.006,
        "critic_steps": 8,
        "round_steps": 3_000_000,
    },
    "actor-critic": {"envs": 128, "round_steps": 5_000_000, "rounds": 3, "learning_rate": 0.003, "entropy": 0.02},
    "trpo": {"envs": 256, "round_steps": 2_000_000, "rounds": 3},
    **dict.fromkeys(("hill-climb", "genetic", "cross-entropy", "particle-swarm"), _RIG_POPULATION),
    "nelder-mead": _RIG_SEQUENTIAL,
    "hooke-jeeves": _RIG_SEQUENTIAL,
    "bayesian": _RIG_SEQUENTIAL | {"round_steps": 800_000},
}
# With noise, delay or a sticky bearing, the critic sees less of the state, so more of the advantage comes from rewards.
PPO_ON_FLAWED_RIGS: Recipe = {"noise": 0.5, "trace": 0.94, "entropy": 0.01, "round_steps": 8_000_000}
REINFORCE_ON_FLAWED_RIGS: Recipe = {
    "envs": 256,
    "rollout": 120,
    "learning_rate": 0.003,
    "round_steps": 7_000_000,
    "randomisation": 1.3,
}
REINFORCE_ON_SWING_UP: Recipe = {"envs": 256, "learning_rate": 0.015, "round_steps": 8_000_000, "rounds": 3}


def rig_recipe(algo: str, task: str, is_flawed: bool) -> Recipe:
    recipe = RIG.get(algo, {})
    if algo == "ppo" and is_flawed:
        return recipe | PPO_ON_FLAWED_RIGS
    if algo == "reinforce" and task == "swing-up":
        return recipe | REINFORCE_ON_SWING_UP
    if algo == "reinforce" and is_flawed:
        return recipe | REINFORCE_ON_FLAWED_RIGS
    return recipe
