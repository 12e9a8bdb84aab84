"""Pairs records of one run, but only where no other pairing is possible."""

import bisect
import math
import os
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from msgspec.structs import replace

from exporter.workqueue.logs.model import CategoryLog, RunLog, Tasks
from exporter.workqueue.logs.tally import UNKNOWN
from exporter.workqueue.parse.jx import MANAGER_COUNTERS

QUEUE_FIGURES = ("tasks_waiting", "tasks_unfinished", "tasks_submitted")
_TOGETHER_SECONDS = 0.1


class Started(Protocol):
    @property
    def start_time(self) -> float | None: ...


A = TypeVar("A", bound=Started)
B = TypeVar("B", bound=Started)
Evidence = Sequence[tuple[float, Callable[[A, B], bool]]]


def pair_up(
    left: Sequence[A], right: Sequence[B], evidence: Evidence[A, B]
) -> tuple[list[tuple[A, B]], list[A], list[B]]:
    """The pairs, and what is left of each side.

    `evidence` has the best first: how many seconds the starts may lie apart, and what else must
    hold. Two items pair only if they fit each other and nothing else.
    """
    pairs: list[tuple[A, B]] = []
    ones, others = list(left), sorted(right, key=_start)
    for within, fits in evidence:
        if not (ones and others):
            break
        times = list(map(_start, others))
        fitting = [
            (a, b)
            for a, one in enumerate(ones)
            for b in range(
                bisect.bisect_left(times, _start(one) - within),
                bisect.bisect(times, _start(one) + within),
            )
            if fits(one, others[b])
        ]
        lefts, rights = Counter(a for a, _ in fitting), Counter(b for _, b in fitting)
        found = {a: b for a, b in fitting if lefts[a] == rights[b] == 1}
        pairs += [(ones[a], others[b]) for a, b in found.items()]
        taken = set(found.values())
        ones = [each for a, each in enumerate(ones) if a not in found]
        others = [each for b, each in enumerate(others) if b not in taken]
    return pairs, ones, others


def _start(item: Started) -> float:
    return item.start_time or 0


def with_performance(runs: list[RunLog]) -> list[RunLog]:
    """Each run once, with the figures of its performance log."""
    # Another account's copy of a log, under another --workqueue.log, must not take the run.
    by_trust = sorted(runs, key=lambda run: (run.is_alive, -run.write_delay))
    owners = {(run.start_time, run.pid): run.user for run in by_trust}
    runs = [run for run in runs if run.user == owners[run.start_time, run.pid]]
    by_completeness = sorted(runs, key=lambda run: (run.last_time, len(run.numbers)))
    copies = {(run.engine, run.start_time, run.pid): run for run in by_completeness}
    pairs, alone, only_figures = pair_up(
        [run for run in copies.values() if run.tasks],
        [run for run in copies.values() if not run.tasks],
        _EVIDENCE,
    )
    return sorted((*(_combined(*pair) for pair in pairs), *alone, *only_figures), key=_start)


def may_be_one_run(run: RunLog, performance: RunLog) -> bool:
    """Not if the performance log counts more tasks than the other had at a later time."""
    first, last = performance.first_numbers, performance.numbers
    since = last.get("tasks_submitted", 0) - first.get("tasks_submitted", 0)
    is_ahead = since > run.numbers.get("tasks_submitted", math.inf)
    is_too_far = is_ahead and performance.last_time < run.last_time
    return (run.engine, run.user) == (performance.engine, performance.user) and not is_too_far


def _is_beside(run: RunLog, performance: RunLog) -> bool:
    is_near = os.path.dirname(run.path) == os.path.dirname(performance.path)
    return is_near and may_be_one_run(run, performance)


def _overlaps(run: RunLog, performance: RunLog) -> bool:
    """For a transactions log that was cut, and for Makeflow's, whose other log begins later."""
    folder = os.path.dirname(run.path)
    if folder == os.path.dirname(performance.path) and os.path.basename(folder) == "vine-logs":
        return True  # TaskVine makes that folder for one run
    if run.path == f"{performance.path}.tr":
        first, second = run, performance
    elif run.tasks and not run.tasks.is_whole:
        first, second = performance, run
    else:
        return False
    is_within = first.start_time <= second.start_time <= (first.end_time or math.inf)
    return is_within and _is_beside(run, performance)


# An application opens its two logs one after the other. Where many start at once, the shorter
# times tell them apart.
_EVIDENCE = (
    (0.002, _is_beside),
    (0.002, may_be_one_run),
    (_TOGETHER_SECONDS, _is_beside),
    (5, _is_beside),
    (math.inf, _overlaps),
)


def _combined(run: RunLog, performance: RunLog) -> RunLog:
    figures = performance.numbers
    if run.tasks and abs(run.start_time - performance.start_time) < _TOGETHER_SECONDS:
        tasks = _with_early_tasks(run.tasks, performance.first_numbers)
        run = replace(run, tasks=tasks, numbers=tasks.numbers)
    # Work Queue can leave its last changes out of the performance log for any length of time.
    if run.numbers.get("workers_connected") not in (None, figures.get("workers_connected")):
        figures = {name: value for name, value in figures.items() if name in MANAGER_COUNTERS}
    last_time = max(run.last_time, performance.last_time)
    first_row = performance.first_numbers
    return replace(run, numbers=figures | run.numbers, first_numbers=first_row, last_time=last_time)


def _with_early_tasks(tasks: Tasks, first_row: dict[str, float]) -> Tasks:
    """Makeflow submits its first tasks before it opens the logs, so only that row counts them."""
    if tasks.unannounced is None or not tasks.is_whole:
        return tasks
    if first_row.get("workers_joined"):
        return replace(tasks, is_whole=False, numbers={})
    early = max(0, int(first_row.get("tasks_waiting", 0)) - tasks.unannounced)
    categories = {each.name: each for each in tasks.categories}
    if early:
        unknown = categories.get(UNKNOWN, CategoryLog(UNKNOWN))
        categories[UNKNOWN] = replace(unknown, waiting=unknown.waiting + early)
    numbers = tasks.numbers | {name: tasks.numbers[name] + early for name in QUEUE_FIGURES}
    return replace(tasks, numbers=numbers, categories=tuple(categories.values()), unannounced=None)
