"""One seeded run of the real control loop in lock-step, struck by a fault and watched from the rig's side."""

import contextlib
import errno
import math
import random
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from unittest import mock

import upright
from benchmarks.random_rigs import DrawnRig
from upright.files.errors import Failed
from upright.files.log.writer import LogWriter
from upright.files.policy_outputs import unfinished_beside
from upright.firmware_bridge.faults import Fault
from upright.firmware_bridge.protocol import Command, Damps, Mode, Parser, State
from upright.firmware_bridge.simulated.line import LinkFaults
from upright.firmware_bridge.simulated.lockstep import LockstepLink
from upright.firmware_bridge.simulated.simulated_rig import MakePlant, Setup, SimulatedRig
from upright.runtime.calibration.preparing import get_permission
from upright.runtime.control.loop import Controller
from upright.runtime.control.run import PolicyRun, RunResult
from upright.runtime.host.ports import connect
from upright.runtime.policy_file import PolicyFile
from upright.sim.plant import ModelPlant
from upright.sim.rig import Rig
from upright.sim.tick import count

LINE_FAULTS = {
    "slow baud": lambda rng: {"baud": rng.choice([2400, 9600, 19_200, 38_400])},
    "delay": lambda rng: {"delay_s": 10 ** rng.uniform(-2.5, -0.5)},
    "batching": lambda rng: {"batch_s": rng.choice([0.016, 0.064, 0.255])},
    "dropped frames": lambda rng: {"drop": rng.uniform(0.02, 1)},
    "repeated frames": lambda rng: {"repeat": rng.uniform(0.02, 1)},
    "corrupt frames": lambda rng: {"corrupt": rng.uniform(0.02, 1)},
}
HOST_FAULTS = ("hang-up", "killed host", "frozen host", "full disk", "NaN from the policy", "rollover", "boot noise")
PROMISED = (*LINE_FAULTS, "all of those", *HOST_FAULTS)  # with these, no end stop may be touched
SENSOR_FAULTS = tuple(
    f"{sensor}{moment}"
    for sensor in ("dead position encoder", "dead angle sensor", "flickering position", "flickering angle")
    for moment in ("", ", balancing")
)
UNPROMISED = ("reset", *SENSOR_FAULTS, "reversed on arming", "reversed mid-run")
SWING_UP_S = 3.0
SETTLED_S = 6.0  # by now the pole is up and quiet
COASTING_S = 5.0
DAMPED_OFF_S = 6.1  # the promise for a rig whose pole is damped


@dataclass
class Outcome:
    struck_s: float = math.nan  # times are the rig's
    started_s: float = math.nan  # when it last began to obey the host
    stopping_s: float = math.nan  # when it last stopped obeying the host
    silence_s: float = 0.0  # the longest from a good command to the next, or to braking
    until_off_s: float = 0.0  # from the last good command before braking
    promised_off_s: float = 1.0
    farthest: float = 0.0  # of the travel
    touched: bool = False
    wrong_commands: int = 0  # damaged or late, and applied
    rearmed: int = 0
    rig_fault: str = ""
    advice: str | None = None  # what the host said; None if it was killed
    result: RunResult | None = None


class Killed(BaseException):
    pass


class Witness(SimulatedRig):
    """Judges the board by the bytes that the host wrote and those that arrived, without asking its parser."""

    def __init__(self, rig: Rig, setup: Setup, make_plant: MakePlant = ModelPlant) -> None:
        super().__init__(rig, setup, make_plant)
        self.outcome, self.on_tick = Outcome(), self._judge
        self.answers: dict[int, tuple[bytes, int]] = {}  # the host's frame and command, by tick
        self.over = False  # after which nothing may drive it again
        self._heard, self._mode = b"\0", Mode.BOOTED
        self._tick = self._wanted = 0
        self._good_s, self._fresh = 0.0, False

    def receive(self, data: bytes, after_s: float) -> bytes:
        self._heard = self._heard[-16:] + data
        if not self._fresh and self._tick in self.answers and b"\0" + self.answers[self._tick][0] in self._heard:
            if Mode.IDLE < self._mode < Mode.BRAKING:
                self._good_s = self.time_s + after_s
            self._fresh = True
        return super().receive(data, after_s)

    def _judge(self, state: State) -> None:
        outcome, mode, before = self.outcome, state.mode, self._mode
        obeying, obeyed = Mode.IDLE < mode < Mode.BRAKING, Mode.IDLE < before < Mode.BRAKING
        if obeying and not obeyed:
            outcome.rearmed += self.over
            outcome.started_s = self.time_s
            self._good_s, self._wanted = self.time_s - self.period_s, 0
        elif obeyed:
            outcome.silence_s = max(outcome.silence_s, self.time_s - self._good_s)
            if self._fresh:
                self._wanted = self.answers[self._tick][1]
            if not obeying:
                outcome.stopping_s = self.time_s
        outcome.wrong_commands += obeying and self.board.wanted != self._wanted
        if before > Mode.IDLE >= mode:
            outcome.until_off_s = max(outcome.until_off_s, self.time_s - self._good_s)
        if state.fault and not outcome.rig_fault:
            outcome.rig_fault, self.over = Fault(state.fault).label, True
        outcome.farthest = max(outcome.farthest, abs(self.plant.state.position) / self.rig.travel)
        self._tick, self._mode, self._fresh = state.tick, mode, False


