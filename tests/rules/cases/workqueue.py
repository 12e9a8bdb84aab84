"""Cases for the alerts about a manager."""

from tests.rules.cases.model import Case, Fires, Given

_MANAGER = "manager project user"
_FIT = 'Manager "login1:9123" (project "fit") of "user01"'

_UNFIT = "workqueue_manager_cause_subject_info cause=no_worker_fits subject=big"
_RESULTS = "workqueue_task_results_total"
_ALONE = {"workqueue_tasks_waiting": 91, "workqueue_workers_connected": 0}
_QUEUED = {
    "workqueue_pilot_pending_cause_jobs cause=priority needs_action=false project=": 4,
    "workqueue_pilot_jobs state=pending project=": 4,
}
_STUCK = {
    "workqueue_tasks_unfinished": 40,
    "workqueue_tasks_done_total": 500,
    "workqueue_tasks_running": 0,
    "workqueue_workers_connected": 4,
}
_SILENT: Given = {
    "workqueue_tasks_unfinished": 12,
    "workqueue_start_time_seconds": 0,
    "workqueue_manager_reporting": "1x9 0x20",
}
_ITS_JOB = "workqueue_manager_slurm_job_info method=host"
_BUSY: Given = {"workqueue_tasks_done_total": "0+10x30"}
_LAST_HALF_HOUR: Given = {
    "workqueue_manager_reporting": 1,
    "workqueue_start_time_seconds": -86400,
    "workqueue_manager_time_left_seconds": "2400-60x10",
    "workqueue_tasks_unfinished": 900,
    "workqueue_tasks_done_total": "0+10x10",
}


def _job_ended(state: str) -> Given:
    """At minute 5, when the manager last reports. Slurm forgets it as the silence begins."""
    return {
        _ITS_JOB: "1x4 stale",
        f"slurm_job_state state={state}": "_x5 1x4 stale",
        "slurm_job_end_time_seconds": "_x5 300x4 stale",
    }


def _no_workers(change: Given) -> Fires:
    text = f"{_FIT} has 91 tasks waiting and no workers."
    return Fires("WorkQueueNoWorkers", "warning", 11, {**_ALONE, **change}, _MANAGER, text)


def _by_cause(alert: str, cause: str, text: str, subject: str = "", result: str = "") -> Fires:
    labels = f"cause={cause} subject={subject}" if subject else f"cause={cause}"
    series = f"workqueue_manager_cause{'_subject' if subject else ''}_info {labels}"
    near_misses: dict[str, Given] = {
        "it passes": {series: "1x4 stale"},
        "the cause is another": {series: None, series.replace(cause, "no_worker_fits"): 1},
    }
    given: dict[str, float | str | None] = {series: 1}
    if result:
        failed, good = (f"{_RESULTS} category={subject} result={r}" for r in (result, "success"))
        given |= {failed: 40, good: 60}
        near_misses |= {"few fail": {failed: 9, good: 0}, "most succeed": {good: 600}}
    elif cause in ("straggler", "factory_silent", "tasks_outlast_workers"):
        near_misses["the run has ended"] = {"workqueue_manager_reporting": 0}
    text = f"{_FIT} {text}"
    return Fires(alert, "warning", 7, given, f"{_MANAGER} {labels}", text, near_misses)


