"""What sstat is asked."""

from tests.lab.exporter import Exporter, once
from tests.support.stand_in import Step

MEMORY = "slurm_job_memory_used_bytes"


def test_the_task_that_has_the_arrays_id_is_asked_alone(slurm):
    slurm.add_job(id=10, array=(10, "3"), steps=[Step(memory=100), Step("0", memory=20)])
    slurm.add_job(id=11, array=(10, "1"), steps=[Step(memory=5)])
    got = once("--collect=usage", env=slurm.env)
    assert (got.value(MEMORY, job_id=10), got.value(MEMORY, job_id=11)) == (120, 5)
    asked = sorted(call.option("--jobs") for call in slurm.calls("sstat"))
    assert asked == ["10.batch,10.0", "11"]


def test_health_is_that_of_the_calls(slurm):
    slurm.add_job(steps=[Step()], nodes="c1")
    slurm.add_job(steps=[Step()], nodes="c2", cpus=2)
    slurm.fail("sstat --jobs=1")
    got = once("--collect=usage", "--slurm.usage-parallel-calls=1", env=slurm.env)
    assert got.labels(MEMORY, "job_id") == ["2"]
    assert got.value("hpc_exporter_source_errors_total", source="sstat") == 1
    assert got.value("hpc_exporter_source_up", source="sstat") == 1


def test_no_rate_is_taken_across_a_step_of_the_clock(slurm):
    job = slurm.add_job(cpus=2, steps=[Step(cpu_seconds=10, memory=1)])
    with Exporter(env=slurm.env) as exporter:
        exporter.scrape_until(lambda got: slurm.clock.advance(11) or got.value(MEMORY) == 1)
        job.steps = [Step(cpu_seconds=130, memory=2)]
        slurm.clock.set_host_error(600)
        got = exporter.scrape_until(lambda got: slurm.clock.advance(11) or got.value(MEMORY) == 2)
    assert got.value("slurm_job_cpu_seconds_total") == 130
    assert not got.value("slurm_job_cpu_used_cores")
