"""Where a balanced pole stands: the setpoint, and the slow trim that removes any steady error.

Neither changes the policy or the guard. The policy is shown its position as measured from a reference, which moves to
the setpoint while the pole is held. The guard keeps the true centre.
"""

import math
from collections.abc import Callable
from numbers import Real

from upright.files.errors import BadInput
from upright.runtime.control.loop import Window
from upright.sim.equations import clip
from upright.sim.rig import Rig

# A function is given the seconds since the policy took over. None leaves the rig near its centre.
Setpoint = float | Callable[[float], float | None] | None

FARTHEST_SHARE = 0.85  # of the guard's limit; the rest is room to balance in
# The reference moves no faster than any of these.
NATURAL_SPEED_SHARE, TRAVELS_PER_S, TOP_SPEED_SHARE = 0.1, 0.4, 0.25

# The trim is slow integral action. A tilted base or a wrong zero makes the rig balance off centre, so the position is
# integrated into an offset of the angle. The policy then sees the pole lean outwards, and brings the rig back.
MAX_TRIM_RAD = math.radians(3)  # anti-windup: more than a plausible tilt, and little enough for a policy to balance
TRIM_RAD_PER_S = math.radians(0.7)  # the rate at the end of the travel, which is far slower than any policy
# A sticky bearing holds the pole while the trim winds up, until it breaks free and falls. So it gets a dead band.
STICKY_LEAN_RAD, STICKY_DEAD_BAND = 0.015, 0.25  # a bearing that holds this lean, and a share of the travel
# With a setpoint, the position matters more than stillness. The trim then has this gain, in the rig's natural units,
SETPOINT_TRIM_GAIN = 0.005
LARGEST_ERROR = 0.08  # and takes no more of an error than this share of the travel
LAG_RAD = 8  # of the pole's free swing: the rig lags a fast move by this long, and the trim waits for it


def farthest_setpoint(rig: Rig) -> float:
    """From the centre. It is infinite on a slip ring."""
    return FARTHEST_SHARE * rig.limits().position


def check_setpoint(setpoint: Setpoint, rig: Rig) -> None:
    """A function's values are checked as they come, and are limited rather than refused."""
    if setpoint is None or callable(setpoint):
        return
    if abs(_finite(setpoint)) > (farthest := farthest_setpoint(rig)):
        raise BadInput(
            f"The setpoint, {setpoint:g} {rig.unit}, leaves no room to balance: on this rig it can be up to "
            f"{math.floor(1000 * farthest) / 1000:g} {rig.unit} to either side of the centre."
        )


class Positioner:
    """Give `add` each tick. It sets the reference and the trim of `window`."""

    def __init__(self, rig: Rig, window: Window, setpoint: Setpoint = None) -> None:
        model, self._window, self._setpoint = rig.model(), window, setpoint
        omega = math.sqrt(model.pole_gravity)
        self._farthest, self._largest_error = farthest_setpoint(rig), LARGEST_ERROR * rig.usable_travel
        speed = min(NATURAL_SPEED_SHARE * omega / model.pole_coupling, TRAVELS_PER_S * rig.usable_travel)
        self._stride = min(speed, TOP_SPEED_SHARE * rig.top_speed()) * rig.period_s
        self._slow_gain = TRIM_RAD_PER_S * rig.period_s / rig.travel  # 0 for a slip ring, which has no centre
        is_sticky = model.pole_friction > STICKY_LEAN_RAD * model.pole_gravity
        self._dead_band = is_sticky * STICKY_DEAD_BAND * rig.usable_travel
        self._firm_gain = SETPOINT_TRIM_GAIN * omega * model.pole_coupling * rig.period_s
        self._lag_s, self._arriving_s = LAG_RAD / omega, 0.0
        self.target: float | None = None  # the setpoint now

    def add(self, seconds: float, position: float, held: bool) -> None:
        window, setpoint = self._window, self._setpoint
        wanted = setpoint(seconds) if callable(setpoint) else setpoint
        self.target = None if wanted is None else clip(_finite(wanted), -self._farthest, self._farthest)
        aim = self.target if self.target and held else 0.0  # a swing-up needs the room on both sides
        window.move_reference(clip(aim - window.reference, -self._stride, self._stride))
        if abs(aim - window.reference) > self._stride:
            self._arriving_s = seconds + self._lag_s
        if held and seconds >= self._arriving_s:
            error = position - window.reference
            if self.target is None:
                change = self._slow_gain * (error - clip(error, -self._dead_band, self._dead_band))
            else:
                change = self._firm_gain * clip(error, -self._largest_error, self._largest_error)
            window.trim_rad = clip(window.trim_rad + change, -MAX_TRIM_RAD, MAX_TRIM_RAD)


def _finite(setpoint: object) -> float:
    if not (isinstance(setpoint, Real) and math.isfinite(setpoint)):
        raise BadInput(f"A setpoint must be a finite number, not {setpoint!r}.")
    return float(setpoint)
