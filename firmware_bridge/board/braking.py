"""How a board brings a DC drive to rest, with both of its sensors or with one. Ported with `board`."""

import math

from upright.firmware_bridge.board.motion import Motion
from upright.sim.equations import clip

# These times lie just off a whole number of ticks, so that rounding cannot decide a comparison.
SETTLING_S = 0.6025  # after this, a little drift is put up with
BRAKING_S = 0.8525  # with the watchdog's 100 ms, the drive is off within a second of the last command
CALMING_S = 0.5525  # a heavy pole is damped for this long, less the time that its momentum will take to brake
RETREAT_S = 0.1525  # long enough for a drive that is free to give counts
DAMPING_S = 6.0025  # long enough to take most of the swing out of a pole that is heavy enough to matter
POLE_DAMPING_S = 5.1025  # with the angle known; braking follows, and ends within DAMPING_S

RETURN_PER_S = 5.0  # the speed asked for, for each unit that the rig stands too near an end stop
CENTRING_PER_S = 1.25  # likewise from the centre, while damping; slow against the swing of any pole
CALMING_RETURN_PER_S = 3.0  # and while calming a heavy pole, when there is less time
CALMING_RATE = 2.0  # times ω; a pole that has been pumped turns faster than it swings
SWAYING_PER_S = 1.0  # a pole is heavy if its momentum reaches this many reaches a second
HANGING_RAD = 0.4  # a pole whose swing is smaller than this no longer shakes the drive far
CALM_REACTIONS = 2.1  # the momentum must stay low for this many of the guard's reaction times
DRIFT_REACTIONS = 4  # and is averaged over this many, which shows a drift of less than a count a tick
LEAST_DRIFT = 1 / 24  # of the reach a second; friction stops a drive that is slower than this


class Brake:
    """Stops a DC drive. It takes out the momentum of drive and pole together, as whatever is left coasts on.

    Each `steer` method gives the next command, or None once the drive can go off. `position` is the counted one.
    """

    def __init__(self, motion: Motion) -> None:
        self.seconds = self.calm_s = self.damped_s = 0.0
        self.last_speed, self.drift = motion.speed, motion.momentum
        self.is_swayed = False  # by a heavy pole, which would go on shaking the free drive towards an end stop

    def steer(self, motion: Motion, position: float) -> float | None:
        """With both sensors."""
        config, limits = motion.config, motion.limits
        self.is_swayed |= config.recoil * abs(motion.spin) > SWAYING_PER_S * motion.reach
        if self.is_swayed and abs(motion.momentum) < limits.braking * (CALMING_S - self.seconds):
            # A drive that follows the momentum leaves the pole its swing. One that yields slowly takes the swing out.
            self.seconds += limits.period_s
            self.last_speed = motion.speed
            return self._damp(motion, CALMING_RETURN_PER_S * position + motion.speed_gain, CALMING_RATE)
        return self._approach(motion, motion.momentum, self._return_speed(motion, position) - motion.speed_gain)

    def steer_without_position(self, motion: Motion, position: float, retreat: int) -> float | None:
        """By dead reckoning. It first moves in the direction `retreat`, which frees a drive that met an end stop."""
        wanted = self._return_speed(motion, position + motion.reckoned_distance)
        if self.seconds < RETREAT_S:
            wanted, self.calm_s = retreat * motion.wrong_speed, 0.0
        return self._approach(motion, motion.reckoned_momentum, wanted)

    def is_dragged(self, motion: Motion) -> bool:
        """Whether the pole still drags the drive about, and there is time left to damp it. This needs no angle."""
        period_s = motion.limits.period_s
        self.seconds += period_s
        self.calm_s = self.calm_s + period_s if abs(motion.speed) < motion.wrong_speed / 4 else 0.0
        # Half a swing passes through its fastest.
        return self.calm_s * motion.config.swing_rate <= math.pi and self.seconds <= DAMPING_S

    def pole_swings(self, motion: Motion) -> bool:
        """Whether the pole does not yet hang, and there is time left to damp it before `steer`."""
        swing = abs(motion.from_hanging) + abs(motion.spin) / motion.config.swing_rate
        if not motion.angle_known or swing < HANGING_RAD or self.damped_s > POLE_DAMPING_S:
            return False
        self.damped_s += motion.limits.period_s
        self.calm_s = 0.0
        return True

    def damping_command(self, motion: Motion, position: float) -> float:
        return self._damp(motion, CENTRING_PER_S * position, 1.0)

    @staticmethod
    def _damp(motion: Motion, lead: float, rate: float) -> float:
        """The command of a damper on the drive's speed plus `lead`. `rate` is its strength, as a multiple of ω."""
        config, limits = motion.config, motion.limits
        damping = min(rate * config.swing_rate / config.drive_gain, 1 / (limits.gain * limits.reaction_s))
        return clip(-(motion.speed + lead) * damping, -1.0, 1.0)

    @staticmethod
    def _return_speed(motion: Motion, position: float) -> float:
        """Once the drive is off, the swinging pole sways it by κ about the centre of mass, which must leave room."""
        recoil = motion.config.recoil
        centre_of_mass = position - motion.position_backlog + recoil * motion.sin
        room = max(motion.limits.position - recoil, 0.0)
        return RETURN_PER_S * (clip(centre_of_mass, -room, room) - centre_of_mass)

    def _approach(self, motion: Motion, momentum: float, wanted: float) -> float | None:
        limits = motion.limits
        self.seconds += limits.period_s
        self.calm_s = self.calm_s + limits.period_s if abs(momentum) < motion.wrong_speed / 2 else 0.0
        # As the drive turns round, the pole holds no momentum either, however roughly its share is known.
        turning = motion.speed * self.last_speed < 0 or abs(motion.speed) < motion.count_speed / 8
        self.last_speed = motion.speed
        self.drift += (momentum - self.drift) * limits.period_s / (DRIFT_REACTIONS * limits.reaction_s)
        calm = self.calm_s > CALM_REACTIONS * limits.reaction_s
        if self.seconds > SETTLING_S:  # a pole that spins fast may never leave it calm, so take any good moment
            settled = calm or abs(momentum) < motion.wrong_speed / 4
        else:
            settled = calm and abs(self.drift) < motion.reach * LEAST_DRIFT
        if (turning and settled) or self.seconds > BRAKING_S:
            return None
        return clip((wanted - momentum) / (limits.gain * limits.hold_s), -1.0, 1.0)
