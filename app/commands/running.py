"""Running a policy on a rig, and timing its loop."""

import json
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path

from upright.files.errors import BadInput
from upright.files.kinds import TIMING
from upright.files.log.writer import LogWriter
from upright.files.outputs import claim, kept_note
from upright.files.reading import PathLike
from upright.runtime.calibration.preparing import Confirm, get_permission
from upright.runtime.connection import Connection
from upright.runtime.control.loop import Controller
from upright.runtime.control.run import PolicyRun, RunResult
from upright.runtime.control.setpoint import Setpoint, check_setpoint
from upright.runtime.control.status import Status, reporting
from upright.runtime.control.timing import Timing, time_loop
from upright.runtime.host.ports import Port, connect
from upright.runtime.host.priority import STOP_SIGNALS, on_signals
from upright.runtime.matching import rig_for
from upright.runtime.policy_file import PolicyFile, load_policy
from upright.runtime.supervision.trial import Trial
from upright.sim.rig_file import RigLike, rig_from_table, rig_to_table
from upright.sim.scores import is_worth_a_trial


@dataclass(frozen=True, kw_only=True)
class SavedTiming(Timing):
    kept: list[Path]  # where the earlier result of this name is now


def run_policy(
    policy: PathLike | PolicyFile,
    port: Port = None,
    *,
    rig: RigLike | None = None,
    seconds: float | None = None,
    setpoint: Setpoint = None,
    log: PathLike | None = None,
    yes: bool = False,
    confirm: Confirm | None = None,
    stop: threading.Event | None = None,
    on_status: Callable[[Status], None] | None = None,
    on_message: Callable[[str], None] | None = None,
    trial: bool = False,
) -> RunResult:
    """Check the rig's directions, take its zero, and let `policy` drive it for `seconds`, or until `stop` or Ctrl-C.

    `setpoint` is the position at which to balance, or a function from the run's seconds to that position. The control
    loop calls the function at each tick, so it must be quick. A run that ends by time lowers the pole.
    `confirm(question)` asks the operator for permission to move a real rig, unless `yes` is set. It also asks for
    confirmation that the rig is at its centre. `on_status` and `on_message` are called from another thread.
    A fault of the rig is not raised: it is in the result, which is returned once the drive is off.
    As a `trial`, which is how `run_auto` uses it, the run ends as soon as the policy does worse than it should.
    """
    policy = policy if isinstance(policy, PolicyFile) else load_policy(policy)
    rig = rig_for(policy, rig)
    controller = Controller(policy)
    seconds = _duration(seconds)
    check_setpoint(setpoint, rig)
    open_log = nullcontext() if log is None else closing(LogWriter(log))
    with open_log as writer, connect(port, rig) as connection:
        predicted = policy.metadata.get("score", {})
        if not (policy.is_proven or connection.simulated or (trial and is_worth_a_trial(predicted))):
            raise BadInput(f"{policy.name} did not pass its check, so it runs only on a simulated rig: train again.")
        get_permission(connection, confirm, yes)
        run = PolicyRun(connection, controller, writer, Trial(predicted) if trial else None, setpoint)
        with _stoppable(connection, stop), reporting(run.status, run.messages, on_status, on_message, connection.stop):
            run.perform(balance_only=policy.task == "balance", seconds=seconds)
    return run.result()


def measure_timing(
    policy: PathLike | PolicyFile,
    port: Port = None,
    *,
    rig: RigLike | None = None,
    rate_hz: float | None = None,
    seconds: float = 10.0,
    output: PathLike | None = None,
    on_message: Callable[[str], None] | None = None,
) -> Timing:
    """Run the control loop with the drive off, at the policy's rate or `rate_hz`.

    With `output`, the result is also saved there as JSON, and is returned as a `SavedTiming`.
    """
    policy = policy if isinstance(policy, PolicyFile) else load_policy(policy)
    rig = rig_for(policy, rig)
    controller = Controller(policy)
    seconds = _duration(seconds)
    if rate_hz is not None:
        rig = rig_from_table(rig_to_table(rig) | {"rate_hz": rate_hz}, "--rate")
    say = on_message or (lambda _: None)

    def measure() -> Timing:
        with connect(port, rig) as connection, _stoppable(connection, None):
            say(f"Timing {rig.rate_hz:g} Hz on {connection.link.name} for {seconds:g} s, with the drive off.")
            return time_loop(PolicyRun(connection, controller), seconds)

    if output is None:
        return measure()
    with claim({Path(output): TIMING}) as outputs:
        timing = measure()
        kept = outputs.write({Path(output): json.dumps(asdict(timing), indent=2) + "\n"})
    if kept:
        say(kept_note(kept))
    return SavedTiming(**vars(timing), kept=kept)


@contextmanager
def _stoppable(connection: Connection, stop: threading.Event | None) -> Iterator[None]:
    """Let `stop` or a signal end the run. A signal only sets the flag, so it cannot interrupt the braking."""
    before, connection.stop = connection.stop, stop or threading.Event()
    try:
        with on_signals(STOP_SIGNALS, connection.stop.set):
            yield
    finally:
        connection.stop = before


def _duration(seconds: float | None) -> float:
    """None means no limit."""
    if seconds is not None and not seconds > 0:
        raise BadInput(f"`seconds` must be above 0, not {seconds}.")
    return seconds or math.inf
