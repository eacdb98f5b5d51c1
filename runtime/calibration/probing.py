"""The first moves on a rig of unknown strength and wiring: pulses that grow until it responds.

Each push is followed at once by an equal and opposite one, which stops the drive whichever way it is wired.
"""

import math
import statistics
from dataclasses import replace

import numpy as np

from upright.files.errors import Failed
from upright.files.log.schema import log_of_ticks
from upright.firmware_bridge.board.moves import PULSE_S
from upright.firmware_bridge.protocol import POSITION_ZEROED
from upright.identify.rough.calibration_fit import (
    CERTAIN,
    DRIVE_NOT_FOLLOWING,
    POLE_NOT_FOLLOWING,
    PoleResponse,
    pole_response,
    timing_keys,
)
from upright.identify.rough.delays import estimate_dead_time
from upright.identify.rough.regression import estimate_drive
from upright.runtime.calibration.excitation import DELAY_TICKS
from upright.runtime.connection import Connection, Sample
from upright.sim.equations import clip
from upright.sim.rig import MAX_DELAY_S, Dynamics, Rig

PUSH_S = 0.12  # a push and its return must fit within the board's cap on one pulse
SHORTEST_PUSH_S = 0.04
FIRST_LEVEL = 0.02  # of a full command: harmless even on a very strong drive
MOST_FIRST_LEVEL = 0.5  # when the first level comes from a model, which may be of another rig
GROWTH = 1.3  # from one level to the next, so a full command takes 15 pulses
RESTS_S = (0.15, 0.35)  # after a pulse; they are uneven, so that poles of any length respond
PUSH_SHARES = (0.6, 1.0)  # of a push's length, for those two; uneven, so that no delay imitates a reversed motor
MOST_ROUNDS = 8  # of two pulses, until the directions are certain
LONGEST_PUSH_STRIDES = 1.5  # while the directions are uncertain pushes grow harder, and beyond this also shorter
CLEARER = 0.85  # the right direction must leave less than this share of what the wrong one leaves unexplained
CONFIRMING_PUSHES = 5  # unless the fit is far better and not late, most of this many pushes must agree with it
LEAST_DAMPING = -8.0  # 1/s; cogging and noise can make it seem negative, but not by more
LATE_DOUBT_PER_S = 3.0  # less still with a long dead time, which is how a reversed motor is imitated
GAIN_MARGIN = 1.2  # feedback stays stable if a drive is weaker than assumed, but not if it is stronger
SPENT_IMPULSE = 1e-3  # in ticks of full command; a push counts as taken back when less than this is left

# A push is strong enough when it moves the rig by a stride, or when it clearly swings the pole.
STRIDE = 0.025  # of the travel
FEWEST_STRIDE_COUNTS = 8  # so that a coarse encoder can still measure a stride
SHAKE_RAD = 0.3  # added to the pole's swing, from side to side
BREAKAWAY_COUNTS = 3  # a smaller movement may be an encoder's flicker
BREAKAWAY_STRIDES = 0.2  # or only the give of a belt, or of a motor that cogging holds
DEAD_BAND_SHARE = 0.45  # of the breakaway command; the pulses cannot tell the dead band from the friction

# A dead band that is wider one way makes the rig creep, and pulses can shake it loose so that it rolls downhill.
DRIFT_STRIDES = 2.0  # a rig that is this far from where it started is drifting
# Its pulses then get an offset, as a share of their level: its distance, this long ahead, over this many strides.
DRIFT_LEAD_S, RETURN_STRIDES, MOST_OFFSET = 0.45, 18.0, 0.4
FARTHEST_DRIFT = 0.3  # of the travel, at which the pulses end

# Before the first pulse.
FARTHEST_START = 2 / 3  # of the travel
SLOWEST_SWING_S = 2.1  # the period of a rod of 1.6 m
STILL_RAD = 0.01  # a pole that moves by less in a fifth of its period is not watched for a whole one
PATIENCE_S = 30.0  # for the rig to stand still


