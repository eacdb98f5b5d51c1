"""Whether the rig that is plugged in is the one that its rig file describes, and if not, what may have changed.

Small moves show three things: the pole's period, how far the pole leans for an acceleration of its pivot, and the
drive's gain. The lean depends only on the kind of rig, an arm's length and the two encoders' counts.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from upright.files.errors import BadInput
from upright.files.log.schema import Log
from upright.identify.rough.calibration_fit import pole_response
from upright.identify.rough.regression import estimate_gain
from upright.sim.rig import Rig

# The lowest and the highest ratio of measured to expected that pass.
GRAVITY_RANGE = (1 / 1.2, 1.2)  # of ω², so about 10% of the period
LEAN_RANGE = (1 / 1.08, 1.08)  # the guard keeps 8% of the travel free, and wrong position counts use that up
GAIN_RANGES = {"dc": (0.6, 1.5), "stepper": (0.8, 1.25)}  # the low end is the least braking that the guard relies on
STANDARD_ERRORS = 3  # by which a measurement must lie outside its range


class DynamicsChanged(BadInput):
    """The pole or the drive differs from the rig file, but nothing shows another kind of rig or other counts."""

    finding = ""  # the message without its advice


class Ratio(NamedTuple):
    """A measured value over the expected one."""

    value: float
    error: float  # one standard error
    allowed: tuple[float, float]

    @property
    def excess(self) -> float:
        """The factor by which the ratio is certainly outside its range. Below 1, it passes."""
        margin, (low, high) = STANDARD_ERRORS * self.error, self.allowed
        return max(low / (self.value + margin), (self.value - margin) / high)

    @property
    def agrees(self) -> bool:
        """Whether it is probably inside its range, which takes more than not being certainly outside."""
        low, high = self.allowed
        return low < self.value - self.error and self.value + self.error < high

    def times(self, factor: float) -> Ratio:
        return Ratio(self.value * factor, self.error * factor, self.allowed)


# What is known of ω² without a measurement: only that it must lie in its range for the rig to pass.
ASSUMED_GRAVITY = Ratio(1.0, (GRAVITY_RANGE[1] - 1) / STANDARD_ERRORS, GRAVITY_RANGE)


def _is_measured(gravity: Ratio) -> bool:
    """Whether the moves say more about ω² than is assumed. A long pole may swing too little for that."""
    return gravity.excess > 1 or gravity.error < ASSUMED_GRAVITY.error


class RigRatios(NamedTuple):
    gravity: Ratio  # ω²
    lean: Ratio  # ρ/ω²
    gain: Ratio  # G


def compare(log: Log, rig: Rig) -> RigRatios | None:
    """Test moves, in any signs, against the rig's dynamics. None if the pole does not clearly respond to them."""
    if (response := pole_response(log, rig)) is None:
        return None
    (data, pole, _), model = response, rig.model()

    def ratio(key: str, value: float, error: float, allowed: tuple[float, float]) -> Ratio:
        expected = getattr(model, key)
        return Ratio(abs(value) / expected, math.hypot(error, rig.uncertainty.get(key, 0.0)) / expected, allowed)

    gravity = ratio("pole_gravity", pole.gravity, pole.gravity_error, GRAVITY_RANGE)
    coupling = ratio("pole_coupling", pole.coupling, pole.coupling_error, LEAN_RANGE)
    gain = ratio("drive_gain", *estimate_gain(data, rig, pole), GAIN_RANGES[rig.drive])
    best_gravity = gravity if _is_measured(gravity) else ASSUMED_GRAVITY
    lean = coupling.value / best_gravity.value
    lean_error = lean * math.hypot(coupling.error / coupling.value, best_gravity.error / best_gravity.value)
    return RigRatios(gravity, Ratio(lean, lean_error, LEAN_RANGE), gain)


