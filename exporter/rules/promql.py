"""Pieces of PromQL that rules and dashboards share.

Expressions name the exporter's metrics bare; `select` adds the matchers when files are written.
Replicas are targets with the same `cluster` label, or with none.
"""

import re
import textwrap
from collections.abc import Callable, Iterable
from typing import Self

from exporter.slurm.causes.endings import FAILED_STATES
from exporter.slurm.model import BAD_ENDINGS

SAME_TARGET = "on (cluster, instance)"
SAME_JOB = "on (cluster, instance, job_id)"
SAME_NODE = "on (cluster, instance, node)"
ENDED_BADLY = f'state=~"{"|".join(sorted(BAD_ENDINGS))}"'
FAILED = f'state=~"{"|".join(FAILED_STATES)}"'

_STRING = r'"(?:[^"\\]|\\.)*"'
_SELECTOR = re.compile(
    rf"{_STRING}|(?<![\w:$])((?:slurm|workqueue|hpc_exporter)_[\w:]+|up|scrape_\w+|process_start\w+)\b"
    rf'(?:\{{((?:{_STRING}|[^"}}])*)\}})?'
)


def select(expression: str, matchers: Callable[[str, str], Iterable[str]]) -> str:
    """Adds `matchers(name, its own matchers)` to each selector of the exporter's or the rules'."""

    def extend(found: re.Match[str]) -> str:
        if not found[1]:
            return found[0]
        inside = ", ".join(filter(None, (*matchers(found[1], found[2] or ""), found[2])))
        return f"{found[1]}{{{inside}}}" if inside else found[1]

    return _SELECTOR.sub(extend, layout(expression))


def layout(expression: str) -> str:
    """Indents each line by the brackets that are open, however the pieces were indented."""
    lines, depth = [], 0
    for line in filter(None, map(str.strip, expression.splitlines())):
        lines.append(textwrap.indent(line, "  " * (depth - line.startswith(")"))))
        bare = re.sub(_STRING, "", line)
        depth += bare.count("(") - bare.count(")")
    return "\n".join(lines)


def by(*labels: str) -> str:
    """Each argument holds any number of labels, separated by spaces."""
    return f"by ({', '.join(' '.join(labels).split())})"


def nested(expression: str) -> str:
    expression = expression.strip()
    return f"(\n{expression}\n)" if "\n" in expression else f"({expression})"


def once(expression: str, labels: str = "") -> str:
    """One series for each cluster and `labels`, however many replicas have it."""
    return f"max {by('cluster', labels)} {nested(expression)}"


def total(expression: str, labels: str = "") -> str:
    """The sum for each cluster and `labels`: within each replica, and then of only one."""
    return once(f"sum {by('cluster instance', labels)} {nested(expression)}", labels)


def gained_lately(counter: str, window: str, labels: str) -> str:
    """What the counter gained in the window, for each target and `labels`.

    A target that is new in the window, such as a pod, also gets the gain of one that has gone.
    """
    keys = by("cluster instance", labels)
    own = f"sum {keys} (increase({counter}[{window}]))"
    present, was_present = (f"group {keys} ({counter}{at})" for at in ("", f" offset {window}"))
    return f"""(
        ({own} and {present} unless {was_present})
        + ignoring (instance) group_left () max without (instance) ({own} unless {present})
        or {own}
    )"""


class Slot(int):
    """Stands for a threshold in the rules of the Helm chart, which fills it in.

    `@name@` is its value, `@name:duration@` a time in PromQL's form, and `@name/2:duration@` half.
    """

    name: str

    def __new__(cls, name: str) -> Self:
        slot = super().__new__(cls, 1)
        slot.name = name
        return slot

    def __format__(self, _: str) -> str:
        return f"@{self.name}@"

    def __floordiv__(self, divisor: int) -> "Slot":
        return Slot(f"{self.name}/{divisor}")


def duration(seconds: int) -> str:
    if isinstance(seconds, Slot):
        return f"@{seconds.name}:duration@"
    units = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))
    return next(f"{seconds // size}{unit}" for unit, size in units if seconds % size == 0)


