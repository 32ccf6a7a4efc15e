"""Running the team's own commands: with a time limit, and with nothing left behind."""

import asyncio
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Coroutine, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from adoptgate.measure.brake import on_signals
from adoptgate.measure.engine import interruption

MOST_BYTES = 10_000_000


@dataclass(frozen=True)
class Ended:
    status: int | None
    """None if it ran out of time."""
    stdout: bytes
    stderr: bytes
    seconds: float

    @property
    def failure(self) -> str | None:
        if self.status is None:
            return "ran out of time"
        return f"exited with status {self.status}" if self.status else None


async def run(
    script: str, folder: Path, env: Mapping[str, str], seconds: float, stdin: bytes = b""
) -> Ended:
    """Its output goes to files: a child that outlives it would hold a pipe open."""
    with (
        tempfile.TemporaryFile() as given,
        tempfile.TemporaryFile() as stdout,
        tempfile.TemporaryFile() as stderr,
    ):
        given.write(stdin)
        given.seek(0)
        began, status = time.monotonic(), None
        # asyncio's own, if cancelled as it starts, would end the shell and leave its children.
        process = subprocess.Popen(
            script,
            shell=True,
            cwd=folder,
            env=env,
            stdin=given,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
        with process, ThreadPoolExecutor(1) as waiter:
            try:
                ending = asyncio.wrap_future(waiter.submit(process.wait))
                with suppress(TimeoutError):
                    status = await asyncio.wait_for(ending, seconds)
                took = time.monotonic() - began
            finally:
                end_group(process.pid)
        return Ended(status, _end_of(stdout), _end_of(stderr), took)


def alone(running: Coroutine[None, None, Ended]) -> Ended:
    """Waits for one `run` outside the lab, which would otherwise be the one to heed signals."""

    async def heeding_signals() -> Ended:
        task = asyncio.create_task(running)

        def stop() -> None:
            task.cancel()

        with on_signals(stop):
            try:
                return await task
            except asyncio.CancelledError:
                raise interruption() from None

    return asyncio.run(heeding_signals())


def end_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def _end_of(file: IO[bytes]) -> bytes:
    file.seek(max(0, file.seek(0, os.SEEK_END) - MOST_BYTES))
    return file.read(MOST_BYTES)
