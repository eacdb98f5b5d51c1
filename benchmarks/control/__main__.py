"""How well `auto`'s policies control the tidy MuJoCo rigs, beside the classical controller and the physical bounds.

Both controllers come from the same fit, and run in the same plain loop, through the serial protocol.
"""

import argparse
import math
import statistics
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from benchmarks.auto import add_options, by_group_and_controller, chosen, plain_run, try_auto, try_each
from benchmarks.control.bounds import largest_possible_knock, least_swing_up_s
from benchmarks.measure import row
from benchmarks.random_rigs import DrawnRig, draw_rigs
from upright.commands.auto.folder import POLICY
from upright.files.errors import UprightError
from upright.files.log.schema import log_of_ticks
from upright.runtime.connection import Sample
from upright.runtime.policy_file import load_policy
from upright.sim.equations import wrap
from upright.sim.plant import Plant
from upright.sim.rig import Rig
from upright.sim.scores import SWING_UP_S, UPRIGHT_RAD, score_run
from upright.train.classical import energy_swing_up
from upright.train.tasks.rig.knocks import MOST_LEAN_RAD, RECOVERY_RAD
from upright.train.tasks.task import Act

STEADY_S = 20.0
KNOCK_SHARES = [twentieths / 20 for twentieths in range(4, 25)]  # of the bound; they grow until one fells the pole
HEADINGS = ("succeeded", "swing-up, over the least", "knock, of the largest", "RMS, °", "command change")


class Measured(NamedTuple):
    swing_up: float
    knock: float
    rms_deg: float
    command_change: float


def measure(drawn: DrawnRig, rig: Rig, act: Act, window: int, least_s: float, most_spin: float) -> Measured | None:
    """None if the pole was not up in time, or the run met a fault before the knocks."""
    link = drawn.link()
    try:
        with closing(plain_run(link, rig, act, window)) as ticks:
            score = score_run(log_of_ticks(list(islice(ticks, round((SWING_UP_S + STEADY_S) * rig.rate_hz)))))
            if score.swing_up_s is None or score.swing_up_s > SWING_UP_S:
                return None
            knock = _survived_share(link.rig.plant, rig, ticks, most_spin)
    except UprightError:
        return None
    return Measured(score.swing_up_s / least_s, knock, score.rms_deg, score.command_change)


def _survived_share(plant: Plant, rig: Rig, ticks: Iterator[Sample], most_spin: float) -> float:
    survived, recovery_ticks = 0.0, round(RECOVERY_RAD / math.sqrt(rig.model().pole_gravity) * rig.rate_hz)
    for number, share in enumerate(KNOCK_SHARES):
        plant.push((-1) ** number * share * most_spin)
        for sample in islice(ticks, recovery_ticks):
            if (lean := abs(wrap(sample.angle))) > MOST_LEAN_RAD:
                return survived
        if lean > UPRIGHT_RAD:
            break
        survived = share
    return survived


def try_rig(drawn: DrawnRig, folder: Path) -> tuple[Measured | None, Measured | None]:
    path = folder / drawn.name / POLICY
    if not path.exists():
        try_auto(drawn, path.parent)
    if not path.exists():
        return None, None
    policy, bounds = load_policy(path), (least_swing_up_s(drawn.known), largest_possible_knock(drawn.known))
    rival = energy_swing_up(policy.rig)
    learned = measure(drawn, policy.rig, policy.act, policy.window, *bounds)
    return learned, measure(drawn, policy.rig, rival, rival.window, *bounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser, rigs=40)
    args = parser.parse_args()
    rigs = chosen(draw_rigs(args.rigs, args.seed), args.only)
    results = try_each(try_rig, rigs, args.keep, args.jobs)
    row("rigs", "controller", *HEADINGS)
    row(*["---"] * (2 + len(HEADINGS)))
    for group, name, tried in by_group_and_controller(rigs, results):
        good = [each for each in tried if each]
        medians = [statistics.median(values) for values in zip(*good, strict=True)] or [math.nan] * 4
        row(group, name, f"{len(good)}/{len(tried)}", *map(format, medians, (".2f", ".0%", ".2f", ".3f"), strict=False))


if __name__ == "__main__":
    main()
