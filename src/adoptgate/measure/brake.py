"""Stopping a run: nothing new begins, and calls in flight may finish."""

import asyncio
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from adoptgate.errors import Problem


class Stopped(Exception):
    """Leaves a job unmeasured, because the run is stopping."""


class Brake:
    def __init__(self) -> None:
        self.problem: Problem | None = None
        self._pulled = asyncio.Event()

    @property
    def is_on(self) -> bool:
        return self._pulled.is_set()

    def pull(self, problem: Problem | None = None) -> None:
        """The first reason stands: after an early stop, a late error changes nothing."""
        if not self.is_on:
            self.problem = problem
            self._pulled.set()

    def check(self) -> None:
        if self.is_on:
            raise Stopped

    async def sleep(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._pulled.wait(), seconds)
        self.check()


@contextmanager
def on_signals(react: Callable[[], None]) -> Iterator[None]:
    """A container's first process ignores any signal that it has no handler for."""
    loop = asyncio.get_running_loop()
    is_main = threading.current_thread() is threading.main_thread()
    before = {
        number: signal.signal(number, lambda *_: loop.call_soon_threadsafe(react))
        for number in ((signal.SIGINT, signal.SIGTERM) if is_main else ())
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
