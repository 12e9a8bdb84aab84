"""The series of a factory, which submits workers to a batch system."""

from collections.abc import Sequence

from exporter.core.metrics import Samples, Table, label_text
from exporter.workqueue.collectors.fields import FieldMetrics, Row
from exporter.workqueue.model import Factory

LABELS = "factory project user"

_table = Table("workqueue", LABELS)
INFO = _table.gauge(
    "workqueue_factory_info",
    "Always 1, for each factory. The label factory is its key in the catalog, and project is the "
    "pattern of the projects that it serves (factory_name, type, version, project_regex).",
    "name engine version",
)
REPORTING = _table.gauge(
    "workqueue_factory_reporting",
    "1 while the factory reports. It is 0 after 5 minutes without a report, and the factory's "
    "other figures are then absent (lastheardfrom).",
)
LAST_REPORT = _table.gauge(
    "workqueue_factory_last_report_time_seconds", "When the factory last reported (lastheardfrom)."
)

FIELDS = FieldMetrics("workqueue_factory_", LABELS)
FIELDS.add(
    "workers_needed", "workers_needed", "The number of workers that the factory wants to have."
)
FIELDS.add(
    "workers_submitted", "workers_submitted", "Worker jobs of the factory that have not ended."
)
FIELDS.add(
    "workers_requested",
    "workers_requested",
    "Worker jobs that the factory requested in its last cycle.",
)
FIELDS.add(
    "workers_to_connect",
    "workers_to_connect",
    "Workers that the factory has submitted, and that have not yet connected.",
)
FIELDS.add("workers_maximum", "max_workers", "The most workers that the factory may keep.")
FIELDS.add("managers", "managers", "Managers that the factory serves.")


def fill(samples: Samples, factories: Sequence[Factory]) -> None:
    rows: list[Row] = []
    for factory in factories:
        labels = (factory.key, label_text(factory.project), label_text(factory.user))
        identity = (label_text(factory.name), factory.engine, label_text(factory.version))
        samples.set(INFO, labels + identity, 1)
        samples.set(REPORTING, labels, factory.reporting)
        samples.set(LAST_REPORT, labels, factory.report_time)
        if factory.reporting:
            rows.append((labels, factory.numbers))
    FIELDS.fill(samples, rows)
