"""The parts of the status on what is free, the next maintenance, the queue and the controller."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Literal

from exporter.core import words
from exporter.core.causes import Cause
from exporter.core.metrics import Samples
from exporter.core.thresholds import Thresholds
from exporter.core.withholding import Withheld
from exporter.reports import cells
from exporter.reports.cluster import about, node_row
from exporter.reports.model import Cell, Field, Finding, Listing, Part, Row
from exporter.slurm import stranded
from exporter.slurm.causes import strain
from exporter.slurm.cluster import Limits, Node, Partition, Reservation, Statistics
from exporter.slurm.collectors.queue import LONGEST_WAIT
from exporter.slurm.config import SlurmConfig
from exporter.slurm.model import Queue


def free_part(
    nodes: Sequence[Node],
    partitions: Sequence[Partition] | None,
    config: SlurmConfig | None,
    queue: Queue | None,
    withheld: Withheld | None = None,
) -> Part:
    """What a new job can get. Only a reader from whom no node is `withheld` is led to nodes."""
    installed = [node for node in nodes if node.state != "future"]
    usable = open_to_jobs(installed, partitions)
    counts_memory = config is None or config.schedules_memory
    cpus = cells.part_of(
        cells.total(_free_cpus(node, counts_memory) for node in usable),
        cells.total(node.cpus for node in installed),
    )
    gpus = stranded.free_gpus(usable, partitions, config, queue)
    nameable = usable if withheld is not None and not withheld.labels else []
    return Part(
        totals={
            Field("cpus_free", "CPUs free"): cpus,
            **_gpus(installed, stranded.usable_by_type(gpus)),
            **_stranded(gpus, nameable),
        }
    )


def open_to_jobs(nodes: Iterable[Node], partitions: Sequence[Partition] | None) -> list[Node]:
    """Not those that are out of service, reserved, or only in partitions that start no jobs."""
    closed = {each.name for each in partitions or () if each.state != "up"}
    return [
        node
        for node in nodes
        if node.status.takes_jobs and "reserved" not in node.flags
        if not (node.partitions and closed.issuperset(node.partitions))
    ]


def _stranded(gpus: Sequence[stranded.FreeGpus], nameable: Sequence[Node]) -> Row:
    """These are neither in use nor free, so without them the two figures would not add up."""
    found = [each for each in stranded.of_each_node(gpus) if each.stranded]
    if not found:
        return {}
    title, names = "Idle GPUs without CPUs or memory", {each.node for each in found}
    own = [node for node in nameable if node.name in names]
    nodes = Listing.of("stranded", "Nodes with idle GPUs that lack CPUs or memory", own, node_row)
    count = cells.number(cells.total(each.stranded for each in found))
    return {Field("gpus_stranded", title): cells.leading_to(nodes, count)}


def _free_cpus(node: Node, counts_memory: bool) -> int | None:
    if node.cpus is None or node.allocated_cpus is None:
        return None
    is_full = node.memory_bytes and (node.allocated_memory_bytes or 0) >= node.memory_bytes
    return 0 if is_full and counts_memory else max(node.cpus - node.allocated_cpus, 0)


def _gpus(nodes: Sequence[Node], free: Mapping[str, int | None]) -> Row:
    """A figure for each type. JSON has them under one key."""
    installed: Counter[str] = Counter()
    for node in nodes:
        if node.gpus:
            installed.update(dict(node.gpus))
    by_type = {name: free.get(name, 0) for name in sorted(installed)}
    is_known = any(count is not None for count in by_type.values())
    return {
        Field("gpus_free", "GPUs free"): Cell(by_type if is_known else None, ""),
        **{
            Field("", f"{name} GPUs free".strip()): cells.part_of(count, installed[name])
            for name, count in by_type.items()
        },
    }


def maintenance_part(reservations: Sequence[Reservation], now: float, *, sees_all: bool) -> Part:
    """One that goes on, perhaps for weeks on one node, must not hide the next."""
    coming = [r for r in reservations if "maint" in r.flags and (r.end_time or now + 1) > now]
    coming.sort(key=lambda each: each.start_time or 0)
    if not coming:
        cell = Cell(None, "none planned" if sees_all else "")
        return Part(totals={Field("next_maintenance", "Next maintenance"): cell})
    totals = _maintenance("next_maintenance", coming[0], now)
    later = next((each for each in coming if (each.start_time or 0) > now), coming[0])
    if later is not coming[0]:
        totals = {**totals, **_maintenance("later_maintenance", later, now)}
    return Part(totals=totals)


def _maintenance(key: str, planned: Reservation, now: float) -> Row:
    start, end = planned.start_time or 0, planned.end_time
    if start > now:
        title, when = "Next maintenance", words.moment(start)
    else:
        title, when = "Maintenance", f"until {words.moment(end)}" if end else "now"
    if planned.nodes:
        title += f", of {words.count(planned.nodes, 'node')}"
    value = {"start_time": planned.start_time, "end_time": end, "nodes": planned.nodes}
    cell = replace(cells.named("node", planned.node_list), value=value, text=when)
    return {Field(key, title): cell}


def controller_part(
    statistics: Statistics | None, pings: Mapping[str, bool] | None, limits: Thresholds
) -> Part:
    found = [
        *strain.silent_controllers(pings or {}, limits),
        *(strain.of_controller(statistics, limits) if statistics else ()),
    ]
    return Part([Finding(strain.TITLES[each.code], each) for each in found])


def accounts_part(found: Limits, limits: Thresholds) -> Part:
    return Part(_grouped("account", strain.full_accounts(found.counted, limits)))


def queue_part(queue: Queue, series: Samples, withheld: Withheld, limits: Thresholds) -> Part:
    """It names only partitions."""
    if "partition" in withheld.labels or not withheld.has_totals:
        return Part()
    surges = strain.surges(queue, limits, knows_owners=not withheld.labels)
    longest = {partition: seconds for (partition,), seconds in series[LONGEST_WAIT].items()}
    waits = strain.long_waits(longest, limits)
    return Part(_grouped("partition", [*surges, *waits]))


def _grouped(kind: Literal["partition", "account"], found: Iterable[Cause]) -> list[Finding]:
    groups = defaultdict(list)
    for each in found:
        groups[each.code, each.severity].append(each)
    return [about(kind, strain.TITLES[code], alike) for (code, _), alike in groups.items()]
