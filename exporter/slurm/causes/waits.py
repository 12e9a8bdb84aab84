"""Why a job waits: the one table of what Slurm's reasons mean.

A new cause is an entry in `WAITS`, and a function if there is more to say than its meaning.
"""

import contextlib
import functools
import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from exporter.core import words
from exporter.core.causes import Cause, Kind
from exporter.slurm.causes import limits
from exporter.slurm.cluster import Reservation
from exporter.slurm.model import WAITING_STATES, Job, Wait
from exporter.slurm.parse.ranges import expand_hosts
from exporter.slurm.story import Surroundings

# Backfill rounds a planned start to bf_resolution, which is 60 s unless the site has changed it.
_PLANNING_STEP = 120
_NOTHING_MORE = Wait()
# Slurm gives this reason for maintenance, for nodes that are out of service and for reserved ones.
_AMBIGUOUS_REASON = "ReqNodeNotAvail"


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


@dataclass(frozen=True, kw_only=True)
class WaitKind(Kind):
    """One cause of a wait. In `next_step`, `{id}` stands for the job's id."""

    reasons: tuple[str, ...] = ()  # Slurm's; `limits.cause_of` knows those of limits by their form
    details: Callable[[Job, Obstacles], str] = lambda job, obstacles: ""  # sentences, or none
    quotes_reason: bool = False  # the reason says more than the meaning does
    needs_action: bool = False  # waiting does not help
    is_held: bool = False
    is_limit: bool = False  # it waits for a limit that it shares with other jobs
    is_eligible: bool = True  # it competes for nodes, and so has a place in the queue


def _dependency(job: Job, _: Obstacles) -> str:
    dependency = (job.wait or _NOTHING_MORE).dependency
    return f"Its dependency is {words.some(dependency.split(','))}." if dependency else ""


def _full_limit(job: Job, obstacles: Obstacles) -> str:
    return limits.evidence(job, obstacles.around.limits)


def _maintenance(job: Job, obstacles: Obstacles) -> str:
    return _period(obstacles.maintenance(job))


def _own_reservation(job: Job, obstacles: Obstacles) -> str:
    name = (job.wait or _NOTHING_MORE).reservation
    return _period(next((r for r in obstacles.around.reservations if r.name == name), None))


def _unavailable_nodes(job: Job, obstacles: Obstacles) -> str:
    names = _hosts((job.wait or _NOTHING_MORE).unavailable_nodes)
    described = [
        f"{node.name} ({', '.join(filter(None, (words.label(node.status.code), node.reason)))})"
        for node in obstacles.around.nodes
        if node.name in names
    ]
    return f"Slurm names {words.some(described or sorted(names))}." if names else ""


_WAIT = "Wait. A shorter --time or a smaller request can let it start sooner."
_WAIT_FOR_LIMIT = "Wait until other jobs under the limit end, or ask an administrator to raise it."

