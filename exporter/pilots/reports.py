"""The input with the report on each run. It needs no Slurm, and says more where there is one."""

import time
from collections.abc import Sequence

from exporter.core.inputs import Derived, Kept, Maybe, OnlyIf
from exporter.core.scrape import Input, Scrape, Wiring
from exporter.explain.runs import Explainer, RunReports, Shown, SlurmJobs
from exporter.pilots.collectors.pilot_endings import ENDED_WORKERS
from exporter.pilots.inputs import FOUND, SURVEY, Found
from exporter.pilots.survey import Survey
from exporter.pilots.workers import Pilot
from exporter.slurm import privacy
from exporter.slurm.model import ENDED_STATES
from exporter.workqueue.collectors import caps, workflow
from exporter.workqueue.inputs import ROSTER, SELECTION, SETTINGS
from exporter.workqueue.model import Roster
from exporter.workqueue.selection import Selection
from exporter.workqueue.settings import WorkQueueSettings


def _slurm_jobs(surveyed: Survey, found: Found, ended: Sequence[Pilot] | None) -> SlurmJobs:
    # The ledger also has runs that were requeued. The queue's record of a job replaces its own.
    final = [(job, project) for job, project in ended or () if job.state in ENDED_STATES]
    return SlurmJobs([*final, *found.pilots], surveyed.unsure)


_SLURM_JOBS = OnlyIf(
    privacy.NAMES_ALLOWED, Derived(_slurm_jobs, SURVEY, FOUND, Maybe(ENDED_WORKERS))
)


class _IfRead(Input[SlurmJobs]):
    """Slurm's jobs, in a scrape that reads worker jobs anyway. Any other asks Slurm nothing."""

    def is_available(self, wiring: Wiring) -> bool:
        return True

    async def resolve(self, scrape: Scrape) -> SlurmJobs:
        jobs = await scrape.get(_SLURM_JOBS) if FOUND in scrape.inputs else None
        return jobs or SlurmJobs()


class _Clock(Input[int]):
    """A workflow that is stuck writes nothing, so only the time that passes shows it."""

    def is_available(self, wiring: Wiring) -> bool:
        return True

    async def resolve(self, scrape: Scrape) -> int:
        return int(time.time())


def _shown(roster: Roster, settings: WorkQueueSettings, selection: Selection) -> Shown:
    elsewhere = {contact.name for contact in roster.contacts if contact.is_elsewhere}
    managers = list(filter(selection.has_manager, roster.managers))
    here = [each for each in managers if each.name not in elsewhere]
    factories = list(filter(selection.has_factory, roster.factories))
    chosen = caps.choose(here, factories, settings).managers
    probed = [each for each in managers if each.name in elsewhere]
    workflows = workflow.chosen(roster.workflows, selection, settings.max_managers)
    return Shown([*chosen, *probed], workflows)


def _explain(
    explainer: Explainer,
    roster: Roster,
    shown: Shown,
    slurm: SlurmJobs,
    now: int,
    settings: WorkQueueSettings,
) -> RunReports:
    return explainer.explain(roster, shown, slurm, now, settings.straggler_after)


_SHOWN = Derived(_shown, ROSTER, SETTINGS, SELECTION)

# A command or a page that wants Slurm's evidence begins its scrape with all of WITH_SLURM.
RUN_REPORTS: Input[RunReports] = Derived(
    _explain, Kept(Explainer), ROSTER, _SHOWN, _IfRead(), _Clock(), SETTINGS
)
WITH_SLURM = (RUN_REPORTS, _SLURM_JOBS)
