"""The report on one run of a manager or a workflow, and the runs' part of the status."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from exporter.core import words
from exporter.core.causes import Cause, worst_first
from exporter.pilots.runs import RunReports
from exporter.reports import cells, job_cells
from exporter.reports.model import (
    Cell,
    Facts,
    Field,
    Finding,
    Link,
    Part,
    Report,
    Row,
    Section,
    Table,
    Tone,
)
from exporter.slurm.model import ENDED_STATES, Job, timed
from exporter.workqueue.causes.diagnosis import Diagnosis, WorkflowDiagnosis
from exporter.workqueue.logs.model import CANCELLED, RELEASED, SUCCESS, CategoryLog, Workflow
from exporter.workqueue.logs.parsl import ENGINE as PARSL
from exporter.workqueue.model import BatchJob, Counts, Factory, Figures, ManagerRun

_ENGINES = {"taskvine": "TaskVine", "parsl": "Parsl"}
_UNKNOWN = Figures.of({})
_NO_COUNTS = Counts(None, None, None, None, None, None, None)
_NO_EXIT_CODES = (
    "A manager does not report exit codes, so tasks may have failed unseen. Its log tells them: "
    "give it to --workqueue.log."
)


@dataclass(frozen=True)
class RunView:
    """What one row or report is about. At least one of `managed` and `flow` is set."""

    name: str
    project: str
    user: str
    start_time: float | None
    managed: Diagnosis | None
    flow: WorkflowDiagnosis | None
    slurm_records: Mapping[BatchJob, Job]

    @property
    def title(self) -> str:
        return cells.shortened(self.project or self.name)

    @property
    def heading(self) -> str:
        """A run that only a log knows has a name such as `run-20270102-161113-722798`."""
        return self.title if self.title.startswith("run-") else f"Run {self.title}"

    @property
    def link(self) -> Link:
        return Link("manager", self.name)

    @property
    def figures(self) -> Figures:
        return self.managed.run.figures if self.managed else _UNKNOWN

    @property
    def counts(self) -> Counts:
        return self.managed.run.counts if self.managed else _NO_COUNTS

    @property
    def noun(self) -> str:
        return "rule" if self.rules else self.managed.run.noun if self.managed else "task"

    @property
    def may_repeat(self) -> str:
        return self.managed.run.may_repeat if self.managed else ""

    @property
    def rules(self) -> dict[str, int]:
        return self.flow.workflow.rules if self.flow else {}

    @property
    def causes(self) -> list[Cause]:
        """The worst first. How a workflow has ended matters more than its manager's troubles."""
        parts = (self.flow, self.managed) if self.is_over else (self.managed, self.flow)
        return worst_first(cause for each in parts if each for cause in each.causes)

    @property
    def state(self) -> str:
        if self.flow and (self.flow.workflow.outcome or self.flow.workflow.has_died):
            return self.flow.workflow.outcome or "died"
        if self.managed:
            return self.managed.state
        return "running" if self.flow and self.flow.workflow.reporting else "silent"

    @property
    def is_over(self) -> bool:
        return self.state not in ("running", "waiting", "stalled", "idle")

    @property
    def is_logged(self) -> bool:
        has_manager_log = self.managed and self.managed.run.log
        return bool(has_manager_log or (self.flow and self.flow.workflow.path))

    @property
    def has_problem(self) -> bool:
        return any(each.severity != "info" for each in self.causes)

    @property
    def tone(self) -> Tone:
        if causes := self.causes:
            return causes[0].severity
        return "info" if self.state in ("waiting", "silent", "idle") else "good"

    @property
    def progress(self) -> tuple[float | None, float | None]:
        """The rules or tasks that are done and not known to have failed, and how many there are."""
        if self.rules:
            return self.rules["completed"], sum(self.rules.values())
        done, total = self.counts.succeeded, self.counts.total
        return done, total if total is None else total + (self.figures.tasks_left or 0)

    @property
    def failed(self) -> float | None:
        """None where a failure would not show."""
        if self.rules:
            return self.rules["failed"]
        return self.counts.failed or (0 if self.managed and self.managed.run.tasks else None)

    @property
    def lacks_exit_codes(self) -> bool:
        has_results = bool(self.counts.ended or self.figures.tasks_done)
        return has_results and not (self.rules or (self.managed and self.managed.run.tasks))

    @property
    def seconds_to_finish(self) -> float | None:
        report = self.managed or self.flow
        return report.seconds_to_finish if report else None

    def current(self, figure: float | None) -> Cell:
        """One of the manager's figures that holds only while it reports."""
        return cells.number(None if self.is_over else figure)


