"""Alerts about one user's Work Queue or TaskVine manager, and its Slurm jobs.

A probed manager and its Slurm job come from different targets, so they are joined on `manager`.
"""

from exporter.core.thresholds import Thresholds
from exporter.rules import links
from exporter.rules.alerts import workqueue_causes
from exporter.rules.alerts.workqueue_causes import MANAGER, UNFIT_CATEGORY, quoted
from exporter.rules.model import WHOLE, Alert, Severity
from exporter.rules.promql import (
    ENDED_BADLY,
    SAME_JOB,
    TASK_PACE,
    duration,
    gained_lately,
    nested,
    once,
)

_LABELS = "manager project user"
_SAME = "on (cluster, instance, manager)"

# A catalog lists a silent manager for 30 minutes. One that is queried directly goes at once.
_LISTED = "30m"
_JOB_REMEMBERED = "40m"
_BAD_ENDING = f"last_over_time(slurm_job_state{{{ENDED_BADLY}}}[{_JOB_REMEMBERED}])"

# Where TaskVine's libraries blur the count of unfinished tasks, the waiting ones stand in.
_LAST_UNFINISHED = f"""
    last_over_time(workqueue_tasks_unfinished[{_LISTED}])
    or last_over_time(workqueue_tasks_waiting[{_LISTED}])
"""
_SILENT = f"""
    {once(_LAST_UNFINISHED, _LABELS)} > 0
    and on (manager, project, user) (
      workqueue_manager_reporting == 0 or workqueue_manager_state{{state!="answering"}}
    )
    unless on (manager) workqueue_manager_reporting == 1
"""
# The value is an instant, by which an earlier manager's job on the same port is told apart.
_ITS_JOB = f"""
    label_replace(workqueue_manager_slurm_job_info * time(), "state", "running", "", "")
    or (
      last_over_time(workqueue_manager_slurm_job_info[{_JOB_REMEMBERED}])
      * {SAME_JOB} group_left () last_over_time(slurm_job_end_time_seconds[{_JOB_REMEMBERED}])
      * {SAME_JOB} group_left (state) topk by (cluster, instance, job_id) (1, {_BAD_ENDING})
    )
"""
_RUNNING_OR_FAILED_JOB = f"""
    topk by (manager) (1, {nested(_ITS_JOB)})
    >= on (manager) group_left ()
    max by (manager) (last_over_time(workqueue_start_time_seconds[{_JOB_REMEMBERED}]))
"""


def _alert(
    name: str, severity: Severity, summary: str, description: str, expression: str, lasting: int
) -> Alert:
    text = f"{MANAGER} {description}"
    return Alert(name, severity, summary, text, expression, "managers", lasting)


def alerts(limits: Thresholds) -> list[Alert]:
    return [
        *_no_workers(limits),
        *_no_progress(limits),
        *_silent(limits),
        *_failures(limits),
        *_workers(limits),
        _near_time_limit(limits),
        *workqueue_causes.alerts(limits),
    ]


def _no_workers(limits: Thresholds) -> list[Alert]:
    alone = once(
        f"workqueue_tasks_waiting > 0 and {_SAME} workqueue_workers_connected == 0", _LABELS
    )
    # Slurm will start these in their turn. Jobs that start and die at once leave gaps.
    queued = 'workqueue_pilot_pending_cause_jobs{needs_action!="true"}'
    pending = 'workqueue_pilot_jobs{state="pending"}'
    steadily = f"""
        {queued} > 0
        and on (cluster, instance, user, project)
        min_over_time({pending}[{duration(limits.no_workers_for // 2)}]) > 0
    """
    lately = f"max_over_time({queued}[{duration(limits.no_workers_for)}]) > 0"

    def alone_despite(jobs: str) -> str:
        """A job that declares another project is of no help."""
        for_any = jobs.replace("_jobs{", '_jobs{project="", ')
        return f"""
            {alone}
            unless on (user, project) {nested(jobs)}
            unless on (user) {nested(for_any)}
        """

    summary, text = "Tasks wait, and no worker is connected.", f"has {WHOLE} tasks waiting"
    return [
        _alert(
            "WorkQueueNoWorkers",
            "warning",
            summary,
            f"{text} and no workers.{quoted('no workers')}",
            alone_despite(steadily),
            limits.no_workers_for,
        ),
        _alert(
            "WorkQueueNoWorkers",
            "info",
            summary,
            f"{text} and no workers yet; worker jobs are waiting their turn in Slurm.",
            f"{alone}\nunless {nested(alone_despite(lately))}",
            limits.no_workers_for,
        ),
    ]


