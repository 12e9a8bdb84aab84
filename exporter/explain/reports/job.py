"""The report on one job: its verdict, and then its figures."""

from collections.abc import Sequence

from exporter.core import words
from exporter.core.causes import Cause
from exporter.explain.reports import array, job_cells, job_sections, queue
from exporter.explain.reports.model import Finding, Report
from exporter.slurm.causes import endings, jobs
from exporter.slurm.causes.waits import Obstacles
from exporter.slurm.job_id import JobId
from exporter.slurm.model import BAD_ENDINGS, ENDED_STATES, WAITING_STATES
from exporter.slurm.story import JobStory


def report(wanted: JobId, story: JobStory, notes: Sequence[str] = ()) -> Report:
    job = story.job
    if story.parts and not wanted.kind and wanted.number == job.array_job_id:
        return array.report(story, notes)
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
        findings=[*findings, *(queue.finding(each, "component") for each in others)],
        sections=[
            job_sections.use(story),
            job_cells.table("components", "Components", components),
            *job_sections.others(story),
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
