"""What a comparison has to run: one job for each training, baseline and measurement of variance."""

import functools
import hashlib
import itertools
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

import upright.export
import upright.sim
import upright.train
from upright.compare.trial import measure_variances, try_method
from upright.files.errors import BadInput, Failed
from upright.files.validation import suggestion
from upright.sim.rig import Rig
from upright.sim.rig_file import rig_to_table
from upright.train import classical
from upright.train.classical.comparison import classical_name, performance_of
from upright.train.methods import BLACK_BOX, GRADIENT, METHODS, load_method
from upright.train.problems.problem import Problem
from upright.train.tasks.evaluator import evaluate_rig
from upright.train.trainer import Trainer, new_record

Json = dict[str, Any]
GROUPS = {"all": METHODS, "gradient": GRADIENT, "black-box": BLACK_BOX}
SWING_UP_BASELINE = classical_name("swing-up")
BASELINES: dict[str, Callable[[Rig], Any]] = {
    SWING_UP_BASELINE: classical.energy_swing_up,
    classical_name("balance"): classical.lqr,
    "three-action rule": classical.three_action_rule,
}
MAX_RUNS = 2000  # more is probably a mistake, and would make the saved file very large
CURVE_POINTS = 50  # the same for every run, so that curves can be averaged over seeds


@dataclass(frozen=True)
class Job:
    """One piece of work. It holds all that a worker needs, since the worker may be on another machine."""

    rig: Rig | None
    task: str
    spec: Any  # a Gymnasium task's EnvSpec, since the worker may not have registered the task
    code: str  # a hash of the training code and of the environment's
    kind: str = "training"  # or "baseline" or "variance"
    label: str = ""
    algo: str = ""
    policy: str | None = None
    seed: int = 0
    steps: int = 0
    settings: Json = field(default_factory=dict)  # all of the method's
    changes: Json = field(default_factory=dict)  # those that were asked for

    @functools.cached_property
    def key(self) -> str:
        """A hash of everything that its result depends on."""
        subject = rig_to_table(self.rig) if self.rig else repr(self.spec)
        parts = subject, self.task, self.code, self.kind, self.algo, self.policy, self.seed, self.steps, self.settings
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]


def plan(
    problem: Problem,
    algos: Sequence[str],
    policies: Sequence[str | None],
    settings: Mapping[str, Any],
    seeds: int,
    steps: int,
) -> list[Job]:
    """Every job, once each. A wrong request is refused here, before any work is done."""
    spec = getattr(getattr(problem, "environment", None), "spec", None)
    base = Job(problem.rig, problem.task, spec, code_hash() + _environment_hash(spec))
    trainings = _trainings(problem, replace(base, steps=steps), algos, policies, settings, seeds)
    # Seed by seed, so that an interrupted comparison has some result for every row.
    jobs = [replace(job, seed=seed) for seed in range(seeds) for job in trainings]
    if first_gradient := next((job for job in trainings if job.algo in GRADIENT), None):
        jobs += [replace(base, kind="variance", policy=first_gradient.policy, seed=seed) for seed in range(seeds)]
    if problem.rig:
        names = [name for name in BASELINES if name != SWING_UP_BASELINE or problem.task != "balance"]
        jobs += [replace(base, kind="baseline", label=name, algo=name) for name in names]
    return list({job.key: job for job in jobs}.values())


def _trainings(
    problem: Problem,
    base: Job,
    algos: Sequence[str],
    policies: Sequence[str | None],
    settings: Mapping[str, Any],
    seeds: int,
) -> list[Job]:
    """One job, for seed 0, for each combination of method, policy and settings."""
    algos = [algo for name in algos for algo in GROUPS.get(name, [name])]
    defaults = {algo: vars(load_method(algo).Settings()) for algo in algos}
    known = {name: value for each in defaults.values() for name, value in each.items()}
    choices = {name: _choices(name, values, known) for name, values in settings.items()}
    combinations = []
    for algo, policy in itertools.product(defaults, policies):
        its_choices = {name: values for name, values in choices.items() if name in defaults[algo]}
        for values in itertools.product(*its_choices.values()):
            combinations.append((algo, policy, dict(zip(its_choices, values, strict=True))))
            if len(combinations) * seeds > MAX_RUNS:
                raise BadInput(f"That is more than the {MAX_RUNS} runs that one comparison may hold.")

    jobs = []
    for algo, policy, changes in combinations:
        record = Trainer(problem, new_record(problem, algo, policy, 0, changes)).record  # a trainer checks the settings
        changes = {name: record.settings[name] for name in changes}
        words = [algo, record.policy] if len(policies) > 1 else [algo]
        words += [f"{name}={_text(value)}" for name, value in changes.items() if len(choices[name]) > 1]
        label = " ".join(words)
        jobs.append(
            replace(base, label=label, algo=algo, policy=record.policy, settings=record.settings, changes=changes)
        )
    return jobs


