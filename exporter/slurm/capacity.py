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
from exporter.core.span import Span
from exporter.slurm.backends.base import Ability, Backend
from exporter.slurm.cluster import Node
from exporter.slurm.collectors.hours import CAPACITY, UNAVAILABLE, sizes_of
from exporter.slurm.config import SlurmConfig
from exporter.slurm.parse.events import ClusterSize, Events, NodeEvent

_NEVER = 1 << 62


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
    events = Events([], [])
    if Ability.NODE_EVENTS in backend.abilities:
        with contextlib.suppress(SourceError, TimeoutError):
            async with asyncio.timeout(time_limit):
                events = await backend.events(config.cluster_name, span)
    tracks_gpus = config.tracks_gpus
    by_name = {node.name: node if tracks_gpus else replace(node, gpus=()) for node in nodes}
    if events.sizes:
        every: list[NodeEvent | ClusterSize] = [*events.sizes, *events.of_nodes]
        return NodeEvents([_timed(event, by_name) for event in every])
    if not nodes:
        return NodeEvents([], "Slurm shows this account no nodes, so utilization is not known.")
    today = Event(span, None, sizes_of(list(by_name.values())))
    return NodeEvents([today], "Slurm's events cannot be read, so utilization is of today's nodes.")


def _timed(event: NodeEvent | ClusterSize, today: dict[str, Node]) -> Event:
    span, size = Span(event.start_time, event.end_time or _NEVER), event.size
    cpus, gpus, memory = size.cpus or 0, size.gpu_count, size.memory_bytes or 0
    if isinstance(event, ClusterSize):
        return Event(span, None, (size.nodes or 0, cpus, gpus, memory))
    if not gpus and (node := today.get(event.node.name)):  # its event need not have its GPUs
        gpus = sum(count for _, count in node.gpus)
    return Event(span, event.node, (1, cpus, gpus, memory))
