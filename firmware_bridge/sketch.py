"""Writes out the firmware as an Arduino sketch."""

import re
from dataclasses import dataclass
from pathlib import Path

from upright.sim.errors import BadInput
from upright.sim.files import PathLike, check_writable, read_bytes, write_atomically

SOURCE = Path(__file__).with_name("firmware")
DEFAULT_FOLDER = "upright_firmware"

# The first of each is the default.
BOARDS = ("uno", "portable")
DRIVES = ("pwm-dir", "two-pwm", "stepper")
ANGLE_SENSORS = ("encoder", "as5600")
BAUDS = (500_000, 250_000, 115_200)


@dataclass(frozen=True)
class Sketch:
    folder: Path
    main_file: Path  # the one to open in the Arduino IDE
    pins_file: Path


def write_firmware(
    output: PathLike = DEFAULT_FOLDER,
    *,
    board: str = BOARDS[0],
    drive: str = DRIVES[0],
    angle_sensor: str = ANGLE_SENSORS[0],
    limit_switches: bool = False,
    emergency_stop: bool = False,
    baud: int = BAUDS[0],
    force: bool = False,
) -> Sketch:
    """Write the sketch for this wiring into the folder `output`. Only `force` replaces a file that differs."""
    for name, value, choices in (
        ("board", board, BOARDS),
        ("drive", drive, DRIVES),
        ("angle sensor", angle_sensor, ANGLE_SENSORS),
        ("baud rate", baud, BAUDS),
    ):
        if value not in choices:
            raise BadInput(f"The {name} must be one of {', '.join(map(str, choices))}, not {value!r}.")
    settings = {
        "BOARD_LAYER": f"BOARD_{board.upper()}",
        "DRIVE_TYPE": f"DRIVE_{drive.upper().replace('-', '_')}",
        "ANGLE_SENSOR": f"ANGLE_{angle_sensor.upper()}",
        "LIMIT_SWITCHES": int(limit_switches),
        "EMERGENCY_STOP": int(emergency_stop),
        "SERIAL_BAUD": int(baud),
    }
    folder = Path(output).resolve()
    sketch = Sketch(folder, folder / f"{folder.name}.ino", folder / "pins.h")
    files = {folder / path.relative_to(SOURCE): path.read_bytes() for path in sorted(SOURCE.rglob("*.*"))}
    files[sketch.main_file] = files.pop(folder / "upright.ino")
    pins = files[sketch.pins_file].decode()
    for name, setting in settings.items():
        pins = re.sub(rf"(?m)^#define {name} \w+", f"#define {name} {setting}", pins)
    files[sketch.pins_file] = pins.encode()

    _check_folder(sketch)
    for path, data in files.items():
        if not force and path.exists() and read_bytes(path, "sketch file", limit_mb=1) != data:
            raise BadInput(
                f"{path} has been edited, or was written with other options or by another release: "
                "choose another folder, or give --force to replace it."
            )
    for path in files:
        check_writable(path)
    for path, data in files.items():
        write_atomically(path, data)
    return sketch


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
