"""The pins of a sketch: which signals its parts need, and where `pins.h` puts them."""

import re
from collections.abc import Mapping

from upright.files.errors import BadInput
from upright.files.validation import suggestion

Signals = dict[str, str]  # for each pin's name in pins.h, without `PIN_`, what is wired to it
Pins = dict[str, str]  # for each of those names, the pin as the board's core calls it

DRIVE_SIGNALS: dict[str, Signals] = {
    "pwm-dir": {"drive_a": "bridge PWM", "drive_b": "bridge DIR", "drive_enable": "bridge enable, if it has one"},
    "two-pwm": {"drive_a": "bridge IN1", "drive_b": "bridge IN2", "drive_enable": "bridge enable, if it has one"},
    "pwm-two-dir": {
        "drive_a": "bridge PWM (ENA on an L298N)",
        "drive_b": "bridge IN1",
        "drive_c": "bridge IN2",
        "drive_enable": "bridge STBY, if it has one",
    },
    "stepper": {"drive_a": "driver STEP", "drive_b": "driver DIR", "drive_enable": "driver enable (active low)"},
}
ANGLE_SIGNALS: dict[str, Signals] = {
    "encoder": {"angle_a": "pole encoder A", "angle_b": "pole encoder B"},
    "as5600": {"sda": "AS5600 SDA", "scl": "AS5600 SCL"},
    "potentiometer": {"potentiometer": "potentiometer's wiper"},
}
POSITION_SIGNALS = {"position_a": "position encoder A", "position_b": "position encoder B"}
LIMIT_SIGNALS = {"limit_a": "limit switch, to ground", "limit_b": "other limit switch, to ground"}
STOP_SIGNALS = {"emergency_stop": "emergency stop, to ground"}

UNO = "Uno or Nano"  # the heading of its pins in pins.h
UNO_PINS = [*map(str, range(2, 13)), *(f"A{number}" for number in range(6))]  # 0 and 1 are serial, and 13 has an LED
_BLOCK = re.compile(r"^#(?:if|elif|else)[^\n]*// ---- ([^\n]+)\n(.*?)(?=^#(?:elif|else|endif))", re.M | re.S)


def signals_of(drive: str, angle_sensor: str, limit_switches: bool, emergency_stop: bool) -> Signals:
    signals = DRIVE_SIGNALS[drive] | ({} if drive == "stepper" else POSITION_SIGNALS) | ANGLE_SIGNALS[angle_sensor]
    return signals | (LIMIT_SIGNALS if limit_switches else {}) | (STOP_SIGNALS if emergency_stop else {})


def with_pins(header: str, chosen: Mapping[str, int | str], signals: Signals) -> str:
    """The text of pins.h, with these signals moved to other pins."""
    movable = [name for name in signals if name not in ANGLE_SIGNALS["as5600"]]
    for given, value in chosen.items():
        name, pin = given.lower().replace("-", "_"), str(value).strip().upper()
        if name not in movable:
            raise BadInput(
                f"This build has no pin `{given}` to move{suggestion(name, movable)}; it has {', '.join(movable)}."
            )
        if not re.fullmatch(r"[A-Z]{0,4}_?\d{1,3}", pin, re.ASCII):
            raise BadInput(f"`{value}` is not a pin: write it as the board's core does, such as 4, A2 or PB6.")
        number = re.fullmatch(r"(?:D|GP|GPIO)?(\d+)", pin)  # as boards print them; C would read 010 as eight
        header = re.sub(rf"(?m)^(#define PIN_{name.upper()}) \w+", rf"\1 {int(number[1]) if number else pin}", header)
    return header


def pins_by_board(header: str, board: str, signals: Signals) -> dict[str, Pins]:
    """For each kind of board that this layer serves, the pin of each signal. Raises BadInput if they cannot work."""
    boards = {}
    for title, block in _BLOCK.findall(header):
        if (title == UNO) == (board == "uno"):
            pins = {name.lower(): pin for name, pin in re.findall(r"#define PIN_(\w+) (\w+)", block)}
            pins |= {"sda": "A4", "scl": "A5"} if title == UNO else {"sda": "SDA", "scl": "SCL"}
            boards[title] = {name: pins[name] for name in signals}
    if board == "uno":
        _check_uno(boards[UNO], signals)
    # The portable layer's pins are chosen for one of its boards, and may well clash with the defaults of another.
    usable = {title: pins for title, pins in boards.items() if not _clash(pins)}
    if not usable:
        first, second = _clash(pins := next(reversed(boards.values())))
        raise BadInput(f"`{first}` and `{second}` are both on pin {pins[first]}: move one of them with --pin.")
    return usable


def _clash(pins: Pins) -> list[str]:
    """Two signals that share a pin, if there are any."""
    sharing = ([name for name in pins if pins[name] == pin] for pin in pins.values())
    return next((names[:2] for names in sharing if len(names) > 1), [])


def _check_uno(pins: Pins, signals: Signals) -> None:
    is_bridge = "position_a" in signals
    for name, pin in pins.items():
        if pin not in UNO_PINS:
            raise BadInput(f"`{name}` cannot be on pin {pin} of an Uno or Nano: use 2 to 12, or A0 to A5.")
    if is_bridge and (pins["drive_a"], pins["drive_b"]) != ("9", "10"):
        raise BadInput("On an Uno or Nano, a bridge's `drive_a` and `drive_b` must stay on pins 9 and 10.")
    if not pins.get("potentiometer", "A").startswith("A"):
        raise BadInput("A potentiometer needs an analogue pin, from A0 to A5.")
