"""The series of a manager's task categories."""

from collections.abc import Sequence

from exporter.core.metrics import Samples, label_text
from exporter.workqueue.collectors.fields import FieldMetrics, Row
from exporter.workqueue.collectors.manager import LABELS, labels_of
from exporter.workqueue.model import Manager, Numbers

FIELDS = FieldMetrics("workqueue_category_", f"{LABELS} category")
FIELDS.add("tasks_waiting", "tasks_waiting", "Tasks that are ready, and not on a worker.")
FIELDS.add("tasks_running", "tasks_running", "Tasks dispatched and not yet finished.")
FIELDS.add("tasks_on_workers", "tasks_on_workers", "Tasks dispatched, not fetched; Work Queue.")
FIELDS.add(
    "tasks_done_total",
    "tasks_done",
    "Tasks that succeeded; from TaskVine 7.17, all attempts. Categories do not add up to the "
    "manager's figure.",
)
FIELDS.add(
    "tasks_failed_total",
    "tasks_failed",
    "Attempts that failed. A manager does not list a category whose tasks have all failed.",
)
FIELDS.add("tasks_successful_total", "tasks_successful", "Tasks that succeeded; TaskVine 7.17.")
FIELDS.add("workers_able", "workers_able", "Workers that fit the category's limits.")
FIELDS.add("first_allocation_tasks", "first_allocation_count", "Tasks at their first allocation.")
FIELDS.add("retry_allocation_tasks", "max_allocation_count", "Tasks at the largest allocation.")
FIELDS.add_resources("limit_{}", "max_{}", "{} declared as the limit for one task.")
FIELDS.add_resources("peak_{}", "max_seen.{}", "{} that one task used at most, if monitored.")
FIELDS.add_resources("first_allocation_{}", "first_allocation.{}", "{} that a task gets at first.")
FIELDS.add_resources(
    "retry_allocation_{}", "max_allocation.{}", "{} that a task gets after it ran out."
)


def fill(samples: Samples, managers: Sequence[Manager], cap: int) -> int:
    """Returns how many categories were left out. Those with unfinished tasks go first."""
    rows: tuple[list[Row], list[Row]] = ([], [])  # the reporting, and the silent
    omitted = 0
    for manager in managers:
        if manager.parent is not None:
            continue
        labels = labels_of(manager)
        by_label: dict[str, Numbers] = {}
        for category in sorted(manager.categories, key=lambda each: each.name):
            by_label.setdefault(label_text(category.name), category.numbers)
        kept = sorted(by_label.items(), key=lambda each: not _is_active(each[1]))[:cap]
        omitted += len(manager.categories) - len(kept)
        rows[not manager.reporting].extend(((*labels, name), numbers) for name, numbers in kept)
    FIELDS.fill(samples, *rows)
    return omitted


def _is_active(numbers: Numbers) -> bool:
    return bool(numbers.get("tasks_waiting") or numbers.get("tasks_running"))