def runs_of(reports: RunReports) -> list[RunView]:
    """The newest first."""
    flows = {each.workflow.manager: each for each in reports.workflows}
    runs = []
    for each in reports.managers:
        own = each.run
        runs.append(
            RunView(
                own.name,
                own.project,
                own.user,
                own.start_time,
                each,
                flows.get(own.name),
                reports.slurm_records,
            )
        )
    joined = {id(run.flow) for run in runs}
    for flow in reports.workflows:
        if id(flow) not in joined:
            alone = flow.workflow
            runs.append(
                RunView(alone.name, alone.project, alone.user, alone.start_time, None, flow, {})
            )
    return sorted(runs, key=lambda run: -(run.start_time or 0))


def report(run: RunView, notes: Sequence[str] = ()) -> Report:
    causes, course = run.causes, course_of(run)
    first = causes[0] if causes else None
    told = [first.evidence] if first else []
    if headline := _headline(run):
        verdict = headline
        told = [each for each in told if each not in headline]
        told += [] if run.is_over or run.state == "stalled" else [course]
    else:
        verdict = told.pop() if first and first.severity != "info" else course
        told += [] if course[:-1] in verdict else [course]
    return Report(
        run.heading,
        verdict,
        run.tone,
        state=run.state,
        summary=summary_of(run),
        evidence=" ".join([*told, *_past(run)]),
        next_step=first.next_step if first else "",
        cause=first.code if first else "",
        findings=[Finding.of(each) for each in causes[1:]],
        sections=[
            Facts("progress", "Progress", _progress(run), prominent=True),
            *(of_workflow(run.flow.workflow) if run.flow else ()),
            *(of_manager(run.managed.run, run.slurm_records) if run.managed else ()),
        ],
        notes=[*notes, *_doubts(run)],
        is_live=not run.is_over,
    )


def _doubts(run: RunView) -> list[str]:
    notes = []
    if run.may_repeat:
        notes.append(
            f"This log may belong to the run {run.may_repeat}. Totals count only that one."
        )
    if run.lacks_exit_codes:
        notes.append(_NO_EXIT_CODES)
    if run.managed and run.managed.run.may_be_dead:
        notes.append("Its log is quiet, and its process is not seen here. It may have been killed.")
    return notes


def _past(run: RunView) -> list[str]:
    """What a stalled run has lost and done, unless a cause tells it, or a log has finer figures."""
    own, is_told = run.figures, any(each.code == "workers_lost" for each in run.causes)
    joined, lost, done = own.workers_joined, own.workers_lost, own.tasks_done
    if run.state != "stalled" or is_told or run.is_logged or not (joined and lost and done):
        return []
    return [
        f"In all, {min(lost, joined):,.0f} of {words.count(joined, 'worker')} "
        f"{'was' if lost == 1 else 'were'} lost, and "
        f"{words.count(done, 'attempt was', 'attempts were')} done before that."
    ]


