"""The signs that a run has ended too soon, or that its tasks wait although workers are there."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from exporter.core import words
from exporter.workqueue.causes import Sign
from exporter.workqueue.causes.workers import is_overdue, waited
from exporter.workqueue.logs.model import RELEASED, Connection, Request, Tasks
from exporter.workqueue.model import SILENCE_SECONDS, Figures, ManagerRun, RunTotals

FEWEST_RETURNS = 5
_ACCEPTED_SECONDS = 30  # a worker that gives a task back does so at once
_LAST_WORKERS = 20
_RELEASE_SECONDS = 10  # from a manager's release of its workers to its end
_ONE_RECORD = "One record of a catalog does not tell for how long: --watch or the run's log does."
_MARGIN = 3  # on the time that the remaining tasks would have needed
_TIMES_LONGEST = 10  # tasks that were on workers for so long have probably ended unnoticed


def died(run: ManagerRun) -> Iterator[Sign]:
    if run.log and run.log.has_died:
        yield Sign(f"The process of the manager has gone, with {_undone(run)}.")
    elif run.has_gone and not (run.end_time or run.has_released_all) and _could_not_finish(run):
        yield Sign(f"The manager no longer listens. Its last report had {_undone(run)}.")


def silent(run: ManagerRun) -> Iterator[Sign]:
    if not run.has_ended:
        what = "written to its log" if run.tasks else "reported"
        since = words.moment(run.report_time)
        yield Sign(f"The manager has not {what} since {since}, when it had {_undone(run)}.")


def undone(run: ManagerRun) -> Iterator[Sign]:
    if run.end_time or (run.has_ended and run.has_released_all):
        yield Sign(f"The run ended with {_undone(run)}.")


def outcome_unknown(run: ManagerRun) -> Iterator[Sign]:
    yield Sign(
        f"The manager no longer listens. Its last report had {_undone(run)}, and there was time "
        "to finish them."
    )


def _undone(run: ManagerRun) -> str:
    counts = run.counts
    left = counts.unfinished or counts.waiting or 0
    if counts.total:
        return f"{left:,.0f} of {words.count(counts.total, run.noun)} unfinished"
    return f"{words.count(left, run.noun)} unfinished"


def _could_not_finish(run: ManagerRun) -> bool:
    """Between its last report and the moment at which it was found to have gone."""
    own = run.figures
    if run.is_late or (run.tasks and run.tasks.is_whole):
        return True  # a catalog or its log would have told the end
    if not own.tasks_on_workers:
        return is_overdue(run, waited(run), is_final=False)
    oldest = min((each.start_time for each in run.oldest_running.values()), default=run.now)
    seconds = run.now - oldest
    if own.tasks_done and own.time_workers_execute:
        seconds = own.time_workers_execute / own.tasks_done
    rounds = (own.tasks_waiting or 0) / own.tasks_on_workers
    return rounds * seconds > _MARGIN * run.silent_seconds


def handed_back(run: ManagerRun) -> Iterator[Sign]:
    if not (tasks := run.tasks):
        return
    started = {t.task_id: t.start_time for each in tasks.categories for t in each.oldest_running}
    told = set()
    for each in tasks.handed_back:
        is_accepted = run.now - started.get(each.task_id, run.now) > _ACCEPTED_SECONDS
        is_lasting = is_overdue(run, run.now - each.first_time) and not is_accepted
        if each.count >= FEWEST_RETURNS and is_lasting and each.category not in told:
            told.add(each.category)
            yield Sign(
                f'Task {each.task_id} of category "{each.category}" was sent to a worker and '
                f"handed back {each.count:,} times, last by {each.host}.",
                each.category,
            )


def none_fits(run: ManagerRun) -> list[Sign]:
    """From the log, or else from one report. The two may show different workers."""
    logged = list(_unfit_requests(run, run.tasks)) if run.tasks and run.tasks.is_whole else []
    return logged or list(_unfit_categories(run)) or list(_unfit_totals(run))


def _unfit_requests(run: ManagerRun, tasks: Tasks) -> Iterator[Sign]:
    workers = [each for each in tasks.workers or tasks.departures[-_LAST_WORKERS:] if each.provides]
    if not workers:
        return
    if _has_no_gpus(run):
        workers = [replace(each, provides=each.provides | {"gpus": 0}) for each in workers]
    joined = min(each.start_time or 0 for each in workers)
    # Large workers may follow the small ones, or take turns with them.
    recent = [w for w in tasks.departures if not is_overdue(run, run.now - (w.end_time or 0))]
    by_category: dict[str, list[Request]] = {}
    for each in tasks.requests:
        if not (each.waiting and is_overdue(run, run.now - max(each.since, joined))):
            continue
        if _is_function_call(each):
            is_unfit = not tasks.libraries.sent and any(w.is_idle for w in workers)
        else:
            is_unfit = all(_lacking(each.needs, w.provides) for w in (*workers, *recent))
        if is_unfit:
            by_category.setdefault(each.category, []).append(each)
    for name, requests in by_category.items():
        yield _unfit(name, requests, workers)


def _has_no_gpus(run: ManagerRun) -> bool:
    """Only the performance log tells it, if its last row has the workers that are there now."""
    own, row = run.figures, Figures.of(run.log.last_numbers if run.log else {})
    is_same = (row.workers_joined, row.cores_total) == (own.workers_joined, own.cores_total)
    return is_same and bool(row.cores_total) and row.gpus_total == 0


def _is_function_call(request: Request) -> bool:
    """It asks for nothing at all, because it runs in its library's share of a worker."""
    return request.needs == {"cores": 0, "memory": 0, "disk": 0, "gpus": 0}


