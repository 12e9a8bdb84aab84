"""The example Alertmanager file, on a real Alertmanager."""

import re
import time
from datetime import UTC, datetime, timedelta

import pytest

from exporter.core.settings import Duration
from exporter.core.thresholds import Thresholds
from exporter.rules import files
from tests.lab.exporter import Exporter
from tests.lab.processes import wait_for
from tests.lab.prometheus import scrape_job
from tests.lab.sandbox import REPOSITORY
from tests.support.monitoring import (
    PROMETHEUS,
    alerting,
    example,
    example_alertmanager,
    routes,
    run_tool,
    sped_up,
)

ALERTS = files.all_alerts(Thresholds())
PAGE = (REPOSITORY / "tests/data/reference/job-page.txt").read_text()
KILLED = re.findall(r"^JobId=.*?\n\n", PAGE, re.M | re.S)[1]


@pytest.mark.parametrize(
    ("labels", "receiver"),
    [
        ("alertname=SlurmJobKilled severity=warning user=user01", "users"),
        ("alertname=WorkQueueNoWorkers severity=warning user=user02", "users"),
        ("alertname=WorkQueueNoWorkers severity=warning user=me@example.org", "operators"),
        ("alertname=SlurmNodeDown severity=warning", "operators"),
        ("alertname=WorkQueueManagerSilent severity=info user=user02", "nobody"),
    ],
)
def test_users_and_operators_are_routed_apart(labels, receiver):
    config = f"--config.file={PROMETHEUS / 'alertmanager.yml'}"
    assert (
        run_tool("amtool", "config", "routes", "test", config, *labels.split()) == receiver + "\n"
    )


@pytest.fixture(scope="module")
def alertmanager():
    with example_alertmanager() as (program, _):
        yield program


def source_alert(source, severity="warning", name="HpcExporterSourceDown"):
    return {"alertname": name, "source": source, "severity": severity}


@pytest.mark.parametrize(
    ("cause", "muted"),
    [
        (source_alert("squeue", "critical"), {"jobs"}),
        (source_alert("slurmrestd-jobs", name="HpcExporterSourceStale"), {"jobs"}),
        (source_alert("scontrol-node"), {"nodes"}),
        (source_alert("sdiag"), {"scheduler"}),
        (source_alert("scontrol-assoc-mgr"), {"limits"}),
        (source_alert("catalog:head1:9097", "critical"), {"managers"}),
        (source_alert("catalog:head1:9097"), set()),
        (source_alert("sshare"), set()),
        ({"alertname": "HpcExporterDown", "severity": "warning"}, set()),
        (
            {"alertname": "HpcExporterDown", "severity": "critical"},
            {alert.needs for alert in ALERTS if alert.needs},
        ),
    ],
)
def test_a_source_that_is_down_mutes_what_depends_on_it(alertmanager, cause, muted, request):
    here, elsewhere = request.node.name, f"not {request.node.name}"
    dependents = [
        {"alertname": alert.name, "cluster": cluster, **alert.labels}
        for alert in ALERTS
        for cluster in (here, elsewhere)
        if alert.needs and alert.name != "SlurmManyNodesLost"  # it mutes another itself
    ]
    sent = [cause | {"cluster": here}, *dependents]
    alertmanager.api("alerts", [{"labels": labels} for labels in sent])

    def suppressed():
        alerts = (each for each in alertmanager.api("alerts") if each["labels"] in sent)
        return {str(sorted(a["labels"].items())) for a in alerts if a["status"]["inhibitedBy"]}

    expected = [each for each in dependents if each["cluster"] == here and each["needs"] in muted]
    wait_for(lambda: suppressed() == {str(sorted(each.items())) for each in expected}, timeout=20)


def test_a_dead_controller_is_one_alert_and_not_one_for_each_source(alertmanager):
    others = ["scontrol-config", "scontrol-node", "sdiag", "sshare", "catalog:head1:9097"]
    causes = [source_alert("squeue", "critical"), *map(source_alert, others)]
    alertmanager.api("alerts", [{"labels": each | {"cluster": "dead"}} for each in causes])
    query = "alerts?inhibited=false&filter=cluster%3Ddead"
    active = {"squeue", "catalog:head1:9097"}
    wait_for(lambda: {a["labels"]["source"] for a in alertmanager.api(query)} == active, timeout=20)


