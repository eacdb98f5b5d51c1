"""The figures by which a controller is compared with the classical one."""

from dataclasses import dataclass

from upright.sim.rig import Rig
from upright.train.classical.tuning import tuned
from upright.train.tasks.evaluator import RigScore, evaluate_rig
from upright.train.tasks.rig.knocks import largest_knock
from upright.train.tasks.task import Act

SHORT_RIGS, SHORT_HOLD_S = 128, 10.0  # enough for medians, at a small part of the acceptance test's cost


@dataclass(frozen=True)
class Performance:
    """`RigScore` explains all but the knock. The change of command is the measure of effort."""

    swing_up_s: float | None
    rms_deg: float | None
    command_change: float | None
    knock_rad_s: float  # the largest that it survives


def performance_of(act: Act, rig: Rig, task: str, window: int, score: RigScore | None = None) -> Performance:
    """`score` saves running the controller again, if it has already been tested."""
    score = score or evaluate_rig(act, rig, task, window, rigs=SHORT_RIGS, hold_s=SHORT_HOLD_S)
    swing_up_s = score.swing_up_s if task == "swing-up" else None
    return Performance(swing_up_s, score.rms_deg, score.command_change, largest_knock(act, rig, window))


def classical_performance(rig: Rig, task: str) -> Performance:
    controller = tuned(rig, task)
    return performance_of(controller, rig, task, controller.window)


def classical_name(task: str) -> str:
    return "energy swing-up with LQR" if task == "swing-up" else "LQR"
