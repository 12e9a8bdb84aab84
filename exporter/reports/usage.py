"""Who used the cluster in a range of time, how well, and who wasted most.

Hours, failures and waits come from every run. What a run really used is in its steps, which cost
slurmdbd much more, so by default they are read only for the largest runs.
"""

import asyncio
import contextlib
import dataclasses
import heapq
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from exporter.core import words
from exporter.core.causes import MOST_SEVERE_FIRST, Cause
from exporter.core.errors import SourceError
from exporter.core.span import Span
from exporter.reports import cells, filters, job_cells
from exporter.reports.jobs import about_unknown_names, naming_unknown_users, with_asker
from exporter.reports.model import Cell, Facts, Field, Finding, Report, Row, Table
from exporter.reports.past import OpenPast, answering
from exporter.slurm.accounting import FINAL_STATES, Accounted, Amounts, with_gpu_nodes
from exporter.slurm.causes import endings, waste
from exporter.slurm.collectors.share import ASSOCIATIONS
from exporter.slurm.gpus import GpuNodes, gpu_nodes
from exporter.slurm.inputs import NODE_RECORDS
from exporter.slurm.ledger.meters import held_between
from exporter.slurm.ledger.tally import first
from exporter.slurm.lookup import unless_hidden
from exporter.slurm.model import Gpus, Job
from exporter.slurm.past import Filter, Progress
from exporter.slurm.story import JobStory, Surroundings, efficiency, share

Measuring = Literal["largest", "all", "none"]
Names = tuple[str, ...]

HOUR = 3600
TITLES = {
    "account": "Account",
    "user": "User",
    "partition": "Partition",
    "qos": "QOS",
    "gpu_type": "GPU type",
}
# The runs whose steps are read: those that held the most, and the largest of each user.
MOST_CPUS, MOST_GPUS, OF_EACH_USER = 5000, 1000, 5
MOST_ROWS = 100  # for a reader; JSON and CSV have them all
MOST_UNUSED = 5  # users
NAMED_USERS, EXAMPLES = 3, 3  # for each kind of waste
# A user is named for failures if at least so many runs failed, and at least this share.
MANY_FAILURES, MOSTLY = 5, 0.5
NO_GPU, UNKNOWN_GPU = "none", "unknown"
VISIBLE_NODES = unless_hidden("nodes", NODE_RECORDS)


class UsageTotals(Struct, gc=False):
    """Resources are multiplied by their seconds within the range.

    `measured_*` is what the runs with a known usage held, and `used_*` what they used of it.
    """

    cpus: float = 0
    gpus: float = 0
    memory: float = 0
    billing: float = 0
    measured_cpus: float = 0
    used_cpus: float = 0
    measured_gpus: float = 0
    used_gpus: float = 0
    measured_memory: float = 0
    used_memory: float = 0
    failed_cpus: float = 0
    runs: int = 0
    ended: int = 0
    failed: int = 0
    timed_out: int = 0
    started: int = 0
    waited: int = 0

    def add(self, other: "UsageTotals", weight: float = 1) -> None:
        """`weight` divides the resources. A run counts whole wherever a part of it does."""
        for name in self.__struct_fields__:
            amount = getattr(other, name)
            part = amount if name in _COUNTS else amount * weight
            setattr(self, name, getattr(self, name) + part)


_COUNTS = ("runs", "ended", "failed", "timed_out", "started", "waited")


class _Group(NamedTuple):
    """The finest way in which runs are told apart. Every table is a sum over these."""

    account: str
    user: str
    partition: str
    qos: str
    gpus: Gpus


def _group_of(job: Job) -> _Group:
    return _Group(job.account, job.user, job.partition, job.qos, job.resources.gpus)


