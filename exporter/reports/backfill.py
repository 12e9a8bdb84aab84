"""The counters of a past range as OpenMetrics, for `promtool tsdb create-blocks-from`.

Accounting's runs are told to the same tallies as the running exporter has, half an hour at a
time. What a counter gained in each half hour is written under the name that the recording rules
give it, since the Reports dashboard reads only those. The counters themselves are written too.
"""

import asyncio
import contextlib
import dataclasses
import itertools
import tempfile
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import IO, NamedTuple

from exporter.core import withholding, words
from exporter.core.counters import IDLE_SECONDS
from exporter.core.encoding import label_set
from exporter.core.inputs import Scrape
from exporter.core.metrics import DECLARED, Labels, Metric, Samples
from exporter.core.span import Span
from exporter.core.withholding import Withheld
from exporter.pilots.endings import PilotEndings
from exporter.reports import gather, sources
from exporter.reports.counted import Gaps
from exporter.reports.model import NoReportError
from exporter.reports.past import answering
from exporter.rules.reports import COUNTERS, INTERVAL, RECORDED, gained
from exporter.service import COLLECTORS, Service, SlurmTarget
from exporter.slurm import capacity, privacy
from exporter.slurm.accounting import FINAL_STATES, Accounted, with_gpu_nodes
from exporter.slurm.cluster import Node
from exporter.slurm.collectors.hours import NodeTime
from exporter.slurm.config import SlurmConfig
from exporter.slurm.gpus import gpu_nodes
from exporter.slurm.inputs import CONFIG, NODE_RECORDS
from exporter.slurm.ledger import history
from exporter.slurm.ledger.meters import held_between
from exporter.slurm.ledger.tally import CounterLimits, Tallies, Tally
from exporter.slurm.lookup import unless_hidden
from exporter.slurm.past import Past, Progress

SCRAPE_JOB = "hpc-exporter"  # the dashboards select the exporter's own series by it
_ROWS_A_CHUNK = 1 << 14


class Family(NamedTuple):
    """The series of one name. A histogram has three: of its buckets, its sum and its count."""

    name: str
    labels: Labels
    is_of_histogram: bool


def _families(samples: Samples) -> Iterator[tuple[Family, Mapping[Labels, float]]]:
    for metric, series in samples.items():
        if metric.kind == "counter":
            yield Family(metric.name, metric.labels, False), series
        elif metric.kind == "histogram":
            ends = ("sum", "count")
            buckets = {key: value for key, value in series.items() if key[-1] not in ends}
            yield Family(f"{metric.name}_bucket", (*metric.labels, "le"), True), buckets
            for end in ends:
                own = {key[:-1]: value for key, value in series.items() if key[-1] == end}
                yield Family(f"{metric.name}_{end}", metric.labels, True), own


class Gains:
    """What each series gained in each half hour of the `spans`.

    Runs come in the order of their ends, but OpenMetrics wants one series after the other. So the
    gains wait in a temporary file for each family, and only one family is in memory at a time.
    """

    def __init__(self, spans: Sequence[Span], files: contextlib.ExitStack) -> None:
        self.periods = [period for span in spans for period in _half_hours(span)]
        self._places = {period: place for place, period in enumerate(self.periods)}
        self._files = files
        self._stored: dict[Family, tuple[dict[Labels, int], IO[bytes]]] = {}

    @property
    def families(self) -> list[Family]:
        return sorted(self._stored)

    def add(self, period: Span, samples: Samples) -> None:
        place = self._places[period]
        for family, series in _families(samples):
            if not series:
                continue
            if family not in self._stored:
                file = tempfile.TemporaryFile()  # noqa: SIM115 - closed with `_files`
                self._stored[family] = {}, self._files.enter_context(file)
            numbers, stored = self._stored[family]
            rows = array("d")
            for labels, gain in series.items():
                rows.extend((numbers.setdefault(labels, len(numbers)), place, gain))
            rows.tofile(stored)

    def series(self, family: Family) -> Iterator[tuple[Labels, dict[int, float]]]:
        """Each with its gains by the place of their period. One without runs has none."""
        numbers, file = self._stored[family]
        rows = [array("d") for _ in numbers]
        file.seek(0)
        while chunk := array("d", file.read(_ROWS_A_CHUNK * 3 * rows[0].itemsize)):
            for number, place, gain in zip(chunk[::3], chunk[1::3], chunk[2::3], strict=True):
                rows[int(number)].extend((place, gain))
        for labels, own in zip(numbers, rows, strict=True):
            gains: dict[int, float] = defaultdict(float)
            for place, gain in zip(own[::2], own[1::2], strict=True):
                gains[int(place)] += gain
            yield labels, dict(sorted(gains.items()))


