"""A MuJoCo build of any rig file, from masses and lengths that give its coefficients."""

import math

from upright.files.errors import BadInput
from upright.sim.equations import GRAVITY, ROD_LENGTH_RATIO, PlantState
from upright.sim.mujoco.physics import Flaws, MujocoPlant
from upright.sim.rig import Rig
from upright.sim.rig_file.measures import Measures

POLE_KG = 0.1  # only ratios of masses matter
LEAST_POLE_SHARE = 1e-4  # κρ; a stepper's 0 would need an infinitely heavy drive
LEAST_DAMPING = 1e-6  # 1/s; a damping of 0 would need an infinitely fast motor


def mujoco_twin(rig: Rig, state: PlantState) -> MujocoPlant:
    """The pole is a uniform rod. A steady pull on the drive and an offset of the angle are left out."""
    model = rig.model()
    length = ROD_LENGTH_RATIO * GRAVITY / model.pole_gravity
    arm = model.pole_coupling * length / ROD_LENGTH_RATIO if model.rotary else 1.0
    recoil = max(model.drive_recoil, LEAST_POLE_SHARE / model.pole_coupling)
    inertia = POLE_KG * length / 2 * arm / recoil  # all that the motor moves
    carriage_inertia = inertia - POLE_KG * arm**2
    if carriage_inertia <= 0:
        raise BadInput(
            f"The pole of {rig.name} is too heavy for its drive to be built from a uniform rod: leave out --mujoco."
        )
    measures = Measures(
        pole_length_m=length,
        pole_mass_kg=POLE_KG,
        cart_mass_kg=carriage_inertia,
        pulley_radius_m=1.0,
        arm_length_m=arm,
        arm_mass_kg=3 * carriage_inertia / arm**2,
        motor_stall_torque_nm=model.drive_gain * inertia,
        motor_free_speed_rpm=model.drive_gain / max(model.drive_damping, LEAST_DAMPING) * 60 / math.tau,
    )
    flaws = Flaws(
        friction=model.drive_friction / model.drive_gain,
        dead_band=model.drive_dead_band,
        lag_s=model.drive_lag_s,
        delay_s=model.drive_delay_s,
        cable=model.drive_spring * rig.usable_travel / model.drive_gain,
        pole_damping_per_s=model.pole_damping,
        pole_sticks_rad=model.pole_friction / model.pole_gravity,
    )
    try:
        return MujocoPlant(rig, measures, flaws, state)
    except ValueError as error:  # MuJoCo refuses a body that is too light or too small
        reason = str(error).splitlines()[0].removeprefix("Error: ")
        raise BadInput(f"MuJoCo cannot build {rig.name} ({reason}): leave out --mujoco.") from None
