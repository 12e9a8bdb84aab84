"""What the command backend keeps between listings."""

import asyncio

from exporter.slurm.backends.command_backend import CommandBackend
from exporter.slurm.backends.commands import Commands
from exporter.slurm.parse.squeue import Detail
from exporter.slurm.settings import SlurmSettings


def test_a_probe_between_two_listings_leaves_their_records_shared(slurm):
    probed, *_ = [slurm.add_job() for _ in range(3)]

    async def listings():
        backend = CommandBackend(Commands(SlurmSettings(command_folder=slurm.folder)))
        before = await backend.jobs(Detail.JOBS, None)
        assert len((await backend.jobs_by_id(probed.id)).value.jobs) == 1
        return before.value, (await backend.jobs(Detail.JOBS, None)).value

    before, after = asyncio.run(listings())
    assert len(after.jobs) == 3
    assert after.changes(before) == ([], [])
