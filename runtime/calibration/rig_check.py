"""The check before arming: a few seconds of test moves, which are compared with the rig file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from upright.files.errors import Failed
from upright.files.log.schema import log_of_ticks
from upright.identify.diagnosis.mismatch import refuse_mismatch
from upright.identify.rough.calibration_fit import POLE_NOT_FOLLOWING, pole_response
from upright.runtime.calibration.excitation import Moves, confine, perform, room_for
from upright.runtime.connection import Connection, Sample, Stopped
from upright.sim.inverse import breakaway_command
from upright.sim.rig import Rig

PULSE_SLACK = 1.3  # widens the ranges for pulses of a few millimetres, which backlash and static friction distort
CHECK_ROOM = 0.25  # the test moves' share of the travel
MOST_ROUNDS = 3  # one is enough, unless the link loses many ticks or noise hides the gentle moves


def check_by_moves(connection: Connection) -> None:
    """Move for about 3 s near the centre, under the guard, and refuse a rig that is not `connection.rig`."""
    rig, model = connection.rig, connection.rig.model()
    breakaway = breakaway_command(model)
    room = room_for(connection, rig, breakaway, CHECK_ROOM)
    confine(connection, rig, breakaway, room)
    samples: list[Sample] = []
    start_s = 0.0

    def keep(sample: Sample) -> None:
        samples.append(sample._replace(time_s=start_s + sample.time_s))

    for attempt in range(MOST_ROUNDS):
        start_s = connection.sample.time_s  # each recording counts from 0
        with checking(samples, rig, slack=1.0):
            perform(connection, model, room, partial(Moves.excite_briefly, hard=attempt > 0), keep)
        if pole_response(log_of_ticks(samples), rig):
            connection.configure(rig)
            return
    raise Failed(POLE_NOT_FOLLOWING)


@contextmanager
def checking(samples: Sequence[Sample], rig: Rig, slack: float) -> Iterator[None]:
    """Refuse a mismatch in the `samples` that the block collects.

    If the block fails, a gross mismatch is the likely cause, and is reported in place of the failure.
    """
    try:
        yield
    except Stopped:
        raise
    except Failed:
        refuse_mismatch(log_of_ticks(samples), rig, PULSE_SLACK)
        raise
    refuse_mismatch(log_of_ticks(samples), rig, slack)
