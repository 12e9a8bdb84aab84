"""Which times the running exporter has counted, so that a backfill adds only the others.

Prometheus knows best, since it has what every exporter before this one counted too. Without it,
the exporter's state file tells when counting began.
"""

import asyncio
import contextlib
import json
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import msgspec

from exporter.core import words
from exporter.core.settings import Address
from exporter.core.span import Span
from exporter.reports.model import NoReportError
from exporter.rules.reports import COUNTED, INTERVAL, RECORDED, gained
from exporter.slurm.ledger.state_file import StateFile

ASK_PROMETHEUS = "give --prometheus-url, such as http://127.0.0.1:9090"

# A gain has been counted this much before its time: the rules, the scrapes and the readings of
# accounting each come a minute or so late.
_LAG = 300
# The half hour in which an exporter stopped has a part of a gain, which looks like a short gap.
_SHORTEST_GAP = INTERVAL + 2 * _LAG
_STEP = 300  # in which the first scrape is looked for
_SCRAPED = 'hpc_exporter_omitted{collector="counters"}'  # 0.2.0 has it too
_CAPACITY = "slurm_capacity_cpu_seconds_total"
_TIMEOUT = 120


class Gaps(NamedTuple):
    """The parts of a range that nothing has counted, in order. There is at least one."""

    spans: Sequence[Span]
    first_scrape: float = math.inf
    recorded: frozenset[int] = frozenset()  # the numbers of the half hours that the rules marked

    def is_recorded(self, moment: int) -> bool:
        return round(moment / INTERVAL) in self.recorded


class Stored(NamedTuple):
    """What Prometheus has of one cluster. `gains` has the counted seconds, by their time."""

    first_scrape: float = math.inf
    gains: Mapping[int, float] = {}
    recorded: frozenset[int] = frozenset()

    @property
    def has_live_gains(self) -> bool:
        """Those of an earlier backfill lie before the first scrape."""
        return any(moment > self.first_scrape + _STEP for moment in self.gains)


class Exporter(NamedTuple):
    """Where the cluster's exporter may keep its state, and where it would listen."""

    state_files: Sequence[StateFile]
    address: Address


async def gaps(
    span: Span, stored: Stored, exporter: Exporter, *, is_end_given: bool
) -> tuple[Gaps, list[str]]:
    """With sentences on what was left out. NoReportError if it is all, or if that is not known."""
    counted, notes = list(_stretches(stored.gains)), []
    if stored.has_live_gains:
        # What has no gain yet is on its way, or the exporter makes up for it when it is back.
        counted[0] = Span(counted[0].begin, span.end)
    elif began := _began(exporter.state_files):
        moment, path = began
        if moment < span.end:
            counted.append(Span(moment, span.end))
            notes.append(f"By {path}, the exporter has counted since {words.moment(moment)}.")
    elif stored.first_scrape < span.end:
        raise NoReportError(
            409,
            "Prometheus scrapes the exporter, but has not recorded yet since when that counts. "
            "Load rules/reports.yml and wait half an hour, or give the exporter's "
            "--state.directory.",
        )
    elif not is_end_given and await _listens(exporter.address):
        raise NoReportError(
            409,
            f"An exporter seems to run at {exporter.address}, and what it has counted would count "
            f"twice. No state file tells since when it counts: give its --state.directory, or "
            f"{ASK_PROMETHEUS} once that has scraped it.",
        )
    spans = list(_without(span, counted))
    if stored.gains:
        spans = [each for each in spans if each.seconds >= _SHORTEST_GAP]
        notes.append("What Prometheus has already is left out.")
    if not spans:
        advice = [] if stored.gains else [f"To mend a gap after that, {ASK_PROMETHEUS}."]
        raise NoReportError(409, " ".join([f"There is nothing to add {span}.", *notes, *advice]))
    return Gaps(spans, stored.first_scrape, stored.recorded), notes


