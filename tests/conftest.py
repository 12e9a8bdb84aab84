import os

import pytest
from hypothesis import settings

from tests.lab import sandbox
from tests.lab.exporter import unused_state_home
from tests.support.deploy import Certificates
from tests.support.stand_in import StandIn

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=150
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    return (yield from _skipping_unavailable())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    return (yield from _skipping_unavailable())


def _skipping_unavailable():
    try:
        return (yield)
    except sandbox.UnavailableError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))


@pytest.fixture(autouse=True)
def _own_state_home(monkeypatch):
    """A server in the tests' own process or environment must not touch the account's state."""
    monkeypatch.delenv("STATE_DIRECTORY", raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", unused_state_home())


@pytest.fixture
def slurm():
    with StandIn() as stand_in:
        yield stand_in


@pytest.fixture
def certificates(tmp_path):
    return Certificates(tmp_path)


@pytest.fixture(scope="session")
def shared():
    """Other people's sample files, which are kept beside the repository."""
    folder = sandbox.REPOSITORY.parent / "shared"
    if not (folder / "samples").is_dir():
        pytest.skip("../shared is missing")
    return folder
