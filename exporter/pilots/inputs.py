"""What is found by joining Slurm's jobs to Work Queue's managers."""

from typing import NamedTuple

from exporter.core.inputs import Derived, LastKnown, Maybe
from exporter.core.scrape import Input, Providers
from exporter.pilots.jobs import Joined, Pilot, Survey, manager_jobs, survey, worker_jobs
from exporter.slurm.job_inputs import DETAILED_QUEUE, PINNED
from exporter.slurm.model import RUNNING_STATES
from exporter.workqueue.inputs import ROSTER, SELECTION, SETTINGS
from exporter.workqueue.model import Roster
from exporter.workqueue.selection import Selection
from exporter.workqueue.settings import WorkQueueSettings

PIN_PATIENCE = 1.0  # a slow catalog must not make the job series miss the scrape's deadline


class Found(NamedTuple):
    """Its jobs are copies that have their run time."""

    joined: list[Joined]
    pilots: list[Pilot]


def find(
    surveyed: Survey, roster: Roster | None, settings: WorkQueueSettings, selection: Selection
) -> Found:
    roster = roster or Roster([], [], frozenset(), [], listings_up=False)
    distinct = [each for each in roster.managers if not each.may_repeat]
    joined = manager_jobs(distinct, surveyed, settings.job_directory)
    selected = [each for each in joined if selection.has_manager(each.manager)]
    pilots = worker_jobs(surveyed, roster, selection)
    # One call, because each walks the whole queue.
    jobs = iter(surveyed.queue.current([*(j.job for j in selected), *(job for job, _ in pilots)]))
    return Found(
        [each._replace(job=next(jobs)) for each in selected],
        [(next(jobs), project) for _, project in pilots],
    )


def _holders(found: Found) -> frozenset[int]:
    """The jobs that hold a manager or a worker."""
    running = (job.id for job, _ in found.pilots if job.state in RUNNING_STATES)
    return frozenset([*(each.job.id for each in found.joined), *running])


SURVEY: Input[Survey] = Derived(
    lambda queue, settings: survey(queue, settings.worker_job_name), DETAILED_QUEUE, SETTINGS
)
FOUND: Input[Found] = Derived(find, SURVEY, ROSTER, SETTINGS, SELECTION)
_FOUND_SOON: Input[Found] = Derived(
    find, SURVEY, Maybe(LastKnown(ROSTER, PIN_PATIENCE)), SETTINGS, SELECTION
)

PROVIDERS: Providers = {PINNED: Derived(_holders, _FOUND_SOON)}
