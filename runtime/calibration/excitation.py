"""The test moves that excite an armed rig for system identification. The guard keeps them within their room.

They are sized in the rig's own natural units, so the same numbers suit any rig: times in 1/ω, speeds in the
`natural_speed` ω/ρ, and accelerations in `one_g`, which is ω²/ρ.
"""

import math
import random
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace

from upright.runtime.alignment import Aligner
from upright.runtime.connection import Connection, Sample
from upright.sim.delay import CommandDelay
from upright.sim.equations import Model, PlantState, advance, clip, pole_energy, wrap
from upright.sim.guard import highest_command, outlook_of
from upright.sim.inverse import command_for, friction_at, one_g
from upright.sim.rig import Rig

SPEED_SPAN_S = 0.03  # speeds are differences over this long, as over less they are mostly the rounding to counts
DELAY_TICKS = 1.5  # from a reading to the middle of the tick in which its command acts
FEWEST_TICKS = 70  # that give the regression enough windows
SLOW = 0.1  # of the natural speed; a sudden stop from this swings the pole by only 6°
FRICTION_MARGIN = 3  # friction may have doubled since the fit, and static friction is higher than sliding friction

# The room is how far the guard lets the rig go from the centre.
MOST_ROOM = 0.55  # of the travel
MOST_ROOM_GROWTH = 3  # times the room that was asked for
ROOM_STEP = 1.2  # the factor by which a room that is too small grows

# Ramps, which show the dead band and the friction.
RAMP_G = 0.05  # the command that gives this acceleration, beyond friction, sets the ramp's rate
RAMP_RATE = 1.5  # such commands a second; the ramp falls twice as fast
RAMP_REST_S = 0.05  # between two ramps

# Random steps, which show the gain, the damping and the lag.
STEP_SPEED = 0.35  # natural speeds for each radian of the swing allowed, so that one reversal stays within it
STEP_ROOMS = 1.5  # the top speed is also at most this many rooms in the time 1/ω
GENTLEST_STEP_G = 0.03  # beyond friction
STEP_LENGTHS = (0.3, 1.2)  # in units of 1/ω, so up to a fifth of the pole's period
DIRECTION_NOISE = 0.6  # within this share of the room, a step may also lead away from the centre
STEP_SIZE_RANGE = 1.2  # sizes are drawn up to this and cut off at 1, so one step in six is the strongest
COASTING_SHARE = 0.2  # of the steps

# Pumping and calming the pole. The acceleration is the least of three limits.
SHAKE_G = 0.4
SHAKE_ROOM = 0.6  # shaking at the pole's frequency then uses this share of the room
SHAKE_DRIVE = 0.8  # of the drive's gain, which leaves some for the centring
PUMP_GROWTH_S, HARDEST_PUMPING = 3.0, 2.2  # a pole that is slow to rise is pumped harder, up to this many times
PUMPING_SPEED, PUMPING_ROOMS = 0.9, 0.65  # but within this share of the top speed, and this many rooms in 1/ω
STARTING_SWING_RAD = 0.15  # a smaller swing gives too little to follow, and gets full pushes
TRACKING_RATE, TRACKING_SHARE = 3.0, 0.4  # the feedback's gain is at most this times ω, and this over the reaction time
CENTRING_FREQUENCY = 0.3  # of ω: slow enough not to disturb the swing
CENTRING_DAMPING_RATIO = 0.8
FULL_CALMING_SPIN = 0.7  # of ω; a slower pole is calmed in proportion to its spin, so the command does not chatter

# The widest swing comes near enough to the top to show the angle sensor's error there, and any gap on either side.
WIDEST_SWING_DEG, ENOUGH_SWING_DEG = 165, 152  # from hanging: the one that is aimed for, and the one that ends it
LEVEL_COS = 0.35  # the energy is measured while the pole is this near the horizontal
EASING_ENERGY = 0.3  # within this much of its aim, the pumping eases off

