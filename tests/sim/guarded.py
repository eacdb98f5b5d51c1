"""The guard as a board runs it, for tests that drive a plant by themselves."""

import math

from upright.firmware_bridge.board.motion import Motion
from upright.firmware_bridge.config import make_config, make_info
from upright.firmware_bridge.protocol import SIMULATED
from upright.sim.guard import guard
from upright.sim.tick import count


class Guarded:
    """Give `tick` each tick's readings, in the signs of the equations. It starts with these, at rest."""

    def __init__(self, rig, position=0.0, angle=math.pi):
        self.rig, self.limits = rig, rig.limits()
        self.motion = Motion(make_config(make_info(rig, SIMULATED), rig), self.limits)
        self.counts = self.count(position, angle)
        self.motion.place_pole(self.counts[1] - rig.angle_counts_per_turn / 2)

    def count(self, position, angle):
        return count(position, self.rig.position_counts_per_unit), count(angle, self.rig.angle_counts_per_rad)

    def tick(self, position, angle, wanted):
        """The counted position and angle, and the command that is applied."""
        last, self.counts = self.counts, self.count(position, angle)
        self.motion.update(self.counts[0] - last[0], self.counts[1] - last[1])
        position = self.counts[0] / self.rig.position_counts_per_unit
        command = guard(self.limits, self.motion.outlook(position), wanted)
        self.motion.note_command(command)
        return position, self.counts[1] / self.rig.angle_counts_per_rad, command
