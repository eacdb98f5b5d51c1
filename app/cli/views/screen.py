"""A picture that is redrawn in place, and single key presses. Both work over SSH."""

import os
import re
import select
import sys
import textwrap
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Self, TextIO

from upright.cli.terminal import for_drawing, visible, visible_line

KEY_POLL_S = 0.02  # the longest that a key waits on Windows, and that the listening thread takes to end
STOP_KEYS = (" ", "q")
# An arrow key sends an escape sequence, in one of two forms. On Windows it sends a prefix and a letter.
ARROWS = {"\x1b[D": -1, "\x1bOD": -1, "\xe0K": -1, "\x1b[C": 1, "\x1bOC": 1, "\xe0M": 1}
KEY = re.compile("|".join([*map(re.escape, ARROWS), "."]), re.DOTALL)
DEFAULT_SIZE = (80, 24)  # columns and rows, if the terminal does not say
FEWEST_COLUMNS = 20  # a message that was wrapped more narrowly would be unreadable
ERASE_REST_OF_LINE, ERASE_BELOW = "\x1b[K", "\x1b[J"  # ANSI escape codes


class View:
    """A screen, and an event `stop` that Space sets. The keyboard is restored at the end of the `with` block."""

    def __init__(self, stream: TextIO | None = None) -> None:
        self.stop = threading.Event()
        self.screen = Screen(stream or sys.stderr)
        self.say = self.screen.say
        self._keys, self._key = ExitStack(), ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._keys.close()

    def stop_key(self) -> str:
        """The name of the key that stops. Listening starts at the first call, as earlier questions need the keys."""
        if not self._key:
            self._key = "Space" if self._keys.enter_context(watch_keys(self._press)) else "Ctrl-C"
        return self._key

    def _press(self, key: str) -> None:
        if key in STOP_KEYS:
            self.stop.set()


class Screen:
    """Frames on a terminal. It avoids a layout library, because drawing holds the GIL and so delays the loop."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = for_drawing(stream)
        self._height = 0
        self.is_terminal = self._stream.isatty() and os.environ.get("TERM") != "dumb"
        if self.is_terminal and sys.platform == "win32":
            os.system("")  # makes the older console obey escape codes

    def size(self) -> os.terminal_size:
        with suppress(OSError):
            if all(size := os.get_terminal_size(self._stream.fileno())):
                return size
        return os.terminal_size(DEFAULT_SIZE)

    def draw(self, lines: Sequence[str]) -> None:
        """Replace the last frame. It is cut to fit, since a line that wraps or scrolls away cannot be replaced."""
        columns, rows = self.size()
        lines = lines[-max(rows - 1, 1) :]
        frame = "".join(f"{visible_line(line)[: columns - 1]}{ERASE_REST_OF_LINE}\n" for line in lines)
        self._write(frame + ERASE_BELOW)
        self._height = len(lines)

    def say(self, message: str) -> None:
        """Print a line that stays, in place of the frame."""
        message = visible(message)
        if self.is_terminal:
            message = textwrap.fill(message, max(self.size().columns - 1, FEWEST_COLUMNS), break_long_words=False)
        erase_frame = ERASE_BELOW if self._height else ""
        self._write(f"{erase_frame}{message}\n")
        self._height = 0

    def _write(self, text: str) -> None:
        cursor_to_frame_start = f"\x1b[{self._height}A\r" if self._height else ""
        with suppress(OSError):  # a lost terminal must not hide the run's result
            self._stream.write(cursor_to_frame_start + text)
            self._stream.flush()


@contextmanager
def watch_keys(on_key: Callable[[str], None]) -> Iterator[bool]:
    """Call `on_key` from a thread, so that a stalled screen cannot delay a key. Yields whether there is a keyboard."""
    if not _has_keyboard():
        yield False
        return
    closing = threading.Event()

    def listen() -> None:
        with suppress(OSError, EOFError):
            while not closing.is_set():
                for key in KEY.findall(_read_keys()):
                    on_key(key)

    with _unbuffered_keys():
        thread = threading.Thread(target=listen, name="upright-keys", daemon=True)
        thread.start()
        try:
            yield True
        finally:
            closing.set()
            thread.join()


if sys.platform == "win32":
    import msvcrt
    from contextlib import nullcontext as _unbuffered_keys

    def _has_keyboard() -> bool:
        return sys.stdin is not None and sys.stdin.isatty()

    def _read_keys() -> str:
        time.sleep(KEY_POLL_S)
        key = msvcrt.getwch() if msvcrt.kbhit() else ""
        return key + msvcrt.getwch() if key == "\xe0" else key

else:
    import termios
    import tty

    def _has_keyboard() -> bool:
        """A background job has none: the system would suspend it for touching the terminal."""
        if sys.stdin is None or not sys.stdin.isatty():
            return False
        try:
            return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
        except OSError:  # not this process's controlling terminal, so there is no job control
            return True

    @contextmanager
    def _unbuffered_keys() -> Iterator[None]:
        settings = termios.tcgetattr(sys.stdin)
        tty.setcbreak(sys.stdin, termios.TCSANOW)
        try:
            yield
        finally:
            with suppress(termios.error):
                termios.tcsetattr(sys.stdin, termios.TCSANOW, settings)

    def _read_keys() -> str:
        if not select.select([sys.stdin], [], [], KEY_POLL_S)[0]:
            return ""
        if not (keys := os.read(sys.stdin.fileno(), 64)):
            raise EOFError
        return keys.decode(errors="replace")
