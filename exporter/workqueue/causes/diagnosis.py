"""How each manager and workflow stands, why, and when it will finish."""

import threading
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from msgspec.structs import replace

from exporter.core.causes import Cause
from exporter.workqueue.causes import RECENT_SECONDS, finish, table
from exporter.workqueue.causes.workflows import WorkflowRun
from exporter.workqueue.logs.model import Attempts, Workflow
from exporter.workqueue.model import BatchJob, Factory, ManagerRun, Roster, Totals, WorkerJobs

# Tasks wait and no worker is connected: `stalled` with a cause, and `waiting` without one, as in a
# run's first minutes. `silent`: it has ended, or is outside `wait`.
State = Literal["running", "waiting", "stalled", "idle", "silent", "finished"]

_MOST_TOTALS = 120
_MOST_PASTS = 25_000
_TOTALS_SPACING = 5
_ATTEMPT_SPACING = 300
_REMEMBERED_SECONDS = 3600  # so that a source can be down for a while
_SUBMIT_SLACK = 60


class BatchJobs(NamedTuple):
    """What the batch system knows of workers and of Makeflow's rules."""

    workers: Sequence[BatchJob] = ()
    makeflow_named: Sequence[BatchJob] = ()


class Diagnosis(NamedTuple):
    """`causes` has the worst first. A finished run keeps only the causes of its failed tasks."""

    run: ManagerRun
    state: State
    causes: Sequence[Cause]
    seconds_to_finish: float | None


class WorkflowDiagnosis(NamedTuple):
    workflow: Workflow
    causes: Sequence[Cause]
    seconds_to_finish: float | None


class Diagnoses(NamedTuple):
    managers: Sequence[Diagnosis]
    workflows: Sequence[WorkflowDiagnosis]


@dataclass(slots=True)
class _Past:
    """What earlier readings showed of one run. A catalog or a manager tells only the present."""

    seen: float = 0
    totals: deque[Totals] = field(default_factory=lambda: deque(maxlen=_MOST_TOTALS))
    attempts: list[tuple[float, tuple[Attempts, ...]]] = field(default_factory=list)
    factories: Sequence[Factory] = ()  # a catalog forgets a dead one
    rule_jobs: dict[str, BatchJob] = field(default_factory=dict)  # and Slurm an ended job

    def note(self, totals: Totals) -> None:
        """Totals keep the time at which they were first seen."""
        last = self.totals[-1] if self.totals else None
        if not last or (totals[1:] != last[1:] and totals.time >= last.time + _TOTALS_SPACING):
            self.totals.append(totals)


class Explainer:
    """Diagnoses the runs of each reading, with what it remembers of earlier ones.

    It works on one reading too, and then says less. Safe to call from several threads.
    """

    def __init__(self) -> None:
        self._pasts: dict[Hashable, _Past] = {}
        self._lock = threading.Lock()

    def explain(
        self, roster: Roster, shown: Roster, jobs: BatchJobs, now: float, patience: float
    ) -> Diagnoses:
        """`shown` is what the filters and caps leave of `roster`; only its runs are diagnosed.

        Nothing is a straggler, or stuck, for less than `patience` seconds.
        """
        by_id = {str(job.id): job for job in jobs.makeflow_named}
        with self._lock:
            self._forget(now)
            workflows = [self._workflow_run(each, by_id, now, patience) for each in shown.workflows]
            runs = list(self._manager_runs(roster, shown.managers, jobs.workers, now, patience))
        flows = list(map(_diagnose_workflow, workflows))
        by_manager = {each.workflow.manager: each for each in flows}
        managers = [_diagnose(run, by_manager.get(run.name)) for run in runs]
        held_up = {each.run.name for each in managers if each.seconds_to_finish is None}
        flows = [
            each._replace(seconds_to_finish=None) if each.workflow.manager in held_up else each
            for each in flows
        ]
        return Diagnoses(managers, flows)

    def _manager_runs(
        self,
        roster: Roster,
        shown: Sequence[ManagerRun],
        workers: Sequence[BatchJob],
        now: float,
        patience: float,
    ) -> Iterator[ManagerRun]:
        factories: dict[tuple[str, str, str], list[Factory]] = defaultdict(list)
        for factory in roster.factories:
            # Anyone can write a factory's pattern into a catalog, so it is never run.
            for project in {factory.project, *factory.served_projects}:
                factories[factory.user, factory.engine, project].append(factory)
        jobs = _JobsByProject(workers, roster.managers)
        for run in shown:
            past = self._past((run.name, run.key), now)
            past.factories = factories.get((run.user, run.engine, run.project), past.factories)
            if run.tasks:
                if not past.attempts or now >= past.attempts[-1][0] + _ATTEMPT_SPACING:
                    past.attempts.append((now, run.tasks.attempts))
                past.attempts = [each for each in past.attempts if each[0] >= now - RECENT_SECONDS]
            elif totals := run.totals:
                past.note(totals)
            yield replace(
                run,
                factories=past.factories,
                jobs=jobs.of(run),
                history=tuple(past.totals),
                earlier_attempts=past.attempts[0][1] if past.attempts else (),
                straggler_after=patience,
            )

    def _workflow_run(
        self, workflow: Workflow, jobs: Mapping[str, BatchJob], now: float, patience: float
    ) -> WorkflowRun:
        past = self._past((workflow.name, workflow.user), now)
        if rules := workflow.rules:
            finished, total = rules["completed"], sum(rules.values())
            past.note(Totals(workflow.report_time, finished, total, on_workers=rules["running"]))
        past.rule_jobs = _rule_jobs(workflow, jobs, past.rule_jobs)
        now = workflow.report_time if workflow.last_progress_time is None else now
        own = list(past.rule_jobs.values())
        return WorkflowRun(workflow, now, own, tuple(past.totals), patience)

    def _past(self, key: Hashable, now: float) -> _Past:
        past = self._pasts.pop(key) if key in self._pasts else _Past()
        self._pasts[key] = past  # the one seen longest ago stays first
        past.seen = now
        return past

    def _forget(self, now: float) -> None:
        spare = len(self._pasts) - _MOST_PASTS
        for index, (key, past) in enumerate(list(self._pasts.items())):
            if index >= spare and past.seen >= now - _REMEMBERED_SECONDS:
                break
            del self._pasts[key]


