"""The signs that tasks fail, outlast their workers or hang."""

import functools
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from exporter.core import words
from exporter.workqueue.causes import Sign
from exporter.workqueue.causes.workers import is_overdue, waited
from exporter.workqueue.logs.model import (
    DEPENDENCY_FAILED,
    KILL_CODES,
    NONZERO_EXIT,
    SUCCESS,
    Attempts,
    CategoryLog,
    Connection,
    ExceededLimit,
    FailedTasks,
    Tasks,
)
from exporter.workqueue.model import ManagerRun, RunTotals

BAD_SHARE = 0.8  # of a bad host's attempts fail, and of the other hosts' succeed
FEWEST_SUCCESSES = 3  # on the other hosts
FEWEST_LIBRARY_FAILURES = 3

_AT_A_LIMIT = ("resource_exhaustion", "max_wall_time", "sandbox_exhaustion", "disk_full")
_NOT_THE_TASKS_FAULT = ("cancelled", "forsaken")
_EXIT_CODES = {126: " (not executable)", 127: " (command not found)"}


FEWEST_PEERS = 10
# A straggler has run this many times as long as its category's usual and longest task.
TIMES_USUAL, TIMES_LONGEST = 10, 3
# A task without peers is compared with the whole run. That says less, so it needs more.
LONE_TIMES_USUAL, LONE_TIMES_THRESHOLD = 100, 4

_WHOLE_LIFE = 0.8  # an attempt that took this share of its worker's time had no chance to end
_QUEUE_SECONDS = 3600  # the next workers may wait this long in the batch system
_EXAMPLES = 3

G = TypeVar("G", Attempts, FailedTasks)
_Failures = Sequence[Attempts] | Sequence[FailedTasks]


class _Usual(NamedTuple):
    """How long successful tasks take."""

    tasks: float
    seconds: float
    longest: float


class _Blame(NamedTuple):
    """Each failure is put down to its host or else to its category, and never to both."""

    hosts: Sequence[Sign] = ()
    categories: Sequence[tuple[str, Sign]] = ()  # each with its commonest way to fail


def bad_host(run: ManagerRun) -> Iterable[Sign]:
    return _blame(run).hosts


def nonzero_exits(run: ManagerRun) -> Iterable[Sign]:
    return (sign for way, sign in _blame(run).categories if way == "exit code")


def limit_exceeded(run: ManagerRun) -> Iterable[Sign]:
    return (sign for way, sign in _blame(run).categories if way == "limit")


def other_failures(run: ManagerRun) -> Iterable[Sign]:
    blame = _blame(run)
    yield from (sign for way, sign in blame.categories if way == "other")
    if not (blame.hosts or blame.categories or run.apps) and (failed := run.counts.failed):
        yield Sign(
            f"The manager counts {words.count(failed, 'failed task')}. Only its transactions log "
            "tells which, and why.",
            next_step="Read the results of those tasks in the application, or give its log to "
            "--workqueue.log.",
        )


def apps_failed(run: ManagerRun) -> Iterator[Sign]:
    skipped = sum(app.results.get(DEPENDENCY_FAILED, 0) for app in run.apps)
    remark = (
        f" {words.count(skipped, 'app')} never ran, because of a failed input." if skipped else ""
    )
    raising = sorted(
        (a for a in run.apps if a.exceptions), key=lambda a: -sum(a.exceptions.values())
    )
    for app in raising:
        kinds = [f"{n:,} {name}" for name, n in Counter(app.exceptions).most_common()]
        calls = words.count(sum(app.results.values()) + app.unfinished, "call")
        yield Sign(
            f'{sum(app.exceptions.values()):,} of {calls} of the app "{app.name}" raised an '
            f"exception: {words.some(kinds)}.{remark}",
            app.name,
        )
        remark = ""
    if remark:
        yield Sign(remark.strip())


def library_failing(run: ManagerRun) -> Iterable[Sign]:
    return _logged_library(run, run.tasks) if run.tasks else _counted_library(run)


def outlasting(run: ManagerRun) -> Iterable[Sign]:
    return _outlasting(run, run.tasks) if run.tasks else _redone(run)


def _since(run: ManagerRun) -> float:
    return 0 if run.end_time else run.now - run.limits.task_failure_window


