"""Free GPUs that jobs cannot get, by what the partition's jobs ask for."""

import pytest

from exporter.slurm.cluster import JobDefaults, Node, Partition
from exporter.slurm.collectors.hours import STRANDED_SECONDS, StrandedTime
from exporter.slurm.config import SlurmConfig
from exporter.slurm.ledger.tally import CounterLimits
from exporter.slurm.model import Job, Queue, Resources
from exporter.slurm.stranded import free_gpus, usable_by_type

GIB = 1 << 30
CONFIG = SlurmConfig(job_defaults=JobDefaults(memory_per_cpu=GIB))


def node(name="g1", cpus=4, memory=254, gpus=1):
    """It has 32 CPUs, 256 GiB and 4 GPUs, of which so much is held."""
    size = {"cpus": 32, "memory_bytes": 256 * GIB, "gpus": (("a100", 4),)}
    held = {"allocated_cpus": cpus, "allocated_memory_bytes": memory * GIB}
    return Node(name, "mixed", (), ("all", "gpu"), allocated_gpus=(("a100", gpus),), **size, **held)


def job(state, memory, cpus=4, gpus=1, gpu_type="a100", reason="Resources"):
    size = Resources(cpus, memory * GIB, gpus=((gpu_type, gpus),))
    return Job(1, state, reason, partition="gpu", resources=size)


def found(nodes, *jobs, state="up"):
    partitions = [Partition("all", state), Partition("gpu", state)]
    return free_gpus(nodes, partitions, CONFIG, Queue(list(jobs), 0))


@pytest.mark.parametrize(
    ("held", "jobs", "usable"),
    [
        ({}, [], 3),
        ({}, [job("running", 254), job("pending", 32)], 0),
        ({}, [job("pending", 32, gpu_type="")], 0),
        ({}, [job("pending", 32, gpu_type="h100")], 3),
        ({}, [job("pending", 32), job("pending", 1)], 2),
        ({}, [job("pending", 32), job("pending", 1, reason="JobHeldUser")], 0),
        ({}, [job("running", 1), *[job("running", 32)] * 2], 0),
        ({}, [*[job("running", 1)] * 2, job("running", 254)], 2),
        ({"memory": 128}, [job("pending", 256, gpus=4)], 2),
        ({"memory": 8, "cpus": 24}, [job("pending", 8, cpus=8)], 1),
        ({"memory": 0, "cpus": 0, "gpus": 0}, [job("running", 254)], 4),
    ],
)
def test_the_gpus_that_a_job_can_really_get(held, jobs, usable):
    assert usable_by_type(found([node(**held)], *jobs)) == {"a100": usable}


def test_a_closed_partition_gives_none_and_an_unknown_use_gives_no_number():
    assert usable_by_type(found([node()], state="down")) == {"a100": 0}
    unknown = Node("g2", "mixed", (), ("gpu",), gpus=(("a100", 4),))
    assert usable_by_type(found([node(), unknown])) == {"a100": None}


def test_stranded_time_counts_each_gpu_once_by_what_is_lacking_and_skips_an_outage():
    nodes = [node(), node("g2", cpus=32, memory=8, gpus=2), node("g3", cpus=32, gpus=3)]
    tally = StrandedTime(CounterLimits(0, 100))
    for now in (1000, 1030, 1060, 9000):
        tally.see(found(nodes, job("pending", 32)), now)
    seconds = {lack: value for (_, lack), value in tally.build()[STRANDED_SECONDS].items()}
    assert seconds == {"memory": 180, "cpus": 120, "both": 60}
