"""What the alerts on the queue and the controller tell, as far as one reading shows it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from exporter.core import words
from exporter.core.causes import Cause, Kind
from exporter.core.thresholds import Thresholds
from exporter.slurm.causes import limits as limit_causes
from exporter.slurm.causes.endings import FAILED_STATES
from exporter.slurm.cluster import Limit, Statistics
from exporter.slurm.model import ENDED_STATES, Job, Queue

FAILURE_SURGE = Kind(
    "failure_surge",
    "Most jobs of a partition fail.",
    "Look for what the jobs share, such as a file system or one node.",
)
LONG_WAIT = Kind(
    "long_wait",
    "A job has waited long to start.",
    "Check that the partition can ever satisfy its request.",
    "info",
)
ACCOUNT_AT_LIMIT = Kind(
    "account_at_limit",
    "An account is at one of its limits.",
    "Its jobs may wait. If that is not intended, raise the limit with sacctmgr.",
    "info",
)
SCHEDULER_SLOW = Kind(
    "scheduler_slow",
    "The main scheduler's cycles are long.",
    "If it lasts, see default_queue_depth, defer and max_rpc_cnt in SchedulerParameters.",
)
CONTROLLER_OVERLOADED = Kind(
    "controller_overloaded",
    "Requests pile up at slurmctld.",
    "Run `sdiag` to see who sends them. The cause is often a loop around squeue or sbatch.",
)
CONTROLLER_DOWN = Kind(
    "controller_down",
    "One of several controllers does not answer.",
    "Check slurmctld on that host, because one more failure stops the cluster.",
)
ACCOUNTING_BACKLOG = Kind(
    "accounting_backlog",
    "Accounting records are not reaching slurmdbd.",
    "Check slurmdbd and its database soon: at MaxDBDMsgs, slurmctld discards records.",
)

# The alert that tells the operators of each cause.
_ALERTS_BY_KIND = {
    FAILURE_SURGE: "SlurmFailureSurge",
    LONG_WAIT: "SlurmLongWait",
    ACCOUNT_AT_LIMIT: "SlurmAccountAtLimit",
    SCHEDULER_SLOW: "SlurmSchedulerSlow",
    CONTROLLER_OVERLOADED: "SlurmControllerOverloaded",
    CONTROLLER_DOWN: "SlurmControllerDown",
    ACCOUNTING_BACKLOG: "SlurmAccountingBacklog",
}
ALERTS = {kind.code: alert for kind, alert in _ALERTS_BY_KIND.items()}
TITLES = {kind.code: kind.meaning.removesuffix(".") for kind in _ALERTS_BY_KIND}


def _found(kind: Kind, limits: Thresholds, evidence: str, subject: str = "") -> Cause:
    """It is only information where the site has disabled its alert."""
    cause = kind.because(evidence, subject)
    return replace(cause, severity="info") if ALERTS[kind.code] in limits.disabled else cause


def of_controller(statistics: Statistics, limits: Thresholds) -> Iterator[Cause]:
    cycle = (statistics.main.last_microseconds or 0) / 1e6
    if statistics.main.count and cycle > limits.scheduler_cycle:
        evidence = f"The last cycle took {cycle:.1f} s, and slurmctld answered nobody meanwhile."
        yield _found(SCHEDULER_SLOW, limits, evidence)
    if (threads := statistics.numbers.get("server_thread_count", 0)) > limits.controller_threads:
        yield _found(CONTROLLER_OVERLOADED, limits, f"It serves {threads:,} requests at once.")
    if (held := statistics.numbers.get("dbd_agent_queue_size", 0)) > limits.accounting_backlog:
        yield _found(ACCOUNTING_BACKLOG, limits, f"slurmctld holds {held:,} messages for it.")


def silent_controllers(is_up: Mapping[str, bool], limits: Thresholds) -> Iterator[Cause]:
    """If none answers, the sources are down, and say so."""
    if any(is_up.values()) and (silent := [host for host in is_up if not is_up[host]]):
        yield _found(CONTROLLER_DOWN, limits, f"No answer to a ping: {', '.join(silent)}.")


def full_accounts(counted: Sequence[Limit], limits: Thresholds) -> Iterator[Cause]:
    """The subject is the account."""
    for each in counted:
        own = limits.of(each.partition)
        if each.account and not each.user and 0 < each.maximum * own.limit_share <= each.used:
            maximum = limit_causes.figure(each, each.maximum)
            evidence = (
                f"Account {each.account} is at {words.percent(each.used / each.maximum)} of its "
                f"limit {each.name} of {maximum}{f' in QOS {each.qos}' if each.qos else ''}."
            )
            yield _found(ACCOUNT_AT_LIMIT, own, evidence, each.account)


def long_waits(waits: Mapping[str, float], limits: Thresholds) -> Iterator[Cause]:
    """`waits` has the longest wait of each partition, which is the subject."""
    for name, seconds in sorted(waits.items(), key=lambda each: -each[1]):
        if seconds > limits.of(name).long_wait:
            evidence = (
                f"In partition {name}, a job has been eligible for {words.duration(seconds)}."
            )
            yield _found(LONG_WAIT, limits.of(name), evidence, name)


def surges(queue: Queue, limits: Thresholds, *, knows_owners: bool) -> Iterator[Cause]:
    """The subject is the partition. The controller lists an ended job only for MinJobAge."""
    ended = defaultdict(list)
    for job in queue.jobs:
        if job.state in ENDED_STATES and job.end_time:
            ended[job.partition].append(job)
    for name, jobs in sorted(ended.items()):
        own = limits.of(name)
        recent = [job for job in jobs if (job.end_time or 0) >= queue.time - own.surge_window]
        failed = [job for job in recent if job.state in FAILED_STATES]
        if len(failed) < own.surge_failures or len(failed) <= own.surge_share * len(recent):
            continue
        evidence = (
            f"In partition {name}, {len(failed):,} of the {len(recent):,} jobs that ended lately "
            "have failed."
        )
        if not knows_owners:
            evidence += " PrivateData hides whether they are all one user's."
            yield replace(FAILURE_SURGE.because(evidence, name), severity="info")
        elif _is_widespread(failed, recent, own):
            yield _found(FAILURE_SURGE, own, evidence, name)


def _is_widespread(failed: Sequence[Job], ended: Sequence[Job], limits: Thresholds) -> bool:
    """One user's broken array is theirs to hear of. Without accounts, users stand in for them."""
    least, several = limits.surge_account_failures, limits.surge_accounts
    endings = Counter(job.account for job in ended if job.account)
    failures = Counter(job.account for job in failed if job.account)
    mostly = [n for account, n in failures.items() if n > limits.surge_share * endings[account]]
    if sum(n >= least for n in mostly) >= several:
        return len(mostly) > limits.surge_share * len(endings)
    by_user = Counter(job.user for job in failed if not job.account)
    return sum(n >= least for n in by_user.values()) >= several
