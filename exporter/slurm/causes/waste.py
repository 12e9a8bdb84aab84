"""What a job holds and does not use, or is about to run out of, and what to request next time.

A new cause is an entry in `WASTE`, and a function that describes it. An entry's conditions are
data, so that the reports and the alert rules are both made from them.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from exporter.core import words
from exporter.core.causes import Cause, Kind
from exporter.core.thresholds import Thresholds
from exporter.slurm import gpus
from exporter.slurm.model import RUNNING_STATES, Job
from exporter.slurm.story import JobStory, share

SHORTEST_RUN_SECONDS = 10  # run times are whole seconds, and a start takes a moment
# Memory is sampled, by default every 30 s, and a running job may still be reading its input.
SHORTEST_SAMPLED_SECONDS = 300
LOW_SHARE = 0.25  # of the memory or the time that a job asked for
HEADROOM = 1.25
_GIBIBYTE = 1 << 30
_LEAST_SPARE_MEMORY = 4 * _GIBIBYTE
_COMPARISONS = {"<": operator.lt, ">": operator.gt, ">=": operator.ge, "==": operator.eq}

# Shares are of what the job holds. Only a running job has a `memory_share`, and only where the
# figure leaves out the file cache. Only a finished one has the last two.
Figure = Literal[
    "cpus", "gpus", "cpu_share", "gpu_share", "memory_share", "peak_share", "spare_memory_bytes"
]
Figures = dict[Figure, float]  # without those that are unknown


class Condition(NamedTuple):
    figure: Figure
    comparison: Literal["<", ">", ">=", "=="]
    limit: float

    def holds(self, figures: Figures) -> bool:
        value = figures.get(self.figure)
        return value is not None and _COMPARISONS[self.comparison](value, self.limit)


@dataclass(frozen=True, kw_only=True)
class WasteKind(Kind):
    """A job has this cause if all `conditions` hold.

    `describe` gives the evidence, and a next step with the job's own figures if there is one.
    """

    conditions: Callable[[Thresholds], list[Condition]]
    describe: Callable[[Job, Figures], tuple[str, str]]


def _near_memory_limit(job: Job, figures: Figures) -> tuple[str, str]:
    held = words.size(job.resources.memory_bytes or 0)
    return f"It uses {words.percent(figures['memory_share'])} of its {held} of memory.", ""


def _idle_gpus(job: Job, figures: Figures) -> tuple[str, str]:
    held, share = words.count(figures["gpus"], "GPU"), figures["gpu_share"]
    use = f"more than {share:.1%} busy" if share else "in use"
    if job.state in RUNNING_STATES:
        return f"The last sample did not see its {held} {use}.", ""
    return f"No sample saw its {held} {use}.", ""


def _idle_cpus(job: Job, figures: Figures) -> tuple[str, str]:
    cores = figures["cpu_share"] * figures["cpus"]
    verb = "has kept" if job.state in RUNNING_STATES else "kept"
    enough = words.count(max(1, math.ceil(cores - 0.1)), "CPU")
    return (
        f"On average it {verb} {cores:.1f} of its {job.resources.cpus} CPUs busy.",
        f"Ask for {enough} next time, or check that the program runs in parallel.",
    )


def _unused_memory(job: Job, figures: Figures) -> tuple[str, str]:
    held = job.resources.memory_bytes or 0
    peak = held - figures["spare_memory_bytes"]
    # --mem is for each node, and how the peak was spread over the nodes is not known.
    enough = math.ceil(peak * HEADROOM / _GIBIBYTE)
    request = f"--mem={enough}G" if job.resources.nodes == 1 else f"{enough} GiB in all"
    return (
        f"Of its {words.size(held)} of memory, its largest step used {words.size(peak)}.",
        f"Try {request} next time. Steps that run side by side need more.",
    )


WASTE = (
    WasteKind(
        "near_memory_limit",
        "A job uses nearly all of its memory.",
        "It may be killed. Ask for more memory with --mem next time.",
        conditions=lambda limits: [Condition("memory_share", ">", limits.job_memory_share)],
        describe=_near_memory_limit,
    ),
    WasteKind(
        "idle_gpus",
        "A job holds GPUs that it does not use.",
        "Check that the program uses a GPU, or submit it without one.",
        conditions=lambda limits: [Condition("gpu_share", "<", limits.idle_gpu_share)],
        describe=_idle_gpus,
    ),
    WasteKind(
        "idle_cpus",
        "A job holds CPUs that it does not use.",
        "Ask for fewer CPUs next time, or check that the program runs in parallel.",
        "info",
        conditions=lambda limits: [
            Condition("cpu_share", "<", limits.idle_cpu_share),
            Condition("cpus", ">=", limits.idle_job_cpus),
            Condition("gpus", "==", 0),
        ],
        describe=_idle_cpus,
    ),
    WasteKind(
        "unused_memory",
        "A finished job used under a quarter of its memory, and left 4 GiB or more unused.",
        "Ask for less with --mem next time.",
        "info",
        conditions=lambda _: [
            Condition("peak_share", "<", LOW_SHARE),
            Condition("spare_memory_bytes", ">=", _LEAST_SPARE_MEMORY),
        ],
        describe=_unused_memory,
    ),
)
BY_CODE = {each.code: each for each in WASTE}


def causes(story: JobStory) -> list[Cause]:
    job, size = story.job, story.job.resources
    use = _use_so_far(story) if job.state in RUNNING_STATES else _use_of_run(story)
    use |= {"cpus": size.cpus, "gpus": size.gpu_count}
    figures = {name: value for name, value in use.items() if value is not None}
    limits, found = story.around.thresholds.of(job.partition), []
    for kind in WASTE:
        if all(each.holds(figures) for each in kind.conditions(limits)):
            evidence, next_step = kind.describe(job, figures)
            found.append(kind.because(evidence, next_step=next_step))
    return found


def _use_so_far(story: JobStory) -> dict[Figure, float | None]:
    job, size, around = story.job, story.job.resources, story.around
    if not (usage := job.usage):
        return {}
    use: dict[Figure, float | None] = {}
    if around.used_shows_need:
        use["memory_share"] = share(usage.memory_bytes, size.memory_bytes)
    idle_for = around.thresholds.of(job.partition).idle_job_for
    if (job.run_time or 0) < min(SHORTEST_SAMPLED_SECONDS, idle_for):
        return use
    if usage.cpu_cores is not None:  # a pause in a busy job is no waste
        sampled = max(usage.time - job.start_time, 1) if usage.time and job.start_time else math.inf
        use["cpu_share"] = share(
            max(usage.cpu_cores, (usage.cpu_seconds or 0) / sampled), size.cpus
        )
    # Slurm prints 0 for a MIG slice, and does not tell how much of a shared GPU a job may use.
    if not size.shares_gpus and gpus.may_hold_slices(job, None) is False:
        use["gpu_share"] = share(usage.busy_gpus, size.gpu_count)
    return use


def _use_of_run(story: JobStory) -> dict[Figure, float | None]:
    """Only of a run that went on to its end: one that broke off says little of its needs."""
    job, size, run = story.job, story.job.resources, story.last_run
    seconds = job.run_time or 0
    if not (run and job.state in ("completed", "timeout") and seconds >= SHORTEST_RUN_SECONDS):
        return {}
    use: dict[Figure, float | None] = {
        "cpu_share": share(run.cpu_seconds, seconds * (size.cpus or 0))
    }
    if seconds >= SHORTEST_SAMPLED_SECONDS:
        use["gpu_share"] = share(run.busy_gpus, size.gpu_count)
        if (peak := run.memory_peak_bytes) and size.memory_bytes:
            use["peak_share"] = peak / size.memory_bytes
            use["spare_memory_bytes"] = size.memory_bytes - peak
    return use
