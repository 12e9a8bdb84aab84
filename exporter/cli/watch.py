"""`status --watch`: keeps a report up to date, and runs a command when there is news."""

import asyncio
import contextlib
import dataclasses
import os
import shutil
import signal
import sys
import time
from collections.abc import Awaitable, Callable, Hashable, Iterator, Sequence
from http import HTTPStatus
from typing import NamedTuple

import click

from exporter.core import words
from exporter.core.causes import Severity
from exporter.reports import as_json as json_view
from exporter.reports import gather, sources, status, terminal
from exporter.reports.model import NoReportError, Part, Report
from exporter.reports.run import RunView
from exporter.service import Service
from exporter.settings.schema import Settings
from exporter.slurm.backends.base import Ability

# Seconds between two reports. Many people may watch at once, so Slurm is asked less often.
PAUSE_WITHOUT_SLURM = 10
PAUSE_FOR_ONE_USER = 30
PAUSE_FOR_A_CLUSTER = 60
SHORTEST_PAUSE = 1

COMMAND_SECONDS = 60
FORGET_SECONDS = 600  # a problem that comes back sooner is still the same one


class _Event(NamedTuple):
    keys: list[Hashable]  # it has been told if one of them is known
    text: str


class News:
    """Tells each problem, and the end of each run, once."""

    def __init__(self, start_time: float) -> None:
        self._start_time = start_time
        self._last_seen: dict[Hashable, float] = {}

    def of(self, report: Report, runs: Sequence[RunView], now: float) -> list[str]:
        """A few words on each thing that no earlier call has seen."""
        events = [*_other_problems(report), *(each for run in runs for each in self._events(run))]
        new = [each.text for each in events if self._last_seen.keys().isdisjoint(each.keys)]
        if status.is_blind(report.findings):  # what cannot be seen has not gone
            self._last_seen = dict.fromkeys(self._last_seen, now)
        self._last_seen.update((key, now) for each in events for key in each.keys)
        self._last_seen = {k: t for k, t in self._last_seen.items() if t > now - FORGET_SECONDS}
        return list(dict.fromkeys(filter(None, new)))

    def _events(self, run: RunView) -> Iterator[_Event]:
        def keys(what: str) -> list[Hashable]:
            return [(identity, what) for identity in _identities(run)]

        # A silent manager may only be busy.
        may_go_on = run.state == "silent" and not (run.managed and run.managed.run.has_ended)
        problems = [each for each in run.causes if each.severity != "info"]
        if run.is_over and not may_go_on:
            was_watched = (run.start_time or 0) >= self._start_time or any(
                key in self._last_seen for key in keys("active")
            )
            yield _Event(keys("ended"), f"{run.heading} has ended" if was_watched else "")
        else:
            yield _Event(keys("active"), "")
        for cause in problems:
            # Each source learns of a death in its own time, and may name another cause for it.
            own = keys(cause.code) + (keys("ended badly") if run.is_over else [])
            yield _Event(own, f"{run.heading}: {words.label(cause.code)}")


def _identities(run: RunView) -> Iterator[Hashable]:
    """A run gets another name when its log is joined to a catalog's record. A port is reused."""
    yield run.name, run.start_time
    if run.managed and run.managed.run.log:
        yield run.managed.run.log.start_time
    if run.flow:
        yield run.flow.workflow.start_time


def _other_problems(report: Report) -> Iterator[_Event]:
    """Those of jobs, nodes and sources. The tasks of an array that fail alike are one problem."""
    if not report.state:  # else the report is about a run
        for each in report.findings:
            if each.cause.severity != "info" and all(link.kind != "manager" for link in each.links):
                jobs = [link.name.partition("_")[0] for link in each.links if link.kind == "job"]
                subjects = jobs or [each.title]
                yield from (_Event([(name, each.cause.code)], each.title) for name in subjects)


def pause_for(service: Service, settings: Settings, cluster: str) -> float:
    if settings.refresh.min_interval is not None:
        return max(settings.refresh.min_interval, SHORTEST_PAUSE)
    chosen = service.slurm.get(cluster)
    if not (chosen and chosen.slurm.can(Ability.LIVE)):
        return PAUSE_WITHOUT_SLURM
    return PAUSE_FOR_ONE_USER if chosen.slurm.settings.user else PAUSE_FOR_A_CLUSTER


