"""From the listing to what the job collectors declare: the queue, and the jobs under the cap."""

from typing import NamedTuple

from exporter.core.inputs import SERVING, Input, Scrape, optional, step
from exporter.core.poller import Poller
from exporter.slurm import caps, gpus, privacy
from exporter.slurm.caps import Admission, Ids
from exporter.slurm.config import SlurmConfig
from exporter.slurm.inputs import CONFIG, IS_LIVE, LISTING, NODE_RECORDS, SETTINGS
from exporter.slurm.model import Allocation, Job, Queue, TimedJob, Usage
from exporter.slurm.settings import SlurmSettings

# On a queue this small, a scrape can afford to wait a moment for GPU indices and accounting.
SMALL_QUEUE = 1000
LONG_QUEUE = 5000  # past this, a single run makes fewer calls: see `allowed_calls`

PLACEMENT_POLLER: Input[Poller[Job, tuple[Allocation, ...]]] = Input()
USAGE_POLLER: Input[Poller[Job, Usage]] = Input()
PINNED: Input[frozenset[int]] = Input()  # jobs that come first under the cap


def allowed_calls(scrape: Scrape, per_minute: int, queue: Queue) -> int:
    """A command waits for its calls, which on a long queue reach few jobs in any case."""
    if scrape.has(SERVING) or len(queue.jobs) <= LONG_QUEUE:
        return per_minute
    return max(1, per_minute * LONG_QUEUE // len(queue.jobs))


async def placements_of(
    scrape: Scrape, follower: str, jobs: list[Job], listing: Queue
) -> gpus.Placements | None:
    """Where these jobs run, as far as the controller has been asked."""
    if listing.has_allocations or not (poller := await scrape.get(PLACEMENT_POLLER)):
        return None
    wait = 1 if len(listing.jobs) <= SMALL_QUEUE else 0
    return await poller.poll(scrape, follower, jobs, listing, wait)


async def _gpu_nodes(
    scrape: Scrape, listing: Queue, config: SlurmConfig | None
) -> gpus.GpuNodes | None:
    if not await scrape.build(gpus.needs_nodes, listing, config):
        return None
    nodes = await scrape.get(NODE_RECORDS)
    return None if nodes is None else await scrape.build(gpus.gpu_nodes, nodes)


GPU_NODES = step(_gpu_nodes, LISTING, optional(CONFIG), also=[NODE_RECORDS])


async def _queue(
    scrape: Scrape, listing: Queue, config: SlurmConfig | None, nodes: gpus.GpuNodes | None
) -> Queue:
    corrections = None
    if config and not config.tracks_gpus and nodes is not None and scrape.has(PLACEMENT_POLLER):
        uncertain = await scrape.build(gpus.uncertain, listing, nodes)
        placed = await placements_of(scrape, "untracked GPUs", uncertain, listing)
        corrections = await scrape.build(gpus.corrected, uncertain, placed or {})
    return await scrape.build(gpus.complete, listing, nodes, corrections)


async def _detailed(_: Scrape, queue: Queue) -> Queue | None:
    return queue if queue.has_details else None


# Every job, with its GPUs as complete as they are known.
QUEUE = step(_queue, LISTING, optional(CONFIG), optional(GPU_NODES))
# The same, where the listing has each job's details. A scrape that declares it asks for them.
DETAILED_QUEUE = step(_detailed, QUEUE)


class Choice(NamedTuple):
    """The jobs that get series of their own, with their run time and priority."""

    jobs: list[TimedJob]
    omitted: int = 0


class Blocked:
    """The jobs that could not start in the last scrape, so the choice need not await verdicts."""

    ids: Ids = frozenset()


def _choose(
    admission: Admission | None, queue: Queue, settings: SlurmSettings, first: Ids, blocked: Ids
) -> Choice:
    if admission:
        chosen = admission.choose(queue, settings, first, blocked)
    else:
        chosen = caps.choose_jobs(queue.jobs, settings.max_jobs, first, blocked)
    return Choice(queue.current(chosen), len(queue.jobs) - len(chosen))


async def _choice(scrape: Scrape, settings: SlurmSettings) -> Choice | None:
    if not await privacy.allows(scrape, privacy.JOBS):
        return None
    if (queue := await scrape.get(DETAILED_QUEUE)) is None:
        return None
    admission = scrape.state(Admission) if scrape.has(IS_LIVE) else None
    if admission:
        must_choose = await scrape.update(admission.must_choose, queue, settings)
    else:
        must_choose = len(queue.jobs) > settings.max_jobs
    first = await scrape.get(PINNED) if must_choose else None
    blocked = scrape.state(Blocked).ids if must_choose else frozenset()
    return await scrape.update(_choose, admission, queue, settings, first or frozenset(), blocked)


CHOICE = step(_choice, SETTINGS, also=[privacy.JOBS, DETAILED_QUEUE, optional(PINNED)])
