"""How near the end stops any commands can take a rig, behind the guard: `python -m benchmarks.guard`.

The commands are full ones that pump the pole, or that flip at random, in every mixture. They drive randomised copies
of each rig's model in the compiled task, and then the wide draw's MuJoCo rigs through a simulated board.
"""

import argparse
import math
import random
import statistics
import sys

import numpy as np
from joblib import Parallel, delayed

from benchmarks.measure import row
from benchmarks.wide.draw import WideRig, draw_wide_rigs
from upright.firmware_bridge.config import SPIN_LIMIT
from upright.runtime.host.ports import connect
from upright.runtime.stream import RigFault
from upright.sim.rig import Rig
from upright.sim.rig_file import PRESETS, load_rig
from upright.train.tasks.rig.pendulum import PendulumTask
from upright.train.tasks.rig.randomise import draw_models
from upright.train.tasks.rig.starts import trial_starts

SWITCH_RATES = (0.05, 3.0)  # changes of tactic for each radian of the pole's free swing; drawn evenly in the logarithm
PUMP = 0  # the tactic that pumps the pole; the others, 1 and -1, are their own commands
COASTING_S = 12.0  # with the braking, which can take half of it


def farthest_in_model(rig: Rig, copies: int = 512, seconds: float = 12.0, seed: int = 0) -> float:
    """As a share of the travel. A copy starts again when its pole spins so fast that a board would stop it."""
    rng = np.random.default_rng(seed)
    starts = trial_starts(rig, "swing-up", draw_models(rig, copies, rng), rng, ticks=10**9)
    task = PendulumTask(rig, "swing-up", copies, starts, window=2)
    task.constants = task.constants._replace(highest_energy=SPIN_LIMIT**2 / 2, travel=math.inf)
    phase = math.sqrt(rig.model().pole_gravity) * rig.period_s
    switching, pumping = phase * np.exp(rng.uniform(*np.log(SWITCH_RATES), copies)), rng.random(copies)
    tactics, farthest = np.full(copies, PUMP), 0.0
    for _ in range(round(seconds * rig.rate_hz)):
        drawn = np.where(rng.random(copies) < pumping, PUMP, rng.choice((-1, 1), copies))
        tactics = np.where(rng.random(copies) < switching, drawn, tactics)
        task.step(np.where(tactics == PUMP, -np.copysign(1, task.field("spin") * np.cos(task.field("angle"))), tactics))
        farthest = max(farthest, float(np.abs(task.field("position")).max()))
    return farthest / rig.travel


def farthest_on_board(drawn: WideRig, seed: int, seconds: float = 6.0) -> tuple[float, float] | None:
    """While the drive is on, and once the host has fallen silent and the rig has braked and coasted.

    None if a stepper lost steps before it met a stop, which moves its centre and is outside the guard's promise.
    """
    rig, rng = drawn.modelled, random.Random(f"{drawn.name}/{seed}")
    link = drawn.link(wiring=(1, 1, 1), zeroed=True, claims_real=False, switches=False, position=0.0, angle=math.pi)
    reached, lost_steps = {True: 0.0, False: 0.0}, False

    def note(_: object) -> None:
        nonlocal lost_steps
        lost_steps |= bool(link.rig.plant.lost) and not link.rig.plant.touched_end_stop
        is_on = link.rig.board.output is not None
        reached[is_on] = max(reached[is_on], abs(link.rig.plant.state.position) / rig.travel)

    link.rig.on_tick = note
    switching = math.sqrt(rig.model().pole_gravity) * rig.period_s * math.exp(rng.uniform(*np.log(SWITCH_RATES)))
    pumping, tactic = rng.random(), PUMP
    with connect(link, rig) as connection:
        connection.arm()
        try:
            for _ in range(round(rng.uniform(0.2, 1) * seconds * rig.rate_hz)):
                if rng.random() < switching:
                    tactic = PUMP if rng.random() < pumping else rng.choice((-1, 1))
                state = link.rig.plant.state
                connection.step(tactic or -math.copysign(1, state.spin * math.cos(state.angle)))
        except RigFault:
            pass
        link.sleep(COASTING_S)
    return None if lost_steps else (reached[True], reached[False])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rigs", type=int, default=60, help="of the wide draw; those with a slip ring are skipped")
    parser.add_argument("--seed", type=int, default=0, help="of the draw")
    parser.add_argument("--runs", type=int, default=10, help="for each MuJoCo rig")
    args = parser.parse_args()
    wide = [drawn for drawn in draw_wide_rigs(args.rigs, args.seed) if math.isfinite(drawn.bare.travel)]
    parallel = Parallel(2)
    groups = {preset: [farthest_in_model(load_rig(preset), copies=2048)] for preset in PRESETS}
    groups["the wide draw's models"] = parallel(delayed(farthest_in_model)(drawn.modelled) for drawn in wide)
    runs = [(drawn, seed) for drawn in wide for seed in range(args.runs)]
    results = zip(runs, parallel(delayed(farthest_on_board)(*run) for run in runs), strict=True)
    sound = [(run, shares) for run, shares in results if shares]
    driven, coasting = zip(*(shares for _, shares in sound), strict=True)
    groups |= {"its MuJoCo runs, drive on": driven, "the same runs, coasting afterwards": coasting}

    print("| rigs | count | farthest, of the travel: median | worst | at an end stop |\n|" + " --- |" * 5)
    for name, shares in groups.items():
        row(
            name,
            len(shares),
            f"{statistics.median(shares):.2f}",
            f"{max(shares):.2f}",
            sum(share >= 1 for share in shares),
        )
    print(f"\nIn {len(runs) - len(sound)} more runs a stepper lost steps, so its centre was no longer right.")
    for (drawn, seed), shares in sound:
        if max(shares) >= 1:
            when = "with the drive on" if shares[0] >= 1 else "coasting"
            print(f"- {drawn.name} ({', '.join(drawn.flaw_names)}), run {seed}, reached an end stop {when}.")
    return int(max(map(max, groups.values())) >= 1)


if __name__ == "__main__":
    sys.exit(main())
