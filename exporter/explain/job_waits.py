"""Why a job waits."""

import contextlib
import functools
import math
from collections import defaultdict

from exporter.explain import job_limits, words
from exporter.explain.cause import Cause, Severity
from exporter.slurm.cluster_model import Reservation
from exporter.slurm.model import WAITING_STATES, Job, Wait
from exporter.slurm.parse.ranges import expand_hosts
from exporter.slurm.story import Surroundings

# Backfill rounds a planned start to bf_resolution, which is 60 s unless the site has changed it.
_PLANNING_STEP = 120
_NOTHING_MORE = Wait()

_REASONS = {
    "priority": "Priority",
    "resources": "Resources",
    "dependency": "Dependency",
    "dependency_failed": "DependencyNeverSatisfied",
    "array_throttle": "JobArrayTaskLimit",
    "begin_time": "BeginTime",
    "held_by_user": "JobHeldUser",
    "held_by_admin": "JobHeldAdmin",
    "held_after_failure": "JobLaunchFailure JobHoldMaxRequeue",
    "licenses": "Licenses",
    "reservation": "Reservation",
    "partition_down": "PartitionDown PartitionInactive",
    "request_over_limit": "PartitionTimeLimit PartitionNodeLimit MaxMemPerLimit",
    "invalid_request": "BadConstraints InvalidAccount InvalidQOS QOSNotAllowed AccountNotAllowed "
    "PartitionConfig ReservationDeleted ReservationInvalid",
}
_CODES = {reason: code for code, reasons in _REASONS.items() for reason in reasons.split()}

_WAIT = "Wait. A shorter --time or a smaller request can let it start sooner."
_WAIT_FOR_LIMIT = "Wait until other jobs under the limit end, or ask an administrator to raise it."
_TEXTS: dict[str, tuple[str, str, Severity]] = {
    "priority": ("Jobs with a higher priority are ahead of it.", _WAIT, "info"),
    "resources": ("The nodes that can run it are busy or not available.", _WAIT, "info"),
    "nodes_reserved": ("The nodes that can run it are kept for other work.", _WAIT, "info"),
    "dependency": ("It waits for other jobs.", "Look at the jobs that it depends on.", "info"),
    "dependency_failed": (
        "It will never start, because a job that it depends on did not end as required.",
        "Cancel it, or remove the dependency with `scontrol update JobId={id} Dependency=`.",
        "warning",
    ),
    "array_throttle": (
        "As many tasks of its array are running as the array allows.",
        "Wait, or allow more with `scontrol update JobId={id} ArrayTaskThrottle=N`.",
        "info",
    ),
    "begin_time": ("Its earliest start time has not come yet.", "Wait until then.", "info"),
    "held_by_user": ("It is held.", "Release it with `scontrol release {id}`.", "info"),
    "held_by_admin": ("It is held by an administrator.", "Ask an administrator why.", "warning"),
    "held_after_failure": (
        "Slurm holds it because it failed to start, or was requeued too often.",
        "Ask an administrator to read the log of slurmd, and then to release it.",
        "warning",
    ),
    "licenses": ("A license that it needs is in use.", "Wait until the license is free.", "info"),
    "reservation": (
        "The reservation that it asked for has not begun, or has no room for it.",
        "Wait, or submit it without --reservation.",
        "info",
    ),
    "partition_down": (
        "Its partition does not start jobs now.",
        "Use another partition, or ask an administrator when this one opens.",
        "warning",
    ),
    "request_over_limit": (
        "What it asks for is outside what one job may have (Slurm's reason is {reason}).",
        "Waiting does not help. Change the request, the partition or the QOS.",
        "warning",
    ),
    "invalid_request": (
        "It cannot run as it was submitted (Slurm's reason is {reason}).",
        "Check its account, QOS, partition, reservation and constraints, and submit it again.",
        "warning",
    ),
    "account_limit": (
        "A limit of its user or account holds it back (Slurm's reason is {reason}).",
        _WAIT_FOR_LIMIT,
        "info",
    ),
    "qos_limit": (
        "A limit of a QOS holds it back (Slurm's reason is {reason}).",
        _WAIT_FOR_LIMIT,
        "info",
    ),
    "maintenance": (
        "Nodes that it needs are reserved for maintenance during its time limit.",
        "Wait until the maintenance is over, or choose a --time that ends before it begins.",
        "info",
    ),
    "node_unavailable": (
        "Nodes that it could use are out of service.",
        "If it does not need these nodes, submit it without --nodelist or with fewer "
        "constraints. Otherwise ask an administrator when they will be back.",
        "warning",
    ),
    "unknown": (
        "Slurm's reason is {reason}, and nothing more is known.",
        "Look up the reason under JOB REASON CODES in `man squeue`.",
        "info",
    ),
}