TIPPING_SHARE, TIPPING_S, TIPPED_RAD = 0.6, 2.0, 0.2  # a push of this share, for at most this long, until this lean
LOWERED_DEG = 5  # the swing at which a pole counts as put down; the braking that follows can add a little

OnSample = Callable[[Sample], None]


class Moves:
    """Make one just after arming. `model` need only be rough, and `room` is how far the guard lets the rig go.

    Each `excite_` method is the whole sequence of one stage. The other methods are the moves that they are made of.
    """

    def __init__(self, connection: Connection, model: Model, room: float) -> None:
        self.connection, self.model, self.room = connection, model, room
        self.omega = math.sqrt(model.pole_gravity)
        self.natural_speed = self.omega / model.pole_coupling  # a sudden change of speed by this spins the pole at ω
        self.one_g = one_g(model)
        self._delay = CommandDelay(connection.rig.delay_s)
        self._aligner, self._limits = Aligner(model), connection.rig.limits()
        self._planned: dict[int, float] = {}  # the momentum that `_shake` plans for a tick
        self._most_shake = min(
            SHAKE_G * self.one_g, SHAKE_ROOM * model.pole_gravity * room, SHAKE_DRIVE * connection.rig.most_push()
        )
        self._top_speed = connection.rig.top_speed()
        self._rng = random.Random(0)
        self._recent = deque(
            [self._aligner.add(connection.sample)], maxlen=math.ceil(SPEED_SPAN_S * connection.rig.rate_hz) + 1
        )
        self.step(0.0)

    def excite_drive(self, strongest: float) -> None:
        """Gentle steps, for a drive that is known only from the pulses."""
        self.random_steps(seconds=3.5, strongest=strongest, swing_deg=35)
        self.settle(seconds=0.7, swing_deg=35)

    def excite_swing(self) -> None:
        """A swing wide enough to show how hard the pole drags the drive. It ends at a size to take the zero from."""
        self.random_steps(seconds=1.5, strongest=self._command_for(0.5 * self.one_g), swing_deg=50)
        self.pump(seconds=4.0, swing_deg=65)
        self.random_steps(seconds=2.0, strongest=self._command_for(self.one_g), swing_deg=80)
        self.settle(seconds=8.0, swing_deg=25)

    def excite_briefly(self, hard: bool = False) -> None:
        """About 3 s that show the drive's gain and the pole's main coefficients, for a rig that should be known."""
        if hard:  # a wide swing stands out from a noisy sensor and a ringing pole
            self.pump(seconds=3.0, swing_deg=35)
        seconds = max(2.0, FEWEST_TICKS * self.connection.rig.period_s)
        strongest = self._command_for(FRICTION_MARGIN * self.model.drive_friction + 0.5 * self.one_g)
        self.random_steps(seconds, strongest, swing_deg=40)
        self.settle(3.0 - seconds, swing_deg=10)

    def excite_fully(self) -> None:
        """About 30 s that show every coefficient, and end with the pole swinging gently near the centre."""
        is_dc = self.connection.rig.drive == "dc"
        if is_dc:  # a stepper has no dead band or friction to show, and takes more steps in that time
            self.ramps(seconds=6.0)
        self.random_steps(seconds=9.0 if is_dc else 12.0, strongest=self._command_for(0.5 * self.one_g), swing_deg=50)
        self.random_steps(seconds=5.0, strongest=1.0, swing_deg=80)
        self.swing_near_top(seconds=14.0)
        self.coast(seconds=2.5)
        self.random_steps(seconds=3.0 if is_dc else 6.0, strongest=1.0, swing_deg=95)
        self.settle(seconds=10.0, swing_deg=6)

    def nudge(self, swing_rad: float) -> None:
        """Leave the pole swinging this far, for its zero. The braking that follows can take half of a swing away."""
        self.pump(seconds=5.0, swing_deg=2 * math.degrees(swing_rad))

    def ramps(self, seconds: float) -> None:
        """Ramp slowly through the dead band and the friction, and back again, each time towards the centre."""
        period_s = self.connection.rig.period_s
        rise = RAMP_RATE * self._command_for(self.model.drive_friction + RAMP_G * self.one_g) * period_s
        fall = 2 * rise
        sign, level, rising = 1.0, 0.0, True
        for state in self.ticks(seconds):
            has_moved = sign * state.speed > SLOW * self.natural_speed or sign * state.position > self.room / 2
            if has_moved or level >= self.connection.rig.max_command:
                rising = False
            level += rise if rising else -fall
            if level < -RAMP_REST_S * fall / period_s:  # the level goes on falling below 0, which times the rest
                sign, level, rising = -math.copysign(1, state.position), 0.0, True
            self.step(sign * clip(level, 0.0, 1.0))

    def random_steps(self, seconds: float, strongest: float, swing_deg: float) -> None:
        """Sharp steps of random sizes and lengths, with some coasting, that keep the swing under about `swing_deg`."""
        model, rng = self.model, self._rng
        top_speed = min(STEP_SPEED * math.radians(swing_deg) * self.natural_speed, STEP_ROOMS * self.omega * self.room)
        top_speed_in_two_ticks = self._command_for((self.connection.rig.rate_hz / 2 + model.drive_damping) * top_speed)
        strongest = min(strongest, top_speed_in_two_ticks, self.connection.rig.max_command)
        gentlest = self._command_for(model.drive_friction + GENTLEST_STEP_G * self.one_g)

        def draw_command(state: PlantState) -> float:
            position_soon = state.position + state.speed / self.omega
            outward = position_soon / self.room + state.speed / top_speed
            sign = -math.copysign(1, outward + rng.uniform(-DIRECTION_NOISE, DIRECTION_NOISE))
            size = min(rng.uniform(0, STEP_SIZE_RANGE), 1) ** 2  # squared, so that gentle steps are common
            return 0.0 if rng.random() < COASTING_SHARE else sign * (gentlest + (strongest - gentlest) * size)

        command = until_s = 0.0
        for state in self.ticks(seconds):
            now_s = self.connection.sample.time_s
            too_fast = command * state.speed > abs(command) * top_speed
            if now_s >= until_s or too_fast:
                command = draw_command(state)
                until_s = now_s + rng.uniform(*STEP_LENGTHS) / self.omega
            if self._pole_energy(state) > _swing_energy(swing_deg):
                self._shake(state, self._calming(state))
            else:
                self.step(command)

    def pump(self, seconds: float, swing_deg: float) -> None:
        """Add energy to the pole until it swings to `swing_deg`, for at most this long."""
        start_s = self.connection.sample.time_s
        for state in self.ticks(seconds):
            if self._pole_energy(state) > _swing_energy(swing_deg):
                break
            self._shake(state, self._pumping(state, start_s))

    def swing_near_top(self, seconds: float) -> None:
        """Pump until the pole has been seen high on both sides, for at most this long."""
        start_s, sides, lacking = self.connection.sample.time_s, set(), math.inf
        for state in self.ticks(seconds):
            from_hanging = wrap(self.seen.angle - math.pi)
            if abs(from_hanging) > math.radians(ENOUGH_SWING_DEG):
                sides.add(from_hanging > 0)
            if len(sides) == 2:
                break
            if abs(cos := math.cos(state.angle)) < LEVEL_COS:  # elsewhere a free drive holds some of the energy
                lacking = _swing_energy(WIDEST_SWING_DEG) - pole_energy(self.model.pole_gravity, cos, state.spin)
            self._shake(state, self._pumping(state, start_s) * clip(lacking / EASING_ENERGY, -1.0, 1.0))

    def coast(self, seconds: float) -> None:
        """Let the pole swing freely. A stepper keeps its speed at a command of 0, so it is brought to the centre."""
        for state in self.ticks(seconds):
            if self.connection.rig.drive == "stepper":
                self._shake(state, 0.0)
            else:
                self.step(0.0)

    def settle(self, seconds: float, swing_deg: float) -> None:
        """Calm the swing down to `swing_deg` and come to the centre, for at most this long."""
        for state in self.ticks(seconds):
            calm = self._pole_energy(state) < _swing_energy(swing_deg)
            if calm and abs(state.position) < self.room / 2 and abs(state.speed) < SLOW * self.natural_speed:
                break
            self._shake(state, 0.0 if calm else self._calming(state))

    def lower_pole(self) -> None:
        """Tip over a pole that is upright, where a sticky bearing could hold it, and take out its swing."""
        for state in self.ticks(TIPPING_S):
            if abs(lean := wrap(state.angle)) > TIPPED_RAD:
                break
            self._shake(state, -math.copysign(TIPPING_SHARE, lean))
        self.settle(seconds=10.0, swing_deg=LOWERED_DEG)

    def come_to_rest(self) -> None:
        """Calm the pole and then brake the drive, so that the rig does not coast on afterwards."""
        self.settle(seconds=3.0, swing_deg=8)
        for state in self.ticks(seconds=1.0):
            self.step(self._command_for(-self.omega * state.speed))

    @property
    def seen(self) -> Sample:
        """The newest tick, without the sensors' flaws."""
        return self._recent[-1]

    @property
    def seen_speed(self) -> float:
        """From the readings alone, so it is late, but owes nothing to the model."""
        return state_between(self._recent[0], self._recent[-1]).speed

    def ticks(self, seconds: float) -> Iterator[PlantState]:
        """For this long, the state that is predicted for the moment when the next command acts."""
        until_s = self.connection.sample.time_s + seconds
        while (now := self._recent[-1]).time_s < until_s:
            before = self._recent[0]
            span_s = now.time_s - before.time_s
            state = state_between(before, now)
            for command, waiting_s in self._delay.waiting:
                state = advance(self.model, state, command or 0.0, waiting_s)
            yield advance(self.model, state, now.command, span_s / 2 + self.connection.rig.period_s)

    def step(self, command: float) -> None:
        self._delay.pass_on(self._recent[-1].command, self.connection.rig.period_s)
        self._recent.append(self._aligner.add(self.connection.step(command)))

    def _shake(self, state: PlantState, share: float) -> None:
        """Push by this share of the most that is allowed, while a slow PD loop returns to the centre.

        Both act on the centre of mass. Holding the drive itself against a heavy pole would need an exact model.
        """
        model, centring = self.model, CENTRING_FREQUENCY * self.omega
        most = self._most_shake
        centre_of_mass, momentum, _ = outlook_of(self._limits, state)
        wanted = most * share
        wanted -= centring**2 * centre_of_mass
        wanted -= 2 * CENTRING_DAMPING_RATIO * centring * momentum
        # Feedback on the momentum that this should have built up makes good what the rough model gets wrong.
        tick, rig = self.connection.sample.tick, self.connection.rig
        planned = self._planned.get(tick, momentum)
        shortfall = clip(planned - momentum, -most / self.omega, most / self.omega) if rig.drive == "dc" else 0.0
        self._planned = {tick + 1: momentum + shortfall + wanted * rig.period_s}
        feedback = min(TRACKING_RATE * self.omega, TRACKING_SHARE / self._limits.reaction_s) * shortfall
        losses = model.drive_damping * momentum + friction_at(model, state.speed + wanted * SPEED_SPAN_S)
        self.step(command_for(model, wanted + feedback + losses, state.speed))

    def _pumping(self, state: PlantState, start_s: float) -> float:
        """The share for `_shake` that adds energy to the pole. It grows from `start_s` on."""
        share = min(1 + (self.connection.sample.time_s - start_s) / PUMP_GROWTH_S, HARDEST_PUMPING)
        cos = math.cos(state.angle)
        height = pole_energy(self.model.pole_gravity, cos, state.spin) + 2  # above hanging
        widest_sin = math.sqrt(min(height, 1.0) * (2 - min(height, 1.0)))
        if self.connection.rig.drive == "dc" or widest_sin < STARTING_SWING_RAD:
            return -math.copysign(share, state.spin * cos)
        # A stepper's speed follows sinθ. Full pushes would reach its top speed or the guard too early in each swing.
        fastest = min(PUMPING_SPEED * self._top_speed, PUMPING_ROOMS * self.omega * self.room)
        speed = min(share * self._most_shake / self.omega, fastest)
        return -speed / widest_sin * state.spin * cos / self._most_shake

    def _calming(self, state: PlantState) -> float:
        """The share for `_shake` that takes energy out of the pole."""
        return clip(state.spin * math.cos(state.angle) / (FULL_CALMING_SPIN * self.omega), -1.0, 1.0)

    def _command_for(self, force: float) -> float:
        return command_for(self.model, force)

    def _pole_energy(self, state: PlantState) -> float:
        """The energy that the pole would have if its pivot stopped at once, as the guard can nearly make it do."""
        cos = math.cos(state.angle)
        spin_after_stop = state.spin + self.model.pole_coupling * cos * state.speed
        return pole_energy(self.model.pole_gravity, cos, spin_after_stop)


