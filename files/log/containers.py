"""Logs that are not text: the variables of a .mat or .npz file, and the sheet of a workbook."""

import csv
import io
import math
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from typing import Any

import numpy as np
from numpy.typing import NDArray

from upright.files.errors import BadInput

LEAST_SHEET_ROWS = 10  # a shorter sheet holds notes, unless no sheet is longer
MOST_MATRIX_COLUMNS = 1000
Columns = list[tuple[str, NDArray[Any]]]


def mat_columns(data: bytes, limit_mb: int) -> Columns:
    from scipy.io import loadmat, whosmat

    with _damaged_unless_it_opens("a MAT file; save one of version 7.3 again with `save(..., '-v7')`"):
        _check_size(sum(8 * math.prod(shape) for _, shape, _ in whosmat(io.BytesIO(data))), limit_mb)
        return _named_columns(loadmat(io.BytesIO(data), simplify_cells=True))


def npz_columns(data: bytes, limit_mb: int) -> Columns:
    with _damaged_unless_it_opens("a .npz file of plain numbers"):
        _check_size(_unzipped_bytes(data), limit_mb)
        return _named_columns(np.load(io.BytesIO(data), allow_pickle=False))


def sheet_text(data: bytes, limit_mb: int) -> str:
    """The one sheet that holds a log, as text, since it may have all the titles and units that a text file has."""
    from python_calamine import CalamineWorkbook

    with _damaged_unless_it_opens("a workbook"):
        _check_size(_unzipped_bytes(data), limit_mb)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = {
            name: workbook.get_sheet_by_name(name, load_merged_cells=False).to_python() for name in workbook.sheet_names
        }
    if len(long := [name for name, rows in sheets.items() if len(rows) >= LEAST_SHEET_ROWS]) > 1:
        raise BadInput(f"it has several sheets ({', '.join(long)}): save the one with the log as a file of its own")
    text, rows = io.StringIO(), max(sheets.values(), key=len, default=[])
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerows([f"{cell} 00:00:00" if type(cell) is date else cell for cell in row] for row in rows)  # midnight
    return text.getvalue()


def chosen_columns(columns: Columns, indices: Mapping[str, int]) -> dict[str, NDArray[Any]]:
    """The columns at these indices, which must be equally long."""
    chosen = {role: columns[index] for role, index in indices.items()}
    if len({len(values) for _, values in chosen.values()}) > 1:
        lengths = ", ".join(f"`{name}` has {len(values)}" for name, values in chosen.values())
        raise BadInput(f"its variables differ in length ({lengths}): save one value of each for every time")
    return {role: values.astype(float) for role, (_, values) in chosen.items()}


def _named_columns(variables: Mapping[str, Any]) -> Columns:
    """A field of a struct goes by its own name, unless another has that too."""
    columns = list(_columns_in(variables, ""))
    if not columns:
        raise BadInput("it holds no vector or matrix of numbers; in MATLAB, save a table's columns as variables")
    fields = Counter(name.rpartition(".")[2] for name, _ in columns)
    return [(field if fields[field := name.rpartition(".")[2]] == 1 else name, values) for name, values in columns]


def _columns_in(value: Any, name: str) -> Iterator[tuple[str, NDArray[Any]]]:
    if isinstance(value, np.ndarray) and value.dtype.names:
        value = {field: value[field] for field in value.dtype.names}
    if isinstance(value, Mapping):
        for field, inner in value.items():
            if not field.startswith("__"):  # scipy's own entries
                yield from _columns_in(inner, f"{name}.{field}".lstrip("."))
    elif isinstance(value, np.ndarray) and value.dtype.kind in "fiub":
        array = value.squeeze()
        if array.ndim == 1:
            yield name, array
        elif array.ndim == 2 and min(array.shape) <= MOST_MATRIX_COLUMNS:  # time runs along the longer axis
            rows = array.T if array.shape[0] >= array.shape[1] else array
            yield from ((f"{name}:{number}", column) for number, column in enumerate(rows, 1))


def _unzipped_bytes(data: bytes) -> int:
    return sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist())


def _check_size(size: int, limit_mb: int) -> None:
    if size > limit_mb * 1_000_000:
        raise BadInput(f"unpacked, it is larger than the {limit_mb} MB allowed")


@contextmanager
def _damaged_unless_it_opens(kind: str) -> Iterator[None]:
    try:
        yield
    except BadInput, MemoryError:
        raise
    except Exception:  # each library has many errors of its own for a damaged file
        raise BadInput(f"it is damaged, or is not {kind}") from None
