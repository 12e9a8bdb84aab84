"""The jobs of a range of time: what went wrong, what was wasted, and then the jobs themselves."""

import asyncio
import contextlib
import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from exporter.core import words
from exporter.core.errors import SourceError
from exporter.core.span import Span
from exporter.reports import as_csv, cells, filters, job_cells, queue
from exporter.reports.job_cells import Kind
from exporter.reports.model import (
    Cell,
    Facts,
    Field,
    Link,
    NoReportError,
    Report,
    Row,
    Section,
    Table,
    Tone,
    Value,
)
from exporter.reports.outcomes import HOUR, Entry, Outcomes, causes_of, oldest_first
from exporter.reports.past import OpenPast, answering, open_past
from exporter.service import Service
from exporter.slurm import accounting, lookup, privacy
from exporter.slurm.accounting import FINAL_STATES, Accounted
from exporter.slurm.backends.base import Ability
from exporter.slurm.backends.commands import own_account
from exporter.slurm.causes import jobs as job_causes
from exporter.slurm.causes import limits as limit_causes
from exporter.slurm.causes.waits import Obstacles
from exporter.slurm.cluster import Limit, Limits, Share
from exporter.slurm.collectors.share import ASSOCIATIONS
from exporter.slurm.ledger.tracking import family
from exporter.slurm.model import BAD_ENDINGS, RUNNING_STATES, WAITING_STATES, Job
from exporter.slurm.parse.ranges import expand_hosts
from exporter.slurm.past import Filter, Progress
from exporter.slurm.story import Surroundings, efficiency, share

ME = "me"
FILTERS = ("user", "account", "partition", "node", "name", "state")
MAX_VALUES, LONGEST_VALUE = 100, 1000  # of one filter
MAX_LIMITS = 30

_SHARES = privacy.if_public(privacy.ASSOCIATIONS, ASSOCIATIONS)
_USER_NAME = re.compile(r"\w[\w.@$ \\-]*")  # sacct takes -1 for all users
_STATES = ("pending", "running", "suspended", *sorted(FINAL_STATES))
_OTHER_WORDS_FOR_STATES = {
    "pd": "pending",
    "waiting": "pending",
    "r": "running",
    "s": "suspended",
    "cd": "completed",
    "f": "failed",
    "ca": "cancelled",
    "canceled": "cancelled",
    "to": "timeout",
    "oom": "out_of_memory",
    "nf": "node_fail",
    "bf": "boot_fail",
    "pr": "preempted",
    "dl": "deadline",
    "rq": "requeued",
    "rv": "revoked",
}


def filter_of(given: Mapping[str, Iterable[str]]) -> Filter:
    """`given` has what a person typed for each of `FILTERS`. Commas separate values."""

    def typed(name: str) -> list[str]:
        texts = [each.strip() for each in given.get(name, ()) if each.strip()]
        if len(texts) > MAX_VALUES or any(len(each) > LONGEST_VALUE for each in texts):
            limits = f"{MAX_VALUES} values of {LONGEST_VALUE:,} characters"
            raise NoReportError(400, f"The filter {name} takes at most {limits}.")
        return texts

    def values(name: str) -> tuple[str, ...]:
        parts = (part.strip() for each in typed(name) for part in each.split(","))
        return tuple(dict.fromkeys(filter(None, parts)))

    for user in values("user"):
        if not _USER_NAME.fullmatch(user):
            raise NoReportError(400, f'"{user[:40]}" is not the name of a user.')
    try:
        nodes = expand_hosts(",".join(typed("node")))
    except ValueError as error:
        raise NoReportError(400, f"Write nodes like c5 or c[1-4],g1: {error}.") from None
    names = tuple(dict.fromkeys((*values("name"), *typed("name"))))  # a name can hold a comma
    states = tuple(map(_state, values("state")))
    return Filter(values("user"), values("account"), values("partition"), (*nodes,), names, states)


def _state(typed: str) -> str:
    word = re.sub("[ -]", "_", typed.lower())
    if (state := _OTHER_WORDS_FOR_STATES.get(word, word)) not in _STATES:
        raise NoReportError(400, f'"{typed[:40]}" is no state. Choose from {", ".join(_STATES)}.')
    return state


