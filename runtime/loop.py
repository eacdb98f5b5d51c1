"""The control loop. It runs unchanged on a serial port, on a vendor's hardware and in lock-step."""

import math
from collections.abc import Callable

import numpy as np

from upright.runtime.connection import Connection, Sample
from upright.runtime.policy_file import PolicyFile
from upright.sim.errors import Failed
from upright.sim.tick import ROW, push_window, start_window


class BadAction(Failed):
    """The policy gave something that is not a command."""


def control(connection: Connection, controller: "Controller", keep_going: Callable[[], bool]) -> None:
    """Answer each tick with the policy's command. Arming and disarming are the caller's."""
    command = controller.start(connection.sample)
    while keep_going():
        sample = connection.step(command)
        for earlier in connection.skipped:
            controller.see(earlier)
        controller.see(sample)
        command = controller.decide()


class Controller:
    """A policy with its window. onnxruntime reads and writes fixed buffers, so a tick allocates no array."""

    def __init__(self, policy: PolicyFile) -> None:
        self.trim_rad = 0.0  # added to each angle
        self._name = policy.name
        self._arrays = obs, action = np.zeros((1, policy.window, ROW), np.float32), np.zeros(1, np.float32)
        self._window, self._action = obs.reshape(-1).data, action.data  # a memoryview is quicker to index
        self._binding = policy.session.io_binding()
        self._binding.bind_input("obs", "cpu", 0, np.float32, obs.shape, obs.ctypes.data)
        self._binding.bind_output("action", "cpu", 0, np.float32, action.shape, action.ctypes.data)
        self._run = policy.session.run_with_iobinding
        self._last = Sample(0.0, 0.0, math.pi, 0.0, 0, math.nan, 0, "")
        self.start(self._last)  # the first run is slow, and a policy that is no good fails before anything moves

    def start(self, sample: Sample) -> float:
        start_window(self._window, sample.position, sample.angle + self.trim_rad, sample.command)
        self._last = sample
        return self.decide()

    def see(self, sample: Sample) -> None:
        """Add a tick to the window, after a straight line through any that were lost."""
        last, self._last = self._last, sample
        if (ticks := sample.tick - last.tick) > 1:
            for lost in range(max(ticks - len(self._window) // ROW, 1), ticks):
                position = last.position + (sample.position - last.position) * lost / ticks
                angle = last.angle + (sample.angle - last.angle) * lost / ticks
                # A lost tick got no answer, so the rig has held its command since.
                push_window(self._window, position, angle + self.trim_rad, sample.command)
        push_window(self._window, sample.position, sample.angle + self.trim_rad, sample.command)

    def decide(self) -> float:
        self._run(self._binding)
        command = self._action[0]
        if -1.0 <= command <= 1.0:
            return command
        if abs(command) < 1.001:  # a mean of levels can round to just past the last
            return math.copysign(1.0, command)
        raise BadAction(f"{self._name} gave {command:g}, which is not a command in [-1, 1]: train or export it again.")
