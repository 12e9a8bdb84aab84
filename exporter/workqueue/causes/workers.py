"""The signs of why tasks wait for workers: how the last ones left, and why none comes."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from exporter.core import words
from exporter.workqueue.causes import Sign
from exporter.workqueue.logs.model import RELEASED
from exporter.workqueue.logs.parsl import ENGINE as PARSL
from exporter.workqueue.model import REPORT_SECONDS, BatchJob, ManagerRun

_LAST_WORKERS = 20
_SAME_ROUND_SECONDS = 3600
_CLOCK_SLACK = 120

_TIMED_OUT = {"timeout": "reached the time limit", "deadline": "reached the deadline"}
_FAILED = {
    "failed": "failed",
    "out_of_memory": "ran out of memory",
    "node_fail": "ended by a node failure",
    "boot_fail": "ended by a node failure",
}


def waited(run: ManagerRun) -> float:
    """For how long tasks have waited. Without a log, that is at most the manager's time in wait."""
    if run.tasks and run.tasks.is_whole and run.tasks.idle_since:
        return run.now - run.tasks.idle_since
    if since := _unserved_since(run):
        return run.now - since
    return run.age - (run.figures.time_application or 0)


def _unserved_since(run: ManagerRun) -> float | None:
    parsl = run.log.parsl if run.log and run.engine == PARSL else None
    if not (need := parsl.unserved if parsl else None):
        return None
    if run.jobs.running:  # Slurm tells sooner than Parsl when they began
        return need.since
    return None if need.blocks == "pending" else need.blocks_since


def is_overdue(run: ManagerRun, seconds: float, *, is_final: bool = True) -> bool:
    """Whether that is too long to wait. With `is_final`, any time is, once the run has ended."""
    if not (run.tasks or run.is_queried):
        seconds += REPORT_SECONDS / 2  # so the report that is nearest to the limit counts
    return seconds >= run.stall_after or (is_final and run.end_time is not None)


def are_missing(run: ManagerRun) -> bool:
    """Not if the manager has just released them, because it ended."""
    if run.engine == PARSL:  # its logs do not count workers
        has_no_job = bool(run.jobs.waiting or run.jobs.ended) and not run.jobs.running
        return has_no_job or bool(_unserved_since(run))
    if run.tasks and run.tasks.is_whole:
        last = run.tasks.departures[-1:]
        is_released = any(each.reason == RELEASED for each in last)
    else:
        is_released = run.has_released_all
    return run.figures.workers_connected == 0 and not (run.has_ended and is_released)


def unless_replaced(
    find: Callable[[ManagerRun], Iterator[Sign]],
) -> Callable[[ManagerRun], Iterator[Sign]]:
    """Workers that have left need no action while new ones are submitted.

    A factory, Parsl or another batch system can replace them unseen, so the stall time holds too.
    """

    def signs(run: ManagerRun) -> Iterator[Sign]:
        for sign in find(run):
            if _are_coming(run):
                yield sign._replace(next_step="Wait for the new workers.", is_passing=True)
            elif run.jobs.waiting and not run.has_ended:
                yield sign._replace(next_step="Get the pending worker jobs started.")
            else:
                is_early = run.reporting and not (run.has_ended or is_overdue(run, waited(run)))
                yield sign._replace(is_passing=is_early)

    return signs


def _are_coming(run: ManagerRun) -> bool:
    if run.has_ended or not run.reporting:
        return False
    is_queued = any(job.waits_its_turn for job in run.jobs.waiting)
    is_starting = len(_late_jobs(run)) < len(run.jobs.running)
    has_factory = any(each.reporting for each in run.factories)
    return is_queued or is_starting or (has_factory and not is_overdue(run, waited(run)))


def _late_jobs(run: ManagerRun) -> list[BatchJob]:
    since = run.now - run.stall_after
    return [job for job in run.jobs.running if job.start_time and job.start_time < since]


