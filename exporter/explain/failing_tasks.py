"""Why tasks fail: one host, one category, a resource limit or a library."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from exporter.explain import run_causes as kinds
from exporter.explain import words
from exporter.explain.cause import Cause
from exporter.explain.run_causes import MOST_SUBJECTS
from exporter.explain.run_evidence import Evidence
from exporter.explain.run_history import RECENT_SECONDS
from exporter.workqueue.logs.model import NONZERO_EXIT, SUCCESS, Attempts, Limit, Tasks

FEWEST_FAILURES = 10
FAILING_SHARE = 0.25  # of a category's attempts
BAD_SHARE = 0.8  # of a bad host's attempts fail, and of the other hosts' succeed
FEWEST_SUCCESSES = 3  # on the other hosts
FEWEST_LIBRARY_FAILURES = 3
KILL_CODES = (9, 15, 128 + 9, 128 + 15)  # a batch system signals the tasks of a worker too

_AT_A_LIMIT = ("resource_exhaustion", "max_wall_time", "sandbox_exhaustion", "disk_full")
_NOT_THE_TASKS_FAULT = ("cancelled", "forsaken")
_EXIT_CODES = {126: " (not executable)", 127: " (command not found)"}


def causes(run: Evidence) -> list[Cause]:
    """Of a run that goes on, only failures of the last 15 minutes count as a cause."""
    if not (tasks := run.tasks):
        return list(_unowned_failures(run))
    has_ended = bool(run.manager.log and run.manager.log.end_time)
    since = 0 if has_ended else run.now - RECENT_SECONDS
    whole = [each for each in tasks.attempts if _counts(each, tasks)]
    # A long run's many successes would hide that it has begun to fail.
    for attempts in (whole, _less(whole, run.earlier_attempts)):
        found = list(_bad_hosts(attempts, since)) or list(_bad_worker(attempts, tasks, since))
        bad = {each.subject for each in found}
        elsewhere = [each for each in attempts if each.host not in bad]
        found = found[:MOST_SUBJECTS] + list(_categories(elsewhere, tasks, since))[:MOST_SUBJECTS]
        if found:
            break
    return [*_failing_library(tasks, since), *found]


def _counts(attempts: Attempts, tasks: Tasks) -> bool:
    if attempts.exit_code in KILL_CODES:
        return not any(each.killed for each in tasks.departures)
    return attempts.result not in _NOT_THE_TASKS_FAULT


def _less(attempts: Sequence[Attempts], earlier: Sequence[Attempts]) -> list[Attempts]:
    def key(each: Attempts) -> tuple[str, str, str, int | None]:
        return each.category, each.host, each.result, each.exit_code

    before = {key(each): each.count for each in earlier}
    newer = (replace(each, count=each.count - before.get(key(each), 0)) for each in attempts)
    return [each for each in newer if each.count > 0] if earlier else []


def _total(attempts: Iterable[Attempts]) -> int:
    return sum(each.count for each in attempts)


def _failures(attempts: Iterable[Attempts]) -> list[Attempts]:
    return [each for each in attempts if each.result != SUCCESS]


def _are_many(failures: Sequence[Attempts], least: float, since: float) -> bool:
    is_recent = any(each.last_time >= since for each in failures)
    return is_recent and _total(failures) >= max(FEWEST_FAILURES, least)


def _bad_hosts(attempts: Sequence[Attempts], since: float) -> Iterator[Cause]:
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
        if _are_many(failures, BAD_SHARE * _total(judged), since):
            elsewhere = sum(good_successes[name] for name in {each.category for each in failures})
            yield kinds.BAD_HOST.because(
                f"{_total(failures):,} of {words.count(_total(judged), 'attempt')} on {host} "
                f"failed, {_commonest(failures)}. On other hosts, {elsewhere:,} succeeded.",
                host,
            )


def _bad_worker(attempts: Sequence[Attempts], tasks: Tasks, since: float) -> Iterator[Cause]:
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
    if is_alone and has_most and _are_many(failures, BAD_SHARE * worst.failed, since):
        yield kinds.BAD_HOST.because(
            f"All {words.count(worst.failed, 'attempt')} on one worker of {worst.host} failed, "
            f"{_commonest(failures)}. On other workers, {succeeded:,} succeeded.",
            worst.host,
        )


def _categories(attempts: Sequence[Attempts], tasks: Tasks, since: float) -> Iterator[Cause]:
    by_category: dict[str, list[Attempts]] = defaultdict(list)
    for each in attempts:
        by_category[each.category].append(each)
    limits = {each.name: each.limits for each in tasks.categories}
    for name, own in sorted(by_category.items(), key=lambda each: -_total(_failures(each[1]))):
        failures = _failures(own)
        if not _are_many(failures, FAILING_SHARE * _total(own), since):
            continue
        share = (
            f'{_total(failures):,} of {words.count(_total(own), "attempt")} in category "{name}"'
        )
        commonest = _commonest_ending(failures)[0]
        if commonest in _AT_A_LIMIT and limits.get(name):
            limit = max(limits[name], key=lambda each: each.count)
            yield kinds.LIMIT_EXCEEDED.because(f"{share} failed, {_at_limit(limit)}.", name)
        else:
            kind = kinds.NONZERO_EXITS if commonest == NONZERO_EXIT else kinds.TASKS_FAILING
            yield kind.because(f"{share} failed, {_commonest(failures)}.", name)


def _commonest_ending(failures: Sequence[Attempts]) -> tuple[str, int | None, int]:
    endings: Counter[tuple[str, int | None]] = Counter()
    for each in failures:
        endings[each.result, each.exit_code] += each.count
    (result, code), count = endings.most_common(1)[0]
    return result, code, count


def _commonest(failures: Sequence[Attempts]) -> str:
    result, code, count = _commonest_ending(failures)
    how_many = "all" if count == _total(failures) else f"{count:,}"
    if result == NONZERO_EXIT:
        return f"{how_many} with exit code {code}{_EXIT_CODES.get(code or 0, '')}"
    return f"{how_many} by signal {code}" if code else f"{how_many} with the result {result}"


def _at_limit(limit: Limit) -> str:
    if limit.limit is None:
        return "most at a resource limit that the log does not name"
    formats = {"memory": words.size, "disk": words.size, "wall_time": words.duration}
    show = formats.get(limit.resource, "{:g}".format)
    used = "" if limit.measured is None else f". The last one used {show(limit.measured)}"
    return f"most at the {limit.resource.replace('_', ' ')} limit of {show(limit.limit)}{used}"


def _failing_library(tasks: Tasks, since: float) -> Iterator[Cause]:
    libraries = tasks.libraries
    recent = sum(time >= since for time in libraries.recent_failure_times)
    if recent >= FEWEST_LIBRARY_FAILURES and libraries.failed >= FAILING_SHARE * libraries.sent:
        yield kinds.LIBRARY_FAILING.because(
            f"{libraries.failed:,} of {words.count(libraries.sent, 'library instance')} exited "
            "while the worker stayed."
        )


def _unowned_failures(run: Evidence) -> Iterator[Cause]:
    """Without a log, a failing library shows only as attempts that end no task."""
    unowned = run.number("attempts_of_no_task")
    is_most = unowned >= max(FEWEST_FAILURES, BAD_SHARE * run.number("tasks_done"))
    if is_most and run.manager.reporting and run.number("tasks_waiting"):
        yield kinds.LIBRARY_FAILING.because(
            f"{unowned:,.0f} of {words.count(run.number('tasks_done'), 'attempt')} failed without "
            "ending a task. TaskVine counts so when a library exits, or when a worker cannot "
            "prepare a task."
        )
