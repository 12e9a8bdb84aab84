"""The report on one node, and what went wrong with nodes and jobs in a range of time."""

import asyncio
import contextlib
import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from exporter.core import words
from exporter.core.causes import Cause
from exporter.core.errors import SourceError
from exporter.core.inputs import Input, Scrape
from exporter.core.span import Span
from exporter.core.thresholds import THRESHOLDS, Thresholds
from exporter.reports import cells, gather, health, job_cells, jobs, sources
from exporter.reports.cluster import node_row
from exporter.reports.model import (
    Cell,
    Facts,
    Field,
    Finding,
    Link,
    Listing,
    NoReportError,
    Part,
    Report,
    Row,
    Table,
)
from exporter.reports.outcomes import Outcomes
from exporter.reports.past import OpenPast, open_past
from exporter.reports.queue import MAX_LINKS
from exporter.service import Service
from exporter.slurm import inputs, lookup, privacy, stranded
from exporter.slurm.accounting import FINAL_STATES, Accounted
from exporter.slurm.backends.base import Ability
from exporter.slurm.causes import nodes as node_causes
from exporter.slurm.causes.endings import FAILED_STATES
from exporter.slurm.causes.failing_nodes import QuickFailures, node_names, nodes_of
from exporter.slurm.cluster import Node, Reservation
from exporter.slurm.model import CLOSING_STATES, ENDED_STATES, RUNNING_STATES, Queue, TimedJob
from exporter.slurm.parse.events import NodeEvent
from exporter.slurm.parse.ranges import expand_hosts
from exporter.slurm.past import EVERYTHING, Filter, Progress
from exporter.slurm.story import Surroundings

MAX_EVENTS = 30
MAX_NODES = 200
MAX_RESERVATIONS = 2
_STILL_NOW_SECONDS = 120  # a range that ended so recently says how the node is now
_STILL = Cell(None, "now")
_ENDED = Filter(states=tuple(sorted(FINAL_STATES)))
_NODES = lookup.unless_hidden("nodes", inputs.NODE_RECORDS)


async def read_several(service: Service, cluster: str, host_list: str, deadline: float) -> Report:
    """The nodes of a list such as `c[1-4],g1`, as they are now."""
    try:
        names = dict.fromkeys(expand_hosts(host_list.lower()))
    except ValueError as error:
        raise NoReportError(400, f"Write nodes like c5 or c[1-4],g1: {error}.") from None
    title = f"Nodes {cells.shortened(host_list)}".strip()
    scrape, nodes = await _public_nodes(service, cluster, host_list, deadline)
    if nodes is None and (failures := sources.failures(scrape.statuses())):
        raise gather.unanswered(title, failures)
    found = [each for each in nodes or () if each.name.lower() in names or not names]
    states = Counter(each.status.code for each in found)
    counts = [f"{count:,} {words.label(status)}" for status, count in states.most_common()]
    counts += [f"{len(names) - len(found):,} not known to Slurm"] if len(names) > len(found) else []
    return Report(
        title,
        f"{words.count(len(names or found), 'node')}: {', '.join(counts) or 'none is shown'}.",
        "warning" if any(each.status.is_lost for each in found) else "good" if found else "info",
        sections=[Table.of("nodes", "Nodes", found, node_row, MAX_NODES)],
    )


async def _public_nodes(
    service: Service, cluster: str, name: str, deadline: float, *also: Input[Any]
) -> tuple[Scrape, list[Node] | None]:
    scrape = gather.cluster_named(service, cluster).target.begin(deadline, _NODES, *also)
    withheld, config = await asyncio.gather(scrape.get(privacy.NODES), scrape.get(inputs.CONFIG))
    if withheld and withheld.labels:
        if not config:
            what = f"Node {name}" if name else "The nodes"
            raise gather.unanswered(what, sources.failures(scrape.statuses()))
        message = f"Nodes are not shown, because {withheld.reason}."
        raise gather.private(message, "hpc-exporter node NAME")
    return scrape, await scrape.get(_NODES)


