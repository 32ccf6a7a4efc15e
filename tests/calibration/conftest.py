import dataclasses
from contextlib import contextmanager
from datetime import timedelta

import pytest

from adoptgate.cli import options
from tests.support.labelled_gates import LabelledJudges, LabelledModel


@pytest.fixture
def gate(tmp_path):
    return LabelledJudges(tmp_path / "repo")


@pytest.fixture
def model_gate(tmp_path):
    return LabelledModel(tmp_path / "repo")


@pytest.fixture
def days_pass(monkeypatch):
    """Puts the clock of every later command forward."""

    def forward(days):
        earlier = options.host

        @contextmanager
        def later():
            with earlier() as host:
                yield dataclasses.replace(host, now=lambda: host.now() + timedelta(days=days))

        monkeypatch.setattr(options, "host", later)

    return forward
