"""What a person may mean by the text in the box. Only what this reader may see is searched."""

import asyncio
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from exporter.core import words
from exporter.reports import cells, filters, gather, jobs, past, sources
from exporter.reports.model import Field, Link, NoReportError, Report, Row, Table
from exporter.reports.run import RunView
from exporter.service import Service
from exporter.slurm import lookup, privacy
from exporter.slurm.cluster import Limits, Node, Partition, Reservation, Share
from exporter.slurm.collectors.share import ASSOCIATIONS
from exporter.slurm.jobs import DETAILED_QUEUE
from exporter.slurm.model import Queue
from exporter.slurm.parse.ranges import expand_hosts

LONGEST_TEXT = 2000
MAX_CHOICES = 50
HINT = (
    "Type a job's id or name, a user, an account, a partition, a node or a list of nodes, a run "
    "or an alert. For example: 123, 10_4, c[1-4] or SlurmNodeDown."
)
_A_WEEK = (("since", "7d"),)
_QUEUE = privacy.if_public(privacy.JOBS, DETAILED_QUEUE)
_SHARES = privacy.if_public(privacy.ASSOCIATIONS, ASSOCIATIONS)

# An id with its task or component. Then what Slurm may add: a range of tasks, a step, a cluster.
_ID = r"([1-9][0-9]{0,9}(?:[_+][0-9]{1,7})?)(?:_\[[^\]]*\]?|_\*)?(?:\.[\w+]+|;[\w.-]+)?"
_ONLY_IDS = re.compile(rf"#?{_ID}(?:[\s,]+{_ID})*[.,:]?")
_NAMED_ID = re.compile(
    rf"(?:\b(?:job[ _]?id|step ?id|job|allocation|array)[ =:#/]+|\bslurm-|^(?=\S+\s))"
    rf"{_ID}(?![\w-])",
    re.IGNORECASE,
)
_MAIL_ADDRESS = re.compile(r"^<?([\w.-]+)@[\w.-]+>?$")
_KIND_FIRST = re.compile(r"(?:user|account|partition|node|run|alert)(?:name|list)?[ =:]+(.+)", re.I)


class Match(NamedTuple):
    name: str
    what: str
    link: Link


def job_ids(text: str) -> list[str]:
    """The ids in what Slurm prints, such as `20.batch`, `9_[1-99:2]` or a row of squeue."""
    pattern = re.compile(rf"(?<![\w.+;-]){_ID}") if _ONLY_IDS.fullmatch(text) else _NAMED_ID
    return list(dict.fromkeys(pattern.findall(text)))


async def find(
    service: Service, cluster: str, typed: str, alerts: Iterable[str], deadline: float
) -> Link | Report:
    """The one thing that is meant, or else a choice. NoReportError if nothing fits."""
    text = typed.strip().strip("\"'`").strip()
    if not text:
        return Report("Find", "What do you look for?", "info", evidence=HINT)
    if len(text) > LONGEST_TEXT:
        raise NoReportError(400, f"The box takes at most {LONGEST_TEXT:,} characters.")
    by_id = [Match(each, "Job", Link("job", each)) for each in job_ids(text)]
    if by_id and _ONLY_IDS.fullmatch(text):
        return _choice(text, by_id)
    known, failures = await _known(service, cluster, deadline)
    known += [Match(each, "Alert", Link("alert", each)) for each in alerts]
    texts = [text, *(found[1] for found in [_KIND_FIRST.fullmatch(text)] if found)]
    texts += _MAIL_ADDRESS.findall(texts[-1])
    if exact := await asyncio.to_thread(_exact, texts, known) or by_id:
        return _choice(text, exact)
    if earlier := await _in_accounting(service, cluster, texts[-1], deadline):
        return earlier
    if similar := await asyncio.to_thread(_similar, texts[-1], known):
        lead = "Nothing that could be read" if failures else "Nothing"
        offer = _offer(f'{lead} is named "{text[:100]}", but these names contain it.', similar)
        return replace(offer, notes=sources.notes(failures))
    if failures:
        raise NoReportError(503, " ".join([f'"{text[:100]}" could not be looked up.', *failures]))
    message = f'Nothing that this page may show is named "{text[:100]}".'
    raise NoReportError(404, message, next_step=HINT)


async def _known(service: Service, cluster: str, deadline: float) -> tuple[list[Match], list[str]]:
    """Also gives a sentence for each source that is down."""
    reading_runs = asyncio.create_task(gather.runs(service, deadline))
    known, failures = [], []
    if chosen := service.slurm.get(cluster):
        wanted = (_QUEUE, lookup.NODES, lookup.PARTITIONS, _SHARES, lookup.LIMITS)
        scrape = chosen.target.begin(deadline, *wanted, lookup.RESERVATIONS)
        get = scrape.get
        queue, nodes, partitions, shares, limits = await asyncio.gather(
            get(_QUEUE), get(lookup.NODES), get(lookup.PARTITIONS), get(_SHARES), get(lookup.LIMITS)
        )
        known += await scrape.build(_of_cluster, queue, nodes, partitions, shares, limits)
        if nodes:
            known += await scrape.build(_groups_of_nodes, nodes, await get(lookup.RESERVATIONS))
        failures = sources.failures(scrape.statuses())
    users = {each.name for each in known if each.link.kind == "user"}
    return [*_of_runs(await reading_runs, users), *known], failures


