"""Counts the runs of worker jobs as they end, from the events of Slurm's ledger."""

import time
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from exporter.core.inputs import Scrape, derived, step
from exporter.core.metrics import SUM, Labels, Table, label_text
from exporter.core.settings import Pattern
from exporter.pilots.jobs import FOUND, SURVEY, Found, Pilot, Survey, survey, worker_jobs
from exporter.slurm import privacy
from exporter.slurm.ledger.history import HISTORY, LEDGER, History, counting
from exporter.slurm.ledger.ledger import LONG_WAIT, Ledger
from exporter.slurm.ledger.tally import STATES, CounterLimits, Tally
from exporter.slurm.ledger.tracking import family
from exporter.slurm.model import Job, Queue
from exporter.workqueue.model import Roster
from exporter.workqueue.settings import Selection
from exporter.workqueue.system import ROSTER, SELECTION

MAX_WAITING = 50_000
MAX_KNOWN = 100_000
RECENT_OF_A_USER = 50

ENDED = Table("pilot", "user project", total=SUM).counter(
    "workqueue_pilot_jobs_ended_total",
    "Slurm jobs of workers that ended, by final state. A requeued job counts once for each run "
    "(JobState).",
    "state",
)
_COLUMNS = [(ENDED, (state,)) for state in STATES]


class _Ending(NamedTuple):
    job: Job  # its state is the ending
    runs: int


class PilotEndings(Tally):
    """Whether a job was a worker can depend on the catalog, so an ending waits for `count`.

    A job that was listed as a worker stays one, also when its factory has gone. One that no
    listing showed is known by the name that accounting has.
    """

    name = "pilot_endings"

    def __init__(self, patterns: Sequence[Pattern], limits: CounterLimits) -> None:
        super().__init__(limits)
        self._patterns = patterns
        self._waiting: deque[_Ending] = deque(maxlen=MAX_WAITING)
        self._known: dict[tuple[int, str], tuple[str, float]] = {}  # its project, and when last
        self._recent: dict[str, deque[Pilot]] = {}

    @staticmethod
    def fold(labels: Labels) -> Labels:
        return "", ""

    def ended(self, job: Job, state: str, runs: int) -> None:
        if _key(job) in self._known or self._may_be_worker(job):
            self._waiting.append(_Ending(replace(job, state=state), runs))

    def count(
        self,
        surveyed: Survey,
        listed: Sequence[Pilot],
        roster: Roster,
        selection: Selection,
    ) -> tuple[Pilot, ...]:
        """Counts the endings that wait. Gives each user's latest, the oldest first."""
        self._remember(listed)
        for user, project in dict.fromkeys((job.user, project) for job, project in listed):
            self.sums.open(_labels(user, project), user, _COLUMNS)
        endings = [self._waiting.popleft() for _ in range(len(self._waiting))]
        if unknown := [job for job, _ in endings if _key(job) not in self._known]:
            # The listed jobs with a factory's name tell whether such jobs may be Makeflow's.
            found = survey(Queue([*unknown, *surveyed.unsure], 0), self._patterns)
            self._remember(worker_jobs(found, roster, selection))
        for job, runs in endings:
            if known := self._known.get(_key(job)):
                labels = _labels(job.user, known[0])
                self.sums.open(labels, job.user, _COLUMNS)
                self.sums.add(labels, job.user, [((ENDED, (job.state,)), runs)])
                recent = self._recent.setdefault(job.user, deque(maxlen=RECENT_OF_A_USER))
                recent.append((job, known[0]))
        self._forget()
        return tuple(pilot for recent in self._recent.values() for pilot in recent)

    def _may_be_worker(self, job: Job) -> bool:
        found = survey(Queue([job], 0), self._patterns)
        return bool(found.named or found.unsure)

    def _remember(self, pilots: Sequence[Pilot]) -> None:
        now = time.monotonic()
        for job, project in pilots:
            self._known.pop(_key(job), None)  # the oldest stays first
            self._known[_key(job)] = (project, now)

    def _forget(self) -> None:
        """The ledger tells of a vanished job within a day."""
        since, excess = time.monotonic() - 2 * LONG_WAIT, len(self._known) - MAX_KNOWN
        old: list[tuple[int, str]] = []
        for key, (_, seen) in self._known.items():
            if seen > since and len(old) >= excess:
                break
            old.append(key)
        for key in old:
            del self._known[key]


def _key(job: Job) -> tuple[int, str]:
    return family(job), job.user


def _labels(user: str, project: str) -> Labels:
    return label_text(user), label_text(project)


def _count(
    ledger: Ledger, _: History, surveyed: Survey, found: Found, roster: Roster, selection: Selection
) -> Sequence[Pilot]:
    return ledger.use(
        PilotEndings, lambda tally: tally.count(surveyed, found.pilots, roster, selection)
    )


async def _take_endings(
    scrape: Scrape, ledger: Ledger, history: History, found: Found
) -> Sequence[Pilot] | None:
    surveyed, roster = await scrape.get(SURVEY), await scrape.get(ROSTER)
    if not (surveyed and roster and (selection := await scrape.get(SELECTION))):
        return None
    return await scrape.update(_count, ledger, history, surveyed, found, roster, selection)


# Each user's latest ended worker jobs, the oldest first, also those that Slurm has forgotten.
ENDED_WORKERS = step(_take_endings, LEDGER, HISTORY, FOUND)


def _counted(history: History, *_: object) -> History:
    """A new object, because endings can also be counted between two listings."""
    return History(history.time, history.last_runs)


COLLECTOR = counting(
    "pilot",
    PilotEndings,
    privacy.ACCOUNTING,
    after=derived(_counted, HISTORY, FOUND, ENDED_WORKERS),
)