def needs_nodes(job: Job) -> bool:
    """Whether the nodes and the reservations can tell more about it."""
    return job.reason in ("ReqNodeNotAvail", "Reservation") and job.state in WAITING_STATES


def needs_limits(job: Job) -> bool:
    return _by_reason(job.reason) in ("account_limit", "qos_limit")


class Obstacles:
    """The surroundings, with what is worked out from them once for all jobs."""

    def __init__(self, around: Surroundings) -> None:
        self.around = around

    def maintenance(self, job: Job) -> Reservation | None:
        """The one that is in the job's way. Slurm often says only "May be reserved for other job".

        It falls into the job's time limit. It also has a node that the job asked for, or all nodes
        of the job's partitions, or Slurm plans the job for the moment that it ends.
        """
        wait, now = job.wait or _NOTHING_MORE, self.around.time
        required = _hosts(wait.required_nodes)
        for reservation, nodes, whole_partitions in self._maintenances:
            start, end = reservation.start_time or 0, reservation.end_time or math.inf
            if start >= now + (job.time_limit or math.inf) or end <= now:
                continue
            if (
                not required.isdisjoint(nodes)
                or whole_partitions.issuperset(job.partition.split(","))
                or abs((wait.expected_start or 0) - end) <= _PLANNING_STEP
            ):
                return reservation
        return None

    @functools.cached_property
    def _maintenances(self) -> list[tuple[Reservation, frozenset[str], set[str]]]:
        members = defaultdict(set)
        for node in self.around.nodes:
            for partition in node.partitions:
                members[partition].add(node.name)
        found = []
        for each in sorted(self.around.reservations, key=lambda each: each.start_time or 0):
            if "maint" in each.flags:
                nodes = _hosts(each.node_list)
                found.append((each, nodes, {p for p, own in members.items() if own <= nodes}))
        return found


def code(job: Job, obstacles: Obstacles) -> str | None:
    """None until Slurm has looked at the job."""
    if job.reason != "ReqNodeNotAvail":
        return _by_reason(job.reason)
    wait = job.wait or _NOTHING_MORE
    if wait.is_for_maintenance or obstacles.maintenance(job):
        return "maintenance"
    return "node_unavailable" if wait.unavailable_nodes else "nodes_reserved"


def cause(job: Job, obstacles: Obstacles) -> Cause | None:
    if not (found := code(job, obstacles)):
        return None
    *texts, severity = _TEXTS[found]
    what, next_step = (text.format(id=job.id, reason=job.reason) for text in texts)
    sentences = [what, _more(found, job, obstacles)]
    if position := obstacles.around.position:
        sentences.append(f"It is number {position} in its partition's queue.")
    if job.wait and job.wait.expected_start:
        sentences.append(f"Slurm expects it to start at {words.moment(job.wait.expected_start)}.")
    return Cause(found, " ".join(filter(None, sentences)), next_step, severity)


@functools.lru_cache(maxsize=1024)
def _by_reason(reason: str) -> str | None:
    return (_CODES.get(reason) or job_limits.code(reason) or "unknown") if reason else None


def _more(found: str, job: Job, obstacles: Obstacles) -> str:
    wait, around = job.wait or _NOTHING_MORE, obstacles.around
    match found:
        case "dependency" | "dependency_failed" if wait.dependency:
            return f"Its dependency is {words.some(wait.dependency.split(','))}."
        case "account_limit" | "qos_limit":
            return job_limits.evidence(job, around.limits)
        case "maintenance":
            return _reservation(obstacles.maintenance(job))
        case "reservation":
            named = (each for each in around.reservations if each.name == wait.reservation)
            return _reservation(next(named, None))
        case "node_unavailable":
            return _unavailable(wait.unavailable_nodes, around)
    return ""


def _reservation(found: Reservation | None) -> str:
    if not (found and found.start_time and found.end_time):
        return ""
    start, end = words.moment(found.start_time), words.moment(found.end_time)
    return f"The reservation {found.name} lasts from {start} to {end}."


def _unavailable(node_list: str, around: Surroundings) -> str:
    names = _hosts(node_list)
    described = [
        f"{node.name} ({', '.join(filter(None, (node.state, *node.flags, node.reason)))})"
        for node in around.nodes
        if node.name in names
    ]
    return f"Slurm names {words.some(described or sorted(names))}." if names else ""


def _hosts(node_list: str) -> frozenset[str]:
    with contextlib.suppress(ValueError):  # a host list that is cut, or past its limit
        return frozenset(expand_hosts(node_list) if node_list else ())
    return frozenset()
