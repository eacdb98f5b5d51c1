"""Calibration, stage by stage: from a rig that was just wired up to a log of test moves.

Each stage moves only as far and as fast as the stages before it have shown to be safe.
"""

import math
import statistics
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial

from upright.files.errors import BadInput, Failed
from upright.files.log.schema import Log, log_of_ticks
from upright.firmware_bridge.faults import Fault
from upright.identify.diagnosis.counts import check_counts, true_movement
from upright.identify.rough.calibration_fit import CERTAIN, DRIVE_NOT_FOLLOWING, RECOIL_TRUSTED, rough_dynamics
from upright.runtime.calibration.excitation import (
    MOST_ROOM,
    Moves,
    OnSample,
    confine,
    perform,
    room_for,
)
from upright.runtime.calibration.preparing import needs_homing
from upright.runtime.calibration.probing import DirectionFinder
from upright.runtime.calibration.travel_check import TravelCheck
from upright.runtime.calibration.zero import take_zero
from upright.runtime.connection import Connection, Sample
from upright.runtime.host.priority import realtime
from upright.runtime.stream import RigFault
from upright.sim.rig import Dynamics, Rig

# Trial moves are those made before the encoders' counts are known.
TRIAL_ROOM = 0.18  # of the travel; this still fits if the position's counts were given four times too high
ARM_TRIAL_ROOM = 0.4  # of the pole's equivalent length, at the pivot; wrong position counts do not change this distance
TRIAL_STRENGTH = 1.5  # times the last pulse's command
DRIVE_ATTEMPTS = 4  # each is harder by that factor
LEAST_SWING_RAD = 0.25  # from side to side; in a smaller swing, cogging can pass for the pull of a heavy pole,
UNSURE_RECOIL = 0.1  # so a κ of more than this share of the travel is not believed from it
MOST_POLE_SHARE = 0.9  # κρ; at 1 the drive would have no inertia of its own
OVERSHOOT = 1.15  # times its room, by which a stage may pass the guard's limit
WHOLE_ROOM = 0.9  # of the travel: about as far as the guard lets a policy go, and short of a stop if centred by eye
ROUGH_GAIN_ERROR = 0.17  # as a standard error, for the guard: gentle moves do not show a current limit

# The factor by which the position's counts may be off after each stage. Larger moves measure them better.
PULSE_FACTOR = 3.5
STEP_FACTOR = 2.5
SWING_FACTOR = 1.35  # counts that are off by less than this cannot take the recording to an end stop
RECORDING_FACTOR = 1.12


def calibrate(connection: Connection, record: OnSample, say: Callable[[str], None]) -> tuple[Rig, list[Sample]]:
    """Move a rig whose owner has given permission. Returns it with its directions, and the ticks given to `record`."""
    priority = realtime(getattr(connection.link, "low_latency", False)) if connection.real_time else nullcontext()
    with priority, _blaming_the_drive():
        say("Finding the directions, with pulses that start small.")
        stages = Stages(connection)
        if needs_homing(connection):
            say("Finding the centre, between the limit switches.")
            stages.home()
        say("Measuring the drive's strength, near the centre.")
        stages.measure_drive()
        say("Swinging the pole, to check the encoders' counts and to take its zero.")
        swing = stages.swing()
        say("Checking the travel, slowly.")
        stages.check_travel(swing)
        say("Recording about 30 s of test moves, in which the pole swings above the horizontal.")
        return stages.rig, stages.record(record)


