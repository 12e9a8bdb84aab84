"""The parts of the status as inputs, so that each is made once for each reading.

This is where they obey the privacy rules: what a class withholds never reaches a report.
"""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from exporter.core.inputs import Derived, Maybe, OnlyIf
from exporter.core.scrape import Input
from exporter.core.thresholds import THRESHOLDS
from exporter.core.withholding import Withheld
from exporter.explain.reports import nodes, partitions, queue, run, runs
from exporter.explain.reports.model import Part
from exporter.pilots.inputs import FOUND, Found
from exporter.pilots.reports import RUN_REPORTS
from exporter.slurm import inputs, privacy, story_inputs
from exporter.slurm.causes import waits
from exporter.slurm.cluster_model import Node, Reservation
from exporter.slurm.config import SlurmConfig
from exporter.slurm.history.runs import Accounted
from exporter.slurm.job_inputs import DETAILED_QUEUE, QUEUE
from exporter.slurm.queue import Queue
from exporter.slurm.story import Surroundings
from exporter.views.last_runs import LastRuns
from exporter.workqueue.inputs import ROSTER, SELECTION
from exporter.workqueue.model import Roster
from exporter.workqueue.selection import Selection

T = TypeVar("T")


def _unless_hidden(word: str, records: Input[T]) -> Input[T]:
    """Slurm would refuse to tell this account. To a person who asks, that is no fault."""

    def is_shown(config: SlurmConfig | None) -> bool:
        return not (config and config.hides(word))

    return OnlyIf(Derived(is_shown, Maybe(inputs.CONFIG), is_cheap=True), records)


def _hidden(config: SlurmConfig, _: bool) -> Part:
    words = [word for word in ("nodes", "partitions") if config.hides(word)]
    return Part(notes=[f"Slurm shows this account no {word} (PrivateData)." for word in words])


HIDDEN: Input[Part] = Derived(_hidden, inputs.CONFIG, inputs.WHOLE_CLUSTER, is_cheap=True)
NODES: Input[Part] = Derived(
    nodes.part, _unless_hidden("nodes", inputs.NODES), privacy.NODES, THRESHOLDS
)
_PUBLIC_NODES = _unless_hidden("nodes", story_inputs.NODES)
_PUBLIC_PARTITIONS = story_inputs.if_public(privacy.PARTITIONS, inputs.PARTITIONS)

_PARTITIONS_OF_JOBS_ALLOWED: Input[bool] = Derived(
    lambda withheld: "partition" not in withheld.labels, privacy.JOBS, is_cheap=True
)
PARTITIONS: Input[Part] = Derived(
    lambda _, *records: partitions.part(*records),
    inputs.WHOLE_CLUSTER,
    Maybe(_unless_hidden("partitions", _PUBLIC_PARTITIONS)),
    Maybe(_PUBLIC_NODES),
    Maybe(OnlyIf(_PARTITIONS_OF_JOBS_ALLOWED, OnlyIf(inputs.IS_LIVE, QUEUE))),
    THRESHOLDS,
)


def _job_totals(listed: Queue, withheld: Withheld) -> Part:
    if withheld.has_totals:
        return queue.totals(listed, withheld)
    return Part(notes=[f"Jobs are not shown, because {withheld.reason}."])


JOB_TOTALS: Input[Part] = Derived(_job_totals, QUEUE, privacy.JOBS)


def _jobs(
    listed: Queue,
    last_runs: Mapping[int, Accounted] | None,
    all_nodes: Sequence[Node] | None,
    reservations: Sequence[Reservation] | None,
    peak_shows_need: bool | None,
) -> Part:
    around = Surroundings(
        listed.time, all_nodes or (), reservations or (), peak_shows_need=bool(peak_shows_need)
    )
    return queue.part(listed, last_runs or {}, around)


_NEEDS_NODES: Input[bool] = Derived(lambda q: any(map(waits.needs_nodes, q.jobs)), QUEUE)
JOBS: Input[Part] = OnlyIf(
    privacy.NAMES_ALLOWED,
    Derived(
        _jobs,
        DETAILED_QUEUE,
        Maybe(LastRuns()),
        Maybe(OnlyIf(_NEEDS_NODES, _PUBLIC_NODES)),
        Maybe(OnlyIf(_NEEDS_NODES, story_inputs.RESERVATIONS)),
        Maybe(story_inputs.PEAK_SHOWS_NEED),
    ),
)


def _runs(
    found: Sequence[run.RunView], roster: Roster, selection: Selection, pilots: Found | None
) -> Part:
    factories = list(filter(selection.has_factory, roster.factories))
    return runs.part(found, factories, [job for job, _ in pilots.pilots] if pilots else [])


ALL_RUNS: Input[list[run.RunView]] = Derived(run.runs_of, RUN_REPORTS)
# Worker jobs are listed for one user only. A site has too many, and each run's page has its own.
_IS_ONE_USER: Input[bool] = Derived(lambda s: bool(s.user), inputs.SETTINGS, is_cheap=True)
_OWN_WORKERS = OnlyIf(_IS_ONE_USER, OnlyIf(privacy.NAMES_ALLOWED, FOUND))
RUNS: Input[Part] = Derived(_runs, ALL_RUNS, ROSTER, SELECTION, Maybe(_OWN_WORKERS))