def just_under(seconds: int) -> str:
    """For windows that must not share a sample. Prometheus 2 includes both ends of a window."""
    return f"{1000 * seconds - 1}ms"


def labelled(expression: str, key: str, labels: str, info: str) -> str:
    """Adds `labels` from the series of `info` that has the same `key`, and drops those with none.

    For 5 minutes after Prometheus restarts, a label's old and new values are both there.
    """
    keys = ", ".join(["cluster", "instance", *key.split()])
    return f"""
        {nested(expression)}
        * on ({keys}) group_left ({", ".join(labels.split())})
        topk by ({keys}) (1, {info})
    """


def of_running_job(expression: str) -> str:
    """Keeps the running jobs of an expression by job, and adds whose they are."""
    running = 'slurm_job_state{state="running"}'
    return labelled(expression, "job_id", "user account partition", running)


def with_node_reason(nodes: str) -> str:
    reasons = f"slurm_node_reason_info or {SAME_NODE} slurm_node_state"
    return labelled(nodes, "node", "reason", reasons)


JOB_GPUS = "sum by (cluster, instance, job_id) (slurm_job_gpus)"
CPU_EFFICIENCY = f"slurm_job_cpu_used_cores / {SAME_JOB} (slurm_job_cpus > 0)"
MEMORY_EFFICIENCY = f"slurm_job_memory_used_bytes / {SAME_JOB} (slurm_job_memory_bytes > 0)"
# Unlike rate(), deriv() is right for a manager that is younger than the window.
TASK_PACE = "deriv(workqueue_tasks_done_total[15m])"
JOB_TIME_LEFT = f"slurm_job_time_limit_seconds - {SAME_JOB} slurm_job_runtime_seconds"


def flagged(flags: str) -> str:
    return f'slurm_node_flag{{flag=~"{flags}"}}'


def in_state(states: str) -> str:
    return f'slurm_node_state{{state=~"{states}"}}'


def each_node(nodes: str) -> str:
    """1 for each of the nodes, however many of its flags matched."""
    return f"group by (cluster, instance, node) {nested(nodes)}"


def first_of(keys: str, label: str, *choices: tuple[str, str]) -> str:
    """1 for each value of `keys`, with `label` naming the first choice that has it."""
    named = (
        f'label_replace(group {by(keys)} {nested(members)}, "{label}", "{name}", "", "")'
        for name, members in choices
    )
    return f"\nor on ({', '.join(keys.split())}) ".join(named)


def in_status(statuses: Iterable[str]) -> str:
    return f'slurm_node_status{{status=~"{"|".join(statuses)}"}}'


def node_status(*choices: tuple[str, str]) -> str:
    """Each node once, with the label `status` of the first choice that has it, else its state."""
    return f"""
        {first_of("cluster instance node", "status", *choices)}
        or {SAME_NODE} label_replace(slurm_node_state, "status", "$1", "state", "(.+)")
    """


PLANNED_NODES = in_status(["maintenance"])
DRAINED_NODES = in_status(["draining", "drained"])
DOWN_NODES = in_status(["down"])

# How long slurmctld takes to answer. Its own figures begin when a thread takes the request. The
# wait for a thread shows in the time of sdiag, whose request waits for nothing else.
ANSWER_SECONDS = """
    sum by (cluster, instance) (rate(slurm_controller_request_seconds_total[5m]))
    / (sum by (cluster, instance) (rate(slurm_controller_requests_total[5m])) > 0)
    + max by (cluster, instance) (
      avg_over_time(hpc_exporter_source_duration_seconds{source=~"sdiag|slurmrestd-diag"}[5m])
    )
"""


LIMIT = "qos account user partition limit resource"
LIMIT_FULLNESS = "slurm_limit_used / (slurm_limit_maximum > 0)"
# 0 wherever jobs are being read, for sums that have no series while nothing is queued.
NO_JOBS = f"""0 * {once('hpc_exporter_omitted{collector="queue"}')}"""
NO_NODES = f"0 * {once('slurm_node_state')}"
