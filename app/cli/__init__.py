"""The `upright` command. Each subcommand is a module here with `add_arguments(parser)` and `run(args)`."""

import argparse
import io
import sys
from collections.abc import Sequence
from importlib import import_module

from upright import __version__
from upright.extras import explain_missing_extras
from upright.sim.errors import BadInput, UprightError

COMMANDS = {
    "demo": "train, export and run on a simulated rig",
    "auto": "calibrate, identify, train and run, in one",
    "init": "start a rig file",
    "firmware": "write out the Arduino sketch",
    "doctor": "check this host and its ports",
    "monitor": "show the sensors live, with the drive off",
    "calibrate": "record safe test moves",
    "identify": "fit the dynamics to logs",
    "train": "train a policy, check it and export it",
    "export": "export a checkpoint again, with other options",
    "evaluate": "score a policy file",
    "sim": "serve a simulated rig behind a serial device",
    "timing": "check, with the drive off, that host and link hold the rate",
    "run": "run a policy on a rig",
    "compare": "train methods side by side",
    "report": "make a page of plots from a saved file",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The status is 0 for done, 1 if it ran and failed, and 2 for bad input."""
    argv = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = argparse.ArgumentParser(prog="upright", description="Swing up and balance a cart-pole or rotary pendulum.")
    parser.add_argument("--version", action="version", version=f"upright {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, purpose in COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")
        if argv[:1] == [name]:
            module = import_module(f"upright.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    args = parser.parse_args(argv or ["--help"])
    try:
        with explain_missing_extras():
            return args.run(args)
    except UprightError as error:
        print(f"upright: {error}", file=sys.stderr)
        return 2 if isinstance(error, BadInput) else 1
    except KeyboardInterrupt as interrupt:
        print(f"upright: {str(interrupt) or 'Interrupted.'}", file=sys.stderr)
        return 1
