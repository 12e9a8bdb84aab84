"""The nodes and GPUs that running jobs hold."""

import contextlib
from collections.abc import Iterable

from exporter.core.collector import Collector
from exporter.core.inputs import Derived, Maybe
from exporter.core.metrics import OMITTED, Samples, Table, label_text
from exporter.slurm import privacy
from exporter.slurm.gpus import Placements, run_of, with_allocations
from exporter.slurm.inputs import SETTINGS
from exporter.slurm.job_inputs import CHOICE, Choice, placements_of
from exporter.slurm.model import RUNNING_STATES, Job
from exporter.slurm.parse.ranges import count_hosts, expand_hosts
from exporter.slurm.selection import largest_first
from exporter.slurm.settings import SlurmSettings

_node = Table("placement", "job_id node")
NODE = _node.gauge(
    "slurm_job_node_info",
    "A node that a running job holds (NodeList). Capped by --slurm.max-job-nodes.",
)
GPU = _node.gauge(
    "slurm_job_gpu_info",
    "A GPU that a running job holds, by its place in the node's GRES list (GRES IDX). Capped by "
    "--slurm.max-job-nodes.",
    "gpu_index gpu_type",
)
NODE_CPUS = _node.gauge(
    "slurm_job_node_cpus",
    "Hardware threads of the cores that the job holds on the node (CPU_IDs). From saved files and "
    "/probe?job= only.",
)
NODE_MEMORY = _node.gauge(
    "slurm_job_node_memory_bytes",
    "Memory that the job holds on the node (Mem). From saved files and /probe?job= only.",
)


def build(jobs: Iterable[Job], cap: int) -> Samples:
    """A job's nodes, and its GPUs, are there whole or not at all."""
    samples = Samples()
    nodes, gpus = samples[NODE], samples[GPU]
    omitted = 0
    for job in sorted((job for job in jobs if job.state in RUNNING_STATES), key=largest_first):
        job_id, whole = str(job.id), False
        with contextlib.suppress(ValueError):  # a host list past its limit
            whole = len(nodes) + count_hosts(job.node_list) <= cap
        if not whole:
            omitted += 1
            continue
        for node in expand_hosts(job.node_list):
            nodes[job_id, label_text(node)] = 1
        held = job.allocations
        if sum(count_hosts(each.node_list) for each in held) > count_hosts(job.node_list):
            continue  # saved text that contradicts itself
        gpus_fit = len(gpus) + sum(count_hosts(a.node_list) * len(a.gpus) for a in held) <= cap
        omitted += not gpus_fit
        for each in held:
            for node in map(label_text, expand_hosts(each.node_list)):
                for gpu_type, index in each.gpus if gpus_fit else ():
                    gpus[job_id, node, str(index), gpu_type] = 1
                if job.details:
                    samples.set(NODE_CPUS, (job_id, node), each.cpus)
                    samples.set(NODE_MEMORY, (job_id, node), each.memory_bytes)
    samples.set(OMITTED, ("placement",), omitted)
    return samples


def _gpu_holders(choice: Choice) -> list[Job]:
    holders = (job for job in choice.jobs if job.state in RUNNING_STATES and job.resources.gpus)
    return sorted(holders, key=largest_first)


def _build_placed(choice: Choice, placed: Placements | None, settings: SlurmSettings) -> Samples:
    jobs = [
        with_allocations(job, held) if placed and (held := placed.get(run_of(job))) else job
        for job in choice.jobs
    ]
    return build(jobs, settings.max_job_nodes)


COLLECTOR = Collector(
    "placement",
    inputs=[CHOICE, Maybe(placements_of(Derived(_gpu_holders, CHOICE))), SETTINGS],
    privacy=privacy.JOBS,
    build=_build_placed,
    part_of="job",
)
