"""The report on each manager and workflow: how it stands, why, and when it will finish."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from exporter.explain import failing_tasks, finish, long_tasks, missing_workers, workflows
from exporter.explain.cause import Cause, worst_first
from exporter.explain.run_causes import TASKS_OUTLAST_WORKERS, WORKERS_LOST
from exporter.explain.run_evidence import Evidence, WorkerJobs
from exporter.explain.run_history import History
from exporter.explain.workflows import WorkflowReport
from exporter.slurm.model import ENDED_STATES, RUNNING_STATES, WAITING_STATES, Job
from exporter.workqueue.logs.model import Workflow
from exporter.workqueue.model import Factory, Manager, Roster

# `stalled`: tasks wait and no worker is connected. `silent`: it has ended, or is outside `wait`.
State = Literal["running", "stalled", "idle", "silent", "finished"]


class Shown(NamedTuple):
    """What the filters and caps leave of a roster. Only these get a report, and a history."""

    managers: Sequence[Manager]
    workflows: Sequence[Workflow]


class SlurmJobs(NamedTuple):
    """What Slurm knows of workers and rules."""

    workers: Sequence[tuple[Job, str]] = ()  # each with the project that it declares, or ""
    makeflow_named: Sequence[Job] = ()


@dataclass(frozen=True, slots=True)
class RunReport:
    """`causes` has the worst first. A finished run keeps only the causes of its failed tasks."""

    evidence: Evidence
    state: State
    causes: Sequence[Cause]
    seconds_to_finish: float | None

    @property
    def manager(self) -> Manager:
        return self.evidence.manager


@dataclass(frozen=True, eq=False)
class RunReports:
    managers: Sequence[RunReport]
    workflows: Sequence[WorkflowReport]


class Explainer:
    """Turns each reading into reports. It remembers earlier readings, so a target keeps one.

    It works on one reading too, and then says less. Safe to call from several threads.
    """

    def __init__(self) -> None:
        self._history, self._lock = History(), threading.Lock()

    def explain(
        self, roster: Roster, shown: Shown, slurm: SlurmJobs, now: float, patience: float
    ) -> RunReports:
        """Nothing is a straggler, or stuck, for less than `patience` seconds."""
        with self._lock:
            self._history.forget(now)
            jobs = {str(job.id): job for job in slurm.makeflow_named}
            flows = [
                workflows.explain(each, self._history.of_workflow(each, now), jobs, now, patience)
                for each in shown.workflows
            ]
            runs = list(self._evidence(roster, shown.managers, slurm, now))
        by_manager = {each.workflow.manager: each for each in flows}
        reports = [_report(run, by_manager.get(run.manager.name), patience) for run in runs]
        held_up = {each.manager.name for each in reports if each.seconds_to_finish is None}
        flows = [
            WorkflowReport(each.workflow, each.causes, None)
            if each.workflow.manager in held_up
            else each
            for each in flows
        ]
        return RunReports(reports, flows)

    def _evidence(
        self, roster: Roster, managers: Sequence[Manager], slurm: SlurmJobs, now: float
    ) -> Iterable[Evidence]:
        factories: dict[tuple[str, str, str], list[Factory]] = defaultdict(list)
        for factory in roster.factories:
            # Anyone can write a factory's pattern into a catalog, so it is never run.
            for project in {factory.project, *factory.served_projects}:
                factories[factory.user, factory.engine, project].append(factory)
        jobs = _JobsByProject(slurm.workers, roster.managers)
        for manager in managers:
            serving = factories.get((manager.user, manager.engine, manager.project), ())
            past = self._history.of_manager(manager, serving, now)
            log = manager.log
            log_time = log and log.tasks and (log.end_time or log.read_time)
            yield Evidence(
                manager,
                now=log_time or manager.report_time,
                factories=past.factories,
                jobs=jobs.of(manager),
                marks=tuple(past.marks),
                earlier_attempts=past.attempts[0][1] if past.attempts else (),
            )


class _JobsByProject:
    """A job that declares no project may serve any manager of its user."""

    def __init__(self, workers: Sequence[tuple[Job, str]], managers: Sequence[Manager]) -> None:
        self._by_user: dict[str, list[tuple[Job, str]]] = defaultdict(list)
        for job, project in workers:
            self._by_user[job.user].append((job, project))
        self._declared = {(job.user, project) for job, project in workers}
        # Where a user has workers connected, a running job may well be one of those.
        self._served = {
            each.user
            for each in managers
            if each.reporting and each.numbers.get("workers_connected")
        }
        self._known: dict[tuple[str, str | None], WorkerJobs] = {}

    def of(self, manager: Manager) -> WorkerJobs:
        user = manager.user
        if not manager.project:
            project = None  # a log does not tell it
        else:
            project = manager.project if (user, manager.project) in self._declared else ""
        if (user, project) not in self._known:
            self._known[user, project] = self._sorted(user, project)
        return self._known[user, project]

    def _sorted(self, user: str, project: str | None) -> WorkerJobs:
        own = [each for each in self._by_user.get(user, ()) if project in (None, each[1])]
        if project:
            own += [each for each in self._by_user[user] if not each[1]]
        ended = {(job.id, job.end_time): job for job, _ in own if job.state in ENDED_STATES}
        return WorkerJobs(
            waiting=[job for job, _ in own if job.state in WAITING_STATES],
            running=[
                job
                for job, declared in own
                if job.state in RUNNING_STATES
                and ((declared and project) or user not in self._served)
            ],
            ended=sorted(ended.values(), key=lambda job: job.end_time or 0),
        )


def _state(run: Evidence) -> State:
    if run.manager.log and run.manager.log.end_time:
        return "finished"
    if not run.manager.reporting:
        return "silent"
    if run.number("tasks_waiting") and run.manager.numbers.get("workers_connected") == 0:
        return "stalled"
    return "idle" if run.manager.numbers.get("tasks_unfinished") == 0 else "running"


def _report(run: Evidence, flow: WorkflowReport | None, patience: float) -> RunReport:
    state = _state(run)
    if run.manager.parent is not None:  # a foreman's tasks are judged at its parent
        return RunReport(run, state, (), None)
    causes = failing_tasks.causes(run)
    if state in ("running", "stalled"):
        causes += [*long_tasks.causes(run, patience), *missing_workers.causes(run)]
    if any(each.code == TASKS_OUTLAST_WORKERS.code for each in causes):
        causes = [each for each in causes if each.code != WORKERS_LOST.code]  # it says no more
    seconds = None
    if state == "running" and not causes:
        seconds = flow.seconds_to_finish if flow else finish.of_tasks(run)
    return RunReport(run, state, worst_first(causes), seconds)
