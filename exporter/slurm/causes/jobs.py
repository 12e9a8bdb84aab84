"""Why a job waits, ended badly or was requeued, and what it wastes."""

from exporter.core.causes import Cause
from exporter.slurm.causes import endings, waits, waste
from exporter.slurm.causes.waits import Obstacles
from exporter.slurm.history.runs import Accounted
from exporter.slurm.model import WAITING_STATES, Job
from exporter.slurm.story import JobStory, last_run


def causes(story: JobStory) -> list[Cause]:
    """What holds the job now, what ended its last run, and its waste. Empty if all is well."""
    faults = listed_causes(story.job, story.last_run, Obstacles(story.around))
    return faults + waste.causes(story)


def listed_causes(job: Job, accounted: Accounted | None, obstacles: Obstacles) -> list[Cause]:
    """What a listing allows. `accounted` is the job's last finished run, if accounting has one."""
    run = last_run(job, accounted)
    waiting = waits.cause(job, obstacles) if job.state in WAITING_STATES else None
    ended = endings.cause(job, run, obstacles.around) if run else None
    return [cause for cause in (waiting, ended) if cause]


def codes(job: Job, accounted: Accounted | None, obstacles: Obstacles) -> list[str]:
    """The codes of `listed_causes`, without the cost of a sentence for each waiting job."""
    run = last_run(job, accounted)
    waiting = waits.kind(job, obstacles) if job.state in WAITING_STATES else None
    ended = endings.cause(job, run, obstacles.around) if run else None
    return [each.code for each in (waiting, ended) if each]
