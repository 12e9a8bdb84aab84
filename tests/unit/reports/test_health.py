"""What the status tells of the cluster itself."""

from dataclasses import replace

import pytest

from exporter.core.causes import Cause
from exporter.core.thresholds import Thresholds
from exporter.core.withholding import Withheld
from exporter.reports import health, status
from exporter.reports.model import Finding, Link, Part
from exporter.rules.alerts import cluster as cluster_alerts
from exporter.rules.alerts import nodes as node_alerts
from exporter.slurm.causes import nodes as node_causes
from exporter.slurm.causes import strain
from exporter.slurm.cluster import Cycles, Limit, Node, Partition, Reservation, Statistics
from exporter.slurm.model import Job, Queue

NOW = 1_800_000_000
USUAL = Thresholds()


def values(part):
    return {name.key: cell.value for name, cell in part.totals.items() if name.key}


def test_each_alert_for_operators_is_a_problem_unless_it_needs_a_rate():
    alerts = {each.name for each in (*cluster_alerts.alerts(USUAL), *node_alerts.alerts(USUAL))}
    told = {*strain.ALERTS.values(), *node_causes.ALERTS.values()}
    assert alerts - told == {"SlurmUserFloodsController"}


def test_only_what_a_job_can_get_is_free():
    def node(name, *flags, held=0, partition="a", gpus="a100"):
        own = {"gpus": ((gpus, 4),), "allocated_gpus": ((gpus, 0),), "partitions": (partition,)}
        return Node(name, "idle", flags, cpus=8, allocated_cpus=held, **own)

    nodes = [
        *(node("free"), node("stranded", held=8), node("drained", "drain", gpus="v100")),
        *(node("reserved", "reserved"), node("closed", partition="b")),
    ]
    part = health.free_part(nodes, [Partition("a", "up"), Partition("b", "down")], None, None)
    assert values(part) == {
        "cpus_free": {"count": 8, "of": 40},
        "gpus_free": {"a100": 4, "v100": 0},
        "gpus_stranded": 4,
    }


@pytest.mark.parametrize("labels", [frozenset(), frozenset({"node"})])
def test_stranded_gpus_lead_to_their_nodes_unless_those_are_private(labels):
    gpus = {"gpus": (("a100", 4),), "allocated_gpus": (("a100", 1),), "partitions": ("a",)}
    full = Node("g1", "allocated", cpus=8, allocated_cpus=8, **gpus)
    part = health.free_part([full], None, None, None, Withheld(labels=labels))
    [cell] = [cell for name, cell in part.totals.items() if name.key == "gpus_stranded"]
    assert (cell.value, cell.link is None) == (3, bool(labels))


def test_the_next_maintenance():
    def planned(start, flag="maint"):
        return Reservation("r", flags=(flag,), start_time=NOW + start, end_time=NOW + start + 50)

    every = [planned(900), planned(-100), planned(10, "daily"), planned(500)]
    found = values(health.maintenance_part(every, NOW, sees_all=True))
    assert found["next_maintenance"]["start_time"] == NOW + 500
    assert "later_maintenance" not in found
    found = values(health.maintenance_part([*every, planned(-10)], NOW, sees_all=True))
    assert [each["start_time"] - NOW for each in found.values()] == [-10, 500]
    for sees_all, text in ((True, "none planned"), (False, "")):
        [cell] = health.maintenance_part([], NOW, sees_all=sees_all).totals.values()
        assert cell.text == text


def test_the_controller():
    def found(over, pings, limits=USUAL):
        numbers = {"server_thread_count": 200 + over, "dbd_agent_queue_size": 5000 + over}
        cycles = Cycles(count=1, last_microseconds=10**6 + over)
        part = health.controller_part(
            Statistics(numbers, cycles, cycles, [], [], {}), pings, limits
        )
        return {each.cause.code: each.cause.severity for each in part.findings}

    codes = ("controller_down", "scheduler_slow", "controller_overloaded", "accounting_backlog")
    quiet = Thresholds(disabled=frozenset(strain.ALERTS.values()))
    assert found(0, {"a": True, "b": True}) == {}
    assert found(1, {"a": True, "b": False}) == dict.fromkeys(codes, "warning")
    assert found(1, {"a": True, "b": False}, quiet) == dict.fromkeys(codes, "info")


@pytest.mark.parametrize(
    ("failed", "completed", "owners", "is_found"),
    [(50, 49, 3, True), (49, 0, 3, False), (50, 50, 3, False), (90, 0, 2, False)],
)
@pytest.mark.parametrize("field", ["account", "user"])
def test_a_surge_of_failures(failed, completed, owners, is_found, field):
    states = ["failed"] * failed + ["completed"] * completed
    owner = [f"o{n % owners}" for n in range(failed)]
    owner[failed:] = owner[: completed - 3] + ["other"] * 3 if completed else []
    jobs = [
        Job(n, state, partition="p", end_time=NOW, **{field: owner[n]})
        for n, state in enumerate(states)
    ]
    found = [each.subject for each in strain.surges(Queue(jobs, NOW), USUAL, knows_owners=True)]
    assert found == ["p"] * is_found


def test_thresholds_by_partition():
    patient = Thresholds(partitions={"gpu": replace(USUAL, long_wait=10**6, limit_share=1)})
    waits = strain.long_waits({"cpu": 200_000, "gpu": 200_000, "short": 5}, patient)
    assert [each.subject for each in waits] == ["cpu"]
    limits = [
        Limit("", account, user, partition, "GrpTRES", "cpu", 100, used)
        for account, user, partition, used in (
            *(("a", "", "", 95), ("b", "", "gpu", 95), ("c", "ann", "", 100), ("d", "", "", 94)),
        )
    ]
    assert [each.subject for each in strain.full_accounts(limits, patient)] == ["a"]


def test_users_problems_do_not_decide_the_verdict_on_a_cluster():
    job = Finding("job", Cause("nonzero_exit", "", "", "critical"), [Link("job", "1")])
    node = Finding("node", Cause("node_down", "", ""), [Link("node", "c1")])
    calm = status.report("", [Part([job])], is_of_cluster=True)
    assert (calm.verdict, calm.tone) == ("No problem of the cluster was found.", "good")
    assert status.reaches(calm, "critical")
    both = status.report("", [Part([job, node])], is_of_cluster=True)
    assert (both.verdict, both.tone) == ("1 problem of the cluster needs attention.", "warning")
    assert [(each.title, each.alert) for each in both.findings] == [
        ("node", "SlurmNodeDown"),
        ("job", ""),
    ]
    assert status.report("", [Part([job, node])]).verdict == "2 problems need attention."
