"""From a fresh connection to a rig that may be armed: the owner's leave, the directions, the centre and the zero."""

import math
from collections.abc import Callable

from upright.firmware_bridge.protocol import HAS_SWITCHES, POSITION_ZEROED
from upright.runtime.connection import Connection
from upright.runtime.probing import find_directions
from upright.runtime.zero import take_zero
from upright.sim.errors import BadInput, Failed

Confirm = Callable[[str], bool]


def get_leave(connection: Connection, confirm: Confirm | None, yes: bool) -> None:
    """Put every question to the owner before anything moves. `yes` gives leave to move, but not the centre.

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
    """After `get_leave`, do the rest for a rig with known dynamics. `enter` is told each phase."""
    if not connection.directions_checked:
        enter("checking the directions")
        _check_directions(connection)
    if needs_homing(connection):
        enter("finding the centre")
        connection.home()
    enter("taking the pole's zero")
    take_zero(connection)


def _check_directions(connection: Connection) -> None:
    """Wires get swapped, so even directions that were measured once are not taken on trust."""
    stated = connection.rig
    found = find_directions(connection, stated)
    for key in ("motor_direction", "angle_direction"):
        if getattr(stated, key) not in (None, getattr(found, key)):
            connection.directions_checked = False
            raise Failed(
                f"Test pulses show {key} = {getattr(found, key)}, where {stated.name} has {getattr(stated, key)}: "
                "if the rig was rewired, put the wires back, or give --rig a file with the directions as they are now."
            )
