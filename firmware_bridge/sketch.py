"""Writes out the firmware as an Arduino sketch."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from upright.files.errors import BadInput
from upright.files.kinds import ANY, Kind
from upright.files.outputs import claim, holds
from upright.files.reading import PathLike
from upright.files.validation import checked_choice
from upright.firmware_bridge.wiring import ANGLE_SIGNALS, DRIVE_SIGNALS, pins_by_board, signals_of, with_pins

SOURCE = Path(__file__).with_name("firmware")
DEFAULT_FOLDER = "upright_firmware"

# The first of each is the default.
BOARDS = ("uno", "portable")
DRIVES = tuple(DRIVE_SIGNALS)
ANGLE_SENSORS = tuple(ANGLE_SIGNALS)
BAUDS = (500_000, 250_000, 115_200)

DIFFERENT = Kind(
    None,
    "has been edited, or was written with other options or by another release: "
    "choose another folder, or give --force to replace it and keep the earlier sketch aside",
)


@dataclass(frozen=True)
class Sketch:
    folder: Path
    main_file: Path  # the one to open in the Arduino IDE
    pins_file: Path
    wiring: dict[str, dict[str, str]]  # for each kind of board that it can be built for, the pin of each part's wire
    kept: list[Path] = field(default_factory=list)  # where the earlier sketch's files are now


def write_firmware(
    output: PathLike = DEFAULT_FOLDER,
    *,
    board: str = BOARDS[0],
    drive: str = DRIVES[0],
    angle_sensor: str = ANGLE_SENSORS[0],
    limit_switches: bool = False,
    emergency_stop: bool = False,
    baud: int = BAUDS[0],
    pins: Mapping[str, int | str] | None = None,
    force: bool = False,
) -> Sketch:
    """Write the sketch for this wiring into the folder `output`. Only `force` replaces a file that differs.

    The earlier sketch is then kept whole, outside `output`, so that none of it is built into the new one.
    `pins` moves signals from their default pins, as in `{"angle_a": 4}`.
    """
    for name, value, choices in (
        ("board", board, BOARDS),
        ("drive", drive, DRIVES),
        ("angle sensor", angle_sensor, ANGLE_SENSORS),
        ("baud rate", baud, BAUDS),
    ):
        checked_choice(f"The {name}", value, choices)
    settings = {
        "BOARD_LAYER": f"BOARD_{board.upper()}",
        "DRIVE_TYPE": f"DRIVE_{drive.upper().replace('-', '_')}",
        "ANGLE_SENSOR": f"ANGLE_{angle_sensor.upper()}",
        "LIMIT_SWITCHES": int(limit_switches),
        "EMERGENCY_STOP": int(emergency_stop),
        "SERIAL_BAUD": int(baud),
    }
    signals = signals_of(drive, angle_sensor, limit_switches, emergency_stop)
    header = with_pins((SOURCE / "pins.h").read_text(encoding="utf-8"), pins or {}, signals)
    for name, setting in settings.items():
        header = re.sub(rf"(?m)^#define {name} \w+", f"#define {name} {setting}", header)
    wiring = {
        title: {signals[name]: pin for name, pin in its_pins.items()}
        for title, its_pins in pins_by_board(header, board, signals).items()
    }
    folder = Path(os.path.realpath(output))
    sketch = Sketch(folder, folder / f"{folder.name}.ino", folder / "pins.h", wiring)
    files = {folder / path.relative_to(SOURCE): path.read_bytes() for path in sorted(SOURCE.rglob("*.*"))}
    files[sketch.main_file] = files.pop(folder / "upright.ino")
    files[sketch.pins_file] = header.encode()

    _check_folder(sketch)
    kinds = {path: ANY if force or holds(path, data) else DIFFERENT for path, data in files.items()}
    with claim(kinds, keep_in=folder.parent) as outputs:
        return replace(sketch, kept=outputs.write(files))


def _check_folder(sketch: Sketch) -> None:
    if not re.fullmatch(r"\w[\w.-]{0,62}(?<!\.)", sketch.folder.name, re.ASCII) or sketch.folder.suffix == ".ino":
        raise BadInput(
            f"The Arduino tools cannot open a sketch in a folder called {sketch.folder.name!r}: "
            f"name it with at most 63 plain letters, digits, _ and -, like {DEFAULT_FOLDER}."
        )
    if not sketch.pins_file.exists() and any(sketch.folder.glob("[!.]*")):
        raise BadInput(f"{sketch.folder} holds other files, which would be built into the sketch: choose a new folder.")
    for path in sketch.folder.glob("*.ino"):
        if path != sketch.main_file:
            raise BadInput(f"{sketch.folder} holds another sketch, {path.name}: choose a new folder.")
