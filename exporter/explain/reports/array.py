"""The report on a whole array."""

from collections import Counter
from collections.abc import Sequence

from exporter.core import words
from exporter.core.causes import worst_first
from exporter.explain.reports import cells, job_cells, queue
from exporter.explain.reports.model import Cell, Field, Report, Table
from exporter.slurm.causes.waits import Obstacles
from exporter.slurm.model import BAD_ENDINGS, ENDED_STATES, WAITING_STATES, Job
from exporter.slurm.story import JobStory


def report(story: JobStory, notes: Sequence[str]) -> Report:
    job, tasks = story.job, story.parts
    counts: Counter[str] = Counter()
    for task in tasks:
        counts[task.state] += task.tasks or 1
    total, failed = counts.total(), sum(counts[state] for state in BAD_ENDINGS)
    is_over = ENDED_STATES.issuperset(counts)
    groups = queue.by_cause(tasks, story.part_runs, Obstacles(story.around))
    order = worst_first(each.cause for each in groups)
    groups.sort(key=lambda each: order.index(each.cause))
    states = ", ".join(f"{n:,} {state.replace('_', ' ')}" for state, n in counts.most_common())
    whole = ("at least " if any(task.tasks is None for task in tasks) else "") + words.count(
        total, "task"
    )
    if failed:
        verdict, evidence = f"{failed:,} of {whole} ended badly.", f"By state: {states}."
    else:
        verdict, evidence = f"It has {whole}: {states}.", ""
    rows = [
        {
            Field("state", "State"): cells.state(state, job_cells.tone_of(state)),
            Field("tasks", "Tasks"): cells.part_of(count, total),
            Field("task_ids", "Task ids"): _indices([t for t in tasks if t.state == state]),
        }
        for state, count in counts.most_common()
    ]
    worst = sorted(tasks, key=lambda task: (task.state not in BAD_ENDINGS, _place(task)))
    return Report(
        f"Array {job.array_job_id}",
        verdict,
        "warning" if failed else "good" if set(counts) <= {"completed", "running"} else "info",
        state="ended" if is_over else "pending" if set(counts) <= WAITING_STATES else "running",
        summary=f"An array of {job.user}, in the partition {job.partition}.",
        evidence=evidence,
        findings=[queue.finding(each, "task") for each in groups],
        sections=[
            Table("states", "Tasks by state", rows),
            job_cells.table("tasks", "Tasks", worst),
        ],
        notes=notes,
    )


def _place(task: Job) -> float:
    return int(task.array_task_id) if task.array_task_id.isdecimal() else float("inf")


def _indices(tasks: Sequence[Job]) -> Cell:
    """As `sbatch --array` takes them, so that the failed ones can be submitted again."""
    ranges: list[list[int]] = []
    for index in sorted(int(t.array_task_id) for t in tasks if t.array_task_id.isdecimal()):
        if ranges and ranges[-1][1] + 1 == index:
            ranges[-1][1] = index
        else:
            ranges.append([index, index])
    listed = [str(first) if first == last else f"{first}-{last}" for first, last in ranges]
    listed += [t.array_task_id.partition("%")[0] for t in tasks if not t.array_task_id.isdecimal()]
    return cells.text(",".join(listed))
