"""Controllers, stranded GPUs and features, against a real Slurm."""

import socket

import pytest

from tests.lab.exporter import Exporter, once
from tests.lab.processes import wait_for
from tests.lab.rest import Rest
from tests.lab.slurm import Cluster


@pytest.fixture(scope="module")
def cluster():
    conf = "CommunicationParameters=NoCtldInAddrAny\nDefCpuPerGPU=8"
    with Cluster("26.05", nodes=4, conf=conf) as cluster:
        yield cluster


def test_stranded_gpus_are_those_that_slurm_cannot_give(cluster):
    cluster.run("scontrol", "update", "NodeName=c1", "AvailableFeatures=avx2,ib")
    large = cluster.submit("-p", "gpu", "-c", 118, "--wrap", "sleep 300")
    cluster.wait_state(large, "RUNNING")
    for flags in ([], Rest(cluster).flags):
        got = once("--collect=node", "--collect=scheduler", *flags, env=cluster.env)
        assert got.value("slurm_partition_available_gpus", partition="gpu") == 4
        assert got.value("slurm_partition_stranded_gpus", partition="gpu") == 3
        assert got.value("slurm_partition_state_nodes", partition="all", state="mixed") == 1
        assert got.value("slurm_partition_allocated_memory_bytes", partition="gpu") == 118000 << 20
        assert got.labels("slurm_node_feature_info", "feature", node="c1") == ["avx2", "ib"]
        assert got.select("slurm_node_power_watts") == []
        assert got.value("slurm_controller_up", role="primary") == 1
        release = cluster.run("sinfo", "--version").split()[-1]
        assert got.value("slurm_controller_info", cluster_name=cluster.name, version=release) == 1
    ids = [cluster.submit("-p", "gpu", "--gres=gpu:1", "--wrap", "sleep 300") for _ in range(2)]
    wait_for(lambda: cluster.run("squeue", "-h", "-o", "%r", "-j", ids[1]) == "Resources")
    assert sorted(cluster.states(*ids)) == ["PENDING", "RUNNING"]


def test_gpus_are_stranded_by_what_the_waiting_jobs_ask_for(cluster):
    """What is left of the node's memory is enough for a job with the defaults, and for no other."""
    cluster.run("scancel", "--partition=gpu")
    wait_for(lambda: not cluster.run("squeue", "-h", "-p", "gpu"))
    memory = int(cluster.run("sinfo", "-h", "-p", "gpu", "-o", "%m"))
    request = ("-p", "gpu", "--gres=gpu:1", "--wrap", "sleep 300")
    cluster.wait_state(cluster.submit(f"--mem={memory - 25_000}", *request), "RUNNING")
    waiting = cluster.submit("--mem=32000", *request)
    wait_for(lambda: cluster.run("squeue", "-h", "-o", "%r", "-j", waiting) == "Resources")
    for flags in ([], Rest(cluster).flags):
        got = once("--collect=node", *flags, env=cluster.env)
        assert got.value("slurm_partition_available_gpus", partition="gpu") == 3
        assert got.value("slurm_partition_stranded_gpus", partition="gpu") == 3


def test_a_backup_that_hangs_is_down(cluster):
    cluster.stop_controller()
    cluster.add_lines("slurm.conf", "SlurmctldHost=spare(127.0.0.3)\nMessageTimeout=5")
    cluster.start_controller()
    with socket.create_server(("127.0.0.3", cluster.port)), Exporter(env=cluster.env) as served:
        assert served.scrape().select("slurm_controller_up") == []  # it did not wait
        got = served.scrape_until(lambda got: got.select("slurm_controller_up"))
    assert got.value("slurm_controller_up", role="primary") == 1
    assert got.value("slurm_controller_up", controller="spare", role="backup") == 0
