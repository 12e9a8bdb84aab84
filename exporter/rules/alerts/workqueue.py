"""Alerts about one user's Work Queue or TaskVine manager, and its Slurm jobs.

The exporter works the causes out. These rules only decide when to notify.
"""

from collections.abc import Sequence

from exporter.core.causes import Kind
from exporter.core.thresholds import Thresholds
from exporter.rules import model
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
from exporter.workqueue.causes import table
from exporter.workqueue.logs.model import APP_FAILED, NONZERO_EXIT

_OWNER = '(project {{ $labels.project | printf "%q" }}) of {{ $labels.user | printf "%q" }}'
MANAGER = 'Manager {{ $labels.manager | printf "%q" }} ' + _OWNER
_WORKFLOW = 'Workflow {{ $labels.workflow | printf "%q" }} ' + _OWNER
_SUBJECT = '{{ $labels.subject | printf "%q" }}'
UNFIT_CATEGORY = (
    'label_replace(workqueue_manager_cause_subject_info{cause="no_worker_fits"}, '
    '"category", "$1", "subject", "(.*)")'
)

# Each alert's name, its cause, and how its text goes on after the manager's name.
_OF_MANAGERS = (
    ("WorkQueueBadHost", "bad_host", f"has tasks that fail on host {_SUBJECT}."),
    ("WorkQueueNonzeroExits", "nonzero_exits", f"has failing tasks in category {_SUBJECT}."),
    ("WorkQueueAppsFailing", "apps_failed", f"has failing calls of the app {_SUBJECT}."),
    ("WorkQueueManagerDied", "manager_died", "has gone."),
    ("WorkQueueTasksOutlastWorkers", "tasks_outlast_workers", "keeps losing work."),
    ("WorkQueueFactorySilent", "factory_silent", "has tasks waiting."),
    ("WorkQueueStraggler", "straggler", f"waits for a task of category {_SUBJECT}."),
    ("WorkQueueLibraryFailing", "library_failing", "has function calls that do not run."),
)
# One failed task is a cause. Only many, with this result, are worth an alert.
_RESULTS = {"nonzero_exits": NONZERO_EXIT, "apps_failed": APP_FAILED}
_GOES_ON = "unless on (manager, project, user) workqueue_manager_reporting == 0"


def _sentences(kind: Kind) -> str:
    return f" Cause {kind.code}: {kind.meaning} {kind.next_step}"


def _choice(causes: Sequence[Kind], label: str) -> str:
    branches = (f'if eq {label} "{each.code}" }}}}{_sentences(each)}' for each in causes)
    return "{{ " + "{{ else ".join(branches) + "{{ end }}"


def quoted(symptom: table.Symptom) -> str:
    """Those of the symptom's causes that the alert's manager has now.

    The text looks them up. As labels they would restart the alert whenever a cause changed.
    """
    selector = "workqueue_manager_cause_info{manager=%q, user=%q}"
    query = f'printf "group by (cause) ({selector})" $labels.manager $labels.user | query'
    each_cause = _choice(table.explaining(symptom, table.OF_MANAGERS), ".Labels.cause")
    return "{{ range " + query + ' | sortByLabel "cause" }}' + each_cause + "{{ end }}"


def cause_alerts(limits: Thresholds) -> list[Alert]:
    found = []
    for name, code, text in _OF_MANAGERS:
        kind = table.BY_CODE[code]
        has_subject = _SUBJECT in text
        series = "cause_subject_info" if has_subject else "cause_info"
        labels = "manager project user cause" + (" subject" if has_subject else "")
        expression = once(f'workqueue_manager_{series}{{cause="{kind.code}"}}', labels)
        if code in _RESULTS:
            many = _many_results(_RESULTS[code], limits)
            expression += f"\nand on (manager, project, user, subject) {nested(many)}"
        elif kind.when in ("active", "tasks wait"):
            expression += f"\n{_GOES_ON}"
        description = f"{MANAGER} {text}{_sentences(kind)}"
        found.append(
            Alert(
                name,
                kind.severity,
                kind.meaning,
                description,
                expression,
                "managers",
                limits.cause_for,
            )
        )
    return [*found, _stuck_workflow(limits)]


def _many_results(result: str, limits: Thresholds) -> str:
    """In all, or lately: tasks can all fail before the first scrape, or only after days."""
    window = duration(limits.task_failure_window)
    every = "workqueue_task_results_total"
    failed = f'{every}{{result="{result}"}}'

    def many(failures: str, results: str) -> str:
        keys = "sum by (cluster, instance, manager, project, user, category)"
        share = f"{limits.task_failure_share} * {keys} ({results})"
        return f"{keys} ({failures}) >= {limits.task_failures}\n>= {share}"

    lately = many(f"increase({failed}[{window}])", f"increase({every}[{window}])")
    either = f"{many(failed, every)}\nor {lately}"
    return f'label_replace({nested(either)}, "subject", "$1", "category", "(.*)")'


def _stuck_workflow(limits: Thresholds) -> Alert:
    kinds = table.explaining("no progress", table.OF_WORKFLOWS)
    codes = "|".join(each.code for each in kinds)
    return Alert(
        "WorkQueueWorkflowStuck",
        "warning",
        "A Makeflow does not get on.",
        f"{_WORKFLOW} is stuck.{_choice(kinds, '$labels.cause')}",
        once(f'workqueue_workflow_cause_info{{cause=~"{codes}"}}', "workflow project user cause"),
        "managers",
        limits.cause_for,
    )


# A probed manager and its Slurm job come from different targets, so they are joined on `manager`.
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
_DIED = 'workqueue_manager_cause_info{cause="manager_died"}'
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
        *cause_alerts(limits),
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

    # The next worker jobs would end in the same way.
    doomed = 'workqueue_manager_cause_info{cause=~"worker_jobs_failed|worker_jobs_not_connecting"}'

    def alone_despite(jobs: str) -> str:
        """A job that declares another project is of no help."""
        for_any = jobs.replace("_jobs{", '_jobs{project="", ')
        return f"""
            {alone}
            unless on (user, project) {nested(jobs)}
            unless on (user) {nested(for_any)}
            or {alone} and on (manager, project, user) {doomed}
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
            f"{_SILENT}unless on (manager) {job}\nunless on (manager) {_DIED}",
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
            view=model.PILOTS,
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