class DirectionFinder:
    """Gives the pulses, in the signs that the rig file has so far. The slow regression runs with the drive off."""

    def __init__(self, connection: Connection, rig: Rig) -> None:
        self.connection, self.rig = connection, rig
        self.samples: list[Sample] = []  # all that were taken with the drive on
        self.level = FIRST_LEVEL  # the command of a push
        self.breakaway = 0.0  # the first level that moved the rig
        self._stride = max(STRIDE * rig.usable_travel, FEWEST_STRIDE_COUNTS / rig.position_counts_per_unit)
        self._sign, self._push_s = 1, PUSH_S
        self._cut_off = self._stride  # a push that has moved the rig this far ends at once
        self._accelerations: list[float] = []  # of each push, along its command
        self._starts: list[Sample] = []  # of each push
        if rig.dynamics:
            model = rig.model()
            half_stride_level = self._stride / PUSH_S**2 / model.drive_gain + model.drive_dead_band
            self.level = clip(half_stride_level, FIRST_LEVEL, MOST_FIRST_LEVEL * rig.max_command)

    def perform(self) -> tuple[Rig, Dynamics]:
        """Returns the rig with its directions, to which the connection is now set, and a guess at its dynamics."""
        connection = self.connection
        connection.configure(self.rig)
        swing_before = self._wait_for_quiet()
        has_centre = connection.state.status & POSITION_ZEROED
        if has_centre and abs(connection.sample.position) > FARTHEST_START * self.rig.travel:
            raise Failed("The rig stands too near an end stop for test pulses: push it to the middle, and start again.")
        connection.probe()
        self._grow_pulses(swing_before)
        pair = list(zip(RESTS_S, PUSH_SHARES, strict=True))
        for _ in range(MOST_ROUNDS):
            drift = self._drift()
            moved = max(self._pulse(rest_s, share) for rest_s, share in pair)
            if self._drift() > drift:  # the longer push leads away from the start, so give it the other sign
                pair.reverse()
            connection.disarm()
            response = pole_response(log_of_ticks(self.samples), self.rig)
            if response and (found := self._identify_drive(response)):
                direction, dynamics = found
                return self._set_directions(direction, response.pole.coupling), dynamics
            if self._drift() > FARTHEST_DRIFT * self.rig.usable_travel:
                break
            self._push_harder()  # friction, cogging and noise matter less to harder pushes
            self._cut_off = self._stride * (1 if response else 2)  # a pole that has not responded needs longer moves
            if moved > LONGEST_PUSH_STRIDES * self._cut_off:  # after a delay, a push cannot be cut short by its effect
                self._push_s = max(self._push_s / GROWTH, SHORTEST_PUSH_S)
            if _swing(self.samples) * self.rig.angle_counts_per_rad < 0.5:
                motor = ", and that the motor turns" if self.rig.drive == "stepper" else ""
                raise Failed(f"The pole's angle does not change: check its sensor with `upright monitor`{motor}.")
            connection.probe()
        connection.disarm()
        raise Failed(DRIVE_NOT_FOLLOWING if response else POLE_NOT_FOLLOWING)

    def _push_harder(self) -> None:
        self.level = min(self.level * GROWTH, self.rig.max_command)

    def _drift(self) -> float:
        """The distance from where the first pulse began."""
        return abs(self.connection.sample.position - self._starts[0].position)

    def _wait_for_quiet(self) -> float:
        """Wait until the cart or arm stands still. Returns how far the pole swings by itself, from side to side."""
        rig, connection = self.rig, self.connection
        period_s = math.tau / math.sqrt(rig.dynamics.pole_gravity) if rig.dynamics else SLOWEST_SWING_S
        give_up_s = connection.catch_up().time_s + PATIENCE_S
        while connection.sample.time_s < give_up_s:
            samples = connection.listen(period_s / 5)
            if _swing(samples) > STILL_RAD:
                samples += connection.listen(period_s)
            swing = _swing(samples)
            positions = [sample.position for sample in samples]
            if max(positions) - min(positions) < self._stride / 2 and swing < math.pi:
                return swing
        raise Failed("The rig keeps moving with its drive off: let go of it, level it, and let the pole hang.")

    def _grow_pulses(self, swing_before: float) -> None:
        """Raise the level until a push moves the rig, or the pole, by enough to measure."""
        least = max(BREAKAWAY_COUNTS / self.rig.position_counts_per_unit, BREAKAWAY_STRIDES * self._stride)
        while True:
            moved = self._pulse(RESTS_S[0] if self.breakaway or not self.rig.dynamics else self.rig.delay_s)
            if moved >= least and not self.breakaway:
                self.breakaway = self.level
            shaken = _swing(self.samples) > swing_before + SHAKE_RAD
            if moved >= self._stride or shaken or self.level == self.rig.max_command:
                break
            self._push_harder()
        if not self.breakaway:
            self.connection.disarm()
            most = "a full command" if self.rig.max_command == 1 else "`max_command`"
            raise Failed(
                "The pole shakes but the position does not change: check the position encoder with `upright monitor`."
                if shaken
                else f"Nothing moved, even at {most}: check the motor's supply and wires, and that nothing jams."
            )

    def _pulse(self, rest_s: float, push_share: float = 1.0) -> float:
        """Push, take back the impulse that was really applied, and rest. Returns how far the push moved the rig."""
        self._sign = sign = -self._sign  # alternating, so that each pulse cancels the speed that the last one left
        level, first, offset = self.level, len(self.samples), self._offset_against_drift()
        start = now = self._step(offset + sign * level)
        while now.time_s < start.time_s + push_share * self._push_s - DELAY_TICKS * self.rig.period_s:
            now = self._step(offset + sign * level)
            if abs(now.position - start.position) > self._cut_off:
                break
        end = self._step(offset - sign * level)  # this tick shows the last of the push
        moved, push_s = end.position - start.position, end.time_s - start.time_s
        self._starts.append(start)

        while self.samples[-1].time_s < end.time_s + PULSE_S:
            impulse = sum(sample.command - offset for sample in self.samples[first:])
            if abs(impulse) < SPENT_IMPULSE:
                break
            self._step(offset + clip(-impulse, -level, level))
        for _ in range(round(rest_s * self.rig.rate_hz)):
            self._step(0.0)

        acceleration = _reversal_acceleration(self.samples[max(first - 2, 0) :], start.time_s, push_s)
        self._accelerations.append(sign * acceleration)
        return max(abs(moved), abs(acceleration) * push_s**2 / 2)

    def _offset_against_drift(self) -> float:
        """A command that is added throughout a pulse, from a PD loop that returns a drifting rig."""
        if len(self._starts) < 3 or self.rig.drive == "stepper":  # which stops exactly when its impulse is spent
            return 0.0
        before, now = self._starts[-2], self.samples[-1]  # the two pulses between them cancel
        displacement = now.position - self._starts[0].position
        if abs(displacement) < DRIFT_STRIDES * self._stride:
            return 0.0
        drift = (now.position - before.position) / (now.time_s - before.time_s)
        share = (displacement + DRIFT_LEAD_S * drift) / (RETURN_STRIDES * self._stride)
        return -math.copysign(self.level, sum(self._accelerations)) * clip(share, -MOST_OFFSET, MOST_OFFSET)

    def _step(self, command: float) -> Sample:
        sample = self.connection.step(clip(command, -1.0, 1.0))
        self.samples += [*self.connection.skipped, sample]
        return sample

    def _set_directions(self, direction: int, coupling: float) -> Rig:
        """Set the directions from the signs of the two responses.

        Reversing all three directions gives the same rig in a mirror, so the position keeps the one that it has.
        """
        rig = self.rig
        motor = (rig.motor_direction or 1) * direction
        found = replace(
            rig,
            motor_direction=motor,
            position_direction=motor if rig.drive == "stepper" else rig.position_direction or 1,
            angle_direction=(rig.angle_direction or 1) * (1 if coupling > 0 else -1),
        )
        self.connection.configure(found)
        self.connection.directions_checked = True
        return found

    def _identify_drive(self, response: PoleResponse) -> tuple[int, Dynamics] | None:
        """The sign of the drive's gain, and a guess at the dynamics. None while that sign is uncertain.

        Pulses that alternate also fit half a cycle late with the sign reversed, so both signs are tried.
        """
        data, pole, skew_s = response
        band = DEAD_BAND_SHARE * self.breakaway
        fits = []
        for direction in (1, -1):
            dead_time_s = estimate_dead_time(data, self.rig, pole, band, direction)
            drive = estimate_drive(data.shifted(dead_time_s=dead_time_s), self.rig, pole, [band], gentle=True)
            is_possible = direction * drive.gain > 0 and drive.damping > LEAST_DAMPING
            fits.append((drive.unexplained if is_possible else 1.0, direction, dead_time_s, drive))
        (unexplained, direction, dead_time_s, drive), (unexplained_if_reversed, *_) = sorted(fits)
        clearer = CLEARER - LATE_DOUBT_PER_S * dead_time_s
        if direction * drive.gain < CERTAIN * drive.gain_error or unexplained > clearer * unexplained_if_reversed:
            return None
        pushes_agree = direction * statistics.median(self._accelerations[-CONFIRMING_PUSHES:]) > 0
        if not pushes_agree and (dead_time_s > MAX_DELAY_S / 2 or unexplained > unexplained_if_reversed / 2):
            return None
        recoil = max(drive.recoil, 0.0)
        return direction, Dynamics(
            drive_gain=GAIN_MARGIN * abs(drive.gain) / (1 - recoil * abs(pole.coupling)),
            drive_damping=GAIN_MARGIN * max(drive.damping, 0.0),
            drive_dead_band=band,
            pole_gravity=pole.gravity,
            pole_coupling=abs(pole.coupling),
            **timing_keys(self.rig, dead_time_s, skew_s),
        )


def _reversal_acceleration(samples: list[Sample], start_s: float, push_s: float) -> float:
    """The acceleration of a push, from how the speed peaks between it and its return.

    A drift, and the slow sway that a heavy pole causes, both cancel. The drive's delay is not yet known, so the speeds
    are taken a little late.
    """
    times, positions = np.array([(sample.time_s, sample.position) for sample in samples]).T
    moments, span_s = start_s + min(MAX_DELAY_S / 2, push_s / 3) + push_s * np.arange(3), push_s / 3
    later, earlier = (np.interp(moments + side * span_s / 2, times, positions) for side in (1, -1))
    before, peak, after = (later - earlier) / span_s
    return float(2 * peak - before - after) / (2 * push_s)


def _swing(samples: list[Sample]) -> float:
    """How far the pole has moved, from side to side."""
    angles = [sample.angle for sample in samples]
    return max(angles) - min(angles)
