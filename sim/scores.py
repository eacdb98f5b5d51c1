"""How well a run went: the swing-up time, and how steadily the pole was then held.

`score_balance` is the one definition. It serves a log, a batch of simulated rigs, and a run in progress.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from upright.files.log.schema import Log
from upright.sim.arrays import Array

UPRIGHT_RAD = 0.2  # the pole is up while it leans less than this
FALLEN_RAD = 0.5  # a balance episode, and a balance run, ends at this lean
SWING_UP_S = 10.0  # to pass, a policy must have the pole up by this time
HOLD_S = 60.0  # and then keep it up for this long
# The test's rigs vary more than one real rig does, and have no trim. So to hold this share of them is worth a trial.
TRIAL_SHARE = 0.01
SETTLING_S = 3.0  # the transient after a swing-up, which is left out of the steady-state figures
SHORTEST_HOLD_S = 1.0  # a pole that is up for less than this is only swinging through the top
LONG_HOLD_S = 2 * SETTLING_S  # a tick that comes this long into a hold always counts as steady


class Balance(NamedTuple):
    """One value for each run. It is NaN if the pole was not up at the end."""

    swing_up_s: Array  # when the pole came up for the last time
    held_s: Array
    rms_deg: Array  # of the steady-state angle, about its mean
    command_change: Array  # the mean size of the change from one tick to the next, in the steady state


@dataclass(slots=True)
class LaterTicks:
    """Sums over steady ticks at the end of a hold. With these, a long run need not keep its rows."""

    end_s: float
    count: int = 0
    lean: float = 0.0
    lean_squared: float = 0.0
    command_change: float = 0.0


def lean_of(angle: Array) -> Array:
    """The angle from upright, in [-π, π]."""
    return angle - math.tau * np.rint(angle / math.tau)


def is_up(lean: Array) -> Array:
    return np.abs(lean) < UPRIGHT_RAD


def settling_s(held_s: Array | float) -> Array:
    """How much of the start of a hold is not steady state. A short hold loses only its first half."""
    return np.minimum(SETTLING_S, held_s / 2)


def score_balance(time: Array, angle: Array, command: Array, later: LaterTicks | None = None) -> Balance:
    """Score runs whose `angle` and `command` are [tick, run]. `later` stands for further ticks after those rows."""
    later = later or LaterTicks(end_s=time[-1])
    lean = lean_of(angle)

    # The last hold starts on the row after the last one on which the pole was down.
    down = ~is_up(lean)
    first_up = np.where(down.any(axis=0), len(time) - down[::-1].argmax(axis=0), 0)
    up_since_s = np.append(time, np.nan)[first_up]
    up_since_s[~(later.end_s - up_since_s >= SHORTEST_HOLD_S)] = np.nan
    held_s = later.end_s - up_since_s

    steady = time[:, None] >= up_since_s + settling_s(held_s)
    lean *= steady
    change = np.abs(np.diff(command, axis=0)) * steady[1:]
    ticks = steady.sum(axis=0) + later.count
    with np.errstate(invalid="ignore", divide="ignore"):  # a run with no steady tick gets NaN
        mean = (lean.sum(axis=0, dtype=np.float64) + later.lean) / ticks
        mean_square = (np.einsum("tr,tr->r", lean, lean, dtype=np.float64) + later.lean_squared) / ticks
        command_change = (change.sum(axis=0) + later.command_change) / ticks
    rms_rad = np.sqrt(np.maximum(mean_square - mean**2, 0))
    return Balance(up_since_s - time[0], held_s, np.degrees(rms_rad), command_change)


@dataclass(frozen=True)
class RunScore:
    """The scores of one run. A figure is None if the run does not give it. `Balance` explains four of them."""

    seconds: float
    balanced: bool  # the pole was up at the end
    swing_up_s: float | None
    held_s: float | None
    rms_deg: float | None
    command_change: float | None
    farthest: float  # the largest distance from the centre, in m or rad
    latency_median_s: float | None
    latency_p99_s: float | None
    latency_worst_s: float | None
    missed: int  # deadlines
    fault: str  # its name, or ""


def make_score(
    balance: Balance, *, seconds: float, farthest: float, latencies_s: Sequence[float | None], missed: int, fault: str
) -> RunScore:
    """`balance` holds one run, and `latencies_s` are the median, the 99th percentile and the worst."""
    swing_up_s, held_s, rms_deg, command_change = (finite_or_none(values[0]) for values in balance)
    median_s, p99_s, worst_s = latencies_s
    return RunScore(
        seconds=seconds,
        balanced=swing_up_s is not None,
        swing_up_s=swing_up_s,
        held_s=held_s,
        rms_deg=rms_deg,
        command_change=command_change,
        farthest=farthest,
        latency_median_s=median_s,
        latency_p99_s=p99_s,
        latency_worst_s=worst_s,
        missed=missed,
        fault=fault,
    )


def score_run(log: Log) -> RunScore:
    """Score a log that has at least one row."""
    latency_s = np.empty(0) if log.latency_s is None else log.latency_s[np.isfinite(log.latency_s)]
    faults = [] if log.fault is None else log.fault[log.fault != ""]
    return make_score(
        score_balance(log.time, log.angle[:, None], log.command[:, None]),
        seconds=float(log.time[-1] - log.time[0]),
        farthest=float(np.abs(log.position).max()),
        latencies_s=np.percentile(latency_s, [50, 99, 100]).tolist() if len(latency_s) else [None] * 3,
        missed=0 if log.missed is None else int(log.missed.max()),
        fault=str(faults[0]) if len(faults) else "",
    )


def is_worth_a_trial(score: Mapping[str, Any]) -> bool:
    """Whether a policy with this score in the acceptance test, passed or not, may well balance the real rig."""
    rigs, not_held = score.get("rigs"), score.get("not_held")
    return isinstance(rigs, int) and isinstance(not_held, int) and rigs - not_held >= TRIAL_SHARE * rigs


def finite_or_none(value: float) -> float | None:
    """None in place of NaN or infinity, which JSON cannot hold."""
    return float(value) if math.isfinite(value) else None
