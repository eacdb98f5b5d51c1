import argparse
from typing import Any

import upright
from upright.cli.common import add_json, add_rig, show
from upright.cli.progress import training_progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_rig(parser, required=True)
    parser.add_argument("--task", choices=("swing-up", "balance"), default="swing-up")
    parser.add_argument("--algo", default="ppo", help="the method (default: ppo)")
    parser.add_argument("--policy", default="mlp", help="mlp (the default) or linear")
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
            task=args.task,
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
    verdict = "Passed" if trained.passed else "Not passed, and kept for study"
    effort = f"{trained.steps:,} steps; {trained.seconds:.1f} s; checkpoint {trained.checkpoint}"
    show(args, trained, f"{verdict}: {trained.policy} {trained.summary}.\n{effort}")
    return 0 if trained.passed else 1
