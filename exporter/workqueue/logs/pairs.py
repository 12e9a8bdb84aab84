"""Pairs records of one run, but only where no other pairing is possible."""

import bisect
import math
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from msgspec.structs import replace

from exporter.workqueue.logs.model import CategoryLog, RunLog, Tasks
from exporter.workqueue.logs.tally import UNKNOWN
from exporter.workqueue.model import Figures
from exporter.workqueue.parse.jx import MANAGER_COUNTERS

QUEUE_FIGURES = ("tasks_waiting", "tasks_unfinished", "tasks_submitted")
_TOGETHER_SECONDS = 0.1
_COPY_SECONDS = 1  # a file that changed so long after its last line may be a copy
_MOST_PIECES = 20  # of one run that are compared with each other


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
    by_trust = sorted(runs, key=_trust)
    owners = {(run.start_time, run.pid): run.user for run in by_trust}
    runs = [run for run in runs if run.user == owners[run.start_time, run.pid]]
    by_completeness = sorted(
        _without_copied_pieces(runs), key=lambda run: (run.last_time, len(run.numbers))
    )
    copies = {(run.engine, run.start_time, run.pid): run for run in by_completeness}
    pairs, alone, only_figures = pair_up(
        [run for run in copies.values() if run.tasks],
        [run for run in copies.values() if not run.tasks],
        _EVIDENCE,
    )
    by_folder: dict[str, tuple[list[RunLog], list[RunLog]]] = defaultdict(lambda: ([], []))
    for run in (*alone, *only_figures):
        by_folder[os.path.dirname(run.path)][not run.tasks].append(run)
    rest = []
    for sides in by_folder.values():
        late_pairs, *unpaired = pair_up(*sides, [(math.inf, _overlaps)])
        pairs += late_pairs
        rest += [run for side in unpaired for run in side]
    return sorted((*(_combined(*pair) for pair in pairs), *rest), key=_start)


def _without_copied_pieces(runs: list[RunLog]) -> list[RunLog]:
    """A copy of one piece of a rotated log has another first line, but the same process."""
    by_process = defaultdict(list)
    for run in sorted(runs, key=_start):
        if run.tasks and run.pid:
            by_process[run.engine, run.pid].append(run)
    copies = set()
    for alike in by_process.values():
        for place, later in enumerate(alike):
            if later.tasks and not later.tasks.is_whole:
                nearest = alike[max(0, place - _MOST_PIECES) : place]
                copies |= {id(_copy_of_two(earlier, later)) for earlier in nearest}
    return [run for run in runs if id(run) not in copies]


def _copy_of_two(earlier: RunLog, later: RunLog) -> RunLog | None:
    """Which is the copy, if `later`, which lacks its beginning, is of the same run."""
    if earlier.start_time == later.start_time or (earlier.end_time or math.inf) < later.start_time:
        return None
    overlaps = later.start_time <= earlier.last_time
    if earlier.user == later.user:
        return later if later.last_time <= earlier.last_time else None
    if _trust(earlier) < _trust(later):
        # Without an overlap it may be another host's run. But that file changed with its last line.
        return earlier if overlaps or earlier.write_delay > _COPY_SECONDS else None
    return later if overlaps else None


def _trust(run: RunLog) -> tuple[bool, float]:
    return run.is_alive, -run.write_delay


def may_be_one_run(run: RunLog, performance: RunLog) -> bool:
    """Not if the performance log counts more tasks than the other had at a later time."""
    if (run.engine, run.user) != (performance.engine, performance.user):
        return False
    first, last, own = (
        Figures.of(each).tasks_submitted
        for each in (performance.first_numbers, performance.numbers, run.numbers)
    )
    if first is None or last is None or own is None:
        return True
    return last - first <= own or performance.last_time >= run.last_time


def _is_beside(run: RunLog, performance: RunLog) -> bool:
    is_near = os.path.dirname(run.path) == os.path.dirname(performance.path)
    return is_near and may_be_one_run(run, performance)


def _overlaps(run: RunLog, performance: RunLog) -> bool:
    """In one folder: a transactions log that was cut, or Makeflow's, whose other begins later."""
    if os.path.dirname(run.path).endswith("/vine-logs"):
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
)


def _combined(run: RunLog, performance: RunLog) -> RunLog:
    figures = performance.numbers
    if run.tasks and abs(run.start_time - performance.start_time) < _TOGETHER_SECONDS:
        tasks = _with_early_tasks(run.tasks, Figures.of(performance.first_numbers))
        run = replace(run, tasks=tasks, numbers=tasks.numbers)
    # Work Queue can leave its last changes out of the performance log for any length of time.
    connected = Figures.of(run.numbers).workers_connected
    if connected not in (None, Figures.of(figures).workers_connected):
        figures = {name: value for name, value in figures.items() if name in MANAGER_COUNTERS}
    progress = run.tasks.progress if run.tasks and not run.tasks.is_whole else ()
    if progress and progress[-1].time > performance.last_time:  # a task has ended since that row
        figures = {name: value for name, value in figures.items() if not name.startswith("tasks_")}
    last_time = max(run.last_time, performance.last_time)
    first_row = performance.first_numbers
    return replace(
        run,
        numbers=figures | run.numbers,
        first_numbers=first_row,
        last_numbers=performance.numbers,
        last_time=last_time,
    )


def _with_early_tasks(tasks: Tasks, first_row: Figures) -> Tasks:
    """Makeflow submits its first tasks before it opens the logs, so only that row counts them."""
    if tasks.unannounced is None or not tasks.is_whole:
        return tasks
    if first_row.workers_joined or first_row.tasks_waiting is None:
        return replace(tasks, is_whole=False, numbers={})
    early = max(0, int(first_row.tasks_waiting) - tasks.unannounced)
    categories = {each.name: each for each in tasks.categories}
    if early:
        unknown = categories.get(UNKNOWN, CategoryLog(UNKNOWN))
        categories[UNKNOWN] = replace(unknown, waiting=unknown.waiting + early)
    numbers = tasks.numbers | {name: tasks.numbers[name] + early for name in QUEUE_FIGURES}
    return replace(tasks, numbers=numbers, categories=tuple(categories.values()), unannounced=None)
