"""How many sstat calls the controller can spare, and which running jobs get them."""

from collections.abc import Sequence
from operator import attrgetter

from exporter.core.shares import share_out
from exporter.slurm.model import Job
from exporter.slurm.queue import Queue
from exporter.slurm.settings import SlurmSettings

# To find one job's steps, slurmctld walks its whole job list under a lock. Measured with sdiag.
SECONDS_A_CALL, SECONDS_A_RECORD = 1e-4, 4.5e-8
TURN_MINUTES = 20  # a followed job is asked about this often at least, so its sample never expires
YOUNG_SECONDS = 600
GPU_SHARE = 0.9

_user = attrgetter("user")


def calls_per_minute(queue: Queue, settings: SlurmSettings) -> int:
    one_call = SECONDS_A_CALL + SECONDS_A_RECORD * len(queue.jobs)
    affordable = max(1, int(settings.usage_controller_time / one_call))
    return min(affordable, settings.usage_jobs_per_minute)


def followed(largest_last: Sequence[Job], per_minute: int, now: float) -> list[Job]:
    """As many jobs as the budget can keep sampled, the largest last. Users share the places.

    If not every job can be asked about each minute, the young ones wait: many of them end soon,
    and accounting then has their figures.
    """
    if len(largest_last) <= per_minute:
        return list(largest_last)
    settled = [job for job in largest_last[::-1] if now - (job.start_time or 0) >= YOUNG_SECONDS]
    if len(settled) < per_minute:  # there are calls to spare for the largest young jobs
        young = [job for job in largest_last[::-1] if now - (job.start_time or 0) < YOUNG_SECONDS]
        return (settled + share_out(young, per_minute - len(settled), _user))[::-1]
    places = per_minute * TURN_MINUTES
    others = [job for job in settled if not job.resources.gpus]
    for_gpus = max(int(places * GPU_SHARE), places - len(others))
    chosen = share_out((job for job in settled if job.resources.gpus), for_gpus, _user)
    chosen += share_out(others, places - len(chosen), _user)
    return chosen[::-1]
