"""A batch of rigs, stepped by numba with the same functions that the simulated rig calls.

The rigs are stored in blocks of LANES, and a rig's place in its block is its lane. A block is one row of `blocks`. It
holds the LANES values of the first field, then those of the second, and so on. Every offset is then a constant, so
LLVM can run a block's rigs side by side in vector registers. The histories that the delays need follow the fields.
"""

from typing import Any, NamedTuple

from upright.sim.compiled import inlined, kernel, strided_tuple
from upright.sim.equations import BLANK_MODEL, DELAY_KEYS, Model, PlantState, clip, pole_energy, sin_cos, substep
from upright.sim.guard import Limits, estimate_momentum, estimate_speed, guard, look_ahead, outlook_of, pending_steps
from upright.sim.history import recent_sums, remember, value_ago
from upright.sim.sensors import sensed_angle
from upright.sim.tick import ANGLE_COLUMN, POSITION_COLUMN, ROW, count, push_window, start_window
from upright.sim.vibration import vibrate
from upright.train.tasks.rig.reward import Costs, reward

LANES = 32  # a multiple of every vector width, and few enough that a block stays in the processor's first cache
MEASURED_FIELDS = ("measured_position", "measured_angle", "command")  # as the board reports them
# The board's estimates, for the moment that the later of the two sensors shows.
GUARD_FIELDS = ("guard_position", "guard_sin", "guard_speed", "guard_momentum")
TICK_FIELDS = ("aligned_position", "aligned_angle", "pending_total", "pending_weighted", "pending_newest")
VIBRATION_FIELDS = ("bend", "bend_quadrature", "last_speed")
EPISODE_FIELDS = ("steps", "time_limit", "push_step", "push_spin", "noise_seed")  # times are counted in steps
LAST_STEP_FIELDS = (
    "wanted",  # the action
    "acting",  # the command that reaches the drive, after any delay
    "change",  # how far the applied command moved
    "guarded",  # how much of the action the guard cut
    "excess",  # how much of it the tighter guard would have cut, as a mean over the step's ticks
    "reward",
    "terminated",
)
FIELDS = (
    *Model._fields,
    *PlantState._fields,
    *MEASURED_FIELDS,
    *GUARD_FIELDS,
    *TICK_FIELDS,
    *VIBRATION_FIELDS,
    *EPISODE_FIELDS,
    *LAST_STEP_FIELDS,
)

# The index of each field.
MODEL, STATE, MEASURED = (FIELDS.index(names[0]) for names in (Model._fields, PlantState._fields, MEASURED_FIELDS))
POSITION, SPEED, ANGLE, SPIN, _ = map(FIELDS.index, PlantState._fields)
DRIVE_DELAY, POSITION_DELAY, ANGLE_DELAY = map(FIELDS.index, DELAY_KEYS)
MEASURED_POSITION, MEASURED_ANGLE, COMMAND = map(FIELDS.index, MEASURED_FIELDS)
GUARD_POSITION, GUARD_SIN, GUARD_SPEED, GUARD_MOMENTUM = map(FIELDS.index, GUARD_FIELDS)
ALIGNED_POSITION, ALIGNED_ANGLE, PENDING_TOTAL, PENDING_WEIGHTED, PENDING_NEWEST = map(FIELDS.index, TICK_FIELDS)
BEND, BEND_QUADRATURE, LAST_SPEED = map(FIELDS.index, VIBRATION_FIELDS)
STEPS, TIME_LIMIT, PUSH_STEP, PUSH_SPIN, NOISE_SEED = map(FIELDS.index, EPISODE_FIELDS)
WANTED, ACTING, CHANGE, GUARDED, EXCESS, REWARD, TERMINATED = map(FIELDS.index, LAST_STEP_FIELDS)

# numba must know a tuple's length when it compiles, so `gather` is given one of these as a pattern.
BLANK_STATE = (0.0,) * len(PlantState._fields)
BLANK_MEASURED = (0.0,) * len(MEASURED_FIELDS)
BLANK_GUARD = (0.0,) * len(GUARD_FIELDS)
BLANK_VIBRATION = (0.0,) * len(VIBRATION_FIELDS)

# Each rig has its own stream of noise, from a linear congruential generator with the constants of POSIX's drand48.
NOISE_MULTIPLIER, NOISE_INCREMENT, NOISE_SEEDS = 0x5DEECE66D, 11, 2**48


class History(NamedTuple):
    """The place of one of a block's histories, counted in fields. One that the rig does not need has no rows."""

    first: int
    rows: int


