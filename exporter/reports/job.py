"""The report on one job or a whole array: its verdict, and then its figures."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from exporter.core import words
from exporter.core.causes import Cause, worst_first
from exporter.reports import cells, job_cells, queue
from exporter.reports.model import Cell, Facts, Field, Finding, Report, Row, Section, Table
from exporter.slurm.causes import endings, jobs, waste
from exporter.slurm.causes.waits import Obstacles
from exporter.slurm.model import (
    BAD_ENDINGS,
    ENDED_STATES,
    WAITING_STATES,
    Allocation,
    Details,
    Job,
    JobId,
    Usage,
)
from exporter.slurm.story import JobStory, efficiency, share


def report(wanted: JobId, story: JobStory, notes: Sequence[str] = ()) -> Report:
    job = story.job
    if story.parts and not wanted.kind and wanted.number == job.array_job_id:
        return array_report(story, notes)
    causes = jobs.causes(story)
    if len(causes) > 1 and causes[0].code == "begin_time" and job.restarts:
        causes = causes[1:]  # Slurm makes every requeued job wait for a moment
    components = story.parts if job.het_job_id else ()
    siblings = (each for each in components if each.id != job.id)
    others = queue.by_cause(siblings, story.part_runs, Obstacles(story.around))
    findings = [Finding.of(each) for each in causes[1:]]
    first = causes[0] if causes else None
    verdict, evidence = _verdict(story, first)
    return Report(
        f"Job {wanted if wanted.kind or components else job_cells.id_of(job)}",
        verdict,
        first.severity if first else job_cells.tone_of(job.state),
        state=job.state,
        summary=job_cells.summary(job),
        evidence=evidence,
        next_step=first.next_step if first else "",
        cause=first.code if first else "",
        answers=queue.needs_action([job], Obstacles(story.around)),
        findings=[*findings, *(queue.finding(each, "component") for each in others)],
        sections=[
            use_section(story),
            job_cells.table("components", "Components", components),
            *other_sections(story),
        ],
        notes=notes,
    )


def _verdict(story: JobStory, cause: Cause | None) -> tuple[str, str]:
    """The sentence that matters most, and the others."""
    job = story.job
    if cause is None:
        return _course(story), _earlier_run(story)
    lead, stop, rest = cause.evidence.partition(". ")
    run = story.last_run
    is_ending = run and endings.cause(job, run, story.around) == cause
    if is_ending and job.state not in ENDED_STATES:
        lead, stop, rest = cause.evidence, "", ""  # that it was requeued, and why
    is_told = job.state in WAITING_STATES or job.state in BAD_ENDINGS or job.state == "cancelled"
    more = (rest, "" if is_told else _course(story), _earlier_run(story))
    return lead + stop.strip(), " ".join(filter(None, more))


def _course(story: JobStory) -> str:
    """How the job stands, without a cause."""
    job, run = story.job, story.last_run
    elapsed = "" if job.run_time is None else words.duration(job.run_time)
    after = f" after {elapsed}" if elapsed else ""
    limit = f" of {words.duration(job.time_limit)}" if job.time_limit and elapsed else ""
    if job.state in WAITING_STATES:
        return "It waits, and Slurm has not given a reason yet."
    if job.state == "running":
        return f"It has run for {elapsed}{limit}." if elapsed else "It is running."
    if job.state == "completed":
        return f"It completed{after}{limit}."
    if job.state == "cancelled":
        when = after if job.start_time else " before it started"
        is_known = run and run.cancelled_by
        return f"Its owner cancelled it{when}." if is_known else f"It was cancelled{when}."
    tense = "ended in" if job.state in ENDED_STATES else "is in"
    return f"It {tense} the state {job.state.replace('_', ' ')}{after}."


def _earlier_run(story: JobStory) -> str:
    """A cause tells only of the last run that has finished."""
    if story.job.state not in ENDED_STATES or not (restarts := _restarts(story)):
        return ""
    earlier = [run.job for run in story.runs if run.job.submit_time != story.job.submit_time]
    times = "once" if restarts == 1 else f"{restarts} times"
    if not earlier:
        return f"It was requeued {times}."
    state, nodes = earlier[-1].state.replace("_", " "), earlier[-1].node_list or "no node"
    return f"It was requeued {times}: the run before, on {nodes}, ended in the state {state}."


def _restarts(story: JobStory) -> int:
    return max(story.job.restarts or 0, len(story.runs) - 1)


MAX_ROWS = 50
_LEAST_SPARE_SECONDS = 3600
_TIME_STEP = 600
_CACHE_REMARK = "The memory used may include the file cache, so the job may need less."


def use_section(story: JobStory) -> Table:
    """Use against request. What Slurm did not measure is left empty."""
    job, size = story.job, story.job.resources
    title = "Use against request"
    if job.state in WAITING_STATES or not job.start_time:
        return Table("use", title, [])
    run = story.last_run if job.state in ENDED_STATES else None
    if run:
        shares, note = efficiency(run), _time_to_request(story)
        cores = None if shares.cpu is None else shares.cpu * (size.cpus or 0)
        # A peak that was sampled before the job ran out of memory has no share, and would mislead.
        peak = None if shares.memory is None else run.memory_peak_bytes
        cpus = _amount(cores, "on average"), shares.cpu
        memory = _memory(peak, "at the peak"), shares.memory
        gpus = _amount(run.busy_gpus, "at the peak"), shares.gpu
    else:
        usage, note = job.usage or Usage(), ""
        cpus = _amount(usage.cpu_cores, "now"), share(usage.cpu_cores, size.cpus)
        # One sample gives no rate, and lacks the steps that have ended.
        least = math.floor(10 * (share(usage.cpu_seconds, job.run_time) or 0)) / 10
        if usage.cpu_cores is None and least:
            cpus = Cell(None, f"at least {least:.1f} on average"), None
        memory = _memory(usage.memory_bytes, "now"), share(usage.memory_bytes, size.memory_bytes)
        gpus = _amount(usage.busy_gpus, "now"), share(usage.busy_gpus, size.gpu_count)
    elapsed = cells.duration(job.run_time), share(job.run_time, job.time_limit)
    rows = [
        _use_row(Cell("time", "Time"), cells.duration(job.time_limit), *elapsed),
        _use_row(Cell("cpus", "CPUs"), cells.number(size.cpus), *cpus),
        _use_row(Cell("memory", "Memory"), cells.size(size.memory_bytes), *memory),
    ]
    if size.gpus:
        rows.append(_use_row(Cell("gpus", "GPUs"), cells.number(size.gpu_count), *gpus))
    shows_need = story.around.peak_shows_need if run else story.around.used_shows_need
    if memory[0].text and not shows_need:
        note = f"{note} {_CACHE_REMARK}".strip()
    return Table("use", title, rows, note=note)


def _use_row(resource: Cell, requested: Cell, used: Cell, part: float | None) -> Row:
    return {
        Field("resource", "Resource"): resource,
        Field("requested", "Requested"): requested,
        Field("used", "Used"): used if used.text else Cell(None, "unknown"),
        Field("share", "Share"): cells.share(part),
    }


def _amount(value: float | None, when: str) -> Cell:
    return cells.UNKNOWN if value is None else Cell(value, f"{value:.1f} {when}")


def _memory(value: float | None, when: str) -> Cell:
    return cells.UNKNOWN if value is None else Cell(value, f"{words.size(value)} {when}")


def _time_to_request(story: JobStory) -> str:
    job = story.job
    used, limit = job.run_time or 0, job.time_limit or 0
    is_short = used < limit * waste.LOW_SHARE and limit - used >= _LEAST_SPARE_SECONDS
    if job.state != "completed" or not is_short or used < waste.SHORTEST_RUN_SECONDS:
        return ""
    hours, minutes = divmod(math.ceil(2 * used / _TIME_STEP) * _TIME_STEP // 60, 60)
    return f"For the same work, --time={hours}:{minutes:02}:00 is enough, and can start sooner."


def other_sections(story: JobStory) -> Iterator[Section]:
    job = story.job
    if job.state in WAITING_STATES:
        rows = [
            {
                Field("factor", "Factor"): cells.state(name),
                Field("points", "Points"): cells.number(points),
            }
            for name, points in story.factors
            if points
        ]
        yield Table("priority_factors", "What its priority is made of", rows)
    shown = [_allocation(each) for each in job.allocations[:MAX_ROWS]]
    yield Table("nodes", "Nodes and GPUs", shown, len(job.allocations) - len(shown))
    yield _runs(story)
    yield _steps(story)
    yield Facts("job", "Details", _details(story))


def _allocation(held: Allocation) -> Row:
    gpus = [f"{kind or 'GPU'} (index {index})" for kind, index in held.gpus]
    gpus += [f"part of {kind or 'GPU'} (index {index})" for kind, index in held.shared_gpus]
    indices = [index for _, index in (*held.gpus, *held.shared_gpus)]
    return {
        Field("nodes", "Nodes"): cells.text(held.node_list),
        Field("cpus", "CPUs on each"): cells.number(held.cpus),
        Field("memory_bytes", "Memory on each"): cells.size(held.memory_bytes),
        Field("gpu_indices", "GPUs"): Cell(indices, ", ".join(gpus)),
    }


def _runs(story: JobStory) -> Table:
    runs = [run.job for run in story.runs if run.job.submit_time != story.job.submit_time]
    numbered = list(enumerate([*runs, story.job], 1)) if runs else []
    rows = [
        {
            Field("run", "Run"): Cell(str(number), f"Run {number}"),
            Field("state", "State"): job_cells.state(job),
            Field("nodes", "Nodes"): cells.text(job.node_list),
            Field("start_time", "Started"): cells.instant(job.start_time),
            Field("run_seconds", "Run time"): cells.duration(job.run_time),
        }
        for number, job in numbered[-MAX_ROWS:]
    ]
    return Table("runs", "Runs", rows, len(numbered) - len(rows))


def _steps(story: JobStory) -> Table:
    run = story.last_run
    failed = endings.failed_steps(run) if run else []
    steps = list({id(each): each for each in (*failed, *(run.steps if run else ()))}.values())
    rows = [
        {
            Field("step", "Step"): cells.text(step.name),
            Field("state", "State"): cells.state(step.state, job_cells.tone_of(step.state)),
            Field("exit", "Exit"): job_cells.exit_status(step),
            Field("run_seconds", "Run time"): cells.duration(step.run_time),
            Field("memory_peak_bytes", "Most memory seen"): cells.size(step.memory_peak_bytes),
        }
        for step in steps[:MAX_ROWS]
    ]
    title = "Steps" if story.job.state in ENDED_STATES else "Steps of the last finished run"
    return Table("steps", title, rows, len(steps) - len(rows))


def _details(story: JobStory) -> Row:
    job, details = story.job, story.job.details or Details()
    usage = job.usage or Usage()
    run = story.last_run if job.state in ENDED_STATES else None
    has_exited = run and job.start_time
    return {
        Field("name", "Name"): cells.text(job.name),
        Field("user", "User"): cells.text(job.user),
        Field("account", "Account"): cells.text(job.account),
        Field("partition", "Partition"): cells.text(job.partition),
        Field("qos", "QOS"): cells.text(job.qos),
        # These four have no words, because the summary tells them. JSON has their values.
        Field("node_list", "Nodes"): Cell(job.node_list or None, ""),
        Field("cpus", "CPUs"): Cell(job.resources.cpus, ""),
        Field("memory_bytes", "Memory"): Cell(job.resources.memory_bytes, ""),
        Field("gpus", "GPUs"): Cell(dict(job.resources.gpus), ""),
        Field("reason", "Slurm's reason"): cells.text(job.reason),
        Field("exit", "Exit"): job_cells.exit_status(job) if has_exited else cells.UNKNOWN,
        Field("failed_node", "Failed node"): cells.text(run.job.failed_node if run else None),
        Field("cancelled_by", "Cancelled by"): cells.text(run.cancelled_by if run else None),
        Field("submit_time", "Submitted"): cells.instant(job.submit_time),
        Field("start_time", "Started"): cells.instant(job.start_time),
        Field("end_time", "Ended"): cells.instant(job.end_time),
        **queue.outlook(job, Obstacles(story.around)),
        Field("priority", "Priority"): cells.number(job.priority),
        Field("time_limit_seconds", "Time limit"): cells.duration(job.time_limit),
        Field("dependency", "Dependency"): cells.text(details.dependency),
        Field("features", "Features"): cells.text(details.features),
        Field("licenses", "Licenses"): cells.text(details.licenses),
        Field("cpu_seconds", "CPU time" if run else "CPU time of running steps"): cells.duration(
            run.cpu_seconds if run else usage.cpu_seconds
        ),
        Field("gpu_memory_bytes", "GPU memory"): cells.size(
            run.gpu_memory_bytes if run else usage.gpu_memory_bytes
        ),
        Field("disk_read_bytes", "Read from disk"): cells.size(usage.disk_read_bytes),
        Field("disk_written_bytes", "Written to disk"): cells.size(usage.disk_written_bytes),
    }


def array_report(story: JobStory, notes: Sequence[str]) -> Report:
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
        answers=queue.needs_action(tasks, Obstacles(story.around)),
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
