"""When the cluster's own records are read."""

from tests.lab.exporter import Exporter, run

SLOW = (
    "slurm_share_assigned",
    "slurm_limit_used",
    "slurm_licenses_capacity",
    "slurm_reserved_info",
)


def test_retries_of_a_slow_source_do_not_multiply_its_load(slurm):
    slurm.fail("sshare")
    with Exporter("--slurm.slow-interval=1h", env=slurm.env) as exporter:
        for _ in range(12):
            exporter.scrape("/metrics?collect[]=share")
            slurm.clock.advance(290)
    assert len(slurm.calls("sshare")) == 2


def test_rare_scrapes_have_every_slow_source(slurm):
    with Exporter(env=slurm.env) as exporter:
        for _ in range(3):
            got = exporter.scrape()
            slurm.clock.advance(900)
    assert all(map(got.select, SLOW))


def test_endless_statistics_are_cut_off_at_their_own_limit(slurm):
    slurm.flood("sdiag")
    done = run("once", "--collect=scheduler", env=slurm.env)
    assert "more than the limit of 16 MiB" in done.stderr
    assert slurm.calls("sdiag")[0].sent_bytes < 64 << 20
