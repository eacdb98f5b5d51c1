"""Reading and writing users' files: bounded, atomic, and with errors that name the file."""

import os
from pathlib import Path

from upright.sim.errors import BadInput

PathLike = str | os.PathLike[str]


def read_bytes(path: PathLike, what: str, limit_mb: int) -> bytes:
    """The contents of `path`, which holds `what` (for messages) and is refused past `limit_mb`."""
    limit = limit_mb * 1_000_000
    try:
        with Path(path).open("rb") as file:
            data = b"" if (too_large := os.fstat(file.fileno()).st_size > limit) else file.read(limit + 1)
    except OSError as error:
        raise BadInput(f"Cannot read the {what} {path}: {error.strerror}.") from None
    if too_large or len(data) > limit:
        raise BadInput(f"{path} is larger than the {limit_mb} MB allowed for a {what}.")
    return data


def read_text(path: PathLike, what: str, limit_mb: int) -> str:
    try:
        return read_bytes(path, what, limit_mb).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise BadInput(f"The {what} {path} is not UTF-8 text: save it as UTF-8.") from None


def check_writable(path: PathLike) -> Path:
    """Make the folder for `path`, and refuse now, before the work, what could not be written after it."""
    path = Path(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"Cannot make the folder for {path}: {error.strerror}.") from None
    if path.exists() and not path.is_file():
        raise BadInput(f"Cannot write {path}: it is a folder or a device, not a file.")
    if not os.access(path.parent, os.W_OK):
        raise BadInput(f"Cannot write {path}: its folder is read-only.")
    return path


def write_atomically(path: PathLike, data: bytes | str) -> Path:
    """Write all of `data` or leave the old file as it was."""
    path = check_writable(path)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            file.write(data.encode() if isinstance(data, str) else data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise BadInput(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        partial.unlink(missing_ok=True)
    return path
