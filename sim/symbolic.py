"""Running the model's functions, which are written for plain numbers, on tensors or symbols."""

import inspect
from collections.abc import Mapping
from types import FunctionType
from typing import Any


def rebound(function: Any, names: Mapping[str, Any]) -> Any:
    """A copy of a function, and of those that it calls, in which names such as `math` and `min` mean something else."""
    scope = function.__globals__
    called = [name for name in function.__code__.co_names if inspect.isfunction(scope.get(name))]
    copies = {name: rebound(scope[name], names) for name in called}
    return FunctionType(function.__code__, {**scope, **copies, **names}, argdefs=function.__defaults__)
