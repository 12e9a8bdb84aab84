"""A waiting job against the limits of its partition, its QOS and its associations.

The order is that of slurmctld's acct_policy.c. The partition's QOS comes first, unless the job's
QOS has the flag OverPartQOS. The first QOS that sets a limit replaces that limit of the other QOS
and of all associations. What no QOS sets holds for the user's association and for each above it.
"""

import functools
import math
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from exporter.core import words
from exporter.slurm.cluster import Limit, Limits, Partition, Qos
from exporter.slurm.model import WAITING_STATES, Job
from exporter.slurm.parse.cluster import unit_of
from exporter.slurm.story import Obstacle, Surroundings

_OF_ONE_JOB = re.compile(r"(?:Assoc|QOS)Max\w+Per(?:Job|Node)(?:Limit)?|QOSMin\w+")
_BUDGET = re.compile(r"(?:Assoc|QOS)Grp(?:\w+(?<!Run)Minutes|Wall)(?:Limit)?")
_OF_A_QOS = re.compile(r"QOS\w+|Max\w+Per(?:User|Account)")
_BUDGETS = ("GrpTRESMins", "GrpWall")
# Only sbatch checks the first two. The others only keep a job from gaining priority.
_NOT_AT_START = ("Submit", "Accrue")
_REPLACED_BY_QOS = {"MaxJobsPerUser": "MaxJobs", "MaxJobsPerAccount": "MaxJobs"}
_NOUNS = {"cpu": "CPU", "gres/gpu": "GPU", "jobs": "job", "billing": "billing unit", "node": "node"}


def cause_of(reason: str) -> str | None:
    """The code in the table of waits. Slurm has over a hundred such reasons."""
    if _OF_ONE_JOB.fullmatch(reason):
        return "request_over_limit"
    if _BUDGET.fullmatch(reason):
        return "budget_spent"
    if reason.startswith("Assoc"):
        return "account_limit"
    return "qos_limit" if _OF_A_QOS.fullmatch(reason) else None


def requested(job: Job) -> dict[str, int]:
    """By the name of each TRES."""
    size = job.resources
    amounts: defaultdict[str, int] = defaultdict(int)
    for name, kind, count in (*(("gpu", *each) for each in size.gpus), *size.gres):
        amounts[f"gres/{name}"] += count
        if kind:
            amounts[f"gres/{name}:{kind}"] += count
    choices = job.needs.licenses
    for name, count in choices[0] if len(choices) == 1 else ():
        amounts[f"license/{name}"] = count
    plain = {"cpu": size.cpus, "mem": size.memory_bytes, "node": size.nodes}
    return {**{name: n for name, n in (plain | {"billing": size.billing}).items() if n}, **amounts}


def amount(resource: str, number: float) -> str:
    """Such as `4 GPUs`, `8 GiB of memory` or `2 of gres/gpu:a100`."""
    if resource == "mem":
        return f"{words.size(number)} of memory"
    if resource == "time":
        return words.duration(number)
    noun = _NOUNS.get(resource)
    return words.count(number, noun) if noun else f"{number:,.0f} of {resource}"


