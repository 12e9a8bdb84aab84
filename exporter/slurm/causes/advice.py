"""What to request next time, as lines for a job's script.

The lines are worked out together, because one changes another: a job with --mem-per-cpu that asks
for fewer CPUs also gets less memory. Each uses the option that the job used, and stays within what
the cluster allows.
"""

import dataclasses
import math
from collections.abc import Collection, Iterable, Sequence
from operator import attrgetter
from typing import NamedTuple

from exporter.core import words
from exporter.core.causes import Cause
from exporter.slurm import request
from exporter.slurm.accounting import Accounted
from exporter.slurm.causes import ceilings, endings, waste
from exporter.slurm.model import RUNNING_STATES, Details, Job
from exporter.slurm.story import JobStory, Surroundings

_HEADROOM = 1.25  # above the memory that was seen
_SAMPLE_HEADROOM = 2  # where other tasks of the array, or the rest of the work, may use more
_GROWTH = 2  # a job that ran out does not tell how much more it needed
_MEBIBYTE, _GIBIBYTE = 1 << 20, 1 << 30
_LEAST_SPARE_SECONDS = 1800
_TIME_STEP = 600
_IDLE_UNIT = {"mem-per-cpu": "idle_cpus", "mem-per-gpu": "idle_gpus"}
_WITHOUT_GPUS = (
    "If the program cannot use a GPU, remove --gres and each option with gpu in its name, and ask "
    "for CPUs and memory with --cpus-per-task and --mem."
)
_NO_LESS_TIME = "# Remove --time-min, with which Slurm may give less time."
_OTHER_MEMORY_OPTIONS = "# Remove any --mem-per-cpu or --mem-per-gpu."


class Change(NamedTuple):
    """It answers the causes with these `codes`. Without `lines`, no request can help."""

    codes: tuple[str, ...]
    lines: tuple[str, ...]
    next_step: str


class _Case(NamedTuple):
    """One job, or the largest figures of an array's tasks."""

    job: Job
    request: Details
    around: Surroundings
    codes: Collection[str]
    use: waste.Use
    runs: Sequence[Accounted]
    finished_seconds: int  # 0 unless work went on to its end
    headroom: float = _HEADROOM

    @property
    def nodes(self) -> int:
        return self.job.resources.nodes or 1


def needs_cluster(story: JobStory) -> bool:
    """Whether its ending, or the most that it can ask for, depends on the cluster around it."""
    job, around = story.job, story.around
    runs = (story.last_run, *(run for run in story.part_runs.values() if run.steps))
    return (
        any(endings.needs_cluster(run, around) for run in runs if run)
        or _is_near_time_limit(job, around)
        or any(each.code == "near_memory_limit" for each in waste.causes(story))
    )


def for_job(story: JobStory, codes: Collection[str]) -> list[Change]:
    """`codes` are the job's causes."""
    job, run = story.job, story.unfinished or story.last_run
    seconds = (job.run_time or 0) if job.state == "completed" and not _has_failed(codes) else 0
    use = waste.Use() if _has_failed(set(codes) - {"time_limit"}) else waste.use_of(story)
    runs = [run] if run else []
    headroom = _HEADROOM if job.state == "completed" else _SAMPLE_HEADROOM
    return _changes(_Case(job, story.request, story.around, codes, use, runs, seconds, headroom))


def for_array(story: JobStory, codes: Collection[str], *, is_sample: bool) -> list[Change]:
    """From its largest tasks. `is_sample` says that the steps of only some tasks were read."""
    tasks = [
        JobStory(task, story.around, runs=(run,))
        for task in story.parts
        if (run := story.part_runs.get(task.id)) and run.steps
    ]
    if not tasks:
        return []
    runs, uses = [each.runs[0] for each in tasks], list(map(waste.use_of, tasks))
    is_measured = any(each.memory_bytes for each in uses)
    use = waste.Use(
        max((each.cores for each in uses if each.cores is not None), default=None),
        max(map(waste.memory_peak, runs)) if is_measured else None,
    )
    has_completed = any(task.state == "completed" for task in story.parts)
    longest = max(task.run_time or 0 for task in story.parts) if has_completed else 0
    asked = request.merged(story.job.details, runs[0].request)
    headroom = _SAMPLE_HEADROOM if is_sample else _HEADROOM
    return _changes(_Case(tasks[0].job, asked, story.around, codes, use, runs, longest, headroom))


