"""Why a job waits, ended badly or was requeued, what it wastes, and its place in the queue."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter

from exporter.core.causes import Cause
from exporter.slurm.accounting import Accounted
from exporter.slurm.causes import endings, waste
from exporter.slurm.causes.waits import INELIGIBLE_REASONS, Obstacles
from exporter.slurm.model import WAITING_STATES, Job, Queue
from exporter.slurm.story import JobStory, last_run


def causes(story: JobStory) -> list[Cause]:
    """What holds the job now, what ended its last run, and its waste. Empty if all is well."""
    faults = listed_causes(story.job, story.last_run, Obstacles(story.around))
    return faults + waste.causes(story)


def listed_causes(job: Job, accounted: Accounted | None, obstacles: Obstacles) -> list[Cause]:
    """What a listing allows. `accounted` is the job's last finished run, if accounting has one."""
    run = last_run(job, accounted)
    waiting = obstacles.cause(job) if job.state in WAITING_STATES else None
    ended = endings.cause(job, run, obstacles.around) if run else None
    is_stuck = waiting and obstacles.verdict(job).needs_action
    if ended and is_stuck and endings.BY_CODE[ended.code].rerun_is_enough:
        ended = replace(ended, next_step="If it starts again, it starts from the beginning.")
    return [cause for cause in (waiting, ended) if cause]


def codes(job: Job, accounted: Accounted | None, obstacles: Obstacles) -> list[str]:
    """The codes of `listed_causes`, without the cost of a sentence for each waiting job."""
    run = last_run(job, accounted)
    waiting = obstacles.verdict(job).kind if job.state in WAITING_STATES else None
    ended = endings.cause(job, run, obstacles.around) if run else None
    return [each.code for each in (waiting, ended) if each]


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
