from exporter.core.thresholds import Thresholds
from tools.dashboards.board import Board
from tools.dashboards.boards import managers
from tools.dashboards.boards.common import PENDING, RUNNING
from tools.dashboards.panels import (
    ANY_IS_NOTABLE,
    COUNT,
    PER_MINUTE,
    SECONDS,
    Levels,
    graph,
    per_minute,
    split,
    stat,
    summed,
)
from tools.dashboards.tables import Column, table

_JOBS = "workqueue_pilot_jobs"
_SOON = '{within="1h"}'
_TIME_LEFT: Levels = [(None, "orange"), (Thresholds().manager_time_left, "text")]


def _of_joined(expression: str) -> str:
    """A manager at /probe is another target than its Slurm job."""
    return f"""
        workqueue_manager_slurm_job_info
        * on (manager) group_left () max by (manager) ({expression})
    """


_ANSWER = [
    stat("Worker jobs running", "Slurm jobs that hold a worker.", summed(_JOBS + RUNNING)),
    stat("Worker jobs pending", "An array counts as its tasks.", summed(_JOBS + PENDING)),
    stat(
        "Not connected",
        "Running worker jobs beyond the workers that their user's managers have.",
        summed("workqueue_pilot_unconnected_jobs"),
        levels=ANY_IS_NOTABLE,
    ),
    stat(
        "Idle cores",
        "Cores of worker jobs that have no task, while no task waits.",
        summed("workqueue_pilot_idle_cores"),
    ),
    stat(
        "CPUs lost within 1h",
        "CPUs of worker jobs that reach their time limit within an hour.",
        summed(f"workqueue_pilot_expiring_cpus{_SOON}"),
    ),
    stat(
        "First manager ends in",
        "Until the first manager's Slurm job reaches its time limit.",
        "min(workqueue_manager_time_left_seconds)",
        SECONDS,
        _TIME_LEFT,
    ),
]

_SIDE_BY_SIDE = [
    table(
        "Managers in Slurm jobs",
        "A run is cut short if it finishes in more time than its job has left. The method is how "
        "the two were matched; a manager on a login node has no job.",
        "manager",
        [
            Column(
                "",
                """
                workqueue_manager_slurm_job_info
                * on (manager) group_left (project, user)
                topk by (manager) (1, workqueue_manager_info)
                """,
            ),
            Column("Job's time left", "workqueue_manager_time_left_seconds", SECONDS, _TIME_LEFT),
            Column("Finishes in", _of_joined(managers.TIME_TO_FINISH), SECONDS),
            Column("Unfinished", _of_joined("workqueue_tasks_unfinished")),
            Column("Workers", _of_joined("workqueue_workers_connected")),
        ],
        about="project user job_id method",
        height=6,
    ),
    table(
        "Worker jobs",
        "A job has a project only if its name or comment declares one.",
        "user project",
        [
            Column("Running", _JOBS + RUNNING),
            Column("Pending", _JOBS + PENDING),
            Column("CPUs running", f"workqueue_pilot_cpus{RUNNING}"),
            Column("First ends in", "workqueue_pilot_time_left_seconds", SECONDS),
            Column("Ending within 1h", f"workqueue_pilot_expiring_jobs{_SOON}"),
        ],
        height=6,
    ),
    table(
        "Factories",
        "Factories submit worker jobs for the managers whose project matches their pattern.",
        "factory project user",
        [
            Column("Needed", "workqueue_factory_workers_needed"),
            Column("Submitted", "workqueue_factory_workers_submitted"),
            Column("Yet to connect", "workqueue_factory_workers_to_connect"),
            Column("Maximum", "workqueue_factory_workers_maximum"),
        ],
        height=5,
    ),
]

_OVER_TIME = [
    graph(
        "Jobs and workers",
        "Each running worker job should be a connected worker. Workers from elsewhere count too.",
        COUNT,
        {
            "Jobs running": summed(_JOBS + RUNNING),
            "Jobs pending": summed(_JOBS + PENDING),
            "Workers connected": summed("workqueue_workers_connected"),
        },
        width=12,
    ),
    graph(
        "CPUs and cores",
        "What Slurm gives to worker jobs, what workers offer, and what tasks take of it.",
        COUNT,
        {
            "Held in Slurm": summed(f"workqueue_pilot_cpus{RUNNING}"),
            "Offered": summed("workqueue_provided_cores"),
            "Given to tasks": summed("workqueue_allocated_cores"),
        },
        width=12,
    ),
    split(
        "Why worker jobs wait",
        "Slurm's reasons.",
        COUNT,
        "workqueue_pilot_pending_jobs",
        "reason",
        width=12,
    ),
    split(
        "How worker jobs end",
        "A worker that times out loses the tasks that it was running.",
        PER_MINUTE,
        per_minute("workqueue_pilot_jobs_ended_total"),
        "state",
        width=12,
    ),
]

BOARD = Board(
    "pilots",
    "Pilots",
    "Work Queue and TaskVine managers beside the Slurm jobs that hold them and their workers.",
    {"": _ANSWER, "Side by side": _SIDE_BY_SIDE, "Over time": _OVER_TIME},
    {"user": managers.FILTERS["user"]},
)
