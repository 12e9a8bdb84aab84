"""The ledger, and what follows from it, as inputs."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct

from exporter.core.inputs import SERVING, Derived, Input, Maybe, OnlyIf, Scrape
from exporter.core.metrics import Samples
from exporter.slurm.accounting import Accounted, Archive
from exporter.slurm.config import UNREADABLE, SlurmConfig
from exporter.slurm.inputs import CONFIG, STATISTIC_RECORDS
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
# None where there is no accounting to read.
ACCOUNTING = OnlyIf(Derived(may_have_accounting, CONFIG, is_cheap=True), ACCOUNTING_READER)
HISTORY: Input[History] = OnlyIf(
    SERVING, Derived(_update, LEDGER, QUEUE, Maybe(CONFIG), Maybe(ACCOUNTING))
)
LAST_RUNS: Input[Mapping[int, Accounted]] = Derived(
    lambda history: history.last_runs, HISTORY, is_cheap=True
)


class Count(NamedTuple):
    """One of the ledger's tallies, and the occasion on which its series are wanted."""

    ledger: Ledger
    kind: type[Tally]
    occasion: object

    def build(self) -> Samples:
        return self.ledger.use(self.kind, self.kind.build)


class Counted(Input[Count]):
    """Gives the ledger a tally of this kind, for a collector that builds with `Count.build`.

    A tally's series count as served once they are built, so only its own collector builds them.
    """

    def __init__(self, kind: type[Tally], occasion: Input[object] = HISTORY) -> None:
        super().__init__(LEDGER, occasion)
        self.kind = kind

    async def resolve(self, scrape: Scrape) -> Count | None:
        ledger, occasion = await scrape.get(LEDGER), await scrape.get(self.needs[1])
        return Count(ledger, self.kind, occasion) if ledger and occasion else None
