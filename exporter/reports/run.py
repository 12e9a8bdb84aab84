"""The report on one run of a manager or a workflow, and the runs' part of the status."""

import dataclasses
from collections import Counter, defaultdict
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
from exporter.slurm.model import ENDED_STATES, Job
from exporter.workqueue.causes.diagnosis import Diagnosis, WorkflowDiagnosis
from exporter.workqueue.logs.model import SUCCESS, CategoryLog, Workflow
from exporter.workqueue.model import BatchJob, Factory, Figures, ManagerRun, Numbers

_ENGINES = {"taskvine": "TaskVine", "parsl": "Parsl"}
_UNKNOWN = Figures.of({})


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
    def may_repeat(self) -> str:
        return self.managed.run.may_repeat if self.managed else ""

    @property
    def rules(self) -> dict[str, int]:
        return self.flow.workflow.rules if self.flow else {}

    @property
    def causes(self) -> list[Cause]:
        return worst_first(c for each in (self.managed, self.flow) if each for c in each.causes)

    @property
    def state(self) -> str:
        if self.flow and self.flow.workflow.outcome:
            return self.flow.workflow.outcome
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
    def tone(self) -> Tone:
        if self.state in ("failed", "aborted"):
            return "critical"
        if causes := self.causes:
            return causes[0].severity
        if self.is_over and self.figures.tasks_unfinished:
            return "warning"
        return "info" if self.state in ("waiting", "silent", "idle") else "good"

    @property
    def progress(self) -> tuple[float | None, float | None]:
        """Rules that are complete, or tasks that have ended in any way, and how many there are."""
        if self.rules:
            return self.rules["completed"], sum(self.rules.values())
        submitted, unfinished = self.figures.tasks_submitted, self.figures.tasks_unfinished
        log = self.managed.run.log if self.managed else None
        if submitted is not None and log and log.parsl and (apps := log.parsl.apps):
            # Parsl's manager sees each try, and no app that is cached or waits for another.
            ended = sum(sum(app.results.values()) for app in apps)
            return ended, ended + sum(app.unfinished for app in apps)
        if submitted is None or unfinished is None:
            return None, None
        return max(submitted - unfinished, 0), submitted + (self.figures.tasks_left or 0)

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
    if first and run.state != "stalled":
        verdict, evidence = first.evidence, "" if course[:-1] in first.evidence else course
    else:
        verdict, evidence = course, evidence_of(run, causes[:1])
    return Report(
        run.heading,
        verdict,
        run.tone,
        state=run.state,
        summary=_summary(run),
        evidence=evidence,
        next_step=first.next_step if first else "",
        cause=first.code if first else "",
        findings=[Finding.of(each) for each in causes[1:]],
        sections=[
            Facts("progress", "Progress", _progress(run), prominent=True),
            *(of_workflow(run.flow.workflow) if run.flow else ()),
            *(of_manager(run.managed.run, run.slurm_records) if run.managed else ()),
        ],
        notes=[*notes, *_doubts(run)],
    )


def _doubts(run: RunView) -> list[str]:
    notes = []
    if run.may_repeat:
        notes.append(
            f"This log may belong to the run {run.may_repeat}. Totals count only that one."
        )
    if run.managed and run.managed.run.may_be_dead:
        notes.append("Its log is quiet, and its process is not seen here. It may have been killed.")
    return notes


def evidence_of(run: RunView, causes: Sequence[Cause]) -> str:
    """Of a stalled run it also tells the past, unless a cause does."""
    sentences = [each.evidence for each in causes]
    is_told = any(each.code == "workers_lost" for each in causes)
    joined, lost, done = (
        run.figures.workers_joined,
        run.figures.workers_lost,
        run.figures.tasks_done,
    )
    if run.state == "stalled" and joined and lost and done and not is_told:
        sentences.append(
            f"In all, {min(lost, joined):,.0f} of {words.count(joined, 'worker')} "
            f"{'was' if lost == 1 else 'were'} lost, and "
            f"{words.count(done, 'attempt was', 'attempts were')} done before that."
        )
    return " ".join(sentences)