@functools.lru_cache(maxsize=1)  # four causes ask about each run in turn
def _blame(run: ManagerRun) -> _Blame:
    if not (tasks := run.tasks):
        return _Blame()
    whole = [each for each in tasks.attempts if _counts(each)]
    hosts: list[Sign] = []
    # A long run's many successes would hide that a host has begun to fail.
    for attempts in (whole, _less(whole, run.earlier_attempts)):
        hosts = hosts or list(_bad_hosts(attempts, run)) or list(_bad_worker(attempts, tasks, run))
    bad = {each.subject for each in hosts}
    failures = [each for each in tasks.failures if each.host not in bad]
    if run.runs_rules and failures and not any(each.limits for each in tasks.categories):
        return _Blame(hosts, [_failed_tries(tasks, failures)])
    final = list(_failed_tasks(run, tasks, failures))
    told = {sign.subject for _, sign in final}
    retried = [each for each in whole if each.host not in bad and each.category not in told]
    return _Blame(hosts, [*final, *_failed_attempts(run, tasks, retried)])


def _counts(attempts: Attempts) -> bool:
    return not attempts.is_killed and attempts.result not in _NOT_THE_TASKS_FAULT


def _less(attempts: Sequence[Attempts], earlier: Sequence[Attempts]) -> list[Attempts]:
    def key(each: Attempts) -> Attempts:
        return replace(each, count=0, last_time=0)

    before = {key(each): each.count for each in earlier}
    newer = (replace(each, count=each.count - before.get(key(each), 0)) for each in attempts)
    return [each for each in newer if each.count > 0] if earlier else []


def _total(attempts: Iterable[Attempts | FailedTasks]) -> int:
    return sum(each.count for each in attempts)


def _failures(attempts: Iterable[Attempts]) -> list[Attempts]:
    return [each for each in attempts if each.result != SUCCESS]


def _are_many(failures: Sequence[Attempts], least: float, run: ManagerRun) -> bool:
    is_recent = any(each.last_time >= _since(run) for each in failures)
    return is_recent and _total(failures) >= max(run.limits.task_failures, least)


def _bad_hosts(attempts: Sequence[Attempts], run: ManagerRun) -> Iterator[Sign]:
    """A category is evidence only if it does well on the hosts that have any success in it."""
    by_host: dict[str, list[Attempts]] = defaultdict(list)
    successes: Counter[tuple[str, str]] = Counter()
    tried: Counter[tuple[str, str]] = Counter()
    for each in attempts:
        if each.result not in _AT_A_LIMIT:
            by_host[each.host].append(each)
            tried[each.category, each.host] += each.count
            if each.result == SUCCESS:
                successes[each.category, each.host] += each.count
    good_successes: Counter[str] = Counter()
    good_tries: Counter[str] = Counter()
    for (category, host), count in successes.items():
        if count > (1 - BAD_SHARE) * tried[category, host]:
            good_successes[category] += count
            good_tries[category] += tried[category, host]
    sound = {
        category
        for category, count in good_successes.items()
        if count >= max(FEWEST_SUCCESSES, BAD_SHARE * good_tries[category])
    }
    for host, own in sorted(by_host.items(), key=lambda each: -_total(_failures(each[1]))):
        judged = [each for each in own if each.category in sound]
        failures = _failures(judged)
        if _are_many(failures, BAD_SHARE * _total(judged), run):
            elsewhere = sum(good_successes[name] for name in {each.category for each in failures})
            yield Sign(
                f"{_total(failures):,} of {words.count(_total(judged), 'attempt')} on {host} "
                f"failed, {_commonest(failures)}. On other hosts, {elsewhere:,} succeeded.",
                host,
            )


def _bad_worker(attempts: Sequence[Attempts], tasks: Tasks, run: ManagerRun) -> Iterator[Sign]:
    """One worker can be broken, as by its environment, while others on its host are not."""
    workers = [*tasks.workers, *tasks.departures]
    worst = max(workers, key=lambda each: each.failed - each.killed, default=None)
    if not worst or worst.succeeded:
        return
    succeeding = {each.category for each in attempts if each.result == SUCCESS}
    failures = [
        each
        for each in _failures(attempts)
        if each.host == worst.host and each.category in succeeding
        if each.result not in _AT_A_LIMIT
    ]
    succeeded = sum(each.succeeded for each in workers)
    others_failed = sum(each.failed for each in workers) - worst.failed
    is_alone = succeeded >= max(FEWEST_SUCCESSES, BAD_SHARE * (succeeded + others_failed))
    has_most = worst.failed >= BAD_SHARE * _total(failures)
    if is_alone and has_most and _are_many(failures, BAD_SHARE * worst.failed, run):
        yield Sign(
            f"All {words.count(worst.failed, 'attempt')} on one worker of {worst.host} failed, "
            f"{_commonest(failures)}. On other workers, {succeeded:,} succeeded.",
            worst.host,
        )