_STUCK_WORKFLOW = "workqueue_workflow_cause_info workflow=makeflow-1 cause="
_OF_CAUSES = [
    _by_cause(
        "WorkQueueBadHost",
        "bad_host",
        'has tasks that fail on host "10.0.0.2". Cause bad_host: Tasks fail on one host, and '
        "succeed elsewhere. Block the host in the manager, or exclude it from the worker jobs. "
        "Then rerun those tasks.",
        "10.0.0.2",
    ),
    _by_cause(
        "WorkQueueNonzeroExits",
        "nonzero_exits",
        'has failing tasks in category "fit". Cause nonzero_exits: Tasks exit with a code '
        "other than 0, which the manager counts as success. Read the output of one of them.",
        "fit",
        "nonzero_exit",
    ),
    _by_cause(
        "WorkQueueAppsFailing",
        "apps_failed",
        'has failing calls of the app "fit". Cause apps_failed: Apps of Parsl have raised '
        "exceptions. Read the traceback of one of them in parsl.log.",
        "fit",
        "app_failed",
    ),
    _by_cause(
        "WorkQueueManagerDied",
        "manager_died",
        "has gone. Cause manager_died: The manager died before its tasks were finished. Read the "
        "end of the application's output, and start it again where a logout or a limit cannot end "
        "it.",
    ),
    _by_cause(
        "WorkQueueTasksOutlastWorkers",
        "tasks_outlast_workers",
        "keeps losing work. Cause tasks_outlast_workers: Workers keep ending before their tasks "
        "do, so the same work is done again. Give the worker jobs a longer time limit, or split "
        "the tasks.",
    ),
    _by_cause(
        "WorkQueueFactorySilent",
        "factory_silent",
        "has tasks waiting. Cause factory_silent: Its factory has stopped reporting, so no worker "
        "is replaced. Start the factory again, where a logout cannot end it.",
    ),
    _by_cause(
        "WorkQueueStraggler",
        "straggler",
        'waits for a task of category "fit". Cause straggler: A task has run far longer than the '
        "others. Look at it on its host. If it hangs, end its worker, and give tasks a time limit.",
        "fit",
    ),
    _by_cause(
        "WorkQueueLibraryFailing",
        "library_failing",
        "has function calls that do not run. Cause library_failing: A library keeps exiting, so "
        "its functions cannot run. Set the tuning option watch-library-logfiles to 1, and read "
        "the log of the library.",
    ),
    Fires(
        "WorkQueueWorkflowStuck",
        "warning",
        7,
        {f"{_STUCK_WORKFLOW}rule_job_ended": 1},
        "workflow=makeflow-1 project user cause=rule_job_ended",
        'Workflow "makeflow-1" (project "fit") of "user01" is stuck. Cause rule_job_ended: The '
        "Slurm job of a rule has ended, but Makeflow still waits for it. Restart Makeflow, which "
        "then runs the rule again.",
        {
            "Makeflow notices by itself": {f"{_STUCK_WORKFLOW}rule_job_ended": "1x3 stale"},
            "rules have failed": {
                f"{_STUCK_WORKFLOW}rule_job_ended": None,
                f"{_STUCK_WORKFLOW}rules_failed": 1,
            },
        },
    ),
    Fires(
        "WorkQueueNoWorkers",
        "warning",
        11,
        {
            **_ALONE,
            # A cause that changes does not restart the alert, and another manager's is not quoted.
            "workqueue_manager_cause_info cause=workers_lost": "1x5 stale",
            "workqueue_manager_cause_info cause=workers_timed_out": "_x6 1x6",
            "workqueue_manager_cause_info cause=worker_jobs_pending": 1,
            "workqueue_manager_cause_info cause=factory_silent manager=other:1": "_x9 1x3",
        },
        _MANAGER,
        f"{_FIT} has 91 tasks waiting and no workers. Cause worker_jobs_pending: Its worker jobs "
        "cannot start: they are held, or pass a limit. Look up their reason with squeue, then "
        "release them or change their request. Cause workers_timed_out: Its worker jobs reached "
        "their time limit. Submit new workers, or let a factory replace them.",
    ),
    Fires(
        "WorkQueueNoProgress",
        "warning",
        71,
        {**_STUCK, "workqueue_tasks_unfinished": None, "workqueue_tasks_waiting": 40},
        _MANAGER,
        f"{_FIT} has finished none of its 40 tasks in 1h; none runs, although it has workers.",
    ),
]

