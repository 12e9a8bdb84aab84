"""The commands that print a report, such as `status` and `job`."""

import logging
import math
import sys
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click
from msgspec.structs import replace

from exporter.cli import process
from exporter.cli.options import ReportCommand, given_flags, load_settings, with_settings
from exporter.core.causes import MOST_SEVERE_FIRST, Severity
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

    _keep_log_quiet(settings)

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


def _keep_log_quiet(settings: Settings) -> None:
    if settings.log.level != "debug":
        logging.getLogger("exporter").setLevel(logging.ERROR)  # the report has its warnings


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
@click.option(
    "--me", is_flag=True, help="Show my jobs, and my runs whose logs are in the current folder."
)
@click.option("--manager", metavar="NAME", help="Report on this manager, workflow or project.")
@click.option("--watch", is_flag=True, help="Keep the report up to date, until Ctrl+C.")
@click.option(
    "--notify",
    metavar="COMMAND",
    help="Watch, and run this shell command when a problem appears or a run ends. It gets the "
    "report on its standard input, as in --notify 'mail -s runs me'.",
)
@click.option(
    "--fail-on",
    type=click.Choice(MOST_SEVERE_FIRST, case_sensitive=False),
    metavar="SEVERITY",
    help="Exit with 3 if a problem is at least this severe: info, warning or critical.",
)
@json_option
@cluster_option
@with_settings
def status(
    *,
    me: bool,
    manager: str | None,
    watch: bool,
    notify: str | None,
    fail_on: Severity | None,
    as_json: bool,
    cluster: str,
    **_: Any,
) -> None:
    """Says what is wrong and why, and shows the current state.

    It shows nodes, partitions, jobs and runs. With --me it shows only your own. With
    --workqueue.log it reports on one run of those logs, however long ago that ended, and on the
    problems of the others. Exits with 1 if a source gave no answer.
    """
    from exporter.reports import gather
    from exporter.reports.status import is_blind, reaches

    if notify is not None and not notify.strip():
        raise click.UsageError("--notify needs a command, such as 'mail -s runs me'")
    settings = _status_settings(me=me)
    is_one_run = manager is not None or ("workqueue.log" in given_flags() and not me)

    def make(service: Service, deadline: float) -> Awaitable["Report"]:
        if is_one_run:
            return gather.run(service, manager, deadline)
        return gather.status(service, cluster, deadline)

    if watch or notify:
        from exporter.cli.watch import Watch

        _keep_log_quiet(settings)
        watching = Watch(make, cluster, manager, as_json=as_json, command=notify, fail_on=fail_on)
        report = process.run(watching.run(settings))
    else:
        report = show(settings, make, as_json=as_json)
    if fail_on and reaches(report, fail_on):
        sys.exit(3)
    sys.exit(1 if is_blind(report.findings) else 0)


def _status_settings(*, me: bool) -> Settings:
    """Whoever points at logs wants to see their runs, however old."""
    settings, given = load_settings(), given_flags()
    runs = settings.workqueue
    if (me or "workqueue.log" in given) and "workqueue.log-retention" not in given:
        runs = replace(runs, log_retention=Duration(math.inf))
    if not me:
        return replace(settings, workqueue=runs)
    if given.get("slurm.user", "me") != "me":
        raise click.UsageError("give --me or --slurm.user, not both")
    if "workqueue.log" not in given:
        runs = replace(runs, log=(*runs.log, Path()))
    return replace(
        settings,
        slurm=replace(settings.slurm, user="me"),
        clusters={name: replace(own, user="me") for name, own in settings.clusters.items()},
        workqueue=runs,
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