async def read(
    service: Service,
    cluster: str,
    name: str,
    span: Span,
    deadline: float,
    *,
    key: object = None,
    progress: Progress = lambda _: None,
) -> Report:
    """Pages with the same `key` and name share a reading of the past."""
    name = name.strip()
    if node_names(name) != (name,):
        raise NoReportError(400, f'"{name[:40]}" is not the name of one node.')
    around = (lookup.PARTITIONS, lookup.RESERVATIONS)
    scrape, nodes = await _public_nodes(service, cluster, name, deadline, *around)
    config = await scrape.get(inputs.CONFIG)
    node = next((each for each in nodes or () if each.name == name), None)
    try:
        opened = await open_past(service, cluster, deadline, with_queue=True)
    except NoReportError as refusal:
        past, queue = Part(notes=[str(refusal)]), None
    else:
        try:
            past = await opened.shared(
                ("node", key, name), lambda opened: _past_of(name, node, opened, span, progress)
            )
        except NoReportError as refusal:
            if not (node and refusal.status in (400, 429)):
                raise
            past = Part(notes=[f"Its past is not shown. {refusal}"])
        queue = opened.queue
    placed = await asyncio.to_thread(_on, name, queue) if queue else []
    failures = sources.failures(scrape.statuses())
    if not (node or placed or any(past.sections)):
        if failures:
            raise gather.unanswered(f"Node {name}", failures)
        hidden = " that this account may see" if config and config.hides("nodes") else ""
        raise NoReportError(404, f'Slurm has no node "{name}"{hidden}.')
    limits = await scrape.get(THRESHOLDS) or Thresholds()
    report = _present(name, node, limits, is_known=nodes is not None)
    if node:
        report = await _with_what_is_free(report, node, scrape, queue)
    fails_jobs = next(
        (f.cause for f in past.findings if f.cause.code == node_causes.FAILS_JOBS.code), None
    )
    if fails_jobs and report.tone == "good":
        verdict = "It is in service, but it fails jobs."
        report = replace(report, verdict=verdict, tone=fails_jobs.severity, cause=fails_jobs.code)
    return replace(
        report,
        summary=f"Its past is shown {span}.",
        findings=past.findings,
        sections=[
            Facts("failures", "Jobs that failed, of those that ended", past.totals, True),
            *report.sections,
            job_cells.table("jobs", "Jobs on it", placed),
            *past.sections,
        ],
        notes=list(dict.fromkeys([*sources.notes(failures), *past.notes])),
    )


def _on(name: str, queue: Queue) -> list[TimedJob]:
    holding = RUNNING_STATES | CLOSING_STATES
    placed = (job for job in queue.placed if job.state in holding)
    return queue.current(job for job in placed if name in nodes_of(job))


def _present(name: str, node: Node | None, limits: Thresholds, is_known: bool) -> Report:
    if node is None:
        verdict = "The controller no longer has it." if is_known else "Its status is not known."
        return Report(f"Node {name}", verdict, "info")
    status, outage = node.status, node_causes.outage(node, limits)
    since = f" since {words.moment(node.reason_time)}" if node.reason_time else ""
    return Report(
        f"Node {name}",
        f"It is {outage.phrase}." if outage else status.meaning,
        "good" if status.takes_jobs else (outage or status).severity,
        state=status.code,
        evidence=f'The reason{since} is "{cells.shortened(node.reason)}".' if node.reason else "",
        next_step=(outage or status).next_step,
        cause=outage.code if outage else "",
    )


