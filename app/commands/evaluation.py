"""Scoring a policy file, as onnxruntime runs it, and estimating its value."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from upright.files.errors import BadInput
from upright.files.reading import PathLike
from upright.files.validation import checked_number
from upright.runtime.policy_file import PolicyFile, load_policy
from upright.sim.arrays import Array
from upright.sim.rig import Rig
from upright.sim.rig_file import RigLike, load_rig
from upright.train.classical.comparison import Performance, classical_name, classical_performance, performance_of
from upright.train.tasks.evaluator import TEST_RIGS, RigScore, evaluate_rig
from upright.train.tasks.returns import Estimate, ReturnScore, estimate, sample_returns, score_returns
from upright.train.tasks.rig.pendulum import PendulumTask
from upright.train.tasks.rig.randomise import draw_models
from upright.train.tasks.rig.starts import starts_from, trial_starts
from upright.train.tasks.task import Act, Task, harmless_id

MAX_EPISODES = 1_000_000  # more would take hours, and is probably a typing error
GYM_EPISODES = 100  # the number over which Gymnasium's thresholds are usually meant
RIG_EPISODE_S = 10.0  # the horizon of the value of a rig's policy
STATE_FIELDS = ("position", "speed", "angle", "spin")
ACTIONS = {"sample": "sampled", "mean": "mean", "argmax": "greedy"}  # each way to act, and its word in messages


@dataclass(frozen=True)
class Value(Estimate):
    """A Monte Carlo estimate of a policy's expected return."""

    action: str
    discount: float
    state: Sequence[float] | None  # None for the task's own starts

    def summary(self) -> str:
        start = "the task's starts" if self.state is None else f"the state {', '.join(f'{x:g}' for x in self.state)}"
        policy = ACTIONS.get(self.action, "file's")
        return f"Value of the {policy} policy from {start}, with a discount of {self.discount:g}: {self.described()}"


@dataclass(frozen=True)
class RigEvaluation(RigScore):
    value: Value
    performance: Performance
    classical: Performance  # of the classical controller, on the same rig and task
    classical_name: str


@dataclass(frozen=True)
class GymEvaluation(ReturnScore):
    value: Value


def evaluate_policy(
    policy: PathLike,
    rig: RigLike | None = None,
    *,
    env: str | None = None,
    episodes: int | None = None,
    seed: int = 0,
    target: float | None = None,
    action: str | None = None,
    discount: float = 1.0,
    state: Sequence[float] | None = None,
) -> RigEvaluation | GymEvaluation:
    """Run the acceptance test of a policy file: on 1000 randomised copies of `rig`, or 100 episodes of `env`.

    By default these are the file's own rig or environment. `action`, `discount` and `state` change only the Monte
    Carlo `value` that comes with the test.
    """
    file = load_policy(policy)
    if episodes is None:
        episodes = TEST_RIGS if file.rig else GYM_EPISODES
    if not 1 <= episodes <= MAX_EPISODES or seed < 0:
        raise BadInput(f"The episodes must number from 1 to {MAX_EPISODES:,}, and the seed cannot be negative.")
    discount = checked_number("The discount", float(discount), 0, 1)
    state_is_finite = state is None or all(map(math.isfinite, state))
    if not (state_is_finite and math.isfinite(target or 0)):
        raise BadInput("A state and a target take only finite numbers.")
    action = "argmax" if action == "greedy" else action

    def returns(tasks: Callable[[int, int], Task], action: str | None, discount: float) -> Array:
        rng = np.random.default_rng(seed)
        return sample_returns(tasks, _acting(file, action, rng), episodes, rng, discount)

    def value(returns: Array) -> Value:
        chosen = action or str(file.metadata.get("action"))
        return Value(**vars(estimate(returns)), action=chosen, discount=discount, state=state)

    if file.rig:
        if env is not None or target is not None:
            raise BadInput(f"{policy} is a rig's policy, and --env and --target are for Gymnasium tasks.")
        tested_rig = file.rig if rig is None else load_rig(rig)
        rig_value = value(returns(partial(_rig_episodes, tested_rig, file, state), action, discount))
        score = evaluate_rig(file.act, tested_rig, file.task, file.window, rigs=episodes, seed=seed)
        return RigEvaluation(
            **vars(score),
            value=rig_value,
            performance=performance_of(file.act, tested_rig, file.task, file.window),
            classical=classical_performance(tested_rig, file.task),
            classical_name=classical_name(file.task),
        )
    if rig is not None:
        raise BadInput(f"{policy} is a policy for {file.task}, not for a rig.")
    tasks, threshold = _gym_episodes(file, env)
    value_returns = returns(partial(tasks, state=state), action, discount)
    same_episodes = action is None and discount == 1 and state is None
    test_returns = value_returns if same_episodes else returns(tasks, None, 1.0)
    return_score = score_returns(test_returns, threshold if target is None else target)
    return GymEvaluation(**vars(return_score), value=value(value_returns))


