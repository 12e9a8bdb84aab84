"""`hpc-exporter status`."""

import math
import sys
from typing import Any

import click
from msgspec.structs import replace

from exporter.cli import reporting
from exporter.cli.help import ReportCommand
from exporter.cli.options import given_flags, load_settings, with_settings
from exporter.settings.values import Duration


@click.command(cls=ReportCommand)
@click.option("--manager", metavar="NAME", help="Report on this manager, workflow or project.")
@reporting.json_option
@reporting.cluster_option
@with_settings
def status(manager: str | None, as_json: bool, cluster: str, **_: Any) -> None:
    """Says what is wrong and why, and shows the current state.

    It shows nodes, partitions, jobs and runs. With --slurm.user=me it shows only your own.
    With --workqueue.log it reports on the newest run in those logs, however long ago that ended.
    Exits with 1 if a source gave no answer.
    """
    from exporter.explain.reports.sources import SOURCE_DOWN
    from exporter.views import gather

    settings, names_logs = load_settings(), "workqueue.log" in given_flags()
    if manager is None and not names_logs:
        report = reporting.show(
            settings, lambda service, until: gather.status(service, cluster, until), as_json=as_json
        )
        sys.exit(1 if any(each.cause.code == SOURCE_DOWN for each in report.findings) else 0)
    of_any_age = replace(settings.workqueue, log_retention=Duration(math.inf))
    reporting.show(
        replace(settings, workqueue=of_any_age) if names_logs else settings,
        lambda service, until: gather.run(service, manager, until),
        as_json=as_json,
    )
