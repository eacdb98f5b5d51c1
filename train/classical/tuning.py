"""Choosing the classical controller's weights and gains as an engineer would: by trying a few in simulation.

A learned policy is fitted to its rig, so a rival with one fixed recipe would not be a fair one. The candidates are
tried on the same randomised rigs, and the one that succeeds on most of them wins.
"""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np

from upright.sim.arrays import Array
from upright.sim.inverse import one_g
from upright.sim.rig import Rig
from upright.sim.scores import SWING_UP_S, UPRIGHT_RAD
from upright.train.classical.controller import Controller, Observer
from upright.train.classical.design import design_for
from upright.train.classical.law import Gains
from upright.train.tasks.evaluator import play
from upright.train.tasks.rig.pendulum import PendulumTask
from upright.train.tasks.rig.randomise import draw_models, spreads
from upright.train.tasks.rig.starts import trial_starts

# Factors on the LQR's tolerable errors. Of the regulators that balance the most rigs, the steadiest wins.
POSITION_FACTORS, COMMAND_FACTORS = (1.0, 2.0, 0.5, 0.25), (1.0, 0.5, 2.0)
STEADY_RIGS, STEADY_SPREAD, STEADY_S = 16, 0.25, 12.0  # steadiness is judged near the rig's own values
SWING_UP_RANGES = np.array(  # of the `choices` of `_swing_up`
    [
        (0.25, 1.0),  # the amplitude, as a share of the most that the drive and the travel allow
        (0.2, 0.7),  # the rate of the centring, times ω
        (0.2, 0.65),  # `catch_rad`
        (1.0, 1.4),  # `wariness`
        (0.0, 0.14),  # the energy aimed for; a little more than upright makes up for losses
        (0.4, 1.3),  # the error of ω² allowed for, as a share of its spread
        (6.0, 30.0),  # the gain of the pumping, in natural units
    ]
)
MAX_SWING_ROOM = 2.0  # a slip ring's arm that swings further only flings the pole outwards
CENTRING_DAMPING_RATIO = 0.8  # so that it hardly overshoots the centre

# Successive halving: many candidates get a few rigs each, and the best of them get more.
FIRST_CANDIDATES, FIRST_RIGS = 64, 16
GENERATIONS, PARENTS, CHILDREN = 2, 4, 6
MUTATION = 0.12  # each generation varies the best, by this share of each range
SECOND_RIGS, FINALISTS, FINAL_RIGS = 40, 5, 160
HOLD_S = 4.0
SECOND_COST = 0.004  # a swing-up that is a second slower counts as failing on this share of the rigs
SEED = 2**33  # apart from the seeds of training and of the acceptance test


def tuned(rig: Rig, task: str, effort: int = 1) -> Controller:
    """A higher `effort` tries more swing-ups on more rigs, and cares less for their speed."""
    observer = Observer(rig)
    designs = [design_for(rig, *factors) for factors in product(POSITION_FACTORS, COMMAND_FACTORS)]
    regulators = [Gains(*design.K[0]) for design in designs]
    merits = _merits(rig, observer, "balance", regulators, FINAL_RIGS)
    usual = int(merits.argmax())
    index = int(np.where(merits == merits.max(), _rms_rad(rig, observer, regulators), math.inf).argmin())
    if task == "balance":
        return Controller(rig, observer, [regulators[index]], designs[index])
    # The steadiest regulator may be worse at the catch, and then the usual one stays.
    choices = _best_swing_up(rig, observer, regulators[usual], effort)
    pair = [_swing_up(rig, regulators[each], choices) for each in (index, usual)]
    better = int(_merits(rig, observer, task, pair, effort * FINAL_RIGS).argmax())
    return Controller(rig, observer, [pair[better]], designs[(index, usual)[better]])


