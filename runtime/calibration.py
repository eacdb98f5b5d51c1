"""From a rig that was just wired up to a log of test moves. Each stage is only as bold as the last has shown safe."""

import math
import statistics
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace

from upright.runtime.calibration_fit import check_counts, rough_dynamics
from upright.runtime.calibration_moves import Moves
from upright.runtime.connection import Connection, Sample
from upright.runtime.preparing import needs_homing
from upright.runtime.probing import Probe
from upright.runtime.realtime import realtime
from upright.runtime.zero import take_zero
from upright.sim.rig import Dynamics, Rig

# Shares of the travel. The first still fits inside it if the position's counts were given four times too high.
TRIAL_ROOM = 0.18
ROOM = 0.55
TRIAL_S = 4.0


def calibrate(
    connection: Connection, record: Callable[[Sample], None], say: Callable[[str], None]
) -> tuple[Rig, list[Sample]]:
    """Move a rig whose owner has given leave. Returns it with its directions, and the ticks given to `record`."""
    with realtime(getattr(connection.link, "low_latency", False)) if connection.real_time else nullcontext():
        say("Finding the directions, with pulses that start small.")
        probe = Probe(connection, replace(connection.rig, dynamics=None))
        rig, guess = probe.perform()
        check_counts(probe.samples, rig, factor=2.5)
        flip = (probe.rig.angle_direction or 1) * (rig.angle_direction or 1)
        connection.zero_angle(math.pi + flip * (statistics.fmean(each.angle for each in probe.samples) - math.pi))

        if needs_homing(connection):
            say("Finding the centre, between the limit switches.")
            _configure(connection, rig, guess, probe.breakaway, ROOM)
            connection.home()

        say("Measuring the drive's strength, near the centre.")
        trial: list[Sample] = []
        moves = _arm(connection, rig, guess, probe.breakaway, TRIAL_ROOM)
        with connection.recording(trial.append):
            moves.steps(TRIAL_S, strongest=min(1.5 * probe.level, 1.0), swing_deg=35)
            moves.settle(1.0, swing_deg=35)
        connection.disarm()
        check_counts(trial, rig, factor=1.3)
        dynamics = rough_dynamics(trial, rig, probe.breakaway)

        say("Taking the pole's zero.")
        _configure(connection, rig, dynamics, probe.breakaway, ROOM)
        take_zero(connection)

        say("Recording about 30 s of test moves, in which the pole swings above the horizontal.")
        samples: list[Sample] = []

        def keep(sample: Sample) -> None:
            samples.append(sample)
            record(sample)

        moves = _arm(connection, rig, dynamics, probe.breakaway, ROOM)
        with connection.recording(keep):
            moves.record_all()
        connection.disarm()
    check_counts(samples, rig, factor=1.15)
    return rig, samples


def _arm(connection: Connection, rig: Rig, dynamics: Dynamics, breakaway: float, share: float) -> Moves:
    room = _configure(connection, rig, dynamics, breakaway, share)
    connection.arm()
    return Moves(connection, replace(rig, dynamics=dynamics).model(), room)


def _configure(connection: Connection, rig: Rig, dynamics: Dynamics, breakaway: float, share: float) -> float:
    """Set the guard for dynamics that are only rough, with this share of the travel. Returns how far it allows."""
    # The board calls it a fault if a command well past the friction moves nothing, so the friction must not be too low.
    sticking = (breakaway - dynamics.drive_dead_band) * dynamics.drive_gain
    rig = replace(rig, dynamics=replace(dynamics, drive_friction=max(dynamics.drive_friction, sticking)))
    limits = rig.limits()
    room = min(limits.position, max(share * min(rig.travel, math.pi), abs(connection.sample.position)))
    if rig.drive == "dc":
        limits = limits._replace(gain=1.25 * limits.gain, braking=0.7 * limits.braking)
    connection.configure(rig, limits._replace(position=room))
    return room
