"""Noticing that a rig no longer behaves like the model that its policy was trained on.

A state observer runs the model beside the rig, and corrects it by the sensors at each tick. The correction that it
needs is what the model misses.
"""

import math

from upright.firmware_bridge.faults import Fault
from upright.sim.delay import CommandDelay
from upright.sim.equations import PlantState, advance, wrap
from upright.sim.inverse import one_g
from upright.sim.rig import Rig
from upright.sim.vibration import vibrate

OBSERVER_RATE = 4.0  # times the pole's natural rate: quicker than its swing, and still deaf to single counts
LONGEST_GAP_TICKS = 5  # the model is run through no more lost ticks than this, as the rig has braked by then

DRIVE_TOLERANCE = 0.4  # unexplained acceleration, as a share of what the command should give; a low battery is 0.25
POLE_TOLERANCE = 0.15  # and as a share of gravity's and the drive's pull on the pole; training covers 0.05
NOISES = 2.5  # standard deviations of the sensors' noise, which are added to both
LARGEST_EXCESS = 2.0  # of the squared error over its tolerance, so that a hard knock weighs no more than a light one
PATIENCE_S = 2.0  # by this much, the time out of tolerance must outweigh the time within it; a knock takes 0.3 s
# A hand on the pole shows only while the drive accelerates. So until the pole is up, time within tolerance counts less.
FORGETTING_WHILE_DOWN = 0.25

# Under a gentle command, these hide the drive's strength.
FRICTION_MARGIN, DEAD_BAND_MARGIN = 3.0, 2.0  # times the fitted ones
TILT_AND_PLAY_G = 0.15  # the acceleration of the pivot that a tilt, backlash and rounding can pass for
GENTLE_COMMANDS = (0.05, 0.5)  # what is added to those, and the most that counts as gentle

KNOCK = 0.12  # a knock is an unexplained torque of this share of gravity's, about the least that topples a pole
KNOCK_OVER_PULL = 0.5  # and of this share of the drive's pull, which is more than a wrong model leaves
KNOCK_NOISES = 5  # and of this many standard deviations of the noise

MOST_LEAN_RAD = math.radians(2.5)  # the trim covers 3°
LEAN_SETTLING_S = 3.0
ZERO_MOVED = "The pole balances at a lean, so its zero has moved or the base is tilted: check both, then run again."


class Evidence:
    """For how long one equation has been out of its tolerance."""

    def __init__(self, period_s: float, smoothing: float) -> None:
        self._period_s, self._smoothing = period_s, smoothing
        self._excess = self.seconds = 0.0

    def add(self, excess: float, forgetting: float = 1.0) -> None:
        """`excess` is the squared error over the squared tolerance. `forgetting` is the weight of time within it."""
        self._excess += self._smoothing * (min(excess, LARGEST_EXCESS) - self._excess)
        self.seconds = max(self.seconds + self._period_s * (1.0 if self._excess > 1 else -forgetting), 0.0)


class ModelWatch:
    def __init__(self, rig: Rig) -> None:
        model = self._model = rig.model()
        self._period_s, self._delay = rig.period_s, CommandDelay(rig.delay_s)
        phase = math.sqrt(model.pole_gravity) * rig.period_s  # of the pole's swing, in a tick
        decay = math.exp(-OBSERVER_RATE * phase)  # both poles of a critically damped alpha-beta filter
        self._alpha, self._beta = 1 - decay**2, (1 - decay) ** 2 / rig.period_s
        drag = FRICTION_MARGIN * model.drive_friction + TILT_AND_PLAY_G * one_g(model)
        margin, most = GENTLE_COMMANDS
        self._gentle = min(drag / model.drive_gain + DEAD_BAND_MARGIN * model.drive_dead_band + margin, most)
        # What the angle's noise alone makes of each equation's error, as a standard deviation.
        noise = self._beta * model.angle_noise / rig.period_s
        position_noise = self._beta * model.position_noise / rig.period_s
        self._pole_noise = math.hypot(noise, model.pole_coupling * position_noise) / model.pole_gravity
        self._drive_noise = math.hypot(model.drive_recoil * noise, position_noise) / model.drive_gain
        # A flexing mode's phase soon drifts from the model's, so only its size is used, as a tolerance.
        self._bend, self._error_per_rad = (0.0, 0.0), self._beta / rig.period_s / model.pole_gravity
        self._state: PlantState | None = None
        self._command = self._lean = 0.0
        self._drive, self._pole = (Evidence(rig.period_s, min(phase, 1.0)) for _ in range(2))
        self.knocked = False  # something pushed the pole in the last tick
        self.notices: list[str] = []  # each is given once

    @property
    def fault(self) -> Fault:
        """A wrong pole also upsets the drive's equation, but not the reverse, so the pole is named first."""
        if max(self._drive.seconds, self._pole.seconds) <= PATIENCE_S:
            return Fault.NONE
        return Fault.POLE_MISMATCH if self._pole.seconds > PATIENCE_S / 2 else Fault.DRIVE_MISMATCH

    def add(self, position: float, angle: float, command: float, ticks: int, held: bool) -> None:
        """Take a tick, which comes `ticks` after the last. `held` is whether the pole is balancing."""
        model, period_s = self._model, self._period_s
        last = self._state or PlantState(position, 0.0, angle, 0.0, 0.0)
        predicted = last
        for acting, acting_s in self._delay.pass_on(self._command, min(ticks, LONGEST_GAP_TICKS) * period_s):
            predicted = advance(model, predicted, acting or 0.0, acting_s)
        position_error, angle_error = position - predicted.position, angle - predicted.angle
        shift, speed_change = self._alpha * position_error, self._beta * position_error
        turn, spin_change = self._alpha * angle_error, self._beta * angle_error
        self._state = PlantState(
            predicted.position + shift,
            predicted.speed + speed_change,
            predicted.angle + turn,
            predicted.spin + spin_change,
            predicted.drive,
        )
        self._command = command

        # What each of the two equations leaves unexplained: the drive's in commands, and the pole's in gravities.
        cos = math.cos(angle)
        impulse = speed_change + model.drive_damping * shift + model.drive_recoil * cos * spin_change
        drive_error = impulse / period_s / model.drive_gain
        pole_error = (spin_change + model.pole_coupling * cos * speed_change) / period_s / model.pole_gravity
        pull = model.pole_coupling * cos * (predicted.speed - last.speed) / period_s / model.pole_gravity
        drive_allowed = DRIVE_TOLERANCE**2 * (predicted.drive**2 + self._gentle**2) + (NOISES * self._drive_noise) ** 2
        self._bend = vibrate(model, *self._bend, predicted.speed - last.speed, angle, period_s)
        ringing = self._error_per_rad * math.hypot(*self._bend)
        pole_allowed = POLE_TOLERANCE**2 * (1 + pull**2) + (NOISES * self._pole_noise) ** 2 + ringing**2
        self._drive.add(drive_error**2 / drive_allowed)
        self._pole.add(pole_error**2 / pole_allowed, 1.0 if held else FORGETTING_WHILE_DOWN)
        self.knocked = abs(pole_error) > KNOCK + KNOCK_OVER_PULL * abs(pull) + KNOCK_NOISES * self._pole_noise + ringing

        # A pole that stays up is vertical on average, whatever its sensor says.
        self._lean = self._lean + (wrap(angle) - self._lean) * period_s / LEAN_SETTLING_S if held else 0.0
        if abs(self._lean) > MOST_LEAN_RAD and not self.notices:
            self.notices.append(ZERO_MOVED)