class _Largest:
    """Keeps the runs with the largest amounts."""

    _order = itertools.count()  # runs cannot be compared

    def __init__(self, most: int) -> None:
        self._most = most
        self._heap: list[tuple[float, int, Accounted]] = []

    def offer(self, amount: float, run: Accounted) -> None:
        if len(self._heap) < self._most:
            heapq.heappush(self._heap, (amount, next(self._order), run))
        elif amount > self._heap[0][0]:
            heapq.heapreplace(self._heap, (amount, next(self._order), run))

    def runs(self) -> list[Accounted]:
        """The largest first."""
        return [run for *_, run in sorted(self._heap, reverse=True)]


class _Habit:
    """The runs of one user that have one cause, and the seconds of resources that it cost."""

    def __init__(self) -> None:
        self.runs, self.cost, self.examples = 0, 0.0, _Largest(EXAMPLES)

    def add(self, run: Accounted, cost: float) -> None:
        self.runs += 1
        self.cost += cost
        self.examples.offer(cost, run)


class _Resource(NamedTuple):
    hours: str
    scale: float  # its base units times seconds, in one of those hours


_CPUS, _GPUS = _Resource("CPU hours", HOUR), _Resource("GPU hours", HOUR)
_MEMORY = _Resource("GiB hours of memory", HOUR << 30)
_WASTED = {"idle_gpus": _GPUS, "idle_cpus": _CPUS, "unused_memory": _MEMORY}  # the dearest first


class UsageSummary:
    """Adds up runs. It keeps few of them, so a longer range needs no more memory."""

    def __init__(self, span: Span, around: Surroundings, nodes: GpuNodes) -> None:
        self.span, self.around, self._nodes = span, around, nodes
        self.groups: dict[_Group, UsageTotals] = defaultdict(UsageTotals)
        self.waste: dict[tuple[str, str], _Habit] = defaultdict(_Habit)  # by cause and user
        self.failures: dict[str, _Habit] = defaultdict(_Habit)
        self.most_unused: dict[str, _Largest] = defaultdict(lambda: _Largest(1))  # by user
        self._most_cpus, self._most_gpus = _Largest(MOST_CPUS), _Largest(MOST_GPUS)
        self._of_user: dict[str, _Largest] = defaultdict(lambda: _Largest(OF_EACH_USER))

    def count(self, runs: Iterable[Accounted]) -> None:
        """Takes what needs no steps."""
        begin, end = self.span
        for run in self._that_ran(runs):
            job, held = run.job, held_between(run.parts, begin, end)
            totals = self.groups[_group_of(job)]
            totals.cpus += held.cpus
            totals.gpus += held.gpus
            totals.memory += held.memory_bytes
            totals.billing += held.billing
            totals.runs += 1
            if run.parts[0].start >= begin and (waited := job.wait_time) is not None:
                totals.started += 1
                totals.waited += waited
            if job.state not in FINAL_STATES:
                continue
            if self.span.has(job.end_time):
                totals.ended += 1
                totals.timed_out += job.state == "timeout"
                if job.state in endings.FAILED_STATES:
                    totals.failed += 1
                    totals.failed_cpus += held.cpus
                    self.failures[job.user].add(run, held.cpus)
            self._most_cpus.offer(held.cpus, run)
            self._of_user[job.user].offer(held.cpus, run)
            if held.gpus:
                self._most_gpus.offer(held.gpus, run)

    def largest(self) -> list[Accounted]:
        kept = (self._most_cpus, self._most_gpus, *self._of_user.values())
        runs = {id(run): run for each in kept for run in each.runs()}
        return sorted(runs.values(), key=lambda run: run.job.id)

    def measure(self, runs: Iterable[Accounted]) -> None:
        """Takes counted runs with their steps. One that crosses an end counts with its share."""
        for run in self._that_ran(runs):
            job = run.job
            if job.state not in FINAL_STATES or run.is_closing:
                continue
            held, used = held_between(run.parts, *self.span), efficiency(run)
            totals = self.groups[_group_of(job)]
            if used.cpu is not None:
                totals.measured_cpus += held.cpus
                totals.used_cpus += held.cpus * used.cpu
                self.most_unused[job.user].offer(held.cpus * (1 - used.cpu), run)
            if used.gpu is not None:
                totals.measured_gpus += held.gpus
                totals.used_gpus += held.gpus * used.gpu
            if used.memory is not None:
                totals.measured_memory += held.memory_bytes
                totals.used_memory += held.memory_bytes * used.memory
            for cause in self.waste_of(run):
                resource = _WASTED.get(cause.code)
                if resource and (cost := _unused(resource, held, run)):
                    self.waste[cause.code, job.user].add(run, cost)

    def waste_of(self, run: Accounted) -> list[Cause]:
        return waste.causes(JobStory(run.job, self.around, is_listed=False, runs=(run,)))

    def by(self, labels: Sequence[str]) -> dict[Names, UsageTotals]:
        """A run with GPUs of several types is divided among them."""
        sums: dict[Names, UsageTotals] = defaultdict(UsageTotals)
        for group, totals in self.groups.items():
            own = group._replace(partition=first(group.partition), qos=first(group.qos))._asdict()
            types = group.gpus if "gpu_type" in labels and group.gpus else ((NO_GPU, 1),)
            for gpu_type, count in types:
                own["gpu_type"] = gpu_type or UNKNOWN_GPU
                weight = count / sum(each for _, each in types)
                sums[tuple(own[label] for label in labels)].add(totals, weight)
        return sums

    def _that_ran(self, runs: Iterable[Accounted]) -> Iterator[Accounted]:
        for run in runs:
            if run.parts and run.parts[0].start < self.span.end:
                yield with_gpu_nodes(run, self._nodes)


