"""Each method with its default settings, over several seeds: `python -m benchmarks.methods`.

A run succeeds if its exported file then passes `evaluate`, on episodes or rigs that training never saw. Time is CPU
time without imports, so load matters little. The default part takes about two minutes, and the other two ten each.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import upright
from upright.train.methods import METHODS

PPO_TASKS = ("Pendulum-v1", "Acrobot-v1", "InvertedPendulum-v5")


class Outcome(NamedTuple):
    passed: bool
    score: float | None  # None if no file was written
    steps: int
    cpu_s: float


def attempt(algo: str, seed: int, **subject: str) -> Outcome:
    progress, started = [], time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "policy.onnx")
        try:
            upright.train_policy(output=path, algo=algo, seed=seed, on_progress=progress.append, **subject)
        except upright.Failed:
            return Outcome(False, None, progress[-1].steps, time.process_time() - started)
        cpu_s, score = time.process_time() - started, upright.evaluate_policy(path, seed=seed)
    return Outcome(score.passed, score.success if "rig" in subject else score.mean, progress[-1].steps, cpu_s)


def table(title: str, cases: list[tuple[str, str, dict[str, str]]], seeds: range) -> None:
    print(f"\n| {title} | passed | median steps | scores | longest, CPU s |\n|" + " --- |" * 5)
    for label, algo, subject in cases:
        runs = [attempt(algo, seed, **subject) for seed in seeds]
        cells = (
            label,
            f"{sum(run.passed for run in runs)} of {len(runs)}",
            f"{statistics.median(run.steps for run in runs):,.0f}",
            ", ".join("none" if run.score is None else f"{run.score:.4g}" for run in runs),
            f"{max(run.cpu_s for run in runs):.1f}",
        )
        print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=("cartpole", "balance", "ppo"), default="cartpole")
    parser.add_argument("--algos", nargs="+", choices=METHODS, default=METHODS, metavar="NAME")
    parser.add_argument("--rig", default="cart", help="for the balance task")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=100)
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    if args.part == "ppo":
        table("PPO on", [(env, "ppo", {"env": env}) for env in PPO_TASKS], seeds)
    elif args.part == "balance":
        subject = {"rig": args.rig, "task": "balance"}
        table(f"balance on `{args.rig}`", [(f"`{algo}`", algo, subject) for algo in args.algos], seeds)
    else:
        table("CartPole-v1", [(f"`{algo}`", algo, {"env": "CartPole-v1"}) for algo in args.algos], seeds)


if __name__ == "__main__":
    main()
