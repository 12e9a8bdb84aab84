"""One table of jobs, nodes and runs gives the same verdicts as series, in reports and as alerts.

The stand-in plays the cluster. What the exporter serves goes through the shipped rules in promtool.
"""

import json
import math
from typing import NamedTuple

import pytest

from exporter.rules import files
from exporter.rules.model import as_yaml
from exporter.rules.tuning import Tuning
from exporter.slurm.causes import endings, nodes, waits, waste
from exporter.slurm.cluster import NODE_STATUSES
from tests.lab.exporter import Exporter, Exposition, run
from tests.rules.cases.model import selector
from tests.support.monitoring import run_tool
from tests.support.stand_in import StandIn, Step
from tests.support.workqueue import HEADERS, Server, listing, record
from tools import output

MINUTES = 62  # the slowest alert waits for an hour
MIB = 1 << 20


class Row(NamedTuple):
    """`alert` is None where nobody is notified."""

    given: dict
    cause: str | None
    severity: str | None = None
    alert: str | None = None


def waiting(reason):
    return {"state": "PENDING", "reason": reason}


def ended(state, exit_code="0:0"):
    return {"state": state, "exit_code": exit_code}


def running(cpus=1, gpus=0, memory=100, gpu_percent=0):
    """It holds 1,000 MiB, and keeps no CPU busy."""
    step = Step(memory=memory * MIB, more_usage=f"gres/gpuutil={gpu_percent}" if gpus else "")
    place = {"nodes": "g1", "partition": "gpu"} if gpus else {}
    return {"state": "RUNNING", "cpus": cpus, "gpus": gpus, "steps": [step], **place}


JOBS = [
    Row(ended("FAILED", "0:11"), "killed_by_signal", "warning", "SlurmJobKilled"),
    Row(ended("FAILED", "139:0"), "killed_by_signal", "warning", "SlurmJobKilled"),
    Row(ended("FAILED", "143:0"), "killed_by_signal", "warning"),
    Row(ended("FAILED", "141:0"), "nonzero_exit", "warning"),
    Row(ended("OUT_OF_MEMORY"), "out_of_memory", "warning", "SlurmJobOutOfMemory"),
    Row(ended("NODE_FAIL"), "node_failure", "warning", "SlurmJobNodeFailure"),
    Row(ended("TIMEOUT") | {"time_limit": 7200}, "time_limit", "warning"),
    Row(ended("COMPLETED"), None),
    Row(waiting("QOSMaxJobsPerUserLimit"), "qos_limit", "info"),
    Row(waiting("Dependency"), "dependency", "info"),
    Row(waiting("JobHeldAdmin"), "held_by_admin", "warning", "SlurmJobCannotStart"),
    Row(waiting("PartitionTimeLimit"), "request_over_limit", "warning", "SlurmJobCannotStart"),
    Row(running(memory=990), "near_memory_limit", "warning", "SlurmJobNearMemoryLimit"),
    Row(running(memory=940), None),
    Row(running(gpus=1), "idle_gpus", "warning", "SlurmJobGpusIdle"),
    Row(running(cpus=16, gpus=1, gpu_percent=3), None),
    Row(running(cpus=8), "idle_cpus", "info", "SlurmJobCpusIdle"),
    Row(running(cpus=7), None),
    Row(ended("TIMEOUT"), "stopped_early", "warning"),
]


def node(state, status, reason="", **fields):
    return {"status": status, "State": state, **fields} | ({"Reason": reason} if reason else {})