def _no_progress(limits: Thresholds) -> list[Alert]:
    window = duration(limits.no_progress_window)
    flat = f"""
        (workqueue_tasks_unfinished or workqueue_tasks_waiting)
        and {_SAME} (
          min_over_time(workqueue_tasks_unfinished[{window}]) > 0
          or min_over_time(workqueue_tasks_waiting[{window}]) > 0
        )
        and {_SAME} changes(workqueue_tasks_done_total[{window}]) == 0
        and {_SAME} workqueue_tasks_done_total offset {window}
        and {_SAME} workqueue_workers_connected > 0
    """
    lately = f"max_over_time(workqueue_tasks_running[{duration(limits.no_progress_for)}]) > 0"
    tiers: list[tuple[Severity, str, str]] = [
        ("warning", "workqueue_tasks_running == 0", "none runs, although it has workers"),
        ("info", lately, "some are running"),
    ]
    return [
        _alert(
            "WorkQueueNoProgress",
            severity,
            "No task has finished for a long time.",
            f"has finished none of its {WHOLE} tasks in {window}; {remark}."
            + quoted("no progress"),
            once(f"{flat}and {_SAME} {running}", _LABELS),
            limits.no_progress_for,
        )
        for severity, running, remark in tiers
    ]


def _silent(limits: Thresholds) -> list[Alert]:
    summary = "A manager fell silent with work unfinished."
    text = f"fell silent with {WHOLE} tasks unfinished"
    job = nested(_RUNNING_OR_FAILED_JOB)
    return [
        _alert(
            "WorkQueueManagerSilent",
            "warning",
            summary,
            text + "; its Slurm job {{ $labels.job_id }} is in state {{ $labels.state }}.",
            f"{nested(_SILENT)}\n+ on (manager) group_left (job_id, state) 0 * {job}",
            limits.silent_for,
        ),
        _alert(
            "WorkQueueManagerSilent",
            "info",
            summary,
            f"{text}. It may have exited without a last report.",
            f"{_SILENT}unless on (manager) {job}",
            limits.silent_for,
        ),
    ]


def _failures(limits: Thresholds) -> list[Alert]:
    window = duration(limits.task_failure_window)

    def lately(name: str) -> str:
        return gained_lately(f"workqueue_tasks_{name}_total", window, _LABELS)

    def many(attempts: str) -> str:
        share = f"{limits.task_failure_share} * {lately('done')}"
        return once(f"{nested(attempts)} >= {limits.task_failures}\n> {share}", _LABELS)

    return [
        _alert(
            "WorkQueueTasksFailing",
            "warning",
            "Many tasks fail.",
            f"had {WHOLE} tasks fail in {window}.{quoted('failures')}",
            many(lately("failed")),
            limits.task_failure_for,
        ),
        _alert(
            "WorkQueueTasksExhausted",
            "warning",
            "Many tasks pass their resource limits.",
            f"had {WHOLE} attempts stopped at a resource limit in {window}.",
            many(lately("exhausted")),
            limits.task_failure_for,
        ),
    ]


def _workers(limits: Thresholds) -> list[Alert]:
    unfit = f"""
        workqueue_category_tasks_waiting
        and on (cluster, instance, manager, category) {UNFIT_CATEGORY}
    """
    idle = f"""
        workqueue_workers_idle >= {limits.idle_workers}
        >= {limits.idle_worker_share} * workqueue_workers_connected
        and {_SAME} workqueue_tasks_waiting == 0
    """
    return [
        _alert(
            "WorkQueueNoWorkerFits",
            "warning",
            "No connected worker is large enough for a category.",
            f"has {WHOLE} tasks waiting in category "
            '{{ $labels.category | printf "%q" }}, which none of its workers fits.',
            once(unfit, f"{_LABELS} category"),
            limits.no_fit_for,
        ),
        _alert(
            "WorkQueueWorkersIdle",
            "info",
            "Workers are held with nothing to do.",
            f"has {WHOLE} idle workers and no task waiting.",
            once(idle, _LABELS),
            limits.idle_workers_for,
        ),
        Alert(
            "WorkQueueWorkerJobsNotConnecting",
            "warning",
            "Worker jobs run, but have not joined a manager.",
            f"{WHOLE} running worker jobs of {{{{ $labels.user }}}} have not connected to a "
            "manager.",
            # In PrivateData's sum over all users, some job is always about to connect.
            'min by (cluster, user) (workqueue_pilot_unconnected_jobs{user!=""}) > 0',
            "jobs",
            limits.unconnected_for,
            view=links.PILOTS,
        ),
    ]


def _near_time_limit(limits: Thresholds) -> Alert:
    used = limits.manager_time_used_share
    left = "min by (manager) (workqueue_manager_time_left_seconds)"
    return _alert(
        "WorkQueueManagerNearTimeLimit",
        "warning",
        "A manager's Slurm job will end before its work does.",
        "has {{ $value | humanizeDuration }} left of its Slurm job, too little for its tasks at "
        "their present pace.",
        f"""
        {once("workqueue_manager_time_left_seconds", _LABELS)} < {limits.manager_time_left}
        and on (manager)
        {left} < max by (manager) (time() - workqueue_start_time_seconds) * (1 / {used} - 1)
        and on (manager)
        max by (manager) (workqueue_tasks_unfinished)
        > max by (manager) ({TASK_PACE}) * {left}
        and on (manager) workqueue_manager_reporting == 1
        """,
        limits.manager_time_for,
    )
