"""Noticing that a rig no longer behaves like the model that its policy was trained on."""

import math

from upright.sim.equations import State, advance, wrap
from upright.sim.rig import Rig

DRIVE_TOLERANCE = 0.32  # unexplained acceleration, as a share of what the command should give
POLE_TOLERANCE = 0.15  # and as a share of gravity's and the drive's pull on the pole
PATIENCE_RAD = 3.5  # of the pole's natural swing; a push is over sooner
MOST_LEAN_RAD = math.radians(2.5)
LEAN_SETTLING_S = 3.0
SWING_UP_S = 15.0

REFIT = "record it with `upright calibrate`, fit it and train again"
DRIVE = f"The drive no longer matches the policy's model: check the supply, the belt and the load, or {REFIT}."
POLE = f"The pole no longer matches the policy's model: check its weight, its encoder and for lost steps, or {REFIT}."
ZERO = "The pole balances at a lean, so its zero has moved: check the encoder's coupling and wiring, then run again."
DOWN = f"The pole has not come up in {SWING_UP_S:g} s: if a new run, with a new zero, does no better, {REFIT}."


class ModelWatch:
    """Runs the model beside the rig, pulled towards the sensors. The pull that it needs is what the model misses."""

    def __init__(self, rig: Rig) -> None:
        model = self._model = rig.model()
        self._period_s = rig.period_s
        swing = math.sqrt(model.pole_gravity) * rig.period_s  # the pole's phase, a tick
        forget = math.exp(-4 * swing)
        self._place_gain, self._speed_gain = 1 - forget**2, (1 - forget) ** 2 / rig.period_s
        self._smoothing, self._patience_s = swing / 2, PATIENCE_RAD / swing * rig.period_s
        # Below this command, friction, the dead band and a tilt hide the drive's strength.
        drag = 3 * model.drive_friction + 0.15 * model.pole_gravity / model.pole_coupling
        self._gentle = min(drag / model.drive_gain + 2 * model.drive_dead_band + 0.05, 0.5)
        self._state: State | None = None
        self._command = self._drive_excess = self._pole_excess = self._lean = 0.0
        self._drive_s = self._pole_s = self._down_s = 0.0
        self.notices: list[str] = []  # each is given once

    def add(self, position: float, angle: float, command: float, ticks: int, up_s: float) -> None:
        """Take a tick. It comes `ticks` after the last, and the pole has been up for `up_s`."""
        model, period = self._model, self._period_s
        last = self._state or State(position, 0.0, angle, 0.0, 0.0)
        q, speed, theta, spin, drive = advance(model, last, self._command, min(ticks, 5) * period)
        speed_error, spin_error = self._speed_gain * (position - q), self._speed_gain * (angle - theta)
        shift, turn = self._place_gain * (position - q), self._place_gain * (angle - theta)
        self._state = State(q + shift, speed + speed_error, theta + turn, spin + spin_error, drive)
        self._command = command

        # What each of the two equations leaves unexplained, against the size of its terms.
        cos = math.cos(angle)
        impulse = speed_error + model.drive_damping * shift + model.drive_recoil * cos * spin_error
        drive_error = impulse / period / model.drive_gain
        pole_error = (spin_error + model.pole_coupling * cos * speed_error) / period / model.pole_gravity
        pull = model.pole_coupling * cos * (speed - last.speed) / period / model.pole_gravity
        drive_excess = (drive_error / DRIVE_TOLERANCE) ** 2 / (drive * drive + self._gentle**2)
        pole_excess = (pole_error / POLE_TOLERANCE) ** 2 / (1 + pull * pull)
        self._drive_excess += self._smoothing * (min(drive_excess, 4.0) - self._drive_excess)
        self._pole_excess += self._smoothing * (min(pole_excess, 4.0) - self._pole_excess)
        self._drive_s = self._drive_s + period if self._drive_excess > 1 else max(self._drive_s - period / 2, 0.0)
        self._pole_s = self._pole_s + period if self._pole_excess > 1 else max(self._pole_s - period / 2, 0.0)

        # A pole that stays up is vertical on average, whatever its sensor says.
        self._lean = self._lean + (wrap(angle) - self._lean) * period / LEAN_SETTLING_S if up_s > 1 else 0.0
        self._down_s = 0.0 if up_s > 1 else self._down_s + period

        if self._drive_s > self._patience_s:
            self._notice(DRIVE)
        if self._pole_s > self._patience_s:
            self._notice(POLE)
        if abs(self._lean) > MOST_LEAN_RAD:
            self._notice(ZERO)
        if self._down_s > SWING_UP_S and not self.notices:
            self._notice(DOWN)

    def _notice(self, sentence: str) -> None:
        if sentence not in self.notices:
            self.notices.append(sentence)