H100 = {"Gres": "gpu:h100:4", "GresUsed": "gpu:h100:0(IDX:N/A)", "Partitions": "h100"}
DOWN = ("node_down", "warning", "SlurmNodeDown")
FAULT = ("node_fault", "warning", "SlurmNodeDrained")
NODES = [
    Row(node("DOWN+DRAIN+NOT_RESPONDING", "down"), *DOWN),
    Row(node("IDLE+NOT_RESPONDING", "down"), *DOWN),
    Row(node("DOWN+CLOUD+POWERED_DOWN", "down", "ResumeTimeout reached"), *DOWN),
    Row(node("IDLE+INVALID_REG", "drained"), *FAULT),
    Row(node("IDLE+DRAIN", "drained", "NHC: no GPU", **H100), *FAULT),
    Row(
        node("MIXED+DRAIN", "draining", "DIMM", CPUAlloc=1),
        "node_drained",
        "info",
        "SlurmNodeDrained",
    ),
    Row(node("DOWN", "down", "OS upgrade"), "node_planned_work", "info", "SlurmNodeDrained"),
    Row(node("DOWN+REBOOT_ISSUED", "maintenance"), None),
    Row(node("IDLE+MAINTENANCE+RESERVED", "maintenance"), None),
    Row(node("MIXED+REBOOT_REQUESTED", "mixed", CPUAlloc=1), None),
    Row(node("MIXED+DRAIN+POWER_DOWN", "draining_to_power_down", CPUAlloc=1), None),
    Row(node("IDLE+POWERED_DOWN+NOT_RESPONDING", "power_saving"), None),
    Row(node("FUTURE+DRAIN", "future"), None),
]
# 6 of the 20 installed nodes are lost, and among them the only one with an h100.
LOSSES = [
    Row({}, "many_nodes_lost", "critical", "SlurmManyNodesLost"),
    Row({}, "partition_capacity_lost", "warning", "SlurmPartitionCapacityLost"),
    Row({}, "gpu_capacity_lost", "warning", "SlurmGpuCapacityLost"),
]
# The one worker job of a manager that has no workers, which must be judged as any other job is.
RUNS = [
    Row(waiting("QOSMaxJobsPerUserLimit"), "worker_jobs_queued", "info", "WorkQueueNoWorkers"),
    Row(waiting("Dependency"), "worker_jobs_queued", "info", "WorkQueueNoWorkers"),
    Row(waiting("JobHeldAdmin"), "worker_jobs_pending", "warning", "WorkQueueNoWorkers"),
    Row(waiting("PartitionTimeLimit"), "worker_jobs_pending", "warning", "WorkQueueNoWorkers"),
    Row(ended("FAILED", "1:0"), "worker_jobs_failed", "warning", "WorkQueueNoWorkers"),
]
KINDS = waits.BY_CODE | endings.BY_CODE | waste.BY_CODE
KINDS |= {each.code: each for each in (*nodes.OUTAGES, *nodes.LOSSES)}


class Site(NamedTuple):
    slurm: StandIn
    exporter: Exporter
    series: Exposition
    catalog: str


def add_job(slurm, given, **attributes):
    attributes |= {"time_limit": 86400, **given}
    state, start = attributes.pop("state"), slurm.clock.now() - 7200
    if state == "PENDING":
        slurm.add_job(state, **attributes)
    elif state == "RUNNING":
        slurm.add_job(start=start, **attributes)
    else:
        slurm.end_job(slurm.add_job(start=start, **attributes), state)


def manager(number):
    return f"host1:{9000 + number}"


def stalled_managers(clock):
    """A catalog's reply. The managers go on reporting while the clock is moved."""
    stalled = {"workers_connected": 0, "workers_joined": 0, "workers_lost": 0, "tasks_waiting": 9}
    stalled |= {"tasks_on_workers": 0, "tasks_running": 0}
    start = clock.now() - 3 * 3600  # before their worker jobs
    stalled |= {"tasks_failed": 0, "time_when_started": start * 10**6, "starttime": start}
    own = [
        {"owner": f"user{10 + n}", "port": 9000 + n, "project": f"run{n}"} for n in range(len(RUNS))
    ]
    return lambda _: (
        HEADERS + listing(*(record(**stalled, **each, lastheardfrom=clock.now()) for each in own))
    )


