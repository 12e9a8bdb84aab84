"""Why a job waits: the table of causes, and the verdict on a waiting job.

Slurm's reason is only the first obstacle that the scheduler met. So `Obstacles` compares the job
with all that can stop it, and uses the reason for what the numbers cannot show.
"""

import functools
import itertools
import math
import re
import shlex
import weakref
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from exporter.core import words
from exporter.core.causes import Cause, Kind
from exporter.slurm.causes import limits
from exporter.slurm.causes.dependencies import Chain, Dependencies, repaired
from exporter.slurm.causes.room import Room
from exporter.slurm.model import WAITING_STATES, Job, JobId, Wait
from exporter.slurm.story import Obstacle, Surroundings

_NOTHING_MORE = Wait()
# Slurm gives this reason for maintenance, for nodes that are out of service and for reserved ones.
_AMBIGUOUS_REASON = "ReqNodeNotAvail"
_FOR_NODES = ("priority", "resources", "nodes_reserved")  # they do not say what is short
_MOST_TOLD = 4  # obstacles of one job
_AS_LABEL = {True: "true", False: "false", None: ""}
_request = attrgetter("reason", "user", "account", "partition", "qos", "resources", "time_limit")
_more_of_request = attrgetter("needs", "is_for_maintenance", "unavailable_nodes", "other_reasons")


