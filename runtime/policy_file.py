"""Opening a policy file, and refusing anything else."""

import json
import os
import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it is on by default, and read at import

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from upright.files.errors import BadInput
from upright.files.reading import PathLike, read_bytes
from upright.sim.rig import Rig
from upright.sim.rig_file import rig_from_table
from upright.sim.tick import ROW

FORMAT = 1
METADATA_KEY = "upright"
RIG_TASKS = ("swing-up", "balance")
LONGEST_WINDOW = 256  # ticks; far more than any policy needs, so that a damaged file cannot ask for much memory
LARGEST_FILE_MB = 64
FATAL_ONLY = 4  # of onnxruntime's log levels
BLANK_CHECKSUM = "00000000"
_CHECKSUM = re.compile(rb'"checksum": ?"([0-9a-f]{8})"')
TRIAL_BYTES = 160  # a rig's policy has this much room in its metadata for the record of a trial
HELD_OUTCOMES = ("balanced", "unsteady")  # of a trial
_TRIAL = re.compile(rb'"trial":(\{[ -~]{%d})' % (TRIAL_BYTES - 1))


@dataclass(frozen=True)
class PolicyFile:
    name: str
    session: onnxruntime.InferenceSession
    metadata: dict[str, Any]  # format, task, rig, action, training, score, trial, checksum
    rig: Rig | None  # None for a Gymnasium task

    @property
    def task(self) -> str:
        """`swing-up`, `balance` or a Gymnasium ID."""
        return self.metadata["task"]

    @property
    def passed(self) -> bool:
        """False for a file that did not reach its pass threshold and is kept only for study."""
        return self.metadata.get("score", {}).get("passed") is not False

    @property
    def trial(self) -> dict[str, Any]:
        """What it showed in `auto`'s trial on a real rig. Empty if it has had none."""
        trial = self.metadata.get("trial")
        return trial if isinstance(trial, dict) else {}

    @property
    def is_proven(self) -> bool:
        """Whether it has passed the acceptance test, or has held the pole in its trial."""
        return self.passed or self.trial.get("outcome") in HELD_OUTCOMES

    @property
    def window(self) -> int:
        """K, the number of ticks that a rig's policy looks back over."""
        return self.session.get_inputs()[0].shape[1]

    def act(self, obs: NDArray[Any]) -> NDArray[Any]:
        return self.session.run(["action"], {"obs": obs})[0]

    def probs(self, obs: NDArray[Any]) -> NDArray[Any]:
        return self.session.run(["probs"], {"obs": obs})[0]


def load_policy(path: PathLike) -> PolicyFile:
    return parse_policy(read_bytes(path, "policy file", LARGEST_FILE_MB), str(path))


def parse_policy(data: bytes, name: str) -> PolicyFile:
    damaged = BadInput(f"{name} is damaged or not an ONNX file: export or copy it again.")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1  # more threads would busy-wait
    options.log_severity_level = FATAL_ONLY
    try:
        session = onnxruntime.InferenceSession(data, options, providers=["CPUExecutionProvider"], enable_fallback=False)
        text = session.get_modelmeta().custom_metadata_map.get(METADATA_KEY)
    except Exception:  # onnxruntime's errors share no other base
        raise damaged from None
    if text is None:
        raise BadInput(f"{name} is an ONNX file but not an Upright policy: make one with `upright train`.")
    try:
        metadata = json.loads(text)
        if metadata["format"] > FORMAT:
            raise BadInput(f"{name} has format {metadata['format']}, which needs a newer Upright.")
        task, table, score = metadata["task"], metadata["rig"], metadata.get("score", {})
    except KeyError, TypeError, ValueError, RecursionError:
        raise damaged from None
    if seal(data) != data:
        raise BadInput(f"{name} has changed since it was exported, as its checksum shows: export or copy it again.")
    if not (isinstance(task, str) and isinstance(score, dict)):
        raise damaged
    if isinstance(table, dict) != (task in RIG_TASKS):  # only a rig's policy holds a rig file, and it must
        raise damaged
    rig = rig_from_table(table, f"the rig in {name}") if task in RIG_TASKS else None
    policy = PolicyFile(name, session, metadata, rig)
    if not _keeps_contract(policy):
        raise BadInput(f"{name} does not have a policy's input `obs` and output `action`: export it again.")
    return policy


def seal(data: bytes) -> bytes:
    """The file with its `checksum` filled in. That is the CRC-32 of the whole file, with the checksum blank.

    A flipped bit in a weight leaves a valid ONNX file, so only the checksum can show the damage.
    """
    if not (found := _CHECKSUM.search(data)):
        return data
    head, tail = data[: found.start(1)], data[found.end(1) :]
    return b"%s%08x%s" % (head, zlib.crc32(head + BLANK_CHECKSUM.encode() + tail), tail)


def with_trial(data: bytes, trial: Mapping[str, Any]) -> bytes:
    """The file with this record of a trial. One from before trials has no place for it, and is returned as it is.

    The record takes the place of a blank of fixed length, so that the base install needs no library to write ONNX.
    """
    if not (found := _TRIAL.search(data)):
        return data
    rounded = {key: round(value, 4) if isinstance(value, float) else value for key, value in trial.items()}
    record = json.dumps(rounded, separators=(",", ":"), allow_nan=False).encode().ljust(TRIAL_BYTES)
    assert len(record) == TRIAL_BYTES
    return seal(data[: found.start(1)] + record + data[found.end(1) :])


def _keeps_contract(policy: PolicyFile) -> bool:
    """Whether the graph takes `obs` and gives `action`, with the shapes that docs/formats.md states."""
    try:
        (obs,) = policy.session.get_inputs()
        if obs.name != "obs" or "action" not in [output.name for output in policy.session.get_outputs()]:
            return False
        if policy.rig is None:
            return True
        if not 1 <= policy.window <= LONGEST_WINDOW:
            return False
        action = policy.act(np.zeros((1, policy.window, ROW), np.float32))
        return action.shape == (1,) and action.dtype == np.float32
    except Exception:
        return False
