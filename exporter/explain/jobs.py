"""Why a job waits, ended badly or was requeued, and what it wastes."""

from exporter.explain import job_endings, job_waits, job_waste
from exporter.explain.cause import Cause
from exporter.explain.job_waits import Obstacles
from exporter.slurm.history.runs import Accounted
from exporter.slurm.model import WAITING_STATES, Job
from exporter.slurm.story import JobStory, last_run


def causes(story: JobStory) -> list[Cause]:
    """What holds the job now, what ended its last run, and its waste. Empty if all is well."""
    faults = listed_causes(story.job, story.last_run, Obstacles(story.around))
    return faults + job_waste.causes(story)


def listed_causes(job: Job, accounted: Accounted | None, obstacles: Obstacles) -> list[Cause]:
    """What a listing allows. `accounted` is the job's last finished run, if accounting has one."""
    run = last_run(job, accounted)
    waits = job_waits.cause(job, obstacles) if job.state in WAITING_STATES else None
    ended = job_endings.cause(job, run, obstacles.around) if run else None
    return [cause for cause in (waits, ended) if cause]


def codes(job: Job, accounted: Accounted | None, obstacles: Obstacles) -> list[str]:
    """The codes of `listed_causes`, without the cost of their sentences."""
    run = last_run(job, accounted)
    waits = job_waits.code(job, obstacles) if job.state in WAITING_STATES else None
    ended = job_endings.code(job, run, obstacles.around) if run else None
    return [code for code in (waits, ended) if code]
