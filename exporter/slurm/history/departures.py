"""Works out what became of the records that a listing no longer has."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from exporter.slurm.history import marks
from exporter.slurm.history.marks import Tasks, family, is_range, tasks_of
from exporter.slurm.model import Job


class Departure(Struct, frozen=True, gc=False):
    """Runs that left the listing without showing their ending.

    `state` is what to count if nothing better is heard, and `since` when they were first missed.
    """

    job: Job
    tasks: Tasks
    state: str
    since: int


def trace(went: Sequence[Departure], came: Iterable[Job], saw_all: bool) -> Iterator[Departure]:
    """Those of `went` that did not merely move into one of the records that `came`.

    `saw_all` says that no job can have run and been forgotten since the last listing.
    """
    families = {family(each.job) for each in went}
    by_id = {job.id: job for job in came if family(job) in families}
    listed: dict[int, Tasks] = defaultdict(dict)
    started: dict[int, Tasks] = defaultdict(dict)
    for job in by_id.values():
        marks.add(listed[family(job)], tasks := tasks_of(job))
        if job.start_time:
            marks.add(started[family(job)], tasks)
    for departure in went:
        old, array = departure.job, family(departure.job)
        new = by_id.get(old.id)
        moved = marks.shared(departure.tasks, listed[array])
        if new and new.submit_time != old.submit_time:
            if renewed := marks.shared(moved, tasks_of(new)):
                state = "requeued" if new.restarts else "unknown"
                yield replace(departure, tasks=renewed, state=state)
        elif not new and old.start_time and marks.without(moved, started[array]):
            # squeue folds a waiting task into its array's row, and shows the array's submit time.
            yield replace(departure, state="requeued")
        if gone := marks.without(departure.tasks, moved):
            is_same = new is not None and new.submit_time == old.submit_time
            if new and is_same and is_range(old) and (saw_all or new.state == "cancelled"):
                yield replace(departure, tasks=gone, state="cancelled")
            else:
                yield replace(departure, tasks=gone)