def applied(cause: Cause, changes: Iterable[Change]) -> Cause:
    """The cause, with the exact values in place of its table's general next step."""
    own = next((each for each in changes if cause.code in each.codes), None)
    return dataclasses.replace(cause, next_step=own.next_step) if own else cause


def _has_failed(codes: Collection[str]) -> bool:
    return any(code not in waste.BY_CODE for code in codes)


def _changes(case: _Case) -> list[Change]:
    cpus, fewer_cpus = _fewer_cpus(case) or (None, None)
    changes = (fewer_cpus, _memory(case, cpus), _time(case, has_fewer_cpus=bool(cpus)))
    return [each for each in (*changes, _without_gpus(case)) if each]


def _without_gpus(case: _Case) -> Change | None:
    """sbatch refuses an option such as --mem-per-gpu once the GPUs are gone."""
    if "idle_gpus" not in case.codes:
        return None
    step = f"Check that the program uses a GPU. {_WITHOUT_GPUS}"
    return Change(("idle_gpus",), (f"# {_WITHOUT_GPUS}",), step)


def _change(codes: tuple[str, ...], why: str, *options: str, more: Sequence[str] = ()) -> Change:
    """`more` are comments that say what to remove from the script."""
    step = [f"Ask for {' '.join(options)} next time: {why}.", *(each[2:] for each in more)]
    return Change(codes, (*(f"#SBATCH {each}" for each in options), *more), " ".join(step))


def _fewer_cpus(case: _Case) -> tuple[int, Change] | None:
    """The new number of CPUs in all. A job with GPUs needs its CPUs in bursts, and keeps them."""
    job, asked, cores = case.job, case.request, case.use.cores
    usable = request.usable_cpus(job, asked)
    if cores is None or not usable or job.resources.gpus or "out_of_memory" in case.codes:
        return None
    enough = max(1, math.ceil(cores - 0.1))
    steps = [[step for step in run.steps if step.name[:1].isdecimal()] for run in case.runs]
    if case.nodes == 1 and case.runs and not any(steps):
        tasks = 1  # without srun, the script is the only task
    else:  # the number of tasks decides how the work is divided, and so stays
        at_once = (waste.at_once(each, attrgetter("tasks")) for each in steps)
        tasks = asked.tasks or max(at_once, default=0)
    if tasks < case.nodes:
        return None
    each_task = math.ceil(enough / tasks)
    if tasks * each_task > usable / 2:
        return None
    options = [f"--ntasks={tasks}"] * (tasks != asked.tasks) + [f"--cpus-per-task={each_task}"]
    why = f"on average {cores:.1f} of {usable} CPUs were busy"
    more = []
    if request.has_whole_nodes(job, asked):
        why += f", although it asked for only {request.asked_cpus(asked)}"
        more = ["# Remove --exclusive, or use a partition whose nodes are shared."]
    return tasks * each_task, _change(("idle_cpus",), why, *options, more=more)


def _memory(case: _Case, new_cpus: int | None) -> Change | None:
    """Amounts are for one node. How a peak was spread is not known, so one node may have had it."""
    size = case.job.resources if case.job.resources.memory_bytes else case.request.requested
    if not (size and size.memory_bytes):
        return None
    held, peak = size.memory_bytes / (size.nodes or 1), case.use.memory_bytes
    most = ceilings.memory(case.job, case.around)
    if "rejected" in case.codes:
        is_too_much = most and held > most.amount
        return _memory_change(case, most.amount, most.why) if most and is_too_much else None
    if not {"out_of_memory", "near_memory_limit"}.isdisjoint(case.codes):
        seen = max(map(waste.memory_peak, case.runs), default=0) / case.nodes
        wanted = max(_GROWTH * held, _HEADROOM * seen)
        if not most or _rounded(wanted) <= most.amount:
            return _memory_change(case, _rounded(wanted), f"{words.size(held)} was not enough")
        if most.amount > held * 1.01:
            return _memory_change(case, most.amount, most.why)
        step = f"It cannot ask for more memory here: {most.why}. Make the program use less, "
        return Change(_MEMORY_CODES, (), step + "or use a partition with larger nodes.")
    enough = _rounded(peak * case.headroom) if peak else held
    if peak and enough <= held / 2 and held - enough >= _GIBIBYTE:
        so_far = " so far" if case.job.state in RUNNING_STATES else ""
        return _memory_change(case, enough, f"the peak{so_far} was {words.size(peak)}", new_cpus)
    if new_cpus and case.request.memory_option != "mem":
        return _memory_change(case, held, "fewer CPUs would bring less memory", new_cpus)
    return None


