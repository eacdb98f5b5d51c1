"""Whether the travel is really free, found at a speed at which an end stop does no harm.

Limit switches show it during homing. A rig without them makes a *walk*: a slow move to each side and back.
"""

import math
from collections import deque

from upright.files.errors import BadInput, Failed
from upright.firmware_bridge.faults import Fault
from upright.firmware_bridge.protocol import POSITION_ZEROED, SWITCH_A, SWITCH_B
from upright.identify.rough.calibration_fit import DRIVE_NOT_FOLLOWING
from upright.runtime.calibration.excitation import DELAY_TICKS, Moves, confine, perform, state_between
from upright.runtime.connection import Connection, Sample
from upright.runtime.stream import RigFault
from upright.sim.equations import GRAVITY, Model, PlantState, accelerations, clip
from upright.sim.guard import highest_command
from upright.sim.inverse import command_for, force_for, friction_at
from upright.sim.rig import Rig

# The walk's speed.
WALKING_SPEED = 0.12  # m/s at the pole's pivot: the speed after a fall of less than a millimetre
MOST_TRAVELS_PER_S = 0.5  # so that a frozen host's last command cannot use up the margin to the end stop
MOST_TURNING_SPEED = 1.0  # rad/s, for an arm
KNOWN_WAY_FACTOR = 3.5  # times the walking speed, where the way is known to be free
ACCELERATION_G = 0.15  # gentle, so that the pole swings little
ACCELERATION_SHARE = 0.5  # of the drive's gain at most, which leaves the rest for feedback
SPARE_S, SPARE_FACTOR = 10.0, 8  # a leg may take this long, plus this many times the walk from the centre to one side

# The PI controller of that speed.
BANDWIDTH = 10.0  # 1/s; low enough for a drive with an unknown delay
FIRST_BANDWIDTH = 4.0  # while only the pulses have measured the drive; a delay makes them underestimate its gain
MOST_BANDWIDTH_SHARE = 0.3  # of the control rate, for a stable loop

# The guard during a walk.
GUARD_MARGIN = 0.05  # of the travel, beyond the end of the walk
GUARD_STEP = 1.1  # the factor by which a limit that is too near grows
BREAKAWAY_MARGIN = 1.5  # the guard must allow this many breakaway commands

# A DC drive shows a stop by standing still. It first pushes harder, in case friction is what holds it.
STICKING_S = 0.1  # without movement, after which the extra push starts to grow
PUSH_S = 0.8  # in which it grows to twice the breakaway command, and
PUSH_MARGIN = 0.05  # this much of a full command besides
KEPT_PUSH = 0.4  # the share of that extra push which stays once the drive moves
STALL_S = 1.5  # without movement, after which the way counts as blocked
STILL_COUNTS = 1.5  # a flicker of one count is not movement,
STILL_SHARE = 0.3  # nor is creeping at less than this share of the walking speed

# A stepper counts on at a stop, which shows only as a jolt of the pole.
LEAST_JOLT_RAD = 0.08  # the swing that a stop must cause, to stand out from the pole's friction and the base's tilt
JOLT_SHARE = 0.6  # of the walking speed, which the pivot must seem to have lost
JOLT_NOISES = 5  # with this many standard deviations on top, of the angle's noise or of what the walk has shown so far
USUAL_JOLT_S = 1.0  # which is averaged over this long
JOLT_PHASE = 0.6  # ω·t; the pole's spin is averaged over this long before and after a jolt

NEAREST_SWITCH = 1 / 8  # of the travel; presses that lie nearer to their middle are all of the same switch
CONTACT_FAULTS = (Fault.END_STOP, Fault.NO_COUNTS, Fault.LIMIT_SWITCH)


class Blocked(Exception):
    """The walk met something. The message says how that showed."""


