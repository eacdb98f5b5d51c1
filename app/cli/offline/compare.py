"""The options and output of `upright compare`."""

import argparse
from collections import defaultdict
from typing import Any

import upright
from upright.cli.common import add_json, add_rig, say, show
from upright.cli.offline.train import assignment
from upright.cli.views.tables import table
from upright.files.outputs import naming_kept
from upright.report.performance import comparison_rows
from upright.train.methods import METHODS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    subject = parser.add_mutually_exclusive_group(required=True)
    add_rig(subject)
    subject.add_argument("--env", metavar="ID", help="a Gymnasium environment, such as CartPole-v1")
    parser.add_argument("--task", choices=("swing-up", "balance"), help="the task on a rig (default: swing-up)")
    several: dict[str, Any] = {"nargs": "+", "action": "extend", "default": [], "metavar": "NAME"}
    parser.add_argument(
        "--algo",
        help=f"the methods (default: reinforce actor-critic trpo ppo): all, gradient, black-box, {', '.join(METHODS)}",
        **several,
    )
    parser.add_argument(
        "--policy", help="the kinds of policy: mlp, linear or tabular (default: each method's own)", **several
    )
    parser.add_argument(
        "--set",
        type=assignment,
        action="append",
        default=[],
        metavar="NAME=A,B",
        help="the values of a setting to compare, as in clip=0.1,0.3 or hidden=16x16,64x64",
    )
    parser.add_argument("--seeds", type=int, default=3, help="how many seeds to run, counted from 0 (default: 3)")
    parser.add_argument("--steps", type=int, help="environment steps for each run (default: as in PPO's first round)")
    parser.add_argument("--workers", type=int, help="how many runs to train at once (default: one for each core)")
    parser.add_argument("--ray", metavar="ADDRESS", help="train on this running Ray cluster: HOST:PORT, or auto")
    parser.add_argument(
        "-o",
        "--output",
        default="comparison.json",
        help="the JSON file of results; the report is written beside it (default: %(default)s)",
    )
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    settings = defaultdict[str, list[str]](list)
    for name, values in args.set:
        settings[name] += split_at_commas([values])

    def on_progress(progress: Any) -> None:
        first_message = f"reused from {args.output}" if progress.done else "starting"
        say(f"[{progress.done}/{progress.total}] {progress.job or first_message}")

    options = {name: getattr(args, name) for name in ("env", "task", "seeds", "steps", "workers", "ray")}
    options["on_message"] = say
    if args.algo:
        options["algos"] = split_at_commas(args.algo)
    result = upright.compare_methods(
        args.rig,
        args.output,
        policies=split_at_commas(args.policy),
        settings=settings,
        on_progress=on_progress,
        **options,
    )
    show(args, result, naming_kept(describe(result), result.kept))
    return 0


def split_at_commas(texts: list[str]) -> list[str]:
    return [word.strip() for text in texts for word in text.split(",") if word.strip()]


def describe(result: Any) -> str:
    form = ".1%" if result.score_name == "success" else ",.1f"
    rows: list[tuple[str, ...]] = []
    for row in result.rows:
        passed = "no threshold" if result.bar is None else f"{row['passed']} of {row['runs']}"
        if row["failed"]:
            passed += f", {row['failed']} diverged"
        figures = ("", "", "")
        if row["score"]:
            figures = (with_interval(row["score"], form), f"{row['steps']:,.0f}", f"{row['seconds']:.1f}")
        rows.append((row["label"], passed, *figures))
    for baseline in result.baselines:
        rows.append((baseline["label"], "yes" if baseline["passed"] else "no", f"{baseline['score']:{form}}", "", ""))
    parts = [table(rows, header=("method", "passed", f"{result.score_name} (95% interval)", "steps", "seconds"))]
    header, performances = comparison_rows([*result.rows, *result.baselines])
    if performances:
        parts.append(table(performances, header=header))
    if result.variances:
        variances = [(each["label"], with_interval(each["variance"], ".2e")) for each in result.variances]
        parts.append(table(variances, header=("gradient estimator", "variance at the untrained policy")))
    return "\n\n".join([*parts, f"Wrote {result.output} and {result.page}."])


def with_interval(value: dict[str, Any], form: str) -> str:
    interval = "" if value["low"] is None else f" ({value['low']:{form}} to {value['high']:{form}})"
    return f"{value['mean']:{form}}{interval}"