def _unused(resource: _Resource, held: Amounts, run: Accounted) -> float:
    used = efficiency(run)
    amount, part = {
        _CPUS: (held.cpus, used.cpu),
        _GPUS: (held.gpus, used.gpu),
        _MEMORY: (held.memory_bytes, used.memory),
    }[resource]
    return 0 if part is None else amount * max(0, 1 - part)


async def report(
    opened: OpenPast,
    span: Span,
    by: Sequence[str],
    only: Filter,
    measuring: Measuring,
    progress: Progress,
    most_rows: int | None = MOST_ROWS,
) -> Report:
    """Its last section is the table. An account in `only` stands for those below it too."""
    needs_tree = list(by) == ["account"] or bool(only.accounts)
    parents = await _parents(opened) if needs_tree else {}
    asked = with_asker(only, opened, or_mine=False)
    accounts = filters.with_those_below(asked.accounts, parents or {})
    only = dataclasses.replace(asked, accounts=() if "root" in accounts else accounts)
    # An account above those that were asked for would show only a part of its hours.
    tree = {
        name: above
        for name, above in (parents or {}).items()
        if not only.accounts or above in only.accounts
    }
    nodes = gpu_nodes(await opened.scrape.get(VISIBLE_NODES) or ())
    usage = UsageSummary(span, opened.around, nodes)
    with answering(), naming_unknown_users():
        await _read(opened, usage, only, measuring, progress)
        failures = await _failures(opened, usage)
    notes = await opened.notes(only)
    if parents is None:
        notes.append("Slurm does not show the account tree, so no account includes another.")
    total = usage.by(()).get((), UsageTotals())
    has_gpus = bool(total.gpus or (opened.config and opened.config.tracks_gpus))
    if nodes and not has_gpus:
        notes.append("GPU hours are not known, because AccountingStorageTRES lacks gres/gpu.")
    name = opened.config.cluster_name if opened.config else ""
    title, chosen = f"Usage of {name}" if name else "Usage", " ".join(filters.described(asked))
    findings = [*_wasters(usage), *failures]
    return Report(
        f"{title}, by the jobs {chosen}" if chosen else title,
        await opened.qualified(_verdict(total, span), only),
        "info",
        evidence=_evidence(total, measuring),
        next_step="" if total.runs else await about_unknown_names(opened, asked, parents or {}),
        findings=sorted(findings, key=lambda each: MOST_SEVERE_FIRST.index(each.cause.severity)),
        sections=[
            Facts("range", "Range", _range(span)),
            Facts("totals", "In all", _figures(total, total, has_gpus)),
            _most_unused(usage, total, has_gpus),
            _table(usage, by, tree, has_gpus, most_rows),
        ],
        notes=notes,
    )


