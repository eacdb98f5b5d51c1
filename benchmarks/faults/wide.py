"""The faults of the link and the host, on the wide draw's MuJoCo rigs: `python -m benchmarks.faults.wide DIR`.

DIR holds the policies, from `python -m benchmarks.wide --keep DIR` with the same seed.
"""

import argparse
import math
import sys
import zlib
from collections import defaultdict
from itertools import chain
from pathlib import Path

from joblib import Parallel, delayed

from benchmarks.faults.strikes import PROMISED, Outcome, broken_promises, strike
from benchmarks.measure import row
from benchmarks.wide.draw import WideRig, draw_wide_rigs
from upright.commands.auto.folder import POLICY
from upright.runtime.policy_file import load_policy

KINDS = [kind for kind in PROMISED if kind != "boot noise"]  # that one strikes before the swing-up


def strike_rig(drawn: WideRig, path: Path, runs: int) -> list[tuple[str, Outcome]]:
    policy, first = load_policy(path), zlib.crc32(drawn.name.encode())
    return [(kind, strike(policy, kind, first + run, drawn=drawn)) for kind in KINDS for run in range(runs)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--rigs", type=int, default=60, help="of the draw; a rig without a policy or stops is skipped")
    parser.add_argument("--seed", type=int, default=0, help="of the draw")
    parser.add_argument("--runs", type=int, default=1, help="for each fault and rig")
    args = parser.parse_args()
    paths = [(drawn, args.folder / drawn.folder_name / POLICY) for drawn in draw_wide_rigs(args.rigs, args.seed)]
    rigs = [(drawn, path) for drawn, path in paths if path.exists() and math.isfinite(drawn.bare.travel)]
    results = Parallel(2)(delayed(strike_rig)(drawn, path, args.runs) for drawn, path in rigs)
    row("promised off in, s", "rigs", "runs", "longest to brake, ms", "to off, ms", "farthest, of travel", "end stops")
    row(*["---"] * 7)
    by_promise = defaultdict(list)
    for runs in results:
        outcomes = [outcome for _, outcome in runs]
        by_promise[max(outcome.promised_off_s for outcome in outcomes)].append(outcomes)
    for promised_s, its_rigs in sorted(by_promise.items()):
        outcomes = list(chain.from_iterable(its_rigs))
        row(
            promised_s,
            len(its_rigs),
            len(outcomes),
            f"{1000 * max(outcome.silence_s for outcome in outcomes):.1f}",
            f"{1000 * max(outcome.until_off_s for outcome in outcomes):.0f}",
            f"{max(outcome.farthest for outcome in outcomes):.2f}",
            sum(outcome.touched for outcome in outcomes),
        )
    broken = [
        f"- {drawn.folder_name}, {kind}: {', '.join(promises)} ({outcome.rig_fault or 'no fault'})."
        for (drawn, _), runs in zip(rigs, results, strict=True)
        for kind, outcome in runs
        if (promises := broken_promises(outcome))
    ]
    print("", *broken, sep="\n")
    return int(bool(broken))


if __name__ == "__main__":
    sys.exit(main())