def test_an_ending_is_not_muted_when_the_exporter_goes_down(alertmanager):
    down = {"alertname": "HpcExporterDown", "severity": "critical"}
    about_jobs = files.alert_groups(Thresholds())["jobs"]
    sent = [down, *({"alertname": alert.name, **alert.labels} for alert in about_jobs)]
    labelled = [each | {"cluster": "ended", "job_id": str(n)} for n, each in enumerate(sent)]
    alertmanager.api("alerts", [{"labels": labels} for labels in labelled])
    query = "alerts?inhibited=false&filter=cluster%3Dended"
    active = {"HpcExporterDown", *(alert.name for alert in about_jobs if alert.kept_for)}
    wait_for(lambda: {a["labels"]["alertname"] for a in alertmanager.api(query)} == active)


def test_endings_outlast_the_wait_for_a_digest():
    intervals = [
        each.get("group_interval", "0") for each in routes(example("alertmanager.yml")["route"])
    ]
    assert Thresholds().ending_kept_for > max(map(Duration.parse, intervals))


def test_a_day_of_failures_is_at_most_four_mails_that_leave_none_out():
    """An hour passes in half a second, and a job is killed every half hour."""
    hour, sent = 0.5, []
    with example_alertmanager(sped_up(3600 / hour)) as (alertmanager, webhook):
        kept = timedelta(seconds=Thresholds().ending_kept_for / 3600 * hour)
        start = time.monotonic()
        while time.monotonic() - start < 23 * hour:
            sent.append(f"Job {len(sent)} was killed.")
            labels = {"alertname": "SlurmJobKilled", "user": "ann", "job_id": str(len(sent))}
            end = (datetime.now(UTC) + kept).isoformat()
            alert = {"labels": labels, "annotations": {"description": sent[-1]}, "endsAt": end}
            alertmanager.api("alerts", [alert])
            time.sleep(hour / 2)
        wait_for(lambda: any(sent[-1] in text for text in webhook.mailbox.texts("ann@localhost")))
        mails = webhook.mailbox.texts("ann@localhost")
    assert len(mails) <= 4
    assert [line for line in sent if line not in "".join(mails)] == []


def test_a_stalled_run_does_not_wait_for_the_digest():
    def only_first_wait(route):
        route["group_wait"] = "0s"

    with example_alertmanager(only_first_wait) as (alertmanager, webhook):
        for name in ("SlurmJobKilled", "WorkQueueNoWorkers"):
            alertmanager.api("alerts", [{"labels": {"alertname": name, "user": "ann"}}])
            assert webhook.wait_alert(alertname=name)[0] == "users"


@pytest.mark.parametrize("status", ["0:9", "1:0"])
def test_a_failed_array_of_1000_tasks_is_one_notification(tmp_path, status):
    listing = tmp_path / "jobs.txt"
    task = KILLED.replace("133753", "{} ArrayJobId=5000 ArrayTaskId={}").replace("0:9", status)

    def list_tasks(numbers, more=""):
        records = (task.format(5001 + number, number) for number in numbers)
        (draft := tmp_path / "draft").write_text("".join(records) + more)
        draft.rename(listing)

    list_tasks(range(300))
    with (
        Exporter(f"--slurm.jobs-file={listing}", "--refresh.min-interval=0s") as exporter,
        alerting(tmp_path, Thresholds(), scrape_job(exporter.address)) as (prometheus, webhook),
    ):
        webhook.wait_alert(alertname="SlurmArrayFailing")
        # Slurm forgets the first wave before the second fails.
        list_tasks(range(1))
        prometheus.wait_value("count(slurm_job_state) == 1")
        list_tasks(range(300, 1000))
        prometheus.wait_value("count(slurm_job_state) == 700")
        # Once a later alert has come through, a second one about the array would have too.
        list_tasks(range(300, 1000), KILLED.replace("user01", "user02"))
        webhook.wait_alert(user="user02")
        first, _ = webhook.received
        assert [alert["labels"]["job_id"] for alert in first["alerts"]] == ["5000"]
        assert (first["receiver"], first["groupLabels"]) == ("users", {"user": "user01"})
