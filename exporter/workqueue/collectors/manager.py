"""The series of a manager or a foreman."""

from collections.abc import Sequence

from exporter.core.metrics import Labels, Samples, Table, label_text
from exporter.workqueue.collectors.fields import FieldMetrics, Row
from exporter.workqueue.model import Manager

LABELS = "manager project user"

_table = Table("workqueue", LABELS)
INFO = _table.gauge(
    "workqueue_manager_info", "1 for each manager and foreman (type, version).", "engine version"
)
CONNECTION_INFO = _table.gauge(
    "workqueue_manager_connection_info",
    "How workers are to connect (ssl, manager_preferred_connection).",
    "tls preferred_connection",
)
FOREMAN_INFO = _table.gauge(
    "workqueue_foreman_info",
    "1 for a foreman. Its tasks and its workers' resources count at its parent, so it has "
    "workqueue_foreman_* series in place of those (my_manager).",
    "parent",
)
REPORTING = _table.gauge(
    "workqueue_manager_reporting",
    "0 after 5 minutes of silence: the manager has ended, or is busy outside wait. Its counters "
    "and workqueue_tasks_unfinished then stay, and its other figures go (lastheardfrom).",
)
LAST_REPORT = _table.gauge(
    "workqueue_last_report_time_seconds",
    "When the manager last reported to a catalog or answered a query (lastheardfrom).",
)
START = _table.gauge("workqueue_start_time_seconds", "When the manager started (starttime).")
UNFINISHED = _table.gauge(
    "workqueue_tasks_unfinished",
    "Tasks waiting or on workers at the last report, without TaskVine's libraries. Absent if the "
    "record cannot tell those from tasks (tasks_waiting, tasks_on_workers).",
)
STATE = _table.gauge(
    "workqueue_manager_state",
    "1 for the current state of a manager that is queried directly: answering, busy (it accepts "
    "a connection, but is outside wait), gone (nothing listens), unreachable, or refusing (TLS "
    "or the password does not fit).",
    "state",
)

# What a foreman has of its own.
OWN = FieldMetrics("workqueue_", LABELS)
OWN.add("manager_priority", "priority", "Workers prefer managers of higher priority.")
OWN.add("workers_connected", "workers_connected", "Connected workers; a foreman counts as one.")
OWN.add("workers_idle", "workers_idle", "Connected workers that have no task.")
OWN.add("workers_busy", "workers_busy", "Connected workers that have a task.")
OWN.add("workers_connecting", "workers_init", "Workers still introducing themselves; TaskVine.")
OWN.add("workers_able", "workers_able", "Workers that fit the largest limits of any category.")
OWN.add("workers_blocked", "workers_blocked", "Hosts whose workers the manager turns away.")
OWN.add("workers_joined_total", "workers_joined", "Connections that workers made.")
OWN.add("workers_removed_total", "workers_removed", "Workers that left, for any reason.")
OWN.add(
    "workers_lost_total",
    "workers_lost",
    "Connections that broke: workers ended by a signal or a time limit, and stray clients.",
)
OWN.add("workers_idled_out_total", "workers_idled_out", "Workers that left for lack of tasks.")
OWN.add("workers_released_total", "workers_released", "Workers that the manager sent away.")
OWN.add(
    "workers_slow_total",
    "workers_slow",
    "Workers dropped for slowness; Work Queue calls it workers_fast_aborted.",
)
OWN.add("sent_bytes_total", "bytes_sent", "Task files sent to workers.")
OWN.add("received_bytes_total", "bytes_received", "Task files received from workers.")
OWN.add_by(
    "phase",
    "manager_phase_seconds_total",
    {
        "send": "time_send",
        "receive": "time_receive",
        "status": "time_status_msgs",
        "internal": "time_internal",
        "polling": "time_polling",
        "application": "time_application",
    },
    "The manager's time by phase; polling is idle. Phases can overlap by some percent.",
)
OWN.add(
    "manager_scheduling_seconds_total",
    "time_scheduling",
    "The part of the send phase spent choosing workers; TaskVine.",
)
OWN.add(
    "manager_successful_receive_seconds_total",
    "time_receive_good",
    "The part of the receive phase spent on successful tasks.",
)

