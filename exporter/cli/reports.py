"""The commands that print a report, such as `status` and `job`."""

import contextlib
import logging
import math
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

import click
from msgspec.structs import replace

from exporter.cli import process
from exporter.cli.options import Command, given_flags, load_settings, with_settings
from exporter.core.causes import MOST_SEVERE_FIRST, Severity
from exporter.core.settings import Duration
from exporter.core.span import Span, parse_span
from exporter.service import Service
from exporter.settings.schema import Settings

if TYPE_CHECKING:
    from exporter.reports.model import Report

T = TypeVar("T")
Callback = TypeVar("Callback", bound=Callable[..., None])

json_option = click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
cluster_option = click.option(
    "--cluster", metavar="NAME", default="", help="Read this named cluster of the settings file."
)


def range_options(usual: str) -> Callable[[Callback], Callback]:
    """`--since` and `--until`. `usual` says what the range is without them."""
    since = click.option(
        "--since",
        "-S",
        metavar="TIME",
        help="The start of the range, such as 16h, 7d, yesterday, 2026-12-01 or "
        f"2026-12-01T18:00. Default: {usual}.",
    )
    until = click.option(
        "--until",
        "-E",
        metavar="TIME",
        help="The end of the range. A date means the start of that day. Default: now.",
    )
    return lambda command: since(until(command))


@contextlib.contextmanager
def progress_bar(*, prints_meanwhile: bool = False) -> Iterator[Callable[[float], None]]:
    """Gives a function that takes the share that is done. Only a terminal shows the bar.

    A command that `prints_meanwhile` has no bar while its output goes to the terminal too.
    """
    if not sys.stderr.isatty() or (prints_meanwhile and sys.stdout.isatty()):
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Reading accounting", total=1)
        yield lambda share: bar.update(task, completed=share)


def gathered(
    settings: Settings,
    make: Callable[[Service, float], Awaitable[T]],
    *,
    as_json: bool = False,
    authenticated: bool = True,
) -> T:
    """What `make` gives by a deadline. If it refuses, this says why and exits.

    A terminal is no endpoint: it gets all that Slurm shows to this account. Output that others
    will read is not `authenticated`.
    """
    from exporter.core.words import printable
    from exporter.reports import as_json as json_view
    from exporter.reports.model import NoReportError

    _keep_log_quiet(settings)

    async def gather() -> T:
        async with Service(settings, authenticated=authenticated, once=True) as service:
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


