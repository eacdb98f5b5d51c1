"""Tracing a torch module into an ONNX graph, and serialising that as a policy file."""

import io
import json
import warnings
from collections.abc import Mapping
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from upright.files.errors import BadInput
from upright.runtime.policy_file import BLANK_CHECKSUM, FORMAT, METADATA_KEY, TRIAL_BYTES, seal
from upright.sim.arrays import Array
from upright.sim.rig import Rig
from upright.sim.rig_file import rig_to_table
from upright.train.policy import Policy

OPSET, IR_VERSION = 17, 8  # fixed, so that a newer torch or onnx does not write files that an older onnxruntime refuses


class Deployed(nn.Module):
    """A policy with its way of picking an action fixed."""

    def __init__(self, policy: Policy, action: str, temperature: float) -> None:
        super().__init__()
        self.policy, self.action, self.temperature = policy, action, temperature

    def forward(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        return self.policy(obs, self.action, self.temperature)


@torch.inference_mode()
def run_module(module: nn.Module, obs: Array) -> dict[str, Array]:
    """The module's outputs, under the names that they have in a policy file."""
    result = module(torch.tensor(obs))  # a copy, since a module may change its input
    if isinstance(result, Tensor):
        return {"action": result.numpy()}
    probs, action = result
    return {"probs": probs.numpy(), "action": action.numpy()}


def trace(module: nn.Module, obs: Array) -> onnx.ModelProto:
    """The ONNX graph of `module`, for batches of any size that are otherwise like `obs`."""
    example = obs[:2]  # not one row, which the tracer could mistake for an axis to broadcast
    outputs = run_module(module, example)
    file = io.BytesIO()
    try:
        # The tracing exporter warns that it is deprecated, but its successor takes seconds to load.
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                module,
                (torch.tensor(example),),
                file,  # type: ignore[arg-type]
                input_names=["obs"],
                output_names=list(outputs),
                dynamic_axes={name: {0: "batch"} for name in ("obs", *outputs)},
                opset_version=OPSET,
                dynamo=False,
            )
    except RuntimeError as error:
        raise BadInput(f"torch cannot export this module to ONNX: {first_line(error)}") from error
    model = onnx.load_from_string(file.getvalue())
    if not model.graph.input:
        raise BadInput("The exported module ignores its observation: use torch operations only, not numpy's.")
    model.ir_version = IR_VERSION
    for node in model.graph.node:
        node.name = node.doc_string = ""  # they could hold the user's paths
    for output in model.graph.output:
        for dimension, size in zip(output.type.tensor_type.shape.dim[1:], outputs[output.name].shape[1:], strict=True):
            dimension.dim_value = size  # the exporter leaves some of these symbolic
    return model


def first_line(error: Exception) -> str:
    """The first line of one of torch's long messages."""
    return str(error).strip().partition("\n")[0]


def serialise(
    model: onnx.ModelProto,
    *,
    task: str,
    rig: Rig | None,
    action: str,
    training: Mapping[str, Any],
    score: Mapping[str, Any],
) -> bytes:
    """The bytes of the policy file: the graph, with its metadata and checksum."""
    metadata = {"format": FORMAT, "checksum": BLANK_CHECKSUM, "task": task, "rig": rig and rig_to_table(rig)}
    metadata |= {"action": action, "training": training, "score": score}
    text = json.dumps(metadata, separators=(",", ":"), allow_nan=False)
    if rig:  # `with_trial` fills this in
        text = text.removesuffix("}") + ',"trial":' + "{}".ljust(TRIAL_BYTES) + "}"
    onnx.helper.set_model_props(model, {METADATA_KEY: text})
    return seal(model.SerializeToString())
