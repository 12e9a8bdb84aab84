"""Recording rules that keep one sample in 30 minutes of the counters that reports add up.

A month of scrapes is 86,400 samples a series, and all must be read to find the restarts. An
interval's highest value is the last before a restart, so `increase()` still counts all of it.
"""

from exporter.rules.model import Record
from exporter.rules.promql import duration

INTERVAL = 1800
COUNTERS = (
    "slurm_allocated_cpu_seconds_total",
    "slurm_allocated_gpu_seconds_total",
    "slurm_allocated_billing_seconds_total",
    "slurm_accounted_cpu_used_seconds_total",
    "slurm_accounted_cpu_allocated_seconds_total",
    "slurm_accounted_memory_peak_byte_seconds_total",
    "slurm_accounted_memory_allocated_byte_seconds_total",
    "slurm_accounted_gpu_peak_seconds_total",
    "slurm_accounted_gpu_allocated_seconds_total",
    "slurm_accounted_runtime_seconds_total",
    "slurm_accounted_time_limit_seconds_total",
    "slurm_accounted_energy_joules_total",
    "slurm_capacity_cpu_seconds_total",
    "slurm_capacity_gpu_seconds_total",
    "slurm_unavailable_cpu_seconds_total",
    "slurm_queue_wait_seconds_bucket",
    "slurm_queue_wait_seconds_sum",
    "slurm_queue_wait_seconds_count",
)


def thinned(counter: str) -> str:
    return counter.replace("slurm_", "slurm_report:", 1)


RECORDS = [
    Record(thinned(counter), f"max_over_time({counter}[{duration(INTERVAL)}])")
    for counter in COUNTERS
]
