"""The series of the workers of a manager that is queried directly, by host."""

from collections.abc import Sequence

from exporter.core.metrics import Samples
from exporter.workqueue.collectors.fields import FieldMetrics, Row
from exporter.workqueue.collectors.manager import LABELS, labels_of
from exporter.workqueue.model import Manager

FIELDS = FieldMetrics("workqueue_worker_", f"{LABELS} host")
FIELDS.add(
    "connections",
    "workers",
    "Workers on the host. Foremen are left out, and hosts are capped by "
    "--workqueue.max-worker-hosts.",
)
FIELDS.add("tasks_running", "total_tasks_running", "Tasks assigned to the host's workers.")
FIELDS.add(
    "tasks_done_total",
    "total_tasks_complete",
    "Attempts fetched from the host; a worker that left counts as it was last seen.",
)
FIELDS.add("transferred_bytes_total", "total_bytes_transferred", "Files to and from the host.")
FIELDS.add("transfer_seconds_total", "total_transfer_time", "Time spent on those transfers.")
FIELDS.add_resources("provided_{}", "{}_total", "{} that the host's workers have.")
FIELDS.add_resources("allocated_{}", "{}_inuse", "{} allocated to tasks on the host.")


def fill(samples: Samples, managers: Sequence[Manager]) -> None:
    rows: list[Row] = [
        ((*labels_of(manager), worker.host), worker.numbers)
        for manager in managers
        for worker in manager.worker_hosts
    ]
    FIELDS.fill(samples, rows)
