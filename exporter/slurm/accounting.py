"""Runs as accounting has them, and how a backend is asked for them.

A run is a job id and a submit time, which a requeue or a reused id changes. None is unknown, and
times are epoch seconds.
"""

import dataclasses
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from exporter.core.errors import SourceError
from exporter.core.source import Reading
from exporter.slurm.gpus import GpuNodes, may_hold_slices, with_type_of_nodes
from exporter.slurm.model import (
    ENDED_STATES,
    Details,
    Job,
    Resources,
    RunKey,
    TimedJob,
    run_key,
    timed,
)

# Accounting closes a run with `requeued`, which in a listing is a job that waits.
FINAL_STATES = ENDED_STATES | {"requeued"}


class Amounts(NamedTuple):
    """What a run holds, or each of these multiplied by seconds. 0 is none, or not tracked."""

    cpus: int = 0
    gpus: int = 0
    memory_bytes: int = 0
    billing: int = 0


class RunPart(Struct, gc=False, array_like=True):
    """A stretch of a run at one size. `seconds` leaves out the time that it was suspended."""

    start: int
    end: int
    seconds: int
    size: Amounts


class AccountedStep(Struct, frozen=True, gc=False):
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
    tasks: int | None = None


class Accounted(Struct, frozen=True, gc=False):
    """One run. `job` has its last size; `parts` has each size, and is empty if it never started.

    The peaks are those of the largest step. Usage is unknown unless steps were asked for.
    """

    job: TimedJob
    parts: tuple[RunPart, ...] = ()
    steps: tuple[AccountedStep, ...] = ()
    cpu_seconds: float | None = None
    memory_peak_bytes: int | None = None
    busy_gpus: float | None = None
    gpu_memory_bytes: int | None = None
    energy_joules: int | None = None
    cancelled_by: str = ""
    het_offset: int | None = None
    has_ambiguous_gpu_zero: bool = False  # its GPUs were idle, unless they are MIG slices
    is_closing: bool = False  # a step has not told its usage yet
    request: Details | None = None  # what was asked for, if `with_request` or stopped early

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


def size_of(held: Resources) -> Amounts:
    return Amounts(held.cpus or 0, held.gpu_count, held.memory_bytes or 0, held.billing or 0)


def over_run_time(parts: Iterable[RunPart]) -> Amounts:
    cpus = gpus = memory = billing = 0
    for part in parts:
        cpus += part.size.cpus * part.seconds
        gpus += part.size.gpus * part.seconds
        memory += part.size.memory_bytes * part.seconds
        billing += part.size.billing * part.seconds
    return Amounts(cpus, gpus, memory, billing)


def with_gpu_nodes(run: Accounted, nodes: GpuNodes) -> Accounted:
    """Adds what the run's nodes tell of its GPUs: their type, and whether a 0 means idle."""
    if not run.job.resources.gpus:
        return run
    is_idle = run.has_ambiguous_gpu_zero and may_hold_slices(run.job, nodes) is False
    busy = 0.0 if is_idle and run.busy_gpus is None else run.busy_gpus
    return replace(run, job=with_type_of_nodes(run.job, nodes), busy_gpus=busy)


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
        request=first.request,
    )


CLOSED_STATES = (*sorted(FINAL_STATES), "resizing")
EVER = 1_000_000  # the earliest time that Slurm reads in every form
# From 200 ids on, MariaDB and MySQL no longer look each up (eq_range_index_dive_limit). They then
# read the whole table of jobs, which takes most of a second for each million jobs that it has.
JOBS_A_CALL = 190


class TooManyRowsError(SourceError):
    def __init__(self, limit: int) -> None:
        super().__init__(f"accounting's answer has more than the limit of {limit} records")


class NotOfferedError(SourceError):
    """This way to Slurm has no accounting, whether or not the cluster has."""