def _of_cluster(
    queue: Queue | None,
    nodes: Sequence[Node] | None,
    partitions: Sequence[Partition] | None,
    shares: Sequence[Share] | None,
    limits: Limits | None,
) -> list[Match]:
    """Users, accounts and partitions lead to their jobs. Without those, a partition has nodes."""
    known = [Match(each.name, "Node", Link("node", each.name)) for each in nodes or ()]
    names = {name for node in nodes or () for name in node.partitions}
    if queue is None:
        links = {name: Link("list", f"partition-{name}") for name in sorted(names)}
        return known + [Match(name, "Partition", link) for name, link in links.items()]
    names |= {each.name for each in partitions or ()}
    names |= {name for each in {job.partition for job in queue.jobs} for name in each.split(",")}
    known += [Match(name, "Partition", Link("partition", name)) for name in sorted(names)]
    parents = filters.parents_of(shares or ())
    above = set(parents.values())
    active = {(job.account, job.user) for job in queue.jobs}
    others = {(each.account, each.user) for each in shares or ()}
    others |= {(account, user) for account, user, _ in (limits.associations if limits else ())}
    for kind, place in (("user", 1), ("account", 0)):
        recent = {each[place] for each in active}
        for name in sorted(recent | {each[place] for each in others}):
            value = name if place else _with_accounts_below(name, parents, above)
            link = Link("user" if place else "account", value, () if name in recent else _A_WEEK)
            known.append(Match(name, kind.title(), link))
    for name in sorted({job.name for job in queue.jobs}):
        known.append(Match(name, "Jobs of this name", Link("jobs", name)))
    return [each for each in known if each.name]


def _with_accounts_below(name: str, parents: filters.Parents, above: set[str]) -> str:
    """A department seldom has jobs of its own."""
    every = filters.with_those_below([name], parents) if name and name in above else [name]
    return ",".join(every) if len(every) <= MAX_CHOICES else name


def _groups_of_nodes(
    nodes: Sequence[Node], reservations: Sequence[Reservation] | None
) -> list[Match]:
    known = [
        Match(words.label(code), "Nodes with this status", Link("list", code))
        for code in sorted({node.status.code for node in nodes})
    ]
    return known + [
        Match(each.name, "Nodes of this reservation", link)
        for each in reservations or ()
        if (link := cells.named("node", each.node_list).link)
    ]


def _of_runs(runs: Sequence[RunView], taken: set[str]) -> Iterator[Match]:
    """An owner whom Slurm knows too is found once, as a user."""
    for run in runs:
        owner = f" of {run.user}" if run.user else ""
        started = f", started {words.moment(run.start_time)}" if run.start_time else ""
        names = (run.project, run.name, run.flow.workflow.name if run.flow else "")
        for name in filter(None, dict.fromkeys(names)):
            yield Match(name, f"Run{owner}: {run.state}{started}", run.link)
    for user in sorted({run.user for run in runs} - {""} - taken):
        yield Match(user, "Runs of this user", Link("runs", user))


def _exact(texts: Sequence[str], known: Sequence[Match]) -> list[Match]:
    for text in texts:
        wanted = text.casefold()
        if found := [each for each in known if each.name.casefold() == wanted]:
            return found
    nodes = {each.name.casefold(): each for each in known if each.link.kind == "node"}
    host_list = re.sub(r"[\s,]+", ",", texts[-1])
    try:
        hosts = expand_hosts(host_list)
    except ValueError:
        return []
    if len(hosts) == 1:  # such as c[5], or with its domain
        node = nodes.get(hosts[0].casefold().partition(".")[0])
        return [node] if node else []
    present = [nodes[host.casefold()].name for host in hosts if host.casefold() in nodes]
    if not present or ("[" not in host_list and len(present) < len(hosts)):
        return []
    return [Match(host_list, "Nodes", Link("nodes", host_list))]


def _similar(text: str, known: Sequence[Match]) -> list[Match]:
    """`node down` is in SlurmNodeDown."""
    wanted = {text.casefold(), text.casefold().replace(" ", "")}
    return [each for each in known if any(part in each.name.casefold() for part in wanted)]


async def _in_accounting(service: Service, cluster: str, text: str, deadline: float) -> Link | None:
    """A job's name or a user of whom the controller has no job any more."""
    if not re.fullmatch(r"[\w.@+-]+", text, re.ASCII):  # Slurm could not do the search itself
        return None
    typed = (_A_WEEK[0][1], None)
    for field, link in (
        ("name", Link("jobs", text, _A_WEEK)),
        ("user", Link("user", text.lower(), _A_WEEK)),
    ):
        try:
            only, span = jobs.filter_of({field: [link.name]}), past.span_of_page(*typed)
            report = await jobs.read(service, cluster, span, only, deadline, key=typed)
        except NoReportError as refusal:
            if refusal.status in (past.STILL_READING, 429):
                raise
        else:
            if any(each and each.key == "jobs" for each in report.sections):
                return link
    return None


def _choice(text: str, found: Sequence[Match]) -> Link | Report:
    if len({each.link for each in found}) == 1:
        return found[0].link
    return _offer(f'"{text[:100]}" can mean several things.', found)


def _offer(verdict: str, found: Sequence[Match]) -> Report:
    once = {each.link: each for each in reversed(found)}
    choices = [each for each in found if once[each.link] is each]
    return Report(
        "Find",
        verdict,
        "info",
        sections=[Table.of("matches", "Choose one", choices, _row, MAX_CHOICES)],
    )


def _row(match: Match) -> Row:
    return {
        Field("name", "Name"): cells.link(match.link, match.name),
        Field("kind", "What it is"): cells.text(match.what),
    }
