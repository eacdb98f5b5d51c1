"""Domain randomisation: draws of the rigs that a rig file might really describe."""

import math

import numpy as np

from upright.sim.arrays import Array
from upright.sim.equations import DELAY_KEYS, FLAWLESS, Model
from upright.sim.rig import MAIN_COEFFICIENTS, MAX_DEAD_BAND, Rig
from upright.sim.sensors import MAGNET_KEYS

# A coefficient's spread is how far it varies to either side.
STANDARD_ERRORS = 3  # the spread of a coefficient that has a stated uncertainty
UNFITTED_SPREAD = 0.15  # of its value, for one that has none

# The least spreads however good the fit, as shares of the value.
DRIVE_FLOOR = 0.10  # motors warm up and supplies sag
POLE_FLOOR = 0.05  # smaller, as a pole's length does not change
POLE_SHARE_FLOOR = 0.04  # for κρ, which is a ratio of masses
LOOSE_FLOOR = 0.3  # friction, dead band, lag and steady pulls are the least repeatable

# The least spreads in absolute terms. A fit can give 0 for these, but no real rig is free of them.
LEAST_COMMAND_SPREAD = 0.005  # of a full command, for the drive's friction and its dead band
LEAST_POLE_DAMPING_SPREAD = 0.02  # 1/s
LEAST_LAG_SPREAD_S = 0.003
TILT_RAD = math.radians(0.5)  # of a track that was levelled by eye
ANGLE_OFFSET_RAD = math.radians(2)  # dry friction can leave a hanging pole 1.5° off its zero

# A flaw varies only on a rig that has it. For each, the least spread as a share of its value, and in absolute terms.
FLAW_SPREADS = {
    "drive_current_limit": (DRIVE_FLOOR, 0.0),
    "drive_coasting": (DRIVE_FLOOR, 0.0),
    "drive_dead_band_skew": (0.0, 0.05),
    "pole_drag": (LOOSE_FLOOR, 0.0),
    **dict.fromkeys(DELAY_KEYS, (0.0, 0.002)),
    **dict.fromkeys(("position_noise", "angle_noise"), (0.2, 0.0)),
    **dict.fromkeys(MAGNET_KEYS, (0.0, math.radians(0.1))),
    "angle_gap": (0.03, 0.0),
    "angle_gap_centre": (0.0, math.radians(1)),
    "vibration_hz": (0.1, 0.0),
    "vibration_damping": (0.6, 0.0),
    "vibration_gain": (LOOSE_FLOOR, 0.0),
}
# At the top, an error in one of these is an offset, which ANGLE_OFFSET_RAD and the run's trim already allow for.
MOST_SPREADS = dict.fromkeys(MAGNET_KEYS, math.radians(0.25)) | {"angle_gap": math.radians(1.5)}

# Half of the training rigs crowd towards the edges of the spreads, since a policy fails there first.
EDGE_WIDENING = 1.15  # so that the edges of the acceptance test lie inside what was trained on
EDGE_POWER = 0.4  # below 1, which moves a uniform draw outwards
# The other half have the smaller offset that a run's own zero leaves, since a policy must be steadiest there.
USUAL_OFFSET_SHARE = 0.3

# However uncertain the fit, a drawn rig stays physically possible.
MAX_SHRINKAGE = 3  # a main coefficient never falls below its value divided by this
# No other coefficient can be negative.
SIGNED = (
    *("drive_bias", "drive_spring", "drive_dead_band_skew", "vibration_gain"),
    *("angle_offset", "angle_gap_centre", *MAGNET_KEYS),
)


