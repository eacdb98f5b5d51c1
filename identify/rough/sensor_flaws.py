"""A sensor's noise, and the place of a potentiometer's gap."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from upright.files.log.schema import Log
from upright.identify.rough.regression import estimate_pole
from upright.identify.rough.windows import Windows
from upright.sim.arrays import Array
from upright.sim.equations import Model, wrap
from upright.sim.scores import lean_of
from upright.sim.sensors import corrected_angle

# Differences of this order leave almost nothing of a rig's smooth motion. They multiply white noise by a known factor.
NOISE_ORDER = 4
NOISE_GAIN = math.sqrt(math.comb(2 * NOISE_ORDER, NOISE_ORDER))
STRETCH_ROWS = 24
# Sharp commands add to the differences, so the noise is taken from the quietest stretches. Those are quiet partly by
# chance: for white noise, this quantile of their RMS is this share of the true one.
QUIET_QUANTILE, QUIET_SHARE = 0.1, 0.72
LEAST_NOISE_COUNTS = 0.35  # rounding to counts alone gives 0.29

USUAL_GAP_RAD = math.radians(15)  # where the full fit starts, which finds the width
# In a gap, a fast pole gives the same reading again and again. Readings are counted in bins.
GAP_BIN_RAD, GAP_BIN_NOISES = math.radians(0.5), 2.5  # a bin is this wide, or this many deviations of the noise
GAP_NEIGHBOURS_RAD = math.radians(8)
SPIN_SPAN_S, FAST_SPIN = 0.08, 2.0  # a pole is fast if it turns at this many rad/s, over this long to either side
NEAREST_GAP_RAD = math.radians(15)  # from hanging; a nearer one would leave the pole no zero
GAP_CROWDING, FEWEST_IN_GAP = 2, 3  # the gap's bin has this many times its neighbours' readings, and this many more
MOST_CANDIDATES = 4
GAP_SCAN_RAD = math.radians(5)
GAP_BETTER = 0.97  # a gap must leave less than this share of what the pole's equation leaves unexplained without it


def noise_of(readings: Array, count: float) -> float:
    """The standard deviation of a sensor's noise, apart from the rounding to counts of this size. 0 if none shows."""
    differences = np.diff(readings, NOISE_ORDER) / NOISE_GAIN
    if not (stretches := len(differences) // STRETCH_ROWS):
        return 0.0
    rms = np.sqrt(np.mean(differences[: stretches * STRETCH_ROWS].reshape(stretches, -1) ** 2, axis=1))
    variance = (np.quantile(rms, QUIET_QUANTILE) / QUIET_SHARE) ** 2 - count**2 / 12
    return math.sqrt(variance) if variance > (LEAST_NOISE_COUNTS * count) ** 2 else 0.0


def find_gap(data: Windows, rotary: bool, count_rad: float) -> dict[str, float]:
    """The rig file's keys for a potentiometer's gap. They are empty if the pole seems to have crossed none."""

    def unexplained(gap: dict[str, float]) -> float:
        return estimate_pole(without_gap(data, gap), rotary).unexplained

    def best_of(readings: Iterable[float], to_beat: float) -> dict[str, float]:
        best = min(map(_gap_at, readings), key=unexplained, default={})
        return best if best and unexplained(best) < GAP_BETTER * to_beat else {}

    plain = unexplained({})
    if gap := best_of(_crowded_readings(data.log, count_rad), plain):
        return gap
    # A gap that was crossed only a few times draws no crowd, but the track beside it still reads too large.
    rescaled = estimate_pole(data, rotary, 1 - USUAL_GAP_RAD / math.tau).unexplained
    if rescaled > GAP_BETTER * plain:
        return {}
    return best_of(np.outer((-1, 1), np.arange(NEAREST_GAP_RAD, math.pi, GAP_SCAN_RAD)).flat, rescaled)


def _gap_at(reading: float) -> dict[str, float]:
    centre = reading * (1 - USUAL_GAP_RAD / math.tau) + math.copysign(USUAL_GAP_RAD / 2, reading)
    return {"angle_gap": USUAL_GAP_RAD, "angle_gap_centre": wrap(math.pi + centre)}


def _crowded_readings(log: Log, count_rad: float) -> Iterator[float]:
    """Readings, counted from hanging, that a fast pole gives far more often than those around them."""
    later, earlier = (np.interp(log.time + side * SPIN_SPAN_S, log.time, log.angle) for side in (1, -1))
    from_hanging = lean_of(log.angle - math.pi)
    readings = np.sort(from_hanging[np.abs(later - earlier) > 2 * SPIN_SPAN_S * FAST_SPIN])
    half_bin = max(GAP_BIN_RAD, count_rad, GAP_BIN_NOISES * noise_of(log.angle, count_rad)) / 2

    def within(radius: float) -> Array:
        return np.searchsorted(readings, readings + radius) - np.searchsorted(readings, readings - radius)

    in_bin = within(half_bin)
    usual = (within(GAP_NEIGHBOURS_RAD + half_bin) - in_bin) * half_bin / GAP_NEIGHBOURS_RAD
    excess = (in_bin - GAP_CROWDING * usual) * (np.abs(readings) > NEAREST_GAP_RAD)
    for _ in range(MOST_CANDIDATES):
        if excess.max(initial=0) < FEWEST_IN_GAP:
            return
        reading = float(readings[excess.argmax()])
        excess[np.abs(readings - reading) < GAP_NEIGHBOURS_RAD] = 0
        yield reading


def without_gap(data: Windows, gap: dict[str, float]) -> Windows:
    """With the true angles behind the readings. `gap` is as `find_gap` gives it."""
    model = Model._make([0.0] * len(Model._fields))._replace(**gap)
    return replace(data, angle=corrected_angle(model, data.angle, np))
