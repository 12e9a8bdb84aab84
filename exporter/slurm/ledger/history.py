"""The steps in which a scrape brings the ledger up to date, and then takes its counters."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct

from exporter.core.inputs import SERVING, Input, Scrape, Step, optional, step
from exporter.core.metrics import Samples
from exporter.core.target import Collector
from exporter.core.withholding import Withheld
from exporter.slurm.accounting import Accounted, Archive
from exporter.slurm.cluster import Node
from exporter.slurm.config import UNREADABLE, SlurmConfig
from exporter.slurm.inputs import CONFIG, NODE_RECORDS, NODES, STATISTIC_RECORDS
from exporter.slurm.jobs import QUEUE
from exporter.slurm.ledger.ledger import Ledger, Visibility
from exporter.slurm.ledger.tally import Tally
from exporter.slurm.model import Queue


class AccountingView(NamedTuple):
    """Accounting as one scrape found it. `reading` numbers its readings, or is None if down."""

    reading: int | None
    hides_jobs: bool | None


class History(Struct, frozen=True, eq=False):
    """The ledger has taken the listing of this time. `last_runs` is by the id of a listed job."""

    time: float
    last_runs: Mapping[int, Accounted]


def may_have_accounting(config: SlurmConfig) -> bool:
    return config.has_accounting or UNREADABLE in config.private_data


def _update(
    ledger: Ledger,
    queue: Queue,
    config: SlurmConfig | None,
    accounting: AccountingView | None,
) -> History:
    if config is None:
        return History(ledger.clock.at(queue.time), ledger.update(queue, None))
    visibility = Visibility(
        config.min_job_age,
        config.account,
        has_accounting=accounting is not None,
        accounting_hides_jobs=bool(accounting and accounting.hides_jobs),
        tracks_gpus=config.tracks_gpus,
    )
    return History(ledger.clock.at(queue.time), ledger.update(queue, visibility))


ARCHIVE: Input[Archive] = Input()
LEDGER: Input[Ledger] = Input()
ACCOUNTING_READER: Input[AccountingView] = Input(STATISTIC_RECORDS)  # it reads that when it is due


async def _accounting(scrape: Scrape, config: SlurmConfig) -> AccountingView | None:
    return await scrape.get(ACCOUNTING_READER) if may_have_accounting(config) else None


ACCOUNTING = step(_accounting, CONFIG, also=[ACCOUNTING_READER])


async def _take_listing(
    scrape: Scrape,
    ledger: Ledger,
    queue: Queue,
    config: SlurmConfig | None,
    accounting: AccountingView | None,
) -> History:
    return await scrape.update(_update, ledger, queue, config, accounting)


HISTORY = step(_take_listing, LEDGER, QUEUE, optional(CONFIG), optional(ACCOUNTING), also=[SERVING])


def _update_nodes(ledger: Ledger, nodes: list[Node], time: float) -> History:
    ledger.see_nodes(nodes, time)
    return History(time, {})


async def _take_nodes(scrape: Scrape, ledger: Ledger, nodes: list[Node]) -> History | None:
    """Time passes although two readings are equal."""
    source = scrape.source_of(NODE_RECORDS)
    if not (nodes and source and source.last_success_time):
        return None
    return await scrape.update(_update_nodes, ledger, nodes, source.last_success_time)


NODE_HISTORY = step(_take_nodes, LEDGER, NODES, also=[SERVING])


class Counters(Step[Samples]):
    """The series of one tally, after the ledger has taken a reading. Declaring it adds the tally.

    A counter counts as served once it is built. So none is built while it would be left out:
    a new one would never show its first 0, and `increase()` would miss its first step.
    """

    def __init__(
        self, kind: type[Tally], privacy: Input[Withheld] | None, after: Input[History]
    ) -> None:
        super().__init__(self._take, [LEDGER, after])
        self.kind, self._privacy = kind, privacy

    async def _take(self, scrape: Scrape, ledger: Ledger, history: History) -> Samples | None:
        withheld = await scrape.get(self._privacy) if self._privacy else Withheld()
        if withheld is None or withheld.is_temporary or not withheld.has_totals:
            return None
        return await scrape.update(self._serve, ledger, history, withheld)

    def _serve(self, ledger: Ledger, history: History, withheld: Withheld) -> Samples:
        def serve(tally: Tally) -> Samples:
            tally.sums.withhold(withheld.labels)
            return tally.serve(history.time)

        return ledger.use(self.kind, serve)


def counting(
    name: str, kind: type[Tally], privacy: Input[Withheld] | None, after: Input[History] = HISTORY
) -> Collector:
    """The collector of a tally's series.

    Accounting tells the ledger of jobs that no listing showed. So a counter of jobs needs one of
    the privacy classes that follow slurmdbd's PrivateData too, and never `privacy.JOBS`.
    """
    return Collector(name, Counters(kind, privacy, after), privacy=privacy)
