import pytest

from tests.support.model_gates import ModelGate


@pytest.fixture
def gate(tmp_path):
    """Call `gate.set_up(server, ...)` to register it."""
    return ModelGate(tmp_path / "repo")
