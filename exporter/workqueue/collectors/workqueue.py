"""The collector `workqueue`: chooses the managers and factories that get series."""

from msgspec.structs import replace

from exporter.core.collector import PUBLIC, Collector
from exporter.core.inputs import OnlyIf
from exporter.core.metrics import OMITTED, Samples
from exporter.workqueue.collectors import caps, category, factory, logged, manager, worker, workflow
from exporter.workqueue.inputs import HAS_SOURCES, ROSTER, SELECTION, SETTINGS
from exporter.workqueue.model import Roster
from exporter.workqueue.selection import Selection
from exporter.workqueue.settings import WorkQueueSettings


def build(roster: Roster, settings: WorkQueueSettings, selection: Selection) -> Samples:
    samples = Samples()
    elsewhere = {contact.name for contact in roster.contacts if contact.is_elsewhere}
    here = [each for each in roster.managers if each.name not in elsewhere]
    all_managers = list(filter(selection.has_manager, here))
    all_factories = list(filter(selection.has_factory, roster.factories))
    room = settings.max_series - logged.room_to_keep(all_managers, settings)
    ordinary = replace(settings, max_series=room)
    managers, factories, omitted = caps.choose(all_managers, all_factories, ordinary)
    # A log that may repeat another run gives only the series that no other source has.
    distinct = [each for each in managers if not each.may_repeat]
    manager.fill(samples, distinct)
    factory.fill(samples, factories)
    category.fill(samples, distinct)
    worker.fill(samples, distinct)
    omitted += workflow.fill(samples, roster.workflows, selection, settings.max_managers)
    # A manager's own target reads no logs, so their series are here for that manager too.
    probed = [m for m in roster.managers if m.name in elsewhere and selection.has_manager(m)]
    omitted += logged.fill(samples, [*managers, *probed], settings)
    samples.set(OMITTED, ("workqueue",), omitted + roster.omitted)

    records = {each.name: each for each in here}
    for contact in roster.contacts:
        known = records.get(contact.name, contact.last)
        if not contact.is_elsewhere and (not known or selection.has_manager(known)):
            project_and_user = manager.labels_of(known)[1:] if known else ("", "")
            samples.set(manager.STATE, (contact.name, *project_and_user, contact.state), 1)
    return samples


COLLECTOR = Collector(
    "workqueue",
    inputs=[OnlyIf(HAS_SOURCES, ROSTER), SETTINGS, SELECTION],
    privacy=PUBLIC,
    build=build,
)