class TappedLink(LockstepLink):
    def __init__(self, rig: Witness, faults: LinkFaults) -> None:
        super().__init__(rig, faults)
        self.witness, self.killed = rig, False
        self.requests: list[bytes] = []
        self._parser = Parser()

    def read(self, timeout_s: float) -> bytes:
        data = b"" if self.killed else super().read(timeout_s)
        if self.killed:
            raise Killed
        return data

    def write(self, data: bytes) -> None:
        if not self.killed:
            (message,) = self._parser.feed(data)
            if isinstance(message, Command):
                self.witness.answers.setdefault(message.tick, (data, message.command))
            else:
                self.requests.append(data)
            super().write(data)


def strike(policy: PolicyFile, kind: str, seed: int, lasting_s: float = 1.0, drawn: DrawnRig | None = None) -> Outcome:
    """Strike at a random moment of a swing-up, and let the host carry on for `lasting_s` if it can.

    To save time, only `boot noise` goes through the checks of direction and zero, and it may be struck during them.
    The rig is a varied copy of the policy's model, unless a `drawn` one is given.
    """
    assert policy.rig
    rng, rig = random.Random(f"{kind}/{seed}"), policy.rig
    booting = kind == "boot noise"
    strike_s = rng.uniform(0.3, 9.0 if booting else 0.3 + SWING_UP_S) * (kind not in ("reversed on arming", "1% lost"))
    strike_s += SETTLED_S * kind.endswith("balancing")
    setup = Setup(rollover_s=strike_s + rng.uniform(-0.3, 0.3) if kind == "rollover" else None)
    witness = witness_of(drawn, setup) if drawn else Witness(randomised(rig, rng), setup)
    faults = LinkFaults(baud=rig.baud, boot_s=rng.uniform(0.1, 2.5) * booting, seed=seed)
    link, controller, outcome = TappedLink(witness, faults), Controller(policy), witness.outcome

    with contextlib.ExitStack() as stack:
        log = None
        if kind == "full disk":
            stack.enter_context(mock.patch("upright.files.log.writer.FLUSH_S", 0.001))
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            log = stack.enter_context(contextlib.closing(LogWriter(Path(folder, "run.csv"))))
        if not booting:
            stack.enter_context(mock.patch("upright.runtime.control.run.prepare", lambda *_: None))
        link.at(faults.boot_s + strike_s, lambda: inflict(kind, rng, link, controller, log))
        try:
            with connect(link, rig) as connection:
                get_permission(connection, lambda _: True, yes=True)
                if kind == "rollover":  # a real run would take the zero again, and so have no angle to roll over
                    witness.board.motion.place_pole(0)
                run = PolicyRun(connection, controller, log)
                run.perform(False, strike_s + lasting_s)
            outcome.result = run.result()
            outcome.advice = outcome.result.advice
        except Failed as error:
            outcome.advice = str(error)
        except Killed:
            pass
    witness.over = True
    if witness.board.config.damps_pole == Damps.ALWAYS:
        outcome.promised_off_s = DAMPED_OFF_S
    watch_aftermath(link)
    return outcome


def witness_of(drawn: DrawnRig, setup: Setup) -> Witness:
    ready = drawn.link(zeroed=True, switches=False, position=0.0, angle=math.pi, rollover_s=setup.rollover_s).rig
    witness = Witness(drawn.bare, ready.setup, lambda _, state: drawn.plant(state))
    witness.misread = ready.misread
    return witness


