"""Libraries imported without their slow, optional parts, or later than their `import`."""

import importlib
import sys
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from types import ModuleType

_LATER = ("numpy", "scipy")


def lean_bs4() -> AbstractContextManager[None]:
    """Most of its import is compiling CSS selectors."""
    return _without("soupsieve")


def lean_httpx() -> AbstractContextManager[None]:
    """Most of its import is its own command line."""
    return _without("httpx._main")


@contextmanager
def later_numpy() -> Iterator[None]:
    """Inside the block, `import numpy` and `import scipy` cost nothing until one is first used.

    Several commands never use them, and a trial does not before its first calls are out.
    """
    sys.modules.update({name: _Later(name) for name in _LATER if name not in sys.modules})
    try:
        yield
    finally:
        _withdraw_stand_ins()


class _Later(ModuleType):
    def __getattr__(self, name: str) -> object:
        _withdraw_stand_ins()
        setattr(self, name, found := getattr(importlib.import_module(self.__name__), name))
        return found


def _withdraw_stand_ins() -> None:
    for name in _LATER:
        if isinstance(sys.modules.get(name), _Later):
            del sys.modules[name]


@contextmanager
def _without(module: str) -> Iterator[None]:
    """Imports inside the block find `module` not installed, unless it is loaded already."""
    sys.modules.setdefault(module, None)  # type: ignore[arg-type]
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", f".*{module}")
            yield
    finally:
        if sys.modules[module] is None:
            del sys.modules[module]
