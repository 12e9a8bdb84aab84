"""Alerts about nodes, and about the capacity that partitions and GPU types have lost.

They start from series that PrivateData leaves out, never from its sums under `node=""`.
"""

from dataclasses import replace

from exporter.core.causes import Kind
from exporter.core.thresholds import Thresholds
from exporter.rules import model, promql
from exporter.rules.model import IN_CLUSTER, PERCENT, WHOLE, Alert, Record
from exporter.rules.promql import SAME_NODE, first_of, nested, once, total, with_node_reason
from exporter.slurm.causes import nodes as causes
from exporter.slurm.cluster import FAULT_FLAGS

_OUT = "slurm_node:out_of_service:info"
_HOME = "slurm_node:smallest_partition:info"
_RECORDED_AS = {
    causes.PLANNED: "planned",
    causes.FAULT: "fault",
    causes.DRAINED: "drained",
    causes.DOWN: "down",
}


def _out_for(*kinds: causes.OutageKind) -> str:
    return f'{_OUT}{{status=~"{"|".join(_RECORDED_AS[each] for each in kinds)}"}}'


_LOST = _out_for(*(each for each in causes.OUTAGES if each.is_lost_capacity))
_NODE = f"Node {{{{ $labels.node }}}}{IN_CLUSTER}"
_PARTITION = f"Partition {{{{ $labels.partition }}}}{IN_CLUSTER}"
_REASON = '{{ with $labels.reason }}: {{ . | printf "%q" }}{{ end }}.'
_MEMBERS = f"""
    slurm_node_partition_info unless {SAME_NODE} {promql.in_state("future")}
"""


def _reason_has(words: str) -> str:
    """The rules match the words themselves, so that a site's tuning of the rules is enough."""
    return f'slurm_node_reason_info{{reason=~"{causes.reason_pattern(words)}"}}'


def records(limits: Thresholds) -> list[Record]:
    fault = f"({_reason_has(limits.fault_reasons)} or {promql.flagged('|'.join(FAULT_FLAGS))})"
    planned = f"({_reason_has(limits.planned_reasons)} unless {SAME_NODE} {fault})"
    drained, down = promql.DRAINED_NODES, promql.DOWN_NODES
    statuses = first_of(
        "cluster instance node",
        "status",
        (_RECORDED_AS[causes.PLANNED], f"({drained} or {down})\nand {SAME_NODE} {planned}"),
        (_RECORDED_AS[causes.FAULT], f"{drained}\nand {SAME_NODE} {fault}"),
        (_RECORDED_AS[causes.DRAINED], drained),
        (_RECORDED_AS[causes.DOWN], down),
    )
    out = once(with_node_reason(statuses), "node status reason")
    sizes = """
        slurm_node_partition_info * on (cluster, instance, partition) group_left ()
        count by (cluster, instance, partition) (slurm_node_partition_info)
    """
    smallest = f"""
        {sizes}
        == {SAME_NODE} group_left () min by (cluster, instance, node) {nested(sizes)}
    """
    return [
        Record(_OUT, f"topk by (cluster, node) (1, {out})", "node status reason"),
        Record(_HOME, f"group by (cluster, node, partition) {nested(smallest)}", "node partition"),
    ]


def _in_partition(nodes: str, labels: str = "") -> str:
    """Adds the node's smallest partition: one of all nodes would raise each alert twice."""
    return f"""
        {_HOME} * on (cluster, node) group_left ({labels}) {nested(nodes)}
        or on (cluster, node) {nodes}
    """


def alerts(limits: Thresholds) -> list[Alert]:
    of_partitions = (*_each_node(limits), *_capacity(limits))
    return [_many_lost(limits), *(replace(each, has_partition=True) for each in of_partitions)]


