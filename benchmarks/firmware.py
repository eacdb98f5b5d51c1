"""The highest encoder and tick rates that the firmware holds in simavr. Time is emulated, so load does not matter.

Run it from the repository's top, as it uses the tests' emulator: python -m benchmarks.firmware
"""

import argparse
from collections.abc import Callable
from typing import Any

from tests.firmware_bridge.firmware.emulator.chip import Chip
from tests.firmware_bridge.firmware.emulator.host import Host
from tests.firmware_bridge.firmware.emulator.stress import Spinner, stress
from upright.sim.rig_file import load_rig

BUILDS: dict[str, dict[str, Any]] = {
    "Uno, DC, two encoders": {"board": "uno"},
    "Uno, DC, two encoders on one port": {"board": "uno", "pins": (("angle_a", 4), ("angle_b", 5))},
    "Uno, DC, AS5600": {"board": "uno", "angle_sensor": "as5600"},
    "Uno, stepper, encoder": {"board": "uno", "drive": "stepper"},
    "Uno, stepper, AS5600": {"board": "uno", "drive": "stepper", "angle_sensor": "as5600"},
    "portable on a Mega, DC, two encoders, 250000 baud": {"board": "portable", "baud": 250_000},
    "portable on a Mega, DC, AS5600": {"board": "portable", "angle_sensor": "as5600"},
    "portable on a Mega, stepper, encoder": {"board": "portable", "drive": "stepper"},
}


def highest(holds: Callable[[int], bool], step: int, beyond: int) -> int:
    """The highest multiple of `step` below `beyond` that holds, by bisection."""
    low, high = 0, beyond // step
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if holds(middle * step) else (low, middle)
    return low * step


def measure(options: dict[str, Any], seconds: float) -> list[str]:
    info = Host(Spinner(Chip(**options)), load_rig("cart")).info
    layer = "board_uno.cpp" if options["board"] == "uno" else "src/chips.h"
    lifts = (r"(MAX_RATE_HZ =) \d+", r"\1 2000"), (r"(MAX_EDGES_PER_S =) [^,;]+", r"\1 1000000")
    unlimited = options | {"edits": tuple((layer, *lift) for lift in lifts)}
    edges = highest(lambda rate: stress(100, rate, seconds, **unlimited).held, 2000, 256_000)
    ticks = highest(lambda rate: stress(rate, info.max_counts_per_s, seconds, **unlimited).held, 20, 1280)
    quiet, busy = (stress(100, rate, seconds, **options).round_trip_s for rate in (1000, info.max_counts_per_s))
    counted = options.get("drive") != "stepper" or "angle_sensor" not in options
    return [
        f"{edges:,}" if counted else "no encoder",
        f"{info.max_counts_per_s:,}",
        f"{ticks}",
        f"{info.max_rate_hz}",
        f"{quiet * 1e3:.2f} to {busy * 1e3:.2f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1.0, help="emulated time for each trial")
    parser.add_argument("--only", default="", help="just the builds with this in their name")
    args = parser.parse_args()
    print("| build | edges/s held | counts/s announced | Hz held | Hz announced | round trip, ms |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    for name, options in BUILDS.items():
        if args.only in name:
            print(f"| {name} | {' | '.join(measure(options, args.seconds))} |", flush=True)
    print(
        "\nHeld: armed with every count right and no tick or answer late, for a host that answers at once. "
        "Edges are evenly spaced, on every encoder at once, at 100 Hz. Ticks are tried at the announced "
        "counts, and a stepper always makes its announced steps. The round trip is the longest at 100 Hz, with the "
        "encoders slow and then at the announced counts."
    )


if __name__ == "__main__":
    main()