def state_between(before: Sample, now: Sample) -> PlantState:
    """The state midway between two samples, by central differences."""
    seconds = now.time_s - before.time_s
    return PlantState(
        position=(now.position + before.position) / 2,
        speed=(now.position - before.position) / seconds,
        angle=(now.angle + before.angle) / 2,
        spin=(now.angle - before.angle) / seconds,
        drive=now.command,
    )


def perform(
    connection: Connection, model: Model, room: float, script: Callable[[Moves], None], record: OnSample | None = None
) -> list[Sample]:
    """Arm the rig, make the moves of `script`, and brake. Returns their ticks, which also go to `record`."""
    samples: list[Sample] = []

    def keep(sample: Sample) -> None:
        samples.append(sample)
        if record:
            record(sample)

    connection.arm()
    with connection.recording(keep):
        script(Moves(connection, model, room))
    connection.stop_and_check()
    return samples


def room_for(connection: Connection, rig: Rig, breakaway: float, share: float) -> float:
    """The room for moves that should keep to this share of the travel. `breakaway` is a command that moves the rig.

    In a small room, the guard would hold a strong drive's commands inside a wide dead band. The room then grows until
    the rig can start to move halfway to its edge.
    """
    limits, travel = rig.limits(), rig.usable_travel
    most = min(MOST_ROOM_GROWTH * share, MOST_ROOM)
    while share < most and highest_command(limits._replace(position=share * travel / 2), 0, 0, 0) < breakaway:
        share = min(ROOM_STEP * share, most)
    return min(limits.position, max(share * travel, abs(connection.sample.position)))


def confine(connection: Connection, rig: Rig, breakaway: float, room: float) -> None:
    """Have the guard keep a rig, whose dynamics may be rough, this near its centre."""
    assert rig.dynamics
    # The board reports a fault if a command well past the friction moves nothing, so the friction must not be too low.
    static_friction = (breakaway - rig.dynamics.drive_dead_band) * rig.dynamics.drive_gain
    friction = max(rig.dynamics.drive_friction, static_friction)
    rig = replace(rig, dynamics=replace(rig.dynamics, drive_friction=friction))
    connection.configure(rig, rig.limits()._replace(position=room))


def _swing_energy(swing_deg: float) -> float:
    """The energy of a pole that swings this far from hanging."""
    return pole_energy(1.0, -math.cos(math.radians(swing_deg)), 0.0)