def _stretches(gains: Mapping[int, float]) -> Iterator[Span]:
    """The counted times, the newest first. A large gain makes up for an outage before it."""
    end = begin = None
    for moment in sorted(gains, reverse=True):
        if begin is not None and end is not None and moment < begin - _LAG:
            yield Span(int(begin) - _LAG, end)
            end = begin = None
        end = end or moment
        begin = min(moment, begin or moment) - gains[moment]
    if begin is not None and end is not None:
        yield Span(int(begin) - _LAG, end)


def _without(span: Span, counted: Sequence[Span]) -> Iterator[Span]:
    begin = span.begin
    for each in (*sorted(counted), Span(span.end, span.end)):
        if begin < (end := min(each.begin, span.end)):
            yield Span(begin, end)
        begin = max(begin, each.end)


def _began(files: Sequence[StateFile]) -> tuple[int, Path] | None:
    """The earliest start of counting in these files."""
    found = []
    for file in files:
        try:
            if (moment := file.began()) is not None:
                found.append((moment, file.path))
        except ValueError as error:
            raise NoReportError(
                409,
                f"{file.path} {error}, so it is not known since when the exporter counts. Run this "
                f"as the exporter's account, or {ASK_PROMETHEUS}.",
            ) from None
    return min(found, default=None)


async def _listens(address: Address) -> bool:
    host = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(address.host, address.host)
    with contextlib.suppress(OSError):
        async with asyncio.timeout(5):
            _, writer = await asyncio.open_connection(host, address.port)
            writer.close()
            return True
    return False


class _Series(msgspec.Struct):
    metric: dict[str, str]
    value: tuple[float, str] = (0, "0")
    values: list[tuple[float, str]] = []


class _Data(msgspec.Struct):
    result: list[_Series]


class _Reply(msgspec.Struct):
    data: _Data


async def ask_prometheus(url: str, cluster: str, since: int) -> Stored:
    """`cluster` is the value of that label, and empty where the series have none."""
    span = f"{int(time.time()) - since + INTERVAL}s"
    scraped = f"timestamp({_SCRAPED})"
    earliest = f"min by (cluster) (min_over_time({scraped}[{span}:{_STEP}s]) or {scraped})"
    first = {
        each.metric.get("cluster", ""): float(each.value[1]) - _STEP
        for each in await _query(url, earliest)
    }
    if first and cluster not in first and "" in (cluster, *first):
        advice = "leave out --label cluster" if cluster else f"give --label cluster={min(first)}"
        raise NoReportError(400, f"The label cluster must be as Prometheus has it: {advice}.")

    async def samples(name: str) -> dict[int, float]:
        selector = f"{name}{{cluster={json.dumps(cluster, ensure_ascii=False)}}}"
        found = await _query(url, f"{selector}[{span}]")
        return {int(moment): float(value) for each in found for moment, value in each.values}

    # An older exporter, or one that has not reached accounting yet, has only the other gains.
    gains = dict.fromkeys(await samples(gained(_CAPACITY)), float(INTERVAL))
    gains |= await samples(gained(COUNTED))
    return Stored(
        first.get(cluster, math.inf),
        {moment: gain for moment, gain in gains.items() if 0 < gain < math.inf},
        frozenset(round(moment / INTERVAL) for moment in await samples(RECORDED)),
    )


async def _query(url: str, expression: str) -> list[_Series]:
    import aiohttp

    try:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError
    except ValueError:
        raise NoReportError(400, "--prometheus-url must be like http://127.0.0.1:9090.") from None
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_TIMEOUT)) as session,
            session.get(f"{url.rstrip('/')}/api/v1/query", params={"query": expression}) as reply,
        ):
            if reply.ok:
                return msgspec.json.decode(await reply.read(), type=_Reply).data.result
            fault = f"it answers with status {reply.status}"
    except msgspec.DecodeError:
        fault = "its answer is not that of Prometheus"
    except aiohttp.ClientConnectorError as error:
        fault = str(error)
    except (aiohttp.ClientError, TimeoutError) as error:  # their text can hold the URL's password
        fault = f"it gives no answer ({type(error).__name__})"
    raise NoReportError(503, f"Prometheus at {parts.hostname} could not be asked: {fault}.")