@pytest.fixture(scope="module")
def site():
    with StandIn() as slurm, Server(stalled_managers(slurm.clock)) as server:
        catalog = f"--workqueue.catalog={server.address}"
        for row in JOBS:
            add_job(slurm, row.given)
        for number, row in enumerate(RUNS):
            add_job(slurm, row.given, name="wqWorker", user=f"user{10 + number}")
        for number, row in enumerate(NODES):
            fields = {"Partitions": "all"} | row.given
            slurm.add_node(f"n{number}", **{k: v for k, v in fields.items() if k != "status"})
        with Exporter(catalog, env=slurm.env) as exporter:

            def has_every_rate(got):
                slurm.clock.advance(30)
                return len(got.select("slurm_job_cpu_used_cores")) == sum(
                    row.given["state"] == "RUNNING" for row in JOBS
                )

            yield Site(slurm, exporter, exporter.scrape_until(has_every_rate), catalog)


def report(site, *arguments):
    done = run(*arguments, "--json", env=site.slurm.env)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def assert_alerts(series, tuning, folder, expected):
    """`expected` has, for a pattern of alert names, each alert's name, severity and own labels."""
    output.write(folder, files.rules(tuning))
    target = {"job": tuning.scrape_job, "instance": "head1:9341"}
    inputs = [
        {"series": selector(name, labels | target), "values": f"{value}x{MINUTES}"}
        for name, found in series.series.items()
        for labels, value in found
        if math.isfinite(value)
    ]
    checks = [
        {
            "expr": "group by (alertname, severity, job_id, node, manager) "
            f'(ALERTS{{alertstate="firing", alertname=~"{pattern}"}})',
            "eval_time": f"{MINUTES}m",
            "exp_samples": [
                {
                    "labels": selector("", {"alertname": name, "severity": severity, **own}),
                    "value": 1,
                }
                for name, severity, own in alerts
            ],
        }
        for pattern, alerts in expected.items()
    ]
    groups = ("recording", "jobs", "cluster", "workqueue")
    test = {
        "rule_files": [f"rules/{group}.yml" for group in groups],
        "group_eval_order": [f"hpc-exporter-{group}" for group in groups],
        "tests": [{"interval": "1m", "input_series": inputs, "promql_expr_test": checks}],
    }
    (folder / "test.yml").write_text(as_yaml(test))
    run_tool("promtool", "test", "rules", folder / "test.yml")


LOSS_ALERTS = "|".join(row.alert for row in LOSSES)


def test_the_series(site):
    for number, row in enumerate(JOBS, 1):
        causes = [row.cause] if row.cause and row.cause not in waste.BY_CODE else []
        assert site.series.labels("slurm_job_cause_info", "cause", job_id=number) == causes
        if row.given["state"] == "PENDING":
            alike = sum(each.given == row.given for each in (*JOBS, *RUNS))
            assert site.series.value("slurm_partition_waiting_cause_jobs", cause=row.cause) == alike
    for number, row in enumerate(NODES):
        statuses = site.series.labels("slurm_node_status", "status", node=f"n{number}")
        assert statuses == [row.given["status"]]


def test_totals_are_sums_of_the_statuses(site):
    statuses = [NODE_STATUSES[each] for each in site.series.labels("slurm_node_status", "status")]
    for state in {each.partition_state for each in statuses} - {""}:
        counts = (
            site.series.value("slurm_partition_state_nodes", partition=name, state=state)
            for name in ("all", "h100")
        )
        assert sum(counts) == sum(each.partition_state == state for each in statuses)


def test_the_reports_of_jobs(site):
    for number, row in enumerate(JOBS, 1):
        page = site.exporter.get(f"/job/{number}")[2].decode()
        assert f'class="verdict {row.severity or "good"}"' in page, row
        if row.cause == "idle_cpus":  # a command takes one sample, which gives no rate
            assert "0.0 of its 8 CPUs busy" in page
        else:
            found = report(site, "job", str(number))
            assert (found["cause"], found["severity"]) == (row.cause, row.severity)