async def _read(
    opened: OpenPast, usage: UsageSummary, only: Filter, measuring: Measuring, progress: Progress
) -> None:
    past, with_steps = opened.past, measuring == "all"
    reading = past.runs(usage.span, only, with_steps=with_steps, progress=progress)
    async with contextlib.aclosing(reading) as batches:
        async for batch in batches:
            await asyncio.to_thread(usage.count, batch)
            if with_steps:
                await asyncio.to_thread(usage.measure, batch)
    if measuring == "largest":
        await asyncio.to_thread(usage.measure, await past.measured(usage.largest()))


async def _parents(opened: OpenPast) -> filters.Parents | None:
    """None if the tree is not known."""
    reader = opened.cluster.slurm.backend.reader(ASSOCIATIONS)
    if opened.lack or not reader:
        return None
    try:
        async with asyncio.timeout(opened.cluster.target.sources.settings.timeout):
            shares = (await reader.read()).value
    except (SourceError, TimeoutError):
        return None
    return filters.parents_of(shares) or None


def _verdict(total: UsageTotals, span: Span) -> str:
    if not total.runs:
        return f"No job ran {span}."
    gpus = f" and {_in_words(total.gpus, _GPUS)}" if total.gpus else ""
    return f"{words.count(total.runs, 'job')} held {_in_words(total.cpus, _CPUS)}{gpus} {span}."


def _evidence(total: UsageTotals, measuring: Measuring) -> str:
    if not total.runs or measuring == "none":
        return ""
    if not total.measured_cpus:
        return "What these jobs really used is not known: Slurm has recorded no use of theirs."
    covered = total.measured_cpus / total.cpus
    known = "all" if covered > 0.9999 else words.percent(covered)
    unused = max(0, total.measured_cpus - total.used_cpus)
    is_sample = measuring == "largest" and total.ended > MOST_CPUS
    return (
        f"The real use is known for {known} of the CPU hours. Of those, "
        f"{_in_words(unused, _CPUS)} were not used ({words.percent(unused / total.measured_cpus)})."
        + (" Only the largest jobs were measured: --efficiency=all reads all." if is_sample else "")
    )


def _wasters(usage: UsageSummary) -> Iterator[Finding]:
    """The figure is that of all the user's jobs, as in the tables. Only some have the cause."""
    of_users = usage.by(["user"])
    for code, resource in _WASTED.items():
        habits = [(user, habit) for (own, user), habit in usage.waste.items() if own == code]
        for user, habit in heapq.nlargest(NAMED_USERS, habits, key=lambda each: each[1].cost):
            examples = habit.examples.runs()
            cause = next(each for each in usage.waste_of(examples[0]) if each.code == code)
            part = _in_words(habit.cost, resource)
            whole = _in_words(max(habit.cost, _all_unused(resource, of_users[user,])), resource)
            jobs = words.count(habit.runs, "job")
            lead = f"{jobs} of {user} left {whole} unused {usage.span}."
            if part != whole:
                lead = (
                    f"The jobs of {user} left {whole} unused {usage.span}. Of those, {part} are "
                    f"from {jobs} with {words.label(code)}."
                )
            yield _finding(f"{user} left {whole} unused", lead, cause, examples)


def _all_unused(resource: _Resource, totals: UsageTotals) -> float:
    return {
        _CPUS: totals.measured_cpus - totals.used_cpus,
        _GPUS: totals.measured_gpus - totals.used_gpus,
        _MEMORY: totals.measured_memory - totals.used_memory,
    }[resource]


