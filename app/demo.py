"""The whole path on a simulated rig: train, export, run over a serial port, and report."""

import hashlib
import tempfile
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from upright.report.pages import write_report
from upright.running import run_policy
from upright.runtime.run import RunResult
from upright.runtime.status import Status
from upright.sim.errors import BadInput
from upright.sim.files import PathLike, check_writable, read_bytes, write_atomically
from upright.sim.rig_file import RigLike, load_rig
from upright.train.trainer import Progress
from upright.training import Trained, train_policy

POLICY, LOG, REPORT = FILES = ("policy.onnx", "run.csv", "report.html")
RECEIPT = ".upright-demo"  # the SHA-256 of each file that the last demo left, and that the next may replace
RUN_S = 10.0
HOLD_S = 6.0  # a rig that is slow to swing up runs for longer


@dataclass(frozen=True)
class Demo:
    run: RunResult
    training_s: float
    policy: Path
    log: Path | None  # None if it was stopped before the policy took over
    report: Path


def run_demo(
    rig: RigLike = "cart",
    output: PathLike = "demo",
    *,
    seed: int = 0,
    stop: threading.Event | None = None,
    on_progress: Callable[[Progress], None] | None = None,
    on_trained: Callable[[Trained], None] | None = None,
    on_status: Callable[[Status], None] | None = None,
    on_message: Callable[[str], None] | None = None,
) -> Demo:
    """Leave a policy, the log of its run and a report in the folder `output`, replacing only an earlier demo's.

    `on_progress` is as for `train_policy`, and `stop`, `on_status` and `on_message` are as for `run_policy`.
    """
    rig, folder = load_rig(rig), Path(output)
    rig.model()
    _replaceable(folder)
    with tempfile.TemporaryDirectory(prefix="upright-demo-") as name:
        work = Path(name)
        try:
            trained = train_policy(rig, work / POLICY, seed=seed, on_progress=on_progress)
        except KeyboardInterrupt:
            raise KeyboardInterrupt from None  # without the advice to resume, as the checkpoint is not kept
        if on_trained:
            on_trained(trained)
        seconds = max(RUN_S, round(trained.score.swing_up_s + HOLD_S))
        run = run_policy(
            work / POLICY, "sim", seconds=seconds, log=work / LOG, stop=stop, on_status=on_status, on_message=on_message
        )
        logged = (work / LOG).exists()
        write_report([work / LOG, work / POLICY] if logged else work / POLICY, work / REPORT)
        _hand_over({file: (work / file).read_bytes() for file in FILES if (work / file).exists()}, folder)
    return Demo(run, trained.seconds, folder / POLICY, folder / LOG if logged else None, folder / REPORT)


def _replaceable(folder: Path) -> list[Path]:
    """The files that an earlier demo left. Raises BadInput if any other is in the way."""
    receipt = folder / RECEIPT
    known = read_bytes(receipt, "demo's receipt", 1).split() if receipt.exists() else []
    paths = [path for file in FILES if (path := check_writable(folder / file)).exists()]
    for path in paths:
        if path.stat().st_size > 50e6 or _digest(read_bytes(path, "file", 50)) not in known:
            raise BadInput(f"{path} is not as an earlier demo left it, so it is kept: choose another folder with -o.")
    return paths


def _hand_over(contents: dict[str, bytes], folder: Path) -> None:
    """In an order that leaves the receipt true wherever it is interrupted."""
    for path in _replaceable(folder):
        path.unlink()
    write_atomically(
        folder / RECEIPT, b"".join(b"%s  %s\n" % (_digest(data), file.encode()) for file, data in contents.items())
    )
    for file, data in contents.items():
        write_atomically(folder / file, data)


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).hexdigest().encode()
