"""What the fit misses at high frequencies: the resonance of a flexing pole or base, and any other vibration."""

import math
from typing import NamedTuple

import numpy as np

from upright.identify.full.prediction import COEFFICIENTS
from upright.identify.full.shooting import ShootingEstimate, ShootingProblem, residuals
from upright.sim.arrays import Array
from upright.sim.equations import Model
from upright.sim.scores import lean_of
from upright.sim.sensors import corrected_angle

MOST_POINTS, SMOOTH_TERMS = 96, 5  # of a segment, and of the polynomial that is taken as its slow part
# Belts and backlash give any rig up to the first. A policy that has excited a resonance gives far more than the second.
LEAST_VIBRATION_RAD, MOST_VIBRATION_RAD = math.radians(0.08), math.radians(0.3)

# The search for a resonance.
LOWEST_HZ, HIGHEST_HZ = 5.0, 35.0  # a higher one is far beyond any controller's bandwidth
LOWEST_SWINGS = 3  # it also lies above this many times the pole's own frequency, where the rigid model's errors are
FREQUENCY_STEP = 1.01  # as a factor; half the width of the sharpest peak
DAMPING_RATIOS = (0.01, 0.02, 0.04, 0.08, 0.16)  # the last stands for a broad hump, as from backlash, which is no mode
LONGEST_S = 120.0  # of the logs' end, which is enough to resolve the sharpest peak
EVEN_STEP = 0.1  # rows count only if they are a tick apart, within this share
TAPER_S = 0.04  # the pole's equation fades out over this long, where it is not known
NEAR_GAP_RAD = 0.2  # a reading this near a potentiometer's gap is not known
PEAK_WIDTH = 0.15  # as a share of its frequency: the noise beside a peak is measured this far to either side
SHOWN = 25  # the energy that the mode explains, over the noise's at one frequency; noise alone gives up to about 10
LEAST_PEAK = 1.5  # its response at resonance, over the rigid pole's; a lower peak cannot make a stable loop unstable


class Resonance(NamedTuple):
    """Under the rig file's keys."""

    vibration_hz: float = 0.0
    vibration_damping: float = 0.0
    vibration_gain: float = 0.0


def unexplained_vibration(problem: ShootingProblem, estimate: ShootingEstimate) -> Array:
    """For each sensor, the usual RMS of what the fit misses at high frequencies, beyond its noise, in the worst log.

    Flexing, cogging and uneven microsteps all show here, and are added to the noise. The state observer then trusts
    quick changes less, and the policy does not chase and excite them.
    """
    segments = problem.segments
    points = min(int(segments.rows.min()), MOST_POINTS)
    smooth = np.linalg.qr(np.vander(np.linspace(-1, 1, points), SMOOTH_TERMS))[0]
    misses = residuals(problem, estimate, points)
    quick = misses - misses @ smooth @ smooth.T
    from_noise = problem.reading_variance * points / segments.rows[:, None]
    variances = (quick**2).sum(axis=-1) / (points - SMOOTH_TERMS) - from_noise
    usual = [np.median(variances[segments.log == log], axis=0) for log in np.unique(segments.log)]
    at_the_pole = np.array([estimate["pole_coupling"], 1.0])
    rms_rad = np.sqrt(np.max(usual, axis=0).clip(0)) * at_the_pole
    shown = (rms_rad > LEAST_VIBRATION_RAD) & [problem.rig.drive == "dc", True]  # a stepper's count cannot vibrate
    return shown * np.minimum(rms_rad, MOST_VIBRATION_RAD) / at_the_pole


def find_resonance(problem: ShootingProblem, estimate: ShootingEstimate) -> Resonance:
    """The mode of `upright.sim.vibration` that best explains the spectrum of the bend, if the logs show one."""
    period_s = problem.rig.period_s
    lowest_hz = max(LOWEST_HZ, LOWEST_SWINGS * math.sqrt(estimate["pole_gravity"]) / math.tau)
    highest_hz = min(HIGHEST_HZ, 0.5 / period_s)
    shake, bend_acceleration = _shake_and_bend(problem, estimate)
    hz = np.fft.rfftfreq(len(shake), period_s)
    band = (hz >= lowest_hz) & (hz <= highest_hz * (1 + PEAK_WIDTH))
    if not (shake.any() and band.any() and lowest_hz < highest_hz):
        return Resonance()
    hz, phase = hz[band], math.tau * period_s * hz[band]
    excitation = np.fft.rfft(shake)[band]
    bend = np.fft.rfft(bend_acceleration)[band] / (2 * np.cos(phase) - 2)  # this undoes the second difference

    def fit(mode_hz: float, damping: float) -> tuple[float, complex, Array]:
        """The energy explained, the gain and what is left. The response is that to a command held for each tick."""
        turn = math.tau * mode_hz * period_s
        poles = np.cos(phase) - math.cos(turn) + 1j * damping * turn * np.sin(phase)
        response = excitation * (1 - math.cos(turn)) / turn**2 / poles
        energy = np.vdot(response, response).real
        gain = np.vdot(response, bend) / energy
        return abs(gain) ** 2 * energy, gain, bend - gain * response

    frequencies = np.exp(np.arange(math.log(lowest_hz), math.log(highest_hz), math.log(FREQUENCY_STEP))).tolist()
    best = max(((each, ratio) for each in frequencies for ratio in DAMPING_RATIOS), key=lambda mode: fit(*mode)[0])
    (mode_hz, damping), (explained, gain, left) = best, fit(*best)
    near = np.abs(hz / mode_hz - 1) < PEAK_WIDTH
    is_shown = near.any() and explained > SHOWN * np.mean(np.abs(left[near]) ** 2)
    is_peak = damping < DAMPING_RATIOS[-1] and abs(gain) / (2 * damping) > LEAST_PEAK
    return Resonance(mode_hz, damping, math.copysign(abs(gain), gain.real)) if is_shown and is_peak else Resonance()


def _shake_and_bend(problem: ShootingProblem, estimate: ShootingEstimate) -> tuple[Array, Array]:
    """As second differences, for each row: ρ·q̈·cosθ, and the η̈ that the pole's rigid equation leaves unexplained."""
    from scipy.ndimage import minimum_filter1d, uniform_filter1d  # it is slow to load

    segments, period_s = problem.segments, problem.rig.period_s
    model = Model(**{key: estimate[key] for key in COEFFICIENTS}, rotary=float(problem.rig.kind == "rotary"))
    rows = slice(-round(LONGEST_S / period_s), None)
    position, angle = segments.readings[0, rows], corrected_angle(model, segments.readings[1, rows], np)
    known = np.zeros(len(segments.time), bool)
    for first, count in zip(segments.first, segments.rows, strict=True):
        known[first : first + count] = np.abs(segments.step_s[first : first + count] / period_s - 1) < EVEN_STEP
    known = known[rows]
    if model.angle_gap:
        known &= np.abs(lean_of(angle - model.angle_gap_centre)) > model.angle_gap / 2 + NEAR_GAP_RAD
    taper_rows = 2 * math.ceil(TAPER_S / period_s / 2) + 1
    weight = uniform_filter1d(minimum_filter1d(known.astype(float), taper_rows + 2), taper_rows)[1:-1]

    sin, cos, speed = np.sin(angle[1:-1]), np.cos(angle[1:-1]), np.gradient(position, period_s)[1:-1]
    shake = model.pole_coupling * cos * np.diff(position, 2)
    pull = (model.pole_gravity + model.rotary * speed**2 * cos) * sin * period_s**2
    return weight * shake, weight * (np.diff(angle, 2) + shake - pull)
