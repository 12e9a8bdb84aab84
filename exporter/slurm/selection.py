"""Which jobs get series of their own."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter, itemgetter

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
    bad = share_out(badly_ended(ended), max(1, cap // BAD_SHARE), _user)
    taken = {job.id for job in bad}
    kinds: tuple[Callable[[], list[Job]], ...] = (
        lambda: sorted(first, key=lambda job: job.id),
        lambda: bad,
        lambda: sorted((job for job in running if job.resources.gpus), key=largest_first),
        lambda: sorted((job for job in running if not job.resources.gpus), key=largest_first),
        lambda: sorted(waiting, key=longest_waiting_first),
        lambda: sorted((job for job in ended if job.id not in taken), key=_newest_first),
    )
    # Without `most`, one user's running jobs, for example, would push out the others' pending ones.
    most = max(cap // DOMINANT_SHARE, FEW_JOBS)
    chosen: list[Job] = []
    seen: list[Job] = []
    for kind_of_jobs in kinds:
        if len(chosen) < cap:
            seen += (ranked := kind_of_jobs())
            within = _within(ranked, most, Counter(map(_user, chosen)))
            chosen += share_out(within, cap - len(chosen), _user)
    if len(chosen) < cap:
        taken = {job.id for job in chosen}
        chosen += share_out((job for job in seen if job.id not in taken), cap - len(chosen), _user)
    return chosen


def _within(ranked: list[Job], most: int, held: Counter[str]) -> Iterator[Job]:
    for job in ranked:
        if (count := held[job.user]) < most:
            held[job.user] = count + 1
            yield job


def in_turns(ranked: Iterable[Job], cost: Callable[[Job], int] = lambda _: 1) -> list[Job]:
    """The jobs in an order in which users take turns: whoever has had the least comes next."""
    had: Counter[str] = Counter()
    turns = []
    for job in ranked:
        had[job.user] += cost(job)
        turns.append((had[job.user], job))
    return [job for _, job in sorted(turns, key=itemgetter(0))]


def largest_first(job: Job) -> tuple[int, int, int]:
    size = job.resources
    return -size.gpu_count if size.gpus else 0, -(size.cpus or 0), job.id


def longest_waiting_first(job: Job) -> tuple[float, int]:
    return job.submit_time or math.inf, job.id


def badly_ended(jobs: Iterable[Job]) -> Iterator[Job]:
    """The newest first, and only a few of each array."""
    of_array: Counter[int] = Counter()
    for job in sorted((job for job in jobs if job.state in BAD_ENDINGS), key=_newest_first):
        array = job.array_job_id or job.id
        of_array[array] += 1
        if of_array[array] <= BAD_OF_ONE_ARRAY:
            yield job


def _newest_first(job: Job) -> tuple[int, int]:
    return -(job.end_time or 0), job.id
