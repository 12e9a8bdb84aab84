from exporter.rules.promql import TASK_PACE, labelled
from tools.dashboards.board import Board, Collapsed
from tools.dashboards.boards import managers
from tools.dashboards.boards.common import PROGRESS
from tools.dashboards.boards.managers import SAME_MANAGER, TIME_TO_FINISH
from tools.dashboards.panels import (
    BYTES,
    COUNT,
    INSTANT,
    PER_MINUTE,
    RATIO,
    SECONDS,
    Panel,
    facts,
    graph,
    highest,
    quantile,
    rate,
    stat,
    summed,
    word,
)
from tools.dashboards.pictures import timeline
from tools.dashboards.tables import Column, table

_RESOURCES = {"cores": "Cores", "memory_bytes": "Memory", "disk_bytes": "Disk", "gpus": "GPUs"}
_STEP = "2m"  # a catalog hears from a manager once a minute
_FROM_LOGS = " Needs --workqueue.log."


def _unit(name: str) -> str:
    return BYTES if "bytes" in name else SECONDS if "seconds" in name else COUNT


def _sums(**names: str) -> dict[str, str]:
    """Maps each legend to the sum of `workqueue_<name>`."""
    return {legend: summed(f"workqueue_{name}") for name, legend in names.items()}


def _pace(counter: str) -> str:
    """A figure moves only with a report, so it is divided by the time between the reports."""
    reports = "delta(workqueue_last_report_time_seconds[$__rate_interval]) > 0"
    return f"""(
        increase({counter}[$__rate_interval]) / {SAME_MANAGER} group_left () ({reports})
        or {rate(counter)}
    )"""


def _rates(**names: str) -> dict[str, str]:
    return {
        text: "60 * " + summed(_pace(f"workqueue_{name}_total")) for name, text in names.items()
    }


def _facts(title: str, description: str, **names: str) -> Panel:
    lines = {text: (summed(f"workqueue_{name}"), _unit(name)) for name, text in names.items()}
    return facts(title, description, lines, width=6)


def _beside_provided(name: str, kind: str, description: str) -> Panel:
    lines = _sums(**{f"provided_{name}": "Provided", f"{kind}_{name}": kind.capitalize()})
    return graph(f"{_RESOURCES[name]} {kind}", description, _unit(name), lines, width=6)


def _logged(title: str, description: str, name: str, label: str) -> Panel:
    lines = {f"{{{{{label}}}}}": f"60 * {summed(rate(f'workqueue_{name}_total'), label)} > 0"}
    return graph(title, description + _FROM_LOGS, PER_MINUTE, lines, stacked=True, step=_STEP)


def _by_resource(title: str, metric: str) -> list[Column]:
    return [
        Column(title.format(noun if noun == "GPUs" else noun.lower()), metric + name, _unit(name))
        for name, noun in _RESOURCES.items()
    ]


_WORKFLOW = "workqueue_workflow_"
_UNFINISHED_SHARE = "workqueue_tasks_unfinished / (workqueue_tasks_submitted_total > 0)"
_WITHOUT_ESTIMATE = f"""
    workqueue_tasks_waiting + workqueue_tasks_running > 0
    unless {SAME_MANAGER} workqueue_tasks_unfinished == 0
    unless {SAME_MANAGER} {TIME_TO_FINISH}
"""

