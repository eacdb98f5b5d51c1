"""Do the checks stop a sound rig? `python -m benchmarks.faults.false_alarms`, on a virtual clock.

Random MuJoCo rigs go through `auto`, and then run for a minute of knocks, with a full battery and with one 25% down.
Each preset runs for an hour of knocks. It exits 1 if a sound rig was refused or stopped.
"""

import argparse
import math
import random
import sys
import tempfile
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from joblib import Parallel, delayed

import upright
from benchmarks.faults.strikes import load_policies, randomised
from benchmarks.measure import row
from benchmarks.random_rigs import DrawnRig, draw_rigs
from upright.commands.auto.folder import FITTED, POLICY
from upright.firmware_bridge.protocol import Mode, State
from upright.firmware_bridge.simulated.lockstep import LockstepLink
from upright.firmware_bridge.simulated.simulated_rig import Setup, SimulatedRig
from upright.runtime.policy_file import with_trial
from upright.sim.rig_file import PRESETS
from upright.sim.scores import HOLD_S, SWING_UP_S

LOW_BATTERY = 0.75
BETWEEN_KNOCKS_S = (6.0, 14.0)
KNOCKS = (0.05, 2.0)  # the spin added, over the pole's natural rate; 2 throws a hanging pole to the top


@dataclass(frozen=True)
class Outcome:
    name: str
    alarm: str = ""
    seconds: float = 0.0
    knocks: int = 0
    falls: int = 0
    touched: bool = False


class Knocker:
    """Knocks the pole at random, whether it is up or not, once the rig has been armed for a while."""

    def __init__(self, rig: SimulatedRig, swing_rate: float, seed: str) -> None:
        self.rig, self.swing_rate, self.rng = rig, swing_rate, random.Random(seed)
        self.knocks, self.next_s = 0, math.inf
        rig.on_tick = self.tick

    def tick(self, state: State) -> None:
        if state.mode == Mode.ARMED and self.rig.time_s >= self.next_s:
            lightest, hardest = KNOCKS
            size = lightest * (hardest / lightest) ** self.rng.random()
            self.rig.plant.push(self.rng.choice((-1, 1)) * size * self.swing_rate)
            self.knocks += 1
        if state.mode != Mode.ARMED or self.rig.time_s >= self.next_s:
            self.next_s = self.rig.time_s + self.rng.uniform(*BETWEEN_KNOCKS_S)


def knock_about(name: str, policy_path: Path, link: LockstepLink, seconds: float) -> Outcome:
    policy = upright.load_policy(policy_path)
    knocker = Knocker(link.rig, math.sqrt(policy.rig.model().pole_gravity), name)
    try:
        result = upright.run_policy(policy, link, seconds=seconds, confirm=lambda _: True)
    except upright.UprightError as error:
        return Outcome(name, str(error), touched=link.rig.plant.touched_end_stop)
    touched = link.rig.plant.touched_end_stop
    print(name, result.fault or "ran to its end", file=sys.stderr, flush=True)
    return Outcome(name, result.advice, result.score.seconds, knocker.knocks, result.falls, touched)


def with_low_battery(drawn: DrawnRig) -> DrawnRig:
    """The motor's force and top speed fall together. Friction and the cable's pull stay as they were."""
    measures, flaws = drawn.measures, drawn.flaws
    return replace(
        drawn,
        measures=replace(
            measures,
            motor_stall_torque_nm=LOW_BATTERY * measures.motor_stall_torque_nm,
            motor_free_speed_rpm=LOW_BATTERY * measures.motor_free_speed_rpm,
        ),
        flaws=replace(flaws, friction=flaws.friction / LOW_BATTERY, cable=flaws.cable / LOW_BATTERY),
    )


def try_drawn(drawn: DrawnRig, folder: Path, seconds: float) -> dict[str, Outcome]:
    """A rig for which training finds no policy is never armed, and is listed apart."""
    if not ((folder / POLICY).exists() or (folder / FITTED).exists()):
        try:
            alarm = upright.run_auto(
                drawn.bare, folder, port=drawn.link(), seconds=1, confirm=lambda _: True
            ).run.advice
        except upright.UprightError as error:
            alarm = str(error) if (folder / POLICY).exists() or not (folder / FITTED).exists() else ""
        if alarm:
            return {"full battery": Outcome(drawn.name, alarm)}
    if not (folder / POLICY).exists():
        return {}
    rigs = {"full battery": drawn} | ({"battery 25% down": with_low_battery(drawn)} if drawn.bare.drive == "dc" else {})
    return {key: knock_about(f"{rig.name}, {key}", folder / POLICY, rig.link(), seconds) for key, rig in rigs.items()}


def try_preset(preset: str, folder: Path, seconds: float, seed: int) -> Outcome:
    truth = randomised(upright.load_rig(preset), random.Random(seed))
    path = folder / f"{preset}.onnx"

    def link() -> LockstepLink:
        return LockstepLink(SimulatedRig(truth, Setup(claims_real=True, zeroed=False)))

    if not upright.load_policy(path).is_proven:  # it must first pass a trial, as in `auto`
        trial = upright.run_policy(path, link(), seconds=SWING_UP_S + HOLD_S, confirm=lambda _: True, trial=True).trial
        path.write_bytes(with_trial(path.read_bytes(), asdict(trial)))
    return knock_about(f"{preset}, seed {seed}", path, link(), seconds)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rigs", type=int, default=210)
    parser.add_argument("--seed", type=int, default=200, help="of the draw")
    parser.add_argument("--seconds", type=float, default=60, help="for each random rig")
    parser.add_argument("--hours", type=float, default=1, help="for each preset")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the policies here, and reuse them")
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time, on a core each")
    args = parser.parse_args()
    rigs, presets, parallel = draw_rigs(args.rigs, args.seed), list(PRESETS) * bool(args.hours), Parallel(args.jobs)
    with nullcontext(args.keep) if args.keep else tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        load_policies(folder / "presets", presets)
        hours = parallel(
            delayed(try_preset)(each, folder / "presets", 3600 * args.hours, args.seed) for each in presets
        )
        drawn = parallel(delayed(try_drawn)(rig, folder / "rigs" / rig.name, args.seconds) for rig in rigs)

    groups = {f"`{preset}`": [outcome] for preset, outcome in zip(presets, hours, strict=True)}
    for outcomes in drawn:
        for key, outcome in outcomes.items():
            groups.setdefault(f"random rigs, {key}", []).append(outcome)
    print("| rigs | runs | minutes | knocks | falls | refused or stopped | end stops |\n|" + " --- |" * 7)
    for group, outcomes in groups.items():
        totals = (
            sum(getattr(outcome, key) for outcome in outcomes) for key in ("seconds", "knocks", "falls", "touched")
        )
        seconds, knocks, falls, touched = totals
        alarms = sum(bool(outcome.alarm) for outcome in outcomes)
        row(group, len(outcomes), round(seconds / 60), knocks, falls, alarms, touched)
    untrained = [rig.name for rig, outcomes in zip(rigs, drawn, strict=True) if not outcomes]
    print(f"\nTraining found no policy for {len(untrained)} of {len(rigs)} rigs: {', '.join(untrained)}.")
    troubled = [outcome for outcomes in groups.values() for outcome in outcomes if outcome.alarm or outcome.touched]
    for outcome in troubled:
        print(f"- {outcome.name}, after {outcome.seconds:.1f} s{', touched' * outcome.touched}: {outcome.alarm}")
    return int(bool(troubled))


if __name__ == "__main__":
    sys.exit(main())
