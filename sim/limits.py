"""The guard's limits for a rig's model, with room for all that the model may be wrong by."""

import math
from collections.abc import Mapping

from upright.sim.equations import Model, least_inertia
from upright.sim.guard import MOST_DELAY_TICKS, REACTION_TICKS, SPEED_SMOOTHING_S, Limits
from upright.sim.sensors import MAGNET_KEYS

TRAVEL_USED = 0.92  # the rest is a margin for errors in the centre and in the model
LEAST_TRAVEL_USED = 0.1  # however heavy the pole, its centre of mass gets this much

# The share of the modelled force that the guard counts on for braking.
STEPPER_BRAKING_SHARE = 0.85  # a stepper's acceleration is exact, so it needs little reserve
DC_BRAKING_SHARE = 0.72  # a DC motor weakens as it warms up, and its battery may be a quarter down
STANDARD_ERRORS = 3  # a fit that is less certain than that reserve covers gets this many
LEAST_BRAKING_SHARE = 0.25

DEAD_TIME_ERROR = 0.3  # this share of the dead time is added to the hold, as a prediction across it is not exact
PREDICTION_ERROR = 0.1  # and this share of the distance covered in it, at the top speed, is taken off the limit
NOISE_COMMAND = 0.1  # speeds are smoothed until the sensors' noise moves a braking command by about this much,
LONGEST_SMOOTHING_S = 0.04  # but no more than this
# An error in κ misjudges a spinning pole's momentum as well as its sway, so the limit gives up this many of them.
RECOIL_ERRORS, UNFITTED_ERROR = 5, 0.05  # the second is the standard error of an unfitted κ, as a share of it
LIGHT_POLE = 0.05  # κρ; below this, the pole's part of the momentum is too small to wait for a late angle sensor


def make_limits(
    model: Model, uncertainty: Mapping[str, float], rate_hz: float, travel: float, speed: float, force: float
) -> Limits:
    """`uncertainty` holds the standard errors of the coefficients that have one, and `force` is the greatest force."""
    period_s, gain, recoil = 1 / rate_hz, model.drive_gain, model.drive_recoil
    skew_s = model.angle_delay_s - model.position_delay_s if recoil * model.pole_coupling > LIGHT_POLE else 0.0
    # The board delays the earlier sensor's readings to match the later one's.
    dead_time_s = model.drive_lag_s + model.drive_delay_s + model.position_delay_s + max(skew_s, 0.0)
    noise = math.hypot(model.position_noise, recoil * model.angle_noise)  # of the centre of mass
    quiet_s = math.sqrt(noise / (NOISE_COMMAND * REACTION_TICKS * gain / least_inertia(model)))
    smoothing_s = max(period_s, SPEED_SMOOTHING_S, min(quiet_s, LONGEST_SMOOTHING_S))
    speed_age_s = smoothing_s - period_s / 2
    remembered_s = min(speed_age_s + dead_time_s, MOST_DELAY_TICKS * period_s)
    forgotten_s = speed_age_s + dead_time_s - remembered_s
    # The angle sensor's own error misplaces the centre of mass.
    angle_error = 2 * sum(abs(getattr(model, key)) for key in MAGNET_KEYS) + model.angle_gap / 2
    damped_speed = gain / model.drive_damping if model.drive_damping else math.inf
    top_speed = min(math.sqrt(2 * gain * min(travel, math.tau)), damped_speed, model.max_speed)
    recoil_error = min(uncertainty.get("drive_recoil", math.inf), UNFITTED_ERROR * recoil)
    margin = recoil * (1 + angle_error) + RECOIL_ERRORS * recoil_error + PREDICTION_ERROR * top_speed * dead_time_s
    return Limits(
        period_s=period_s,
        position=max(TRAVEL_USED * travel - margin, LEAST_TRAVEL_USED * travel),
        speed=speed,
        gain=gain / least_inertia(model),
        braking=_least_braking(model, uncertainty, force),
        reaction_s=REACTION_TICKS * smoothing_s + dead_time_s,
        hold_s=REACTION_TICKS * smoothing_s + DEAD_TIME_ERROR * dead_time_s + 3 * forgotten_s,
        smoothing_s=smoothing_s,
        delay_ticks=min(remembered_s * rate_hz, MOST_DELAY_TICKS),
        skew_ticks=math.copysign(min(abs(skew_s) * rate_hz, MOST_DELAY_TICKS), skew_s),
        recoil=recoil,
        swing_inertia=model.rotary * recoil / model.pole_coupling,
        drive_gain=gain / (1 - model.drive_dead_band),
        dead_band=model.drive_dead_band,
        damping=model.drive_damping,
        coasting=model.drive_coasting,
        most_force=model.drive_current_limit * gain,
    )


def _least_braking(model: Model, uncertainty: Mapping[str, float], force: float) -> float:
    if math.isfinite(model.max_speed):
        return STEPPER_BRAKING_SHARE * model.drive_gain
    share = min(DC_BRAKING_SHARE, 1 - STANDARD_ERRORS * uncertainty.get("drive_gain", 0.0) / model.drive_gain)
    pull = max(abs(model.drive_bias) - model.drive_friction, 0.0)  # what friction does not cancel of a steady pull
    return max(share * force - pull, LEAST_BRAKING_SHARE * force)
