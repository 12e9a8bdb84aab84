"""GPU figures that Slurm cannot measure are absent."""

import pytest

from exporter.slurm.collectors import usage
from exporter.slurm.model import Allocation, Job, Resources, Usage
from tests.lab.exporter import Exporter
from tests.support.stand_in import Step

ZEROS = Usage(busy_gpus=0, gpu_memory_bytes=0)


def utilization(gpus, sample=ZEROS, gres=(), allocations=()):
    job = Job(1, "running", resources=Resources(gpus=gpus, gres=gres), allocations=allocations)
    samples = usage.build([job], {1: sample}, [job])
    assert samples[usage.GPU_MEMORY].keys() == samples[usage.GPU_UTILIZATION].keys()
    return samples[usage.GPU_UTILIZATION].get(("1",))


@pytest.mark.parametrize(
    "gpu_type", ["1g.5gb", "nvidia_h100_1g.10gb+me", "1c.3g.20gb", "a100_3g", "A100-MIG", "mig20"]
)
def test_a_mig_slice_has_no_figures_even_beside_a_whole_gpu(gpu_type):
    assert utilization(((gpu_type, 1),)) is None
    assert utilization((("a100", 1), (gpu_type, 1)), Usage(busy_gpus=1, gpu_memory_bytes=9)) is None


@pytest.mark.parametrize("gpu_type", ["a100", "a10g", "t4g", "a100_80gb", "v100-32g", "p4_8gb"])
def test_an_idle_whole_gpu_is_zero(gpu_type):
    assert utilization(((gpu_type, 1),)) == 0


@pytest.mark.parametrize("name", ["shard", "mps"])
@pytest.mark.parametrize("gpus", [(), (("a100", 1),)])
def test_a_share_of_a_gpu_has_no_figures(name, gpus):
    assert utilization(gpus, gres=((name, "", 2),)) is None


def test_without_a_type_a_zero_needs_the_placement():
    untyped = (("", 1),)
    assert utilization(untyped) is None
    assert utilization(untyped, Usage(busy_gpus=0.5, gpu_memory_bytes=9)) == 0.5
    assert utilization(untyped, allocations=(Allocation("g1", gpus=(("", 0),)),)) == 0
    assert utilization(untyped, allocations=(Allocation("g1", gpus=(("1g.5gb", 0),)),)) is None


def test_the_nodes_tell_of_slices_where_accounting_has_no_types(slurm):
    slurm.add_node("m1", Gres="gpu:a100_1g.5gb:4,gpu:a100_3g.20gb:1")
    slurm.add_node("u1", Gres="gpu:4")
    zeros = [Step(more_usage="gres/gpumem=0,gres/gpuutil=0")]
    slurm.add_job(nodes="m1", gpus=1, steps=zeros)
    slurm.add_job(nodes="g1", gpus=1, steps=[Step()])  # its GPU plugin gathers nothing
    idle = [str(slurm.add_job(nodes=node, gpus=1, steps=zeros).id) for node in ("g2", "u1")]
    with Exporter(env=slurm.env) as serving:
        got = serving.scrape_until(lambda got: got.value("hpc_exporter_usage_coverage_ratio") == 1)
    assert got.labels("slurm_job_gpu_utilization_ratio", "job_id") == idle
    assert got.labels("slurm_job_gpu_memory_used_bytes", "job_id") == idle