async def _failures(opened: OpenPast, usage: UsageSummary) -> list[Finding]:
    """The users most of whose jobs failed, those who lost the most hours first."""
    failing = [
        (user, totals)
        for (user,), totals in usage.by(["user"]).items()
        if totals.failed >= max(MANY_FAILURES, MOSTLY * totals.ended)
    ]
    findings = []
    for user, totals in heapq.nlargest(NAMED_USERS, failing, key=lambda each: each[1].failed_cpus):
        examples = await opened.past.measured(usage.failures[user].examples.runs())
        if cause := endings.cause(examples[0].job, examples[0], usage.around):
            what = f"{totals.failed:,} of {words.count(totals.ended, 'job')} of {user} failed"
            lead = f"{what} {usage.span}. They held {_in_words(totals.failed_cpus, _CPUS)}."
            findings.append(_finding(what, lead, cause, examples))
    return findings


def _finding(title: str, lead: str, cause: Cause, examples: Sequence[Accounted]) -> Finding:
    """Its evidence and its next step are written to be pasted into a mail to the user."""
    links = [job_cells.link_to(run.job) for run in examples]
    name = f' ("{cells.shortened(examples[0].job.name)}")' if examples[0].job.name else ""
    others = " and ".join(link.name for link in links[1:])
    evidence = f"{lead} One of them is job {links[0].name}{name}. {cause.evidence}"
    evidence += f" See also {others}." if others else ""
    return Finding(title, dataclasses.replace(cause, evidence=evidence), links)


def _most_unused(usage: UsageSummary, total: UsageTotals, has_gpus: bool) -> Table:
    """Many hours can go unused in jobs that are not idle enough to have a cause."""
    users = [(t.measured_cpus - t.used_cpus, user, t) for (user,), t in usage.by(["user"]).items()]
    wanted = ("cpu_hours", "unused_cpu_hours", "cpu_efficiency", "cpu_measured_share")
    rows = []
    for unused, user, totals in heapq.nlargest(MOST_UNUSED, users):
        if unused > 0:
            figures = _figures(totals, total, has_gpus)
            example = job_cells.link_to(usage.most_unused[user].runs()[0].job)
            rows.append(
                {Field("user", "User"): cells.text(user)}
                | {name: cell for name, cell in figures.items() if name.key in wanted}
                | {Field("job_id", "For example, job"): cells.link(example)}
            )
    return Table("most_unused", "The most unused CPU hours", rows)


def _table(
    usage: UsageSummary,
    by: Sequence[str],
    parents: Mapping[str, str],
    has_gpus: bool,
    most_rows: int | None,
) -> Table:
    own, total = usage.by(by), usage.by(()).get((), UsageTotals())
    is_tree = list(by) == ["account"]
    sums = _along_the_tree(own, parents) if is_tree else own
    is_of_gpus = by[0] == "gpu_type"

    def size(names: Names) -> tuple[float, Names]:
        return -(sums[names].gpus if is_of_gpus else sums[names].cpus), names

    shown = sorted(sums, key=size)[:most_rows]  # no account is larger than the one above it
    if is_tree:
        shown.sort(key=lambda path: [size(path[: depth + 1]) for depth in range(len(path))])
    rows: list[Row] = []
    for names in shown:
        figures = _figures(sums[names], total, has_gpus)
        if is_tree:
            rows.append(_tree_row(names, figures, own.get(names[-1:], UsageTotals()), has_gpus))
        else:
            keys = (Field(label, TITLES[label]) for label in by)
            rows.append(dict(zip(keys, map(cells.text, names), strict=True)) | figures)
    titles = (words.label(label).replace("gpu", "GPU") for label in by)
    note = "An account includes those below it." if len(sums) > len(own) else ""
    return Table("rows", f"By {' and '.join(titles)}", rows, len(sums) - len(rows), note)


def _along_the_tree(
    own: Mapping[Names, UsageTotals], parents: Mapping[str, str]
) -> dict[Names, UsageTotals]:
    """By each account's path."""
    sums: dict[Names, UsageTotals] = defaultdict(UsageTotals)
    for (account,), totals in own.items():
        path = filters.path_to(account, parents)
        for depth in range(len(path)):
            sums[path[: depth + 1]].add(totals)
    return sums


