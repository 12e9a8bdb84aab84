"""The series of a manager or a foreman, with its task categories and its workers' hosts."""

from collections.abc import Sequence

from exporter.core.metrics import Labels, Metric, Samples, Table, label_text
from exporter.workqueue.model import Manager, ManagerRun, Numbers

Row = tuple[Labels, Numbers]

_BLOCK = 256  # records that stay in the processor's cache while each field is taken from them
# The field's word, the metric's ending, and the word in the help text.
_RESOURCES = (
    ("cores", "cores", "Cores"),
    ("memory", "memory_bytes", "Memory"),
    ("disk", "disk_bytes", "Disk"),
    ("gpus", "gpus", "GPUs"),
)


class FieldMetrics:
    """Declares metrics that begin with `prefix` and have `labels`, and fills them from records."""

    def __init__(self, prefix: str, labels: str) -> None:
        self._prefix, self._table = prefix, Table("workqueue", labels)
        self._fields: list[tuple[Metric, str, Labels]] = []

    def add(self, name: str, field: str, help: str) -> None:
        """A name that ends in `_total` is a counter."""
        self._fields.append((self._declare(name, help, field), field, ()))

    def add_by(self, label: str, name: str, fields: dict[str, str], help: str) -> None:
        """One metric from several fields, by the value that each gives to `label`."""
        metric = self._declare(name, help, ", ".join(fields.values()), label)
        self._fields += [(metric, field, (value,)) for value, field in fields.items()]

    def add_resources(self, name: str, field: str, help: str) -> None:
        """A metric for each resource. Each argument has `{}` in the resource's place."""
        for word, ending, noun in _RESOURCES:
            self.add(name.format(ending), field.format(word), help.format(noun))

    def fill(self, samples: Samples, rows: Sequence[Row], silent: Sequence[Row] = ()) -> None:
        """Of `silent` records only the counters still hold."""
        counters = [each for each in self._fields if each[0].kind == "counter"]
        for records, fields in ((rows, self._fields), (silent, counters)):
            for start in range(0, len(records), _BLOCK):
                block = records[start : start + _BLOCK]
                for metric, field, extra in fields:
                    samples[metric].update(
                        {labels + extra: each[field] for labels, each in block if field in each}
                    )

    def _declare(self, name: str, help: str, field: str, label: str = "") -> Metric:
        declare = self._table.counter if name.endswith("_total") else self._table.gauge
        return declare(self._prefix + name, f"{help.removesuffix('.')} ({field}).", label)


LABELS = "manager project user"

_table = Table("workqueue", LABELS)
INFO = _table.gauge(
    "workqueue_manager_info",
    "Always 1, for each manager and foreman. The labels give its engine and version (type, "
    "version).",
    "engine version",
)
CONNECTION_INFO = _table.gauge(
    "workqueue_manager_connection_info",
    "Always 1. The labels say how workers should connect to the manager (ssl, "
    "manager_preferred_connection).",
    "tls preferred_connection",
)
FOREMAN_INFO = _table.gauge(
    "workqueue_foreman_info",
    "Always 1, for each foreman. Its tasks and resources already count at its parent manager, so "
    "its own figures are in workqueue_foreman_* (my_manager).",
    "parent",
)
REPORTING = _table.gauge(
    "workqueue_manager_reporting",
    "1 while the manager reports. It is 0 after 5 minutes without a report, when the manager has "
    "ended or does not call wait. Then only its counters and workqueue_tasks_unfinished stay. "
    "It is absent if only a log shows the run, and cannot tell whether the manager waits or was "
    "killed (lastheardfrom).",
)
LAST_REPORT = _table.gauge(
    "workqueue_last_report_time_seconds",
    "When the manager last reported to a catalog or answered a query (lastheardfrom).",
)
START = _table.gauge("workqueue_start_time_seconds", "When the manager started (starttime).")
UNFINISHED = _table.gauge(
    "workqueue_tasks_unfinished",
    "Tasks that were waiting or on workers at the last report, without TaskVine's libraries. It "
    "is absent if the report cannot tell libraries from tasks (tasks_waiting, tasks_on_workers).",
)
STATE = _table.gauge(
    "workqueue_manager_state",
    "1 for the state of a manager that is queried directly: answering, busy (it accepts a "
    "connection, but does not call wait), gone (nothing listens), unreachable, or refusing (the "
    "TLS setting or the password is wrong).",
    "state",
)