@dataclasses.dataclass
class Watch:
    """`make` gives the report by a deadline. It is about `cluster`, or about the run `manager`."""

    make: Callable[[Service, float], Awaitable[Report]]
    cluster: str
    manager: str | None
    as_json: bool
    command: str | None
    fail_on: Severity | None

    async def run(self, settings: Settings) -> Report:
        """Returns only when a report reaches `fail_on`."""
        news, shown, trouble = News(time.time()), "", ""
        async with Service(settings, authenticated=True, once=True, watched=True) as service:
            if self.cluster and self.cluster not in service.slurm:
                raise click.UsageError(f"--cluster: no cluster is named {self.cluster!r}")
            pause = pause_for(service, settings, self.cluster)
            while True:
                report, runs = await self._look(service, settings.refresh.timeout + 1)
                text = json_view.render(report) if self.as_json else terminal.render(report)
                is_last = bool(self.fail_on and status.reaches(report, self.fail_on))
                if sys.stdout.isatty() and not self.as_json:
                    click.clear()
                    click.echo(text if is_last else _screen(text, pause, trouble), color=True)
                elif text != shown:
                    dated = f"{words.moment(time.time())}\n{text}\n"
                    click.echo(text if self.as_json else dated, color=True)
                shown = text
                if self.command and (new := news.of(report, runs, time.monotonic())):
                    message = _message(report, new, as_json=self.as_json)
                    trouble = await _notify(self.command, message)
                if is_last:
                    return report
                await asyncio.sleep(pause)

    async def _look(self, service: Service, time_limit: float) -> tuple[Report, Sequence[RunView]]:
        """The runs come first, so that the report is never older than the news about them."""
        deadline, runs = time.monotonic() + time_limit, list[RunView]()
        if self.command and not self.cluster:
            runs = await gather.runs(service, deadline)
        named = gather.named(runs, self.manager)
        try:
            report = await self.make(service, deadline)
        except NoReportError as refusal:
            if refusal.status == HTTPStatus.SERVICE_UNAVAILABLE:
                return status.report("Status", [Part([sources.down([str(refusal)])])]), named
            return Report("Status", str(refusal), ""), named  # the run may be about to start
        return report, named if report.state else runs  # only a run's report has a state


def _screen(text: str, pause: float, trouble: str) -> str:
    """Problems come first, so a small terminal loses the end of the report."""
    columns, rows = shutil.get_terminal_size()
    lines, room = text.splitlines(), max(rows - 3, 1)
    more = f" {words.count(len(lines) - room, 'more line')} below." if len(lines) > room else ""
    pace = f"{time.strftime('%H:%M:%S')}, every {words.duration(pause)}. Ctrl+C ends it.{more}"
    return "\n".join([*lines[:room], trouble[:columns], pace[:columns]])


def _message(report: Report, new: Sequence[str], *, as_json: bool) -> bytes:
    summary = f"New: {words.some(new, shown=10)}. {report.summary}".strip()
    told = dataclasses.replace(report, summary=summary)
    text = json_view.render(told) if as_json else terminal.render(told, is_plain=True)
    return f"{text}\n".encode(sys.stdout.encoding)


async def _notify(command: str, message: bytes) -> str:
    """Runs the user's command, and says how it failed, if it did. It never gets a second try,
    because it may have sent the message all the same."""
    shell = await asyncio.create_subprocess_shell(
        command, stdin=asyncio.subprocess.PIPE, stdout=sys.stderr, start_new_session=True
    )
    try:
        await asyncio.wait_for(shell.communicate(message), COMMAND_SECONDS)
        failure = f"exited with status {shell.returncode}" if shell.returncode else ""
    except TimeoutError:
        failure = f"did not end within {words.duration(COMMAND_SECONDS)}"
    finally:
        if shell.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
            await shell.wait()
    if failure:
        failure = f"The command of --notify {failure}."
        click.echo(f"hpc-exporter: {failure}", err=True)
    return failure
