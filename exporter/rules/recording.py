"""Recording rules: efficiency, and NVIDIA's DCGM series by job. Replicas are removed."""

from exporter.rules import promql
from exporter.rules.model import Record
from exporter.rules.promql import of_running_job, once, total

_JOB = "job_id user account partition"
_GPU = "job_id node gpu_index"
_DCGM_BLANK = 1e12  # DCGM reports "no value" as a number near 2^63, or 2^47 for a float


def _by_job(field: str) -> str:
    """DCGM's targets need a `cluster` label only where two clusters share node names."""
    return once(
        f"""
        slurm_job_gpu_info * on (cluster, node, gpu_index) group_left () {field}
        or slurm_job_gpu_info * on (node, gpu_index) group_left () {field}{{cluster=""}}
        """,
        _GPU,
    )


def _by_node(metric: str) -> str:
    """A node with MIG is left out: Slurm numbers its slices, and DCGM its boards."""
    # dcgm-exporter has spelt the label both ways.
    return once(
        f"""
        label_replace(label_replace(label_replace(
        {metric} < {_DCGM_BLANK:g} unless on (instance) DCGM_FI_DEV_FB_USED{{GPU_I_ID!=""}},
        "node", "$1", "Hostname", "([^.]+).*"),
        "node", "$1", "hostname", "([^.]+).*"),
        "gpu_index", "$1", "gpu", "(.+)")
        """,
        "node gpu_index",
    )


def _dcgm(name: str, metric: str, scale: str = "") -> list[Record]:
    return [
        Record(f"node_gpu:dcgm_{name}", _by_node(metric) + scale),
        Record(f"slurm_job_gpu:dcgm_{name}", _by_job(f"node_gpu:dcgm_{name}"), _GPU),
    ]


def _account_efficiency(resource: str, used: str, held: str) -> list[Record]:
    """In two steps, so that no rule reads a day of every user's samples."""
    rates = {each: f"slurm_account:accounted_{each}_seconds:rate5m" for each in (used, held)}
    of_day = f"sum_over_time({rates[used]}[1d]) / (sum_over_time({rates[held]}[1d]) > 0)"
    return [
        *(
            Record(
                name, total(f"rate(slurm_accounted_{each}_seconds_total[5m])", "account"), "account"
            )
            for each, name in rates.items()
        ),
        Record(f"slurm_account:{resource}_efficiency:ratio_1d", of_day, "account"),
    ]


_BUSIEST_OF_TYPE = f"""
    (slurm_job_gpus > bool 0) * {promql.SAME_JOB} group_left () slurm_job_gpu_utilization_ratio
"""
# Where the driver cannot measure a type of GPU, Slurm reports 0 for every job on it.
_GPU_UTILIZATION = f"""
    (
      avg by (cluster, job_id) (slurm_job_gpu:dcgm_utilization:ratio)
      and count by (cluster, job_id) (slurm_job_gpu:dcgm_utilization:ratio)
      == {total("slurm_job_gpus", "job_id")}
    )
    or (
      {once("slurm_job_gpu_utilization_ratio", "job_id")}
      unless on (cluster, job_id) (
        slurm_job_gpus
        unless on (cluster, gpu_type) max_over_time(slurm_gpu_type:utilization:max[1d]) > 0
      )
    )
"""

ANCESTORS = "slurm_account:ancestor:info"
_TREE_DEPTH = 8


def _ancestors() -> str:
    """Each account with itself and with each account above it. PromQL has no recursion."""
    links = once("slurm_share_account_info", "account parent")
    accounts = once("slurm_share_account_info", "account")
    itself = f'label_replace({accounts}, "ancestor", "$1", "account", "(.+)")'
    # An account that was just moved has two parents for a few minutes.
    parents = f"""topk by (cluster, ancestor) (1,
        label_replace({links}, "ancestor", "$1", "account", "(.+)")
    )"""
    pairs = itself
    for _ in range(_TREE_DEPTH):
        above = f"{promql.nested(pairs)}\n* on (cluster, ancestor) group_left (parent) {parents}"
        renamed = f'label_replace({promql.nested(above)}, "ancestor", "$1", "parent", "(.+)")'
        pairs = f"{itself}\nor {once(renamed, 'account ancestor')}"
    return pairs


RECORDS = [
    Record(ANCESTORS, _ancestors(), "account ancestor"),
    Record("slurm_job:cpu_efficiency:ratio", once(of_running_job(promql.CPU_EFFICIENCY), _JOB)),
    Record(
        "slurm_job:memory_efficiency:ratio", once(of_running_job(promql.MEMORY_EFFICIENCY), _JOB)
    ),
    *_account_efficiency("cpu", "cpu_used", "cpu_allocated"),
    *_account_efficiency("memory", "memory_peak_byte", "memory_allocated_byte"),
    *_dcgm("utilization:ratio", "DCGM_FI_DEV_GPU_UTIL", " / 100"),
    *_dcgm("memory_used:bytes", "DCGM_FI_DEV_FB_USED", " * 2^20"),
    *_dcgm("power:watts", "DCGM_FI_DEV_POWER_USAGE"),
    Record("slurm_gpu_type:utilization:max", once(_BUSIEST_OF_TYPE, "gpu_type"), "gpu_type"),
    Record(
        "slurm_job:gpu_utilization:ratio",
        once(
            f"""
            slurm_job_state{{state="running"}}
            * on (cluster, job_id) group_left () {promql.nested(_GPU_UTILIZATION)}
            """,
            _JOB,
        ),
        _JOB,
    ),
]