@dataclass(frozen=True, kw_only=True)
class WaitKind(Kind):
    """One cause of a wait. In `next_step`, `{id}` stands for the job's id."""

    reasons: tuple[str, ...] = ()  # Slurm's; `limits.cause_of` knows those of limits by their form
    quotes_reason: bool = False  # the reason says more than the meaning does
    needs_action: bool = False  # waiting does not help
    is_held: bool = False
    is_limit: bool = False  # it waits for a limit that it shares with other jobs
    is_eligible: bool = True  # it competes for nodes, and so has a place in the queue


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
        "Wait for them.",
        "info",
        reasons=("Dependency",),
        is_eligible=False,
    ),
    WaitKind(
        "dependency_failed",
        "It will never start, because a job that it depends on did not end as required.",
        "Fix that job and submit it again. Then let the job after it depend on the new one.",
        reasons=("DependencyNeverSatisfied",),
        needs_action=True,
        is_eligible=False,
    ),
    WaitKind(
        "dependency_stuck",
        "It depends on a job that does not start until somebody acts.",
        "Do what the report on that job says.",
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
        "Ask an administrator why, and to run `scontrol release {id}`.",
        reasons=("JobHeldAdmin",),
        needs_action=True,
        is_held=True,
        is_eligible=False,
    ),
    WaitKind(
        "held_after_failure",
        "Slurm holds it because it failed to start, or was requeued too often.",
        "Run `scontrol release {id}`, or ask an administrator to if Slurm refuses. If it fails "
        "again, ask an administrator to read the log of slurmd.",
        reasons=("JobLaunchFailure", "JobHoldMaxRequeue", "BurstBufferOperation", "SystemFailure"),
        needs_action=True,
        is_held=True,
        is_eligible=False,
    ),
    WaitKind(
        "account_limit",
        "A limit of its user or account holds it back.",
        _WAIT_FOR_LIMIT,
        "info",
        reasons=("AccountingPolicy",),
        quotes_reason=True,
        is_limit=True,
    ),
    WaitKind(
        "qos_limit",
        "A limit of a QOS holds it back.",
        _WAIT_FOR_LIMIT,
        "info",
        quotes_reason=True,
        is_limit=True,
    ),
    WaitKind(
        "budget_spent",
        "A budget of its user, account or QOS has too little left for it.",
        "Ask an administrator to raise or reset the budget, or use another account.",
        quotes_reason=True,
        needs_action=True,
    ),
    WaitKind(
        "request_over_limit",
        "What it asks for is outside a limit, even if no other job runs.",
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
            *("AccountNotAllowed", "PartitionConfig"),
        ),
        quotes_reason=True,
        needs_action=True,
    ),
    WaitKind(
        "no_suitable_nodes",
        "Its partition has too few nodes of the kind that it needs.",
        "Submit it again with a smaller request, or to another partition.",
        needs_action=True,
    ),
    WaitKind(
        "reservation_gone",
        "The reservation that it asked for has ended, was deleted, or no longer admits it.",
        "To run it without one, run `scontrol update JobId={id} ReservationName=` and then "
        "`scontrol release {id}`.",
        reasons=("ReservationDeleted", "ReservationInvalid"),
        needs_action=True,
        is_held=True,
        is_eligible=False,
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
    ),
    WaitKind(
        "maintenance",
        "Nodes that it needs are reserved for maintenance during its time limit.",
        "Wait until the maintenance is over.",
        "info",
    ),
    WaitKind(
        "node_unavailable",
        "Nodes that it needs are out of service.",
        "If it does not need these nodes, submit it without --nodelist or with fewer "
        "constraints. Otherwise ask an administrator when they will be back.",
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
        "always_reserved",
        "Nodes or licenses that it needs are never free of reservations for as long as its time "
        "limit.",
        "Choose a shorter --time or other nodes, or ask an administrator about the reservation.",
        needs_action=True,
    ),
    WaitKind(
        "other_resources",
        "Something that it needs, other than CPUs, memory and GPUs, is not available now.",
        _WAIT,
        "info",
        reasons=(
            *("BurstBufferResources", "Constraints", "MaxPoweredUpNodes", "MpiPortsBusy"),
            *("NvidiaImexChannels", "Topology", "FrontEndDown", "PowerNotAvail", "PowerReserved"),
            *("BlockFreeAction", "BlockMaxError"),
        ),
    ),
    WaitKind(
        "being_prepared",
        "Slurm is getting it ready to be scheduled.",
        "Wait. If this lasts for an hour, tell an administrator.",
        "info",
        reasons=(
            *("Prolog", "Cleaning", "SchedDefer", "BurstBufferStageIn", "FedJobLock", "NodeDown"),
            *("NonZeroExitCode", "RaisedSignal", "TimeLimit", "InactiveLimit", "OutOfMemory"),
            "DeadLine",
        ),
    ),
    WaitKind(
        "unknown",
        "Nothing more is known of why it waits.",
        "Look up the reason under JOB REASON CODES in `man squeue`.",
        "info",
        quotes_reason=True,
    ),
)
# Where a reason says more than the meaning of its cause.
_EXPLANATIONS = {
    "AccountNotAllowed": "Its partition does not admit its account.",
    "BadConstraints": "No node of its partition has the features and the size that it asks for.",
    "BlockFreeAction": "The BlueGene block that it needs is being freed.",
    "BlockMaxError": "The BlueGene block that it needs has too many faulty nodes.",
    "BurstBufferOperation": "Slurm holds it because an operation on its burst buffer failed.",
    "BurstBufferResources": "The burst buffer has no room for it now.",
    "BurstBufferStageIn": "Its files are being copied to the burst buffer.",
    "Cleaning": "It was requeued, and its last run is still being cleaned up.",
    "Constraints": "No nodes satisfy its constraints now, but Slurm expects that to change.",
    "DeadLine": "It can no longer end before its deadline, so Slurm is about to cancel it.",
    "FedJobLock": "Another cluster of the federation is trying to start it.",
    "FrontEndDown": "No front end node is available to run its script.",
    "InactiveLimit": "Its last run was ended because its srun or salloc did not answer.",
    "InvalidAccount": "Its user may no longer use its account.",
    "InvalidQOS": "Its QOS was deleted, or its user may no longer use it.",
    "JobHoldMaxRequeue": "It was requeued too often, so only an administrator can release it.",
    "JobLaunchFailure": "Slurm holds it because it failed to start, for example in a Prolog.",
    "MaxMemPerLimit": "It asks for more memory than its partition allows for a CPU or a node.",
    "MaxPoweredUpNodes": "As many nodes are powered up as the site allows, and it needs more.",
    "MpiPortsBusy": "The ports that are reserved for MPI are in use.",
    "NodeDown": "A node of its last run went down.",
    "NonZeroExitCode": "Its last run exited with a code other than 0.",
    "NvidiaImexChannels": "All NVIDIA IMEX channels are in use.",
    "OutOfMemory": "Its last run ran out of memory.",
    "PartitionConfig": "Its partition does not admit its user, or a job of this size.",
    "PowerNotAvail": "The cluster's power cap leaves too little for it.",
    "PowerReserved": "The power that it needs is reserved.",
    "Prolog": "The Prolog script is still running for it.",
    "QOSNotAllowed": "Its partition or its association does not admit its QOS.",
    "QOSUsageThreshold": "Its fair-share factor is below the least that its QOS accepts.",
    "RaisedSignal": "Its last run was killed by a signal.",
    "SchedDefer": "The site lets the scheduler look at new jobs only in its next cycle.",
    "SystemFailure": "Slurm holds it because of a fault in Slurm, a file system or the network.",
    "TimeLimit": "Its last run reached a limit on its time.",
    "Topology": "The free nodes do not lie together in the network as it requires.",
}
BY_CODE = {each.code: each for each in WAITS}
_CODES = {reason: each.code for each in WAITS for reason in each.reasons}
# Sets are quicker than the table for code that looks at every job of the queue.
HELD_REASONS = frozenset(r for r, code in _CODES.items() if BY_CODE[code].is_held)
INELIGIBLE_REASONS = frozenset(r for r, code in _CODES.items() if not BY_CODE[code].is_eligible)


