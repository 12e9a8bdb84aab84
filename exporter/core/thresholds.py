"""Every value that decides whether something is a problem, for alerts and reports alike.

A site can change each by its name, in the file of `--rules.config`. Each kind of value has a JSON
Schema, with which the Helm chart refuses what `parse` refuses.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Self, get_type_hints

from exporter.core.inputs import Input
from exporter.core.settings import Duration

MAX_COUNT = 10**9
MAX_SECONDS = 365 * 86400


class CountValue(int):
    schema: ClassVar[dict[str, Any]] = {"type": "integer", "minimum": 1, "maximum": MAX_COUNT}

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (re.fullmatch("[0-9]{1,10}", text) and 1 <= int(text) <= MAX_COUNT):
            raise ValueError(f"{text[:64]!r} is not a whole number from 1 to {MAX_COUNT}")
        return cls(text)


class ShareValue(float):
    schema: ClassVar[dict[str, Any]] = {"type": "number", "exclusiveMinimum": 0, "maximum": 1}

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (re.fullmatch(r"[0-9]*\.?[0-9]+", text) and 0 < float(text) <= 1):
            raise ValueError(f"{text[:64]!r} is not a share above 0 and up to 1, such as 0.25")
        return cls(text)


def _time_schema(units: str) -> dict[str, Any]:
    """The chart's templates check the range, which a pattern cannot."""
    return {"type": ["string", "number"], "pattern": rf"^([0-9]+(\.[0-9]+)?({units}))+$"}


class TimeValue(int):
    """Whole seconds, such as how long a state must last."""

    schema: ClassVar[dict[str, Any]] = _time_schema("s|m|h|d")
    least: ClassVar[int] = 0

    @classmethod
    def parse(cls, text: str) -> Self:
        seconds = Duration.parse(text)
        if not (cls.least <= seconds <= MAX_SECONDS and seconds.is_integer()):
            raise ValueError(f"{text[:64]!r} must be whole seconds, from {cls.least}s to 365d")
        return cls(seconds)


class WindowValue(TimeValue):
    """How far a rule looks back. It must hold two scrapes."""

    least = 120


class LatencyValue(float):
    """Seconds, with fractions."""

    schema: ClassVar[dict[str, Any]] = _time_schema("ms|s|m|h|d")
    least: ClassVar[float] = 0.001

    @classmethod
    def parse(cls, text: str) -> Self:
        seconds = Duration.parse(text)
        if not cls.least <= seconds <= MAX_SECONDS:
            raise ValueError(f"{text[:64]!r} must be from 1ms to 365d")
        return cls(seconds)


class Text(str):
    """Its pattern lets nothing through that PromQL or an alert's template would read as code."""

    schema: ClassVar[dict[str, Any]]
    expected: ClassVar[str]

    @classmethod
    def parse(cls, text: str) -> Self:
        if not re.fullmatch(cls.schema["pattern"], text, re.ASCII):
            shown = "this value" if "@" in text else repr(text[:64])  # it may hold a password
            raise ValueError(f"{shown} is not {cls.expected}")
        return cls(text)


def text_schema(pattern: str) -> dict[str, Any]:
    return {"type": "string", "pattern": f"^{pattern}$"}


class WordsValue(Text):
    schema = text_schema(r"[\w :/-]+(\|[\w :/-]+)*")
    expected = "a list of words separated by |, such as maint|upgrade"


Count = Annotated[int, CountValue]
Share = Annotated[float, ShareValue]
Time = Annotated[int, TimeValue]
Window = Annotated[int, WindowValue]
Latency = Annotated[float, LatencyValue]
Words = Annotated[str, WordsValue]

MINUTE = 60
HOUR = 3600
DAY = 86400


