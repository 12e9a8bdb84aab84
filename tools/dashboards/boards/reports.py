"""A month at a time, from what the recording rules keep of the counters."""

from exporter.rules.promql import nested, once
from exporter.rules.recording import ANCESTORS
from tools.dashboards.board import Board, Collapsed
from tools.dashboards.boards.common import MAYBE_CACHE, share_column
from tools.dashboards.panels import (
    COUNT,
    PLAIN,
    RATIO,
    SECONDS,
    TEN_LARGEST,
    Panel,
    graph,
    largest_parts,
    quantile,
    short_waits,
    stat,
    summed,
)
from tools.dashboards.tables import Column, table
from tools.dashboards.totals import reported, reported_rate, reported_size

_RULES = " It needs the recording rules."
_HELD = " times the time that jobs held them within the time range, as sreport counts." + _RULES
_ENDED = " From accounting, of runs that ended in the time range."
_WHOLE_CLUSTER = " The variables do not apply."
_STEP = "1h"
_CPU_SECONDS = "slurm_allocated_cpu_seconds_total"


def _seconds(name: str) -> str:
    return reported(f"slurm_{name}_seconds_total")


def _hours(name: str) -> str:
    return f"{_seconds(name)} / 3600"


def _of_capacity(kind: str, resource: str, labels: str = "") -> str:
    part, whole = (
        reported_rate(f"slurm_{each}_{resource}_seconds_total") for each in (kind, "capacity")
    )
    return f"{summed(part, labels)}\n/ on () group_left () ({summed(whole)} > 0)"


def _utilization(name: str, resource: str, description: str = "") -> Panel:
    held, capacity = (summed(_seconds(f"{each}_{resource}")) for each in ("allocated", "capacity"))
    description = description or f"Those {name} hours, of all that the nodes had."
    return stat(
        f"{name} utilization",
        f"{description} Nodes out of service count too.",
        f"{held}\n/ ({capacity} > 0)",
        RATIO,
    )


_WASTED_CPUS = f"({_seconds('accounted_cpu_allocated')} - {_seconds('accounted_cpu_used')}) / 3600"
_WASTED_GPUS = f"({_seconds('accounted_gpu_allocated')} - {_seconds('accounted_gpu_peak')}) / 3600"
_KILOWATT_HOURS = f"{reported('slurm_accounted_energy_joules_total')} / 3.6e6"


def _used(title: str, part: str, whole: str, label: str) -> Column:
    return share_column(title, _seconds(f"accounted_{part}"), _seconds(f"accounted_{whole}"), label)


def _by(label: str) -> Panel:
    return table(
        f"By {label}",
        "Hours are as sreport counts. The other columns are from accounting, of runs that ended in "
        "the time range. Slurm stores only the peak of GPU use, so at least that many GPU hours "
        f"were idle. Names that are withheld share a row.{_RULES}",
        label,
        [
            Column("CPU hours", _hours("allocated_cpu"), decimals=1),
            Column("GPU hours", _hours("allocated_gpu"), decimals=1),
            Column("Idle CPU hours", f"clamp_min({_WASTED_CPUS}, 0)", decimals=1),
            Column("Idle GPU hours", f"clamp_min({_WASTED_GPUS}, 0)", decimals=1),
            _used("CPUs used", "cpu_used", "cpu_allocated", label),
            Column("kWh", _KILOWATT_HOURS, PLAIN),
        ],
        keeps_all_rows=True,
    )


def _more_by(label: str) -> Panel:
    return table(
        f"More by {label}",
        f"Memory is the peak over what was held.{_ENDED}{MAYBE_CACHE}{_RULES}",
        label,
        [
            Column("Billed hours", _hours("allocated_billing"), decimals=1),
            _used("Memory used", "memory_peak_byte", "memory_allocated_byte", label),
            _used("Time limit used", "runtime", "time_limit", label),
        ],
        keeps_all_rows=True,
        width=12,
    )


def _waits(label: str, title: str, histogram: str = "slurm_queue_wait_seconds") -> Panel:
    runs, waited, buckets = (reported(f"{histogram}_{each}") for each in ("count", "sum", "bucket"))
    keys = f"cluster {label}"
    return table(
        title,
        "From eligibility to start, of runs that started in the time range. The median and the "
        "90th percentile are estimated from buckets." + _WHOLE_CLUSTER + _RULES,
        label,
        [
            Column("Runs", f"{runs} > 0"),
            Column("Mean", f"{summed(waited, keys)}\n/ {summed(runs, keys)}", SECONDS),
            Column("Median", quantile(0.5, buckets, keys), SECONDS, mappings=short_waits()),
            Column("90%", quantile(0.9, buckets, keys), SECONDS, mappings=short_waits()),
        ],
        width=12,
        height=7,
    )


