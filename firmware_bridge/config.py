"""The handshake: what a board says about itself, whether that suits the rig file, and what it must be told."""

import math

from upright.files.errors import BadInput
from upright.firmware_bridge.board.messages import SHARED_LIMITS
from upright.firmware_bridge.board.motion import JOLT_S
from upright.firmware_bridge.protocol import (
    ENCODER_BITS,
    FULL_COMMAND,
    SIMULATED,
    STEPPER,
    VERSION,
    Config,
    Damps,
    Info,
)
from upright.sim.coasting import has_heavy_pole, may_drift_to_a_stop
from upright.sim.equations import GRAVITY, widest_dead_band
from upright.sim.guard import SPEED_SMOOTHING_S, Limits
from upright.sim.rig import MAX_RATE_HZ, Rig

SPIN_LIMIT = 5.0  # times the pole's natural rate; a swing-up needs a little over 2
HOMING_M_PER_S = 0.15  # at the pivot; slow enough to stop within a switch, whatever `travel` says
HOMING_OVERRUN = 0.012  # of the travel: how far a late drive may go on before it starts to brake at a switch
JOLT_COUNTS = 5  # a jolt should turn the pole by this many counts before its silence is a fault
HOMING_S_PER_TRAVEL = 3  # on a short track, homing is slower still

# The stiction is the command that surely moves a DC drive.
MOST_STICTION = 0.9  # also assumed until it has been measured; the largest command must always count as a push
STICTION_MARGIN = 0.05  # of a full command, for errors in the fitted dead band
FRICTION_MARGIN = 2  # static friction may be this many times the sliding friction that was fitted

# A jolt is a change of speed that must move the pole. It is the acceleration that would hold a lean, for JOLT_S.
LEAST_LEAN_RAD = 0.1  # well beyond the leans of balancing
LEAN_COUNTS = 3  # added to that lean, for the sake of a coarse angle sensor
SPEED_NOISE_COUNTS = 2  # rounding alone can change the estimated speed by this many counts


def make_info(rig: Rig, features: int = 0, angle_bits: int = ENCODER_BITS) -> Info:
    """The `Info` of a board that runs in Python. It has the rig's drive, and is fast enough for the rig."""
    if rig.drive == "stepper":
        features |= STEPPER
    steps_per_s = (rig.max_speed or 0) * rig.position_counts_per_unit + 1  # one more, as it is rounded down
    counts_per_s = min(int(max(rig.max_counts_per_s, steps_per_s)), 2**31)
    return Info(0, VERSION, features, angle_bits, MAX_RATE_HZ, counts_per_s)


def check_version(info: Info) -> None:
    if info.version != VERSION:
        raise BadInput(
            f"The board uses protocol {info.version} and this Upright uses {VERSION}: "
            "write the sketch again with `upright firmware`, and upload it to the board."
        )


def check_board(info: Info, rig: Rig) -> None:
    """Refuse a board that cannot run this rig."""
    check_version(info)
    drive = "stepper" if info.features & STEPPER else "dc"
    if drive != rig.drive:
        raise BadInput(f"The board has a {drive} drive, but {rig.name} has a {rig.drive} drive.")
    if rig.rate_hz > info.max_rate_hz:
        raise BadInput(f"The board ticks at up to {info.max_rate_hz} Hz, but {rig.name} asks for {rig.rate_hz:g} Hz.")
    if info.angle_bits < ENCODER_BITS and rig.angle_counts_per_turn != 1 << info.angle_bits:
        raise BadInput(
            f"The board's angle sensor has {1 << info.angle_bits} counts a turn, "
            f"but angle_counts_per_turn in {rig.name} is {rig.angle_counts_per_turn:g}."
        )
    top_speed = info.max_counts_per_s / rig.position_counts_per_unit
    if drive == "stepper" and (rig.max_speed or 0) > top_speed:
        allowed = math.floor(top_speed * 1000) / 1000  # rounded down, so that it is accepted
        raise BadInput(
            f"The board makes up to {info.max_counts_per_s} steps a second: lower max_speed in {rig.name} to "
            f"{allowed:g} {rig.unit}/s or less. For more speed, use a larger pulley or less gearing, or fewer "
            "microsteps if the driver allows it (a TMC2209's pins allow no fewer than 1600 steps a turn)."
        )


