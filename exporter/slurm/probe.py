"""One job's story as series, for `/probe?job=`."""

import asyncio
from collections.abc import Collection

from exporter.core.metrics import Samples, Table, label_text
from exporter.core.target import Answer, Outcome, Target
from exporter.slurm.causes.waits import Obstacles
from exporter.slurm.collectors import job as job_series
from exporter.slurm.collectors import placement, usage
from exporter.slurm.collectors.job import build_causes, build_last_runs
from exporter.slurm.lookup import StoryReader
from exporter.slurm.settings import SlurmSettings
from exporter.slurm.story import JobStory

MAX_RUNS = 100

FOUND = Table("job").gauge(
    "hpc_exporter_probe_job_found",
    "1 if the controller or accounting has the job of /probe?job=, and 0 if neither has it. It is "
    "absent if one of them did not answer. While hpc_exporter_withheld is 1, accounting is not "
    "asked.",
)
FACTOR = Table("job", "job_id").gauge(
    "slurm_job_priority_factor",
    "The points that each factor adds to a pending job's priority: age, association, fair_share, "
    "job_size, partition, qos, site, tres and nice. Only /probe?job= has it (sprio).",
    "factor",
)
_run = Table("job", "job_id run")
RUN = _run.gauge(
    "slurm_job_run_info",
    f"Always 1, for each of the job's last {MAX_RUNS} finished runs. Run 1 is the oldest. Only "
    "/probe?job= has it (sacct State, NodeList).",
    "state node_list",
)
RUN_START = _run.gauge(
    "slurm_job_run_start_time_seconds",
    "When this run of the job started. Only /probe?job= has it (sacct Start).",
)
RUN_END = _run.gauge(
    "slurm_job_run_end_time_seconds",
    "When this run of the job ended. Only /probe?job= has it (sacct End).",
)


class JobProbe:
    def __init__(self, stories: StoryReader, settings: SlurmSettings) -> None:
        self._stories, self._settings = stories, settings

    async def answer(
        self, target: Target, job_id: str, deadline: float, names: Collection[str]
    ) -> Answer:
        """The series of the collectors in `names`. StoryRefusedError if it must not answer."""
        found = await self._stories.read(target, job_id, deadline, with_usage="usage" in names)
        own = Samples()
        own.set(FOUND, (), bool(found.story) if found.is_certain else None)
        outcomes = [Outcome("job", own, withheld=found.withheld)]
        if found.story:
            outcomes += await asyncio.to_thread(self._series, found.story)
        return Answer(found.statuses, [each for each in outcomes if each.collector in names])

    def _series(self, story: JobStory) -> list[Outcome]:
        job, around = story.job, story.around
        runs = {job.id: story.runs[-1]} if story.runs else {}
        places = {job.id: around.position} if around.position else {}
        return [
            Outcome("job", job_series.build([job], 0)),
            Outcome("job", build_causes([job], runs, Obstacles(around), places)),
            Outcome("job", build_last_runs([job], runs)),
            Outcome("job", _runs_and_factors(story)),
            Outcome("placement", placement.build([job], self._settings.max_job_nodes)),
            Outcome("usage", usage.build([job], {}, [job])),
        ]


def _runs_and_factors(story: JobStory) -> Samples:
    samples, job_id = Samples(), str(story.job.id)
    for name, points in story.factors:
        samples[FACTOR][job_id, name] = points
    for number, run in list(enumerate(story.runs, 1))[-MAX_RUNS:]:
        key = (job_id, str(number))
        samples[RUN][*key, run.job.state, label_text(run.job.node_list)] = 1
        samples.set(RUN_START, key, run.job.start_time)
        samples.set(RUN_END, key, run.job.end_time)
    return samples
