"""Reads what a report needs, under the rules of privacy. Commands and pages both use it.

Every `deadline` is on the monotonic clock. All readings are those that scrapes share.
"""

import asyncio
import dataclasses
import time
from collections.abc import Awaitable, Mapping, Sequence
from typing import Any, NamedTuple

from exporter.core import words
from exporter.core.errors import SourceError
from exporter.core.inputs import Input, Scrape, derived, optional, step
from exporter.core.output import OutputReader
from exporter.core.source import Status
from exporter.core.target import PUBLIC, Target
from exporter.core.thresholds import THRESHOLDS
from exporter.core.withholding import Withheld
from exporter.pilots.jobs import FOUND, Found
from exporter.pilots.runs import RUN_REPORTS, WITH_SLURM
from exporter.reports import health, job_output, queue, sources
from exporter.reports import job as job_report
from exporter.reports import run as run_report
from exporter.reports import status as status_report
from exporter.reports.cluster import failing_part, nodes_part, partitions_part
from exporter.reports.model import Finding, NoReportError, Part, Report
from exporter.reports.run import RunView, runs_of, runs_table, status_part
from exporter.service import Service, SlurmTarget
from exporter.slurm import inputs, lookup, privacy
from exporter.slurm.accounting import Accounted
from exporter.slurm.backends.base import Ability
from exporter.slurm.causes import endings
from exporter.slurm.cluster import Reservation
from exporter.slurm.collectors.endings import FAILING_USERS_BY_NODE
from exporter.slurm.collectors.queue import COLLECTOR as QUEUE_COLLECTOR
from exporter.slurm.config import SlurmConfig
from exporter.slurm.inputs import CONFIG
from exporter.slurm.jobs import DETAILED_QUEUE, QUEUE
from exporter.slurm.lookup import StoryRefusedError, unless_hidden
from exporter.slurm.model import JobId, Queue
from exporter.slurm.settings import SlurmSettings
from exporter.slurm.sources import PINGS
from exporter.slurm.story import JobStory
from exporter.workqueue.model import Roster
from exporter.workqueue.settings import Selection
from exporter.workqueue.system import CONTACTS, HAS_SOURCES, ROSTER, SELECTION

ID_EXAMPLES = "A job id looks like 123, an array task like 10_4, and a component like 12+1."
_LINK_WAIT = 0.5
PRIVATE_JOBS = "this cluster keeps jobs private (PrivateData), and this page is open to others"


class StatusPart(NamedTuple):
    """A part of the status. Where its privacy class withholds anything, only `public` is shown.

    Turning its `collector` off also keeps the status from its sources.
    """

    collector: str
    privacy: Input[Withheld] | None
    whole: Input[Part]
    public: Input[Part] | None = None

    async def get(self, scrape: Scrape) -> Part | None:
        if self.privacy is PUBLIC or await privacy.allows(scrape, self.privacy):
            return await scrape.get(self.whole)
        return await scrape.get(self.public) if self.public else None


def _hidden(config: SlurmConfig) -> Part:
    words = [word for word in ("nodes", "partitions") if config.hides(word)]
    return Part(notes=[f"Slurm shows this account no {word} (PrivateData)." for word in words])


async def _queue_by_partition(scrape: Scrape, withheld: Withheld) -> Queue | None:
    return None if "partition" in withheld.labels else await scrape.get(QUEUE)


async def _whole_queue(scrape: Scrape, _: bool) -> Queue | None:
    listed = await scrape.get(QUEUE)
    return listed if listed and not listed.is_partial else None


async def _maintenance(
    _: Scrape, reservations: Sequence[Reservation], config: SlurmConfig | None
) -> Part:
    sees_all = not config or config.hides("reservations") is False
    return health.maintenance_part(reservations, time.time(), sees_all=sees_all)


def _job_totals(listed: Queue, withheld: Withheld) -> Part:
    if withheld.has_totals:
        return queue.totals(listed, withheld)
    return Part(notes=[f"Jobs are not shown, because {withheld.reason}."])