def _unfit(category: str, requests: Sequence[Request], workers: Sequence[Connection]) -> Sign:
    most = max(requests, key=lambda each: each.waiting)
    if _is_function_call(most):
        largest = max((each.provides for each in workers), key=lambda each: each.get("cores", 0))
        return Sign(
            f"The library for {words.count(most.waiting, 'function call')} of category "
            f'"{category}" fits no worker, or is not installed. The log does not tell what it '
            f"needs. The largest worker has {_amounts(largest)}.",
            category,
            "Start larger workers, or lower the cores, memory and disk of the library.",
        )
    count = sum(each.waiting for each in requests if each.needs == most.needs)
    closest = min(
        (each.provides for each in workers),
        key=lambda has: (len(short := _lacking(most.needs, has)), [-has[name] for name in short]),
    )
    names = _lacking(most.needs, closest)
    return Sign(
        f'{words.count(count, "task")} of category "{category}" {"fits" if count == 1 else "fit"} '
        f"no worker. {'It needs' if count == 1 else 'They need'} "
        f"{_amounts({name: most.needs[name] for name in names})}, and the largest worker has "
        f"{_amounts({name: closest[name] for name in names})}.",
        category,
    )


def _lacking(needs: Mapping[str, float], provides: Mapping[str, float]) -> list[str]:
    return sorted(name for name in needs.keys() & provides.keys() if needs[name] > provides[name])


def _amounts(resources: Mapping[str, float]) -> str:
    """Such as `8 cores and 2 GiB of memory`."""
    nouns = {"cores": "core", "gpus": "GPU"}
    parts = [
        f"{n:g} {nouns[name]}{'' if n == 1 else 's'}"
        if name in nouns
        else f"{words.size(n)} of {name}"
        for name in ("cores", "gpus", "memory", "disk")
        if (n := resources.get(name)) is not None
    ]
    return " and ".join(filter(None, (", ".join(parts[:-1]), *parts[-1:])))


def _with_workers(run: ManagerRun) -> Figures | None:
    """Its report, if that had workers which had told their size, and they are still the same."""
    own = run.reported.figures if run.reported else None
    if not (own and own.workers_connected and own.cores_total != 0):
        return None
    is_same = own.workers_joined == run.figures.workers_joined and run.figures.workers_connected
    return own if is_same else None


def _unfit_categories(run: ManagerRun) -> Iterator[Sign]:
    if not (run.reported and (own := _with_workers(run))):
        return
    still_waiting = {each.name for each in run.categories if each.figures.tasks_waiting}
    for category in run.reported.categories:
        figures = category.figures
        if figures.tasks_waiting and figures.workers_able == 0 and category.name in still_waiting:
            yield Sign(
                f'The limits of category "{category.name}", with '
                f"{words.count(figures.tasks_waiting, 'task')} waiting, fit none of the "
                f"{words.count(own.workers_connected or 0, 'worker')}.",
                category.name,
            )


def _unfit_totals(run: ManagerRun) -> Iterator[Sign]:
    """While no task is on a worker, what all tasks declare is what the waiting ones need."""
    own, is_late = _with_workers(run), is_overdue(run, waited(run))
    if not (own and own.tasks_waiting and own.tasks_on_workers == 0 and is_late):
        return
    for name, declared, largest, total in (
        ("cores", own.tasks_total_cores, own.cores_largest, own.cores_total),
        ("memory", own.tasks_total_memory, own.memory_largest, own.memory_total),
        ("gpus", own.tasks_total_gpus, own.gpus_largest, own.gpus_total),
    ):
        most = total if largest is None else largest
        if declared and most is not None and (mean := declared / own.tasks_waiting) > most:
            has = "all workers together have" if largest is None else "the largest worker has"
            yield Sign(
                f"The waiting tasks need {_amounts({name: round(mean, 1)})} on average, and {has} "
                f"{_amounts({name: most})}."
            )
            return