@functools.lru_cache(maxsize=1024)
def by_reason(reason: str) -> WaitKind | None:
    """What the reason alone says. None until Slurm has looked at the job."""
    return BY_CODE[_CODES.get(reason) or limits.cause_of(reason) or "unknown"] if reason else None


def request_of(job: Job) -> Hashable:
    """Jobs for which this is equal get the same verdict, unless they wait for other jobs."""
    wait = job.wait or _NOTHING_MORE
    return (
        _request(job),
        _more_of_request(wait),
        job.priority == 0,
        bool(wait.dependency),
        wait.expected_start is None,
        job.details and job.details.is_exclusive,
    )


def waits_for_others(job: Job) -> bool:
    return bool(job.het_job_id or (job.wait and job.wait.dependency))


def kind(job: Job) -> WaitKind | None:
    """What Slurm's own words say, without a look at the cluster."""
    if job.reason == _AMBIGUOUS_REASON:
        wait = job.wait or _NOTHING_MORE
        if wait.is_for_maintenance:
            return BY_CODE["maintenance"]
        if wait.unavailable_nodes:
            return BY_CODE["node_unavailable"]
    return by_reason(job.reason)


class Verdict(NamedTuple):
    """`needs_action` is None if something that could stop the job for good is `unseen`."""

    kind: WaitKind | None  # None while Slurm has given no reason, and nothing stops it for good
    needs_action: bool | None
    blockers: tuple[Obstacle, ...] = ()  # all that needs a person, of which `kind` is the first
    unseen: tuple[str, ...] = ()
    partition: str = ""  # where it has several of these two, those with the fewest obstacles
    qos: str = ""
    chain: Chain | None = None

    @property
    def labels(self) -> tuple[str, str]:
        """`cause` and `needs_action` for a total. Each is empty if it is not known."""
        return self.kind.code if self.kind else "", _AS_LABEL[self.needs_action]