def _headline(run: RunView) -> str:
    """What is wrong, whatever its cause. Empty if tasks get on, and none has failed."""
    done, total = run.progress
    sentences = []
    if run.state == "stalled":
        sentences.append(_standstill(run))
    elif run.state in ("died", "aborted"):
        left = (
            (total or 0) - (done or 0) - (run.failed or 0) if run.rules else run.counts.unfinished
        )
        verb = "died" if run.state == "died" else "was aborted" if run.rules else "ended"
        undone = f" with {_some_of(left, total, run.noun)} unfinished" if left else ""
        sentences.append(f"The run {verb}{undone}.")
    if run.failed and run.has_problem:
        sentences.append(f"{_some_of(run.failed, total, run.noun)} failed.")
    return " ".join(sentences)


def _some_of(count: float, total: float | None, noun: str) -> str:
    return f"{count:,.0f} of {words.count(total, noun)}" if total else words.count(count, noun)


def _standstill(run: RunView) -> str:
    noun = run.managed.run.noun if run.managed else "task"
    count = run.counts.waiting or run.counts.unfinished or 0
    waiting = words.count(count, f"{noun} waits", f"{noun}s wait")
    return waiting + (", and none runs." if run.figures.workers_connected else " with no workers.")


def course_of(run: RunView) -> str:
    """How the run stands, without a cause."""
    if run.state in ("waiting", "stalled"):
        return _standstill(run)
    (done, total), noun = run.progress, run.noun
    if done is None or not total:
        progress = "No task has been submitted" if total == 0 else "Its progress is not known"
    elif run.rules:
        progress = f"{done:,.0f} of {words.count(total, 'rule is', 'rules are')} complete"
    else:
        whole = words.count(total, f"{noun} has", f"{noun}s have")
        progress = f"{run.counts.ended:,.0f} of {whole} ended"
        if cancelled := run.counts.cancelled:
            progress += f", {cancelled:,.0f} of them cancelled"
    if redone := run.figures.tasks_recovery:
        progress += f". {words.count(redone, 'task was', 'tasks were')} done again, for lost files"
    if run.state == "silent":
        return f"It no longer reports: it has ended, or is busy with other work. {progress}."
    if run.is_over:
        return f"The run {'has failed' if run.state == 'failed' else 'is over'}. {progress}."
    left = run.seconds_to_finish
    return f"{progress}." + (f" It should finish in about {words.duration(left)}." if left else "")


def summary_of(run: RunView) -> str:
    kinds = ["Makeflow"] if run.flow else []
    host = ""
    if run.managed:
        manager = run.managed.run
        kinds.append(_ENGINES.get(manager.engine, "Work Queue"))
        host = f", with its {'manager' if manager.parent is None else 'foreman'} at {manager.name}"
        host = host if manager.host else ""
    return f"A {' and '.join(kinds)} run{f' of {run.user}' if run.user else ''}{host}."


def progress_cell(run: RunView) -> Cell:
    return cells.part_of(*run.progress, tone="" if run.tone in ("good", "info") else run.tone)


def _progress(run: RunView) -> Row:
    counts, plural = run.counts, f"{run.noun.title()}s"
    done = "complete" if run.rules else "done" if run.lacks_exit_codes else "succeeded"
    own = _NO_COUNTS if run.rules else counts  # a workflow's rules have a section of their own
    return {
        Field("done", f"{plural} {done}"): progress_cell(run),
        Field("failed", f"{plural} failed"): _failed_cell(run),
        Field("tasks_cancelled", "Cancelled"): cells.number(own.cancelled or None),
        Field("tasks_unfinished", "Unfinished"): cells.number(
            own.unfinished or None if run.is_over or own.waiting is None else None
        ),
        Field("tasks_waiting", "Tasks waiting"): run.current(counts.waiting),
        Field("tasks_running", "Tasks running"): run.current(counts.running),
        Field("tasks_uncollected", "Results not collected"): run.current(own.uncollected or None),
        Field("workers", "Workers"): run.current(run.figures.workers_connected),
        Field("seconds_to_finish", "Finishes in about"): cells.duration(run.seconds_to_finish),
    }


def _failed_cell(run: RunView) -> Cell:
    return dataclasses.replace(cells.number(run.failed), tone="warning" if run.failed else "")


