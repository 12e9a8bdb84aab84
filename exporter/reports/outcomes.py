"""What became of many runs: their states, what went wrong, what was wasted, and the newest.

Runs come in batches, and few are kept, so a long range needs no more memory than a short one.
Steps cost slurmdbd six times as much as jobs. They are read only for the runs that a report
shows, and for those that held the most.
"""

import asyncio
import contextlib
import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from msgspec import structs

from exporter.core import words
from exporter.core.causes import MOST_SEVERE_FIRST, Cause
from exporter.core.span import Span
from exporter.reports import job_cells, queue
from exporter.reports.job_cells import Kind
from exporter.reports.model import Finding
from exporter.reports.past import OpenPast
from exporter.slurm.accounting import Accounted
from exporter.slurm.causes import endings, waste
from exporter.slurm.model import BAD_ENDINGS, WAITING_STATES, Job, RunKey, run_key
from exporter.slurm.past import Filter, Past, Progress
from exporter.slurm.story import JobStory, Surroundings, efficiency

HOUR = 3600
ALL_MEASURED_UP_TO = 1500  # ended runs; past it, only the following
NEWEST_MEASURED, LARGEST_MEASURED, FAILED_MEASURED = 200, 600, 200
MOST_ENTRIES = 1000  # a page can list so many, of which a report shows the first
# Accounting closes a run in one of these, also where Slurm then starts the job again.
_MAY_RUN_AGAIN = frozenset({"requeued", "node_fail", "preempted", "boot_fail"})


def causes_of(run: Accounted, around: Surroundings) -> list[Cause]:
    """Of a run that has ended: what ended it badly, and then what it wasted."""
    if not run.steps and run.job.state == "completed":  # most runs, and nothing more is known
        return []
    ending = endings.cause(run.job, run, around)
    wasted = waste.causes(JobStory(run.job, around, runs=(run,))) if run.steps else []
    return [ending, *wasted] if ending else wasted


@dataclass
class UseOfRuns:
    """What some measured runs used, beside what they held. Memory and GPUs count at their peak."""

    used: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    held: Counter[str] = field(default_factory=Counter)  # multiplied by seconds

    def add(self, run: Accounted) -> None:
        shares, held = efficiency(run), run.held
        for name, share, amount in (
            ("cpu", shares.cpu, held.cpus),
            ("memory", shares.memory, held.memory_bytes),
            ("gpu", shares.gpu, held.gpus),
        ):
            if share is not None:
                self.used[name] += share * amount
                self.held[name] += amount

    def share(self, name: str) -> float | None:
        return self.used[name] / self.held[name] if self.held[name] else None


@dataclass
class Entry:
    """One row of a list: a job, or all tasks of an array. `run` is the newest."""

    run: Accounted
    states: Counter[str] = field(default_factory=Counter)
    causes: Counter[Kind] = field(default_factory=Counter)  # the first of each task
    longest_run_time: int | None = None
    use: UseOfRuns | None = None


@dataclass
class _Group:
    """The runs with one cause."""

    users: Counter[str] = field(default_factory=Counter)
    cpu_seconds: int = 0
    gpu_seconds: int = 0
    examples: dict[RunKey, tuple[Job, Cause]] = field(default_factory=dict)

    def count(self, run: Accounted, sign: int) -> None:
        held = run.held
        self.users[run.job.user] += sign * (run.job.tasks or 1)
        self.cpu_seconds += sign * held.cpus
        self.gpu_seconds += sign * held.gpus


