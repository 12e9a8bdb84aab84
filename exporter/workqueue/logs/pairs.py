"""Pairs records of one run, but only where no other pairing is possible."""

import bisect
import math
import os
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeVar

from msgspec.structs import replace

from exporter.workqueue.logs.model import RunLog
from exporter.workqueue.parse.numbers import MANAGER_COUNTERS

A = TypeVar("A")
B = TypeVar("B")


def only_pairs(
    left: Sequence[tuple[float, A]],
    right: Sequence[tuple[float, B]],
    within: float,
    fits: Callable[[A, B], bool],
) -> list[tuple[A, B]]:
    """Each item comes with its start time. A pair's items fit each other, and nothing else."""
    right = sorted(right, key=lambda each: each[0])
    times = [time for time, _ in right]
    fitting = [
        (one, other)
        for one, (time, item) in enumerate(left)
        for other in range(
            bisect.bisect_left(times, time - within), bisect.bisect(times, time + within)
        )
        if fits(item, right[other][1])
    ]
    ones, others = Counter(pair[0] for pair in fitting), Counter(pair[1] for pair in fitting)
    return [(left[a][1], right[b][1]) for a, b in fitting if ones[a] == others[b] == 1]


def with_performance(runs: list[RunLog]) -> list[RunLog]:
    """Each run once, with the figures of its performance log."""
    by_completeness = sorted(runs, key=lambda run: (run.last_time, len(run.numbers)))
    copies = {(run.engine, run.start_time, run.pid): run for run in by_completeness}
    runs, paired = list(copies.values()), []
    for within, fits in _EVIDENCE:
        pairs = only_pairs(
            [(run.start_time, run) for run in runs if run.tasks],
            [(run.start_time, run) for run in runs if not run.tasks],
            within,
            fits,
        )
        paired += [_combined(*pair) for pair in pairs]
        used = {id(run) for pair in pairs for run in pair}
        runs = [run for run in runs if id(run) not in used]
    return sorted((*paired, *runs), key=lambda run: run.start_time)


def _may_be_one(run: RunLog, performance: RunLog) -> bool:
    """Not if the performance log counts more tasks than the other had at a later time."""
    submitted = run.numbers.get("tasks_submitted", math.inf)
    is_ahead = performance.numbers.get("tasks_submitted", 0) > submitted
    is_too_far = is_ahead and performance.last_time < run.last_time
    return (run.engine, run.user) == (performance.engine, performance.user) and not is_too_far


def _is_beside(run: RunLog, performance: RunLog) -> bool:
    is_near = os.path.dirname(run.path) == os.path.dirname(performance.path)
    return is_near and _may_be_one(run, performance)


def _continues(run: RunLog, performance: RunLog) -> bool:
    """Whether a transactions log that was cut begins within the performance log's run."""
    is_cut = run.tasks is not None and not run.tasks.is_whole
    is_within = performance.start_time <= run.start_time <= (performance.end_time or math.inf)
    return is_cut and is_within and _is_beside(run, performance)


# An application opens its two logs one after the other. Where many start at once, the shorter
# times tell them apart.
_EVIDENCE = (
    (0.002, _is_beside),
    (0.002, _may_be_one),
    (0.1, _is_beside),
    (5, _is_beside),
    (math.inf, _continues),
)


def _combined(run: RunLog, performance: RunLog) -> RunLog:
    figures = performance.numbers
    # Work Queue can leave its last changes out of the performance log for any length of time.
    if run.numbers.get("workers_connected") not in (None, figures.get("workers_connected")):
        figures = {name: value for name, value in figures.items() if name in MANAGER_COUNTERS}
    last_time = max(run.last_time, performance.last_time)
    return replace(run, numbers=figures | run.numbers, last_time=last_time)
