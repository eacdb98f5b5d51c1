"""`identify` on random MuJoCo rigs: how near it comes and how honest its errors are; and how quick it is."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from benchmarks.random_rigs import DrawnRig, draw_rigs
from tests.identify.recordings import bare, random_steps, save
from upright import identify_rig, load_rig, read_log
from upright.files.errors import UprightError
from upright.files.log.schema import Log, log_of_ticks
from upright.firmware_bridge.simulated.lockstep import LockstepLink
from upright.firmware_bridge.simulated.simulated_rig import Setup, SimulatedRig
from upright.runtime.calibration.stages import calibrate
from upright.runtime.host.ports import connect
from upright.sim.equations import FLAWLESS
from upright.sim.rig_file import edit_rig

# A coefficient that may be near 0 is measured against something else: (that key or a factor, the unit shown).
YARDSTICKS = {
    "drive_friction": ("drive_gain", "% of gain"),
    "pole_friction": ("pole_gravity", "% of ω²"),
    "drive_dead_band": (1.0, "% of full command"),
    "drive_lag_s": (0.1, "ms"),
    "pole_damping": (100.0, "1/s"),
}
UNKNOWN = ("drive_bias", "drive_spring")  # the rigs have them, as a tilt and a cable, with no true value to compare


def calibration_log(drawn: DrawnRig) -> Log:
    simulated, samples = SimulatedRig(drawn.bare, Setup(), lambda rig, state: drawn.plant(state)), []
    with connect(LockstepLink(simulated), drawn.bare) as connection:
        calibrate(connection, samples.append, lambda message: None)
    return log_of_ticks(samples)


def accuracy(count: int, seed: int) -> None:
    found, flaws, fitted = defaultdict(list), Counter(), 0
    for drawn in draw_rigs(count, seed):
        try:
            result = identify_rig(calibration_log(drawn), rig=drawn.bare)
        except UprightError as error:
            print(f"{drawn.name}: {error}", file=sys.stderr)
            continue
        fitted += 1
        truth = drawn.known.model()._asdict()
        for key, each in result.coefficients.items():
            if key in FLAWLESS:
                flaws[key] += 1
            elif key not in UNKNOWN:
                yardstick = YARDSTICKS.get(key, (key,))[0]
                percent = 100 / truth.get(yardstick, yardstick)
                found[key].append((abs(each.value - truth[key]) * percent, each.error * percent))
    print(f"{fitted} of {count} rigs were calibrated and fitted (seed {seed}).")
    print(f"They have none of the model's flaws. These were fitted all the same: {dict(flaws)}.\n")
    print("| coefficient | unit | median miss | largest miss | median stated error | within 1 error | within 3 |")
    print("| --- " * 7 + "|")
    for key, pairs in found.items():
        miss, error = np.array(pairs).T
        print(
            f"| `{key}` | {YARDSTICKS.get(key, (key, '%'))[1]} | {np.median(miss):.2g} | {miss.max():.2g} "
            f"| {np.median(error):.2g} | {np.mean(miss <= error):.0%} | {np.mean(miss <= 3 * error):.0%} |"
        )


def speed(minutes: float, folder: Path) -> None:
    """The whole command, with a cache of its own that starts empty."""
    cart, fast = load_rig("cart"), edit_rig(load_rig("rotary"), {"rate_hz": 1000})
    short, long = random_steps(cart), random_steps(fast, 60 * minutes)
    tenth = Log(*(column[: len(long.time) // 10] for column in (long.time, long.position, long.angle, long.command)))
    print("\n| `upright identify` on | seconds |\n| --- | --- |")
    for name, rig, log in (
        ("30 s at 50 Hz, compiling first", cart, short),
        ("30 s at 50 Hz", cart, short),
        (f"{minutes / 10:g} min at 1 kHz", fast, tenth),
        (f"{minutes:g} min at 1 kHz", fast, long),
    ):
        (folder / "rig.toml").write_text(bare(rig).text, encoding="utf-8")
        save(log, folder / "log.csv")
        command = [sys.executable, "-m", "upright", "identify", "log.csv", "--rig", "rig.toml", "-o", "fitted.toml"]
        start = time.perf_counter()
        environment = os.environ | {"XDG_CACHE_HOME": str(folder / "cache")}
        subprocess.run(command, cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)
        print(f"| {name} | {time.perf_counter() - start:.1f} |")
    start = time.perf_counter()
    read_log(folder / "log.csv")
    print(f"| of which, reading the log | {time.perf_counter() - start:.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rigs", type=int, default=40, help="0 skips the accuracy table")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--minutes", type=float, default=10, help="of the long log; 0 skips the timings")
    args = parser.parse_args()
    if args.rigs:
        accuracy(args.rigs, args.seed)
    if args.minutes:
        with tempfile.TemporaryDirectory() as folder:
            speed(args.minutes, Path(folder))


if __name__ == "__main__":
    main()
