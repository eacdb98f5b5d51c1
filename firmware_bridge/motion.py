"""What a board makes of its counts: speeds, and whether they fit the commands. Part of `board`, and ported with it."""

import math

from upright.firmware_bridge.faults import Fault
from upright.firmware_bridge.protocol import Config
from upright.sim.equations import clip, wrap
from upright.sim.guard import SPEED_SMOOTHING_S, Limits, estimate_speed

STALL_S = 0.042  # the shortest silence of the position that counts as a fault
STILL_POLE_S = 0.205  # likewise of the angle, after a jolt
JOLT_S = 0.1  # a change of speed within this time is sudden


class Motion:
    def __init__(self, config: Config, limits: Limits) -> None:
        self.config, self.limits = config, limits
        self.reach = min(config.travel, math.pi)  # the rig's size, on a slip ring too
        self.count_speed = config.position_per_count / max(limits.period_s, SPEED_SMOOTHING_S)  # as one count looks
        self.wrong_speed = max(self.reach / 2, 4 * self.count_speed)
        self.stall_distance = max(self.reach / 50, 8 * config.position_per_count)
        self.speed = self.spin = 0.0
        self.placed, self.swing, self.sin = False, 0.0, 0.0  # the angle from hanging, and sinθ
        self.momentum = 0.0  # of drive and pole together, as a speed: only the motor and friction change it
        self.gained = 0.0  # by the momentum, in the last tick
        self.restart()

    def restart(self) -> None:
        """Forget the evidence of faults, as the drive comes on."""
        self.stalled_s = self.owed_speed = self.owed_distance = 0.0
        self.pushing, self.pushed_s, self.least_against = 0, 0.0, math.inf
        self.jolted_s, self.slow_speed = 0.0, self.speed

    def place_pole(self, counts_from_hanging: int) -> None:
        """Until this is known, the pole's momentum is left out."""
        self.placed, self.swing = True, wrap(counts_from_hanging * self.config.radians_per_count)
        self.sin = -math.sin(self.swing)

    def update(self, moved: int, turned: int) -> None:
        """Take in a tick's counts."""
        config, limits = self.config, self.limits
        distance = moved * config.position_per_count
        self.speed = estimate_speed(limits, self.speed, distance)
        self.spin = estimate_speed(limits, self.spin, turned * config.radians_per_count)
        self.swing = wrap(self.swing + turned * config.radians_per_count)
        sin = -math.sin(self.swing) if self.placed else 0.0  # three digits would do
        carried = distance * (1 + config.swing_inertia * sin * sin) + config.recoil * (sin - self.sin)
        momentum = estimate_speed(limits, self.momentum, carried)
        self.gained, self.momentum, self.sin = momentum - self.momentum, momentum, sin

    def check_drive(self, moved: int, command: float) -> Fault:
        """Did a DC drive follow `command`, which it had for the last tick?"""
        period, stiction = self.limits.period_s, self.config.stiction
        excess = command - clip(command, -stiction, stiction)
        pushing = (excess > 0) - (excess < 0)
        if pushing != self.pushing:
            self.pushing, self.pushed_s, self.least_against, self.owed_speed = pushing, 0.0, math.inf, 0.0

        if moved:
            self.stalled_s = self.owed_speed = self.owed_distance = 0.0
        else:  # add up how far the weakest drive would have gone, unless the pole took the push
            self.stalled_s += period
            self.owed_speed = max(
                self.owed_speed + pushing * (excess * self.limits.braking * period - self.gained), 0.0
            )
            self.owed_distance += pushing * self.owed_speed * period
            if abs(self.owed_distance) > self.stall_distance and self.stalled_s > STALL_S + self.limits.reaction_s:
                return Fault.NO_COUNTS

        self.pushed_s += period
        if pushing and self.pushed_s > self.limits.reaction_s:  # by now the command before has stopped acting
            against = max(-pushing * self.momentum, 0.0)
            self.least_against = min(self.least_against, against)
            doubt = 0.5 * self.config.recoil * abs(self.spin)  # the pole's share is known only roughly
            if against - self.least_against > self.wrong_speed + doubt:
                return Fault.WRONG_WAY
        return Fault.NONE

    def check_pole(self, turned: int) -> Fault:
        period = self.limits.period_s
        self.slow_speed += (self.speed - self.slow_speed) * (period / JOLT_S)
        if turned:  # only a change of speed since the pole last moved is evidence
            self.jolted_s, self.slow_speed = 0.0, self.speed
        elif self.jolted_s or abs(self.speed - self.slow_speed) > self.config.jolt:
            self.jolted_s += period
            if self.jolted_s > STILL_POLE_S:
                return Fault.DEAD_ANGLE_SENSOR
        return Fault.POLE_TOO_FAST if abs(self.spin) > self.config.spin_limit else Fault.NONE
