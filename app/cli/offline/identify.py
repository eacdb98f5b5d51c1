"""The options and output of `upright identify`."""

import argparse
import dataclasses
import math
from typing import TYPE_CHECKING, Any

import upright
from upright.cli.common import add_json, add_rig, positive, show
from upright.cli.views.tables import table
from upright.files.log.layout import SIGNED, UNITS, Layout
from upright.files.outputs import naming_kept

if TYPE_CHECKING:
    from upright.commands.identification import Identified


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "logs", nargs="+", metavar="LOG", help="from `calibrate` or `run`, or any text, .xlsx, .mat or .npz"
    )
    add_rig(parser, required=True)
    parser.add_argument("-o", "--output", metavar="FILE", help="the rig file to write (default: only print the fit)")
    add_json(parser)
    add_layout(parser)


def add_layout(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "logs from other software", "Use these to describe a log that Upright did not write."
    )
    for role in ("time", *SIGNED):
        group.add_argument(f"--{role}", metavar="COLUMN", help=f"the name or number of the column with the {role}")
    for role, units in UNITS.items():
        group.add_argument(f"--{role}-unit", choices=units, help="default: what the header states, or else SI")
    group.add_argument(
        "--command-scale",
        type=positive,
        default=1.0,
        metavar="X",
        help="the log's value for a full command, such as 12 (volts)",
    )
    group.add_argument(
        "--angle-zero",
        type=_angle_zero,
        default="up",
        metavar="up|down|X",
        help="where the pole is when the angle is 0, or the angle X of the upright pole (default: up)",
    )
    group.add_argument("--flip", choices=SIGNED, action="append", default=[], help="reverse the sign of this column")


def layout_of(args: argparse.Namespace) -> dict[str, Any]:
    return {spec.name: getattr(args, spec.name) for spec in dataclasses.fields(Layout)}


def run(args: argparse.Namespace) -> int:
    result = upright.identify_rig(args.logs, rig=args.rig, output=args.output, **layout_of(args))
    show(args, result, naming_kept(describe(result), result.kept))
    return 0


def describe(result: Identified) -> str:
    lines = [_coefficient_table(result), ""]
    for log in result.logs:
        offset, error = math.degrees(log.angle_offset.value), math.degrees(log.angle_offset.error)
        lines.append(
            f"{log.name}: fitted {log.fitted_seconds:.1f} s of {log.seconds:.1f} s; "
            f"its angle offset is {offset:.2f}° ± {error:.2f}°."
        )
    check = result.validation
    lines.append(f"Predicting {check.horizon_s:.2f} s ahead, on {check.seconds:.1f} s of validation data:")
    lines.append(_validation_table(result))
    lines += result.notes
    lines.append(
        f"Wrote {result.output} and {result.result_path}." if result.output else "Give -o FILE to save the fit."
    )
    return "\n".join(lines)


def _coefficient_table(result: Identified) -> str:
    rows = []
    for name, estimate in result.coefficients.items():
        error = float(f"{estimate.error:.2g}")  # rounded first, so that 120 is not shown as 1.2e+02
        rows.append((name, f"{estimate.value:.4g}", f"± {error:g}"))
    return table(rows, right_aligned=[1])


def _validation_table(result: Identified) -> str:
    check, unit = result.validation, result.rig.unit
    rows = [("angle", f"{math.degrees(check.angle_rms):.2f}°", f"{math.degrees(check.angle_moved_rms):.2f}°")]
    if "pole_coupling" in result.coefficients:  # a free swing gives no model of the position
        rows.append(("position", f"{check.position_rms:.2g} {unit}", f"{check.position_moved_rms:.2g} {unit}"))
    return table(rows, header=("", "RMS error", "RMS motion"))


def _angle_zero(text: str) -> str | float:
    """An argparse type: a number, or a word such as "up"."""
    try:
        return float(text)
    except ValueError:
        return text.lower()