async def _jobs(scrape: Scrape, listed: Queue, last_runs: Mapping[int, Accounted] | None) -> Part:
    around = await lookup.surroundings(scrape, listed.time, listed.jobs)
    return await scrape.build(queue.part, listed, last_runs or {}, around)


def _runs_part(
    found: Sequence[RunView], roster: Roster, selection: Selection, pilots: Found | None
) -> Part:
    factories = list(filter(selection.has_factory, roster.factories))
    return status_part(found, factories, [job for job, _ in pilots.pilots] if pilots else [])


async def _own_workers(scrape: Scrape, settings: SlurmSettings) -> Found | None:
    """Worker jobs are listed for one user only. A site has too many, and each run has its page."""
    is_shown = settings.user and await privacy.allows(scrape, privacy.JOBS)
    return await scrape.get(FOUND) if is_shown else None


_HIDDEN = derived(_hidden, CONFIG, also=[inputs.WHOLE_CLUSTER])
_NODES = derived(nodes_part, unless_hidden("nodes", inputs.NODES), privacy.NODES, THRESHOLDS)
_PARTITIONS = derived(
    partitions_part,
    optional(unless_hidden("partitions", inputs.PARTITIONS)),
    optional(lookup.NODES),
    optional(step(_queue_by_partition, privacy.JOBS, also=[inputs.IS_LIVE, QUEUE])),
    THRESHOLDS,
    also=[inputs.WHOLE_CLUSTER],
)
_FAILING_NODES = derived(failing_part, FAILING_USERS_BY_NODE, lookup.NODES, THRESHOLDS)
_WHOLE_QUEUE = step(_whole_queue, inputs.WHOLE_CLUSTER, also=[QUEUE])
_FREE = derived(
    health.free_part,
    unless_hidden("nodes", inputs.NODES),
    optional(unless_hidden("partitions", inputs.PARTITIONS)),
    optional(CONFIG),
    optional(_WHOLE_QUEUE),
    optional(privacy.NODES),
)
_MAINTENANCE = step(
    _maintenance, lookup.RESERVATIONS, optional(CONFIG), also=[inputs.WHOLE_CLUSTER]
)
_CONTROLLER = derived(
    health.controller_part,
    optional(inputs.STATISTICS),
    optional(PINGS),
    THRESHOLDS,
    also=[inputs.WHOLE_CLUSTER, inputs.STATISTICS],
)
_ACCOUNTS = derived(health.accounts_part, lookup.LIMITS, THRESHOLDS, also=[inputs.WHOLE_CLUSTER])
_QUEUE_HEALTH = derived(
    health.queue_part,
    _WHOLE_QUEUE,
    QUEUE_COLLECTOR.series,
    privacy.JOBS,
    THRESHOLDS,
    also=[inputs.IS_LIVE],
)
_JOB_TOTALS = derived(_job_totals, QUEUE, privacy.JOBS)
_JOBS = step(_jobs, DETAILED_QUEUE, optional(lookup.NEWEST_LAST_RUNS), also=lookup.SURROUNDINGS)
_OWN_WORKERS = step(_own_workers, inputs.SETTINGS, also=[privacy.JOBS, FOUND])
ALL_RUNS = derived(runs_of, RUN_REPORTS)

# In the order of the report. The parts that are their own `public` are given what is withheld.
_SLURM_PARTS = (
    StatusPart("node", PUBLIC, _HIDDEN),
    StatusPart("node", privacy.NODES, _NODES, public=_NODES),
    StatusPart("node", PUBLIC, _FREE),
    StatusPart("reservation", privacy.RESERVATIONS, _MAINTENANCE),
    StatusPart("scheduler", PUBLIC, _CONTROLLER),
    StatusPart("queue", privacy.JOBS, _QUEUE_HEALTH, public=_QUEUE_HEALTH),
    StatusPart("limit", privacy.ASSOCIATIONS, _ACCOUNTS),
    StatusPart("queue", privacy.NODES, _FAILING_NODES),
    StatusPart("node", privacy.PARTITIONS, _PARTITIONS),
    StatusPart("queue", privacy.JOBS, _JOB_TOTALS, public=_JOB_TOTALS),
    StatusPart("job", privacy.JOBS, _JOBS),
)
_RUNS = StatusPart(
    "workqueue", PUBLIC, derived(_runs_part, ALL_RUNS, ROSTER, SELECTION, optional(_OWN_WORKERS))
)


