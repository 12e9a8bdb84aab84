"""How each manager and workflow stands, why, and when it will finish."""

import threading
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from msgspec.structs import replace

from exporter.core.causes import Cause
from exporter.core.thresholds import Thresholds
from exporter.workqueue.causes import finish, table, workers
from exporter.workqueue.causes.workflows import WorkflowRun
from exporter.workqueue.logs.model import Attempts, Workflow
from exporter.workqueue.logs.parsl import ENGINE as PARSL
from exporter.workqueue.model import (
    STALL_SECONDS,
    BatchJob,
    Factory,
    ManagerRun,
    Roster,
    RunTotals,
    WorkerJobs,
)

# `stalled`: tasks wait, none runs, and somebody must act. `waiting`: workers may yet come.
# `silent`: it has ended, or is outside `wait`. The last four are the ways to end.
State = Literal[
    "running", "waiting", "stalled", "idle", "silent", "finished", "failed", "aborted", "died"
]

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
    """`causes` has the worst first. A run that has ended keeps those that it had at its end."""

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
    totals: deque[RunTotals] = field(default_factory=lambda: deque(maxlen=_MOST_TOTALS))
    attempts: list[tuple[float, tuple[Attempts, ...]]] = field(default_factory=list)
    factories: Sequence[Factory] = ()  # a catalog forgets a dead one
    rule_jobs: dict[str, BatchJob] = field(default_factory=dict)  # and Slurm an ended job
    silent_since: float | None = None

    def note(self, totals: RunTotals) -> None:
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
        self,
        roster: Roster,
        shown: Roster,
        jobs: BatchJobs,
        now: float,
        straggler_after: float,
        limits: Thresholds = Thresholds(),  # noqa: B008 (it is frozen)
        stall_after: float = STALL_SECONDS,
    ) -> Diagnoses:
        """`shown` is what the filters and caps leave of `roster`; only its runs are diagnosed.

        Nothing is a straggler, or stuck, for less than `straggler_after` seconds.
        """
        by_id = {str(job.id): job for job in jobs.makeflow_named}
        with self._lock:
            self._forget(now)
            workflows = [
                self._workflow_run(each, by_id, now, straggler_after) for each in shown.workflows
            ]
            judged = [
                replace(m, straggler_after=straggler_after, stall_after=stall_after, limits=limits)
                for m in shown.managers
            ]
            runs = list(self._manager_runs(roster, judged, jobs.workers, now))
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
        self, roster: Roster, shown: Sequence[ManagerRun], batch: Sequence[BatchJob], now: float
    ) -> Iterator[ManagerRun]:
        factories: dict[tuple[str, str, str], list[Factory]] = defaultdict(list)
        for factory in roster.factories:
            # Anyone can write a factory's pattern into a catalog, so it is never run.
            for project in {factory.project, *factory.served_projects}:
                factories[factory.user, factory.engine, project].append(factory)
        jobs = _JobsByProject(batch, roster.managers)
        for run in shown:
            past = self._past((run.name, run.key), now)
            past.factories = factories.get((run.user, run.engine, run.project), past.factories)
            past.silent_since = None if run.reporting else past.silent_since or now
            if run.tasks:
                if not past.attempts or now >= past.attempts[-1][0] + _ATTEMPT_SPACING:
                    past.attempts.append((now, run.tasks.attempts))
                since = now - run.limits.task_failure_window
                past.attempts = [each for each in past.attempts if each[0] >= since]
            if not (run.tasks and run.tasks.is_whole) and (totals := run.totals):
                past.note(totals)
            yield replace(
                run,
                factories=past.factories,
                jobs=jobs.of(run),
                history=tuple(past.totals),
                earlier_attempts=past.attempts[0][1] if past.attempts else (),
                silent_seconds=max((past.silent_since or 0) - run.report_time, 0),
            )

    def _workflow_run(
        self, workflow: Workflow, jobs: Mapping[str, BatchJob], now: float, straggler_after: float
    ) -> WorkflowRun:
        past = self._past((workflow.name, workflow.user), now)
        if rules := workflow.rules:
            finished, total = rules["completed"], sum(rules.values())
            past.note(RunTotals(workflow.report_time, finished, total, on_workers=rules["running"]))
        past.rule_jobs = _rule_jobs(workflow, jobs, past.rule_jobs)
        now = workflow.report_time if workflow.last_progress_time is None else now
        own = list(past.rule_jobs.values())
        return WorkflowRun(workflow, now, own, tuple(past.totals), straggler_after)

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
    for job_id, submitted in ((rule.job_id, rule.time) for rule in workflow.running_rules):
        job = listed.get(job_id)
        if job and job.user == workflow.user:
            if abs((job.submit_time or 0) - submitted) < _SUBMIT_SLACK:
                own[job_id] = job
        elif (known := earlier.get(job_id)) and known.phase == "ended":
            own[job_id] = known
    return own