MAX_ROWS = 50


def of_workflow(workflow: Workflow) -> Iterator[Section]:
    rules = {Field(state, state.title()): cells.number(n) for state, n in workflow.rules.items()}
    yield Facts("rules", "Rules", rules)


def of_manager(run: ManagerRun, slurm_records: Mapping[BatchJob, Job]) -> Iterator[Section]:
    yield _categories(run)
    yield _exceptions(run)
    yield _hosts(run)
    # A job that was requeued has ended too. Its present state goes first.
    jobs = [*run.jobs.running, *run.jobs.waiting, *reversed(run.jobs.ended)]
    newest: dict[int, Job] = {}
    for job in jobs:
        newest.setdefault(job.id, slurm_records[job])
    yield job_cells.table("worker_jobs", "Worker jobs", list(map(timed, newest.values())))
    yield factory_table(run.factories)
    yield Facts("workers", "Workers since the start", _workers(run))
    yield Facts("run", "Details", _details(run))


def factory_table(records: Sequence[Factory]) -> Table:
    rows = []
    for each in records:
        own = each.figures if each.reporting else _UNKNOWN
        state = (
            cells.state("reporting", "good") if each.reporting else cells.state("silent", "info")
        )
        rows.append(
            {
                Field("factory", "Factory"): cells.text(each.name or each.host),
                Field("project", "Project"): cells.text(each.project),
                Field("user", "User"): cells.named("runs", each.user),
                Field("state", "State"): state,
                Field("workers_needed", "Workers needed"): cells.number(own.workers_needed),
                Field("workers_submitted", "Submitted"): cells.number(own.workers_submitted),
                Field("workers_to_connect", "Yet to connect"): cells.number(own.workers_to_connect),
            }
        )
    return Table.of("factories", "Factories", rows, dict, MAX_ROWS)


def _categories(run: ManagerRun) -> Table:
    """With a log, each task is in one cell. A manager lists only the tasks that did not fail."""
    logs = {each.name: each for each in run.tasks.categories} if run.tasks else {}
    logged, listed = run.category_counts, {each.name: each.figures for each in run.categories}
    names = sorted(logged, key=lambda name: not logged[name].failed) or list(listed)
    is_exact = _has_exact_run_times(run, list(logs.values()))
    rows = []
    for name in names:
        own, log = listed.get(name, _UNKNOWN), logs.get(name)
        counts = logged.get(name) or _NO_COUNTS._replace(succeeded=own.tasks_done)
        if counts.waiting is None:
            counts = counts._replace(waiting=own.tasks_waiting, running=own.tasks_running)
        is_split = counts.waiting is not None and not run.has_ended
        split = counts if is_split else _NO_COUNTS
        unfinished = None if is_split else counts.unfinished or counts.waiting
        rows.append(
            {
                Field("category", "App" if run.apps else "Category"): cells.text(name),
                Field("tasks_waiting", "Waiting"): cells.number(split.waiting),
                Field("tasks_running", "Running"): cells.number(split.running),
                Field("uncollected", "Not collected"): cells.number(split.uncollected or None),
                Field("unfinished", "Unfinished"): cells.number(unfinished or None),
                Field("succeeded", "Succeeded" if logged else "Done"): cells.number(
                    counts.succeeded
                ),
                Field("failed", "Failed"): _failures(log),
                Field("cancelled", "Cancelled"): cells.number(counts.cancelled or None),
                Field("redone", "Done again"): cells.number(log.redone or None if log else None),
                Field("lost_attempts", "Attempts lost"): cells.number(
                    log.lost_attempts if log and run.engine != PARSL else None
                ),
                Field(
                    "mean_run_seconds", "Mean run time" if is_exact else "Mean run time, at most"
                ): cells.duration(_mean_run_seconds(run, log)),
            }
        )
    shown = Table.of("categories", "Apps" if run.apps else "Categories", rows, dict, MAX_ROWS)
    unread = 0 if logged else run.omitted_categories
    more = shown.more and dataclasses.replace(shown.more, lost=unread)
    return dataclasses.replace(shown, omitted=shown.omitted + unread, more=more)


