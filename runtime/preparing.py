"""From a fresh connection to a rig that may be armed: the owner's leave, the directions, the centre and the zero."""

import math
from collections.abc import Callable

from upright.firmware_bridge.protocol import HAS_SWITCHES, POSITION_ZEROED
from upright.runtime.connection import Connection
from upright.sim.errors import BadInput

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
