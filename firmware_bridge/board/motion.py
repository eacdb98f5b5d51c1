"""What a board estimates from its counts: speeds, momentum, and whether they fit the commands."""

import math
from dataclasses import dataclass

from upright.firmware_bridge.faults import Fault
from upright.firmware_bridge.protocol import Config
from upright.sim.equations import clip, wrap
from upright.sim.guard import (
    MOST_STEPS,
    REACTION_TICKS,
    SPEED_SMOOTHING_S,
    Limits,
    Outlook,
    estimate_momentum,
    estimate_speed,
    expected_acceleration,
    look_ahead,
    pending_speed,
    pending_steps,
)
from upright.sim.history import history_rows, recent_sums, remember

# These three are compared with a sum of periods. Each is a little more than a round number, so that at the usual
# rates rounding cannot add or drop a tick.
STALL_S = 0.042  # a position that is still for less than this, past the reaction time, is never a fault
STILL_POLE_S = 0.205  # after a jolt, the angle must move within this time
CATCH_S = 0.0425  # a pole that has given no counts for this long is at rest
VERTICAL_RAD = 0.03  # a lean this small is held by far less than a jolt, even with an error in the zero
HELD_LEAN_RAD = 0.5  # beyond this, a controller lets the pole fall and swings it up again
HELD_LEAN_S = 0.6025  # a lean cannot be held within one count for longer, as the drive must keep speeding up

JOLT_S = 0.1  # a change of speed within this time is sudden
STALL_DIVISOR = 50  # a drive has stalled if it should have moved a fiftieth of the reach, which is more than backlash,
STALL_COUNTS = 8  # and also this many counts, for the sake of a coarse encoder
WRONG_SPEED = 0.5  # in reaches a second: a drive that gains this much against its command runs the wrong way
WRONG_WAY_COUNTS = 4  # but a speed that looks like fewer counts than this may be only rounding
POLE_ERROR = 0.5  # the pole's part of the momentum may be wrong by this share of it
BLIND_MOMENTUM = 1.5  # without the angle, the guard takes the momentum to be this many times the drive's speed
REBOUND = 0.6  # a drive bounces off an end stop with at most this share of its speed
REBOUND_S = 0.2  # the time constant with which that speed is forgotten


def sign_of(value: float) -> int:
    return (value > 0) - (value < 0)


class Flicker:
    """Tells a move from a flicker between two counts, which is all that an encoder with a broken wire gives."""

    def __init__(self) -> None:
        self.offset = 0  # from the count at which the last move ended
        self.neighbour = 0  # the other count, as an offset, once it has been seen

    def is_move(self, counts: int) -> bool:
        """Whether this change brings the sensor to a third count."""
        offset = self.offset + counts
        if abs(offset) > 1 or offset * self.neighbour < 0:
            self.offset = self.neighbour = 0
            return True
        self.offset = offset
        if not self.neighbour:
            self.neighbour = offset
        return False


@dataclass
class DriveEvidence:
    """The evidence that a DC drive does not follow its commands."""

    stalled_s: float = 0.0  # since the position last moved
    overdue_s: float = 0.0  # since the drive should have moved far enough, if its commands acted at once
    expected_speed: float = 0.0  # what the weakest drive would have gained in that time,
    expected_distance: float = 0.0  # and how far it would have gone
    pushing: int = 0  # the sign of the command, or 0 if stiction may hold the drive against it
    pushed_s: float = 0.0  # since that sign last changed
    least_against: float = math.inf  # the least momentum against the command in that time
    most_along: float = 0.0  # the most momentum along it, as a peak that decays


@dataclass
class PoleEvidence:
    """The evidence that the angle sensor is dead."""

    slow_speed: float  # the drive's speed, averaged over JOLT_S
    still_s: float = CATCH_S  # since the angle last moved
    jolted_s: float = 0.0  # since a jolt that should have moved it
    jolt_distance: float = 0.0  # how far the drive has gone beyond its average speed