_ANSWER = [
    stat(
        "Tasks done",
        "Over the last 15 minutes. Failed and retried attempts count too.",
        summed(f"60 * clamp_min({TASK_PACE}, 0)"),
        PER_MINUTE,
    ),
    word(
        "Limited by",
        managers.LIMIT_EXPLAINED,
        f"group by (limited_by) ({managers.LIMITED_BY})",
        "limited_by",
        width=6,
    ),
    stat(
        "Finishes in",
        "Of the slowest run, or of all a Makeflow's rules. Absent while any run shown is stalled, "
        "has no steady pace, or still submits tasks without saying how many.",
        f"{highest(TIME_TO_FINISH)}\nunless on () ({_WITHOUT_ESTIMATE})",
        SECONDS,
    ),
    *(
        stat(title, description, summed(metric), width=width, trend_while=metric)
        for title, description, metric, width in (
            ("Waiting", "Tasks that are on no worker.", "workqueue_tasks_waiting", 3),
            ("Running", "Tasks that are running.", "workqueue_tasks_running", 3),
            ("Workers", "Connected workers.", "workqueue_workers_connected", 4),
        )
    ),
    table(
        "Managers",
        "Click one to see it alone. A catalog lists a silent manager for 30 minutes. Progress is "
        "of the tasks submitted so far, rounded down.",
        "manager",
        [
            Column(
                "Unfinished",
                labelled(
                    "workqueue_tasks_unfinished", "manager", "limited_by", managers.LIMITED_BY
                ),
            ),
            Column(
                "Progress",
                f"1 - ceil(100 * {_UNFINISHED_SHARE}) / 100 >= 0",
                RATIO,
                PROGRESS,
            ),
            Column("Done", "workqueue_tasks_done_total"),
            Column("Workers", "workqueue_workers_connected"),
            Column("Finishes in", TIME_TO_FINISH, SECONDS),
            Column("Last report", "1000 * workqueue_last_report_time_seconds", INSTANT),
        ],
        about="project user limited_by",
        height=6,
    ),
    table(
        "Causes",
        "Why a run is stalled, failing or wasteful. The subject is a host or a category. "
        "docs/researcher/run-causes.md says what to do about each. A healthy run has none.",
        "manager cause subject",
        [
            Column(
                "",
                "workqueue_manager_cause_subject_info\n"
                "or on (cluster, instance, manager, cause) workqueue_manager_cause_info",
            )
        ],
        when_empty="None is known",
        width=14,
        height=7,
    ),
    timeline(
        "Causes over time",
        "When each cause held.",
        "{{project}}: {{cause}}",
        highest("workqueue_manager_cause_info", "project cause"),
        width=10,
        height=7,
    ),
]

_PHASES = rate("workqueue_manager_phase_seconds_total")
_PROGRESS = [
    graph(
        "Tasks",
        "Where the unfinished tasks are.",
        COUNT,
        _sums(
            tasks_waiting="Waiting",
            tasks_on_workers="On workers",
            tasks_running="Running",
            tasks_with_results="With results",
            tasks_left="Yet to be submitted",
        ),
    ),
    graph(
        "Task flow",
        "Dispatches that run ahead of what is done are being lost with their workers. An exit "
        "code other than 0 is not a failure.",
        PER_MINUTE,
        _rates(
            tasks_submitted="Submitted",
            tasks_dispatched="Dispatched",
            tasks_done="Done",
            tasks_failed="Failed",
            tasks_exhausted="Over a limit",
        ),
        step=_STEP,
    ),
    graph(
        "Workers",
        "Able workers fit the largest limits that any category declares.",
        COUNT,
        _sums(
            workers_connected="Connected",
            workers_busy="Busy",
            workers_idle="Idle",
            workers_able="Able",
            workers_blocked="Hosts turned away",
        ),
    ),
    graph(
        "Mean task time",
        "Of attempts that ended in the 15 minutes before each point.",
        SECONDS,
        {
            "Mean": f"{summed('increase(workqueue_execute_seconds_total[15m])')}\n"
            f"/ ({summed('increase(workqueue_tasks_done_total[15m])')} > 0)"
        },
    ),
    graph(
        "Workers coming and going",
        "A worker that its batch system ends counts as lost.",
        PER_MINUTE,
        _rates(workers_joined="Joined", workers_removed="Removed", workers_lost="Lost"),
        step=_STEP,
    ),
    graph(
        "The manager's time",
        "Each phase's share. Polling is idle time: with little of it, more workers will not help.",
        RATIO,
        {"{{phase}}": f"{summed(_PHASES, 'phase')}\n/ on () group_left () ({summed(_PHASES)} > 0)"},
        stacked=True,
        step=_STEP,
    ),
]