def _failures(log: CategoryLog | None) -> Cell:
    if not log:
        return cells.UNKNOWN
    failures = {k: n for k, n in log.results.items() if k not in (SUCCESS, CANCELLED)}
    return Cell(failures, ", ".join(f"{n:,} {words.label(k)}" for k, n in failures.items()))


def _has_exact_run_times(run: ManagerRun, logs: Sequence[CategoryLog]) -> bool:
    return all(each.is_measured for each in logs) or _executed_seconds(run) is not None


def _executed_seconds(run: ManagerRun) -> float | None:
    """The mean that Work Queue's workers measured. It is a category's only if it has all tasks."""
    if not (run.log and run.tasks and len(run.tasks.categories) == 1):
        return None
    own = Figures.of(run.log.last_numbers)
    if run.counts.failed or not own.tasks_done or own.time_workers_execute_good is None:
        return None
    return own.time_workers_execute_good / own.tasks_done


def _mean_run_seconds(run: ManagerRun, log: CategoryLog | None) -> float | None:
    if not (log and (timed := log.run_time_counts[-1])):
        return None
    executed = None if log.is_measured else _executed_seconds(run)
    return log.run_seconds / timed if executed is None else executed


def _exceptions(run: ManagerRun) -> Table:
    found = [
        (app, name, app.exceptions.get(name, 0), app.retried.get(name, 0))
        for app in run.apps
        for name in app.exceptions | app.retried
    ]
    rows = [
        {
            Field("app", "App"): cells.text(app.name),
            Field("exception", "Exception"): cells.text(name),
            Field("failed", "Apps that failed"): cells.number(failed),
            Field("retried", "Tries repeated"): cells.number(retried or None),
            Field("task_ids", "Such as tasks"): cells.names(
                [*map(str, app.task_ids.get(name, ()))]
            ),
        }
        for app, name, failed, retried in sorted(found, key=lambda each: -each[2])
    ]
    return Table.of("exceptions", "Exceptions", rows, dict, MAX_ROWS)


def _hosts(run: ManagerRun) -> Table:
    """A log has addresses, and a manager has host names, so the two are not joined."""
    rows: list[Row]
    if run.tasks and run.tasks.attempts:
        logged = run.tasks.by_host(None)
        good = "returned" if run.apps else "succeeded"  # an app may have raised an exception
        rows = [
            {
                Field("host", "Host"): cells.text(host),
                Field("succeeded", f"Attempts that {good}"): cells.number(succeeded),
                Field("failed", "Attempts that failed"): cells.part_of(
                    failed, succeeded + failed, "warning" if failed else ""
                ),
                Field("killed", "Killed with their worker"): cells.number(killed or None),
            }
            for host, succeeded, failed, killed in logged
        ]
        return Table.of("hosts", "Hosts", rows, dict, MAX_ROWS)
    rows = [
        {
            Field("host", "Host"): cells.text(host),
            Field("workers", "Workers"): cells.number(own.workers),
            Field("total_tasks_running", "Tasks running"): cells.number(own.total_tasks_running),
            Field("total_tasks_complete", "Attempts done"): cells.number(own.total_tasks_complete),
            Field("cores_in_use", "Cores in use"): cells.part_of(own.cores_inuse, own.cores_total),
        }
        for host, own in ((each.host, each.figures) for each in run.worker_hosts)
    ]
    return Table.of("hosts", "Hosts", rows, dict, MAX_ROWS)


