"""The kinds of file that commands write, and how an earlier file of each kind is recognised.

A signature is a few bytes that every release writes, so a file that is damaged elsewhere is still recognised.
"""

import re
from typing import NamedTuple


class Kind(NamedTuple):
    signature: bytes | None  # a regular expression that is found in an earlier file; None if no file counts as one
    refusal: str  # the error for any other file, which follows that file's name

    def recognises(self, data: bytes) -> bool:
        return self.signature is not None and re.search(self.signature, data) is not None


def _kind(name: str, signature: bytes) -> Kind:
    return Kind(signature, f"already exists and is not {name}: choose another name, or move that file away")


def _json_result(name: str, kind: bytes) -> Kind:
    return _kind(name, rb'"kind":\s*"%s"' % kind)


REPORT_SIGNATURE = b'content="Upright report"'  # near the start of each page and animation
C_SIGNATURE = b"A policy written by `upright export`"  # the first words of the source and of the header

POLICY = _kind("a whole policy file of Upright's", rb"\n\x07upright\x12")  # the metadata's key, as protobuf encodes it
CHECKPOINT = _kind("a checkpoint", rb'"__metadata__":\s*\{\s*"upright"')
FITTED_RIG = _kind("this rig's file or an earlier fit", rb"(?m)^\[uncertainty\]")
FIT = _json_result("a fit's result", b"fit")
TIMING = _json_result("a timing result", b"timing")
COMPARISON = _json_result("a comparison", b"comparison")
C_SOURCE = _kind("a policy that Upright wrote as C", C_SIGNATURE)
REPORT = _kind("a report", REPORT_SIGNATURE)

# A recording, or a rig file that is being started, is not a later version of any other file.
NEW = Kind(None, "already exists: choose another name, or move that file away")
# For a file that the user has asked to replace, whatever it holds.
ANY = Kind(b"", "")
