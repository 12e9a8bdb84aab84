"""Every cause of a run. Series, reports, alerts and the manual's tables all come from here.

A new cause is one entry, and one function that yields its signs.
"""

import itertools
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

from exporter.core.causes import Cause, Kind, worst_first
from exporter.workqueue.causes import MOST_SUBJECTS, Sign, tasks, workers, workflows
from exporter.workqueue.causes.workflows import WorkflowRun
from exporter.workqueue.model import ManagerRun

R = TypeVar("R")

# Each implies those before it. "always" includes runs that are over.
Situation = Literal["always", "active", "tasks wait", "no workers"]
Symptom = Literal["no workers", "no progress", "failures"]


@dataclass(frozen=True, kw_only=True)
class RunKind(Kind, Generic[R]):
    find: Callable[[R], Iterable[Sign]]
    when: Situation  # in which `find` is asked
    manual: str  # the evidence that it needs, in Markdown
    unless: tuple[str, ...] = ()  # earlier entries that say the same, and more
    quoted_in: tuple[Symptom, ...] = ()  # the alerts on these symptoms name it


# The batch system and the catalog know more about missing workers than the manager does.
_BETTER_KNOWN = (
    *("workers_timed_out", "workers_preempted", "workers_cancelled", "worker_jobs_failed"),
    *("worker_jobs_not_connecting", "worker_jobs_pending", "factory_silent"),
)

OF_MANAGERS: tuple[RunKind[ManagerRun], ...] = (
    RunKind(
        "library_failing",
        find=tasks.library_failing,
        when="always",
        meaning="A library keeps exiting, so its functions cannot run.",
        next_step="Set the tuning option watch-library-logfiles to 1, and read the log of the "
        "library.",
        manual="Three library instances, and a quarter of all, exited by themselves. Without a"
        " log: 10 attempts, and 80% of all, failed without ending a task.",
        quoted_in=("no progress", "failures"),
    ),
    RunKind(
        "bad_host",
        find=tasks.bad_host,
        when="always",
        meaning="Tasks fail on one host, and succeed elsewhere.",
        next_step="Block the host in the manager, or exclude it from the worker jobs. Then rerun "
        "those tasks.",
        manual="80% of the attempts on one host fail, or all on one worker, in categories that"
        " succeed elsewhere.",
        quoted_in=("failures",),
    ),
    RunKind(
        "nonzero_exits",
        find=tasks.nonzero_exits,
        when="always",
        meaning="Many tasks exit with a code other than 0, which the manager counts as success.",
        next_step="Read the output of one of them.",
        manual="A quarter of a category's attempts fail, most with an exit code other than 0.",
        quoted_in=("failures",),
    ),
    RunKind(
        "tasks_failing",
        find=tasks.other_failures,
        when="always",
        meaning="Many tasks end without success.",
        next_step="Check their input and output files, and read the output of one of them.",
        manual="A quarter of a category's attempts fail, most with another result, such as a "
        "missing output.",
        quoted_in=("failures",),
    ),
    RunKind(
        "limit_exceeded",
        find=tasks.limit_exceeded,
        when="always",
        meaning="Many attempts are stopped at a resource limit.",
        next_step="Raise that limit for the category.",
        manual="A quarter of a category's attempts fail, most of them at a resource limit.",
        quoted_in=("failures",),
    ),
    RunKind(
        "tasks_outlast_workers",
        find=tasks.outlasting,
        when="active",
        meaning="Workers keep ending before their tasks do, so the same work is done again.",
        next_step="Give the worker jobs a longer time limit, or split the tasks.",
        manual="Twice, workers ended before a category's task did, and no task of that "
        "category has ever run longer. Without a log: twice, all tasks on workers were "
        "lost, and fewer than half as many finished.",
        quoted_in=("no workers", "no progress"),
    ),
    RunKind(
        "straggler",
        find=tasks.stragglers,
        when="active",
        meaning="A task has run far longer than the others.",
        next_step="Look at it on its host. If it hangs, end its worker, and give tasks a time "
        "limit.",
        manual="A task has run far longer than its category's others: see [below](#stragglers).",
        quoted_in=("no progress",),
    ),
    RunKind(
        "workers_timed_out",
        find=workers.timed_out,
        when="no workers",
        meaning="Its worker jobs reached their time limit.",
        next_step="Submit new workers, or let a factory replace them.",
        manual="Most of the last worker jobs reached their time limit.",
        quoted_in=("no workers",),
    ),
    RunKind(
        "workers_preempted",
        find=workers.preempted,
        when="no workers",
        meaning="Its worker jobs were preempted.",
        next_step="Submit them with --requeue, or to a partition without preemption.",
        manual="Most of the last worker jobs were preempted.",
        quoted_in=("no workers",),
    ),
    RunKind(
        "workers_cancelled",
        find=workers.cancelled,
        when="no workers",
        meaning="Its worker jobs were cancelled.",
        next_step="Submit new workers. sacct shows who cancelled the old ones.",
        manual="Most of the last worker jobs were cancelled.",
        quoted_in=("no workers",),
    ),
    RunKind(
        "worker_jobs_failed",
        find=workers.jobs_failed,
        when="no workers",
        meaning="Its worker jobs failed.",
        next_step="Read the output of one of them before you submit more.",
        manual="Most of the last worker jobs failed, ran out of memory or lost their node.",
        quoted_in=("no workers",),
    ),
    RunKind(
        "worker_jobs_not_connecting",
        find=workers.not_connecting,
        when="no workers",
        meaning="Worker jobs run, but do not connect.",
        next_step="Check their project name, port and password, and any firewall on the way.",
        manual="A worker job has run for 2 minutes, or until its limit, without connecting.",
        quoted_in=("no workers",),
    ),
    RunKind(
        "worker_jobs_pending",
        find=workers.jobs_held,
        when="no workers",
        meaning="Its worker jobs cannot start: they are held, or pass a limit.",
        next_step="Look up their reason with squeue, then release them or change their request.",
        manual="Waiting [helps none](job-causes.md#why-it-waits) of the pending worker jobs.",
        quoted_in=("no workers",),
    ),
    RunKind(
        "worker_jobs_queued",
        find=workers.jobs_queued,
        when="no workers",
        meaning="Its worker jobs wait their turn in Slurm.",
        next_step="Wait, or submit smaller or shorter worker jobs.",
        manual="Worker jobs wait in Slurm's queue, and the run is over 5 minutes old.",
        severity="info",
        quoted_in=("no workers",),
    ),
    RunKind(
        "factory_silent",
        find=workers.factory_silent,
        when="tasks wait",
        meaning="Its factory has stopped reporting, so no worker is replaced.",
        next_step="Start the factory again, where a logout cannot end it.",
        manual="Its factory has not reported for 5 minutes. This also holds while workers are "
        "left.",
        quoted_in=("no workers",),
    ),
    RunKind(
        "no_worker_fits",
        find=workers.none_fits,
        when="tasks wait",
        meaning="No worker is large enough for a category.",
        next_step="Start larger workers, or lower the limits of the category.",
        manual="No connected worker fits the limits of a category with waiting tasks.",
        quoted_in=("no progress",),
    ),
    RunKind(
        "workers_idled_out",
        find=workers.idled_out,
        when="no workers",
        meaning="Its workers left because they got no task.",
        next_step="Submit new workers with a longer --timeout, and check that the tasks fit them.",
        manual="Most workers left because they got no tasks.",
        unless=_BETTER_KNOWN,
        quoted_in=("no workers",),
    ),
    RunKind(
        "workers_lost",
        find=workers.lost,
        when="no workers",
        meaning="Its workers broke off their connections, as they do when a batch system ends "
        "them.",
        next_step="Look up how the worker jobs ended, and submit new ones.",
        manual="The connections of most workers broke, and nothing more is known.",
        unless=(*_BETTER_KNOWN, "tasks_outlast_workers"),
        quoted_in=("no workers",),
    ),
    RunKind(
        "workers_left",
        find=workers.left,
        when="no workers",
        meaning="Its workers have left.",
        next_step="Submit new workers.",
        manual="The workers left in some other way, or a short record does not say how.",
        unless=_BETTER_KNOWN,
        quoted_in=("no workers",),
    ),
    RunKind(
        "no_worker_yet",
        find=workers.none_yet,
        when="no workers",
        meaning="No worker has ever connected.",
        next_step="Submit workers, or check their project name, port and password.",
        manual="No worker has connected in 5 minutes.",
        unless=(*_BETTER_KNOWN, "worker_jobs_queued"),
        quoted_in=("no workers",),
    ),
)

