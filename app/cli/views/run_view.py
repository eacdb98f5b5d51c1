"""The live view of a run: a picture on a terminal, plain lines elsewhere, Space to stop and arrow keys to move."""

import math
from typing import TextIO

from upright.cli.common import say
from upright.cli.views.screen import ARROWS, View
from upright.runtime.connection import Glitches
from upright.runtime.control.run import RunResult
from upright.runtime.control.setpoint import farthest_setpoint
from upright.runtime.control.status import Status
from upright.runtime.control.timing import Timing
from upright.sim.equations import clip, wrap
from upright.sim.rig import Rig

POLE_ROWS = 5  # the pole's length; the whole view then fits a terminal of 80 by 24
POLE_COLUMNS = 2 * POLE_ROWS  # a character is about twice as tall as it is wide
TRACK_COLUMNS = 20  # from the centre to an end
STROKES = "|/=\\"  # the character for a pole at 0°, 45°, 90° and 135°
KEY_STEP = 0.05  # of the travel: how far an arrow key moves the setpoint
LINE_EVERY_S = 5.0  # when the output is not a terminal, so that a long run does not flood a file


class LiveView(View):
    """For `run_policy`: pass it `stop` and `setpoint`, `show` as its `on_status` and `say` as its `on_message`."""

    def __init__(self, stream: TextIO | None = None, setpoint: float | None = None) -> None:
        super().__init__(stream)
        self._setpoint = setpoint
        self._rig: Rig | None = None  # known once the run has begun
        self._phase, self._next_line_s = "", LINE_EVERY_S

    def setpoint(self, _: float) -> float | None:
        return self._setpoint

    def _press(self, key: str) -> None:
        super()._press(key)
        if key in ARROWS and (rig := self._rig):
            farthest, step = farthest_setpoint(rig), KEY_STEP * rig.usable_travel
            self._setpoint = clip((self._setpoint or 0.0) + ARROWS[key] * step, -farthest, farthest)

    def show(self, status: Status) -> None:
        self._rig, key = status.rig, self.stop_key()
        hint = f"{key} stops the drive.{' The left and right arrow keys move the pole.' if key == 'Space' else ''}"
        if self.screen.is_terminal:
            self.screen.draw([*picture(status), *figures(status), "" if status.phase == "stopped" else hint])
        elif status.phase != self._phase or status.seconds >= self._next_line_s:
            self._phase = status.phase
            self._next_line_s = (status.seconds // LINE_EVERY_S + 1) * LINE_EVERY_S
            self.say("; ".join(figures(status)) if status.seconds else f"{status.phase.capitalize()}.")


def picture(status: Status) -> list[str]:
    """The pole on its track, seen from the side. A rotary rig's track is its arm's travel, unrolled."""
    travel = status.rig.travel

    def column_of(position: float) -> int:
        fraction = clip(position / travel, -1, 1) if math.isfinite(travel) else wrap(position) / math.pi
        return POLE_COLUMNS + TRACK_COLUMNS + round(fraction * TRACK_COLUMNS)

    pivot = column_of(status.position)
    rows = [""] * (2 * POLE_ROWS + 1)
    half = "-" * (TRACK_COLUMNS + 1)
    rows[POLE_ROWS] = f"{' ' * (POLE_COLUMNS - 2)}|{half}+{half}|"

    def put(row: int, column: int, text: str) -> None:
        rows[row] = rows[row][:column].ljust(column) + text + rows[row][column + len(text) :]

    if status.setpoint is not None:
        put(POLE_ROWS + 1, column_of(status.setpoint), "^")
    right, up = POLE_COLUMNS * math.sin(status.angle), POLE_ROWS * math.cos(status.angle)
    stroke = STROKES[round(status.angle / (math.pi / 4)) % len(STROKES)]
    steps = round(max(abs(right), abs(up)))
    for step in range(1, steps + 1):
        row, column = POLE_ROWS - round(up * step / steps), pivot + round(right * step / steps)
        put(row, column, stroke if step < steps else "O")
    put(POLE_ROWS, pivot - 1, "[o]")
    return rows


def figures(status: Status) -> list[str]:
    setpoint = "" if status.setpoint is None else f", setpoint {status.setpoint:+.3f} {status.rig.unit}"
    return [
        f"{status.seconds:.1f} s, {status.phase}, drive {'on' if status.driving else 'off'}{setpoint}",
        f"angle {math.degrees(wrap(status.angle)):+6.1f} deg, position {status.position:+.3f} {status.rig.unit}, "
        f"command {status.command:+.2f}",
        f"latency {milliseconds(status.latency_s)}, worst {milliseconds(status.worst_latency_s)}, "
        f"deadline {milliseconds(status.rig.period_s)}, missed {status.missed}",
    ]


def summary(result: RunResult) -> str:
    """The verdict, then the figures."""
    score = result.score
    if not score.seconds:
        return f"The policy never took over.{glitch_line(result.glitches)}"
    if score.balanced:
        verdict = (
            f"The pole came up in {score.swing_up_s:.2f} s and stayed up for {score.held_s:.1f} s, "
            f"at {score.rms_deg:.2f} degrees RMS."
        )
    elif result.ended == "fell":
        verdict = f"The pole fell after {score.seconds:.1f} s."
    else:
        verdict = f"The pole was not up when the run ended, after {score.seconds:.1f} s."
    if result.falls and result.ended != "fell":
        verdict += " It fell once." if result.falls == 1 else f" It fell {result.falls} times."
    latency = (
        f"Latency: median {milliseconds(score.latency_median_s)}, p99 {milliseconds(score.latency_p99_s)}, "
        f"worst {milliseconds(score.latency_worst_s)}. Missed deadlines: {score.missed}."
    )
    return f"{verdict}\n{latency}{glitch_line(result.glitches)}"


def conclude(result: RunResult) -> int:
    """Print any advice on a fault, and return the command's exit status."""
    if result.advice:
        say(f"upright: {result.advice}")
    return 0 if result.ok else 1


def glitch_line(glitches: Glitches) -> str:
    """A further line for a summary, or nothing if there were no bad samples."""
    counts = {
        "limit-switch pulse": glitches.switch_pulses,
        "illegal encoder edge": glitches.illegal_edges,
        "wild reading": glitches.wild_readings,
    }
    seen = [f"{count} {name}{'s' if count > 1 else ''}" for name, count in counts.items() if count]
    return f"\nBad samples: {', '.join(seen)}." if seen else ""


def timing_summary(timing: Timing) -> str:
    return (
        f"{timing.verdict}\n"
        f"Latency: median {milliseconds(timing.latency_median_s)}, p99 {milliseconds(timing.latency_p99_s)}, "
        f"p99.9 {milliseconds(timing.latency_p999_s)}, worst {milliseconds(timing.latency_worst_s)}, "
        f"against a deadline of {milliseconds(1 / timing.rate_hz)}.\n"
        f"The loop had {timing.realtime}."
    )


def milliseconds(seconds: float | None) -> str:
    return "unknown" if seconds is None or math.isnan(seconds) else f"{seconds * 1e3:.2f} ms"
