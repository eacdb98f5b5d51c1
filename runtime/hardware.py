"""Hardware that cannot take Upright's firmware: the board's state machine runs here, in front of the vendor's SDK."""

import math
import time
from typing import Protocol, runtime_checkable

from upright.firmware_bridge.board import Board, Inputs
from upright.firmware_bridge.protocol import STEPPER, VERSION, Info, Parser, encode, signed
from upright.sim.equations import wrap
from upright.sim.errors import Failed
from upright.sim.rig import MAX_RATE_HZ, Rig
from upright.sim.tick import count


@runtime_checkable
class Hardware(Protocol):
    """All that Upright needs of a rig. Each is called once a tick, and must take well under a period."""

    def read(self) -> tuple[float, float]:
        """The position (m or rad) and the pole's angle (rad, wrapped or not), from any zero and with either sign."""

    def write(self, command: float | None) -> None:
        """Drive with this command in [-1, 1] from now on. None switches the drive off."""


class HardwareLink:
    """A `Link` whose far end is a board in this process. It ticks only while the host waits for a state."""

    now = staticmethod(time.perf_counter)
    sleep = staticmethod(time.sleep)

    def __init__(self, hardware: Hardware, rig: Rig) -> None:
        self.name = type(hardware).__name__
        self._hardware, self._rig, self._parser = hardware, rig, Parser()
        count_rate = max(rig.max_counts_per_s, (rig.max_speed or 0) * rig.position_counts_per_unit + 1)
        self._board = Board(Info(0, VERSION, STEPPER * (rig.drive == "stepper"), 32, MAX_RATE_HZ, int(count_rate)))
        hardware.write(None)
        self._position, self._angle = self._sense()
        self._board.raw_position, self._board.raw_angle = self._counts(self._position, self._angle)
        self._tick_s, self._reply = self.now(), b""

    def read(self, timeout_s: float) -> bytes:
        board, period_s = self._board, self._board.limits.period_s
        self.sleep(max(self._tick_s + period_s - self.now(), 0.0))
        position, angle = self._sense()
        moved, turned = position - self._position, wrap(angle - self._angle)
        self._position, self._angle = position, self._angle + turned
        ticks = max(round((self.now() - self._tick_s) / period_s), 1)
        self._tick_s += ticks * period_s
        frames, self._reply = self._reply, b""
        # Ticks that the host slept through are filled in, so that speeds stay true and the watchdog sees the gap.
        for behind in reversed(range(min(ticks, 2 * board.watchdog_ticks))):
            share, step_speed = behind / ticks, board.step_speed
            counts = self._counts(position - share * moved, self._angle - share * turned)
            frames += encode(board.tick(Inputs(self._clock_us(self._tick_s - behind * period_s), *counts)))
        command = board.output
        if command is not None and board.config.stepper:  # what is left of it at the top speed
            command = (board.step_speed - step_speed) / (board.limits.gain * period_s) * board.config.motor_direction
        self._hardware.write(command and min(max(command, -1.0), 1.0))
        return frames

    def write(self, data: bytes) -> None:
        for message in self._parser.feed(data):
            if info := self._board.receive(message, self._clock_us(max(self.now(), self._tick_s))):
                self._reply = encode(info)

    def close(self) -> None:
        self._hardware.write(None)

    def _sense(self) -> tuple[float, float]:
        try:
            position, angle = self._hardware.read()
            if not math.isfinite(position + angle):
                raise Failed(f"{self.name} read a position of {position} and an angle of {angle}: check its sensors.")
        except BaseException:  # there is no braking without sensors
            self._hardware.write(None)
            raise
        return float(position), float(angle)

    def _counts(self, position: float, angle: float) -> tuple[int, int]:
        rig = self._rig
        return signed(count(position, rig.position_counts_per_unit)), signed(count(angle, rig.angle_counts_per_rad))

    @staticmethod
    def _clock_us(time_s: float) -> int:
        return round(time_s * 1e6) & 0xFFFFFFFF
