"""The output of a live `scontrol show node`, in which each node must come once."""

from exporter.core.source import Reading
from exporter.slurm.cluster_model import Node
from exporter.slurm.parse import nodes, records


def parse(text: str) -> Reading[list[Node]]:
    """A name that comes twice was imitated by a node's comment, so neither record is trusted."""
    reading = nodes.parse(text)
    by_name: dict[str, Node | None] = {}
    for node in reading.value:
        by_name[node.name] = None if node.name in by_name else node
    distinct = list(filter(None, by_name.values()))
    repeated = len(reading.value) - len(distinct)
    faults = records.left_out(repeated, "a node's comment imitates that node's record")
    return Reading(distinct, reading.skipped + repeated, faults=reading.faults + faults)