def _with_those_below(hours: str) -> str:
    """By account. One that the tree lacks, such as a deleted one, stands by itself."""
    own = once(hours, "account")
    whole = f"{ANCESTORS} * on (cluster, account) group_left () {nested(own)}"
    summed_up = f"sum by (cluster, ancestor) {nested(whole)}"
    renamed = f'label_replace({summed_up}, "account", "$1", "ancestor", "(.+)")'
    return f"{once(renamed, 'account')}\nor {own}"


def _tree() -> Panel:
    return table(
        "Along the account tree",
        "Each account with all accounts below it, so do not add the rows up. The tree is the one "
        f"that fair share has at the end of the time range.{_RULES}",
        "account",
        [
            Column(
                f"{name} hours", _with_those_below(_hours(f"allocated_{name.lower()}")), decimals=1
            )
            for name in ("CPU", "GPU")
        ],
        keeps_all_rows=True,
    )


def _share_used(name: str, part: str, whole: str, remark: str = "") -> Panel:
    used, held = (summed(_seconds(f"accounted_{each}")) for each in (part, whole))
    description = f"Of what jobs held.{_ENDED}{remark}"
    return stat(f"{name} used", description, f"{used}\n/ ({held} > 0)", RATIO, width=8)


_STRANDED = "slurm_stranded_gpu_seconds_total"
_WHAT_TO_BUY = [
    _utilization(
        "Memory", "memory_byte", "The memory that jobs held, of all that the nodes had."
    ).span(8),
    _share_used(
        "Memory", "memory_peak_byte", "memory_allocated_byte", f" It is the peak.{MAYBE_CACHE}"
    ),
    _share_used("CPUs", "cpu_used", "cpu_allocated"),
    table(
        "Stranded GPU hours",
        "GPUs that were free, but whose node lacked the CPUs or the memory for the partition's GPU "
        "jobs. If jobs wait for a type that is often stranded, more of that type will help less "
        f"than more of what is lacking.{_WHOLE_CLUSTER}{_RULES}",
        "gpu_type lack",
        [Column("GPU hours", f"{reported(_STRANDED)} / 3600", decimals=1)],
        width=12,
        height=7,
    ),
    _waits("gpu_type", "Waits by GPU type", "slurm_queue_gpu_wait_seconds"),
    _waits("partition", "Waits by partition").span(24),
]

_ANSWER = [
    stat("CPU hours", "CPUs" + _HELD, summed(_hours("allocated_cpu")), decimals=1),
    _utilization("CPU", "cpu"),
    stat("GPU hours", "GPUs" + _HELD, summed(_hours("allocated_gpu")), decimals=1),
    _utilization("GPU", "gpu"),
    stat(
        "Idle CPU hours",
        "Held and not used." + _ENDED,
        summed(f"clamp_min({_WASTED_CPUS}, 0)"),
        decimals=1,
    ),
    stat(
        "Energy",
        "Where the site gathers it. Jobs that share a node share its energy by their CPUs. Idle "
        "nodes are not counted." + _ENDED,
        summed(_KILOWATT_HOURS),
        "kwatth",
    ),
    _by("account"),
    _by("user"),
]

_OVER_TIME = [
    graph(
        "Utilization",
        "What jobs held, of all that the nodes had." + _RULES,
        RATIO,
        {
            name: _of_capacity("allocated", resource)
            for name, resource in {"CPUs": "cpu", "GPUs": "gpu", "Memory": "memory_byte"}.items()
        },
        step=_STEP,
    ),
    graph(
        "CPUs that jobs could not use",
        "Of all that the nodes had." + _WHOLE_CLUSTER + _RULES,
        RATIO,
        {"{{state}}": _of_capacity("unavailable", "cpu", "state")},
        stacked=True,
        step=_STEP,
    ),
    graph(
        "CPUs by account",
        "Held on average." + _RULES + TEN_LARGEST,
        COUNT,
        largest_parts(reported_rate(_CPU_SECONDS), reported_size(_CPU_SECONDS), "account"),
        step=_STEP,
    ),
]

BOARD = Board(
    "reports",
    "Reports",
    "Who used the cluster this month, how well, and how long did jobs wait?",
    {
        "": _ANSWER,
        "Should we buy GPUs or memory?": _WHAT_TO_BUY,
        "Waits by QOS and size": Collapsed(
            [_waits("qos", "By QOS"), _waits("size", "By size in CPUs")]
        ),
        "Account tree": Collapsed([_tree()]),
        "Over time": Collapsed(_OVER_TIME),
        "Billing, memory and time limits": Collapsed([_more_by("account"), _more_by("user")]),
    },
    dict.fromkeys(("account", "user"), _CPU_SECONDS),
    time_range="30d",
    refresh="",
)