async def _with_what_is_free(
    report: Report, node: Node, scrape: Scrape, queue: Queue | None
) -> Report:
    """As the status counts it. The evidence says why that is less than what no job holds."""
    partitions, reservations, config = await asyncio.gather(
        scrape.get(lookup.PARTITIONS), scrape.get(lookup.RESERVATIONS), scrape.get(inputs.CONFIG)
    )
    is_whole = queue and not queue.is_partial and scrape.has(inputs.WHOLE_CLUSTER)
    usable = health.open_to_jobs([node], partitions)
    every = await scrape.build(
        stranded.free_gpus, usable, partitions, config, queue if is_whole else None
    )
    lacking = [each for each in stranded.of_each_node(every) if each.stranded]
    count = sum(each.stranded or 0 for each in lacking)
    evidence = [report.evidence, *_reserved(node, reservations or ())]
    if lacking:
        lack = {"cpus": "CPUs", "memory": "memory", "both": "CPUs and memory"}[lacking[0].lack]
        evidence.append(
            f"{words.count(count, 'GPU is', 'GPUs are')} idle, but the node has not enough {lack} "
            f"left for the GPU jobs of the partition {lacking[0].partition}."
        )
    elif node.status.takes_jobs and not usable and "reserved" not in node.flags:
        evidence.append("None of its partitions is up.")
    free = Facts("free", "Free for new jobs", _free(node, bool(usable), count), True)
    return replace(
        report, evidence=" ".join(filter(None, evidence)), sections=[free, _details(node)]
    )


def _reserved(node: Node, reservations: Sequence[Reservation]) -> list[str]:
    """The first reservations that have the node."""
    now = time.time()
    own = (each for each in reservations if node.name in node_names(each.node_list))
    times = sorted(
        (each.start_time, each.end_time, each.name)
        for each in own
        if each.start_time and each.end_time and each.end_time > now
    )
    return [
        f"The reservation {name} holds it from {words.moment(start)} to {words.moment(end)}."
        for start, end, name in times[:MAX_RESERVATIONS]
    ]


def _free(node: Node, is_open: bool, stranded_gpus: int) -> Row:
    def left(whole: int | None, held: int | None) -> int | None:
        if not is_open:
            return 0
        return None if whole is None or held is None else max(0, whole - held)

    gpus = sum(count for _, count in node.gpus)
    held_gpus = None if node.allocated_gpus is None else sum(n for _, n in node.allocated_gpus)
    memory = cells.part_of(
        free := left(node.memory_bytes, node.allocated_memory_bytes), node.memory_bytes
    )
    if free is not None and node.memory_bytes:
        memory = replace(memory, text=f"{words.size(free)} of {words.size(node.memory_bytes)}")
    return {
        Field("cpus", "CPUs"): cells.part_of(left(node.cpus, node.allocated_cpus), node.cpus),
        Field("memory_bytes", "Memory"): memory,
        Field("gpus", "GPUs"): cells.part_of(left(gpus - stranded_gpus, held_gpus), gpus),
    }


def _details(node: Node) -> Facts:
    load = node.load if node.is_reporting else None
    row = {
        Field("status", "Status"): Cell(node.status.code, ""),
        Field("reason", "Reason"): Cell(node.reason or None, ""),
        Field("reason_time", "Since"): Cell(node.reason_time, ""),
        Field("state", "Slurm's state"): cells.text("+".join((node.state, *node.flags))),
        Field("partitions", "Partitions"): replace(
            cells.joined([cells.named("partition", each) for each in node.partitions], ", "),
            value=node.partitions,
        ),
        Field("gpu_types", "GPU types"): cells.names([kind for kind, _ in node.gpus if kind]),
        Field("features", "Features"): Cell(node.features, ", ".join(node.features)),
        Field("load", "Load"): Cell(load, "" if load is None else f"{load:.1f}"),
        Field("boot_time", "Booted"): cells.instant(node.boot_time),
    }
    return Facts("node", "Details", row)


