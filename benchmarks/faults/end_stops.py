"""Is touching an end stop noticed? `python -m benchmarks.faults.end_stops`, on a virtual clock.

Each random MuJoCo rig swings up once freely, and then between stops that stand at a share of the range that it used.
"""

import argparse
import math
import statistics
import tempfile
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from unittest import mock

from joblib import Parallel, delayed

import upright
from benchmarks.measure import row
from benchmarks.random_rigs import DrawnRig, draw_rigs
from upright.commands.auto.folder import FITTED, POLICY
from upright.firmware_bridge.protocol import Mode, State
from upright.firmware_bridge.simulated.lockstep import LockstepLink
from upright.firmware_bridge.simulated.simulated_rig import Setup, SimulatedRig
from upright.sim.mujoco.physics import MujocoPlant

SHARES = (0.97, 0.9, 0.75, 0.5)
RUN_S = 8.0


@dataclass
class Touch:
    farthest: float = 0.0
    touched_s: float = math.nan
    stopped_s: float = math.nan
    fault: str = ""


def swing_up(drawn: DrawnRig, policy: Path, travel: float) -> Touch:
    """The checks before arming are left out, so that it is the policy that meets the stop."""
    true_rig, touch = replace(drawn.bare, travel=travel), Touch()
    setup = Setup(wiring=drawn.wiring, angle=math.pi - drawn.flaws.tilt_rad)
    rig = SimulatedRig(drawn.bare, setup, lambda _, state: MujocoPlant(true_rig, drawn.measures, drawn.flaws, state))

    def watch(state: State) -> None:
        touch.farthest = max(touch.farthest, abs(rig.plant.state.position))
        if rig.plant.touched_end_stop and math.isnan(touch.touched_s):
            touch.touched_s = rig.time_s
        if state.mode == Mode.ARMED:
            touch.stopped_s = rig.time_s + rig.period_s

    rig.on_tick = watch
    with mock.patch("upright.runtime.control.run.prepare", lambda *_: None):
        touch.fault = upright.run_policy(policy, LockstepLink(rig), seconds=RUN_S).fault
    return touch


def try_drawn(drawn: DrawnRig, folder: Path) -> dict[float, Touch]:
    if not (folder / FITTED).exists():
        with suppress(upright.UprightError):
            upright.run_auto(drawn.bare, folder, port=drawn.link(), seconds=1, confirm=lambda _: True)
    if not (folder / POLICY).exists():
        return {}
    used = swing_up(drawn, folder / POLICY, drawn.bare.travel).farthest
    return {share: swing_up(drawn, folder / POLICY, share * used) for share in SHARES}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rigs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=200, help="of the draw")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the policies here, and reuse them")
    parser.add_argument("--jobs", type=int, default=2, help="rigs at a time, on a core each")
    args = parser.parse_args()
    rigs = [rig for rig in draw_rigs(args.rigs, args.seed) if math.isfinite(rig.bare.travel)]
    with nullcontext(args.keep) if args.keep else tempfile.TemporaryDirectory() as folder:
        results = Parallel(args.jobs)(delayed(try_drawn)(rig, Path(folder, "rigs", rig.name)) for rig in rigs)

    print("| drive | stop, of the range used | touched | `end_stop` | another fault | unseen | median delay, ms |")
    print("|" + " --- |" * 7)
    for drive in ("dc", "stepper"):
        for share in SHARES:
            own = [found[share] for rig, found in zip(rigs, results, strict=True) if found and rig.bare.drive == drive]
            touched = [touch for touch in own if not math.isnan(touch.touched_s)]
            named = [touch.stopped_s - touch.touched_s for touch in touched if touch.fault == "end_stop"]
            unseen = sum(not touch.fault for touch in touched)
            delay_ms = f"{1000 * statistics.median(named or [math.nan]):.0f}"
            row(drive, f"{share:.0%}", len(touched), len(named), len(touched) - len(named) - unseen, unseen, delay_ms)


if __name__ == "__main__":
    main()
