"""Telling a bad sample from a real event: pulses on a limit switch, and wild readings."""

import math

from upright.firmware_bridge.protocol import signed

DEBOUNCE_US = 2000  # a shorter pulse on a limit switch is noise

WIDEST_GATE_RAD = math.radians(30)  # well short of the 50 degrees by which an AS5600 is known to jump
NARROWEST_GATE_RAD = math.radians(5)  # at a high rate, a sensor's noise matters more than a knock
MOST_ERRORS = 8  # with one wild reading in 20, chance reaches this about once in half a year at 1000 Hz
CONFIRMING_READINGS = 3  # readings in a line that prove a knock; two wild ones can agree by chance
NOISE_COUNTS = 3  # how far rounding alone can put a reading from its prediction
BLANK_GATE_DIVISOR = 6  # a reading of all zeros or all ones gets at most a sixth of the gate
RETURN_GATE_DIVISOR = 3  # a reading that returns to the old track must come within a third of the gate


class LimitSwitch:
    """Debounces a switch: it is `pressed` or released once its pin has kept that level for `DEBOUNCE_US`."""

    def __init__(self) -> None:
        self.level = self.pressed = False
        self.changed_us = self.pulses = 0

    def watch(self, level: bool, clock_us: int) -> None:
        if level != self.level:
            self.level, self.changed_us = level, clock_us
            if not level and not self.pressed:  # the pin went back before the press counted
                self.pulses += 1
        elif level != self.pressed and (clock_us - self.changed_us) & 0xFFFFFFFF >= DEBOUNCE_US:
            self.pressed, self.pulses = level, 0  # those pulses were the bounce of a real press

    def take_pulses(self) -> int:
        """The pulses since the last call. They wait while the pin is active, as they may still prove to be bounce."""
        if self.level:
            return 0
        pulses, self.pulses = self.pulses, 0
        return pulses


def angle_gate_rad(spin_limit: float, period_s: float) -> float:
    """How far from its prediction a hard knock can put the pole in one tick."""
    return min(spin_limit * period_s + NARROWEST_GATE_RAD, WIDEST_GATE_RAD)


class ReadingFilter:
    """An outlier filter for a sensor that is read once a tick, and whose readings wrap at `bits`.

    A reading within `gate` of the prediction at constant speed passes unchanged and at once. Any other is withheld,
    and the prediction stands in for it. All quantities are integers, in the units of the readings.
    """

    def __init__(self, bits: int, gate: int = 0, noise: int = NOISE_COUNTS) -> None:
        self.bits, self.gate, self.noise = bits, gate, noise
        self.estimate, self.may_have_gap = 0, False
        self.restart()

    def restart(self) -> None:
        """Forget the motion, and take the next reading as it is."""
        self.speed = 0  # the change in one tick
        self.accepted = 0  # readings since the start, counted up to CONFIRMING_READINGS
        self.last_error = self.usual_error = 0  # of accepted readings: the last one, and a peak that decays
        self.withheld = 0  # readings in a row that were not accepted
        self.in_line = 0  # how many of the last of those lie on a straight line
        self.offset = self.drift = 0  # that line: its distance from the prediction, and how that changes in a tick
        self.error_count = 0  # rises by 1 for a withheld reading, and falls by 1 for an accepted one
        self.lost = False  # it has reached MOST_ERRORS
        self.wild = 0  # the readings that the last update found to have been wild

    def update(self, reading: int | None) -> int:
        """Take a tick's reading, or None if it failed. Returns how far the estimate has moved."""
        self.wild = 0
        if reading is None:
            step = self._withhold()
        elif self.lost or not self.accepted:
            self.restart()
            step, self.accepted = signed(reading - self.estimate, self.bits), 1
        else:
            step = self._classify(reading)
        self.estimate = signed(self.estimate + step, self.bits)
        return step

    def _classify(self, reading: int) -> int:
        """Accept or withhold a reading. Like each method below, this returns how far the estimate moves."""
        error = signed(reading - self.estimate - self.speed, self.bits)
        # A failed transfer gives all zeros or all ones, which can lie near the truth. So these must fit closely.
        blank = signed(reading, self.bits) in (0, -1)
        gate = self.noise + min(2 * self.usual_error, self.gate // BLANK_GATE_DIVISOR) if blank else self.gate
        if abs(error) <= gate or (blank and self.may_have_gap and self._runs_into_gap(reading, gate)):
            if not blank:
                self.usual_error = max(abs(error), self.usual_error * 7 // 8)  # it loses an eighth in each tick
            # After a gap, this is the change of speed if the acceleration was constant.
            return self._accept(error, int(2 * error / (self.withheld + 2)), self.withheld)
        if blank and self.accepted == CONFIRMING_READINGS:
            return self._withhold()
        tolerance = self.gate // RETURN_GATE_DIVISOR
        if not self.withheld and abs(error + 2 * self.last_error) <= tolerance < abs(self.last_error):
            return self._accept(error, -self.last_error, 1)  # back on the old track: the last one was wild
        return self._follow_line(error)

    def _runs_into_gap(self, reading: int, margin: int) -> bool:
        """Whether this tick's move passes the blank reading, at which a potentiometer stays while in its gap."""
        ahead = signed(reading - self.estimate, self.bits)
        return not self.withheld and min(self.speed, 0) - margin <= ahead <= max(self.speed, 0) + margin

    def _follow_line(self, error: int) -> int:
        """After a knock the readings leave the prediction at a steady rate. Wild ones jump away, and do not."""
        drift = signed(error - self.offset, self.bits)
        straight = self.in_line < 2 or abs(drift - self.drift) <= self.gate // 2
        in_line = self.in_line + 1 if straight else 2
        self.offset, self.drift = error, drift
        if in_line >= CONFIRMING_READINGS:
            # A knock during the gap gives an error between 0 and twice `middle`, depending on when it came.
            middle = int(drift * (self.withheld + 1) / 2)
            beyond = signed(error - middle, self.bits)
            just_started = self.accepted < CONFIRMING_READINGS  # so the first readings may have been the wild ones
            if abs(beyond) <= abs(middle) + self.gate or just_started:
                return self._accept(middle + beyond, drift, self.withheld + 1 - in_line)
        return self._withhold(in_line)

    def _accept(self, error: int, speed_change: int, wild: int) -> int:
        """Use the reading. `wild` is how many of the readings before it have now proved to be wild."""
        step = self.speed + error
        self.speed = signed(self.speed + speed_change, self.bits)
        self.last_error = error if speed_change == error else 0
        self.accepted, self.wild = min(self.accepted + 1, CONFIRMING_READINGS), wild
        self.withheld = self.in_line = 0
        self.error_count = max(self.error_count - 1, 0)
        return step

    def _withhold(self, in_line: int = 0) -> int:
        """Use the prediction in place of the reading."""
        if not self.lost:
            self.withheld, self.in_line = self.withheld + 1, in_line
            self.error_count += 1
            if self.error_count == MOST_ERRORS:
                self.lost, self.speed, self.wild = True, 0, self.withheld
        return self.speed
