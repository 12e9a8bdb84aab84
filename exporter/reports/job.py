"""The report on one job: its verdict, and then its figures."""

import math
import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from exporter.core import words
from exporter.core.causes import Cause
from exporter.reports import array, cells, job_cells, queue
from exporter.reports.job_output import Outputs
from exporter.reports.model import (
    Cell,
    Facts,
    Field,
    Finding,
    Link,
    Listing,
    Report,
    Row,
    Section,
    Table,
)
from exporter.slurm import arrays, request
from exporter.slurm.accounting import Accounted, AccountedStep
from exporter.slurm.causes import advice, endings, jobs, waste
from exporter.slurm.causes.waits import Obstacles
from exporter.slurm.model import (
    BAD_ENDINGS,
    ENDED_STATES,
    RUNNING_STATES,
    WAITING_STATES,
    Allocation,
    Details,
    Job,
    JobId,
    Usage,
)
from exporter.slurm.story import JobStory, efficiency, last_run, share


def report(
    wanted: JobId, story: JobStory, notes: Sequence[str] = (), outputs: Outputs | None = None
) -> Report:
    """Only a command has `outputs`."""
    job, outputs = story.job, outputs or Outputs()
    if story.is_array(wanted):
        return array.report(story, outputs, notes)
    causes = jobs.causes(story)
    if len(causes) > 1 and causes[0].code == "begin_time" and job.restarts:
        causes = causes[1:]  # Slurm makes every requeued job wait for a moment
    components = story.parts if job.het_job_id else ()
    siblings = (each for each in components if each.id != job.id)
    others = queue.by_cause(siblings, story.part_runs, Obstacles(story.around))
    changes = advice.for_job(story, [each.code for each in causes])
    ending = _ending(story)
    is_ending = bool(causes) and causes[0] == ending
    causes = [
        advice.applied(outputs.explained(job, each) if each == ending else each, changes)
        for each in causes
    ]
    findings = [Finding.of(each) for each in causes[1:]]
    if not ending:
        findings += outputs.unnoticed(job)
    first = causes[0] if causes else None
    verdict, evidence = _verdict(story, first, is_ending=is_ending)
    unmeasured = _unmeasured(story)
    return Report(
        f"Job {wanted if wanted.kind or components else job_cells.id_of(job)}",
        verdict,
        first.severity if first else "info" if unmeasured else job_cells.tone_of(job.state),
        state=job.state,
        summary=job_cells.summary(job),
        evidence=f"{evidence} {unmeasured}".strip(),
        next_step=first.next_step if first else "",
        cause=first.code if first else "",
        answers=queue.needs_action([job], Obstacles(story.around)),
        findings=[*findings, *(queue.finding(each, "component") for each in others)],
        sections=[
            *outputs.sections(job, ending),
            job_cells.next_request(changes),
            use_section(story),
            job_cells.table("components", "Components", components),
            *other_sections(story, outputs),
        ],
        notes=notes,
    )


def has_output(story: JobStory) -> bool:
    """Slurm writes no file for an interactive job."""
    steps = story.last_run.steps if story.last_run else ()
    is_batch = story.request.is_batch
    return not steps or any(s.name == "batch" for s in steps) if is_batch is None else is_batch


def runs_to_quote(wanted: JobId, story: JobStory) -> list[Job]:
    """The finished runs whose output may tell more than Slurm does."""
    if story.is_array(wanted):
        sampled = (
            (job, last_run(job, story.part_runs.get(job.id))) for job in arrays.sample(story.parts)
        )
        runs = [run.job for job, run in sampled if run and endings.cause(job, run, story.around)]
    else:
        is_over = story.job.state not in RUNNING_STATES  # else the next run has the file
        may_tell = _ending(story) or story.job.state == "completed"
        run = story.last_run if is_over and may_tell and has_output(story) else None
        runs = [replace(run.job, restarts=story.job.restarts)] if run else []
    return [job for job in runs if job.node_list]


def _ending(story: JobStory) -> Cause | None:
    run = story.last_run
    return endings.cause(story.job, run, story.around) if run else None


def _unmeasured(story: JobStory) -> str:
    """Why no waste could have been found in a running job."""
    if story.job.state != "running":
        return ""
    if not story.job.usage:
        return "Its use of CPUs and memory is not measured yet, or this account may not read it."
    if (story.job.run_time or 0) < (seconds := waste.shortest_judged(story)):
        return f"Its use is judged once it has run for {words.duration(seconds)}."
    return "Its use of CPUs is not measured yet." if waste.use_of(story).cores is None else ""


