"""From an unknown rig to a balanced pole: `run_auto` on drawn MuJoCo rigs, through the serial protocol in lock-step.

Beside it runs energy swing-up with LQR, on the same fit, the same rig and the same protocol.
"""

import argparse
import math
import statistics
import sys
import tempfile
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, nullcontext
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from joblib import Parallel, delayed

from benchmarks.random_rigs import DrawnRig, draw_rigs
from upright.commands.auto import run_auto
from upright.commands.auto.folder import FITTED, STEP_FILES
from upright.files.errors import UprightError
from upright.files.log.schema import log_of_ticks
from upright.firmware_bridge.protocol import Mode, State
from upright.firmware_bridge.simulated.lockstep import LockstepLink
from upright.runtime.calibration.preparing import get_permission, prepare
from upright.runtime.connection import Sample
from upright.runtime.control.loop import Window
from upright.runtime.host.ports import connect
from upright.sim.equations import wrap
from upright.sim.rig import Rig
from upright.sim.rig_file import load_rig
from upright.sim.scores import HOLD_S, SWING_UP_S, UPRIGHT_RAD, RunScore, score_run
from upright.train.classical import energy_swing_up
from upright.train.tasks.task import Act

IDLE_S = 20.0  # the rig's clock stands still while the host computes, so it is run on by this much
HEADINGS = ("succeeded", "end stops", "swing-up, s", "RMS, °", "command change", "log to policy, s")  # of `figures`


@dataclass(frozen=True)
class Outcome:
    touched_end_stop: bool
    score: RunScore | None = None
    trouble: str = ""
    computing_s: float = math.nan
    to_balance_s: float = math.nan  # from plugging in: the rig's time and the computing
    trials: int = 0

    @property
    def succeeded(self) -> bool:
        score = self.score
        in_time = score and score.swing_up_s is not None and score.swing_up_s <= SWING_UP_S
        return bool(in_time) and not (self.trouble or self.touched_end_stop)

    @property
    def failure(self) -> str:
        """What Upright said, and whether the rig touched an end stop. It is empty after a success."""
        if self.succeeded:
            return ""
        if self.touched_end_stop:
            return f"It touched an end stop. {self.trouble}".strip()
        return self.trouble or "The pole was not up for good in time."


def try_auto(drawn: DrawnRig, folder: Path) -> Outcome:
    link = drawn.link()
    idled_s = came_up_s = held_from_s = longest_hold_s = 0.0
    said: list[str] = []

    def idle_while_training(message: str) -> None:
        nonlocal idled_s
        said.append(message)
        if message.startswith("Training"):
            idled_s += IDLE_S
            link.sleep(IDLE_S)

    def note_hold(state: State) -> None:
        """By the plant's true angle, since the run's own score relies on the fit to correct the sensor."""
        nonlocal came_up_s, held_from_s, longest_hold_s
        if state.mode != Mode.ARMED or abs(wrap(link.rig.plant.state.angle)) >= UPRIGHT_RAD:
            came_up_s = link.now()
        elif link.now() - came_up_s > longest_hold_s:
            held_from_s, longest_hold_s = came_up_s, link.now() - came_up_s

    link.rig.on_tick = note_hold
    for name in STEP_FILES["train"]:  # a kept folder gives its log and fit, and the policy is always trained anew
        (folder / name).unlink(missing_ok=True)
    try:
        result = run_auto(
            drawn.bare, folder, port=link, seconds=SWING_UP_S + HOLD_S, confirm=_agree, on_message=idle_while_training
        )
    except UprightError as error:
        return Outcome(_touched(link), trouble=str(error))
    finally:
        if folder.exists():
            (folder / "messages.txt").write_text("\n".join(said), encoding="utf-8")
    assert result.run
    score, to_balance_s = result.run.score, math.nan
    if score.held_s is not None and "calibrate" in result.steps:  # a reused log would hide the calibration's time
        to_balance_s = held_from_s - idled_s + result.computing_s
    trouble = result.run.advice
    if not trouble and score.balanced and longest_hold_s < HOLD_S:
        trouble = f"The pole truly stayed up for only {longest_hold_s:.0f} s."
    return Outcome(_touched(link), score, trouble, result.computing_s, to_balance_s, len(result.trials))


def plain_run(link: LockstepLink, rig: Rig, act: Act, window: int) -> Generator[Sample]:
    """The ticks of a run behind the guard, without the host's trim, nudges and checks."""
    seen = Window(window)
    with connect(link, rig) as connection:
        get_permission(connection, _agree, yes=False)
        prepare(connection, lambda _: None)
        connection.arm()
        seen.start(connection.sample)
        while True:
            yield connection.sample
            seen.see(connection.step(float(act(seen.obs)[0])))


