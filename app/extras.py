"""Turning a missing optional library into the command that installs it."""

from collections.abc import Iterator
from contextlib import contextmanager

from upright.files.errors import BadInput

EXTRA_OF = {
    **dict.fromkeys(("torch", "numba", "llvmlite", "scipy", "gymnasium", "onnx", "safetensors", "joblib"), "train"),
    **dict.fromkeys(("emx_onnx_cgen", "jinja2"), "train"),
    "PIL": "report",
    "plotly": "report",
    "python_calamine": "report",
    "pymoo": "search",
    "optuna": "search",
    "mujoco": "mujoco",
    "imageio": "mujoco",
    "ray": "cluster",
}


class MissingExtra(BadInput):
    """The work needs a library that the base install leaves out."""


@contextmanager
def explain_missing_extras() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        library = (error.name or "").partition(".")[0]
        if library not in EXTRA_OF:
            raise
        extra = EXTRA_OF[library]
        raise MissingExtra(
            f'This needs {library}, from the `{extra}` extra: in Upright\'s folder, run pip install ".[{extra}]".'
        ) from None
