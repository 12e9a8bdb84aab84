"""The nodes' time in the past: how large the cluster was, and which nodes were out of service.

slurmdbd has an event for each size of the cluster, and one for each time that a node was out.
"""

import asyncio
import contextlib
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from exporter.core.errors import SourceError
from exporter.core.metrics import Samples
from exporter.core.source import Reading
from exporter.core.span import Span
from exporter.slurm.backends.base import Backend
from exporter.slurm.backends.command_backend import utc
from exporter.slurm.cluster import Node
from exporter.slurm.collectors.hours import CAPACITY, UNAVAILABLE, sizes_of
from exporter.slurm.config import SlurmConfig
from exporter.slurm.inputs import Command, Query
from exporter.slurm.parse import values
from exporter.slurm.parse.resources import resources

_NEVER = 1 << 62
# StateRaw, as slurm.h has it: a base state in the lowest four bits, and flags above them.
_STATES = {1: "down", 4: "error", 6: "future"}
_FLAGS = {
    "drain": 1 << 9,
    "not_responding": 1 << 11,
    "powered_down": 1 << 12,
    "fail": 1 << 13,
    "maintenance": 1 << 15,
    "reboot_requested": 1 << 16,
    "powering_down": 1 << 18,
    "reboot_issued": 1 << 20,
    "invalid_reg": 1 << 22,
    "power_down": 1 << 23,
}


class Event(NamedTuple):
    """`node` is None for the cluster as a whole. `sizes` has nodes, CPUs, GPUs and memory."""

    span: Span
    node: Node | None
    sizes: tuple[int, ...]


class NodeEvents(NamedTuple):
    """`lack` is a sentence on what the events do not tell."""

    events: Sequence[Event]
    lack: str = ""

    def seconds_in(self, period: Span) -> Samples:
        """What the counters of the nodes' time gained."""
        samples = Samples()
        for span, node, sizes in self.events:
            if span.end <= period.begin or span.begin >= period.end:
                continue
            seconds = min(span.end, period.end) - max(span.begin, period.begin)
            if node is None or node.state == "future":  # the cluster's size includes such a node
                for metric, size in zip(CAPACITY, sizes, strict=True):
                    samples.add(metric, (), (-size if node else size) * seconds)
            elif state := node.status.unavailable_state:
                for metric, size in zip(UNAVAILABLE, sizes, strict=False):
                    samples.add(metric, (state,), size * seconds)
        return samples


async def read(
    backend: Backend, config: SlurmConfig, nodes: Sequence[Node], span: Span, time_limit: float
) -> NodeEvents:
    """slurmrestd has no events, and PrivateData can hide them. Then today's `nodes` stand in."""
    events: list[Event] = []
    if reader := backend.reader(_query(config.cluster_name, span)):
        with contextlib.suppress(SourceError, TimeoutError):
            async with asyncio.timeout(time_limit):
                events = (await reader.read()).value
    tracks_gpus = config.tracks_gpus
    by_name = {node.name: node if tracks_gpus else replace(node, gpus=()) for node in nodes}
    if any(event.node is None for event in events):
        return NodeEvents([_with_gpus(event, by_name) for event in events])
    if not nodes:
        return NodeEvents([], "Slurm shows this account no nodes, so utilization is not known.")
    today = Event(span, None, sizes_of(list(by_name.values())))
    return NodeEvents([today], "Slurm's events cannot be read, so utilization is of today's nodes.")


def _with_gpus(event: Event, by_name: dict[str, Node]) -> Event:
    """A node's event need not have its GPUs."""
    nodes, cpus, gpus, memory = event.sizes
    if event.node and not gpus and (today := by_name.get(event.node.name)):
        return event._replace(sizes=(nodes, cpus, sum(count for _, count in today.gpus), memory))
    return event


def _query(cluster: str, span: Span) -> Query[list[Event]]:
    which = (f"clusters={cluster}", f"start={utc(span.begin)}", f"end={utc(span.end)}")
    columns = "format=Start,End,NodeName,StateRaw,TRES"
    show = ("sacctmgr", "--noheader", "--parsable2", "show", "event")
    return Query(Command("sacctmgr-event", (*show, *which, columns), _parse))


def _parse(output: str) -> Reading[list[Event]]:
    events, lines = [], output.splitlines()
    for line in lines:
        with contextlib.suppress(ValueError):
            start, end, name, state, tres = line.split("|")
            span, size = Span(int(start), values.instant(end) or _NEVER), resources(tres)
            node = _node(name, int(state)) if name else None
            nodes = 1 if node else size.nodes or 0
            sizes = (nodes, size.cpus or 0, size.gpu_count, size.memory_bytes or 0)
            events.append(Event(span, node, sizes))
    return Reading(events, len(lines) - len(events))


def _node(name: str, state: int) -> Node:
    flags = tuple(flag for flag, bit in _FLAGS.items() if state & bit)
    return Node(name, _STATES.get(state & 0xF, "idle"), flags)