@pytest.mark.parametrize("number", range(len(RUNS)))
def test_the_series_and_the_report_of_a_run(site, number):
    row = RUNS[number]
    causes = site.series.labels("workqueue_manager_cause_info", "cause", manager=manager(number))
    assert causes == [row.cause]
    found = report(site, "status", f"--manager={manager(number)}", site.catalog)
    assert (found["cause"], found["severity"]) == (row.cause, row.severity)


def test_the_status(site):
    status = report(site, "status")
    findings = {each["cause"]: each for each in status["findings"]}
    faults = [row for row in JOBS if row.severity == "warning" and row.cause not in waste.BY_CODE]
    for row in (*faults, *NODES, *LOSSES):
        assert not row.cause or findings[row.cause]["severity"] == row.severity
    listed = {
        name: each["status"] for each in status["nodes_out_of_service"] for name in each["nodes"]
    }
    for number, row in enumerate(NODES):
        if row.cause:
            assert f"n{number}" in findings[row.cause]["evidence"]
            assert listed[f"n{number}"] == row.given["status"]
    statuses = site.series.labels("slurm_node_status", "status")
    assert status["nodes"] == {each: statuses.count(each) for each in statuses}


def test_the_rules(site, tmp_path):
    def alerts(rows, own=lambda _: {}):
        return [(row.alert, row.severity, own(n)) for n, row in enumerate(rows) if row.alert]

    # A worker job that cannot start is told of like any other job.
    workers = [
        row._replace(alert="SlurmJobCannotStart" if row.cause == "worker_jobs_pending" else None)
        for row in RUNS
    ]
    expected = {
        "SlurmJob.*": alerts([*JOBS, *workers], lambda number: {"job_id": str(number + 1)}),
        "SlurmNode.*": alerts(NODES, lambda number: {"node": f"n{number}"}),
        LOSS_ALERTS: alerts(LOSSES),
        "WorkQueueNoWorkers": alerts(RUNS, lambda number: {"manager": manager(number)}),
    }
    assert_alerts(site.series, Tuning(), tmp_path, expected)


def test_alerts_have_the_words_of_their_causes():
    summaries = {
        (each.name, each.severity): each.summary for each in files.all_alerts(Tuning().thresholds)
    }
    for row in (*JOBS, *NODES, *LOSSES):
        # Planned work shares the alert of any drain, and all causes of waits share one.
        if row.alert and row.cause not in ("node_planned_work", *waits.BY_CODE):
            assert summaries[row.alert, row.severity] == KINDS[row.cause].meaning


def test_a_sites_thresholds_change_reports_and_rules_alike(site, tmp_path):
    path = tmp_path / "site.yml"
    path.write_text(
        "thresholds: {lost_node_share: 0.5, job_memory_share: 0.9, fault_reasons: dimm}"
    )
    findings = report(site, "status", f"--rules.config={path}")["findings"]
    by_cause = {each["cause"]: each["evidence"] for each in findings}
    assert "many_nodes_lost" not in by_cause
    assert "n5" in by_cause["node_fault"]
    assert "n4" in by_cause["node_drained"]
    assert report(site, "job", "14", f"--rules.config={path}")["cause"] == "near_memory_limit"
    drains = {"n3": "warning", "n4": "info", "n5": "warning", "n6": "info"}
    expected = {
        "SlurmManyNodesLost": [],
        "SlurmNodeDrained": [("SlurmNodeDrained", drains[name], {"node": name}) for name in drains],
        "SlurmJobNearMemoryLimit": [
            ("SlurmJobNearMemoryLimit", "warning", {"job_id": each}) for each in ("13", "14")
        ],
    }
    assert_alerts(site.series, files.load(path), tmp_path, expected)