_MEMORY_CODES = ("out_of_memory", "near_memory_limit", "unused_memory", "rejected")


def _memory_change(case: _Case, amount: float, why: str, new_cpus: int | None = None) -> Change:
    job, option = case.job, case.request.memory_option
    if _IDLE_UNIT.get(option) in case.codes and not new_cpus:
        option = ""  # its owner may now ask for fewer of these, which would bring less memory
    cpus = new_cpus or request.usable_cpus(job, case.request) or request.asked_cpus(case.request)
    count = {"mem-per-cpu": cpus, "mem-per-gpu": job.resources.gpu_count}.get(option)
    mebibytes = max(1, int(amount * (case.nodes / count if count else 1) / _MEBIBYTE))
    value = f"{mebibytes}M" if mebibytes % 1024 else f"{mebibytes // 1024}G"
    more = [] if count or option == "mem" else [_OTHER_MEMORY_OPTIONS]
    return _change(_MEMORY_CODES, why, f"--{option if count else 'mem'}={value}", more=more)


def _rounded(byte_count: float) -> int:
    step = _GIBIBYTE if byte_count > _GIBIBYTE else 256 * _MEBIBYTE
    return math.ceil(byte_count / step) * step


def _is_near_time_limit(job: Job, around: Surroundings) -> bool:
    limits, left = around.thresholds.of(job.partition), job.seconds_left
    last_part = (1 - limits.job_time_used_share) * (job.time_limit or 0)
    return job.state in RUNNING_STATES and left < min(limits.job_time_left, last_part)


def _time(case: _Case, *, has_fewer_cpus: bool) -> Change | None:
    job, used, codes = case.job, case.finished_seconds, ("time_limit",)
    if not (limit := job.time_limit):
        return None
    if "time_limit" in case.codes or _is_near_time_limit(job, case.around):
        most = ceilings.time(job, case.around)
        asked = case.request.time_limit or 0
        wanted = max(_GROWTH * limit, asked)
        more = [_NO_LESS_TIME] if case.request.may_get_less_time else []
        if not most or wanted <= most.amount:
            how = "is nearly used up" if job.state in RUNNING_STATES else "was not enough"
            why = f"{words.duration(limit)} {how}"
            if asked > limit:
                why += f", and Slurm or a person had lowered it from {words.duration(asked)}"
            return _change(codes, why, _time_option(wanted), more=more)
        if most.amount > limit:
            return _change(codes, most.why, _time_option(most.amount), more=more)
        step = f"It cannot ask for more time here: {most.why}. Save checkpoints and go on in "
        return Change(codes, (), step + "another job, or use another partition or QOS.")
    # With only as many CPUs as were busy on average, the same work takes at most twice as long.
    needed = used * (3 if has_fewer_cpus else 2) + (case.request.warning_seconds or 0)
    enough = math.ceil(needed / _TIME_STEP) * _TIME_STEP
    is_short = used < limit * waste.LOW_SHARE and limit - enough >= _LEAST_SPARE_SECONDS
    if used < waste.SHORTEST_RUN_SECONDS or not is_short:
        return None
    why = f"the work took {words.duration(used)}, and a shorter job can start sooner"
    return _change((), why, _time_option(enough))


def _time_option(seconds: float) -> str:
    hours, minutes = divmod(int(seconds) // 60, 60)
    return f"--time={hours}:{minutes:02}:00"
