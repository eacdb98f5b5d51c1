"""A session with a rig: configure, zero, arm, step, disarm. The loop, timing and calibration all use it."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple, Self

from upright.files.errors import Failed
from upright.firmware_bridge.board.braking import DAMPING_S
from upright.firmware_bridge.board.checks import MISS_COST
from upright.firmware_bridge.config import MOST_STICTION, make_config
from upright.firmware_bridge.faults import Fault
from upright.firmware_bridge.link import Link
from upright.firmware_bridge.protocol import (
    FULL_COMMAND,
    MODE_BITS,
    POSITION_ZEROED,
    SIMULATED,
    Action,
    Config,
    Damps,
    Mode,
    Request,
    State,
    encode,
    encode_command,
    signed,
)
from upright.runtime.stream import RigFault, Stream
from upright.sim.guard import Limits
from upright.sim.rig import Rig

REPLY_S = 2.0  # for the rig to act on a request
ROUND_TRIP_S = 0.2  # for one try of the link: 4 ticks at the lowest rate
ROUND_TRIP_TRIES = 4  # one short pause of the host should not fail the link
MOST_LATE_SHARE = 1 / (MISS_COST + 1)  # at this share of missed ticks, an armed board's penalty stops falling


class Sample(NamedTuple):
    """A tick, in the units and signs of the equations. Its fields are the log's columns."""

    time_s: float  # by the rig's clock
    position: float
    angle: float  # unwrapped; π is hanging
    command: float  # applied from this tick to the next
    tick: int
    latency_s: float  # of the answer to the tick before; NaN if none came
    missed: int
    fault: str


@dataclass(frozen=True)
class Glitches:
    """How many bad samples of each kind the board has seen."""

    switch_pulses: int = 0  # on a limit switch, under 2 ms long
    illegal_edges: int = 0  # of either encoder
    wild_readings: int = 0  # of an absolute angle sensor or a `Hardware` object, failed reads included


class Stopped(Failed):
    """The operator asked for a stop."""


