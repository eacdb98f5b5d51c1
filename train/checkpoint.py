"""A training's weights and record in one safetensors file, which holds data only: loading one runs no code."""

import json
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import safetensors
import safetensors.torch
from torch import nn

from upright.sim.errors import BadInput
from upright.sim.files import PathLike, read_bytes, write_atomically
from upright.sim.rig import Rig
from upright.sim.rig_file import rig_from_table, rig_to_table
from upright.train.problem import Problem
from upright.train.trainer import Record, Trainer

FORMAT = 1


def _networks(trainer: Trainer) -> nn.Module:
    return nn.ModuleDict({"policy": trainer.run.policy, "critic": trainer.run.critic})


def save_checkpoint(trainer: Trainer, path: PathLike) -> Path:
    rig = trainer.problem.rig
    header = {"format": FORMAT, "task": trainer.problem.task, "rig": rig and rig_to_table(rig)}
    metadata = {"upright": json.dumps(header | {"training": asdict(trainer.record)})}
    tensors = {name: tensor.contiguous() for name, tensor in _networks(trainer).state_dict().items()}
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
        trainer = Trainer(make_problem(rig, header["task"], record.target), record)
        _networks(trainer).load_state_dict(tensors)
    except (safetensors.SafetensorError, AttributeError, KeyError, RuntimeError, TypeError, ValueError):
        raise BadInput(
            f"{path} is damaged or not a checkpoint: `upright train` leaves one beside its policy."
        ) from None
    return trainer
