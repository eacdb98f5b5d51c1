"""How episodes start. A start is a row with a value for each of FIELDS: a rig, its state, a time limit and a push."""

import math

import numpy as np

from upright.sim.arrays import Array
from upright.sim.rig import Rig
from upright.train.tasks.rig.kernels import FIELDS, NOISE_SEED, NOISE_SEEDS
from upright.train.tasks.rig.randomise import draw_models
from upright.train.tasks.rig.scales import scales_of

# A trial starts as a real run does.
TRIAL_POSITION = 0.1  # of the reach: a person centres the rig only by eye
TRIAL_SWING_RAD = 0.05  # half of the hanging poles still swing by up to this much, as after taking the zero
TRIAL_LEAN = 0.5  # of the catchable lean, for a pole that a hand has held up

# Training has three kinds of start, so that every part of the task is met from the first update on.
KIND_BOUNDS = (0.2, 0.6)  # cumulative shares: 20% near the top, 40% hanging and 40% anywhere
# For each kind, the farthest position as a share of the reach. Catching a pole needs the most room.
TOP_POSITION, HANGING_POSITION, ANYWHERE_POSITION = 0.4, 0.6, 0.7
TOP_SPIN = 0.5  # of the catchable lean, in natural units; less than all of it, as it adds to the lean
HANGING_SWING_RAD = 0.1  # the widest; most are far smaller, since starting from rest is the hard case
START_ENERGY = 0.3  # the most: a little above an upright pole's, so that the policy learns to remove energy too

EPISODE_RAD = 50  # the mean length of an episode, in radians of the free swing: time to swing up and then balance
EPISODE_LENGTHS = (0.5, 1.5)  # times the mean, so that the episodes of a batch do not end together
PUSH_TIMES = (0.2, 2)  # times the episode's length, so that over half of the episodes end with no push
SWING_UP_PUSH = 2  # times the catchable lean, since a swing-up policy can recover from a fall


def starts_from(models: Array, **fields: Array | float) -> Array:
    """Starts as [episode, field of FIELDS], for `models` as [field of Model, episode]. What is not given is 0."""
    starts = np.zeros((models.shape[1], len(FIELDS)))
    starts[:, : len(models)] = models.T
    for name, values in fields.items():
        starts[:, FIELDS.index(name)] = values
    starts[:, NOISE_SEED] = np.random.default_rng(0).integers(NOISE_SEEDS, size=len(starts))
    return starts


def highest_start_spin(angle: Array) -> Array:
    """The spin, in natural units, that gives a pole at this angle START_ENERGY."""
    return np.sqrt(2 * (1 + START_ENERGY - np.cos(angle)))


def trial_starts(rig: Rig, task: str, models: Array, rng: np.random.Generator, ticks: int) -> Array:
    """Starts like a real run's: at rest near the centre, with the pole hanging or held up by a hand."""
    scales = scales_of(rig)
    position, lean = rng.uniform(-1, 1, (2, models.shape[1]))
    if task == "swing-up":
        swinging = np.abs(lean) > 0.5
        angle = math.pi + TRIAL_SWING_RAD * lean * swinging
    else:
        angle = TRIAL_LEAN * scales.catchable_lean * lean
    return starts_from(models, position=TRIAL_POSITION * scales.reach * position, angle=angle, time_limit=ticks)


def training_starts(rig: Rig, task: str, count: int, rng: np.random.Generator, spread: float = 1.0) -> Array:
    """Starts near the top, hanging and anywhere, on randomised rigs. The balance task has only the first kind."""
    scales, swing_up = scales_of(rig), task == "swing-up"
    position, speed, lean, spin, push, half_turns = rng.uniform(-1, 1, (6, count))
    kind = np.digitize(rng.random(count), KIND_BOUNDS) if swing_up else np.zeros(count, int)

    def by_kind(top: Array | float, hanging: Array | float, anywhere: Array | float) -> Array:
        return np.choose(kind, [np.asarray(values) for values in (top, hanging, anywhere)])

    catchable = scales.catchable_lean
    angle = by_kind(catchable * lean, math.pi + HANGING_SWING_RAD * lean**3, math.pi * half_turns)
    # The square keeps most hanging starts near the centre, where a real run starts.
    position_range = by_kind(TOP_POSITION, HANGING_POSITION * position**2, ANYWHERE_POSITION)
    speed_range = by_kind(catchable, 0, catchable)
    spin_range = by_kind(TOP_SPIN * catchable, 0, highest_start_spin(angle))
    mean_steps = EPISODE_RAD / (scales.omega * scales.repeat * rig.period_s)
    steps = mean_steps * rng.uniform(*EPISODE_LENGTHS, count)
    return starts_from(
        draw_models(rig, count, rng, training=True, spread=spread),
        position=scales.reach * position * position_range,
        speed=min(scales.top_speed, scales.speed) * speed * speed_range,
        angle=angle,
        spin=scales.omega * spin * spin_range,
        time_limit=np.ceil(steps),
        push_step=np.ceil(steps * rng.uniform(*PUSH_TIMES, count)),
        push_spin=scales.omega * catchable * push * (SWING_UP_PUSH if swing_up else 1),
    )
