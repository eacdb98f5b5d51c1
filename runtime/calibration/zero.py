"""The pole's zero, from the midpoints of a small swing.

The angle at which the pole rests is not good enough, because friction can hold it 1.5° from hanging.
"""

import math
import statistics
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from upright.files.errors import Failed
from upright.runtime.calibration.excitation import Moves, perform
from upright.runtime.connection import Connection
from upright.sim.equations import Model, least_inertia
from upright.sim.sensors import corrected_angle

NUDGES_RAD = (math.radians(9), math.radians(20), math.radians(40))  # the swings tried, until one outlasts friction
NUDGE_ROOM = 0.5  # the share of the guard's room that a nudge may cover
SLOWEST_POLE = 3.0  # rad/s, assumed until it is measured: a rod of 1.6 m
PATIENCE_S = 30.0  # for a free swing to show
NOISE_COUNTS, NOISE_RAD = 2.5, 0.003  # a change of angle within either of these may be the sensor's noise
NOISE_DEVIATIONS = 7  # added for a sensor with measured noise, whose readings span about this many of its deviations
SMOOTHING_S = 0.125  # one period of the slowest flexing that is allowed for
REST_QUARTERS = 1.3  # of a period; at the end of a swing, the pole stands still for less than this

# What counts as a free swing.
WIDEST_SWING_RAD = math.radians(150)  # to either side; a wider one is left to die down
RETURN_SHARES = (0.25, 1.05)  # of the swing before; less means that the pole was caught, and more that it was pushed
WIDE_RAD = math.radians(90)  # from side to side; the losses of a wider swing are too uneven to cancel,
MOST_WIDE_LOSS_RAD = 0.1  # unless they are this small

NOT_HANGING = (
    "The pole does not hang and swing freely, so its zero cannot be taken: "
    "let go of it, see that nothing touches it, and check its sensor with `upright monitor`."
)


def take_zero(connection: Connection, nudge: Callable[[float], None] | None = None) -> float:
    """Set the pole's zero, and return the angle that it had read when hanging. The drive must be off.

    A pole that swings is only watched. One that is still, or soon stops, gets a `nudge(swing_rad)`, which must leave
    it swinging about that far with the drive off. By default that is `nudge_pole`, for a rig with known dynamics.
    """
    nudge = nudge or partial(nudge_pole, connection)
    with connection.leaving_swings():
        for swing_rad in (*NUDGES_RAD, None):
            if (hanging := watch_swing(connection)) is not None:
                connection.zero_angle(hanging)
                return hanging
            if swing_rad:
                connection.zero_angle(connection.sample.angle)  # a rough zero, without which the board does not arm
                nudge(swing_rad)
    raise Failed(NOT_HANGING)


def watch_swing(connection: Connection) -> float | None:
    """The angle that the pole swings about, or None if it comes to rest before that is known."""
    rig = connection.rig
    model = rig.model() if rig.dynamics else None
    quarter_s = math.pi / 2 / (math.sqrt(model.pole_gravity) if model else SLOWEST_POLE)
    # A moving average takes out noise and the ringing of a pole that flexes. It leaves a swing's midpoint where it is.
    ticks = max(round(min(SMOOTHING_S, quarter_s / 2) * rig.rate_hz), 1)
    start = connection.catch_up()
    recent = deque([start.angle, *(connection.step().angle for _ in range(ticks - 1))], maxlen=ticks)
    noise_rad = max(NOISE_COUNTS / rig.angle_counts_per_rad, NOISE_RAD)
    noise_rad += NOISE_DEVIATIONS * model.angle_noise / math.sqrt(ticks) if model else 0.0
    moved_s, moved_to = connection.sample.time_s, statistics.fmean(recent)
    shortest_s = quarter_s * math.sqrt(least_inertia(model)) if model else 0.0  # a pole swings faster on a free drive
    turns = TurningPoints(moved_to, noise_rad, shortest_s)
    while (sample := connection.step()).time_s < start.time_s + PATIENCE_S:
        recent.append(sample.angle)
        angle = statistics.fmean(recent)
        if turns.add(sample.time_s, angle) and (hanging := _hanging_reading(turns.angles, model)) is not None:
            return hanging
        if abs(angle - moved_to) > noise_rad:
            moved_s, moved_to = sample.time_s, angle
        elif sample.time_s > moved_s + REST_QUARTERS * quarter_s:
            return _hanging_reading([*turns.angles, turns.extreme], model)
    raise Failed(NOT_HANGING)


def _hanging_reading(turning_points: Sequence[float], model: Model | None) -> float | None:
    """The centre of the swing. A magnet's error makes its two sides read differently, which is corrected."""
    if (centre := swing_centre(turning_points)) is None or model is None:
        return centre
    corrected = swing_centre(corrected_angle(model, np.array(turning_points) - centre + math.pi, np).tolist())
    return None if corrected is None else centre + corrected - math.pi


class TurningPoints:
    """The ends of a pole's swings. One counts once the pole has come to it and left it, each by more than the noise."""

    def __init__(self, angle: float, noise_rad: float, shortest_s: float) -> None:
        """Two that follow each other within `shortest_s` are a vibration, and the count starts again."""
        self.angles: list[float] = []
        self.extreme = angle  # the farthest angle of the swing that is under way
        self._heading = 0.0  # 1 or -1 once the pole has moved
        self._noise_rad, self._shortest_s = noise_rad, shortest_s
        self._turned_s = -math.inf

    def add(self, time_s: float, angle: float) -> bool:
        """Whether this angle shows a new turning point."""
        beyond, heading = angle - self.extreme, self._heading
        if beyond * heading > 0:
            self.extreme = angle
        elif abs(beyond) > self._noise_rad:
            if heading:
                is_swing = time_s - self._turned_s > self._shortest_s
                self.angles, self._turned_s = [*self.angles, self.extreme] if is_swing else [], time_s
            self.extreme, self._heading = angle, math.copysign(1.0, beyond)
            return bool(heading)
        return False


def swing_centre(turning_points: Sequence[float]) -> float | None:
    """The mean of the last two midpoints, which friction shifts in opposite ways. None if the swing is not free."""
    if len(turning_points) < 3:
        return None
    first, second, third = turning_points[-3:]
    out, back = abs(second - first), abs(third - second)
    least, most = (share * out for share in RETURN_SHARES)
    if out > 2 * WIDEST_SWING_RAD or not least < back < most + NOISE_RAD:
        return None
    if out > WIDE_RAD and abs(out - back) > MOST_WIDE_LOSS_RAD:
        return None
    return (first + 2 * second + third) / 4


def nudge_pole(connection: Connection, swing_rad: float) -> None:
    """Pump the pole under the guard, on a rig with known dynamics."""
    rig = connection.rig
    room = NUDGE_ROOM * min(rig.limits().position, math.pi)
    perform(connection, rig.model(), room, partial(Moves.nudge, swing_rad=swing_rad))
