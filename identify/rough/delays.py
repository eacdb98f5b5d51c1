"""Delays, from the shift in time that best fits each regression.

Two of them show in a log. The drive's *dead time* is how long a command takes to show in the position, by pure delay
and lag together. The *skew* is by how much the angle's readings are later than the position's.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from upright.files.log.schema import Log
from upright.identify.rough.regression import PoleEstimate, estimate_drive, estimate_pole
from upright.identify.rough.windows import Windows, make_windows
from upright.sim.rig import MAX_DELAY_S, Rig
from upright.sim.sensors import corrected_angle

COARSE_STEP_S, FINE_STEP_S = 0.01, 0.0025  # of the search
# A motor's current and a belt account for this much, so only more shows a pure delay. A stepper has neither.
LONGEST_LAG_S = {"dc": 0.015, "stepper": 0.004}
LEAST_SKEW_S = 0.004  # backlash and a belt's stretch can pass for this much
# A shift must leave less than this share of what is unexplained without one. Friction and cogging leave much of the
# drive's equation unexplained at any shift, and to miss its delay is what would make calibration unsafe.
CLEARLY_BETTER, DEAD_TIME_BETTER = 0.8, 0.93


def estimate_skew(data: Windows, rig: Rig, direction: float = 0.0) -> float:
    """The skew, or 0 unless the windows clearly show one. `direction` is the sign of the coupling, if it is known."""

    def unexplained(skew_s: float) -> float:
        pole = estimate_pole(data.shifted(skew_s=skew_s), rig.kind == "rotary")
        return math.inf if skew_s and pole.coupling * direction < 0 else pole.unexplained

    return _best_shift(unexplained, -MAX_DELAY_S, LEAST_SKEW_S, CLEARLY_BETTER) if np.ptp(data.position) else 0.0


def estimate_dead_time(
    data: Windows, rig: Rig, pole: PoleEstimate, dead_band: float = 0.0, direction: float = 0.0
) -> float:
    """The dead time, or 0 unless the windows clearly show a delay.

    Commands that alternate also fit half a cycle late, with the gain reversed. `direction`, the sign of the gain if it
    is known, rules that out.
    """

    def unexplained(dead_time_s: float) -> float:
        drive = estimate_drive(data.shifted(dead_time_s=dead_time_s), rig, pole, [dead_band], gentle=True)
        return math.inf if dead_time_s and drive.gain * direction < 0 else drive.unexplained

    return _best_shift(unexplained, 0.0, LONGEST_LAG_S[rig.drive], DEAD_TIME_BETTER) if _is_driven(data) else 0.0


def command_seems_late(log: Log, rig: Rig) -> bool:
    """Whether the drive seems to answer each command a row before it. Only a mistake in logging can cause that."""
    if (data := make_windows(log)) is None or not _is_driven(data):
        return False
    pole, row_s = estimate_pole(data, rig.kind == "rotary"), float(np.median(np.diff(log.time)))
    early, as_logged = (estimate_drive(data.shifted(dead_time_s=shift), rig, pole, [0.0]) for shift in (-row_s, 0.0))
    return early.unexplained < CLEARLY_BETTER * as_logged.unexplained and early.gain * as_logged.gain > 0


def delay_keys(delay_s: float, skew_s: float) -> dict[str, float]:
    """The rig file's three delays, from the skew and the pure delay between a command and the position.

    A delay that both sensors share looks just like one of the drive, and is counted as that.
    """
    position_s, angle_s = max(-skew_s, 0.0), max(skew_s, 0.0)
    delays = {"drive_delay_s": max(delay_s - position_s, 0.0), "position_delay_s": position_s, "angle_delay_s": angle_s}
    return {key: min(value, MAX_DELAY_S) for key, value in delays.items()}


def windows_of_known_rig(log: Log, rig: Rig) -> Windows | None:
    """Windows in which the delays and the angle's error that the rig file states are undone."""
    if rig.dynamics is None:
        return make_windows(log)
    model = rig.model()
    data = make_windows(replace(log, angle=corrected_angle(model, log.angle, np)))
    skew_s = model.angle_delay_s - model.position_delay_s
    return data and data.shifted(dead_time_s=model.drive_delay_s + model.position_delay_s, skew_s=skew_s)


def _is_driven(data: Windows) -> bool:
    return bool(data.command.any() and np.ptp(data.position))


def _best_shift(unexplained: Callable[[float], float], lowest_s: float, least_s: float, better: float) -> float:
    """The best shift from `lowest_s` on. It is 0 unless one of more than `least_s` leaves the share `better`."""
    steps = range(round(lowest_s / COARSE_STEP_S), round(MAX_DELAY_S / COARSE_STEP_S) + 1)
    coarse = COARSE_STEP_S * min(steps, key=lambda step: unexplained(COARSE_STEP_S * step))
    best = min((max(coarse + FINE_STEP_S * step, lowest_s) for step in range(-2, 3)), key=unexplained)
    return best if abs(best) > least_s and unexplained(best) < better * unexplained(0.0) else 0.0
