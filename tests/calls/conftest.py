import pytest

from adoptgate.measure import line
from tests.support.apis import ApiServer
from tests.support.labs import Desk


@pytest.fixture
def api():
    with ApiServer() as running:
        yield running


@pytest.fixture
def desk(api, tmp_path):
    return Desk(api.url, tmp_path / "git")


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    for kind in line.BACKOFF:
        monkeypatch.setitem(line.BACKOFF, kind, (0.001, 0.01))
