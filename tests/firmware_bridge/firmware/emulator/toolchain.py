"""Builds the sketch, exactly as `upright firmware` writes it, and the C that tests load."""

import atexit
import functools
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from upright.firmware_bridge.sketch import write_firmware

PACKAGES = "gcc g++ gcc-avr avr-libc arduino-core-avr arduino-builder libsimavr-dev libelf-dev"
HARDWARE = ("/usr/share/arduino/hardware", "/usr/share/arduino-builder")
SIMAVR = "/usr/include/simavr"
# The portable layer is tried on a board that the other one cannot serve.
BOARD_NAMES = {"uno": "arduino:avr:uno", "portable": "arduino:avr:mega:cpu=atmega2560"}
DEFAULTS = write_firmware.__kwdefaults__ | {"force": True}


def require(*needs):
    """Skip the test if a program or folder is missing; in CI, fail."""
    if missing := [need for need in needs if not (shutil.which(need) or Path(need).is_dir())]:
        verdict = pytest.fail if os.environ.get("CI") else pytest.skip
        verdict(f"{missing[0]} is missing: apt-get install --no-install-recommends {PACKAGES}")


@functools.cache
def build_folder():
    folder = Path(tempfile.mkdtemp(prefix="upright-firmware-"))
    atexit.register(shutil.rmtree, folder)
    return folder


def run(*command):
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert result.returncode == 0, result.stdout
    return result.stdout


def compile_for_host(name, *arguments):
    require("gcc")
    run("gcc", "-Wall", "-Werror", "-o", build_folder() / name, *arguments, "-lm")
    return build_folder() / name


def compile_sketch(main_file, board_name):
    """The ELF, and what the builder said. Builds for one board share a folder, so Arduino's core compiles once."""
    require("arduino-builder", "avr-gcc", *HARDWARE)
    folder = build_folder() / board_name.replace(":", "-")
    folder.mkdir(exist_ok=True)
    shutil.rmtree(folder / "sketch", ignore_errors=True)
    output = run(
        "arduino-builder",
        *(f"-hardware={path}" for path in HARDWARE),
        "-tools=/usr/bin",
        f"-fqbn={board_name}",
        f"-build-path={folder}",
        "-warnings=all",
        "-prefs=compiler.cpp.extra_flags=-DDECIMAL_DIG=__DECIMAL_DIG__",  # Debian's core does not build without it
        main_file,
    )
    return folder / f"{main_file.name}.elf", output


@functools.cache
def _build(options, edits):
    options = dict(options)
    sketch = write_firmware(build_folder() / "upright_firmware", **options | {"pins": dict(options["pins"] or ())})
    for name, pattern, replacement in edits:
        text, count = re.subn(pattern, replacement, (sketch.folder / name).read_text())
        assert count, pattern
        (sketch.folder / name).write_text(text)
    elf, output = compile_sketch(sketch.main_file, BOARD_NAMES[options["board"]])
    assert not [line for line in output.splitlines() if "warning" in line and build_folder().name in line], output
    return shutil.copy(elf, tempfile.mkdtemp(dir=build_folder()))


def build(edits=(), **options):
    """The ELF for these options of `write_firmware`, with `pins` as a tuple of pairs.

    An edit is a file's name, a pattern and its replacement.
    """
    return _build(frozenset((DEFAULTS | options).items()), edits)
