"""Series for each job under the cap."""

from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any

from exporter.core.collector import Collector
from exporter.core.metrics import OMITTED, Labels, Metric, Samples, Table, label_text
from exporter.slurm import privacy
from exporter.slurm.job_inputs import CHOICE
from exporter.slurm.model import WAITING_STATES, Job

_job = Table("job", "job_id")
INFO = _job.gauge(
    "slurm_job_info",
    "A job's identity (JobName, UserId, Account, Partition, QOS, ArrayJobId, ArrayTaskId, "
    "HetJobId). Jobs with series of their own are capped by --slurm.max-jobs.",
    "name user account partition qos array_job_id array_task_id het_job_id",
)
STATE = _job.gauge(
    "slurm_job_state", "1 for the job's current state (JobState).", "state user account partition"
)
REASON = _job.gauge("slurm_job_reason_info", "Why the job waits or ended (Reason).", "reason")
GPUS = _job.gauge(
    "slurm_job_gpus", "GPUs held, else requested (TRES gres/gpu, JOB_GRES, TresPer*).", "gpu_type"
)
GRES = _job.gauge(
    "slurm_job_gres",
    "Shards, MPS shares and each other generic resource but GPUs, held, else requested (TRES gres, "
    "JOB_GRES, TresPer*).",
    "gres type",
)
PENDING_TASKS = _job.gauge(
    "slurm_job_array_pending_tasks",
    "Tasks that a pending array's record stands for; its sizes are of one task (ArrayTaskId).",
)


def _by_attribute(*rows: tuple[str, str, str]) -> dict[Metric, "attrgetter[Any]"]:
    return {_job.gauge(f"slurm_job_{name}", help): attrgetter(path) for name, path, help in rows}


_VALUES = _by_attribute(
    ("cpus", "resources.cpus", "CPUs held, else requested (TRES cpu, NumCPUs)."),
    ("memory_bytes", "resources.memory_bytes", "Memory held, else requested (TRES mem)."),
    ("nodes", "resources.nodes", "Nodes held, else requested (TRES node, NumNodes)."),
    ("billing", "resources.billing", "What the job is billed for a second (TRES billing)."),
    ("priority", "priority", "Scheduling priority; 0 is held (Priority)."),
    ("restarts", "restarts", "Times the job was requeued (Restarts)."),
    ("submit_time_seconds", "submit_time", "When it was submitted or requeued (SubmitTime)."),
    ("start_time_seconds", "start_time", "When it started, once it has (StartTime)."),
    ("end_time_seconds", "end_time", "When it ended, once it has (EndTime)."),
    ("time_limit_seconds", "time_limit", "Its time limit; absent if unlimited (TimeLimit)."),
    ("runtime_seconds", "run_time", "How long it has run, less suspensions (RunTime)."),
    ("exit_code", "exit_code", "An ended job's exit status (ExitCode)."),
    ("exit_signal", "exit_signal", "The signal that ended it, or 0; 125 is memory (ExitCode)."),
)

_DETAILED = " From saved files and /probe?job= only."
DETAIL_INFO = _job.gauge(
    "slurm_job_detail_info",
    "More about a job (GroupId, Scheduler, NodeList, BatchHost, Dependency, Features, Licenses)."
    + _DETAILED,
    "group scheduler node_list batch_host dependency features licenses",
)
REQUESTED_GPUS = _job.gauge(
    "slurm_job_requested_gpus", "GPUs requested (ReqTRES, TresPer*)." + _DETAILED, "gpu_type"
)
_DETAILS = _by_attribute(
    *(
        (name, path if path == "eligible_time" else f"details.{path}", help + _DETAILED)
        for name, path, help in (
            ("batch", "is_batch", "1 for a batch job, 0 for an interactive one (BatchFlag)."),
            ("requeue_allowed", "can_requeue", "1 if the job may be requeued (Requeue)."),
            ("nice", "nice", "What was taken off its priority (Nice)."),
            ("tasks", "tasks", "Tasks requested (NumTasks)."),
            ("cpus_per_task", "cpus_per_task", "CPUs for each task (CPUs/Task)."),
            ("step_exit_code", "step_exit_code", "Its steps' worst status (DerivedExitCode)."),
            ("step_exit_signal", "step_exit_signal", "Its steps' signal (DerivedExitCode)."),
            ("eligible_time_seconds", "eligible_time", "From when it may start (EligibleTime)."),
            ("accrue_time_seconds", "accrue_time", "From when its age counts (AccrueTime)."),
            ("deadline_time_seconds", "deadline_time", "By when it must end (Deadline)."),
            ("suspend_time_seconds", "suspend_time", "Its last suspend or resume (SuspendTime)."),
            ("evaluated_time_seconds", "evaluated_time", "When last considered (LastSchedEval)."),
            ("captured_time_seconds", "captured_time", "When the details were read (captured)."),
        )
    )
)
_REQUESTS = _by_attribute(
    *(
        (f"requested_{name}", f"details.requested.{name}", f"{what} (ReqTRES).{_DETAILED}")
        for name, what in (
            ("cpus", "CPUs requested"),
            ("memory_bytes", "Memory requested"),
            ("nodes", "Nodes requested"),
            ("billing", "The billing of the request"),
        )
    )
)


def build(jobs: Sequence[Job], omitted: int) -> Samples:
    samples = Samples()
    keyed = [((str(job.id),), job) for job in jobs]
    info, state = samples[INFO], samples[STATE]
    for (job_id,), job in keyed:
        owner = (job.user, job.account, job.partition.partition(",")[0])
        array = (str(job.array_job_id or ""), label_text(job.array_task_id.partition("%")[0]))
        qos = job.qos.partition(",")[0]
        info[job_id, job.name, *owner, qos, *array, str(job.het_job_id or "")] = 1
        state[job_id, job.state, *owner] = 1
        if job.reason:
            samples[REASON][job_id, job.reason] = 1
        for gpu_type, count in job.resources.gpus:
            samples[GPUS][job_id, gpu_type] = count
        for gres, kind, count in job.resources.gres:
            samples[GRES][job_id, gres, kind] = count
        if job.array_job_id and job.state in WAITING_STATES:
            samples.set(PENDING_TASKS, (job_id,), job.tasks)
        if more := job.details:
            where = (label_text(job.node_list), more.batch_host)
            needs = (more.dependency, more.features, more.licenses)
            samples[DETAIL_INFO][job_id, more.group, more.scheduler, *where, *needs] = 1
            for gpu_type, count in more.requested.gpus if more.requested else ():
                samples[REQUESTED_GPUS][job_id, gpu_type] = count
    set_attributes(samples, _VALUES, keyed)
    detailed = [(key, job) for key, job in keyed if job.details]
    set_attributes(samples, _DETAILS, detailed)
    requests = [(key, job) for key, job in detailed if job.details and job.details.requested]
    set_attributes(samples, _REQUESTS, requests)
    samples.set(OMITTED, ("job",), omitted)
    return samples


def set_attributes(
    samples: Samples,
    getters: "dict[Metric, attrgetter[Any]]",
    records: Iterable[tuple[Labels, object]],
) -> None:
    for metric, get in getters.items():
        samples[metric] = {key: v for key, record in records if (v := get(record)) is not None}


COLLECTOR = Collector(
    "job", inputs=[CHOICE], privacy=privacy.JOBS, build=lambda choice: build(*choice)
)
