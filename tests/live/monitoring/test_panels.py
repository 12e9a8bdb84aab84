"""Panels that are easy to get wrong, on made-up series in each of the real stores."""

import time

import pytest

from exporter.rules import reports
from tests.live.monitoring.real import history
from tests.support import monitoring as support
from tests.support.grafana import Page, unmatched_rows
from tools.dashboards.totals import thinned

DASHBOARDS = support.dashboards()
HOUR, DAY = 3600, 86400
NOW = int(time.time()) // HOUR * HOUR - HOUR
HIDDEN = {"cluster": "private"}  # PrivateData has emptied its labels


def made(name, value=1, /, since=600, until=0, **labels):
    """From `since` to `until` seconds ago. `value` may be a function of the seconds so far."""
    target = {"__name__": name, "cluster": "main", "job": "hpc-exporter", "instance": "one"}
    times = range(NOW - since, NOW - until + 1, 30)
    values = [[each, value(each - times[0]) if callable(value) else value] for each in times]
    return {"metric": target | {k: str(v) for k, v in labels.items()}, "values": values}


def job(number, state="running", since=600, until=0, identity=(), **figures):
    own = {"job_id": number, "since": since, "until": until}
    yield made("slurm_job_info", user="ann", **dict(identity), **own)
    yield made("slurm_job_state", user="ann", state=state, **own)
    for name, value in figures.items():
        yield made(f"slurm_job_{name}", value, **own)


def jobs():
    for number in range(1000, 1150):  # the 17 that are idle are the smallest
        is_idle = number < 1017
        tied = {"submit_time_seconds": NOW - HOUR, "cpus": 4, "cpu_used_cores": 1}
        yield from job(number, gpus=1 if is_idle else 8, runtime_seconds=60, **tied)
        yield made(
            "slurm_job:gpu_utilization:ratio", 0 if is_idle else 0.95, job_id=number, user="ann"
        )
    yield from job(6, gpus=2)
    yield from job(7, "failed", 2 * HOUR + 300, 2 * HOUR, exit_code=3)
    yield from job(7, "pending", 2 * HOUR - 30, HOUR)
    yield from job(8, "running", 2 * DAY + 2000, 2 * DAY + 1820, memory_used_bytes=5e9)
    for number, task, state in ((10, 9, "completed"), (14, 4, "failed")):
        array = {"array_job_id": 10, "array_task_id": task}
        yield from job(number, state, 2 * HOUR, 2 * HOUR - 300, array, exit_code=number - 10)


def nodes():
    for number in range(20):
        node = f"c{number}"
        yield made("slurm_node_state", node=node, state="down" if number < 4 else "idle")
        statuses = {4: "down", 14: "drained", 16: "maintenance"}
        status = next((each for end, each in statuses.items() if number < end), "idle")
        yield made("slurm_node_status", node=node, status=status)
        yield made("slurm_node_partition_info", node=node, partition="a" if number < 6 else "b")
        if 4 <= number < 16:
            yield made("slurm_node_flag", node=node, flag="drain" if number < 14 else "maintenance")
    for kind, cpus in (("allocated", 30), ("capacity", 120)):
        yield made(f"slurm_node_{kind}_cpus", cpus, **HIDDEN)


def users():
    for number in range(30):  # each has a turn as the largest, and their sums tie

        def cpus(seconds, number=number):
            return 50 if seconds // 120 == number else 1

        yield made("slurm_queue_cpus", cpus, since=HOUR, state="running", user=f"user{number}")
    yield made("slurm_queue_cpus", 30, state="running", **HIDDEN)
    yield made("slurm_sampled_allocated_cpus", 30, **HIDDEN)
    yield made("slurm_sampled_used_cpus", 6, **HIDDEN)


def counters():
    """Ann holds 10 CPUs and Bob 1 for a day. The exporter restarts after 10 hours and 7 minutes."""
    for user, cpus in (("ann", 10), ("bob", 1)):

        def held(seconds, cpus=cpus):
            return cpus * (seconds if seconds <= 36420 else seconds - 36420)

        yield made("slurm_allocated_cpu_seconds_total", held, since=DAY, user=user, account="lab")
    yield made("up", since=DAY)


def alerts():
    yield made("ALERTS", alertname="SlurmNodeDown", alertstate="firing", node="c0")
    yield made("ALERTS", alertname="SlurmNodeDown", alertstate="firing", node="c1")
    yield made("ALERTS", alertname="SlurmLongWait", alertstate="pending")
    yield made("ALERTS", alertname="SlurmJobKilled", alertstate="firing", user="ann", job_id=14)
    yield made("ALERTS", alertname="DiskFull", alertstate="firing")


