"""Why each job under the cap waits or ended badly, and when it may start."""

from collections.abc import Mapping, Sequence

from exporter.core.collector import Collector
from exporter.core.inputs import Derived, Maybe, OnlyIf
from exporter.core.metrics import Samples, Table
from exporter.core.scrape import Input
from exporter.slurm import privacy, story_inputs
from exporter.slurm.causes import endings, jobs, waits
from exporter.slurm.cluster_model import Node, Reservation
from exporter.slurm.history.runs import Accounted
from exporter.slurm.job_inputs import CHOICE, DETAILED_QUEUE, Choice
from exporter.slurm.model import Job
from exporter.slurm.queue import Queue
from exporter.slurm.queue_position import positions
from exporter.slurm.story import Surroundings

_job = Table("job", "job_id")
CAUSE = _job.gauge(
    "slurm_job_cause_info",
    "Always 1. The label says why the job waits, ended badly or was requeued, such as "
    "account_limit or out_of_memory. A job has at most two causes (Reason, JobState, ExitCode, "
    "sacct).",
    "cause",
)
FATAL_SIGNAL = _job.gauge(
    "slurm_job_fatal_signal",
    "The signal that ended a failed job, also where its shell reported it with an exit code such "
    "as 139. kind is sent for a signal that people send, such as TERM, and else crash (ExitCode).",
    "kind",
)
EXPECTED_START = _job.gauge(
    "slurm_job_expected_start_time_seconds",
    "When Slurm expects a pending job to start. It is absent until Slurm has planned the job "
    "(StartTime).",
)
POSITION = _job.gauge(
    "slurm_job_queue_position",
    "The job's place among the eligible jobs of its partition, where 1 is the first. Each waiting "
    "task of an array counts. It is absent if some jobs are hidden from the exporter (Priority).",
)


def build(
    chosen: Sequence[Job],
    runs: Mapping[int, Accounted],
    around: Surroundings,
    places: Mapping[int, int],
) -> Samples:
    samples, obstacles = Samples(), waits.Obstacles(around)
    causes, starts = samples[CAUSE], samples[EXPECTED_START]
    for job in chosen:
        for code in jobs.codes(job, runs.get(job.id), obstacles):
            causes[str(job.id), code] = 1
        if number := endings.fatal_signal(job):
            kind = "crash" if number in endings.CRASH_SIGNALS else "sent"
            samples[FATAL_SIGNAL][str(job.id), kind] = number
        if job.wait and job.wait.expected_start:
            starts[str(job.id),] = job.wait.expected_start
    samples[POSITION] = {(str(job_id),): place for job_id, place in places.items()}
    return samples


def _build(
    choice: Choice,
    queue: Queue,
    sees_whole_queue: bool | None,
    runs: Mapping[int, Accounted] | None,
    nodes: Sequence[Node] | None,
    reservations: Sequence[Reservation] | None,
    peak_shows_need: bool | None,
) -> Samples:
    around = Surroundings(
        queue.time, nodes or (), reservations or (), peak_shows_need=bool(peak_shows_need)
    )
    places = positions(queue, choice.jobs) if sees_whole_queue else {}
    return build(choice.jobs, runs or {}, around, places)


_NEEDS_NODES: Input[bool] = Derived(lambda c: any(map(waits.needs_nodes, c.jobs)), CHOICE)
COLLECTOR = Collector(
    "job",
    inputs=[
        *(CHOICE, DETAILED_QUEUE, Maybe(story_inputs.SEES_WHOLE_QUEUE)),
        Maybe(story_inputs.LAST_RUNS),
        Maybe(OnlyIf(_NEEDS_NODES, story_inputs.NODES)),
        Maybe(OnlyIf(_NEEDS_NODES, story_inputs.RESERVATIONS)),
        Maybe(story_inputs.PEAK_SHOWS_NEED),
    ],
    privacy=privacy.JOBS,
    build=_build,
)