def _workers(run: ManagerRun) -> Row:
    """From the log where there is one: a manager counts only some broken connections as lost."""
    own = run.figures
    lost, idle, released = own.workers_lost, own.workers_idled_out, own.workers_released
    if run.tasks and run.tasks.is_whole:
        left = Counter(run.tasks.departure_counts)
        lost, idle, released = left["failure"], left["idle_out"], left[RELEASED]
    elif lost and own.workers_joined is not None:
        lost = min(lost, own.workers_joined - (idle or 0))  # stray connections count as lost too
    return {
        Field("workers_joined", "Joined"): cells.number(own.workers_joined),
        Field("workers_lost", "Lost"): cells.number(lost),
        Field("workers_idled_out", "Left for lack of tasks"): cells.number(idle),
        Field("workers_released", "Released"): cells.number(released),
    }


def _details(run: ManagerRun) -> Row:
    return {
        Field("manager", "Name"): cells.text(run.name),
        Field("project", "Project"): cells.text(run.project),
        Field("user", "User"): cells.named("runs", run.user),
        Field("version", "Version"): cells.text(run.version),
        Field("start_time", "Started"): cells.instant(run.start_time),
        Field("end_time", "Ended"): cells.instant(run.end_time),
        Field("report_time", "Last heard from"): cells.instant(run.report_time),
        Field("tasks_submitted", "Tasks submitted"): cells.number(run.figures.tasks_submitted),
        Field("tasks_done", "Attempts with a result"): cells.number(run.figures.tasks_done),
    }


MAX_RUNS = 50
MAX_FINDINGS = 20


def status_part(
    runs: Sequence[RunView], factories: Sequence[Factory], worker_jobs: Sequence[Job]
) -> Part:
    troubled = [run for run in runs if run.causes]
    troubled.sort(key=lambda run: (run.tone == "info", run.is_over, run.state != "stalled"))
    ordered = [*troubled, *sorted((r for r in runs if not r.causes), key=lambda run: run.is_over)]
    omitted = len(troubled) - MAX_FINDINGS
    jobs = sorted(worker_jobs, key=lambda job: job.state in ENDED_STATES)
    active = sum(not (run.is_over or run.may_repeat) for run in runs)
    notes = (
        [f"{omitted:,} more runs have a problem. They are next in the table of runs."]
        if omitted > 0
        else []
    )
    notes += [_NO_EXIT_CODES] if any(run.lacks_exit_codes for run in runs) else []
    return Part(
        [_finding(run) for run in troubled[:MAX_FINDINGS]],
        [
            runs_table(ordered),
            job_cells.table("worker_jobs", "Worker jobs", list(map(timed, jobs))),
            factory_table(factories),
        ],
        {Field("active_runs", "Active runs"): cells.number(active)},
        notes,
    )


def runs_table(runs: Sequence[RunView]) -> Table:
    return Table.of("runs", "Runs", runs, _row, MAX_RUNS)


def _finding(run: RunView) -> Finding:
    """One for each run, with the evidence of all its causes."""
    causes = run.causes
    evidence = " ".join([*(each.evidence for each in causes[:3]), *_past(run)])
    owner = f" of {run.user}" if run.user else ""
    what = _headline(run)[:-1].replace("The run", "it") or words.label(causes[0].code)
    cause = dataclasses.replace(causes[0], evidence=evidence)
    return Finding(f"{run.heading}{owner}: {what}", cause, [run.link])


def _row(run: RunView) -> Row:
    return {
        Field("manager", "Run"): cells.link(run.link, run.title),
        Field("user", "User"): cells.named("runs", run.user),
        Field("state", "State"): cells.state(run.state, run.tone),
        Field("done", "Progress"): progress_cell(run),
        Field("failed", "Failed"): _failed_cell(run) if run.failed else cells.UNKNOWN,
        Field("seconds_to_finish", "Finishes in"): cells.duration(run.seconds_to_finish),
        Field("tasks_waiting", "Waiting"): run.current(run.counts.waiting),
        Field("tasks_running", "Running"): run.current(run.counts.running),
        Field("workers", "Workers"): run.current(run.figures.workers_connected),
    }
