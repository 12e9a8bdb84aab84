"""What a job holds and does not use, or is about to run out of.

A new cause is an entry in `WASTE`, and a function that describes it. An entry's conditions are
data, so that the reports and the alert rules are both made from them.
"""

import itertools
import math
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import Literal, NamedTuple

from exporter.core import words
from exporter.core.causes import Cause, Kind
from exporter.core.thresholds import Thresholds
from exporter.slurm import gpus
from exporter.slurm.accounting import Accounted, AccountedStep
from exporter.slurm.config import USUAL_SAMPLE_SECONDS
from exporter.slurm.model import RUNNING_STATES, Job, Usage
from exporter.slurm.story import JobStory, share

SHORTEST_RUN_SECONDS = 10  # run times are whole seconds, and a start takes a moment
LEAST_SAMPLES = 10  # of memory and GPUs; a running job may also still be reading its input
LOW_SHARE = 0.25  # of the memory or the time that a job asked for
_LEAST_SPARE_MEMORY = 4 << 30
_COMPARISONS = {"<": operator.lt, ">": operator.gt, ">=": operator.ge, "==": operator.eq}

# Shares are of what the job holds. Only a running job has a `memory_share`, and only where the
# figure leaves out the file cache. `idle_seconds` is for one that was busy before.
Figure = Literal[
    "cpus",
    "gpus",
    "cpu_share",
    "gpu_share",
    "memory_share",
    "peak_share",
    "spare_memory_bytes",
    "idle_seconds",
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

    `describe` gives the evidence, and a next step if the table's does not fit.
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
    busy = f"{figures['cpu_share'] * figures['cpus']:.1f} of its {job.resources.cpus} CPUs busy"
    if "idle_seconds" in figures:
        idle = words.duration(figures["idle_seconds"])
        return (
            f"It was busy, but has been nearly idle for {idle}. Now it keeps {busy}.",
            "Look at its output, and cancel it if it hangs.",
        )
    return f"On average it {'has kept' if job.state in RUNNING_STATES else 'kept'} {busy}.", ""


def _unused_memory(job: Job, figures: Figures) -> tuple[str, str]:
    held = job.resources.memory_bytes or 0
    peak = words.size(held - figures["spare_memory_bytes"])
    used = f"has used at most {peak} so far" if job.state in RUNNING_STATES else f"used {peak}"
    return f"Of its {words.size(held)} of memory, it {used}.", ""


WASTE = (
    WasteKind(
        "near_memory_limit",
        "A job uses nearly all of its memory.",
        "It may be killed. Ask for more memory next time.",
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
        "A job used under a quarter of its memory, and left 4 GiB or more unused.",
        "Ask for less memory next time.",
        "info",
        conditions=lambda _: [
            Condition("peak_share", "<", LOW_SHARE),
            Condition("spare_memory_bytes", ">=", _LEAST_SPARE_MEMORY),
        ],
        describe=_unused_memory,
    ),
)
BY_CODE = {each.code: each for each in WASTE}


class Use(NamedTuple):
    """What a job needed, as far as that was measured for long enough to judge it."""

    cores: float | None = None  # on average
    memory_bytes: float | None = None  # at the peak
    busy_gpus: float | None = None


def causes(story: JobStory) -> list[Cause]:
    figures = {name: value for name, value in _figures(story).items() if value is not None}
    limits, found = story.around.thresholds.of(story.job.partition), []
    for kind in WASTE:
        if all(each.holds(figures) for each in kind.conditions(limits)):
            evidence, next_step = kind.describe(story.job, figures)
            found.append(kind.because(evidence, next_step=next_step))
    return found


def _figures(story: JobStory) -> dict[Figure, float | None]:
    job, size, use = story.job, story.job.resources, use_of(story)
    figures: dict[Figure, float | None] = {
        "cpus": size.cpus,
        "gpus": size.gpu_count,
        "cpu_share": share(use.cores, size.cpus),
        "gpu_share": share(use.busy_gpus, size.gpu_count),
    }
    if use.memory_bytes and size.memory_bytes:
        figures["peak_share"] = use.memory_bytes / size.memory_bytes
        figures["spare_memory_bytes"] = size.memory_bytes - use.memory_bytes
    if job.state not in RUNNING_STATES or not (usage := job.usage):
        return figures
    if story.around.used_shows_need:
        figures["memory_share"] = share(usage.memory_bytes, size.memory_bytes)
    # A pause in a busy job is no waste, until it has lasted as long as the alert waits.
    limits = story.around.thresholds.of(job.partition)
    idle_cores = limits.idle_cpu_share * (size.cpus or 0)
    last_busy = max((time for time, cores in usage.cpu_peaks if cores >= idle_cores), default=None)
    idle_seconds = 0 if last_busy is None else story.around.time - last_busy
    if idle_seconds >= limits.idle_job_for and (use.cores or 0) >= idle_cores:
        figures |= {"cpu_share": share(usage.cpu_cores, size.cpus), "idle_seconds": idle_seconds}
    return figures


def shortest_judged(story: JobStory) -> int:
    """The seconds that a job must have run for its samples to count."""
    around = story.around
    between = around.config.sample_seconds if around.config else USUAL_SAMPLE_SECONDS
    return min(LEAST_SAMPLES * between, around.thresholds.of(story.job.partition).idle_job_for)


def use_of(story: JobStory) -> Use:
    """Of a running job, or of one that went on to its end. One that broke off tells little."""
    job, run = story.job, story.last_run
    seconds = job.run_time or 0
    is_sampled = seconds >= shortest_judged(story)
    if job.state in RUNNING_STATES:
        return _use_so_far(job, job.usage, story.unfinished) if job.usage and is_sampled else Use()
    if not (run and job.state in ("completed", "timeout") and seconds >= SHORTEST_RUN_SECONDS):
        return Use()
    cores = share(run.cpu_seconds, seconds)
    return Use(cores, memory_peak(run) or None, run.busy_gpus) if is_sampled else Use(cores)


def _use_so_far(job: Job, usage: Usage, accounted: Accounted | None) -> Use:
    """A sample has the steps that run. Accounting has those that have ended."""
    sampled = max(usage.time - job.start_time, 1) if usage.time and job.start_time else math.inf
    cores = None
    if usage.cpu_cores is not None:
        cores = max(usage.cpu_cores, (usage.cpu_seconds or 0) / sampled)
    elif accounted and usage.cpu_seconds is not None and job.run_time:
        cores = (usage.cpu_seconds + (accounted.cpu_seconds or 0)) / job.run_time
    tasks = job.details.tasks if job.details else None
    peaks = ((usage.task_memory_peak_bytes or 0) * (tasks or 1), usage.memory_bytes or 0)
    memory = max(*peaks, memory_peak(accounted) if accounted else 0)
    # Slurm prints 0 for a MIG slice, and does not tell how much of a shared GPU a job may use.
    has_whole_gpus = not job.resources.shares_gpus and gpus.may_hold_slices(job, None) is False
    return Use(cores, memory or None, usage.busy_gpus if has_whole_gpus else None)


def memory_peak(run: Accounted) -> int:
    """Steps that ran side by side count together. 0 if none was measured."""
    return max(run.memory_peak_bytes or 0, at_once(run.steps, attrgetter("memory_peak_bytes")))


def at_once(steps: Iterable[AccountedStep], amount: Callable[[AccountedStep], int | None]) -> int:
    """The largest sum over steps that ran at the same time."""
    changes = []
    for step in steps:
        if step.end_time and step.run_time and (own := amount(step)):
            changes += [(step.end_time - step.run_time, own), (step.end_time, -own)]
    return max(itertools.accumulate(change for _, change in sorted(changes)), default=0)
