"""The collector `workqueue`: chooses the managers and factories that get series."""

from typing import TypeVar

from exporter.core.collector import PUBLIC, Collector
from exporter.core.inputs import OnlyIf
from exporter.core.metrics import OMITTED, Samples
from exporter.workqueue.collectors import category, factory, manager, worker
from exporter.workqueue.inputs import HAS_SOURCES, ROSTER, SELECTION, SETTINGS
from exporter.workqueue.model import Factory, Manager, Roster
from exporter.workqueue.selection import Selection
from exporter.workqueue.settings import WorkQueueSettings

R = TypeVar("R", Manager, Factory)


def build(roster: Roster, settings: WorkQueueSettings, selection: Selection) -> Samples:
    samples = Samples()
    elsewhere = {contact.name for contact in roster.contacts if contact.is_elsewhere}
    here = [each for each in roster.managers if each.name not in elsewhere]
    all_managers = list(filter(selection.has_manager, here))
    all_factories = list(filter(selection.has_factory, roster.factories))
    managers = _liveliest(all_managers, settings.max_managers)
    factories = _liveliest(all_factories, settings.max_managers)
    omitted = len(all_managers) + len(all_factories) - len(managers) - len(factories)
    manager.fill(samples, managers)
    factory.fill(samples, factories)
    omitted += category.fill(samples, managers, settings.max_categories)
    omitted += worker.fill(samples, managers, settings.max_worker_hosts)
    samples.set(OMITTED, ("workqueue",), omitted)

    records = {each.name: each for each in here}
    for contact in roster.contacts:
        known = records.get(contact.name, contact.last)
        if not contact.is_elsewhere and (not known or selection.has_manager(known)):
            project_and_user = manager.labels_of(known)[1:] if known else ("", "")
            samples.set(manager.STATE, (contact.name, *project_and_user, contact.state), 1)
    return samples


def _liveliest(records: list[R], cap: int) -> list[R]:
    """Those that report go first, then those with unfinished tasks."""
    if len(records) <= cap:
        return records
    return sorted(
        records, key=lambda each: (not each.reporting, not each.numbers.get("tasks_unfinished"))
    )[:cap]


COLLECTOR = Collector(
    "workqueue",
    inputs=[OnlyIf(HAS_SOURCES, ROSTER), SETTINGS, SELECTION],
    privacy=PUBLIC,
    build=build,
)
