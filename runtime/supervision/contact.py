"""Noticing that the cart or arm has stopped where nothing in its model stops it: at an end stop, or by a dead encoder.

The residuals are examined only when the position freezes, or turns round about as far out as it has ever been.
There is no end stop inside the range that the rig has already crossed.
"""

import math

import numpy as np

from upright.identify.rough.derivatives import derivative, second_derivative
from upright.runtime.alignment import Aligner
from upright.runtime.connection import Sample
from upright.runtime.supervision.residuals import History, Residuals
from upright.runtime.supervision.stillness import Stillness
from upright.sim.arrays import Array
from upright.sim.equations import least_inertia
from upright.sim.rig import Rig

NEAR_EXTREME = 0.02  # of the travel; a turn this near the farthest one is examined too, in case that was a graze
STOP_STEPS = 4  # a sudden stop is over within this many of the history's steps, on a padded end stop too

# What a sound drive may leave unexplained.
GAIN_ERROR = 0.1  # of its force, where the recent past shows its strength
UNKNOWN_GAIN_ERROR = 0.3  # this much more where it does not: the battery may be 25% down
FRICTION_ERROR = 2.0  # times the fitted friction
DEAD_BAND_ERROR = 0.01  # of a full command
ROUNDING_COUNTS = 2  # the most that rounding to counts adds to a second difference
POSITION_NOISES = 10  # and noise, in its standard deviations
PLAY_RAD = 0.004  # backlash and a belt's stretch, as the angle by which they turn the pole
OUTSTANDING = 3.0  # times the RMS of the residuals before the stop, if that is more than the play
KNOCK_RECOIL = 0.5  # a knock anywhere on the pole moves the drive by less than this share of the pole's recoil
FREEZE_MARGIN = 1.4  # times all of that for a freeze, as a light motor often stops short within its backlash

LEAST_LOST_RAD = 0.01  # a stepper's lost steps show once they would have turned the pole by this much
LOST_STEPS_FIT = 0.5  # and if they leave less than this share of what a knock on the pole leaves unexplained
LOST_STEPS_NOISES = 6  # and if what they explain is this many times the noise, or the residual before them
SMOOTHED_NOISE_GAIN = math.sqrt(6) / 4  # of a second difference and `_smoothed` together, on white noise
TRIALS_PER_STEP = 4  # the moments tried for the contact or the knock


