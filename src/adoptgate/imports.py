"""Libraries imported without their slow, optional parts."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager


def lean_bs4() -> AbstractContextManager[None]:
    """Most of its import is compiling CSS selectors."""
    return _without("soupsieve")


def lean_httpx() -> AbstractContextManager[None]:
    """Most of its import is its own command line."""
    return _without("httpx._main")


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
