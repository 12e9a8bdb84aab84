"""Which nodes fail jobs. Users make mistakes too, so a failure must set its node apart to count.

The evidence is that the same users' jobs succeed elsewhere, and that nobody's succeed there. It
counts users, not jobs, so that one user's array can neither blame a node nor hide one.
"""

import contextlib
import functools
import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter, itemgetter
from typing import TypeVar

from msgspec import Struct

from exporter.core.metrics import label_text
from exporter.slurm.causes.endings import ENDINGS, FAILED_STATES
from exporter.slurm.model import ENDED_STATES, Job
from exporter.slurm.parse.ranges import expand_hosts

QUICK_SECONDS = 120  # a run that lasts longer has got past its start
RECENT_SECONDS = 1800
REMEMBERED_SECONDS = 7 * 86400
MAX_JOB_NODES = 16  # a larger job says little about any one of its nodes
MAX_USERS = 50  # of one node
MANY_USERS = 8  # so many do not all make mistakes in a row, whatever else is seen on the node
_SEVERAL = 3
_JUDGING_INTERVAL = 300
_SLACK_SECONDS = 10

# Slurm itself says that a node caused these.
NODE_FAULTS = tuple(s for each in ENDINGS if each.alert == "node_failure" for s in each.states)

_Runs = dict[str, dict[str, int]]  # by user and by nodes joined with commas, the latest end


class Failure(Struct, frozen=True, array_like=True):
    """A user's latest quick failure on a node."""

    end: int
    seconds: int
    status: str  # the exit code and the signal, or one of `NODE_FAULTS`


_Timed = TypeVar("_Timed", int, Failure)


class Evidence(Struct):
    """What is kept over a restart. The names of the fields are keys of the state file."""

    failures: dict[str, dict[str, Failure]] = {}  # by node and user
    worked: dict[str, int] = {}  # by node, when it was last shown to work
    failed: dict[str, dict[str, Failure]] = {}  # the recent ones, by user and nodes
    succeeded: _Runs = {}  # the recent ones, and a few older ones of each user
    judged_at: int = 0


class QuickFailures:
    def __init__(self, evidence: Evidence | None = None) -> None:
        self.evidence = evidence or Evidence()

    def note_all(self, jobs: Iterable[Job]) -> None:
        """Takes the ended ones of these records. It does no harm to take a run again."""
        ended = (job for job in jobs if job.end_time and job.state in ENDED_STATES)
        for job in sorted(ended, key=attrgetter("end_time")):
            self.note(job, job.state, [job.failed_node] if job.failed_node else nodes_of(job))

    def note(self, job: Job, state: str, nodes: Sequence[str]) -> None:
        """A run ended in this state. For one of `NODE_FAULTS`, give the node that failed."""
        start, end, known = job.start_time, job.end_time, self.evidence
        if not (start and end and 0 < len(nodes) <= MAX_JOB_NODES):
            return
        # After an outage, hours of endings come at once. Each is judged among those of its time.
        if not -RECENT_SECONDS < end - known.judged_at <= _JUDGING_INTERVAL:
            self._judge(end)
        is_quick = end - start <= QUICK_SECONDS
        if state == "completed" or not (is_quick or state in FAILED_STATES):
            _keep_latest(known.succeeded.setdefault(job.user, {}), ",".join(nodes), end)
            for node in nodes:  # a run that hung until its time limit shows only that it started
                _keep_latest(known.worked, node, end if state == "completed" else start)
        elif is_quick and (state == "failed" or (state in NODE_FAULTS and len(nodes) == 1)):
            # Accounting may have only the low 7 bits of an exit code.
            code = (job.exit_code or job.cut_exit_code or 0) & 0x7F
            status = f"{code}:{job.exit_signal or 0}" if state == "failed" else state
            failure = Failure(end, end - start, status)
            _keep_latest(known.failed.setdefault(job.user, {}), ",".join(nodes), failure)
            for node in nodes:
                users = known.failures.setdefault(node, {})
                if job.user in users or len(users) < MAX_USERS:
                    _keep_latest(users, job.user, failure)

    def users_by_node(self, now: float, listed: Iterable[Job] = ()) -> dict[str, int]:
        """For each suspect node, the number of users whose failures point to it."""
        known = self.evidence
        starts, places = self._running(listed, now) if known.failures else ({}, {})
        self._judge(int(now))
        counts = {}
        for node, failures in known.failures.items():
            telling = [
                failure
                for user, failure in failures.items()
                if failure.status in NODE_FAULTS
                or _is_elsewhere([*known.succeeded.get(user, ()), *places.get(user, ())], node)
            ]
            if telling:
                counts[node] = _weigh(telling, known.worked.get(node, 0), starts.get(node, ()), now)
        return {node: users for node, users in counts.items() if users}

    def _running(
        self, listed: Iterable[Job], now: float
    ) -> tuple[Mapping[str, list[int]], Mapping[str, list[str]]]:
        """When the jobs on each suspect node started, and where each user's have lasted."""
        known, starts, places = self.evidence, defaultdict(list), defaultdict(list)
        for job in listed:
            if job.state == "running" and (start := job.start_time):
                nodes, has_lasted = nodes_of(job), now - start > QUICK_SECONDS
                if has_lasted:
                    places[job.user].append(",".join(nodes))
                for node in filter(known.failures.__contains__, nodes):
                    starts[node].append(start)
                    if has_lasted:
                        _keep_latest(known.worked, node, start)
        return starts, places

    def _judge(self, now: int) -> None:
        """Drops the failures that something else explains, and then what has grown old."""
        known = self.evidence
        since = known.judged_at - RECENT_SECONDS
        # A node that goes down elsewhere does not explain an exit code here, nor the reverse.
        failed = {
            is_of_node: _Places(
                [
                    (user, place)
                    for user, own in known.failed.items()
                    for place in own
                    if (own[place].status in NODE_FAULTS) == is_of_node
                ]
            )
            for is_of_node in (False, True)
        }
        succeeded = _Places(
            [
                (u, place)
                for u, own in known.succeeded.items()
                for place in own
                if own[place] > since
            ]
        )

        def stands(failure: Failure, user: str, node: str) -> bool:
            if failure.end <= max(known.worked.get(node, 0), now - REMEMBERED_SECONDS):
                return False
            if failure.end <= since:
                return True
            own = known.failed.get(user, {})
            alike = sum(own[p].status == failure.status and _is_elsewhere([p], node) for p in own)
            is_own_fault = alike > succeeded.elsewhere(user, node)
            others = failed[failure.status in NODE_FAULTS].users_elsewhere(node)
            is_shared_fault = others >= _SEVERAL and others > succeeded.users_elsewhere(node)
            return not (is_own_fault or is_shared_fault)

        known.failures = {
            node: standing
            for node, users in known.failures.items()
            if (standing := {u: each for u, each in users.items() if stands(each, u, node)})
        }
        known.failed = {
            user: recent
            for user, own in known.failed.items()
            if (recent := {p: each for p, each in own.items() if each.end > now - RECENT_SECONDS})
        }
        known.succeeded = _worth_keeping(known.succeeded, now)
        known.worked = {n: t for n, t in known.worked.items() if t > now - REMEMBERED_SECONDS}
        known.judged_at = now


