"""Chooses the managers, categories, hosts and factories that get series."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from exporter.core.shares import share_out
from exporter.workqueue.model import Factory, ManagerRun
from exporter.workqueue.settings import WorkQueueSettings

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


def _capped(manager: ManagerRun, settings: WorkQueueSettings) -> ManagerRun:
    return replace(
        manager,
        categories=manager.categories[: settings.max_categories],
        worker_hosts=manager.worker_hosts[: settings.max_worker_hosts],
    )


def _details(manager: ManagerRun) -> int:
    return len(manager.categories) + manager.omitted_categories + len(manager.worker_hosts)


def _detail_series(manager: ManagerRun) -> int:
    in_categories = sum(len(each.numbers) for each in manager.categories)
    return in_categories + sum(len(each.numbers) for each in manager.worker_hosts)


def _liveliest(records: Sequence[R], cap: int) -> list[R]:
    """Those that report go first, then those with unfinished tasks."""
    ranked = sorted(records, key=lambda each: (not each.reporting, not _has_work(each)))
    return share_out(ranked, cap, lambda each: each.user)


def _has_work(record: ManagerRun | Factory) -> bool:
    return record.numbers.get("tasks_unfinished", record.numbers.get("tasks_on_workers", 0)) > 0
