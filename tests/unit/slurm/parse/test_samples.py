"""Output that other sites published. The expected values are model-labelled."""

import json
import math
import time
from datetime import UTC, datetime

import pytest

from exporter.core.metrics import DECLARED
from exporter.slurm.collectors import license, node, reservation, scheduler
from exporter.slurm.parse import cluster, controller, nodes, rest_controller
from exporter.slurm.settings import SlurmSettings
from tests.support.slurm import exposed

SILENT = {"DOWN", "NOT_RESPONDING", "POWERED_DOWN"}


@pytest.fixture
def samples(shared, monkeypatch):
    """The text and expectation of each sample of a kind."""

    def of_kind(kind, count):
        found = []
        for path in sorted((shared / "samples" / "slurm-public").glob("*.expect.json")):
            expected = json.loads(path.read_text())
            if expected["kind"] == kind:
                stem = path.name.removesuffix(".expect.json")
                sample = next(each for each in path.parent.glob(f"{stem}.*") if each != path)
                found.append((sample.read_text(), expected))
        assert len(found) >= count
        return found

    with monkeypatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield of_kind
    time.tzset()


def _assert_shown(got, expected):
    """A key that the sample does not show is not compared."""
    shown = got.keys() & expected.keys()
    assert shown
    assert {key: got[key] for key in shown} == {key: expected[key] for key in shown}


def _printed(epoch):
    return epoch and datetime.fromtimestamp(epoch, UTC).strftime("%Y-%m-%dT%H:%M:%S")


def test_nodes(samples):
    for text, expected in samples("node", 8):
        reading = nodes.parse(text)
        got = exposed(node.build(reading.value))
        assert (len(reading.value), reading.skipped) == (len(expected["records"]), 0)
        for record in expected["records"]:
            _assert_node(got, record)


def _assert_node(got, record):
    def value(metric):
        return got.value(f"slurm_node_{metric}", node=record["name"])

    def labels(metric, label):
        return got.labels(f"slurm_node_{metric}", label, node=record["name"])

    def by_type(metric):
        series = got.select(f"slurm_node_{metric}", node=record["name"])
        return {each["gpu_type"]: count for each, count in series if count}

    assert labels("state", "state") == [record["state"].lower()]
    assert labels("flag", "flag") == sorted(map(str.lower, record["flags"]))
    assert labels("partition_info", "partition") == sorted(record["partitions"])
    assert labels("reason_info", "reason") == [record["reason"]] * bool(record.get("reason"))
    if "gpus_alloc_by_type" not in record:
        assert value("allocated_gpus") is None
    if SILENT & {record["state"], *record["flags"]}:
        record = record | {"load": None, "memory_free_bytes": None}
    if allocated := record.get("gpus_alloc_by_type"):
        record = record | {"gpus_alloc_by_type": {k: n for k, n in allocated.items() if n}}
    shown = {
        "cpus_effective" if "cpus_effective" in record else "cpus_total": value("capacity_cpus"),
        "cpus_alloc": value("allocated_cpus"),
        "memory_bytes": value("capacity_memory_bytes"),
        "memory_alloc_bytes": value("allocated_memory_bytes"),
        "memory_free_bytes": value("unused_memory_bytes"),
        "load": value("load"),
        "gpus_total_by_type": by_type("capacity_gpus"),
        "gpus_alloc_by_type": by_type("allocated_gpus"),
        "reason_time": _printed(value("reason_time_seconds")),
    }
    _assert_shown(shown, record)


def test_statistics(samples):
    for text, expected in samples("sdiag", 2):
        is_json = text.lstrip().startswith("{")
        reading = (
            rest_controller.statistics(text.encode())
            if is_json
            else controller.parse_statistics(text)
        )
        got = exposed(scheduler.build(reading.value, SlurmSettings()))
        (record,) = expected["records"]
        _assert_statistics(got, record)