async def read(
    service: Service,
    cluster: str,
    span: Span,
    only: Filter,
    deadline: float,
    *,
    or_mine: bool = False,
    key: object = None,
    progress: Progress = lambda _: None,
) -> Report:
    """With `or_mine`, a filter that names no owner and no place gets the asker's own jobs.

    Pages with the same `key` and filter share a reading.
    """
    is_of_one = len(only.users) == 1 or (or_mine and _names_nobody(only))
    wanted = [*lookup.SURROUNDINGS, *([_SHARES] if is_of_one or only.accounts else [])]
    opened = await open_past(service, cluster, deadline, *wanted, with_queue=True)
    chosen = with_asker(only, opened, or_mine)

    async def make(opened: OpenPast) -> Report:
        shares, limits = None, None
        if len(chosen.users) == 1:
            get = opened.scrape.get
            shares, limits = await asyncio.gather(get(_SHARES), get(lookup.LIMITS))
        around = await _around(opened, span, chosen)
        with naming_unknown_users():
            found = await Outcomes.read(opened, span, chosen, progress)
        await found.measure(opened.past)
        standing = [_limits(chosen, limits or Limits(), found), _fair_share(chosen, shares or ())]
        report = await asyncio.to_thread(_report, found, span, chosen, around, standing)
        return replace(
            report,
            verdict=await opened.qualified(report.verdict, chosen),
            next_step=await _next_step(opened, only, chosen, is_empty=not found.states),
            findings=[*opened.findings(), *report.findings],
            notes=await opened.notes(chosen),
        )

    return await opened.shared(("jobs", key, chosen), make)


async def _next_step(opened: OpenPast, typed: Filter, chosen: Filter, *, is_empty: bool) -> str:
    """How to find the jobs that were probably meant."""
    shares = await opened.scrape.get(_SHARES) if chosen.accounts else None
    parents = filters.parents_of(shares or ())
    if (below := filters.about_those_below(chosen, parents)) or not is_empty:
        return below
    if unknown := await about_unknown_names(opened, chosen, parents):
        return unknown
    could_be_wider = chosen.users and not typed.users and not opened.cluster.slurm.settings.user
    return "For the jobs of all users, add `--all`." if could_be_wider and not opened.lack else ""


async def about_unknown_names(opened: OpenPast, only: Filter, parents: filters.Parents) -> str:
    partitions = await opened.scrape.get(lookup.PARTITIONS) if only.partitions else None
    nodes = await opened.scrape.get(lookup.NODES) if only.nodes else None
    names = [each.name for each in partitions or ()], [each.name for each in nodes or ()]
    return filters.about_unknown_names(only, parents, *names)


@contextlib.contextmanager
def naming_unknown_users() -> Iterator[None]:
    try:
        yield
    except SourceError as error:
        if not re.search("Invalid user id|[Uu]nable to resolve user", str(error)):
            raise
        raise NoReportError(
            404,
            "Slurm knows no such user. For a user whose login has been removed, give the number.",
        ) from None


async def _around(opened: OpenPast, span: Span, only: Filter) -> Surroundings:
    """What explains the waiting jobs. It is read first, since accounting can take minutes."""

    def waiting() -> list[Job]:
        listed = opened.queue.jobs if opened.queue else ()
        own = (job for job in listed if not only.users or job.user in only.users)
        return [job for job in own if _waits(job) and only.has(job, span)]

    jobs = await asyncio.to_thread(waiting)
    return await lookup.surroundings(opened.scrape, opened.around.time, jobs)


def _names_nobody(only: Filter) -> bool:
    return not (only.users or only.accounts or only.partitions or only.nodes)


def with_asker(only: Filter, opened: OpenPast, or_mine: bool) -> Filter:
    """With a token, Slurm takes us for the token's user. Saved files are shown whole."""
    slurm = opened.cluster.slurm
    me = (opened.config and opened.config.account) or own_account()
    if ME in only.users and not opened.cluster.target.sources.once:
        raise NoReportError(400, "A page does not know who you are. Give your user name.")
    users = tuple(me if each == ME else each for each in only.users)
    if not users and slurm.settings.user:
        users = (slurm.settings.user,)
    elif or_mine and _names_nobody(only) and slurm.can(Ability.LIVE):
        users = (me,)
    return replace(only, users=users)


