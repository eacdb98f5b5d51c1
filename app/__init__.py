"""Upright's Python API. Each name is imported on first use, so that the base install and `--help` stay light."""

from typing import Any

import lazy_loader

__version__ = "0.1.0"

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    from upright.extras import explain_missing_extras

    with explain_missing_extras():
        return _load(name)
