"""`hpc-exporter usage`."""

from typing import TYPE_CHECKING, Any

import click

from exporter.cli.options import Command, load_settings, with_settings
from exporter.cli.past import (
    csv_option,
    filter_option,
    refuse_two_formats,
)
from exporter.cli.reports import (
    cluster_option,
    gathered,
    json_option,
    progress_bar,
    range_options,
    show,
)
from exporter.core.span import DAY
from exporter.core.words import printable
from exporter.service import Service

if TYPE_CHECKING:
    from exporter.reports.model import Report
    from exporter.reports.usage import Measuring

_LABELS = ("account", "user", "partition", "qos", "gpu_type")


def _labels(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> list[str]:
    typed = ",".join(given).lower().replace("-", "_").replace(",", " ").split()
    labels = (click.Choice(_LABELS).convert(each, option, context) for each in typed)
    return list(dict.fromkeys(labels)) or ["account"]


@click.command(
    cls=Command,
    examples=[
        "usage --since 2026-12-01 --until 2027-01-01",
        "usage --by user --account physics --csv",
    ],
)
@range_options("30 days before the end")
@click.option(
    "--by",
    multiple=True,
    metavar="WHAT",
    callback=_labels,
    help=f"What a row is: {', '.join(_LABELS)}, or several, as in account,user. Default: account, "
    "along the account tree.",
)
@filter_option("user", "-u", "of this user")
@filter_option("account", "-A", "in this account, and in those below it")
@filter_option("partition", "-p", "in this partition")
@click.option(
    "--efficiency",
    type=click.Choice(["largest", "all", "none"]),
    default="largest",
    help="Of which jobs the real use is read. 'all' takes slurmdbd about six times as long as "
    "'none'. Default: largest.",
)
@json_option
@csv_option
@cluster_option
@with_settings
def usage(*, efficiency: "Measuring", as_json: bool, as_csv: bool, **given: Any) -> None:
    """Says who used the cluster, how well, and who wasted most.

    It shows CPU and GPU hours as sreport counts them, unused hours, failures and waits.
    """
    from exporter.reports import as_csv as csv_view
    from exporter.reports import usage as usage_report
    from exporter.reports.jobs import filter_of
    from exporter.reports.model import Table
    from exporter.reports.past import open_past, span_of
    from exporter.slurm import lookup

    refuse_two_formats(as_json, as_csv)
    settings, by = load_settings(), given["by"]
    most_rows = None if as_json or as_csv else usage_report.MOST_ROWS

    async def make(service: Service, deadline: float) -> "Report":
        span, only = span_of(given["since"], given["until"], 30 * DAY), filter_of(given)
        opened = await open_past(service, given["cluster"], deadline, lookup.PARTITIONS)
        with progress_bar() as progress:
            return await usage_report.report(
                opened, span, by, only, efficiency, progress, most_rows
            )

    if not as_csv:
        show(settings, make, as_json=as_json)
        return
    report = gathered(settings, make)
    table = report.sections[-1]
    assert isinstance(table, Table)
    click.echo(csv_view.render(table) or csv_view.lines([usage_report.columns(by)]), nl=False)
    for note in report.notes:
        click.echo(f"hpc-exporter: {printable(note)}", err=True)
