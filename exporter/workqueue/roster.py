"""Merges what the sources say, so that each manager appears once and never steps back."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from math import inf

from msgspec.structs import astuple, replace

from exporter.workqueue.model import (
    Contact,
    Factory,
    Listing,
    Manager,
    ManagerRun,
    Numbers,
    Roster,
    RunKey,
)
from exporter.workqueue.parse.jx import MANAGER_COUNTERS

REMEMBERED_SECONDS = 3600
MAX_REMEMBERED = 50_000

# TaskVine's failures are worked out from other counts, and whatever is on a worker can hide some.
_AT_LEAST = ("tasks_failed", "attempts_of_no_task")
_RISING = tuple(name for name in MANAGER_COUNTERS if name not in _AT_LEAST)

# Managers that one user starts in the same second, on several hosts, can share a port. So records
# of a run are paired by the best evidence first, and only where one of each is left.
_EVIDENCE: tuple[Callable[[Manager], Hashable], ...] = (
    lambda manager: manager.name,
    lambda manager: manager.address,
    lambda manager: manager.exact_start_time,
    lambda manager: True,
)


@dataclass(eq=False, slots=True)
class _Reports:
    """The reports on one run. `first` names it; `current` has those that sources serve now."""

    first: Manager
    current: list[Manager]
    is_direct: bool = False
    has_ended: bool = False  # it used to answer, and now nothing listens
    parent: str | None = None  # the manager that lists it among its foremen


class Merger:
    """Remembers what it has published. Safe to call from several threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._published: dict[tuple[str, RunKey], tuple[float, Manager]] = {}

    def merge(self, saved: Sequence[list[Listing] | None], contacts: list[Contact]) -> Roster:
        """`saved` has the listings of each catalog and file, or None where it is down."""
        listings = [listing for each in saved for listing in each or ()]
        runs: dict[RunKey, list[_Reports]] = defaultdict(list)
        for contact in contacts:
            if contact.last:
                _add_direct(runs[contact.last.key], contact.last, contact)
        names = {str(each.address).lower(): each.name for each in contacts}
        for listing in listings:
            by_run: dict[RunKey, list[Manager]] = defaultdict(list)
            for manager in listing.managers:
                by_run[manager.key].append(_renamed(manager, names) if names else manager)
            for run, managers in by_run.items():
                _add_listed(runs[run], managers)
        _find_foremen([each for same in runs.values() for each in same if each.is_direct])
        with self._lock:
            now = time.monotonic()
            merged = [self._choose(each, now) for each in _one_per_name(runs.values())]
            self._forget(now, len(merged))
        factories: dict[tuple[str, str], Factory] = {}
        everywhere = (factory for listing in listings for factory in listing.factories)
        for factory in sorted(everywhere, key=lambda each: each.report_time):
            factories[factory.key, factory.engine] = factory
        makeflow_users = frozenset().union(*(each.makeflow_users for each in listings))
        is_whole = all(each is not None for each in saved)
        return Roster(
            merged,
            list(factories.values()),
            makeflow_users,
            contacts,
            listings_up=is_whole,
            omitted=sum(each.omitted for each in listings),
            cut_users=frozenset().union(*(each.cut_users for each in listings)),
            workflows=[workflow for each in listings for workflow in each.workflows],
        )

    def _choose(self, run: _Reports, now: float) -> ManagerRun:
        key = (run.first.name, run.first.key)
        _, before = self._published.pop(key, (0, None))
        # A manager's own answer goes before a catalog's record, which anyone can write.
        best = run.current[0]
        for other in () if run.is_direct else run.current[1:]:
            best = _newer(best, other)
        if before and (_is_behind(best, before) or not run.is_direct):
            best = _newer(best, before)
        known = [*run.current, run.first, *([before] if before else [])]
        parents = [p for p in (*(each.parent for each in known), run.parent) if p is not None]
        best = replace(
            best,
            name=run.first.name,
            numbers=_with_known_failures(best, before),
            known_as=frozenset(each.host.lower() for each in (run.first, *run.current)),
            # A foreman's direct answers, and its last record, do not say that it is one.
            parent=max(parents, key=bool, default=None),
            worker_hosts=best.worker_hosts if run.is_direct else (),
            oldest_tasks=best.oldest_tasks if run.is_direct else {},
            reporting=not run.has_ended and any(each.reporting for each in run.current),
            is_late=all(each.is_late for each in run.current),
            report_time=max(each.report_time for each in (best, *run.current)),
        )
        self._published[key] = (now, best)
        return replace(run_of(best), is_queried=run.is_direct, has_gone=run.has_ended)

    def _forget(self, now: float, in_use: int) -> None:
        spare = len(self._published) - max(in_use, MAX_REMEMBERED)
        for index, (key, (seen, _)) in enumerate(list(self._published.items())):
            if index >= spare and seen > now - REMEMBERED_SECONDS:
                break
            del self._published[key]


