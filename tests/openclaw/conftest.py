import pytest

from tests.support.components import program
from tests.support.model import ScriptedModel


@pytest.fixture(scope="module")
def server():
    program("openclaw")
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def model(server):
    server.seen.clear()
    server.release.clear()
    yield server
    server.release.set()
