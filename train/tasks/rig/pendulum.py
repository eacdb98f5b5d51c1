"""The swing-up and balance tasks, on a batch of randomised rigs."""

import math
from collections.abc import Callable

import numpy as np

from upright.sim.arrays import Array
from upright.sim.equations import DELAY_KEYS, Model, PlantState, substeps
from upright.sim.guard import Limits
from upright.sim.history import history_rows
from upright.sim.rig import Rig
from upright.sim.scores import FALLEN_RAD
from upright.sim.sensors import SENSOR_KEYS
from upright.sim.tick import ROW
from upright.train.tasks.rig import kernels
from upright.train.tasks.rig.kernels import FIELDS, LANES, BatchConstants, History
from upright.train.tasks.rig.reward import Costs
from upright.train.tasks.rig.scales import scales_of
from upright.train.tasks.rig.starts import training_starts
from upright.train.tasks.task import Step

TASKS = ("swing-up", "balance")
# The commands to choose from. They are spaced as cubes, since balancing needs far smaller commands than a swing does.
LEVELS = np.linspace(-1, 1, 15, dtype=np.float32) ** 3

# The reward charges for what a tighter guard would cut, so that a trained policy keeps clear of the real one.
# These are the tighter guard's limits, as shares of the real ones.
TIGHT_POSITION, TIGHT_SPEED, TIGHT_BRAKING = 0.86, 0.9, 0.72

MAX_ENERGY = 4.0  # an episode ends here: the pole spins with three times the energy that a swing-up adds
STARTS_PER_RIG = 16  # drawn at a time, so that a rig seldom meets the same episode twice
MIN_TRAINING_STARTS = 4096  # so that a small batch still meets a wide range of rigs

# A user's own reward, from the true states and the commands. Each field is an array over the rigs.
Reward = Callable[[PlantState, Array], Array]


class PendulumTask:
    """A batch of `size` rigs, which take their episodes from `starts` in turn.

    `obs` is as the policy file takes it. A step holds each action for `repeat` ticks.
    """

    def __init__(
        self,
        rig: Rig,
        task: str,
        size: int,
        starts: Array,
        *,
        window: int,
        repeat: int = 1,
        reward: Reward | None = None,
    ) -> None:
        self.size, self.starts, self.reward = size, starts, reward
        self.next_start = 0
        self.constants = _batch_constants(rig, task, starts, repeat)
        # The spare lanes of the last block are simulated too, so they also need a valid rig.
        history = np.zeros(sum(self.constants.pending) - len(FIELDS))  # the guard's history comes last
        self.blocks = np.tile(np.repeat(np.append(starts[0], history), LANES), (math.ceil(size / LANES), 1))
        self.obs = np.zeros((size, window, ROW), np.float32)
        self.guarded = np.zeros(size, bool)  # whether the guard changed the last command
        # The states that a step reached, before any restart. Only a user's own reward needs them.
        self._reached = np.zeros((len(PlantState._fields) if reward else 0, size))
        self._windows = self.obs.reshape(size, -1)
        self._step = Step(np.zeros(size, np.float32), np.zeros(size, bool), np.zeros(size, bool), self.obs.copy())
        self.reset()

    def reset(self) -> None:
        self.next_start = kernels.restart_all(self.blocks, self._windows, self.constants, self.starts, self.next_start)

    def restart(self, index: int) -> None:
        """Start the next episode on one rig."""
        start = self.starts[self.next_start % len(self.starts)]
        kernels.restart(self.blocks, self._windows, index, start, self.constants)
        self.next_start += 1

    def step(self, actions: Array) -> Step:
        commands = np.ascontiguousarray(actions, np.float32).reshape(self.size)
        self.next_start = kernels.step(
            self.blocks,
            self._windows,
            commands,
            self.constants,
            self.starts,
            self.next_start,
            self._step,
            self.guarded,
            self._reached,
        )
        if self.reward:
            self._step.reward[:] = self.reward(PlantState(*self._reached), commands)
        return self._step

    def field(self, name: str) -> Array:
        """One of FIELDS, for each rig."""
        by_field = self.blocks.reshape(len(self.blocks), -1, LANES)
        return by_field[:, FIELDS.index(name)].reshape(-1)[: self.size]


def levels_of(rig: Rig) -> Array:
    """The commands that a policy chooses from on this rig."""
    return np.float32(rig.max_command) * LEVELS


def _batch_constants(rig: Rig, task: str, starts: Array, repeat: int) -> BatchConstants:
    limits, nominal = rig.limits(), rig.model()
    # All rigs take the number of substeps that the fastest needs. The largest κ and the largest ρ may come from
    # different rigs and give a κρ above 1, so those two stay nominal.
    largest = Model(*starts[:, : len(Model._fields)].max(axis=0))
    fastest = largest._replace(drive_recoil=nominal.drive_recoil, pole_coupling=nominal.pole_coupling)
    return BatchConstants(
        limits=limits,
        tight_limits=limits._replace(
            position=TIGHT_POSITION * limits.position,
            speed=TIGHT_SPEED * limits.speed,
            braking=TIGHT_BRAKING * limits.braking,
        ),
        max_command=float(rig.max_command),
        travel=rig.travel,
        counts_per_unit=rig.position_counts_per_unit,
        counts_per_rad=rig.angle_counts_per_rad,
        substeps=substeps(fastest, rig.period_s),
        repeat=repeat,
        **_histories(largest, limits),
        flawed_sensors=any(np.any(starts[:, FIELDS.index(key)]) for key in SENSOR_KEYS if key not in DELAY_KEYS),
        vibrates=bool(np.any(starts[:, FIELDS.index("vibration_gain")])),
        reach=scales_of(rig).reach,
        is_flawed=scales_of(rig).is_flawed,
        costs=Costs(),
        lowest_cos=math.cos(FALLEN_RAD) if task == "balance" else -math.inf,
        highest_energy=MAX_ENERGY,
    )


def _histories(largest: Model, limits: Limits) -> dict[str, History]:
    """The histories of `BatchConstants`, one after another, for the longest delays of a batch."""
    ticks = {
        "commands": largest.drive_delay_s / limits.period_s,
        "positions": largest.position_delay_s / limits.period_s,
        "angles": largest.angle_delay_s / limits.period_s,
        "readings": abs(limits.skew_ticks),
        "pending": limits.delay_ticks,
    }
    histories, first = {}, len(FIELDS)
    for name, its_ticks in ticks.items():
        histories[name] = History(first, history_rows(its_ticks) if its_ticks else 0)
        first += histories[name].rows
    return histories


def training_task(
    rig: Rig,
    task: str,
    size: int,
    rng: np.random.Generator,
    *,
    held: bool = True,
    reward: Reward | None = None,
    spread: float = 1.0,
) -> PendulumTask:
    """The episodes of training. With `held`, a step lasts for the rig's action repeat, and else for one tick."""
    scales = scales_of(rig)
    starts = training_starts(rig, task, max(STARTS_PER_RIG * size, MIN_TRAINING_STARTS), rng, spread)
    repeat = scales.repeat if held else 1
    return PendulumTask(rig, task, size, starts, window=scales.window, repeat=repeat, reward=reward)
