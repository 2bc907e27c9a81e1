import pytest

from tests.probe.installs import NEW, OLD, Install


@pytest.fixture
def new(tmp_path):
    return Install(tmp_path / "new", NEW)


@pytest.fixture
def old(tmp_path):
    return Install(tmp_path / "old", OLD)


@pytest.fixture(params=[OLD, NEW])
def install(request, tmp_path):
    return Install(tmp_path / "home", request.param)