class RunQuery(NamedTuple):
    """The records of the local cluster that were closed in one of `states` from `begin` to `end`.

    Without `states`, all that touch that time. `jobs` has ids such as `12`, `12_3` and `12+1`.
    Only steps that touch that time are given. `user` may have several names, joined by commas.
    """

    begin: int
    end: int
    states: tuple[str, ...] = ()
    jobs: tuple[str, ...] = ()
    user: str | None = None
    with_steps: bool = False
    max_rows: int | None = None
    accounts: tuple[str, ...] = ()
    partitions: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    with_request: bool = False  # it makes each row much longer, so only for a few jobs
    # Called, perhaps often, once slurmdbd has done its part and only parsing is left.
    on_answer: Callable[[], None] = lambda: None

    @classmethod
    def of_job(cls, job_id: str, now: float, max_rows: int = 10_000) -> "RunQuery":
        """Every run that this id ever had, with its steps and its request."""
        whole = cls(EVER, int(now) + 1, jobs=(job_id,), max_rows=max_rows)
        return whole._replace(with_steps=True, with_request=True)


class Archive(NamedTuple):
    """A backend's accounting, and of it only the jobs of --slurm.user if that is set."""

    ask: Callable[[RunQuery], Awaitable[Reading[list[Accounted]]]]
    user: str | None

    async def records(self, query: RunQuery) -> Reading[list[Accounted]]:
        """A resized run has a record for each size: see `join_resized`. SourceError on a fault."""
        query = query._replace(user=self.user or query.user)
        reading = await self.ask(query)
        if query.with_request or not (requests := await self._requests(reading.value, query)):
            return reading
        runs = [replace(run, request=requests.get(run_key(run.job))) for run in reading.value]
        return dataclasses.replace(reading, value=runs)

    async def _requests(
        self, runs: Sequence[Accounted], query: RunQuery
    ) -> dict[RunKey, Details | None]:
        """Of the rare runs that Slurm stopped early. Only their request tells the cause."""
        ids = tuple(dict.fromkeys(selector(run.job) for run in runs if run.job.was_stopped_early))
        again = RunQuery(query.begin, query.end, user=query.user, with_request=True)
        found: dict[RunKey, Details | None] = {}
        for first in range(0, len(ids), JOBS_A_CALL):
            reading = await self.ask(again._replace(jobs=ids[first : first + JOBS_A_CALL]))
            found |= {run_key(run.job): run.request for run in reading.value}
        return found


def selector(job: Job) -> str:
    """The id that names this job alone. The last task's own id would name its whole array."""
    is_task = job.array_job_id and job.array_task_id.isdecimal()
    return f"{job.array_job_id}_{job.array_task_id}" if is_task else str(job.id)


Number = TypeVar("Number", int, float)

MAX_STEPS = 1000  # of one record; past it, as many again are kept if they did not complete
_CPU_ROUNDING_SECONDS = 1


class RecordBuilder:
    """Takes steps one at a time, so that a job with a million of them costs no more memory."""

    def __init__(
        self,
        job: Job,
        cpu_seconds: float | None,
        energy: int | None,
        cancelled_by: str,
        het_offset: int | None,
        request: Details | None = None,
    ) -> None:
        if job.state != "requeued":  # here it is an ending, not a wait
            end = job.end_time
            job.drop_forecasts()
            if job.state == "resizing":
                job.end_time = end
        self.job = job
        self._cpu_seconds, self._energy, self._cancelled_by = cpu_seconds, energy, cancelled_by
        self._het_offset, self._request = het_offset, request
        self._steps: list[AccountedStep] = []
        self._memory: int | None = None
        self._busy_gpus: float | None = None
        self._gpu_memory: int | None = None
        self._is_closing = False

    def add(self, step: AccountedStep, total_cpu: float | None, sampled_cpu: float | None) -> None:
        """The step's CPU seconds by TotalCPU and by TRESUsageInTot. Each can miss some.

        TotalCPU lacks processes that were killed, and some releases leave it at 0.
        """
        missed = (sampled_cpu or 0) - (total_cpu or 0)
        if missed > _CPU_ROUNDING_SECONDS:
            self._cpu_seconds = (self._cpu_seconds or 0) + missed
        if len(self._steps) < (MAX_STEPS if step.state == "completed" else 2 * MAX_STEPS):
            self._steps.append(step)
        self._memory = _larger(self._memory, step.memory_peak_bytes)
        self._busy_gpus = _larger(self._busy_gpus, step.busy_gpus)
        self._gpu_memory = _larger(self._gpu_memory, step.gpu_memory_bytes)
        self._is_closing = self._is_closing or not step.end_time

    def finish(self) -> Accounted:
        job, parts = self.job, []
        if job.start_time and job.run_time is not None:
            end = max(job.end_time or 0, job.start_time + job.run_time)
            parts.append(RunPart(job.start_time, end, job.run_time, size_of(job.resources)))
        # Slurm writes zeros where the site gathers no usage, and for MIG slices. A step that ended
        # before its first sample has only its CPU time.
        is_gathered = bool(self._memory)
        has_gpu_usage = is_gathered and self._busy_gpus is not None and bool(job.resources.gpus)
        slices = may_hold_slices(job, None) if has_gpu_usage else False
        is_ambiguous = slices is None and not (self._busy_gpus or self._gpu_memory)
        has_gpu_usage = has_gpu_usage and not (slices or is_ambiguous)
        return Accounted(
            timed(job),
            tuple(parts),
            tuple(self._steps),
            cpu_seconds=self._cpu_seconds if is_gathered else self._cpu_seconds or None,
            memory_peak_bytes=self._memory or None,
            busy_gpus=self._busy_gpus if has_gpu_usage else None,
            gpu_memory_bytes=self._gpu_memory if has_gpu_usage else None,
            energy_joules=self._energy or None,
            cancelled_by=self._cancelled_by,
            het_offset=self._het_offset,
            has_ambiguous_gpu_zero=is_ambiguous,
            is_closing=self._is_closing,
            request=self._request,
        )


