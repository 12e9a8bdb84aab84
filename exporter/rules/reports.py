"""Recording rules for reports: what each counter gained in each half hour, once for each cluster.

A month of scrapes is 86,400 samples a series, which is too much to read at each load. The gains
are exact, so a report only adds them up. `increase()` would not do: it extrapolates, and it
misses what happens between two windows.
"""

from exporter.rules.model import Record
from exporter.rules.promql import SAME_TARGET, duration, just_under, nested

INTERVAL = 1800
# The rules of 0.2.0 recorded these too, in a form that reports still read.
COUNTERS_OF_0_2 = (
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
# `backfill` leaves out the times for which this counter has gains.
COUNTED = "slurm_counted_seconds_total"
COUNTERS = (
    *COUNTERS_OF_0_2,
    "slurm_allocated_memory_byte_seconds_total",
    "slurm_capacity_memory_byte_seconds_total",
    "slurm_stranded_gpu_seconds_total",
    "slurm_queue_gpu_wait_seconds_bucket",
    "slurm_queue_gpu_wait_seconds_sum",
    "slurm_queue_gpu_wait_seconds_count",
    COUNTED,
)
# 1 for each cluster and half hour that has been recorded.
RECORDED = "slurm_report:recorded"
_LONGEST_GAP = 3 * 86400  # between two scrapes, over which a counter's gain is still found
LONGEST_GAP = duration(_LONGEST_GAP)

_HALF_HOUR = duration(INTERVAL)
_STEP = 60
# A sample has the time at which its scrape began, and is stored when that ends.
_DELAY = 60
_CATCH_UP = 7200


def gained(counter: str) -> str:
    """The name of the series that holds the counter's gains."""
    return f"{counter.replace('slurm_', 'slurm_report:', 1).removesuffix('_total')}:increase30m"


def _counting_replica(counter: str) -> str:
    """The target of each cluster whose gains count in this minute: the one that has run longest.

    One that is back from a gap brings the gains of that gap, which another may have counted.
    The series of `backfill` have no instance, and come with their gains.
    """

    def seen(offset: str) -> str:
        scraped = f'{counter}{{instance!=""}}[2m] offset {offset}'
        return f"group by (cluster, instance) (last_over_time({scraped}))"

    now, before = seen("-1m"), seen("1m")
    return f"""
        bottomk by (cluster) (1,
          (last_over_time(process_start_time_seconds[3m] offset -1m) or {SAME_TARGET} {now})
          and {SAME_TARGET} (
            {now} and {before}
            or on (cluster) {now}
          )
        )
    """


def _each_minute(expression: str, span: int, ago: int) -> str:
    steps = f"[{just_under(span)}:{duration(_STEP)}] offset {duration(ago)}"
    return f"sum_over_time({nested(expression)}{steps})"


def _gain(counter: str) -> str:
    """A counter that has fallen began again at 0. The exporter holds it there for two steps."""
    now = f"last_over_time({counter}[{duration(_STEP)}])"
    before = f"last_over_time({counter}[{_HALF_HOUR}] offset {duration(_STEP)})"
    counts = f"and {SAME_TARGET} {_counting_replica(counter).strip()}"
    # Both sides of `or` must lose the metric's name, or they would be two series.
    step = f"({now} - {before} >= 0 or 1 * {now} and {before})\n{counts}"

    earlier = INTERVAL + _DELAY
    first = _each_minute(f"({now} unless {before})\n{counts}", INTERVAL, _DELAY)
    long_ago = f"[{LONGEST_GAP}] offset {duration(earlier)}"
    # After a longer gap, nothing tells which part of an old process's count is new.
    out_of_sight = f"""
        last_over_time(process_start_time_seconds[{duration(earlier)}]) < time() - {_LONGEST_GAP}
        unless on (cluster) last_over_time({gained(counter)}[{duration(_LONGEST_GAP - INTERVAL)}])
    """
    # What a target had counted before it was first scraped belongs to an unknown time.
    after_gap = f"""
        {first} - last_over_time({counter}{long_ago}) >= 0
        or {first} * {SAME_TARGET} group_left () (
          group by (cluster, instance) (last_over_time(up{long_ago}))
          unless {SAME_TARGET} {nested(out_of_sight)}
          or 0 * group by (cluster, instance) (last_over_time({counter}[{duration(earlier)}]))
        )
    """

    # Prometheus does not make up for an evaluation that fell into its restart.
    ahead = _CATCH_UP + INTERVAL
    missed = f"""
        {step}
        and on (cluster) last_over_time({RECORDED}[{duration(ahead)}])
        unless on (cluster) last_over_time({RECORDED}[{ahead}s] offset -{ahead + _DELAY - 1}s)
    """
    return f"""
        sum without (instance, part) (
          {_each_minute(step, INTERVAL, _DELAY)}
          or label_replace({nested(after_gap)}, "part", "after a gap", "", "")
          or label_replace({_each_minute(missed, _CATCH_UP, earlier)}, "part", "missed", "", "")
        )
    """


RECORDS = [
    *(Record(gained(counter), _gain(counter)) for counter in COUNTERS),
    Record(RECORDED, f"group by (cluster) (last_over_time(up[{LONGEST_GAP}]))"),
]
