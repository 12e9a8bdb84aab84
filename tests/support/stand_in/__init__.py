"""A stand-in for Slurm's commands, which needs no root. Tests get one as the fixture `slurm`.

    def test_a_failed_job_is_counted(slurm):
        job = slurm.add_job(cpus=4, steps=[Step(cpu_seconds=30)])
        with Exporter(env=slurm.env) as exporter:
            exporter.scrape()
            slurm.clock.advance(60)
            slurm.end_job(job, "FAILED")
            slurm.fail("sdiag", "Unable to contact slurm controller")
            assert exporter.scrape().value("hpc_exporter_source_up", source="sdiag") == 0
        assert len(slurm.calls("squeue")) == 2

The exporter that gets `slurm.env` follows `slurm.clock`, knows the users user0, user1 and so on,
and takes itself for `slurm.account`, whoever runs the tests. Time passes as usual between moves.
"""

from tests.support.stand_in.calls import Call, Reply
from tests.support.stand_in.clock import Clock
from tests.support.stand_in.cluster import StandIn
from tests.support.stand_in.records import Job, Step

__all__ = ["Call", "Clock", "Job", "Reply", "StandIn", "Step"]
