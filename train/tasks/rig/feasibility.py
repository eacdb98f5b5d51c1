"""Whether a rig is strong and quick enough for a task, from its constants alone."""

import math
from typing import NamedTuple

from upright.files.errors import Failed
from upright.sim.rig import MAIN_COEFFICIENTS, Rig
from upright.sim.scores import SWING_UP_S
from upright.train.tasks.rig.randomise import ANGLE_OFFSET_RAD, spreads
from upright.train.tasks.rig.scales import scales_of

NARROW_MARGIN = 4.0  # a margin below this can matter to training: every preset has more

# The bounds below are generous, so that they refuse only a rig on which no controller could pass.
DELAY_TICKS = 1.5  # a command acts a tick late, and is then held for a tick
MAX_DELAY_RAD = 1.0  # of the pole's free swing; in this time a lean grows nearly three times
# With its zero off, the pole has a lean that the drive must catch before the policy can know of it.
LEAST_DRIVE = 1.5 * ANGLE_OFFSET_RAD  # the strength and the top speed that this takes, in natural units
LEAST_REACH = 2 * ANGLE_OFFSET_RAD  # and the room
MAX_COUNT_RAD = 0.15  # one count of the pole's encoder; a coarser one hardly sees a lean that can still be caught
MAX_SPREAD = 0.9  # of a main coefficient's value; beyond it, some randomised rigs have almost no drive or gravity
MOSTLY_FRICTION = 0.5  # the share of the motor's force above which friction is named as the cause

# A swing-up pumps the pole at resonance. The swing then grows by half the pivot's acceleration, in g, in each radian.
SWING_UP_IMPULSE = 5  # acceleration times time, in natural units, for the swing of about 2.5 that reaches the top
SQUARE_WAVE_GAIN = 4 / math.pi  # the first harmonic of full commands to either side
PUMPING_GAIN = 2  # the most acceleration at resonance, for each unit of top speed or of reach
# The acceleration that the bearing's losses take at a full swing, for each unit of d/ω and of f/ω².
DAMPING_LOSS, FRICTION_LOSS = 2, 1.5


class Shortfall(NamedTuple):
    """One way in which a rig can fall short."""

    part: str
    fault: str
    evidence: str  # the figure behind it, and where that comes from
    remedy: str

    def sentence(self, verb: str) -> str:
        return f"{self.part} {verb} {self.fault} ({self.evidence}): {self.remedy}"


def margins(rig: Rig, task: str) -> dict[Shortfall, float]:
    """For each shortfall, the ratio of what the rig has to the least that any policy needs. The smallest is first."""
    model, scales = rig.model(), scales_of(rig)
    delay_s = DELAY_TICKS * rig.period_s + model.drive_lag_s + rig.delay_s
    weak, slow = _strength_limit(rig), speed_limit(rig)
    short = Shortfall(
        "the travel",
        "too short for this pole",
        f"`travel` is {rig.travel:g} {rig.unit}",
        "use a shorter pole or more travel",
    )
    coarse = Shortfall(
        "the pole's encoder", "too coarse", f"it has {rig.angle_counts_per_turn:g} counts a turn", "use a finer one"
    )
    relative_spreads = {key: getattr(spreads(rig), key) / getattr(model, key) for key in MAIN_COEFFICIENTS}
    widest = max(relative_spreads, key=relative_spreads.__getitem__)
    uncertain = Shortfall(
        "the fit",
        "too uncertain",
        f"`{widest}` is known only to ±{relative_spreads[widest]:.0%}",
        "record more with `upright calibrate`",
    )
    speed, reach = scales.top_speed / scales.speed, scales.reach / scales.length  # in natural units
    ratios = [
        (_delay_limit(rig, delay_s), MAX_DELAY_RAD / (scales.omega * delay_s)),
        (weak, scales.strength / LEAST_DRIVE),
        (slow, speed / LEAST_DRIVE),
        (short, reach / LEAST_REACH),
        (coarse, MAX_COUNT_RAD * rig.angle_counts_per_rad),
        (uncertain, MAX_SPREAD / relative_spreads[widest]),
    ]
    if task == "swing-up":
        pumping = [
            (weak, SQUARE_WAVE_GAIN * scales.strength),
            (slow, PUMPING_GAIN * speed),
            (short, PUMPING_GAIN * reach),
        ]
        ratios += _swing_up_margins(rig, pumping)
    smallest: dict[Shortfall, float] = {}
    for shortfall, ratio in sorted(ratios, key=lambda pair: pair[1]):
        smallest.setdefault(shortfall, ratio)
    return smallest


