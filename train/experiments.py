"""Why no policy passes on a rig: short trainings in simulation, each with one thing changed.

It is successive halving. Every change gets a short training from the failed policy's weights, and the most promising
ones get a longer one. The failed policy has had far more training, so a change gets no credit for that.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from upright.train.problems.rig_problem import RigProblem
from upright.train.tasks.evaluator import evaluate_rig
from upright.train.tasks.rig.changes import Change, possible_changes
from upright.train.trainer import Progress, Trainer, act_of, new_record

FIRST_STEPS, SECOND_STEPS = 300_000, 1_500_000  # together, about as long as the first round of a training
FINALISTS = 2
ENVS = 256  # fewer than usual, so that so few steps still make many updates
TEST_RIGS, TEST_HOLD_S = 128, 10.0
WORKS = 0.85  # the share of rigs held at which a change has made the rig work, after so short a training
HELPS = 0.2  # and the rise in that share at which it has helped


class Experiment(NamedTuple):
    change: Change
    trainer: Trainer


def find_cause(failed: Trainer, report: Callable[[Progress], None]) -> str:
    """Sentences that say what the experiments showed."""
    rig, record = failed.problem.rig, failed.record
    assert rig

    def relabelled(progress: Progress) -> None:
        report(progress._replace(stage="experiments"))

    def train(trainer: Trainer, steps: int) -> float:
        """Returns the mean reward of the last third."""
        trainer.record.round_start, first = trainer.record.steps, len(trainer.record.curve)
        for _ in trainer.train(steps, relabelled):
            pass
        rewards = [reward for _, reward in trainer.record.curve[first:]]
        return float(np.mean(rewards[-max(len(rewards) // 3, 1) :]))

    if (as_it_is := _rigs_held(failed)) >= WORKS * TEST_RIGS:
        return (
            "It misses only narrowly, so it may well balance the rig itself: `upright auto` tries such a policy there, "
            "and --for-trial writes it. Another --seed may pass."
        )
    experiments = []
    for change in possible_changes(rig):
        problem = RigProblem(change.rig, failed.problem.task)
        trainer = Trainer(problem, new_record(problem, record.algo, record.policy, record.seed, {"envs": ENVS}))
        trainer.take_weights(failed)
        experiments.append(Experiment(change, trainer))
    if not experiments:
        return "Nothing in its model stands out as a cause, so another --seed may pass."
    experiments.sort(key=lambda each: -train(each.trainer, FIRST_STEPS))

    results = []
    for change, trainer in experiments[:FINALISTS]:
        train(trainer, SECOND_STEPS)
        results.append((held := _rigs_held(trainer), change))
        if held >= max(WORKS * TEST_RIGS, as_it_is + HELPS * TEST_RIGS):
            break
    held, best = max(results, key=lambda result: result[0])
    found = f"with {best.remedy}, a short training held the pole on {held} of {TEST_RIGS} rigs, against {as_it_is} now"
    tried = f"Experiments in simulation changed {len(experiments)} things, one at a time"
    if held < as_it_is + HELPS * TEST_RIGS:
        return f"{tried}, and found no single cause. The best change did little: {found}."
    if held < WORKS * TEST_RIGS:
        return f"{tried}. One cause is {best.cause}, but it may not be the only one: {found}."
    return f"{tried}. The cause is {best.cause}: {found}."


def _rigs_held(trainer: Trainer) -> int:
    problem = trainer.problem
    assert isinstance(problem, RigProblem)
    act = act_of(trainer.run.policy, problem.action)
    score = evaluate_rig(act, problem.rig, problem.task, problem.scales.window, rigs=TEST_RIGS, hold_s=TEST_HOLD_S)
    return TEST_RIGS - score.not_held