class Obstacles:
    """The surroundings, with what is worked out from them once for all jobs.

    Nothing in it may refer back to it: such a cycle would keep each scrape's queue in memory.
    """

    def __init__(self, around: Surroundings) -> None:
        self.around = around
        self._by_request: dict[Hashable, Verdict] = {}
        self._by_het_job: dict[int, list[Obstacle]] = {}

    def verdict(self, job: Job) -> Verdict:
        """On a waiting job."""
        verdict = self._without_chain(job)
        for each in self._with_components(job):
            chain = each.wait and each.wait.dependency and self._dependencies.chain(each)
            if chain and not (verdict.chain and chain.outlook == "waits"):
                verdict = self._with_chain(each, verdict, chain)
            if verdict.needs_action:
                return verdict
        return verdict

    def cause(self, job: Job) -> Cause | None:
        verdict = self.verdict(job)
        if not (found := verdict.kind):
            return None
        told = (verdict.blockers or self._shortages(job, verdict))[:_MOST_TOLD]
        lead = found.meaning
        if found is by_reason(job.reason):
            lead = _EXPLANATIONS.get(job.reason, lead)
            if found.quotes_reason:
                lead = f"{lead.removesuffix('.')} (Slurm's reason is {job.reason})."
        sentences = [lead, *(each.evidence for each in told)]
        if verdict.needs_action:
            steps = [each.next_step or BY_CODE[each.code].next_step for each in told]
        else:
            steps = [found.next_step, *(each.next_step for each in told)]
            sentences += self._forecast(job, verdict)
            if (self._planned(job) or 0) > (_latest_start(job) or math.inf):
                steps = ["Submit it again with a later --deadline, or none.", *steps[1:]]
            if _stopping_other_tasks(job):
                listing = f"squeue --array --jobs={job.array_job_id}"
                steps.insert(0, f"Some tasks do not start by waiting: `{listing}` shows which.")
        evidence = " ".join(filter(None, dict.fromkeys(sentences)))
        next_step = " ".join(filter(None, dict.fromkeys(steps))).replace("{id}", _for_scontrol(job))
        return found.because(evidence, next_step=next_step)

    def holder(self, job: Job) -> Job | None:
        """The other job that it waits for in the end."""
        verdict = self.verdict(job)
        told = verdict.blockers or self._shortages(job, verdict)
        return next((each.job for each in told if each.job), None)

    def expected_start(self, job: Job) -> int | None:
        """Slurm's forecast. Slurm also makes one for jobs that cannot start."""
        start = self._planned(job)
        return start if start and not self.verdict(job).needs_action else None

    def _planned(self, job: Job) -> int | None:
        """Slurm plans each component by itself, but starts none before the last."""
        starts = [
            (each.wait or _NOTHING_MORE).expected_start for each in self._with_components(job)
        ]
        return max(filter(None, starts)) if all(starts) else None

    def _with_components(self, job: Job) -> list[Job]:
        """The job itself comes first."""
        others = self._components[job.het_job_id] if job.het_job_id else ()
        return [job, *(each for each in others if each.id != job.id)]

    def _alone(self, job: Job) -> Verdict:
        verdict = self._of_request(job)
        if verdict.needs_action:
            return verdict
        if job.id in self.around.unread_jobs:
            return _doubted(verdict, f"which nodes job {JobId.of(job)} excludes")
        if (latest := _latest_start(job)) and (self._planned(job) or math.inf) > latest:
            return _doubted(verdict, "whether it can start in time for its --deadline")
        return verdict

    def _without_chain(self, job: Job) -> Verdict:
        verdict = self._alone(job)
        if verdict.needs_action or not job.het_job_id:
            return verdict
        if (found := self._by_het_job.get(job.het_job_id)) is None:
            found = self._by_het_job[job.het_job_id] = self._together(job.het_job_id)
        if blocker := next((each for each in found if each.code != "unseen"), None):
            return _blocked(verdict, blocker)
        return _doubted(verdict, *(each.evidence for each in found))

    def awaited(self, job: Job) -> list[Job]:
        """The other waiting jobs on which its verdict rests, the nearest first."""
        return self._dependencies.awaited(self._with_components(job))[1:]

    def _of_request(self, job: Job) -> Verdict:
        key = request_of(job)
        if (verdict := self._by_request.get(key)) is None:
            verdict = self._by_request[key] = self._judge(job)
        return verdict

    def _judge(self, job: Job) -> Verdict:
        choices = itertools.product(job.partition.split(","), job.qos.split(","))
        verdicts = [self._by_numbers(job, *choice) for choice in choices]
        best = min(verdicts, key=self._distance) if verdicts[1:] else verdicts[0]
        said = self._said(job, best, some_are_blocked=any(each.blockers for each in verdicts))
        blockers = list(best.blockers)
        if said and said.needs_action:
            same = any(each.code == said.code for each in blockers)
            # A hold is an obstacle of its own. Other reasons may name one that the numbers found.
            if not same and (said.is_held or not blockers or not said.is_eligible):
                plain = Obstacle(said.code, said.meaning if blockers else "")
                blockers.append(_over_limit_as_exclusive(job) or plain)
        elif job.priority == 0 and not any(BY_CODE[each.code].is_held for each in blockers):
            blockers.append(Obstacle("held_by_user", BY_CODE["held_by_user"].meaning))
        if blockers:
            # Slurm soon forgets which reservation it was, and the cause must stay the same then.
            blockers.sort(key=lambda each: each.code != "reservation_gone")
            first = BY_CODE[blockers[0].code]
            return best._replace(kind=first, needs_action=True, blockers=tuple(blockers))
        unseen = (*best.unseen, *self._doubts(job, said, best))
        if stopping := _stopping_other_tasks(job):
            unseen = (f"which of its tasks have the reason {' or '.join(stopping)}", *unseen)
        return best._replace(kind=said, needs_action=None if unseen else False, unseen=unseen)

    def _distance(self, verdict: Verdict) -> tuple[float, ...]:
        """Of partitions that stop it alike, advice is about the one that allows the most time."""
        longest = self._policy.longest_time(verdict.partition) if verdict.blockers else 0
        return len(verdict.blockers), len(verdict.unseen), -longest

    def _by_numbers(self, job: Job, partition: str, qos: str) -> Verdict:
        found = [
            *self._policy.obstacles(job, partition, qos),
            *self._room.outlook(job, partition).obstacles,
        ]
        blockers = tuple(each for each in found if each.code != "unseen")
        unseen = tuple(each.evidence for each in found if each.code == "unseen")
        return Verdict(None, None, blockers, unseen, partition, qos)

    def _said(self, job: Job, best: Verdict, *, some_are_blocked: bool) -> WaitKind | None:
        """Slurm's reason, put right where the numbers show more."""
        said = kind(job)
        if not said and job.wait and job.wait.expected_start:  # as with several partitions
            said = BY_CODE["resources"]
        if not said or best.blockers or said.is_held or not said.is_eligible:
            return said
        if said.needs_action and some_are_blocked:  # it speaks of another of the job's partitions
            said = BY_CODE["resources"]
        elif said.code == "budget_spent" and self.around.limits:
            return BY_CODE["account_limit" if job.reason.startswith("Assoc") else "qos_limit"]
        elif said.code == "node_unavailable" and self.around.nodes:
            said = BY_CODE["nodes_reserved"]  # Slurm also names nodes that the job does not need
        if said.code in (*_FOR_NODES, "node_unavailable"):
            outlook = self._room.outlook(job, best.partition)
            if outlook.meets_maintenance:
                return BY_CODE["maintenance"]
            if outlook.lacks_licenses and said.code in _FOR_NODES:
                return BY_CODE["licenses"]
        return said

    def _doubts(self, job: Job, said: WaitKind | None, best: Verdict) -> Iterator[str]:
        needs_place = (job.resources.nodes or 1) > 1 and not (job.wait and job.wait.expected_start)
        if needs_place and self._room.outlook(job, best.partition).may_lie_apart:
            yield "whether enough nodes in service lie together in the network"
        if said is None or best.unseen:
            return
        if said.code == "unknown":
            yield "what this reason of Slurm means"
        elif said.code == "dependency" and not (job.wait and job.wait.dependency):
            yield "which jobs it depends on"
        elif said.is_limit and limits.cause_of(job.reason) == "budget_spent":
            yield "how much of the budget the running jobs will leave"
        elif said.is_limit and not any(self._policy.full(job, best.partition, best.qos)):
            yield "a limit that is full (Slurm may count whole cores or nodes for it)"

    def _together(self, het_job_id: int) -> list[Obstacle]:
        """The components of a heterogeneous job start together, each on nodes of its own."""
        parts = [(each, self._alone(each)) for each in self._components[het_job_id]]
        if not parts:
            return [Obstacle("unseen", "its other components")]
        for other, theirs in parts:
            if theirs.needs_action:
                return [_stuck_on(other, theirs, "It starts together with")]
        return [
            *(Obstacle("unseen", what) for _, its in parts for what in its.unseen),
            *self._policy.together([(each, its.partition, its.qos) for each, its in parts]),
            *self._room.together([(each, its.partition) for each, its in parts]),
        ]

    def _with_chain(self, job: Job, verdict: Verdict, chain: Chain) -> Verdict:
        verdict = verdict._replace(chain=chain)
        if chain.outlook == "failed":
            return _blocked(verdict, _failed(job, chain))
        if chain.outlook == "stuck" and chain.holder:
            theirs = self._without_chain(chain.holder)
            return _blocked(verdict, _stuck_on(chain.holder, theirs, _waits_for(job, chain)))
        if chain.outlook == "unsure" and not verdict.needs_action:
            outcome = "will fail" if chain.condition == "afternotok" else "can run"
            what = f"whether job {chain.target} {outcome}" if chain.target else "its namesakes"
            return _doubted(verdict, what)
        return verdict

    def _shortages(self, job: Job, verdict: Verdict) -> tuple[Obstacle, ...]:
        if (chain := verdict.chain) and chain.target:
            return (_awaited(job, chain),)
        if job.reason == "BeginTime" and job.eligible_time:
            return (Obstacle("begin_time", f"That is {words.moment(job.eligible_time)}."),)
        if not (verdict.kind and verdict.kind.is_eligible):
            return ()
        found = [
            *self._policy.full(job, verdict.partition, verdict.qos),
            *self._room.shortages(job, verdict.partition),
        ]
        for other in self._with_components(job)[1:]:
            if all(each.code == "priority" for each in found) and (theirs := self._holding(other)):
                found = theirs
        code = verdict.kind.code
        if code not in _FOR_NODES:  # free nodes are news only for a job that waits its turn
            found = [each for each in found if each.code != "priority"]
        if len(found) > 1:  # a change that gets past one of them would not let it start
            found = [each._replace(next_step="") for each in found]
        return tuple(sorted(found, key=lambda each: each.code != code))

    def _holding(self, component: Job) -> list[Obstacle]:
        """What keeps another component from starting now."""
        lead = f"It starts together with job {JobId.of(component)}. About that job:"
        found = self._room.shortages(component, self._of_request(component).partition)
        return [
            each._replace(evidence=f"{lead} {each.evidence}", next_step="")
            for each in found
            if each.code != "priority"
        ]

    def _forecast(self, job: Job, verdict: Verdict) -> Iterator[str]:
        if position := self.around.position:
            yield f"It is number {position} in its partition's queue."
        if start := self.expected_start(job):
            yield f"Slurm expects it to start at {words.moment(start)}."
        if latest := _latest_start(job):
            yield f"Slurm removes it unless it starts by {words.moment(latest)}, for its deadline."
        if verdict.unseen:
            unseen = words.some(verdict.unseen, _MOST_TOLD)
            yield f"It is not known whether waiting is enough, because we could not see {unseen}."
        else:
            yield "Waiting is enough."

    @functools.cached_property
    def _policy(self) -> limits.LimitsByHolder:
        return limits.LimitsByHolder(self.around)

    @functools.cached_property
    def _room(self) -> Room:
        return Room(self.around)

    @functools.cached_property
    def _dependencies(self) -> Dependencies:
        judge = weakref.proxy(self)
        return Dependencies(self.around.queue, lambda job: judge._without_chain(job).needs_action)

    @functools.cached_property
    def _components(self) -> defaultdict[int | None, list[Job]]:
        found: defaultdict[int | None, list[Job]] = defaultdict(list)
        for job in self.around.queue.jobs if self.around.queue else ():
            if job.het_job_id and job.state in WAITING_STATES:
                found[job.het_job_id].append(job)
        return found


