"""A fingerprint of what a Python function would do if it were called now.

It covers the function's statements, the constants and functions that they name, and the parts of torch that they name.
It leaves out comments, docstrings, annotations and layout. It is taken from the function that is loaded, so it changes
with a monkeypatch or an override just as with an edit to the source.
"""

import ast
import functools
import hashlib
from collections.abc import Iterator
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FunctionType, MethodDescriptorType, ModuleType
from typing import Any, NamedTuple

import torch

UNKNOWN = "?"  # describes anything that cannot be read; no tested function's description contains it


class Source(NamedTuple):
    text: str  # the parameters and statements, in a standard layout
    names: list[str]  # the variables that the statements use
    attributes: list[str]  # the names that follow a dot


def fingerprint(function: Any) -> str:
    """The fingerprint of a function or a bound method."""
    description = _describe(getattr(function, "__func__", function), callers=())
    return hashlib.sha256(description.encode()).hexdigest()[:16]


def is_torchs_own(owner: Any, name: str) -> bool:
    """Whether the function `name` of a torch module, class or object is still the one that torch defines."""
    member = getattr(owner, name)
    if isinstance(member, BuiltinFunctionType | MethodDescriptorType):  # written in C++
        return member.__name__ == name
    return _is_defined_in_torch(getattr(member, "__func__", member))


def _is_defined_in_torch(value: Any) -> bool:
    if isinstance(value, type):
        return value.__module__.startswith("torch.")
    # A wrapper can copy `__module__` from the function that it wraps, but it has its own globals.
    if not (isinstance(value, FunctionType) and value.__globals__.get("__name__", "").startswith("torch.")):
        return False
    return not hasattr(value, "__wrapped__") or _is_defined_in_torch(value.__wrapped__)


def _describe(value: Any, callers: tuple[FunctionType, ...]) -> str:
    if isinstance(value, int | float):
        return repr(value)
    if isinstance(value, ModuleType) or _is_defined_in_torch(value):
        return value.__name__
    if not isinstance(value, FunctionType) or value in callers or not (source := _source(value.__code__)):
        return UNKNOWN
    used = [value.__globals__[name] for name in source.names if name in value.__globals__]
    patched = [
        name
        for owner in (torch, torch.Tensor)
        for name in source.attributes
        if callable(vars(owner).get(name)) and not is_torchs_own(owner, name)
    ]
    return "\n".join([source.text, *(_describe(each, (*callers, value)) for each in used), *patched])


@functools.cache
def _source(code: CodeType) -> Source | None:
    """The source of a loaded function, or None if its file is missing or has changed since it was loaded."""
    try:
        module = ast.parse(Path(code.co_filename).read_bytes())
        compiled = compile(module, code.co_filename, "exec", dont_inherit=True)
    except OSError, SyntaxError, ValueError:
        return None
    functions = {(node.name, node.lineno): node for node in ast.walk(module) if isinstance(node, ast.FunctionDef)}
    function = functions.get((code.co_name, code.co_firstlineno))
    if function is None or code not in _nested_code(compiled):
        return None
    statements = function.body[1:] if ast.get_docstring(function) else function.body
    parameters = [node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)]
    nodes = [node for statement in statements for node in ast.walk(statement)]
    return Source(
        text="\n".join([*parameters, *map(ast.unparse, statements)]),
        names=sorted({node.id for node in nodes if isinstance(node, ast.Name)} - {*code.co_varnames}),
        attributes=sorted({node.attr for node in nodes if isinstance(node, ast.Attribute)}),
    )


def _nested_code(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _nested_code(constant)