class Stages:
    """What calibration has learned so far, with a method for each stage. Making one gives the first pulses."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._travel = TravelCheck(connection)
        finder = DirectionFinder(connection, replace(connection.rig, dynamics=None))
        self.rig, self._dynamics = finder.perform()
        self._breakaway, self._pulse_level = finder.breakaway, finder.level
        check_counts(log_of_ticks(finder.samples), self.rig, PULSE_FACTOR)

        # The mean angle is a rough zero. It was read before the angle's direction was known.
        flip = (finder.rig.angle_direction or 1) * (self.rig.angle_direction or 1)
        mean_angle = statistics.fmean(sample.angle for sample in finder.samples)
        connection.zero_angle(math.pi + flip * (mean_angle - math.pi))

        self._trial_room = TRIAL_ROOM
        if self.rig.kind == "rotary":  # the pulses cannot show an arm's counts at all
            arm_room = ARM_TRIAL_ROOM / self._dynamics.pole_coupling / self.rig.usable_travel
            self._trial_room = min(TRIAL_ROOM, arm_room)

    @property
    def _rough_rig(self) -> Rig:
        gain_error = ROUGH_GAIN_ERROR * self._dynamics.drive_gain
        return replace(self.rig, dynamics=self._dynamics, uncertainty={"drive_gain": gain_error})

    def home(self) -> None:
        confine(self._connection, self._rough_rig, self._breakaway, MOST_ROOM * self.rig.travel)
        self._travel.home()

    def measure_drive(self) -> None:
        """Steps that are lost in friction, cogging or noise are made again, harder."""
        found: Dynamics | None = None
        for attempt in range(1, DRIVE_ATTEMPTS + 1):
            strongest = min(TRIAL_STRENGTH**attempt * self._pulse_level, 1.0)
            log = self._trial(partial(Moves.excite_drive, strongest=strongest), STEP_FACTOR)
            with suppress(Failed) if found or attempt < DRIVE_ATTEMPTS else nullcontext():
                found = rough_dynamics(log, self.rig, self._breakaway)
                # The guard lets the drive sway by κ, and pumps a pole that is lighter than it was told.
                most_recoil = UNSURE_RECOIL * self.rig.usable_travel
                if log.angle.max() - log.angle.min() > LEAST_SWING_RAD or found.drive_recoil <= most_recoil:
                    break
                found = _with_recoil(found, most_recoil)
        assert found
        self._dynamics = found

    def swing(self) -> Log:
        """Measure the dynamics again from a wide swing, and take the pole's zero. Returns the log of the swing."""
        log = self._trial(Moves.excite_swing, SWING_FACTOR)
        if true_movement(log, self.rig).likely > SWING_FACTOR:
            # The counts are not certainly wrong, but going on would be dangerous. A second swing decides.
            log = self._trial(Moves.excite_swing, SWING_FACTOR, standard_errors=1.5)
        self._dynamics = rough_dynamics(log, self.rig, self._breakaway)
        take_zero(self._connection, self._nudge)
        return log

    def check_travel(self, swing: Log) -> None:
        """While wrong counts could still lead to an end stop, only the recording's own room is checked."""
        if true_movement(swing, self.rig).most * WHOLE_ROOM < 1:
            self._clear(WHOLE_ROOM * self.rig.travel)
        self._clear(OVERSHOOT * self._room(MOST_ROOM))

    def record(self, record: OnSample) -> list[Sample]:
        """Make the recording. It shows the counts best, so the rest of the travel can be checked afterwards."""
        samples = self._move(MOST_ROOM, Moves.excite_fully, record)
        check_counts(log_of_ticks(samples), self.rig, RECORDING_FACTOR)
        self._clear(WHOLE_ROOM * self.rig.travel)
        return samples

    def _trial(self, script: Callable[[Moves], None], factor: float, standard_errors: float = CERTAIN) -> Log:
        """Make trial moves, and refuse counts that they show to be off by more than `factor`."""
        log = log_of_ticks(self._move(self._trial_room, script))
        try:
            check_counts(log, self.rig, factor, standard_errors)
        except BadInput:
            with suppress(Failed):  # the board judges rest by the wrong counts, and may have left the rig coasting
                self._move(self._trial_room, Moves.come_to_rest)
            raise
        return log

    def _nudge(self, swing_rad: float) -> None:
        self._move(MOST_ROOM, partial(Moves.nudge, swing_rad=swing_rad))

    def _move(self, share: float, script: Callable[[Moves], None], record: OnSample | None = None) -> list[Sample]:
        """Check that this share of the travel is free, and then make the moves of `script` within it."""
        room = self._room(share)
        self._clear(OVERSHOOT * room)
        confine(self._connection, self._rough_rig, self._breakaway, room)
        return perform(self._connection, self._rough_rig.model(), room, script, record)

    def _room(self, share: float) -> float:
        return room_for(self._connection, self._rough_rig, self._breakaway, share)

    def _clear(self, distance: float) -> None:
        self._travel.clear(self._rough_rig, self._breakaway, distance)


def _with_recoil(dynamics: Dynamics, recoil: float) -> Dynamics:
    """The dynamics with a lighter pole, and a drive that answers a command just as quickly while the pole hangs.

    That answer is what small moves have measured. A guard that expects a slower one overcorrects, and oscillates.
    """
    measured = min(dynamics.drive_recoil / RECOIL_TRUSTED * dynamics.pole_coupling, MOST_POLE_SHARE)
    factor = (1 - recoil * dynamics.pole_coupling) / (1 - measured)
    scaled = {key: factor * getattr(dynamics, key) for key in ("drive_gain", "drive_damping", "drive_friction")}
    return replace(dynamics, drive_recoil=recoil, **scaled)


@contextmanager
def _blaming_the_drive() -> Iterator[None]:
    """The pulses measure the directions. So if the drive then speeds up against its command, it is not the wiring."""
    try:
        yield
    except RigFault as error:
        if error.fault == Fault.WRONG_WAY:
            raise Failed(DRIVE_NOT_FOLLOWING) from error
        raise
