import time

import pytest

from tests.support.workflow_logs import NOW


@pytest.fixture
def stopped_clock(monkeypatch):
    """A verdict depends on a log's age, which must not grow while other tests run."""
    monkeypatch.setattr(time, "time", lambda: NOW)