class Outcomes:
    """Give it each batch with `add`, in order. Then call `measure`, before you ask it anything."""

    def __init__(self, around: Surroundings) -> None:
        self.states: Counter[str] = Counter()  # of jobs and tasks, each by its last run
        self.users: set[str] = set()
        self.qos: set[str] = set()
        self.waiting: list[Job] = []
        self.cpu_seconds = self.gpu_seconds = self.ended_cpu_seconds = 0
        self.ended_runs = self.measured_runs = 0
        self.use = UseOfRuns()
        self._around = around
        self._groups: dict[tuple[str, str], _Group] = {}  # by cause and severity
        self._interrupted: dict[int, Accounted] = {}  # until we know if the job ran again
        self._ran_again: set[RunKey] = set()  # interrupted ones, whose next run is not among these
        self._arrays: dict[tuple[int, str], Entry] = {}
        self._plain_jobs = 0
        self._newest_plain: list[Accounted] = []
        self._plain_entries: dict[RunKey, Entry] = {}
        self._newest: list[Accounted] = []
        self._largest: list[Accounted] = []
        self._failed: list[Accounted] = []

    @classmethod
    async def read(cls, opened: OpenPast, span: Span, only: Filter, progress: Progress) -> Self:
        found = cls(opened.around)
        async with contextlib.aclosing(opened.past.runs(span, only, progress=progress)) as batches:
            async for batch in batches:
                await asyncio.to_thread(found.add, batch)
        found.note_later_runs(opened.queue.jobs if opened.queue else ())
        return found

    def add(self, batch: Sequence[Accounted]) -> None:
        last_runs, ended = [], []
        for run in sorted(batch, key=oldest_first):
            job, held = run.job, run.held
            self.cpu_seconds += held.cpus
            self.gpu_seconds += held.gpus
            if job.end_time:
                self.ended_cpu_seconds += held.cpus
                ended += [run] if run.parts else []
            if earlier := self._interrupted.pop(job.id, None):
                self._count(earlier, self._as_requeued(earlier))
            if job.end_time and job.state in _MAY_RUN_AGAIN:
                self._interrupted[job.id] = run
            else:
                last_runs.append(run)
        self._add_jobs(last_runs)
        self.ended_runs += len(ended)
        self._newest = [*self._newest, *ended][-ALL_MEASURED_UP_TO:]
        self._largest = heapq.nlargest(LARGEST_MEASURED, [*self._largest, *ended], key=_weight)
        failed = (run for run in ended if run.job.state == "failed")
        self._failed = [*self._failed, *failed][-FAILED_MEASURED:]

    def note_later_runs(self, jobs: Iterable[Job]) -> None:
        """Records that a filter leaves out can show that Slurm has requeued an interrupted job."""
        for job in jobs if self._interrupted else ():
            run = self._interrupted.get(job.id)
            if run and (not job.end_time or job.end_time > (run.job.end_time or 0)):
                self._ran_again.add(run_key(run.job))

    def _as_requeued(self, run: Accounted) -> list[Cause]:
        cause = endings.cause(structs.replace(run.job, state="requeued"), run, self._around)
        return [cause] if cause else []

    def _causes(self, run: Accounted) -> list[Cause]:
        if self._ran_again and run_key(run.job) in self._ran_again:
            return self._as_requeued(run)
        return causes_of(run, self._around) if run.job.end_time else []

    async def measure(self, past: Past, *, only_failed: bool = False) -> None:
        """Ends the reading. Steps tell what a run used, and that one which failed lacked memory."""
        wanted = await asyncio.to_thread(self._to_measure, only_failed)
        await asyncio.to_thread(self._take_steps, wanted, await past.measured(wanted))

    def _to_measure(self, only_failed: bool) -> list[Accounted]:
        self._add_jobs(list(self._interrupted.values()))
        self._interrupted = {}
        self._plain_entries = {run_key(run.job): self._entry(run) for run in self._newest_plain}
        first = self.entries[: job_cells.MAX_JOBS]
        shown = [each.run for each in first if each.run.job.end_time and each.run.parts]
        if self.ended_runs <= ALL_MEASURED_UP_TO:
            wanted = self._newest
        elif only_failed:
            wanted = [*shown, *self._failed]
        else:
            wanted = [*shown, *self._newest[-NEWEST_MEASURED:], *self._largest, *self._failed]
        self._newest, self._largest, self._failed = [], [], []
        return list({run_key(run.job): run for run in wanted}.values())

    def _take_steps(self, plain: Sequence[Accounted], measured: Sequence[Accounted]) -> None:
        """`measured` has the runs of `plain` with their steps."""
        for before, run in zip(plain, measured, strict=True):
            if not run.steps:
                continue
            self.measured_runs += 1
            self.use.add(run)
            entry = self._arrays.get(_array(run.job)) or self._plain_entries.get(run_key(run.job))
            if entry:
                entry.use = entry.use or UseOfRuns()
                entry.use.add(run)
            if run.job.state not in _MAY_RUN_AGAIN:  # steps do not change those causes
                old, new = causes_of(before, self._around), causes_of(run, self._around)
                self._count(before, old, sign=-1)
                self._count(run, new)
                if entry:
                    entry.causes.subtract(map(job_cells.kind_of, old[:1]))
                    entry.causes.update(map(job_cells.kind_of, new[:1]))

    @property
    def entries(self) -> list[Entry]:
        """The newest, after those that still run or wait."""
        every = [*self._arrays.values(), *self._plain_entries.values()]
        return heapq.nlargest(MOST_ENTRIES, every, key=lambda each: oldest_first(each.run))

    @property
    def entry_count(self) -> int:
        return self._plain_jobs + len(self._arrays)

    @property
    def ended_badly(self) -> int:
        return sum(self.states[state] for state in BAD_ENDINGS)

    def findings(self, *, with_waste: bool = True) -> Iterator[Finding]:
        """What went wrong, and then what was wasted. The most severe and costly is first."""

        def order(key: tuple[str, str]) -> tuple[bool, int, int]:
            code, severity = key
            place = MOST_SEVERE_FIRST.index(severity)
            return code in waste.BY_CODE, place, -self._groups[key].cpu_seconds

        for key in sorted(self._groups, key=order):
            group = self._groups[key]
            if group.users.total() and group.examples and (with_waste or not order(key)[0]):
                yield _finding(group)

    def _add_jobs(self, runs: Sequence[Accounted]) -> None:
        """Each run is the last one of its job."""
        plain = []
        for run in runs:
            job = run.job
            self.states[job.state] += job.tasks or 1
            self.users.add(job.user)
            self.qos.add(job.qos)
            causes = self._causes(run)
            self._count(run, causes)
            if job.state in WAITING_STATES and not job.end_time:
                self.waiting.append(job)
            if not job.array_job_id:
                plain.append(run)
            elif entry := self._arrays.get(_array(job)):
                _extend(entry, run, causes)
            else:
                self._arrays[_array(job)] = _extend(Entry(run), run, causes)
        self._plain_jobs += len(plain)
        self._newest_plain = heapq.nlargest(
            MOST_ENTRIES, [*plain[::-1], *self._newest_plain], key=oldest_first
        )

    def _entry(self, run: Accounted) -> Entry:
        return _extend(Entry(run), run, self._causes(run))

    def _count(self, run: Accounted, causes: Iterable[Cause], sign: int = 1) -> None:
        for cause in causes:
            key = cause.code, cause.severity
            group = self._groups.get(key) or self._groups.setdefault(key, _Group())
            group.count(run, sign)
            if sign < 0:
                group.examples.pop(run_key(run.job), None)
                continue
            group.examples[run_key(run.job)] = run.job, cause
            # Steps can give some of the examples another cause, so there are more than are shown.
            if len(group.examples) > ALL_MEASURED_UP_TO:
                del group.examples[next(iter(group.examples))]