# What a foreman has of its own.
OWN = FieldMetrics("workqueue_", LABELS)
OWN.add(
    "manager_priority",
    "priority",
    "The manager's priority. Workers prefer a manager with a higher one.",
)
OWN.add(
    "workers_connected",
    "workers_connected",
    "Workers that are connected to the manager. A foreman counts as one.",
)
OWN.add("workers_idle", "workers_idle", "Connected workers that have no task.")
OWN.add("workers_busy", "workers_busy", "Connected workers that have a task.")
OWN.add(
    "workers_connecting",
    "workers_init",
    "Workers that have connected, but are not yet ready. Only TaskVine reports it.",
)
OWN.add(
    "workers_able",
    "workers_able",
    "Workers that are large enough for the largest limits of any category.",
)
OWN.add("workers_blocked", "workers_blocked", "Hosts whose workers the manager refuses.")
OWN.add(
    "workers_joined_total", "workers_joined", "Connections that workers have made to the manager."
)
OWN.add("workers_removed_total", "workers_removed", "Workers that left, for any reason.")
OWN.add(
    "workers_lost_total",
    "workers_lost",
    "Connections to the manager that broke, such as when a signal or a time limit ended a worker. "
    "Clients that are not workers can count too.",
)
OWN.add(
    "workers_idled_out_total", "workers_idled_out", "Workers that left because they got no tasks."
)
OWN.add("workers_released_total", "workers_released", "Workers that the manager released.")
OWN.add(
    "workers_slow_total",
    "workers_slow",
    "Workers that the manager removed because they were too slow. Work Queue calls this "
    "workers_fast_aborted.",
)
OWN.add("sent_bytes_total", "bytes_sent", "Bytes of task files that the manager sent to workers.")
OWN.add(
    "received_bytes_total",
    "bytes_received",
    "Bytes of task files that the manager received from workers.",
)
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
    "Time that the manager spent in each phase. The phase polling is idle time. Phases can "
    "overlap by a few percent.",
)
OWN.add(
    "manager_scheduling_seconds_total",
    "time_scheduling",
    "Time that the manager spent choosing workers, which is part of the send phase. Only TaskVine "
    "reports it.",
)
OWN.add(
    "manager_successful_receive_seconds_total",
    "time_receive_good",
    "Time that the manager spent receiving successful tasks, which is part of the receive phase.",
)

