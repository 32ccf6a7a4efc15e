"""Waiting for something to happen, so that no test depends on how fast the machine is."""

import threading
import time

PATIENCE = 120
"""Seconds. Only a test that is already failing waits this long."""


def until(condition):
    """For what sets no event, such as a line in a log."""
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


class Hold:
    """A stand-in that answers `after` calls, then keeps the rest in flight until it is released."""

    def __init__(self, answer, *, after=0):
        self._answer, self._held = answer, -after
        self._changed, self._released = threading.Condition(), threading.Event()

    def __call__(self, asked):
        with self._changed:
            self._held += 1
            is_held = self._held > 0
            self._changed.notify_all()
        if is_held:
            self._released.wait(PATIENCE)
        return self._answer(asked)

    def wait(self, calls=1):
        """Returns once this many calls are held."""
        with self._changed:
            assert self._changed.wait_for(lambda: self._held >= calls, PATIENCE), "too few calls"

    def release(self):
        self._released.set()
