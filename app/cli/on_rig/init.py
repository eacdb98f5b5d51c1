"""The options and output of `upright init`."""

import argparse
import shlex
import sys

import upright
from upright.cli.common import add_json, answer_to, show
from upright.files.outputs import naming_kept


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", default="rig.toml", help="the rig file to write (default: rig.toml)")
    parser.add_argument("--preset", "--rig", help="start from a preset, such as cart, rotary or stepper-cart")
    parser.add_argument(
        "--keep-dynamics", action="store_true", help="also copy the preset's dynamics, for use in simulation"
    )
    add_json(parser)
    keys = parser.add_argument_group(
        "your rig", "On a terminal, you are asked for any value that is not given here or by a preset."
    )
    keys.add_argument("--kind", metavar="cart|rotary", help="a cart on a track, or a rotating arm (Furuta pendulum)")
    keys.add_argument("--drive", metavar="dc|stepper", help="the kind of motor")
    for option, key, meaning in (
        (
            "--travel",
            "travel",
            "the distance from the centre to either end stop, in m or rad; inf for an arm with a slip ring",
        ),
        ("--position-counts", "position_counts_per_unit", "encoder counts or steps, per m or per rad"),
        ("--angle-counts", "angle_counts_per_turn", "sensor counts in one turn of the pole"),
        ("--max-speed", "max_speed", "a stepper's top speed, in m/s or rad/s"),
        ("--max-acceleration", "max_acceleration", "a stepper's greatest acceleration, in m/s^2 or rad/s^2"),
        ("--rate", "rate_hz", "the control rate, in Hz (default: 50 for a cart, 100 for a rotary rig)"),
    ):
        keys.add_argument(option, dest=key, metavar="N", help=meaning)


def run(args: argparse.Namespace) -> int:
    from upright.commands.initialisation import OPTIONS

    started = upright.init_rig(
        args.output,
        preset=args.preset,
        keep_dynamics=args.keep_dynamics,
        ask=answer_to if sys.stdin.isatty() else None,
        **{key: getattr(args, key) for key in OPTIONS},
    )
    lines, name = [f"Wrote {started.output}."], shlex.quote(str(started.output))
    if started.has_dynamics:
        lines.append(f"Its dynamics are the preset's, for simulation: upright demo --rig {name}")
    else:
        if started.borrowed:
            lines.append(
                f"These values are the preset's, so check them against your rig: {', '.join(started.borrowed)}."
            )
        lines.append(f"Plug in the rig. To calibrate, train and run: upright auto --rig {name}")
    show(args, started, naming_kept("\n".join(lines), started.kept))
    return 0
