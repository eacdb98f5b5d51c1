"""The options, questions and output of `upright firmware`."""

import argparse
import sys
from typing import Any

from upright.cli.common import add_json, answer_to, show
from upright.cli.views.tables import table
from upright.files.outputs import naming_kept
from upright.firmware_bridge.sketch import BAUDS, DEFAULT_FOLDER, Sketch, write_firmware

# For each option, its question and the meaning of each answer. The first answer is the default.
CHOICES: dict[str, tuple[str, dict[str, str]]] = {
    "board": ("Which board is it?", {"uno": "an Uno R3 or a classic Nano", "portable": "any other Arduino board"}),
    "drive": (
        "What drives the motor?",
        {
            "pwm-dir": "a bridge with PWM and one direction pin, such as the MD10C",
            "two-pwm": "a bridge with only IN1 and IN2, such as the DRV8871 or BTS7960",
            "pwm-two-dir": "a bridge with PWM and two direction pins, such as the TB6612 or L298N",
            "stepper": "a stepper driver with STEP and DIR",
        },
    ),
    "angle_sensor": (
        "What measures the pole's angle?",
        {
            "encoder": "an encoder with A and B wires",
            "as5600": "an AS5600 with its magnet",
            "potentiometer": "a potentiometer that turns without end, such as the WDD35D4",
        },
    ),
}
SWITCHES = {"limit_switches": "a limit switch at each end", "emergency_stop": "an emergency stop"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", default=DEFAULT_FOLDER, metavar="DIR", help="the sketch's folder (default: %(default)s)"
    )
    parts = parser.add_argument_group("your parts", "On a terminal, you are asked for these if you give none of them.")
    for name, (_, meanings) in CHOICES.items():
        described = "; ".join(f"{choice}: {meaning}" for choice, meaning in meanings.items())
        parts.add_argument(_option(name), choices=meanings, help=f"{described} (default: the first)")
    for name, part in SWITCHES.items():
        parts.add_argument(_option(name), action="store_true", help=f"the rig has {part}")
    parts.add_argument(
        "--pin",
        action="append",
        default=[],
        type=_moved_pin,
        metavar="SIGNAL=PIN",
        help="move a signal from its default pin, as in --pin angle_a=4; give it once for each",
    )
    parser.add_argument(
        "--baud", type=int, choices=BAUDS, default=BAUDS[0], help="as in the rig file (default: %(default)s)"
    )
    parser.add_argument("--force", action="store_true", help="replace files that differ, and keep the earlier sketch")
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    parts = {name: value for name in (*CHOICES, *SWITCHES) if (value := getattr(args, name))}
    pins = dict(args.pin)
    if not (parts or pins or args.json) and sys.stdin.isatty():
        parts = _asked_parts()
        pins = _asked_pins(parts)
    parts = {name: next(iter(meanings)) for name, (_, meanings) in CHOICES.items()} | parts
    sketch = write_firmware(args.output, baud=args.baud, pins=pins, force=args.force, **parts)
    options = [_option(name) if value is True else f"{_option(name)} {value}" for name, value in parts.items() if value]
    options += [f"--pin {signal}={pin}" for signal, pin in pins.items()]
    steps = (
        f"Wrote the sketch for {' '.join(options)}.\n\n{_wiring_table(sketch)}\n\n"
        f"1. Check the wiring against this table. The pins are set in {sketch.pins_file}\n"
        f"2. With the motor's supply off, upload {sketch.main_file} from the Arduino IDE or arduino-cli.\n"
        "3. Check the sensors with `upright monitor`."
    )
    show(args, sketch, naming_kept(steps, sketch.kept))
    return 0


def _option(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _moved_pin(text: str) -> tuple[str, str]:
    signal, equals, pin = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text} is not of the form SIGNAL=PIN, such as angle_a=4")
    return signal.strip(), pin


def _asked_parts() -> dict[str, Any]:
    parts: dict[str, Any] = {name: _choose(question, meanings) for name, (question, meanings) in CHOICES.items()}
    for name, part in SWITCHES.items():
        parts[name] = _choose(f"Does the rig have {part}?", {"no": "no", "yes": "yes"}) == "yes"
    return parts


def _asked_pins(parts: dict[str, Any]) -> dict[str, str]:
    encoders = {"position": parts["drive"] != "stepper", "angle": parts["angle_sensor"] == "encoder"}
    pins: dict[str, str] = {}
    for encoder in (name for name, is_fitted in encoders.items() if is_fitted):
        question = f"Which two pins is the {encoder} encoder on, such as 4 5? Press Enter to be given two."
        while len(answer := answer_to(question).replace(",", " ").split()) not in (0, 2):
            question = "Give two pins, or press Enter."
        pins |= dict(zip((f"{encoder}_a", f"{encoder}_b"), answer, strict=False))
    return pins


def _choose(question: str, meanings: dict[str, str]) -> str:
    """An answer is a number or the start of a name, and Enter takes the first."""
    numbered = {str(number): choice for number, choice in enumerate(meanings, 1)}
    question += "".join(f"\n  {number}. {meanings[choice]}" for number, choice in numbered.items())
    while True:
        answer = answer_to(question).lower() or "1"
        matches = [choice for number, choice in numbered.items() if answer == number or choice.startswith(answer)]
        if len(matches) == 1:
            return matches[0]
        question = f"Type a number from 1 to {len(numbered)}."


def _wiring_table(sketch: Sketch) -> str:
    wires = next(iter(sketch.wiring.values()))
    rows = [[wire, *(pins[wire] for pins in sketch.wiring.values())] for wire in wires]
    return table(rows, header=["wire", *sketch.wiring])
