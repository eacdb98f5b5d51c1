"""Probing and homing: the moves that a board limits or makes by itself."""

from enum import Enum, auto

from upright.firmware_bridge.board.motion import Motion, sign_of
from upright.sim.equations import clip

# Probing. Speeds are in reaches a second, and an impulse is in seconds of full command.
PULSE_S = 0.2525  # the longest pulse: 0.25 s, and a margin so that rounding cannot add or drop a tick at 50 to 200 Hz
FIRST_CAP = 0.125  # of a full command: small, because the drive may be a very strong one
CAP_RISE_PER_S = 2.0  # a weak drive reaches the full command within two pulses
WEAK_SPEED = 0.5  # a drive that stays below this has proved to be weak, so its cap may rise
UNDO_S = 0.5  # the longest time for which braking takes pulses back
LEAST_IMPULSE = 1e-4  # less than this is not worth taking back
SLOW_SPEED = 0.125  # below this, the drive may coast
SPEED_GAIN = 0.5  # if the drive gains this much, taking the pulses back is not braking it

# Homing. Distances are in travels, and the two switches should be almost 2 travels apart.
CLEAR_SPAN = 0.25  # by here, the drive has left the first switch and its bounce behind
SHORTEST_SPAN = 1.5  # a second switch that is nearer than this, or farther than the next, means a wrong rig file
LONGEST_SPAN = 2.2
HOMING_TRAVELS = 13.34  # it fails after the time for this distance: 40 s at the top homing speed. It needs 5 at most.
PROPORTIONAL_HOLDS = 2  # the time constant of its PI speed control, in the guard's holds: half the guard's gain
INTEGRAL_REACTIONS = 8  # the integral time, in reaction times: at least four times that, so it is critically damped


class Probe:
    """Short, capped pulses, for a drive whose direction and strength are unknown."""

    def __init__(self) -> None:
        self.cap = FIRST_CAP
        self.pulse_s = 0.0  # how much of PULSE_S has been used
        self.sign = 0  # of the last pulse
        self.blocked_sign = 0  # the sign that made the drive too fast; the other sign may still brake it
        self.impulse = 0.0  # the sum of the pulses
        self.momentum_at_stop = 0.0  # when braking began

    def limit(self, motion: Motion, wanted: float) -> float:
        """The part of the host's command that may pass in this tick."""
        period, speed = motion.limits.period_s, abs(motion.speed)
        if speed <= motion.reach:  # the top speed is one reach a second
            self.blocked_sign = 0
        elif not self.blocked_sign:
            # After a delay, the last pulse may be the one that brakes. A stepper's impulse shows which one did not.
            self.blocked_sign = sign_of(self.impulse) if motion.config.stepper else self.sign
        sign = sign_of(wanted)
        if sign in (0, self.blocked_sign):  # a pause gives time back
            self.pulse_s = max(self.pulse_s - period, 0.0)
            return 0.0
        if sign != self.sign:
            self.sign, self.pulse_s = sign, 0.0
        if self.pulse_s + period > PULSE_S:
            return 0.0
        self.pulse_s += period
        command = clip(wanted, -self.cap, self.cap)
        self.impulse = clip(self.impulse + command * period, -UNDO_S * self.cap, UNDO_S * self.cap)
        if command != wanted and speed < WEAK_SPEED * motion.reach:
            self.cap = min(self.cap + CAP_RISE_PER_S * period, 1.0)
        return command

    def take_back(self, command: float) -> None:
        """Make `undo` apply half of this command in reverse, for up to UNDO_S."""
        self.cap = abs(command) / 2
        self.impulse = command * UNDO_S / 2

    def undo(self, motion: Motion) -> float | None:
        """Brake a DC drive by taking the pulses back, which works whichever way it is wired.

        Returns None once the drive is slow, or if it speeds up.
        """
        period = motion.limits.period_s
        onward = motion.momentum if self.momentum_at_stop > 0 else -motion.momentum
        speeding_up_at = abs(self.momentum_at_stop) + SPEED_GAIN * motion.reach
        slowing = SLOW_SPEED * motion.reach < onward < speeding_up_at
        if abs(self.impulse) < LEAST_IMPULSE or not slowing:
            return None
        command = clip(-self.impulse / period, -self.cap, self.cap)
        self.impulse += command * period
        return command


class Leg(Enum):
    """The parts of homing, in order."""

    TO_FIRST_SWITCH = auto()
    TO_SECOND_SWITCH = auto()
    TO_CENTRE = auto()
    ARRIVED = auto()


class Homing:
    """Moves slowly in the negative direction to one switch, then to the other, and then to the middle.

    Positions are measured from where it began.
    """

    def __init__(self) -> None:
        self.leg = Leg.TO_FIRST_SWITCH
        self.first_switch = self.centre = 0.0
        self.integral = 0.0  # the integral term of the speed control
        self.seconds = 0.0

    def steer(self, motion: Motion, position: float, at_switch: bool) -> float | None:
        """The next command, or None if the switches are not where the travel puts them."""
        config, limits = motion.config, motion.limits
        span = abs(position - self.first_switch)
        if self.leg == Leg.TO_FIRST_SWITCH and at_switch:
            self.leg = Leg.TO_SECOND_SWITCH
            self.first_switch = position
            self.integral = 0.0
        elif self.leg == Leg.TO_SECOND_SWITCH and at_switch and span > CLEAR_SPAN * config.travel:
            if span < SHORTEST_SPAN * config.travel:
                return None
            self.leg = Leg.TO_CENTRE
            self.centre = (self.first_switch + position) / 2
            self.integral = 0.0
        elif self.leg == Leg.TO_CENTRE and position <= self.centre:
            self.leg = Leg.ARRIVED
        self.seconds += limits.period_s
        if span > LONGEST_SPAN * config.travel or self.seconds * config.homing_speed > HOMING_TRAVELS * config.travel:
            return None

        wanted_speed = config.homing_speed if self.leg == Leg.TO_SECOND_SWITCH else -config.homing_speed
        command_per_speed = 1 / (PROPORTIONAL_HOLDS * limits.gain * limits.hold_s)
        proportional = (wanted_speed - motion.speed - motion.speed_gain) * command_per_speed
        if not config.stepper:  # a DC drive needs a steady command against friction
            change = (
                (wanted_speed - motion.speed)
                * command_per_speed
                * limits.period_s
                / (INTEGRAL_REACTIONS * limits.reaction_s)
            )
            self.integral = clip(self.integral + change, -1.0, 1.0)
        return clip(proportional + self.integral, -1.0, 1.0)
