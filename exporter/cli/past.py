"""The commands `jobs` and `node`, and the options that `usage` shares with them."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from exporter.cli.options import Command, load_settings, with_settings
from exporter.cli.reports import (
    Callback,
    cluster_option,
    gathered,
    json_option,
    progress_bar,
    range_options,
    show,
)
from exporter.service import Service

if TYPE_CHECKING:
    from exporter.reports.model import Report

csv_option = click.option("--csv", "as_csv", is_flag=True, help="Print every row as CSV.")


def refuse_two_formats(as_json: bool, as_csv: bool) -> None:
    if as_json and as_csv:
        raise click.UsageError("give --json or --csv, not both")


def filter_option(name: str, letter: str, meaning: str) -> Callable[[Callback], Callback]:
    flags = (f"--{name}", *([letter] if letter else []))
    return click.option(*flags, multiple=True, metavar="NAME", help=f"Only the jobs {meaning}.")


@click.command(
    cls=Command,
    examples=[
        "jobs --since yesterday",
        "jobs --all --state failed,timeout --since 7d --csv > failed.csv",
    ],
)
@filter_option("user", "-u", "of this user")
@filter_option("account", "-A", "in this account")
@filter_option("partition", "-p", "in this partition")
@filter_option("node", "-N", "on this node, or on nodes such as c[1-4]")
@filter_option("name", "", "with this name")
@filter_option("state", "-s", "in this state, such as failed, timeout, running or pending")
@click.option("--all", "-a", "of_all", is_flag=True, help="The jobs of all users.")
@range_options("24h")
@json_option
@csv_option
@cluster_option
@with_settings
def jobs(
    *,
    of_all: bool,
    since: str | None,
    until: str | None,
    as_json: bool,
    as_csv: bool,
    cluster: str,
    **given: Any,
) -> None:
    """Lists waiting, running and ended jobs, with what went wrong and what was wasted.

    It shows your own jobs, unless you give --all, --user, --account, --partition or --node. A
    filter takes several values, as in --state failed,timeout. Exits with 1 if accounting gave no
    answer.
    """
    from exporter.core.words import printable
    from exporter.reports import jobs as report
    from exporter.reports.past import span_of

    refuse_two_formats(as_json, as_csv)

    async def make(service: Service, deadline: float) -> "Report":
        span, only = span_of(since, until), report.filter_of(given)
        with progress_bar() as progress:
            return await report.read(
                service, cluster, span, only, deadline, or_mine=not of_all, progress=progress
            )

    async def write_rows(service: Service, deadline: float) -> list[str]:
        span, only = span_of(since, until), report.filter_of(given)
        with progress_bar(prints_meanwhile=True) as progress:
            return await report.write_csv(
                service,
                cluster,
                span,
                only,
                deadline,
                _write,
                or_mine=not of_all,
                progress=progress,
            )

    if as_csv:
        for note in gathered(load_settings(), write_rows):
            click.echo(f"hpc-exporter: {printable(note)}", err=True)
    else:
        _exit_by(show(load_settings(), make, as_json=as_json))


@click.command(cls=Command, examples=["node c5 --since 7d"])
@click.argument("name", metavar="NAME")
@range_options("24h")
@json_option
@cluster_option
@with_settings
def node(
    name: str, since: str | None, until: str | None, as_json: bool, cluster: str, **_: Any
) -> None:
    """Shows a node's status, what is free, its events, and the jobs that run or ended on it.

    Exits with 1 if the node is not found, or accounting gave no answer.
    """
    from exporter.reports import node as report
    from exporter.reports.past import span_of

    async def make(service: Service, deadline: float) -> "Report":
        span = span_of(since, until)
        with progress_bar() as progress:
            return await report.read(service, cluster, name, span, deadline, progress=progress)

    _exit_by(show(load_settings(), make, as_json=as_json))


def _write(text: str) -> None:
    click.echo(text.encode(), nl=False)


def _exit_by(report: "Report") -> None:
    from exporter.reports.status import is_blind

    sys.exit(1 if is_blind(report.findings) else 0)
