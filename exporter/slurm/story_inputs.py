"""The evidence for a job's cause. Each kind is None where its own privacy class withholds it."""

from typing import TypeVar

from exporter.core.inputs import Derived, Maybe, OnlyIf
from exporter.core.scrape import Input
from exporter.core.withholding import Withheld
from exporter.slurm import inputs, privacy
from exporter.slurm.collectors import limit, reservation
from exporter.slurm.history import inputs as history

T = TypeVar("T")


def if_public(kind: Input[Withheld], records: Input[T]) -> Input[T]:
    return OnlyIf(Derived(lambda withheld: not withheld.labels, kind, is_cheap=True), records)


NODES = if_public(privacy.NODES, inputs.NODES)
RESERVATIONS = if_public(privacy.RESERVATIONS, reservation.RESERVATIONS)
LIMITS = if_public(privacy.ASSOCIATIONS, limit.LIMITS)
LAST_RUNS = if_public(privacy.ACCOUNTING, history.LAST_RUNS)
_MAY_HAVE_ACCOUNTING: Input[bool] = Derived(
    lambda config: config is None or history.may_have_accounting(config),
    Maybe(inputs.CONFIG),
    is_cheap=True,
)
ARCHIVE = if_public(privacy.ACCOUNTING, OnlyIf(_MAY_HAVE_ACCOUNTING, history.ARCHIVE))
PEAK_SHOWS_NEED: Input[bool] = Derived(
    lambda config: config.memory_kinds.peak.shows_need, inputs.CONFIG, is_cheap=True
)
USED_SHOWS_NEED: Input[bool] = Derived(
    lambda config: config.memory_kinds.used.shows_need, inputs.CONFIG, is_cheap=True
)
# A place in the queue needs every user's jobs.
SEES_WHOLE_QUEUE = OnlyIf(inputs.IS_LIVE, inputs.WHOLE_CLUSTER)
