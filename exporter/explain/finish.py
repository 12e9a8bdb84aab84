"""The time until a run finishes. It is given only where the run's past says what is to come."""

import itertools
import statistics
from collections.abc import Sequence

from exporter.explain.long_tasks import FEWEST_PEERS, TIMES_LONGEST, TIMES_USUAL, oldest_tasks
from exporter.explain.run_evidence import Evidence, Mark
from exporter.workqueue.logs.model import Progress, Tasks

AGREEMENT = 1.5  # two estimates that differ by more than this factor are no estimate
FEWEST_STEPS = 4
FEWEST_RUN_TIMES = 3

Steps = Sequence[Progress] | Sequence[Mark]


def of_tasks(run: Evidence) -> float | None:
    """For a manager without a workflow. Its total is what it has submitted, plus `tasks_left`."""
    steps: Steps = run.tasks.progress if run.tasks else _in_one_category(run.marks)
    unfinished, left = run.number("tasks_unfinished"), run.number("tasks_left")
    submitted = {each.submitted for each in (steps or run.marks) if each.finished}
    submitted.update(each.submitted for each in run.marks if each.finished)
    is_total_known = left > 0 or submitted == {run.number("tasks_submitted")}
    if not (unfinished and is_total_known and run.number("workers_connected")):
        return None
    by_pace = at_steady_pace(steps, unfinished + left, run.now)
    if by_pace is None:
        return None
    if not run.tasks:
        # The pace says nothing about the last tasks, which all run already.
        return by_pace if run.number("tasks_waiting") and not _has_an_old_task(run) else None
    by_work = _by_work(run.tasks, run.now) if run.tasks.is_whole else None
    if by_work is None:
        return None
    by_work *= (unfinished + left) / unfinished
    # The pace has the manager's own delays in it, so it may be slower if the tasks stay the same.
    active = [each for each in run.tasks.categories if each.waiting or each.running]
    others = (each.last_success_time or 0 for each in run.tasks.categories if each not in active)
    is_uniform = len(active) == 1 and max(others, default=0) < steps[0].time
    return max(by_pace, by_work) if is_uniform or _agree(by_pace, by_work) else None


def at_steady_pace(steps: Steps, remaining: float, now: float) -> float | None:
    """From the longest recent stretch whose two halves had the same pace, if it still goes on."""
    points = [(each.time, each.finished) for each in steps]
    rises = [b for a, b in itertools.pairwise(points) if b[0] > a[0] and b[1] > a[1]]
    while len(rises) >= FEWEST_STEPS and rises[-1][1] - rises[0][1] >= FEWEST_PEERS:
        first, middle, last = rises[0], rises[(len(rises) - 1) // 2], rises[-1]
        last_few = _pace(rises[-FEWEST_STEPS], last)
        pace = _pace(first, last)
        if _agree(_pace(first, middle), _pace(middle, last)) and _agree(pace, last_few):
            longest_gap = max(b[0] - a[0] for a, b in itertools.pairwise(rises))
            return remaining / pace if now - last[0] <= 2 * longest_gap else None
        rises = rises[len(rises) // 2 :]
    return None


def _pace(first: tuple[float, float], last: tuple[float, float]) -> float:
    return (last[1] - first[1]) / max(last[0] - first[0], 1e-6)


def _agree(one: float, other: float) -> bool:
    return 0 < max(one, other) <= AGREEMENT * min(one, other)


def _in_one_category(marks: Sequence[Mark]) -> list[Mark]:
    """The last marks, for as long as one category had all the work. Another may be slower."""
    name = marks[-1].only_category if marks else None
    alike = itertools.takewhile(lambda each: each.only_category == name, reversed(marks))
    return [] if name is None else list(alike)[::-1]


def _has_an_old_task(run: Evidence) -> bool:
    usual = run.number("time_workers_execute") / max(run.number("tasks_done"), 1)
    oldest = min((each.start_time for each in oldest_tasks(run).values()), default=run.now)
    return run.now - oldest > TIMES_USUAL * usual + 1


def _by_work(tasks: Tasks, now: float) -> float | None:
    """The run times of the unfinished tasks, spread over as many places as are in use now."""
    work = places = last = 0.0
    for category in tasks.categories:
        if not (category.waiting or category.running):
            continue
        times = category.recent_run_seconds
        age = now - category.oldest_running[0].start_time if category.oldest_running else 0
        if len(times) < FEWEST_RUN_TIMES or age > TIMES_LONGEST * max(times) + 1:
            return None
        mean = statistics.fmean(times)
        work += (category.waiting + category.running / 2) * mean
        places += category.running
        last = max(last, mean if category.waiting else mean / 2)
    return max(work / places, last) if places else None