class Connection:
    """A rig behind a link, configured and with its drive off. Leaving `with` brakes it to rest and closes the link."""

    def __init__(self, link: Link, rig: Rig) -> None:
        self.link, self._stream = link, Stream(link)
        self.info, self.state = self._stream.greet()
        self.simulated = bool(self.info.features & SIMULATED)
        self.real_time = link.now is time.perf_counter  # not lock-step
        self.directions_checked = False  # by pulses, since connecting
        self.stop = threading.Event()  # any thread or signal handler may set it, to end whatever is stepping
        self.skipped: list[Sample] = []  # the ticks that came together with the newest, too late to answer
        self.glitches = Glitches()  # since connecting
        self._mode = Mode.IDLE  # the one that was asked for
        self._record: Callable[[Sample], None] | None = None
        self._unrecorded: list[Sample] = []
        self._most_damps = Damps.ALWAYS
        self._round_trip_hz = 0.0  # the rate at which the link has passed its check
        self._zero_rad = 0.0  # the part of the pole's zero that is less than a count
        self._clock_us = self._tick = self._missed = self._position = self._angle = 0  # without their rollovers
        self.rig = rig
        self.sample = self._convert(self.state)
        self.configure(rig)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            with suppress(RigFault):  # a rig that is out of reach brakes by itself
                self.disarm()
        finally:
            self.link.close()

    def step(self, command: float = 0.0, rehearse: Callable[[], object] | None = None) -> Sample:
        """Answer the newest tick and wait for the next. With the drive off, this just listens.

        Raises `RigFault` if the rig has stopped, and ValueError, with nothing sent, for a command outside [-1, 1].
        `rehearse` is called just before the tick is due, to bring the code that will answer it back into the caches.
        """
        if self.stop.is_set():
            raise Stopped("Stopped.")
        return self._step(command, rehearse)

    def listen(self, seconds: float) -> list[Sample]:
        """Step with a command of 0 for this long."""
        return [self.step() for _ in range(max(round(seconds * self.rig.rate_hz), 1))]

    @contextmanager
    def recording(self, record: Callable[[Sample], None]) -> Iterator[None]:
        """Give `record` the newest tick and each one after it, with time, tick and missed counted from 0."""
        first = self.sample

        def counted_from_first(sample: Sample) -> None:
            time_s, position, angle, command, tick, latency_s, missed, fault = sample
            time_s, tick, missed = round(time_s - first.time_s, 6), tick - first.tick, missed - first.missed
            record(Sample(time_s, position, angle, command, tick, latency_s, missed, fault))

        self._record, self._unrecorded = counted_from_first, [first]
        try:
            yield
        finally:
            self._flush()
            self._record = None

    def configure(self, rig: Rig, limits: Limits | None = None, stiction: float = MOST_STICTION) -> None:
        """Send the rig's rate, directions and limits, as `make_config` has them. The zeros stay."""
        config = make_config(self.info, rig, limits, stiction)
        self.directions_checked &= _identity(rig) == _identity(self.rig)
        self._zero_rad *= (self.rig.angle_direction or 1) * config.angle_direction  # it turns with the direction
        self.rig = rig
        self._config = config
        self._send_config()
        self._stream.configured = True

    @contextmanager
    def leaving_swings(self) -> Iterator[None]:
        """Within this, braking does not damp a heavy pole, since its zero is taken from the swing that is left."""
        self._most_damps = Damps.AFTER_SPINNING
        try:
            if self._config.damps_pole == Damps.ALWAYS:
                self._send_config()
            yield
        finally:
            self._most_damps = Damps.ALWAYS
        if self._config.damps_pole == Damps.ALWAYS:
            self._send_config()

    def _send_config(self) -> None:
        self._ask(self._config._replace(damps_pole=min(self._config.damps_pole, self._most_damps)))

    def zero_position(self, centre: float | None = None) -> None:
        """Make this position, by default the present one, read 0 from now on."""
        centre = self.catch_up().position if centre is None else centre
        self._ask(Request(0, 0, Action.ZERO_POSITION, signed(round(centre * self.rig.position_counts_per_unit))))

    def zero_angle(self, hanging: float) -> None:
        """Make this angle read π from now on. The board takes the whole counts, and the rest is kept here."""
        counts = (hanging - math.pi + self._zero_rad) * self.rig.angle_counts_per_rad
        self._zero_rad = (counts - round(counts)) / self.rig.angle_counts_per_rad
        self._ask(Request(0, 0, Action.ZERO_ANGLE, signed(round(counts))))

    def probe(self) -> None:
        """Switch the drive on for short, capped pulses. Keep stepping until `disarm`."""
        self._start(Action.PROBE, Mode.PROBING)

    def arm(self) -> None:
        """Switch the drive on under the guard. Keep stepping until `disarm`."""
        self._start(Action.ARM, Mode.ARMED)

    def home(self) -> None:
        """Have the rig find its centre between its limit switches, and wait until it is there."""
        self._start(Action.HOME, Mode.HOMING)
        while self._mode == Mode.HOMING:
            self.step()
        self.disarm()

    def lift(self) -> None:
        """Have a simulated rig hold the pole up until arming."""
        self._tell(Action.LIFT)

    def report_blocked(self) -> None:
        """Tell the rig that something has stopped its drive. Repeat it at each tick, until `step` raises the fault."""
        self._tell(Action.BLOCKED)

    def forget_centre(self) -> None:
        """Brake to rest, and have the rig refuse to arm until it is given a new centre."""
        self.disarm()
        self._repeat(Action.BLOCKED, until=lambda state: not state.status & POSITION_ZEROED)

    def disarm(self) -> None:
        """Brake to rest, and return once the rig says that its drive is off."""
        self._mode = Mode.IDLE
        self._repeat(Action.STOP, until=lambda state: state.mode <= Mode.IDLE)

    def stop_and_check(self) -> None:
        """Disarm, and raise a fault that the rig found in the last moment or while braking."""
        self.disarm()
        if self.state.fault:
            raise RigFault(Fault(self.state.fault))

    def catch_up(self) -> Sample:
        """A fresh tick, after a pause. It takes two steps, because a full buffer keeps only the oldest ticks."""
        self.step()
        return self.step()

    def check_round_trip(self) -> None:
        """Refuse a link that misses more deadlines than an armed rig would tolerate."""
        if self._round_trip_hz == self.rig.rate_hz:
            return
        for _ in range(ROUND_TRIP_TRIES):
            first, samples = self.catch_up(), self.listen(ROUND_TRIP_S)
            late = (samples[-1].missed - first.missed) / (samples[-1].tick - first.tick)
            if late < MOST_LATE_SHARE:
                self._round_trip_hz = self.rig.rate_hz
                return
        raise Failed(
            f"The link is too slow for {self.rig.rate_hz:g} Hz, with {late:.0%} of answers late or lost: "
            "run `upright doctor` and `upright timing`, or lower rate_hz."
        )

    def _step(self, command: float, rehearse: Callable[[], object] | None = None) -> Sample:
        self._stream.send(encode_command(self.state.tick, command))
        if self._unrecorded:  # now, while there is time to spare before the next tick
            self._flush()
        if rehearse and self._stream.wait_until_nearly_due(self.rig.period_s):
            rehearse()
        samples = list(map(self._convert, self._stream.receive()))
        *self.skipped, self.sample = samples
        if self._record:
            self._unrecorded = samples
        if self._mode > Mode.IDLE and self.state.status & MODE_BITS != self._mode:  # the rig has stopped
            homed = self._mode == Mode.HOMING and not self.state.fault
            self._mode = Mode.IDLE
            if self.state.fault in (Fault.NO_COUNTS, Fault.END_STOP):  # braking shows what really stopped the drive
                with self._not_recording():
                    self.disarm()
            if not homed:
                raise RigFault(Fault(self.state.fault or Fault.LINK_LOST))
        return self.sample

    def _tell(self, action: Action) -> None:
        """Send a request once, without waiting for its effect."""
        self._stream.send(encode(Request(self.state.tick, self.state.ticket, action)))

    def _repeat(self, action: Action, until: Callable[[State], bool]) -> None:
        """Send a request that needs no ticket at each tick, until the state shows that it is done."""
        start_s = self.link.now()
        while self.link.now() < start_s + REPLY_S + (DAMPING_S if self.state.mode == Mode.BRAKING else 0.0):
            self._tell(action)
            self._step(0.0)
            if until(self.state):
                return
        raise RigFault(Fault.LINK_LOST)

    @contextmanager
    def _not_recording(self) -> Iterator[None]:
        self._flush()
        record, self._record = self._record, None
        try:
            yield
        finally:
            self._record = record

    def _start(self, action: Action, mode: Mode) -> None:
        self.check_round_trip()
        self._ask(Request(0, 0, action))
        self._mode = mode

    def _ask(self, message: Config | Request) -> None:
        """Repeat a request until the rig has dealt with it. The ticket makes sure that it acts only once."""
        if self.state.mode > Mode.IDLE:
            self.disarm()
        ticket, give_up_s = self.state.ticket, self.link.now() + REPLY_S
        while self.state.ticket == ticket:
            if self.link.now() > give_up_s:
                raise RigFault(Fault.LINK_LOST)
            self._stream.send(encode(message._replace(tick=self.state.tick, ticket=ticket)))
            self.step()
        if self.state.fault:
            raise RigFault(Fault(self.state.fault))

    def _convert(self, state: State) -> Sample:
        """Undo the rollover of each counter, and turn counts into units."""
        tick, clock_us, position, angle, command, _, missed, _, fault, ticket, pulses, edges, wild = state
        last, self.state = self.state, state
        unchanged = pulses == last.switch_pulses and edges == last.illegal_edges and wild == last.wild_readings
        if not unchanged and state.mode != Mode.BOOTED:  # a restart clears the counters
            self.glitches = Glitches(
                self.glitches.switch_pulses + (pulses - last.switch_pulses) % 256,
                self.glitches.illegal_edges + (edges - last.illegal_edges) % 256,
                self.glitches.wild_readings + (wild - last.wild_readings) % 256,
            )
        self._clock_us += (clock_us - last.clock_us) & 0xFFFFFFFF
        self._tick += (tick - last.tick) & 0xFFFF
        self._missed += (missed - last.missed) & 0xFFFF
        if ticket == last.ticket:  # with a new ticket, a zero or a direction may have changed
            position = self._position + signed(position - last.position)
            angle = self._angle + signed(angle - last.angle)
        self._position, self._angle = position, angle
        return Sample(
            self._clock_us / 1e6,
            position / self.rig.position_counts_per_unit,
            angle / self.rig.angle_counts_per_rad + math.pi - self._zero_rad,
            command / FULL_COMMAND,
            self._tick,
            state.latency_s,
            self._missed,
            Fault(fault).label if fault else "",
        )

    def _flush(self) -> None:
        samples, self._unrecorded = self._unrecorded, []
        if self._record:
            for sample in samples:
                self._record(sample)


def _identity(rig: Rig) -> tuple[object, ...]:
    """The settings that the test pulses check. If one of them changes, the pulses must be made again."""
    sizes = rig.kind, rig.travel, rig.position_counts_per_unit, rig.angle_counts_per_turn
    return rig.motor_direction, rig.position_direction, rig.angle_direction, sizes
