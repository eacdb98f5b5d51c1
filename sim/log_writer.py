"""Writing a log from a loop that must never wait for the disk."""

import os
import threading
from collections import deque
from pathlib import Path
from typing import Self

from upright.sim.errors import BadInput, Failed
from upright.sim.files import PathLike, check_writable
from upright.sim.log import HEADER, format_row

FLUSH_S = 0.1
MOST_WAITING_ROWS = 200_000  # over three minutes at 1 kHz, and about 25 MB
CLOSING_S = 30.0


class LogWriter:
    """A new log at `path`. Rows go to the system from a thread, so a killed process loses only the last moment.

    It never replaces a file, and leaves none behind if it got no row.
    """

    def __init__(self, path: PathLike) -> None:
        self.path = check_new_log(path)
        self.error = ""  # why rows are being lost, as a sentence
        try:
            self._file = self.path.open("xb", buffering=0)
            self._size = 0
            self._append(HEADER)
        except OSError as error:
            if not isinstance(error, FileExistsError) and self.path.exists():
                self._file.close()
                self.path.unlink()
            raise BadInput(f"Cannot write the log {path}: {error.strerror}.") from None
        self._rows: deque[str] = deque()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._flush_until_closed, name="upright-log", daemon=True)
        self._thread.start()

    def write(
        self,
        time_s: float,
        position: float,
        angle: float,
        command: float,
        tick: int,
        latency_s: float,
        missed: int,
        fault: str,
    ) -> None:
        """Queue a row. This never blocks or raises: watch `error`."""
        if len(self._rows) >= MOST_WAITING_ROWS:
            self.error = f"The disk is too slow for the log {self.path}: log to another disk."
        elif not self.error:
            self._rows.append(format_row(time_s, position, angle, command, tick, latency_s, missed, fault))

    def close(self) -> None:
        """Wait for the last rows to reach the disk. Call it with the drive off."""
        self._closing.set()
        self._thread.join(CLOSING_S)
        if self._thread.is_alive():
            self.error = f"The disk has stopped answering, so the end of the log {self.path} may be missing."
        elif self._size == len(HEADER):
            self.path.unlink(missing_ok=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.close()
        if self.error and kind is None:
            raise Failed(self.error)

    def _flush_until_closed(self) -> None:
        try:
            with self._file:
                closing = False
                while not closing:
                    closing = self._closing.wait(FLUSH_S)
                    while waiting := min(len(self._rows), 500):  # in short spells, which leave the loop its turn
                        self._append("".join([self._rows.popleft() for _ in range(waiting)]))
                os.fsync(self._file.fileno())
        except OSError as error:
            self.error = f"Cannot write the log {self.path}: {error.strerror}; free some space or log to another disk."

    def _append(self, text: str) -> None:
        """Add whole rows or nothing, so that the log stays readable when the disk fills."""
        data = rest = text.encode()
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError:
            self._file.truncate(self._size)
            raise
        self._size += len(data)


def check_new_log(path: PathLike) -> Path:
    """Refuse, before anything moves, a path where a log cannot be written or would replace a file."""
    path = check_writable(path)
    if path.exists():
        raise BadInput(f"{path} already exists, and a log never replaces a file: choose another name, or delete it.")
    return path
