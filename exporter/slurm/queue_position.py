"""A waiting job's place, by priority, among the eligible jobs of its partition."""

import math
from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter

from exporter.slurm.causes.waits import INELIGIBLE_REASONS
from exporter.slurm.model import Job
from exporter.slurm.queue import Queue


def positions(queue: Queue, wanted: Sequence[Job]) -> dict[int, int]:
    """By job id; 1 is the first. A job that waits in several partitions gets that of the first.

    An array counts as its waiting tasks. Ties go by submit time and then id, as in Slurm.
    """
    wanted_ids = {job.id for job in _eligible(wanted, queue.time)}
    if not wanted_ids or queue.is_partial is not False:
        return {}
    jobs = sorted(_eligible(queue.jobs, queue.time), key=attrgetter("submit_time", "id"))
    priorities = [priority or 0 for priority in queue.priorities(jobs)]
    found: dict[int, int] = {}
    ahead: defaultdict[str, float] = defaultdict(int)
    for place in sorted(range(len(jobs)), key=priorities.__getitem__, reverse=True):
        if not priorities[place] or len(found) == len(wanted_ids):  # priority 0 is held
            break
        job = jobs[place]
        partitions = job.partition.split(",")
        if job.id in wanted_ids and ahead[partitions[0]] < math.inf:
            found[job.id] = int(ahead[partitions[0]]) + 1
        for partition in partitions:
            ahead[partition] += job.tasks or math.inf  # an array whose range was cut short
    return found


def _eligible(jobs: Sequence[Job], now: float) -> list[Job]:
    return [
        job
        for job in jobs
        if job.reason not in INELIGIBLE_REASONS
        and job.state == "pending"
        and job.submit_time
        and job.eligible_time
        and job.eligible_time <= now
    ]
