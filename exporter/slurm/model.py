"""Records of jobs, their ids and the queue. Units are base units, and None is unknown."""

import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self, cast
from weakref import WeakKeyDictionary

from msgspec import Struct, field
from msgspec.structs import replace

from exporter.slurm.parse.ranges import index_ranges

Gpus = tuple[tuple[str, int], ...]  # (type, count); the type is empty where unknown
Gres = tuple[tuple[str, str, int], ...]  # (name, type, count) of each GRES but `gpu`
GpuIndices = tuple[tuple[str, int], ...]  # (type, index)

SHARED_GRES = frozenset({"shard", "mps"})  # parts of a GPU

ENDED_STATES = frozenset(
    {
        *("completed", "cancelled", "failed", "timeout", "node_fail", "preempted"),
        *("boot_fail", "deadline", "out_of_memory", "revoked"),
    }
)
BAD_ENDINGS = ENDED_STATES - {"completed", "cancelled", "revoked"}
# Slurm shows these flags in place of the base state, which under them is pending.
WAITING_STATES = frozenset(
    {
        *("pending", "requeued", "requeue_fed", "requeue_hold", "special_exit"),
        *("resv_del_hold", "expediting"),
    }
)
# A job in one of these has stopped running, and its ending is not shown yet.
CLOSING_STATES = frozenset({"completing", "stage_out"})
RUNNING_STATES = frozenset(
    {"running", "configuring", "suspended", "stopped", "resizing", "signaling"}
)
_MAY_NEVER_HAVE_RUN = ("cancelled", "deadline", "revoked")


class Resources(Struct, frozen=True, gc=False, cache_hash=True):
    cpus: int | None = None
    memory_bytes: int | None = None
    nodes: int | None = None
    billing: int | None = None
    gpus: Gpus = ()  # whole ones
    gres: Gres = ()

    @property
    def shares_gpus(self) -> bool:
        return any(name in SHARED_GRES for name, _, _ in self.gres)

    @property
    def gpu_count(self) -> int:
        return sum(count for _, count in self.gpus)


class Allocation(Struct, frozen=True, gc=False):
    """What a job holds on each of the nodes in `node_list`."""

    node_list: str
    cpus: int | None = None  # hardware threads
    memory_bytes: int | None = None
    gpus: GpuIndices = ()
    shared_gpus: GpuIndices = ()  # those of which it holds shards, or an MPS share
    gres: Gres = ()


class Usage(Struct, frozen=True, gc=False):
    """A sample of what a job, or one step of it, uses."""

    time: float | None = None
    cpu_seconds: float | None = None
    cpu_cores: float | None = None
    memory_bytes: float | None = None
    task_memory_peak_bytes: float | None = None
    task_virtual_memory_peak_bytes: float | None = None
    disk_read_bytes: float | None = None
    disk_written_bytes: float | None = None
    task_mean_disk_read_bytes: float | None = None  # only a job page has these two
    task_mean_disk_written_bytes: float | None = None
    cpu_frequency_hertz: float | None = None
    busy_gpus: float | None = None  # utilization summed over GPUs: 1 is one GPU fully used
    gpu_memory_bytes: float | None = None
    # The time and the cores of each sample that no later one has reached, oldest first.
    cpu_peaks: tuple[tuple[float, float], ...] = ()


MEMORY_OPTIONS = ("mem", "mem-per-cpu", "mem-per-gpu")  # sbatch takes only one of them


class Details(Struct, frozen=True, gc=False):
    """What `scontrol show job` tells and a listing does not. Accounting has a part of it."""

    group: str = ""
    scheduler: str = ""
    batch_host: str = ""
    dependency: str = ""
    features: str = ""
    licenses: str = ""
    is_batch: bool | None = None
    can_requeue: bool | None = None
    nice: int | None = None
    tasks: int | None = None
    cpus_per_task: int | None = None
    step_exit_code: int | None = None
    step_exit_signal: int | None = None
    accrue_time: int | None = None
    deadline_time: int | None = None
    suspend_time: int | None = None
    evaluated_time: int | None = None
    captured_time: float | None = None
    requested: Resources | None = None
    memory_option: str = ""  # one of MEMORY_OPTIONS, also where the site's default gave the memory
    is_exclusive: bool | None = None
    time_limit: int | None = None  # as it was asked for, which Slurm or a person may have changed
    may_get_less_time: bool | None = None  # it has --time-min
    warning_seconds: int | None = None  # how long before its time limit --signal is sent
    used_reservation: str | None = None  # the one that it ran in; empty if its name is lost


MINUTE = 60  # a time limit is whole minutes

Licenses = tuple[tuple[str, int], ...]  # (name, count)


