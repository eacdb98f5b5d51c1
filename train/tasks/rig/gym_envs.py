"""The swing-up and balance tasks as Gymnasium environments. `upright.envs` registers them."""

import math
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete, Space
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from upright.files.errors import BadInput
from upright.sim.arrays import Array
from upright.sim.drawing import draw_frame
from upright.sim.rig_file import RigLike, load_rig
from upright.train.tasks.rig.pendulum import LEVELS, STARTS_PER_RIG, TASKS, PendulumTask, levels_of, training_task
from upright.train.tasks.rig.randomise import draw_models
from upright.train.tasks.rig.scales import scales_of
from upright.train.tasks.rig.starts import trial_starts

EPISODE_S = 15.0  # time for a slow swing-up, and then some balancing
MIN_STARTS = 256  # drawn at a time, since a draw has a fixed cost
InfoDict = dict[str, Any]


class EnvInterface:
    """The spaces and pictures that every environment of a rig has, simulated or real."""

    def __init__(self, rig: RigLike, task: str, discrete: bool, seconds: float, render_mode: str | None) -> None:
        if task not in TASKS:
            raise BadInput(f"The task must be {' or '.join(TASKS)}, not {task}.")
        if not 0 < seconds < math.inf:
            raise BadInput(f"An episode's `seconds` must be a positive number, not {seconds}.")
        if render_mode not in (None, "rgb_array"):
            raise BadInput(f"The render mode must be rgb_array or None, not {render_mode}.")
        self.rig, self.task, self.discrete = load_rig(rig), task, discrete
        self.window, self.ticks = scales_of(self.rig).window, math.ceil(seconds * self.rig.rate_hz)
        highest_position = 2 * self.rig.travel  # a crash overshoots the end stop
        highest_angle = math.pi * self.window  # it moves by less than half a turn from row to row
        high = np.tile(np.array([highest_position, highest_angle, 1], np.float32), (self.window, 1))
        self.observation_space = Box(-high, high)
        self.action_space: Space[Any] = Discrete(len(LEVELS)) if discrete else Box(-1, 1, (1,))

    def commands(self, actions: Any, count: int) -> Array:
        """The commands that these actions stand for, one for each of `count` rigs. They saturate at `max_command`."""
        actions = np.ravel(actions)
        if len(actions) != count:
            raise BadInput(f"Each environment takes one action: expected {count}, but got {len(actions)}.")
        if self.discrete:
            if actions.dtype.kind not in "iu" or actions.min() < 0 or actions.max() >= len(LEVELS):
                raise BadInput(f"A discrete action is a whole number from 0 to {len(LEVELS) - 1}.")
            return levels_of(self.rig)[actions]
        if not np.isfinite(actions).all():
            raise BadInput("An action must be a number from -1 to 1, not NaN or infinite.")
        return actions.clip(-self.rig.max_command, self.rig.max_command)

    def picture(self, obs: Array) -> Array:
        return np.array(draw_frame(self.rig, *obs[-1].tolist()))


