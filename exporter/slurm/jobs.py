"""From the listing to what the job collectors declare: the queue, and the jobs under the cap."""

from typing import NamedTuple

from exporter.core.inputs import SERVING, Derived, Input, Kept, Maybe, OnlyIf
from exporter.core.poller import Polled, Poller
from exporter.slurm import caps, gpus
from exporter.slurm.caps import Admission
from exporter.slurm.inputs import CONFIG, IS_LIVE, LISTING, NODE_RECORDS, SETTINGS
from exporter.slurm.model import Allocation, Job, Queue, Usage
from exporter.slurm.privacy import NAMES_ALLOWED
from exporter.slurm.settings import SlurmSettings

# On a queue this small, a scrape can afford to wait a moment for GPU indices and accounting.
SMALL_QUEUE = 1000
LONG_QUEUE = 5000  # past this, a single run makes fewer calls: see `fewer_if_once`

PLACEMENT_POLLER: Input[Poller[Job, tuple[Allocation, ...]]] = Input()
USAGE_POLLER: Input[Poller[Job, Usage]] = Input()
PINNED: Input[frozenset[int]] = Input()  # jobs that come first under the cap


def fewer_if_once(per_minute: Input[int]) -> Input[int]:
    """`once` and `check` wait for their calls, which on a long queue reach few jobs in any case."""

    def calls(allowed: int, queue: Queue, is_serving: bool | None) -> int:
        if is_serving or len(queue.jobs) <= LONG_QUEUE:
            return allowed
        return max(1, allowed * LONG_QUEUE // len(queue.jobs))

    return Derived(calls, per_minute, LISTING, Maybe(SERVING), is_cheap=True)


def placements_of(
    jobs: Input[list[Job]], per_minute: Input[int] | None = None
) -> Input[gpus.Placements]:
    patience = Derived(lambda q: 1 if len(q.jobs) <= SMALL_QUEUE else 0, LISTING, is_cheap=True)
    return Polled(PLACEMENT_POLLER, jobs, LISTING, patience, per_minute)


_NEEDS_NODES: Input[bool] = Derived(gpus.needs_nodes, LISTING, Maybe(CONFIG))
GPU_NODES: Input[gpus.GpuNodes] = OnlyIf(_NEEDS_NODES, Derived(gpus.gpu_nodes, NODE_RECORDS))
_UNTRACKED: Input[bool] = Derived(lambda config: not config.tracks_gpus, CONFIG, is_cheap=True)
_UNCERTAIN = OnlyIf(_UNTRACKED, Derived[list[Job]](gpus.uncertain, LISTING, GPU_NODES))
_CORRECTIONS: Input[dict[int, Job]] = Derived(gpus.corrected, _UNCERTAIN, placements_of(_UNCERTAIN))

# Every job, with its GPUs as complete as they are known.
QUEUE: Input[Queue] = Derived(gpus.complete, LISTING, Maybe(GPU_NODES), Maybe(_CORRECTIONS))
# The same, where the listing has each job's details. A scrape that declares it asks for them.
DETAILED_QUEUE: Input[Queue] = Derived(lambda q: q if q.has_details else None, QUEUE, is_cheap=True)


class Choice(NamedTuple):
    """The jobs that get series of their own, with their run time and priority."""

    jobs: list[Job]
    omitted: int = 0


def _choose(
    queue: Queue, settings: SlurmSettings, pinned: frozenset[int] | None, limit: Admission | None
) -> Choice:
    first = pinned or frozenset()
    if limit:
        chosen = limit.choose(queue, settings, first)
    else:
        chosen = caps.choose_jobs(queue.jobs, settings.max_jobs, first)
    return Choice(queue.current(chosen), len(queue.jobs) - len(chosen))


def _must_choose(queue: Queue, settings: SlurmSettings, limit: Admission | None) -> bool:
    return limit.must_choose(queue, settings) if limit else len(queue.jobs) > settings.max_jobs


_ADMISSION = Maybe[Admission](OnlyIf(IS_LIVE, Kept(Admission)))
_MUST_CHOOSE: Input[bool] = Derived(_must_choose, DETAILED_QUEUE, SETTINGS, _ADMISSION)
CHOICE: Input[Choice] = OnlyIf(
    NAMES_ALLOWED,
    Derived(_choose, DETAILED_QUEUE, SETTINGS, Maybe(OnlyIf(_MUST_CHOOSE, PINNED)), _ADMISSION),
)