class Needs(Struct, frozen=True, gc=False, cache_hash=True):
    """What a waiting job asks for, besides its resources and its time limit."""

    required_nodes: str = ""
    excluded_nodes: str = ""
    reservation: str = ""
    features: str = ""
    licenses: tuple[Licenses, ...] = ()  # any one of these is enough
    shortest_time: int | None = None  # --time-min
    most_nodes: int = 0  # as many as it has tasks, or GPUs that are not bound to nodes


class Wait(Struct, frozen=True, gc=False):
    """More about a waiting job."""

    expected_start: int | None = None  # Slurm's forecast
    is_for_maintenance: bool = False  # by Slurm's own word, which it does not always give
    unavailable_nodes: str = ""
    dependency: str = ""
    needs: Needs = Needs()
    other_reasons: tuple[str, ...] = ()  # squeue lists an array's waiting tasks in one row


class Job(Struct, gc=False):
    """One record of the queue. Readings share the records that did not change: never alter one.

    In squeue's listing, `run_time` and `priority` are beside the record: see `Queue.current`.
    """

    id: int
    state: str  # lower case
    reason: str = ""  # Slurm's code, without its details
    user: str = ""
    account: str = ""
    partition: str = ""  # a pending job may have several, joined by commas
    qos: str = ""
    resources: Resources = Resources()  # allocated, else requested; of one task of an array
    restarts: int | None = None
    array_task_id: str = ""  # one index, or the range that the record stands for
    tasks: int | None = 1  # the jobs that the record stands for; None if the range was cut short
    array_job_id: int | None = None
    submit_time: int | None = None
    eligible_time: int | None = None
    start_time: int | None = None  # only once it has happened
    end_time: int | None = None  # likewise
    name: str = ""
    het_job_id: int | None = None
    priority: int | None = None
    time_limit: int | None = None
    run_time: int | None = None
    exit_code: int | None = None
    exit_signal: int | None = None
    node_list: str = ""
    comment: str = ""  # private: only ever matched against, never published
    allocations: tuple[Allocation, ...] = ()
    details: Details | None = None
    usage: Usage | None = None
    wait: Wait | None = None
    cut_exit_code: int | None = None  # in place of `exit_code`: see `accounting`
    failed_node: str = ""  # the node whose failure ended the run; squeue does not tell it

    @property
    def wait_time(self) -> int | None:
        """From when it was eligible until it started. Only for a job that has started."""
        if not (self.start_time and self.eligible_time):
            return None
        return max(0, self.start_time - self.eligible_time)

    @property
    def seconds_left(self) -> float:
        return self.time_limit - (self.run_time or 0) if self.time_limit else math.inf

    @property
    def was_stopped_early(self) -> bool:
        """Slurm gives the state TIMEOUT to more than the jobs that reach their time limit."""
        return self.state == "timeout" and self.run_time is not None and self.seconds_left > MINUTE

    @property
    def is_later_component(self) -> bool:
        """Only the first component of a heterogeneous job runs the script."""
        return self.het_job_id not in (None, self.id)

    @property
    def needs(self) -> Needs:
        return self.wait.needs if self.wait else Needs()

    def drop_forecasts(self) -> None:
        """Leaves a start and an end only where they have happened. For parsers."""
        if self.state in WAITING_STATES:
            self.start_time = self.end_time = self.run_time = None
        elif self.state not in ENDED_STATES:
            self.end_time = None
        elif self.state in _MAY_NEVER_HAVE_RUN and not (self.run_time or self.node_list):
            # Slurm gives such a job its end as a start.
            self.start_time = self.run_time = None


if TYPE_CHECKING:  # mypy fails on a NewType of a Struct

    class TimedJob(Job):
        """A job that has its run time and priority. Code that shows or judges them takes this.

        So mypy refuses a record of the listing that has not been through `Queue.current`.
        """
else:
    TimedJob = Job


def timed(job: Job) -> TimedJob:
    """For a record that already has its run time, such as accounting's, or that of an ended job."""
    return cast(TimedJob, job)


RunKey = tuple[int, int | None]


def run_key(job: Job) -> RunKey:
    """Names one run of a job. A requeue, or an id that is used again, changes the submit time."""
    return job.id, job.submit_time


PRIORITY_WIDTH = 10


class Clocks(NamedTuple):
    """Each job's run time and priority, which change by themselves.

    They are kept beside the records, so that a job's record stays the same object from one listing
    to the next.
    """

    run_times: Mapping[int, int | None]  # of the running jobs, by id
    priorities: bytearray  # as squeue printed them, in the order of the queue's jobs


class Changes(NamedTuple):
    """What became of one list of records in the next. A changed job is added and removed."""

    before: list[Job]
    after: list[Job]
    added: list[Job]
    removed: list[Job]


