import pytest

from tests.live.monitoring.real.world import World


@pytest.fixture(scope="package")
def world():
    with World() as built:
        built.prometheus.wait_value("slurm_job_cpu_used_cores > 0", timeout=120)
        built.stir()
        built.prometheus.wait_value("slurm_accounted_memory_peak_byte_seconds_total > 0", 240)
        built.stir()  # no counter is held at 0 here, so Prometheus may have missed the first step
        yield built
