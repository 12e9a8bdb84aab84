"""Books what each run holds while it runs, and corrects that when its final figures come."""

import operator
from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from exporter.slurm.accounting import Accounted, Amounts, RunPart, over_run_time, size_of
from exporter.slurm.ledger.tally import Listener
from exporter.slurm.ledger.tracking import is_range
from exporter.slurm.model import RUNNING_STATES, Job, Queue, run_key

# A job may end while it is being listed. A counter cannot go back, so it stays this far behind.
LAG = 2
# Slurm moves the start of a job whose nodes boot, and the end of one that is cancelled while it is
# suspended. So those are booked when they run again.
_TICKING = RUNNING_STATES - {"configuring", "suspended"}


class Meter(Struct, gc=False, eq=False):
    """The resources and the time that have been counted for one run so far."""

    job: Job
    parts: list[RunPart]
    suspended_before: int = 0  # seconds, before the ledger began
    ended_at: int | None = None  # when its ending was counted
    is_accounted: bool = False
    was_asked_for: bool = False


class Meters:
    """The runs that have started and whose figures may still change.

    The listener hears only differences, so their sum is always that of the best figures known.
    Time before `began` is left out of `held`, but not out of `spent`.
    """

    def __init__(self, began: int, listener: Listener, meters: Iterable[Meter] = ()) -> None:
        self.by_run = {run_key(meter.job): meter for meter in meters}
        self._began, self._listener = began, listener
        self._ticking: dict[Meter, None] = {}

    def get(self, job: Job) -> Meter | None:
        """A range of waiting tasks has none, although its array's last task will get its id."""
        return None if is_range(job) else self.by_run.get(run_key(job))

    def open(self, job: Job, run_time: int | None, now: int) -> Meter:
        """Starts a meter, with nothing booked, for a run that has had `run_time` by `now`."""
        start = job.start_time or now
        before = max(0, self._began - start)
        suspended = 0
        if before:
            until = self._began if job.state == "suspended" else job.end_time or now
            suspended = until - start - (until - start if run_time is None else run_time)
            suspended = min(suspended, before) if suspended > LAG else 0
        else:
            self._listener.started(job)
        part = RunPart(start, start + before, before - suspended, size_of(job.resources))
        meter = self.by_run[run_key(job)] = Meter(job, [part], suspended)
        return meter

    def follow(self, meter: Meter, job: Job) -> None:
        """Takes the newest record of the run."""
        last, size = meter.parts[-1], size_of(job.resources)
        if meter.ended_at is None:
            meter.job = job
            if job.state in _TICKING:
                self._ticking[meter] = None
            else:
                self._ticking.pop(meter, None)
            if job.start_time and job.start_time > meter.parts[0].start:
                self._rebook(meter, [RunPart(job.start_time, job.start_time, 0, size)])
            elif size != last.size and size._replace(gpus=0) != last.size._replace(gpus=0):
                # It shrank at some time since the last listing. Only accounting knows when.
                meter.parts.append(RunPart(last.end, last.end, 0, size))
        self.learn_gpus(meter, job)

    def learn_gpus(self, meter: Meter, job: Job) -> None:
        """Where accounting does not track GPUs, a run may turn out to have held more all along."""
        last = meter.parts[-1]
        if job.resources.gpus and (gpus := job.resources.gpu_count) > last.size.gpus:
            larger = replace(last, size=last.size._replace(gpus=gpus))
            self._rebook(meter, [*meter.parts[:-1], larger])

    def stop(self, job: Job) -> None:
        """Books no more for the run until it is followed again."""
        if meter := self.by_run.get(run_key(job)):
            self._ticking.pop(meter, None)

    def tick(self, queue: Queue) -> None:
        """Books the time that the running jobs have had since the last listing."""
        until = int(queue.time) - LAG
        grown: dict[tuple[str, str, str, Amounts], tuple[Job, list[int]]] = {}
        for meter in self._ticking:
            job, parts = meter.job, meter.parts
            part = parts[-1]
            if (passed := until - part.end) <= 0:
                continue
            ran, run_time = passed, queue.run_time(job)
            if run_time is not None:
                left = run_time - LAG - (part.seconds if len(parts) == 1 else _run_time(parts))
                if left < passed:  # it was suspended for a while
                    ran = max(0, left)
            part.end, part.seconds = until, part.seconds + ran
            kind = (job.partition, job.account, job.user, part.size)
            _, seconds = grown.get(kind) or grown.setdefault(kind, (job, [0, 0]))
            seconds[0] += ran
            seconds[1] += passed
        for (*_, size), (job, (ran, passed)) in grown.items():
            self._listener.held(job, _as_sreport_counts(size, ran, passed))

    def end(self, meter: Meter, now: int) -> None:
        """The run's ending is counted. Its record's figures are final if it has an end time."""
        job, (*earlier, last) = meter.job, meter.parts
        self.stop(job)
        if job.end_time and not meter.is_accounted:
            end = max(job.end_time, last.start)
            seconds = end - last.start
            if job.run_time is not None:
                seconds = max(0, min(seconds, job.run_time - _run_time(earlier)))
            self._rebook(meter, [*earlier, RunPart(last.start, end, seconds, last.size)])
        meter.ended_at = now
        self._listener.spent(job, over_run_time(meter.parts))

    def correct(self, meter: Meter, run: Accounted) -> None:
        """Takes accounting's figures, but keeps the GPUs that only the listing knew of."""
        parts = list(run.parts)
        if meter.parts[-1].size.gpus and not any(part.size.gpus for part in parts):
            gpus = {part.size.cpus: part.size.gpus for part in meter.parts}
            for place, part in enumerate(parts):
                known = gpus.get(part.size.cpus, meter.parts[0].size.gpus)
                parts[place] = replace(part, size=part.size._replace(gpus=known))
        self._rebook(meter, parts or [replace(meter.parts[0], end=0, seconds=0)])
        meter.is_accounted = True

    def rewind(self, began: int, now: int) -> None:
        """Takes back what was booked for times after `now`, and counts from an earlier `began`."""
        for meter in self.by_run.values():
            *earlier, last = meter.parts
            if not (meter.is_accounted or meter.job.end_time) and last.end > now - LAG:
                start = min(last.start, now)
                end = max(start, now - LAG)
                seconds = max(0, last.seconds - (last.end - end))
                self._rebook(meter, [*earlier, RunPart(start, end, seconds, last.size)])
        booked = {meter: self._held(meter.parts, meter) for meter in self.by_run.values()}
        wrong, self._began = self._began, began
        for meter, held in booked.items():
            if began <= meter.parts[0].start < wrong:
                meter.suspended_before = 0
                self._listener.started(meter.job)
            if any(more := _less(self._held(meter.parts, meter), held)):
                self._listener.held(meter.job, more)

    def close(self, job: Job) -> None:
        if self.get(job):
            self.stop(job)
            del self.by_run[run_key(job)]

    def _rebook(self, meter: Meter, parts: list[RunPart]) -> None:
        old, meter.parts = meter.parts, parts
        held = _less(self._held(parts, meter), self._held(old, meter))
        if any(held):
            self._listener.held(meter.job, held)
        if meter.ended_at is not None:
            spent = _less(over_run_time(parts), over_run_time(old))
            if any(spent):
                self._listener.spent(meter.job, spent)

    def _held(self, parts: Sequence[RunPart], meter: Meter) -> Amounts:
        total, suspended_before = Amounts(), meter.suspended_before
        for part in parts:
            passed = max(0, part.end - max(part.start, self._began))
            suspended = max(0, part.end - part.start - part.seconds)
            ran = max(0, passed - max(0, suspended - suspended_before))
            suspended_before = max(0, suspended_before - suspended)
            total = Amounts(*map(operator.add, total, _as_sreport_counts(part.size, ran, passed)))
        return total


def held_between(parts: Iterable[RunPart], begin: int, end: int) -> Amounts:
    """What an accounted run held within a range, as sreport counts.

    Accounting tells how long a run was suspended, and not when. So that time is spread evenly.
    """
    total = None
    for part in parts:
        if (passed := min(part.end, end) - max(part.start, begin)) > 0:
            ran = round(passed * part.seconds / (part.end - part.start))
            held = _as_sreport_counts(part.size, ran, passed)
            total = Amounts(*map(operator.add, total, held)) if total else held
    return total or Amounts()


def _as_sreport_counts(size: Amounts, ran: int, passed: int) -> Amounts:
    """A suspended job gives up its CPUs and keeps all else."""
    cpus, gpus, memory, billing = size
    return Amounts(cpus * ran, gpus * passed, memory * passed, billing * passed)


def _run_time(parts: Iterable[RunPart]) -> int:
    return sum(part.seconds for part in parts)


def _less(more: Amounts, other: Amounts) -> Amounts:
    return Amounts(*map(operator.sub, more, other))
