"""Training in rounds, until a policy looks good enough to be checked in full."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch

from upright.sim.errors import BadInput, Failed
from upright.train.methods import load_method
from upright.train.policy import Network, Policy
from upright.train.problem import Problem, Run, Verdict
from upright.train.settings import Settings, changed
from upright.train.tasks.task import Act, Array

POLICIES = ("mlp", "linear")
ROUND_GROWTH = 1.5


@dataclass
class Record:
    """How a policy is being trained, and how far that has come. A checkpoint keeps it as JSON."""

    algo: str
    policy: str
    seed: int
    settings: dict[str, Any]
    steps: int = 0
    round: int = 0
    round_start: int = 0  # in steps
    checks: int = 0  # each takes a seed of its own
    curve: list[tuple[int, float]] = field(default_factory=list)  # (steps so far, mean reward a step)


class Progress(NamedTuple):
    stage: str
    done: float  # the share of the round
    steps: int
    reward: float


def act_of(policy: Policy, action: str, temperature: float = 1.0) -> Act:
    @torch.inference_mode()
    def act(obs: Array) -> Array:
        return policy(torch.from_numpy(obs), action, temperature)[1].numpy()

    return act


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """On tensors this small, more threads only spin."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def new_record(problem: Problem, algo: str, policy: str, seed: int, changes: Mapping[str, Any]) -> Record:
    if policy not in POLICIES:
        raise BadInput(f"The policy must be one of {', '.join(POLICIES)}, not {policy}.")
    if not 0 <= seed < 2**63:
        raise BadInput(f"A seed is a whole number from 0 to 2^63, not {seed}.")
    settings = load_method(algo).Settings()
    defaults = {name: value for name, value in problem.defaults(algo).items() if hasattr(settings, name)}
    return Record(algo, policy, seed, asdict(changed(settings, defaults | dict(changes))))


class Trainer:
    def __init__(self, problem: Problem, record: Record) -> None:
        self.problem, self.record, self.method = problem, record, load_method(record.algo)
        self.configure(record.settings)
        self.verdict: Verdict | None = None  # of the latest check
        self.features = problem.features()
        self.run = self._new_run(np.random.default_rng([record.seed, record.steps]))

    def configure(self, settings: dict[str, Any]) -> None:
        self.record.settings = settings
        self.settings: Settings = changed(self.method.Settings(), settings)

    def _new_run(self, rng: np.random.Generator) -> Run:
        settings, (inputs, outputs) = self.settings, (self.features.size, len(self.problem.levels))
        hidden = settings.hidden if self.record.policy == "mlp" else ()
        seeds = rng.integers(2**63, size=2).tolist()
        network = Network([inputs, *hidden, outputs], seeds[0], settings.temperature)  # type: ignore[list-item]
        critic = Network([inputs, *settings.hidden, 1], seeds[1])  # type: ignore[list-item]
        return Run(self.problem, Policy(self.features, network, self.problem.levels), critic, rng)

    def judge(self, act: Act, *, thorough: bool) -> Verdict:
        """Check on rigs and seeds that no earlier check, and no default `evaluate`, has used."""
        self.record.checks += 1
        seed = int(np.random.default_rng([self.record.seed, self.record.checks, 1]).integers(2**31, 2**32))
        self.verdict = self.problem.judge(act, seed, thorough=thorough)
        return self.verdict

    def train(self, steps: int, report: Callable[[Progress], None]) -> Iterator[None]:
        """Run the current round until it has taken `steps`, pausing wherever a screening is worth while."""
        record, run = self.record, self.run
        run.remaining = max(1 - (record.steps - record.round_start) / steps, 0)
        with closing(self.method.search(run, self.settings)) as updates:
            for update in updates:
                if not all(parameter.isfinite().all() for parameter in run.policy.parameters()):
                    raise Failed("Training diverged: lower the learning rate, or check that the reward is finite.")
                record.steps += update.steps
                record.curve.append((record.steps, update.reward))
                run.remaining = max(1 - (record.steps - record.round_start) / steps, 0)
                report(Progress(f"round {record.round + 1}", 1 - run.remaining, record.steps, update.reward))
                if not run.remaining:
                    break
                if self.problem.promising(update):
                    yield
        yield

    def candidates(self, report: Callable[[Progress], None]) -> Iterator[None]:
        """Train, pausing each time that the policy passes a screening, until the rounds are used up."""
        record = self.record
        while record.round < self.settings.rounds:
            for _ in self.train(round(self.settings.round_steps * ROUND_GROWTH**record.round), report):
                if self.judge(act_of(self.run.policy, self.problem.action), thorough=False).sure:
                    yield
            record.round, record.round_start = record.round + 1, record.steps
            if self.verdict and self.verdict.hopeless and record.round < self.settings.rounds:
                self.run = self._new_run(self.run.rng)
