"""Running a policy to the end of its episodes, and the acceptance test on randomised rigs.

A policy here is any function from a batch of observations to a batch of actions.
"""

import math
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from upright.sim.arrays import Array
from upright.sim.rig import Rig
from upright.sim.scores import HOLD_S, SWING_UP_S, finite_or_none, score_balance
from upright.sim.sensors import corrected_angle
from upright.sim.tick import ANGLE_COLUMN, COMMAND_COLUMN
from upright.train.tasks.rig.pendulum import PendulumTask
from upright.train.tasks.rig.randomise import draw_models
from upright.train.tasks.rig.starts import trial_starts
from upright.train.tasks.task import Act, Task

TEST_RIGS = 1000
PASS_THRESHOLD = 0.99  # the share of rigs on which a policy must succeed
THREADS = 2  # the kernels and onnxruntime both run without the interpreter's lock
BATCH = 512  # the most rigs that one thread runs together
VISITING_STEPS = 200  # of each environment, to collect states on which two forms of a policy are compared
SCORED_VALUES = 2_000_000  # angles scored at a time; that takes a few hundredths of a second, so Ctrl-C acts soon


def play(task: Task, act: Act, discount: float = 1.0, watch: Callable[[Array], None] | None = None) -> Array:
    """The return of each environment's current episode. After each step, `watch` is told which are still running."""
    returns, running, weight = np.zeros(task.size), np.ones(task.size, bool), 1.0
    while running.any():
        step = task.step(act(task.obs))
        returns += weight * step.reward * running
        weight *= discount
        running &= ~(step.terminated | step.truncated)
        if watch:
            watch(running)
    return returns


def visited_states(task: Task, act: Act) -> Array:
    """Observations from a closed-loop run."""
    states = []
    for _ in range(VISITING_STEPS):
        states.append(task.obs.copy())
        task.step(act(task.obs))
    return np.concatenate(states)


@dataclass(frozen=True)
class Trials:
    """One value for each rig tried. The last three are NaN where the pole did not stay up."""

    held: Array  # the pole came up in time and stayed up
    guarded: Array  # the guard stepped in at least once
    swing_up_s: Array
    rms_deg: Array
    command_change: Array

    @property
    def succeeded(self) -> Array:
        return self.held & ~self.guarded


@dataclass(frozen=True)
class RigScore:
    passed: bool
    success: float  # the share of rigs with the pole up in time and held, without the guard stepping in
    rigs: int
    hold_s: float
    not_held: int  # rigs on which the pole came up late, fell or never rose
    guarded: int  # rigs on which the guard stepped in
    swing_up_s: float | None  # this and the next two are medians over the rigs that held the pole
    rms_deg: float | None
    command_change: float | None

    def summary(self) -> str:
        """A clause for messages, whose subject is the policy."""
        balanced = f"balanced on {round(self.success * self.rigs)} of {self.rigs} randomised rigs"
        counts = {"the pole was not held": self.not_held, "the guard stepped in": self.guarded}
        failures = ", ".join(f"{failure} on {count}" for failure, count in counts.items() if count)
        return f"{balanced} ({failures})" if failures else balanced


def try_rigs(
    act: Act, rig: Rig, task: str, window: int, models: Array, hold_s: float = HOLD_S, seed: int = 0
) -> Trials:
    """Run `act` on each of `models`, which is [field of Model, rig]. `act` is called from several threads."""
    deadline_s = SWING_UP_S if task == "swing-up" else 0.0
    ticks = math.ceil((deadline_s + hold_s) * rig.rate_hz)
    starts = trial_starts(rig, task, models, np.random.default_rng(seed), ticks + 1)
    abandoned = threading.Event()

    def stop_if_abandoned() -> None:
        if abandoned.is_set():
            raise CancelledError

    def run(starts: Array) -> tuple[Array, ...]:
        rigs = PendulumTask(rig, task, len(starts), starts, window=window)
        # After an episode ends early, its angle stays at π, so that it counts as fallen.
        angle, command = np.full((2, ticks + 1, len(starts)), math.pi, np.float32)
        guarded, rows = np.zeros(len(starts), bool), iter(range(ticks + 1))

        def record(running: Array) -> None:
            stop_if_abandoned()
            row = next(rows)
            np.copyto(angle[row], rigs.obs[:, -1, ANGLE_COLUMN], where=running)
            command[row] = rigs.obs[:, -1, COMMAND_COLUMN]
            np.logical_or(guarded, rigs.guarded & running, out=guarded)

        play(rigs, act, watch=record)
        time, scores = np.arange(ticks) * rig.period_s, []
        rigs_at_a_time = max(SCORED_VALUES // ticks, 1)
        for first in range(0, len(starts), rigs_at_a_time):
            stop_if_abandoned()
            columns = slice(first, first + rigs_at_a_time)
            balance = score_balance(time, corrected_angle(rig.model(), angle[:-1, columns], np), command[:-1, columns])
            scores.append((balance.swing_up_s, balance.rms_deg, balance.command_change))
        swing_up_s, rms_deg, command_change = map(np.concatenate, zip(*scores, strict=True))
        return swing_up_s <= deadline_s, guarded, swing_up_s, rms_deg, command_change

    # Only this thread gets Ctrl-C. So it compiles the kernels, if need be, and tells the others when to stop.
    PendulumTask(rig, task, 1, starts, window=window).step(np.zeros(1))
    batches = min(len(starts), max(THREADS, math.ceil(len(starts) / BATCH)))
    with ThreadPoolExecutor(THREADS) as threads:
        try:
            parts = threads.map(run, np.array_split(starts, batches))
            return Trials(*map(np.concatenate, zip(*parts, strict=True)))
        finally:
            abandoned.set()


def evaluate_rig(
    act: Act, rig: Rig, task: str, window: int, *, rigs: int = TEST_RIGS, hold_s: float = HOLD_S, seed: int = 0
) -> RigScore:
    """The acceptance test: score `act` on randomised copies of the rig."""
    models = draw_models(rig, rigs, np.random.default_rng([seed, 1]))  # a stream apart from that of the starts
    trials = try_rigs(act, rig, task, window, models, hold_s, seed)

    def median(values: Array) -> float | None:
        return finite_or_none(np.median(values[trials.held])) if trials.held.any() else None

    success = float(trials.succeeded.mean())
    return RigScore(
        passed=success >= PASS_THRESHOLD,
        success=success,
        rigs=rigs,
        hold_s=hold_s,
        not_held=int((~trials.held).sum()),
        guarded=int(trials.guarded.sum()),
        swing_up_s=median(trials.swing_up_s),
        rms_deg=median(trials.rms_deg),
        command_change=median(trials.command_change),
    )
