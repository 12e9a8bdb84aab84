"""What the ledger remembers about runs, so that it counts each of them once."""

import itertools
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from exporter.slurm.accounting import Accounted
from exporter.slurm.model import ENDED_STATES, Job
from exporter.slurm.parse.ranges import index_ranges

# The tasks of an array move between records, so each is known by its array and its index.
Tasks = dict[int, int]  # a set of indices: for each block of 64, a bit for each
BlockKey = tuple[int, int | None, int]  # an array or a job, its submit time, and a block

_BLOCK = 64
NO_ARRAY = -1  # the block of a job that is no array's task


def family(job: Job) -> int:
    """The id of the job's array, or its own if it is in none."""
    return job.array_job_id or job.id


def is_range(job: Job) -> bool:
    """Whether the record stands for several tasks of an array, such as `12_[3-50]`."""
    return bool(job.array_task_id and job.tasks) and not job.array_task_id.isdecimal()


def tasks_of(job: Job) -> Tasks:
    if not job.array_task_id or job.tasks is None:
        return {NO_ARRAY: 1}
    if job.array_task_id.isdecimal():
        block, bit = divmod(int(job.array_task_id), _BLOCK)
        return {block: 1 << bit}
    tasks: Tasks = {}
    for indices in index_ranges(job.array_task_id):
        first = indices.start
        while first < indices.stop:
            block, bit = divmod(first, _BLOCK)
            number = 1 if indices.step > 1 else min(indices.stop - first, _BLOCK - bit)
            tasks[block] = tasks.get(block, 0) | ((1 << number) - 1) << bit
            first += number * indices.step
    return tasks


def without(tasks: Tasks, others: Tasks) -> Tasks:
    return {block: left for block, bits in tasks.items() if (left := bits & ~others.get(block, 0))}


def shared(tasks: Tasks, others: Tasks) -> Tasks:
    return {block: both for block, bits in tasks.items() if (both := bits & others.get(block, 0))}


def include(tasks: Tasks, more: Tasks) -> None:
    for block, bits in more.items():
        tasks[block] = tasks.get(block, 0) | bits


class RunSet:
    """A set of runs, at a cost that no array's size changes.

    `entries` has each block's bits, and the time of the last that was set.
    """

    def __init__(self, entries: dict[BlockKey, tuple[int, int]] | None = None) -> None:
        self.entries = entries or {}

    def missing(self, job: Job, tasks: Tasks | None = None) -> Tasks:
        """Those of the job's tasks, or of `tasks`, that are not in the set."""
        array, missing = family(job), {}
        for block, bits in (tasks or tasks_of(job)).items():
            entry = self.entries.get((array, job.submit_time, block))
            if left := bits & ~entry[0] if entry else bits:
                missing[block] = left
        return missing

    def add(self, job: Job, time: int, tasks: Tasks | None = None) -> int:
        """Adds the job's tasks, or `tasks`. Returns how many were new."""
        new = 0
        for block, bits in (tasks or tasks_of(job)).items():
            key = (family(job), job.submit_time, block)
            present, earlier = self.entries.get(key, (0, time))
            self.entries[key] = (present | bits, max(time, earlier))
            new += (bits & ~present).bit_count()
        return new

    def remove(self, job: Job, tasks: Tasks) -> None:
        for block, bits in tasks.items():
            present, time = self.entries[key := (family(job), job.submit_time, block)]
            self.entries[key] = (present & ~bits, time)

    def forget(self, before: int, kept_families: Container[int]) -> int:
        """Returns the highest id that it forgot, or 0."""
        earlier = self.entries
        self.entries = {
            key: entry
            for key, entry in self.entries.items()
            if entry[1] >= before or key[0] in kept_families
        }
        return max((key[0] for key in earlier if key not in self.entries), default=0)


class RepeatedTime(Struct):
    """The time that passes again after slurmctld's clock was set back.

    Runs that ended before `until` the first time are forgotten, so their ids must tell them from
    new ones. Ids rise: a job is new if it has a higher one than `last_id`, or was `unended` then.
    """

    until: int
    last_id: int
    unended: set[int] = set()

    def note(self, jobs: Iterable[Job]) -> None:
        ids = (family(job) for job in jobs if job.state not in ENDED_STATES)
        self.unended.update(each for each in ids if each <= self.last_id)

    def is_from_first_time(self, job: Job, end: int) -> bool:
        return end < self.until and family(job) <= self.last_id and family(job) not in self.unended


class UnsettledRuns(Struct, frozen=True, gc=False):
    """Runs whose ending is not counted yet: they left the listing, or are a cancelled range.

    `state` is what to count if nothing better is heard, and `since` when they were first missed.
    """

    job: Job
    tasks: Tasks
    state: str
    since: int


