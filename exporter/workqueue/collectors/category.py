"""The series of a manager's task categories."""

from collections.abc import Sequence

from exporter.core.metrics import Samples, label_text
from exporter.workqueue.collectors.fields import FieldMetrics, Row
from exporter.workqueue.collectors.logged import OLDEST
from exporter.workqueue.collectors.manager import LABELS, labels_of
from exporter.workqueue.model import ManagerRun

FIELDS = FieldMetrics("workqueue_category_", f"{LABELS} category")
FIELDS.add(
    "tasks_waiting",
    "tasks_waiting",
    "Tasks of the category that are ready to run, and wait for a worker.",
)
FIELDS.add(
    "tasks_running",
    "tasks_running",
    "Tasks of the category that were sent to workers, and have not finished.",
)
FIELDS.add(
    "tasks_on_workers",
    "tasks_on_workers",
    "Tasks of the category that were sent to workers, and whose results are not yet fetched. Only "
    "Work Queue reports it.",
)
FIELDS.add(
    "tasks_done_total",
    "tasks_done",
    "Tasks of the category that succeeded. Unlike workqueue_tasks_done_total, it leaves out "
    "failed attempts.",
)
FIELDS.add(
    "tasks_failed_total",
    "tasks_failed",
    "Task attempts of the category that failed. A manager does not list a category whose tasks "
    "have all failed.",
)
FIELDS.add(
    "tasks_successful_total",
    "tasks_successful",
    "Tasks of the category that succeeded. TaskVine reports it from 7.17.",
)
FIELDS.add(
    "workers_able", "workers_able", "Workers that are large enough for the category's limits."
)
FIELDS.add(
    "first_allocation_tasks",
    "first_allocation_count",
    "Tasks of the category that have the first allocation of resources.",
)
FIELDS.add(
    "retry_allocation_tasks",
    "max_allocation_count",
    "Tasks of the category that have the largest allocation of resources.",
)
FIELDS.add_resources(
    "limit_{}", "max_{}", "{} that one task of the category may use, as the application declared."
)
FIELDS.add_resources(
    "peak_{}", "max_seen.{}", "{} that the category's largest task used, if monitoring is on."
)
FIELDS.add_resources(
    "first_allocation_{}",
    "first_allocation.{}",
    "{} that a task of the category gets for its first attempt.",
)
FIELDS.add_resources(
    "retry_allocation_{}",
    "max_allocation.{}",
    "{} that a task of the category gets after it exceeded its first allocation.",
)


def fill(samples: Samples, managers: Sequence[ManagerRun]) -> None:
    rows: tuple[list[Row], list[Row]] = ([], [])  # the reporting, and the silent
    for manager in managers:
        if manager.parent is None:
            labels = labels_of(manager)
            rows[not manager.reporting].extend(
                ((*labels, label_text(each.name)), each.numbers) for each in manager.categories
            )
            _fill_oldest(samples, manager)
    FIELDS.fill(samples, *rows)


def _fill_oldest(samples: Samples, manager: ManagerRun) -> None:
    if manager.reporting and not manager.tasks:
        for category in manager.categories:
            if task := manager.oldest_tasks.get(category.name):
                age = max(manager.report_time - task.start_time, 0)
                samples.set(OLDEST, (*labels_of(manager), label_text(category.name)), age)
