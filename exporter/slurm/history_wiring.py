"""The ledger and accounting as inputs."""

import time

from exporter.core.inputs import OnlyIf, constant
from exporter.core.scrape import Input, Providers
from exporter.core.source import Sources
from exporter.slurm.accounting import Accounting
from exporter.slurm.backends.base import Ability, Backend
from exporter.slurm.inputs import HAS_ACCOUNTING
from exporter.slurm.ledger import Ledger
from exporter.slurm.settings import SlurmSettings

LEDGER: Input[Ledger] = Input()
_SACCT: Input[float] = Input()
ACCOUNTED_UNTIL = OnlyIf(HAS_ACCOUNTING, _SACCT)


def providers(backend: Backend, sources: Sources, settings: SlurmSettings) -> Providers:
    from exporter.slurm.collectors.endings import Endings  # it declares the inputs above

    has_sacct = Ability.ACCOUNTING in backend.abilities
    ledger = Ledger(time.time(), Endings(settings.new_counter_hold), has_sacct)
    found: Providers = {LEDGER: constant(ledger)}
    if has_sacct:
        found[_SACCT] = Accounting(backend, sources, ledger, settings.user).source
    return found
