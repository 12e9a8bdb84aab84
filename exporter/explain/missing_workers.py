"""Why tasks wait with no worker to run them: how the last workers left, and why none comes."""

from collections import Counter
from collections.abc import Iterator, Sequence

from exporter.explain import run_causes as kinds
from exporter.explain import words
from exporter.explain.cause import Cause
from exporter.explain.run_evidence import Evidence, waits_its_turn
from exporter.slurm.model import Job

START_SECONDS = 300  # every run begins without workers
CONNECT_SECONDS = 120  # a worker looks for its manager in the catalog, and tries again

_LAST_WORKERS = 20
_SAME_ROUND_SECONDS = 3600
_CLOCK_SLACK = 120

# Slurm's state of a worker job that has ended, and how a sentence tells it.
_ENDINGS = {
    "timeout": (kinds.WORKERS_TIMED_OUT, "reached the time limit"),
    "deadline": (kinds.WORKERS_TIMED_OUT, "reached the deadline"),
    "preempted": (kinds.WORKERS_PREEMPTED, "ended by preemption"),
    "cancelled": (kinds.WORKERS_CANCELLED, "got cancelled"),
    "failed": (kinds.WORKER_JOBS_FAILED, "failed"),
    "out_of_memory": (kinds.WORKER_JOBS_FAILED, "ran out of memory"),
    "node_fail": (kinds.WORKER_JOBS_FAILED, "ended by a node failure"),
    "boot_fail": (kinds.WORKER_JOBS_FAILED, "ended by a node failure"),
}


def causes(run: Evidence) -> list[Cause]:
    if not run.number("tasks_waiting"):
        return []
    found = list(_dead_factory(run))
    if run.manager.numbers.get("workers_connected") != 0:
        return found + list(_unfit_categories(run))
    found = [*_ended_jobs(run), *_coming_jobs(run), *found]
    if all(each.severity == "info" for each in found):
        found[:0] = _departures(run, is_explained=bool(found))
    return found


def _dead_factory(run: Evidence) -> Iterator[Cause]:
    if run.factories and not any(each.reporting for each in run.factories):
        last = max(run.factories, key=lambda each: each.report_time)
        if last.report_time >= (run.manager.start_time or 0):
            yield kinds.FACTORY_SILENT.because(
                f"The factory on {last.key.rpartition(':')[0] or 'an unknown host'} has not "
                f"reported for {words.duration(run.now - last.report_time)}, and {_waiting(run)}."
            )


def _unfit_categories(run: Evidence) -> Iterator[Cause]:
    workers = run.number("workers_connected")
    unfit = [
        each
        for each in run.manager.categories
        if workers and each.numbers.get("tasks_waiting") and each.numbers.get("workers_able") == 0
    ]
    for category in unfit[: kinds.MOST_SUBJECTS]:
        waiting = category.numbers["tasks_waiting"]
        yield kinds.NO_WORKER_FITS.because(
            f'The limits of category "{category.name}", with {words.count(waiting, "task")} '
            f"waiting, fit none of the {words.count(workers, 'worker')}.",
            category.name,
        )


def _ended_jobs(run: Evidence) -> Iterator[Cause]:
    jobs = _last_round(run)
    if not jobs:
        return
    state, count = Counter(job.state for job in jobs).most_common(1)[0]
    if state not in _ENDINGS:
        return
    kind, verb = _ENDINGS[state]
    example = next(job for job in reversed(jobs) if job.state == state)
    if state == "timeout" and example.time_limit:
        verb += f" of {words.duration(example.time_limit)}"
    elif state == "failed" and example.exit_code:
        verb += f" with exit code {example.exit_code}"
    if run.manager.numbers.get("workers_joined") == 0 and kind is not kinds.WORKER_JOBS_FAILED:
        if kind is not kinds.WORKERS_TIMED_OUT:
            return  # they may never have been meant for this manager
        kind, verb = kinds.WORKER_JOBS_NOT_CONNECTING, f"{verb} without ever connecting"
    yield kind.because(
        f"{count} of the last {words.count(len(jobs), 'worker job')} {verb}, "
        f"such as job {example.id}."
    )