def _tree_row(path: Names, figures: Row, own: UsageTotals, has_gpus: bool) -> Row:
    """The hours of the account alone let a spreadsheet add up the rows."""
    *above, account = path
    return {
        Field("account", "Account"): Cell(account, "  " * len(above) + cells.shortened(account)),
        Field("parent", "Parent"): Cell(above[-1] if above else None, ""),
        **figures,
        Field("own_cpu_hours", ""): _data_only(_hours(own.cpus)),
        Field("own_gpu_hours", ""): _data_only(_hours(own.gpus if has_gpus else None)),
    }


def columns(by: Sequence[str]) -> list[str]:
    """The keys of the table's fields, which CSV needs also if there is no row."""
    figures = _figures(UsageTotals(), UsageTotals(), has_gpus=False)
    if list(by) == ["account"]:
        return [each.key for each in _tree_row(("",), figures, UsageTotals(), has_gpus=False)]
    return [*by, *(each.key for each in figures)]


def _range(span: Span) -> Row:
    return {
        Field("since", "From"): cells.instant(span.begin),
        Field("until", "To"): cells.instant(span.end),
    }


def _figures(totals: UsageTotals, whole: UsageTotals, has_gpus: bool) -> dict[Field, Cell]:
    """In the order in which a narrow terminal keeps them."""
    t = totals
    gpus = _hours(t.gpus if has_gpus else None)
    measured = _ratio(t.measured_cpus, t.cpus)
    return {
        Field("cpu_hours", "CPU hours"): _hours(t.cpus),
        Field("gpu_hours", "GPU hours"): gpus if whole.gpus else _data_only(gpus),
        Field("unused_cpu_hours", "Unused CPU h"): _unused_hours(t.measured_cpus, t.used_cpus),
        Field("cpu_efficiency", "CPU use"): _ratio(t.used_cpus, t.measured_cpus),
        Field("cpu_measured_share", "Measured"): measured
        if whole.measured_cpus
        else _data_only(measured),
        Field("jobs", "Jobs"): cells.number(t.runs),
        Field("failed_jobs", "Failed"): cells.number(t.failed),
        Field("mean_wait_seconds", "Mean wait"): cells.duration(
            round(t.waited / t.started) if t.started else None
        ),
        Field("unused_gpu_hours", "Unused GPU h"): _unused_hours(t.measured_gpus, t.used_gpus),
        Field("memory_efficiency", "Memory use"): _ratio(t.used_memory, t.measured_memory),
        Field("timed_out_jobs", "Timed out"): cells.number(t.timed_out),
        Field("gpu_efficiency", ""): _data_only(_ratio(t.used_gpus, t.measured_gpus)),
        Field("gpu_measured_share", "GPUs measured"): (
            _ratio(t.measured_gpus, t.gpus)
            if whole.measured_gpus
            else _data_only(_ratio(0, t.gpus))
        ),
        Field("memory_gib_hours", ""): _data_only(_hours(t.memory / (1 << 30))),
        Field("billing_hours", ""): _data_only(_hours(t.billing)),
        Field("failed_cpu_hours", ""): _data_only(_hours(t.failed_cpus)),
        Field("ended_jobs", ""): _data_only(cells.number(t.ended)),
    }


def _hours(seconds: float | None) -> Cell:
    if seconds is None:
        return cells.UNKNOWN
    return Cell(round(seconds / HOUR, 4), f"{seconds / HOUR:,.1f}", is_amount=True)


def _unused_hours(measured: float, used: float) -> Cell:
    return _hours(max(0, measured - used) if measured else None)


def _ratio(part: float, whole: float) -> Cell:
    """Without a bar, for which the table has no room."""
    value = share(part, whole)
    if value is None:
        return cells.UNKNOWN
    value = round(value, 4)
    return Cell(value, words.percent(value), is_amount=True)


def _data_only(cell: Cell) -> Cell:
    """JSON and CSV have it, and a reader is spared it."""
    return Cell(cell.value, "")


def _in_words(amount: float, resource: _Resource) -> str:
    hours = amount / resource.scale
    return f"{hours:,.{0 if hours >= 100 else 1 if hours >= 1 else 3}f} {resource.hours}"
