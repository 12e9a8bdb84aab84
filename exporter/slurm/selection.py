"""Which jobs get series of their own."""

import heapq
import math
from collections import Counter

from exporter.slurm.model import BAD_ENDINGS, ENDED_STATES, WAITING_STATES, Job

BAD_SHARE = 5
BAD_OF_ONE_ARRAY = 10


def choose(jobs: list[Job], cap: int, pinned: frozenset[int]) -> list[Job]:
    """At most `cap` jobs, in an order that keeps what alerts need."""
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
    bad = _badly_ended(ended, max(1, cap // BAD_SHARE))
    chosen = (sorted(first, key=lambda job: job.id) + list(bad.values()))[:cap]
    chosen += sorted(running, key=largest_first)[: cap - len(chosen)]
    chosen += heapq.nsmallest(cap - len(chosen), waiting, key=_longest_waiting_first)
    return chosen + [job for job in ended if job.id not in bad][: cap - len(chosen)]


def largest_first(job: Job) -> tuple[int, int, int]:
    size = job.resources
    return -size.gpu_count if size.gpus else 0, -(size.cpus or 0), job.id


def _longest_waiting_first(job: Job) -> tuple[float, int]:
    return job.submit_time or math.inf, job.id


def _badly_ended(newest_first: list[Job], limit: int) -> dict[int, Job]:
    bad: dict[int, Job] = {}
    of_array: Counter[int] = Counter()
    for job in newest_first:
        if job.state in BAD_ENDINGS and len(bad) < limit:
            array = job.array_job_id or job.id
            of_array[array] += 1
            if of_array[array] <= BAD_OF_ONE_ARRAY:
                bad[job.id] = job
    return bad
