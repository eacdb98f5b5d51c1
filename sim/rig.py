"""A rig's description, and the model and the guard's limits that follow from it."""

import math
from dataclasses import dataclass, field

from upright.files.errors import BadInput
from upright.files.validation import choice, number
from upright.sim.equations import FLAWLESS, Model, past_dead_band, widest_dead_band
from upright.sim.guard import Limits
from upright.sim.limits import make_limits

MAX_RATE_HZ = 1000
MAX_DELAY_S = 0.1
MAX_MAGNET_RAD = 0.1  # for each of its terms; with all four at this size, a reading still grows with the angle
MAX_VIBRATION_GAIN = 5  # the first bending mode of a rod has about -1
LONGEST_STOP_S = 0.75  # of the second in which a board must brake and go off
MAX_DEAD_BAND = 0.9  # in either direction; at 1 no command would do anything
LEAST_MAX_COMMAND = 0.15  # above the cap with which a board starts its first pulses
MAX_COUNTS_PER_S = 100_000_000
MAIN_COEFFICIENTS = ("drive_gain", "pole_gravity", "pole_coupling")  # no rig works without these
# The coefficients that a stepper does not have.
DC_ONLY = (
    *("drive_damping", "drive_friction", "drive_recoil", "drive_dead_band", "drive_bias", "drive_spring"),
    *("drive_current_limit", "drive_coasting", "drive_dead_band_skew"),
)


@dataclass(frozen=True, kw_only=True)
class Dynamics:
    """The `[dynamics]` table. `upright.sim.equations` shows what each coefficient does."""

    drive_gain: float = number(1e-3, 1e5)
    drive_damping: float = number(0, 1000, default=0.0)
    drive_friction: float = number(0, 1e5, default=0.0)
    drive_recoil: float = number(0, 100, default=0.0)
    pole_gravity: float = number(1, 2000)
    pole_coupling: float = number(1e-3, 500)
    pole_damping: float = number(0, 20, default=0.0)
    pole_friction: float = number(0, 100, default=0.0)
    drive_dead_band: float = number(0, 0.8, default=0.0)
    drive_lag_s: float = number(0, 0.5, default=0.0)
    drive_bias: float = number(-1e4, 1e4, default=0.0)  # a steady pull, as from a tilted track
    drive_spring: float = number(-1e4, 1e4, default=0.0)  # a pull towards the centre, as from a cable
    angle_offset: float = number(-0.2, 0.2, default=0.0)  # the measured angle minus the true one
    drive_current_limit: float = number(0.05, math.inf, default=math.inf)
    drive_coasting: float = number(0, 1, default=0.0)
    drive_dead_band_skew: float = number(-1, 1, default=0.0)
    pole_drag: float = number(0, 0.2, default=0.0)
    drive_delay_s: float = number(0, MAX_DELAY_S, default=0.0)
    position_delay_s: float = number(0, MAX_DELAY_S, default=0.0)
    angle_delay_s: float = number(0, MAX_DELAY_S, default=0.0)
    position_noise: float = number(0, 0.1, default=0.0)
    angle_noise: float = number(0, 0.1, default=0.0)
    angle_once_sin: float = number(-MAX_MAGNET_RAD, MAX_MAGNET_RAD, default=0.0)
    angle_once_cos: float = number(-MAX_MAGNET_RAD, MAX_MAGNET_RAD, default=0.0)
    angle_twice_sin: float = number(-MAX_MAGNET_RAD, MAX_MAGNET_RAD, default=0.0)
    angle_twice_cos: float = number(-MAX_MAGNET_RAD, MAX_MAGNET_RAD, default=0.0)
    angle_gap: float = number(0, 1.2, default=0.0)
    angle_gap_centre: float = number(-math.tau, math.tau, default=0.0)
    vibration_hz: float = number(0, 100, default=0.0)
    vibration_damping: float = number(0, 0.3, default=0.0)
    vibration_gain: float = number(-MAX_VIBRATION_GAIN, MAX_VIBRATION_GAIN, default=0.0)

    @property
    def flaws(self) -> dict[str, float]:
        """The keys of the flaws that this rig has, with their values."""
        return {key: value for key, flawless in FLAWLESS.items() if (value := getattr(self, key)) != flawless}