def _failed_tasks(
    run: ManagerRun, tasks: Tasks, failures: Sequence[FailedTasks]
) -> Iterator[tuple[str, Sign]]:
    """One is enough: the application has received it, and nothing will run it again."""
    killed = {(a.category, a.host, a.exit_code) for a in tasks.attempts if a.is_killed}
    for name, own in _by_category(failures):
        ids = sorted(task for each in own for task in each.task_ids)[:_EXAMPLES]
        count, counts = _total(own), run.category_counts.get(name)
        some = f"{'' if len(ids) == count else 'such as '}task{'s' * (len(ids) > 1)}"
        example = f" ({some} {', '.join(map(str, ids))})"
        share = words.count(count, "task")
        if counts and counts.total and not run.apps:
            share = f"{count:,} of {words.count(counts.total, 'task')}"
        share += f' in category "{name}"'
        if all((name, each.host, each.exit_code) in killed for each in own):
            verb = "was killed with its worker" if count == 1 else "were killed with their workers"
            next_step = "Submit those tasks again: the manager does not."
            yield "other", Sign(f"{share} {verb}{example}.", name, next_step)
        else:
            way, how = _way(tasks, name, own)
            yield way, Sign(f"{share} failed{example}, {how}.", name)


def _failed_tries(tasks: Tasks, failures: Sequence[FailedTasks]) -> tuple[str, Sign]:
    """Of a Makeflow. Its first tasks have no category, and each later try is another task."""
    way, how = _way(tasks, failures[0].category, failures)
    tries = words.count(_total(failures), "try", "tries")
    return way, Sign(f"{tries} of its rules failed, {how}.", _by_category(failures)[0][0])


def _failed_attempts(
    run: ManagerRun, tasks: Tasks, attempts: Sequence[Attempts]
) -> Iterator[tuple[str, Sign]]:
    """They are tried again, so only many of them matter."""
    tried = {name: _total(own) for name, own in _by_category(attempts)}
    for name, own in _by_category(_failures(attempts)):
        if _are_many(own, run.limits.task_failure_share * tried[name], run):
            way, how = _way(tasks, name, own)
            share = f"{_total(own):,} of {words.count(tried[name], 'attempt')}"
            yield way, Sign(f'{share} in category "{name}" failed, {how}.', name)


def _by_category(groups: Iterable[G]) -> list[tuple[str, list[G]]]:
    """The largest first."""
    by_category = defaultdict(list)
    for each in groups:
        by_category[each.category].append(each)
    return sorted(by_category.items(), key=lambda each: -_total(each[1]))


def _way(tasks: Tasks, category: str, failures: _Failures) -> tuple[str, str]:
    """How most of them failed: as a key, and in words."""
    commonest = _commonest_ending(failures)[0]
    limits = next(each.limits for each in tasks.categories if each.name == category)
    if commonest in _AT_A_LIMIT and limits:
        limit = _at_limit(max(limits, key=lambda each: each.count))
        return "limit", limit if _total(failures) == 1 else f"most {limit}"
    return "exit code" if commonest == NONZERO_EXIT else "other", _commonest(failures)


def _commonest_ending(failures: _Failures) -> tuple[str, int | None, int]:
    endings: Counter[tuple[str, int | None]] = Counter()
    for each in failures:
        endings[each.result, each.exit_code] += each.count
    (result, code), count = endings.most_common(1)[0]
    return result, code, count


def _commonest(failures: _Failures) -> str:
    result, code, count = _commonest_ending(failures)
    how_many = f"{count:,} " if count < _total(failures) else "all " if count > 1 else ""
    return how_many + ending_in_words(result, code)


def ending_in_words(result: str, code: int | None) -> str:
    if not code:
        return f"with the result {result}"
    if result == "signal":
        return f"by signal {code}"
    also = "" if result == NONZERO_EXIT else f" and the result {result}"
    return f"with exit code {code}{_EXIT_CODES.get(code, '')}{also}"


def _at_limit(limit: ExceededLimit) -> str:
    if limit.limit is None:
        return "at a resource limit that the log does not name"
    formats = {"memory": words.size, "disk": words.size, "wall_time": words.duration}
    show = formats.get(limit.resource, "{:g}".format)
    used = "" if limit.measured is None else f". The last one used {show(limit.measured)}"
    return f"at the {limit.resource.replace('_', ' ')} limit of {show(limit.limit)}{used}"


