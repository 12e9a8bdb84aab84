"""Runs as accounting has them. None is unknown; times are epoch seconds.

A run is a job id and a submit time, which a requeue or a reused id changes.
"""

import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from exporter.slurm.model import ENDED_STATES, Job, Resources

RunKey = tuple[int, int | None]

# Accounting closes a run with `requeued`, which in a listing is a job that waits.
FINAL_STATES = ENDED_STATES | {"requeued"}


class Amounts(NamedTuple):
    """What a run holds, or each of these multiplied by seconds. 0 is none, or not tracked."""

    cpus: int = 0
    gpus: int = 0
    memory_bytes: int = 0
    billing: int = 0


class Part(Struct, gc=False, array_like=True):
    """A stretch of a run at one size. `seconds` leaves out the time that it was suspended."""

    start: int
    end: int
    seconds: int
    size: Amounts


class Step(Struct, frozen=True, gc=False):
    name: str  # `batch`, `extern` or a number; never the name that the user gave
    state: str
    exit_code: int | None = None
    exit_signal: int | None = None
    run_time: int | None = None
    end_time: int | None = None
    memory_peak_bytes: int | None = None
    busy_gpus: float | None = None  # at the peak; 1 is one GPU fully used
    gpu_memory_bytes: int | None = None
    cut_exit_code: int | None = None  # in place of `exit_code`: see `exit_codes`


class Accounted(Struct, frozen=True, gc=False):
    """One run. `job` has its last size; `parts` has each size, and is empty if it never started.

    The peaks are those of the largest step. Usage is unknown unless steps were asked for.
    """

    job: Job
    parts: tuple[Part, ...] = ()
    steps: tuple[Step, ...] = ()
    cpu_seconds: float | None = None
    memory_peak_bytes: int | None = None
    busy_gpus: float | None = None
    gpu_memory_bytes: int | None = None
    energy_joules: int | None = None
    cancelled_by: str = ""
    het_offset: int | None = None
    has_ambiguous_gpu_zero: bool = False  # its GPUs were idle, unless they are MIG slices
    is_closing: bool = False  # a step has not told its usage yet

    @property
    def held(self) -> Amounts:
        """Each resource multiplied by run time."""
        return over_run_time(self.parts)

    @property
    def may_continue_a_part(self) -> bool:
        """Whether it may be only what came after a resize, which is then its submit time."""
        job = self.job
        submit = job.submit_time or 0
        return bool(job.start_time and job.start_time <= submit == job.eligible_time)


def run_key(job: Job) -> RunKey:
    return job.id, job.submit_time


@functools.lru_cache(maxsize=1 << 12)
def size_of(held: Resources) -> Amounts:
    return Amounts(held.cpus or 0, held.gpu_count, held.memory_bytes or 0, held.billing or 0)


def over_run_time(parts: Iterable[Part]) -> Amounts:
    cpus = gpus = memory = billing = 0
    for part in parts:
        cpus += part.size.cpus * part.seconds
        gpus += part.size.gpus * part.seconds
        memory += part.size.memory_bytes * part.seconds
        billing += part.size.billing * part.seconds
    return Amounts(cpus, gpus, memory, billing)


def join_resized(records: Sequence[Accounted]) -> list[Accounted]:
    """Accounting closes a job's record at each resize and opens another. This makes them one."""
    resized_ids = {each.job.id for each in records if each.job.state == "resizing"}
    runs = [each for each in records if each.job.id not in resized_ids]
    unfinished: dict[RunKey, Accounted] = {}  # by the submit time of what follows
    to_join = (each for each in records if each.job.id in resized_ids)
    for record in sorted(to_join, key=_in_order_of_time):
        earlier = unfinished.pop(run_key(record.job), None)
        run = _joined(earlier, record) if earlier else record
        if run.job.state == "resizing":
            unfinished[run.job.id, run.job.end_time] = run
        else:
            runs.append(run)
    return [*runs, *unfinished.values()]


def _in_order_of_time(record: Accounted) -> tuple[int, bool]:
    return record.job.submit_time or 0, record.job.state != "resizing"


def _joined(first: Accounted, last: Accounted) -> Accounted:
    parts = (*first.parts, *last.parts)
    suspended = sum(part.end - part.start - part.seconds for part in parts)
    job = replace(
        last.job,
        submit_time=first.job.submit_time,
        eligible_time=first.job.eligible_time,
        start_time=first.job.start_time,
        run_time=max(0, parts[-1].end - parts[0].start - suspended) if parts else None,
    )
    both = (first, last)

    def known(field: str) -> list[int]:
        return [value for each in both if (value := getattr(each, field)) is not None]

    return Accounted(
        job,
        parts,
        (*first.steps, *last.steps),
        cpu_seconds=sum(known("cpu_seconds")) if known("cpu_seconds") else None,
        memory_peak_bytes=max(known("memory_peak_bytes"), default=None),
        busy_gpus=max(known("busy_gpus"), default=None),
        gpu_memory_bytes=max(known("gpu_memory_bytes"), default=None),
        energy_joules=sum(known("energy_joules")) or None,
        cancelled_by=last.cancelled_by,
        het_offset=last.het_offset,
        has_ambiguous_gpu_zero=first.has_ambiguous_gpu_zero or last.has_ambiguous_gpu_zero,
        is_closing=first.is_closing or last.is_closing,
    )
