"""The training loop: it runs a method in rounds, until a policy looks good enough for the acceptance test."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import torch

from upright.files.errors import BadInput, Failed
from upright.files.validation import checked_choice
from upright.sim.arrays import Array
from upright.train.fused.accelerator import Accelerator
from upright.train.methods import load_method
from upright.train.policy import Network, Policy
from upright.train.problems.problem import Problem, Run, Update, Verdict
from upright.train.problems.recipes import LINEAR_BY_DEFAULT
from upright.train.settings import CommonSettings, with_changes
from upright.train.tasks.task import Act

POLICIES = ("mlp", "linear", "tabular")
MAX_UPDATE_BYTES = 4e9  # the memory that one update may use, so that a mistyped setting cannot freeze a laptop
ROUND_GROWTH = 1.5  # each round is this many times as long as the one before, since a harder task needs more steps
FINE_TUNING_SHARE, FINE_TUNING_SPREAD = 0.375, 1.2  # of the first round's steps, and of the randomisation
# Adam moves each weight by about the learning rate. A logit of a one-layer policy is a sum of few weights, so it needs
# this many times an mlp's rate to move as fast.
ONE_LAYER_RATE_FACTOR = 5


@dataclass
class Record:
    """How a policy is being trained, and how far the training has come. A checkpoint stores it as JSON."""

    algo: str
    policy: str
    seed: int
    settings: dict[str, Any]
    steps: int = 0
    round: int = 0
    round_start: int = 0  # the value of `steps` when the round began
    checks: int = 0  # screenings and acceptance tests so far; each has its own seed
    curve: list[tuple[int, float]] = field(default_factory=list)  # (steps so far, the problem's `curve_value`)
    target: float | None = None  # a pass threshold that replaces a Gymnasium task's own


class Progress(NamedTuple):
    stage: str
    done: float  # the share of the round, from 0 to 1
    steps: int
    reward: float  # on a rig, the mean reward for each step; on a Gymnasium task, the mean return


def act_of(policy: Policy, action: str) -> Act:
    """The policy as a function from numpy observations to numpy actions."""

    @torch.inference_mode()
    def act(obs: Array) -> Array:
        _, actions = policy(torch.from_numpy(obs), action)
        return actions.numpy()

    return act


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Run torch on one thread. With tensors this small, more threads only wait for each other."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def repeatable(seed: int) -> Iterator[None]:
    """Run torch on one thread and from this seed. The caller's own random state is restored afterwards."""
    with one_torch_thread(), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def new_record(problem: Problem, algo: str, policy: str | None, seed: int, changes: Mapping[str, Any]) -> Record:
    """The record of a training that has not begun. `changes` override the problem's defaults for the method."""
    policy = policy or ("linear" if algo in LINEAR_BY_DEFAULT else "mlp")
    checked_choice("The policy", policy, POLICIES)
    if not 0 <= seed < 2**63:
        raise BadInput(f"A seed is a whole number from 0 to 2^63, not {seed}.")
    settings = load_method(algo).Settings()
    defaults = {name: value for name, value in problem.defaults(algo).items() if hasattr(settings, name)}
    settings = with_changes(settings, defaults)
    if policy != "mlp" and not problem.rig and hasattr(settings, "learning_rate"):
        faster = round(ONE_LAYER_RATE_FACTOR * settings.learning_rate, 9)  # rounded so that it is listed neatly
        settings = with_changes(settings, {"learning_rate": faster})
    return Record(algo, policy, seed, asdict(with_changes(settings, changes)))


