"""What the sensors of a flawed rig read: bent, noisy, and blind in a potentiometer's gap."""

import math
import random

from benchmarks.wide.flaws import WideFlaws

ABSOLUTE_COUNTS = 4096  # a turn, as the board gets them; a 10-bit reading is shifted left by two bits
COUNT_RAD = math.tau / ABSOLUTE_COUNTS
TRACK_RAD = math.radians(345)  # a potentiometer's electrical angle
HALF_GAP_RAD = (math.tau - TRACK_RAD) / 2


class AngleSensor:
    """Turns the pole's angle into the angle that a board would work out from the readings. Both are unwrapped."""

    def __init__(self, flaws: WideFlaws, rng: random.Random) -> None:
        self._flaws, self._rng = flaws, rng
        # What an absolute sensor sends while the pole hangs.
        if flaws.potentiometer_bits:
            self.hanging_counts = self._potentiometer_counts(math.pi, noise=0.0)
        else:
            self.hanging_counts = round(-flaws.mounting_rad / COUNT_RAD)

    def read(self, angle: float) -> float:
        flaws = self._flaws
        noise = self._rng.gauss(0, flaws.noise_counts)
        if flaws.potentiometer_bits:
            return math.pi + (self._potentiometer_counts(angle, noise) - self.hanging_counts) * COUNT_RAD
        once = flaws.once_rad * math.sin(angle + flaws.once_phase)
        twice = flaws.twice_rad * math.sin(2 * angle + flaws.twice_phase)
        return angle + once + twice + noise * COUNT_RAD

    def _potentiometer_counts(self, angle: float, noise: float) -> int:
        """The track spans the converter's whole range. In the gap, a resistor pulls the wiper down to zero."""
        levels = 2 ** int(self._flaws.potentiometer_bits)
        turns, along_track = divmod(angle - math.pi - self._flaws.mounting_rad - HALF_GAP_RAD, math.tau)
        if along_track < TRACK_RAD:
            level = along_track / TRACK_RAD * levels
        else:
            level, turns = 0.0, turns + 1
        reading = min(max(math.floor(level + noise), 0), levels - 1)
        return int(turns) * ABSOLUTE_COUNTS + reading * (ABSOLUTE_COUNTS // levels)
