"""The nodes and GPUs that running jobs hold."""

from collections.abc import Iterable

from exporter.core.inputs import Scrape, step
from exporter.core.metrics import OMITTED, Samples, Table, label_text
from exporter.core.target import Collector
from exporter.slurm import privacy
from exporter.slurm.caps import in_turns
from exporter.slurm.gpus import Placements, largest_first, placed_key, with_allocations
from exporter.slurm.inputs import LISTING, SETTINGS
from exporter.slurm.jobs import CHOICE, PLACEMENT_POLLER, Choice, allowed_calls, placements_of
from exporter.slurm.model import RUNNING_STATES, SHARED_GRES, Allocation, GpuIndices, Job, Queue
from exporter.slurm.parse.ranges import count_hosts, expand_hosts
from exporter.slurm.settings import SlurmSettings

_node = Table("placement", "job_id node")
NODE = _node.gauge(
    "slurm_job_node_info",
    "Always 1, for each node that a running job holds. --slurm.max-job-nodes limits these series "
    "(NodeList).",
)
GPU = _node.gauge(
    "slurm_job_gpu_info",
    "Always 1, for each GPU that a running job holds, whole or in part. gpu_index is the GPU's "
    "place in the node's GRES list. --slurm.max-job-nodes limits these series (GRES IDX).",
    "gpu_index gpu_type",
)
LAST_GPU = _node.gauge(
    "slurm_job_last_run_gpu_info",
    "Always 1, for each GPU that an ended job held in an earlier snapshot. Only saved files give "
    "it (GRES IDX).",
    "gpu_index gpu_type",
)
NODE_CPUS = _node.gauge(
    "slurm_job_node_cpus",
    "Hardware threads of the cores that the job holds on the node (CPU_IDs). Only saved files and "
    "/probe?job= have it.",
)
NODE_MEMORY = _node.gauge(
    "slurm_job_node_memory_bytes",
    "Memory that the job holds on the node (Mem). Only saved files and /probe?job= have it.",
)


def build(jobs: Iterable[Job], cap: int) -> Samples:
    """A job's nodes, and its GPUs, are there whole or not at all. Users share the cap."""
    samples = Samples()
    omitted = 0
    placed = (job for job in jobs if job.state in RUNNING_STATES or job.allocations)
    shared = in_turns(sorted(placed, key=largest_first), _series_needed)
    for job in sorted(shared, key=lambda job: job.state not in RUNNING_STATES):
        try:
            is_whole = _add_job(samples, job, cap)
        except ValueError:  # a host list past its limit
            is_whole = False
        if not is_whole:
            omitted += 1
    samples.set(OMITTED, ("placement",), omitted)
    return samples


def _series_needed(job: Job) -> int:
    return max(job.resources.nodes or 1, job.resources.gpu_count)


def _add_job(samples: Samples, job: Job, cap: int) -> bool:
    """False if the cap leaves out some of it."""
    job_id, is_running = str(job.id), job.state in RUNNING_STATES
    if is_running:
        if len(samples[NODE]) + count_hosts(job.node_list) > cap:
            return False
        for node in expand_hosts(job.node_list):
            samples[NODE][job_id, label_text(node)] = 1
    held = [(each, _gpus_of(job, each)) for each in job.allocations]
    if sum(count_hosts(each.node_list) for each, _ in held) > count_hosts(job.node_list):
        return True  # saved text that contradicts itself
    # An ended job's GPUs may belong to another job now, so they stay out of joins with GPU metrics.
    series = samples[GPU if is_running else LAST_GPU]
    gpus_fit = len(series) + sum(count_hosts(a.node_list) * len(gpus) for a, gpus in held) <= cap
    for each, gpus in held:
        if not is_running and not (gpus and gpus_fit):
            continue
        for node in map(label_text, expand_hosts(each.node_list)):
            for gpu_type, index in gpus if gpus_fit else ():
                series[job_id, node, str(index), gpu_type] = 1
            if is_running and job.details:
                samples.set(NODE_CPUS, (job_id, node), each.cpus)
                samples.set(NODE_MEMORY, (job_id, node), each.memory_bytes)
    return gpus_fit


def _gpus_of(job: Job, held: Allocation) -> GpuIndices:
    """Slurm gives a shared GPU's index without its type."""
    if not held.shared_gpus:
        return held.gpus
    types = {kind for name, kind, _ in job.resources.gres if name in SHARED_GRES}
    known = types.pop() if len(types) == 1 else ""
    whole = {index for _, index in held.gpus}
    shared = ((kind or known, index) for kind, index in held.shared_gpus if index not in whole)
    return (*held.gpus, *shared)


def _gpu_holders(choice: Choice) -> list[Job]:
    running = (job for job in choice.jobs if job.state in RUNNING_STATES)
    holders = (job for job in running if job.resources.gpus or job.resources.shares_gpus)
    return sorted(holders, key=largest_first)


def _build_placed(choice: Choice, placed: Placements | None, settings: SlurmSettings) -> Samples:
    jobs = [
        with_allocations(job, held) if placed and (held := placed.get(placed_key(job))) else job
        for job in choice.jobs
    ]
    return build(jobs, settings.max_job_nodes)


async def _placed(
    scrape: Scrape, choice: Choice, listing: Queue, settings: SlurmSettings
) -> Samples:
    placed = None
    if poller := await scrape.get(PLACEMENT_POLLER):
        poller.allow(allowed_calls(scrape, settings.placement_calls_per_minute, listing))
        holders = await scrape.build(_gpu_holders, choice)
        placed = await placements_of(scrape, "series", holders, listing)
    return await scrape.build(_build_placed, choice, placed, settings)


COLLECTOR = Collector(
    "placement", step(_placed, CHOICE, LISTING, SETTINGS), privacy=privacy.JOBS, part_of="job"
)
