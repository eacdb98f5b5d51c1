"""Upright's Python API. Each name is imported on first use, so that the base install and `--help` stay light."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "BadInput": "sim.errors",
    "Failed": "sim.errors",
    "UprightError": "sim.errors",
    "Rig": "sim.rig",
    "load_rig": "sim.rig_file",
    "read_log": "sim.log_reader",
    "score_run": "sim.scores",
    "load_policy": "runtime.policy_file",
    "train_policy": "training",
    "export_policy": "training",
    "evaluate_policy": "evaluation",
    "run_demo": "demo",
    "wrap_module": "wrapping",
    "compare_methods": "comparison",
    "serve_rig": "simulation",
    "write_firmware": "firmware_bridge.sketch",
    "run_policy": "running",
    "measure_timing": "running",
    "check_host": "runtime.doctor",
    "monitor_rig": "monitoring",
    "calibrate_rig": "calibration",
    "identify_rig": "identification",
    "run_auto": "auto",
    "init_rig": "starter",
    "write_report": "report.pages",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'upright' has no attribute {name!r}")
    from upright.extras import explain_missing_extras

    with explain_missing_extras():
        return getattr(import_module(f"upright.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*_HOMES, "__version__"]
