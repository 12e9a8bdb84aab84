"""The time that the cluster's nodes had, and how much of it jobs could not use."""

from collections import Counter
from collections.abc import Sequence

from exporter.core.collector import PUBLIC, Collector
from exporter.core.inputs import SERVING
from exporter.core.metrics import Labels, Metric, Samples, Table
from exporter.core.scrape import Input, Scrape
from exporter.core.source import Source
from exporter.slurm.cluster_model import Node
from exporter.slurm.history.inputs import Count, Counted
from exporter.slurm.history.tally import Limits, Tally
from exporter.slurm.inputs import NODE_RECORDS, NODES

_cluster = Table("node")
CAPACITY = (
    _cluster.counter(
        "slurm_capacity_node_seconds_total",
        "Node time of the cluster: each node adds one each second, whatever its state (NodeName).",
    ),
    _cluster.counter(
        "slurm_capacity_cpu_seconds_total",
        "CPU time of all nodes, whatever their state. Divide slurm_allocated_cpu_seconds_total by "
        "it to get utilization (CPUEfctv).",
    ),
    _cluster.counter(
        "slurm_capacity_gpu_seconds_total",
        "GPU time of all nodes, whatever their state. Divide slurm_allocated_gpu_seconds_total by "
        "it to get utilization (Gres).",
    ),
)
_state = Table("node", "state")
UNAVAILABLE = (
    _state.counter(
        "slurm_unavailable_node_seconds_total",
        "Time that nodes were down, drained or reserved, added up over the nodes (State).",
    ),
    _state.counter(
        "slurm_unavailable_cpu_seconds_total",
        "CPU time that no job held, on nodes that were down, drained or reserved (CPUEfctv, "
        "CPUAlloc).",
    ),
    _state.counter(
        "slurm_unavailable_gpu_seconds_total",
        "GPU time that no job held, on nodes that were down, drained or reserved (Gres, GresUsed).",
    ),
)

STATES = ("down", "drained", "reserved")
SHORT_GAP = 600  # between two readings so close, a change is taken to have come halfway


class NodeTime(Tally):
    name = "node_time"

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        self._earlier: dict[str, Node] = {}  # the nodes that were unavailable at the last reading

    @staticmethod
    def fold(labels: Labels) -> Labels:
        return labels

    def nodes_passed(self, nodes: Sequence[Node], since: int, until: int) -> None:
        passed, earlier, self._earlier = until - since, self._earlier, {}
        half = passed / 2 if passed <= SHORT_GAP else 0
        sums: Counter[tuple[Metric, Labels]] = Counter(
            {(metric, (state,)): 0 for metric in UNAVAILABLE for state in STATES}
        )
        present = [node for node in nodes if node.state != "future"]
        sizes = (len(present), sum(n.cpus or 0 for n in present), sum(map(_gpus, present)))
        sums.update({(metric, ()): n * passed for metric, n in zip(CAPACITY, sizes, strict=True)})

        def book(node: Node, seconds: float) -> None:
            for metric, idle in zip(UNAVAILABLE, _idle(node), strict=True):
                sums[metric, (_state_of(node),)] += round(idle * seconds)

        for node in present:
            old, state = earlier.get(node.name), _state_of(node)
            seconds = half
            if old and _state_of(old) == state:
                seconds, old = passed, None
            elif node.reason_time and state in ("down", "drained"):
                seconds = max(0, min(passed, until - node.reason_time))
            if state:
                self._earlier[node.name] = node
                book(node, seconds)
            if old:
                book(old, passed - seconds if state else half)
        self.sums.add((), "", sums.items())


def _state_of(node: Node) -> str:
    """Empty for a node that any job can use. A reservation is no part of a node's status."""
    return node.status.unavailable_state or ("reserved" if "reserved" in node.flags else "")


def _gpus(node: Node) -> int:
    return sum(count for _, count in node.gpus)


def _idle(node: Node) -> tuple[int, int, int]:
    held_gpus = sum(count for _, count in node.allocated_gpus or ())
    return 1, max(0, (node.cpus or 0) - (node.allocated_cpus or 0)), max(0, _gpus(node) - held_gpus)


class _NodesWithTime(Input[tuple[float, list[Node]]]):
    """Time passes although two readings are equal."""

    async def resolve(self, scrape: Scrape) -> tuple[float, list[Node]] | None:
        nodes, source = await scrape.get(NODES), scrape.wiring.providers[NODE_RECORDS]
        assert isinstance(source, Source)
        return (source.last_success_time, nodes) if nodes and source.last_success_time else None


def build(count: Count) -> Samples:
    assert isinstance(count.occasion, tuple)
    time, nodes = count.occasion
    count.ledger.see_nodes(nodes, time)
    return count.build()


COLLECTOR = Collector(
    "node", inputs=[Counted(NodeTime, _NodesWithTime(SERVING, NODES))], privacy=PUBLIC, build=build
)
