"""Every cause of a run. Series, reports, alerts and the manual's tables all come from here.

A new cause is one entry, and one function that yields its signs.
"""

import itertools
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, Literal, TypeVar

from exporter.core.causes import Cause, Kind, worst_first
from exporter.workqueue.causes import (
    MOST_SUBJECTS,
    Sign,
    progress,
    speed,
    tasks,
    workers,
    workflows,
)
from exporter.workqueue.causes.workflows import WorkflowRun
from exporter.workqueue.model import ManagerRun

R = TypeVar("R")

# "undone": it is over or silent, and has unfinished tasks. Such a run keeps the three situations
# after that, as they were at its end. Each of those implies the ones before it.
Situation = Literal["always", "undone", "active", "tasks wait", "no workers"]
Symptom = Literal["no workers", "no progress", "failures"]


@dataclass(frozen=True, kw_only=True)
class RunKind(Kind, Generic[R]):
    find: Callable[[R], Iterable[Sign]]
    when: Situation  # in which `find` is asked
    manual: str  # the evidence that it needs, in Markdown
    unless: tuple[str, ...] = ()  # earlier entries that say the same, and more
    quoted_in: tuple[Symptom, ...] = ()  # the alerts on these symptoms name it
    holds_up: bool = True  # with it, the run's pace does not tell when it will finish
    # When a query alone finds it too, so that a manager at /probe has it there.
    at_probe: Literal["always", "without log", "never"] = "never"


# The batch system and the catalog know more about missing workers than the manager does.
_BETTER_KNOWN = (
    *("workers_timed_out", "workers_preempted", "workers_cancelled", "worker_jobs_failed"),
    *("worker_jobs_not_connecting", "worker_jobs_pending", "factory_silent"),
)