class _JobsByProject:
    """A job that declares no project may serve any manager of its user.

    A job that Parsl has started serves only the run whose log names it.
    """

    def __init__(self, jobs: Sequence[BatchJob], runs: Sequence[ManagerRun]) -> None:
        blocks = {key for run in runs for key in _blocks(run)}
        self._by_user: dict[str, list[BatchJob]] = defaultdict(list)
        self._blocks: dict[tuple[str, str], list[BatchJob]] = defaultdict(list)
        for job in jobs:
            key = job.user, str(job.id)
            (
                self._blocks[key] if job.is_block or key in blocks else self._by_user[job.user]
            ).append(job)
        self._declared = {(j.user, j.project) for own in self._by_user.values() for j in own}
        # Where a user has workers connected, a running job may well be one of those.
        self._served = {
            run.user
            for run in runs
            if run.user in self._by_user and run.reporting and run.figures.workers_connected
        }
        self._known: dict[tuple[str, str | None], WorkerJobs] = {}

    def of(self, run: ManagerRun) -> WorkerJobs:
        blocks = [job for key in _blocks(run) for job in self._blocks.get(key, ())]
        if blocks or run.engine == PARSL:
            return _by_phase(blocks)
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
        jobs = _by_phase(own)
        running = [j for j in jobs.running if (j.project and project) or user not in self._served]
        return jobs._replace(running=running)


def _blocks(run: ManagerRun) -> list[tuple[str, str]]:
    parsl = run.log.parsl if run.log else None
    return [(run.user, block.job_id) for block in parsl.blocks] if parsl else []


def _by_phase(jobs: Sequence[BatchJob]) -> WorkerJobs:
    """The ledger and the queue can both tell one ending, a few seconds apart."""
    ended = {(job.id, job.start_time): job for job in jobs if job.phase == "ended"}
    return WorkerJobs(
        waiting=[job for job in jobs if job.phase == "waiting"],
        running=[job for job in jobs if job.phase == "running"],
        ended=sorted(ended.values(), key=lambda job: job.end_time or 0),
    )


def _situations(run: ManagerRun) -> list[table.Situation]:
    situations: list[table.Situation] = ["always"]
    counts = run.counts
    is_quiet = run.has_ended or not run.reporting or (run.is_late and not run.log)
    if is_quiet and not (counts.unfinished or counts.waiting):
        return situations
    situations += ["undone", "active"] if is_quiet else ["active"]
    # The run that a log may repeat has the causes about workers already.
    if _has_queue(run) and not run.may_repeat:
        situations += ["tasks wait", "no workers"] if workers.are_missing(run) else ["tasks wait"]
    return situations


def _has_queue(run: ManagerRun) -> bool:
    return bool(run.counts.unfinished if run.engine == PARSL else run.figures.tasks_waiting)


def _state(run: ManagerRun, causes: Sequence[Cause]) -> State:
    codes = {each.code for each in causes}
    if "manager_died" in codes:
        return "died"
    if "work_undone" in codes:
        return "aborted"
    if codes & {"manager_silent", "outcome_unknown"} or not (run.reporting or run.has_ended):
        return "silent"
    if run.has_ended:
        return "failed" if run.counts.failed else "finished"
    urgent = [table.BY_CODE[each.code] for each in causes if each.severity != "info"]
    if _has_queue(run) and workers.are_missing(run):
        return "stalled" if any(kind.holds_up for kind in urgent) else "waiting"
    if _has_queue(run) and run.figures.tasks_running == 0:
        return "stalled" if any("no progress" in kind.quoted_in for kind in urgent) else "running"
    return "idle" if run.counts.unfinished == 0 else "running"


def _diagnose(run: ManagerRun, flow: WorkflowDiagnosis | None) -> Diagnosis:
    if run.parent is not None:  # a foreman's tasks are judged at its parent
        return Diagnosis(run, _state(run, ()), (), None)
    run = replace(run, runs_rules=True) if flow else run
    causes = table.causes_of(run, table.OF_MANAGERS, _situations(run))
    state = _state(run, causes)
    if flow:
        causes = [each for each in causes if not _is_told_by(flow, table.BY_CODE[each.code])]
    if state != "running" or any(table.BY_CODE[each.code].holds_up for each in causes):
        return Diagnosis(run, state, causes, None)
    return Diagnosis(run, state, causes, flow.seconds_to_finish if flow else finish.of_manager(run))


def _is_told_by(flow: WorkflowDiagnosis, kind: table.RunKind[ManagerRun]) -> bool:
    """Makeflow tries a failed task again, so only its rules tell what has failed for good."""
    if kind.when == "undone":
        return bool(flow.workflow.outcome or flow.workflow.has_died)
    is_failure = "failures" in kind.quoted_in and not kind.holds_up
    return is_failure and not flow.workflow.rules.get("failed")


def _diagnose_workflow(run: WorkflowRun) -> WorkflowDiagnosis:
    workflow = run.workflow
    is_active = workflow.reporting and workflow.rules and not workflow.outcome
    causes = table.causes_of(
        run, table.OF_WORKFLOWS, ["always", "active"] if is_active else ["always"]
    )
    seconds = finish.of_workflow(run) if is_active and not causes else None
    return WorkflowDiagnosis(workflow, causes, seconds)
