"""What a swinging pole does to a DC drive that is switched off.

The pole shakes the drive, so dry friction no longer holds it. Any steady pull, such as a tilt or friction that differs
by direction, then makes it drift for as long as the pole swings.
"""

import math

from upright.sim.equations import PlantState, advance
from upright.sim.rig import Rig

HEAVY_SWAY, LIGHT_SWAY = 0.2, 0.1  # κ, as a share of the travel
COASTING_S, STEP_S = 15.0, 0.05
SAFE_SHARE = 0.85  # of the travel; the rest is for what the model does not have, such as cogging


def has_heavy_pole(rig: Rig) -> bool:
    """Whether the pole sways a free drive over a good part of its travel."""
    return rig.model().drive_recoil > HEAVY_SWAY * rig.travel


def may_drift_to_a_stop(rig: Rig) -> bool:
    """Whether a pole that is left to go over the top would shake the free drive to an end stop, by the rig's model."""
    model = rig.model()._replace(drive_damping=0.0)  # an open bridge carries no current, so back EMF cannot brake
    if model.drive_recoil <= LIGHT_SWAY * rig.travel:
        return False
    room = SAFE_SHARE * rig.travel - model.drive_recoil  # braking can leave the drive about κ from the centre
    for side in (1, -1):
        spin = side * math.sqrt(model.pole_gravity)
        state = PlantState(0.0, -model.drive_recoil * spin, 0.0, spin, 0.0)  # with no momentum, as after braking
        for _ in range(round(COASTING_S / STEP_S)):
            state = advance(model, state, 0.0, STEP_S)
            if abs(state.position) > room:
                return True
    return False