OF_MANAGERS: tuple[RunKind[ManagerRun], ...] = (
    RunKind(
        "manager_died",
        find=progress.died,
        when="undone",
        meaning="The manager died before its tasks were finished.",
        next_step="Read the end of the application's output, and start it again where a logout or "
        "a limit cannot end it.",
        manual="Its process has gone, and its log does not say that it ended. With a query: it no "
        "longer listens, and cannot have finished since its last answer.",
    ),
    RunKind(
        "library_failing",
        find=tasks.library_failing,
        when="always",
        meaning="A library keeps exiting, so its functions cannot run.",
        next_step="Set the tuning option watch-library-logfiles to 1, and read the log of the "
        "library.",
        manual="Three library instances, and a quarter of all, exited by themselves. Without a"
        " log: 10 attempts, and 80% of all, failed without ending a task; or three did, and"
        " they are most of all, or no task runs.",
        quoted_in=("no progress", "failures"),
        at_probe="without log",
    ),
    RunKind(
        "task_handed_back",
        find=progress.handed_back,
        when="active",
        meaning="Workers keep handing a task back without running it.",
        next_step="Check that its input files exist and fit on the worker's disk. A worker that "
        "is started with -d all tells why.",
        manual="Workers that stayed have handed one task back 5 times, over the stall time.",
        unless=("library_failing",),
        quoted_in=("no progress",),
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
        at_probe="without log",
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
        at_probe="without log",
    ),
    RunKind(
        "no_worker_fits",
        find=progress.none_fits,
        when="tasks wait",
        meaning="No worker is large enough for a category.",
        next_step="Start larger workers, or lower what the tasks or their category ask for.",
        manual="For the stall time, tasks have asked for more than any worker has, or no worker "
        "has got their library. Or the manager reports that no worker fits a category.",
        quoted_in=("no progress",),
        at_probe="without log",
    ),
    RunKind(
        "manager_silent",
        find=progress.silent,
        when="undone",
        meaning="The manager has died, or the application has stopped calling wait.",
        next_step="Look on its host whether the application still runs.",
        manual="A catalog has had no report for 110 s, and the last one was not that of an end. "
        "Or TaskVine has workers, and has written nothing for 5 minutes.",
        unless=("manager_died",),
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
        "workers_timed_out",
        find=workers.unless_replaced(workers.timed_out),
        when="no workers",
        meaning="Its worker jobs reached their time limit.",
        next_step="Submit new workers, or let a factory replace them.",
        manual="Most of the last worker jobs reached their time limit.",
        quoted_in=("no workers",),
    ),
    RunKind(
        "workers_preempted",
        find=workers.unless_replaced(workers.preempted),
        when="no workers",
        meaning="Its worker jobs were preempted.",
        next_step="Submit them with --requeue, or to a partition without preemption.",
        manual="Most of the last worker jobs were preempted.",
        quoted_in=("no workers",),
    ),
    RunKind(
        "workers_cancelled",
        find=workers.unless_replaced(workers.cancelled),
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
        manual="A worker job has run for the stall time, or until its limit, without connecting.",
        quoted_in=("no workers",),
    ),
    RunKind(
        "worker_jobs_queued",
        find=workers.jobs_queued,
        when="no workers",
        meaning="Its worker jobs wait their turn in Slurm.",
        next_step="Wait, or submit smaller or shorter worker jobs.",
        manual="Worker jobs wait in Slurm's queue, and the run is older than the stall time.",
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
        "workers_idled_out",
        find=workers.unless_replaced(workers.idled_out),
        when="no workers",
        meaning="Its workers left because they got no task.",
        next_step="Submit new workers with a longer --timeout, and check that the tasks fit them.",
        manual="Most workers left because they got no tasks.",
        unless=_BETTER_KNOWN,
        quoted_in=("no workers",),
        at_probe="always",
    ),
    RunKind(
        "workers_lost",
        find=workers.unless_replaced(workers.lost),
        when="no workers",
        meaning="Its workers broke off their connections, as they do when a batch system ends "
        "them.",
        next_step="Look up how the worker jobs ended, and submit new ones.",
        manual="The connections of most workers broke, and nothing more is known.",
        unless=(*_BETTER_KNOWN, "tasks_outlast_workers"),
        quoted_in=("no workers",),
        at_probe="always",
    ),
    RunKind(
        "workers_left",
        find=workers.unless_replaced(workers.left),
        when="no workers",
        meaning="Its workers have left.",
        next_step="Submit new workers.",
        manual="The workers left in some other way, or a short record does not say how.",
        unless=_BETTER_KNOWN,
        quoted_in=("no workers",),
        at_probe="always",
    ),
    RunKind(
        "no_worker_yet",
        find=workers.none_yet,
        when="no workers",
        meaning="No worker has ever connected.",
        next_step="Submit workers, or check their project name, port and password.",
        manual="Tasks have waited for the stall time, no worker has connected, and none is known "
        "to be on its way.",
        unless=(*_BETTER_KNOWN, "worker_jobs_queued"),
        quoted_in=("no workers",),
        at_probe="always",
    ),
    RunKind(
        "no_progress",
        find=progress.no_progress,
        when="tasks wait",
        meaning="Tasks wait and workers are idle, but nothing moves.",
        next_step="Check that the application calls wait, and that a worker has the GPUs, "
        "features and libraries that the tasks ask for.",
        manual="For the stall time, tasks have waited and every worker has been idle. Or a worker "
        "has had room for one, and nothing has moved for 10 times the longest recent task; "
        "TaskVine must also have written nothing for 5 minutes. From one record of a catalog, "
        "after other tasks have run, it is only `info`.",
        unless=("manager_died", "library_failing", "task_handed_back", "no_worker_fits"),
        quoted_in=("no progress",),
        at_probe="without log",
    ),
    RunKind(
        "apps_failed",
        find=tasks.apps_failed,
        when="always",
        meaning="Apps of Parsl have raised exceptions.",
        next_step="Read the traceback of one of them in parsl.log.",
        manual="The future of an app holds an exception.",
        holds_up=False,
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
        meaning="Tasks exit with a code other than 0, which the manager counts as success.",
        next_step="Read the output of one of them.",
        manual="Tasks of a category have failed, most with an exit code other than 0.",
        quoted_in=("failures",),
        holds_up=False,
    ),
    RunKind(
        "tasks_failing",
        find=tasks.other_failures,
        when="always",
        meaning="Tasks end without success.",
        next_step="Check their input and output files, and read the output of one of them.",
        manual="Tasks have failed with another result, such as a missing output, or were killed "
        "with their workers. Without a log: the manager counts a failed task.",
        quoted_in=("failures",),
        at_probe="without log",
        holds_up=False,
        unless=("library_failing",),
    ),
    RunKind(
        "limit_exceeded",
        find=tasks.limit_exceeded,
        when="always",
        meaning="Tasks are stopped at a resource limit.",
        next_step="Raise that limit for the category.",
        manual="Tasks of a category have failed, most of them at a resource limit.",
        quoted_in=("failures",),
        holds_up=False,
    ),
    RunKind(
        "work_undone",
        find=progress.undone,
        when="undone",
        meaning="The run has ended, and has left tasks unfinished.",
        next_step="Read the end of the application's output, and run the remaining tasks again.",
        manual="Its log or its last report says that it ended. Cancelled tasks do not count.",
        unless=("manager_died",),
    ),
    RunKind(
        "outcome_unknown",
        find=progress.outcome_unknown,
        when="undone",
        meaning="The manager has gone, and may or may not have finished its tasks.",
        next_step="Give its log to --workqueue.log, which tells how it ended.",
        manual="It no longer answers queries, and could have finished since its last answer.",
        severity="info",
        unless=("manager_died", "manager_silent", "work_undone"),
    ),
    RunKind(
        "transfer_bound",
        find=speed.transfer_bound,
        when="always",
        meaning="The transfer of files limits the run.",
        next_step="Let workers cache the files that tasks share, or read large files from a "
        "shared file system. More workers do not help.",
        manual="The manager has spent half of its time on sending and fetching files.",
        severity="info",
        holds_up=False,
        at_probe="without log",
    ),
    RunKind(
        "application_bound",
        find=speed.application_bound,
        when="always",
        meaning="The application itself limits the run.",
        next_step="Call wait more often, and move the work between the calls into tasks. More "
        "workers do not help.",
        manual="The application has spent half of the time outside `wait`, and tasks have used "
        "under 80% of the workers' time.",
        severity="info",
        holds_up=False,
        at_probe="without log",
    ),
    RunKind(
        "workers_underused",
        find=speed.workers_underused,
        when="always",
        meaning="Tasks hold many more cores than they ask for, while others wait.",
        next_step="Declare the cores, memory and disk of each task, and start workers that "
        "several tasks fill.",
        manual="Tasks wait, and each holds 4 times the cores that it asks for. One that declares "
        "none counts as asking for one.",
        severity="info",
        holds_up=False,
        at_probe="without log",
    ),
)