class LimitsByHolder:
    """The limits of a cluster, by whom they hold for."""

    def __init__(self, around: Surroundings) -> None:
        self._around, self._limits = around, around.limits or Limits()
        self._partitions = {each.name: each for each in around.partitions}
        self._qos = {each.name: each for each in around.qos}
        config = around.config
        self._has_qos = config is None or config.has_accounting
        self._is_enforced = config is None or (
            self._has_qos and config.enforces_limits is not False
        )
        self._is_safe = bool(config and config.has_safe_limits)

    def obstacles(self, job: Job, partition: str, qos: str) -> Iterator[Obstacle]:
        """Those that last until a person acts, and what could not be checked."""
        if found := self._partitions.get(partition):
            yield from self._of_partition(job, found, qos)
        else:
            yield Obstacle("unseen", "the settings of its partition")
        if not self._is_enforced:
            return
        if not self._around.limits:
            yield Obstacle("unseen", "the limits of its account and QOS")
        elif self._accounts(job.account)[-1] != "root" or not self._association(job, partition):
            yield Obstacle("unseen", "all limits of its user and accounts")
        if job.details and job.details.is_exclusive:
            applying = self._applying(job, partition, self._order(partition, qos))
            if any(each.resource.startswith(("cpu", "gres/", "billing")) for each in applying):
                yield Obstacle("unseen", "whether its limits cover the whole nodes that it takes")
        if found and found.qos not in ("", qos) and qos not in self._qos:
            # Either QOS may come first, so only what holds in both orders is certain.
            first, second = (
                list(self._exceeded(job, partition, qos, order))
                for order in ((found.qos, qos), (qos, found.qos))
            )
            if bool(first) != bool(second):
                yield Obstacle("unseen", f"whether the QOS {qos} overrides that of its partition")
            elif first:
                yield from first
        else:
            yield from self._exceeded(job, partition, qos, self._order(partition, qos))

    def longest_time(self, partition: str) -> float:
        found = self._partitions.get(partition)
        return (found.time_limit if found else None) or math.inf

    def limits_of(self, job: Job) -> list[Limit]:
        """Those that hold for a job that has its partition and QOS."""
        order = self._order(job.partition, job.qos)
        return list(self._applying(job, job.partition, order)) if self._is_enforced else []

    def full(self, job: Job, partition: str, qos: str) -> Iterator[Obstacle]:
        """The limits that have no room for it until other jobs end."""
        for limit in self._applying(job, partition, self._order(partition, qos)):
            need = self._need(job, qos, limit)
            if limit.name not in _BUDGETS and limit.used and limit.used + need > limit.maximum:
                room = limit.maximum - limit.used
                can_shrink = room > 0 and limit.resource != "jobs"
                yield Obstacle(
                    "qos_limit" if limit.qos else "account_limit",
                    f"{_stated(limit)} Other jobs hold {figure(limit, limit.used)}, and it needs "
                    f"{figure(limit, need)}.",
                    f"A job of at most {figure(limit, room)} fits now." if can_shrink else "",
                )

    def together(self, parts: list[tuple[Job, str, str]]) -> Iterator[Obstacle]:
        """For the components of a heterogeneous job, each with its partition and QOS."""
        needs: defaultdict[Limit, float] = defaultdict(float)
        for job, partition, qos in parts if self._is_enforced else ():
            for limit in self._applying(job, partition, self._order(partition, qos)):
                if not limit.name.endswith(("PerJob", "PerNode", "MaxWall")):
                    needs[limit] += self._need(job, qos, limit)
        for limit, need in needs.items():
            if need > limit.maximum - (limit.used if limit.name in _BUDGETS else 0):
                yield Obstacle("unseen", f"whether its components together fit into {limit.name}")

    def _of_partition(self, job: Job, partition: Partition, qos: str) -> Iterator[Obstacle]:
        name, nodes = partition.name, job.resources.nodes or 1
        if partition.state in ("down", "inactive"):
            command = f"scontrol update PartitionName={shlex.quote(name)} State=UP"
            yield Obstacle(
                "partition_down",
                f"The partition {name} is {partition.state}.",
                f"Use another partition, or ask an administrator to open it with `{command}`.",
            )
        accounts = self._accounts(job.account)
        # From Slurm 23.02, an account that is allowed stands for all accounts under it.
        is_known = accounts[-1] == "root" or not partition.accounts.allowed
        if job.account and not partition.accounts.admits(*accounts) and is_known:
            yield _not_admitted(name, "account", job.account)
        if qos and not partition.job_qos.admits(qos):
            yield _not_admitted(name, "QOS", qos)
        time = job.needs.shortest_time or job.time_limit or 0
        if time > (longest := self.longest_time(name)):
            yield from self._unless_exempt(
                *(job, qos, "PartitionTimeLimit", "PartitionTimeLimit"),
                f"The partition {name} allows {words.duration(longest)}, and it asks for "
                f"{words.duration(time)}.",
                f"{shorter_time(longest)}, or use another partition.",
            )
        bounds = (
            ("PartitionMaxNodes", "at most", min(nodes, partition.max_nodes or nodes)),
            ("PartitionMinNodes", "at least", max(nodes, partition.min_nodes or nodes)),
        )
        for flag, side, allowed in bounds:
            if allowed != nodes:
                yield from self._unless_exempt(
                    *(job, qos, flag, "PartitionNodeLimit"),
                    f"A job in the partition {name} has {side} {amount('node', allowed)}, and it "
                    f"asks for {nodes:,}.",
                    f"Submit it again with --nodes={allowed}, or use another partition.",
                )

    def _unless_exempt(
        self, job: Job, qos: str, flag: str, reason: str, evidence: str, next_step: str
    ) -> Iterator[Obstacle]:
        """A flag of its QOS lifts a partition's limit. Slurm's reason shows that it does not."""
        known = self._qos.get(qos)
        if job.reason == reason or not self._has_qos or (known and flag.lower() not in known.flags):
            yield Obstacle("request_over_limit", evidence, next_step)
        elif not known:
            yield Obstacle("unseen", f"whether its QOS has the flag {flag}, which it needs")

    def _exceeded(
        self, job: Job, partition: str, qos: str, order: tuple[str, ...]
    ) -> Iterator[Obstacle]:
        for limit in self._applying(job, partition, order):
            need = self._need(job, qos, limit)
            if limit.name in _BUDGETS:
                is_free = limit.name == "GrpTRESMins" and not self._settings(qos).usage_factor
                left = limit.maximum - (0 if is_free else limit.used)
                if need and (left <= 0 or (self._is_safe and need > left)):
                    yield _spent(job, limit, need, left)
            elif need < limit.maximum if limit.name == "MinTRESPerJob" else need > limit.maximum:
                yield _outside(job, limit, need)

    def _need(self, job: Job, qos: str, limit: Limit) -> float:
        if limit.resource == "jobs":
            return 1
        settings = self._settings(qos)
        factor = settings.usage_factor if "usagefactorsafe" in settings.flags else 1
        time = _counted_time(job, limit) * factor
        if limit.resource == "time":
            return time
        need = requested(job).get(limit.resource, 0)
        if limit.name == "MaxTRESPerNode":
            return need // (job.resources.nodes or 1)
        return need * time if "Mins" in limit.name else need

    def _applying(self, job: Job, partition: str, order: tuple[str, ...]) -> Iterator[Limit]:
        taken: set[tuple[str, str]] = set()
        user = job.user.lower()
        for qos in order:
            for holder in ((qos, "", "", ""), (qos, job.account, "", ""), (qos, "", user, "")):
                for limit in self._by_holder.get(holder, ()):
                    if (limit.name, limit.resource) not in taken:
                        taken.add((limit.name, limit.resource))
                        yield limit
        taken = {(_REPLACED_BY_QOS.get(name, name), resource) for name, resource in taken}
        factor = next(filter(None, (self._settings(qos).limit_factor for qos in order)), 1)
        own = self._association(job, partition)
        above = [(account, "", "") for account in self._accounts(job.account)]
        for association in [own, *above] if own else above:
            for limit in self._by_holder.get(("", *association), ()):
                if (limit.name, limit.resource) not in taken:
                    is_scaled = factor != 1 and limit.name in ("GrpTRES", "MaxTRESPerJob")
                    yield (
                        replace(limit, maximum=int(limit.maximum * factor)) if is_scaled else limit
                    )

    def _order(self, partition: str, qos: str) -> tuple[str, ...]:
        found = self._partitions.get(partition)
        order = tuple(filter(None, dict.fromkeys((found.qos if found else "", qos))))
        return order[::-1] if "overpartqos" in self._settings(qos).flags else order

    def _settings(self, qos: str) -> Qos:
        return self._qos.get(qos) or Qos(qos)

    def _association(self, job: Job, partition: str) -> tuple[str, str, str] | None:
        choices = ((job.account, job.user.lower(), name) for name in (partition, ""))
        return next((each for each in choices if each in self._limits.associations), None)

    def _accounts(self, account: str) -> list[str]:
        """It and those above it, as far as they are shown."""
        found = [account]
        while (parent := self._limits.parents.get(found[-1])) and parent not in found:
            found.append(parent)
        return found if found[-1] in self._limits.parents else [*found, ""]

    @functools.cached_property
    def _by_holder(self) -> dict[tuple[str, ...], list[Limit]]:
        found: defaultdict[tuple[str, ...], list[Limit]] = defaultdict(list)
        for each in (*self._limits.of_one_job, *self._limits.counted):
            if not any(word in each.name for word in _NOT_AT_START):
                found[each.qos, each.account, each.user.lower(), each.partition].append(each)
        return found


