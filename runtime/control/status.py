"""Telling the caller how a run is going, from a thread, so that a slow terminal or callback delays no tick."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from upright.sim.rig import Rig

REFRESH_S = 1 / 15  # often enough to show motion, and seldom enough to leave the processor to the loop


@dataclass(frozen=True)
class Status:
    """A snapshot of a run, for a live view."""

    rig: Rig
    phase: str  # such as "swinging up" or "braking"
    driving: bool  # whether the drive is on
    position: float
    angle: float
    command: float
    latency_s: float  # NaN if unknown
    # These count from when the policy took over.
    seconds: float
    worst_latency_s: float
    missed: int
    setpoint: float | None = None


@contextmanager
def reporting(
    status: Callable[[], Status],
    messages: Callable[[], Sequence[str]],
    on_status: Callable[[Status], None] | None,
    on_message: Callable[[str], None] | None,
    stop: threading.Event,
) -> Iterator[None]:
    """Pass on the `status`, and each new one of the `messages`. A callback's error stops the run and is raised."""
    if not (on_status or on_message):
        yield
        return
    closing, errors = threading.Event(), []

    def report() -> None:
        passed_on, final = 0, False
        try:
            while not final:
                final = closing.is_set()  # one more pass after the run ends reports its final state
                for message in messages()[passed_on:]:
                    passed_on += 1
                    if on_message:
                        on_message(message)
                if on_status:
                    on_status(status())
                closing.wait(REFRESH_S)
        except Exception as error:
            errors.append(error)
            stop.set()

    thread = threading.Thread(target=report, name="upright-status", daemon=True)
    thread.start()
    try:
        yield
    finally:
        closing.set()
        thread.join()
    if errors:
        raise errors[0]
