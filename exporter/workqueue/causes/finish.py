"""The time until a run finishes: the work that remains, at the run's recent pace.

It is given only while that pace is steady, and the tasks to come are like those that set it.
"""

import itertools
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from exporter.workqueue.causes.tasks import FEWEST_PEERS, TIMES_LONGEST, TIMES_USUAL
from exporter.workqueue.causes.workflows import FEWEST_RUN_TIMES, WorkflowRun
from exporter.workqueue.logs.model import Progress, Tasks
from exporter.workqueue.model import ManagerRun, RunTotals

AGREEMENT = 1.5  # paces or run times that differ by more than this factor are not alike
FEWEST_STEPS = 4

_Steps = Sequence[Progress] | Sequence[RunTotals]


class _Pace(NamedTuple):
    per_second: float
    since: float


def of_manager(run: ManagerRun) -> float | None:
    """Its total is what it has submitted, plus what it has announced as `tasks_left`."""
    own = run.figures
    steps: _Steps = run.tasks.progress if run.tasks else run.history
    submitted = {each.submitted for each in steps if each.finished}
    is_total_known = own.tasks_left or submitted == {own.tasks_submitted}
    # The pace says nothing about the last tasks, which all run already.
    if not (own.tasks_unfinished and own.tasks_waiting and own.workers_connected):
        return None
    pace = _steady_pace(steps, run.now) if is_total_known else None
    if not pace:
        return None
    is_alike = _logged_alike(run, run.tasks, pace) if run.tasks else _counted_alike(run, pace)
    return (own.tasks_unfinished + (own.tasks_left or 0)) / pace.per_second if is_alike else None


def of_workflow(run: WorkflowRun) -> float | None:
    workflow = run.workflow
    oldest = min((rule.time for rule in workflow.running_rules), default=run.now)
    if not workflow.rules["waiting"] or _is_old(run.now - oldest, workflow.recent_run_seconds):
        return None
    pace = _steady_pace(workflow.progress if run.is_logged else run.history, run.now)
    remaining = workflow.rules["waiting"] + workflow.rules["running"]
    return remaining / pace.per_second if pace else None


def _steady_pace(steps: _Steps, now: float) -> _Pace | None:
    """Of the longest recent stretch whose two halves had the same pace, if it still goes on."""
    points = [(each.time, each.finished) for each in steps]
    rises = [b for a, b in itertools.pairwise(points) if b[0] > a[0] and b[1] > a[1]]
    while len(rises) >= FEWEST_STEPS and rises[-1][1] - rises[0][1] >= FEWEST_PEERS:
        first, middle, last = rises[0], rises[(len(rises) - 1) // 2], rises[-1]
        pace, last_few = _slope(first, last), _slope(rises[-FEWEST_STEPS], last)
        if _agree(_slope(first, middle), _slope(middle, last)) and _agree(pace, last_few):
            longest_gap = max(b[0] - a[0] for a, b in itertools.pairwise(rises))
            return _Pace(pace, first[0]) if now - last[0] <= 2 * longest_gap else None
        rises = rises[len(rises) // 2 :]
    return None


def _logged_alike(run: ManagerRun, tasks: Tasks, pace: _Pace) -> bool:
    """The categories that set the pace, and those still to come, take about equally long."""
    means = []
    for each in tasks.categories:
        if each.waiting or each.running or (each.last_success_time or 0) > pace.since:
            age = run.now - each.oldest_running[0].start_time if each.oldest_running else 0
            times = each.recent_run_seconds
            if len(times) < FEWEST_RUN_TIMES or _is_old(age, times):
                return False
            means.append(statistics.fmean(times))
    is_at_work = any(each.running for each in tasks.categories)
    return tasks.is_whole and is_at_work and (len(means) == 1 or _agree(*means))


def _counted_alike(run: ManagerRun, pace: _Pace) -> bool:
    """A report has no run times by category, so one category must have had all the work."""
    names = {each.only_category for each in run.history if each.time >= pace.since}
    seconds, done = run.figures.time_workers_execute, run.figures.tasks_done
    oldest = min((each.start_time for each in run.oldest_running.values()), default=run.now)
    usual = seconds / done if seconds and done else 0
    return len(names) == 1 and None not in names and run.now - oldest <= TIMES_USUAL * usual + 1


def _is_old(age: float, run_seconds: Sequence[float]) -> bool:
    return age > TIMES_LONGEST * max(run_seconds, default=0) + 1


def _slope(first: tuple[float, float], last: tuple[float, float]) -> float:
    return (last[1] - first[1]) / max(last[0] - first[0], 1e-6)


def _agree(*values: float) -> bool:
    return 0 < max(values, default=0) <= AGREEMENT * min(values)
