"""Reads what a report needs. Commands and pages both get their reports here.

Every `deadline` is on the monotonic clock. All readings are those that scrapes share.
"""

import asyncio
import dataclasses
import time
from typing import Any

from exporter.core import words
from exporter.core.scrape import Input, Scrape
from exporter.core.source import Status
from exporter.core.target import BUILD_GRACE_SECONDS, Target
from exporter.explain.reports import job as job_report
from exporter.explain.reports import run as run_report
from exporter.explain.reports import sources
from exporter.explain.reports import status as status_report
from exporter.explain.reports.model import NoReportError, Part, Report
from exporter.pilots.reports import WITH_SLURM
from exporter.service import Service, SlurmTarget
from exporter.slurm.backends.base import Ability
from exporter.slurm.inputs import CONFIG
from exporter.slurm.job_id import JobId
from exporter.slurm.privacy import NAMES_ALLOWED
from exporter.slurm.story_reader import StoryRefusedError
from exporter.views import inputs
from exporter.workqueue.inputs import CONTACTS, HAS_SOURCES

ID_EXAMPLES = "A job id looks like 123, an array task like 10_4, and a component like 12+1."

# In the order of the report. Turning a collector off also keeps the status from its sources.
_PARTS: dict[Input[Part], str] = {
    inputs.HIDDEN: "node",
    inputs.NODES: "node",
    inputs.PARTITIONS: "node",
    inputs.JOB_TOTALS: "queue",
    inputs.JOBS: "job",
}


async def status(service: Service, cluster: str, deadline: float) -> Report:
    target = _cluster(service, cluster).target if cluster else service.metrics
    if not (target.sources.by_name or service.managers):
        choice = f"Choose a cluster: {', '.join(service.clusters)}."
        return Report("Status", choice, "info", evidence="A command takes it as --cluster NAME.")
    wanted = [each for each, name in _PARTS.items() if name in service.enabled and target.has(each)]
    if not cluster and _reads_runs(service):
        wanted.append(inputs.RUNS)
    evidence = _worker_jobs(service) if inputs.RUNS in wanted else ()
    probed = [] if cluster else await _ask_probed_managers(service, deadline)
    scrape = target.begin(deadline, *wanted, *evidence)
    (config, is_named, *parts), is_complete = await _resolve(
        target, scrape, CONFIG, NAMES_ALLOWED, *wanted
    )
    statuses = [*scrape.statuses(), *probed]
    notes = [] if is_complete else ["Some parts are still being worked out. Reload the page."]
    if service.clusters and not cluster:
        notes.append(f"Not in this report: the clusters {', '.join(service.clusters)}.")
    name = cluster or (config.cluster_name if config else "")
    user = service.slurm[cluster].slurm.settings.user if cluster in service.slurm else None
    title = (
        "Status" + (f" of {name}" if name else "") + (f" for {user}" if user and is_named else "")
    )
    own = Part(list(sources.findings(statuses)), notes=notes)
    return status_report.report(title, [own, *filter(None, parts)])


async def job(service: Service, cluster: str, job_id: str, deadline: float) -> Report:
    try:
        wanted = JobId.parse(job_id.strip())
    except ValueError:
        raise NoReportError(400, f'"{job_id[:40]}" is not a job id. {ID_EXAMPLES}') from None
    chosen = _cluster(service, cluster)
    try:
        lookup = await chosen.slurm.stories.read(chosen.target, str(wanted), deadline)
    except StoryRefusedError as refusal:
        # What cannot be read counts as private, but the reader must hear that Slurm is down.
        if refusal.outage:
            raise _unanswered(f"Job {wanted}", sources.failures(refusal.outage)) from None
        message = f"Job {wanted} cannot be shown: {refusal}."
        raise NoReportError(refusal.status, message, refusal.retry_seconds) from None
    failures = sources.failures(lookup.statuses)
    if lookup.story:
        notes = [f"This report may lack something. {each}" for each in failures]
        notes += [f"Accounting is not shown, because {lookup.withheld}."] if lookup.withheld else []
        return await asyncio.to_thread(job_report.report, wanted, lookup.story, notes)
    if not lookup.is_certain:
        raise _unanswered(f"Job {wanted}", failures)
    raise NoReportError(404, await _why_unknown(wanted, chosen, lookup.withheld, deadline))


