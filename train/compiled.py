"""Compiling with numba, and keeping the result for later runs.

numba's own cache notices edits only to the file that holds a function, and would go on training on old physics.
Here the cache's folder is named by a hash of every source that compiled code draws on. It lies in the user's cache
folder, so that a read-only install works too.
"""

import functools
import hashlib
import inspect
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.extending import overload, register_jitable

from upright.sim import equations, guard, inverse, tick

# Not "nnan" or "ninf": a travel and a speed limit may be infinite, and a NaN must show.
OPTIONS: dict[str, Any] = {"fastmath": {"contract", "arcp", "nsz", "reassoc"}, "error_model": "numpy"}


@functools.cache
def cache_folder(package: Path) -> Path:
    """For the kernels of one folder, which may draw on each other, on this file and on the model."""
    sources = [Path(inspect.getfile(module)) for module in (equations, guard, inverse, tick)] + [Path(__file__)]
    sources += [
        path for path in sorted(package.glob("*.py")) if re.search(rb"@(kernel|inlined|intrinsic)", path.read_bytes())
    ]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "upright", digest)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` at its first call, to run without the interpreter's lock.

    Kernels are inlined into each other: else a first run and a cached one link different copies, which round
    differently, and a seed does not repeat.
    """
    users_own, numba.config.CACHE_DIR = (
        numba.config.CACHE_DIR,
        str(cache_folder(Path(inspect.getfile(function)).parent)),
    )
    try:
        return numba.njit(cache=True, nogil=True, forceinline=True, **OPTIONS)(function)
    finally:
        numba.config.CACHE_DIR = users_own


def inlined(function: Any) -> Any:
    """Let kernels call this plain function, which becomes part of their loops."""
    return register_jitable(forceinline=True, **OPTIONS)(function)


@overload(equations.sin_cos, jit_options={"forceinline": True, **OPTIONS})
def _sin_cos(angle: Any) -> Any:
    """Series in place of the C library's calls, which would keep a loop from being vectorised. Good to 1e-9."""

    def series(angle: Any) -> Any:
        x = equations.wrap(angle) / 2
        y = x * x
        sin = x * (
            1 - y / 6 * (1 - y / 20 * (1 - y / 42 * (1 - y / 72 * (1 - y / 110 * (1 - y / 156 * (1 - y / 210))))))
        )
        cos = 1 - y / 2 * (1 - y / 12 * (1 - y / 30 * (1 - y / 56 * (1 - y / 90 * (1 - y / 132 * (1 - y / 182))))))
        return 2 * sin * cos, 1 - 2 * sin * sin

    return series


for _module in (equations, guard, tick):
    for _function in vars(_module).values():
        if (
            inspect.isfunction(_function)
            and _function.__module__ == _module.__name__
            and _function is not equations.sin_cos
        ):
            inlined(_function)
