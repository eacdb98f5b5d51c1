"""Reading users' files, with a limit on their size and errors that name them. `outputs.py` writes them."""

import math
import os
from pathlib import Path

from upright.files.errors import BadInput

PathLike = str | os.PathLike[str]
ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]  # the last takes any bytes, such as a board's noise at boot


def read_bytes(path: PathLike, what: str, limit_mb: int) -> bytes:
    """The contents of `path`, which holds `what` (for messages) and is refused past `limit_mb`."""
    limit = limit_mb * 1_000_000
    try:
        with Path(path).open("rb") as file:
            too_large = os.fstat(file.fileno()).st_size > limit
            data = b"" if too_large else file.read(limit + 1)  # a pipe has no size, so the read is bounded too
    except OSError as error:
        raise BadInput(f"Cannot read the {what} {path}: {error.strerror}.") from None
    if too_large or len(data) > limit:
        raise BadInput(f"{path} is larger than the {limit_mb} MB allowed for a {what}.")
    return data


def read_text(path: PathLike, what: str, limit_mb: int) -> str:
    from charset_normalizer import from_bytes  # here, so that a command that reads no text does not wait for it

    return str(from_bytes(read_bytes(path, what, limit_mb), cp_isolation=ENCODINGS, threshold=math.inf).best())
