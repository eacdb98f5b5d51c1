"""Whether a rig is strong and quick enough for a task, from its constants alone."""

import math
from typing import NamedTuple

from upright.sim.errors import Failed
from upright.sim.rig import Rig
from upright.train.tasks.evaluate import SWING_UP_S
from upright.train.tasks.randomise import ANGLE_OFFSET_RAD, spreads
from upright.train.tasks.scales import scales_of


class Margin(NamedTuple):
    ratio: float  # what the rig has, over the least with which any policy could succeed
    advice: str


def tightest_margin(rig: Rig, task: str) -> Margin:
    model, scales = rig.model(), scales_of(rig)
    delay_s = 1.5 * rig.period_s + model.drive_lag_s
    stronger = "raise `max_acceleration`" if rig.drive == "stepper" else "use a stronger motor or a higher voltage"
    faster = (
        "raise `max_speed`" if rig.drive == "stepper" else "use a faster gearing, a coarser encoder or a shorter pole"
    )
    weak = f"the drive is too weak: it accelerates the pivot at {scales.strength:.2g} g; {stronger}"
    slow = f"the drive is too slow: its top speed is {scales.top_speed:.2g} {rig.unit}/s; {faster}"
    short = f"the travel of {rig.travel:g} {rig.unit} is too short for this pole; use a shorter pole or more travel"
    widest = max(
        ("drive_gain", "pole_gravity", "pole_coupling"),
        key=lambda key: getattr(spreads(rig), key) / getattr(model, key),
    )
    doubt = getattr(spreads(rig), widest) / getattr(model, widest)
    margins = [
        Margin(
            0.9 / (scales.omega * delay_s),
            f"the loop is too slow: a command takes {1000 * delay_s:.0f} ms to act, and the pole's lean doubles in "
            f"{1000 * math.log(2) / scales.omega:.0f} ms; raise `rate_hz` or use a longer pole",
        ),
        # With its zero off, the pole has a lean that the drive must catch before the policy can know of it.
        Margin(scales.strength / (1.5 * ANGLE_OFFSET_RAD), weak),
        Margin(scales.top_speed / scales.speed / (1.5 * ANGLE_OFFSET_RAD), slow),
        Margin(scales.reach / scales.length / (2 * ANGLE_OFFSET_RAD), short),
        Margin(
            0.15 * rig.angle_counts_per_rad,
            f"the pole's encoder is too coarse, at {rig.angle_counts_per_turn:g} counts a turn",
        ),
        Margin(0.9 / doubt, f"`{widest}` is known only to ±{doubt:.0%}; record more with `upright calibrate`"),
    ]
    if task == "swing-up":
        # At resonance, a swing grows by half the pivot's acceleration in g for each radian, and must reach about 2.5.
        needed = 5 / (scales.omega * SWING_UP_S) + 2 * model.pole_damping / scales.omega
        needed += 1.5 * model.pole_friction / model.pole_gravity
        tail = f", or it cannot swing the pole up within {SWING_UP_S:g} s"
        margins += [
            Margin(4 / math.pi * scales.strength / needed, weak + tail),
            Margin(2 * scales.top_speed / scales.speed / needed, slow + tail),
            Margin(2 * scales.reach / scales.length / needed, short + tail),
        ]
    return min(margins)


def check_feasible(rig: Rig, task: str) -> None:
    if (margin := tightest_margin(rig, task)).ratio < 1:
        raise Failed(f"No policy can pass the {task} task on {rig.name}, because {margin.advice}.")