def _logged_library(run: ManagerRun, tasks: Tasks) -> Iterator[Sign]:
    libraries = tasks.libraries
    recent = sum(time >= _since(run) for time in libraries.recent_failure_times)
    is_common = libraries.failed >= run.limits.task_failure_share * libraries.sent
    if recent >= FEWEST_LIBRARY_FAILURES and is_common:
        yield Sign(
            f"{libraries.failed:,} of {words.count(libraries.sent, 'library instance')} exited "
            "while the worker stayed."
        )


def _counted_library(run: ManagerRun) -> Iterator[Sign]:
    """Without a log, a failing library shows only as attempts that end no task."""
    unowned, done = run.figures.attempts_of_no_task, run.figures.tasks_done
    if not (unowned and done and run.reporting and run.figures.tasks_unfinished != 0):
        return
    if unowned >= max(run.limits.task_failures, BAD_SHARE * done) or _blocks_calls(
        run, unowned, done
    ):
        yield Sign(
            f"{unowned:,.0f} of {words.count(done, 'attempt')} failed without ending a task. "
            "TaskVine counts so when a library exits, or when a worker cannot prepare a task."
        )


def _blocks_calls(run: ManagerRun, unowned: float, done: float) -> bool:
    """A few are enough while no task ends. A library also ends when its worker leaves.

    A call is on a worker for some seconds before it comes back. A sound library ends at most once
    for each call, to make room for another.
    """
    own = run.figures
    lately = {each.finished for each in run.history if each.time > run.now - run.stall_after}
    exits = unowned - (own.workers_removed or 0)
    is_idle = own.tasks_running == 0 and len(lately) <= 1
    is_blocked = bool(own.workers_connected) and (is_idle or 2 * exits > done)
    return is_blocked and exits >= FEWEST_LIBRARY_FAILURES and is_overdue(run, waited(run))


def _outlasting(run: ManagerRun, tasks: Tasks) -> Iterator[Sign]:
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
            yield Sign(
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


def _redone(run: ManagerRun) -> Iterator[Sign]:
    """From totals alone: all that was on the workers has been lost twice, and little has ended."""
    last, removed = run.totals, run.figures.workers_removed
    if not last or last.finished >= last.submitted or removed is None or removed < 2:
        return
    # Before the first reading, all that is unfinished now may have been on workers at once.
    start = RunTotals(run.start_time or 0, 0, 0, on_workers=last.submitted - last.finished)
    most_on_workers = max(last.on_workers, 1)
    for then in (*reversed(run.history), start):
        most_on_workers = max(most_on_workers, then.on_workers)
        lost, finished = last.lost - then.lost, last.finished - then.finished
        if lost >= 2 * most_on_workers and lost > 2 * finished:
            yield Sign(
                f"In {words.duration(run.now - then.time)}, {words.count(lost, 'attempt')} were "
                f"lost with their workers, and {words.count(finished, 'task')} finished."
            )
            return


def stragglers(run: ManagerRun) -> Iterator[Sign]:
    threshold = run.straggler_after
    old = {n: t for n, t in run.oldest_running.items() if run.now - t.start_time > threshold}
    if not old:
        return
    by_category, of_all = _logged_times(run.tasks) if run.tasks else _counted_times(run)
    for name, task in sorted(old.items(), key=lambda each: each[1].start_time):
        age, usual = run.now - task.start_time, by_category.get(name)
        if usual and usual.tasks >= FEWEST_PEERS:
            least, others = TIMES_USUAL * usual.seconds, "The other tasks of that category"
        elif of_all.tasks >= FEWEST_PEERS and run.figures.tasks_waiting == 0:
            usual, others = of_all, "The run's other tasks"
            least = max(LONE_TIMES_USUAL * usual.seconds, LONE_TIMES_THRESHOLD * threshold)
        else:
            continue
        if age > max(least, TIMES_LONGEST * usual.longest):
            yield Sign(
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


def _counted_times(run: ManagerRun) -> tuple[dict[str, _Usual], _Usual]:
    """A manager tells only the time of all its tasks. No category can have taken more than that."""

    def usual(tasks: float) -> _Usual:
        seconds = run.figures.time_workers_execute_good
        return _Usual(0, 0, 0) if seconds is None else _Usual(tasks, seconds / max(tasks, 1), 0)

    done = {each.name: n for each in run.categories if (n := each.figures.tasks_done)}
    return {name: usual(tasks) for name, tasks in done.items()}, usual(sum(done.values()))
