"""The wide draw: random MuJoCo rigs with several flaws each. docs/benchmark-rigs.md describes it."""

import math
import random
from collections.abc import Collection
from dataclasses import dataclass, replace

from benchmarks.random_rigs import GROUPS, DrawnRig, draw_parts, draw_pole_and_rate, known_rig, load_inertia, stays_put
from benchmarks.wide.bounds import broken_bound
from benchmarks.wide.flaws import MOST_FRICTION_SKEW, NAMES, Sizes, WideFlaws, draw_flaws
from benchmarks.wide.plant import WidePlant
from benchmarks.wide.sensors import ABSOLUTE_COUNTS, HALF_GAP_RAD
from upright.firmware_bridge.simulated.lockstep import LockstepLink
from upright.sim.equations import PlantState, wrap
from upright.sim.mujoco.physics import Flaws
from upright.sim.rig import MAIN_COEFFICIENTS, Rig
from upright.sim.rig_file import edit_rig, parse_rig
from upright.sim.rig_file.measures import Measures


@dataclass(frozen=True)
class WideRig(DrawnRig):
    """Its `known` rig has the true masses and friction, but none of the other flaws in `wide`."""

    wide: WideFlaws
    flaw_names: tuple[str, ...]
    left_out: tuple[str, ...] = ()  # for each rig that was drawn in this place before it, the bound that it broke

    @property
    def folder_name(self) -> str:
        """It has the flaws in it, so that a kept log is never reused for the same rig with other flaws."""
        return "+".join((self.name, *self.flaw_names))

    def plant(self, state: PlantState | None = None) -> WidePlant:
        return WidePlant(self.bare, self.measures, self.flaws, self.wide, state)

    @property
    def modelled(self) -> Rig:
        """The known rig with those flaws that the equations have, as a good fit would give it."""
        wide = self.wide
        count_rad = math.tau / (2**wide.potentiometer_bits if wide.potentiometer_bits else ABSOLUTE_COUNTS)
        flaws = {
            "drive_delay_s": wide.command_delay_s,
            "position_delay_s": wide.position_delay_s,
            "angle_delay_s": wide.angle_delay_s,
            "drive_current_limit": wide.current_limit,
            "drive_coasting": float(wide.coasts),
            "drive_dead_band_skew": wide.dead_band_skew,
            "drive_bias": -wide.friction_skew * self.known.model().drive_friction,
            "pole_drag": wide.air_drag,
            "angle_noise": wide.noise_counts * count_rad,
            "angle_once_sin": wide.once_rad * math.cos(wide.once_phase),
            "angle_once_cos": wide.once_rad * math.sin(wide.once_phase),
            "angle_twice_sin": wide.twice_rad * math.cos(wide.twice_phase),
            "angle_twice_cos": wide.twice_rad * math.sin(wide.twice_phase),
        }
        if wide.potentiometer_bits:
            flaws |= {"angle_gap": 2 * HALF_GAP_RAD, "angle_gap_centre": wrap(math.pi + wide.mounting_rad)}
        exact = dict.fromkeys((*MAIN_COEFFICIENTS, "drive_damping", "drive_recoil"), 0.0)  # the least spreads remain
        return edit_rig(self.known, {"dynamics": flaws, "uncertainty": exact})

    def link(self, **changes: object) -> LockstepLink:
        link = super().link(**{"absolute_angle": self.wide.absolute_angle, **changes})
        rig = link.rig
        if not rig.setup.zeroed:  # a simulated board that starts with its zeros expects a hanging pole to read 0
            offset = rig.angle_direction * rig.plant.angle_sensor.hanging_counts
            rig.misread = lambda reading: (reading + offset) % ABSOLUTE_COUNTS
        return link


def draw_wide_rigs(count: int, seed: int, flaws: Collection[str] = NAMES) -> list[WideRig]:
    """The four groups take turns. A longer list begins with the shorter."""
    return [draw_wide_rig(index, seed, flaws) for index in range(count)]


def draw_wide_rig(index: int, seed: int, flaws: Collection[str] = NAMES) -> WideRig:
    """Of the flaws that the rig is drawn with, it keeps only those named in `flaws`. All else stays the same."""
    if unknown := set(flaws) - set(NAMES):
        raise ValueError(f"There is no flaw named {', '.join(sorted(unknown))}. The flaws are {', '.join(NAMES)}.")
    rng = random.Random(f"wide/{seed}/{index}")
    kind, drive = GROUPS[index % len(GROUPS)]
    name = f"wide-{seed}-{index:02}-{kind}-{drive}"
    left_out = []
    while True:
        tidy = _levelled(draw_parts(rng, name, kind, drive, *draw_pole_and_rate(rng)))
        drawn_flaws = draw_flaws(rng, tidy)
        whole = add_flaws(tidy, drawn_flaws)
        if not (bound := broken_bound(whole, whole.wide)):
            break
        left_out.append(bound)
    kept = {flaw: sizes for flaw, sizes in drawn_flaws.items() if flaw in flaws}
    return replace(add_flaws(tidy, kept), left_out=tuple(left_out))


def add_flaws(tidy: DrawnRig, named_sizes: dict[str, Sizes]) -> WideRig:
    wide = WideFlaws(**{key: size for sizes in named_sizes.values() for key, size in sizes.items()})
    bare, measures, flaws = tidy.bare, tidy.measures, tidy.flaws
    if wide.absolute_angle:
        key = "angle_counts_per_turn"
        text = bare.text.replace(f"{key} = {bare.angle_counts_per_turn:g}", f"{key} = {ABSOLUTE_COUNTS}")
        bare = parse_rig(text, bare.name)
    if wide.arm_to_pole_mass:
        measures, flaws = _with_light_arm(measures, flaws, wide.arm_to_pole_mass)
    if wide.bearing_sticks_rad:
        flaws = replace(flaws, pole_sticks_rad=wide.bearing_sticks_rad)
    known = known_rig(bare, measures, flaws)
    return WideRig(tidy.name, bare, known, tidy.wiring, measures, flaws, wide, tuple(named_sizes))


def _with_light_arm(measures: Measures, flaws: Flaws, arm_to_pole_mass: float) -> tuple[Measures, Flaws]:
    """A DC motor shrinks with its load, so the acceleration stays in its range. A stepper keeps its pull-out torque."""
    light = replace(measures, arm_mass_kg=arm_to_pole_mass * (measures.pole_mass_kg + measures.tip_mass_kg))
    scale = load_inertia(light) / load_inertia(measures)
    if measures.motor_stall_torque_nm is None:
        return light, replace(flaws, pull_out=flaws.pull_out / scale)
    torque, rotor = scale * measures.motor_stall_torque_nm, scale * measures.motor_inertia_kg_m2
    return replace(light, motor_stall_torque_nm=torque, motor_inertia_kg_m2=rotor), flaws


def _levelled(tidy: DrawnRig) -> DrawnRig:
    """Halve the base's tilt until nothing rolls away, even in a direction that has the least friction."""
    flaws = tidy.flaws
    least_friction = flaws.friction * (1 - MOST_FRICTION_SKEW)
    while not stays_put(tidy.measures, replace(flaws, friction=least_friction)):
        flaws = replace(flaws, tilt_rad=flaws.tilt_rad / 2, side_tilt_rad=flaws.side_tilt_rad / 2)
    return replace(tidy, flaws=flaws)
