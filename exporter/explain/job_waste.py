"""What a job held and did not use, and what to request next time."""

import math
from collections.abc import Iterator

from exporter.explain import words
from exporter.explain.cause import Cause
from exporter.slurm.model import RUNNING_STATES, Job
from exporter.slurm.story import JobStory

SHORTEST_RUN_SECONDS = 10  # run times are whole seconds, and a start takes a moment
# Memory is sampled, by default every 30 s, and a running job may still be reading its input.
SHORTEST_SAMPLED_SECONDS = 300
LOW_SHARE = 0.25
HEADROOM = 1.25
_GIBIBYTE = 1 << 30
_LEAST_SPARE_CPUS = 3
_LEAST_SPARE_MEMORY = 4 * _GIBIBYTE


def causes(story: JobStory) -> list[Cause]:
    """Only of a job that runs, or ran to its end: a run that broke off says little of its needs."""
    job, run = story.job, story.last_run
    seconds = job.run_time or 0
    if job.state in RUNNING_STATES:
        if not (job.usage and seconds >= SHORTEST_SAMPLED_SECONDS):
            return []
        cores = job.usage.cpu_cores
        mean = (job.usage.cpu_seconds or 0) / _sampled_seconds(job)
        return list(_cpus(job, cores if cores is None else max(cores, mean), "has kept"))
    if not (run and job.state in ("completed", "timeout") and seconds >= SHORTEST_RUN_SECONDS):
        return []
    found = list(_cpus(job, run.cpu_seconds and run.cpu_seconds / seconds, "kept"))
    if seconds >= SHORTEST_SAMPLED_SECONDS:
        found += _memory(job, run.memory_peak_bytes)
        if job.resources.gpu_count and run.busy_gpus == 0:
            evidence = f"No sample saw its {words.count(job.resources.gpu_count, 'GPU')} in use."
            next_step = "Check that the program uses a GPU, or submit it without one."
            found.append(Cause("idle_gpus", evidence, next_step))
    return found


def _sampled_seconds(job: Job) -> float:
    sampled = job.usage.time if job.usage else None
    return max(sampled - job.start_time, 1) if sampled and job.start_time else math.inf


def _cpus(job: Job, cores: float | None, verb: str) -> Iterator[Cause]:
    held = job.resources.cpus or 0
    if cores is not None and cores < held * LOW_SHARE and held - cores >= _LEAST_SPARE_CPUS:
        enough = words.count(max(1, math.ceil(cores - 0.1)), "CPU")
        yield Cause(
            "idle_cpus",
            f"On average it {verb} {cores:.1f} of its {held} CPUs busy.",
            f"Ask for {enough} next time, or check that the program runs in parallel.",
        )


def _memory(job: Job, peak: int | None) -> Iterator[Cause]:
    held = job.resources.memory_bytes or 0
    if peak and peak < held * LOW_SHARE and held - peak >= _LEAST_SPARE_MEMORY:
        # --mem is for each node, and how the peak was spread over the nodes is not known.
        enough = math.ceil(peak * HEADROOM / _GIBIBYTE)
        request = f"--mem={enough}G" if job.resources.nodes == 1 else f"{enough} GiB in all"
        yield Cause(
            "unused_memory",
            f"Of its {words.size(held)} of memory, its largest step used {words.size(peak)}.",
            f"Try {request} next time. Steps that run side by side need more.",
            "info",
        )