async def status(
    service: Service, cluster: str, deadline: float, past: Part | None = None
) -> Report:
    """`past` has what went wrong in a range of time, in place of the listing's ended jobs."""
    target = cluster_named(service, cluster).target if cluster else service.metrics
    if not (target.sources.by_name or service.managers):
        choice = f"Choose a cluster: {', '.join(service.clusters)}."
        return Report("Status", choice, "info", evidence="A command takes it as --cluster NAME.")
    wanted = [p for p in _SLURM_PARTS if p.collector in service.enabled and target.has(p.whole)]
    if not cluster and _reads_runs(service):
        wanted.append(_RUNS)
    evidence = _worker_jobs(service) if _RUNS in wanted else ()
    probed = [] if cluster else await _ask_probed_managers(service, deadline)
    scrape = target.begin(deadline, *(each.whole for each in wanted), *evidence)
    (config, is_named, *parts), is_complete = await _resolve(
        target,
        scrape,
        scrape.get(CONFIG),
        privacy.allows(scrape, privacy.JOBS),
        *(each.get(scrape) for each in wanted),
    )
    statuses = [*scrape.statuses(), *probed]
    if _RUNS in wanted and is_complete:
        found, roster = await scrape.get(ALL_RUNS), await scrape.get(ROSTER)
        statuses = _without_ended_managers(statuses, found or [], roster)
    notes = [] if is_complete else ["Some parts are still being worked out. Reload the page."]
    if service.clusters and not cluster:
        notes.append(f"Not in this report: the clusters {', '.join(service.clusters)}.")
    name = cluster or (config.cluster_name if config else "")
    user = service.slurm[cluster].slurm.settings.user if cluster in service.slurm else None
    title = (
        "Status" + (f" of {name}" if name else "") + (f" for {user}" if user and is_named else "")
    )
    own = Part(list(sources.findings(statuses)), notes=notes)
    present = list(filter(None, parts))
    if past:
        present = [past, *map(_without_endings, present)]
    has_nodes = any(name.key == "cpus_in_use" for each in present for name in each.totals)
    is_of_cluster = has_nodes or (target.has(inputs.WHOLE_CLUSTER) and target.has(inputs.IS_LIVE))
    return status_report.report(title, [own, *present], is_of_cluster=is_of_cluster)


def _without_ended_managers(
    statuses: list[Status], found: list[RunView], roster: Roster | None
) -> list[Status]:
    """Every manager stops listening when it ends. Its run's verdict says whether that is bad."""
    # The last reading of a log can be from before the end.
    closed = {c.name for c in roster.contacts if c.last and c.state == "gone"} if roster else set()
    runs = (each.managed.run for each in found if each.managed)
    gone = {f"manager:{run.name}" for run in runs if run.has_ended or run.name in closed}
    return [each for each in statuses if each.name not in gone]


def _without_endings(part: Part) -> Part:
    def is_ending(finding: Finding) -> bool:
        is_of_job = any(link.kind == "job" for link in finding.links[:1])
        return is_of_job and finding.cause.code in endings.BY_CODE

    return dataclasses.replace(part, findings=[f for f in part.findings if not is_ending(f)])