# What a foreman's parent counts too.
WORK = FieldMetrics("workqueue_", LABELS)
WORK.add("tasks_waiting", "tasks_waiting", "Tasks that are ready to run, and wait for a worker.")
WORK.add(
    "tasks_on_workers",
    "tasks_on_workers",
    "Tasks and libraries that were sent to workers, and whose results are not yet fetched.",
)
WORK.add(
    "tasks_running",
    "tasks_running",
    "Tasks that are running. Work Queue gives the number that the workers last reported. "
    "It is absent if TaskVine's report cannot tell libraries from tasks.",
)
WORK.add(
    "tasks_with_results",
    "tasks_with_results",
    "Tasks that have finished on a worker, and whose results are not yet fetched.",
)
WORK.add("tasks_left", "tasks_left", "Tasks that the application says it has yet to submit.")
WORK.add(
    "tasks_submitted_total",
    "tasks_submitted",
    "Tasks that the application submitted to the manager, without TaskVine's recovery tasks.",
)
WORK.add("tasks_dispatched_total", "tasks_dispatched", "Task attempts that were sent to workers.")
WORK.add(
    "tasks_done_total",
    "tasks_done",
    "Task attempts whose result the manager has fetched, including failed and retried ones.",
)
WORK.add(
    "tasks_failed_total",
    "tasks_failed",
    "Tasks that ended without success. Cancelled tasks and libraries do not count. For the "
    "manager, a non-zero exit code is still a success: see workqueue_task_results_total.",
)
WORK.add(
    "tasks_successful_total",
    "tasks_successful",
    "Tasks that succeeded. TaskVine reports it from 7.17.",
)
WORK.add("tasks_cancelled_total", "tasks_cancelled", "Tasks that the application cancelled.")
WORK.add(
    "tasks_exhausted_total",
    "tasks_exhausted_attempts",
    "Task attempts that exceeded a resource limit.",
)
WORK.add(
    "tasks_recovery_total",
    "tasks_recovery",
    "Tasks that were run to create lost files again. Only TaskVine reports it.",
)
WORK.add(
    "execute_seconds_total",
    "time_workers_execute",
    "Wall time that workers spent on task attempts that have ended.",
)
WORK.add(
    "successful_execute_seconds_total",
    "time_workers_execute_good",
    "Wall time of the task attempts that succeeded.",
)
WORK.add(
    "exhausted_execute_seconds_total",
    "time_workers_execute_exhaustion",
    "Wall time of the task attempts that exceeded a resource limit.",
)
WORK.add(
    "provided_workers", "workers_total", "Workers of the manager, including those behind foremen."
)
WORK.add(
    "largest_connection_workers",
    "workers_largest",
    "The most workers behind one connection to the manager, such as a foreman's.",
)
WORK.add(
    "cache_bytes",
    "inuse_cache",
    "The size of the files that are cached on the workers. Only TaskVine reports it.",
)
WORK.add_resources("provided_{}", "{}_total", "{} that the manager's workers have.")
WORK.add_resources(
    "allocated_{}",
    "{}_inuse",
    "{} that the manager has allocated to tasks. This is not measured use.",
)
WORK.add_resources(
    "largest_worker_{}",
    "{}_largest",
    "{} of the largest connected worker. Only Work Queue reports it.",
)
WORK.add_resources(
    "demanded_{}",
    "tasks_total_{}",
    "{} that the manager's tasks hold, or have declared while they wait.",
)
WORK.add_resources(
    "estimated_capacity_{}",
    "capacity_{}",
    "{} that the manager could keep busy, by its own estimate.",
)
WORK.add(
    "estimated_capacity_tasks",
    "capacity_tasks",
    "Tasks that the manager could keep running at once, by its own estimate.",
)
WORK.add(
    "estimated_capacity_latest_tasks",
    "capacity_instantaneous",
    "Tasks that the manager could keep running at once, estimated from the last task alone.",
)
WORK.add(
    "estimated_capacity_weighted_tasks",
    "capacity_weighted",
    "Tasks that the manager could keep running at once. The estimate is smoothed by one step at "
    "each report or query.",
)

FOREMAN = FieldMetrics("workqueue_foreman_", LABELS)
FOREMAN.add("tasks_waiting", "tasks_waiting", "Tasks waiting at a foreman.")
FOREMAN.add("tasks_on_workers", "tasks_on_workers", "Tasks on a foreman's workers.")
FOREMAN.add("tasks_running", "tasks_running", "Tasks running on a foreman's workers.")
FOREMAN.add("tasks_done_total", "tasks_done", "Task attempts whose result a foreman has fetched.")
FOREMAN.add("provided_cores", "cores_total", "Cores that a foreman's workers have.")
FOREMAN.add("allocated_cores", "cores_inuse", "Cores allocated to tasks on a foreman's workers.")


def labels_of(manager: Manager) -> Labels:
    return manager.name, label_text(manager.project), label_text(manager.user)


def fill(samples: Samples, managers: Sequence[ManagerRun]) -> None:
    own: tuple[list[Row], list[Row]] = ([], [])  # the reporting, and the silent
    work: tuple[list[Row], list[Row]] = ([], [])
    foremen: tuple[list[Row], list[Row]] = ([], [])
    for manager in managers:
        labels = labels_of(manager)
        samples.set(INFO, (*labels, manager.engine, label_text(manager.version)), 1)
        samples.set(REPORTING, labels, None if manager.may_be_dead else manager.reporting)
        samples.set(LAST_REPORT, labels, manager.report_time)
        samples.set(START, labels, manager.start_time)
        if manager.reporting:
            tls = "" if manager.tls is None else str(manager.tls).lower()
            samples.set(
                CONNECTION_INFO, (*labels, tls, label_text(manager.preferred_connection)), 1
            )
        if manager.parent is None:
            samples.set(UNFINISHED, labels, manager.figures.tasks_unfinished)
        else:
            samples.set(FOREMAN_INFO, (*labels, label_text(manager.parent)), 1)
        for rows in (own, work if manager.parent is None else foremen):
            rows[not manager.reporting].append((labels, manager.numbers))
    OWN.fill(samples, *own)
    WORK.fill(samples, *work)
    FOREMAN.fill(samples, *foremen)
    _fill_categories(samples, managers)
    _fill_hosts(samples, managers)