class BatchConstants(NamedTuple):
    """What all rigs of a batch share."""

    limits: Limits
    tight_limits: Limits  # a command past these costs reward, so that a trained policy keeps clear of the guard
    max_command: float
    travel: float
    counts_per_unit: float
    counts_per_rad: float
    substeps: int  # for each tick
    repeat: int  # ticks for each step
    commands: History  # on their way to the drive
    positions: History  # the true ones, for a late sensor
    angles: History
    readings: History  # of the earlier sensor, which the board delays
    pending: History  # the guard's memory of its commands
    flawed_sensors: bool  # they have noise, or an error that repeats at each turn
    vibrates: bool
    reach: float
    is_flawed: bool
    costs: Costs
    lowest_cos: float  # an episode ends when the pole falls past this
    highest_energy: float  # or spins with more than this


@inlined
def gather(block: Any, lane: int, first: int, values: Any) -> Any:
    """One rig's fields from the index `first` on, as a tuple of the same length as `values`."""
    return strided_tuple(block, first * LANES + lane, LANES, values)


@inlined
def delayed(block: Any, lane: int, history: History, value: float, ticks: float) -> float:
    """Add a value to one rig's history, and give the value of this many ticks ago."""
    first = history.first * LANES + lane
    remember(block, first, LANES, history.rows, value)
    return value_ago(block, first, LANES, ticks)


@kernel
def delay_field(block: Any, source: int, target: int, history: History, delay: int, period_s: float) -> None:
    """Copy one field to another, later by each rig's field `delay`. Part of a tick mixes two values."""
    if not history.rows:
        for lane in range(LANES):
            block[target * LANES + lane] = block[source * LANES + lane]
        return
    for lane in range(LANES):
        ticks = min(block[delay * LANES + lane] / period_s, history.rows - 1.001)
        block[target * LANES + lane] = delayed(block, lane, history, block[source * LANES + lane], ticks)


@kernel
def integrate(block: Any, seconds: float) -> None:
    """Advance a block's rigs by one substep."""
    for lane in range(LANES):
        model = Model(*gather(block, lane, MODEL, BLANK_MODEL))
        state = PlantState(*gather(block, lane, STATE, BLANK_STATE))
        state = substep(model, state, block[ACTING * LANES + lane], seconds)
        for field in range(len(state)):
            block[(STATE + field) * LANES + lane] = state[field]


@kernel
def bend_pole(block: Any, seconds: float) -> None:
    """Advance each rig's flexing mode by a tick, and add it to the angle that the sensor sees."""
    for lane in range(LANES):
        model = Model(*gather(block, lane, MODEL, BLANK_MODEL))
        state = PlantState(*gather(block, lane, STATE, BLANK_STATE))
        bend, quadrature, last_speed = gather(block, lane, BEND, BLANK_VIBRATION)
        bend, quadrature = vibrate(model, bend, quadrature, state.speed - last_speed, state.angle, seconds)
        block[BEND * LANES + lane], block[BEND_QUADRATURE * LANES + lane] = bend, quadrature
        block[LAST_SPEED * LANES + lane] = state.speed
        block[MEASURED_ANGLE * LANES + lane] = state.angle + bend


@inlined
def next_noise(block: Any, lane: int) -> float:
    """A number with mean 0 and variance 1. It is the sum of three uniform ones, so it is nearly normal."""
    seed = (int(block[NOISE_SEED * LANES + lane]) * NOISE_MULTIPLIER + NOISE_INCREMENT) & (NOISE_SEEDS - 1)
    block[NOISE_SEED * LANES + lane] = seed
    return ((seed >> 38) + (seed >> 28 & 1023) + (seed >> 18 & 1023) + 1.5) / 512 - 3


@inlined
def spoil_readings(block: Any, lane: int) -> None:
    """Add the noise and the angle's repeating error to what one rig's sensors see."""
    model = Model(*gather(block, lane, MODEL, BLANK_MODEL))
    angle = sensed_angle(model, block[MEASURED_ANGLE * LANES + lane])
    block[MEASURED_ANGLE * LANES + lane] = angle + model.angle_noise * next_noise(block, lane)
    block[MEASURED_POSITION * LANES + lane] += model.position_noise * next_noise(block, lane)


@inlined
def count_readings(block: Any, lane: int, constants: BatchConstants) -> None:
    """Round what one rig's sensors see to whole counts."""
    position, angle, _ = gather(block, lane, MEASURED, BLANK_MEASURED)
    angle += Model(*gather(block, lane, MODEL, BLANK_MODEL)).angle_offset
    position = count(position, constants.counts_per_unit) / constants.counts_per_unit
    angle = count(angle, constants.counts_per_rad) / constants.counts_per_rad
    block[MEASURED_POSITION * LANES + lane] = block[ALIGNED_POSITION * LANES + lane] = position
    block[MEASURED_ANGLE * LANES + lane] = block[ALIGNED_ANGLE * LANES + lane] = angle


