"""Optional recording rules that yield the metric names of vpenso/prometheus-slurm-exporter.

Its figures are those of sinfo, squeue and sdiag, in their units: MiB and microseconds.
"""

from collections.abc import Iterator

from exporter.rules.model import Record
from exporter.rules.promql import (
    NO_JOBS,
    NO_NODES,
    SAME_NODE,
    flagged,
    in_state,
    node_status,
    once,
    total,
)

_STATUS = "slurm_node:sinfo_status:info"
# Replicas may disagree for a moment, and so may the series from before and after a restart.
_ONE_STATUS = f"topk by (cluster, node) (1, {_STATUS})"

_UNLESS_WITHHELD = "unless on (cluster) hpc_exporter_names_withheld == 1"

_BUSY = in_state("allocated|mixed")
_AT_WORK = f"({_BUSY} or {flagged('completing')})"


def _both(one: str, other: str) -> str:
    return f"{one} and {SAME_NODE} {other}"


def _but(one: str, other: str) -> str:
    return f"{one} unless {SAME_NODE} {other}"


# The one word that sinfo makes of a state and its flags, in its order of precedence.
_SINFO_STATUS = node_status(
    (
        "maint",
        _but(flagged("maintenance"), f"({in_state('down')} or {_BUSY} or {flagged('drain')})"),
    ),
    ("reboot", _but(flagged("reboot_requested|reboot_issued"), _BUSY)),
    ("inval", flagged("invalid_reg")),
    ("draining", _both(flagged("drain"), _AT_WORK)),
    ("drained", flagged("drain")),
    ("failing", _both(flagged("fail"), f"({in_state('allocated')} or {flagged('completing')})")),
    ("fail", flagged("fail")),
    ("completing", _but(flagged("completing"), in_state("down|allocated"))),
    ("reserved", _both(flagged("reserved"), in_state("idle"))),
    ("planned", _both(flagged("planned"), in_state("idle"))),
)
_NODE_COUNTS = {
    "alloc": "allocated",
    "comp": "completing",
    "down": "down",
    "drain": "drain.*",
    "err": "error",
    "fail": "fail.*",
    "idle": "idle",
    "maint": "maint",
    "mix": "mixed",
    "resv": "reserved",
}


def _nodes() -> Iterator[Record]:
    yield Record(_STATUS, once(_SINFO_STATUS, "node status"))
    for name, status in _NODE_COUNTS.items():
        nodes = f'sum by (cluster) ({_ONE_STATUS} and {_STATUS}{{status=~"{status}"}})'
        yield Record(f"slurm_nodes_{name}", f"{nodes} or {NO_NODES}")
    for name, metric in (("alloc", "allocated"), ("total", "capacity")):
        mebibytes = f"{once(f'slurm_node_{metric}_memory_bytes', 'node')} / 2^20"
        yield Record(f"slurm_node_mem_{name}", _with_status(mebibytes))


def _with_status(by_node: str) -> str:
    return f"{by_node} * on (cluster, node) group_left (status) {_ONE_STATUS}"


def _cpus() -> Iterator[Record]:
    """sinfo's "other" CPUs are the unallocated ones of nodes that are drained or down."""
    # Under PrivateData, node="" has the cluster's sums, and no state says which CPUs are closed.
    free = '(slurm_node_capacity_cpus{node!=""} - slurm_node_allocated_cpus)'
    closed = f"({in_state('down')} or {flagged('drain')})"
    for kind, long_kind, by_node in (
        ("alloc", "allocated", "slurm_node_allocated_cpus"),
        ("idle", "idle", f"{_but(free, closed)} or 0 * {free}"),
        ("other", "other", f"{_both(free, closed)} or 0 * {free}"),
        ("total", "total", "slurm_node_capacity_cpus"),
    ):
        in_partition = f"slurm_node_partition_info * {SAME_NODE} group_left () ({by_node})"
        yield Record(f"slurm_node_cpu_{kind}", _with_status(once(by_node, "node")))
        yield Record(f"slurm_cpus_{kind}", total(by_node))
        yield Record(f"slurm_partition_cpus_{long_kind}", total(in_partition, "partition"))


def _gpus() -> Iterator[Record]:
    held, installed = total("slurm_node_allocated_gpus"), total("slurm_node_capacity_gpus")
    yield Record("slurm_gpus_alloc", held)
    yield Record("slurm_gpus_idle", f"{installed} - {held}")
    yield Record("slurm_gpus_total", installed)
    yield Record("slurm_gpus_utilization", f"{held} / {installed}")


def _jobs() -> Iterator[Record]:
    def queued(state: str, label: str = "", metric: str = "jobs") -> str:
        """A sum that PrivateData leaves under an empty label is nobody's."""
        named = f', {label}!=""' if label else ""
        return total(f'slurm_queue_{metric}{{state="{state}"{named}}}', label)

    for state in ("pending", "running", "suspended", "completing", "configuring"):
        yield Record(f"slurm_queue_{state}", f"{queued(state)} or {NO_JOBS}")
    for state in ("cancelled", "completed", "failed", "timeout", "preempted", "node_fail"):
        listed = total(f'slurm_job_state{{state="{state}"}}')
        yield Record(f"slurm_queue_{state}", f"{listed} or {NO_JOBS} {_UNLESS_WITHHELD}")
    dependent = total('slurm_partition_waiting_jobs{reason="Dependency"}')
    yield Record("slurm_queue_pending_dependency", f"{dependent} or {NO_JOBS}")
    yield Record("slurm_partition_jobs_pending", queued("pending", "partition"))
    for owner in ("account", "user"):
        for state in ("pending", "running", "suspended"):
            yield Record(f"slurm_{owner}_jobs_{state}", queued(state, owner))
        yield Record(f"slurm_{owner}_cpus_running", queued("running", owner, "cpus"))
    top_level = 'slurm_share_account_info{parent="root"}'
    factors = f'slurm_share_factor{{user=""}} and on (cluster, instance, account) {top_level}'
    yield Record("slurm_account_fairshare", once(factors, "account"))


def _scheduler() -> Iterator[Record]:
    main, backfill = '{scheduler="main"}', '{scheduler="backfill"}'
    minutes = "((time() - slurm_controller_statistics_reset_time_seconds) / 60 >= 1)"
    for name, figure in {
        "threads": "threads",
        "queue_size": "agent_queue_messages",
        "dbd_queue_size": "accounting_queue_messages",
        "last_cycle": f"last_cycle_seconds{main} * 1e6",
        "mean_cycle": f"mean_cycle_seconds{main} * 1e6",
        "cycle_per_minute": f"cycles_total{main} / on (cluster, instance) {minutes}",
        "backfill_last_cycle": f"last_cycle_seconds{backfill} * 1e6",
        "backfill_mean_cycle": f"mean_cycle_seconds{backfill} * 1e6",
        "backfill_depth_mean": f"mean_depth_jobs{backfill}",
        "backfilled_jobs_since_start_total": "backfilled_jobs_total",
        "backfilled_heterogeneous_total": "backfilled_components_total",
    }.items():
        yield Record(f"slurm_scheduler_{name}", once(f"slurm_controller_{figure}"))


RECORDS = [*_nodes(), *_cpus(), *_gpus(), *_jobs(), *_scheduler()]