@dataclass(frozen=True, kw_only=True)
class Rig:
    """The contents of a rig file. Make one with `load_rig`, which checks it."""

    kind: str = choice("cart", "rotary")
    drive: str = choice("dc", "stepper")
    rate_hz: float = number(20, MAX_RATE_HZ)
    travel: float = number(0.01, math.inf)
    position_counts_per_unit: float = number(10, 1e7)
    angle_counts_per_turn: float = number(100, 1e7)
    max_speed: float | None = number(1e-3, 1e4, default=None)
    max_acceleration: float | None = number(1e-3, 1e5, default=None)
    max_command: float = number(LEAST_MAX_COMMAND, 1, default=1.0)  # of a DC motor, whoever gives the command
    # The highest rate of position counts that the board keeps up with. Calibration records it.
    max_counts_per_s: float = number(100, MAX_COUNTS_PER_S, default=50_000.0)
    # Each is 1 or -1 once measured: the factor from the sign as wired to the sign in the equations.
    motor_direction: int | None = choice(1, -1, default=None)
    position_direction: int | None = choice(1, -1, default=None)
    angle_direction: int | None = choice(1, -1, default=None)
    baud: float = number(1200, 12e6, default=500_000)
    dynamics: Dynamics | None = None
    uncertainty: dict[str, float] = field(default_factory=dict, hash=False)  # a standard error for each coefficient
    lacking: tuple[str, ...] = field(default=(), compare=False)  # keys that a [dynamics] from a free swing still needs
    name: str = field(default="the rig", compare=False)  # its path or preset, for messages
    text: str = field(default="", compare=False, repr=False)  # the file as its owner wrote it

    @property
    def period_s(self) -> float:
        return 1 / self.rate_hz

    @property
    def delay_s(self) -> float:
        """The pure delay from a command until both sensors show it."""
        if not (dynamics := self.dynamics):
            return 0.0
        return dynamics.drive_delay_s + max(dynamics.position_delay_s, dynamics.angle_delay_s)

    @property
    def unit(self) -> str:
        return "m" if self.kind == "cart" else "rad"

    @property
    def angle_counts_per_rad(self) -> float:
        return self.angle_counts_per_turn / math.tau

    @property
    def usable_travel(self) -> float:
        """The travel that moves are sized by. An arm with a slip ring has no end stops, and gets half a turn."""
        return min(self.travel, math.pi)

    @property
    def countable_speed(self) -> float:
        """The highest speed at which the board still counts the position."""
        return self.max_counts_per_s / self.position_counts_per_unit

    def model(self) -> Model:
        """The coefficients of the equations. Raises BadInput if the rig file does not give them all."""
        if self.lacking:
            raise BadInput(
                f"{self.name} lacks `{'` and `'.join(self.lacking)}` in [dynamics], which a free swing cannot show: "
                "run `upright calibrate` and then `upright identify`."
            )
        if self.dynamics is None:
            raise BadInput(
                f"{self.name} has no [dynamics] yet: run `upright calibrate` and then `upright identify`, "
                "or give [measures]."
            )
        model = Model(**vars(self.dynamics), rotary=float(self.kind == "rotary"))
        if self.drive == "dc":
            return model
        assert self.max_acceleration and self.max_speed
        return model._replace(
            drive_gain=self.max_acceleration,
            max_speed=self.max_speed,
            **{key: FLAWLESS.get(key, 0.0) for key in DC_ONLY},
        )

    def limits(self) -> Limits:
        """The guard's limits, with room for a drive somewhat stronger or weaker than its model."""
        # A stepper limits its own speed.
        speed = min(self.countable_speed, self.max_speed or math.inf) if self.drive == "dc" else math.inf
        limits = make_limits(self.model(), self.uncertainty, self.rate_hz, self.travel, speed, self.most_force())
        if self.max_command < 1:  # a drive that is held back must still be able to stop within a second
            return limits._replace(speed=min(speed, LONGEST_STOP_S * limits.braking))
        return limits

    def most_push(self) -> float:
        """G·u at the largest command, before back EMF and any current limit."""
        model = self.model()
        return model.drive_gain * past_dead_band(self.max_command, widest_dead_band(model))

    def most_force(self) -> float:
        """The same, within any current limit."""
        model = self.model()
        return min(self.most_push(), model.drive_current_limit * model.drive_gain)

    def top_speed(self) -> float:
        """The highest speed that the drive reaches under the guard, given its strength, limits and travel."""
        model, limits = self.model(), self.limits()
        push = self.most_push() - model.drive_friction
        free_running = push / model.drive_damping if model.drive_damping else math.inf
        # It speeds up from one end of the travel, and must brake before the other.
        within_travel = math.sqrt(4 * limits.position / (1 / push + 1 / limits.braking) / (1 + limits.swing_inertia))
        return min(limits.speed, model.max_speed, free_running, within_travel)
