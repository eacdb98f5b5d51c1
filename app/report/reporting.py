"""Writing a report: one page about several saved files, or an animation of one log."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from upright.files.errors import BadInput
from upright.files.kinds import REPORT, REPORT_SIGNATURE
from upright.files.log.reader import read_log
from upright.files.log.schema import Log
from upright.files.outputs import beside, claim
from upright.files.reading import PathLike, read_text
from upright.report.markup import Section, render
from upright.report.pages.comparison_page import comparison_section
from upright.report.pages.fit_page import fit_section
from upright.report.pages.policy_page import policy_section
from upright.report.pages.run_page import run_section
from upright.report.pages.timing_page import timing_section
from upright.sim.rig import Rig
from upright.sim.rig_file import RigLike, load_rig
from upright.sim.sensors import corrected_angle

if TYPE_CHECKING:
    from upright.runtime.policy_file import PolicyFile

MAX_FILES = 20  # a page with more would be slow to open
RESULT_LIMIT_MB = 100  # far larger than any result that Upright saves
FORMAT = 1  # the newest format of the JSON results that can be shown
SECTION_OF_RESULT = {"fit": fit_section, "timing": timing_section, "comparison": comparison_section}
ADVICE_FOR_SUFFIX = {
    ".toml": "pass a rig file with --rig, or give the .fit.json beside it to see its fit",
    ".checkpoint": "give the policy beside it, or the one that `upright export` makes from it",
}


@dataclass(frozen=True)
class Report:
    output: Path
    verdicts: list[str]  # one for each file shown
    kept: list[Path]  # where the earlier report of this name is now


def write_report(
    files: PathLike | Sequence[PathLike], output: PathLike | None = None, *, rig: RigLike | None = None, **layout: Any
) -> Report:
    """Write one page about logs, policies and JSON results. An `output` that ends in .gif gets an animation of one log.

    Logs are drawn as `rig`, which is by default the rig of the policies given. `layout` is as for `read_log`. The
    default output is the first file's name with .html.
    """
    if isinstance(files, str) or not isinstance(files, Sequence):
        files = [files]
    paths = [Path(file) for file in files]
    if not 1 <= len(paths) <= MAX_FILES:
        raise BadInput(f"Give from 1 to {MAX_FILES} files, not {len(paths)}.")
    for path in paths:
        _check_input(path)
    output = beside(paths[0], ".html") if output is None else Path(output)
    if output.suffix.lower() not in (".html", ".htm", ".gif"):
        raise BadInput(f"A report's name must end in .html, or in .gif for an animation, but {output} does not.")
    with claim({output: REPORT}, inputs=paths) as outputs:
        data, verdicts = draw_report(paths, animated=output.suffix.lower() == ".gif", rig=rig, **layout)
        return Report(output, verdicts, outputs.write({output: data}))


def draw_report(
    paths: list[Path], *, animated: bool = False, rig: RigLike | None = None, **layout: Any
) -> tuple[bytes, list[str]]:
    """The bytes of the page or animation, and its verdicts."""
    policies = {path: _load_policy(path) for path in paths if path.suffix.lower() == ".onnx"}
    logs = [path for path in paths if path not in policies and path.suffix.lower() != ".json"]
    log_rig = _shared_rig(policies.values()) if rig is None else load_rig(rig)
    if animated:
        return _animation(logs, log_rig, layout)

    def section(path: Path) -> Section:
        name_is_unique = sum(other.name == path.name for other in paths) == 1
        name = path.name if name_is_unique else str(path)
        if path in logs:
            return run_section(name, _true_log(path, log_rig, layout), log_rig)
        try:
            return policy_section(name, policies[path]) if path in policies else _result_section(name, path)
        except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
            raise BadInput(f"{path} is damaged, or is not as Upright saved it: make it again.") from error

    sections = [section(path) for path in paths]
    page = render(sections).encode(errors="replace")  # a file's name need not be valid Unicode
    return page, [_printable(each.verdict) for each in sections]


def _true_log(path: Path, rig: Rig | None, layout: dict[str, Any]) -> Log:
    """The log, without the error that the rig file states for the angle sensor."""
    log = read_log(path, rig=rig, **layout)
    return replace(log, angle=corrected_angle(rig.model(), log.angle, np)) if rig and rig.dynamics else log


def _shared_rig(policies: Iterable[PolicyFile]) -> Rig | None:
    """The rig that the policies were trained for, if there is exactly one."""
    rigs = {policy.rig for policy in policies if policy.rig}
    return rigs.pop() if len(rigs) == 1 else None


def _printable(verdict: str) -> str:
    """A verdict may quote a file, and control characters from that file must not reach a terminal."""
    return "".join(character if character.isprintable() else " " for character in str(verdict))


def _check_input(path: Path) -> None:
    if path.is_dir():
        raise BadInput(f"{path} is a folder: name the logs, policies or JSON results in it.")
    if advice := ADVICE_FOR_SUFFIX.get(path.suffix.lower()):
        raise BadInput(f"A report cannot be made of {path}: {advice}.")


def _load_policy(path: Path) -> PolicyFile:
    from upright.runtime.policy_file import load_policy  # onnxruntime would double the time that other pages take

    return load_policy(path)


def _result_section(name: str, path: Path) -> Section:
    result = json.loads(read_text(path, "result", RESULT_LIMIT_MB))
    if not isinstance(result, dict) or result.get("kind") not in SECTION_OF_RESULT:
        raise BadInput(f"{path} is not one of the results that `upright identify`, `timing` and `compare` save.")
    if result["format"] > FORMAT:
        raise BadInput(f"{path} has format {result['format']}, which needs a newer Upright.")
    return SECTION_OF_RESULT[result["kind"]](name, result)


def _animation(logs: list[Path], rig: Rig | None, layout: dict[str, Any]) -> tuple[bytes, list[str]]:
    from upright.report.animation import animate

    if len(logs) != 1:
        raise BadInput(f"An animation is made of one log, not of {len(logs)}.")
    if rig is None:
        raise BadInput(f"{logs[0]} does not say whether its rig is a cart or rotary: add --rig, or the policy's file.")
    data, verdict = animate(_true_log(logs[0], rig, layout), rig, REPORT_SIGNATURE)
    return data, [verdict]