def check_feasible(rig: Rig, task: str) -> None:
    if causes := [shortfall.sentence("is") for shortfall, ratio in margins(rig, task).items() if ratio < 1]:
        raise Failed(f"No policy can pass the {task} task on {rig.name}, because {'; and '.join(causes)}.")


def _swing_up_margins(rig: Rig, pumping: list[tuple[Shortfall, float]]) -> list[tuple[Shortfall, float]]:
    """`pumping` has the most acceleration at resonance that each limit allows.

    That must swing the pole up in time, and also make up for the losses in its bearing.
    """
    model, omega = rig.model(), scales_of(rig).omega
    without_losses = SWING_UP_IMPULSE / (omega * SWING_UP_S)
    losses = {
        "pole_damping": DAMPING_LOSS * model.pole_damping / omega,
        "pole_friction": FRICTION_LOSS * model.pole_friction / model.pole_gravity,
    }
    needed = without_losses + sum(losses.values())
    if sum(losses.values()) < without_losses:
        return [(shortfall, allowed / needed) for shortfall, allowed in pumping]

    # The bearing takes most of what is needed, so it is named as a cause of its own.
    key, lost_share = max(losses, key=losses.__getitem__), 1 - without_losses / needed
    tightest, least_allowed = min(pumping, key=lambda pair: pair[1])
    stiff = Shortfall(
        "the pole's bearing",
        "too stiff for this rig to swing the pole up",
        f"`{key}` is {getattr(model, key):.3g}, so the bearing takes {lost_share:.0%} of what a swing needs",
        f"free the bearing, or else {tightest.remedy}",
    )
    others = [(shortfall, allowed / without_losses) for shortfall, allowed in pumping]
    return [(stiff, least_allowed / needed), *others]


def _delay_limit(rig: Rig, delay_s: float) -> Shortfall:
    lag_s, doubling_s = rig.model().drive_lag_s + rig.delay_s, math.log(2) / scales_of(rig).omega
    evidence = f"a command takes {1000 * delay_s:.0f} ms to act, "
    evidence += f"and the pole's lean doubles in {1000 * doubling_s:.0f} ms"
    if lag_s > delay_s / 2:
        keys = "`drive_delay_s` with `drive_lag_s`" if rig.delay_s else "`drive_lag_s`"
        evidence += f"; {keys} is {1000 * lag_s:.0f} ms of that delay"
        return Shortfall("the drive", "too late", evidence, "use a drive that answers sooner, or a longer pole")
    return Shortfall("the loop", "too slow", evidence, "raise `rate_hz` or use a longer pole")


def _strength_limit(rig: Rig) -> Shortfall:
    remedy = "raise `max_acceleration`" if rig.drive == "stepper" else "use a stronger motor or a higher voltage"
    if rig.max_command < 1:
        remedy = "raise `max_command`"
    evidence = f"it accelerates the pivot at {scales_of(rig).strength:.2g} g"
    return _friction_limit(rig) or Shortfall("the drive", "too weak", evidence, remedy)


def _friction_limit(rig: Rig) -> Shortfall | None:
    """If friction takes most of the motor's force, that is why the drive is weak or slow."""
    model = rig.model()
    if (lost := model.drive_friction / model.drive_gain) < MOSTLY_FRICTION:
        return None
    evidence = f"`drive_friction` takes {lost:.0%} of its force"
    return Shortfall("the drive", "too stiff", evidence, "free the drive, or use a stronger motor or a higher voltage")


def speed_limit(rig: Rig) -> Shortfall:
    """Names what sets the top speed: the rig file, the board, friction or the motor."""
    top_speed = scales_of(rig).top_speed
    speed = f"{top_speed:.2g} {rig.unit}/s"
    if top_speed == rig.max_speed:
        evidence = f"`max_speed` in the rig file holds it to {speed}"
        remedy = "raise `max_speed`, if the rig can go faster"
    elif top_speed == rig.countable_speed:
        evidence = f"`max_counts_per_s` holds it to {speed}"
        remedy = "use a board that counts faster, or a coarser encoder"
    elif rig.max_command < 1:
        evidence, remedy = f"`max_command` holds it to {speed}", "raise `max_command`"
    elif friction := _friction_limit(rig):
        return friction
    else:
        evidence = f"its motor reaches {speed}"
        remedy = "use a faster gearing, a higher voltage or a shorter pole"
    return Shortfall("the drive", "too slow", evidence, remedy)
