"""From a fresh connection to a rig that may be armed: permission, directions, centre, zero and test moves."""

import math
from collections.abc import Callable

from upright.files.errors import BadInput, Failed, UprightError
from upright.firmware_bridge.protocol import ANGLE_ZEROED, HAS_SWITCHES, PLAIN_WIRING, POSITION_ZEROED
from upright.runtime.alignment import lean
from upright.runtime.calibration.probing import DirectionFinder
from upright.runtime.calibration.rig_check import PULSE_SLACK, check_by_moves, checking
from upright.runtime.calibration.zero import nudge_pole, take_zero
from upright.runtime.connection import Connection
from upright.runtime.matching import is_too_slow
from upright.sim.equations import wrap
from upright.sim.rig import Rig

LIFTED_RAD, LIFTED_S = 0.05, 0.3  # a balance policy takes over once the pole has been this near upright, this long
LIFT_WAIT_S = 120.0  # time enough to walk over to the rig
AGREEMENT_RAD, AGREEMENT_S = math.radians(0.2), 0.1  # a pole that hangs this near its zero, this long, confirms it

Confirm = Callable[[str], bool]


def get_permission(connection: Connection, confirm: Confirm | None, yes: bool) -> None:
    """Put every question to the owner before anything moves. `yes` permits moving, but cannot confirm the centre.

    Afterwards the rig has a centre, unless it `needs_homing`, which must wait until its directions are known.
    """
    rig, moving = connection.rig, "cart" if connection.rig.kind == "cart" else "arm"
    if not (yes or connection.simulated):
        if confirm is None:
            raise BadInput("This would move a real rig: pass `yes=True`, or a `confirm` function that asks its owner.")
        if not confirm(f"The rig on {connection.link.name} is about to move. Is everyone and everything clear of it?"):
            raise BadInput("Nothing was moved.")
    if connection.state.status & POSITION_ZEROED or needs_homing(connection):
        return
    question = f"Put the {moving} at the centre of its travel, let the pole hang, and stand clear. Is it at the centre?"
    if math.isfinite(rig.travel) and not (confirm and confirm(question)):
        raise BadInput(
            f"Nothing was moved: with no limit switches, only its owner can say that the {moving} is at the centre."
        )
    connection.zero_position()


def needs_homing(connection: Connection) -> bool:
    can_home = connection.info.features & HAS_SWITCHES and math.isfinite(connection.rig.travel)
    return bool(can_home) and not connection.state.status & POSITION_ZEROED


def prepare(connection: Connection, enter: Callable[[str], None]) -> None:
    """After `get_permission`, do the rest for a rig with known dynamics. `enter` is called with each phase's name."""
    rig = connection.rig
    _check_speed(connection)
    is_trusted = _simulates(connection, rig)
    if not (is_trusted or connection.directions_checked):
        enter("checking the directions")
        _check_by_pulses(connection)
    if needs_homing(connection):
        enter("finding the centre")
        connection.home()
    enter("taking the pole's zero")
    if not is_trusted:
        _take_zero_and_check(connection, enter)
    elif not _hangs_at_zero(connection):
        take_zero(connection)


def wait_for_lift(connection: Connection) -> None:
    """With the drive off, wait until a hand holds the pole upright. A simulated rig has a hand of its own."""
    model = connection.rig.model()
    start_s = last_down_s = connection.sample.time_s
    while (sample := connection.step()).time_s < last_down_s + LIFTED_S:
        if abs(lean(model, sample)) > LIFTED_RAD:
            last_down_s = sample.time_s
            if connection.simulated:
                connection.lift()
        if sample.time_s > start_s + LIFT_WAIT_S:
            raise Failed(f"Nobody lifted the pole in {LIFT_WAIT_S:g} s, and a balance policy cannot swing it up.")


def _check_speed(connection: Connection) -> None:
    """A board holds a DC drive to the speed that it can count, so the policy must have been trained with that limit."""
    rig, counts_per_s = connection.rig, connection.info.max_counts_per_s
    if is_too_slow(counts_per_s, rig):
        raise BadInput(
            f"This board can count up to {counts_per_s / rig.position_counts_per_unit:.3g} {rig.unit}/s, but "
            f"{rig.name} reaches {rig.top_speed():.3g} {rig.unit}/s in training: put `max_counts_per_s = "
            f"{counts_per_s}` in the rig file and train again, or use a faster board or an encoder with fewer counts."
        )


def _simulates(connection: Connection, rig: Rig) -> bool:
    """Whether the rig is a simulation of this very rig file, with no wire reversed, which needs no test moves."""
    stated = {rig.motor_direction, rig.position_direction, rig.angle_direction}
    is_plain = bool(connection.info.features & PLAIN_WIRING) and -1 not in stated
    return is_plain and getattr(connection.link, "simulates", None) == rig


def _take_zero_and_check(connection: Connection, enter: Callable[[str], None]) -> None:
    """The test moves come last, unless the pole is still: then they also give it the swing that its zero needs."""
    is_checked = False

    def check() -> None:
        nonlocal is_checked
        enter("checking the rig")
        check_by_moves(connection)
        is_checked = True

    def nudge(swing_rad: float) -> None:
        if is_checked:
            nudge_pole(connection, swing_rad)
        else:
            check()

    take_zero(connection, nudge)
    if not is_checked:
        check()


def _hangs_at_zero(connection: Connection) -> bool:
    """Whether the pole confirms the zero that the rig already has, so that a simulated rig need not take it again."""
    if not connection.state.status & ANGLE_ZEROED:
        return False
    return all(abs(wrap(sample.angle - math.pi)) < AGREEMENT_RAD for sample in connection.listen(AGREEMENT_S))


def _check_by_pulses(connection: Connection) -> None:
    """Refuse a gross mismatch before the guard is relied on. Wires get swapped, so directions are measured again."""
    stated = connection.rig
    finder = DirectionFinder(connection, stated)
    try:
        with checking(finder.samples, stated, PULSE_SLACK):
            found, _ = finder.perform()
        for key in ("motor_direction", "angle_direction"):
            if getattr(stated, key) not in (None, getattr(found, key)):
                raise Failed(
                    f"Test pulses show {key} = {getattr(found, key)}, where {stated.name} has {getattr(stated, key)}: "
                    "if the rig was rewired, put the wires back, or give --rig a file with the directions as they are."
                )
    except UprightError:
        connection.directions_checked = False
        raise
