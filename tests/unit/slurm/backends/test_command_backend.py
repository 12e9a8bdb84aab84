"""What the command backend keeps between listings, and how it starts squeue."""

import asyncio

import pytest

from exporter.slurm.backends import command_backend
from exporter.slurm.backends.command_backend import CommandBackend, heap_settings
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


@pytest.mark.parametrize(("order", "huge_pages"), [("9", 0), ("0", 0), ("-1", 1), (None, 1)])
def test_huge_pages_are_used_unless_the_machine_returns_them_to_its_host(
    order, huge_pages, tmp_path, monkeypatch
):
    monkeypatch.setattr(command_backend, "_PAGE_REPORTING", tmp_path / "order")
    if order:
        (tmp_path / "order").write_text(f"{order}\n")
    assert f"hugetlb={huge_pages}:" in heap_settings.__wrapped__()["GLIBC_TUNABLES"]
