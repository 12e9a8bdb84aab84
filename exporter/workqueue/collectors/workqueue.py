"""The collector `workqueue`: which managers get series under the caps, and factories' series."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from exporter.core.inputs import derived
from exporter.core.metrics import OMITTED, Samples, Table, label_text
from exporter.core.shares import share_out
from exporter.core.target import PUBLIC, Collector
from exporter.workqueue.collectors import logged, manager, workflow
from exporter.workqueue.collectors.manager import FieldMetrics, Row
from exporter.workqueue.model import Factory, ManagerRun, Roster
from exporter.workqueue.settings import Selection, WorkQueueSettings
from exporter.workqueue.system import HAS_SOURCES, ROSTER, SELECTION, SETTINGS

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


def _fill_factories(samples: Samples, factories: Sequence[Factory]) -> None:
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


R = TypeVar("R", ManagerRun, Factory)

_SERIES_WITHOUT_A_FIELD = 6  # at most: identity, state and times


class Chosen(NamedTuple):
    managers: list[ManagerRun]
    factories: list[Factory]
    omitted: int


class _Part(NamedTuple):
    record: ManagerRun | Factory
    is_detail: bool  # the manager's categories and hosts
    series: int


def choose(
    all_managers: Sequence[ManagerRun],
    all_factories: Sequence[Factory],
    settings: WorkQueueSettings,
) -> Chosen:
    """Each cap is shared out by user. A user loses categories and hosts before any manager."""
    managers = {
        each: _capped(each, settings) for each in _liveliest(all_managers, settings.max_managers)
    }
    factories = _liveliest(all_factories, settings.max_managers)
    records: list[ManagerRun | Factory] = [*factories, *managers.values()]
    parts = [_Part(each, False, len(each.numbers) + _SERIES_WITHOUT_A_FIELD) for each in records]
    parts += [_Part(each, True, _detail_series(each)) for each in managers.values()]
    kept = share_out(
        parts, settings.max_series, lambda part: part.record.user, cost=lambda part: part.series
    )
    shown = {part.record for part in kept}
    detailed = {part.record for part in kept if part.is_detail}
    omitted = len(all_managers) + len(all_factories) - len(shown)
    omitted += sum(_details(each) for each, capped in managers.items() if capped in shown)
    chosen = [
        each if each in detailed else replace(each, categories=(), worker_hosts=())
        for each in managers.values()
        if each in shown
    ]
    omitted -= sum(len(each.categories) + len(each.worker_hosts) for each in chosen)
    return Chosen(chosen, [each for each in factories if each in shown], omitted)


def _capped(run: ManagerRun, settings: WorkQueueSettings) -> ManagerRun:
    return replace(
        run,
        categories=run.categories[: settings.max_categories],
        worker_hosts=run.worker_hosts[: settings.max_worker_hosts],
    )


def _details(run: ManagerRun) -> int:
    return len(run.categories) + run.omitted_categories + len(run.worker_hosts)


def _detail_series(run: ManagerRun) -> int:
    in_categories = sum(len(each.numbers) for each in run.categories)
    return in_categories + sum(len(each.numbers) for each in run.worker_hosts)


def _liveliest(records: Sequence[R], cap: int) -> list[R]:
    """Those that report go first, then those with unfinished tasks."""
    ranked = sorted(records, key=lambda each: (not each.reporting, not _has_work(each)))
    return share_out(ranked, cap, lambda each: each.user)


def _has_work(record: ManagerRun | Factory) -> bool:
    own = record.figures
    return bool(own.tasks_on_workers if own.tasks_unfinished is None else own.tasks_unfinished)


def build(roster: Roster, settings: WorkQueueSettings, selection: Selection) -> Samples:
    samples = Samples()
    elsewhere = {contact.name for contact in roster.contacts if contact.is_elsewhere}
    here = [each for each in roster.managers if each.name not in elsewhere]
    all_managers = list(filter(selection.has_manager, here))
    all_factories = list(filter(selection.has_factory, roster.factories))
    room = settings.max_series - logged.room_to_keep(all_managers, settings)
    ordinary = replace(settings, max_series=room)
    managers, factories, omitted = choose(all_managers, all_factories, ordinary)
    # A log that may repeat another run gives only the series that no other source has.
    distinct = [each for each in managers if not each.may_repeat]
    manager.fill(samples, distinct)
    _fill_factories(samples, factories)
    for each in distinct:
        _fill_oldest(samples, each)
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


def _fill_oldest(samples: Samples, run: ManagerRun) -> None:
    """From a query, where no log tells it."""
    if run.reporting and run.parent is None and not run.tasks:
        for category in run.categories:
            if task := run.oldest_tasks.get(category.name):
                age = max(run.report_time - task.start_time, 0)
                samples.set(
                    logged.OLDEST, (*manager.labels_of(run), label_text(category.name)), age
                )


COLLECTOR = Collector(
    "workqueue", derived(build, ROSTER, SETTINGS, SELECTION, also=[HAS_SOURCES]), privacy=PUBLIC
)
