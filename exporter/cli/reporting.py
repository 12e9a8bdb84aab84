"""What `status` and `job` share."""

import logging
import math
import sys
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

from exporter.cli import process
from exporter.service import Service
from exporter.settings.schema import Settings
from exporter.settings.values import Duration

if TYPE_CHECKING:
    from exporter.explain.reports.model import Report

json_option = click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
cluster_option = click.option(
    "--cluster", metavar="NAME", default="", help="Read this named cluster of the settings file."
)


def show(
    settings: Settings, make: Callable[[Service, float], Awaitable["Report"]], *, as_json: bool
) -> "Report":
    """Prints the report that `make` gives by a deadline, or says why there is none and exits."""
    from exporter.core.printable import printable
    from exporter.explain.reports.model import NoReportError
    from exporter.views import as_json as json_view

    if settings.log.level != "debug":
        logging.getLogger("exporter").setLevel(logging.ERROR)  # the report has its warnings
    read_once = replace(settings.refresh, min_interval=Duration(math.inf))

    async def gather() -> "Report":
        # A terminal is no endpoint: it gets all that Slurm shows to this account.
        own = replace(settings, refresh=read_once)
        async with Service(own, authenticated=True, once=True) as service:
            return await make(service, time.monotonic() + settings.refresh.timeout + 1)

    try:
        report = process.run(gather())
    except NoReportError as refusal:
        if as_json:
            click.echo(json_view.render_refusal(str(refusal)))
        click.echo(f"hpc-exporter: {printable(str(refusal))}", err=True)
        sys.exit(2 if refusal.status == 400 else 1)
    if as_json:
        click.echo(json_view.render(report))
    else:
        from exporter.views import terminal

        click.echo(terminal.render(report), color=True)
    return report
