import pytest

from tests.lab import sandbox

# Tests that share one of these fixtures run in one process, because it takes minutes to make.
COSTLY_FIXTURES = ("engine", "world", "past")


@pytest.fixture(scope="package", autouse=True)
def _sandbox():
    sandbox.enter()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """With --dist=loadgroup, a file's tests run in order, in one process with its own network."""
    groups = {
        item.path: name for item in items for name in COSTLY_FIXTURES if name in item.fixturenames
    }
    for item in items:
        group = groups.get(item.path, item.location[0])
        # Each release has a past of its own, and their tests spend much of their time waiting.
        release = item.callspec.params.get("past", "") if hasattr(item, "callspec") else ""
        item.add_marker(pytest.mark.xdist_group(group + release))