def timed_out(run: ManagerRun) -> Iterator[Sign]:
    if run.figures.workers_joined != 0:
        yield from _most_ended(run, _TIMED_OUT)


def preempted(run: ManagerRun) -> Iterator[Sign]:
    if run.figures.workers_joined != 0:  # or they may never have been meant for this manager
        yield from _most_ended(run, {"preempted": "ended by preemption"})


def cancelled(run: ManagerRun) -> Iterator[Sign]:
    if run.figures.workers_joined != 0 and run.engine != PARSL:  # which cancels its idle ones
        yield from _most_ended(run, {"cancelled": "got cancelled"})


def jobs_failed(run: ManagerRun) -> Iterator[Sign]:
    return _most_ended(run, _FAILED)


def failed_job(run: ManagerRun) -> BatchJob | None:
    """The last of the worker jobs that `jobs_failed` is about."""
    return next((job for job in reversed(_last_round(run)) if job.state in _FAILED), None)


def not_connecting(run: ManagerRun) -> Iterator[Sign]:
    if run.figures.workers_joined == 0:
        yield from _most_ended(run, _TIMED_OUT, " without ever connecting")
    if (late := _late_jobs(run)) and is_overdue(run, waited(run), is_final=False):
        yield Sign(
            f"No worker is connected, although Slurm runs {words.count(len(late), 'worker job')}, "
            f"such as job {late[0].id}.",
            next_step=_how_to_connect(run),
        )


def jobs_held(run: ManagerRun) -> Iterator[Sign]:
    if run.jobs.waiting and not any(job.waits_its_turn for job in run.jobs.waiting):
        yield _pending(run.jobs.waiting)


def jobs_queued(run: ManagerRun) -> Iterator[Sign]:
    in_turn = [job for job in run.jobs.waiting if job.waits_its_turn]
    if in_turn and _are_coming(run) and is_overdue(run, run.age):
        yield _pending(in_turn)


def factory_silent(run: ManagerRun) -> Iterator[Sign]:
    if run.factories and not any(each.reporting for each in run.factories):
        last = max(run.factories, key=lambda each: each.report_time)
        if last.report_time >= (run.start_time or 0):
            yield Sign(
                f"The factory on {last.host or 'an unknown host'} has not "
                f"reported for {words.duration(run.now - last.report_time)}, and {_waiting(run)}."
            )


def idled_out(run: ManagerRun) -> Iterator[Sign]:
    if (gone := _departures(run)) and 2 * gone.idle > gone.total:
        yield Sign(f"{gone.idle:,} of {gone.among} left for lack of tasks, and {_waiting(run)}.")


def lost(run: ManagerRun) -> Iterator[Sign]:
    if (gone := _departures(run)) and 2 * gone.lost > gone.total:
        verb = "was" if gone.lost == 1 else "were"
        sentences = f"{gone.lost:,} of {gone.among} {verb} lost, and {_waiting(run)}."
        if (done := run.figures.tasks_done) and not run.tasks:  # a log tells how each one ended
            sentences += f" {words.count(done, 'attempt was', 'attempts were')} done before that."
        yield Sign(sentences)


def left(run: ManagerRun) -> Iterator[Sign]:
    own, gone = run.figures, _departures(run)
    if own.workers_joined and gone and 2 * max(gone.idle, gone.lost) <= gone.total:
        had = words.count(own.workers_joined, "worker")
        yield Sign(f"The manager had {had}. None is left, and {_waiting(run)}.")
    elif own.workers_joined is None and own.tasks_done:  # a lean record counts no workers
        done = words.count(own.tasks_done, "attempt was", "attempts were")
        yield Sign(f"{done} done, but no worker is left, and {_waiting(run)}.")


