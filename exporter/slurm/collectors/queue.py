"""Totals over every job that has not ended."""

from collections import Counter
from operator import attrgetter

from exporter.metrics import OMITTED, Samples, Table
from exporter.slurm.model import ENDED_STATES, WAITING_STATES, Queue

MAX_GROUPS = 100_000

_totals = Table("queue", "state partition account user qos")
JOBS = _totals.gauge(
    "slurm_queue_jobs",
    "Jobs that have not ended. A pending array counts as its tasks, and a job pending in several "
    "partitions under the first (JobState).",
)
CPUS = _totals.gauge("slurm_queue_cpus", "CPUs that those jobs hold, else request (TRES cpu).")
MEMORY = _totals.gauge(
    "slurm_queue_memory_bytes", "Memory that those jobs hold, else request (TRES mem)."
)
GPUS = _totals.gauge(
    "slurm_queue_gpus",
    "GPUs that those jobs hold, else request (TRES gres/gpu, JOB_GRES, TresPer*).",
    "gpu_type",
)

_partition = Table("queue", "partition")
WAITING = _partition.gauge(
    "slurm_partition_waiting_jobs",
    "Pending jobs that could start in the partition. A job counts in each of its partitions, so "
    "these overlap (Reason).",
    "reason",
)
LONGEST_WAIT = _partition.gauge(
    "slurm_partition_longest_wait_seconds",
    "The longest that a pending job has been eligible to start; held jobs are not (EligibleTime).",
)

_kind_of_job = attrgetter(
    "state", "partition", "account", "user", "qos", "reason", "resources", "tasks"
)


def build(queue: Queue, names_allowed: bool) -> Samples:
    samples = Samples()
    groups = samples[JOBS]
    omitted = 0
    for kind, records in Counter(map(_kind_of_job, queue.jobs)).items():
        state, partitions, account, user, qos, reason, size, tasks = kind
        if state in ENDED_STATES:
            continue
        if tasks is None:
            omitted += records
            continue
        count = records * tasks
        first, user = partitions.partition(",")[0], user if names_allowed else ""
        labels = (state, first, account, user, qos.partition(",")[0])
        if len(groups) >= MAX_GROUPS and labels not in groups:
            labels = (state, first, "", "", "")
            omitted += count
        groups[labels] = groups.get(labels, 0) + count
        samples.add(CPUS, labels, size.cpus and size.cpus * count)
        samples.add(MEMORY, labels, size.memory_bytes and size.memory_bytes * count)
        for gpu_type, gpus in size.gpus:
            samples.add(GPUS, (*labels, gpu_type), gpus * count)
        if state in WAITING_STATES:
            for partition in partitions.split(","):
                samples.add(WAITING, (partition, reason), count)
    samples.set(OMITTED, ("queue",), omitted)
    samples[LONGEST_WAIT] = _longest_waits(queue)
    return samples


def _longest_waits(queue: Queue) -> dict[tuple[str, ...], float]:
    now = queue.time
    earliest: dict[str, float] = {}
    for job in queue.jobs:
        since = job.eligible_time
        is_earlier = since and job.state == "pending" and since <= earliest.get(job.partition, now)
        if since and is_earlier and not job.reason.startswith(("JobHeld", "JobHold")):
            earliest[job.partition] = since
    waits: dict[tuple[str, ...], float] = {}
    for partitions, first in earliest.items():
        for partition in partitions.split(","):
            waits[partition,] = max(waits.get((partition,), 0), int(now - first))
    return waits