def _blocked(verdict: Verdict, first: Obstacle) -> Verdict:
    others = [each for each in verdict.blockers if each.code != first.code]
    others = [
        each._replace(evidence=each.evidence or BY_CODE[each.code].meaning) for each in others
    ]
    return verdict._replace(kind=BY_CODE[first.code], needs_action=True, blockers=(first, *others))


def _doubted(verdict: Verdict, *unseen: str) -> Verdict:
    unseen = tuple(dict.fromkeys((*verdict.unseen, *unseen)))
    return verdict._replace(needs_action=None, unseen=unseen) if unseen else verdict


def _stopping_other_tasks(job: Job) -> list[str]:
    """The reasons of tasks in the same row for which waiting does not help."""
    reasons = job.wait.other_reasons if job.wait and job.array_job_id else ()
    return [each for each in reasons if (found := by_reason(each)) and found.needs_action]


def _over_limit_as_exclusive(job: Job) -> Obstacle | None:
    """For a job whose listed request is within its limits, although Slurm says that it is not."""
    is_counted = re.fullmatch(r"(?:Assoc|QOS)Max(?:Cpu|GRES|Billing)\w+", job.reason)
    if not (is_counted and job.details and job.details.is_exclusive):
        return None
    return Obstacle(
        "request_over_limit",
        "It takes whole nodes, so all of their CPUs and GPUs count against the limit.",
        "Submit it again without --exclusive, or to a partition whose nodes are shared.",
    )