def course_of(run: RunView) -> str:
    """How the run stands, without a cause."""
    done, total = run.progress
    if run.state in ("waiting", "stalled") and (waiting := run.figures.tasks_waiting):
        return f"{words.count(waiting, 'task waits', 'tasks wait')} with no workers."
    if done is None or not total:
        progress = "No task has been submitted" if total == 0 else "Its progress is not known"
    elif run.rules:
        progress = f"{done:,.0f} of {words.count(total, 'rule is', 'rules are')} complete"
    else:
        progress = f"{done:,.0f} of {words.count(total, 'task has', 'tasks have')} ended"
    if failed := run.managed and not run.rules and failed_count(run.managed.run):
        progress += f", {failed:,.0f} of them without success"
    if run.state == "silent":
        return f"It no longer reports: it has ended, or is busy with other work. {progress}."
    if run.is_over:
        ending = {"failed": "has failed", "aborted": "was aborted"}.get(run.state, "is over")
        return f"The run {ending}. {progress}."
    left = run.seconds_to_finish
    return f"{progress}." + (f" It should finish in about {words.duration(left)}." if left else "")


def _summary(run: RunView) -> str:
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
    return {
        Field("done", "Rules complete" if run.rules else "Tasks ended"): progress_cell(run),
        Field("tasks_waiting", "Tasks waiting"): run.current(run.figures.tasks_waiting),
        Field("tasks_running", "Tasks running"): run.current(run.figures.tasks_running),
        Field("workers", "Workers"): run.current(run.figures.workers_connected),
        Field("seconds_to_finish", "Finishes in about"): cells.duration(run.seconds_to_finish),
    }


MAX_ROWS = 50


def of_workflow(workflow: Workflow) -> Iterator[Section]:
    rules = {Field(state, state.title()): cells.number(n) for state, n in workflow.rules.items()}
    yield Facts("rules", "Rules", rules)


def of_manager(run: ManagerRun, slurm_records: Mapping[BatchJob, Job]) -> Iterator[Section]:
    yield _categories(run)
    yield _hosts(run)
    jobs = [*run.jobs.running, *run.jobs.waiting, *reversed(run.jobs.ended)]
    yield job_cells.table("worker_jobs", "Worker jobs", [slurm_records[job] for job in jobs])
    yield factory_table(run.factories)
    yield Facts("workers", "Workers since the start", _workers(run))
    yield Facts("run", "Details", _details(run))


def failed_count(run: ManagerRun) -> int | None:
    """Tasks without success. Only a log tells it: a manager takes any exit code for success."""
    return sum(map(_failures, run.tasks.categories)) if run.tasks else None


def factory_table(records: Sequence[Factory]) -> Table:
    rows = []
    for each in records[:MAX_ROWS]:
        numbers = each.numbers if each.reporting else {}
        state = (
            cells.state("reporting", "good") if each.reporting else cells.state("silent", "info")
        )
        rows.append(
            {
                Field("factory", "Factory"): cells.text(each.name or each.key),
                Field("project", "Project"): cells.text(each.project),
                Field("user", "User"): cells.text(each.user),
                Field("state", "State"): state,
                **_numbers(
                    numbers,
                    workers_needed="Workers needed",
                    workers_submitted="Submitted",
                    workers_to_connect="Yet to connect",
                ),
            }
        )
    return Table("factories", "Factories", rows, len(records) - len(rows))


def _numbers(numbers: Numbers, **titles: str) -> Row:
    return {Field(key, title): cells.number(numbers.get(key)) for key, title in titles.items()}


def _failures(category: CategoryLog) -> int:
    return sum(count for result, count in category.results.items() if result != SUCCESS)


