"""The firmware's core, compiled for this computer under sanitizers, against the Python that it copies."""

import functools
import math
import random
import struct
import subprocess
from pathlib import Path

import pytest

from tests.firmware_bridge.firmware.emulator import toolchain
from upright.firmware_bridge import protocol
from upright.firmware_bridge.board.machine import Board
from upright.firmware_bridge.board.sensing import MOST_SKIPS, Sensors
from upright.firmware_bridge.config import make_config
from upright.firmware_bridge.faults import Fault
from upright.firmware_bridge.protocol import Action, Command, Hello, Info, Mode, Parser, Request, encode, frame, signed
from upright.firmware_bridge.simulated.simulated_rig import Setup, SimulatedRig, wild_readings
from upright.firmware_bridge.sketch import SOURCE
from upright.sim.rig_file import PRESETS, load_rig

GLITCHES = {"switch_pulses", "illegal_edges", "wild_readings"}


@functools.cache
def program():
    sources = (Path(toolchain.__file__).with_name("replay.c"), *SOURCE.glob("src/*.c"))
    sanitizers = ("-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all")
    return toolchain.compile_for_host("replay", "-O1", "-ffp-contract=off", *sanitizers, f"-I{SOURCE}/src", *sources)


def run_core(job, data):
    result = subprocess.run([program(), job], input=data, capture_output=True, env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert (result.returncode, result.stderr.decode()) == (0, "")
    return result.stdout


class Recorder(Board):
    """The Python board, noting what it is given and what it does. Its clock and counters start `offset` ahead."""

    def __init__(self, info, offset=0):
        super().__init__(info)
        self.offset, self.script, self.expected = offset, [], [("sent", "00")]
        self.pins, self.in_tick = 0, False

    def receive(self, message, clock_us):
        clock_us = (clock_us + self.offset) % 2**32
        self.script.append(f"bytes {clock_us} {encode(message).hex()}")
        if reply := super().receive(message, clock_us):
            self.expected.append(("sent", encode(reply).hex()))
        super().watch_switches(self.pins, clock_us)  # the core looks at them whenever it runs
        return reply

    def watch_switches(self, pins, clock_us):
        if not self.in_tick:
            clock_us = (clock_us + self.offset) % 2**32
            self.script.append(f"pins {clock_us} {pins}")
        self.pins = pins & ~protocol.EMERGENCY_STOP
        super().watch_switches(pins, clock_us)

    def tick(self, sensors):
        clock_us, position, angle = ((value + self.offset) % 2**32 for value in sensors[:3])
        angle = angle if self.info.angle_bits == 32 else sensors.angle
        if not self.script:
            self.script.append(f"start {clock_us} {' '.join(map(str, self.info[2:]))}")
        self.script.append(f"tick {clock_us} {position} {angle} {' '.join(f'{value:d}' for value in sensors[3:])}")
        if self.mode > Mode.IDLE and (
            sensors.switches & protocol.EMERGENCY_STOP or MOST_SKIPS in (sensors.position_skips, sensors.angle_skips)
        ):
            self.expected.append(("off", 0))  # ahead of the tick
        last_speed, self.in_tick = self.step_speed, True
        state = super().tick(Sensors(clock_us, signed(position), signed(angle), *sensors[3:]))
        self.in_tick = False
        self.expected += [self.drive(last_speed), ("sent", encode(state).hex())]
        return state

    def drive(self, last_speed):
        config = self.config
        if self.output is None:
            return "off", self.energised
        if not config.stepper:
            return "duty", round(self.output * protocol.FULL_COMMAND)
        scale = config.motor_direction / config.position_per_count
        return "steps", last_speed * scale, self.step_speed * scale, config.period_us


def assert_core_agrees(boards):
    lines = run_core("replay", "\n".join(line for board in boards for line in board.script).encode()).decode()
    expected = [step for board in boards for step in board.expected]
    for number, (line, (verb, *values)) in enumerate(zip(lines.splitlines(), expected, strict=False)):
        got, *words = line.split()
        if got == verb == "sent" and words != values:
            assert Parser().feed(bytes.fromhex(words[0])) == Parser().feed(bytes.fromhex(values[0])), number
        elif words != values:
            assert got == verb, number
            assert all(
                math.isclose(float(a), b, rel_tol=1e-6, abs_tol=1e-6) for a, b in zip(words, values, strict=True)
            )
    assert lines.count("\n") == len(expected)


def spoil(config, rng):
    """One setting made impossible, or merely absurd."""
    name = rng.choice(config._fields[2:])
    if isinstance(getattr(config, name), float):
        return config._replace(**{name: rng.choice([0.0, -1.0, math.nan, math.inf, 1e-6, 1e6])})
    return config._replace(**{name: rng.choice([0, 999, 50_001] if name == "period_us" else [0, 1, 2])})


def operate(rig, seed, seen):
    """A careless host on a rig where things break. Adds each mode and fault that it meets to `seen`."""
    rng = random.Random(seed)
    wiring = tuple(rng.choice([1, -1]) for _ in range(3))
    sim = SimulatedRig(rig, Setup(wiring=wiring, zeroed=False, switches=seed % 3 > 0, absolute_angle=seed % 5 == 0))
    good = make_config(sim.board.info._replace(angle_bits=32), rig)
    good = good._replace(motor_direction=wiring[0], position_direction=wiring[1], angle_direction=wiring[2])
    good = good._replace(damps_pole=max(seed % 4 - 1, 0))
    sim.board = board = Recorder(sim.board.info, rng.choice([0, 2**31 - 200, 2**32 - 3_000_000]))
    parser, command, loss = Parser(), 0, 0.0
    homing = seed % 6 == 1
    if seed % 9 == 2:
        good = good._replace(travel=math.inf)
    for _ in range(round(16 * rig.rate_hz)):
        (state,) = parser.feed(sim.tick())
        seen.update({("mode", state.mode), ("fault", state.fault)})
        seen.update(name for name in GLITCHES if getattr(state, name))
        messages = [Command((state.tick - rng.choice([1, 40, -1])) & 0xFFFF, 9999)] if rng.random() < 0.03 else []
        if rng.random() > loss:
            messages.append(Command(state.tick, command))
        if rng.random() < 5 * rig.period_s:
            command = rng.choice([-32767, 32767, 0, rng.randint(-32767, 32767)])
        inject_glitches(sim, rng)
        if state.mode <= Mode.IDLE:
            sim.emergency_stop = sim.dead_position = sim.dead_angle = False
            sim.motor_direction, loss = wiring[0], 0.0
            messages.append(next_request(state, sim, good, rng, homing))
        elif rng.random() < (0.05 if homing else 0.8) * rig.period_s:
            match rng.randrange(8):
                case 0:
                    loss = rng.choice([0.3, 1.0])
                case 1:
                    sim.motor_direction *= -1 if rig.drive == "dc" else 1
                case 2:
                    sim.plant.push(rng.uniform(-80, 80))
                case 3:
                    messages.append(
                        rng.choice([Request(0, 0, Action.STOP), Request(0, 0, Action.BLOCKED), Hello(), good])
                    )
                case _:
                    setattr(sim, rng.choice(["emergency_stop", "dead_position", "dead_angle", "bad_counts"]), True)
        for message in messages:
            sim.receive(encode(message), rng.uniform(0, 0.9 * sim.period_s))
    return board


def inject_glitches(sim, rng):
    if rng.random() > sim.period_s:
        return
    sim.pulse_switch(rng.choice([protocol.SWITCH_A, protocol.SWITCH_B]), rng.uniform(0, 0.0021), rng.uniform(0, 0.02))
    if rng.random() < 0.3:
        sim.skip_edges(rng.choice([0, 1, 4]) * (sim.rig.drive == "dc"), rng.choice([0, 1]))
    sim.misread = rng.choice(
        [wild_readings(0.1, rng.random())] * 4
        + [lambda reading: rng.choice([reading] * 6 + [rng.randrange(4096), (reading + 250) % 4096, 4095, None])]
        + [lambda reading: rng.choice([None, rng.randrange(4096)])] * (rng.random() < 0.3)
    )


def next_request(state, sim, good, rng, homing):
    heading = {"tick": (state.tick - rng.choice([0, 0, 1, 20])) & 0xFFFF, "ticket": state.ticket}
    if rng.random() < 0.1:
        return rng.choice([spoil(good, rng), good._replace(braking=0.0), good])._replace(**heading)
    if rng.random() < (0.8 if state.mode == Mode.BOOTED else 0.2):
        return good._replace(**heading)
    action = Action.HOME if homing else rng.choice([*range(1, 8), Action.ARM, Action.ARM])
    centre = state.position - round(sim.plant.state.position * sim.rig.position_counts_per_unit)
    return Request(action=action, counts=signed(centre) if action == Action.ZERO_POSITION else 7, **heading)


def test_the_core_does_what_the_python_board_does_in_every_mode_and_fault():
    seen = set()
    assert_core_agrees([operate(load_rig(preset), seed, seen) for preset in PRESETS for seed in range(18)])
    faults = {("fault", fault) for fault in Fault if fault < Fault.RESET}
    assert seen == {("mode", mode) for mode in Mode} | faults | GLITCHES


def test_the_core_stays_armed_as_its_tick_rolls_over():
    rig = load_rig("cart")
    board = Recorder(Info(0, protocol.VERSION, protocol.SIMULATED, 32, 1000, 50_000))
    requests = [Request(0, 0, action) for action in (Action.ARM, Action.ZERO_ANGLE, Action.ZERO_POSITION)]
    requests.append(make_config(board.info, rig))
    for tick in range(2**16 + 20):
        state = board.tick(Sensors(tick * 20_000, 0, 0))
        if tick > 2**16 - 20:
            message = requests.pop()._replace(ticket=state.ticket) if requests else Command(0, 100)
            board.receive(message._replace(tick=state.tick), tick * 20_000 + 500)
    assert (state.mode, state.command) == (Mode.ARMED, 100)
    assert_core_agrees([board])


def hostile_frames(rng, count):
    for _ in range(count):
        kind, layout = rng.choice(list(protocol.LAYOUTS.values()))
        size = rng.choice([layout.size] * 6 + [layout.size - 1, layout.size + 1, rng.randrange(600)])
        fields = bytes(rng.choice([0, 0xFF, byte, byte]) for byte in rng.randbytes(size))
        data = frame(struct.pack("B", rng.choice([kind] * 9 + [rng.randrange(256)])) + fields)
        at = rng.randrange(len(data))
        noise = rng.randbytes(rng.choice([0, 1, 1, 2, 300]))
        yield rng.choice([data, data, data[:at], data[:at] + noise + data[at + 1 :], data[:-1] + b"\x01\x00"])


@pytest.mark.parametrize("seed", range(3))
def test_both_parsers_find_the_same_messages_in_a_hostile_stream(seed):
    stream = b"".join(hostile_frames(random.Random(seed), 20_000))
    expected = Parser().feed(stream)
    assert len(expected) > 3000
    assert list(map(repr, Parser().feed(run_core("sift", stream)))) == list(map(repr, expected))  # repr, for the NaNs


def test_a_hostile_stream_never_starts_the_drive():
    rng = random.Random(0)
    script = ["start 0 0 32 1000 50000"]
    for tick, data in enumerate(hostile_frames(rng, 20_000)):
        script += [f"tick {tick * 20_000} 0 0 0 0 0 0 0"] + [f"bytes {tick * 20_000} {data[:500].hex()}"] * bool(data)
    verbs = [line.split()[0] for line in run_core("replay", "\n".join(script).encode()).splitlines()]
    assert set(verbs) == {b"sent", b"off"} and verbs.count(b"off") == 20_000