def no_progress(run: ManagerRun) -> list[Sign]:
    return list(_all_idle(run)) or list(_room_unused(run)) or list(_never_started(run))


def _all_idle(run: ManagerRun) -> Iterator[Sign]:
    seconds = _still_seconds(run)
    workers = run.figures.workers_connected or len(_last_workers(run))
    if seconds is None or not (workers and is_overdue(run, seconds, is_final=False)):
        return
    if run.end_time:
        idle = f"started or ended, although {words.count(workers, 'worker was', 'workers were')}"
    else:
        idle = f"has started or ended, although {words.count(workers, 'worker is', 'workers are')}"
    evidence = f"For {words.duration(seconds)}, no task {idle} idle. The cause is not known."
    if run.tasks and any(each.waiting and each.needs.get("gpus") for each in run.tasks.requests):
        evidence += " Tasks ask for GPUs, and the log does not tell whether a worker has any."
    yield Sign(evidence)


def _last_workers(run: ManagerRun) -> Sequence[Connection]:
    """Those that are connected, or that the manager released when it ended."""
    if not (tasks := run.tasks):
        return ()
    if not run.end_time or tasks.workers:
        return tasks.workers
    since = run.end_time - _RELEASE_SECONDS
    return [w for w in tasks.departures if w.reason == RELEASED and (w.end_time or 0) >= since]


def _still_seconds(run: ManagerRun) -> float | None:
    """For how long workers have been there, and no task on them. None if that is not so."""
    own, tasks = run.figures, run.tasks
    if tasks and tasks.is_whole:
        libraries, workers = tasks.libraries, _last_workers(run)
        is_starting = libraries.running and libraries.started + libraries.failed < libraries.sent
        if tasks.idle_since is None or is_starting or not workers:
            return None
        return run.now - max(tasks.idle_since, min(w.start_time or 0 for w in workers))
    if not (totals := _idle_totals(run)):
        return None
    # A catalog's next record comes only in a minute.
    if own.tasks_dispatched == 0 and (len(run.history) < 2 or not run.is_queried):
        return waited(run)
    last = run.history[-1] if run.history else totals
    return run.now - last.time if last[1:] == totals[1:] else None


def _idle_totals(run: ManagerRun) -> RunTotals | None:
    """If all its unfinished tasks wait, and workers have told their size."""
    own = run.figures
    return run.totals if own.tasks_unfinished == own.tasks_waiting and own.cores_total else None


def _room_unused(run: ManagerRun) -> Iterator[Sign]:
    """Outside `wait`, a manager learns of no result, so its log still has tasks on workers."""
    log, tasks = run.log, run.tasks
    if not (log and tasks and tasks.is_whole and tasks.progress) or run.end_time:
        return
    # TaskVine's tasks also wait for the files of others, but in `wait` it logs keepalives.
    if run.engine == "taskvine" and run.now - log.last_time < SILENCE_SECONDS:
        return
    seconds = run.now - max([tasks.progress[-1].time, *(each.since for each in tasks.requests)])
    longest = max((s for each in tasks.categories for s in each.recent_run_seconds), default=0)
    has_room = any(each.waiting and each.has_room for each in tasks.requests)
    if has_room and seconds > _TIMES_LONGEST * longest and is_overdue(run, seconds):
        yield Sign(
            f"For {words.duration(seconds)}, no task has started or ended, although a worker has "
            f"room for one. Earlier tasks took up to {words.duration(max(longest, 1))}.",
            next_step="Check that the application still calls wait.",
        )


def _never_started(run: ManagerRun) -> Iterator[Sign]:
    """From one report, after other tasks have run.

    A manager hands out tasks before it takes a query. But it can write to the catalog between the
    end of one task and the start of the next, so there only the next record is proof.
    """
    own, waiting = run.figures, [each for each in run.categories if each.figures.tasks_waiting]
    if run.tasks or not (_idle_totals(run) and waiting and own.workers_connected):
        return
    if run.omitted_categories or any(each.figures.tasks_done != 0 for each in waiting):
        return
    worked = (own.time_workers_execute or 0) / (own.cores_total or 1)
    if is_overdue(run, (own.time_polling or 0) - worked, is_final=False):
        yield Sign(
            f'No task of category "{waiting[0].name}" has run yet, although '
            f"{words.count(own.workers_connected, 'worker is', 'workers are')} idle. "
            + ("The cause is not known." if run.is_queried else _ONE_RECORD),
            is_passing=not run.is_queried,
        )
