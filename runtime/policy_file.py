"""Opening a policy file, and refusing anything else."""

import json
import os
from dataclasses import dataclass
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it is on by default, and read at import

import onnxruntime
from numpy.typing import NDArray

from upright.sim.errors import BadInput
from upright.sim.files import PathLike, read_bytes
from upright.sim.rig import Rig
from upright.sim.rig_file import rig_from_table

FORMAT = 1
METADATA_KEY = "upright"


@dataclass(frozen=True)
class PolicyFile:
    name: str
    session: onnxruntime.InferenceSession
    metadata: dict[str, Any]  # format, task, rig, action, training, score
    rig: Rig | None  # None for a Gymnasium task

    @property
    def task(self) -> str:
        """`swing-up`, `balance` or a Gymnasium ID."""
        return self.metadata["task"]

    @property
    def window(self) -> int:
        """K, the number of ticks that a rig's policy looks back over."""
        return self.session.get_inputs()[0].shape[1]

    def act(self, obs: NDArray[Any]) -> NDArray[Any]:
        return self.session.run(["action"], {"obs": obs})[0]

    def probs(self, obs: NDArray[Any]) -> NDArray[Any]:
        return self.session.run(["probs"], {"obs": obs})[0]


def load_policy(path: PathLike) -> PolicyFile:
    return parse_policy(read_bytes(path, "policy file", 64), str(path))


def parse_policy(data: bytes, name: str) -> PolicyFile:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1  # more would spin
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(data, options, providers=["CPUExecutionProvider"])
    except Exception:  # onnxruntime's errors share no other base
        raise BadInput(f"{name} is damaged or not an ONNX file: export or copy it again.") from None
    try:
        metadata = json.loads(session.get_modelmeta().custom_metadata_map[METADATA_KEY])
        newer, _, table = metadata["format"] > FORMAT, metadata["task"], metadata["rig"]
    except (KeyError, TypeError, ValueError):
        raise BadInput(f"{name} is an ONNX file but not an Upright policy: make one with `upright train`.") from None
    if newer:
        raise BadInput(f"{name} has format {metadata['format']}, which needs a newer Upright.")
    return PolicyFile(name, session, metadata, rig_from_table(table, f"the rig in {name}") if table else None)