def _verdict(story: JobStory, cause: Cause | None, *, is_ending: bool) -> tuple[str, str]:
    """The sentence that matters most, and the others."""
    job = story.job
    if cause is None:
        return _course(story), _earlier_run(story)
    lead, stop, rest = cause.evidence.partition(". ")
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
    if job.state == "suspended":
        return (
            f"It is suspended{after}, by an administrator or for a job with a higher priority. It "
            "keeps its memory, and this time does not count against its limit."
        )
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
_BEYOND_ITS_CPUS = 1.1  # run times are whole seconds
_CACHE_REMARK = "The memory used may include the file cache, so the job may need less."


def use_section(story: JobStory) -> Table:
    """Use against request. What Slurm did not measure is left empty."""
    job, size = story.job, story.job.resources
    title = "Use against request"
    if job.state in WAITING_STATES or not job.start_time or endings.is_rejected(job):
        return Table("use", title, [])
    run = story.last_run if job.state in ENDED_STATES else None
    if run:
        shares = efficiency(run)
        cores = None if shares.cpu is None else shares.cpu * (size.cpus or 0)
        # A peak that was sampled before the job ran out of memory has no share, and would mislead.
        peak = None if shares.memory is None else run.memory_peak_bytes
        busy = _amount(cores, "on average")
        memory = _memory(peak, "at the peak"), shares.memory
        gpus = _amount(run.busy_gpus, "at the peak"), shares.gpu
    else:
        usage = job.usage or Usage()
        cores, busy = usage.cpu_cores, _amount(usage.cpu_cores, "now")
        # One sample gives no rate, and lacks the steps that have ended.
        least = math.floor(10 * (share(usage.cpu_seconds, job.run_time) or 0)) / 10
        if cores is None and (cores := waste.use_of(story).cores) is not None:
            busy = _amount(cores, "on average")
        elif cores is None and least:
            busy = Cell(None, f"at least {least:.1f} on average")
        memory = _memory(usage.memory_bytes, "now"), share(usage.memory_bytes, size.memory_bytes)
        gpus = _amount(usage.busy_gpus, "now"), share(usage.busy_gpus, size.gpu_count)
    cpus, note = _cpu_row(story, busy, cores)
    elapsed = cells.duration(job.run_time), share(job.run_time, job.time_limit)
    rows = [
        _use_row(Cell("time", "Time"), cells.duration(job.time_limit), *elapsed),
        cpus,
        _use_row(Cell("memory", "Memory"), cells.size(size.memory_bytes), *memory),
    ]
    if size.gpus:
        rows.append(_use_row(Cell("gpus", "GPUs"), cells.number(size.gpu_count), *gpus))
    shows_need = story.around.peak_shows_need if run else story.around.used_shows_need
    if memory[0].text and not shows_need:
        note = f"{note} {_CACHE_REMARK}".strip()
    return Table("use", title, rows, note=note)


def _cpu_row(story: JobStory, busy: Cell, cores: float | None) -> tuple[Row, str]:
    """And a remark, where what the job holds or uses is not what it asked for."""
    job, asked = story.job, request.asked_cpus(story.request)
    held, usable, note = job.resources.cpus or 0, request.usable_cpus(job, story.request), ""
    if usable and (cores or 0) > usable * _BEYOND_ITS_CPUS:
        usable = held
    part = share(cores, usable)
    if cores and part and part > _BEYOND_ITS_CPUS:
        part = None
        note = (
            f"It used {cores:.1f} CPUs and holds only {held}, so it took the others from its "
            "neighbours. Ask for more CPUs, or start fewer threads, as with OMP_NUM_THREADS."
        )
    elif request.has_whole_nodes(job, story.request) and not job.resources.gpus:
        note = f"It asked for {words.count(asked or 0, 'CPU')}, and Slurm gave it {held}."
    elif usable and usable < held:
        note = f"Slurm gives whole cores, so it counts {held} CPUs for the {usable} asked for."
    return _use_row(Cell("cpus", "CPUs"), cells.number(usable), busy, part), note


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


def other_sections(story: JobStory, outputs: Outputs) -> Iterator[Section]:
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
    yield Table.of("nodes", "Nodes and GPUs", job.allocations, _allocation, MAX_ROWS)
    yield _runs(story)
    yield _steps(story)
    private = outputs.details(job, has_files=bool(job.start_time) and has_output(story))
    yield Facts("job", "Details", {**_details(story), **private})