def _assert_statistics(got, record):
    def value(metric, **labels):
        return got.value(f"slurm_controller_{metric}", **labels)

    users = got.select("slurm_controller_user_requests_total")
    shown = {
        "data_since": value("statistics_reset_time_seconds"),
        "server_threads": value("threads"),
        "agent_queue": value("agent_queue_messages"),
        "dbd_agent_queue": value("accounting_queue_messages"),
        "jobs_canceled": value("jobs_cancelled_total"),
        "jobs_pending": value("pending_jobs"),
        "jobs_running": value("running_jobs"),
        "backfilled_jobs_since_start": value("backfilled_jobs_total"),
        "rpc_types": len(got.select("slurm_controller_requests_total")),
        "rpc_count_by_user": {labels["user"]: count for labels, count in users},
        "rpc_job_info_count": value("requests_total", type="REQUEST_JOB_INFO"),
        "rpc_job_info_seconds": value("request_seconds_total", type="REQUEST_JOB_INFO"),
    }
    for ending in ("submitted", "started", "completed", "failed"):
        shown[f"jobs_{ending}"] = value(f"jobs_{ending}_total")
    for name in ("main", "backfill"):
        shown[f"{name}_cycles"] = value("cycles_total", scheduler=name)
        shown[f"{name}_queue_length"] = value("last_queue_jobs", scheduler=name)
        for key, metric in {"last": "last", "max": "longest", "mean": "mean"}.items():
            shown[f"{name}_{key}_cycle_seconds"] = value(f"{metric}_cycle_seconds", scheduler=name)
            if not record[f"{name}_cycles"]:  # a cycle that never ran took no 0 seconds
                record[f"{name}_{key}_cycle_seconds"] = None
    assert record.keys() - shown.keys() == {"output_time", "backfilled_jobs_since_reset"}
    _assert_shown(shown, record)


def test_shares(samples):
    for text, expected in samples("sshare", 1):
        shares = cluster.shares(text, expected["command"].split()[-1]).value
        for share, record in zip(shares, expected["records"], strict=True):
            shown = {
                "account": share.account,
                "user": share.user or None,
                "raw_shares": share.shares,
                "norm_shares": share.normalized_shares,
                "raw_usage": share.usage,
                "fairshare": share.factor,
                "level_fs": "inf" if share.level_factor == math.inf else share.level_factor,
            }
            _assert_shown(shown, record)


def test_licences(samples):
    names = {
        "total": "capacity",
        "used": "allocated",
        "free": "available",
        "reserved": "reserved",
        "last_consumed": "server_consumed",
        "last_deficit": "deficit",
    }
    for text, expected in samples("licence", 2):
        got = exposed(license.build(cluster.licenses(text).value))
        assert len(got.select("slurm_licenses_capacity")) == len(expected["records"])
        for record in expected["records"]:
            own = {"license": record["name"]}
            shown = {key: got.value(f"slurm_licenses_{end}", **own) for key, end in names.items()}
            _assert_shown(shown, record)


def test_reservations(samples):
    for text, expected in samples("reservation", 1):
        got = exposed(reservation.build(cluster.reservations(text).value))
        assert len(got.select("slurm_reserved_info")) == len(expected["records"])
        for record in expected["records"]:
            own = {"reservation": record["name"]}
            ends = ("nodes", "cores", "cpus", "start_time_seconds", "end_time_seconds", "active")
            *sizes, start, end, active = (got.value(f"slurm_reserved_{e}", **own) for e in ends)
            assert sizes == [record["nodes"], record["cores"], record["cpus"]]
            assert start == record["start_time"]
            assert end == (start and start + record["duration_seconds"])
            assert active == (record["state"] == "ACTIVE")
            flags = sorted(map(str.lower, record["flags"]))
            assert got.labels("slurm_reserved_flag", "flag", **own) == flags
            partitions = got.labels("slurm_reserved_info", "partition", **own)
            assert partitions == [record["partition"] or ""]
            assert len(got.select("slurm_reserved_node_info", **own)) == record["nodes"]


def test_no_name_is_another_exporters(shared):
    import exporter.service  # noqa: F401 - declares every metric

    lines = (shared / "notes" / "taken-metric-names.txt").read_text().splitlines()
    assert "slurm_node_state" in DECLARED
    taken = {line.split()[0] for line in lines if line.strip()}
    assert DECLARED.keys() & taken == {"slurm_node_status"}  # see docs/operator/migrating.md