class _Endings:
    """The runs that ended on a node, and counts of those that ended elsewhere."""

    def __init__(self, name: str, around: Surroundings) -> None:
        self.here, self.quick_failures = Outcomes(around), QuickFailures()
        self._name = name
        self._ended: Counter[bool] = Counter()  # by whether it was on the node
        self._failed: Counter[bool] = Counter()

    def add(self, batch: Sequence[Accounted]) -> None:
        own, ran = [], [run for run in batch if run.parts]
        for run in ran:
            is_here = self._name in nodes_of(run.job)
            self._ended[is_here] += 1
            self._failed[is_here] += run.job.state in FAILED_STATES
            own += [run] if is_here else []
        self.here.add(own)
        self.here.note_later_runs(run.job for run in ran)
        self.quick_failures.note_all(run.job for run in ran)

    def rate(self, is_here: bool) -> Cell:
        failed, ended = self._failed[is_here], self._ended[is_here]
        if not ended:
            return cells.UNKNOWN
        cell = cells.part_of(failed, ended)
        return replace(cell, text=f"{cell.text} ({words.percent(failed / ended)})")


def _failing(name: str, endings: _Endings, node: Node | None, opened: OpenPast) -> list[Finding]:
    """Whether it fails jobs now, on the same evidence as the alert."""
    listed = opened.queue.jobs if opened.queue else ()
    users = endings.quick_failures.users_by_node(time.time(), listed).get(name, 0)
    found = node_causes.failing({name: users}, [node] if node else [], opened.around.thresholds)
    return [Finding.of(each) for each in found]


async def _past_of(
    name: str, node: Node | None, opened: OpenPast, span: Span, progress: Progress
) -> Part:
    endings = _Endings(name, opened.around)
    reaches_now = span.end >= opened.around.time - _STILL_NOW_SECONDS
    async with contextlib.aclosing(opened.past.runs(span, _ENDED, progress=progress)) as batches:
        async for batch in batches:
            await asyncio.to_thread(endings.add, batch)
    endings.here.note_later_runs(opened.queue.jobs if opened.queue else ())
    await endings.here.measure(opened.past, only_failed=True)
    failing = await asyncio.to_thread(_failing, name, endings, node, opened) if reaches_now else []
    every, notes = await _events(opened, span)
    events = [each for each in every if each.node.name == name]
    rates = {
        Field("here", "On this node"): endings.rate(True),
        Field("elsewhere", "On the other nodes"): endings.rate(False),
    }
    if not opened.lack and await opened.may_hide_others():
        rates = dict.fromkeys(rates, cells.UNKNOWN)  # one user's failures say nothing about a node
    if user := opened.cluster.slurm.settings.user:
        notes.append(f"Only the jobs of {user} are read (--slurm.user).")
    return Part(
        [
            *opened.findings(),
            *failing,
            *(replace(each, links=()) for each in _past_outages(events, opened.around.thresholds)),
            *endings.here.findings(with_waste=False),
        ],
        [
            _events_table(events),
            jobs.table(
                "ended_jobs",
                "Jobs that ended on it",
                endings.here,
                f"jobs --node {name}",
                names_users=True,
            ),
        ],
        rates,
        [*await opened.notes(), *notes],
    )


async def what_went_wrong(
    service: Service,
    cluster: str,
    span: Span,
    deadline: float,
    *,
    key: object = None,
    progress: Progress = lambda _: None,
) -> Part:
    """For the status: the jobs that ended badly in the range, and the nodes that were out."""

    async def make(opened: OpenPast) -> Part:
        found = await Outcomes.read(opened, span, EVERYTHING, progress)
        await found.measure(opened.past, only_failed=True)
        is_whole = opened.scrape.has(inputs.WHOLE_CLUSTER)
        events, notes = await _events(opened, span) if is_whole else ([], [])
        outages = _past_outages(events, opened.around.thresholds)
        bad = cells.part_of(found.ended_badly, sum(found.states[each] for each in ENDED_STATES))
        return Part(
            [*opened.findings(), *outages, *found.findings(with_waste=False)],
            [_events_table(events)],
            {
                Field("since_time", "Since"): cells.instant(span.begin),
                Field("until_time", "Until"): cells.instant(span.end),
                Field("jobs_ended_badly", "Jobs that ended badly"): bad,
            },
            [*await opened.notes(), *notes],
        )

    if not (cluster or "" in service.slurm):
        return Part()
    try:
        opened = await open_past(service, cluster, deadline, with_queue=True)
    except NoReportError as refusal:
        return Part(notes=[str(refusal)])
    return await opened.shared(("status", key), make)


