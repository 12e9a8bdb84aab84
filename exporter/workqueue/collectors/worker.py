"""The series of the workers of a manager that is queried directly, by host."""

from collections.abc import Sequence

from exporter.core.metrics import Samples
from exporter.workqueue.collectors.fields import FieldMetrics, Row
from exporter.workqueue.collectors.manager import LABELS, labels_of
from exporter.workqueue.model import ManagerRun

FIELDS = FieldMetrics("workqueue_worker_", f"{LABELS} host")
FIELDS.add(
    "connections",
    "workers",
    "Workers of the manager on this host. Foremen are left out, and --workqueue.max-worker-hosts "
    "limits the hosts.",
)
FIELDS.add("tasks_running", "total_tasks_running", "Tasks assigned to the host's workers.")
FIELDS.add(
    "tasks_done_total",
    "total_tasks_complete",
    "Task attempts that the manager fetched from this host. A worker that has left counts with "
    "its last known figure.",
)
FIELDS.add(
    "transferred_bytes_total",
    "total_bytes_transferred",
    "Bytes of the files that the manager transferred to and from this host.",
)
FIELDS.add(
    "transfer_seconds_total",
    "total_transfer_time",
    "Time that the manager spent transferring files to and from this host.",
)
FIELDS.add_resources("provided_{}", "{}_total", "{} that the host's workers have.")
FIELDS.add_resources("allocated_{}", "{}_inuse", "{} allocated to tasks on the host.")


def fill(samples: Samples, managers: Sequence[ManagerRun]) -> None:
    rows: list[Row] = [
        ((*labels_of(manager), worker.host), worker.numbers)
        for manager in managers
        for worker in manager.worker_hosts
    ]
    FIELDS.fill(samples, rows)