OF_WORKFLOWS: tuple[RunKind[WorkflowRun], ...] = (
    RunKind(
        "rules_failed",
        find=workflows.rules_failed,
        when="always",
        meaning="Rules have failed, so the workflow cannot complete.",
        next_step="Read the output of Makeflow, fix those rules, and run it again.",
        manual="A rule has failed.",
    ),
    RunKind(
        "rule_job_ended",
        find=workflows.job_ended,
        when="active",
        meaning="The Slurm job of a rule has ended, but Makeflow still waits for it.",
        next_step="Restart Makeflow, which then runs the rule again.",
        manual="The Slurm job of a running rule ended 30 s ago or more. It needs the log.",
        quoted_in=("no progress",),
    ),
    RunKind(
        "rule_job_pending",
        find=workflows.job_pending,
        when="active",
        meaning="The Slurm job of a rule cannot start: it is held, or passes a limit.",
        next_step="Look up its reason with squeue, then release it or change its request.",
        manual="Waiting helps none of the jobs of the running rules. It needs the log.",
        quoted_in=("no progress",),
    ),
    RunKind(
        "workflow_stuck",
        find=workflows.stuck,
        when="active",
        meaning="No rule has started or ended for far longer than its rules take.",
        next_step="Look at the rules that still run. Makeflow continues where it stopped if you "
        "restart it.",
        manual="No rule has started or ended for `--workqueue.straggler-after`, and for 10 "
        "times the longest recent rule. No rule's job is known to be pending.",
        quoted_in=("no progress",),
    ),
)

_ALL: tuple[Kind, ...] = (*OF_MANAGERS, *OF_WORKFLOWS)
BY_CODE = {kind.code: kind for kind in _ALL}


def causes_of(
    run: R, kinds: Sequence[RunKind[R]], situations: Collection[Situation]
) -> list[Cause]:
    """The worst first, and otherwise in the order of the table."""
    found: list[Cause] = []
    for kind in kinds:
        if kind.when in situations and not any(each.code in kind.unless for each in found):
            signs = itertools.islice(kind.find(run), MOST_SUBJECTS)
            found += [kind.because(*sign) for sign in signs]
    return worst_first(found)


def explaining(symptom: Symptom, kinds: Sequence[RunKind[R]]) -> list[RunKind[R]]:
    return [kind for kind in kinds if symptom in kind.quoted_in]
