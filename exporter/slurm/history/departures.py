"""Works out what became of the records that a listing no longer has."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from exporter.slurm.history.marks import Tasks, family, include, is_range, shared, tasks_of, without
from exporter.slurm.model import Job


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