def _weigh(failures: Sequence[Failure], worked: int, running: Sequence[int], now: float) -> int:
    """How many of a node's failures count. `running` has the start of each job that runs there.

    Slurm packs jobs onto few nodes, so a busy node sees mistakes in a row. But mistakes differ,
    and a fault mostly ends jobs in the same way.
    """
    if len(failures) >= MANY_USERS:
        return len(failures)
    lately = max(each.end for each in failures) - RECENT_SECONDS
    outlasting = now - max(each.seconds for each in failures) - _SLACK_SECONDS
    if any(lately < start < outlasting for start in running):
        return 0
    if worked > lately or any(start <= lately for start in running):
        return max(Counter(each.status for each in failures).values())
    return len(failures)


class _Places:
    """The different sets of nodes on which each user's runs have ended in one way."""

    def __init__(self, endings: Sequence[tuple[str, str]]) -> None:
        self._all = Counter(user for user, _ in endings)
        self._with = Counter((user, node) for user, place in endings for node in place.split(","))
        self._only_with = Counter(
            node for (user, node), number in self._with.items() if number == self._all[user]
        )

    def elsewhere(self, user: str, node: str) -> int:
        return self._all[user] - self._with[user, node]

    def users_elsewhere(self, node: str) -> int:
        return len(self._all) - self._only_with[node]


def _is_elsewhere(places: Iterable[str], node: str) -> bool:
    return any(node not in place.split(",") for place in places)


def _keep_latest(known: dict[str, _Timed], key: str, new: _Timed) -> None:
    if key not in known or _end(new) >= _end(known[key]):
        known[key] = new


def _end(timed: int | Failure) -> int:
    return timed.end if isinstance(timed, Failure) else timed


def _worth_keeping(runs: _Runs, now: int) -> _Runs:
    """Each user's recent runs, and the newest few for as long as they are remembered."""
    kept: _Runs = {}
    for user, places in runs.items():
        newest = heapq.nlargest(_SEVERAL, places.items(), key=itemgetter(1))
        own = {place: end for place, end in newest if end > now - REMEMBERED_SECONDS}
        if own := own | {place: end for place, end in places.items() if end > now - RECENT_SECONDS}:
            kept[user] = own
    return kept


def nodes_of(job: Job) -> Sequence[str]:
    return node_names(job.node_list)


@functools.lru_cache(maxsize=4096)
def node_names(node_list: str) -> Sequence[str]:
    with contextlib.suppress(ValueError):  # a host list past its limit
        return tuple(map(label_text, expand_hosts(node_list)))
    return ()
