"""Tests in this folder run real programs. `make test-real` installs them and runs the tests."""

import contextlib
import functools
import secrets
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.real import rig


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.real)


@dataclass(frozen=True)
class Llama:
    url: str
    key: str
    model: str


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    """`llama("135M")` or `llama("360M")` is a running llama-server with that size of SmolLM2."""
    with contextlib.ExitStack() as servers:

        @functools.cache
        def start(size):
            model, key, port = f"SmolLM2-{size}-Instruct", secrets.token_hex(12), rig.free_port()
            command = [
                rig.installed("llama/bin/llama-server"),
                *("--model", rig.installed(f"models/{model}.gguf"), "--alias", model),
                *("--host", "127.0.0.1", "--port", str(port), "--api-key", key),
                *("--ctx-size", "4096", "--parallel", "1", "--offline", "--no-ui"),
                # Threads wait for each other by spinning, which crawls on a busy machine.
                *("--threads", "1"),
            ]
            origin = f"http://127.0.0.1:{port}"
            log = tmp_path_factory.mktemp("llama") / "server.log"
            servers.enter_context(rig.serving(command, ready=f"{origin}/health", log=log))
            return Llama(f"{origin}/v1", key, model)

        yield start
