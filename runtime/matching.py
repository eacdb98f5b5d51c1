"""Which rig a policy is about to run on, and whether it is the one that the policy was trained for."""

import math
import tomllib
from dataclasses import replace

from upright.files.errors import BadInput
from upright.runtime.policy_file import PolicyFile
from upright.sim.rig import MAX_COUNTS_PER_S, Rig
from upright.sim.rig_file import RigLike, load_rig

# How far each number may differ, as a share of it. Those that fix the meaning of the policy's input may not.
KEY_TOLERANCES = {
    "rate_hz": 0.0,
    "travel": 0.05,
    "position_counts_per_unit": 0.05,
    "angle_counts_per_turn": 0.0,
    "max_acceleration": 0.1,
    "max_speed": 0.1,
}
LEAST_COMMAND_SHARE = 0.9  # of the `max_command` in training, which varies a drive by as much
COEFFICIENT_TOLERANCES = {"pole_gravity": 0.15, "pole_coupling": 0.2, "drive_gain": 0.25, "drive_damping": 0.25}


def rig_for(policy: PolicyFile, given: RigLike | None) -> Rig:
    """The policy's own rig, or the `given` one if it matches. If that has no dynamics, it gets the policy's."""
    if (trained := policy.rig) is None:
        raise BadInput(f"{policy.name} is a policy for Gymnasium's {policy.task}, not for a rig: train one with --rig.")
    trained.model()  # this refuses a rig without dynamics
    if given is None:
        return trained
    rig = load_rig(given)
    if rig.dynamics is None:
        rig = replace(rig, dynamics=trained.dynamics)

    def refuse(key: str, trained_value: object, given_value: object) -> BadInput:
        return BadInput(
            f"{policy.name} was trained with {key} = {trained_value}, but {rig.name} has {given_value}: "
            "train a policy for that rig."
        )

    for key in ("kind", "drive"):
        if getattr(trained, key) != getattr(rig, key):
            raise refuse(key, getattr(trained, key), getattr(rig, key))
    if rig.max_command < LEAST_COMMAND_SHARE * trained.max_command:
        raise refuse("max_command", f"{trained.max_command:g}", f"{rig.max_command:g}")
    rig = replace(rig, max_command=min(rig.max_command, trained.max_command))
    rig = replace(rig, max_counts_per_s=count_limit(rig, trained.max_counts_per_s))
    if is_too_slow(rig.max_counts_per_s, trained):
        raise refuse("max_counts_per_s", f"{trained.max_counts_per_s:g}", f"{rig.max_counts_per_s:g}")
    swing_rate = math.sqrt(trained.model().pole_gravity)
    tables = (trained, rig, KEY_TOLERANCES), (trained.model(), rig.model(), COEFFICIENT_TOLERANCES)
    for trained_table, given_table, tolerances in tables:
        for key, share in tolerances.items():
            trained_value, given_value = _number(trained_table, key), _number(given_table, key)
            # A damping rate that is small against the pole's swing rate hardly matters.
            negligible = share * swing_rate if key == "drive_damping" else 0.0
            if not math.isclose(trained_value, given_value, rel_tol=share, abs_tol=negligible):
                raise refuse(key, f"{trained_value:g}", f"{given_value:g}")
    return rig


def _number(table: object, key: str) -> float:
    """A limit that is not set counts as infinite."""
    value = getattr(table, key)
    return math.inf if value is None else value


def count_limit(rig: Rig, board_counts_per_s: float) -> float:
    """The `max_counts_per_s` of this rig on this board: the board's, unless the rig file states a lower one."""
    is_stated = rig.max_counts_per_s != Rig.max_counts_per_s or "max_counts_per_s" in tomllib.loads(rig.text)
    return min(board_counts_per_s, rig.max_counts_per_s if is_stated else MAX_COUNTS_PER_S)


def is_too_slow(counts_per_s: float, rig: Rig) -> bool:
    """Whether this limit would hold a DC drive below the speeds that it reaches when `rig` is simulated."""
    if rig.drive != "dc" or counts_per_s >= math.floor(rig.max_counts_per_s):  # a board states a whole number
        return False
    return counts_per_s / rig.position_counts_per_unit < rig.top_speed()