def run_of(report: Manager) -> ManagerRun:
    return ManagerRun(*astuple(report), reported=report)  # type: ignore[misc]


def _renamed(manager: Manager, names: dict[str, str]) -> Manager:
    known = [names[key] for key in manager.endpoints if key in names]
    return replace(manager, name=known[0]) if known else manager


def _add_direct(known: list[_Reports], manager: Manager, contact: Contact) -> None:
    run = next((each for each in known if _may_be_same(each.first, manager)), None)
    if not run:
        known.append(run := _Reports(manager, []))
    run.has_ended = contact.state == "gone" and not run.is_direct
    if contact.is_served:
        run.current.append(manager)
        run.is_direct = True


def _add_listed(known: list[_Reports], managers: list[Manager]) -> None:
    free = list(known)
    for evidence in _EVIDENCE:
        if not (free and managers):
            break
        pairs: dict[Hashable, tuple[list[_Reports], list[Manager]]] = defaultdict(lambda: ([], []))
        for run in free:
            pairs[evidence(run.first)][0].append(run)
        for manager in managers:
            pairs[evidence(manager)][1].append(manager)
        free, managers = [], []
        for shared, (runs, found) in pairs.items():
            if shared and len(runs) == len(found) == 1 and _may_be_same(runs[0].first, found[0]):
                runs[0].current += found
                if not runs[0].first.host:  # a saved direct reply does not tell its host
                    runs[0].first = found[0]
            else:
                free += runs
                managers += found
    known += [_Reports(manager, [manager]) for manager in managers]


def _find_foremen(queried: list[_Reports]) -> None:
    """A foreman's answer does not say that it is one, but its parent lists its address and cores.

    A catalog's record would say so, and a run that has one is therefore no candidate.
    """
    for parent in queried:
        manager = parent.current[0]
        for foreman in manager.foremen:
            cores = foreman.figures.cores_total
            fitting = [
                each
                for each in queried
                if each is not parent and len(each.current) == 1
                if (each.first.engine, each.first.user) == (manager.engine, manager.user)
                if (each.first.address, each.first.figures.cores_total) == (foreman.host, cores)
            ]
            alike = [each for each in manager.foremen if each.host == foreman.host]
            if cores and len(fitting) <= len(alike):
                for each in fitting:
                    each.parent = manager.name


def _may_be_same(one: Manager, other: Manager) -> bool:
    if one.exact_start_time and other.exact_start_time:
        return one.exact_start_time == other.exact_start_time
    return one.name == other.name or (one.project == other.project and bool(one.start_time))


def _one_per_name(runs: Iterable[list[_Reports]]) -> Iterable[_Reports]:
    """A new manager on a port replaces the old one."""

    def rank(run: _Reports) -> tuple[bool, float, float]:
        latest = max(each.report_time for each in run.current)
        return run.is_direct, latest, run.first.start_time or 0

    chosen: dict[Hashable, _Reports] = {}
    for run in (run for each in runs for run in each if run.current):
        first = run.first
        key = first.name if first.host else (first.name, first.project, first.user)
        if key not in chosen or rank(run) >= rank(chosen[key]):
            chosen[key] = run
    return chosen.values()


def _with_known_failures(manager: Manager, before: Manager | None) -> Numbers:
    known, now = before.numbers if before else {}, manager.numbers
    higher = {name: known[name] for name in _AT_LEAST if known.get(name, 0) > now.get(name, inf)}
    return now | higher if higher else now


def _is_behind(one: Manager, other: Manager) -> bool:
    mine, theirs = one.numbers, other.numbers
    return any(name in mine and name in theirs and mine[name] < theirs[name] for name in _RISING)


def _newer(one: Manager, other: Manager) -> Manager:
    """By their counters, since the sources' clocks may differ; failing that, by time."""
    is_behind, is_ahead = _is_behind(one, other), _is_behind(other, one)
    if is_behind == is_ahead:
        return other if other.report_time > one.report_time else one
    return other if is_behind else one