class ContactWatch:
    def __init__(self, rig: Rig) -> None:
        self._model, self._stepper, self._history = rig.model(), rig.drive == "stepper", History(rig)
        self._aligner = Aligner(self._model)
        self._held_ticks = round(max(self._model.angle_delay_s - self._model.position_delay_s, 0.0) * rig.rate_hz)
        self._count = 1 / rig.position_counts_per_unit
        # By side, the position times the side. A slip ring has no end stops.
        self._farthest = {1: -math.inf, -1: -math.inf} if math.isfinite(rig.travel) else {}
        self._near, self._last_position = NEAR_EXTREME * rig.travel, math.nan
        self._extreme: tuple[int, int] | None = None  # the side and the tick of one that is still to be examined
        self._position, self._angle = Stillness(rig.position_counts_per_unit), Stillness(rig.angle_counts_per_rad)
        self._rest_examined = True

    def add(self, sample: Sample) -> bool:
        """Take a tick. Returns whether something has stopped the rig."""
        history = self._history
        history.add(aligned := self._aligner.add(sample))
        for side, farthest in self._farthest.items():
            if side * aligned.position > max(farthest - self._near, side * self._last_position):
                self._farthest[side], self._extreme = max(farthest, side * aligned.position), (side, sample.tick)
        self._last_position = aligned.position
        if self._position.add(sample.tick, sample.position):
            self._rest_examined = False
        self._angle.add(sample.tick, sample.angle)
        if sample.tick - self._angle.moved_tick >= history.ticks_per_step:
            return False  # a dead angle sensor spoils the residuals, so wait until this one shows that it works

        resting = sample.tick - self._position.moved_tick >= history.ticks_per_step + self._held_ticks
        if resting and not (self._stepper or self._rest_examined):
            self._rest_examined = True
            if side := self._heading():
                return self._sudden_stop(history.residuals(), side) > FREEZE_MARGIN
        if self._extreme and sample.tick - self._extreme[1] >= 2 * history.ticks_per_step:
            (side, _), self._extreme = self._extreme, None
            if self._heading():
                residuals = history.residuals()
                return self._lost_steps(residuals, side) if self._stepper else self._sudden_stop(residuals, side) > 1
        return False

    def _heading(self) -> int:
        """The sign of the last moves, or 0 if they are too small to show a stop, as they are while balancing."""
        if self._history.steps <= STOP_STEPS + 1:
            return 0
        moves = (self._history.moved(steps) for steps in range(1, STOP_STEPS + 2))
        moved = max(filter(math.isfinite, moves), key=abs, default=0.0)
        return int(math.copysign(1, moved)) if abs(moved) * self._model.pole_coupling > PLAY_RAD else 0

    def _sudden_stop(self, residuals: Residuals, side: int) -> float:
        """The speed towards `side` that a DC drive has just lost, over the most that a sound one can lose."""
        model, step_s = self._model, self._history.step_s
        before, during = slice(-STOP_STEPS), slice(-STOP_STEPS, None)
        force = residuals.force

        # Ridge regression finds the drive's present strength, as far as it was used more before the stop than in it.
        used_before, used_during = force[before] @ force[before], force[during] @ force[during] + 1e-9
        extra_gain = residuals.drive[before] @ force[before] / (used_before + used_during)
        gain_error = GAIN_ERROR + UNKNOWN_GAIN_ERROR * used_during / (used_before + used_during)
        unexplained = residuals.drive - extra_gain * force

        usual = OUTSTANDING * math.sqrt(np.mean(unexplained[before] ** 2))
        sensor = ROUNDING_COUNTS * self._count + POSITION_NOISES * model.position_noise
        noise = sensor / step_s**2 + max(PLAY_RAD / model.pole_coupling / step_s**2, usual)
        drag = FRICTION_ERROR * model.drive_friction + DEAD_BAND_ERROR * model.drive_gain
        recoil = KNOCK_RECOIL * model.drive_recoil * residuals.pole * np.cos(residuals.angle)
        inertia = least_inertia(model)

        # Each row sums one run of consecutive steps.
        first, last = np.triu_indices(STOP_STEPS)
        spans = (first[:, None] <= np.arange(STOP_STEPS)) & (np.arange(STOP_STEPS) <= last[:, None])
        allowed = gain_error * np.abs(spans @ force[during]) + np.abs(spans @ recoil[during]) + drag * spans.sum(axis=1)
        ratios = -side * (spans @ unexplained[during]) / (noise + allowed / inertia)
        return float(ratios[spans @ ~residuals.known[during] == 0].max(initial=0.0))

    def _lost_steps(self, residuals: Residuals, side: int) -> bool:
        """Whether the pole moved as if a stepper's count had run on, while the cart or arm stood at an end stop.

        The pole is jolted at the contact, and feels nothing of the braking after it. A knock gives only the jolt.
        """
        model, step_s, angle = self._model, self._history.step_s, residuals.angle
        counted, steps = side * residuals.position, np.arange(len(residuals.position))
        start = turn = int(np.where(steps >= steps[-1] - STOP_STEPS, counted, -math.inf).argmax())
        while start > 0 and counted[start - 1] < counted[start]:
            start -= 1
        if not len(moments := np.arange(start, turn, 1 / TRIALS_PER_STEP)):
            return False

        # Each row is the residual that a contact at one of those moments would leave.
        beyond = (counted - np.interp(moments, steps, counted)[:, None]).clip(0) * (steps >= start)
        lost = np.maximum.accumulate(beyond, axis=1)
        whirl = model.rotary * (derivative(counted - lost, step_s) ** 2 - derivative(counted, step_s) ** 2)
        contacts = (side * model.pole_coupling * second_derivative(lost, step_s) + whirl * np.sin(angle)) * np.cos(
            angle
        )
        measured, contacts = _smoothed(residuals.pole), _smoothed(contacts * residuals.known)
        best = int(((measured - contacts) ** 2).sum(axis=1).argmin())

        since = slice(max(int(moments[best]) - 4, 0), None)
        if lost[best, -1] * model.pole_coupling * np.abs(np.cos(angle[since])).mean() < LEAST_LOST_RAD:
            return False
        ramps = (steps - np.arange(0, steps[-1], 1 / TRIALS_PER_STEP)[:, None]).clip(0)
        knocks = _smoothed(np.diff(ramps, 2) * residuals.known)[:, since]
        before = measured[: since.start]
        noise = SMOOTHED_NOISE_GAIN * model.angle_noise / step_s**2
        usual = max(noise, math.sqrt(before @ before / max(len(before), 1)))
        measured, contact = measured[since], contacts[best, since]
        left_by_knock = measured @ measured - ((knocks @ measured) ** 2 / ((knocks**2).sum(axis=1) + 1e-9)).max()
        left_by_contact = ((measured - contact) ** 2).sum()
        stands_out = left_by_knock - left_by_contact > (LOST_STEPS_NOISES * usual) ** 2
        return bool(stands_out and left_by_contact < LOST_STEPS_FIT * left_by_knock)


def _smoothed(values: Array) -> Array:
    """A weighted mean over three steps, which takes out the ringing of a stepper's rotor."""
    return values[..., :-2] / 4 + values[..., 1:-1] / 2 + values[..., 2:] / 4