def _each_node(limits: Thresholds) -> list[Alert]:
    def node(kind: causes.OutageKind, *others: causes.OutageKind) -> Alert:
        nodes = _in_partition(once(_out_for(kind, *others), "node reason"), "reason")
        text = kind.meaning.replace("A node", _NODE).removesuffix(".") + _REASON
        name, lasting = causes.ALERTS[kind.code], limits.node_for
        return Alert(
            name, kind.severity, kind.meaning, text, nodes, "nodes", lasting, view=model.NODE
        )

    failing = f"{once('slurm_node_failing_users', 'node')} >= {limits.failing_users}"
    return [
        node(causes.DOWN),
        node(causes.FAULT),
        node(causes.DRAINED, causes.PLANNED),
        Alert(
            causes.ALERTS[causes.FAILS_JOBS.code],
            causes.FAILS_JOBS.severity,
            "Several users' jobs fail quickly on one node.",
            f"Jobs of {WHOLE} users failed quickly on node {{{{ $labels.node }}}}{IN_CLUSTER}, "
            "although their jobs succeed elsewhere. No job has succeeded there since.",
            _in_partition(failing),
            "jobs",
            limits.failing_users_for,
            view=model.NODE,
        ),
    ]


def _many_lost(limits: Thresholds) -> Alert:
    kind, installed = causes.MANY_NODES_LOST, total('slurm_node_state{state!="future"}')
    return Alert(
        causes.ALERTS[kind.code],
        kind.severity,
        kind.meaning,
        f"{WHOLE} nodes{IN_CLUSTER} are down or drained.",
        f"count by (cluster) ({_LOST}) >= {limits.lost_nodes}\n"
        f">= {limits.lost_node_share} * {installed}",
        "nodes",
        limits.node_for,
    )


def _capacity(limits: Thresholds) -> list[Alert]:
    def alert(kind: Kind, text: str, expression: str) -> Alert:
        name = causes.ALERTS[kind.code]
        return Alert(name, kind.severity, kind.meaning, text, expression, "nodes", limits.node_for)

    def lost_share(amounts: str, labels: str) -> str:
        lost = total(f"{nested(amounts)} and on (cluster, node) {_LOST}", labels)
        return f"{lost}\n/ {total(amounts, labels)} >= {limits.lost_capacity_share}"

    lost_gpus = f"(slurm_node_capacity_gpus and on (cluster, node) {_LOST})"
    partitions_of_lost_gpus = f"""
        group by (cluster, gpu_type, partition) (
          slurm_partition_capacity_gpus > 0
          and on (cluster, partition) ({_HOME} and on (cluster, node) {lost_gpus})
        )
    """
    wholly_planned = f"""
        slurm_node_partition_info unless on (cluster, partition) (
          {_MEMBERS}
          unless {SAME_NODE} {promql.PLANNED_NODES}
          unless on (cluster, node) {_out_for(causes.PLANNED)}
        )
    """
    states = (state for state, kind in causes.CLOSED_PARTITIONS.items() if kind.severity != "info")
    closed = once(f'slurm_partition_state{{state=~"{"|".join(states)}"}}', "partition state")
    return [
        alert(
            replace(causes.CLOSED_PARTITIONS["down"], meaning="A partition starts no jobs."),
            f"{_PARTITION} is {{{{ $labels.state }}}}, so it starts no jobs.",
            f"{closed}\nunless on (cluster, partition) {nested(wholly_planned)}",
        ),
        alert(
            causes.PARTITION_CAPACITY_LOST,
            f"{_PARTITION} has {PERCENT} of its nodes down or drained.",
            lost_share(_MEMBERS, "partition"),
        ),
        alert(
            causes.GPU_CAPACITY_LOST,
            f"{PERCENT} of the {{{{ with $labels.gpu_type }}}}{{{{ . }}}} {{{{ end }}}}GPUs"
            f"{IN_CLUSTER} are on nodes that are down or drained.",
            f"""
            {partitions_of_lost_gpus}
            * on (cluster, gpu_type) group_left ()
            {nested(lost_share("slurm_node_capacity_gpus", "gpu_type"))}
            """,
        ),
    ]