_CAPACITY = [
    *(
        _beside_provided(name, kind, description)
        for kind, description in (
            ("allocated", "What tasks are given, of what the workers have."),
            ("demanded", "What tasks are given or wait for, beside what the workers have."),
        )
        for name in _RESOURCES
    ),
    graph(
        "Tasks that it could keep busy",
        "The manager's own estimates, from task time over its overhead for each task.",
        COUNT,
        _sums(
            estimated_capacity_tasks="By recent tasks",
            estimated_capacity_weighted_tasks="Smoothed",
            estimated_capacity_latest_tasks="By the last task",
        ),
        width=12,
    ),
    graph(
        "Transfers",
        "Task files between the manager and its workers.",
        "binBps",
        {
            "Sent": summed(_pace("workqueue_sent_bytes_total")),
            "Received": summed(_pace("workqueue_received_bytes_total")),
        },
        step=_STEP,
        width=12,
    ),
]

_CATEGORY = "workqueue_category_"
_CATEGORIES = [
    table(
        "Categories",
        "Tasks that wait with no able worker need larger workers. A category whose tasks have all "
        "failed is not listed.",
        "manager category",
        [
            Column("Waiting", f"{_CATEGORY}tasks_waiting"),
            Column("Running", f"{_CATEGORY}tasks_running"),
            Column("On workers", f"{_CATEGORY}tasks_on_workers"),
            Column("Done", f"{_CATEGORY}tasks_done_total"),
            Column("Failed", f"{_CATEGORY}tasks_failed_total"),
            Column(
                "Able workers", f"{_CATEGORY}workers_able", levels=[(None, "red"), (1, "green")]
            ),
            Column("On first try", f"{_CATEGORY}first_allocation_tasks"),
            Column("On retry", f"{_CATEGORY}retry_allocation_tasks"),
        ],
        height=6,
    ),
    table(
        "What a task is given",
        "At its first try, and after it has run out. Both follow the largest worker, and are 0 "
        "with none.",
        "manager category",
        [
            *_by_resource("First {}", f"{_CATEGORY}first_allocation_"),
            *_by_resource("Retry {}", f"{_CATEGORY}retry_allocation_"),
        ],
        height=6,
    ),
    table(
        "Worker hosts",
        "Only of managers that the exporter queries directly.",
        "manager host",
        [
            Column("Tasks running", "workqueue_worker_tasks_running"),
            Column("Workers", "workqueue_worker_connections"),
            Column("Cores", "workqueue_worker_provided_cores"),
            Column("Done", "workqueue_worker_tasks_done_total"),
            Column("Transferred", "workqueue_worker_transferred_bytes_total", BYTES),
        ],
        height=6,
    ),
]

_INFO = "workqueue_manager_info"
_STARTED = labelled("1000 * workqueue_start_time_seconds", "manager", "engine version", _INFO)
_CONNECTION = f"workqueue_manager_connection_info or {SAME_MANAGER} {_INFO}"
_SINCE_START = [
    _facts(
        "Tasks",
        "Since the manager started.",
        tasks_submitted_total="Submitted",
        tasks_dispatched_total="Dispatched",
        tasks_done_total="Done",
        tasks_failed_total="Failed",
        tasks_cancelled_total="Cancelled",
        tasks_exhausted_total="Over a limit",
    ),
    _facts(
        "Workers",
        "Since the manager started. The reasons for leaving do not add up to those removed.",
        workers_joined_total="Joined",
        workers_removed_total="Removed",
        workers_lost_total="Lost",
        workers_idled_out_total="Left for lack of tasks",
        workers_released_total="Sent away",
        workers_slow_total="Dropped as slow",
        provided_workers="Now, with those behind foremen",
        largest_connection_workers="Most behind one connection",
    ),
    _facts(
        "Time and files",
        "Since the manager started. Task time is wall time, whatever the cores.",
        execute_seconds_total="Task time",
        successful_execute_seconds_total="In successful tasks",
        exhausted_execute_seconds_total="In tasks over a limit",
        manager_successful_receive_seconds_total="Receiving successful tasks",
        sent_bytes_total="Sent",
        received_bytes_total="Received",
    ),
    _facts(
        "Resources that it could keep busy",
        "The manager's own estimate. A figure that overflowed in the manager is absent.",
        **{f"estimated_capacity_{name}": noun for name, noun in _RESOURCES.items()},
    ),
    table(
        "About the manager",
        "The largest worker is reported by Work Queue only.",
        "manager",
        [
            Column(
                "Started",
                labelled(_STARTED, "manager", "tls preferred_connection", _CONNECTION),
                INSTANT,
            ),
            Column("Priority", "workqueue_manager_priority"),
            *_by_resource("Largest {}", "workqueue_largest_worker_"),
        ],
        about="engine version tls preferred_connection",
        height=6,
    ),
]

