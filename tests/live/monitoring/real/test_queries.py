"""The dashboards' queries, on a real Prometheus that scrapes the real exporter."""

import time
from collections import Counter

import pytest

from tests.live.monitoring.real import history
from tests.live.monitoring.real.world import eventually_equal
from tests.support import monitoring as support
from tests.support.grafana import Page, unmatched_rows
from tests.support.monitoring import interpolated, selectors

DASHBOARDS = support.dashboards()
# The lab's GPUs are empty files without shards, and it measures neither power nor CPU frequency.
NEEDS_HARDWARE = (
    "gres",
    "energy",
    "power_watts",
    "cpu_frequency",
    "gpu_memory",
    "gpu_peak",
    "sampled_used_gpus",
)
# tests/live/slurm has nodes that fail, and checks the first two. Only a saved page has the last.
NOT_IN_THIS_WORLD = ("slurm_node_failing_users", "slurm_job_failed_node_info", "task_mean_disk")
# These need runs that go wrong, or logs. tests/live/workqueue has those, and checks their series.
# test_panels.py has alerts for operators, which wait some minutes, and GPUs without DCGM.
# test_totals.py has waits for GPUs: no such job starts while Prometheus watches here.
CHECKED_ELSEWHERE = {
    "reports": {"Waits by GPU type"},
    "cluster": {"Firing alerts"},
    "efficiency": {"GPU jobs that nothing measures"},
    "workqueue": {
        *("Causes", "Causes over time", "Workflows", "Causes of workflows", "Libraries"),
        *("Task results", "Limits exceeded", "Why workers left"),
        *("Results by category", "Hosts on which tasks fail"),
    },
}


def needs_hardware(target):
    names = (each.name for each in selectors(interpolated(target["expr"])))
    return any(part in name for name in names for part in NEEDS_HARDWARE)


def page(store, name, moment=None, **variables):
    """Two hours are the shortest range in which Reports reads a new target's own series."""
    span = 7200 if name == "reports" else 3600
    return Page(store, DASHBOARDS[name], moment or time.time(), span, finest_step=5, **variables)


def answers(store, name, moment=None, **variables):
    shown = page(store, name, moment, **variables)
    return [shown.answer(*each) for each in support.targets(DASHBOARDS[name])]


def variants(name, world):
    return [{"job_id": each} for each in world.probed] if name == "job" else [{}]


def without_data(world, name):
    found = (answers(world.prometheus, name, **each) for each in variants(name, world))
    return [
        (panel["title"], target["refId"])
        for (panel, target), *results in zip(support.targets(DASHBOARDS[name]), *found, strict=True)
        if not (any(results) or needs_hardware(target))
        and not any(each in target["expr"] for each in NOT_IN_THIS_WORLD)
        and panel["title"] not in CHECKED_ELSEWHERE.get(name, ())
    ]


@pytest.fixture(scope="module")
def deadline(world):
    """Reports come last. Their rules compare two whole minutes of the clock, a minute later.

    So the first gain comes 120 to 180 seconds after the first scrape, and a graph's step is 30.
    """
    age = world.prometheus.wait_value("time() - min(min_over_time(timestamp(up)[1h:1s]))")
    return time.monotonic() + max(90, 180 + 30 + 60 - float(age))


@pytest.mark.parametrize("name", DASHBOARDS)
def test_every_query_returns_data(world, deadline, name):
    while (empty := without_data(world, name)) and time.monotonic() < deadline:
        time.sleep(3)
    assert not empty, empty


@pytest.mark.parametrize("name", DASHBOARDS)
def test_every_variable_offers_values_that_narrow_the_panels(world, name):
    moment = time.time() - 5

    def narrowed(**variables):
        return answers(world.prometheus, name, moment, job_id=world.probed[0], **variables)

    for variable in DASHBOARDS[name]["templating"]["list"]:
        if variable["query"].startswith("label_values"):
            selector, label = support.label_values_arguments(variable)
            offered = world.prometheus.api(f"label/{label}/values", **{"match[]": selector})
            assert offered, variable["name"]
            nobody = narrowed(**{variable["name"]: "nobody"})
            assert any(narrowed(**{variable["name"]: each}) != nobody for each in offered), label


def figure(world, board, title):
    return page(world.prometheus, board, job_id=world.probed[1]).figure(title)


