"""The signs that a Makeflow does not get on."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from exporter.core import words
from exporter.workqueue.causes import Sign
from exporter.workqueue.causes.tasks import TIMES_USUAL
from exporter.workqueue.logs.model import Workflow
from exporter.workqueue.model import BatchJob, Totals

FEWEST_RUN_TIMES = 3
NOTICE_SECONDS = 30  # Makeflow looks for its jobs' results every few seconds


class WorkflowRun(NamedTuple):
    """A workflow with its past and its batch jobs. Its figures hold up to `now`."""

    workflow: Workflow
    now: float
    jobs: Sequence[BatchJob]  # of the rules that it takes to be running
    history: Sequence[Totals]
    straggler_after: float

    @property
    def is_logged(self) -> bool:
        return self.workflow.last_progress_time is not None


def rules_failed(run: WorkflowRun) -> Iterator[Sign]:
    if failed := run.workflow.rules.get("failed"):
        yield Sign(f"{words.count(failed, 'rule')} failed. {_progress(run)}.")


def job_ended(run: WorkflowRun) -> Iterator[Sign]:
    for job in run.jobs:
        if job.phase == "ended" and job.end_time and run.now - job.end_time > NOTICE_SECONDS:
            yield Sign(
                f"Job {job.id} ended in the state {job.state} "
                f"{words.duration(run.now - job.end_time)} ago, and Makeflow has not "
                f"noticed. {_progress(run)}."
            )
            return


def job_pending(run: WorkflowRun) -> Iterator[Sign]:
    """A limit on the user's jobs holds some back while the others run, so all must wait."""
    if run.jobs and all(job.phase == "waiting" and not job.waits_its_turn for job in run.jobs):
        yield Sign(
            f"Job {run.jobs[0].id} is pending with the reason {run.jobs[0].reason}, and no other "
            f"job of the workflow runs. {_progress(run)}."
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
        yield Sign(
            f"{_progress(run)}, and none has started or ended for "
            f"{words.duration(run.now - since)}. Earlier rules took up to about "
            f"{words.duration(max(usual, 1))}."
        )


def _progress(run: WorkflowRun) -> str:
    rules = run.workflow.rules
    return f"{rules['completed']:,} of {words.count(sum(rules.values()), 'rule')} are complete"
