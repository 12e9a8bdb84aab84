"""Nodes from saved text."""

import os
import re

import pytest

from exporter.slurm.collectors import node, partition
from exporter.slurm.parse import nodes
from exporter.slurm.stranded import free_gpus
from tests.lab.exporter import Exporter, once, run
from tests.support.slurm import MEBIBYTE, exposed, flat, text

CLEAN = text("nodes")


def _shown(saved):
    parsed = nodes.parse(saved).value
    free = free_gpus(parsed, None, None)
    totals = (partition.build_use(parsed), partition.build_stranded(free))
    return exposed(node.build(parsed), partition.build_totals(parsed), *totals)


def _node(name="n1", tail="", **changed):
    fields = {
        "CPUAlloc": 2,
        "CPUEfctv": 30,
        "CPUTot": 32,
        "CPULoad": "1.50",
        "Gres": "(null)",
        "RealMemory": 1000,
        "AllocMem": 100,
        "FreeMem": 700,
        "State": "MIXED",
        "Partitions": "p",
        "CfgTRES": "cpu=30",
        "AllocTRES": "",
    }
    words = "\n   ".join(f"{key}={value}" for key, value in (fields | changed).items())
    return f"NodeName={name}\n   {words}\n   {tail}\n\n"


def _by_type(got, metric):
    return {labels["gpu_type"]: count for labels, count in got.select(metric)}


def test_a_nodes_file_gives_the_recorded_values(tmp_path):
    (tmp_path / "nodes.txt").write_text(CLEAN)
    got = once(f"--slurm.nodes-file={tmp_path}/nodes.txt")
    assert got.total("slurm_node_capacity_cpus") == 1024
    assert got.value("slurm_node_allocated_memory_bytes", node="c1") == 2000 * MEBIBYTE
    assert got.value("slurm_node_load", node="c1") == 1.51
    assert got.total("slurm_node_allocated_gpus", gpu_type="a100") == 7
    assert got.value("slurm_node_reason_time_seconds", node="c6") == 1798864768
    assert got.value("slurm_partition_capacity_nodes", partition="all") == 8
    assert not got.select("slurm_queue_jobs")


def test_the_demo_shows_every_collector():
    got = once("--demo")
    assert got.total("slurm_node_allocated_gpus") == 7
    assert got.value("slurm_partition_state", partition="gpu", state="up") == 1
    assert got.value("slurm_controller_jobs_submitted_total") == 118
    assert (
        got.value("slurm_controller_cycle_exits_total", scheduler="main", reason="end_job_queue")
        == 38
    )
    assert got.value("slurm_controller_last_cycle_seconds", scheduler="backfill") == 0.069433
    assert got.value("slurm_licenses_available", license="matlab") == 20
    assert got.labels("slurm_reserved_node_info", "node") == ["c5"]
    assert got.value("slurm_limit_used", qos="small", limit="GrpTRES") == 4
    assert got.value("slurm_share_factor", user="user0") == 1


SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "title and prompt": lambda text: f"Our nodes\n\n$ scontrol -d show node\n{text}$ \n",
    "blank lines": lambda text: text.replace("\n", "\n\n"),
    "no blank lines": lambda text: text.replace("\n\n", "\n").rstrip(),
    "lost indentation": lambda text: text.replace("\n   ", "\n"),
    "indented": lambda text: re.sub("(?m)^", " " * 12, text),
    "tabs": lambda text: text.replace("   ", "\t"),
    "no-break spaces": lambda text: text.replace("   ", "\xa0" * 3),
    "one line": lambda text: text.replace("\n   ", " "),
    "lower-case keys": lambda text: re.sub(
        r"(?m)(^ *| )(?!State=IDLE \[)\w+=", lambda m: m[0].lower(), text
    ),
    "iso dates": lambda text: text.replace("@1798864768", "@2027-01-02T04:39:28+00:00"),
    "two snapshots": lambda text: text.replace("State=MIXED", "State=DOWN") + text,
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_reads_as_the_clean_one(form, tmp_path):
    (tmp_path / "nodes.txt").write_bytes(SAVED_AS[form](CLEAN).encode())
    got = once(f"--slurm.nodes-file={tmp_path}/nodes.txt")
    assert flat(got, "slurm_") == flat(_shown(CLEAN), "slurm_")
    assert got.total("hpc_exporter_records_skipped_total") == 0


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "holds no 'NodeName=' record"),
        (CLEAN.encode("utf-16"), "in UTF-8"),
        (b"NodeName=c[1-4] CPUs=8 State=UNKNOWN\n", "must run from NodeName= to AllocTRES="),
    ],
    ids=["empty", "utf-16", "slurm.conf"],
)
def test_another_kind_of_file_is_refused_with_the_cause(content, cause, tmp_path):
    (tmp_path / "nodes.txt").write_bytes(content)
    done = run("once", f"--slurm.nodes-file={tmp_path}/nodes.txt")
    assert done.returncode == 1
    assert cause in done.stderr


def test_a_folder_is_read_again_and_its_newest_snapshot_wins(tmp_path):
    (tmp_path / "b.txt").write_text(_node("n1") + _node("n2"))
    os.utime(tmp_path / "b.txt", (1, 1))
    with Exporter(f"--slurm.nodes-file={tmp_path}", "--refresh.min-interval=0s") as exporter:
        assert exporter.scrape().labels("slurm_node_state", "state") == ["mixed", "mixed"]
        (tmp_path / "a.txt").write_text(_node("n1", State="DOWN"))
        got = exporter.scrape()
    assert got.labels("slurm_node_state", "state") == ["down", "mixed"]
    assert got.value("slurm_partition_capacity_cpus") == 60


