"""The messages between host and rig, and their frames. docs/protocol.md defines them in full.

A frame is COBS(kind, tick, fields, CRC) and a zero byte. The tick is the sequence number.
"""

import math
from binascii import crc_hqx
from enum import IntEnum
from struct import Struct
from typing import Any, NamedTuple

from cobs import cobs

VERSION = 2
FULL_COMMAND = 32767  # a command of 1 on the wire
LONGEST_FRAME = 126  # bytes, with room to spare
WATCHDOG_US = 100_000
ENCODER_BITS = 32  # `Info.angle_bits` of an encoder; an absolute sensor has fewer


class Mode(IntEnum):
    BOOTED = 0  # without a configuration: to a host that had sent one, this is a reset
    IDLE = 1
    PROBING = 2  # the drive is on in this mode and those below
    HOMING = 3
    ARMED = 4
    BRAKING = 5


class Action(IntEnum):
    STOP = 0  # needs no ticket
    ZERO_POSITION = 1
    ZERO_ANGLE = 2
    PROBE = 3
    HOME = 4
    ARM = 5
    LIFT = 6  # asks a simulated rig to hold the pole up until arming; a board ignores it
    BLOCKED = 7  # the host saw something stop the drive; needs no ticket


# The bits of `State.status`. Plain integers, as they are tested at every tick.
MODE_BITS = 0x07
POSITION_ZEROED = 0x08
ANGLE_ZEROED = 0x10
ZEROED = POSITION_ZEROED | ANGLE_ZEROED
SWITCH_A = 0x20
SWITCH_B = 0x40
EMERGENCY_STOP = 0x80

# The bits of `Info.features`.
STEPPER = 0x01
HAS_SWITCHES = 0x02
HAS_EMERGENCY_STOP = 0x04
SIMULATED = 0x08
PLAIN_WIRING = 0x10  # a simulated rig promises that nothing is wired backwards


class Hello(NamedTuple):
    """Asks for `Info`. Both keep their layout in every version of the protocol."""

    tick: int = 0


class Info(NamedTuple):
    """What a board is, and its limits."""

    tick: int
    version: int
    features: int
    angle_bits: int  # where the angle sensor's count wraps: 12 for an AS5600, 32 for an encoder
    max_rate_hz: int
    max_counts_per_s: int  # of the position: encoder edges, or steps


class Damps(IntEnum):
    """When a board damps the pole until it hangs, before it switches the drive off."""

    NEVER = 0
    AFTER_SPINNING = 1  # after the fault `pole_too_fast`
    ALWAYS = 2


class Config(NamedTuple):
    """All that a board knows of its rig. `upright.firmware_bridge.config` makes one."""

    tick: int
    ticket: int
    stepper: int
    motor_direction: int
    position_direction: int
    angle_direction: int
    may_have_gap: int  # a reading that runs into zero may stay there, as a potentiometer's does
    damps_pole: int  # a `Damps`
    period_us: int
    max_command: int  # no larger command is applied, in any mode
    position_per_count: float
    radians_per_count: float
    travel: float
    position_limit: float  # this and the next four are the guard's `Limits`
    speed_limit: float  # on a stepper, the top speed
    gain: float  # on a stepper, the acceleration of a full command
    braking: float  # 0 until directions and braking strength have been measured
    reaction_s: float
    recoil: float  # κ
    swing_inertia: float  # s
    spin_limit: float
    stiction: float  # any command above this must move a DC drive
    jolt: float  # any sudden change of speed above this must move the pole,
    jolt_distance: float  # if it also moves the drive this far
    homing_speed: float
    swing_rate: float  # ω; this and the next six are the model by which the board predicts a DC drive
    drive_gain: float  # G, over the share of the command that lies past the dead band
    damping: float
    friction: float
    dead_band: float
    coasting: float
    most_force: float
    hold_s: float  # these four are the guard's too
    smoothing_s: float
    delay_ticks: float
    skew_ticks: float


class Request(NamedTuple):
    """Asks for an `Action`."""

    tick: int  # of the newest state: an old request is ignored
    ticket: int  # of the newest state: it changes once the request is dealt with, so a repeat is ignored
    action: int
    counts: int = 0  # for the two zeros: the reported count that is to read 0 from now on


