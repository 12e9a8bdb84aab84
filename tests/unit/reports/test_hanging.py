import asyncio
import time

from msgspec import convert

from exporter.reports import gather
from exporter.service import Service
from exporter.settings.schema import Settings


def test_the_status_has_its_table_of_sources_while_every_source_hangs(slurm):
    for program in ("squeue", "scontrol", "sacct", "sacctmgr"):
        slurm.hang(program)
    own = {"slurm": {"command-folder": str(slurm.folder)}}
    settings = convert(own, Settings, dec_hook=lambda kind, value: kind(value))

    async def status():
        async with Service(settings, authenticated=False) as service:
            return gather.with_sources(await gather.status(service, "", time.monotonic()), service)

    report = asyncio.run(status())
    assert report.tone == "critical"
    assert "has not answered yet" in report.findings[0].cause.evidence
    rows = [[cell.text for cell in row.values() if cell.text] for row in report.sections[-1].rows]
    assert ["squeue", "being read", "0"] in rows