def _rule_jobs(
    workflow: Workflow, listed: Mapping[str, BatchJob], earlier: Mapping[str, BatchJob]
) -> dict[str, BatchJob]:
    """A log does not name its batch system, so the owner and the time of submission must fit."""
    own = {}
    for job_id, submitted in workflow.running_jobs:
        job = listed.get(job_id)
        if job and job.user == workflow.user:
            if abs((job.submit_time or 0) - submitted) < _SUBMIT_SLACK:
                own[job_id] = job
        elif (known := earlier.get(job_id)) and known.phase == "ended":
            own[job_id] = known
    return own


class _JobsByProject:
    """A job that declares no project may serve any manager of its user."""

    def __init__(self, workers: Sequence[BatchJob], runs: Sequence[ManagerRun]) -> None:
        self._by_user: dict[str, list[BatchJob]] = defaultdict(list)
        for job in workers:
            self._by_user[job.user].append(job)
        self._declared = {(job.user, job.project) for job in workers}
        # Where a user has workers connected, a running job may well be one of those.
        self._served = {
            run.user
            for run in runs
            if run.user in self._by_user and run.reporting and run.figures.workers_connected
        }
        self._known: dict[tuple[str, str | None], WorkerJobs] = {}

    def of(self, run: ManagerRun) -> WorkerJobs:
        if not run.project:
            project = None  # a log does not tell it
        else:
            project = run.project if (run.user, run.project) in self._declared else ""
        if (run.user, project) not in self._known:
            self._known[run.user, project] = self._sorted(run.user, project)
        return self._known[run.user, project]

    def _sorted(self, user: str, project: str | None) -> WorkerJobs:
        own = [job for job in self._by_user.get(user, ()) if project in (None, job.project)]
        if project:
            own += [job for job in self._by_user[user] if not job.project]
        ended = {(job.id, job.end_time): job for job in own if job.phase == "ended"}
        return WorkerJobs(
            waiting=[job for job in own if job.phase == "waiting"],
            running=[
                job
                for job in own
                if job.phase == "running"
                and ((job.project and project) or user not in self._served)
            ],
            ended=sorted(ended.values(), key=lambda job: job.end_time or 0),
        )


def _state(run: ManagerRun) -> State:
    if run.end_time:
        return "finished"
    if not run.reporting:
        return "silent"
    if run.figures.tasks_waiting and run.figures.workers_connected == 0:
        return "waiting"
    return "idle" if run.figures.tasks_unfinished == 0 else "running"


def _diagnose(run: ManagerRun, flow: WorkflowDiagnosis | None) -> Diagnosis:
    state = _state(run)
    if run.parent is not None:  # a foreman's tasks are judged at its parent
        return Diagnosis(run, state, (), None)
    situations: list[table.Situation] = ["always"]
    if state in ("running", "waiting"):
        situations.append("active")
        # The run that a log may repeat has the causes about workers already.
        if run.figures.tasks_waiting and not run.may_repeat:
            situations += ["tasks wait", "no workers"] if state == "waiting" else ["tasks wait"]
    if causes := table.causes_of(run, table.OF_MANAGERS, situations):
        return Diagnosis(run, "stalled" if state == "waiting" else state, causes, None)
    if state != "running":
        return Diagnosis(run, state, causes, None)
    return Diagnosis(run, state, causes, flow.seconds_to_finish if flow else finish.of_manager(run))


def _diagnose_workflow(run: WorkflowRun) -> WorkflowDiagnosis:
    workflow = run.workflow
    is_active = workflow.reporting and workflow.rules and not workflow.outcome
    causes = table.causes_of(
        run, table.OF_WORKFLOWS, ["always", "active"] if is_active else ["always"]
    )
    seconds = finish.of_workflow(run) if is_active and not causes else None
    return WorkflowDiagnosis(workflow, causes, seconds)
