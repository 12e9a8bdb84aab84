"""The input with the diagnosis of each run. It needs no Slurm, and says more where there is one."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from msgspec.structs import replace

from exporter.core.inputs import (
    Scrape,
    derived,
    optional,
    step,
)
from exporter.core.thresholds import THRESHOLDS, Thresholds
from exporter.pilots.endings import ENDED_WORKERS
from exporter.pilots.jobs import FOUND, SURVEY, Found, Pilot, Survey, is_parsl_block
from exporter.slurm import privacy
from exporter.slurm.causes.waits import Obstacles
from exporter.slurm.lookup import OBSTACLES, SURROUNDINGS
from exporter.slurm.model import ENDED_STATES, RUNNING_STATES, WAITING_STATES, Job
from exporter.workqueue.causes.diagnosis import BatchJobs, Diagnosis, Explainer, WorkflowDiagnosis
from exporter.workqueue.collectors import workflow
from exporter.workqueue.collectors.workqueue import choose
from exporter.workqueue.model import BatchJob, ManagerRun, Roster
from exporter.workqueue.roster import REMEMBERED_SECONDS, run_of
from exporter.workqueue.settings import Selection, WorkQueueSettings
from exporter.workqueue.system import ROSTER, SELECTION, SETTINGS

_PHASES: dict[str, Literal["waiting", "running", "ended"]] = {
    **dict.fromkeys(WAITING_STATES, "waiting"),
    **dict.fromkeys(RUNNING_STATES, "running"),
    **dict.fromkeys(ENDED_STATES, "ended"),
}


@dataclass(frozen=True, eq=False)
class SlurmJobs:
    """The jobs of workers and rules as causes take them, and Slurm's record of each worker job."""

    batch: BatchJobs = field(default_factory=BatchJobs)
    records: Mapping[BatchJob, Job] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class RunReports:
    managers: Sequence[Diagnosis]
    workflows: Sequence[WorkflowDiagnosis]
    slurm_records: Mapping[BatchJob, Job]


_NO_JOBS = SlurmJobs()


def batch_job(job: Job, obstacles: Obstacles, project: str = "") -> BatchJob:
    is_stuck = job.state in WAITING_STATES and obstacles.verdict(job).needs_action
    cause = obstacles.cause(job) if is_stuck else None
    return BatchJob(
        job.id,
        job.user,
        _PHASES.get(job.state, "other"),
        job.state,
        project=project,
        reason=job.reason,
        waits_its_turn=not is_stuck,
        obstacle=cause.evidence if cause else "",
        next_step=cause.next_step if cause else "",
        is_block=is_parsl_block(job),
        count=job.tasks or 1,
        submit_time=job.submit_time,
        start_time=job.start_time,
        end_time=job.end_time,
        time_limit=job.time_limit,
        exit_code=job.exit_code,
    )


def _slurm_jobs(
    surveyed: Survey, found: Found, obstacles: Obstacles, ended: Sequence[Pilot] | None
) -> SlurmJobs:
    # The ledger also has runs that were requeued. The queue's record of a job replaces its own.
    final = [(job, project) for job, project in ended or () if job.state in ENDED_STATES]
    records = {batch_job(job, obstacles, project): job for job, project in (*final, *found.pilots)}
    unsure = [batch_job(job, obstacles) for job in surveyed.unsure]
    return SlurmJobs(BatchJobs(list(records), unsure), records)


# Accounting tells of those that no listing showed.
_ENDED_WORKERS = privacy.if_public(privacy.ACCOUNTING, ENDED_WORKERS)
_SLURM_JOBS = privacy.if_public(
    privacy.JOBS, derived(_slurm_jobs, SURVEY, FOUND, OBSTACLES, optional(_ENDED_WORKERS))
)


def _shown(roster: Roster, settings: WorkQueueSettings, selection: Selection) -> Roster:
    elsewhere = {contact.name for contact in roster.contacts if contact.is_elsewhere}
    managers = list(filter(selection.has_manager, roster.managers))
    here = [each for each in managers if each.name not in elsewhere]
    factories = list(filter(selection.has_factory, roster.factories))
    chosen = choose(here, factories, settings).managers
    probed = [each for each in managers if each.name in elsewhere]
    workflows = workflow.chosen(roster.workflows, selection, settings.max_managers)
    gone = filter(selection.has_manager, _gone(roster))
    return replace(roster, managers=[*chosen, *probed, *gone], workflows=workflows)


def _gone(roster: Roster) -> list[ManagerRun]:
    """A manager that only queries showed has no series once it has gone, but keeps its verdict."""
    known, since = {each.key for each in roster.managers}, time.time() - REMEMBERED_SECONDS
    last = (each.last for each in roster.contacts if each.state == "gone")
    return [
        replace(run_of(each), reporting=False, is_queried=True, has_gone=True)
        for each in last
        if each and each.key not in known and each.report_time > since
    ]


def _explain(
    explainer: Explainer,
    roster: Roster,
    shown: Roster,
    slurm: SlurmJobs,
    now: int,
    settings: WorkQueueSettings,
    limits: Thresholds,
) -> RunReports:
    found = explainer.explain(
        roster, shown, slurm.batch, now, settings.straggler_after, limits, settings.stall_after
    )
    return RunReports(found.managers, found.workflows, slurm.records)


async def _diagnose(
    scrape: Scrape,
    roster: Roster,
    settings: WorkQueueSettings,
    selection: Selection,
    limits: Thresholds,
) -> RunReports:
    shown = await scrape.build(_shown, roster, settings, selection)
    # Only a scrape that reads worker jobs anyway has Slurm's evidence. Any other asks it nothing.
    slurm = await scrape.get(_SLURM_JOBS) if FOUND in scrape.inputs else None
    # A workflow that is stuck writes nothing, so only the time that passes shows it.
    now, explainer = int(time.time()), scrape.state(Explainer)
    return await scrape.update(
        _explain, explainer, roster, shown, slurm or _NO_JOBS, now, settings, limits
    )


RUN_REPORTS = step(_diagnose, ROSTER, SETTINGS, SELECTION, THRESHOLDS)
# A command or a page that wants Slurm's evidence begins its scrape with all of these.
WITH_SLURM = (RUN_REPORTS, _SLURM_JOBS, *SURROUNDINGS)
