"""Shards, MPS and counted GRES, nodes that Slurm leaves out, and a job that it holds."""

import re

import pytest

from tests.lab.exporter import once, run
from tests.lab.processes import wait_for
from tests.lab.rest import Rest
from tests.lab.slurm import Cluster

GIBIBYTE = 1 << 30
CONF = """
    NodeName=spare State=FUTURE
    NodeName=cl[1-3] State=CLOUD
    PartitionName=cloud Nodes=cl[1-3],spare
    SuspendProgram=/bin/true
    ResumeProgram=/bin/true
    SuspendTime=6000
"""
GRES_CONF = """
    NodeName=g1 Name=shard Count=16
    NodeName=g1 Name=tmpdisk Count=100G Flags=CountOnly
    NodeName=g2 Name=mps Count=400
"""
REQUESTS = ("shard:3", "shard:2,tmpdisk:10G", "gpu:1", "mps:50")


class SharingCluster(Cluster):
    """g1's GPUs have shards, and g2's have MPS."""

    def _write_files(self, nodes, accounting):
        super()._write_files(nodes, accounting)
        path = self.folder / "slurm.conf"
        text = re.sub(
            r"NodeName=g\[1-2\] (.*) Port=\[(\d+)-(\d+)\] (.*)",
            r"NodeName=g1 \1 Port=\2 \4,shard:16,tmpdisk:100G\nNodeName=g2 \1 Port=\3 \4,mps:400",
            path.read_text(),
        )
        text = text.replace("GresTypes=gpu", "GresTypes=gpu,shard,mps,tmpdisk")
        text = text.replace("TRES=gres/gpu,", "TRES=gres/shard,gres/gpu,")
        path.write_text(text.replace("Nodes=ALL", "Nodes=c[1-6],g[1-2]"))


@pytest.fixture(scope="module", params=["22.05", "24.11", "26.05"])
def cluster(request):
    """Only 26.05 has accounting, which tracks shards but no other of these GRES."""
    release = request.param
    with SharingCluster(
        release, conf=CONF, gres_conf=GRES_CONF, accounting=release == "26.05"
    ) as cluster:
        cluster.ids = []
        for gres in REQUESTS:
            node = "g2" if "mps" in gres else "g1"
            job = cluster.submit("-pgpu", "-w", node, f"--gres={gres}", "--wrap", "sleep 900")
            cluster.wait_state(job, "RUNNING")
            cluster.ids.append(job)
        cluster.rest = Rest(cluster) if release > "23" else None
        yield cluster


def readings(cluster):
    yield once("--exclude=usage", env=cluster.env, user=1)
    if cluster.rest:
        yield once(*cluster.rest.flags, "--slurm.publish-private")


def by_gres(got, metric, **labels):
    return {each["gres"]: count for each, count in got.select(metric, **labels)}


def test_gres_of_nodes_and_jobs(cluster, tmp_path):
    files = []
    for kind in ("job", "node"):
        (tmp_path / kind).write_text(cluster.run("scontrol", "-d", "show", kind) + "\n")
        files.append(f"--slurm.{kind}s-file={tmp_path / kind}")
    three, two, whole, mps = cluster.ids
    for got in (*readings(cluster), once(*files)):
        capacity = by_gres(got, "slurm_node_capacity_gres")
        assert capacity == {"shard": 16, "tmpdisk": 100 * GIBIBYTE, "mps": 400}
        # 22.05 tells which GPUs are shared, but not how much of them is held.
        shares = {"shard": 5, "mps": 50} if cluster.release > "23" else {}
        assert by_gres(got, "slurm_node_allocated_gres") == {"tmpdisk": 10 * GIBIBYTE, **shares}
        assert [by_gres(got, "slurm_job_gres", job_id=job) for job in cluster.ids] == [
            *({"shard": 3}, {"shard": 2, "tmpdisk": 10 * GIBIBYTE}, {}, {"mps": 50})
        ]
        assert got.labels("slurm_job_gpus", "job_id") == [whole]
        placed = {each["job_id"]: each for each, _ in got.select("slurm_job_gpu_info")}
        assert len({placed[job]["gpu_index"] for job in (three, two, whole)}) == 3
        assert placed[mps]["node"] == "g2"
        assert got.value("slurm_node_allocated_gpus", node="g1", gpu_type="a100") == 3
        assert got.value("slurm_node_allocated_gpus", node="g2", gpu_type="a100") == 1
        assert got.value("slurm_partition_available_gpus", partition="gpu") == 4


def test_nodes_that_slurm_leaves_out(cluster):
    hides_cloud = cluster.release == "22.05"
    for got in readings(cluster):
        assert got.labels("slurm_node_state", "state", node="spare") == ["future"]
        assert got.labels("slurm_node_state", "state", node="g1") == ["mixed"]
        nodes = got.value("slurm_partition_capacity_nodes", partition="cloud")
        assert nodes == (None if hides_cloud else 3)
        (partial,) = (
            n for each, n in got.select("hpc_exporter_source_partial") if "node" in each["source"]
        )
        assert partial == hides_cloud
    report = run("check", env=cluster.env).stdout
    assert ("PrivateData=cloud" in report) == hides_cloud
    if hides_cloud:
        cluster.add_lines("slurm.conf", "PrivateData=cloud")
        cluster.run("scontrol", "reconfigure")
        got = once("--collect=node", env=cluster.env, user=1)
        assert got.value("slurm_partition_capacity_nodes", partition="cloud") == 3
        assert got.value("hpc_exporter_source_partial", source="scontrol-node") == 0


def test_a_job_that_slurm_holds_after_a_failed_prolog_is_not_waiting():
    with Cluster("26.05", nodes=4, conf="Prolog=/bin/false") as cluster:
        job = cluster.submit("--wrap", "true")
        wait_for(lambda: "requeued held" in cluster.run("squeue", "-hj", job, "-o", "%r"))
        cluster.wait_state(job, "PENDING")
        # A requeued job is eligible two minutes later.
        cluster.run("scontrol", "update", f"job={job}", "StartTime=now")
        got = once("--collect=queue", env=cluster.env)
    assert got.total("slurm_queue_jobs", state="pending") == 1
    assert not got.select("slurm_partition_longest_wait_seconds")


@pytest.mark.parametrize("cluster", ["26.05"], indirect=True)
def test_partitions_by_slurmrestd_while_slurmdbd_is_down(cluster):
    cluster.stop_database_daemon()
    try:
        got = once(*cluster.rest.flags, "--slurm.publish-private", "--collect=node")
        report = run("check", *cluster.rest.flags).stdout
    finally:
        cluster.start_database_daemon()
    assert got.value("slurm_partition_time_limit_seconds", partition="cpu") == 7 * 86400
    assert "cannot ask slurmdbd" in report