class Command(NamedTuple):
    """The host's answer to a tick."""

    tick: int  # of the state that it answers
    command: int


class State(NamedTuple):
    """What a board reports at each tick."""

    tick: int  # wraps at 16 bits
    clock_us: int  # wraps at 32 bits, as the next two do
    position: int  # counts from the centre, with the sign of the equations
    angle: int  # counts from hanging, with the sign of the equations
    command: int  # applied from this tick to the next
    latency: int  # see `latency_s`
    missed: int  # ticks without an answer in time, in any mode; wraps at 16 bits
    status: int
    fault: int
    ticket: int
    switch_pulses: int = 0  # the bad samples since boot; these three wrap at 8 bits
    illegal_edges: int = 0
    wild_readings: int = 0

    @property
    def mode(self) -> int:
        return self.status & MODE_BITS

    @property
    def latency_s(self) -> float:
        """From its tick to the arrival of the first answer since the last state, late or not. NaN if none came."""
        return self.latency * (1e-6 if self.latency > 0 else -1024e-6) if self.latency else math.nan


Message = Hello | Info | Config | Request | Command | State

# Each message's kind, which is its first byte, and the layout of its fields.
LAYOUTS: dict[Any, tuple[int, Struct]] = {
    Hello: (0x01, Struct("<H")),
    Config: (0x02, Struct("<HBBbbbBBHh26f")),
    Request: (0x03, Struct("<HBBi")),
    Command: (0x04, Struct("<Hh")),
    Info: (0x81, Struct("<HBBBHI")),
    State: (0x82, Struct("<HIiihhHBBBBBB")),
}
_KIND_AND_CRC_BYTES = 3
_BY_KIND = {
    kind: (message, layout.size + _KIND_AND_CRC_BYTES, layout.unpack_from)
    for message, (kind, layout) in LAYOUTS.items()
}
_COMMAND_KIND = LAYOUTS[Command][0]
_pack_command = Struct("<BHh").pack


def frame(body: bytes) -> bytes:
    """The CRC goes high byte first, which makes that of a whole good frame zero."""
    return cobs.encode(body + crc_hqx(body, 0xFFFF).to_bytes(2)) + b"\0"


def encode(message: Message) -> bytes:
    kind, layout = LAYOUTS[type(message)]
    return frame(kind.to_bytes() + layout.pack(*message))


def encode_command(tick: int, command: float) -> bytes:
    """The frame for a command in [-1, 1], faster than `encode`. Raises ValueError for any other, NaN included."""
    if not -1.0 <= command <= 1.0:
        raise ValueError(f"{command} is not a command")
    return frame(_pack_command(_COMMAND_KIND, tick & 0xFFFF, round(command * FULL_COMMAND)))


def signed(value: int, bits: int = 32) -> int:
    """`value` as a signed counter of this width holds it. For a difference, this undoes any rollover."""
    half = 1 << (bits - 1)
    return (value + half) % (2 * half) - half


class Parser:
    """Turns bytes, in whatever pieces they come, into messages. Anything damaged is counted and skipped."""

    def __init__(self) -> None:
        self.damaged = 0
        self.saw_other_version = False  # a frame had a good CRC, but not the length that its kind has here
        self._partial = b""

    def feed(self, data: bytes) -> list[Any]:
        frames = (self._partial + data).split(b"\0")
        self._partial = frames.pop()[:LONGEST_FRAME]  # longer than any message, so it stays damaged
        messages = []
        for encoded in frames:
            try:
                body = cobs.decode(encoded)
                message, size, unpack = _BY_KIND[body[0]]
            except cobs.DecodeError, LookupError:
                if encoded:  # an empty frame only ends noise
                    self.damaged += 1
                continue
            if crc_hqx(body, 0xFFFF):
                self.damaged += 1
            elif len(body) != size:
                self.damaged += 1
                self.saw_other_version = True
            else:
                messages.append(tuple.__new__(message, unpack(body, 1)))  # faster than `message._make`
        return messages