def _half_hours(span: Span) -> list[Span]:
    """They are the clock's, so that a range that is imported twice gives the same samples."""
    inner = range((span.begin // INTERVAL + 1) * INTERVAL, span.end, INTERVAL)
    return list(itertools.starmap(Span, itertools.pairwise((span.begin, *inner, span.end))))


def _half_hour_of(moment: int, span: Span) -> Span:
    begin = moment // INTERVAL * INTERVAL
    return Span(max(begin, span.begin), min(begin + INTERVAL, span.end))


class Replay:
    """Tells tallies what the ledger would have told them, had it been running."""

    def __init__(
        self,
        kinds: Mapping[type[Tally], Withheld],
        most_groups: int,
        nodes: Sequence[Node],
        gains: Gains,
    ) -> None:
        limits = CounterLimits(hold=0, groups=most_groups)
        self._withheld = {kind(limits): withheld for kind, withheld in kinds.items()}
        self._tallies = Tallies({tally.name: tally for tally in self._withheld})
        self._gpu_nodes, self._gains = gpu_nodes(nodes), gains
        self._tallies.nodes_passed(nodes, 0, 0)  # some figures need the nodes' sizes
        for tally in self._tallies.values():
            tally.sums.clear()

    def take(self, runs: Iterable[Accounted], span: Span) -> None:
        touching: dict[Span, list[Accounted]] = defaultdict(list)
        for run in (with_gpu_nodes(each, self._gpu_nodes) for each in runs):
            end = run.job.end_time or (run.parts[-1].end if run.parts else 0)
            start = run.parts[0].start if run.parts else end
            moment = max(min(start, end), span.begin)
            while moment <= end and moment < span.end:
                period = _half_hour_of(moment, span)
                touching[period].append(run)
                moment = period.end
        for period in sorted(touching):
            for run in touching[period]:
                self._tell(run, period)
            self._keep(period)

    def pass_time(self, span: Span) -> None:
        for period in _half_hours(span):
            self._tallies.counted(period.seconds)
            self._keep(period)

    def _tell(self, run: Accounted, period: Span) -> None:
        job, tallies = run.job, self._tallies
        if run.parts:
            if period.has(job.start_time):
                tallies.started(job)
            tallies.held(job, held_between(run.parts, *period))
        if job.state in FINAL_STATES and period.has(job.end_time):
            tallies.ended(job, job.state, job.tasks or 1)
            if run.parts:
                tallies.spent(job, run.held)
                tallies.measured(run)

    def _keep(self, period: Span) -> None:
        for tally, withheld in self._withheld.items():
            self._gains.add(period, withholding.apply(tally.serve(period.end), withheld))
            tally.sums.clear()


class Cluster(NamedTuple):
    """A cluster whose accounting can be read, and which counters it may publish."""

    chosen: SlurmTarget
    scrape: Scrape
    config: SlurmConfig
    past: Past
    kinds: dict[type[Tally], Withheld]
    notes: list[str]


async def open_cluster(
    service: Service, name: str, deadline: float, labels: Collection[str]
) -> Cluster:
    """NoReportError unless accounting shows all the jobs that the running exporter would count."""
    own = {
        label for each in DECLARED.values() if _is_counter_of_jobs(each) for label in each.labels
    }
    if taken := (own | {"le"}).intersection(labels):
        raise NoReportError(400, f"--label: the counters have a label {min(taken)} of their own.")
    chosen = gather.cluster_named(service, name)
    counting = [
        (each.series.kind, each.privacy)
        for each in COLLECTORS
        if isinstance(each.series, history.Counters)
        and each.name in service.enabled
        and each.series.kind is not PilotEndings  # accounting does not tell which jobs were workers
    ]
    scrape = chosen.target.begin(deadline, history.ARCHIVE, *(each for _, each in counting if each))
    config, archive = await scrape.get(CONFIG), await scrape.get(history.ARCHIVE)
    if archive and not config:
        failures = sources.failures(scrape.statuses())
        raise NoReportError(503, " ".join(["Slurm's settings could not be read.", *failures]))
    if not (archive and config and history.may_have_accounting(config)):
        raise NoReportError(404, "There is no past to read, because there is no accounting.")
    user = chosen.slurm.settings.user
    kinds = {}
    for kind, rule in counting:
        withheld = await scrape.get(rule) if rule else Withheld()
        if withheld and not (user and kind is NodeTime):
            # This output is written once, so a total cannot take turns with its parts.
            kinds[kind] = dataclasses.replace(withheld, is_temporary=False)
    notes = [
        f"Names are left out, because {reason}. If the exporter requires a password, or if all "
        "who can read Prometheus may see them, give --slurm.publish-private."
        for reason in dict.fromkeys(each.reason for each in kinds.values() if each.labels)
    ]
    past = Past(archive, chosen.target.sources.settings.timeout)
    cluster = Cluster(chosen, scrape, config, past, kinds, notes)
    await _need_all_jobs(cluster, has_read=False)
    return cluster


async def _need_all_jobs(cluster: Cluster, *, has_read: bool) -> None:
    """Where slurmdbd does not tell, only another user's job shows that it hides none."""
    access, config = await cluster.scrape.get(privacy.ACCOUNTING_ACCESS), cluster.config
    hides = access.hides_jobs if access else None
    if hides is None and has_read:
        hides = not (config.is_slurm_user or cluster.past.users - {config.account})
    if hides and cluster.chosen.slurm.settings.user != config.account:
        raise NoReportError(
            403,
            "Accounting shows this account only its own jobs (PrivateData), so the totals would be "
            "too low. Run this as a Slurm operator, or give --slurm.user=me.",
        )


def _is_counter_of_jobs(metric: Metric) -> bool:
    return metric.kind != "gauge" and metric.collector in ("queue", "node")


async def read(cluster: Cluster, gaps: Gaps, gains: Gains, progress: Progress) -> list[str]:
    """Fills `gains`, and says what they lack."""
    chosen, scrape, config, past, kinds, _ = cluster
    nodes = await scrape.get(unless_hidden("nodes", NODE_RECORDS))
    replay = Replay(kinds, chosen.slurm.settings.max_counter_groups, nodes or (), gains)
    whole, done, notes = sum(span.seconds for span in gaps.spans), 0, []
    for span in gaps.spans:

        def advance(share: float, before: int = done, seconds: int = span.seconds) -> None:
            progress((before + share * seconds) / whole)

        with answering():
            reading = past.runs(span, with_steps=True, progress=advance)
            async with contextlib.aclosing(reading) as batches:
                async for batch in batches:
                    await asyncio.to_thread(replay.take, batch, span)
        replay.pass_time(span)
        done += span.seconds
    await _need_all_jobs(cluster, has_read=True)
    if NodeTime in kinds:
        timeout = chosen.target.sources.settings.timeout
        covering = Span(gaps.spans[0].begin, gaps.spans[-1].end)
        record = await capacity.read(chosen.slurm.backend, config, nodes or (), covering, timeout)
        for period in gains.periods:
            gains.add(period, record.seconds_in(period))
        notes += [record.lack] if record.lack else []
    if past.skipped:
        notes.append(f"{words.count(past.skipped, 'record')} could not be read.")
    return notes


def openmetrics(gains: Gains, gaps: Gaps, labels: Mapping[str, str]) -> Iterator[str]:
    """The text, a series at a time. Every series gets `labels`."""
    common, periods = {"job": SCRAPE_JOB} | dict(labels), gains.periods
    # The counters themselves would add to scraped ones, so they stop before the first scrape.
    unscraped = [each for each in periods if each.end <= min(gaps.spans[0].end, gaps.first_scrape)]

    def lines(name: str, own: Mapping[str, str], samples: Iterable[tuple[int, float]]) -> str:
        known = {label: value for label, value in own.items() if value}
        series = name + label_set(tuple(known), tuple(known.values()))
        return "".join(f"{series} {value:.15g} {moment}\n" for moment, value in samples)

    for family in gains.families:
        name, is_reported = family.name, family.name in COUNTERS
        if is_reported:
            yield f"# TYPE {gained(name)} gauge\n"
            for values, by_place in gains.series(family):
                own = common | dict(zip(family.labels, values, strict=True))
                yield lines(gained(name), own, ((periods[at].end, by_place[at]) for at in by_place))
        if unscraped:
            kind = "unknown" if family.is_of_histogram else "counter"
            yield f"# TYPE {name.removesuffix('_total')} {kind}\n"
            for values, by_place in gains.series(family):
                # A ratio and a histogram need also those of their parts that stay at 0.
                if is_reported or family.is_of_histogram or any(by_place.values()):
                    own = common | dict(zip(family.labels, values, strict=True))
                    yield lines(name, own, _counter(by_place, unscraped))
    yield f"# TYPE {RECORDED} gauge\n"
    marks = ((each.end, 1) for each in periods if not gaps.is_recorded(each.end))
    yield lines(RECORDED, {"cluster": labels.get("cluster", "")}, marks)
    yield "# EOF\n"


def _counter(gains: Mapping[int, float], periods: Sequence[Span]) -> Iterator[tuple[int, float]]:
    """It starts at 0. As the exporter's does, it rests after a day without runs."""
    total, lasts_until = 0.0, None
    for place in range(min(gains), len(periods)):
        period = periods[place]
        if place in gains:
            if lasts_until is None:
                yield period.begin, total
            total += gains[place]
            lasts_until = period.end + IDLE_SECONDS
        if lasts_until is not None and period.end >= lasts_until:
            lasts_until = None
        elif lasts_until is not None:
            yield period.end, total