def trace(
    went: Sequence[UnsettledRuns], came: Iterable[Job], saw_all: bool
) -> Iterator[UnsettledRuns]:
    """Those of `went` that did not merely move into one of the records that `came`.

    `saw_all` says that no job can have run and been forgotten since the last listing.
    """
    families = {family(each.job) for each in went}
    by_id = {job.id: job for job in came if family(job) in families}
    listed: dict[int, Tasks] = defaultdict(dict)
    started: dict[int, Tasks] = defaultdict(dict)
    for job in by_id.values():
        include(listed[family(job)], tasks := tasks_of(job))
        if job.start_time:
            include(started[family(job)], tasks)
    for runs in went:
        old, array = runs.job, family(runs.job)
        new = by_id.get(old.id)
        moved = shared(runs.tasks, listed[array])
        if new and new.submit_time != old.submit_time:
            if renewed := shared(moved, tasks_of(new)):
                state = "requeued" if new.restarts else "unknown"
                yield replace(runs, tasks=renewed, state=state)
        elif not new and old.start_time and without(moved, started[array]):
            # squeue folds a waiting task into its array's row, and shows the array's submit time.
            yield replace(runs, state="requeued")
        if gone := without(runs.tasks, moved):
            is_same = new is not None and new.submit_time == old.submit_time
            if new and is_same and is_range(old) and (saw_all or new.state == "cancelled"):
                yield replace(runs, tasks=gone, state="cancelled")
            else:
                yield replace(runs, tasks=gone)


OVERLAP = 300  # how late slurmdbd may hear of an ending when nothing is held up
LONGEST_GAP = 7 * 86400
# After so long, what slurmdbd has is taken as complete, so that the ledger can forget.
_LONGEST_BACKLOG = 6 * 3600
_LONGEST_UNKNOWN_BACKLOG = 900


class Cursor(Struct):
    """Tells which time the next reading of accounting must cover.

    slurmdbd answers before slurmctld has sent it the endings that piled up in an outage. While
    there is such a backlog, only `read_until` moves on. When it is gone, the time since
    `complete_until` is read once more.
    """

    read_until: int
    complete_until: int
    backlog_since: int | None = None
    unknown_since: int | None = None

    def plan(self, backlog: int | None, now: int) -> tuple[int, bool]:
        """Where to begin reading, and whether the answers will be complete."""
        self.backlog_since = (self.backlog_since or now) if backlog else None
        self.unknown_since = (self.unknown_since or now) if backlog is None else None
        is_complete = (
            backlog == 0
            or now - (self.backlog_since or now) > _LONGEST_BACKLOG
            or now - (self.unknown_since or now) > _LONGEST_UNKNOWN_BACKLOG
        )
        begin = (self.complete_until if is_complete else self.read_until) - OVERLAP
        return max(begin, now - LONGEST_GAP), is_complete

    def rewind(self, to: int) -> None:
        """Has all that ended since this time read again."""
        self.read_until = min(self.read_until, to)
        self.complete_until = min(self.complete_until, to)

    def advance(self, until: int, is_complete: bool) -> None:
        self.read_until = max(self.read_until, until)
        if is_complete:
            self.complete_until = max(self.complete_until, until)


FAILED_STEPS = 5


class LastRuns:
    """Gives the series of an ended or requeued job their figures from accounting."""

    def __init__(self) -> None:
        self._listed: dict[int, Job] = {}  # only those that can have had a run
        self._runs: dict[int, Accounted] = {}
        self._lacking: dict[int, Job] = {}
        self._snapshot: Mapping[int, Accounted] | None = None

    def see(self, added: Iterable[Job], removed: Iterable[Job]) -> None:
        """Takes the changes of a listing."""
        went = [job.id for job in removed if self._listed.pop(job.id, None)]
        self._listed.update({job.id: job for job in added if job.start_time or job.restarts})
        for job_id in went:
            if job_id not in self._listed:
                self._lacking.pop(job_id, None)
                if self._runs.pop(job_id, None):
                    self._snapshot = None

    def follow(self, came: Iterable[Job]) -> None:
        """These listed jobs are new, or in a new state."""
        for job in came:
            if job.id in self._runs:
                self._snapshot = None
            elif job.restarts or (job.end_time and job.start_time):
                self._lacking[job.id] = job

    def add(self, run: Accounted, listed_until: int) -> None:
        """A run that ended after the newest listing is kept, since the next may have its job."""
        job, known = run.job, self._runs.get(run.job.id)
        is_wanted = job.id in self._listed or (job.end_time or 0) >= listed_until
        if is_wanted and (not known or (known.job.submit_time or 0) <= (job.submit_time or 0)):
            failed = (step for step in run.steps if step.state != "completed")
            self._runs[job.id] = replace(run, steps=tuple(itertools.islice(failed, FAILED_STEPS)))
            self._lacking.pop(job.id, None)
            self._snapshot = None

    def take_lacking(self, limit: int) -> list[Job]:
        """Listed jobs that have a finished run of which nothing is known. Each is given once."""
        return [self._lacking.pop(each) for each in list(itertools.islice(self._lacking, limit))]

    def forget_unlisted(self) -> None:
        self._runs = {each: run for each, run in self._runs.items() if each in self._listed}

    def snapshot(self) -> Mapping[int, Accounted]:
        """The same object until something changes."""
        if self._snapshot is None:
            self._snapshot = {
                each: run
                for each, run in self._runs.items()
                if each in self._listed and _is_run_of(run.job, self._listed[each])
            }
        return self._snapshot


def _is_run_of(run: Job, listed: Job) -> bool:
    """Job ids are used again."""
    was_requeued = bool(listed.restarts) and run.user == listed.user
    return was_requeued or run.submit_time == listed.submit_time
