"""The dashboards' queries and the rules, on a real Prometheus that scrapes the real exporter."""

import re
import time
from collections import Counter

import pytest

from tests.lab.processes import wait_for
from tests.monitoring import history, support
from tests.monitoring.support import interpolated, selectors
from tests.monitoring.world import World, gpu_percent

DASHBOARDS = support.dashboards()
# The lab's GPUs are empty device files, and its machine may not tell a CPU frequency.
NEEDS_HARDWARE = {"slurm_job_gpu_memory_used_bytes", "slurm_job_cpu_frequency_hertz"}


def needs_hardware(target):
    return any(each.name in NEEDS_HARDWARE for each in selectors(interpolated(target["expr"])))


def answer(prometheus, target, moment, **variables):
    """The series that Grafana would get, with their values."""
    query = interpolated(target["expr"], **variables)
    if target.get("instant"):
        result = prometheus.api("query", query=query, time=moment)["result"]
        values = [[each["value"][1]] for each in result]
    else:
        span = {"start": moment - 300, "end": moment, "step": 10}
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
        and not any(
            answer(world.prometheus, target, time.time(), **each) for each in variants(name, world)
        )
    ]


@pytest.fixture(scope="module")
def world():
    with World() as built:
        built.prometheus.wait_value("slurm_job_cpu_used_cores > 0", timeout=120)
        built.stir()
        built.prometheus.wait_value("slurm_accounted_memory_peak_byte_seconds_total > 0", 240)
        yield built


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


def test_every_rule_evaluates_and_no_more_than_the_planted_faults_are_seen(world):
    assert not support.failing_rules(world.prometheus)
    seen = world.prometheus.query('last_over_time(ALERTS{severity!="info"}[1h])')
    firing = {labels["alertname"] for labels, _ in seen if labels["alertstate"] == "firing"}
    assert firing == {"SlurmJobKilled"}
    down = world.prometheus.query('ALERTS{alertname="SlurmNodeDown"}')
    assert [(labels["node"], labels["reason"]) for labels, _ in down] == [("c4", "power supply")]


def test_a_probed_job_raises_one_alert_though_two_targets_have_it(world):
    killed = world.probed[1]
    targets = f'count(last_over_time(slurm_job_exit_signal{{job_id="{killed}"}}[1h]))'
    assert world.prometheus.wait_value(targets) == 2
    assert world.prometheus.wait_value('count(ALERTS{alertname="SlurmJobKilled"})') == 1


def test_dcgm_series_reach_the_job_that_slurm_gave_the_gpu(world):
    shown = world.cluster.run("scontrol", "--details", "show", "job", world.probed[0])
    node, index = re.search(r" Nodes=(\w+) .*IDX:(\d)", shown).groups()
    ours = f'slurm_job:gpu_utilization:ratio{{job_id="{world.probed[0]}"}}'
    assert world.prometheus.wait_value(ours) == gpu_percent(node, int(index)) / 100


def figure(world, board, title):
    (target,) = (
        target
        for panel, target in support.targets(DASHBOARDS[board])
        if (panel["type"], panel["title"]) == ("stat", title)
    )
    ((labels, (value,)),) = answer(world.prometheus, target, time.time(), job_id=world.probed[1])
    return labels or value


def eventually_equal(ours, theirs):
    """Slurm moves on between a scrape and a command."""
    try:
        wait_for(lambda: ours() == theirs(), timeout=45, interval=1)
    except TimeoutError:
        assert ours() == theirs()


def sinfo_cpus(world, *options):
    return list(map(int, world.cluster.run("sinfo", "-h", "-o", "%C", *options).split("/")))


def test_the_first_rows_agree_with_slurm(world):
    def states():
        return Counter(world.cluster.run("squeue", "-h", "-o", "%T").split())

    def allocated():
        held, _, _, capacity = sinfo_cpus(world)
        return held / capacity

    eventually_equal(lambda: figure(world, "cluster", "Jobs running"), lambda: states()["RUNNING"])
    eventually_equal(lambda: figure(world, "cluster", "CPUs allocated"), allocated)
    assert figure(world, "cluster", "Nodes down") == figure(world, "nodes", "Nodes drained") == 1
    assert figure(world, "cluster", "GPUs allocated") == 1
    assert figure(world, "cluster", "Sources down") == 0
    assert figure(world, "job", "State")["state"] == "failed"
    assert figure(world, "job", "Signal") == 9
    assert figure(world, "pilots", "Worker jobs running") == 2
    assert figure(world, "pilots", "Worker jobs pending") == 1


def test_the_vpenso_names_have_the_values_of_the_commands_that_it_runs(world):
    def recorded(name, *labels):
        found = world.prometheus.query(name)
        return {tuple(each[label] for label in labels): value for each, value in found}

    def rows(*command):
        return [tuple(line.split("|")) for line in world.cluster.run(*command).splitlines()]

    def by_node(field):
        lines = rows("sinfo", "-hN", "-O", f"NodeList:|,StateLong:|,{field}:")
        return {(node, status.rstrip("*~#$@%!^-")): value for node, status, value in lines}

    kinds = zip(
        ("alloc", "idle", "other", "total"), ("allocated", "idle", "other", "total"), strict=True
    )
    for n, (kind, long_kind) in enumerate(kinds):
        eventually_equal(
            lambda kind=kind, long_kind=long_kind: (
                recorded(f"slurm_cpus_{kind}"),
                recorded(f"slurm_partition_cpus_{long_kind}", "partition"),
                recorded(f"slurm_node_cpu_{kind}", "node", "status"),
            ),
            lambda n=n: (
                {(): sinfo_cpus(world)[n]},
                {(each,): sinfo_cpus(world, "-p", each)[n] for each in ("cpu", "gpu", "all")},
                {key: int(cpus.split("/")[n]) for key, cpus in by_node("CPUsState").items()},
            ),
        )
    for name, field in {"alloc": "AllocMem", "total": "Memory"}.items():
        eventually_equal(
            lambda name=name: recorded(f"slurm_node_mem_{name}", "node", "status"),
            lambda field=field: {key: int(value) for key, value in by_node(field).items()},
        )
    for word in ("alloc", "comp", "down", "drain", "err", "fail", "idle", "maint", "mix", "resv"):
        eventually_equal(
            lambda word=word: recorded(f"slurm_nodes_{word}")[()],
            lambda word=word: sum(s.startswith(word.rstrip("v")) for _, s in by_node("Memory")),
        )
    for owner, field in {"user": "%u", "account": "%a"}.items():
        eventually_equal(
            lambda owner=owner: recorded(f"slurm_{owner}_jobs_running", owner),
            lambda field=field: Counter(rows("squeue", "-h", "-t", "running", "-o", field)),
        )
    for state in ("running", "suspended", "failed", "cancelled"):
        eventually_equal(
            lambda state=state: recorded(f"slurm_queue_{state}")[()],
            lambda state=state: len(rows("squeue", "-h", "-t", state, "-o", "%A")),
        )
    # Those of submit_awkward, the large job and the held worker. squeue -r would miss one.
    assert recorded("slurm_queue_pending") == {(): 107}
    assert recorded("slurm_queue_pending_dependency") == {(): 1}
    gpus = [
        recorded(f"slurm_gpus_{each}")[()] for each in ("alloc", "idle", "total", "utilization")
    ]
    assert gpus == [8, 0, 8, 1]
    assert 1 <= recorded("slurm_scheduler_mean_cycle")[()] < 2e6  # microseconds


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
        has_ties = "k(10," in target["expr"]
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