@kernel
def read_sensors(block: Any, constants: BatchConstants) -> None:
    period_s, skew_ticks = constants.limits.period_s, constants.limits.skew_ticks
    delay_field(block, POSITION, MEASURED_POSITION, constants.positions, POSITION_DELAY, period_s)
    if constants.vibrates:
        bend_pole(block, period_s)
    at_the_sensor = MEASURED_ANGLE if constants.vibrates else ANGLE
    delay_field(block, at_the_sensor, MEASURED_ANGLE, constants.angles, ANGLE_DELAY, period_s)
    if constants.flawed_sensors:
        for lane in range(LANES):
            spoil_readings(block, lane)
    for lane in range(LANES):
        count_readings(block, lane, constants)
    if skew_ticks:
        earlier = (ALIGNED_POSITION if skew_ticks > 0 else ALIGNED_ANGLE) * LANES
        for lane in range(LANES):
            block[earlier + lane] = delayed(block, lane, constants.readings, block[earlier + lane], abs(skew_ticks))


@kernel
def apply_command(block: Any, constants: BatchConstants) -> None:
    """Do what the board does with its readings: update its estimates, then guard and apply the wanted command."""
    limits, memory = constants.limits, constants.pending
    for lane in range(LANES):  # the loops over a history stand apart, so that the long one can be vectorised
        sums = recent_sums(block, memory.first * LANES + lane, LANES, limits.delay_ticks)
        block[PENDING_TOTAL * LANES + lane], block[PENDING_WEIGHTED * LANES + lane] = sums
    for lane in range(LANES):
        last_position, last_sin, speed, momentum = gather(block, lane, GUARD_POSITION, BLANK_GUARD)
        position, (sin, _) = block[ALIGNED_POSITION * LANES + lane], sin_cos(block[ALIGNED_ANGLE * LANES + lane])
        speed = estimate_speed(limits, speed, position - last_position)
        momentum = estimate_momentum(limits, momentum, position - last_position, sin, last_sin)
        block[GUARD_POSITION * LANES + lane], block[GUARD_SIN * LANES + lane] = position, sin
        block[GUARD_SPEED * LANES + lane], block[GUARD_MOMENTUM * LANES + lane] = speed, momentum

        pending = block[PENDING_TOTAL * LANES + lane], block[PENDING_WEIGHTED * LANES + lane]
        outlook = look_ahead(limits, position, sin, speed, momentum, pending)
        wanted = block[WANTED * LANES + lane]
        command = clip(guard(limits, outlook, wanted), -constants.max_command, constants.max_command)
        block[PENDING_NEWEST * LANES + lane] = pending_steps(limits, outlook.speed, command)
        block[CHANGE * LANES + lane] += abs(command - block[COMMAND * LANES + lane])
        block[COMMAND * LANES + lane] = command
        block[GUARDED * LANES + lane] += abs(command - wanted)
        block[EXCESS * LANES + lane] += abs(guard(constants.tight_limits, outlook, wanted) - wanted) / constants.repeat
    for lane in range(LANES):
        remember(block, memory.first * LANES + lane, LANES, memory.rows, block[PENDING_NEWEST * LANES + lane])


@kernel
def score_step(block: Any, constants: BatchConstants) -> None:
    """The last step's reward, and whether it ends the episode."""
    for lane in range(LANES):
        model = Model(*gather(block, lane, MODEL, BLANK_MODEL))
        state = PlantState(*gather(block, lane, STATE, BLANK_STATE))
        change, excess = block[CHANGE * LANES + lane], block[EXCESS * LANES + lane]
        block[REWARD * LANES + lane] = reward(
            model, state, constants.reach, constants.is_flawed, change, excess, constants.costs
        )
        _, cos = sin_cos(state.angle)
        energy = pole_energy(model.pole_gravity, cos, state.spin)
        crashed = abs(state.position) >= constants.travel
        fallen = cos < constants.lowest_cos
        spinning = not energy < constants.highest_energy  # true for a NaN too
        block[TERMINATED * LANES + lane] = crashed | fallen | spinning


@inlined
def fill_history(block: Any, lane: int, history: History, newest: float, change: float) -> None:
    """Fill one rig's history with a value that has grown by `change` at each tick."""
    for row in range(history.rows):
        block[(history.first + row) * LANES + lane] = newest - row * change


