"""`run_auto` on MuJoCo rigs with several flaws each. Seeds 0 to 5 have been used, and 6 is held out."""

import argparse
import sys
from collections import Counter
from pathlib import Path

from benchmarks.auto import HEADINGS, Outcome, add_options, chosen, figures, median, try_auto, try_each
from benchmarks.wide.draw import WideRig, draw_wide_rigs
from benchmarks.wide.flaws import NAMES


def try_rig(drawn: WideRig, folder: Path) -> Outcome:
    outcome = try_auto(drawn, folder / drawn.folder_name)
    print(row(title(drawn), [outcome]), outcome.failure, file=sys.stderr, flush=True)
    return outcome


def title(drawn: WideRig) -> str:
    return f"{drawn.name} ({', '.join(drawn.flaw_names) or 'no flaws'})"


def row(label: str, outcomes: list[Outcome]) -> str:
    to_balance = median([outcome.to_balance_s for outcome in outcomes if outcome.succeeded], 0)
    retried = str(sum(outcome.trials > 1 for outcome in outcomes))
    return f"| {' | '.join((label, *figures(outcomes), to_balance, retried))} |"


def print_table(heading: str, rows: dict[str, list[Outcome]]) -> None:
    headings = (heading, *HEADINGS, "plugging in to balance, s", "retried")
    print(f"| {' | '.join(headings)} |")
    print("| --- " * len(headings) + "|")
    for label, outcomes in rows.items():
        if outcomes:
            print(row(label, outcomes))
    print()


def print_report(rigs: list[WideRig], outcomes: list[Outcome]) -> None:
    results = list(zip(rigs, outcomes, strict=True))
    groups = dict.fromkeys(drawn.group for drawn in rigs)
    by_group = {group: [outcome for drawn, outcome in results if drawn.group == group] for group in groups}
    by_flaw = {name: [outcome for drawn, outcome in results if name in drawn.flaw_names] for name in NAMES}
    print_table("rigs", by_group | {"all": outcomes})
    print_table("rigs with this flaw", by_flaw)

    left_out = Counter(bound for drawn in rigs for bound in drawn.left_out)
    print(f"The physical bounds left out {left_out.total()} of the {len(rigs) + left_out.total()} rigs drawn.")
    for bound, count in left_out.items():
        print(f"- On {count}, {bound}.")
    print()
    for drawn, outcome in results:
        if not outcome.succeeded:
            print(f"- `auto` failed on {title(drawn)}. {outcome.failure}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser, rigs=60)
    parser.add_argument(
        "--flaws",
        nargs="*",
        choices=NAMES,
        default=NAMES,
        metavar="NAME",
        help="keep only these flaws of each rig, and skip the rigs that have none of them; "
        f"with no name, run every rig without its flaws. The names are {', '.join(NAMES)}.",
    )
    args = parser.parse_args()
    rigs = chosen(draw_wide_rigs(args.rigs, args.seed, args.flaws), args.only)
    if args.flaws:
        rigs = [drawn for drawn in rigs if drawn.flaw_names]
    if not rigs:
        parser.error("none of the drawn rigs is left: raise --rigs, or change --only or --flaws")
    print_report(rigs, try_each(try_rig, rigs, args.keep, args.jobs))


if __name__ == "__main__":
    main()