def refuse_mismatch(log: Log, rig: Rig, slack: float) -> None:
    """Raise BadInput if a ratio lies outside its range, once the range is widened by the factor `slack`."""
    found = compare(log, rig)
    if found and max(ratio.excess for ratio in found) > slack:
        finding = f"Test moves show that this rig does not match {rig.name}: {'; '.join(_findings(found, rig))}."
        message = (
            f"{finding} {' '.join(_causes(found, rig))} Correct that, or calibrate this rig and train a policy for it."
        )
        if found.lean.excess > 1:
            raise BadInput(message) from None
        changed = DynamicsChanged(message)
        changed.finding = finding
        raise changed from None


def _findings(found: RigRatios, rig: Rig) -> Iterator[str]:
    """For each ratio outside its range, a clause with the measured and the expected value."""
    model = rig.model()
    if found.gravity.excess > 1:
        period_s = math.tau / math.sqrt(model.pole_gravity)
        yield f"the pole's period is {period_s / math.sqrt(found.gravity.value):.3g} s, not {period_s:.3g} s"
    if found.lean.excess > 1 and not _is_measured(found.gravity):
        turn_deg = math.degrees(model.pole_coupling)
        yield f"a sudden move turns the pole {turn_deg * found.lean.value:.3g}° per {rig.unit}, not {turn_deg:.3g}°"
    elif found.lean.excess > 1:
        lean_deg = math.degrees(model.pole_coupling / model.pole_gravity)
        yield f"the pole leans {lean_deg * found.lean.value:.3g}° for each {rig.unit}/s², not {lean_deg:.3g}°"
    if found.gain.excess > 1:
        gain = model.drive_gain
        yield f"the drive's strength is {gain * found.gain.value:.3g} {rig.unit}/s², not {gain:.3g}"


def _causes(found: RigRatios, rig: Rig) -> Iterator[str]:
    """Sentences that name every cause that would give these findings."""
    other_kind = "an arm, not a cart" if rig.kind == "cart" else "a cart, not an arm"
    if found.lean.excess > 1 and found.gravity.excess > 1:
        yield f"Either it is another rig, such as {other_kind} (`kind`), or both its pole and its counts have changed."
    elif found.lean.excess > 1:
        yield f"Either {', or '.join(_lean_causes(found, rig))}, or the rig is {other_kind} (`kind`)."
    else:
        if found.gravity.excess > 1:
            change = "shorter" if found.gravity.value > 1 else "longer"
            yield f"The pole is {change}, or its weight has moved, or this is another rig."
        if found.gain.excess > 1:
            parts = "the supply, the motor, the gearing, the load" if rig.drive == "dc" else "the drive's acceleration"
            yield f"What has changed may be {parts}, or both encoders' counts by the same factor."
        if not found.lean.agrees:
            yield f"These moves also leave open that the counts differ, or that the rig is {other_kind} (`kind`)."


def _lean_causes(found: RigRatios, rig: Rig) -> Iterator[str]:
    """Wrong position counts also scale a DC drive's gain, which can tell them from the other causes."""
    factor, stepper = found.lean.value, rig.drive == "stepper"
    position_counts_fit = stepper or found.gain.times(factor).excess <= 1
    other_causes_fit = found.gain.excess <= 1
    if other_causes_fit and not _is_measured(found.gravity):
        yield f"the pole is {1 / factor:.2f} times as long"
    if position_counts_fit or not other_causes_fit:
        counts = rig.position_counts_per_unit
        parts = "microsteps or gearing" if stepper else "encoder or gearing"
        yield f"`position_counts_per_unit` is about {counts / factor:.0f}, not {counts:g} (other {parts})"
    if other_causes_fit or not position_counts_fit:
        counts = rig.angle_counts_per_turn
        yield f"`angle_counts_per_turn` is about {counts * factor:.0f}, not {counts:g}"
        if rig.kind == "rotary":
            yield f"the arm is {factor:.2f} times as long"
    if factor < 1:
        yield "the motor loses steps" if stepper else "a belt or a coupling slips"
