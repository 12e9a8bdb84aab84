"""Shards, MPS and other GRES, as Slurm 22.05, 24.11 and 26.05 print them."""

import pytest

from exporter.slurm.gpus import with_allocations
from exporter.slurm.model import Job
from exporter.slurm.parse import nodes
from exporter.slurm.parse.resources import GpuRequest, allocation, resources
from tests.lab.exporter import once
from tests.lab.sandbox import REPOSITORY

DATA = REPOSITORY / "tests/data/slurm-26.05"
GIBIBYTE = 1 << 30
INSTALLED = "gpu:a:2(S:0),gpu:v:2(S:1),shard:a:8,shard:v:8,tmpdisk:100G,fast:no_consume:1"
OTHERS = (("fast", "", 0), ("tmpdisk", "", GIBIBYTE))


@pytest.mark.parametrize(
    ("shards", "tres_used", "held"),
    [
        ("shard:a:2(IDX:0-1),shard:v:1(IDX:3),mps:0", None, {}),
        ("shard:a:2(IDX:0-1),shard:v:1(IDX:3),mps:0", "gres/shard=6", {"": 6}),
        ("shard:a:5(3/4,2/4),shard:v:1(0/4,1/4)", None, {"a": 5, "v": 1}),
        ("shard:a:5(3/4,2/4),shard:v:1(-/4,1/4)", "gres/shard=6", {"a": 5, "v": 1}),
    ],
    ids=["22.05", "22.05 tracked", "24.11", "26.05"],
)
def test_a_gpu_of_which_a_part_is_held_is_allocated(shards, tres_used, held):
    used = f"gpu:a:0(IDX:N/A),gpu:v:1(IDX:2),{shards},tmpdisk:{GIBIBYTE},fast:0"
    got = nodes.parse_gres(INSTALLED, used, "gres/shard=16" if tres_used else "", tres_used or "")
    assert got.gpus == got.allocated_gpus == (("a", 2), ("v", 2))
    assert got.gres[1:] == (("shard", "a", 8), ("shard", "v", 8), ("tmpdisk", "", 100 * GIBIBYTE))
    assert set(got.allocated_gres) == {*OTHERS, *(("shard", *each) for each in held.items())}


@pytest.mark.parametrize(
    ("tres", "tres_used", "gpus", "shards"),
    [
        ("gres/gpu=4,gres/shard=16", "gres/gpu=1", (("a", 1),), (("shard", "a", 0),)),
        ("gres/gpu=4,gres/shard=16", "gres/shard=3", None, (("shard", "a", 3),)),
        ("gres/gpu=4", "gres/gpu=1", None, ()),
    ],
)
def test_without_details_shards_in_use_leave_the_gpus_unknown(tres, tres_used, gpus, shards):
    got = nodes.parse_gres("gpu:a:4,shard:a:16", "", tres, tres_used)
    assert (got.allocated_gpus, got.allocated_gres) == (gpus, shards)


@pytest.mark.parametrize(
    ("tres", "asked", "held", "expected"),
    [
        ("node=2", GpuRequest(per_node="gres:shard:3"), "", [("shard", "", 6)]),
        ("node=1", GpuRequest(per_node="gres/shard:v:1"), "shard:1", [("shard", "v", 1)]),
        ("node=1,gres/mps=50", GpuRequest(per_node="N/A"), "", [("mps", "", 50)]),
        ("gres/gg=3,gres/gg:x=1,license/a=1", None, "", [("gg", "", 2), ("gg", "x", 1)]),
        ("node=1", GpuRequest(per_task="cpu=4,gres/shard=2", tasks=3), "", [("shard", "", 6)]),
        (
            "node=1",
            GpuRequest(per_job="gres/fast", per_node="gres/tmpdisk:ssd:1G"),
            "",
            [("fast", "", 1), ("tmpdisk", "ssd", GIBIBYTE)],
        ),
    ],
)
def test_a_jobs_gres(tres, asked, held, expected):
    size = resources(tres, asked, held)
    assert (list(size.gres), size.gpus) == (expected, ())


@pytest.mark.parametrize("gres", ["shard:2(IDX:1)", "shard:2(0/4,2/4,0/4)", "mps:2(0/100,2/100)"])
def test_the_gpu_that_a_job_shares(gres):
    held = allocation("g1", f"{gres},tmpdisk(CNT:10),fpga:1(IDX:0)")
    assert (held.gpus, held.shared_gpus) == ((), (("", 1),))
    assert [count for _, _, count in held.gres] == [1, 2, 10]


def test_the_series_of_saved_nodes_and_jobs():
    got = once(
        f"--slurm.nodes-file={DATA}/node-shards-and-mps.txt",
        f"--slurm.jobs-file={DATA}/job-shards.txt",
    )
    assert got.value("slurm_node_allocated_gpus", node="s1", gpu_type="a100") == 4
    assert got.value("slurm_node_allocated_gpus", node="p1", gpu_type="a100") == 1
    assert got.value("slurm_partition_available_gpus", partition="shared") == 1
    assert got.value("slurm_node_capacity_gres", node="s1", gres="shard", type="a100") == 16
    assert got.value("slurm_node_allocated_gres", node="s1", gres="shard", type="a100") == 15
    assert got.value("slurm_node_allocated_gres", node="p1", gres="mps", type="a100") == 50
    assert got.value("slurm_job_gres", job_id=1, gres="shard", type="a100") == 3
    assert got.value("slurm_job_gpu_info", node="s1", gpu_index=0, gpu_type="a100") == 1
    assert not got.select("slurm_job_gpus")


def test_what_an_exclusive_job_holds_replaces_what_it_asked_for():
    asked = resources("node=2", GpuRequest(per_node="gres/tmpdisk:1,gres/shard:a:1"))
    held = (allocation("g[1-2]", "tmpdisk(CNT:100),shard:1(1/4)"),)
    job = with_allocations(Job(1, "running", resources=asked), held)
    assert job.resources.gres == (("shard", "a", 2), ("tmpdisk", "", 200))