def _extend(entry: Entry, run: Accounted, causes: Sequence[Cause]) -> Entry:
    job = run.job
    if oldest_first(run) > oldest_first(entry.run):
        entry.run = run
    entry.states[job.state] += job.tasks or 1
    for cause in causes[:1]:
        entry.causes[job_cells.kind_of(cause)] += job.tasks or 1
    if job.run_time is not None:
        entry.longest_run_time = max(entry.longest_run_time or 0, job.run_time)
    return entry


def _array(job: Job) -> tuple[int, str]:
    return job.array_job_id or 0, job.user


def oldest_first(run: Accounted) -> tuple[int, int, int]:
    """Then come the runs that wait, and those that run."""
    job = run.job
    if job.end_time:
        return 0, job.end_time, job.id
    return (2 if job.start_time else 1), job.submit_time or 0, job.id


def _weight(run: Accounted) -> int:
    """A GPU costs about as much as 32 CPUs."""
    held = run.held
    return held.cpus + 32 * held.gpus


def _finding(group: _Group) -> Finding:
    users, count = +group.users, group.users.total()
    newest = sorted(
        group.examples.values(), key=lambda each: (each[0].end_time, each[0].id), reverse=True
    )
    (job, cause), jobs = newest[0], [each for each, _ in newest]
    links = list(dict.fromkeys(map(job_cells.link_to, jobs[: queue.MAX_LINKS])))
    (first, most), label = users.most_common(1)[0], words.label(cause.code)
    if count == 1:
        title = f"Job {job_cells.id_of(job)} of {first}: {label}"
        return Finding(
            title, cause, links, "" if job.state == "requeued" else job_cells.summary(job)
        )
    held = [
        words.count(round(seconds / HOUR), f"{name} hour")
        for name, seconds in (("CPU", group.cpu_seconds), ("GPU", group.gpu_seconds))
        if seconds >= HOUR
    ]
    summary = [f"They held {' and '.join(held)}."] if held else []
    if len(users) > 1 and most > 1:
        summary.append(f"{first} has the most: {most:,}.")
    owner = first if len(users) == 1 else words.count(len(users), "user")
    example = f"For example, job {job_cells.id_of(job)}: {cause.evidence}"
    title = f"{words.count(count, 'job')} of {owner}: {label}"
    key, lost = f"past-{cause.code}-{cause.severity}", max(count - job_cells.count_of(jobs), 0)
    found = Finding(title, replace(cause, evidence=example), links, " ".join(summary))
    return queue.with_lists(found, key, jobs, lost)
