"""Stranded GPUs, partitions' states, node hardware, controllers and sums of samples."""

import pytest

from exporter.slurm.cluster import Node, Partition
from exporter.slurm.collectors import node
from exporter.slurm.collectors.partition import STRANDED, build_stranded
from exporter.slurm.config import SlurmConfig
from exporter.slurm.parse import records
from exporter.slurm.stranded import free_gpus
from tests.lab import exporter
from tests.lab.exporter import Exporter
from tests.support.stand_in import Reply, Step

PINGS = "Slurmctld(primary) at head is {}\nSlurmctld(backup) at spare is DOWN\n"


@pytest.mark.parametrize(
    ("free_cpus", "free_memory", "site", "partition", "stranded"),
    [
        (0, 9000, ("", 1000, None), ("", None, None), 3),
        (1, 1000, ("", 1000, None), ("", None, None), 0),
        (8, 999, ("", 1000, None), ("", None, None), 3),
        (8, 999, ("", 1000, None), ("", 500, None), 0),
        (8, 3000, ("", 1000, None), ("", None, 4000), 3),
        (8, 9000, ("DefCpuPerGPU=4", 1000, None), ("", None, None), 1),
        (8, 9000, ("DefCpuPerGPU=4", 1000, None), ("DefMemPerGPU=5000", None, None), 2),
        (8, 9000, ("", None, "UNLIMITED"), ("", None, "UNLIMITED"), 3),
        (8, 9000, None, ("", None, None), None),
        (0, 9000, None, ("", None, None), 3),
    ],
)
def test_stranded_gpus(free_cpus, free_memory, site, partition, stranded):
    size = {"cpus": 16, "memory_bytes": 10000 << 20, "gpus": (("a100", 4),)}
    held = {
        "allocated_cpus": 16 - free_cpus,
        "allocated_memory_bytes": (10000 - free_memory) << 20,
        "allocated_gpus": (("a100", 1),),
    }
    nodes = [
        Node("g1", "mixed", (), ("gpu",), **size, **held),
        Node("g2", "mixed", ("drain",), ("gpu",), **size, **held),
    ]
    partitions = [Partition("gpu", "up", defaults=records.job_defaults(*partition))]
    config = SlurmConfig(job_defaults=site and records.job_defaults(*site))
    found = build_stranded(free_gpus(nodes, partitions, config))[STRANDED]
    assert found.get(("gpu", "a100")) == stranded


def test_features_are_capped(monkeypatch):
    monkeypatch.setattr(node, "MAX_FEATURE_SERIES", 5)
    found = node.build_hardware([Node(f"c{n}", "idle", features=("a", "b")) for n in range(4)])
    assert len(found[node.FEATURE]) == 4
    assert found[node.OMITTED] == {("node",): 2}


def test_states_features_and_power(slurm):
    slurm.add_node("c1", State="MIXED+DRAIN", CPUAlloc=2, AllocMem=100, CurrentWatts=310)
    slurm.add_node("c2", State="IDLE+DRAIN", AvailableFeatures="avx2,ib")
    slurm.add_node("c3", State="IDLE+NOT_RESPONDING", CurrentWatts=290)
    slurm.add_node("c4", State="IDLE+POWERED_DOWN")
    got = exporter.once("--collect=node", env=slurm.env)
    states = got.select("slurm_partition_state_nodes", partition="cpu")
    assert {labels["state"]: count for labels, count in states if count} == {
        **dict.fromkeys(("draining", "drained", "down", "powered_down"), 1),
        "idle": 2,
    }
    assert got.value("slurm_partition_allocated_memory_bytes", partition="cpu") == 100 << 20
    assert got.labels("slurm_node_feature_info", "feature") == ["avx2", "ib"]
    assert got.select("slurm_node_power_watts") == [({"node": "c1"}, 310)]

    slurm.config["PrivateData"] = "nodes"
    got = exporter.once("--collect=node", env=slurm.env)
    assert got.select("slurm_node_feature_info") == got.select("slurm_partition_state_nodes") == []
    assert got.select("slurm_node_power_watts") == [({"node": ""}, 310)]


def test_each_controller_without_a_request_of_its_own(slurm):
    slurm.config["SlurmctldHost[1]"] = "spare(10.0.0.2)"
    slurm.answer("scontrol config", lambda call: slurm.usual(call) + PINGS.format("UP"))
    with Exporter(env=slurm.env) as served:
        got = served.scrape_until(lambda got: got.select("slurm_controller_up"))
    assert got.value("slurm_controller_up", controller="head", role="primary") == 1
    assert got.value("slurm_controller_up", controller="spare", role="backup") == 0
    assert got.value("slurm_controller_info", cluster_name="lab1", version="26.05.3") == 1
    assert slurm.calls("scontrol ping") == []


def test_controllers_that_are_all_down(slurm):
    slurm.fail("scontrol config", "Unable to contact slurm controller")
    slurm.answer("scontrol ping", Reply(PINGS.format("DOWN"), "", 1))
    got = exporter.Exposition(exporter.run("once", "--collect=scheduler", env=slurm.env).stdout)
    assert [value for _, value in got.select("slurm_controller_up")] == [0, 0]


def test_a_ping_that_hangs_is_not_waited_for(slurm):
    slurm.fail("scontrol config", "Unable to contact slurm controller")
    slurm.hang("scontrol ping")
    with Exporter(env=slurm.env) as served:
        got = served.scrape("/metrics?collect[]=scheduler", scrape_timeout=1000)
        assert got.select("slurm_controller_up") == []
        assert got.value("hpc_exporter_source_up", source="sdiag") == 1


def test_sums_compare_the_same_jobs(slurm):
    slurm.add_job(memory=1000, steps=[Step(memory=100 << 20)])
    slurm.add_job(memory=3000, nodes="c2", steps=[Step(memory=200 << 20)])
    slurm.add_job(memory=5000, nodes="c3")  # it has no step, and so no sample
    got = exporter.once("--collect=usage", env=slurm.env)
    owner = {"partition": "cpu", "account": "account1", "user": "user1"}
    assert got.value("slurm_sampled_jobs", **owner) == 2
    assert got.value("slurm_sampled_used_memory_bytes", **owner) == 300 << 20
    assert got.value("slurm_sampled_allocated_memory_bytes", **owner) == 4000 << 20
    assert got.select("slurm_sampled_allocated_cpus") == []  # cores take two samples
