"""Writing a policy file as C, for any firmware."""

import re
from dataclasses import dataclass
from pathlib import Path

from upright.export.c_source import c_files
from upright.files.errors import BadInput
from upright.files.kinds import C_SOURCE, CHECKPOINT
from upright.files.outputs import beside, claim
from upright.files.reading import PathLike, read_bytes
from upright.runtime.policy_file import PolicyFile, parse_policy

LARGEST_FILE_MB = 2  # a hundred times the usual policy, and more than a microcontroller could run in a tick
C_HEADERS = ("float", "math", "stdbool", "stddef", "stdint", "stdio", "stdlib", "string")  # which it must not hide


@dataclass(frozen=True)
class ExportedC:
    source: Path
    header: Path
    function: str  # its name in C
    window: int
    rate_hz: float
    kept: list[Path]  # where the earlier files of these names are now


def export_c(policy: PathLike, output: PathLike = "policy.c", *, keep_failed: bool = False) -> ExportedC:
    """Write a rig's policy as `output` and a header beside it. The names in the C start with the file's own name.

    A policy that has passed neither its check nor a trial is refused, unless `keep_failed`.
    """
    source, header = Path(output), beside(Path(output), ".h")
    prefix = _prefix_for(source)
    data = read_bytes(policy, "policy file", LARGEST_FILE_MB)
    if CHECKPOINT.recognises(data):
        raise BadInput(f"{policy} is a checkpoint, and C is made from a policy file: give the .onnx file instead.")
    file = parse_policy(data, str(policy))
    _check(file, keep_failed)
    assert file.rig
    with claim({source: C_SOURCE, header: C_SOURCE}, inputs=[policy]) as outputs:
        texts = c_files(file, data, prefix, header.name)
        kept = outputs.write({source: texts.source, header: texts.header})
    return ExportedC(source, header, f"{prefix}_action", file.window, file.rig.rate_hz, kept)


def _prefix_for(source: Path) -> str:
    if not re.fullmatch(r"[A-Za-z][\w-]*\.c", source.name, re.ASCII) or source.stem.lower() in C_HEADERS:
        raise BadInput(
            f"{source.name!r} cannot name the C, as its functions are named after it: start with a letter, go on with "
            "letters, digits, _ or -, avoid the names of C's own headers, and end in .c, as in policy.c."
        )
    return source.stem.replace("-", "_")


def _check(file: PolicyFile, keep_failed: bool) -> None:
    if file.rig is None:
        raise BadInput(f"{file.name} is for the Gymnasium task {file.task}, and only a rig's policy is written as C.")
    if file.metadata.get("action") == "sample":
        raise BadInput(f"{file.name} draws its actions at random: export its checkpoint again with --action mean.")
    if not (file.is_proven or keep_failed):
        raise BadInput(f"{file.name} did not pass its check, so it may drop the pole: --keep-failed writes it anyway.")
