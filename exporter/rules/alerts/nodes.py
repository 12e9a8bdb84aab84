"""Alerts about nodes, and about the capacity that partitions and GPU types have lost.

They start from series that PrivateData leaves out, never from its sums under `node=""`.
"""

from exporter.rules import links, promql
from exporter.rules.model import IN_CLUSTER, PERCENT, WHOLE, Alert, Record, Severity
from exporter.rules.promql import SAME_NODE, first_of, nested, once, total, with_node_reason
from exporter.rules.thresholds import Thresholds

_OUT = "slurm_node:out_of_service:info"
_HOME = "slurm_node:smallest_partition:info"
_LOST = f'{_OUT}{{status!="planned"}}'
_NODE = f"Node {{{{ $labels.node }}}}{IN_CLUSTER}"
_PARTITION = f"Partition {{{{ $labels.partition }}}}{IN_CLUSTER}"
_REASON = '{{ with $labels.reason }}: {{ . | printf "%q" }}{{ end }}.'
_MEMBERS = f"""
    slurm_node_partition_info unless {SAME_NODE} {promql.in_state("future")}
"""


def _reason_has(words: str) -> str:
    """A word must start where one of the reason's does: "planned" is not in "unplanned"."""
    return f'slurm_node_reason_info{{reason=~"(?i)(.*[^a-z])?({words}).*"}}'


def records(limits: Thresholds) -> list[Record]:
    fault = f"({_reason_has(limits.fault_reasons)} or {promql.flagged('fail|invalid_reg')})"
    planned = f"({_reason_has(limits.planned_reasons)} unless {SAME_NODE} {fault})"
    drained, down = nested(promql.DRAINED_NODES), nested(promql.DOWN_NODES)
    statuses = first_of(
        "cluster instance node",
        "status",
        ("planned", f"({drained} or {down})\nand {SAME_NODE} {planned}"),
        ("fault", f"{drained}\nand {SAME_NODE} {fault}"),
        ("drained", drained),
        ("down", down),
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
    return [*_each_node(limits), *_capacity(limits)]


def _each_node(limits: Thresholds) -> list[Alert]:
    def node(name: str, severity: Severity, state: str, statuses: str) -> Alert:
        nodes = _in_partition(once(f'{_OUT}{{status=~"{statuses}"}}', "node reason"), "reason")
        summary, text = f"A node is {state}.", f"{_NODE} is {state}{_REASON}"
        return Alert(name, severity, summary, text, nodes, "nodes", limits.node_for)

    failing = f"{once('slurm_node_failing_users', 'node')} >= {limits.failing_users}"
    return [
        node("SlurmNodeDown", "warning", "down", "down"),
        node("SlurmNodeDrained", "warning", "drained for a fault", "fault"),
        node("SlurmNodeDrained", "info", "out of service", "drained|planned"),
        Alert(
            "SlurmNodeFailsJobs",
            "warning",
            "Several users' jobs fail quickly on one node.",
            f"Jobs of {WHOLE} users failed quickly on node {{{{ $labels.node }}}}{IN_CLUSTER}, "
            "and do not fail like that elsewhere.",
            _in_partition(failing),
            "jobs",
            limits.failing_users_for,
            view=links.USUAL_VIEWS["nodes"],
        ),
    ]


def _capacity(limits: Thresholds) -> list[Alert]:
    def alert(name: str, severity: Severity, summary: str, text: str, expression: str) -> Alert:
        return Alert(name, severity, summary, text, expression, "nodes", limits.node_for)

    def lost_share(amounts: str, labels: str) -> str:
        lost = total(f"{nested(amounts)} and on (cluster, node) {_LOST}", labels)
        return f"{lost}\n/ {total(amounts, labels)} >= {limits.lost_capacity_share}"

    lost_nodes = f"count by (cluster) ({_LOST})"
    installed = total('slurm_node_state{state!="future"}')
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
          unless on (cluster, node) {_OUT}{{status="planned"}}
        )
    """
    closed = once('slurm_partition_state{state=~"down|inactive"}', "partition state")
    return [
        alert(
            "SlurmManyNodesLost",
            "critical",
            "A large part of the nodes is down or drained.",
            f"{WHOLE} nodes{IN_CLUSTER} are down or drained.",
            f"{lost_nodes} >= {limits.lost_nodes}\n>= {limits.lost_node_share} * {installed}",
        ),
        alert(
            "SlurmPartitionDown",
            "warning",
            "A partition starts no jobs.",
            f"{_PARTITION} is {{{{ $labels.state }}}}, so it starts no jobs.",
            f"{closed}\nunless on (cluster, partition) {nested(wholly_planned)}",
        ),
        alert(
            "SlurmPartitionCapacityLost",
            "warning",
            "Much of a partition is down or drained.",
            f"{_PARTITION} has {PERCENT} of its nodes down or drained.",
            lost_share(_MEMBERS, "partition"),
        ),
        alert(
            "SlurmGpuCapacityLost",
            "warning",
            "Many GPUs of one type are on nodes that are down or drained.",
            f"{PERCENT} of the {{{{ with $labels.gpu_type }}}}{{{{ . }}}} {{{{ end }}}}GPUs"
            f"{IN_CLUSTER} are on nodes that are down or drained.",
            f"""
            {partitions_of_lost_gpus}
            * on (cluster, gpu_type) group_left ()
            {nested(lost_share("slurm_node_capacity_gpus", "gpu_type"))}
            """,
        ),
    ]
