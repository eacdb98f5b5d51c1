"""The options and output of `upright train`."""

import argparse
import atexit
import gc
from typing import Any

import upright
from upright.cli.common import add_json, add_rig, say, show
from upright.cli.views.progress import training_progress
from upright.cli.views.tables import table
from upright.files.outputs import naming_kept
from upright.train.methods import LQR, METHODS

# Python's garbage collector runs after 700 allocations by default. Its searches through the objects of the big
# libraries, as they load and again at exit, would take a third of a short training.
ALLOCATIONS_PER_COLLECTION = 1_000_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    subject = parser.add_mutually_exclusive_group(required=True)
    add_rig(subject)
    subject.add_argument("--env", metavar="ID", help="a Gymnasium environment, such as CartPole-v1")
    parser.add_argument("--task", choices=("swing-up", "balance"), help="the task on a rig (default: swing-up)")
    parser.add_argument(
        "--target",
        type=float,
        help="the pass threshold, as a mean return (default: the environment's own threshold)",
    )
    parser.add_argument(
        "--algo",
        default="ppo",
        help=f"the method (default: ppo): {', '.join(METHODS)}; or {LQR}, for a rig's classical controller",
    )
    parser.add_argument(
        "--policy",
        help="the kind of policy: mlp, linear or tabular (default: mlp; linear for reinforce-q and black-box methods)",
    )
    parser.add_argument("--seed", type=int, default=0, help="the random seed; the same seed repeats a run (default: 0)")
    parser.add_argument(
        "--steps", type=int, help="train for this many steps, and keep the policy even if it does not pass"
    )
    parser.add_argument(
        "--set",
        type=assignment,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="change a setting (a hyperparameter)",
    )
    parser.add_argument("--list-settings", action="store_true", help="print the method's settings, and train nothing")
    parser.add_argument("--resume", action="store_true", help="continue an interrupted training from its checkpoint")
    parser.add_argument(
        "--from",
        dest="start_from",
        metavar="CHECKPOINT",
        help="start from this checkpoint's weights, as after a new fit of the same rig",
    )
    parser.add_argument(
        "--for-trial",
        action="store_true",
        help="also write a policy that misses the pass threshold, for `upright auto` to try on the rig",
    )
    parser.add_argument("-o", "--output", default="policy.onnx", help="the policy file to write (default: policy.onnx)")
    add_json(parser)


def assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text} is not of the form NAME=VALUE")
    return name.strip().replace("-", "_"), value.strip()


def run(args: argparse.Namespace) -> int:
    gc.set_threshold(ALLOCATIONS_PER_COLLECTION)
    atexit.register(gc.freeze)
    options = {name: getattr(args, name) for name in ("env", "task", "algo", "policy", "target")}
    options["settings"] = dict(args.set)
    if args.list_settings:
        listed = upright.list_settings(args.rig, **options)
        rows = [(f"{name}={as_typed(entry['value'])}", entry["help"]) for name, entry in listed.items()]
        show(args, listed, table(rows))
        return 0
    with training_progress() as on_progress:
        options |= {"seed": args.seed, "steps": args.steps, "resume": args.resume, "on_progress": on_progress}
        options |= {"start_from": args.start_from, "for_trial": args.for_trial}
        trained = upright.train_policy(args.rig, args.output, on_message=say, **options)
    return show_trained(args, trained)


def as_typed(value: Any) -> str:
    """A setting's value in the form that `--set` takes."""
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    return f"{value:g}" if isinstance(value, float) else str(value)


def show_trained(args: argparse.Namespace, trained: Any) -> int:
    verdict = verdict_on(trained.score) if trained.passed else "Not passed, and kept for study"
    for_trial = getattr(args, "for_trial", False)
    if for_trial and not trained.passed:
        verdict = "Not passed, and kept for a trial"
    effort = f"{trained.steps:,} steps; {trained.seconds:.1f} s; checkpoint {trained.checkpoint}"
    if design := trained.design:
        gains = ", ".join(f"{state} {gain:.4g}" for state, gain in zip(design.states, design.K[0], strict=True))
        effort = f"The LQR's gain K: {gains}. --json also gives A, B, Q and R."
    show(args, trained, naming_kept(f"{verdict}: {trained.policy} {trained.summary}.\n{effort}", trained.kept))
    return 0 if trained.passed or for_trial else 1


def verdict_on(score: Any) -> str:
    if hasattr(score, "bar") and score.bar is None:  # a Gymnasium task that has no pass threshold
        return "Scored"
    return "Passed" if score.passed else "Not passed"