def _last_round(run: Evidence) -> Sequence[Job]:
    """The worker jobs that ran and ended last, unless workers from elsewhere left after them."""
    since = run.manager.start_time or 0
    ran = [job for job in run.jobs.ended if job.start_time and (job.end_time or 0) >= since]
    last_end = max((job.end_time or 0 for job in ran), default=0)
    at_work = [each.time for each in run.marks if each.on_workers]
    at_work += [each.end_time or 0 for each in run.tasks.departures[-1:]] if run.tasks else []
    if max(at_work, default=0) > last_end + _CLOCK_SLACK:
        return []
    recent = [job for job in ran if (job.end_time or 0) >= last_end - _SAME_ROUND_SECONDS]
    return recent[-_LAST_WORKERS:]


def _coming_jobs(run: Evidence) -> Iterator[Cause]:
    since = run.now - CONNECT_SECONDS
    if _age(run) > CONNECT_SECONDS and (
        late := [job for job in run.jobs.running if job.start_time and job.start_time < since]
    ):
        yield kinds.WORKER_JOBS_NOT_CONNECTING.because(
            f"No worker is connected, although Slurm runs {words.count(len(late), 'worker job')}, "
            f"such as job {late[0].id}."
        )
    in_turn = list(filter(waits_its_turn, run.jobs.waiting))
    if in_turn and _age(run) > START_SECONDS:
        yield kinds.WORKER_JOBS_QUEUED.because(_pending(in_turn))
    elif run.jobs.waiting and not in_turn:
        yield kinds.WORKER_JOBS_PENDING.because(_pending(run.jobs.waiting))


def _pending(jobs: Sequence[Job]) -> str:
    reason, _ = Counter(job.reason for job in jobs).most_common(1)[0]
    alike = [job for job in jobs if job.reason == reason]
    count = sum(job.tasks or 1 for job in alike)
    return (
        f"Slurm has {words.count(count, 'worker job')} pending with the reason {reason or 'None'}, "
        f"such as job {alike[0].id}."
    )


def _departures(run: Evidence, *, is_explained: bool) -> Iterator[Cause]:
    """What the manager itself knows. `is_explained` says that worker jobs wait their turn."""
    joined = run.manager.numbers.get("workers_joined")
    if joined == 0 and _age(run) > START_SECONDS and not is_explained:
        yield kinds.NO_WORKER_YET.because(
            f"No worker has connected in {words.duration(_age(run))}, and {_waiting(run)}."
        )
    if not joined:
        return
    if run.tasks and (last := run.tasks.departures[-_LAST_WORKERS:]):
        reasons = Counter(each.reason for each in last)
        total, lost, idle = len(last), reasons["failure"], reasons["idle_out"]
        among = f"the last {words.count(total, 'worker')}"
    else:
        # Stray connections count as lost too, and so do TaskVine's workers that idled out.
        total, idle = int(joined), int(run.number("workers_idled_out"))
        lost = min(int(run.number("workers_lost")), total - idle)
        among = words.count(total, "worker")
    if 2 * idle > total:
        yield kinds.WORKERS_IDLED_OUT.because(
            f"{idle:,} of {among} left for lack of tasks, and now {_waiting(run)}."
        )
    elif 2 * lost > total:
        verb = "was" if lost == 1 else "were"
        done = run.number("tasks_done")
        before = f" {words.count(done, 'attempt was', 'attempts were')} done before that."
        yield kinds.WORKERS_LOST.because(
            f"{lost:,} of {among} {verb} lost, and {_waiting(run)}.{before if done else ''}"
        )
    else:
        yield kinds.WORKERS_LEFT.because(
            f"The manager had {words.count(joined, 'worker')}. None is left, and {_waiting(run)}."
        )


def _waiting(run: Evidence) -> str:
    return words.count(run.number("tasks_waiting"), "task waits", "tasks wait")


def _age(run: Evidence) -> float:
    return run.now - (run.manager.start_time or 0)
