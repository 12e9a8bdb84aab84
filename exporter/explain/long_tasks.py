"""Tasks that do not end: they outlast their workers, or they hang."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from exporter.explain import run_causes as kinds
from exporter.explain import words
from exporter.explain.cause import Cause
from exporter.explain.failing_tasks import KILL_CODES
from exporter.explain.run_causes import MOST_SUBJECTS
from exporter.explain.run_evidence import Evidence, Mark
from exporter.explain.run_history import mark_of
from exporter.workqueue.logs.model import CategoryLog, Connection, RunningTask, Tasks

FEWEST_PEERS = 10
# A straggler has run this many times as long as its category's usual and longest task.
TIMES_USUAL, TIMES_LONGEST = 10, 3
# A task without peers is compared with the whole run. That says less, so it needs more.
LONE_TIMES_USUAL, LONE_TIMES_PATIENCE = 100, 4

_WHOLE_LIFE = 0.8  # an attempt that took this share of its worker's time had no chance to end
_QUEUE_SECONDS = 3600  # the next workers may wait this long in the batch system


class _Usual(NamedTuple):
    """How long successful tasks take."""

    tasks: float
    seconds: float
    longest: float


def causes(run: Evidence, patience: float) -> list[Cause]:
    """No task is a straggler before it has run for `patience` seconds."""
    outlasting = _outlasting(run, run.tasks) if run.tasks else _redone(run)
    return [*list(outlasting)[:MOST_SUBJECTS], *list(_stragglers(run, patience))[:MOST_SUBJECTS]]


def _outlasting(run: Evidence, tasks: Tasks) -> Iterator[Cause]:
    killed = {each.category for each in tasks.attempts if each.exit_code in KILL_CODES}
    cut_off: dict[str, list[Connection]] = defaultdict(list)
    for worker in tasks.departures:
        names = {each.category for each in worker.lost if _took_whole_life(each.seconds, worker)}
        for name in names | (killed if worker.killed and not worker.succeeded else set()):
            cut_off[name].append(worker)
    for category in tasks.categories:
        workers = cut_off.get(category.name)
        if workers and _keeps_being_cut_off(category, workers, run.now):
            lives = statistics.median(map(_life, workers))
            yield kinds.TASKS_OUTLAST_WORKERS.because(
                f"{words.count(len(workers), 'worker')} left after about {words.duration(lives)}, "
                f'before a task of category "{category.name}" could end. {_work_lost(category)}',
                category.name,
            )


def _work_lost(category: CategoryLog) -> str:
    if not category.lost_attempts:
        return "Their tasks were killed with them."
    attempts = words.count(category.lost_attempts, "attempt")
    return f"This has cost {attempts} and {words.duration(category.lost_seconds)} of work."


def _life(worker: Connection) -> float:
    return (worker.end_time or 0) - (worker.start_time or 0)


def _took_whole_life(seconds: float, worker: Connection) -> bool:
    return worker.start_time is not None and seconds >= _WHOLE_LIFE * _life(worker)


def _keeps_being_cut_off(category: CategoryLog, workers: Sequence[Connection], now: float) -> bool:
    """Two rounds of workers were too short, and nothing shows that a worker lasts longer."""
    longest = max(map(_life, workers))
    ends = [each.end_time or 0 for each in workers]
    is_repeated = max(each.start_time or 0 for each in workers) >= min(ends)
    oldest = now - category.oldest_running[0].start_time if category.oldest_running else 0
    has_lasted = max(category.recent_run_seconds, default=0) > longest or oldest > 2 * longest
    has_recovered = (category.last_success_time or 0) > max(ends) + longest + _QUEUE_SECONDS
    is_wanted = bool(category.waiting or category.running)
    return is_wanted and is_repeated and not (has_lasted or has_recovered)


def _redone(run: Evidence) -> Iterator[Cause]:
    """From totals alone: all that was on the workers has been lost twice, and little has ended."""
    last = mark_of(run.manager)
    if not last or last.finished >= last.submitted or run.number("workers_removed") < 2:
        return
    # Before the first mark, all that is unfinished now may have been on workers at once.
    start = Mark(run.manager.start_time or 0, 0, 0, on_workers=last.submitted - last.finished)
    most_on_workers = max(last.on_workers, 1)
    for mark in (*reversed(run.marks), start):
        most_on_workers = max(most_on_workers, mark.on_workers)
        lost, finished = last.lost - mark.lost, last.finished - mark.finished
        if lost >= 2 * most_on_workers and lost > 2 * finished:
            yield kinds.TASKS_OUTLAST_WORKERS.because(
                f"In {words.duration(run.now - mark.time)}, {words.count(lost, 'attempt')} were "
                f"lost with their workers, and {words.count(finished, 'task')} finished."
            )
            return


def oldest_tasks(run: Evidence) -> dict[str, RunningTask]:
    """Of each category, from the log or else from the manager's list of tasks."""
    if not run.tasks:
        return run.manager.oldest_tasks
    return {c.name: c.oldest_running[0] for c in run.tasks.categories if c.oldest_running}


def _stragglers(run: Evidence, patience: float) -> Iterator[Cause]:
    old = {n: t for n, t in oldest_tasks(run).items() if run.now - t.start_time > patience}
    if not old:
        return
    by_category, of_all = _logged_times(run.tasks) if run.tasks else _counted_times(run)
    for name, task in sorted(old.items(), key=lambda each: each[1].start_time):
        age, usual = run.now - task.start_time, by_category.get(name)
        if usual and usual.tasks >= FEWEST_PEERS:
            least, others = TIMES_USUAL * usual.seconds, "The other tasks of that category"
        elif of_all.tasks >= FEWEST_PEERS and not run.number("tasks_waiting"):
            usual, others = of_all, "The run's other tasks"
            least = max(LONE_TIMES_USUAL * usual.seconds, LONE_TIMES_PATIENCE * patience)
        else:
            continue
        if age > max(least, TIMES_LONGEST * usual.longest):
            yield kinds.STRAGGLER.because(
                f'Task {task.task_id} of category "{name}" has run for {words.duration(age)} on '
                f"{task.host}. {others} usually take no more than "
                f"{words.duration(max(usual.seconds, 1))}.",
                name,
            )


def _logged_times(tasks: Tasks) -> tuple[dict[str, _Usual], _Usual]:
    def usual(seconds: Sequence[float]) -> _Usual:
        return _Usual(len(seconds), statistics.median(seconds or [0]), max(seconds, default=0))

    by_category = {each.name: usual(each.recent_run_seconds) for each in tasks.categories}
    return by_category, usual([s for each in tasks.categories for s in each.recent_run_seconds])


def _counted_times(run: Evidence) -> tuple[dict[str, _Usual], _Usual]:
    """A manager tells only the time of all its tasks. No category can have taken more than that."""

    def usual(tasks: float) -> _Usual:
        seconds = run.manager.numbers.get("time_workers_execute_good")
        return _Usual(0, 0, 0) if seconds is None else _Usual(tasks, seconds / max(tasks, 1), 0)

    done = {each.name: each.numbers.get("tasks_done", 0) for each in run.manager.categories}
    return {name: usual(tasks) for name, tasks in done.items()}, usual(sum(done.values()))
