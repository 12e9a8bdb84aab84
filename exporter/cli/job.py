"""`hpc-exporter job ID`."""

from typing import Any

import click

from exporter.cli import reporting
from exporter.cli.help import ReportCommand
from exporter.cli.options import load_settings, with_settings


@click.command(cls=ReportCommand)
@click.argument("job_id", metavar="ID")
@reporting.json_option
@reporting.cluster_option
@with_settings
def job(job_id: str, as_json: bool, cluster: str, **_: Any) -> None:
    """Says what happened to a job, or what it waits for.

    ID is a job such as 123, an array task such as 10_4, or a component such as 12+1. The id of an
    array gives a summary of its tasks. Exits with 1 if the job is not found.
    """
    from exporter.views import gather

    reporting.show(
        load_settings(),
        lambda service, deadline: gather.job(service, cluster, job_id, deadline),
        as_json=as_json,
    )
