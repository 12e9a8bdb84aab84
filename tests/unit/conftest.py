import pytest

from tests.lab import exporter


@pytest.fixture(scope="package", autouse=True)
def _quick_starts():
    with exporter.quick_starts():
        yield