def manager():
    """100 tasks a minute, which a catalog hears of every 65 seconds."""
    yield made("workqueue_pilot_jobs", user="ann", project="fit", state="running")
    yield made("workqueue_pilot_jobs", 0, user="ann", state="running")
    yield made("workqueue_pilot_jobs", user="ann", state="pending")
    own = {"since": HOUR, "manager": "login:9123", "user": "ann"}
    yield made("workqueue_last_report_time_seconds", lambda s: NOW - HOUR + s // 65 * 65, **own)
    yield made("workqueue_tasks_done_total", lambda s: 5000 + s // 65 * 65 * 100 / 60, **own)


@pytest.fixture(scope="module")
def series():
    """With what the rules for reports record of the counters, now and in 0.2.0."""
    raw, recorded, counter = list(counters()), [], reports.COUNTERS[0]
    rules = {each.name: each.expression for each in (reports.RECORDS[0], reports.RECORDS[-1])}
    rules = {
        name: f'({rule}) and on (cluster) up{{cluster="main"}}' for name, rule in rules.items()
    }
    rules[thinned(counter)] = f'max_over_time({counter}{{cluster="earlier"}}[30m])'
    raw += [each | {"metric": each["metric"] | {"cluster": "earlier"}} for each in raw]
    with history.Replay(raw) as prometheus:
        span = {"start": NOW - DAY, "end": NOW, "step": reports.INTERVAL}
        for name, rule in rules.items():
            for each in prometheus.api("query_range", query=rule, **span)["result"]:
                recorded.append(each | {"metric": each["metric"] | {"__name__": name}})
    return [*raw, *recorded, *jobs(), *nodes(), *users(), *alerts(), *manager()]


@pytest.fixture(scope="module", params=history.STORES)
def page(request, series):
    with history.STORES[request.param](series) as store:

        def opened(name, span=None, cluster="main", **variables):
            return Page(store, DASHBOARDS[name], NOW, span, cluster=cluster, **variables)

        yield opened


def test_hours_count_running_jobs_across_a_restart_and_obey_the_user(page):
    for name, span in (("users", DAY), ("reports", None)):
        assert page(name, span).figure("CPU hours") == pytest.approx(11 * 24, rel=0.01)
        assert page(name, span, user="bob").figure("CPU hours") == pytest.approx(24, rel=0.01)


def test_reports_shows_what_the_rules_of_0_2_0_recorded(page):
    assert page("reports", cluster="earlier").figure("CPU hours") == pytest.approx(264, rel=0.01)


def test_each_query_of_a_table_has_every_key_though_no_series_has_a_project(page):
    running, pending, *_ = page("pilots").series("Worker jobs", "table")
    assert {labels["project"] for labels, _ in running} == {"fit", " "}
    assert [labels["project"] for labels, _ in pending] == [" "]


def test_a_steady_pace_is_drawn_as_steady(page):
    (done,) = (
        found for found in page("workqueue", 1800).series("Task flow", "timeseries") if found
    )
    ((_, values),) = done
    assert list(values.values()) == pytest.approx([100] * len(values), abs=1)


def test_the_gpu_table_leads_with_every_idle_job(page):
    rows, *_ = page("efficiency").series("Jobs with idle GPUs", "table")
    first = sorted(rows, key=lambda row: -row[1][NOW])[:17]
    assert {int(labels["job_id"]) for labels, _ in first} == set(range(1000, 1017))
    ((unmeasured, _),), _ = page("efficiency").series("GPU jobs that nothing measures", "table")
    assert unmeasured["job_id"] == "6"


@pytest.mark.parametrize(
    ("name", "chosen", "count"), [("cluster", {}, 16), ("nodes", {"partition": "a"}, 6)]
)
def test_the_count_of_nodes_out_of_service_is_that_of_the_table(page, name, chosen, count):
    shown = page(name, **chosen)
    rows, *_ = shown.series("What is out of service, and why", "table")
    assert shown.figure("Out of service") == len(rows) == count


@pytest.mark.parametrize(
    ("name", "alert", "count"),
    [("cluster", "SlurmNodeDown", 2), ("users", "SlurmJobKilled", 1), ("job", "SlurmJobKilled", 1)],
)
def test_each_dashboard_lists_its_own_firing_alerts(page, name, alert, count):
    (((labels, values),),) = page(name, job_id="14").series("Firing alerts", "table")
    assert (labels["alertname"], values[NOW]) == (alert, count)


def test_the_ten_largest_are_ten(page):
    (lines,) = page("users", HOUR).series("CPUs by user", "timeseries")
    assert len(lines) == 10


def test_a_requeued_job_has_no_exit_code(page):
    shown = page("job", job_id="7")
    assert (shown.figure("State")["state"], shown.figure("Exit code")) == ("pending", None)


def test_a_short_job_has_its_memory_line_in_a_week(page):
    for days in range(7, 15):  # each has another step, and one might fall within the job
        ((_, values),), *_ = page("job", days * DAY, job_id="8").series("Memory", "timeseries")
        assert set(values.values()) == {5e9}


@pytest.mark.parametrize(
    ("typed", "code"), [("10_4", 4), (" 14 ", 4), ("10", 0), ("10_5", None), ("x", None)]
)
def test_a_task_is_found_by_either_of_its_ids(page, typed, code):
    shown = page("job", job_id=typed)
    assert shown.variables["id"].isdigit()
    assert shown.figure("Exit code") == code


def test_with_no_id_the_job_dashboard_shows_a_sampled_job(page):
    assert page("job").figure("State")["state"] == "running"


def test_rows_match_where_more_jobs_tie_than_a_table_holds(page):
    shown = page("efficiency")
    assert [len(column) for column in shown.series("Jobs with idle CPUs", "table")] == [150] * 3
    assert not unmatched_rows(shown)


def test_totals_stay_right_and_hidden_counts_absent_under_private_data(page):
    assert page("cluster", **HIDDEN).figure("CPUs allocated") == 0.25
    assert page("nodes", **HIDDEN).figure("CPUs allocated") == 0.25
    assert page("cluster", **HIDDEN).figure("Out of service") is None
    assert page("efficiency", **HIDDEN).figure("Idle CPUs") == 24
    (((labels, _),),) = page("users", **HIDDEN).series("CPUs by user", "timeseries")
    assert labels == {"user": "(not named)"}
