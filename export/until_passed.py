"""Training in rounds until the exported file passes, or until it is worth a trial on the rig."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import asdict, replace

from upright.export.trained_policy import export_checked
from upright.files.errors import BadInput, Failed
from upright.sim.scores import is_worth_a_trial
from upright.train.experiments import find_cause
from upright.train.problems.problem import Problem, Run, Verdict
from upright.train.problems.rig_problem import RigProblem
from upright.train.trainer import Progress, Trainer, new_record

TRAIN_LONGER = "training may need longer, or another start: raise `round_steps` with --set, or give another --seed"
# With the default settings, a rig's training goes on after this many rounds only while it is getting somewhere.
LEAST_ROUNDS = 2
NEARLY_PASSED = 0.9  # it is, if it succeeds on this share of the rigs,
PROGRESS = 2 / 3  # or if the last round left at most this share of the failures
# A flawed rig's own trial says more than the last 1% in simulation. So its rounds are shorter, and its training ends as
# soon as the pole is held on nearly all of the rigs.
HURRIED, NEARLY_ALL = {"round_steps": 4_000_000}, 0.95
# If it holds fewer than half, the rigs vary too much for one policy. Training then keeps nearer to the fit itself.
FEW, NARROWED = 0.5, {"randomisation": 0.5}
SAME_SHARE = 0.02  # for a trial, a later round is preferred unless it holds the pole on this share fewer of the rigs


def is_in_a_hurry(problem: Problem, for_trial: bool) -> bool:
    return for_trial and isinstance(problem, RigProblem) and problem.scales.is_flawed


def train_until_passed(trainer: Trainer, report: Callable[[Progress], None], for_trial: bool) -> tuple[bytes, Verdict]:
    """The policy file and its verdict. Raises Failed, with the cause, if there is none to write."""
    problem, is_hurried = trainer.problem, is_in_a_hurry(trainer.problem, for_trial)
    has_own_reward = isinstance(problem, RigProblem) and problem.reward
    is_default = bool(problem.rig) and not has_own_reward and not any(_causes_in_the_method(trainer, is_hurried))
    best: tuple[float, bool, Run] | None = None  # the share of rigs held, whether that passed, and the networks

    def is_enough(verdicts: list[Verdict]) -> bool:
        nonlocal best
        if for_trial:
            held = 1 - verdicts[-1].score.not_held / verdicts[-1].score.rigs
            if best is None or held > best[0] - SAME_SHARE:
                copy = replace(trainer.run, policy=deepcopy(trainer.run.policy), critic=deepcopy(trainer.run.critic))
                best = held, verdicts[-1].score.passed, copy
            if is_hurried:
                if held < FEW and trainer.settings.randomisation == 1:
                    trainer.configure(trainer.record.settings | NARROWED)
                return held >= NEARLY_ALL or len(verdicts) > LEAST_ROUNDS
        if len(verdicts) < LEAST_ROUNDS or not (is_default or for_trial):
            return False
        before, now = (1 - verdict.score.success for verdict in verdicts[-2:])
        return for_trial or (now > 1 - NEARLY_PASSED and now > PROGRESS * before)

    for _ in trainer.candidates(report, is_enough, fine_tunes=not is_hurried):
        report(Progress("checking", 1.0, *trainer.record.curve[-1]))
        data, verdict = export_checked(trainer, problem.action)
        if trainer.accepts(verdict):
            return data, verdict
    if trainer.verdict is None:
        raise BadInput("That training has used all its rounds: add --set rounds=N, with a higher N, to go on.")
    if best:
        _, may_pass, trainer.run = best
        data, verdict = export_checked(trainer, problem.action, thorough=may_pass or not is_hurried)
        if is_worth_a_trial(asdict(verdict.score)):
            return data, verdict
    failure = f"No policy passed in {trainer.record.steps:,} steps: the last one {trainer.verdict.summary}."
    if is_default:
        raise Failed(f"{failure} {find_cause(trainer, report)}")
    causes = [*_causes_in_the_method(trainer, is_hurried), *problem.possible_causes(trainer.verdict), TRAIN_LONGER]
    raise Failed(
        f"{failure} That does not show the cause. Possible causes: "
        + "; ".join(f"({number}) {cause}" for number, cause in enumerate(causes, 1))
        + "."
    )


def _causes_in_the_method(trainer: Trainer, is_hurried: bool) -> Iterator[str]:
    record = trainer.record
    if trainer.problem.rig and (record.algo, record.policy) != ("ppo", "mlp"):
        yield "this method or policy may be too weak for the task: try the default, PPO with an mlp"
    defaults = new_record(trainer.problem, record.algo, record.policy, record.seed, {}).settings
    defaults |= HURRIED if is_hurried else {}
    if changed := [f"`{name}`" for name, value in record.settings.items() if value != defaults[name]]:
        yield f"the changed {', '.join(changed)} may not suit the task: try the defaults"