_WORKFLOWS = [
    table(
        "Workflows",
        "Makeflow's rules, with any batch system. Running means submitted.",
        "workflow",
        [
            *(
                Column(state.capitalize(), f'{_WORKFLOW}rules{{state="{state}"}}')
                for state in ("waiting", "running", "completed", "failed")
            ),
            Column(
                "Progress",
                f'{_WORKFLOW}rules{{state="completed"}}\n/ on (cluster, instance, workflow) '
                f"(sum by (cluster, instance, workflow) ({_WORKFLOW}rules) > 0)",
                RATIO,
                PROGRESS,
            ),
            Column("Finishes in", f"{_WORKFLOW}time_to_finish_seconds", SECONDS),
        ],
        about="project user",
        width=16,
        height=6,
    ),
    table(
        "Causes of workflows",
        "Why a workflow does not complete.",
        "workflow cause",
        [Column("", f"{_WORKFLOW}cause_info")],
        width=8,
        height=6,
    ),
]

_RUN_TIMES = "workqueue_task_run_seconds_bucket"
_HOST_RESULTS = "workqueue_worker_task_results_total"
_LOGS = [
    _logged("Task results", "Each task once. Success is exit code 0.", "task_results", "result"),
    _logged("Limits exceeded", "Attempts that were stopped.", "task_limits_exceeded", "resource"),
    _logged("Why workers left", "Failure is a broken connection.", "worker_departures", "reason"),
    table(
        "Results by category",
        "Since the manager started. Lost attempts began again because their worker left. Times of "
        "successful tasks are estimated from buckets." + _FROM_LOGS,
        "manager category",
        [
            Column("Not successful", 'workqueue_task_results_total{result!="success"}'),
            Column("Successful", 'workqueue_task_results_total{result="success"}'),
            Column("Over a limit", "workqueue_task_limits_exceeded_total"),
            Column("Lost attempts", "workqueue_task_lost_attempts_total"),
            Column("Lost time", "workqueue_task_lost_seconds_total", SECONDS),
            Column("Median time", quantile(0.5, _RUN_TIMES, "cluster manager category"), SECONDS),
            Column("Oldest running", "workqueue_oldest_task_seconds", SECONDS),
        ],
        keeps_all_rows=True,
        height=6,
    ),
    table(
        "Hosts on which tasks fail",
        "Attempts since the manager started, by the worker's address." + _FROM_LOGS,
        "manager host",
        [
            Column("Failed", f'{_HOST_RESULTS}{{outcome="failure"}} > 0'),
            Column("Successful", f'{_HOST_RESULTS}{{outcome="success"}}'),
        ],
        width=12,
        height=6,
    ),
    table(
        "Libraries",
        "TaskVine's library instances." + _FROM_LOGS,
        "manager",
        [
            Column("Failed", "workqueue_libraries_failed_total"),
            Column("Sent", "workqueue_libraries_sent_total"),
            Column("Running", "workqueue_libraries_running"),
        ],
        width=12,
        height=6,
    ),
]

BOARD = Board(
    "workqueue",
    "Work Queue",
    "Work Queue and TaskVine: is the run moving, what limits it, and when will it finish?",
    {
        "": _ANSWER,
        "Progress": _PROGRESS,
        "Failures, from logs": Collapsed(_LOGS),
        "Resources": _CAPACITY,
        "Categories and hosts": _CATEGORIES,
        "Makeflow": _WORKFLOWS,
        "The whole run": Collapsed(_SINCE_START),
    },
    managers.FILTERS,
)
