"""The options and output of `upright evaluate`."""

import argparse

import upright
from upright.cli.common import add_json, add_rig, show
from upright.cli.offline.train import verdict_on
from upright.cli.views.tables import table
from upright.report.performance import performance_rows


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("policy", help="the policy file")
    add_rig(parser, help="a rig file or preset to score it on (default: its own)")
    parser.add_argument("--env", metavar="ID", help="a Gymnasium environment to score it on (default: its own)")
    parser.add_argument("--target", type=float, help="the pass threshold on a Gymnasium task, as a mean return")
    parser.add_argument(
        "--episodes",
        type=int,
        help="how many episodes (default: 1000, each on a randomised rig; or 100 on a Gymnasium task)",
    )
    parser.add_argument("--seed", type=int, default=0, help="the random seed (default: 0)")
    value = parser.add_argument_group(
        "Monte Carlo estimate of the policy's value", "These options do not change whether the policy passes."
    )
    value.add_argument(
        "--action",
        choices=("sample", "mean", "greedy", "argmax"),
        help="how to pick each action (default: as the file does)",
    )
    value.add_argument("--discount", type=float, default=1.0, help="the discount factor γ, per step (default: 1)")
    value.add_argument(
        "--state",
        type=numbers,
        help="the initial state, as in --state=0,0,-0.1,0 (for a rig: position, velocity, angle, angular velocity)",
    )
    add_json(parser)


def numbers(text: str) -> list[float]:
    return [float(part) for part in text.strip("[]() ").replace(",", " ").split()]


def run(args: argparse.Namespace) -> int:
    from upright.commands.evaluation import RigEvaluation

    options = ("env", "episodes", "seed", "target", "action", "discount", "state")
    score = upright.evaluate_policy(args.policy, args.rig, **{name: getattr(args, name) for name in options})
    text = f"{verdict_on(score)}: {args.policy} {score.summary()}.\n{score.value.summary()}."
    if isinstance(score, RigEvaluation):
        columns = {"this policy": vars(score.performance), score.classical_name: vars(score.classical)}
        text += f"\n\n{table(performance_rows(columns.values()), header=('', *columns))}"
    show(args, score, text)
    return 0 if score.passed else 1
