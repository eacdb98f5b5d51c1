"""The `upright` command. Each subcommand is a module with `add_arguments(parser)` and `run(args)`."""

import atexit
import sys
from collections.abc import Sequence

# Everything else is imported after the signal handlers are set, so that even an early Ctrl-C gets no traceback.
from upright.cli.signals import Interrupts

COMMANDS = {
    "demo": "train a policy and run it on a simulated rig",
    "auto": "calibrate, identify, train and run, in one command",
    "init": "create a rig file, which describes your rig",
    "firmware": "write the Arduino sketch to upload",
    "doctor": "check this computer and its serial ports",
    "monitor": "show the sensors live, with the drive off",
    "calibrate": "move the rig safely, and record a log for system identification",
    "identify": "fit the rig's dynamics to logs (system identification)",
    "train": "train a policy, check it and export it to ONNX",
    "export": "write a policy as C, or export a checkpoint again with other options",
    "evaluate": "score a policy file in simulation",
    "sim": "run a simulated rig that appears as a serial device",
    "timing": "check, with the drive off, that this computer and the link can hold the control rate",
    "run": "run a policy on a rig",
    "compare": "compare training methods over several seeds",
    "report": "make a page of plots from logs, policies or results",
}
OFFLINE = ("demo", "identify", "train", "export", "evaluate", "compare", "report")  # the rest are in `on_rig`


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The exit status is 0 for success, 1 if it ran and failed, and 2 for bad input."""
    interrupts = Interrupts()
    if argv is None:  # this is the whole program; atexit runs the first function that it is given last
        atexit.register(interrupts.ignore)
    try:
        from upright.cli.failures import run_guarded

        return run_guarded(lambda: _run(list(sys.argv[1:] if argv is None else argv)), interrupts)
    finally:
        if argv is not None:
            interrupts.restore()


def _run(argv: list[str]) -> int:
    import argparse
    from importlib import import_module

    from upright import __version__

    parser = argparse.ArgumentParser(
        prog="upright", description="Swing up and balance a cart-pole or rotary pendulum.", suggest_on_error=True
    )
    parser.add_argument("--version", action="version", version=f"upright {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, purpose in COMMANDS.items():
        sentence = f"{purpose[0].upper()}{purpose[1:]}."
        command = commands.add_parser(name, help=purpose, description=sentence, suggest_on_error=True)
        if argv[:1] == [name]:  # only the chosen command is imported, which keeps the start quick
            folder = "offline" if name in OFFLINE else "on_rig"
            module = import_module(f"upright.cli.{folder}.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    args = parser.parse_args(argv or ["--help"])
    return args.run(args)