@click.command(
    cls=Command,
    usual_settings=["demo", "workqueue.log", "rules.config"],
    examples=["status --me", "status --since 16h", "status --workqueue.log=vine-run-info --watch"],
)
@click.option(
    "--me", is_flag=True, help="Show my jobs, and my runs whose logs are in the current folder."
)
@click.option("--manager", metavar="NAME", help="Report on this manager, workflow or project.")
@range_options("only the present")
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
    since: str | None,
    until: str | None,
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
    problems of the others. With --since it adds what went wrong in that time. Exits with 1 if a
    source gave no answer.
    """
    from exporter.core.output import OutputReader
    from exporter.reports import gather
    from exporter.reports.failures import Failures
    from exporter.reports.status import is_blind, reaches

    if notify is not None and not notify.strip():
        raise click.UsageError("--notify needs a command, such as 'mail -s runs me'")
    settings = _status_settings(me=me, manager=manager)
    is_one_run = manager is not None or ("workqueue.log" in given_flags() and not me)

    span = _status_span(since, until, is_alone=not (watch or notify or manager))
    if span and "workqueue.log-retention" not in given_flags():
        age = Duration(time.time() - span.begin)
        settings = replace(settings, workqueue=replace(settings.workqueue, log_retention=age))

    failures = Failures(OutputReader())

    async def make(service: Service, deadline: float) -> "Report":
        if span:
            return await _status_of_range(service, cluster, span, deadline)
        if is_one_run:
            report = await gather.run(service, manager, deadline)
        else:
            report = await gather.status(service, cluster, deadline)
        return await failures.add_to(report, service, deadline)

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


def _status_span(since: str | None, until: str | None, *, is_alone: bool) -> Span | None:
    if since is None and until is None:
        return None
    if not is_alone:
        raise click.UsageError("--since and --until do not go with --watch, --notify or --manager")
    try:
        return parse_span(since, until, time.time())
    except ValueError as error:
        raise click.UsageError(str(error)) from None


async def _status_of_range(service: Service, cluster: str, span: Span, deadline: float) -> "Report":
    from exporter.reports import gather, node

    timeout = deadline - time.monotonic()  # accounting may take longer than that
    with progress_bar() as progress:
        past = await node.what_went_wrong(service, cluster, span, deadline, progress=progress)
    return await gather.status(service, cluster, time.monotonic() + timeout, past)


def _status_settings(*, me: bool, manager: str | None) -> Settings:
    """Whoever points at logs wants to see their runs, however old."""
    settings, given = load_settings(), given_flags()
    runs = settings.workqueue
    # Only a log gives a run such a name, and a report of --me suggests to ask for it.
    is_nearby = me or (manager or "").startswith(("run-", "makeflow-"))
    if is_nearby and given.keys().isdisjoint({"workqueue.log", "workqueue.nearby-logs"}):
        runs = replace(runs, nearby_logs=True)
    if (is_nearby or "workqueue.log" in given) and "workqueue.log-retention" not in given:
        runs = replace(runs, log_retention=Duration(math.inf))
    if not me:
        return replace(settings, workqueue=runs)
    if given.get("slurm.user", "me") != "me":
        raise click.UsageError("give --me or --slurm.user, not both")
    return replace(
        settings,
        slurm=replace(settings.slurm, user="me"),
        clusters={name: replace(own, user="me") for name, own in settings.clusters.items()},
        workqueue=runs,
    )


MAX_JOB_IDS = 100


@click.command(cls=Command, usual_settings=["demo"], examples=["job 1234", "job 133753 --demo"])
@click.argument("job_ids", metavar="ID...", nargs=-1, required=True)
@json_option
@cluster_option
@with_settings
def job(job_ids: tuple[str, ...], as_json: bool, cluster: str, **_: Any) -> None:
    """Says what happened to a job, or what it waits for, and what to request next time.

    ID is a job such as 123, an array task such as 10_4, or a component such as 12+1. The id of an
    array gives a summary of its tasks. Several ids give several reports, and with --json a list.
    It quotes the error from the end of a failed job's output. Exits with 1 if a job is not found.
    """
    from exporter.core.output import OutputReader
    from exporter.core.words import printable
    from exporter.reports import as_json as json_view
    from exporter.reports import gather
    from exporter.reports.model import NoReportError

    settings, reader = load_settings(), OutputReader()
    ids = list(dict.fromkeys(filter(None, ",".join(job_ids).split(",")))) or [""]
    if len(ids) > MAX_JOB_IDS:
        raise click.UsageError(f"job takes at most {MAX_JOB_IDS} ids. For more, use `jobs`")

    def one(service: Service, deadline: float, job_id: str = ids[0]) -> Awaitable["Report"]:
        return gather.job(service, cluster, job_id, deadline, reader)

    async def each(service: Service, _: float) -> list["Report | NoReportError"]:
        found: list[Report | NoReportError] = []
        for job_id in ids:
            deadline = time.monotonic() + settings.refresh.timeout + 1
            try:
                found.append(await one(service, deadline, job_id))
            except NoReportError as refusal:
                if refusal.status == 503:  # Slurm is down, and each id would wait for it again
                    raise
                found.append(refusal)
        return found

    if len(ids) == 1:
        show(settings, one, as_json=as_json)
        return
    answers = gathered(settings, each, as_json=as_json)
    if as_json:
        click.echo(json_view.render_each(answers))
    else:
        from exporter.reports import terminal

        reports = (answer for answer in answers if not isinstance(answer, NoReportError))
        click.echo("\n\n".join(map(terminal.render, reports)), color=True)
    refusals = [answer for answer in answers if isinstance(answer, NoReportError)]
    for refusal in refusals:
        click.echo(f"hpc-exporter: {printable(str(refusal))}", err=True)
    sys.exit(max((2 if refusal.status == 400 else 1 for refusal in refusals), default=0))
