import pytest

from tests.lab.exporter import Exporter


@pytest.mark.parametrize("path", ["/metrics", "/metrics?collect[]=queue"])
def test_no_held_job_counts_in_the_longest_wait(slurm, path):
    def pending(reason, age, priority):
        since = int(slurm.clock.now()) - age
        return slurm.add_job(
            state="PENDING", reason=reason, priority=priority, submit=since, eligible=since
        )

    pending("launch failed requeued held", 90_000, 0)
    pending("burst_buffer/lua: data_in failed", 80_000, 0)
    stuck = pending("BadConstraints", 70_000, 0)
    pending("Resources", 1000, 10)
    with Exporter("--refresh.min-interval=0s", env=slurm.env) as exporter:
        assert 1000 <= exporter.scrape(path).value("slurm_partition_longest_wait_seconds") < 2000
        stuck.priority = 10  # released, and nothing else in its row changes
        assert exporter.scrape(path).value("slurm_partition_longest_wait_seconds") >= 70_000
        stuck.priority = 0
        assert exporter.scrape(path).value("slurm_partition_longest_wait_seconds") < 2000
