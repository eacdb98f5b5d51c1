"""Policies on rigs that are not theirs, in lock-step: is the rig refused, and is an end stop touched?

A mismatch that passes the test moves is followed by the policy's run, and what that touches counts too.
"""

import argparse
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed

import upright
from benchmarks.random_rigs import DrawnRig, draw_rig
from upright.files.errors import UprightError
from upright.firmware_bridge.simulated.lockstep import LockstepLink
from upright.firmware_bridge.simulated.simulated_rig import Setup, SimulatedRig
from upright.sim.rig import Rig
from upright.sim.rig_file import TIDY_PRESETS, load_rig

# The true value over the one that the policy was trained for. A stepper's microsteps are its position counts.
CHANGES = {
    "nothing": (1.0,),
    "supply": (0.25, 0.5, 0.65, 0.75, 1.33, 1.5, 2.0, 4.0),
    "friction": (0.5, 2.0),
    "position counts": (0.125, 0.25, 0.5, 0.8, 0.85, 0.9, 0.95, 1.1, 1.25, 2.0, 4.0),
    "angle counts": (0.25, 0.5, 2000 / 2400, 1.2, 2.0, 4.0),
    "pole length": (0.5, 0.75, 0.9, 1.1, 1.33, 2.0),
    "kind": (1.0,),
}
DC_CHANGES = ("supply", "friction")
COUNTS = {"position counts": "position_counts_per_unit", "angle counts": "angle_counts_per_turn"}
# What a refusal must say, to count as naming the change.
NAMES = COUNTS | {
    "nothing": "nothing has changed",
    "supply": "the supply",
    "friction": "friction",
    "pole length": "pole is",
    "kind": "`kind`",
}
RUN_S, COASTING_S = 12.0, 3.0

Subject = str | DrawnRig  # a preset's name, or a rig in MuJoCo


@dataclass(frozen=True)
class Outcome:
    refusal: str  # or "" if the policy ran
    balanced: bool
    touched: bool


def changed_link(subject: Subject, change: str, factor: float) -> LockstepLink:
    """The subject as just switched on, claiming to be real, with one thing changed. For `kind`, it is another rig."""
    if isinstance(subject, DrawnRig):
        return _changed_drawn(subject, change, factor).link()
    setup = Setup(zeroed=False, claims_real=True)
    return LockstepLink(SimulatedRig(_changed_preset(subject, change, factor), setup))


def _scaled(table: Any, factor: float, *keys: str) -> Any:
    return replace(table, **{key: getattr(table, key) * factor for key in keys})


def _changed_preset(name: str, change: str, factor: float) -> Rig:
    rig = load_rig(name)
    if change == "kind":
        return load_rig(name.replace("cart", "rotary") if rig.kind == "cart" else name.replace("rotary", "cart"))
    if change in COUNTS:
        return _scaled(rig, factor, COUNTS[change])
    if change == "pole length":
        longer = _scaled(rig.dynamics, 1 / factor, "pole_gravity", "pole_coupling")
        return replace(rig, dynamics=_scaled(longer, factor, "drive_recoil"))
    keys = {"nothing": (), "supply": ("drive_gain",), "friction": ("drive_friction",)}[change]
    return replace(rig, dynamics=_scaled(rig.dynamics, factor, *keys))


def _changed_drawn(drawn: DrawnRig, change: str, factor: float) -> DrawnRig:
    if change == "kind":  # the groups take turns, and its neighbour has the same drive
        seed, index = map(int, drawn.name.split("-")[:2])
        return replace(draw_rig(index ^ 1, seed), wiring=drawn.wiring)
    if change in COUNTS:
        return replace(drawn, bare=_scaled(drawn.bare, factor, COUNTS[change]))
    if change == "pole length":
        return replace(drawn, measures=_scaled(drawn.measures, factor, "pole_length_m"))
    if change == "supply":  # friction and the cable are given as shares of the full force, and stay as they were
        measures = _scaled(drawn.measures, factor, "motor_stall_torque_nm", "motor_free_speed_rpm")
        return replace(drawn, measures=measures, flaws=_scaled(drawn.flaws, 1 / factor, "friction", "cable"))
    return replace(drawn, flaws=_scaled(drawn.flaws, factor, "friction")) if change == "friction" else drawn


def try_mismatch(policy: Path, subject: Subject, change: str, factor: float) -> Outcome:
    link = changed_link(subject, change, factor)
    try:
        result = upright.run_policy(policy, link, seconds=RUN_S, confirm=lambda _: True)
        refusal, balanced = "" if result.score.seconds else result.advice, result.ok
    except UprightError as error:
        refusal, balanced = str(error), False
    link.sleep(COASTING_S)
    return Outcome(refusal, balanced, link.rig.plant.touched_end_stop)


def policy_for(subject: Subject, folder: Path) -> Path | None:
    """The subject's policy, made unless the folder holds it. None if no policy passes."""
    is_drawn = isinstance(subject, DrawnRig)
    path = folder / subject.name / "policy.onnx" if is_drawn else folder / f"{subject}.onnx"
    try:
        if not path.exists() and is_drawn:
            upright.run_auto(subject.bare, path.parent, port=subject.link(), seconds=1, confirm=lambda _: True)
        elif not path.exists():
            upright.train_policy(subject, path)
    except UprightError:
        return None
    return path if upright.load_policy(path).passed else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rigs", type=int, default=24, help="drawn at random, besides the presets")
    parser.add_argument("--seed", type=int, default=0, help="of the draw")
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time, on a core each")
    parser.add_argument("--folder", type=Path, help="keeps the policies for the next time")
    args = parser.parse_args()
    subjects = [*TIDY_PRESETS, *(draw_rig(index, args.seed) for index in range(args.rigs))]
    with tempfile.TemporaryDirectory() as temporary:
        policies = [(policy_for(subject, args.folder or Path(temporary)), subject) for subject in subjects]
        report([(policy, subject) for policy, subject in policies if policy], Parallel(args.jobs))


def report(policies: list[tuple[Path, Subject]], in_parallel: Callable) -> None:
    print("| change | factor | refused | of those, by name | of the rest, balanced | end stops: refused, run |")
    print("| --- " * 6 + "|")
    notes = []
    for change, factors in CHANGES.items():
        chosen = [
            (policy, subject)
            for policy, subject in policies
            if change not in DC_CHANGES or upright.load_policy(policy).rig.drive == "dc"
        ]
        for factor in factors:
            outcomes = in_parallel(delayed(try_mismatch)(*each, change, factor) for each in chosen)
            refused, run = [each for each in outcomes if each.refusal], [each for each in outcomes if not each.refusal]
            named = sum(NAMES[change] in each.refusal for each in refused)
            print(
                f"| {change} | {factor:.3g} | {len(refused)}/{len(outcomes)} | {named} "
                f"| {sum(each.balanced for each in run)}/{len(run)} "
                f"| {sum(each.touched for each in refused)}, {sum(each.touched for each in run)} |",
                flush=True,
            )
            for (_, subject), outcome in zip(chosen, outcomes, strict=True):
                if outcome.touched or (outcome.refusal and NAMES[change] not in outcome.refusal):
                    name, touched = getattr(subject, "name", subject), "It touched an end stop. " * outcome.touched
                    notes.append(f"- {name}, {change} times {factor:.3g}: {touched}{outcome.refusal}")
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()
