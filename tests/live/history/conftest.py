import pytest

from tests.lab import exporter, history, sandbox


@pytest.fixture(scope="package", autouse=True)
def _quick_starts():
    """These tests start the command more than a hundred times."""
    sandbox.enter()
    with exporter.quick_starts():
        yield


@pytest.fixture(scope="package", params=["26.05", "22.05"])
def past(request):
    """A cluster with five weeks of ended jobs, which `past.history` describes.

    Tests may add jobs of today, and leave the rest as they found it.
    """
    with history.cluster_with_a_past(request.param) as cluster:
        yield cluster
