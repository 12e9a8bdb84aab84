"""The dashboards' queries, on a real Prometheus that scrapes the real exporter."""

import re
import time
from collections import Counter

import pytest

from tests.live.monitoring.real import history
from tests.live.monitoring.real.world import eventually_equal
from tests.support import monitoring as support
from tests.support.monitoring import interpolated, selectors

DASHBOARDS = support.dashboards()
# The lab's GPUs are empty files without shards, and its machine may not tell a CPU frequency.
NEEDS_HARDWARE = {
    "slurm_job_gpu_memory_used_bytes",
    "slurm_job_gres",
    "slurm_job_cpu_frequency_hertz",
}
# These need runs that go wrong. tests/live/workqueue/test_causes.py has those, and checks them.
CHECKED_ELSEWHERE = ("Causes", "Workflows", "Causes of workflows")


def needs_hardware(target):
    return any(each.name in NEEDS_HARDWARE for each in selectors(interpolated(target["expr"])))


def answer(prometheus, target, moment, **variables):
    """The series that Grafana would get, with their values."""
    query = interpolated(target["expr"], **variables)
    if target.get("instant"):
        result = prometheus.api("query", query=query, time=moment)["result"]
        values = [[each["value"][1]] for each in result]
    else:
        span = {"start": moment - 1200, "end": moment, "step": 10}
        result = prometheus.api("query_range", query=query, **span)["result"]
        values = [[value for _, value in each["values"]] for each in result]
    return [
        (each["metric"], list(map(float, own))) for each, own in zip(result, values, strict=True)
    ]


def variants(name, world):
    return [{"job_id": each} for each in world.probed] if name == "job" else [{}]


def without_data(world, name):
    return [
        (panel["title"], target["refId"])
        for panel, target in support.targets(DASHBOARDS[name])
        if not needs_hardware(target)
        and panel["title"] not in CHECKED_ELSEWHERE
        and not any(
            answer(world.prometheus, target, time.time(), **each) for each in variants(name, world)
        )
    ]


@pytest.mark.parametrize("name", DASHBOARDS)
def test_every_query_returns_data(world, name):
    deadline = time.monotonic() + 90
    while (empty := without_data(world, name)) and time.monotonic() < deadline:
        time.sleep(3)
    assert not empty


@pytest.mark.parametrize("name", DASHBOARDS)
def test_every_variable_offers_values_that_narrow_the_panels(world, name):
    queries = [target for _, target in support.targets(DASHBOARDS[name])]
    moment = time.time() - 5

    def answers(**variables):
        job = {"job_id": world.probed[0]}
        return [answer(world.prometheus, each, moment, **job, **variables) for each in queries]

    for variable in DASHBOARDS[name]["templating"]["list"]:
        if variable["type"] == "query":
            selector, label = support.label_values_arguments(variable)
            offered = world.prometheus.api(f"label/{label}/values", **{"match[]": selector})
            assert offered, variable["name"]
            nobody = answers(**{variable["name"]: "nobody"})
            assert any(answers(**{variable["name"]: each}) != nobody for each in offered), label


def figure(world, board, title):
    (target,) = (
        target
        for panel, target in support.targets(DASHBOARDS[board])
        if (panel["type"], panel["title"]) == ("stat", title)
    )
    ((labels, (value,)),) = answer(world.prometheus, target, time.time(), job_id=world.probed[1])
    return labels or value


def test_the_first_rows_agree_with_slurm(world):
    def states():
        return Counter(world.cluster.run("squeue", "-h", "-o", "%T").split())

    def allocated():
        held, _, _, capacity = world.cpus()
        return held / capacity

    eventually_equal(lambda: figure(world, "cluster", "Jobs running"), lambda: states()["RUNNING"])
    eventually_equal(lambda: figure(world, "cluster", "CPUs allocated"), allocated)
    assert figure(world, "cluster", "Nodes down") == figure(world, "nodes", "Nodes drained") == 1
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
    shown = {
        panel["title"]: answer(
            prometheus, target, moment + 1800, job_id=world.probed[1], cluster="one"
        )
        for panel, target in support.targets(DASHBOARDS["job"])
        if panel["gridPos"]["y"] == 0
    }
    assert [labels["state"] for labels, _ in shown["State"]] == ["failed"]
    assert [labels["reason"] for labels, _ in shown["Reason"]] == ["RaisedSignal"]
    assert shown["Signal"] == [({}, [9])]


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

    def figures(target, **variables):
        found = answer(prometheus, target, moment, **variables)
        return {str(sorted((labels | {"cluster": ""}).items())): values for labels, values in found}

    for panel, target in support.targets(DASHBOARDS[name]):
        # The Exporter dashboard shows each target. Among ties, topk picks any.
        is_by_target = name == "exporter" and "instance" in str(panel)
        has_ties = re.search(r"k\((5|10),", target["expr"])
        for variables in variants(name, world):
            one, two, unnamed = (
                figures(target, cluster=c, **variables) for c in ("one", "two", "")
            )
            for other in (unnamed,) if is_by_target else (two, unnamed):
                if has_ties:
                    assert sum(map(sum, other.values())) == pytest.approx(
                        sum(map(sum, one.values()))
                    )
                else:
                    assert other == {k: pytest.approx(v) for k, v in one.items()}, panel["title"]
            answer(prometheus, target, moment, **variables)  # all together: no join is ambiguous
