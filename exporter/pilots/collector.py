"""The collector `pilot`, over the readings that the scrape has anyway."""

import asyncio
import time

from exporter.core.background import Tasks
from exporter.core.metrics import Samples, label_text
from exporter.core.scrape import Memo, Scrape
from exporter.pilots import metrics, workers
from exporter.pilots.endings import PilotEndings
from exporter.pilots.join import Joined, join
from exporter.pilots.survey import Survey, survey, time_left
from exporter.slurm.config import SlurmConfig
from exporter.slurm.model import RUNNING_STATES
from exporter.slurm.queue import Queue
from exporter.slurm.system import Slurm
from exporter.workqueue.collectors.manager import labels_of
from exporter.workqueue.model import Roster
from exporter.workqueue.system import WorkQueue

PIN_PATIENCE = 1.0  # a slow catalog must not make the job series miss the scrape's deadline

_Found = tuple[list[Joined], list[workers.Pilot]]


class Pilots:
    name = "pilot"

    def __init__(self, slurm: Slurm, workqueue: WorkQueue, counter_hold: float) -> None:
        self._slurm, self._workqueue = slurm, workqueue
        self._endings = PilotEndings(time.time(), counter_hold)
        self._roster = Roster([], [], frozenset(), [], listings_up=False)  # the last one read
        self._pinned: frozenset[int] = frozenset()
        self._late = Tasks()
        self._surveys: Memo[Survey] = Memo()
        self._findings: Memo[_Found] = Memo()
        self._pins: Memo[frozenset[int]] = Memo()
        self._series: Memo[Samples] = Memo()
        slurm.want_pilots(self.pin)

    async def collect(self, scrape: Scrape) -> Samples | None:
        async def read_slurm() -> Survey | None:
            queue = await self._slurm.read_queue(scrape)
            return None if queue is None else await self._survey(queue)

        surveyed, roster, site, may_name = await asyncio.gather(
            read_slurm(),
            self._read_roster(scrape),
            self._slurm.read_site(scrape),
            self._slurm.names_allowed(scrape),
        )
        if surveyed is None:
            return None
        found = await self._findings.get(self._find, surveyed, roster)
        live_site = None if scrape.once else site
        return await self._series.get(self._build, surveyed, roster, found, live_site, may_name)

    async def pin(self, scrape: Scrape, queue: Queue) -> frozenset[int]:
        """The jobs that hold a manager or a worker."""
        if not scrape.collectors.isdisjoint(("workqueue", "pilot")):
            reading = self._late.start(self._read_roster(scrape))
            await asyncio.wait([reading], timeout=None if scrape.once else PIN_PATIENCE)
        found = await self._findings.get(self._find, await self._survey(queue), self._roster)
        pinned = await self._pins.get(_holders, found)
        if pinned is not self._pinned and pinned != self._pinned:
            self._pinned = pinned
        return self._pinned

    async def _read_roster(self, scrape: Scrape) -> Roster:
        roster = self._roster = await self._workqueue.watch.read(scrape)
        return roster

    async def _survey(self, queue: Queue) -> Survey:
        return await self._surveys.get(survey, queue, self._workqueue.settings.worker_job_name)

    def _find(self, surveyed: Survey, roster: Roster) -> _Found:
        selection, directory = self._workqueue.selection, self._workqueue.settings.job_directory
        joined = join(roster.managers, surveyed, directory)
        selected = [each for each in joined if selection.has_manager(each.manager)]
        return selected, workers.find(surveyed, roster, selection)

    def _build(
        self,
        surveyed: Survey,
        roster: Roster,
        found: _Found,
        site: SlurmConfig | None,
        may_name: bool,
    ) -> Samples:
        joined, pilots = found
        samples, now = Samples(), surveyed.queue.time
        naming: workers.Naming = label_text if may_name else lambda _: ""
        for manager, job, method in joined if may_name else ():
            samples.set(metrics.MANAGER_JOB, (manager.name, str(job.id), method), 1)
            samples.set(metrics.MANAGER_TIME_LEFT, labels_of(manager), time_left(job, now))
        workers.fill_jobs(samples, pilots, now, naming)
        workers.fill_use(samples, pilots, roster, naming)
        if site:  # saved files and `once` have no history
            ended = self._endings.update(surveyed, pilots, site)[metrics.ENDED]
            for (user, project, state), runs in ended.items():
                samples.add(metrics.ENDED, (naming(user), naming(project), state), runs)
        return samples


def _holders(found: _Found) -> frozenset[int]:
    joined, pilots = found
    running = (job.id for job, _ in pilots if job.state in RUNNING_STATES)
    return frozenset([*(each.job.id for each in joined), *running])
