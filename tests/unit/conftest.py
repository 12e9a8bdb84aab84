import pytest

from tests.lab import exporter, sandbox


@pytest.fixture(scope="package", autouse=True)
def _quick_starts():
    with exporter.quick_starts():
        yield


@pytest.fixture(scope="package", autouse=True)
def _no_real_programs():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sandbox, "enter", lambda: pytest.fail("this test belongs in tests/live"))
        yield
