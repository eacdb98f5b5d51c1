"""A rig's natural units. One recipe fits every rig because time, length and command are measured in these.

The unit of time is 1/ω, one radian of the pole's free swing. The unit of length is 1/ρ.
"""

import math
from dataclasses import dataclass

from upright.sim.inverse import breakaway_command
from upright.sim.rig import Rig

DECISION_RAD = 0.13  # the time for which training holds each action; noise that changes faster explores nothing
STICKY_RAD = 0.02  # a bearing is sticky if it holds this lean
MAX_REACH = 2  # in natural units; a swing-up needs no more, and a slip ring's travel sets no limit

# A policy is expected to catch a lean of MAX_CATCHABLE_RAD, or less where the drive or the travel would not allow it.
MAX_CATCHABLE_RAD = 0.15
CATCH_DRIVE_SHARE = 0.25  # of the drive's strength and top speed, since it must overtake the falling pole
CATCH_REACH_SHARE = 0.15  # of the reach, since the drive must also brake and come back

# A speed that is estimated from K ticks has a noise proportional to rate / K^1.5. So a window that grows with the
# rate to the power 2/3 keeps that noise the same.
WINDOW_TICKS = 8  # at a rate of one tick for each decision
WINDOW_POWER = 2 / 3
# It grows with a sensor's noise by the same power, until its oldest rows say little about an unstable pole.
USUAL_NOISE_RAD = 0.001  # of rounding to the counts of a usual encoder
LONGEST_WINDOW_RAD, MAX_NOISY_WINDOW = 2.0, 48
RINGING_PERIODS = 2  # of a flexing mode; from this many, the observer can tell it from the pole's own motion
MIN_WINDOW = 5  # fewer ticks leave too little to smooth
MAX_WINDOW = 64  # bounds the cost of the observer


@dataclass(frozen=True)
class Scales:
    omega: float  # the pole's natural frequency, rad/s
    length: float  # the move of the drive that turns a free pole by 1 rad
    reach: float  # how far from the centre a policy should go
    top_speed: float  # of the drive, if the travel were endless
    strength: float  # the pivot's acceleration from the largest command, in g
    breakaway: float  # the command that only just overcomes the dead band and friction
    catchable_lean: float  # rad
    repeat: int  # the action repeat: ticks for each decision in training
    window: int  # K, the ticks in an observation
    is_flawed: bool  # it has noise, a delay, flexing or a sticky bearing, which hide some of its state from a policy

    @property
    def speed(self) -> float:
        """The natural unit of speed."""
        return self.omega * self.length


def scales_of(rig: Rig) -> Scales:
    model, limits = rig.model(), rig.limits()
    omega, length = math.sqrt(model.pole_gravity), 1 / model.pole_coupling
    force = rig.most_push() - model.drive_friction
    free_running_speed = force / model.drive_damping if model.drive_damping else math.inf
    top_speed = min(model.max_speed, limits.speed, free_running_speed)
    reach = min(limits.position, MAX_REACH * length)
    strength = (rig.most_force() - model.drive_friction) / (omega**2 * length)
    catchable_lean = min(
        MAX_CATCHABLE_RAD,
        CATCH_DRIVE_SHARE * strength,
        CATCH_DRIVE_SHARE * top_speed / (omega * length),
        CATCH_REACH_SHARE * reach / length,
    )
    ticks_per_decision = DECISION_RAD * rig.rate_hz / omega
    window = round(WINDOW_TICKS * ticks_per_decision**WINDOW_POWER)
    noise_rad = math.hypot(model.angle_noise, model.position_noise / length)
    for_noise = min(window * (noise_rad / USUAL_NOISE_RAD) ** WINDOW_POWER, LONGEST_WINDOW_RAD * rig.rate_hz / omega)
    window = max(window, min(round(for_noise), MAX_NOISY_WINDOW))
    if model.vibration_gain:
        window = max(window, min(round(RINGING_PERIODS * rig.rate_hz / model.vibration_hz), MAX_NOISY_WINDOW))
    is_sticky = model.pole_friction > STICKY_RAD * model.pole_gravity
    waiting_commands = math.ceil(rig.delay_s * rig.rate_hz)  # sent, but not yet seen by both sensors
    return Scales(
        omega=omega,
        length=length,
        reach=reach,
        top_speed=top_speed,
        strength=strength,
        breakaway=breakaway_command(model),
        catchable_lean=catchable_lean,
        repeat=max(1, round(ticks_per_decision)),
        window=min(max(window, MIN_WINDOW), MAX_WINDOW) + waiting_commands,
        is_flawed=bool(noise_rad or rig.delay_s or model.vibration_gain or is_sticky),
    )