WAITS = (
    WaitKind(
        "priority",
        "Jobs with a higher priority are ahead of it.",
        _WAIT,
        "info",
        reasons=("Priority",),
    ),
    WaitKind(
        "resources",
        "The nodes that can run it are busy or not available.",
        _WAIT,
        "info",
        reasons=("Resources",),
    ),
    WaitKind(
        "licenses",
        "A license that it needs is in use.",
        "Wait until the license is free.",
        "info",
        reasons=("Licenses",),
    ),
    WaitKind(
        "dependency",
        "It waits for other jobs.",
        "Look at the jobs that it depends on.",
        "info",
        reasons=("Dependency",),
        details=_dependency,
        is_eligible=False,
    ),
    WaitKind(
        "dependency_failed",
        "It will never start, because a job that it depends on did not end as required.",
        "Cancel it, or remove the dependency with `scontrol update JobId={id} Dependency=`.",
        reasons=("DependencyNeverSatisfied",),
        details=_dependency,
        needs_action=True,
        is_eligible=False,
    ),
    WaitKind(
        "array_throttle",
        "As many tasks of its array are running as the array allows.",
        "Wait, or allow more with `scontrol update JobId={id} ArrayTaskThrottle=N`.",
        "info",
        reasons=("JobArrayTaskLimit",),
        is_eligible=False,
    ),
    WaitKind(
        "begin_time",
        "Its earliest start time has not come yet.",
        "Wait until then.",
        "info",
        reasons=("BeginTime",),
        is_eligible=False,
    ),
    WaitKind(
        "held_by_user",
        "It is held.",
        "Release it with `scontrol release {id}`.",
        "info",
        reasons=("JobHeldUser",),
        needs_action=True,
        is_held=True,
        is_eligible=False,
    ),
    WaitKind(
        "held_by_admin",
        "It is held by an administrator.",
        "Ask an administrator why.",
        reasons=("JobHeldAdmin",),
        needs_action=True,
        is_held=True,
        is_eligible=False,
    ),
    WaitKind(
        "held_after_failure",
        "Slurm holds it because it failed to start, or was requeued too often.",
        "Ask an administrator to read the log of slurmd, and then to release it.",
        reasons=("JobLaunchFailure", "JobHoldMaxRequeue"),
        needs_action=True,
        is_held=True,
        is_eligible=False,
    ),
    WaitKind(
        "account_limit",
        "A limit of its user or account holds it back.",
        _WAIT_FOR_LIMIT,
        "info",
        details=_full_limit,
        quotes_reason=True,
        is_limit=True,
    ),
    WaitKind(
        "qos_limit",
        "A limit of a QOS holds it back.",
        _WAIT_FOR_LIMIT,
        "info",
        details=_full_limit,
        quotes_reason=True,
        is_limit=True,
    ),
    WaitKind(
        "request_over_limit",
        "What it asks for is outside what one job may have.",
        "Waiting does not help. Change the request, the partition or the QOS.",
        reasons=("PartitionTimeLimit", "PartitionNodeLimit", "MaxMemPerLimit"),
        quotes_reason=True,
        needs_action=True,
    ),
    WaitKind(
        "invalid_request",
        "It cannot run as it was submitted.",
        "Check its account, QOS, partition, reservation and constraints, and submit it again.",
        reasons=(
            *("BadConstraints", "InvalidAccount", "InvalidQOS", "QOSNotAllowed"),
            *("AccountNotAllowed", "PartitionConfig", "ReservationDeleted", "ReservationInvalid"),
        ),
        quotes_reason=True,
        needs_action=True,
    ),
    WaitKind(
        "partition_down",
        "Its partition does not start jobs now.",
        "Use another partition, or ask an administrator when this one opens.",
        reasons=("PartitionDown", "PartitionInactive"),
        needs_action=True,
    ),
    WaitKind(
        "reservation",
        "The reservation that it asked for has not begun, or has no room for it.",
        "Wait, or submit it without --reservation.",
        "info",
        reasons=("Reservation",),
        details=_own_reservation,
    ),
    WaitKind(
        "maintenance",
        "Nodes that it needs are reserved for maintenance during its time limit.",
        "Wait until the maintenance is over, or choose a --time that ends before it begins.",
        "info",
        details=_maintenance,
    ),
    WaitKind(
        "node_unavailable",
        "Nodes that it could use are out of service.",
        "If it does not need these nodes, submit it without --nodelist or with fewer "
        "constraints. Otherwise ask an administrator when they will be back.",
        details=_unavailable_nodes,
        needs_action=True,
    ),
    WaitKind(
        "nodes_reserved",
        "The nodes that can run it are kept for other work.",
        _WAIT,
        "info",
        reasons=(_AMBIGUOUS_REASON,),
    ),
    WaitKind(
        "unknown",
        "Nothing more is known of why it waits.",
        "Look up the reason under JOB REASON CODES in `man squeue`.",
        "info",
        quotes_reason=True,
    ),
)
BY_CODE = {each.code: each for each in WAITS}
_CODES = {reason: each.code for each in WAITS for reason in each.reasons}
# Sets are quicker than the table for code that looks at every job of the queue.
HELD_REASONS = frozenset(r for r, code in _CODES.items() if BY_CODE[code].is_held)
INELIGIBLE_REASONS = frozenset(r for r, code in _CODES.items() if not BY_CODE[code].is_eligible)


@functools.lru_cache(maxsize=1024)
def by_reason(reason: str) -> WaitKind | None:
    """What the reason alone says. None until Slurm has looked at the job."""
    return BY_CODE[_CODES.get(reason) or limits.cause_of(reason) or "unknown"] if reason else None


def labels_of(reason: str, job: Job | None = None) -> tuple[str, str]:
    """`cause` and `needs_action` for a total. They are empty if the reason alone does not tell."""
    found = kind(job) if job else by_reason(reason)
    if found is BY_CODE["nodes_reserved"]:  # the nodes and reservations could show more
        found = None
    return (found.code, str(found.needs_action).lower()) if found else ("", "")


def kind(job: Job, obstacles: Obstacles | None = None) -> WaitKind | None:
    """Without `obstacles`, maintenance is found only where Slurm names it."""
    if job.reason == _AMBIGUOUS_REASON:
        wait = job.wait or _NOTHING_MORE
        if wait.is_for_maintenance or (obstacles and obstacles.maintenance(job)):
            return BY_CODE["maintenance"]
        if wait.unavailable_nodes:
            return BY_CODE["node_unavailable"]
    return by_reason(job.reason)


def cause(job: Job, obstacles: Obstacles) -> Cause | None:
    if not (found := kind(job, obstacles)):
        return None
    lead = found.meaning
    if found.quotes_reason:
        lead = f"{lead.removesuffix('.')} (Slurm's reason is {job.reason})."
    sentences = [lead, found.details(job, obstacles)]
    if position := obstacles.around.position:
        sentences.append(f"It is number {position} in its partition's queue.")
    if job.wait and job.wait.expected_start:
        sentences.append(f"Slurm expects it to start at {words.moment(job.wait.expected_start)}.")
    evidence = " ".join(filter(None, sentences))
    return found.because(evidence, next_step=found.next_step.format(id=job.id))


def needs_nodes(job: Job) -> bool:
    """Whether the nodes and the reservations can tell more about it."""
    return job.reason in (_AMBIGUOUS_REASON, "Reservation") and job.state in WAITING_STATES


def needs_limits(job: Job) -> bool:
    found = by_reason(job.reason)
    return bool(found and found.is_limit)


def _period(found: Reservation | None) -> str:
    if not (found and found.start_time and found.end_time):
        return ""
    start, end = words.moment(found.start_time), words.moment(found.end_time)
    return f"The reservation {found.name} lasts from {start} to {end}."


def _hosts(node_list: str) -> frozenset[str]:
    with contextlib.suppress(ValueError):  # a host list that is cut, or past its limit
        return frozenset(expand_hosts(node_list) if node_list else ())
    return frozenset()
