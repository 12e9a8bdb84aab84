"""Reads what a report needs, under the rules of privacy. Commands and pages both use it."""

import asyncio
import dataclasses
import time
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from exporter.core import words
from exporter.core.inputs import Derived, Input, Maybe, OnlyIf, Scrape
from exporter.core.source import Status
from exporter.core.target import BUILD_GRACE_SECONDS, Target
from exporter.core.thresholds import THRESHOLDS
from exporter.core.withholding import Withheld
from exporter.pilots.jobs import FOUND, Found
from exporter.pilots.runs import RUN_REPORTS, WITH_SLURM
from exporter.reports import job as job_report
from exporter.reports import queue, sources
from exporter.reports import run as run_report
from exporter.reports import status as status_report
from exporter.reports.cluster import nodes_part, partitions_part
from exporter.reports.model import NoReportError, Part, Report
from exporter.reports.run import RunView, runs_of, status_part
from exporter.service import Service, SlurmTarget
from exporter.slurm import inputs, privacy
from exporter.slurm import lookup as story_inputs
from exporter.slurm.accounting import Accounted
from exporter.slurm.backends.base import Ability
from exporter.slurm.causes import waits
from exporter.slurm.cluster import Node, Reservation
from exporter.slurm.config import SlurmConfig
from exporter.slurm.inputs import CONFIG
from exporter.slurm.jobs import DETAILED_QUEUE, QUEUE
from exporter.slurm.lookup import LastRuns, StoryRefusedError
from exporter.slurm.model import JobId, Queue
from exporter.slurm.privacy import NAMES_ALLOWED
from exporter.slurm.story import Surroundings
from exporter.workqueue.model import Roster
from exporter.workqueue.settings import Selection
from exporter.workqueue.system import CONTACTS, HAS_SOURCES, ROSTER, SELECTION

# The parts of the status as inputs, so that each is made once for each reading.
#
# This is where they obey the privacy rules: what a class withholds never reaches a report.


T = TypeVar("T")


def _unless_hidden(word: str, records: Input[T]) -> Input[T]:
    """Slurm would refuse to tell this account. To a person who asks, that is no fault."""

    def is_shown(config: SlurmConfig | None) -> bool:
        return not (config and config.hides(word))

    return OnlyIf(Derived(is_shown, Maybe(inputs.CONFIG), is_cheap=True), records)


def _hidden(config: SlurmConfig, _: bool) -> Part:
    words = [word for word in ("nodes", "partitions") if config.hides(word)]
    return Part(notes=[f"Slurm shows this account no {word} (PrivateData)." for word in words])


HIDDEN: Input[Part] = Derived(_hidden, inputs.CONFIG, inputs.WHOLE_CLUSTER, is_cheap=True)
NODES: Input[Part] = Derived(
    nodes_part, _unless_hidden("nodes", inputs.NODES), privacy.NODES, THRESHOLDS
)
_PUBLIC_NODES = _unless_hidden("nodes", story_inputs.NODES)
_PUBLIC_PARTITIONS = story_inputs.if_public(privacy.PARTITIONS, inputs.PARTITIONS)

_PARTITIONS_OF_JOBS_ALLOWED: Input[bool] = Derived(
    lambda withheld: "partition" not in withheld.labels, privacy.JOBS, is_cheap=True
)
PARTITIONS: Input[Part] = Derived(
    lambda _, *records: partitions_part(*records),
    inputs.WHOLE_CLUSTER,
    Maybe(_unless_hidden("partitions", _PUBLIC_PARTITIONS)),
    Maybe(_PUBLIC_NODES),
    Maybe(OnlyIf(_PARTITIONS_OF_JOBS_ALLOWED, OnlyIf(inputs.IS_LIVE, QUEUE))),
    THRESHOLDS,
)


def _job_totals(listed: Queue, withheld: Withheld) -> Part:
    if withheld.has_totals:
        return queue.totals(listed, withheld)
    return Part(notes=[f"Jobs are not shown, because {withheld.reason}."])


JOB_TOTALS: Input[Part] = Derived(_job_totals, QUEUE, privacy.JOBS)


def _jobs(
    listed: Queue,
    last_runs: Mapping[int, Accounted] | None,
    all_nodes: Sequence[Node] | None,
    reservations: Sequence[Reservation] | None,
    peak_shows_need: bool | None,
) -> Part:
    around = Surroundings(
        listed.time, all_nodes or (), reservations or (), peak_shows_need=bool(peak_shows_need)
    )
    return queue.part(listed, last_runs or {}, around)


_NEEDS_NODES: Input[bool] = Derived(lambda q: any(map(waits.needs_nodes, q.jobs)), QUEUE)
JOBS: Input[Part] = OnlyIf(
    privacy.NAMES_ALLOWED,
    Derived(
        _jobs,
        DETAILED_QUEUE,
        Maybe(LastRuns()),
        Maybe(OnlyIf(_NEEDS_NODES, _PUBLIC_NODES)),
        Maybe(OnlyIf(_NEEDS_NODES, story_inputs.RESERVATIONS)),
        Maybe(story_inputs.PEAK_SHOWS_NEED),
    ),
)


def _runs(
    found: Sequence[RunView], roster: Roster, selection: Selection, pilots: Found | None
) -> Part:
    factories = list(filter(selection.has_factory, roster.factories))
    return status_part(found, factories, [job for job, _ in pilots.pilots] if pilots else [])


ALL_RUNS: Input[list[RunView]] = Derived(runs_of, RUN_REPORTS)
# Worker jobs are listed for one user only. A site has too many, and each run's page has its own.
_IS_ONE_USER: Input[bool] = Derived(lambda s: bool(s.user), inputs.SETTINGS, is_cheap=True)
_OWN_WORKERS = OnlyIf(_IS_ONE_USER, OnlyIf(privacy.NAMES_ALLOWED, FOUND))
RUNS: Input[Part] = Derived(_runs, ALL_RUNS, ROSTER, SELECTION, Maybe(_OWN_WORKERS))


# Reads what a report needs. Commands and pages both get their reports here.
#
# Every `deadline` is on the monotonic clock. All readings are those that scrapes share.


ID_EXAMPLES = "A job id looks like 123, an array task like 10_4, and a component like 12+1."

# In the order of the report. Turning a collector off also keeps the status from its sources.
_PARTS: dict[Input[Part], str] = {
    HIDDEN: "node",
    NODES: "node",
    PARTITIONS: "node",
    JOB_TOTALS: "queue",
    JOBS: "job",
}


async def status(service: Service, cluster: str, deadline: float) -> Report:
    target = _cluster(service, cluster).target if cluster else service.metrics
    if not (target.sources.by_name or service.managers):
        choice = f"Choose a cluster: {', '.join(service.clusters)}."
        return Report("Status", choice, "info", evidence="A command takes it as --cluster NAME.")
    wanted = [each for each, name in _PARTS.items() if name in service.enabled and target.has(each)]
    if not cluster and _reads_runs(service):
        wanted.append(RUNS)
    evidence = _worker_jobs(service) if RUNS in wanted else ()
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
    scrape = target.begin(deadline, ALL_RUNS, *_worker_jobs(service))
    (runs,), is_complete = await _resolve(target, scrape, ALL_RUNS)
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