def _report(
    found: Outcomes, span: Span, only: Filter, around: Surroundings, standing: Sequence[Section]
) -> Report:
    waits = queue.by_cause(found.waiting, {}, Obstacles(around))
    wait_causes: defaultdict[int, Counter[Kind]] = defaultdict(Counter)
    for group in waits:
        for job in group.jobs:
            wait_causes[family(job)][job_cells.kind_of(group.cause)] += job.tasks or 1
    urgent = [queue.finding(each) for each in waits if each.cause.severity != "info"]
    calm = [queue.finding(each) for each in waits if each.cause.severity == "info"]
    findings = [*urgent, *found.findings(), *calm]
    total, bad = found.states.total(), found.ended_badly
    states = f"{_by_state(found.states)}."
    tone: Tone = "warning" if any(each.cause.severity != "info" for each in findings) else "good"
    if not total:
        verdict, states, tone = "No job was found.", "", "info"
    elif bad:
        verdict = f"{bad:,} of {words.count(total, 'job')} ended badly."
    else:
        verdict, states = f"{words.count(total, 'job')}: {states}", ""
    return Report(
        " ".join(["Jobs", *filters.described(only)]),
        verdict,
        tone,
        summary=f"The range is {span}.",
        evidence=f"By state: {states}" if states else "",
        findings=findings,
        sections=[
            _totals(found, span, around),
            *standing,
            table("jobs", "Jobs", found, "jobs", wait_causes),
        ],
    )


def _by_state(states: Counter[str]) -> str:
    return ", ".join(f"{count:,} {words.label(state)}" for state, count in states.most_common())


def _totals(found: Outcomes, span: Span, around: Surroundings) -> Facts:
    use, held = found.use, found.ended_cpu_seconds
    covered = use.held["cpu"] / held if held and use.held["cpu"] else None
    row = {
        Field("jobs", "Jobs"): Cell(found.states.total(), ""),
        Field("states", "States"): Cell(dict(found.states), ""),
        Field("since_time", "Since"): Cell(span.begin, ""),
        Field("until_time", "Until"): Cell(span.end, ""),
        Field("cpu_hours", "CPU hours held"): _hours(found.cpu_seconds),
        Field("gpu_hours", "GPU hours held"): _hours(found.gpu_seconds),
        Field("cpu_efficiency", "CPUs used"): cells.share(use.share("cpu")),
        Field("memory_efficiency", "Memory used"): cells.share(use.share("memory")),
        Field("gpu_efficiency", "GPUs used"): cells.share(use.share("gpu")),
        Field("measured_share", "Measured"): Cell(covered, ""),
    }
    notes = ["A job counts with all its hours, also those outside the range."]
    if covered and covered < 1:
        notes.append(
            f"Use and waste are those of {found.measured_runs:,} of the {found.ended_runs:,} runs "
            f"that ended, which held {words.percent(covered)} of their CPU hours."
        )
    if use.share("memory") is not None:
        cache = "" if around.peak_shows_need else ", and may include the file cache"
        notes.append(f"Memory counts at its peak{cache}.")
    return Facts("totals", "In all", row, prominent=True, note=" ".join(notes))


def _hours(seconds: int) -> Cell:
    hours = seconds / HOUR
    text = f"{hours:,.0f}" if hours >= 100 else f"{hours:.1f}" if hours >= 0.1 else "under 0.1"
    return Cell(hours, text if seconds else "", is_amount=True)


def table(
    key: str,
    title: str,
    found: Outcomes,
    command: str,
    wait_causes: Mapping[int, Counter[Kind]] = {},
    *,
    names_users: bool = False,
) -> Table:
    """The newest jobs. `command` is the one that lists them all, and causes are by `family`."""
    entries, shows_user = found.entries, names_users or len(found.users) > 1
    shown = Table.of(
        key, title, entries, lambda each: _row(each, wait_causes, shows_user), job_cells.MAX_JOBS
    )
    omitted = found.entry_count - len(shown.rows)
    more = shown.more and replace(shown.more, lost=found.entry_count - len(entries))
    note = "CPUs, memory, GPUs and time are the shares used of what a job asked for."
    if omitted:
        note += f" For every job, run hpc-exporter {command} with --csv."
    return replace(shown, omitted=omitted, note=note, more=more)