class Motion:
    """The board's estimates of the motion, and its checks on them. `speed` is the drive's, and `spin` the pole's."""

    def __init__(self, config: Config, limits: Limits) -> None:
        self.config, self.limits = config, limits
        self.reach = min(config.travel, math.pi)  # the size of the rig, which is finite on a slip ring too
        # The speed that a single count looks like.
        self.count_speed = config.position_per_count / max(limits.period_s, SPEED_SMOOTHING_S)
        self.wrong_speed = max(WRONG_SPEED * self.reach, WRONG_WAY_COUNTS * self.count_speed)
        self.stall_distance = max(self.reach / STALL_DIVISOR, STALL_COUNTS * config.position_per_count)
        self.speed = self.spin = self.last_spin = 0.0
        self.position_flicker, self.angle_flicker = Flicker(), Flicker()
        self.moved = self.turned = False  # in the last tick, by more than a flicker
        # No pole stops within a tick from this spin. A reading that does is of a dead sensor, or in a gap.
        counted_spin = WRONG_WAY_COUNTS * config.radians_per_count / limits.period_s
        self.unstoppable_spin = math.inf if config.may_have_gap else max(config.swing_rate, counted_spin)
        self.angle_known = self.stopped_dead = False
        self.from_hanging = 0.0  # the pole's angle, which is θ − π
        self.sin = 0.0  # sinθ
        self.momentum = 0.0  # of drive and pole together, as a speed: only the motor and friction change it
        self.momentum_change = 0.0  # in the last tick
        # The earlier sensor is delayed to match the later one. Its backlog is the movement that is still held back.
        self.early_counts = [0.0] * history_rows(abs(limits.skew_ticks))
        self.position_backlog = self.angle_backlog = 0.0
        self.restart()

    def restart(self) -> None:
        """Forget the evidence of faults, as the drive comes on."""
        self.drive = DriveEvidence()
        self.pole = PoleEvidence(slow_speed=self.speed)
        self.reckoned_momentum = self.momentum
        self.reckoned_speed = self.speed
        self.reckoned_distance = 0.0
        self.pending_steps = [0.0] * history_rows(self.limits.delay_ticks)  # of the last commands, for the guard
        self.pending = (0.0, 0.0)  # their sums
        self.last_speed_gain = 0.0  # what they had yet to add to the speed, a tick ago

    @property
    def speed_gain(self) -> float:
        """What the commands that have yet to show will add to the speed."""
        return pending_speed(self.limits, self.pending[0])

    def outlook(self, position: float, with_pole: bool = True) -> Outlook:
        """For the guard. `position` is the counted one."""
        if with_pole and not self.stopped_dead:
            sin, momentum = self.sin, self.momentum
        else:  # assume the worst of a pole that cannot be seen
            sin, momentum = sign_of(position), BLIND_MOMENTUM * self.speed if self.limits.recoil else self.speed
        return look_ahead(self.limits, position - self.position_backlog, sin, self.speed, momentum, self.pending)

    def note_command(self, command: float) -> None:
        """Remember the command that is applied from this tick on."""
        limits, self.last_speed_gain = self.limits, self.speed_gain
        steps = pending_steps(limits, self.speed + self.last_speed_gain, command)
        remember(self.pending_steps, 0, 1, len(self.pending_steps), steps)
        self.pending = recent_sums(self.pending_steps, 0, 1, limits.delay_ticks)

    def place_pole(self, counts_from_hanging: int) -> None:
        """Say where the pole is. Until then, its part of the momentum is left out."""
        self.angle_known = True
        self.from_hanging = wrap(counts_from_hanging * self.config.radians_per_count)
        self.sin = -math.sin(self.from_hanging - self.angle_backlog)

    def update(self, moved: int, turned: int) -> None:
        """Take in the counts by which the position and the angle changed in a tick."""
        config, limits = self.config, self.limits
        self.moved = self.position_flicker.is_move(moved)
        self.turned = self.angle_flicker.is_move(turned)
        distance = moved * config.position_per_count
        turn = turned * config.radians_per_count
        if limits.skew_ticks > 0:
            distance += self.position_backlog
            self.position_backlog = self._hold_back(moved) * config.position_per_count
            distance -= self.position_backlog
        elif limits.skew_ticks < 0:
            self.angle_backlog = self._hold_back(turned) * config.radians_per_count
        self.speed = estimate_speed(limits, self.speed, distance)
        self.last_spin = self.spin
        self.spin = estimate_speed(limits, self.spin, turn)
        self.stopped_dead = not self.turned and (self.stopped_dead or abs(self.last_spin) > self.unstoppable_spin)

        self.from_hanging = wrap(self.from_hanging + turn)
        sin = -math.sin(self.from_hanging - self.angle_backlog) if self.angle_known else 0.0
        momentum = estimate_momentum(limits, self.momentum, distance, sin, self.sin)
        self.sin = sin
        self.momentum_change = momentum - self.momentum
        self.momentum = momentum

    def _hold_back(self, counts: int) -> float:
        """Take in the earlier sensor's counts. Returns how many counts the later sensor has yet to match."""
        remember(self.early_counts, 0, 1, len(self.early_counts), clip(counts, -MOST_STEPS, MOST_STEPS))
        return recent_sums(self.early_counts, 0, 1, abs(self.limits.skew_ticks))[0]

    def reckon(self, command: float) -> None:
        """Follow a DC drive by dead reckoning, from the last counts and the commands since, in case no more come."""
        config, period = self.config, self.limits.period_s
        if self.moved:  # the encoder may have died within this tick, so start from the one before
            self.reckoned_momentum = self.momentum - self.momentum_change + self.last_speed_gain
            self.reckoned_speed, self.reckoned_distance = self.speed, 0.0
        impulse = expected_acceleration(self.limits, self.reckoned_speed, command) * period
        impulse -= clip(self.reckoned_speed + impulse, -config.friction * period, config.friction * period)
        self.reckoned_momentum += impulse
        if not self.moved:  # with no counts, the measured momentum is the pole's part alone
            self.reckoned_speed = self.speed + self.reckoned_momentum - self.momentum
            self.reckoned_distance += self.reckoned_speed * period

    def check_drive(self, command: float) -> Fault:
        """Did a DC drive follow `command`, which it had for the last tick?"""
        drive, stiction = self.drive, self.config.stiction
        excess = command - clip(command, -stiction, stiction)
        if (pushing := sign_of(excess)) != drive.pushing:
            drive.pushing = pushing
            drive.least_against = math.inf
            drive.pushed_s = drive.expected_speed = drive.most_along = 0.0
        if self._has_stalled(excess):
            return Fault.NO_COUNTS
        return Fault.WRONG_WAY if self._runs_wrong_way() else Fault.NONE

    def check_pole(self, counts_from_hanging: int) -> Fault:
        """Did the pole respond to the drive's jolts? A jolt that stops it, as in a clean catch, is no evidence."""
        pole, config, period = self.pole, self.config, self.limits.period_s
        pole.still_s = 0.0 if self.turned else pole.still_s + period
        if pole.still_s < CATCH_S:
            pole.jolted_s = pole.jolt_distance = 0.0
            pole.slow_speed = self.speed
        else:
            pole.slow_speed += (self.speed - pole.slow_speed) * (period / JOLT_S)
            jolt = self.speed - pole.slow_speed
            pole.jolt_distance += jolt * period
            is_jolt = abs(jolt) > config.jolt and abs(pole.jolt_distance) > config.jolt_distance
            holding = is_jolt and pole.still_s < HELD_LEAN_S and self._holds_lean(jolt, counts_from_hanging)
            if pole.jolted_s or (is_jolt and not holding):
                pole.jolted_s += period
            if pole.jolted_s > STILL_POLE_S:
                return Fault.DEAD_ANGLE_SENSOR
        return Fault.POLE_TOO_FAST if abs(self.spin) > config.spin_limit else Fault.NONE

    def _holds_lean(self, jolt: float, counts_from_hanging: int) -> bool:
        """Whether the drive speeds up towards the side to which the pole leans, which can hold the pole still."""
        lean = wrap(counts_from_hanging * self.config.radians_per_count + math.pi)
        return VERTICAL_RAD < (lean if jolt > 0 else -lean) < HELD_LEAN_RAD

    def _has_stalled(self, excess: float) -> bool:
        """Add up how far the weakest drive would have gone, under the part of the command that is beyond stiction."""
        drive, limits = self.drive, self.limits
        if self.moved:
            drive.stalled_s = drive.overdue_s = drive.expected_speed = drive.expected_distance = 0.0
            return False
        drive.stalled_s += limits.period_s
        unexplained = excess * limits.braking * limits.period_s - self.momentum_change  # the pole may take the push
        drive.expected_speed = max(drive.expected_speed + drive.pushing * unexplained, 0.0)
        drive.expected_distance += drive.pushing * drive.expected_speed * limits.period_s
        if abs(drive.expected_distance) <= self.stall_distance:
            return False
        drive.overdue_s += limits.period_s
        dead_time_s = limits.reaction_s - REACTION_TICKS * max(limits.period_s, limits.smoothing_s)
        return drive.overdue_s > dead_time_s and drive.stalled_s > STALL_S + limits.reaction_s

    def _runs_wrong_way(self) -> bool:
        """Whether the momentum has grown against a steady command, by more than errors and a rebound explain."""
        drive, limits = self.drive, self.limits
        drive.pushed_s += limits.period_s
        if not drive.pushing:
            return False
        along = drive.pushing * self.momentum
        drive.most_along = max(along, drive.most_along * (1 - limits.period_s / REBOUND_S))
        if drive.pushed_s <= limits.reaction_s:  # the command before may still be acting
            return False
        against = max(-along, 0.0)
        drive.least_against = min(drive.least_against, against)
        excess_speed = against - drive.least_against - self.wrong_speed
        # The pole's part of the momentum is known only roughly, and not at all from a sensor that has just died.
        pole_error = POLE_ERROR * self.config.recoil * max(abs(self.spin), abs(self.last_spin))
        # A flexing base rings in the arm's speed, which counts for more in the momentum while the pole stands out.
        ringing = self.wrong_speed * limits.swing_inertia
        return self.moved and self.turned and excess_speed > pole_error + ringing + REBOUND * drive.most_along