class Queue(Struct, frozen=True, eq=False, dict=True, weakref=True):
    """The jobs at one time. `serial` orders readings, which the clock cannot be trusted to."""

    jobs: list[Job]
    time: float
    serial: int = field(default_factory=itertools.count().__next__)
    has_details: bool = True  # names, time limits, exit codes and priorities
    is_partial: bool | None = False  # PrivateData hides some jobs; None if that is not known
    clocks: Clocks | None = None  # without it, the records have them
    known_changes: Changes | None = None  # a parser can tell them while squeue still prints
    has_allocations: bool = False  # each running job's record says which GPUs it holds

    @cached_property
    def placed(self) -> list[Job]:
        """The jobs that hold or held nodes."""
        return [job for job in self.jobs if job.node_list]

    def run_time(self, job: Job) -> int | None:
        """Of one of this queue's records, less suspensions."""
        return self.clocks.run_times.get(job.id, job.run_time) if self.clocks else job.run_time

    def current(self, jobs: Iterable[Job]) -> list[TimedJob]:
        """Copies of some of this queue's records, with their run time and priority filled in."""
        if not self.clocks:
            return list(map(timed, jobs))
        jobs = list(jobs)
        return [
            timed(replace(job, run_time=self.run_time(job), priority=priority))
            for job, priority in zip(jobs, self.priorities(jobs), strict=True)
        ]

    def priorities(self, jobs: Sequence[Job]) -> list[int | None]:
        """Of some of this queue's records, much faster than `current`."""
        if not self.clocks:
            return [job.priority for job in jobs]
        starts, text = dict.fromkeys((job.id for job in jobs), 0), self.clocks.priorities
        for job, start in zip(self.jobs, itertools.count(0, PRIORITY_WIDTH)):
            if job.id in starts:
                starts[job.id] = start
        cells = (text[(start := starts[job.id]) : start + PRIORITY_WIDTH].lstrip() for job in jobs)
        return [int(cell) if cell.isdigit() else None for cell in cells]

    def changes(self, since: "Queue | None") -> tuple[list[Job], list[Job]]:
        """The records that are new, and those that are gone. A changed job is in both."""
        if since is None:
            return self.jobs, []
        known = self.known_changes
        if known and known.before is since.jobs and known.after is self.jobs:
            return known.added, known.removed
        if since not in self._changes:
            self._changes[since] = _without(self.jobs, since.jobs), _without(since.jobs, self.jobs)
        return self._changes[since]

    @cached_property
    def _changes(self) -> "WeakKeyDictionary[Queue, tuple[list[Job], list[Job]]]":
        return WeakKeyDictionary()


def _without(jobs: list[Job], others: list[Job]) -> list[Job]:
    identities = set(map(id, others))
    return [job for job in jobs if id(job) not in identities]


# As squeue and sacct print them, `12_[3-9%2]` names its array and the step `12.0` its job.
_JOB_ID = re.compile(
    r"([0-9]{1,10})(?:([_+ ])([0-9]{1,7}))?(?:_\[[0-9,:%.-]+\]?|\.(?:[0-9]+|batch|extern))?"
)
_LARGEST = 0xFFFFFFFD  # Slurm's commands would read a larger number as another job's


class JobId(NamedTuple):
    """`12`, the array task `12_3`, or the component `12+1`."""

    number: int
    kind: str = ""
    part: int = 0

    @classmethod
    def parse(cls, text: str) -> Self:
        """ValueError, with a sentence, if it is no id. A URL turns a `+` into a space."""
        found = _JOB_ID.fullmatch(text)
        if not found or not 0 < int(found[1]) <= _LARGEST:
            raise ValueError("job must be 12, an array task 12_3 or a component 12+1")
        return cls(int(found[1]), (found[2] or "").replace(" ", "+"), int(found[3] or 0))

    @classmethod
    def of(cls, job: Job) -> Self:
        """As a person types it. An array's waiting tasks have the array's id."""
        if job.array_job_id:
            is_task = job.array_task_id.isdecimal()
            return (
                cls(job.array_job_id, "_", int(job.array_task_id))
                if is_task
                else cls(job.array_job_id)
            )
        return cls(job.het_job_id, "+", job.id - job.het_job_id) if job.het_job_id else cls(job.id)

    def __str__(self) -> str:
        return f"{self.number}{self.kind}{self.part}" if self.kind else str(self.number)

    def select(self, jobs: Iterable[Job]) -> list[Job]:
        """The records that it names. A plain id names all of an array or a heterogeneous job."""
        number = self.number
        if self.kind == "_":
            return [job for job in jobs if job.array_job_id == number and self._holds(job)]
        if self.kind:  # components take their ids in order, all at once
            return [j for j in jobs if j.het_job_id == number and j.id == number + self.part]
        return [j for j in jobs if number in (j.id, j.array_job_id, j.het_job_id)]

    def own(self, selected: Sequence[Job]) -> Job | None:
        """Of the records that it names, the one whose id it is."""
        return next((job for job in selected if self.kind or job.id == self.number), None)

    def _holds(self, job: Job) -> bool:
        ranges = index_ranges(job.array_task_id) if job.tasks and job.array_task_id else ()
        return any(self.part in each for each in ranges)