async def job(
    service: Service, cluster: str, job_id: str, deadline: float, reader: OutputReader | None = None
) -> Report:
    """Only a command has a `reader`, and only its report names and quotes the job's files."""
    try:
        wanted = JobId.parse(job_id.strip())
    except ValueError:
        raise NoReportError(400, f'"{job_id[:40]}" is not a job id. {ID_EXAMPLES}') from None
    chosen = cluster_named(service, cluster)
    try:
        found = await chosen.slurm.stories.read(chosen.target, str(wanted), deadline)
    except StoryRefusedError as refusal:
        # What cannot be read counts as private, but the reader must hear that Slurm is down.
        if refusal.outage:
            raise unanswered(f"Job {wanted}", sources.failures(refusal.outage)) from None
        if refusal.status == 403:
            message = f"Job {wanted} cannot be shown: {PRIVATE_JOBS}."
            raise private(message, f"hpc-exporter job {wanted}") from None
        message = f"Job {wanted} cannot be shown: {refusal}."
        raise NoReportError(refusal.status, message, refusal.retry_seconds) from None
    failures = sources.failures(found.statuses)
    if found.story:
        notes = [f"This report may lack something. {each}" for each in failures]
        notes += [f"Accounting is not shown, because {found.withheld}."] if found.withheld else []
        outputs = None
        try:
            if reader:
                outputs = await _outputs(wanted, found.story, chosen, reader, deadline)
        except (SourceError, TimeoutError) as error:
            notes.append(f"The job's output is not shown: {str(error) or 'Slurm is slow'}.")
        return await asyncio.to_thread(job_report.report, wanted, found.story, notes, outputs)
    if not found.is_certain:
        raise unanswered(f"Job {wanted}", failures)
    raise NoReportError(404, await _why_unknown(wanted, chosen, found.withheld, deadline))


async def _outputs(
    wanted: JobId, story: JobStory, cluster: SlurmTarget, reader: OutputReader, deadline: float
) -> job_output.Outputs:
    runs = job_report.runs_to_quote(wanted, story)
    jobs = runs if story.is_array(wanted) else [story.job]
    async with asyncio.timeout(max(deadline - time.monotonic(), 1)):
        texts = await cluster.slurm.stories.texts(story, jobs)
    return await job_output.read(reader, texts, runs)


async def run(service: Service, name: str | None, deadline: float) -> Report:
    """`name` is a manager's, a workflow's or a project's. None asks for a logged run.

    Of several, the report is about the newest, unless one that goes on has a problem.
    """
    if not _reads_runs(service):
        raise NoReportError(404, f"No Work Queue or TaskVine source is read. {ID_EXAMPLES}")
    all_runs, failures, is_complete = await _all_runs(service, deadline)
    found = named(all_runs, name)
    if not found:
        what = "The logs hold no run." if name is None else f'No run is named "{name[:100]}".'
        if failures or not is_complete:
            raise unanswered("The run", failures)
        raise NoReportError(404, what if name is None else f"{what} {ID_EXAMPLES}")
    chosen = next((each for each in found if each.has_problem and not each.is_over), found[0])
    others = [each for each in found if each is not chosen]
    notes = [f"This report may lack something. {each}" for each in failures]
    if others:
        which, names = "the newest" if chosen is found[0] else "one", [r.name for r in others]
        notes.append(f"This is {which} of {len(found):,} runs. Others: {words.some(names)}.")
    rest = status_part(others, [], [])
    report = run_report.report(chosen, [*notes, *rest.notes])
    table = dataclasses.replace(runs_table(others), key="other_runs", title="Other runs")
    return dataclasses.replace(
        report, findings=[*report.findings, *rest.findings], sections=[*report.sections, table]
    )


async def runs(service: Service, deadline: float) -> list[RunView]:
    return (await _all_runs(service, deadline))[0] if _reads_runs(service) else []


async def runs_of_user(service: Service, user: str, deadline: float) -> Report:
    """Everybody's, if no user is named."""
    every, failures, _ = (
        await _all_runs(service, deadline) if _reads_runs(service) else ([], [], True)
    )
    found = [each for each in every if user in ("", each.user)]
    if failures and not found:
        raise unanswered("The runs", failures)
    title = f"Runs of {user[:100]}" if user else "Runs"
    report = status_report.report(
        title, [status_part(found, [], []), Part(notes=sources.notes(failures))]
    )
    return report if found else dataclasses.replace(report, verdict="No run was found.")