def none_yet(run: ManagerRun) -> Iterator[Sign]:
    own = run.figures
    is_unknown = run.engine == PARSL and not _unserved_since(run)
    if is_unknown or _are_coming(run) or not is_overdue(run, waited(run)):
        return
    if own.workers_joined == 0 or run.engine == PARSL:
        evidence = f"No worker has connected in {words.duration(run.age)}, and {_waiting(run)}."
        yield Sign(evidence, next_step=_how_to_connect(run))
    elif own.workers_joined is None and not own.tasks_done:
        yield Sign(
            f"No worker is connected, no task is known to have ended in "
            f"{words.duration(run.age)}, and {_waiting(run)}."
        )


def _how_to_connect(run: ManagerRun) -> str:
    """Parsl starts its workers itself. For other runs, the table has the step."""
    if not (run.log and run.log.parsl):
        return ""
    return (
        "Check the executor's address, and the provider's worker_init and max_blocks. The output "
        "of its blocks is in the folder submit_scripts, beside parsl.log."
    )


def _most_ended(run: ManagerRun, verbs: dict[str, str], remark: str = "") -> Iterator[Sign]:
    """A sign if the commonest ending of the last worker jobs is one of the states in `verbs`."""
    jobs = _last_round(run)
    for state, count in Counter(job.state for job in jobs).most_common(1):
        if verb := verbs.get(state):
            example = next(job for job in reversed(jobs) if job.state == state)
            if state == "timeout" and example.time_limit:
                verb += f" of {words.duration(example.time_limit)}"
            elif state == "failed" and example.exit_code:
                verb += f" with exit code {example.exit_code}"
            yield Sign(
                f"{count} of the last {words.count(len(jobs), 'worker job')} {verb}{remark}, "
                f"such as job {example.id}."
            )


def _last_round(run: ManagerRun) -> Sequence[BatchJob]:
    """The worker jobs that ran and ended last, unless workers from elsewhere left after them."""
    since, until = run.start_time or 0, (run.end_time or math.inf) + _CLOCK_SLACK
    ran = [
        job for job in run.jobs.ended if job.start_time and since <= (job.end_time or 0) <= until
    ]
    last_end = max((job.end_time or 0 for job in ran), default=0)
    at_work = [each.time for each in run.history if each.on_workers]
    at_work += [each.end_time or 0 for each in run.tasks.departures[-1:]] if run.tasks else []
    if max(at_work, default=0) > last_end + _CLOCK_SLACK:
        return []
    recent = [job for job in ran if (job.end_time or 0) >= last_end - _SAME_ROUND_SECONDS]
    return recent[-_LAST_WORKERS:]


def _pending(jobs: Sequence[BatchJob]) -> Sign:
    reason, _ = Counter(job.reason for job in jobs).most_common(1)[0]
    alike = [job for job in jobs if job.reason == reason]
    count = sum(job.count for job in alike)
    return Sign(
        f"Slurm has {words.count(count, 'worker job')} pending with the reason {reason or 'None'}, "
        f"such as job {alike[0].id}. {alike[0].obstacle}".rstrip(),
        next_step=alike[0].next_step,
    )


class _Departures(NamedTuple):
    total: int
    lost: int
    idle: int
    among: str  # the total in words


def _departures(run: ManagerRun) -> _Departures | None:
    """How the workers left, as far as the manager itself knows."""
    own = run.figures
    if not own.workers_joined:
        return None
    if run.tasks and (last := run.tasks.departures[-_LAST_WORKERS:]):
        reasons = Counter(each.reason for each in last)
        among = words.count(len(last), "worker")
        among = among if len(last) == own.workers_joined else f"the last {among}"
        return _Departures(len(last), reasons["failure"], reasons["idle_out"], among)
    # Stray connections count as lost too, and so do TaskVine's workers that idled out.
    total, idle = int(own.workers_joined), int(own.workers_idled_out or 0)
    lost = min(int(own.workers_lost or 0), total - idle)
    return _Departures(total, lost, idle, words.count(total, "worker"))


def _waiting(run: ManagerRun) -> str:
    count = run.counts.waiting or run.counts.unfinished or 0
    if run.has_ended:
        return f"{words.count(count, run.noun)} waited"
    return words.count(count, f"{run.noun} waits", f"{run.noun}s wait")