def perform(job: Job) -> Json:
    """Run the job, and return its result in the form in which it is saved."""
    if not job.code.startswith(code_hash()):
        raise BadInput("A worker has other code than this process: install the same Upright on every machine.")
    if job.spec:
        gymnasium.registry.setdefault(job.spec.id, job.spec)
    task = job.spec.id if job.spec else job.task
    result = {name: getattr(job, name) for name in ("key", "kind", "algo", "policy", "seed", "settings")}
    try:
        if job.kind == "variance":
            return result | {"variances": measure_variances(job.rig, task, job.policy, job.seed)}
        if job.rig and job.kind == "baseline":
            controller = BASELINES[job.algo](job.rig)
            baseline = evaluate_rig(controller, job.rig, task, controller.window)
            performance = performance_of(controller, job.rig, task, controller.window, baseline)
            return result | {"passed": baseline.passed, "score": baseline.success, "performance": vars(performance)}
        trial = try_method(job.rig, task, job.algo, job.policy, job.seed, job.steps, job.settings)
    except Failed as failure:
        return result | {"passed": False, "failure": str(failure)}
    score = trial.verdict.score
    result |= {"passed": score.passed, "score": score.success if job.rig else score.mean, "steps": trial.steps}
    return result | {
        "seconds": trial.seconds,
        "performance": trial.performance and vars(trial.performance),
        "curve_name": trial.curve_name,
        "curve": _resampled(trial.curve, job.steps),
    }


@functools.cache
def code_hash() -> str:
    """A hash of the training code, so that results from before an edit are not reused after it."""
    folders = [Path(package.__path__[0]) for package in (upright.sim, upright.train, upright.export)]
    sources = [path.read_text("utf-8") for folder in folders for path in sorted(folder.rglob("*.py"))]
    return hashlib.sha256("".join([upright.__version__, *sources]).encode()).hexdigest()


def _environment_hash(spec: Any) -> str:
    """A hash of the file that defines a Gymnasium environment."""
    maker = spec and spec.entry_point
    module = maker.partition(":")[0] if isinstance(maker, str) else getattr(maker, "__module__", "")
    path = Path(getattr(sys.modules.get(module), "__file__", None) or "")
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else ""


def _choices(name: str, values: Any, known: Json) -> list[Any]:
    """The values to compare for one setting."""
    if name not in known:
        raise BadInput(
            f"None of these methods has a setting `{name}`{suggestion(name, known)}; they have {', '.join(known)}."
        )
    layers = isinstance(known[name], tuple)
    is_one_value = isinstance(values, str) or not np.iterable(values) or (layers and isinstance(values, tuple))
    choices = [values] if is_one_value else list(values)
    if not choices:
        raise BadInput(f"The setting `{name}` needs at least one value.")
    if layers and len(choices) > 1 and all(str(choice).isdigit() for choice in choices):
        one, several = "x".join(map(str, choices)), ",".join(f"{choice}x" for choice in choices)
        raise BadInput(f"Write {name}={one} for one network, or {name}={several} to compare networks of one layer.")
    return choices


def _text(value: Any) -> str:
    return "x".join(map(str, value)) if isinstance(value, tuple) else str(value)


def _resampled(curve: Sequence[tuple[int, float]], budget: int) -> list[float]:
    """The curve's mean over each equal part of the budget. An update's value is weighted by the steps that it took."""
    steps, values = np.array([(0, 0.0), *curve]).T
    area = np.cumsum(np.diff(steps, prepend=0) * values)
    area_at_edges = np.interp(np.linspace(0, budget, CURVE_POINTS + 1), steps, area)
    means = np.diff(area_at_edges) * CURVE_POINTS / budget
    return [float(f"{mean:.5g}") for mean in means]
