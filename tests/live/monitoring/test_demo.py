"""The dashboards of someone who has just started the demo."""

import time

import pytest

from tests.lab.exporter import Exporter
from tests.lab.prometheus import Prometheus, scrape_job
from tests.support import monitoring as support
from tests.support.grafana import FIRST_SCREEN, Page

DASHBOARDS = support.dashboards()
# The demo's runs are stalled, so they have no estimate. Alerts wait some minutes before they fire.
RIGHTLY_EMPTY = {"Finishes in", "Firing alerts"}
ONLY_OF_AN_ENDED_JOB = {"Cause", "Reason", "Exit code", "Signal"}


@pytest.fixture(scope="module")
def prometheus():
    rules = {"rule_files": [f"{support.PROMETHEUS}/rules/*.yml"]}
    with (
        Exporter("--demo", "--refresh.min-interval=1s") as demo,
        Prometheus(scrape_job(demo.address), interval="2s", config=rules) as started,
    ):
        yield started
        assert "ERROR" not in demo.log


def empty_panels(prometheus, dashboard, **chosen):
    """Graphs end at a multiple of their step, so a short range shows the first points sooner."""
    span = None if dashboard["uid"] == "hpc-reports" else 600
    page = Page(prometheus, dashboard, time.time(), span, finest_step=5, **chosen)
    return {
        panel["title"]
        for panel in support.panels(dashboard, collapsed=False)
        if panel["gridPos"]["y"] < FIRST_SCREEN
        and not any(page.answer(panel, target) for target in panel["targets"])
    }


@pytest.mark.parametrize("name", DASHBOARDS)
def test_the_first_screen_has_data(prometheus, name):
    allowed, deadline = RIGHTLY_EMPTY | ONLY_OF_AN_ENDED_JOB, time.monotonic() + 60
    while (
        empty := empty_panels(prometheus, DASHBOARDS[name]) - allowed
    ) and time.monotonic() < deadline:
        time.sleep(2)
    assert not empty


def test_the_killed_job_has_its_verdict(prometheus):
    prometheus.wait_value("slurm_job_state")
    assert not empty_panels(prometheus, DASHBOARDS["job"], job_id="133753") & ONLY_OF_AN_ENDED_JOB
