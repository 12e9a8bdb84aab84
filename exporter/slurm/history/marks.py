"""Sets of runs, by which the ledger counts each once, at a cost that no array's size changes.

The tasks of an array move between records, so each is known by its array and its index.
"""

from collections.abc import Container

from exporter.slurm.model import Job
from exporter.slurm.parse.ranges import index_ranges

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
    """A set of runs. `entries` has each block's bits, and the time of the last that was set."""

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

    def forget(self, before: int, kept_families: Container[int]) -> None:
        self.entries = {
            key: entry
            for key, entry in self.entries.items()
            if entry[1] >= before or key[0] in kept_families
        }
