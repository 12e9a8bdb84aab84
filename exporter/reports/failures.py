"""What a command adds to a report: the tasks and rules that failed, and their errors.

It names and quotes a user's files, so no page uses it.
"""

import asyncio
import contextlib
import dataclasses
import os
from collections.abc import Iterator, Sequence

from exporter.core.output import OutputReader, quote
from exporter.reports import cells, gather
from exporter.reports.model import Field, NoReportError, Quotation, Report, Row, Section, Table
from exporter.reports.run import RunView, summary_of
from exporter.service import Service
from exporter.workqueue.causes.tasks import ending_in_words
from exporter.workqueue.causes.workers import failed_job
from exporter.workqueue.logs.files import open_plain
from exporter.workqueue.logs.model import NONZERO_EXIT, Rule, Workflow
from exporter.workqueue.parse import jx

MAX_RUNS = 5
MAX_ROWS = 10  # of one run
MAX_QUOTATIONS = 3  # likewise
_INFO_BYTES = 1 << 20
_SAME_FAILURE_SECONDS = 60


class Failures:
    """Remembers what it has quoted of worker jobs, so that a watch asks Slurm once for each."""

    def __init__(self, reader: OutputReader) -> None:
        self._reader = reader
        self._outputs: dict[int, list[Quotation]] = {}

    async def add_to(self, report: Report, service: Service, deadline: float) -> Report:
        """For the runs that the report is about, or in which it has found a problem."""
        linked = {link.name for f in report.findings for link in f.links if link.kind == "manager"}
        if not (linked or report.state):
            return report
        runs = [
            run
            for run in await gather.runs(service, deadline)
            if run.has_problem
            if run.name in linked
            or (run.heading, summary_of(run)) == (report.title, report.summary)
        ][:MAX_RUNS]
        quotations = [each for run in runs for each in list(_tracebacks(run))[:MAX_QUOTATIONS]]
        for job_id in dict.fromkeys(filter(None, map(_failed_worker, runs))):
            quotations += await self._output(job_id, service, deadline)
        is_alone = bool(report.state) and not linked
        added: list[Section] = [
            _table("failed_tasks", "Failed tasks", runs, list(map(_tasks, runs)), is_alone),
            _table("failed_rules", "Failed rules", runs, await _all_rules(runs), is_alone),
            *(dataclasses.replace(q, key=f"error_{n}") for n, q in enumerate(quotations, 1)),
        ]
        first, *rest = report.sections
        return dataclasses.replace(report, sections=[first, *filter(None, added), *rest])

    async def _output(self, job_id: int, service: Service, deadline: float) -> list[Quotation]:
        if job_id not in self._outputs:
            try:
                job = await gather.job(service, "", str(job_id), deadline, self._reader)
            except NoReportError:
                return []  # the cause names the job, and the command `job` says what is in the way
            title = f"Worker job {job_id}"
            self._outputs[job_id] = [
                dataclasses.replace(each, title=f"{title}: {each.title.lower()}")
                for each in job.sections
                if isinstance(each, Quotation)
            ] or [Quotation("", title, "", (), job.evidence or job.verdict)]
        return self._outputs[job_id]


def _table(
    key: str, title: str, runs: Sequence[RunView], rows: Sequence[list[Row]], is_alone: bool
) -> Table:
    shown = [
        {Field("manager", "Run"): cells.UNKNOWN if is_alone else cells.link(run.link, run.title)}
        | dict(row)
        for run, own in zip(runs, rows, strict=True)
        for row in own[:MAX_ROWS]
    ]
    return Table(key, title, shown, sum(map(len, rows)) - len(shown))


def _tasks(run: RunView) -> list[Row]:
    """Under Makeflow, its rules tell the same."""
    tasks = run.managed.run.tasks if run.managed and not run.rules else None
    return [
        {
            Field("category", "Category"): cells.text(each.category),
            Field("ending", "Ended"): cells.text(ending_in_words(each.result, each.exit_code)),
            Field("tasks", "Tasks"): cells.number(each.count),
            Field("task_ids", "Such as"): cells.names(list(map(str, each.task_ids))),
            Field("host", "Host"): cells.text(each.host),
        }
        for each in sorted(tasks.failures if tasks else (), key=lambda each: -each.count)
    ]


async def _all_rules(runs: Sequence[RunView]) -> list[list[Row]]:
    return await asyncio.to_thread(lambda: list(map(_rules, runs)))


def _rules(run: RunView) -> list[Row]:
    rows: list[Row] = []
    for rule in run.flow.workflow.failed_rules if run.flow else ():
        info = _failure_info(run.flow.workflow, rule) if run.flow and len(rows) < MAX_ROWS else {}
        code, signal = info.get("exit_code"), info.get("exit_signal")
        if isinstance(code, int):
            ending = ending_in_words(NONZERO_EXIT, code) if code else "without making its output"
        else:
            ending = ending_in_words("signal", signal) if isinstance(signal, int) else ""
        rows.append(
            {
                Field("rule", "Rule"): cells.text(str(rule.number)),
                Field("job_id", "Batch job"): cells.text(rule.job_id),
                Field("ending", "Ended"): cells.text(ending),
                Field("output", "Output file"): cells.text(rule.output),
                Field("command", "Command"): cells.text(str(info.get("command", ""))),
            }
        )
    return rows


def _failure_info(workflow: Workflow, rule: Rule) -> jx.Record:
    """Makeflow's log has no exit codes, but it leaves a folder for each rule that failed."""
    path = os.path.join(os.path.dirname(workflow.path), f"makeflow.failed.{rule.number}/INFO.json")
    with contextlib.suppress(OSError, ValueError), open_plain(path) as file:
        status = os.fstat(file.fileno())
        # Another workflow in the same folder writes to the same name.
        is_its = status.st_uid == os.stat(workflow.path).st_uid
        if is_its and abs(status.st_mtime - rule.time) < _SAME_FAILURE_SECONDS:
            (info,) = jx.values(jx.mend(file.read(_INFO_BYTES).decode(errors="replace")))
            return info if isinstance(info, dict) else {}
    return {}


def _tracebacks(run: RunView) -> Iterator[Quotation]:
    for app in run.managed.run.apps if run.managed else ():
        for exception, text in app.tracebacks.items():
            title = f'{exception} in the app "{app.name}"'
            yield Quotation("", title, f"parsl.log of {run.title}", quote(text).last_lines)


def _failed_worker(run: RunView) -> int | None:
    is_cause = any(each.code == "worker_jobs_failed" for each in run.causes)
    job = failed_job(run.managed.run) if run.managed and is_cause else None
    return job.id if job else None
