"""Scoring a policy file, as onnxruntime runs it."""

from upright.runtime.policy_file import load_policy
from upright.sim.errors import BadInput
from upright.sim.files import PathLike
from upright.sim.rig_file import RigLike, load_rig
from upright.train.tasks.evaluate import RigScore, evaluate_rig

MAX_EPISODES = 1_000_000


def evaluate_policy(policy: PathLike, rig: RigLike | None = None, *, episodes: int = 1000, seed: int = 0) -> RigScore:
    """Score the file on randomised copies of `rig`, by default its own."""
    file = load_policy(policy)
    if not 1 <= episodes <= MAX_EPISODES or seed < 0:
        raise BadInput(f"The episodes must number from 1 to {MAX_EPISODES:,}, and the seed cannot be negative.")
    assert file.rig
    target = file.rig if rig is None else load_rig(rig)
    return evaluate_rig(file.act, target, file.task, file.window, rigs=episodes, seed=seed)