def try_baseline(drawn: DrawnRig, folder: Path) -> Outcome:
    link = drawn.link()
    try:
        rig = load_rig(folder / FITTED)
        baseline = energy_swing_up(rig)
        with closing(plain_run(link, rig, baseline, baseline.window)) as ticks:
            samples = list(islice(ticks, round((SWING_UP_S + HOLD_S) * rig.rate_hz)))
    except UprightError as error:
        return Outcome(_touched(link), trouble=str(error))
    return Outcome(_touched(link), score_run(log_of_ticks(samples)))


def try_both(drawn: DrawnRig, folder: Path) -> tuple[Outcome, Outcome]:
    outcomes = try_auto(drawn, folder / drawn.name), try_baseline(drawn, folder / drawn.name)
    print(drawn.name, *(" ".join(figures([outcome])) for outcome in outcomes), sep=" | ", file=sys.stderr, flush=True)
    return outcomes


def median(values: list[float], digits: int) -> str:
    return f"{statistics.median(values):.{digits}f}" if values and math.isfinite(sum(values)) else "-"


def figures(outcomes: list[Outcome]) -> list[str]:
    """A row's cells. The medians are over the rigs that succeeded."""
    good = [outcome for outcome in outcomes if outcome.succeeded]
    return [
        f"{len(good)}/{len(outcomes)}",
        str(sum(outcome.touched_end_stop for outcome in outcomes)),
        median([outcome.score.swing_up_s for outcome in good], 2),
        median([outcome.score.rms_deg for outcome in good], 2),
        median([outcome.score.command_change for outcome in good], 3),
        median([outcome.computing_s for outcome in good], 1),
    ]


def _agree(_: str) -> bool:
    return True


def _touched(link: LockstepLink) -> bool:
    link.sleep(3.0)  # it may still coast into one
    return link.rig.plant.touched_end_stop


def add_options(parser: argparse.ArgumentParser, rigs: int) -> None:
    parser.add_argument("--rigs", type=int, default=rigs)
    parser.add_argument("--seed", type=int, default=0, help="of the draw")
    parser.add_argument("--only", type=int, nargs="+", metavar="INDEX", help="just these of the drawn rigs")
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="keep each rig's files here, and reuse its log and fit"
    )
    parser.add_argument("--jobs", type=int, default=2, help="rigs at a time, on a core each")


def chosen[Drawn: DrawnRig](rigs: list[Drawn], only: list[int] | None) -> list[Drawn]:
    return [drawn for index, drawn in enumerate(rigs) if only is None or index in only]


def try_each[Drawn: DrawnRig, Result](
    attempt: Callable[[Drawn, Path], Result], rigs: list[Drawn], keep: Path | None, jobs: int
) -> list[Result]:
    """Call `attempt` with each rig and a folder, which is temporary unless `keep` names it."""
    with nullcontext(keep) if keep else tempfile.TemporaryDirectory() as folder:
        return Parallel(jobs)(delayed(attempt)(drawn, Path(folder)) for drawn in rigs)


def by_group_and_controller[Drawn: DrawnRig, Result](
    rigs: list[Drawn], pairs: list[tuple[Result, Result]]
) -> Iterator[tuple[str, str, list[Result]]]:
    """A table's rows, for each group and then for all rigs. A pair has `auto`'s result and the classical one."""
    for group in [*dict.fromkeys(drawn.group for drawn in rigs), "all"]:
        members = [pair for drawn, pair in zip(rigs, pairs, strict=True) if group in (drawn.group, "all")]
        for column, controller in enumerate(("`auto`", "energy and LQR")):
            yield group, controller, [pair[column] for pair in members]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser, rigs=40)
    args = parser.parse_args()
    rigs = chosen(draw_rigs(args.rigs, args.seed), args.only)
    results = try_each(try_both, rigs, args.keep, args.jobs)

    print(f"| rigs | controller | {' | '.join(HEADINGS)} |")
    print("| --- " * (2 + len(HEADINGS)) + "|")
    for group, controller, outcomes in by_group_and_controller(rigs, results):
        print(f"| {group} | {controller} | {' | '.join(figures(outcomes))} |")
    print()
    for drawn, pair in zip(rigs, results, strict=True):
        for controller, outcome in zip(("`auto`", "Energy and LQR"), pair, strict=True):
            if not outcome.succeeded:
                print(f"- {controller} failed on {drawn.name}. {outcome.failure}")


if __name__ == "__main__":
    main()
