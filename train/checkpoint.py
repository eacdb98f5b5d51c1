"""A training's weights and record in one safetensors file, which holds data only: loading one runs no code."""

import json
import zlib
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path

import safetensors
import safetensors.torch
from torch import Tensor, nn

from upright.sim.errors import BadInput
from upright.sim.files import PathLike, read_bytes, write_atomically
from upright.sim.rig import Rig
from upright.sim.rig_file import rig_from_table, rig_to_table
from upright.train.problem import Problem
from upright.train.trainer import Record, Trainer

FORMAT = 1


def _networks(trainer: Trainer) -> nn.Module:
    return nn.ModuleDict({"policy": trainer.run.policy, "critic": trainer.run.critic})


def _checksum(tensors: Mapping[str, Tensor]) -> int:
    """A flipped bit in a weight leaves a valid safetensors file."""
    return zlib.crc32(b"".join(tensors[name].numpy().tobytes() for name in sorted(tensors)))


def save_checkpoint(trainer: Trainer, path: PathLike) -> Path:
    rig = trainer.problem.rig
    header = {"format": FORMAT, "task": trainer.problem.task, "rig": rig and rig_to_table(rig)}
    tensors = {name: tensor.contiguous() for name, tensor in _networks(trainer).state_dict().items()}
    metadata = {"upright": json.dumps(header | {"checksum": _checksum(tensors), "training": asdict(trainer.record)})}
    return write_atomically(path, safetensors.torch.save(tensors, metadata))


def load_checkpoint(path: PathLike, make_problem: Callable[[Rig | None, str, float | None], Problem]) -> Trainer:
    data = read_bytes(path, "checkpoint", 256)
    try:
        tensors = safetensors.torch.load(data)
        with safetensors.safe_open(path, "pt") as file:
            header = json.loads(file.metadata()["upright"])
        if header["format"] > FORMAT:
            raise BadInput(f"{path} has format {header['format']}, which needs a newer Upright.")
        rig = header["rig"] and rig_from_table(header["rig"], f"the rig in {path}")
        record = Record(**header["training"])
        record.curve = [(int(steps), float(figure)) for steps, figure in record.curve]
        counts = record.seed, record.steps, record.round, record.round_start, record.checks
        if header["checksum"] != _checksum(tensors) or not all(type(count) is int and count >= 0 for count in counts):
            raise ValueError
        trainer = Trainer(make_problem(rig, header["task"], record.target), record)
        _networks(trainer).load_state_dict(tensors)
    except (safetensors.SafetensorError, AttributeError, KeyError, RuntimeError, TypeError, ValueError):
        raise BadInput(
            f"{path} is damaged or not a checkpoint: `upright train` leaves one beside its policy."
        ) from None
    return trainer
