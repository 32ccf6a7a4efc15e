"""Finds and starts the programs that install.sh put in place."""

import contextlib
import os
import socket
import subprocess
import time
from pathlib import Path

import httpx
import pytest

CHECKOUT = Path(__file__).parents[2]
RIG = Path(os.environ.get("ADOPTGATE_RIG") or CHECKOUT / ".rig").resolve()


def installed(path):
    if not (RIG / path).exists():
        pytest.fail(f"{RIG / path} is missing. `make test-real` installs it.", pytrace=False)
    return RIG / path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def serving(command, *, ready, log, **options):
    """Runs a server for the length of the block, which starts once the URL `ready` answers."""
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT, **options)
    try:
        deadline = time.monotonic() + 180
        while not _answers(ready):
            if process.poll() is not None or time.monotonic() > deadline:
                pytest.fail(f"{command[0]} did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.2)
        yield process
    finally:
        process.kill()
        process.wait()


def _answers(url):
    try:
        return httpx.get(url, trust_env=False).is_success
    except httpx.TransportError:
        return False