def _acting(file: PolicyFile, action: str | None, rng: np.random.Generator) -> Act:
    """The file's own action, or another made from its probabilities. Samples are drawn here, so a seed repeats them."""
    if action not in (None, *ACTIONS):
        raise BadInput(f"The action must be sample, mean or greedy, not {action}.")
    file_action = file.metadata.get("action")
    levels = np.array(file.metadata.get("training", {}).get("levels", ()))
    resample = file_action == "sample" and len(levels)
    if action in (None, file_action) and not resample:
        return file.act
    if not len(levels):
        raise BadInput(f"{file.name} lists no levels of a softmax, so it has only its own action.")
    if action == "mean" and levels.dtype.kind != "f":
        raise BadInput(f"{file.task} has discrete actions, which have no mean: choose greedy or sample.")
    levels = levels.astype(np.float32) if levels.dtype.kind == "f" else levels

    def act(obs: Array) -> Array:
        probs = file.probs(obs)
        if action == "mean":
            return (probs @ levels).clip(levels.min(), levels.max())
        if action == "argmax":
            return levels[probs.argmax(axis=1)]
        # The Gumbel-max trick: this argmax is a draw from `probs`.
        return levels[(probs / rng.exponential(size=probs.shape)).argmax(axis=1)]

    return act


def _rig_episodes(rig: Rig, file: PolicyFile, state: Sequence[float] | None, size: int, seed: int) -> Task:
    rng, ticks = np.random.default_rng(seed), math.ceil(RIG_EPISODE_S * rig.rate_hz)
    models = draw_models(rig, size, rng)
    if state is None:
        starts = trial_starts(rig, file.task, models, rng, ticks)
    elif len(state) == len(STATE_FIELDS) and abs(state[0]) < rig.travel:
        starts = starts_from(models, time_limit=ticks, **dict(zip(STATE_FIELDS, state, strict=True)))
    else:
        raise BadInput(
            "A rig's state is four numbers: the position (within the travel), its speed, the angle and its speed."
        )
    return PendulumTask(rig, file.task, size, starts, window=file.window)


def _gym_episodes(file: PolicyFile, env: str | None) -> tuple[Callable[..., Task], float | None]:
    """A maker of episodes, and their pass threshold. On the file's own task, that is the one that it was trained to."""
    import upright.envs  # noqa: F401  (here, since a rig needs no Gymnasium)
    from upright.train.tasks.gym.environment import Environment

    environment = Environment(env or harmless_id(file.task, file.name))
    try:
        first_action = file.act(environment.episodes(1, 0).obs)[0]
        fits = environment.takes(first_action, file.metadata.get("training", {}).get("levels"))
    except Exception:  # onnxruntime's errors share no other base
        fits = False
    if not fits:
        raise BadInput(
            f"{file.name} was made for {file.task}, whose observations or actions differ from {environment.name}'s."
        )
    stored = file.metadata.get("score", {}).get("bar") if environment.name == file.task else None
    return environment.episodes, stored if isinstance(stored, int | float) else environment.pass_threshold