async def _all_runs(service: Service, deadline: float) -> tuple[list[RunView], list[str], bool]:
    """Also gives a sentence for each source that is down, and whether the runs came in time."""
    target = service.metrics
    probed = await _ask_probed_managers(service, deadline)
    scrape = target.begin(deadline, ALL_RUNS, *_worker_jobs(service))
    (found,), is_complete = await _resolve(target, scrape, scrape.get(ALL_RUNS))
    return found or [], sources.failures([*scrape.statuses(), *probed]), is_complete


async def closed_links(service: Service, cluster: str) -> frozenset[str]:
    """The kinds of link whose pages would refuse this reader. They are shown as plain text."""
    has_jobs = has_nodes = False
    if chosen := service.slurm.get(cluster):
        scrape = chosen.target.begin(time.monotonic() + _LINK_WAIT)
        has_jobs, has_nodes, config = await asyncio.gather(
            privacy.allows(scrape, privacy.JOBS),
            privacy.allows(scrape, privacy.NODES),
            scrape.get(CONFIG),
        )
        has_nodes = has_nodes and not (config and config.hides("nodes"))
    return frozenset(
        [
            *(() if has_jobs else ("job", "jobs", "user", "account", "partition")),
            *(() if has_nodes else ("node", "nodes")),
            *(() if _reads_runs(service) else ("runs",)),
        ]
    )


def with_sources(report: Report, service: Service) -> Report:
    by_path = {path: each.sources.by_name.values() for path, each in service.by_path().items()}
    table = sources.table(by_path)
    return dataclasses.replace(report, sections=[*report.sections, table])


def private(message: str, command: str) -> NoReportError:
    """A command has its user's own rights, so it shows what a page must not."""
    return NoReportError(
        403,
        message,
        next_step=f"Log in to the cluster and run `{command}`. It shows all that Slurm shows to "
        "you. An operator can show it here too: with a password for these pages "
        "(--web.config.file), or to everybody (--slurm.publish-private).",
    )


def unanswered(what: str, failures: list[str]) -> NoReportError:
    return NoReportError(503, " ".join([f"{what} could not be looked up.", *failures]))


def named(runs: list[RunView], name: str | None) -> list[RunView]:
    """Those that `run` chooses from."""
    if name is None:
        return [each for each in runs if each.is_logged]
    exact = [r for r in runs if name in (r.name, r.flow and r.flow.workflow.name)]
    return exact or [each for each in runs if each.project == name]


def cluster_named(service: Service, name: str) -> SlurmTarget:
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


async def _resolve(
    target: Target, scrape: Scrape, *wanted: Awaitable[Any]
) -> tuple[list[Any], bool]:
    """The values, with None for each that is not ready in time, and whether all were."""
    tasks = [asyncio.ensure_future(each) for each in wanted]
    await target.wait(scrape, tasks)
    return [task.result() if task.done() else None for task in tasks], all(t.done() for t in tasks)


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
    scrape = cluster.target.begin(deadline)
    config = await scrape.get(CONFIG)
    has_accounting = config and config.has_accounting and not withheld
    access = await scrape.get(privacy.ACCOUNTING_ACCESS) if has_accounting else None
    missing = f"Slurm has no job {wanted}"
    if user := cluster.slurm.settings.user:
        missing += f" of {user}"
    elif config and config.hides("jobs") is not False:
        missing += " that this account may see (PrivateData)"
    elif access and access.hides_jobs is not False and not (config and config.is_operator):
        missing += " that this account may see"
        missing += " (PrivateData in slurmdbd.conf)" if access.hides_jobs else ""
    if has_accounting:
        return f"{missing}, in its queue or in accounting."
    why = f"accounting is not shown, because {withheld}" if withheld else "there is no accounting"
    return f"{missing} in its queue. An ended job leaves the queue soon, and {why}."
