"""Bytes to and from a rig, and the clock to time them by."""

import contextlib
import errno
import os
import select
import time
from typing import Protocol

import serial

from upright.firmware_bridge.faults import Fault
from upright.sim.errors import BadInput, Failed

WRITE_TIMEOUT_S = 0.05


class LinkLost(Failed):
    """The port hung up."""

    def __init__(self) -> None:
        super().__init__(Fault.LINK_LOST.sentence)


class Link(Protocol):
    """`read` and `write` raise `LinkLost` after a hang-up."""

    name: str

    def now(self) -> float:
        """Seconds, on a clock that never goes back."""

    def sleep(self, seconds: float) -> None: ...

    def read(self, timeout_s: float) -> bytes:
        """What has arrived, as soon as there is any. Empty after `timeout_s`."""

    def write(self, data: bytes) -> None:
        """Never waits long: what a full port cannot take is lost, as on a bad wire."""

    def close(self) -> None: ...


class SerialLink:
    """Whatever pyserial opens: a device, `COM3` or a URL."""

    now = staticmethod(time.perf_counter)
    sleep = staticmethod(time.sleep)

    def __init__(self, port: str, baud: float = 500_000) -> None:
        self.name = port
        try:
            self._port = serial.serial_for_url(
                port, int(baud), timeout=0, write_timeout=WRITE_TIMEOUT_S, exclusive=True
            )
        except (OSError, ValueError) as error:
            raise BadInput(f"Cannot open the port {port}: {why_not(error)}.") from None
        self.low_latency = False  # whether the adapter agreed not to hold bytes back
        with contextlib.suppress(AttributeError, NotImplementedError, OSError, ValueError):
            self._port.set_low_latency_mode(True)
            self.low_latency = True
        if connection := getattr(self._port, "_socket", None):  # pyserial lets TCP hold small writes back
            import socket  # slow to import, and already there if this is one

            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # A plain POSIX device is read directly, as pyserial's calls take longer than the policy does.
        self._descriptor = self._port.fileno() if os.name == "posix" and type(self._port) is serial.Serial else None
        self._watched = [self._descriptor or 0]

    def read(self, timeout_s: float) -> bytes:
        try:
            if self._descriptor is None:
                return self._read_portably(timeout_s)
            if not select.select(self._watched, (), (), timeout_s if timeout_s > 0 else 0)[0]:
                return b""
            data = os.read(self._descriptor, 4096)
            while len(data) % 4096 > 4000 and select.select(self._watched, (), (), 0)[0]:  # a backlog comes in pieces
                if not (more := os.read(self._descriptor, 4096)):
                    break
                data += more
        except BlockingIOError:  # another program took the bytes
            return b""
        except OSError:
            raise LinkLost from None
        if not data:
            raise LinkLost
        return data

    def write(self, data: bytes) -> None:
        try:
            if self._descriptor is None:
                self._port.write(data)
            else:
                os.write(self._descriptor, data)
        except (BlockingIOError, serial.SerialTimeoutException):
            pass
        except OSError:
            raise LinkLost from None

    def close(self) -> None:
        self._descriptor = None  # its number may be given to another file
        with contextlib.suppress(OSError):
            self._port.close()

    def _read_portably(self, timeout_s: float) -> bytes:
        self._port.timeout = max(timeout_s, 0)
        data = self._port.read(1)
        self._port.timeout = 0
        return data + self._port.read(1 << 16)


def why_not(error: Exception) -> str:
    reasons = {
        errno.ENOENT: "there is no such device; `upright doctor` lists the ports",
        errno.EACCES: "permission is denied; `upright doctor` names the fix",
        errno.EBUSY: "another program has it open",
        errno.EAGAIN: "another program has it open",
        errno.EISDIR: "it is a folder, not a serial device",
    }
    if "Could not configure port" in str(error):
        return "it is not a serial device"
    return reasons.get(getattr(error, "errno", None) or 0, str(error).rstrip("."))