class PendulumVectorEnv(VectorEnv[Array, Array, Array]):
    """Randomised copies of a rig, stepped together. An observation is the policy file's `obs`.

    Episodes start at rest and last `seconds`, and a step is one tick. With `training`, the episodes and steps are
    those of `upright train`.
    """

    def __init__(
        self,
        num_envs: int = 1,
        rig: RigLike = "cart",
        task: str = "swing-up",
        discrete: bool = False,
        seconds: float = EPISODE_S,
        training: bool = False,
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    ) -> None:
        self.interface = interface = EnvInterface(rig, task, discrete, seconds, render_mode)
        if num_envs < 1:
            raise BadInput(f"There must be at least one environment, not {num_envs}.")
        if (mode := AutoresetMode(autoreset_mode)) == AutoresetMode.DISABLED:
            raise BadInput('To reset by hand, give make_vec `vectorization_mode="sync"`.')
        self.num_envs, self.rig, self.training, self.render_mode = num_envs, interface.rig, training, render_mode
        fps = self.rig.rate_hz / (scales_of(self.rig).repeat if training else 1)
        self.metadata = {"autoreset_mode": mode, "render_modes": ["rgb_array"], "render_fps": fps}
        self.single_observation_space, self.single_action_space = interface.observation_space, interface.action_space
        self.observation_space = batch_space(interface.observation_space, num_envs)
        self.action_space = batch_space(interface.action_space, num_envs)
        self._rigs: PendulumTask | None = None
        self._obs: Array = np.empty(0)
        self._ended = np.zeros(num_envs, bool)

    def reset(self, *, seed: int | None = None, options: InfoDict | None = None) -> tuple[Array, InfoDict]:
        super().reset(seed=seed)
        if seed is not None or self._rigs is None:
            self._rigs = self._new_batch()
        else:
            self._rigs.reset()
        self._obs, self._ended = self._rigs.obs.copy(), np.zeros(self.num_envs, bool)
        return self._obs.copy(), {}

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, InfoDict]:
        if (rigs := self._rigs) is None:
            raise gymnasium.error.ResetNeeded("Call reset before step.")
        if rigs.next_start >= len(rigs.starts):  # all are used, so draw new ones
            rigs.starts, rigs.next_start = self._new_batch().starts, 0
        step = rigs.step(self.interface.commands(actions, self.num_envs))
        stepped = ~self._ended  # the others spend this step on their reset
        for index in np.flatnonzero(self._ended):
            rigs.restart(int(index))
        terminated, truncated = step.terminated & stepped, step.truncated & stepped
        self._obs = rigs.obs.copy()
        info: InfoDict = {"guarded": rigs.guarded & stepped, "_guarded": stepped}
        ended = terminated | truncated
        if self.metadata["autoreset_mode"] == AutoresetMode.NEXT_STEP:
            self._obs[ended], self._ended = step.final_obs[ended], ended
        elif ended.any():
            final_obs = np.full(self.num_envs, None)
            for index in np.flatnonzero(ended):
                final_obs[index] = step.final_obs[index].copy()
            info |= {"final_obs": final_obs, "_final_obs": ended, "final_info": {}, "_final_info": ended}
        return self._obs.copy(), np.where(stepped, step.reward, 0.0), terminated, truncated, info

    def render(self) -> tuple[Any, ...] | None:
        return tuple(map(self.interface.picture, self._obs)) if self.render_mode else None

    def _new_batch(self) -> PendulumTask:
        rig, task, rng = self.rig, self.interface.task, self.np_random
        if self.training:
            return training_task(rig, task, self.num_envs, rng)
        models = draw_models(rig, max(STARTS_PER_RIG * self.num_envs, MIN_STARTS), rng)
        starts = trial_starts(rig, task, models, rng, self.interface.ticks)
        return PendulumTask(rig, task, self.num_envs, starts, window=self.interface.window)


class PendulumEnv(gymnasium.Env[Array, Any]):
    """One randomised rig, drawn anew for each episode. It takes the keywords of `PendulumVectorEnv`."""

    metadata: InfoDict = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None, **options: Any) -> None:
        self._batch = batch = PendulumVectorEnv(1, render_mode=render_mode, **options)
        self.rig, self.render_mode = batch.rig, render_mode
        self.metadata = self.metadata | {"render_fps": batch.metadata["render_fps"]}
        self.observation_space, self.action_space = batch.single_observation_space, batch.single_action_space

    def reset(self, *, seed: int | None = None, options: InfoDict | None = None) -> tuple[Array, InfoDict]:
        super().reset(seed=seed)
        obs, _ = self._batch.reset(seed=int(self.np_random.integers(2**63)))
        return obs[0], {}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, InfoDict]:
        obs, reward, terminated, truncated, info = self._batch.step(action)
        return obs[0], float(reward[0]), bool(terminated[0]), bool(truncated[0]), {"guarded": bool(info["guarded"][0])}

    def render(self) -> Any:
        frames = self._batch.render()
        return frames[0] if frames else None
