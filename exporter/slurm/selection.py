"""Which jobs get series of their own."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from operator import attrgetter

from exporter.core.shares import share_out
from exporter.slurm.model import BAD_ENDINGS, ENDED_STATES, WAITING_STATES, Job

BAD_SHARE = 5
BAD_OF_ONE_ARRAY = 10
DOMINANT_SHARE = 10
FEW_JOBS = 10

_user = attrgetter("user")


def choose(jobs: list[Job], cap: int, pinned: frozenset[int]) -> list[Job]:
    """At most `cap` jobs, in an order that keeps what alerts need. Users share each kind."""
    if len(jobs) <= cap:
        return jobs
    first: list[Job] = []
    running: list[Job] = []
    waiting: list[Job] = []
    ended: list[Job] = []
    kind = dict.fromkeys(WAITING_STATES, waiting) | dict.fromkeys(ENDED_STATES, ended)
    for job in jobs:
        (first if job.id in pinned else kind.get(job.state, running)).append(job)
    ended.sort(key=lambda job: (-(job.end_time or 0), job.id))
    bad = share_out(_badly_ended(ended), max(1, cap // BAD_SHARE), _user)
    taken = {job.id for job in bad}
    kinds: tuple[Callable[[], list[Job]], ...] = (
        lambda: sorted(first, key=lambda job: job.id),
        lambda: bad,
        lambda: sorted(running, key=largest_first),
        lambda: sorted(waiting, key=_longest_waiting_first),
        lambda: [job for job in ended if job.id not in taken],
    )
    chosen: list[Job] = []
    for ranked in kinds:
        if len(chosen) < cap:
            chosen += share_out(ranked(), cap - len(chosen), _user)
    most = max(Counter(map(_user, chosen)).values(), default=0)
    if most > max(cap // DOMINANT_SHARE, FEW_JOBS):
        # Else this user's running jobs, for example, would push out the others' pending ones.
        return share_out((job for ranked in kinds for job in ranked()), cap, _user)
    return chosen


def largest_first(job: Job) -> tuple[int, int, int]:
    size = job.resources
    return -size.gpu_count if size.gpus else 0, -(size.cpus or 0), job.id


def _longest_waiting_first(job: Job) -> tuple[float, int]:
    return job.submit_time or math.inf, job.id


def _badly_ended(newest_first: list[Job]) -> Iterator[Job]:
    of_array: Counter[int] = Counter()
    for job in newest_first:
        if job.state in BAD_ENDINGS:
            array = job.array_job_id or job.id
            of_array[array] += 1
            if of_array[array] <= BAD_OF_ONE_ARRAY:
                yield job