def needs_qos(jobs: Iterable[Job], around: Surroundings) -> bool:
    """Whether the flags of a QOS can change the verdict on one of these jobs."""
    if around.config and not around.config.has_accounting:
        return False
    if around.limits and (around.limits.counted or around.limits.of_one_job):
        return True
    waiting = (job for job in jobs if job.state in WAITING_STATES)
    requests = {(job.partition, job.time_limit or 0, job.resources.nodes or 1) for job in waiting}
    return any(
        time > (each.time_limit or time)
        or not (each.min_nodes or 0) <= nodes <= (each.max_nodes or nodes)
        for names, time, nodes in requests
        for each in around.partitions
        if each.name in names.split(",")
    )


def shorter_time(seconds: float) -> str:
    minutes = int(seconds // 60)
    return (
        f"If {words.duration(60 * minutes)} is enough, run "
        f"`scontrol update JobId={{id}} TimeLimit={minutes}`"
    )


def _not_admitted(partition: str, what: str, name: str) -> Obstacle:
    return Obstacle(
        "invalid_request",
        f"The partition {partition} does not admit the {what} {name}.",
        f"Submit it again to another partition, or with another {what}.",
    )


def _outside(job: Job, limit: Limit, need: float) -> Obstacle:
    each = " on each node" if limit.name == "MaxTRESPerNode" else ""
    evidence = f"{_stated(limit)} It asks for {figure(limit, need)}{each}."
    if limit.name == "MinTRESPerJob":
        next_step = f"Submit it again with at least {figure(limit, limit.maximum)}."
    elif own := _fitting(job, limit, need, limit.maximum):
        next_step = f"{own}{each}. Otherwise ask {_raising(limit, need)}."
    else:
        next_step = f"Ask {_raising(limit, need)}."
    return Obstacle("request_over_limit", evidence, next_step)


def _spent(job: Job, limit: Limit, need: float, left: float) -> Obstacle:
    evidence = (
        f"{_stated(limit)} Jobs have spent {figure(limit, limit.used)}, and it needs up to "
        f"{figure(limit, need)}."
    )
    own = _fitting(job, limit, need, left)
    next_step = (
        f"{f'{own}. Otherwise ask' if own else 'Ask'} {_raising(limit, limit.used + need)}. "
        "Spent time comes back only by a reset, or slowly where the site lets usage decay."
    )
    return Obstacle("budget_spent", evidence, next_step)


def _fitting(job: Job, limit: Limit, need: float, room: float) -> str:
    """What its owner can do, if anything."""
    if _is_over_time(limit):
        seconds = _counted_time(job, limit) * room / need
        return shorter_time(seconds) if seconds >= 60 else ""
    return f"Submit it again with at most {figure(limit, room)}" if room > 0 else ""


def _raising(limit: Limit, need: float) -> str:
    if limit.qos:
        holder = ["qos", limit.qos]
    elif limit.user:
        holder = ["user", limit.user, f"account={limit.account}"]
        holder += [f"partition={limit.partition}"] if limit.partition else []
    else:
        holder = ["account", limit.account]
    number = math.ceil(need / unit_of(limit.name, limit.resource))
    value = f"{limit.resource}={number}" if "TRES" in limit.name else number
    command = shlex.join(["sacctmgr", "modify", *holder, "set", f"{limit.name}={value}"])
    return f"an administrator to raise the limit with `{command}`"


def _stated(limit: Limit) -> str:
    if limit.qos:
        holder = f"the QOS {limit.qos}"
    elif limit.user:
        holder = f"the user {limit.user} in the account {limit.account}"
    else:
        holder = f"the account {limit.account}"
    return f"The limit {limit.name} of {holder} is {figure(limit, limit.maximum)}."


def _counted_time(job: Job, limit: Limit) -> int:
    """Backfill tries --time-min after the checks of wall time. Without a limit, Slurm sets one."""
    return ("Mins" in limit.name and job.needs.shortest_time) or job.time_limit or 60


def _is_over_time(limit: Limit) -> bool:
    return "Mins" in limit.name or limit.resource == "time"


def figure(limit: Limit, number: float) -> str:
    if "Mins" not in limit.name:
        return amount(limit.resource, number)
    noun = "MiB" if limit.resource == "mem" else _NOUNS.get(limit.resource, limit.resource)
    return words.count(number // unit_of(limit.name, limit.resource), f"{noun} minute")
