"""The report on a whole array: its tasks by state and by error, its pace, and what to request."""

import dataclasses
import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from exporter.core import words
from exporter.reports import cells, job_cells, queue
from exporter.reports.job_output import Outputs, is_in_output
from exporter.reports.model import Cell, Facts, Field, Finding, Report, Row, Table
from exporter.slurm import arrays
from exporter.slurm.causes import advice
from exporter.slurm.causes import jobs as job_causes
from exporter.slurm.causes.waits import Obstacles
from exporter.slurm.model import BAD_ENDINGS, ENDED_STATES, RUNNING_STATES, WAITING_STATES, Job
from exporter.slurm.story import JobStory

MAX_ERRORS = 8  # of one cause; the tasks with rarer errors are one group
_LONGEST_IDS = 400


def report(story: JobStory, outputs: Outputs, notes: Sequence[str]) -> Report:
    job, tasks = story.job, story.parts
    by_state: defaultdict[str, list[Job]] = defaultdict(list)
    for task in tasks:
        by_state[task.state].append(task)
    counts = Counter({state: job_cells.count_of(own) for state, own in by_state.items()})
    total, failed = counts.total(), sum(counts[state] for state in BAD_ENDINGS)
    is_over, obstacles = ENDED_STATES.issuperset(counts), Obstacles(story.around)
    by_cause = queue.by_cause(tasks, story.part_runs, obstacles)
    by_cause.sort(
        key=lambda each: job_cells.rank(
            job_cells.kind_of(each.cause), job_cells.count_of(each.jobs)
        )
    )
    codes = [each.cause.code for each in by_cause]
    changes = advice.for_array(story, codes, is_sample=arrays.is_sampled(tasks))
    groups = [
        (group._replace(cause=advice.applied(group.cause, changes)), error)
        for each in by_cause
        for group, error in _by_error(each, story, outputs, obstacles)
    ]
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
            Field("task_ids", "Task ids"): _ids(by_state[state]),
        }
        for state, count in counts.most_common()
    ]
    if (left := arrays.seconds_to_finish(tasks)) is not None:
        evidence += f" At this pace, its last task ends in about {words.duration(left)}."
    return Report(
        f"Array {job.array_job_id}",
        verdict,
        "warning" if failed else "good" if set(counts) <= {"completed", "running"} else "info",
        answers=queue.needs_action(tasks, obstacles),
        state="ended" if is_over else "pending" if set(counts) <= WAITING_STATES else "running",
        summary=f"An array of {job.user}, in the partition {job.partition}.",
        evidence=evidence.strip(),
        findings=[_finding(group) for group, _ in groups],
        sections=[
            Table("states", "Tasks by state", rows),
            Table("errors", "Tasks by error", [_row(*each) for each in groups if _is_bad(each[0])]),
            job_cells.next_request(changes),
            Facts("pace", "Pace", _pace(story, left)),
            job_cells.table("tasks", "Tasks", sorted(tasks, key=_worst_first)),
        ],
        notes=[*notes, *_sample_notes(story, outputs, failed)],
    )


def _by_error(
    group: queue.Group, story: JobStory, outputs: Outputs, obstacles: Obstacles
) -> Iterator[tuple[queue.Group, str]]:
    """Each with its error line. The last group has the tasks whose error is not known."""
    alike: defaultdict[str, list[Job]] = defaultdict(list)
    for task in group.jobs if is_in_output(group.cause) else ():
        if found := outputs.telling(task):
            alike[found.quote.signature].append(task)
    common = heapq.nlargest(MAX_ERRORS, alike.values(), key=len)
    told = {task.id for tasks in common for task in tasks}
    rest = [task for task in group.jobs if task.id not in told]
    for tasks in filter(None, (*common, rest)):
        first = tasks[0]
        cause = job_causes.listed_causes(first, story.part_runs.get(first.id), obstacles)[0]
        found = outputs.telling(first) if tasks is not rest else None
        if tasks is not rest or not common or len(rest) == 1:
            cause = outputs.explained(first, cause)
        else:
            why = "The output of these tasks was not read, is empty, or has a rarer error."
            cause = dataclasses.replace(cause, evidence=f"{cause.evidence} {why}")
        yield queue.Group(cause, tasks), found.quote.line.strip() if found else ""


def _is_bad(group: queue.Group) -> bool:
    return group.jobs[0].state in ENDED_STATES


def _finding(group: queue.Group) -> Finding:
    finding = queue.finding(group, "task")
    if not group.jobs[0].array_task_id.isdecimal():  # its link would lead to this report
        finding = dataclasses.replace(finding, links=[])
    ids = _ids(group.jobs)
    if not (_is_bad(group) and ids.text):
        return finding
    again = f"--array={ids.text}" if ids.text == ids.value else ids.text
    return dataclasses.replace(finding, summary=f"Task ids: {again}")


def _row(group: queue.Group, error: str) -> Row:
    return {
        Field("tasks", "Tasks"): cells.number(job_cells.count_of(group.jobs)),
        Field("cause", "Cause"): cells.state(group.cause.code),
        Field("task_ids", "Task ids"): _ids(group.jobs),
        Field("error", "Error"): cells.text(error),
    }


def _ids(tasks: Sequence[Job]) -> Cell:
    """As `sbatch --array` takes them. A long list ends after a whole id, and JSON has all."""
    listed = ",".join(arrays.indices(tasks))
    if len(listed) <= _LONGEST_IDS:
        return Cell(listed or None, listed)
    return Cell(listed, f"{listed[:_LONGEST_IDS].rpartition(',')[0]} and more (--json has all)")


def _worst_first(task: Job) -> tuple[bool, float]:
    place = int(task.array_task_id) if task.array_task_id.isdecimal() else float("inf")
    return task.state not in BAD_ENDINGS, place


def _pace(story: JobStory, left: float | None) -> Row:
    tasks = story.parts
    completed = [task.run_time or 0 for task in tasks if task.state == "completed"]
    is_over = all(task.state in ENDED_STATES for task in tasks)
    start = min((task.start_time for task in tasks if task.start_time), default=None)
    end = max(task.end_time or 0 for task in tasks) if is_over else story.around.time
    running = sum(task.state in RUNNING_STATES for task in tasks)
    return {
        Field("mean_run_seconds", "Mean time of a completed task"): cells.duration(
            sum(completed) / len(completed) if completed else None
        ),
        Field("longest_run_seconds", "Longest"): cells.duration(max(completed, default=None)),
        Field("running_tasks", "Running at once"): cells.number(running or None),
        Field("elapsed_seconds", "Time since its first start" if not is_over else "Whole time"): (
            cells.duration(start and max(end - start, 0))
        ),
        Field("seconds_to_finish", "Time to finish"): cells.duration(left),
    }


def _sample_notes(story: JobStory, outputs: Outputs, failed: int) -> Iterator[str]:
    if not arrays.is_sampled(story.parts):
        return
    read = sum(task.id in outputs.read for task in story.parts if task.state in BAD_ENDINGS)
    if 0 < read < failed:
        yield (
            f"The errors come from a sample: the output of {read:,} of the {failed:,} tasks that "
            "ended badly. The ids beside an error are only those of the sample."
        )
    if measured := sum(bool(run.steps) for run in story.part_runs.values()):
        yield f"Steps and use come from a sample of {words.count(measured, 'task')}."
