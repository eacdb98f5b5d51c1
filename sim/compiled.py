"""Compiling with numba, and keeping the result for later runs.

numba's own cache notices edits only to the file that holds a function, so training could run old equations. It
also raises on a file that it cannot read or write, and runs whatever code a damaged one holds. So kernels have a cache
of their own, in the user's cache folder, under a hash of every source file that compiled code uses.
"""

import functools
import hashlib
import inspect
import pickle
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.extending import intrinsic, overload, register_jitable

from upright.sim import equations, guard, history, inverse, sensors, tick, vibration

# Not "nnan" or "ninf": a travel and a speed limit may be infinite, and a NaN must show.
OPTIONS: dict[str, Any] = {"fastmath": {"contract", "arcp", "nsz", "reassoc"}, "error_model": "numpy"}
MODEL_MODULES = (equations, guard, history, inverse, sensors, tick, vibration)  # kernels can call their functions
HASH_DIGITS = 16  # in the names of the cache's folders and files


@functools.cache
def cache_folder(package: str) -> Path:
    """The folder for the kernels of one package, such as `upright.train`. They may call each other and the model."""
    sources = [Path(inspect.getfile(module)) for module in MODEL_MODULES] + [Path(__file__)]
    candidates = sorted(Path(inspect.getfile(sys.modules[package])).parent.rglob("*.py"))
    sources += [path for path in candidates if re.search(rb"@(kernel|inlined|intrinsic)", path.read_bytes())]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:HASH_DIGITS]
    return platformdirs.user_cache_path("upright", appauthor=False) / digest


class KernelCache(NullCache):
    """One file for each signature of a kernel: a SHA-256, then the code. A bad file only costs a compilation."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"
        package = ".".join(function.__module__.split(".")[:2])
        self._folder = cache_folder(package)

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        path = self._path(signature, context.codegen())
        with suppress(OSError):
            data = path.read_bytes()
            code = data[hashlib.sha256().digest_size :]
            if data == _with_checksum(path, code):
                return CompileResult._rebuild(context, *pickle.loads(code))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # addresses that are valid only in this process
            return
        path = self._path(signature, compiled.codegen)
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            path.write_bytes(_with_checksum(path, dumps(compiled._reduce())))

    def _path(self, signature: Any, codegen: Any) -> Path:
        """A file's name covers all else that the code depends on: the types, the processor and the compiler."""
        key = repr((str(signature), codegen.magic_tuple(), numba.__version__, sys.version))
        return self._folder / f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:HASH_DIGITS]}"


def _with_checksum(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + code).digest() + code


def kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` at its first call, to run without the interpreter's lock.

    Kernels are inlined into each other. Otherwise a first run and a cached one link different copies, which round
    differently, and the same seed gives different results.
    """
    compiled = numba.njit(nogil=True, forceinline=True, **OPTIONS)(function)
    compiled._cache = KernelCache(function)
    return compiled


def inlined(function: Any) -> Any:
    """Let kernels call this plain function, which becomes part of their loops."""
    return register_jitable(forceinline=True, **OPTIONS)(function)


@intrinsic
def strided_tuple(_: Any, array: Any, first: Any, stride: Any, like: Any) -> Any:
    """From a contiguous array, the values at `first`, `first + stride` and so on, as a tuple as long as `like`.

    numba cannot unpack an array into a call, and a loop that fills a long tuple stops the loop around it being
    vectorised.
    """

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        first, stride = arguments[1:3]
        places = (builder.add(first, builder.mul(stride, stride.type(index))) for index in range(len(like)))
        values = [builder.load(builder.gep(data, [place], inbounds=True)) for place in places]
        return context.make_tuple(builder, like, values)

    return like(array, numba.intp, numba.intp, like), build


@overload(equations.sin_cos, jit_options={"forceinline": True, **OPTIONS})
def _sin_cos(angle: Any) -> Any:
    """Taylor series in place of the C library's calls, which cannot be vectorised. The error is below 1e-9."""

    def series(angle: Any) -> Any:
        # The series are for half the angle, where they converge sooner. Their divisors are 2·3, 4·5, … and 1·2, 3·4, …
        x = equations.wrap(angle) / 2
        y = x * x
        sin = x * (
            1 - y / 6 * (1 - y / 20 * (1 - y / 42 * (1 - y / 72 * (1 - y / 110 * (1 - y / 156 * (1 - y / 210))))))
        )
        cos = 1 - y / 2 * (1 - y / 12 * (1 - y / 30 * (1 - y / 56 * (1 - y / 90 * (1 - y / 132 * (1 - y / 182))))))
        return 2 * sin * cos, 1 - 2 * sin * sin  # the double-angle formulas

    return series


for _module in MODEL_MODULES:
    for _, _function in inspect.getmembers(_module, inspect.isfunction):
        if _function.__module__ == _module.__name__ and _function is not equations.sin_cos:
            inlined(_function)
