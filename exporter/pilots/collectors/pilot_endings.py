"""Worker jobs that have ended."""

from collections.abc import Sequence

from exporter.core.collector import Collector
from exporter.core.inputs import Derived
from exporter.core.metrics import Samples
from exporter.core.scrape import Input
from exporter.pilots.endings import PilotEndings
from exporter.pilots.inputs import FOUND, SURVEY, Found
from exporter.pilots.jobs import Pilot, Survey
from exporter.slurm import privacy
from exporter.slurm.history.inputs import HISTORY, LEDGER, History
from exporter.slurm.history.ledger import Ledger
from exporter.workqueue.inputs import ROSTER, SELECTION
from exporter.workqueue.model import Roster
from exporter.workqueue.selection import Selection


def _count(
    ledger: Ledger, _: History, surveyed: Survey, found: Found, roster: Roster, selection: Selection
) -> Sequence[Pilot]:
    return ledger.use(
        PilotEndings, lambda tally: tally.count(surveyed, found.pilots, roster, selection)
    )


# Each user's latest ended worker jobs, the oldest first, also those that Slurm has forgotten.
ENDED_WORKERS: Input[Sequence[Pilot]] = Derived(
    _count, LEDGER, HISTORY, SURVEY, FOUND, ROSTER, SELECTION
)


def build(ledger: Ledger, *_: object) -> Samples:
    return ledger.use(PilotEndings, PilotEndings.build)


COLLECTOR = Collector(
    "pilot", inputs=[LEDGER, HISTORY, FOUND, ENDED_WORKERS], privacy=privacy.JOBS, build=build
)
