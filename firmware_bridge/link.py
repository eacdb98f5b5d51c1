"""Bytes to and from a rig, and the clock to time them by."""

import contextlib
import errno
import functools
import os
import select
import time
from collections.abc import Callable
from typing import Protocol

import serial

from upright.files.errors import BadInput, Failed
from upright.firmware_bridge.faults import Fault
from upright.sim.rig import Rig

WRITE_TIMEOUT_S = 0.05
READ_SLICE_S = 0.001  # the shortest timeout that Windows takes; a byte ends the wait at once
READ_BYTES = 4096  # the size of a terminal's input buffer on Linux
NEARLY_FULL_BYTES = 4000  # a read that gives more has probably left part of a backlog behind
LONGEST_BACKLOG_BYTES = 1 << 16  # so that a device that never pauses cannot hold up a read
PTY_NAMES = ("/dev/pts/", "/dev/ttys")  # on Linux and on macOS
PTY_BAUD = 38_400  # a pty ignores its rate, but on macOS it refuses all but the standard ones, which end at 230400


class LinkLost(Failed):
    """The port hung up."""

    def __init__(self) -> None:
        super().__init__(Fault.LINK_LOST.sentence)


class Link(Protocol):
    """The host's end of a line to a rig, real or simulated. `read` and `write` raise `LinkLost` after a hang-up."""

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
    """Whatever pyserial opens: a device, `COM3` or a URL.

    The port's settings never change once it is open. Setting even its timeout makes pyserial send them all again,
    which on Windows restarts an Uno's UART in the middle of a frame.
    """

    now = staticmethod(time.perf_counter)
    sleep = staticmethod(time.sleep)
    simulates: Rig | None = None  # the rig behind it, if this program started the simulation

    def __init__(self, port: str, baud: float = 500_000) -> None:
        self.name = port
        scheme = port.lower().partition("://")[0] if "://" in port else ""
        try:
            self._port = serial.serial_for_url(
                port,
                PTY_BAUD if os.path.realpath(port).startswith(PTY_NAMES) else int(baud),
                timeout=READ_SLICE_S,
                write_timeout=None if scheme == "rfc2217" else WRITE_TIMEOUT_S,  # pyserial refuses one there
                exclusive=True,
            )
        except (OSError, ValueError) as error:
            raise BadInput(f"Cannot open the port {port}: {_why_it_cannot_open(error)}.") from None
        self.low_latency = False  # the adapter has agreed not to hold bytes back; only Linux can ask it to
        with contextlib.suppress(AttributeError, NotImplementedError, OSError, ValueError):
            self._port.set_low_latency_mode(True)
            self.low_latency = True
        # A POSIX device or a socket is read directly, as pyserial's calls take longer than the policy does.
        self._descriptor: int | None = None
        self._read_directly: Callable[[int], bytes] | None = None
        if os.name == "posix" and type(self._port) is serial.Serial:
            self._descriptor = self._port.fileno()
            self._read_directly = functools.partial(os.read, self._descriptor)
            self._descriptors = [self._descriptor]
        elif scheme == "socket":
            import socket  # it is slow to import, so only a socket's link loads it

            connection = vars(self._port)["_socket"]
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or TCP holds small writes back
            self._read_directly = connection.recv
            self._descriptors = [connection.fileno()]

    def read(self, timeout_s: float) -> bytes:
        try:
            if (read := self._read_directly) is None:
                return self._read_through_pyserial(timeout_s)
            if not select.select(self._descriptors, (), (), max(timeout_s, 0))[0]:
                return b""
            data = piece = read(READ_BYTES)
            while len(piece) > NEARLY_FULL_BYTES and len(data) < LONGEST_BACKLOG_BYTES:
                more_waiting = select.select(self._descriptors, (), (), 0)[0]
                piece = read(READ_BYTES) if more_waiting else b""
                data += piece
        except BlockingIOError:  # another program took the bytes
            return b""
        except OSError:
            raise LinkLost from None
        if not data:  # the end of the file
            raise LinkLost
        return data

    def write(self, data: bytes) -> None:
        try:
            if self._descriptor is None:
                self._port.write(data)
            else:
                os.write(self._descriptor, data)
        except BlockingIOError, serial.SerialTimeoutException:  # the port is full, so the bytes are lost
            pass
        except OSError:
            raise LinkLost from None

    def close(self) -> None:
        self._descriptor = self._read_directly = None  # its number may be given to another file
        with contextlib.suppress(OSError):
            self._port.close()

    def _read_through_pyserial(self, timeout_s: float) -> bytes:
        """Wait for the first byte in slices of the port's fixed timeout, then take what came with it."""
        port, give_up_s, data = self._port, self.now() + timeout_s, b""
        if not port.is_open:
            raise LinkLost
        while not data and self.now() < give_up_s:
            data = port.read(1)
        while len(data) < LONGEST_BACKLOG_BYTES:
            waiting = port.in_waiting
            piece = port.read(waiting) if waiting else b""
            if not piece:
                break
            data += piece
        return data


def _why_it_cannot_open(error: Exception) -> str:
    reasons = {
        errno.ENOENT: "there is no such device; `upright doctor` lists the ports",
        errno.EACCES: "permission is denied; `upright doctor` names the fix",
        errno.EBUSY: "another program has it open",
        errno.EAGAIN: "another program has it open",
        errno.EISDIR: "it is a folder, not a serial device",
    }
    if "Could not configure port" in str(error):
        return "it is not a serial device"
    # On Windows pyserial gives the cause only as text. A port there has one owner, and others are denied access.
    if "PermissionError(" in str(error):
        return reasons[errno.EBUSY]
    if "FileNotFoundError(" in str(error):
        return reasons[errno.ENOENT]
    return reasons.get(getattr(error, "errno", None) or 0, str(error).rstrip("."))
