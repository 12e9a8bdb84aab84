"""Which jobs and users get series of their own, where not all can."""

import heapq
import math
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from enum import Enum, auto
from operator import attrgetter, itemgetter

from exporter.core.shares import share_out
from exporter.slurm.causes import waits
from exporter.slurm.gpus import largest_first
from exporter.slurm.model import BAD_ENDINGS, ENDED_STATES, WAITING_STATES, Job, Queue
from exporter.slurm.settings import SlurmSettings

BAD_SHARE = 5
STUCK_SHARE = 10
BAD_OF_ONE_ARRAY = 10
DOMINANT_SHARE = 10
FEW_JOBS = 10

Ids = frozenset[int]

_user = attrgetter("user")


def choose_jobs(jobs: list[Job], cap: int, pinned: Ids, blocked: Ids = frozenset()) -> list[Job]:
    """At most `cap` jobs, in an order that keeps what alerts need. Users share each kind.

    The `blocked` jobs cannot start, whatever their reason says.
    """
    if len(jobs) <= cap:
        return jobs
    first: list[Job] = []
    running: list[Job] = []
    waiting: list[Job] = []
    ended: list[Job] = []
    kind = dict.fromkeys(WAITING_STATES, waiting) | dict.fromkeys(ENDED_STATES, ended)
    for job in jobs:
        (first if job.id in pinned else kind.get(job.state, running)).append(job)
    bad = share_out(badly_ended(ended), max(1, cap // BAD_SHARE), _user)
    stuck = sorted((job for job in waiting if _is_stuck(job, blocked)), key=longest_waiting_first)
    stuck = share_out(stuck, cap // STUCK_SHARE, _user, FEW_JOBS)
    taken = {job.id for job in (*bad, *stuck)}
    kinds: tuple[Callable[[], list[Job]], ...] = (
        lambda: sorted(first, key=lambda job: job.id),
        lambda: bad,
        lambda: stuck,
        lambda: sorted((job for job in running if job.resources.gpus), key=largest_first),
        lambda: sorted((job for job in running if not job.resources.gpus), key=largest_first),
        lambda: sorted((job for job in waiting if job.id not in taken), key=longest_waiting_first),
        lambda: sorted((job for job in ended if job.id not in taken), key=_newest_first),
    )
    # Without `most`, one user's running jobs, for example, would push out the others' pending ones.
    most = max(cap // DOMINANT_SHARE, FEW_JOBS)
    chosen: list[Job] = []
    seen: list[Job] = []
    for kind_of_jobs in kinds:
        if len(chosen) < cap:
            seen += (ranked := kind_of_jobs())
            within = _within(ranked, most, Counter(map(_user, chosen)))
            chosen += share_out(within, cap - len(chosen), _user)
    if len(chosen) < cap:
        taken = {job.id for job in chosen}
        chosen += share_out((job for job in seen if job.id not in taken), cap - len(chosen), _user)
    return chosen


def is_told(kind: waits.WaitKind) -> bool:
    """Whether an alert tells the owner that the job cannot start. Owners know their own holds."""
    return kind.needs_action and kind.code != "held_by_user"


def _is_told_reason(reason: str) -> bool:
    return bool((kind := waits.by_reason(reason)) and is_told(kind))


def _is_stuck(job: Job, blocked: Ids) -> bool:
    return (job.id in blocked or _is_told_reason(job.reason)) and job.state in WAITING_STATES


def _within(ranked: list[Job], most: int, held: Counter[str]) -> Iterator[Job]:
    for job in ranked:
        if (count := held[job.user]) < most:
            held[job.user] = count + 1
            yield job


def in_turns(ranked: Iterable[Job], cost: Callable[[Job], int] = lambda _: 1) -> list[Job]:
    """The jobs in an order in which users take turns: whoever has had the least comes next."""
    had: Counter[str] = Counter()
    turns = []
    for job in ranked:
        had[job.user] += cost(job)
        turns.append((had[job.user], job))
    return [job for _, job in sorted(turns, key=itemgetter(0))]


def longest_waiting_first(job: Job) -> tuple[float, int]:
    return job.submit_time or math.inf, job.id


def badly_ended(jobs: Iterable[Job]) -> Iterator[Job]:
    """The newest first, and only a few of each array."""
    of_array: Counter[int] = Counter()
    for job in sorted((job for job in jobs if job.state in BAD_ENDINGS), key=_newest_first):
        array = job.array_job_id or job.id
        of_array[array] += 1
        if of_array[array] <= BAD_OF_ONE_ARRAY:
            yield job


def _newest_first(job: Job) -> tuple[int, int]:
    return -(job.end_time or 0), job.id


HOUR = 3600
SETTLED_GPU_JOB = 600  # seconds; the many GPU jobs that end sooner would use up the allowance
# Parts of an hour's allowance.
BORROWED_SHARE, USER_SHARE, BAD_ENDINGS_SHARE = 0.2, 0.2, 0.5


class JobGroup(Enum):
    """In the order in which jobs are admitted."""

    PINNED = auto()
    BAD_ENDING = auto()
    STUCK = auto()
    GPU = auto()
    RUNNING = auto()
    WAITING = auto()
    ENDED = auto()


class Admission:
    """Remembers which jobs have series, and admits others within an allowance that refills.

    While the allowance is enough, `choose` gives what `selection.choose` gives. Otherwise a job
    loses its series only to the cap, and then stays out until its state changes. The jobs of the
    first listing are free: they are not new to a Prometheus that scraped us before a restart.
    """

    def __init__(self) -> None:
        self._shown: dict[int, str] = {}  # states by job id
        self._dropped: dict[int, str] = {}  # likewise
        self._admitted: deque[tuple[float, JobGroup, str]] = (
            deque()
        )  # in the last hour, with the user
        self._allowance = 0.0
        self._time: float | None = None
        self._refused_time = -math.inf

    def must_choose(self, queue: Queue, settings: SlurmSettings) -> bool:
        """Whether some job of this listing may be left out."""
        if len(queue.jobs) > settings.max_jobs:
            return True
        new = sum(job.id not in self._shown for job in queue.jobs)
        return new > max(0, self._allowance_at(queue.time, settings.max_new_jobs_per_hour))

    def choose(
        self, queue: Queue, settings: SlurmSettings, pinned: Ids, blocked: Ids = frozenset()
    ) -> list[Job]:
        cap, rate, now = settings.max_jobs, settings.max_new_jobs_per_hour, queue.time
        chosen = choose_jobs(self._contenders(queue, cap, pinned, blocked), cap, pinned, blocked)
        if self._time is None:
            self._allowance = rate
        else:
            self._allowance = self._allowance_at(now, rate)
            new = [job for job in chosen if job.id not in self._shown]
            admitted = self._admit(_by_kind(new, chosen, pinned, blocked, now), rate, now)
            if len(admitted) < len(new):
                self._refused_time = now
                kept = [job for job in queue.jobs if job.id in self._shown]
                chosen = choose_jobs(kept + admitted, cap, pinned, blocked)
        shown = {job.id: job.state for job in chosen}
        self._dropped |= {key: self._shown[key] for key in self._shown.keys() - shown.keys()}
        self._shown, self._time = shown, now
        return chosen

    def _allowance_at(self, now: float, rate: int) -> float:
        """An hour's worth can be saved up. A longer pause between listings counts in full."""
        if self._time is None:
            return math.inf
        return min(self._allowance, rate) + max(0, now - self._time) * rate / HOUR

    def _contenders(self, queue: Queue, cap: int, pinned: Ids, blocked: Ids) -> list[Job]:
        dropped, self._dropped = self._dropped, {}
        if not dropped or len(queue.jobs) <= cap or queue.time - self._refused_time > HOUR:
            return queue.jobs
        contenders = []
        for job in queue.jobs:
            is_as_before = job.id in dropped and dropped[job.id] == job.state
            if is_as_before and job.id not in pinned and not _is_stuck(job, blocked):
                self._dropped[job.id] = job.state
            else:
                contenders.append(job)
        return contenders

    def _admit(self, waiting: dict[JobGroup, list[Job]], rate: int, now: float) -> list[Job]:
        """First each user's and each kind's share, and then the rest, while the allowance lasts."""
        while self._admitted and not now - HOUR < self._admitted[0][0] <= now:
            self._admitted.popleft()
        admitted: dict[int, Job] = {}
        for within_shares in (True, False):
            for kind, ranked in waiting.items():
                if not (jobs := [job for job in ranked if job.id not in admitted]):
                    continue
                had = Counter(user for _, its_kind, user in self._admitted if its_kind is kind)
                room, most = self._allowance, math.inf
                if within_shares:
                    most = math.ceil(rate * USER_SHARE)
                    if kind in (
                        JobGroup.PINNED,
                        JobGroup.BAD_ENDING,
                    ):  # they cannot wait for a refill
                        room += math.ceil(rate * BORROWED_SHARE)
                    if kind is JobGroup.BAD_ENDING:
                        room = min(room, math.ceil(rate * BAD_ENDINGS_SHARE) - had.total())
                for job in share_out(jobs, max(0, int(room)), _user, most, had):
                    admitted[job.id] = job
                    self._admitted.append((now, kind, job.user))
                    self._allowance -= 1
        return list(admitted.values())


def _by_kind(
    new: Iterable[Job], chosen: Iterable[Job], pinned: Ids, blocked: Ids, now: float
) -> dict[JobGroup, list[Job]]:
    """Of running jobs, those that have held the most for the longest are first."""
    bad = {job.id for job in badly_ended(chosen)}
    kinds: dict[JobGroup, list[Job]] = {kind: [] for kind in JobGroup}

    def age(job: Job) -> float:
        return now - (job.start_time or now)

    for job in new:
        if job.id in pinned:
            kind = JobGroup.PINNED
        elif job.state in ENDED_STATES:
            kind = JobGroup.BAD_ENDING if job.id in bad else JobGroup.ENDED
        elif job.state in WAITING_STATES:
            kind = JobGroup.STUCK if _is_stuck(job, blocked) else JobGroup.WAITING
        else:
            kind = (
                JobGroup.GPU
                if job.resources.gpus and age(job) >= SETTLED_GPU_JOB
                else JobGroup.RUNNING
            )
        kinds[kind].append(job)
    kinds[JobGroup.GPU].sort(key=lambda job: -job.resources.gpu_count * age(job))
    kinds[JobGroup.RUNNING].sort(key=lambda job: -(job.resources.cpus or 1) * (1 + age(job)))
    kinds[JobGroup.WAITING].sort(key=longest_waiting_first)
    return kinds


def choose_users(weights: Iterable[tuple[str, float]], cap: int) -> tuple[set[str], int]:
    """The `cap` users with the greatest weights, and how many are left out. "" is no user."""
    greatest: dict[str, float] = {}
    for user, weight in weights:
        if user:
            greatest[user] = max(weight, greatest.get(user, weight))
    chosen = heapq.nsmallest(cap, greatest, key=lambda user: (-greatest[user], user))
    return {"", *chosen}, len(greatest) - len(chosen)