CASES: list[Case] = [
    *_OF_CAUSES,
    Fires(
        "WorkQueueNoWorkers",
        "warning",
        11,
        _ALONE,
        _MANAGER,
        f"{_FIT} has 91 tasks waiting and no workers.",
        {
            "one worker is connected": {"workqueue_workers_connected": 1},
            "nothing waits": {"workqueue_tasks_waiting": 0},
            "workers come after 9 minutes": {"workqueue_workers_connected": "0x9 5x2"},
            "the manager has exited": {"workqueue_tasks_waiting": "91x5 stale"},
            "worker jobs wait their turn": _QUEUED,
        },
    ),
    _no_workers(
        {
            key.replace("priority needs_action=false", "held_by_user needs_action=true"): 4
            for key in _QUEUED
        }
    ),
    _no_workers({f"{key}other": 4 for key in _QUEUED}),
    _no_workers(dict.fromkeys(_QUEUED, "0 0 4 4 0 4 4 0 4 4 0 4")),  # they die as they start
    Fires(
        "WorkQueueNoWorkers",
        "info",
        11,
        {**_ALONE, **_QUEUED},
        _MANAGER,
        f"{_FIT} has 91 tasks waiting and no workers yet; worker jobs are waiting their turn in "
        "Slurm.",
        {"one worker is connected": {"workqueue_workers_connected": 1}},
    ),
    Fires(
        "WorkQueueNoWorkerFits",
        "warning",
        11,
        {
            "workqueue_category_tasks_waiting category=big": 3,
            _UNFIT: 1,
            "workqueue_category_tasks_waiting category=small": 50,
        },
        f"{_MANAGER} category=big",
        f'{_FIT} has 3 tasks waiting in category "big", which none of its workers fits.',
        {
            "one comes that fits": {_UNFIT: "1x4 stale"},
            "the cause is another": {
                _UNFIT: None,
                _UNFIT.replace("no_worker_fits", "straggler"): 1,
            },
        },
    ),
    Fires(
        "WorkQueueNoProgress",
        "warning",
        71,
        _STUCK,
        _MANAGER,
        f"{_FIT} has finished none of its 40 tasks in 1h; none runs, although it has workers.",
        {
            "one task finished": {"workqueue_tasks_done_total": "500x35 501x35"},
            "the tasks came after a pause": {"workqueue_tasks_unfinished": "0x40 40x30"},
            "tasks are running": {"workqueue_tasks_running": 4},
            "the manager is new": {key: f"_x30 {value}x41" for key, value in _STUCK.items()},
        },
    ),
    Fires(
        "WorkQueueNoProgress",
        "info",
        71,
        {**_STUCK, "workqueue_tasks_running": 4},
        _MANAGER,
        f"{_FIT} has finished none of its 40 tasks in 1h; some are running.",
        {"one task finished": {"workqueue_tasks_done_total": "500x35 501x35"}},
    ),
    Fires(
        "WorkQueueManagerSilent",
        "warning",
        16,
        {**_SILENT, _ITS_JOB: 1},
        f"{_MANAGER} job_id state=running",
        f"{_FIT} fell silent with 12 tasks unfinished; its Slurm job 7 is in state running.",
        {
            "its work is done": {"workqueue_tasks_unfinished": "12x4 0x20"},
            "it reports again": {"workqueue_manager_reporting": "1x9 0x3 1x9"},
            "it is in no Slurm job": {_ITS_JOB: None},
        },
    ),
    Fires(
        "WorkQueueManagerSilent",
        "warning",
        30,
        {**_SILENT, **_job_ended("timeout")},
        f"{_MANAGER} job_id state=timeout",
        f"{_FIT} fell silent with 12 tasks unfinished; its Slurm job 7 is in state timeout.",
        {
            "its job completed": {"slurm_job_state state=timeout": None, **_job_ended("completed")},
            "that job held an earlier manager": {"workqueue_start_time_seconds": "0x5 360x25"},
        },
    ),
    Fires(
        "WorkQueueManagerSilent",
        "warning",
        12,
        {
            # A manager at /probe is another target than its Slurm job, and has no cluster.
            "workqueue_tasks_unfinished instance=login1:9123 cluster=": "12x4 stale",
            "workqueue_start_time_seconds instance=login1:9123 cluster=": "0x4 stale",
            "workqueue_manager_state state=gone instance=login1:9123 cluster=": "_x5 1x10",
            **_job_ended("out_of_memory"),
        },
        f"{_MANAGER} job_id state=out_of_memory cluster=",
        f"{_FIT} fell silent with 12 tasks unfinished; its Slurm job 7 is in state out_of_memory.",
    ),
    Fires(
        "WorkQueueManagerSilent",
        "info",
        16,
        {**_SILENT, **_job_ended("completed")},
        _MANAGER,
        f"{_FIT} fell silent with 12 tasks unfinished. It may have exited without a last report.",
        {
            "its work is done": {"workqueue_tasks_unfinished": "12x4 0x20"},
            "it is the catalog that has gone": {
                "workqueue_tasks_unfinished": "12x4 stale",
                "workqueue_manager_reporting": "1x4 stale",
            },
        },
    ),
    Fires(
        "WorkQueueTasksFailing",
        "warning",
        20,
        {**_BUSY, "workqueue_tasks_failed_total": "0+4x30"},
        _MANAGER,
        f"{_FIT} had 60 tasks fail in 15m.",
        {
            "a fifth fail": {"workqueue_tasks_failed_total": "0+2x30"},
            "few fail, of few": {
                "workqueue_tasks_failed_total": "0x9 5x20",
                "workqueue_tasks_done_total": "0x9 5x20",
            },
        },
    ),
    Fires(
        "WorkQueueTasksFailing",
        "warning",
        20,
        {
            **_BUSY,
            "workqueue_tasks_failed_total": "0+4x30",
            "workqueue_tasks_cancelled_total": "0+4x30",
            "workqueue_manager_info engine=taskvine": 1,
        },
        _MANAGER,
        f"{_FIT} had 60 tasks fail in 15m.",
    ),
    Fires(
        "WorkQueueTasksExhausted",
        "warning",
        20,
        {**_BUSY, "workqueue_tasks_exhausted_total": "0+5x30"},
        _MANAGER,
        f"{_FIT} had 75 attempts stopped at a resource limit in 15m.",
        {"a fifth are": {"workqueue_tasks_exhausted_total": "0+2x30"}},
    ),
    Fires(
        "WorkQueueWorkersIdle",
        "info",
        31,
        {
            "workqueue_workers_idle": 30,
            "workqueue_workers_connected": 40,
            "workqueue_tasks_waiting": 0,
        },
        _MANAGER,
        f"{_FIT} has 30 idle workers and no task waiting.",
        {
            "most are busy": {"workqueue_workers_idle": 19},
            "tasks wait": {"workqueue_tasks_waiting": 1},
        },
    ),
    Fires(
        "WorkQueueWorkerJobsNotConnecting",
        "warning",
        16,
        {"workqueue_pilot_unconnected_jobs": 3},
        "user",
        "3 running worker jobs of user01 have not connected to a manager.",
        {"they connect in the end": {"workqueue_pilot_unconnected_jobs": "3x13 0x3"}},
    ),
    Fires(
        "WorkQueueManagerNearTimeLimit",
        "warning",
        10,
        _LAST_HALF_HOUR,
        _MANAGER,
        f"{_FIT} has 30m 0s left of its Slurm job, too little for its tasks at their present pace.",
        {
            "it will finish in time": {"workqueue_tasks_unfinished": 20},
            "two hours are left": {"workqueue_manager_time_left_seconds": 7200},
            "its short job has only begun": {"workqueue_start_time_seconds": 0},
        },
    ),
]
