"""Ctrl-C, `kill` and a lost terminal all end a command by KeyboardInterrupt, so that it can clean up first."""

import _thread
import math
import signal
import sys
import threading
import time
from types import FrameType

SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]
CLEAN_UP_S = 2.0  # further signals are ignored for this long, so that they cannot cut braking or saving short
IMPORT_S = 3.0  # the longest that a signal waits for an import, as an exception there can crash a compiled library
RETRY_S = 0.02  # how soon a postponed signal is tried again; too short for a person to notice


class Interrupts:
    """Handles the signals from now until `restore` or `ignore`. An ignored signal, as under nohup, stays ignored."""

    def __init__(self) -> None:
        self.sentence = ""  # the message for the first signal, or "" until there has been one
        self._raising = False
        self._number = int(signal.SIGINT)
        self._first_s = math.inf  # when the first signal came
        self._raised_s = -math.inf  # when KeyboardInterrupt was last raised
        self._ended_s = math.inf  # when the command ended
        self._retry: threading.Timer | None = None
        self._unraisable_hook, sys.unraisablehook = sys.unraisablehook, self._on_unraisable
        self._thread_hook, threading.excepthook = threading.excepthook, self._on_thread_error
        self._handlers = {}
        if threading.current_thread() is threading.main_thread():
            for number in SIGNALS:
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    self._handlers[number] = signal.signal(number, self._on_signal)

    def start(self) -> None:
        """Raise KeyboardInterrupt for each signal from now on, and at once if one has come already."""
        self._raising = True
        if self.sentence:
            raise KeyboardInterrupt(self.sentence)

    def stop(self) -> None:
        """The command has ended, so there is nothing left to interrupt."""
        self._raising, self._ended_s = False, time.monotonic()

    def restore(self) -> None:
        """Give the signals back to the program that called the command."""
        if self._retry:
            self._retry.cancel()
        sys.unraisablehook, threading.excepthook = self._unraisable_hook, self._thread_hook
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def ignore(self) -> None:
        """Ignore the signals while Python exits. One that came then would replace the exit status."""
        for number in self._handlers:
            signal.signal(number, signal.SIG_IGN)

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        now_s = time.monotonic()
        if now_s - self._ended_s > CLEAN_UP_S:  # the exit is stuck, as on a stalled terminal
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        if not self.sentence:
            self.sentence = "Interrupted." if number == signal.SIGINT else f"Stopped by {signal.Signals(number).name}."
            self._number, self._first_s = number, now_s
        if not self._raising or now_s - self._raised_s < CLEAN_UP_S:
            return
        if now_s - self._first_s < IMPORT_S and _is_importing(frame):
            self._signal_again()
            return
        self._raised_s = now_s
        raise KeyboardInterrupt(self.sentence)

    def _on_unraisable(self, unraisable: sys.UnraisableHookArgs) -> None:
        """Python drops an exception in a finaliser or in a callback from C, so a dropped interrupt is sent again."""
        if issubclass(unraisable.exc_type, KeyboardInterrupt):
            self._raised_s = -math.inf
            self._signal_again()
        elif not self.sentence:  # after an interruption, errors from half-built objects are expected
            self._unraisable_hook(unraisable)

    def _on_thread_error(self, error: threading.ExceptHookArgs) -> None:
        if not self.sentence:  # after an interruption, errors in a library's threads are expected
            self._thread_hook(error)

    def _signal_again(self) -> None:
        if self._retry:
            self._retry.cancel()
        self._retry = threading.Timer(RETRY_S, _signal_main_thread, [self._number])
        self._retry.daemon = True
        self._retry.start()


def _is_importing(frame: FrameType | None) -> bool:
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    return frame is not None


def _signal_main_thread(number: int) -> None:
    if sys.platform == "win32":
        _thread.interrupt_main(signal.Signals(number))
    else:  # only a real signal ends a wait for input
        signal.pthread_kill(threading.main_thread().ident or 0, number)