def _waits_for(job: Job, chain: Chain) -> str:
    if chain.dependent.id == job.id:
        return "It waits for"
    return f"Its chain of dependencies leads to job {JobId.of(chain.dependent)}, which waits for"


def _awaited(job: Job, chain: Chain) -> Obstacle:
    holder = chain.holder
    state = f", which is {words.label(holder.state)}" if holder else ""
    evidence = f"{_waits_for(job, chain)} job {chain.target} ({chain.condition}){state}."
    if chain.delay:
        start = holder and holder.start_time
        when = f", at {words.moment(start + chain.delay)}" if start else ""
        evidence += f" That wait ends {words.duration(chain.delay)} after that job's start{when}."
    return Obstacle("dependency", evidence, job=holder)


def _latest_start(job: Job) -> int | None:
    """Slurm removes the job when it can no longer end before its --deadline."""
    deadline = job.details and job.details.deadline_time
    return deadline - (job.needs.shortest_time or job.time_limit or 0) if deadline else None


def _failed(job: Job, chain: Chain) -> Obstacle:
    state = (
        f"ended as {words.label(chain.holder.state)}" if chain.holder else "did not end as required"
    )
    if chain.condition == "afternotok":
        next_step = f"It is no longer needed. Cancel it with `scancel {_for_scontrol(job)}`."
    else:
        next_step = (
            f"Fix job {chain.target} and submit it again. Then run `scontrol update "
            f"JobId={_for_scontrol(chain.dependent)} Dependency={repaired(chain)}`."
        )
    evidence = f"{_waits_for(job, chain)} job {chain.target} ({chain.condition}), which {state}."
    return Obstacle("dependency_failed", evidence, next_step, chain.holder)


def _stuck_on(other: Job, verdict: Verdict, lead: str) -> Obstacle:
    first, name = verdict.blockers[0], JobId.of(other)
    found = BY_CODE[first.code]
    next_step = (first.next_step or found.next_step).replace("{id}", _for_scontrol(other))
    evidence = f"{lead} job {name}. About that job: {first.evidence or found.meaning}"
    return Obstacle("dependency_stuck", evidence, f"For job {name}: {next_step}", other)


def _for_scontrol(job: Job) -> str:
    """This record alone: the plain id of an array would also change its other tasks."""
    if job.array_job_id and job.tasks and not job.array_task_id.isdecimal():
        tasks = job.array_task_id.partition("%")[0]
        if ":" not in tasks and job.reason != "JobArrayTaskLimit":
            return shlex.quote(f"{job.array_job_id}_[{tasks}]")
    return str(JobId.of(job))