def is_measured(info: Info, rig: Rig) -> bool:
    """Whether the rig file gives directions and dynamics. A simulated rig needs no directions."""
    directions = (rig.motor_direction, rig.position_direction, rig.angle_direction)
    return rig.dynamics is not None and (all(directions) or bool(info.features & SIMULATED))


def make_config(info: Info, rig: Rig, limits: Limits | None = None, stiction: float = MOST_STICTION) -> Config:
    """The board's settings, with `tick` and `ticket` still to fill in. They allow arming only if the rig `is_measured`.

    Calibration, which has no dynamics yet, gives the `limits` and the `stiction` that its probing found.
    """
    check_board(info, rig)
    may_have_gap = limits is not None or rig.dynamics is None or rig.dynamics.angle_gap > 0  # calibration does not know
    if limits is None and is_measured(info, rig):
        limits = rig.limits()
    top_speed = min(rig.max_speed or math.inf, info.max_counts_per_s / rig.position_counts_per_unit)
    # A `braking` of 0 tells the board that the rig has not been measured.
    if limits is None:
        unmeasured = Limits(rig.period_s, rig.travel, top_speed, 1.0, 0.0, reaction_s=rig.period_s, hold_s=rig.period_s)
        limits = rig.limits()._replace(braking=0.0) if rig.dynamics else unmeasured
    if rig.drive == "stepper" and rig.max_acceleration:
        limits = limits._replace(gain=rig.max_acceleration, drive_gain=rig.max_acceleration)
    config = Config(
        tick=0,
        ticket=0,
        stepper=rig.drive == "stepper",
        motor_direction=rig.motor_direction or 1,
        position_direction=rig.position_direction or 1,
        angle_direction=rig.angle_direction or 1,
        may_have_gap=may_have_gap,
        damps_pole=Damps.NEVER,
        period_us=round(1e6 / rig.rate_hz),
        max_command=int(rig.max_command * FULL_COMMAND),
        position_per_count=1 / rig.position_counts_per_unit,
        radians_per_count=1 / rig.angle_counts_per_rad,
        travel=rig.travel,
        position_limit=limits.position,
        speed_limit=min(limits.speed, top_speed),
        **{name: getattr(limits, name) for name in SHARED_LIMITS},
        spin_limit=math.inf,
        stiction=min(stiction, MOST_STICTION * rig.max_command),
        jolt=math.inf,
        jolt_distance=0.0,
        homing_speed=rig.travel / HOMING_S_PER_TRAVEL,
        swing_rate=1.0,
        friction=0.0,
    )
    return config if rig.dynamics is None else with_dynamics(config, rig)


def when_to_damp(rig: Rig) -> Damps:
    """Damping keeps the drive on for some seconds, so it is only for rigs that would else reach an end stop."""
    if may_drift_to_a_stop(rig):
        return Damps.ALWAYS
    return Damps.AFTER_SPINNING if has_heavy_pole(rig) else Damps.NEVER


def with_dynamics(config: Config, rig: Rig) -> Config:
    """Fill in what needs a model: the thresholds of the board's checks."""
    model = rig.model()
    drag = model.drive_friction + abs(model.drive_bias) + abs(model.drive_spring) * min(rig.travel, math.pi)
    stiction = widest_dead_band(model) + FRICTION_MARGIN * drag / model.drive_gain + STICTION_MARGIN
    lean = (
        LEAST_LEAN_RAD
        + LEAN_COUNTS * config.radians_per_count
        + FRICTION_MARGIN * model.pole_friction / model.pole_gravity
    )
    speed_noise = SPEED_NOISE_COUNTS * config.position_per_count / max(rig.period_s, SPEED_SMOOTHING_S)
    pivot_m_per_unit = GRAVITY * model.pole_coupling / model.pole_gravity  # 1 on a cart, and the length of an arm
    return config._replace(
        damps_pole=when_to_damp(rig),
        spin_limit=SPIN_LIMIT * math.sqrt(model.pole_gravity),
        stiction=min(stiction, MOST_STICTION * rig.max_command),
        jolt=JOLT_S * lean * model.pole_gravity / model.pole_coupling + speed_noise,
        jolt_distance=JOLT_COUNTS * config.radians_per_count / model.pole_coupling,
        homing_speed=min(
            config.homing_speed, HOMING_M_PER_S / pivot_m_per_unit, HOMING_OVERRUN * rig.travel / config.reaction_s
        ),
        swing_rate=math.sqrt(model.pole_gravity),
        friction=model.drive_friction,
    )