OF_WORKFLOWS: tuple[RunKind[WorkflowRun], ...] = (
    RunKind(
        "workflow_died",
        find=workflows.died,
        when="always",
        meaning="Makeflow died before its rules were complete.",
        next_step="Run it again where a logout or a limit cannot end it. It continues where it "
        "stopped.",
        manual="Its process has gone, or a catalog has had no report for 5 minutes.",
    ),
    RunKind(
        "rules_failed",
        find=workflows.rules_failed,
        when="always",
        meaning="Rules have failed, so the workflow cannot complete.",
        next_step="Read the output of Makeflow, fix those rules, and run it again.",
        manual="A rule has failed.",
    ),
    RunKind(
        "workflow_aborted",
        find=workflows.aborted,
        when="always",
        meaning="Makeflow was stopped before its rules were complete.",
        next_step="Read the end of its output, and run it again. It continues where it stopped.",
        manual="It was aborted, or gave up without a failed rule.",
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

_ALL: tuple[RunKind[Any], ...] = (*OF_MANAGERS, *OF_WORKFLOWS)
BY_CODE = {kind.code: kind for kind in _ALL}


def causes_of(
    run: R, kinds: Sequence[RunKind[R]], situations: Collection[Situation]
) -> list[Cause]:
    """The worst first, and otherwise in the order of the table."""
    found: list[Cause] = []
    for kind in kinds:
        if kind.when in situations and not any(each.code in kind.unless for each in found):
            signs = itertools.islice(kind.find(run), MOST_SUBJECTS)
            found += [_cause(kind, sign) for sign in signs]
    return worst_first(found)


def _cause(kind: Kind, sign: Sign) -> Cause:
    cause = kind.because(sign.evidence, sign.subject, next_step=sign.next_step)
    return replace(cause, severity="info") if sign.is_passing else cause


def explaining(symptom: Symptom, kinds: Sequence[RunKind[R]]) -> list[RunKind[R]]:
    return [kind for kind in kinds if symptom in kind.quoted_in]
