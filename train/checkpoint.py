"""A training's weights and record in one safetensors file, which holds data only: loading one runs no code."""

import json
import zlib
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor, nn

from upright.files.errors import BadInput
from upright.files.reading import PathLike, read_bytes
from upright.sim.rig import Rig
from upright.sim.rig_file import rig_from_table, rig_to_table
from upright.train.problems.problem import Problem
from upright.train.trainer import Record, Trainer

FORMAT = 2  # format 1 has a checksum of its weights only
LIMIT_MB = 256  # more than the largest networks that the settings allow


def _networks(trainer: Trainer) -> nn.Module:
    return nn.ModuleDict({"policy": trainer.run.policy, "critic": trainer.run.critic})


def checksum(header: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> int:
    """A CRC of the contents. safetensors itself does not notice a flipped bit in a weight, or a changed digit.

    Both formats keep the sum under one key, so damage that turns a 2 into a 1 leaves a sum that does not match.
    """
    names = sorted(tensors)
    weights = b"".join(tensors[name].numpy().tobytes() for name in names)
    if header["format"] == 1:
        return zlib.crc32(weights)
    fields = {key: value for key, value in header.items() if key != "checksum"}
    layout = [[name, tensors[name].numpy().dtype.name, list(tensors[name].shape)] for name in names]
    return zlib.crc32(json.dumps([fields, layout], sort_keys=True).encode() + weights)


def checkpoint_bytes(trainer: Trainer) -> bytes:
    rig = trainer.problem.rig
    header = {"format": FORMAT, "task": trainer.problem.task, "rig": rig and rig_to_table(rig)}
    header["training"] = asdict(trainer.record)
    tensors = {name: tensor.contiguous() for name, tensor in _networks(trainer).state_dict().items()}
    return safetensors.torch.save(tensors, {"upright": json.dumps(header | {"checksum": checksum(header, tensors)})})


def read_checkpoint(path: PathLike) -> bytes:
    return read_bytes(path, "checkpoint", LIMIT_MB)


def load_checkpoint(path: PathLike, make_problem: Callable[[Rig | None, str, float | None], Problem]) -> Trainer:
    """The trainer that was saved. `make_problem` is given the checkpoint's rig, task and target."""
    data = read_checkpoint(path)
    try:
        tensors = safetensors.torch.load(data)
        with safetensors.safe_open(path, "pt") as file:
            header = json.loads(file.metadata()["upright"])
        if header["format"] > FORMAT:
            raise BadInput(f"{path} has format {header['format']}, so it needs a newer Upright, or is damaged.")
        if header["checksum"] != checksum(header, tensors):
            raise ValueError("wrong checksum")
        rig = header["rig"] and rig_from_table(header["rig"], f"the rig in {path}")
        record = Record(**header["training"])
        record.curve = [(int(steps), float(value)) for steps, value in record.curve]
        counts = record.seed, record.steps, record.round, record.round_start, record.checks
        if not all(type(count) is int and count >= 0 for count in counts):
            raise ValueError("a count is not a whole number")
        trainer = Trainer(make_problem(rig, header["task"], record.target), record)
        _networks(trainer).load_state_dict(tensors)
    except safetensors.SafetensorError, AttributeError, KeyError, RuntimeError, TypeError, ValueError:
        raise BadInput(
            f"{path} is damaged or not a checkpoint: `upright train` leaves one beside its policy."
        ) from None
    return trainer