def spreads(rig: Rig) -> Model:
    """How far each coefficient may be from its value, to either side."""
    model = rig.model()

    def spread(key: str, floor: float, least: float = 0.0) -> float:
        size = abs(getattr(model, key))
        stated = STANDARD_ERRORS * rig.uncertainty[key] if key in rig.uncertainty else UNFITTED_SPREAD * size
        return max(stated, floor * size, least)

    def dc_spread(key: str, floor: float, least: float = 0.0) -> float:
        """A stepper moves exactly as it is told, so these coefficients vary only for a DC motor."""
        return spread(key, floor, least) if rig.drive == "dc" else 0.0

    def flaw_spread(key: str, floor: float, least: float) -> float:
        if (value := getattr(model, key)) == FLAWLESS[key]:
            return 0.0
        stated = STANDARD_ERRORS * rig.uncertainty.get(key, 0.0)
        return max(min(stated, MOST_SPREADS.get(key, math.inf)), floor * abs(value), least)

    return Model(
        drive_gain=dc_spread("drive_gain", DRIVE_FLOOR),
        drive_damping=dc_spread("drive_damping", DRIVE_FLOOR),
        drive_friction=dc_spread("drive_friction", LOOSE_FLOOR, LEAST_COMMAND_SPREAD * model.drive_gain),
        drive_recoil=dc_spread("drive_recoil", POLE_SHARE_FLOOR),
        pole_gravity=spread("pole_gravity", POLE_FLOOR),
        pole_coupling=spread("pole_coupling", POLE_FLOOR),
        pole_damping=spread("pole_damping", LOOSE_FLOOR, LEAST_POLE_DAMPING_SPREAD),
        pole_friction=spread("pole_friction", LOOSE_FLOOR),
        drive_dead_band=dc_spread("drive_dead_band", LOOSE_FLOOR, LEAST_COMMAND_SPREAD),
        drive_lag_s=spread("drive_lag_s", LOOSE_FLOOR, LEAST_LAG_SPREAD_S),
        drive_bias=dc_spread("drive_bias", LOOSE_FLOOR, TILT_RAD * model.pole_gravity / model.pole_coupling),
        drive_spring=dc_spread("drive_spring", LOOSE_FLOOR),
        angle_offset=ANGLE_OFFSET_RAD,
        **{key: flaw_spread(key, *floors) for key, floors in FLAW_SPREADS.items()},
        rotary=0.0,
        max_speed=0.0,
    )


def draw_models(
    rig: Rig, count: int, rng: np.random.Generator, *, training: bool = False, spread: float = 1.0
) -> Array:
    """Coefficients as [field of Model, rig]. They are uniform over `spread` times the spreads, unless `training`."""
    nominal, row = rig.model(), Model._fields.index
    draws = rng.uniform(-1, 1, (len(Model._fields), count))
    if training:
        edge_draws, usual_draws = draws[:, ::2], draws[:, 1::2]
        edge_draws[:] = EDGE_WIDENING * np.sign(edge_draws) * np.abs(edge_draws) ** EDGE_POWER
        usual_draws[row("angle_offset")] *= USUAL_OFFSET_SHARE
    if rig.kind == "cart":  # ρ = ω²/g, so the two vary together
        draws[row("pole_coupling")] = draws[row("pole_gravity")]
    models = np.array(nominal)[:, None] + spread * np.array(spreads(rig))[:, None] * draws
    # The spread of κ is that of κρ, so the change of ρ is taken out of it.
    models[row("drive_recoil")] *= nominal.pole_coupling / models[row("pole_coupling")].clip(min=1e-9)
    _keep_physical(models, nominal)
    return models


def highest_pole_share(nominal: Model) -> float:
    """The highest κρ that a varied copy of this model may have: halfway to 1, where the equations are singular."""
    return (1 + nominal.drive_recoil * nominal.pole_coupling) / 2


def _keep_physical(models: Array, nominal: Model) -> None:
    """Clip the drawn coefficients in place."""
    rows = dict(zip(Model._fields, models, strict=True))
    for key, values in rows.items():
        if key in (*MAIN_COEFFICIENTS, "drive_current_limit", "vibration_hz"):
            values[:] = values.clip(min=getattr(nominal, key) / MAX_SHRINKAGE)
        elif key not in SIGNED:
            values[:] = values.clip(min=0)
    rows["drive_coasting"][:] = rows["drive_coasting"].clip(max=1)
    rows["drive_dead_band_skew"][:] = skew = rows["drive_dead_band_skew"].clip(-1, 1)
    rows["drive_dead_band"][:] = rows["drive_dead_band"].clip(max=MAX_DEAD_BAND / (1 + np.abs(skew)))
    rows["drive_recoil"][:] = rows["drive_recoil"].clip(max=highest_pole_share(nominal) / rows["pole_coupling"])
