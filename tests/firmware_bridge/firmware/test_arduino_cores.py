"""The portable layer on 32-bit Arduino cores, which are mocked in `cores/` after their sources."""

import json
from pathlib import Path

import pytest

from tests.firmware_bridge.firmware.emulator import toolchain
from upright.firmware_bridge.sketch import write_firmware

MOCKS = Path(__file__).with_name("cores")
CORES = {
    "mbed": ["-DARDUINO_ARCH_MBED"],
    "r4-minima": ["-DARDUINO_ARCH_RENESAS", "-DARDUINO_UNOR4_MINIMA"],
    "r4-wifi": ["-DARDUINO_ARCH_RENESAS", "-DARDUINO_UNOR4_WIFI"],
    "stm32": ["-DARDUINO_ARCH_STM32"],
    "esp32": ["-DARDUINO_ARCH_ESP32"],
}
each_core = pytest.mark.parametrize("core", CORES)


@pytest.fixture
def try_on(tmp_path):
    def try_on(core, angle_sensor="encoder", build_options=True, drive="pwm-dir", **pins):
        """What cores/bench.cpp reports of the sketch, with these pins changed."""
        toolchain.require("g++")
        options = {"board": "portable", "angle_sensor": angle_sensor, "limit_switches": True, "emergency_stop": True}
        sketch = write_firmware(tmp_path / "sketch", drive=drive, **options)
        with sketch.pins_file.open("a") as file:
            file.writelines(f"#undef {name}\n#define {name} {pin}\n" for name, pin in pins.items())
        flags = [*CORES[core], "-std=gnu++17", "-Wall", "-Werror", f"-I{MOCKS}", f"-I{sketch.folder}"]
        if build_options and core in ("stm32", "esp32"):  # their builds give this file to the compiler
            flags.append(f"@{sketch.folder / 'build_opt.h'}")
        toolchain.run("g++", *flags, "-o", tmp_path / "bench", MOCKS / "bench.cpp", *sketch.folder.glob("*.cpp"))
        return json.loads(toolchain.run(tmp_path / "bench"))

    return try_on


@each_core
def test_the_default_pins_count_both_encoders(try_on, core):
    seen = try_on(core)
    assert (seen["counts"], seen["failed"], len(seen["pins"])) == ([40, 24], [0, 0], 10)
    if core == "esp32":  # its flash, its serial port, the pins that set how it boots, and those without pull-ups
        assert not {*range(6, 12), 1, 3, 0, 2, 5, 12, 15, *range(34, 40)} & set(seen["pins"])


@each_core
def test_an_as5600_is_read_and_a_stuck_bus_costs_less_than_the_shortest_tick(try_on, core):
    seen = try_on(core, "as5600")
    assert (seen["counts"], seen["failed"], len(seen["pins"])) == ([40, 0x123], [0, 0], 10)
    assert seen["jam_seen"] and seen["jam_us"] <= 3000


@pytest.mark.parametrize(("core", "pin"), [("r4-minima", "A0"), ("r4-minima", 18), ("r4-wifi", 18), ("stm32", 6)])
def test_a_pin_without_an_interrupt_of_its_own_fails_its_encoder_and_spares_the_other(try_on, core, pin):
    seen = try_on(core, PIN_ANGLE_A=pin)
    assert (seen["counts"][0], seen["failed"]) == (40, [0, 1])


@each_core
def test_steps_are_counted_at_the_announced_rate_and_the_watchdog_is_fed(try_on, core):
    seen = try_on(core, "potentiometer", drive="stepper")
    assert seen["counts"] == [pytest.approx(seen["counts_per_s"] / 20, abs=2), 3072]
    assert seen["steps"] == seen["counts"][0]
    if core != "mbed":  # which has neither here
        assert seen["timed"] and seen["counts_per_s"] > 21_000
        assert (seen["watchdog_ms"], seen["fed"]) == (100, 1)


def test_an_esp32s_flash_pins_do_not_build(try_on):
    with pytest.raises(AssertionError, match="belong to its flash"):
        try_on("esp32", PIN_DRIVE_A=9)


def test_an_stm32_does_not_build_with_its_long_timeout(try_on):
    with pytest.raises(AssertionError, match="Keep build_opt"):
        try_on("stm32", "as5600", build_options=False)