@dataclass(frozen=True)
class Thresholds:
    """Times are in seconds. `*_for` is how long a state must last.

    The Helm chart fills these into generated rules, so a rule does its arithmetic on them in
    PromQL. Only `//` on a time may be done in Python.
    """

    # One user's jobs.
    ending_kept_for: Time = 9 * HOUR  # longer than the time between two digests
    array_failed_tasks: Count = 10  # over --slurm.max-jobs, no more than 10 of an array are listed
    job_time_left: Time = 30 * MINUTE
    job_time_used_share: Share = 0.9
    job_memory_share: Share = 0.95
    job_memory_for: Time = 10 * MINUTE
    idle_gpu_share: Share = 0.02
    idle_cpu_share: Share = 0.1
    idle_job_cpus: Count = 8
    idle_job_for: Time = HOUR
    cannot_start_for: Time = 30 * MINUTE

    # The cluster.
    surge_window: Window = 15 * MINUTE
    surge_failures: Count = 50
    surge_share: Share = 0.5
    surge_accounts: Count = 3
    surge_account_failures: Count = 5
    long_wait: Time = 2 * DAY
    long_wait_for: Time = 15 * MINUTE
    node_for: Time = 10 * MINUTE
    lost_nodes: Count = 3
    lost_node_share: Share = 0.25
    lost_capacity_share: Share = 0.5
    failing_users: Count = 4  # whose jobs failed quickly on one node, with no success there since
    failing_users_for: Time = MINUTE
    # Words in a node's reason: those of health checks, and Slurm's own reasons.
    fault_reasons: Words = (
        "nhc|health|fail|error|fault|bad|unexpected|timed out|xid|ecc|duplicate job|slurmdspool"
    )
    planned_reasons: Words = (
        "maint|planned|scheduled|upgrad|updat|patch|firmware|reboot|reinstall|reimag|decommission"
    )
    limit_share: Share = 0.95
    limit_for: Time = 30 * MINUTE
    scheduler_cycle: Latency = 1  # by default slurmctld breaks a cycle off at 2 seconds
    controller_answer: Latency = 2  # by default Slurm's commands give up at 10 seconds
    controller_threads: Count = 200  # of 256 up to Slurm 24.05; later releases have far fewer
    accounting_backlog: Count = 5000  # slurmctld drops records at MaxDBDMsgs, 10,000 or more
    controller_for: Time = 15 * MINUTE
    flood_requests: Count = 600  # of one user in a minute; the exporter itself sends about 130
    flood_time_share: Share = 0.5
    flood_exempt_users: Words = "root|slurm"  # Slurm's own daemons send as these

    # Managers. The figures of one that has exited stand for 5 minutes, so wait longer than that.
    no_workers_for: Window = 10 * MINUTE
    cause_for: Time = 6 * MINUTE  # for the alerts that are raised by one cause
    no_fit_for: Time = 10 * MINUTE
    no_progress_window: Window = HOUR
    no_progress_for: Window = 10 * MINUTE
    silent_for: Time = 5 * MINUTE
    task_failure_window: Window = 15 * MINUTE
    task_failures: Count = 10
    task_failure_share: Share = 0.25
    task_failure_for: Time = 5 * MINUTE
    idle_workers: Count = 5
    idle_worker_share: Share = 0.5
    idle_workers_for: Time = 30 * MINUTE
    unconnected_for: Time = 15 * MINUTE
    manager_time_left: Time = HOUR
    manager_time_used_share: Share = 0.8
    manager_time_for: Time = 6 * MINUTE

    # The exporter.
    down_for: Time = 5 * MINUTE
    source_age: Time = 30 * MINUTE
    flawed_view_for: Time = 15 * MINUTE

    disabled: frozenset[str] = frozenset()  # names of alerts
    # Each is complete: what a partition does not change, it has from the whole site.
    partitions: Mapping[str, "Thresholds"] = field(default_factory=dict, hash=False)

    def of(self, partition: str) -> "Thresholds":
        """A job that waits in several partitions is judged by the first, as in its series."""
        return self.partitions.get(partition.partition(",")[0], self)


THRESHOLDS: Input[Thresholds] = Input()  # the site's own

KINDS = {
    name: hint.__metadata__[0]
    for name, hint in get_type_hints(Thresholds, include_extras=True).items()
    if hasattr(hint, "__metadata__")
}
