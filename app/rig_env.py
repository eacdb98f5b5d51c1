"""A rig behind a port as a Gymnasium environment, with the observations and rewards of the simulated ones."""

import math
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import gymnasium
import numpy as np

from upright.runtime.alignment import lean
from upright.runtime.calibration.preparing import Confirm, get_permission, prepare, wait_for_lift
from upright.runtime.connection import Connection
from upright.runtime.control.loop import Window
from upright.runtime.host.ports import Port, connect
from upright.runtime.supervision.supervisor import HardwareSupervisor
from upright.sim.arrays import Array
from upright.sim.equations import PlantState
from upright.sim.guard import guard, outlook_of
from upright.sim.rig_file import RigLike
from upright.sim.scores import UPRIGHT_RAD
from upright.sim.sensors import corrected_angle
from upright.sim.tick import ANGLE_COLUMN, COMMAND_COLUMN, ROW
from upright.train.tasks.rig import kernels
from upright.train.tasks.rig.gym_envs import EPISODE_S, EnvInterface, InfoDict
from upright.train.tasks.rig.pendulum import PendulumTask
from upright.train.tasks.rig.starts import starts_from

GUARD_TOLERANCE = 1e-3  # the wire rounds a command by far less, so a larger difference is the guard's doing
PARABOLA_TERMS = 3


class RigEnv(gymnasium.Env[Array, Any]):
    """A step answers one tick, in real time. The drive is on only from an episode's first step to its last.

    The first `reset` opens the port, and asks `confirm` for permission unless `yes` is true. It then moves the rig a
    little, to find its directions and zeros and to check it against `rig`. A fault raises an exception and closes the
    port, so that no wrapper can arm the rig again.
    """

    metadata: InfoDict = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(
        self,
        port: Port,
        rig: RigLike,
        task: str = "swing-up",
        discrete: bool = False,
        seconds: float = EPISODE_S,
        yes: bool = False,
        confirm: Confirm | None = None,
        render_mode: str | None = None,
    ) -> None:
        self.interface = interface = EnvInterface(rig, task, discrete, seconds, render_mode)
        self.rig, self.render_mode = interface.rig, render_mode
        self.metadata = self.metadata | {"render_fps": self.rig.rate_hz}
        self.observation_space, self.action_space = interface.observation_space, interface.action_space
        self._model = self.rig.model()
        self._port, self._yes, self._confirm = port, yes, confirm
        self._window, self._reward = Window(interface.window), MeasuredReward(interface)
        self._connection: Connection | None = None
        self._ready = False  # reset, and the episode not yet over
        self._last_tick: int | None = None  # of the episode, once the drive is on
        self._opened = ExitStack()
        weakref.finalize(self, self._opened.close)  # also when the program ends without `close`

    def reset(self, *, seed: int | None = None, options: InfoDict | None = None) -> tuple[Array, InfoDict]:
        super().reset(seed=seed)
        with self._closed_on_error():
            if self._connection is None:
                self._connection = self._opened.enter_context(connect(self._port, self.rig))
                get_permission(self._connection, self._confirm, self._yes)
                prepare(self._connection, lambda _: None)
            self._connection.disarm()
            self._connection.catch_up()
            if self.interface.task == "balance":
                wait_for_lift(self._connection)
        self._window.start(self._connection.sample)
        self._ready, self._last_tick = True, None
        return self._window.obs[0].copy(), {}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, InfoDict]:
        if not self._ready or (connection := self._connection) is None:
            raise gymnasium.error.ResetNeeded("Call reset before step, and after an episode's end.")
        with self._closed_on_error():
            wanted = float(self.interface.commands(action, 1)[0])
            if self._last_tick is None:
                connection.catch_up()
                connection.arm()
                self._supervisor = HardwareSupervisor(connection)
                self._window.start(connection.sample)
                self._last_tick = connection.sample.tick + self.interface.ticks
            # A dead sensor can look like a perfect balance, so an upright pole gets the nudges that test for one.
            before, nudger = connection.sample, self._supervisor.nudger
            sent = nudger.alter(wanted) if abs(lean(self._model, before)) < UPRIGHT_RAD else wanted
            sample = connection.step(sent)
            for seen in (*connection.skipped, sample):
                self._window.see(seen)
                self._supervisor.add(seen)
            reward, terminated = self._reward(self._window.obs[0], wanted)
            truncated = sample.tick >= self._last_tick and not terminated
            if terminated or truncated:
                self._ready = False
                connection.stop_and_check()
        missed = sample.missed - before.missed
        info = {"guarded": not missed and abs(sample.command - sent) > GUARD_TOLERANCE, "missed": missed}
        return self._window.obs[0].copy(), reward, terminated, truncated, info

    def render(self) -> Any:
        return self.interface.picture(self._window.obs[0]) if self.render_mode else None

    def close(self) -> None:
        self._connection = None
        self._opened.close()

    @contextmanager
    def _closed_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.close()
            raise


class MeasuredReward:
    """The simulated task's reward and termination, from a window of measurements."""

    def __init__(self, interface: EnvInterface) -> None:
        rig = interface.rig
        self._model = rig.model()
        starts = starts_from(np.array(rig.model())[:, None])
        self._task = PendulumTask(rig, interface.task, 1, starts, window=interface.window)
        self._fields = dict(zip(kernels.FIELDS, self._task.blocks.reshape(-1, kernels.LANES), strict=False))
        # The speeds come from a parabola through the newer half of the window: its derivative at the newest tick.
        ticks = np.arange(1 - max(interface.window // 2, PARABOLA_TERMS), 1)
        _, linear_term, _ = np.linalg.pinv(np.vander(ticks, PARABOLA_TERMS))
        self._derivative = linear_term * rig.rate_hz
        hanging = np.full((interface.window, ROW), (0, math.pi, 0))
        self(hanging, 0.0)  # compiles the kernel before anything moves

    def __call__(self, obs: Array, wanted: float) -> tuple[float, bool]:
        constants = self._task.constants
        obs = obs.copy()
        obs[:, ANGLE_COLUMN] = corrected_angle(self._model, obs[:, ANGLE_COLUMN], np)
        position, angle, command = obs[-1].tolist()
        speed, spin, _ = (self._derivative @ obs[-len(self._derivative) :]).tolist()
        values = {"position": position, "speed": speed, "angle": angle, "spin": spin, "command": command}
        values["change"] = abs(command - obs[-2, COMMAND_COLUMN])
        outlook = outlook_of(constants.limits, PlantState(position, speed, angle, spin, command))
        values["excess"] = abs(guard(constants.tight_limits, outlook, wanted) - wanted)
        for name, value in values.items():
            self._fields[name][0] = value
        kernels.score_step(self._task.blocks[0], constants)
        return float(self._fields["reward"][0]), bool(self._fields["terminated"][0])
