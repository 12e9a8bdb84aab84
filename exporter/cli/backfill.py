"""`hpc-exporter backfill`."""

import contextlib
import re
import sys
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

from exporter.cli.options import Command, load_settings, with_settings
from exporter.cli.reports import cluster_option, gathered, progress_bar, range_options
from exporter.core.span import DAY
from exporter.core.words import printable
from exporter.service import Service
from exporter.slurm.ledger.state_file import StateFolder

if TYPE_CHECKING:
    from exporter.reports.backfill import Gains
    from exporter.reports.counted import Gaps

_HEAD_SECONDS = 3 * 3600  # for so long, Prometheus keeps samples outside its blocks


def _labels(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    labels = {}
    for each in given:
        found = re.fullmatch(r"(?!__)([a-zA-Z_][a-zA-Z0-9_]*)=(.+)", each)
        if not found or printable(each) != each:
            raise click.BadParameter(f"{each[:64]!r} is not NAME=VALUE, such as cluster=main")
        if found[1] in labels:
            raise click.BadParameter(f"{found[1]} is given twice")
        labels[found[1]] = found[2]
    return labels


def _say(notes: Iterable[str]) -> None:
    for note in notes:
        click.echo(f"hpc-exporter: {printable(note)}", err=True)


@click.command(
    cls=Command,
    usual_settings=["state.directory", "slurm.publish-private"],
    examples=["backfill --label cluster=main --prometheus-url http://127.0.0.1:9090 > past.txt"],
)
@range_options("31 days before the end")
@click.option(
    "--label",
    "labels",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_labels,
    help="A label that Prometheus adds to the exporter's series, such as cluster=main. Repeatable.",
)
@click.option(
    "--prometheus-url",
    metavar="URL",
    envvar="HPC_EXPORTER_PROMETHEUS_URL",
    help="Ask this Prometheus what it has, and write only what it lacks. This also finds gaps.",
)
@cluster_option
@with_settings
def backfill(
    labels: dict[str, str], prometheus_url: str | None, cluster: str, **given: Any
) -> None:
    """Prints the counters of the past, for Prometheus to import.

    The output is OpenMetrics, for `promtool tsdb create-blocks-from openmetrics`. It leaves out
    what the running exporter has counted, which it learns from --prometheus-url, or else from the
    state file (--state.directory). Like `once`, it leaves out the names that PrivateData hides,
    unless you give --slurm.publish-private.
    """
    from exporter.reports import backfill as replay
    from exporter.reports import counted
    from exporter.reports.past import span_of

    if sys.stdout.isatty():
        raise click.UsageError("the output is long: send it to a file, as in `> past.txt`")
    settings = load_settings()
    if labels.pop("instance", None):
        _say(["The label instance is left out: it marks the series of a running exporter."])

    async def read(service: Service, deadline: float) -> tuple["Gains", "Gaps"]:
        span = span_of(given["since"], given["until"], 31 * DAY)
        opened = await replay.open_cluster(service, cluster, deadline, labels)
        stored = counted.Stored()
        if prometheus_url:
            name = labels.get("cluster", "")
            stored = await counted.ask_prometheus(prometheus_url, name, span.begin)
        name, user = opened.config.cluster_name, opened.chosen.slurm.settings.user
        folders = StateFolder.likely(settings.state.directory)
        states = [folder.file(cluster, name, user) for folder in folders]
        exporter = counted.Exporter(states, settings.web.listen_address)
        gaps, notes = await counted.gaps(span, stored, exporter, is_end_given=bool(given["until"]))
        _say([*opened.notes, *notes, *(f"Reading {each}." for each in gaps.spans)])
        gains = replay.Gains(gaps.spans, files)
        with progress_bar() as progress:
            notes = await replay.read(opened, gaps, gains, progress)
        _say(notes)
        return gains, gaps

    with contextlib.ExitStack() as files:
        try:
            gains, gaps = gathered(settings, read, authenticated=False)
            sys.stdout.buffer.writelines(map(str.encode, replay.openmetrics(gains, gaps, labels)))
        except OSError as error:
            cause = f"a temporary file failed ({error.strerror}): set TMPDIR to another folder"
            raise click.ClickException(cause) from None
    sys.stdout.flush()
    if gaps.spans[-1].end > time.time() - _HEAD_SECONDS:
        _say(
            ["If Prometheus scrapes other targets, do not restart it for 3 hours after the import."]
        )
