"""What the Work Queue and Pilots dashboards work out about a manager."""

from exporter.rules.promql import first_of

SAME_MANAGER = "on (cluster, instance, manager)"
FILTERS = dict.fromkeys(("user", "manager"), "workqueue_manager_info")

TIME_TO_FINISH = "workqueue_time_to_finish_seconds"

_WAITING = f"workqueue_tasks_waiting > 0 and {SAME_MANAGER}"
_PHASE = "rate(workqueue_manager_phase_seconds_total{}[15m])"
_POLLING_SHARE = f"""
    {_PHASE.format('{phase="polling"}')}
    / {SAME_MANAGER} sum by (cluster, instance, manager) ({_PHASE.format("")})
"""
# A report can catch every worker between two tasks.
_NOTHING_MOVES = "workqueue_workers_busy == 0 and changes(workqueue_tasks_done_total[5m]) == 0"
_UNFIT = 'workqueue_manager_cause_info{cause="no_worker_fits"}'

LIMITED_BY = first_of(
    "cluster instance manager",
    "limited_by",
    ("nothing to do", "workqueue_tasks_unfinished == 0"),
    ("silent", "workqueue_manager_reporting == 0"),
    ("no workers", f"{_WAITING} workqueue_workers_connected == 0"),
    ("worker size", _UNFIT),
    ("the manager", f"{_WAITING} {_POLLING_SHARE} < 0.1"),
    ("tasks do not fit", f"{_WAITING} {_NOTHING_MOVES}"),
    ("worker count", "workqueue_tasks_waiting > 0"),
    ("task count", "workqueue_tasks_unfinished or workqueue_tasks_on_workers"),
)
LIMIT_EXPLAINED = (
    "The first that holds. Nothing to do: no task is unfinished. Silent: no report for 5 minutes. "
    "No workers: tasks wait and none is connected. Worker size: none fits a category. The manager: "
    "it is idle less than a tenth of the time. Tasks do not fit: they wait while every worker "
    "stays idle. Worker count: tasks wait for a free worker. Task count: all have a worker."
)
