"""Options and output that the commands share. Nothing heavy is imported here, so `--help` is quick."""

import argparse
import dataclasses
import json
import math
import sys
from typing import Any

from upright.files.errors import BadInput


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print only the result, as JSON")


def add_rig(parser: argparse._ActionsContainer, **options: Any) -> None:
    options.setdefault("help", "a rig file, or a preset such as cart, rotary, stepper-cart or stepper-rotary")
    parser.add_argument("--rig", **options)


def add_port(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--port",
        help="a serial device such as /dev/ttyACM0 or COM3, a pyserial URL, or `sim` for a simulated rig "
        "(default: the one rig that is plugged in)",
    )


def add_run_seconds(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--seconds", type=positive, help="how long to run, from when the policy takes over (default: until stopped)"
    )


def add_yes(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--yes", action="store_true", help="move the rig without asking first")


def positive(text: str) -> float:
    """An argparse type: a finite number above 0."""
    if not 0 < (value := float(text)) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not a positive number")
    return value


def say(message: str) -> None:
    """Progress goes to standard error, which leaves standard output to the result."""
    print(f"{message}\n", end="", file=sys.stderr, flush=True)  # one write, so a signal cannot split the line


def ask(question: str) -> bool:
    """Ask the operator a yes-or-no question."""
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    if not (answer := sys.stdin.readline()):
        print(file=sys.stderr)
        raise BadInput(
            "Nobody answered: run this in a terminal, or give --yes if the only question is for permission to move."
        )
    return answer.strip().lower() in ("y", "yes")


def answer_to(question: str) -> str:
    """Ask for a line of text, before anything is written."""
    say(question)
    print("> ", end="", file=sys.stderr, flush=True)
    if not (answer := sys.stdin.readline()):
        say("")
        raise BadInput("Nothing was written, because the input ended before the last answer.")
    return answer.strip()


def show(args: argparse.Namespace, result: Any, text: str) -> None:
    """Print `text`, or with --json the `result`, which is a dataclass or plain data."""
    print(json.dumps(plain(result), indent=2, default=str) if args.json else text)


def plain(value: Any) -> Any:
    """The value with dataclasses turned into dicts, and with None for NaN and infinity, which JSON cannot hold."""
    if dataclasses.is_dataclass(value):
        return {spec.name: plain(getattr(value, spec.name)) for spec in dataclasses.fields(value) if spec.repr}
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