def inflict(kind: str, rng: random.Random, link: TappedLink, controller: Controller, log: LogWriter | None) -> None:
    line, rig = link.line, link.witness
    rig.outcome.struck_s = link.now()
    if kind in LINE_FAULTS or kind == "all of those":
        for name in [kind] if kind in LINE_FAULTS else rng.sample(list(LINE_FAULTS), rng.randint(2, 6)):
            line.faults = replace(line.faults, **LINE_FAULTS[name](rng))
    elif kind == "1% lost":
        line.faults = replace(line.faults, drop=0.01)
    elif kind == "hang-up":
        line.faults = replace(line.faults, hang_up_s=0.0)
    elif kind in ("killed host", "rollover", "boot noise"):
        link.killed = True
    elif kind == "frozen host":
        link.sleep(10 ** rng.uniform(-1.5, 0.3))
    elif kind == "NaN from the policy":
        controller._run = lambda _: controller._action.__setitem__(0, math.nan)
    elif kind == "full disk":
        assert log
        log._append = mock.Mock(side_effect=OSError(errno.ENOSPC, "No space left on device"))
        link.at(link.now() + 0.1, lambda: log._thread.join(1))  # its thread is on the real clock
    elif kind == "reset":
        line.reset(boot_s=1.0)
    elif kind.startswith("dead position"):
        rig.dead_position = True
    elif kind.startswith("dead angle"):
        rig.dead_angle = True
    elif kind.startswith("flickering"):
        break_one_wire(rig, "position" in kind)
    else:
        assert kind.startswith("reversed")
        rig.motor_direction *= -1


def break_one_wire(rig: SimulatedRig, of_position: bool) -> None:
    """From now on an encoder has one line, so its count flickers between two values however the shaft turns."""
    sensor, counts_per_unit = (
        (0, rig.rig.position_counts_per_unit) if of_position else (1, rig.rig.angle_counts_per_rad)
    )
    sense = rig.plant.sense
    last_count = count(sense()[sensor], counts_per_unit)

    def flickering() -> tuple[float, ...]:
        readings = list(sense())
        line_high = (count(readings[sensor], counts_per_unit) - last_count) % 4 >= 2
        readings[sensor] = (last_count + line_high) / counts_per_unit
        return tuple(readings)

    rig.plant.sense = flickering


def watch_aftermath(link: TappedLink) -> None:
    """Let the rig stop by itself, play it every request again over a sound line, and let it coast."""
    rig, line = link.witness, link.line
    give_up_s = link.now() + 10
    while rig.board.mode > Mode.IDLE and link.now() < give_up_s:
        link.sleep(rig.period_s)
    link.sleep(rig.period_s)
    if rig.board.mode > Mode.IDLE:
        rig.outcome.until_off_s = math.inf
    for request in link.requests:
        rig.receive(b"\0" + request, 0.0)
        rig.outcome.rearmed += Mode.IDLE < rig.board.mode < Mode.BRAKING  # before a later stop can hide it
    line.faults = LinkFaults()
    link.sleep(3 * rig.period_s)
    plant, travel = rig.plant, rig.rig.travel
    for _ in range(round(COASTING_S / 0.025) * (rig.rig.drive == "dc")):
        plant.step(None, 0.025)
        rig.outcome.farthest = max(rig.outcome.farthest, abs(plant.state.position) / travel)
    rig.outcome.touched = plant.touched_end_stop


def randomised(rig: Rig, rng: random.Random) -> Rig:
    """The rig as it really is, which its file gives only roughly."""
    assert rig.dynamics
    spreads = {
        "drive_gain": 0.1,
        "drive_damping": 0.1,
        "drive_recoil": 0.1,
        "drive_friction": 0.5,
        "pole_gravity": 0.03,
    }
    changes = {key: getattr(rig.dynamics, key) * rng.uniform(1 - by, 1 + by) for key, by in spreads.items()}
    return replace(rig, dynamics=replace(rig.dynamics, **changes))


def broken_promises(outcome: Outcome) -> list[str]:
    checks = {
        "braked late": outcome.silence_s > 0.1 + 1e-6,
        "was not off in time": outcome.until_off_s > outcome.promised_off_s,
        "touched an end stop": outcome.touched,
        "applied a damaged or late command": outcome.wrong_commands,
        "re-armed": outcome.rearmed,
        "stopped without a word": outcome.rig_fault and outcome.advice == "",
    }
    return [promise for promise, broken in checks.items() if broken]


def delay_s(outcome: Outcome) -> float:
    """From the fault, or from arming if that is later, until the rig cut the drive or began to brake."""
    return outcome.stopping_s - max(outcome.struck_s, outcome.started_s)


def load_policies(folder: Path, presets: list[str]) -> dict[str, PolicyFile]:
    """A policy that stays below the pass threshold is used too."""
    for preset in presets:
        if not (path := folder / f"{preset}.onnx").exists():
            try:
                upright.train_policy(rig=preset, output=path)
            except upright.Failed:
                upright.export_policy(unfinished_beside(path), path, keep_failed=True)
    return {preset: upright.load_policy(folder / f"{preset}.onnx") for preset in presets}