def _allocation(held: Allocation) -> Row:
    gpus = [f"{kind or 'GPU'} (index {index})" for kind, index in held.gpus]
    gpus += [f"part of {kind or 'GPU'} (index {index})" for kind, index in held.shared_gpus]
    indices = [index for _, index in (*held.gpus, *held.shared_gpus)]
    return {
        Field("nodes", "Nodes"): cells.named("node", held.node_list),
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
            Field("nodes", "Nodes"): cells.named("node", job.node_list),
            Field("start_time", "Started"): cells.instant(job.start_time),
            Field("run_seconds", "Run time"): cells.duration(job.run_time),
        }
        for number, job in numbered
    ]
    earlier = Listing.of("runs", "Earlier runs", rows[:-MAX_ROWS], dict)
    return Table("runs", "Runs", rows[-MAX_ROWS:], earlier.count, more=earlier)


def _steps(story: JobStory) -> Table:
    run = story.last_run
    failed = endings.failed_steps(run) if run else []
    steps = list({id(each): each for each in (*failed, *(run.steps if run else ()))}.values())
    title = "Steps" if story.job.state in ENDED_STATES else "Steps of the last finished run"
    return Table.of("steps", title, steps, _step, MAX_ROWS)


def _step(step: AccountedStep) -> Row:
    return {
        Field("step", "Step"): cells.text(step.name),
        Field("state", "State"): cells.state(step.state, job_cells.tone_of(step.state)),
        Field("exit", "Exit"): job_cells.exit_status(step),
        Field("run_seconds", "Run time"): cells.duration(step.run_time),
        Field("memory_peak_bytes", "Most memory seen"): cells.size(step.memory_peak_bytes),
    }


def _dependency(text: str) -> Cell:
    """Each job in `afterok:12_*(unfulfilled),afterany:13+5` is a link. `+5` is a delay."""
    parts = re.split(r"(?<=:)([0-9]+(?:_[0-9]+)?)", text)
    pieces = (cells.link(Link("job", each)) if n % 2 else each for n, each in enumerate(parts))
    return cells.joined(pieces) if text else cells.UNKNOWN


def _exit(job: Job, run: Accounted) -> Cell:
    """Accounting has the code 0 for a job that Slurm stopped. Its script's step has the signal."""
    if not job.start_time or endings.is_rejected(job):
        return cells.UNKNOWN
    if job.state in ("completed", "failed"):
        return job_cells.exit_status(job)
    ends: list[Job | AccountedStep] = [job, *(step for step in run.steps if step.name == "batch")]
    told = (each for each in ends if each.exit_code or each.exit_signal or each.cut_exit_code)
    return next(map(job_cells.exit_status, told), cells.UNKNOWN)


def _details(story: JobStory) -> Row:
    job, details = story.job, story.job.details or Details()
    usage = job.usage or Usage()
    run = story.last_run if job.state in ENDED_STATES else None
    return {
        Field("name", "Name"): cells.text(job.name),
        Field("user", "User"): cells.named("user", job.user),
        Field("account", "Account"): cells.named("account", job.account),
        Field("partition", "Partition"): cells.named("partition", job.partition),
        Field("qos", "QOS"): cells.text(job.qos),
        Field("node_list", "Nodes"): cells.named("node", job.node_list),
        Field("array_job_id", "Array"): cells.link(Link("job", str(job.array_job_id)))
        if job.array_job_id
        else cells.UNKNOWN,
        # These three have no words, because the summary tells them. JSON has their values.
        Field("cpus", "CPUs"): Cell(job.resources.cpus, ""),
        Field("memory_bytes", "Memory"): Cell(job.resources.memory_bytes, ""),
        Field("gpus", "GPUs"): Cell(dict(job.resources.gpus), ""),
        Field("reason", "Slurm's reason"): cells.text(job.reason),
        Field("exit", "Exit"): _exit(job, run) if run else cells.UNKNOWN,
        Field("failed_node", "Failed node"): cells.named(
            "node", run.job.failed_node if run else ""
        ),
        Field("cancelled_by", "Cancelled by"): cells.text(run.cancelled_by if run else None),
        Field("submit_time", "Submitted"): cells.instant(job.submit_time),
        Field("start_time", "Started"): cells.instant(job.start_time),
        Field("end_time", "Ended"): cells.instant(job.end_time),
        **queue.outlook(job, Obstacles(story.around)),
        Field("priority", "Priority"): cells.number(job.priority),
        Field("time_limit_seconds", "Time limit"): cells.duration(job.time_limit),
        Field("dependency", "Dependency"): _dependency(
            details.dependency or (job.wait.dependency if job.wait else "")
        ),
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