async def run(service: Service, name: str | None, deadline: float) -> Report:
    """`name` is a manager's, a workflow's or a project's. None asks for the newest logged run."""
    target = service.metrics
    if not _reads_runs(service):
        raise NoReportError(404, f"No Work Queue or TaskVine source is read. {ID_EXAMPLES}")
    probed = await _ask_probed_managers(service, deadline)
    scrape = target.begin(deadline, inputs.ALL_RUNS, *_worker_jobs(service))
    (runs,), is_complete = await _resolve(target, scrape, inputs.ALL_RUNS)
    failures = sources.failures([*scrape.statuses(), *probed])
    found = _named(runs or [], name)
    if not found:
        what = "The logs hold no run." if name is None else f'No run is named "{name[:100]}".'
        if failures or not is_complete:
            raise _unanswered("The run", failures)
        raise NoReportError(404, what if name is None else f"{what} {ID_EXAMPLES}")
    notes = [f"This report may lack something. {each}" for each in failures]
    if others := [each.name for each in found[1:]]:
        notes.append(f"This is the newest of {len(found):,} runs. Others: {words.some(others)}.")
    return run_report.report(found[0], notes)


def with_sources(report: Report, service: Service) -> Report:
    by_path = {path: each.sources.by_name.values() for path, each in service.by_path().items()}
    table = sources.table(by_path, time.time())
    return dataclasses.replace(report, sections=[*report.sections, table])


def _unanswered(what: str, failures: list[str]) -> NoReportError:
    return NoReportError(503, " ".join([f"{what} could not be looked up.", *failures]))


def _named(runs: list[run_report.RunView], name: str | None) -> list[run_report.RunView]:
    if name is None:
        return [each for each in runs if each.is_logged]
    exact = [r for r in runs if name in (r.name, r.flow and r.flow.workflow.name)]
    return exact or [each for each in runs if each.project == name]


def _cluster(service: Service, name: str) -> SlurmTarget:
    if name in service.slurm:
        return service.slurm[name]
    if name:
        missing = f'No cluster is named "{name[:64]}".'
    else:
        missing = "There is no default cluster." if service.clusters else "Slurm is not read here."
    choice = f" Choose a cluster: {', '.join(service.clusters)}." if service.clusters else ""
    raise NoReportError(404, missing + choice)


def _reads_runs(service: Service) -> bool:
    has_sources = service.metrics.has(HAS_SOURCES) or bool(service.managers)
    return has_sources and "workqueue" in service.enabled


def _worker_jobs(service: Service) -> tuple[Input[Any], ...]:
    return WITH_SLURM if "pilot" in service.enabled else ()


async def _resolve(target: Target, scrape: Scrape, *wanted: Input[Any]) -> tuple[list[Any], bool]:
    """The values, with None for each that is not ready in time, and whether all were."""
    tasks = [scrape.get(each) for each in wanted]
    limit = scrape.deadline + BUILD_GRACE_SECONDS - time.monotonic()
    _, late = await asyncio.wait(tasks, timeout=None if target.sources.once else limit)
    return [None if task in late else task.result() for task in tasks], not late


async def _ask_probed_managers(service: Service, deadline: float) -> list[Status]:
    """/metrics knows only what they last told a probe. They get half of the time."""
    if "workqueue" not in service.enabled:
        return []
    halfway = (time.monotonic() + deadline) / 2
    scrapes = [each.begin(halfway, CONTACTS) for each in service.managers.values()]
    await asyncio.gather(*(scrape.get(CONTACTS) for scrape in scrapes))
    return [each for scrape in scrapes for each in scrape.statuses()]


async def _why_unknown(wanted: JobId, cluster: SlurmTarget, withheld: str, deadline: float) -> str:
    if not cluster.slurm.can(Ability.LIVE):
        return f"The saved files have no job {wanted}."
    config = await cluster.target.begin(deadline).get(CONFIG)
    missing = f"Slurm has no job {wanted}"
    if user := cluster.slurm.settings.user:
        missing += f" of {user}"
    elif config and config.hides("jobs") is not False:
        missing += " that this account may see (PrivateData)"
    if config and config.has_accounting and not withheld:
        return f"{missing}, in its queue or in accounting."
    why = f"accounting is not shown, because {withheld}" if withheld else "there is no accounting"
    return f"{missing} in its queue. An ended job leaves the queue soon, and {why}."
