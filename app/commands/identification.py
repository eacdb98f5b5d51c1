"""System identification: fitting a rig's dynamics to logs, and saving the fit."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from upright.files.errors import BadInput
from upright.files.kinds import ANY, FIT, FITTED_RIG
from upright.files.log.layout import Layout
from upright.files.log.reader import read_log
from upright.files.log.schema import Log
from upright.files.outputs import beside, claim
from upright.files.reading import PathLike
from upright.identify.full.fit import Coefficient, Fit, fit_logs
from upright.identify.full.start import PULLS
from upright.identify.full.uncertainty import Validation
from upright.sim.rig import Rig
from upright.sim.rig_file import RigLike, edit_rig, load_rig, rig_to_table

FORMAT = 1
MOST_LOGS = 100  # each adds an unknown, its angle offset, to the fit
VALUE_DIGITS, ERROR_DIGITS = 5, 2  # significant digits in the rig file: finer than any fit's error


@dataclass(frozen=True)
class FittedLog:
    name: str
    seconds: float
    fitted_seconds: float  # without rests, gaps, faults and what was set aside
    angle_offset: Coefficient  # the measured angle minus the true one; it belongs to this log alone


@dataclass(frozen=True)
class Identified:
    rig: Rig = field(repr=False)  # with the fit in it
    coefficients: dict[str, Coefficient]
    logs: list[FittedLog]
    validation: Validation
    notes: list[str]
    output: Path | None = None
    result_path: Path | None = None  # the fit as JSON, for `upright report`
    kept: list[Path] = field(default_factory=list)  # where the earlier files of those two names are now


def identify_rig(
    logs: PathLike | Log | Sequence[PathLike | Log], *, rig: RigLike, output: PathLike | None = None, **layout: Any
) -> Identified:
    """Fit the rig's dynamics to logs. For other people's logs, `layout` takes the fields of `Layout`.

    `output` gets the rig file with `[dynamics]` and `[uncertainty]`, and the result goes beside it as NAME.fit.json.
    Raises BadInput if the logs cannot determine the model, or show wrong units, signs or encoder counts.
    """
    rig = load_rig(rig)
    sources = [logs] if isinstance(logs, str | Log) or not isinstance(logs, Sequence) else list(logs)
    if not 1 <= len(sources) <= MOST_LOGS:
        raise BadInput(f"Give from 1 to {MOST_LOGS} logs, not {len(sources)}.")
    if output is None:
        return _identify(sources, rig, layout)[0]
    path, result_path = Path(output), beside(Path(output), ".fit.json")
    files = {path: ANY if _is_file_of(rig, path) else FITTED_RIG, result_path: FIT}
    with claim(files, inputs=[source for source in sources if not isinstance(source, Log)]) as outputs:
        result, fit = _identify(sources, rig, layout)
        kept = outputs.write({path: result.rig.text, result_path: _as_json(result, fit)})
    return replace(result, output=path, result_path=result_path, kept=kept)


def _identify(sources: Sequence[PathLike | Log], rig: Rig, layout: dict[str, Any]) -> tuple[Identified, Fit]:
    names = [f"log {index}" if isinstance(source, Log) else str(source) for index, source in enumerate(sources, 1)]
    options = Layout(**layout)
    read = [source if isinstance(source, Log) else read_log(source, rig=rig, **layout) for source in sources]
    fit = fit_logs(read, names, rig, options)
    fitted = edit_rig(rig, _changes(rig, fit))
    notes = [*fit.notes, *(_left_out(name, log) for name, log in zip(names, read, strict=True) if log.broken_lines)]
    if fitted.dynamics is None:
        notes.append(
            "A free swing gives only the pole's coefficients: training also needs a log with the drive moving."
        )
    described = [
        FittedLog(name, float(log.time[-1] - log.time[0]), seconds, offset)
        for name, log, seconds, offset in zip(names, read, fit.fitted_seconds, fit.angle_offsets, strict=True)
    ]
    return Identified(fitted, fit.coefficients, described, fit.validation, notes), fit


def _left_out(name: str, log: Log) -> str:
    first, *others = log.broken_lines
    if others:
        return f"{name} has {len(log.broken_lines)} broken lines, which were left out. The first is line {first}."
    return f"Line {first} of {name} is broken, and was left out."


def _is_file_of(rig: Rig, path: Path) -> bool:
    """Whether `path` is the rig's own file, which the fit may replace."""
    try:
        return path.is_file() and load_rig(path).text == rig.text
    except BadInput, OSError:
        return False


def _changes(rig: Rig, fit: Fit) -> dict[str, dict[str, float | None]]:
    """The edits to the rig file. None removes a key."""
    found = fit.coefficients
    values: dict[str, float | None] = {key: _rounded(each.value, VALUE_DIGITS) for key, each in found.items()}
    errors: dict[str, float | None] = {key: _rounded(each.error, ERROR_DIGITS) for key, each in found.items()}
    stale = dict.fromkeys(fit.absent)
    if "pole_coupling" in found:
        stale |= dict.fromkeys(key for key in PULLS if key not in found)
    elif rig.dynamics:  # ρ/ω² is the rig's geometry, which a free swing does not change
        ratio = rig.dynamics.pole_coupling / rig.dynamics.pole_gravity
        values["pole_coupling"] = _rounded(ratio * found["pole_gravity"].value, VALUE_DIGITS)
    return {"dynamics": values | stale, "uncertainty": errors | stale}


def _rounded(value: float, digits: int) -> float:
    if math.isclose(value, 0, abs_tol=1e-12):  # a coefficient that the fit has pinned at 0, but for rounding
        return 0.0
    return float(f"{value:.{digits}g}")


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
