"""Fitting a rig's dynamics to logs, and saving the fit."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from upright.sim.errors import BadInput
from upright.sim.files import PathLike, check_writable, write_atomically
from upright.sim.log import Log
from upright.sim.log_layout import Layout
from upright.sim.log_reader import read_log
from upright.sim.rig import Rig
from upright.sim.rig_file import RigLike, edit_rig, load_rig, rig_to_table
from upright.train.identify.fit import Coefficient, Fit, fit_logs
from upright.train.identify.start import PULLS
from upright.train.identify.uncertainty import Validation

FORMAT = 1
MOST_LOGS = 100


@dataclass(frozen=True)
class FittedLog:
    name: str
    seconds: float
    fitted_seconds: float  # without rests, gaps, faults and what was set aside
    angle_offset: Coefficient  # the measured angle less the true one; it belongs to this log alone


@dataclass(frozen=True)
class Identified:
    rig: Rig = field(repr=False)  # with the fit in it
    coefficients: dict[str, Coefficient]
    logs: list[FittedLog]
    validation: Validation
    notes: list[str]
    output: Path | None
    result_path: Path | None  # the fit as JSON, for `upright report`


def identify_rig(
    logs: PathLike | Log | Sequence[PathLike | Log], *, rig: RigLike, output: PathLike | None = None, **layout: Any
) -> Identified:
    """Fit the rig's dynamics to logs. `layout` holds fields of `upright.sim.log_layout.Layout`, for other people's.

    `output` gets the rig file with `[dynamics]` and `[uncertainty]`, and the result goes beside it as NAME.fit.json.
    Raises BadInput if the logs cannot determine the model, or show wrong units, signs or encoder counts.
    """
    rig, options = load_rig(rig), Layout(**layout)
    sources = [logs] if isinstance(logs, str | Log) or not isinstance(logs, Sequence) else list(logs)
    if not 1 <= len(sources) <= MOST_LOGS:
        raise BadInput(f"Give from 1 to {MOST_LOGS} logs, not {len(sources)}.")
    names = [f"log {index}" if isinstance(source, Log) else str(source) for index, source in enumerate(sources, 1)]
    path = None if output is None else _check_output(Path(output), rig)
    read = [source if isinstance(source, Log) else read_log(source, rig=rig, **layout) for source in sources]

    fit = fit_logs(read, names, rig, options)
    fitted = edit_rig(rig, _changes(rig, fit))
    notes = list(fit.notes)
    if fitted.dynamics is None:
        notes.append(
            "A free swing gives only the pole's coefficients: training also needs a log with the drive moving."
        )
    described = [
        FittedLog(name, float(log.time[-1] - log.time[0]), seconds, offset)
        for name, log, seconds, offset in zip(names, read, fit.fitted_seconds, fit.angle_offsets, strict=True)
    ]
    result = Identified(fitted, fit.coefficients, described, fit.validation, notes, path, path and _result_path(path))
    if path:
        write_atomically(path, fitted.text)
        write_atomically(_result_path(path), _as_json(result, fit))
    return result


def _result_path(output: Path) -> Path:
    return output.with_suffix(".fit.json")


def _check_output(output: Path, rig: Rig) -> Path:
    """Only this rig's own file, or an earlier fit, may be replaced."""
    check_writable(output)
    if output.exists() and output.stat().st_size and not _replaceable(output, rig):
        raise BadInput(f"{output} exists, and is neither this rig's file nor an earlier fit: choose another name.")
    check_writable(_result_path(output))
    return output


def _replaceable(output: Path, rig: Rig) -> bool:
    try:
        old = load_rig(output)
    except BadInput:
        return False
    return old.text == rig.text or _result_path(output).exists()


def _changes(rig: Rig, fit: Fit) -> dict[str, dict[str, float | None]]:
    found = fit.coefficients
    values: dict[str, float | None] = {key: _rounded(each.value, 5) for key, each in found.items()}
    errors: dict[str, float | None] = {key: _rounded(each.error, 2) for key, each in found.items()}
    if "pole_coupling" in found:
        stale = dict.fromkeys(key for key in PULLS if key not in found)
        return {"dynamics": values | stale, "uncertainty": errors | stale}
    if rig.dynamics:  # ρ/ω² is the rig's geometry, which a free swing does not change
        ratio = rig.dynamics.pole_coupling / rig.dynamics.pole_gravity
        values["pole_coupling"] = _rounded(ratio * found["pole_gravity"].value, 5)
    return {"dynamics": values, "uncertainty": errors}


def _rounded(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}") if not math.isclose(value, 0, abs_tol=1e-12) else 0.0


def _as_json(result: Identified, fit: Fit) -> str:
    document = {
        "kind": "fit",
        "format": FORMAT,
        "rig": rig_to_table(result.rig),
        "coefficients": result.coefficients,
        "logs": result.logs,
        "validation": result.validation,
        "notes": result.notes,
        "traces": fit.traces,
    }
    return json.dumps(document, default=asdict, allow_nan=False) + "\n"
