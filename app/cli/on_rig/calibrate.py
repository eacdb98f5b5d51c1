"""The options and output of `upright calibrate`."""

import argparse

from upright.cli.common import add_json, add_port, add_rig, add_yes, ask, show
from upright.files.outputs import naming_kept


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_port(parser)
    add_rig(parser, required=True)
    parser.add_argument(
        "-o",
        "--output",
        default="log.csv",
        help="the log to write; NAME.rig.toml is written beside it (default: log.csv)",
    )
    add_yes(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    from upright.cli.views.screen import View
    from upright.commands.auto.folder import shell_line
    from upright.commands.calibration import calibrate_rig

    with View() as view:
        result = calibrate_rig(
            args.rig,
            args.output,
            port=args.port,
            yes=args.yes,
            confirm=ask,
            stop=view.stop,
            on_message=view.say,
            on_moving=lambda: view.say(f"{view.stop_key()} stops the drive."),
        )
    directions = ", ".join(f"{key} = {value}" for key, value in result.directions.items())
    next_command = shell_line(
        ["upright", "identify", str(result.log), "--rig", str(result.rig_file), "-o", "fitted.toml"]
    )
    wrote = (
        f"Wrote {result.log}: {result.seconds:.0f} s, with swings of up to {result.widest_swing_deg:.0f} degrees "
        f"and {result.missed} missed deadlines.\nWrote {result.rig_file}: {directions}."
    )
    show(args, result, f"{naming_kept(wrote, result.kept)}\nNext: {next_command}")
    return 0