def test_a_long_name_is_whole_and_a_bad_record_costs_only_itself():
    name = "a-node-name-that-is-much-longer-than-twenty-characters"
    reading = nodes.parse(_node(name) + _node("bad", State="?!") + _node("n3") + _node("cut")[:60])
    assert [each.name for each in reading.value] == [name, "n3"]
    assert reading.skipped == 2


def test_capacity_is_what_jobs_can_use():
    got = _shown(_node(MemSpecLimit=200) + _node("later", State="FUTURE"))
    assert got.value("slurm_node_capacity_cpus") == got.value("slurm_partition_capacity_cpus") == 30
    assert got.value("slurm_node_capacity_memory_bytes") == 800 * MEBIBYTE
    assert got.labels("slurm_node_state", "state", node="later") == ["future"]


@pytest.mark.parametrize(
    ("state", "base", "flags", "load", "available"),
    [
        ("MIXED+PLANNED", "mixed", ["planned"], 1.5, 28),
        ("IDLE+DRAIN", "idle", ["drain"], 1.5, 0),
        ("ALLOCATED+NOT_RESPONDING", "allocated", ["not_responding"], None, 0),
        ("IDLE*+DRAIN", "idle", ["drain", "not_responding"], None, 0),
        ("IDLE+CLOUD+POWERED_DOWN", "idle", ["cloud", "powered_down"], None, 28),
        ("IDLE~", "idle", ["powered_down"], None, 28),
        ("DOWN", "down", [], None, 0),
        ("IDLE+NEW_FLAG", "idle", ["new_flag"], 1.5, 28),
    ],
)
def test_state_and_each_flag(state, base, flags, load, available):
    got = _shown(_node(State=state))
    assert got.labels("slurm_node_state", "state") == [base]
    assert got.labels("slurm_node_flag", "flag") == flags
    assert got.value("slurm_node_load") == load
    assert got.value("slurm_node_unused_memory_bytes") == (load and 700 * MEBIBYTE)
    assert got.value("slurm_partition_available_cpus") == available


@pytest.mark.parametrize(
    ("tail", "reason", "since"),
    [
        ("Reason=State=IDLE CPUTot=1 [root@50]", "State=IDLE CPUTot=1", 50),
        ("Reason=see [ann@work] now [ann@ad.example@50] Comment=x [a@9]", "see [ann@work] now", 50),
        ("Reason=first [root@50]\n          NodeName=ghost State=IDLE AllocTRES=", "first", 50),
        ("Reason=no stamp Comment=private", "no stamp", None),
        ("Reason=no stamp Comment=private [a@9]", "no stamp", None),
        ('Reason=a "quote" \\ é [root@Ystday 10:00]', 'a "quote" \\ é', None),
        (f"Reason={'x' * 500} [root@50]", "x" * 64, 50),
        ("Comment=Reason=private Reason=private [root@50]", None, None),
    ],
)
def test_reason_stays_text(tail, reason, since):
    got = _shown(_node(tail=tail))
    assert got.labels("slurm_node_state", "state") == ["mixed"]
    assert got.labels("slurm_node_reason_info", "reason") == [reason] * bool(reason)
    assert got.value("slurm_node_reason_time_seconds") == since
    assert got.value("slurm_node_capacity_cpus") == 30


@pytest.mark.parametrize(
    ("fields", "capacity", "allocated"),
    [
        ({"Gres": "gpu:4", "GresUsed": "gpu:(null):3(IDX:0-2)"}, {"": 4}, {"": 3}),
        (
            {"Gres": "gpu:a:2,shard:a:8", "GresUsed": "gpu:a:0(IDX:N/A),shard:a:3"},
            {"a": 2},
            {},
        ),
        (
            {"Gres": "gpu:1g.5gb:7(S:0),gpu:a:1", "GresUsed": "gpu:1g.5gb:2(IDX:0,4),gpu:a:0"},
            {"1g.5gb": 7, "a": 1},
            {"1g.5gb": 2, "a": 0},
        ),
        ({"Gres": "gpu:a:4"}, {"a": 4}, {}),
        (
            {"Gres": "gpu:a:4", "CfgTRES": "gres/gpu=4", "AllocTRES": "gres/gpu=1"},
            {"a": 4},
            {"a": 1},
        ),
        (
            {"Gres": "gpu:a:2,gpu:b:2", "CfgTRES": "gres/gpu=4", "AllocTRES": "gres/gpu=1"},
            {"a": 2, "b": 2},
            {"": 1},
        ),
    ],
)
def test_gpus_by_type(fields, capacity, allocated):
    got = _shown(_node(**fields))
    assert _by_type(got, "slurm_node_capacity_gpus") == capacity
    assert _by_type(got, "slurm_node_allocated_gpus") == allocated
    known = {kind: capacity[kind] - allocated[kind] for kind in capacity.keys() & allocated.keys()}
    assert _by_type(got, "slurm_partition_available_gpus") == known


def test_a_partitions_total_is_absent_if_one_of_its_nodes_is_unknown():
    got = _shown(_node("n1") + _node("n2", RealMemory="N/A"))
    assert got.value("slurm_partition_capacity_memory_bytes") is None
    assert got.value("slurm_partition_capacity_cpus") == 60
