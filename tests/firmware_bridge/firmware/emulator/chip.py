"""An emulated board, wired as docs/hardware.md says. The fast part is chip.c."""

import ctypes
import functools
import weakref
from ctypes import c_char, c_char_p, c_double, c_int, c_int64, c_uint64, c_void_p
from pathlib import Path
from typing import NamedTuple

from tests.firmware_bridge.firmware.emulator import toolchain

CLOCK_HZ = 16_000_000
POSITION, ANGLE = 0, 1  # the two shafts
WIRES = ("position_a", "position_b", "angle_a", "angle_b", "drive_a", "drive_b", "enable", "sda", "scl")
SWITCHES = ("limit_a", "limit_b", "emergency_stop")
PIN_NAMES = WIRES + SWITCHES
MAGNET_DETECTED = 0x20
UNO_PORTS = {str(pin): f"D{pin}" if pin < 8 else f"B{pin - 8}" for pin in range(14)}
UNO_PORTS |= {f"A{pin}": f"C{pin}" for pin in range(6)}


class Pwm(NamedTuple):
    """Where a pin's duty stands in the registers, since simavr's own waveform is wrong."""

    control: int
    connected: int
    compare: int
    top: int | None  # None for an 8-bit timer


class Processor(NamedTuple):
    name: str
    pins: dict[str, str]
    pwm: dict[str, Pwm]


PROCESSORS = {
    "uno": Processor(
        "atmega328p",
        dict(zip(PIN_NAMES, ("D2", "D3", "C0", "C1", "B1", "B2", "B0", "C4", "C5", "B3", "B4", "D7"), strict=True))
        | {"drive_c": "D6"},
        {"drive_a": Pwm(0x80, 0x80, 0x88, 0x86), "drive_b": Pwm(0x80, 0x20, 0x8A, 0x86)},
    ),
    "portable": Processor(
        "atmega2560",
        dict(zip(PIN_NAMES, ("E4", "E5", "D3", "D2", "H6", "B4", "H5", "D1", "D0", "B5", "B6", "H4"), strict=True))
        | {"drive_c": "H3"},
        {"drive_a": Pwm(0xB0, 0x20, 0xB4, None), "drive_b": Pwm(0xB0, 0x80, 0xB3, None)},
    ),
}


class Meters(ctypes.Structure):
    """What the shim has measured, with times in cycles, and how its AS5600 is to behave."""

    _fields_ = (
        *((name, c_uint64) for name in ("shortest_pulse", "shortest_setup", "shortest_enable")),
        *((name, c_int64) for name in ("steps", "overruns", "resets", "lowest_stack")),
        *((name, c_int64) for name in ("magnet_status", "magnet_answers", "magnet_reading")),
    )


@functools.cache
def shim():
    toolchain.require(toolchain.SIMAVR)
    sources = (Path(__file__).with_name(name) for name in ("chip.c", "serial.c", "magnet.c"))
    flags = ("-O2", "-shared", "-fPIC", f"-I{toolchain.SIMAVR}", "-lsimavr", "-lelf")
    library = ctypes.CDLL(toolchain.compile_for_host("chip.so", *sources, *flags))
    library.chip_open.restype, library.chip_open.argtypes = c_void_p, (c_char_p, c_char_p, c_int)
    for name, arguments in {
        "wire": (c_int, c_char, c_int),
        "drive": (c_char, c_int, c_int),
        "output": (c_char, c_int),
        "run": (c_uint64, c_double, c_double),
        "jump": (c_int, c_int64),
        "send": (c_char_p, c_int),
        "receive": (c_char_p,),
        "analogue": (c_int, c_int),
        "peek": (c_int,),
        "jam_bus": (c_int,),
        **dict.fromkeys(("reset", "hang", "close"), ()),
    }.items():
        getattr(library, f"chip_{name}").argtypes = (c_void_p, *arguments)
    return library


class Chip:
    """Takes the options of `write_firmware`, and runs what they build."""

    def __init__(self, **options):
        self.options = options = toolchain.DEFAULTS | options
        self._shim, processor = shim(), PROCESSORS[options["board"]]
        pins = processor.pins | {name: UNO_PORTS[str(pin)] for name, pin in options["pins"] or ()}
        self._pins = {name: (pin[0].encode(), int(pin[1])) for name, pin in pins.items()}
        self._pwm, self._buffer = processor.pwm, ctypes.create_string_buffer(1 << 16)
        elf = toolchain.build(**options)
        self._chip = self._shim.chip_open(elf.encode(), processor.name.encode(), options["baud"])
        weakref.finalize(self, self._shim.chip_close, self._chip)
        self.meters = Meters.from_address(self._chip)
        self.meters.magnet_status, self.meters.magnet_answers = MAGNET_DETECTED, True
        absent = ("position",) if options["drive"] == "stepper" else ()
        absent += ("angle",) if options["angle_sensor"] != "encoder" else ()
        absent += ("sda", "scl") if options["angle_sensor"] != "as5600" else ()
        for number, name in enumerate(WIRES):
            if not name.startswith(absent):
                self._shim.chip_wire(self._chip, number, *self._pins[name])
        for switch in SWITCHES:
            self.press(switch, False)

    def run(self, seconds, position, angle):
        """Run while the shafts turn steadily to these counts, and return what the board sent."""
        assert self._shim.chip_run(self._chip, round(seconds * CLOCK_HZ), position, angle), "the firmware crashed"
        return ctypes.string_at(self._buffer, self._shim.chip_receive(self._chip, self._buffer))

    def send(self, data):
        self._shim.chip_send(self._chip, data, len(data))

    def press(self, switch, pressed):
        self._shim.chip_drive(self._chip, *self._pins[switch], pressed)

    def turn_potentiometer(self, level):
        """Its wiper is on A0, and `level` is from 0 to 1023."""
        self._shim.chip_analogue(self._chip, 0, level)

    def level(self, pin):
        """The mean level of an output, or None while it floats."""
        level = self._shim.chip_output(self._chip, *self._pins[pin])
        pwm = self._pwm.get(pin)
        if level < 0 or not pwm or not self._peek(pwm.control) & pwm.connected:
            return None if level < 0 else level
        return self._peek(pwm.compare) / 255 if pwm.top is None else self._word(pwm.compare) / self._word(pwm.top)

    def jump(self, shaft, counts):
        """Move a shaft at once, as if edges had been lost."""
        self._shim.chip_jump(self._chip, shaft, counts)

    def jam_bus(self, clocks):
        """The AS5600 holds SDA low until it has had this many clocks."""
        self._shim.chip_jam_bus(self._chip, clocks)

    def reset(self):
        self._shim.chip_reset(self._chip)

    def hang(self):
        """Catch the program in an endless loop."""
        self._shim.chip_hang(self._chip)

    def _peek(self, address):
        return self._shim.chip_peek(self._chip, address)

    def _word(self, address):
        return self._peek(address) | self._peek(address + 1) << 8