@kernel
def restart(blocks: Any, windows: Any, rig: int, start: Any, constants: BatchConstants) -> None:
    """Begin an episode on one rig. Its past is filled in as if it had been moving at the speeds of `start`."""
    block, lane, limits = blocks[rig // LANES], rig % LANES, constants.limits
    for field in range(len(start)):
        block[field * LANES + lane] = start[field]
    speed, spin = start[SPEED], start[SPIN]
    block[LAST_SPEED * LANES + lane] = speed
    fill_history(block, lane, constants.commands, 0.0, 0.0)
    fill_history(block, lane, constants.pending, 0.0, 0.0)
    fill_history(block, lane, constants.positions, start[POSITION], speed * limits.period_s)
    fill_history(block, lane, constants.angles, start[ANGLE], spin * limits.period_s)
    block[MEASURED_POSITION * LANES + lane] = start[POSITION] - speed * start[POSITION_DELAY]
    block[MEASURED_ANGLE * LANES + lane] = start[ANGLE] - spin * start[ANGLE_DELAY]
    if constants.flawed_sensors:
        spoil_readings(block, lane)
    count_readings(block, lane, constants)
    position, angle, _ = gather(block, lane, MEASURED, BLANK_MEASURED)

    earlier, its_speed = (position, speed) if limits.skew_ticks > 0 else (angle, spin)
    fill_history(block, lane, constants.readings, earlier, its_speed * limits.period_s)
    skew_s = limits.skew_ticks * limits.period_s
    aligned = PlantState(position - speed * max(skew_s, 0.0), speed, angle + spin * min(skew_s, 0.0), spin, 0.0)
    block[GUARD_POSITION * LANES + lane] = aligned.position
    block[GUARD_SIN * LANES + lane], _ = sin_cos(aligned.angle)
    block[GUARD_SPEED * LANES + lane] = speed
    block[GUARD_MOMENTUM * LANES + lane] = outlook_of(limits, aligned).momentum

    start_window(windows[rig], position, angle, 0.0)
    rows = windows.shape[1] // ROW
    for row in range(rows):
        seconds_ago = (rows - 1 - row) * limits.period_s
        windows[rig, ROW * row + POSITION_COLUMN] -= seconds_ago * speed
        windows[rig, ROW * row + ANGLE_COLUMN] -= seconds_ago * spin


@kernel
def step(
    blocks: Any,
    windows: Any,
    actions: Any,
    constants: BatchConstants,
    starts: Any,
    next_start: int,
    out: Any,
    guarded: Any,
    reached: Any,
) -> int:
    """Hold each action for `constants.repeat` ticks, and restart the episodes that end.

    The results go into `out` (a `Step`), `guarded` and `reached`. Returns the index of the next unused start.
    """
    for number in range(len(blocks)):
        block, first = blocks[number], number * LANES
        used = min(LANES, len(actions) - first)
        for lane in range(used):
            block[WANTED * LANES + lane] = clip(actions[first + lane], -constants.max_command, constants.max_command)
            block[CHANGE * LANES + lane] = block[GUARDED * LANES + lane] = block[EXCESS * LANES + lane] = 0.0
            block[STEPS * LANES + lane] += 1
            if block[STEPS * LANES + lane] == block[PUSH_STEP * LANES + lane]:
                block[SPIN * LANES + lane] += block[PUSH_SPIN * LANES + lane]
        for _ in range(constants.repeat):
            delay_field(block, COMMAND, ACTING, constants.commands, DRIVE_DELAY, constants.limits.period_s)
            for _ in range(constants.substeps):
                integrate(block, constants.limits.period_s / constants.substeps)
            read_sensors(block, constants)
            apply_command(block, constants)
            for lane in range(used):
                position, angle, command = gather(block, lane, MEASURED, BLANK_MEASURED)
                push_window(windows[first + lane], position, angle, command)
        score_step(block, constants)
        for lane in range(used):
            rig = first + lane
            guarded[rig] = block[GUARDED * LANES + lane] > 0
            for field in range(len(reached)):
                reached[field, rig] = block[(STATE + field) * LANES + lane]
            out.reward[rig] = block[REWARD * LANES + lane]
            out.terminated[rig] = block[TERMINATED * LANES + lane] > 0
            out_of_time = block[STEPS * LANES + lane] >= block[TIME_LIMIT * LANES + lane]
            out.truncated[rig] = out_of_time and not out.terminated[rig]
            if out.terminated[rig] or out.truncated[rig]:
                for index in range(windows.shape[1]):
                    out.final_obs[rig, index // ROW, index % ROW] = windows[rig, index]
                restart(blocks, windows, rig, starts[next_start % len(starts)], constants)
                next_start += 1
    return next_start


@kernel
def restart_all(blocks: Any, windows: Any, constants: BatchConstants, starts: Any, next_start: int) -> int:
    """Begin an episode on every rig. Returns the index of the next unused start."""
    for rig in range(len(windows)):
        restart(blocks, windows, rig, starts[(next_start + rig) % len(starts)], constants)
    return next_start + len(windows)
