import argparse

import upright
from upright.cli.common import add_json, add_rig, show


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("policy", help="the policy file")
    add_rig(parser, help="a rig file or preset to score it on (default: its own)")
    parser.add_argument("--episodes", type=int, default=1000, help="how many randomised rigs (default: 1000)")
    parser.add_argument("--seed", type=int, default=0)
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    score = upright.evaluate_policy(args.policy, args.rig, episodes=args.episodes, seed=args.seed)
    show(args, score, f"{'Passed' if score.passed else 'Not passed'}: {args.policy} {score.summary()}.")
    return 0 if score.passed else 1
