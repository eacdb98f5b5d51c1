"""The options and output of `upright export`."""

import argparse
from pathlib import Path

import upright
from upright.cli.common import add_json, positive, show
from upright.cli.offline.train import show_trained
from upright.files.errors import BadInput
from upright.files.outputs import naming_kept


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source", metavar="FILE", help="a policy to write as C, or the .checkpoint that `upright train` wrote"
    )
    parser.add_argument(
        "-o", "--output", required=True, help="the file to write: NAME.c, which also gives NAME.h, or NAME.onnx"
    )
    parser.add_argument(
        "--action",
        choices=("mean", "argmax", "sample"),
        help="how the file picks its action from the softmax (default: as `upright train` chose; mean for a rig)",
    )
    parser.add_argument("--temperature", type=positive, help="divide the logits by this (default: 1)")
    parser.add_argument(
        "--env",
        metavar="ID",
        help="the checkpoint's environment, if its ID is module:Name; this permits importing the module",
    )
    parser.add_argument(
        "--keep-failed", action="store_true", help="write the file even if it fails its check, and mark it as failed"
    )
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    if Path(args.output).suffix.lower() in (".c", ".h", ".cpp"):
        return _write_c(args)
    options = {"action": args.action, "temperature": args.temperature or 1.0, "keep_failed": args.keep_failed}
    return show_trained(args, upright.export_policy(args.source, args.output, env=args.env, **options))


def _write_c(args: argparse.Namespace) -> int:
    for option in ("action", "temperature", "env"):
        if getattr(args, option) is not None:
            raise BadInput(f"--{option} is for a checkpoint: export that to a .onnx file first, and then write the C.")
    exported = upright.export_c(args.source, args.output, keep_failed=args.keep_failed)
    text = (
        f"Wrote {exported.source} and {exported.header}. Call {exported.function} at {exported.rate_hz:g} Hz, "
        f"with the last {exported.window} ticks, and apply its answer from the next tick on.\n"
        "The C has no guard, so your firmware must keep the rig off its end stops. See docs/policy-in-c.md."
    )
    show(args, exported, naming_kept(text, exported.kept))
    return 0