class TravelCheck:
    """Keeps track of how much of the travel is known to be free, and checks more before a stage that needs more."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._free = 0.0  # to either side of the centre
        self._to_switch: float | None = None  # from the centre, if homing has measured it

    def home(self) -> None:
        """Home, and note where the limit switches are, so that no walk is needed."""
        connection = self.connection
        pressed: list[float] = []  # the positions at which a switch was pressed

        def note(sample: Sample) -> None:
            if connection.state.status & (SWITCH_A | SWITCH_B):
                pressed.append(sample.position)

        try:
            with connection.recording(note):
                connection.home()
        finally:
            middle = (min(pressed, default=0.0) + max(pressed, default=0.0)) / 2
            to_switch = min((abs(position - middle) for position in pressed), default=0.0)
            if to_switch > NEAREST_SWITCH * connection.rig.travel:
                self._to_switch = to_switch
                if not connection.state.status & POSITION_ZEROED:  # homing failed, and a wrong travel may be why
                    self._check_switches(connection.rig.travel)

    def clear(self, rig: Rig, breakaway: float, distance: float) -> None:
        """Raise BadInput if the rig cannot go this far to both sides. Its dynamics need only be rough."""
        if self._to_switch is not None:
            self._check_switches(distance)
        elif self._free < distance and math.isfinite(rig.travel):
            self._walk(rig, breakaway, distance)
            self._free = distance

    def _check_switches(self, distance: float) -> None:
        rig = self.connection.rig
        if self._to_switch is not None and self._to_switch < distance:
            self.connection.forget_centre()
            raise BadInput(
                f"The limit switches are {self._to_switch:.3g} {rig.unit} from the centre, but `travel` in {rig.name} "
                f"is {rig.travel:g}: either `travel` is too large, or `position_counts_per_unit` is."
            ) from None

    def _walk(self, rig: Rig, breakaway: float, distance: float) -> None:
        connection = self.connection
        limits = rig.limits()._replace(position=distance + GUARD_MARGIN * rig.travel)
        # Near its limit, the guard would hold a strong drive's commands inside a wide dead band.
        speed, needed = _walking_speed(rig), min(BREAKAWAY_MARGIN * breakaway, rig.max_command)
        while highest_command(limits, distance, speed, speed) < needed and limits.position < 2 * rig.travel:
            limits = limits._replace(position=GUARD_STEP * limits.position)
        confine(connection, rig, breakaway, limits.position)
        samples: list[Sample] = []

        def walk(moves: Moves) -> None:
            Walk(moves, breakaway, self._free).go()

        try:
            perform(connection, rig.model(), distance, walk, samples.append)
        except Blocked as blocked:
            evidence = str(blocked)
        except RigFault as error:
            if error.fault not in CONTACT_FAULTS:
                raise
            at_switch = error.fault == Fault.LIMIT_SWITCH
            evidence = "a limit switch was pressed" if at_switch else "its position stood still"
        else:
            return
        where = samples[-1].position
        connection.forget_centre()
        moving = "cart" if rig.kind == "cart" else "arm"
        raise BadInput(
            f"On a slow walk, the {moving} was stopped {abs(where):.3g} {rig.unit} from the centre ({evidence}), but "
            f"`travel` in {rig.name} is {rig.travel:g}. If it stands at an end stop, either `travel` is too large (it "
            f"is half of the whole way between the stops), or the {moving} did not start at the centre, or "
            "`position_counts_per_unit` is too large. If not, look for what stopped it. The centre is forgotten."
        )


class Walk:
    """To one side of `moves.room`, to the other, and back to the centre. Raises `Blocked` at the first obstacle."""

    def __init__(self, moves: Moves, breakaway: float, free: float) -> None:
        self.moves, self.rig = moves, moves.connection.rig
        self._slow = _walking_speed(self.rig)
        self._acceleration = min(ACCELERATION_G * moves.one_g, ACCELERATION_SHARE * moves.model.drive_gain)
        self._strongest_push = 2 * breakaway + PUSH_MARGIN if self.rig.drive == "dc" else 0.0
        self._free = {1: free, -1: free}  # how far each side is known to be free
        # Before the first walk, only the pulses have measured the pole, which is too rough to detect a jolt.
        self._jolts = Jolts(moves.model, self.rig.period_s) if self.rig.drive == "stepper" and free else None
        self._bandwidth = min(BANDWIDTH if free else FIRST_BANDWIDTH, MOST_BANDWIDTH_SHARE * self.rig.rate_hz)
        self._wanted_speed = self._integral = 0.0
        self._last_moved = moves.connection.sample

    def go(self) -> None:
        side = 1 if self.moves.connection.sample.position >= 0 else -1
        self._leg(side, self.moves.room)
        self._leg(-side, self.moves.room)
        self._leg(side, 0.0)

    def _leg(self, side: int, distance: float) -> None:
        """Walk towards this side, 1 or -1, until the rig would come to rest at `distance` from the centre."""
        moves, delay_s = self.moves, DELAY_TICKS * self.rig.period_s + self.rig.delay_s
        self._integral = push = 0.0
        for state in moves.ticks(SPARE_S + SPARE_FACTOR * moves.room / self._slow):
            # The measured position, because the predicted one runs ahead when the drive pushes against a stop.
            position = side * moves.connection.sample.position
            speed = max(side * self._wanted_speed, 0.0)
            braking_distance = speed * (speed / self._acceleration / 2 + delay_s)
            if position + braking_distance >= distance:
                return
            self._free[side] = max(self._free[side], position)
            # Go faster where the way is known to be free, but be back at the walking speed where that ends.
            reaction_distance = speed * (1 / self._bandwidth + delay_s)
            free_ahead = max(min(self._free[side], distance) - position - reaction_distance, 0.0)
            allowed = min(math.sqrt(self._slow**2 + self._acceleration * free_ahead), KNOWN_WAY_FACTOR * self._slow)
            command = self._speed_control(state, side * allowed)
            last_push, push = push, self._strongest_push * clip((self._stalled_s() - STICKING_S) / PUSH_S, 0.0, 1.0)
            if push < last_push:  # it has broken free, and will need much of that push to go on
                self._integral += side * KEPT_PUSH * last_push * moves.model.drive_gain
            moves.step(clip(command + side * push, -1.0, 1.0))
            self._look_for_contact(side)
        raise Failed(DRIVE_NOT_FOLLOWING)

    def _speed_control(self, state: PlantState, target_speed: float) -> float:
        """The command from a PI controller with feedforward, whose setpoint ramps to `target_speed`."""
        model, period_s = self.moves.model, self.rig.period_s
        ramp = clip((target_speed - self._wanted_speed) / period_s, -self._acceleration, self._acceleration)
        self._wanted_speed += ramp * period_s
        error = self._wanted_speed - state.speed
        if self.rig.drive == "dc":  # the model's friction and damping are only rough
            self._integral += self._bandwidth**2 / 2 * (self._wanted_speed - self.moves.seen_speed) * period_s
        # The pole's drag is not cancelled. Opposing it by feedback alone calms the swing, even with a delay.
        force = force_for(model._replace(drive_recoil=0.0), state, ramp + self._bandwidth * error + self._integral)
        return command_for(model, force + friction_at(model, self._wanted_speed))

    def _stalled_s(self) -> float:
        """For how long the position has stood still."""
        sample = self.moves.connection.sample
        least = max(STILL_COUNTS / self.rig.position_counts_per_unit, STILL_SHARE * self._slow * STICKING_S)
        if abs(sample.position - self._last_moved.position) > least:
            self._last_moved = sample
        return sample.time_s - self._last_moved.time_s

    def _look_for_contact(self, side: int) -> None:
        if self._stalled_s() > STALL_S:
            raise Blocked("its position stood still")
        # A stepper counts on at an end stop, but the pole is thrown forwards by the speed that the pivot lost.
        lost_speed = side * self._jolts.lost_speed(self.moves.seen) if self._jolts else 0.0
        is_new_way = side * self.moves.connection.sample.position >= self._free[side]
        if self._jolts and is_new_way and lost_speed > JOLT_SHARE * self._slow + JOLT_NOISES * self._jolts.noise:
            raise Blocked("the pole was jolted")


class Jolts:
    """Compares the pole's swing with what gravity and the counted position account for.

    It integrates the pole's equation from sample to sample. So unlike a difference over evenly timed ticks, it still
    sees a jolt that falls in a lost tick.
    """

    def __init__(self, model: Model, period_s: float) -> None:
        self._model = model
        ticks = math.ceil(JOLT_PHASE / math.sqrt(model.pole_gravity) / period_s)
        self._history: deque[tuple[float, float]] = deque(maxlen=2 * ticks + 1)  # times, and the angle unaccounted for
        # The standard deviation that the angle's noise gives `lost_speed`, through a second difference.
        self._least_noise = math.sqrt(6) * model.angle_noise / (ticks * period_s) / model.pole_coupling
        self._variance, self._period_s = 0.0, period_s
        self._waiting: deque[float] = deque(maxlen=2 * ticks)  # the newest values, which may be the start of a jolt
        self._last: Sample | None = None
        self._momentum = self._expected_angle = 0.0  # both from an arbitrary start, which cancels

    @property
    def noise(self) -> float:
        """The standard deviation of `lost_speed` without a jolt."""
        return max(self._least_noise, math.sqrt(self._variance))

    def lost_speed(self, sample: Sample) -> float:
        """By how much the pivot's true speed seems to have dropped against the counted one, a moment ago."""
        model, last, self._last = self._model, self._last, sample
        if last is None:
            return 0.0
        seconds = sample.time_s - last.time_s
        position, speed, angle, spin, _ = state_between(last, sample)
        sin, cos = math.sin(angle), math.cos(angle)
        # The momentum θ̇ + ρ·q̇·cosθ changes only by this torque, its derivative, however sharply the pivot's speed does.
        pivot_acceleration, pole_acceleration = accelerations(model, position, speed, angle, spin, 0.0, 0.0)
        torque = pole_acceleration + model.pole_coupling * (pivot_acceleration * cos - speed * spin * sin)
        expected_spin = self._momentum + torque * seconds / 2 - model.pole_coupling * cos * speed
        self._expected_angle += expected_spin * seconds
        self._momentum += torque * seconds

        history = self._history
        history.append((sample.time_s, sample.angle - self._expected_angle))
        if len(history) != history.maxlen:
            return 0.0
        (first_s, first), (middle_s, middle), (last_s, newest) = history[0], history[len(history) // 2], history[-1]
        spin_before = (middle - first) / (middle_s - first_s)
        spin_after = (newest - middle) / (last_s - middle_s)
        if len(self._waiting) == self._waiting.maxlen:
            self._variance += (self._waiting[0] ** 2 - self._variance) * self._period_s / USUAL_JOLT_S
        self._waiting.append((spin_after - spin_before) * cos / model.pole_coupling)
        return self._waiting[-1]


def _walking_speed(rig: Rig) -> float:
    """In the rig's units. The pole's lean gives the pivot's true speed, even if the position's counts are wrong."""
    model = rig.model()
    speed = WALKING_SPEED / GRAVITY * model.pole_gravity / model.pole_coupling
    if rig.drive == "stepper":
        speed = max(speed, LEAST_JOLT_RAD * math.sqrt(model.pole_gravity) / model.pole_coupling)
    most = min(MOST_TRAVELS_PER_S * rig.travel, rig.top_speed() / 2)
    return min(speed, most, MOST_TURNING_SPEED if rig.kind == "rotary" else math.inf)