def _larger(one: Number | None, other: Number | None) -> Number | None:
    if one is None or other is None:
        return other if one is None else one
    return max(one, other)


# Exit codes that sacct has cut. Up to Slurm 25.05 it prints 9 for both 9 and 137.
#
# Where nothing tells which is meant, `exit_code` is None and `cut_exit_code` has what sacct
# printed. The controller and slurmrestd give whole codes.


Ended = TypeVar("Ended", Job, AccountedStep)

_CUT = 128


def restore(run: Accounted, highest: int | None) -> Accounted:
    """`highest` is DerivedExitCode, the highest code of the steps of srun, which is not cut."""
    if not (_may_be_cut(run.job) or any(map(_may_be_cut, run.steps))):
        return run
    printed = Counter(step.exit_code for step in run.steps if _is_of_srun(step))
    steps = tuple(
        _with_code(step, _step_code(step, highest or 0, printed[step.exit_code] == 1))
        if _may_be_cut(step)
        else step
        for step in run.steps
    )
    if not _may_be_cut(run.job):
        return replace(run, steps=steps)
    # A script passes on the code of its srun, and the job has the code of its script.
    passed_on = (highest, *(step.exit_code for step in steps if step.name == "batch"))
    code = next((each for each in passed_on if each and each % _CUT == run.job.exit_code), None)
    return with_job_code(replace(run, job=_with_code(run.job, None), steps=steps), code)


def with_job_code(run: Accounted, code: int | None) -> Accounted:
    """Gives the job's whole code to its record and to its script's step, where theirs is cut."""
    if code is None or run.job.cut_exit_code != code % _CUT:
        return run
    steps = tuple(
        _with_code(step, code)
        if (step.name, step.cut_exit_code) == ("batch", code % _CUT)
        else step
        for step in run.steps
    )
    return replace(run, job=_with_code(run.job, code), steps=steps)


def exit_code_text(ended: Job | AccountedStep) -> str:
    """Such as `3` or `9 or 137`. Empty if no code is known."""
    if ended.cut_exit_code is not None:
        return f"{ended.cut_exit_code} or {ended.cut_exit_code + _CUT}"
    return "" if ended.exit_code is None else str(ended.exit_code)


def _may_be_cut(ended: Job | AccountedStep) -> bool:
    is_failed_zero = ended.exit_code == 0 and ended.state == "failed" and not ended.exit_signal
    return bool(ended.exit_code) or is_failed_zero


def _is_of_srun(step: AccountedStep) -> bool:
    return step.name[:1].isdecimal()


def _step_code(step: AccountedStep, highest: int, is_alone: bool) -> int | None:
    """`is_alone` says that sacct printed this code for no other step of srun."""
    if not step.exit_code:
        return _CUT  # a step that exits with 0 does not fail
    if not _is_of_srun(step):
        return None
    if step.exit_code <= highest < step.exit_code + _CUT:
        return step.exit_code
    return highest if is_alone and highest == step.exit_code + _CUT else None


def _with_code(ended: Ended, code: int | None) -> Ended:
    return replace(ended, exit_code=code, cut_exit_code=ended.exit_code if code is None else None)
