"""One job in full, for `/probe?job=`."""

import asyncio
import re
import time
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from exporter.core.budget import Budget
from exporter.core.health import Outcome
from exporter.core.metrics import Samples, Table
from exporter.core.scrape import Scrape
from exporter.core.source import Policy, Source, Sources
from exporter.core.target import Answer, Target
from exporter.slurm import gpus
from exporter.slurm.backends.base import Ability, Backend
from exporter.slurm.collectors import job as job_series
from exporter.slurm.collectors import placement, usage
from exporter.slurm.inputs import CONFIG
from exporter.slurm.job_inputs import DETAILED_QUEUE, USAGE_POLLER
from exporter.slurm.model import RUNNING_STATES, Job, Usage
from exporter.slurm.parse.ranges import index_ranges
from exporter.slurm.pollers.usage import readable, sample_key
from exporter.slurm.privacy import NAMES_ALLOWED
from exporter.slurm.rate_share import RateShare
from exporter.slurm.settings import SlurmSettings

DETAILS_KEPT_SECONDS = 60

FOUND = Table("job").gauge(
    "hpc_exporter_probe_job_found",
    "On /probe?job=: 1 if Slurm lists the job, 0 if not; absent if Slurm gave no reading.",
)

_JOB_ID = re.compile(r"([0-9]{1,10})(?:([_+ ])([0-9]{1,7}))?")


class ProbeRefusedError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class JobId:
    """`12`, the array task `12_3`, or the component `12+1`, whose `+` a URL turns into a space."""

    def __init__(self, text: str) -> None:
        found = _JOB_ID.fullmatch(text)
        if not found:
            raise ProbeRefusedError(400, "job must be 12, an array task 12_3 or a component 12+1")
        self._id, self._kind, self._part = int(found[1]), found[2], int(found[3] or 0)

    def find(self, jobs: Sequence[Job]) -> Job | None:
        if self._kind == "_":
            fitting = (job for job in jobs if job.array_job_id == self._id and self._holds(job))
        elif self._kind:
            # Components take their ids in order, when the job is submitted.
            parts = sorted((job for job in jobs if job.het_job_id == self._id), key=lambda j: j.id)
            return parts[self._part] if self._part < len(parts) else None
        else:
            fitting = (job for job in jobs if job.id == self._id)
        return next(fitting, None)

    def _holds(self, job: Job) -> bool:
        ranges = index_ranges(job.array_task_id) if job.tasks and job.array_task_id else ()
        return any(self._part in each for each in ranges)


class JobProbe:
    """Answers from the shared listing, and shares `scontrol show job` among the probes of a job.

    Those details are kept for a minute, or until the job changes.
    """

    def __init__(self, backend: Backend, settings: SlurmSettings, rate: RateShare) -> None:
        self._backend, self._settings, self._rate = backend, settings, rate
        self._budget = Budget(settings.probes_per_minute)
        self._kept: dict[tuple[int, str, int | None], tuple[float, Source[Job]]] = {}

    async def answer(
        self, target: Target, job_id: str, deadline: float, names: Collection[str]
    ) -> Answer:
        """The series of the collectors in `names`. ProbeRefusedError if it must not answer."""
        wanted = JobId(job_id)
        scrape = target.begin(deadline, DETAILED_QUEUE)
        queue, allowed = await asyncio.gather(scrape.get(DETAILED_QUEUE), scrape.get(NAMES_ALLOWED))
        if not allowed:
            raise ProbeRefusedError(
                403, "PrivateData hides jobs, or could not be read: see --slurm.publish-private"
            )
        outcomes = []
        if queue:
            job = await asyncio.to_thread(wanted.find, queue.jobs)
            found = Samples()
            found.set(FOUND, (), job is not None)
            outcomes.append(Outcome("job", found))
            if job:
                [job] = queue.current([job])
                job = await self._add_details(job, scrape, target.sources)
                sampled = await _sample(job, scrape) if "usage" in names else {}
                outcomes += [
                    Outcome("job", job_series.build([job], 0)),
                    Outcome("placement", placement.build([job], self._settings.max_job_nodes)),
                    Outcome("usage", usage.build([job], sampled, job.state in RUNNING_STATES)),
                ]
        return Answer(
            list(scrape.statuses()), [each for each in outcomes if each.collector in names]
        )

    async def close(self) -> None:
        await asyncio.gather(*(source.close() for _, source in self._kept.values()))

    async def _add_details(self, job: Job, scrape: Scrape, sources: Sources) -> Job:
        if Ability.JOB_DETAILS not in self._backend.abilities:
            return job
        now, key = time.monotonic(), (job.id, job.state, job.start_time)
        self._kept = {k: v for k, v in self._kept.items() if v[0] > now or v[1].busy}
        if key not in self._kept:
            if not self._budget.has_room:
                limit = f"{self._budget.per_minute} jobs a minute (--slurm.probes-per-minute)"
                raise ProbeRefusedError(429, f"probes may ask Slurm about {limit}")
            if not self._rate.try_spend(2):
                return job
            self._budget.spend()
            policy = Policy(at_least=lambda: DETAILS_KEPT_SECONDS)
            source = Source("scontrol-probe", lambda: self._backend.details(job), sources, policy)
            self._kept[key] = (now + DETAILS_KEPT_SECONDS, source)
        shown = await scrape.read(self._kept[key][1])
        if shown is None:
            return job
        return gpus.with_allocations(replace(job, details=shown.details), shown.allocations)


async def _sample(job: Job, scrape: Scrape) -> dict[int, Usage]:
    poller, config = await asyncio.gather(scrape.get(USAGE_POLLER), scrape.get(CONFIG))
    if not (poller and config):
        return {}
    if readable([job], config) and (call := poller.ask(job)):
        await asyncio.wait([call], timeout=scrape.deadline - time.monotonic())
    sample = poller.snapshot().get(sample_key(job))
    return {job.id: sample} if sample else {}