def _row(entry: Entry, wait_causes: Mapping[int, Counter[Kind]], shows_user: bool) -> Row:
    job, use, tasks = entry.run.job, entry.use, entry.states.total()
    job_id, state = cells.link(job_cells.link_to(job)), job_cells.state(job)
    tasks_by_kind = entry.causes + wait_causes.get(family(job), Counter())
    cause = min(tasks_by_kind.items(), key=lambda each: job_cells.rank(*each), default=None)
    nodes = cells.named("node", job.node_list)
    if job.array_job_id and tasks > 1:
        job_id, nodes = cells.link(Link("job", str(job.array_job_id))), cells.UNKNOWN
        state = _array_state(entry.states)
    user, account = cells.named("user", job.user), cells.named("account", job.account)
    longest = entry.longest_run_time

    def used(name: str) -> Cell:
        return _percent(use.share(name) if use else None)

    return {
        Field("job_id", "Job"): job_id,
        Field("name", "Name"): cells.text(job.name),
        Field("user", "User"): user if shows_user else Cell(user.value, ""),
        Field("state", "State"): state,
        Field("cpu_efficiency", "CPUs"): used("cpu"),
        Field("memory_efficiency", "Memory"): used("memory"),
        Field("gpu_efficiency", "GPUs"): used("gpu"),
        Field("time_efficiency", "Time"): _percent(share(longest, job.time_limit)),
        Field("cause", "Cause"): cells.state(cause[0].code if cause else ""),
        Field("run_seconds", "Run time"): cells.duration(longest),
        Field("end_time", "Ended"): cells.instant(job.end_time),
        Field("nodes", "Nodes"): nodes,
        Field("partition", "Partition"): cells.named("partition", job.partition),
        Field("account", "Account"): account,
        Field("tasks", "Tasks"): Cell(dict(entry.states), ""),
    }


def _array_state(states: Counter[str]) -> Cell:
    """The state that matters most, such as `3 of 20 failed`."""

    def matters(state: str) -> tuple[int, ...]:
        kinds = (BAD_ENDINGS, RUNNING_STATES, WAITING_STATES)
        return *(state in kind for kind in kinds), states[state]

    state = max(states, key=matters)
    text = f"{states[state]:,} of {states.total():,} {words.label(state)}"
    if (bad := sum(states[each] for each in BAD_ENDINGS)) > states[state]:
        text = f"{bad:,} of {states.total():,} ended badly"
    return Cell(state, text, job_cells.tone_of(state))


def _percent(value: float | None) -> Cell:
    """Without a bar, since a row has four of them."""
    return cells.UNKNOWN if value is None else Cell(value, words.percent(value), is_amount=True)


def _fair_share(only: Filter, shares: Sequence[Share]) -> Table:
    rows = [
        {
            Field("account", "Account"): cells.named("account", each.account),
            Field("partition", "Partition"): cells.named("partition", each.partition),
            Field("factor", "Factor"): Cell(each.factor, f"{each.factor:.2f}", is_amount=True),
            Field("assigned_share", "Assigned share"): _percent(each.normalized_shares),
            Field("used_share", "Used share"): _percent(each.effective_usage),
        }
        for each in shares
        if each.user in only.users and each.factor is not None
    ]
    note = "The factor goes from 0 to 1, and a higher one starts sooner. Recent use lowers it."
    return Table("fair_share", "Fair share", rows, note=note)


def _limits(only: Filter, limits: Limits, found: Outcomes) -> Table:
    """Those of the user, of the user's accounts and those above, and of the QOS that jobs had.

    The fullest is first. A limit on each single job has no use.
    """
    accounts = {account for account, user, _ in limits.associations if user in only.users}
    for account in list(accounts):
        while (account := limits.parents.get(account, "")) and account not in accounts:
            accounts.add(account)

    def applies(limit: Limit) -> bool:
        is_own = limit.user in ("", *only.users) and limit.account in ("", *accounts)
        return is_own and bool(limit.user or not limit.qos or limit.qos in found.qos)

    counted = sorted(filter(applies, limits.counted), key=_fullest_first)
    rows = [_limit(each, is_counted=True) for each in counted]
    rows += [_limit(each, is_counted=False) for each in filter(applies, limits.of_one_job)]
    return Table.of("limits", "Limits", rows, dict, MAX_LIMITS)


