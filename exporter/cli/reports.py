"""The commands that print a report, such as `status` and `job`."""

import logging
import math
import sys
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click
from msgspec.structs import replace

from exporter.cli import process
from exporter.cli.options import ReportCommand, given_flags, load_settings, with_settings
from exporter.core.settings import Duration
from exporter.service import Service
from exporter.settings.schema import Settings

if TYPE_CHECKING:
    from exporter.reports.model import Report

T = TypeVar("T")

json_option = click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
cluster_option = click.option(
    "--cluster", metavar="NAME", default="", help="Read this named cluster of the settings file."
)


def gathered(
    settings: Settings, make: Callable[[Service, float], Awaitable[T]], *, as_json: bool = False
) -> T:
    """What `make` gives by a deadline. If it refuses, this says why and exits."""
    from exporter.core.words import printable
    from exporter.reports import as_json as json_view
    from exporter.reports.model import NoReportError

    if settings.log.level != "debug":
        logging.getLogger("exporter").setLevel(logging.ERROR)  # the report has its warnings

    async def gather() -> T:
        # A terminal is no endpoint: it gets all that Slurm shows to this account.
        async with Service(settings, authenticated=True, once=True) as service:
            return await make(service, time.monotonic() + settings.refresh.timeout + 1)

    try:
        return process.run(gather())
    except NoReportError as refusal:
        if as_json:
            click.echo(json_view.render_refusal(str(refusal)))
        click.echo(f"hpc-exporter: {printable(str(refusal))}", err=True)
        sys.exit(2 if refusal.status == 400 else 1)


def show(
    settings: Settings, make: Callable[[Service, float], Awaitable["Report"]], *, as_json: bool
) -> "Report":
    """Prints the report that `make` gives by a deadline, or says why there is none and exits."""
    from exporter.reports import as_json as json_view

    report = gathered(settings, make, as_json=as_json)
    if as_json:
        click.echo(json_view.render(report))
    else:
        from exporter.reports import terminal

        click.echo(terminal.render(report), color=True)
    return report


@click.command(cls=ReportCommand)
@click.option("--manager", metavar="NAME", help="Report on this manager, workflow or project.")
@json_option
@cluster_option
@with_settings
def status(manager: str | None, as_json: bool, cluster: str, **_: Any) -> None:
    """Says what is wrong and why, and shows the current state.

    It shows nodes, partitions, jobs and runs. With --slurm.user=me it shows only your own.
    With --workqueue.log it reports on the newest run in those logs, however long ago that ended.
    Exits with 1 if a source gave no answer.
    """
    from exporter.reports import gather
    from exporter.reports.sources import SOURCE_DOWN

    settings, names_logs = load_settings(), "workqueue.log" in given_flags()
    if manager is None and not names_logs:
        report = show(
            settings, lambda service, until: gather.status(service, cluster, until), as_json=as_json
        )
        sys.exit(1 if any(each.cause.code == SOURCE_DOWN for each in report.findings) else 0)
    of_any_age = replace(settings.workqueue, log_retention=Duration(math.inf))
    show(
        replace(settings, workqueue=of_any_age) if names_logs else settings,
        lambda service, until: gather.run(service, manager, until),
        as_json=as_json,
    )


@click.command(cls=ReportCommand)
@click.argument("job_id", metavar="ID")
@json_option
@cluster_option
@with_settings
def job(job_id: str, as_json: bool, cluster: str, **_: Any) -> None:
    """Says what happened to a job, or what it waits for.

    ID is a job such as 123, an array task such as 10_4, or a component such as 12+1. The id of an
    array gives a summary of its tasks. Exits with 1 if the job is not found.
    """
    from exporter.reports import gather

    show(
        load_settings(),
        lambda service, deadline: gather.job(service, cluster, job_id, deadline),
        as_json=as_json,
    )