CATEGORY = FieldMetrics("workqueue_category_", f"{LABELS} category")
CATEGORY.add(
    "tasks_waiting",
    "tasks_waiting",
    "Tasks of the category that are ready to run, and wait for a worker.",
)
CATEGORY.add(
    "tasks_running",
    "tasks_running",
    "Tasks of the category that were sent to workers, and have not finished.",
)
CATEGORY.add(
    "tasks_on_workers",
    "tasks_on_workers",
    "Tasks of the category that were sent to workers, and whose results are not yet fetched. Only "
    "Work Queue reports it.",
)
CATEGORY.add(
    "tasks_done_total",
    "tasks_done",
    "Tasks of the category that succeeded. Unlike workqueue_tasks_done_total, it leaves out "
    "failed attempts.",
)
CATEGORY.add(
    "tasks_failed_total",
    "tasks_failed",
    "Task attempts of the category that failed. A manager does not list a category whose tasks "
    "have all failed.",
)
CATEGORY.add(
    "tasks_successful_total",
    "tasks_successful",
    "Tasks of the category that succeeded. TaskVine reports it from 7.17.",
)
CATEGORY.add(
    "workers_able", "workers_able", "Workers that are large enough for the category's limits."
)
CATEGORY.add(
    "first_allocation_tasks",
    "first_allocation_count",
    "Tasks of the category that have the first allocation of resources.",
)
CATEGORY.add(
    "retry_allocation_tasks",
    "max_allocation_count",
    "Tasks of the category that have the largest allocation of resources.",
)
CATEGORY.add_resources(
    "limit_{}", "max_{}", "{} that one task of the category may use, as the application declared."
)
CATEGORY.add_resources(
    "peak_{}", "max_seen.{}", "{} that the category's largest task used, if monitoring is on."
)
CATEGORY.add_resources(
    "first_allocation_{}",
    "first_allocation.{}",
    "{} that a task of the category gets for its first attempt.",
)
CATEGORY.add_resources(
    "retry_allocation_{}",
    "max_allocation.{}",
    "{} that a task of the category gets after it exceeded its first allocation.",
)


def _fill_categories(samples: Samples, managers: Sequence[ManagerRun]) -> None:
    rows: tuple[list[Row], list[Row]] = ([], [])  # the reporting, and the silent
    for manager in managers:
        if manager.parent is None:
            labels = labels_of(manager)
            rows[not manager.reporting].extend(
                ((*labels, label_text(each.name)), each.numbers) for each in manager.categories
            )
    CATEGORY.fill(samples, *rows)


HOST = FieldMetrics("workqueue_worker_", f"{LABELS} host")
HOST.add(
    "connections",
    "workers",
    "Workers of the manager on this host. Foremen are left out, and --workqueue.max-worker-hosts "
    "limits the hosts.",
)
HOST.add("tasks_running", "total_tasks_running", "Tasks assigned to the host's workers.")
HOST.add(
    "tasks_done_total",
    "total_tasks_complete",
    "Task attempts that the manager fetched from this host. A worker that has left counts with "
    "its last known figure.",
)
HOST.add(
    "transferred_bytes_total",
    "total_bytes_transferred",
    "Bytes of the files that the manager transferred to and from this host.",
)
HOST.add(
    "transfer_seconds_total",
    "total_transfer_time",
    "Time that the manager spent transferring files to and from this host.",
)
HOST.add_resources("provided_{}", "{}_total", "{} that the host's workers have.")
HOST.add_resources("allocated_{}", "{}_inuse", "{} allocated to tasks on the host.")


def _fill_hosts(samples: Samples, managers: Sequence[ManagerRun]) -> None:
    rows: list[Row] = [
        ((*labels_of(manager), worker.host), worker.numbers)
        for manager in managers
        for worker in manager.worker_hosts
    ]
    HOST.fill(samples, rows)