class Trainer:
    """Trains a policy for `problem` as `record` describes, and keeps `record` up to date."""

    def __init__(self, problem: Problem, record: Record) -> None:
        self.problem = problem
        self.record = record
        self.method = load_method(record.algo)
        bins = with_changes(self.method.Settings(), record.settings).bins
        self.features: Any = problem.table_features(bins) if record.policy == "tabular" else problem.features()
        self.configure(record.settings)
        self.verdict: Verdict | None = None  # of the latest check
        self.accelerator = Accelerator()
        self.run = self._new_run(np.random.default_rng([record.seed, record.steps]))

    def configure(self, settings: dict[str, Any]) -> None:
        """Check these settings and use them from now on."""
        self.settings: CommonSettings = with_changes(self.method.Settings(), settings)
        self.record.settings = asdict(self.settings)
        self._check_memory()
        self.problem.configure(self.settings)
        if getattr(self.settings, "noise", 1) < 1 and not self.problem.levels.is_floating_point():
            raise BadInput("The setting `noise` must be 1 for discrete actions, since no action lies between two.")

    def _check_memory(self) -> None:
        """Refuse settings whose update would not fit in memory. The estimate is rough, and counts 4-byte words."""
        settings = self.record.settings
        words_per_sample = (
            2 * self.features.size  # the features, and a minibatch's copy of them
            + 4 * settings.get("epochs", 0)  # the sample's place in each shuffle
            + 20  # its action, reward, advantage and so on
            + 3 * sum(settings["hidden"]) / settings.get("minibatches", 1)  # autograd's activations and gradients
            + 4 * len(self.problem.levels)  # the logits, the probabilities and their gradients
        )
        factors = [name for name in ("envs", "rollout", "population") if name in settings]
        needed = 4 * words_per_sample * math.prod(settings[name] for name in factors)
        if needed > MAX_UPDATE_BYTES:
            raise BadInput(
                f"These settings need about {needed / 1e9:.3g} GB of memory, and the limit is "
                f"{MAX_UPDATE_BYTES / 1e9:g} GB: lower {' or '.join(f'`{name}`' for name in factors)}."
            )

    def _new_run(self, rng: np.random.Generator) -> Run:
        """A policy and a critic with new random weights."""
        settings, levels = self.settings, self.problem.levels
        hidden = settings.hidden if self.record.policy == "mlp" else ()
        policy_seed, critic_seed = rng.integers(2**63, size=2).tolist()
        is_table = self.record.policy == "tabular"
        network = Network([self.features.size, *hidden, len(levels)], policy_seed, settings.temperature, table=is_table)
        network.favour_first_action(settings.first_logit)
        critic = Network([self.features.size, *settings.hidden, 1], critic_seed)
        return Run(self.problem, Policy(self.features, network, levels), critic, rng, self.accelerator)

    def take_weights(self, source: Trainer) -> None:
        """Go on from another training's networks. Features are in natural units, so its rig may differ."""
        try:
            self.run.policy.network.load_state_dict(source.run.policy.network.state_dict())
            self.run.critic.load_state_dict(source.run.critic.state_dict())
        except RuntimeError:
            raise BadInput(
                "The checkpoint's networks have other sizes: give its --policy, `hidden` and `bins`."
            ) from None

    def judge(self, act: Act, *, thorough: bool) -> Verdict:
        """A screening or, if `thorough`, the acceptance test. Its seed is new to training and to `evaluate`."""
        self.record.checks += 1
        rng = np.random.default_rng([self.record.seed, self.record.checks, 1])
        self.verdict = self.problem.judge(act, int(rng.integers(2**31, 2**32)), thorough=thorough)
        return self.verdict

    def accepts(self, verdict: Verdict) -> bool:
        round_is_over = self.run.remaining == 0
        has_tried_long = self.record.round >= self.problem.rounds_before_narrow_pass
        return verdict.clear_pass or (verdict.narrow_pass and round_is_over and has_tried_long)

    def train(self, steps: int, report: Callable[[Progress], None], start: int | None = None) -> Iterator[None]:
        """Run the current round until it has taken `steps`. Yields whenever a screening is due, and at the end.

        `start` is the count of steps at which the round is taken to have begun, if not at the record's.
        """
        record, run = self.record, self.run
        first = record.round_start if start is None else start

        def share_remaining() -> float:
            return max(1 - (record.steps - first) / steps, 0)

        run.remaining = share_remaining()
        with closing(self.method.search(run, self.settings)) as updates:
            for update in updates:
                self._check_finite(update)
                record.steps += update.steps
                record.curve.append((record.steps, self.problem.curve_value(update)))
                run.remaining = share_remaining()
                report(Progress(f"round {record.round + 1}", 1 - run.remaining, *record.curve[-1]))
                if run.remaining == 0:
                    break
                if self.problem.screening_is_due():
                    yield
        yield

    def _check_finite(self, update: Update) -> None:
        weights_are_finite = all(parameter.isfinite().all() for parameter in self.run.policy.parameters())
        if not (weights_are_finite and math.isfinite(update.reward)):
            raise Failed("Training diverged: lower the learning rate, or check that the reward is finite.")

    def candidates(
        self,
        report: Callable[[Progress], None],
        is_enough: Callable[[list[Verdict]], bool] = lambda _: False,
        fine_tunes: bool = True,
    ) -> Iterator[None]:
        """Train until the rounds are used up. Yields each time that the policy passes a screening.

        After each round, `is_enough` is given the last verdict of every round so far, and may end the training.
        """
        record, verdicts = self.record, []
        while record.round < self.settings.rounds:
            round_steps = round(self.settings.round_steps * ROUND_GROWTH**record.round)
            yield from self._screened(self.train(round_steps, report))
            if fine_tunes and self.verdict and self.verdict.near_miss and record.algo == "ppo":
                yield from self._screened(self._fine_tune(report))
            record.round += 1
            record.round_start = record.steps
            assert self.verdict
            verdicts.append(self.verdict)
            if is_enough(verdicts):
                return
            if self.verdict.hopeless and record.round < self.settings.rounds:
                self.run = self._new_run(self.run.rng)

    def _screened(self, training: Iterator[None]) -> Iterator[None]:
        for _ in training:
            if self.accepts(self.judge(act_of(self.run.policy, self.problem.action), thorough=False)):
                yield

    def _fine_tune(self, report: Callable[[Progress], None]) -> Iterator[None]:
        """Repeat the end of the first round's schedule, on rigs that vary more. That is where a near miss fails."""
        steps = self.settings.round_steps
        self.problem.configure(replace(self.settings, randomisation=FINE_TUNING_SPREAD * self.settings.randomisation))
        try:
            yield from self.train(steps, report, start=self.record.steps - round((1 - FINE_TUNING_SHARE) * steps))
        finally:
            self.problem.configure(self.settings)