def _fullest_first(limit: Limit) -> float:
    return -limit.used / limit.maximum if limit.maximum else -1


def _limit(limit: Limit, *, is_counted: bool) -> Row:
    holders = (("QOS", limit.qos), ("user", limit.user), ("account", limit.account))
    holder = ", ".join(f"{kind} {name}" for kind, name in holders if name)
    maximum, used = (
        Cell(each, limit_causes.figure(limit, each)) for each in (limit.maximum, limit.used)
    )
    if limit.used >= limit.maximum:
        used = replace(used, tone="warning")
    return {
        Field("limit", "Limit"): cells.text(limit.name),
        Field("resource", "Resource"): Cell(limit.resource, ""),  # the figures name it
        Field("maximum", "Maximum"): maximum,
        Field("used", "In use"): used if is_counted else cells.UNKNOWN,
        Field("holder", "Of"): cells.text(holder),
        Field("partition", "Partition"): cells.named("partition", limit.partition),
    }


COLUMNS = (
    *("job_id", "name", "user", "account", "partition", "qos", "state", "cause", "exit_code"),
    *("exit_signal", "tasks", "submit_time", "start_time", "end_time", "run_seconds"),
    *("time_limit_seconds", "nodes", "cpus", "gpus", "memory_bytes", "memory_peak_bytes"),
    *("cpu_hours", "gpu_hours", "cpu_efficiency", "memory_efficiency", "gpu_efficiency"),
    "time_efficiency",
)


async def write_csv(
    service: Service,
    cluster: str,
    span: Span,
    only: Filter,
    deadline: float,
    write: Callable[[str], None],
    *,
    or_mine: bool,
    progress: Progress,
) -> list[str]:
    """Writes a row for each run of each job and task, as they are read. Returns the notes."""
    opened = await open_past(service, cluster, deadline, *lookup.SURROUNDINGS, with_queue=True)
    only, header = with_asker(only, opened, or_mine), as_csv.lines([COLUMNS])
    around = await _around(opened, span, only)
    reading = opened.past.runs(span, only, with_steps=True, progress=progress)
    with answering(), naming_unknown_users():
        async with contextlib.aclosing(reading) as batches:
            async for batch in batches:
                write(header + await asyncio.to_thread(_csv_lines, batch, around))
                header = ""
    return await opened.notes(only)


def _waits(job: Job) -> bool:
    return job.state in WAITING_STATES and not job.end_time


def _csv_lines(runs: Sequence[Accounted], around: Surroundings) -> str:
    obstacles = Obstacles(around)
    return as_csv.lines(_csv_row(run, obstacles) for run in sorted(runs, key=oldest_first))


def _csv_row(run: Accounted, obstacles: Obstacles) -> tuple[Value, ...]:
    job, size, held = run.job, run.job.resources, run.held
    codes = job_causes.codes(job, None, obstacles) if _waits(job) else []
    use = efficiency(run)
    shares = use.cpu, use.memory, use.gpu, use.time_limit
    if job.end_time:
        codes = [each.code for each in causes_of(run, obstacles.around)]
    else:  # accounting has the use of only those steps that have ended
        shares = None, None, None, use.time_limit
    is_range = job.array_task_id and not job.array_task_id.isdecimal()
    return (
        job_cells.id_of(job) + (f"_[{job.array_task_id}]" if is_range else ""),
        *(job.name, job.user, job.account, job.partition, job.qos, job.state, " ".join(codes)),
        accounting.exit_code_text(job) if job.cut_exit_code is not None else job.exit_code,
        *(job.exit_signal, job.tasks),
        *map(_iso, (job.submit_time, job.start_time, job.end_time)),
        *(job.run_time, job.time_limit, job.node_list, size.cpus, size.gpu_count),
        *(size.memory_bytes, run.memory_peak_bytes if job.end_time else None),
        *(round(each / HOUR, 4) for each in (held.cpus, held.gpus)),
        *(None if each is None else round(each, 4) for each in shares),
    )


def _iso(moment: int | None) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S%z", time.localtime(moment)) if moment else ""
