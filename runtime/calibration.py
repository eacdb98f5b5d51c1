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
from upright.sim.equations import Model
from upright.sim.guard import highest_command
from upright.sim.rig import Dynamics, Rig

# Shares of the travel. The first still fits inside it if the position's counts were given four times too high.
TRIAL_ROOM = 0.18
ROOM = 0.55

Record = Callable[[Sample], None]


def calibrate(connection: Connection, record: Record, say: Callable[[str], None]) -> tuple[Rig, list[Sample]]:
    """Move a rig whose owner has given leave. Returns it with its directions, and the ticks given to `record`."""
    with realtime(getattr(connection.link, "low_latency", False)) if connection.real_time else nullcontext():
        say("Finding the directions, with pulses that start small.")
        probe = Probe(connection, replace(connection.rig, dynamics=None))
        rig, dynamics = probe.perform()
        check_counts(probe.samples, rig, factor=3.5)
        flip = (probe.rig.angle_direction or 1) * (rig.angle_direction or 1)
        connection.zero_angle(math.pi + flip * (statistics.fmean(each.angle for each in probe.samples) - math.pi))

        def stage(share: float, script: Callable[[Moves], None], record: Record | None = None) -> list[Sample]:
            room = _configure(connection, rig, dynamics, probe.breakaway, share)
            return _perform(connection, replace(rig, dynamics=dynamics).model(), room, script, record)

        def nudge(swing_rad: float) -> None:
            stage(ROOM, lambda moves: moves.pump(5.0, swing_deg=2 * math.degrees(swing_rad)))

        if needs_homing(connection):
            say("Finding the centre, between the limit switches.")
            _configure(connection, rig, dynamics, probe.breakaway, ROOM)
            connection.home()

        say("Measuring the drive's strength, near the centre.")
        samples = stage(TRIAL_ROOM, lambda moves: moves.try_drive(min(1.5 * probe.level, 1.0)))
        check_counts(samples, rig, factor=2.5)
        dynamics = rough_dynamics(samples, rig, probe.breakaway)

        say("Swinging the pole, to check the encoders' counts and to take its zero.")
        samples = stage(TRIAL_ROOM, Moves.try_swing)
        check_counts(samples, rig, factor=1.35)
        dynamics = rough_dynamics(samples, rig, probe.breakaway)
        take_zero(connection, nudge)

        say("Recording about 30 s of test moves, in which the pole swings above the horizontal.")
        samples = stage(ROOM, Moves.show_all, record)
    check_counts(samples, rig, factor=1.12)
    return rig, samples


def _perform(
    connection: Connection, model: Model, room: float, script: Callable[[Moves], None], record: Record | None
) -> list[Sample]:
    samples: list[Sample] = []

    def keep(sample: Sample) -> None:
        samples.append(sample)
        if record:
            record(sample)

    connection.arm()
    with connection.recording(keep):
        script(Moves(connection, model, room))
    connection.disarm()
    return samples


def _configure(connection: Connection, rig: Rig, dynamics: Dynamics, breakaway: float, share: float) -> float:
    """Set the guard for dynamics that are only rough, with this share of the travel. Returns how far it allows."""
    # The board calls it a fault if a command well past the friction moves nothing, so the friction must not be too low.
    sticking = (breakaway - dynamics.drive_dead_band) * dynamics.drive_gain
    rig = replace(rig, dynamics=replace(dynamics, drive_friction=max(dynamics.drive_friction, sticking)))
    limits, reach = rig.limits(), min(rig.travel, math.pi)
    # In a small room, the guard would hold a strong drive's commands inside a wide dead band.
    while share < ROOM and highest_command(limits._replace(position=share * reach / 2), 0.0, 0.0) < breakaway:
        share = min(1.2 * share, ROOM)
    room = min(limits.position, max(share * reach, abs(connection.sample.position)))
    connection.configure(rig, limits._replace(position=room))
    return room
