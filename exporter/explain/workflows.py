"""Why a Makeflow does not get on, and when it will finish."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from exporter.explain import finish, words
from exporter.explain import run_causes as kinds
from exporter.explain.cause import Cause
from exporter.explain.long_tasks import TIMES_LONGEST, TIMES_USUAL
from exporter.explain.run_evidence import Mark, waits_its_turn
from exporter.explain.run_history import Past
from exporter.slurm.model import ENDED_STATES, WAITING_STATES, Job
from exporter.workqueue.logs.model import Workflow

NOTICE_SECONDS = 30  # Makeflow looks for its jobs' results every few seconds

_SUBMIT_SLACK = 60


@dataclass(frozen=True, slots=True)
class WorkflowReport:
    workflow: Workflow
    causes: Sequence[Cause]
    seconds_to_finish: float | None


def explain(
    workflow: Workflow, past: Past, jobs: Mapping[str, Job], now: float, patience: float
) -> WorkflowReport:
    """`jobs` has, by id, those in Slurm that are named as Makeflow names its own."""
    causes = list(_failed_rules(workflow))
    if not workflow.reporting or workflow.outcome or not workflow.rules:
        return WorkflowReport(workflow, causes, None)
    is_logged = workflow.last_progress_time is not None
    now = now if is_logged else workflow.report_time
    own = _own_jobs(workflow, past, jobs)
    causes += _held_up_jobs(workflow, own, now)
    # A rule counts as running from its submission, and may only be waiting in the queue.
    if not any(job.state in WAITING_STATES for job in own):
        causes += _stuck(workflow, past.marks, now, patience)
    if causes or _has_an_old_rule(workflow, now):
        return WorkflowReport(workflow, causes, None)
    remaining = workflow.rules["waiting"] + workflow.rules["running"]
    steps: finish.Steps = workflow.progress if is_logged else list(past.marks)
    seconds = finish.at_steady_pace(steps, remaining, now) if workflow.rules["waiting"] else None
    return WorkflowReport(workflow, causes, seconds)


def _progress(workflow: Workflow) -> str:
    rules = workflow.rules
    return f"{rules['completed']:,} of {words.count(sum(rules.values()), 'rule')} are complete"


def _failed_rules(workflow: Workflow) -> Iterator[Cause]:
    if failed := workflow.rules.get("failed"):
        yield kinds.RULES_FAILED.because(
            f"{words.count(failed, 'rule')} failed. {_progress(workflow)}."
        )


def _own_jobs(workflow: Workflow, past: Past, jobs: Mapping[str, Job]) -> list[Job]:
    """A log does not name its batch system, so the owner and the time of submission must fit."""
    own = {}
    for job_id, submitted in workflow.running_jobs:
        job = jobs.get(job_id)
        if job and job.user == workflow.user:
            if abs((job.submit_time or 0) - submitted) < _SUBMIT_SLACK:
                own[job_id] = job
        elif (known := past.rule_jobs.get(job_id)) and known.state in ENDED_STATES:
            own[job_id] = known
    past.rule_jobs = own
    return list(own.values())


def _held_up_jobs(workflow: Workflow, jobs: Sequence[Job], now: float) -> Iterator[Cause]:
    ended = [
        job
        for job in jobs
        if job.state in ENDED_STATES and now - (job.end_time or now) > NOTICE_SECONDS
    ]
    if ended:
        yield kinds.RULE_JOB_ENDED.because(
            f"Job {ended[0].id} ended in the state {ended[0].state} "
            f"{words.duration(now - (ended[0].end_time or now))} ago, and Makeflow has not "
            f"noticed. {_progress(workflow)}."
        )
    # A limit on the user's jobs holds some back for as long as the others run.
    if jobs and all(job.state in WAITING_STATES and not waits_its_turn(job) for job in jobs):
        yield kinds.RULE_JOB_PENDING.because(
            f"Job {jobs[0].id} is pending with the reason {jobs[0].reason}, and no other job of "
            f"the workflow runs. {_progress(workflow)}."
        )


def _stuck(
    workflow: Workflow, marks: Sequence[Mark], now: float, patience: float
) -> Iterator[Cause]:
    completed = workflow.rules["completed"]
    if workflow.last_progress_time is not None:
        since, times = workflow.last_progress_time, workflow.recent_run_seconds
        usual = max(times) if len(times) >= finish.FEWEST_RUN_TIMES else None
    else:
        # A record has no run times. At most as many rules ran side by side as were ever seen to.
        since, places = marks[-1].time, max(1, *(each.on_workers for each in marks))
        elapsed = since - workflow.start_time
        is_enough = completed >= finish.FEWEST_RUN_TIMES
        usual = elapsed * min(places / completed, 1) if is_enough else None
    if usual is not None and now - since > max(patience, TIMES_USUAL * usual):
        yield kinds.WORKFLOW_STUCK.because(
            f"{_progress(workflow)}, and none has started or ended for "
            f"{words.duration(now - since)}. Earlier rules took up to about "
            f"{words.duration(max(usual, 1))}."
        )


def _has_an_old_rule(workflow: Workflow, now: float) -> bool:
    oldest = min((submitted for _, submitted in workflow.running_jobs), default=now)
    return now - oldest > TIMES_LONGEST * max(workflow.recent_run_seconds, default=0) + 1