# What a foreman's parent counts too.
WORK = FieldMetrics("workqueue_", LABELS)
WORK.add("tasks_waiting", "tasks_waiting", "Tasks that are ready, and not on a worker.")
WORK.add("tasks_on_workers", "tasks_on_workers", "Tasks and libraries sent and not fetched.")
WORK.add("tasks_running", "tasks_running", "Tasks running; in Work Queue as workers last said.")
WORK.add("tasks_with_results", "tasks_with_results", "Tasks finished and not yet fetched.")
WORK.add("tasks_left", "tasks_left", "Tasks that the application says it has yet to submit.")
WORK.add("tasks_submitted_total", "tasks_submitted", "Tasks submitted.")
WORK.add("tasks_dispatched_total", "tasks_dispatched", "Attempts sent to workers.")
WORK.add("tasks_done_total", "tasks_done", "Attempts fetched, failed and retried ones included.")
WORK.add(
    "tasks_failed_total",
    "tasks_failed",
    "Tasks that ended without success, apart from cancelled tasks and libraries. An exit code "
    "other than 0 is still success: see workqueue_task_results_total.",
)
WORK.add("tasks_successful_total", "tasks_successful", "Tasks that succeeded; TaskVine 7.17.")
WORK.add("tasks_cancelled_total", "tasks_cancelled", "Tasks cancelled.")
WORK.add("tasks_exhausted_total", "tasks_exhausted_attempts", "Attempts over a resource limit.")
WORK.add("tasks_recovery_total", "tasks_recovery", "Tasks run to remake lost files; TaskVine.")
WORK.add("execute_seconds_total", "time_workers_execute", "Wall time of attempts that ended.")
WORK.add(
    "successful_execute_seconds_total",
    "time_workers_execute_good",
    "Wall time of attempts that succeeded.",
)
WORK.add(
    "exhausted_execute_seconds_total",
    "time_workers_execute_exhaustion",
    "Wall time of attempts that passed a resource limit.",
)
WORK.add("provided_workers", "workers_total", "Workers, with those behind foremen.")
WORK.add("largest_connection_workers", "workers_largest", "The most workers behind one connection.")
WORK.add("cache_bytes", "inuse_cache", "Files cached on workers; TaskVine.")
WORK.add_resources("provided_{}", "{}_total", "{} that the workers have.")
WORK.add_resources("allocated_{}", "{}_inuse", "{} allocated to tasks, not measured use.")
WORK.add_resources("largest_worker_{}", "{}_largest", "{} of the worker with most; Work Queue.")
WORK.add_resources(
    "demanded_{}", "tasks_total_{}", "{} in use, or declared by tasks that are waiting."
)
WORK.add_resources(
    "estimated_capacity_{}", "capacity_{}", "{} that the manager reckons it could keep busy."
)
WORK.add("estimated_capacity_tasks", "capacity_tasks", "Tasks that it reckons it could keep busy.")
WORK.add(
    "estimated_capacity_latest_tasks",
    "capacity_instantaneous",
    "Tasks that the manager could keep busy, judged by the last task alone.",
)
WORK.add(
    "estimated_capacity_weighted_tasks",
    "capacity_weighted",
    "Tasks that the manager could keep busy, smoothed one step at each report or query.",
)

FOREMAN = FieldMetrics("workqueue_foreman_", LABELS)
FOREMAN.add("tasks_waiting", "tasks_waiting", "Tasks waiting at a foreman.")
FOREMAN.add("tasks_on_workers", "tasks_on_workers", "Tasks on a foreman's workers.")
FOREMAN.add("tasks_running", "tasks_running", "Tasks running on a foreman's workers.")
FOREMAN.add("tasks_done_total", "tasks_done", "Attempts that a foreman fetched.")
FOREMAN.add("provided_cores", "cores_total", "Cores that a foreman's workers have.")
FOREMAN.add("allocated_cores", "cores_inuse", "Cores allocated to tasks on a foreman's workers.")


def labels_of(manager: Manager) -> Labels:
    return manager.name, label_text(manager.project), label_text(manager.user)


def fill(samples: Samples, managers: Sequence[Manager]) -> None:
    own: tuple[list[Row], list[Row]] = ([], [])  # the reporting, and the silent
    work: tuple[list[Row], list[Row]] = ([], [])
    foremen: tuple[list[Row], list[Row]] = ([], [])
    for manager in managers:
        labels = labels_of(manager)
        samples.set(INFO, (*labels, manager.engine, label_text(manager.version)), 1)
        samples.set(REPORTING, labels, manager.reporting)
        samples.set(LAST_REPORT, labels, manager.report_time)
        samples.set(START, labels, manager.start_time)
        if manager.reporting:
            tls = "" if manager.tls is None else str(manager.tls).lower()
            samples.set(
                CONNECTION_INFO, (*labels, tls, label_text(manager.preferred_connection)), 1
            )
        if manager.parent is None:
            samples.set(UNFINISHED, labels, manager.numbers.get("tasks_unfinished"))
        else:
            samples.set(FOREMAN_INFO, (*labels, label_text(manager.parent)), 1)
        for rows in (own, work if manager.parent is None else foremen):
            rows[not manager.reporting].append((labels, manager.numbers))
    OWN.fill(samples, *own)
    WORK.fill(samples, *work)
    FOREMAN.fill(samples, *foremen)
