import pytest

from tests.files.typed import TypedGate


@pytest.fixture
def typed(tmp_path):
    return TypedGate(tmp_path / "repo")