async def _events(opened: OpenPast, span: Span) -> tuple[list[NodeEvent], list[str]]:
    """The events of all nodes, or else a note that says why there are none."""
    backend, config = opened.cluster.slurm.backend, opened.config

    def lacking(reason: str) -> tuple[list[NodeEvent], list[str]]:
        return [], [f"Slurm's events about nodes are not shown, because {reason}."]

    if opened.fault or not config or not (config.has_accounting or opened.past.archive):
        return [], []
    if Ability.NODE_EVENTS not in backend.abilities:
        return lacking("only the command sacctmgr gives them, and slurmrestd has none")
    is_restricted = bool(await opened.scrape.get(privacy.IS_RESTRICTED))
    if not await privacy.allows(opened.scrape, privacy.NODES):
        return [], []
    if is_restricted and "events" in config.private_data:
        return lacking("PrivateData has events")
    as_nobody = is_restricted and backend.can_act_as_nobody
    try:
        async with asyncio.timeout(opened.cluster.target.sources.settings.timeout):
            # slurmdbd applies its own PrivateData, unless an operator asks.
            if (
                is_restricted
                and not as_nobody
                and (config.is_slurm_user or await backend.accounting_role() == "operator")
            ):
                return lacking("this account cannot tell whether slurmdbd keeps them private")
            events = await backend.events(config.cluster_name, span, as_nobody=as_nobody)
            return events.of_nodes, []
    except (SourceError, OSError) as error:
        if "Access/permission denied" in str(error):
            return lacking("slurmdbd's PrivateData has events")
        return lacking(str(error) or "sacctmgr gave no answer")


def _events_table(events: Sequence[NodeEvent]) -> Table:
    rows = [
        {
            Field("node", "Node"): cells.named("node", each.node.name),
            Field("state", "State"): cells.text(each.state),
            Field("reason", "Reason"): cells.text(each.node.reason),
            Field("start_time", "From"): cells.instant(each.start_time),
            Field("end_time", "To"): cells.instant(each.end_time) if each.end_time else _STILL,
            Field("set_by", "Set by"): cells.text(each.set_by),
        }
        for each in sorted(events, key=lambda each: -each.start_time)
    ]
    return Table.of("events", "Slurm's events", rows, dict, MAX_EVENTS)


def _past_outages(events: Sequence[NodeEvent], limits: Thresholds) -> Iterator[Finding]:
    """Those that are over. The present status tells of a node that has been out ever since."""
    out_since: dict[str, float] = {}
    by_kind = defaultdict(list)
    for event in sorted(events, key=lambda each: -each.start_time):
        name = event.node.name
        if not event.end_time or event.end_time >= out_since.get(name, math.inf):
            out_since[name] = event.start_time
        elif kind := node_causes.outage(event.node, limits):
            by_kind[kind].append(event)
    for kind in filter(by_kind.__contains__, node_causes.OUTAGES):
        names = list(dict.fromkeys(each.node.name for each in by_kind[kind]))
        evidence = " ".join(
            f"{each.node.name} from {words.moment(each.start_time)}, for "
            f'{words.duration((each.end_time or 0) - each.start_time)}: "{each.node.reason[:200]}".'
            for each in by_kind[kind][:3]
        )
        next_step = "Find out why, because it can happen again." if kind.severity != "info" else ""
        title = f"{words.count(len(names), 'node was', 'nodes were')} {kind.phrase} for a time"
        yield Finding(
            title,
            Cause(kind.code, evidence, next_step, kind.severity),
            [Link("node", name) for name in names[:MAX_LINKS]],
            more=Listing.of(f"past-{kind.code}", title, names[MAX_LINKS:], _name_row),
        )


def _name_row(name: str) -> Row:
    return {Field("node", "Node"): cells.named("node", name)}
