"""The part of the status that Work Queue, TaskVine and Makeflow add."""

import dataclasses
from collections.abc import Sequence

from exporter.core import words
from exporter.explain.reports import cells, job_cells, run_sections
from exporter.explain.reports.model import Field, Finding, Part, Row, Table
from exporter.explain.reports.run import RunView, course_of, evidence_of, progress_cell
from exporter.slurm.model import ENDED_STATES, Job
from exporter.workqueue.model import Factory

MAX_RUNS = 50
MAX_FINDINGS = 20


def part(runs: Sequence[RunView], factories: Sequence[Factory], worker_jobs: Sequence[Job]) -> Part:
    troubled = [run for run in runs if run.causes]
    troubled.sort(key=lambda run: (run.is_over, run.tone == "info", run.state != "stalled"))
    ordered = [*troubled, *sorted((r for r in runs if not r.causes), key=lambda run: run.is_over)]
    rows = [_row(run) for run in ordered[:MAX_RUNS]]
    omitted = len(troubled) - MAX_FINDINGS
    jobs = sorted(worker_jobs, key=lambda job: job.state in ENDED_STATES)
    active = sum(not (run.is_over or run.may_repeat) for run in runs)
    return Part(
        [_finding(run) for run in troubled[:MAX_FINDINGS]],
        [
            Table("runs", "Runs", rows, len(runs) - len(rows)),
            job_cells.table("worker_jobs", "Worker jobs", jobs),
            run_sections.factories(factories),
        ],
        {Field("active_runs", "Active runs"): cells.number(active)},
        [f"{omitted:,} more runs have a problem."] if omitted > 0 else [],
    )


def _finding(run: RunView) -> Finding:
    """One for each run, with the evidence of all its causes."""
    causes = run.causes
    evidence = evidence_of(run, causes[:3])
    owner = f" of {run.user}" if run.user else ""
    what = course_of(run)[:-1] if run.state == "stalled" else words.label(causes[0].code)
    cause = dataclasses.replace(causes[0], evidence=evidence)
    return Finding(f"{run.heading}{owner}: {what}", cause, [run.link])


def _row(run: RunView) -> Row:
    return {
        Field("manager", "Run"): cells.link(run.link, run.title),
        Field("user", "User"): cells.text(run.user),
        Field("state", "State"): cells.state(run.state, run.tone),
        Field("done", "Progress"): progress_cell(run),
        Field("seconds_to_finish", "Finishes in"): cells.duration(run.seconds_to_finish),
        Field("tasks_waiting", "Waiting"): run.current(run.figures.tasks_waiting),
        Field("tasks_running", "Running"): run.current(run.figures.tasks_running),
        Field("workers", "Workers"): run.current(run.figures.workers_connected),
    }
