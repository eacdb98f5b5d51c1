import argparse
from typing import Any

import upright
from upright.cli.common import add_json, add_rig, show
from upright.cli.progress import training_progress
from upright.train.methods import METHODS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    subject = parser.add_mutually_exclusive_group(required=True)
    add_rig(subject)
    subject.add_argument("--env", metavar="ID", help="a Gymnasium environment, such as CartPole-v1")
    parser.add_argument("--task", choices=("swing-up", "balance"), help="on a rig (default: swing-up)")
    parser.add_argument("--target", type=float, help="the mean return to reach (default: the environment's own bar)")
    parser.add_argument("--algo", default="ppo", help=f"the method (default: ppo): {', '.join(METHODS)}")
    parser.add_argument("--policy", help="mlp, linear or tabular (default: mlp, but linear for a black-box method)")
    parser.add_argument("--seed", type=int, default=0, help="the same seed repeats a run (default: 0)")
    parser.add_argument("--steps", type=int, help="train for this long and keep the result, passed or not")
    parser.add_argument(
        "--set", type=assignment, action="append", default=[], metavar="NAME=VALUE", help="change a setting"
    )
    parser.add_argument("--resume", action="store_true", help="go on from the checkpoint that an interruption left")
    parser.add_argument("-o", "--output", default="policy.onnx", help="the policy file (default: policy.onnx)")
    add_json(parser)


def assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text} is not of the form NAME=VALUE")
    return name.strip().replace("-", "_"), value.strip()


def run(args: argparse.Namespace) -> int:
    with training_progress() as on_progress:
        trained = upright.train_policy(
            args.rig,
            args.output,
            env=args.env,
            task=args.task,
            target=args.target,
            algo=args.algo,
            policy=args.policy,
            seed=args.seed,
            steps=args.steps,
            settings=dict(args.set),
            resume=args.resume,
            on_progress=on_progress,
        )
    return show_trained(args, trained)


def show_trained(args: argparse.Namespace, trained: Any) -> int:
    verdict = verdict_on(trained.score) if trained.passed else "Not passed, and kept for study"
    effort = f"{trained.steps:,} steps; {trained.seconds:.1f} s; checkpoint {trained.checkpoint}"
    show(args, trained, f"{verdict}: {trained.policy} {trained.summary}.\n{effort}")
    return 0 if trained.passed else 1


def verdict_on(score: Any) -> str:
    return "Scored" if getattr(score, "bar", True) is None else "Passed" if score.passed else "Not passed"
