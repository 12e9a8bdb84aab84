"""Alerts for a Slurm cluster's operators. None has a `user`."""

from exporter.rules import promql
from exporter.rules.model import IN_CLUSTER, PERCENT, WHOLE, Alert, Severity
from exporter.rules.promql import duration, each_node, nested, once, total, with_node_reason
from exporter.rules.thresholds import Thresholds


def alerts(limits: Thresholds) -> list[Alert]:
    return [*_queue(limits), *_nodes(limits), *_controller(limits)]


def _queue(limits: Thresholds) -> list[Alert]:
    window = duration(limits.surge_window)
    failed = f"increase(slurm_jobs_ended_total{{{promql.FAILED}}}[{window}])"
    ended = f"increase(slurm_jobs_ended_total[{window}])"
    in_partition = "sum by (cluster, instance, partition)"
    # One user's broken array is theirs to hear of. A site without accounts cannot tell them apart.
    surge = f"""
        {in_partition} ({failed}) >= {limits.surge_failures}
        > {limits.surge_share} * {in_partition} ({ended})
        and on (cluster, instance, partition) (
          count by (cluster, instance, partition) (
            sum by (cluster, instance, partition, account) ({failed}) > 0
          ) >= {limits.surge_accounts}
          or slurm_jobs_ended_total{{account=""}}
          unless on (cluster, instance) slurm_jobs_ended_total{{account!=""}}
        )
    """
    of_account = 'slurm_limit_used{account!="", user=""} / (slurm_limit_maximum > 0)'
    return [
        Alert(
            "SlurmFailureSurge",
            "warning",
            "Most jobs of a partition fail.",
            f"{WHOLE} jobs failed in partition {{{{ $labels.partition }}}}{IN_CLUSTER} "
            f"in {window}.",
            once(surge, "partition"),
            "jobs",
        ),
        Alert(
            "SlurmLongWait",
            "info",
            "A job has waited long to start.",
            "A job has been eligible for {{ $value | humanizeDuration }} in partition "
            f"{{{{ $labels.partition }}}}{IN_CLUSTER}.",
            f"{once('slurm_partition_longest_wait_seconds', 'partition')} > {limits.long_wait}",
            "jobs",
            limits.long_wait_for,
        ),
        Alert(
            "SlurmAccountAtLimit",
            "info",
            "An account is at one of its limits.",
            f"Account {{{{ $labels.account }}}}{IN_CLUSTER} is at {PERCENT} of its limit "
            "{{ $labels.limit }} on {{ $labels.resource }}"
            "{{ with $labels.qos }} in QOS {{ . }}{{ end }}.",
            f"{once(of_account, 'qos account partition limit resource')} >= {limits.limit_share}",
            "limits",
            limits.limit_for,
        ),
    ]


def _nodes(limits: Thresholds) -> list[Alert]:
    def node(name: str, severity: Severity, status: str, nodes: str) -> Alert:
        description = (
            f"Node {{{{ $labels.node }}}}{IN_CLUSTER} is {status}"
            '{{ with $labels.reason }}: {{ . | printf "%q" }}{{ end }}.'
        )
        expression, summary = (
            once(with_node_reason(each_node(nodes)), "node reason"),
            f"A node is {status}.",
        )
        return Alert(name, severity, summary, description, expression, "nodes", limits.node_for)

    lost = total(each_node(f"{nested(promql.DOWN_NODES)}\nor {nested(promql.DRAINED_NODES)}"))
    installed = total('slurm_node_state{state!="future"}')
    return [
        node("SlurmNodeDown", "warning", "down", promql.DOWN_NODES),
        node("SlurmNodeDrained", "info", "drained", promql.DRAINED_NODES),
        Alert(
            "SlurmManyNodesLost",
            "critical",
            "A large part of the nodes is down or drained.",
            f"{WHOLE} nodes{IN_CLUSTER} are down or drained.",
            f"{lost} >= {limits.lost_nodes}\n>= {limits.lost_node_share} * {installed}",
            "nodes",
            limits.node_for,
        ),
    ]


def _controller(limits: Thresholds) -> list[Alert]:
    def above(name: str, summary: str, description: str, figure: str, limit: float) -> Alert:
        text, expression = f"slurmctld{IN_CLUSTER} {description}", f"{once(figure)} > {limit}"
        return Alert(name, "warning", summary, text, expression, "scheduler", limits.controller_for)

    # If one replica is answered sooner, the delay is on the other's host.
    answer = f"min by (cluster) {nested(promql.ANSWER_SECONDS)}"
    overloaded = f"""
        {answer} > {limits.controller_answer}
        or {answer}
        and {once("avg_over_time(slurm_controller_threads[5m])")} > {limits.controller_threads}
    """
    return [
        above(
            "SlurmSchedulerSlow",
            "The main scheduler's cycles are long.",
            "takes {{ $value | humanizeDuration }} for a scheduling cycle, and answers nobody "
            "meanwhile.",
            'avg_over_time(slurm_controller_last_cycle_seconds{scheduler="main"}[5m])',
            limits.scheduler_cycle,
        ),
        Alert(
            "SlurmControllerOverloaded",
            "warning",
            "Requests pile up at slurmctld.",
            f"slurmctld{IN_CLUSTER} takes {{{{ $value | humanizeDuration }}}} to answer a request.",
            overloaded,
            "scheduler",
            limits.controller_for,
        ),
        above(
            "SlurmAccountingBacklog",
            "Accounting records are not reaching slurmdbd.",
            f"holds {WHOLE} messages for slurmdbd.",
            "slurm_controller_accounting_queue_messages",
            limits.accounting_backlog,
        ),
    ]