def _best_swing_up(rig: Rig, observer: Observer, regulator: Gains, effort: int) -> Array:
    """The `choices` for `_swing_up`."""
    rng, (low, high) = np.random.default_rng(SEED), SWING_UP_RANGES.T

    def best(candidates: Array, rigs: int, count: int) -> Array:
        gains = [_swing_up(rig, regulator, each) for each in candidates]
        merits = _merits(rig, observer, "swing-up", gains, effort * rigs, SECOND_COST / effort)
        return candidates[np.argsort(-merits, kind="stable")[:count]]

    parents = best(rng.uniform(low, high, (FIRST_CANDIDATES, len(low))), FIRST_RIGS, PARENTS)
    for _ in range(GENERATIONS * effort):
        children = parents.repeat(CHILDREN, axis=0)
        children = (children + MUTATION * (high - low) * rng.standard_normal(children.shape)).clip(low, high)
        finalists = best(np.vstack([parents, children]), SECOND_RIGS, FINALISTS)
        parents = finalists[:PARENTS]
    return best(finalists, FINAL_RIGS, 1)[0]


def _swing_up(rig: Rig, regulator: Gains, choices: Array) -> Gains:
    amplitude, rate, catch_rad, wariness, energy, error, gain = choices.tolist()
    model = rig.model()
    omega = math.sqrt(model.pole_gravity)
    most = min(rig.most_force(), one_g(model), model.pole_gravity * min(rig.limits().position, MAX_SWING_ROOM))
    return regulator._replace(
        catch_rad=catch_rad,
        wariness=wariness,
        amplitude=amplitude * most,
        pumping=gain / omega,
        energy=energy,
        gravity_error=error * spreads(rig).pole_gravity / model.pole_gravity,
        stiffness=(rate * omega) ** 2,
        damping=2 * CENTRING_DAMPING_RATIO * rate * omega,
    )


def _batch(rig: Rig, observer: Observer, task: str, starts: Array, candidates: int) -> PendulumTask:
    """Each start once for each candidate."""
    return PendulumTask(
        rig, task, len(starts) * candidates, starts.repeat(candidates, axis=0), window=observer.scales.window
    )


def _rms_rad(rig: Rig, observer: Observer, regulators: Sequence[Gains]) -> Array:
    """For each regulator, the mean RMS angle once the pole has settled. Dry friction keeps it rocking."""
    rng, ticks = np.random.default_rng(SEED), math.ceil(STEADY_S * rig.rate_hz)
    starts = trial_starts(rig, "balance", draw_models(rig, STEADY_RIGS, rng, spread=STEADY_SPREAD), rng, ticks + 1)
    batch, controller = _batch(rig, observer, "balance", starts, len(regulators)), Controller(rig, observer, regulators)
    angles = np.empty((ticks, batch.size))
    for tick in range(ticks):
        batch.step(controller(batch.obs))
        angles[tick] = batch.field("angle")
    return angles[ticks // 3 :].std(axis=0).reshape(STEADY_RIGS, -1).mean(axis=0)


def _merits(
    rig: Rig, observer: Observer, task: str, candidates: Sequence[Gains], rigs: int, second_cost: float = 0.0
) -> Array:
    """For each candidate, its share of successes, less the cost of its mean swing-up time."""
    rng, deadline_s = np.random.default_rng([SEED, rigs]), SWING_UP_S if task == "swing-up" else 0.0
    ticks = math.ceil((deadline_s + HOLD_S) * rig.rate_hz)
    starts = trial_starts(rig, task, draw_models(rig, rigs, rng, training=True), rng, ticks)
    batch = _batch(rig, observer, task, starts, len(candidates))
    down_ticks, guarded, ended = np.zeros(batch.size), np.zeros(batch.size, bool), np.zeros(batch.size, bool)
    ticks_so_far = iter(range(1, ticks + 1))

    def record(running: Array) -> None:
        if (tick := next(ticks_so_far)) < ticks:  # at the last, every rig has started again
            down_ticks[np.cos(batch.field("angle")) < math.cos(UPRIGHT_RAD)] = tick
            guarded[batch.guarded], ended[~running] = True, True

    play(batch, Controller(rig, observer, candidates), watch=record)
    up_s = down_ticks * rig.period_s
    held = (up_s <= deadline_s) & ~ended
    merits = held.astype(float) + (held & ~guarded) - 2 * second_cost * np.minimum(up_s, deadline_s)
    return merits.reshape(rigs, -1).mean(axis=0) / 2