def test_the_first_rows_agree_with_slurm(world):
    def states():
        return Counter(world.cluster.run("squeue", "-h", "-o", "%T").split())

    def allocated():
        held, _, _, capacity = world.cpus()
        return held / capacity

    eventually_equal(lambda: figure(world, "cluster", "Jobs running"), lambda: states()["RUNNING"])
    eventually_equal(lambda: figure(world, "cluster", "CPUs allocated"), allocated)
    assert figure(world, "nodes", "Of those, down") == figure(world, "nodes", "Drained") == 1
    assert figure(world, "cluster", "Out of service") == 2
    assert figure(world, "cluster", "GPUs allocated") == 1
    assert figure(world, "cluster", "Sources down") == 0
    assert figure(world, "job", "State")["state"] == "failed"
    assert figure(world, "job", "Signal") == 9
    eventually_equal(lambda: figure(world, "pilots", "Worker jobs running"), lambda: 2)
    eventually_equal(lambda: figure(world, "pilots", "Worker jobs pending"), lambda: 1)


def test_a_probed_job_does_not_pass_for_the_whole_clusters_coverage(world):
    # The suspended job has no sample.
    assert 0.5 < figure(world, "efficiency", "Jobs sampled") < 1


def test_managers_whose_workers_are_all_at_work_are_limited_by_their_count(world):
    for _ in range(5):  # TaskVine often reports between two tasks
        assert figure(world, "workqueue", "Limited by") == {"limited_by": "worker count"}
        time.sleep(2)


def test_the_job_dashboard_shows_a_job_that_slurm_has_forgotten(world, replay):
    prometheus, moment = replay
    shown = page(prometheus, "job", moment + 1800, job_id=world.probed[1], cluster="one")
    assert shown.figure("State")["state"] == "failed"
    assert shown.figure("Cause") == {"cause": "killed_by_signal"}
    assert shown.figure("Reason") == {"reason": "RaisedSignal"}
    assert shown.figure("Signal") == 9


@pytest.fixture(scope="module")
def replay(world):
    """The same samples as cluster `one`, as cluster `two` with two replicas, and with no name."""
    series = history.scraped(world.prometheus)
    moment = max(each["values"][-1][0] for each in series)

    def copied(cluster, suffix=""):
        for each in series:
            labels = each["metric"] | {"cluster": cluster}
            if "instance" in labels:
                yield each | {"metric": labels | {"instance": labels["instance"] + suffix}}
            elif not suffix:  # recording rules have removed replicas
                yield each | {"metric": labels}

    copies = [*copied("one"), *copied("two"), *copied("two", "-replica"), *copied("")]
    with history.Replay(copies) as prometheus:
        yield prometheus, moment


@pytest.mark.parametrize("name", DASHBOARDS)
def test_neither_a_replica_nor_a_missing_cluster_label_changes_a_figure(world, replay, name):
    prometheus, moment = replay

    def figures(**variables):
        return [
            {str(sorted((labels | {"cluster": ""}).items())): values for labels, values in found}
            for found in answers(prometheus, name, moment, **variables)
        ]

    for variables in variants(name, world)[:2]:
        copies = (figures(cluster=cluster, **variables) for cluster in ("one", "two", ""))
        targets = support.targets(DASHBOARDS[name])
        for (panel, target), one, two, unnamed in zip(targets, *copies, strict=True):
            # The Exporter dashboard shows each target. Among ties, topk picks any.
            is_by_target = name == "exporter" and "instance" in str(panel)
            for other in (unnamed,) if is_by_target else (two, unnamed):
                if "k(10," in target["expr"]:
                    assert len(other) == len(one), panel["title"]
                else:
                    assert other == {k: pytest.approx(v) for k, v in one.items()}, panel["title"]
        figures(**variables)  # all together: no join is ambiguous


@pytest.mark.parametrize("kind", history.STORES)
def test_each_store_answers_every_query_and_its_table_rows_match(world, kind):
    series = history.scraped(world.prometheus)
    moment = max(each["values"][-1][0] for each in series) - 5
    with history.STORES[kind](series) as store:
        for name, dashboard in DASHBOARDS.items():
            job = {"job_id": world.probed[0]}
            theirs, ours = (
                answers(each, name, moment, **job) for each in (store, world.prometheus)
            )
            lost = [
                (panel["title"], target["refId"])
                for (panel, target), their, our in zip(
                    support.targets(dashboard), theirs, ours, strict=True
                )
                if our and not their
            ]
            assert not lost, name
            assert not unmatched_rows(page(store, name, moment, **job)), name