def _categories(run: ManagerRun) -> Table:
    logged = {each.name: each for each in run.tasks.categories} if run.tasks else {}
    listed = {each.name: each.numbers for each in run.categories}
    rows = []
    for name in list(listed | logged)[:MAX_ROWS]:
        numbers, log = listed.get(name, {}), logged.get(name)
        failures = {k: n for k, n in log.results.items() if k != SUCCESS} if log else {}
        told = ", ".join(f"{n:,} {result.replace('_', ' ')}" for result, n in failures.items())
        successes = log.results.get(SUCCESS, 0) if log else numbers.get("tasks_done")
        timed = log.run_time_counts[-1] if log else 0
        rows.append(
            {
                Field("category", "Category"): cells.text(name),
                **_numbers(numbers, tasks_waiting="Waiting", tasks_running="Running"),
                Field("succeeded", "Succeeded" if logged else "Done"): cells.number(successes),
                Field("failed", "Failed"): Cell(failures, told) if log else cells.UNKNOWN,
                Field("lost_attempts", "Lost with workers"): cells.number(
                    log.lost_attempts if log else None
                ),
                Field("mean_run_seconds", "Mean run time"): cells.duration(
                    log.run_seconds / timed if log and timed else None
                ),
            }
        )
    omitted = len(listed | logged) - len(rows) + run.omitted_categories
    return Table("categories", "Categories", rows, omitted)


def _hosts(run: ManagerRun) -> Table:
    """A log has addresses, and a manager has host names, so the two are not joined."""
    rows: list[Row]
    if run.tasks and run.tasks.attempts:
        counts: dict[str, Counter[bool]] = defaultdict(Counter)
        for each in run.tasks.attempts:
            counts[each.host][each.result == SUCCESS] += each.count
        good = "returned" if run.log and run.log.parsl else "succeeded"  # an app may have raised
        worst = sorted(counts.items(), key=lambda item: (-item[1][False], -item[1][True]))
        rows = [
            {
                Field("host", "Host"): cells.text(host),
                Field("succeeded", f"Attempts that {good}"): cells.number(own[True]),
                Field("failed", "Attempts that failed"): cells.part_of(
                    own[False], own.total(), "warning" if own[False] else ""
                ),
            }
            for host, own in worst[:MAX_ROWS]
        ]
        return Table("hosts", "Hosts", rows, len(counts) - len(rows))
    hosts = run.worker_hosts
    rows = [
        {
            Field("host", "Host"): cells.text(each.host),
            **_numbers(each.numbers, workers="Workers", total_tasks_running="Tasks running"),
            **_numbers(each.numbers, total_tasks_complete="Attempts done"),
            Field("cores_in_use", "Cores in use"): cells.part_of(
                each.numbers.get("cores_inuse"), each.numbers.get("cores_total")
            ),
        }
        for each in hosts[:MAX_ROWS]
    ]
    return Table("hosts", "Hosts", rows, len(hosts) - len(rows))


def _workers(run: ManagerRun) -> Row:
    return _numbers(
        run.numbers,
        workers_joined="Joined",
        workers_lost="Lost",
        workers_idled_out="Left for lack of tasks",
        workers_released="Released",
    )


def _details(run: ManagerRun) -> Row:
    return {
        Field("manager", "Name"): cells.text(run.name),
        Field("project", "Project"): cells.text(run.project),
        Field("user", "User"): cells.text(run.user),
        Field("version", "Version"): cells.text(run.version),
        Field("start_time", "Started"): cells.instant(run.start_time),
        Field("end_time", "Ended"): cells.instant(run.end_time),
        Field("report_time", "Last heard from"): cells.instant(run.report_time),
        **_numbers(run.numbers, tasks_submitted="Tasks submitted", tasks_done="Attempts done"),
    }


MAX_RUNS = 50
MAX_FINDINGS = 20


def status_part(
    runs: Sequence[RunView], factories: Sequence[Factory], worker_jobs: Sequence[Job]
) -> Part:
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
            factory_table(factories),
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
