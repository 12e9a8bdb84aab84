"""The signs that a Makeflow does not get on."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from exporter.core import words
from exporter.workqueue.causes import Sign
from exporter.workqueue.causes.tasks import TIMES_USUAL
from exporter.workqueue.logs.model import Rule, Workflow
from exporter.workqueue.model import BatchJob, RunTotals

FEWEST_RUN_TIMES = 3
NOTICE_SECONDS = 30  # Makeflow looks for its jobs' results every few seconds
_RETRY_SECONDS = 2  # a rule that will be tried again counts as failed for a moment


class WorkflowRun(NamedTuple):
    """A workflow with its past and its batch jobs. Its figures hold up to `now`."""

    workflow: Workflow
    now: float
    jobs: Sequence[BatchJob]  # of the rules that it takes to be running
    history: Sequence[RunTotals]
    straggler_after: float

    @property
    def is_logged(self) -> bool:
        return self.workflow.last_progress_time is not None


def rules_failed(run: WorkflowRun) -> Iterator[Sign]:
    workflow = run.workflow
    failed, named = workflow.rules.get("failed"), workflow.failed_rules
    if (
        failed == len(named) == 1
        and workflow.reporting
        and run.now - named[0].time < _RETRY_SECONDS
    ):
        return
    if failed:
        which = f": {words.some(list(map(_named, named)))}" if named else ""
        yield Sign(f"{words.count(failed, 'rule')} failed{which}. {_progress(run)}.")


def died(run: WorkflowRun) -> Iterator[Sign]:
    workflow = run.workflow
    is_explained = workflow.outcome or workflow.manager
    if workflow.has_died:
        yield Sign(f"The process of Makeflow has gone. {_progress(run)}.")
    # A catalog's last record of a workflow that has failed looks like any other.
    elif not (workflow.reporting or is_explained or workflow.rules.get("failed")):
        since = words.moment(workflow.report_time)
        yield Sign(f"Makeflow has not reported since {since}. {_progress(run)}.")


def aborted(run: WorkflowRun) -> Iterator[Sign]:
    workflow = run.workflow
    if workflow.outcome == "aborted":
        yield Sign(f"Makeflow was aborted. {_progress(run)}.")
    elif workflow.outcome == "failed" and not workflow.rules.get("failed"):
        yield Sign(f"Makeflow gave up, although no rule has failed. {_progress(run)}.")


def job_ended(run: WorkflowRun) -> Iterator[Sign]:
    for job in run.jobs:
        if job.phase == "ended" and job.end_time and run.now - job.end_time > NOTICE_SECONDS:
            yield Sign(
                f"{_job(run, job)} ended in the state {job.state} "
                f"{words.duration(run.now - job.end_time)} ago, and Makeflow has not "
                f"noticed. {_progress(run)}."
            )
            return


def job_pending(run: WorkflowRun) -> Iterator[Sign]:
    """A limit on the user's jobs holds some back while the others run, so all must wait."""
    if run.jobs and all(job.phase == "waiting" and not job.waits_its_turn for job in run.jobs):
        yield Sign(
            f"{_job(run, run.jobs[0])} is pending with the reason {run.jobs[0].reason}, and no "
            f"other job of the workflow runs. {run.jobs[0].obstacle} {_progress(run)}.",
            next_step=run.jobs[0].next_step,
        )


def stuck(run: WorkflowRun) -> Iterator[Sign]:
    # A rule counts as running from its submission, and may only be waiting in the queue.
    if any(job.phase == "waiting" for job in run.jobs):
        return
    workflow = run.workflow
    if workflow.last_progress_time is not None:
        since, times = workflow.last_progress_time, workflow.recent_run_seconds
        usual = max(times) if len(times) >= FEWEST_RUN_TIMES else None
    else:
        # A record has no run times. At most as many rules ran side by side as were ever seen to.
        since, places = run.history[-1].time, max(1, *(each.on_workers for each in run.history))
        elapsed, completed = since - workflow.start_time, workflow.rules["completed"]
        usual = elapsed * min(places / completed, 1) if completed >= FEWEST_RUN_TIMES else None
    if usual is not None and run.now - since > max(run.straggler_after, TIMES_USUAL * usual):
        running = words.some(list(map(_named, workflow.running_rules)))
        yield Sign(
            f"{_progress(run)}, and none has started or ended for "
            f"{words.duration(run.now - since)}. Earlier rules took up to about "
            f"{words.duration(max(usual, 1))}." + (f" It waits for {running}." if running else "")
        )


def _named(rule: Rule) -> str:
    return f"rule {rule.number} (job {rule.job_id})"


def _job(run: WorkflowRun, job: BatchJob) -> str:
    rule = next(each for each in run.workflow.running_rules if each.job_id == str(job.id))
    return f"Job {job.id}, of rule {rule.number},"


def _progress(run: WorkflowRun) -> str:
    if not (rules := run.workflow.rules):
        return "No rule has started"
    return f"{rules['completed']:,} of {words.count(sum(rules.values()), 'rule')} are complete"
