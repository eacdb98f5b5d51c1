"""The control loop. It runs unchanged on a serial port, on a vendor's hardware and in lock-step."""

import math
from collections.abc import Callable

import numpy as np

from upright.files.errors import BadInput, Failed
from upright.runtime.connection import Connection, Sample
from upright.runtime.policy_file import PolicyFile
from upright.runtime.supervision.nudge import Nudger
from upright.sim.tick import POSITION_COLUMN, ROW, push_window, start_window

ROUNDING = 1e-3  # the mean of the action levels can exceed 1 by a rounding error, which is far less than this


class BadAction(Failed):
    """The policy's output is NaN, or is outside [-1, 1]."""


class Window:
    """The most recent ticks, as a policy file's `obs` with a batch size of 1. The array is changed in place."""

    def __init__(self, rows: int) -> None:
        self.obs = np.zeros((1, rows, ROW), np.float32)
        self.trim_rad = 0.0  # added to each angle
        self.reference = 0.0  # subtracted from each position
        self._flat = self.obs.reshape(-1).data  # a memoryview is quicker to index
        self.start(Sample(0.0, 0.0, math.pi, 0.0, 0, math.nan, 0, ""))

    def start(self, sample: Sample) -> None:
        start_window(self._flat, sample.position - self.reference, sample.angle + self.trim_rad, sample.command)
        self._last = sample

    def see(self, sample: Sample) -> None:
        """Add a tick. Any lost ticks before it are filled in by linear interpolation."""
        last, self._last = self._last, sample
        if (ticks := sample.tick - last.tick) > 1:
            for lost in range(max(ticks - self.obs.shape[1], 1), ticks):
                position = last.position + (sample.position - last.position) * lost / ticks
                angle = last.angle + (sample.angle - last.angle) * lost / ticks
                # A lost tick got no new command, so the rig has held the same one since then.
                push_window(self._flat, position - self.reference, angle + self.trim_rad, sample.command)
        push_window(self._flat, sample.position - self.reference, sample.angle + self.trim_rad, sample.command)

    def move_reference(self, distance: float) -> None:
        """The rows that are already there move too, or else the policy would take the change for a speed."""
        if distance:
            self.reference += distance
            self.obs[0, :, POSITION_COLUMN] -= distance


class Controller(Window):
    """A policy and its window. onnxruntime reads and writes fixed buffers, so a tick allocates no array."""

    def __init__(self, policy: PolicyFile) -> None:
        super().__init__(policy.window)
        self._name, action = policy.name, np.zeros(1, np.float32)
        self._action = action.data
        self._binding = policy.session.io_binding()
        self._binding.bind_input("obs", "cpu", 0, np.float32, self.obs.shape, self.obs.ctypes.data)
        self._binding.bind_output("action", "cpu", 0, np.float32, action.shape, action.ctypes.data)
        self._run = policy.session.run_with_iobinding
        try:
            self.decide()  # a warm-up, because the first inference is slow
        except BadAction as error:
            raise BadInput(str(error)) from None

    def decide(self) -> float:
        """The policy's command for the window as it is now."""
        self._run(self._binding)
        command = self._action[0]
        if -1.0 <= command <= 1.0:
            return command
        if abs(command) < 1 + ROUNDING:
            return math.copysign(1.0, command)
        raise BadAction(f"{self._name} gave {command:g}, which is not a command in [-1, 1]: train or export it again.")


def control(connection: Connection, controller: Controller, nudger: Nudger, keep_going: Callable[[], bool]) -> None:
    """Answer each tick with the policy's command. The caller arms and disarms the rig."""
    # Running the policy once just before each tick keeps its code in the processor's caches.
    warm_up = controller.decide if connection.real_time else None
    controller.start(connection.sample)
    while keep_going():
        sample = connection.step(nudger.alter(controller.decide()), warm_up)
        for earlier in connection.skipped:
            controller.see(earlier)
        controller.see(sample)
