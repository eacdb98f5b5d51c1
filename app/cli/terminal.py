"""Standard output and error for a command: users' text stays text, and a stream that fails does not stop the work."""

import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import TextIO, cast

# The control characters, Unicode's line separators and overrides of direction, and the surrogates that stand for
# the bytes of a file name that is not UTF-8.
CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def visible_line(text: str) -> str:
    r"""`text` with each control character spelled out, as in `\x1b` or `\n`, so that a terminal cannot obey it."""
    return CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def visible(text: str) -> str:
    """As `visible_line`, but line breaks stay."""
    return "\n".join(map(visible_line, text.split("\n")))


class TextOnly(io.TextIOBase):
    """A stream that shows control characters as text. Its `isatty` is false, so libraries send it no colours."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        self.stream.write(visible(text))
        return len(text)

    def flush(self) -> None:
        if not self.stream.closed:  # the garbage collector flushes, and may have closed that stream first
            self.stream.flush()


class Tolerant(io.TextIOBase):
    """A stream that keeps its first error for later, and discards all that follows."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.error: OSError | None = None

    @property
    def encoding(self) -> str:  # type: ignore[override]
        return self._stream.encoding or "utf-8"

    def isatty(self) -> bool:
        return self._stream.isatty()

    def fileno(self) -> int:
        return self._stream.fileno()

    def write(self, text: str) -> int:
        if self.error is None:
            try:
                self._stream.write(text.encode(self.encoding, "backslashreplace").decode(self.encoding))
                self._stream.flush()
            except OSError as error:
                self.error = error
                # Python flushes the stream again as it exits, and would report the same error there.
                with suppress(OSError), Path(os.devnull).open("w") as nowhere:
                    os.dup2(nowhere.fileno(), self._stream.fileno())
        return len(text)


def for_drawing(stream: TextIO) -> TextIO:
    """The stream that passes escape codes, for a view that draws with them. It must make its own text `visible`."""
    return stream.stream if isinstance(stream, TextOnly) else stream


@contextmanager
def guarded_streams() -> Iterator[Tolerant]:
    """Guard `sys.stdout` and `sys.stderr`, whoever writes to them. Yields standard output, for its `error`."""
    with ExitStack() as stack:
        for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
            if getattr(sys, name) is None:  # the program was started with this stream closed
                stack.callback(setattr, sys, name, None)
                setattr(sys, name, stack.enter_context(Path(os.devnull).open(mode)))
        output, errors = Tolerant(sys.stdout), Tolerant(sys.stderr)
        stack.enter_context(redirect_stdout(TextOnly(cast(TextIO, output))))
        stack.enter_context(redirect_stderr(TextOnly(cast(TextIO, errors))))
        yield output
