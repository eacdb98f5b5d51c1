"""A policy as C: its agreement with onnxruntime, and its size on a Cortex-M0+. It needs gcc and gcc-arm-none-eabi.

python -m benchmarks.c_export POLICY...
"""

import argparse
import ctypes
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import upright
from benchmarks.measure import UPRIGHT, measure, row
from upright.train.tasks.evaluator import visited_states
from upright.train.tasks.rig.pendulum import PendulumTask
from upright.train.tasks.rig.starts import training_starts
from upright.train.tasks.task import Act

RIGS = 32
FOR_CORTEX = ("-mcpu=cortex-m0plus", "-mthumb", "-Os", "-ffunction-sections", "-fdata-sections", "-fstack-usage")
ONLY_THE_ACTION = ("-nostartfiles", "--specs=nano.specs", "-Wl,--gc-sections,--entry=policy_action")


def act_of(library: ctypes.CDLL) -> Act:
    function = library.policy_action
    function.restype, function.argtypes = ctypes.c_float, [ctypes.c_void_p]
    return lambda obs: np.array([function(each.ctypes.data) for each in np.ascontiguousarray(obs)], np.float32)


def largest_difference(path: Path, library: ctypes.CDLL) -> float:
    """Between the actions of the C and of onnxruntime, on states that the policy visits."""
    policy = upright.load_policy(path)
    starts = training_starts(policy.rig, policy.task, RIGS, np.random.default_rng(1))
    obs = visited_states(PendulumTask(policy.rig, policy.task, RIGS, starts, window=policy.window), policy.act)
    return float(np.abs(act_of(library)(obs) - policy.act(obs)).max())


def cortex_bytes(folder: Path) -> tuple[int, int]:
    """The flash, with the library's floats, and the memory: static data and the largest stack frame."""
    subprocess.run(["arm-none-eabi-gcc", *FOR_CORTEX, *ONLY_THE_ACTION, "policy.c", "-lm"], cwd=folder, check=True)
    text, data, bss = map(int, subprocess.check_output(["arm-none-eabi-size", folder / "a.out"]).split()[6:9])
    frames = re.findall(r"\t(\d+)\t", next(folder.glob("*.su")).read_text())
    return text + data, data + bss + max(map(int, frames))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policies", nargs="+", type=Path)
    row("policy", "window", "largest difference", "flash, kB", "memory, kB", "whole command, s")
    row(*["---"] * 6)
    for path in parser.parse_args().policies:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            exported = measure(*UPRIGHT, "export", path, "-o", folder / "policy.c", "--keep-failed")
            subprocess.run(["gcc", "-O2", "-shared", "-fPIC", "-opolicy.so", "policy.c", "-lm"], cwd=folder, check=True)
            difference = largest_difference(path, ctypes.CDLL(folder / "policy.so"))
            sizes = (f"{size / 1000:.1f}" for size in cortex_bytes(folder))
            row(path.stem, upright.load_policy(path).window, f"{difference:.0e}", *sizes, f"{exported.seconds:.1f}")


if __name__ == "__main__":
    main()
