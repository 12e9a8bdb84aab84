"""All that is known of one job, and of what is in its way."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from exporter.core.thresholds import Thresholds
from exporter.slurm import accounting, request
from exporter.slurm.accounting import FINAL_STATES, Accounted
from exporter.slurm.cluster import License, Limits, Node, Partition, Qos, Reservation
from exporter.slurm.config import SlurmConfig
from exporter.slurm.model import ENDED_STATES, Details, Job, JobId, Queue, TimedJob, timed
from exporter.slurm.parse.sprio import Factors


class Obstacle(NamedTuple):
    """One thing in a waiting job's way. `code` names an entry in the table of waits.

    In `next_step`, `{id}` stands for the job's id. `job` is another job that a report links to.
    """

    code: str
    evidence: str
    next_step: str = ""
    job: Job | None = None


class Surroundings(Struct, frozen=True):
    """The cluster around a job. What is private, or was not needed, is left empty or None."""

    time: float
    nodes: Sequence[Node] = ()
    reservations: Sequence[Reservation] | None = None
    limits: Limits | None = None
    partitions: Sequence[Partition] = ()
    licenses: Sequence[License] = ()
    qos: Sequence[Qos] = ()
    queue: Queue | None = None
    config: SlurmConfig | None = None
    unread_jobs: frozenset[int] = frozenset()  # awaited ones whose --exclude is not known
    position: int | None = None  # in its partition's queue
    peak_shows_need: bool = False  # accounting's memory peak is known to leave out the file cache
    used_shows_need: bool = False  # and so is the memory in a running job's sample
    thresholds: Thresholds = Thresholds()


class JobStory(Struct, frozen=True):
    """One job, as the probe, the `job` command and the job's page all tell it.

    It holds only what the endpoint may show, except `job.comment`. `job` is the controller's record
    with its details and its usage sample if `is_listed`, and else accounting's newest.
    """

    job: TimedJob
    around: Surroundings
    is_listed: bool = True
    runs: tuple[Accounted, ...] = ()  # the finished ones, oldest first
    factors: Factors = ()
    # If the id was an array's or a heterogeneous job's: the newest record of each of its parts.
    parts: tuple[TimedJob, ...] = ()
    part_runs: dict[int, Accounted] = {}  # their last finished runs, by job id
    unfinished: Accounted | None = None  # a running job's record, with the steps that have ended

    def is_array(self, wanted: JobId) -> bool:
        """Whether the id that was asked for names all tasks of an array."""
        return bool(self.parts) and not wanted.kind and wanted.number == self.job.array_job_id

    @property
    def request(self) -> Details:
        run = self.unfinished or self.last_run
        return request.merged(self.job.details, run.request if run else None)

    @property
    def last_run(self) -> Accounted | None:
        return last_run(self.job, self.runs[-1] if self.runs else None)


def last_run(job: Job, accounted: Accounted | None) -> Accounted | None:
    """The job's last finished run. Until accounting has an ending, the listing stands in for it."""
    if accounted and accounted.job.state not in FINAL_STATES:
        accounted = None
    if job.state in ENDED_STATES:
        if accounted and accounted.job.submit_time == job.submit_time:
            return accounting.with_job_code(accounted, job.exit_code)
        return Accounted(timed(job))
    return accounted


class Efficiency(Struct, frozen=True):
    """What a finished run used, as shares of what it held. None is unknown."""

    cpu: float | None
    memory: float | None
    gpu: float | None  # at the peak, which is all that Slurm stores
    time_limit: float | None


def efficiency(run: Accounted) -> Efficiency:
    job, size = run.job, run.job.resources
    memory = share(run.memory_peak_bytes, size.memory_bytes)
    was_killed = "out_of_memory" in (job.state, *(step.state for step in run.steps))
    if was_killed and memory is not None and memory < 1:
        memory = None  # the last sample came before the peak that killed it
    gpu = share(run.busy_gpus, size.gpu_count)
    return Efficiency(
        cpu=share(run.cpu_seconds, run.held.cpus),
        memory=memory,
        gpu=gpu and min(1, gpu),
        time_limit=share(job.run_time, job.time_limit),
    )


def share(used: float | None, held: float | None) -> float | None:
    return used / held if used is not None and held else None
