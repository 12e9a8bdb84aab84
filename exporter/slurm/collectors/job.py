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
    "Always 1. The labels identify the job. At most --slurm.max-jobs jobs have series of their "
    "own. For the pending tasks of an array, array_task_id is empty, except in saved files and "
    "/probe?job= (JobName, UserId, Account, Partition, QOS, ArrayJobId, ArrayTaskId, HetJobId).",
    "name user account partition qos array_job_id array_task_id het_job_id",
)
STATE = _job.gauge(
    "slurm_job_state", "1 for the job's current state (JobState).", "state user account partition"
)
REASON = _job.gauge(
    "slurm_job_reason_info",
    "Always 1. The label is Slurm's reason why the job waits or ended (Reason).",
    "reason",
)
GPUS = _job.gauge(
    "slurm_job_gpus",
    "GPUs that the job holds, or requests while it waits (TRES gres/gpu, JOB_GRES, TresPer*).",
    "gpu_type",
)
GRES = _job.gauge(
    "slurm_job_gres",
    "Generic resources other than GPUs, such as shards and MPS shares, that the job holds, or "
    "requests while it waits (TRES gres, JOB_GRES, TresPer*).",
    "gres type",
)
PENDING_TASKS = _job.gauge(
    "slurm_job_array_pending_tasks",
    "The number of pending tasks in this job array. The array's CPUs, memory and GPUs are those "
    "of one task (ArrayTaskId).",
)


def _by_attribute(*rows: tuple[str, str, str]) -> dict[Metric, "attrgetter[Any]"]:
    return {_job.gauge(f"slurm_job_{name}", help): attrgetter(path) for name, path, help in rows}


_VALUES = _by_attribute(
    (
        "cpus",
        "resources.cpus",
        "CPUs that the job holds, or requests while it waits (TRES cpu, NumCPUs).",
    ),
    (
        "memory_bytes",
        "resources.memory_bytes",
        "Memory that the job holds, or requests while it waits (TRES mem).",
    ),
    (
        "nodes",
        "resources.nodes",
        "Nodes that the job holds, or requests while it waits (TRES node, NumNodes).",
    ),
    (
        "billing",
        "resources.billing",
        "The billing units that the job is charged for each second (TRES billing).",
    ),
    ("priority", "priority", "The job's scheduling priority. A held job has 0 (Priority)."),
    ("restarts", "restarts", "How many times the job was requeued (Restarts)."),
    (
        "submit_time_seconds",
        "submit_time",
        "When the job was submitted, or last requeued (SubmitTime).",
    ),
    (
        "start_time_seconds",
        "start_time",
        "When the job started. It is absent until then (StartTime).",
    ),
    ("end_time_seconds", "end_time", "When the job ended. It is absent until then (EndTime)."),
    (
        "time_limit_seconds",
        "time_limit",
        "The job's time limit. It is absent if there is none (TimeLimit).",
    ),
    ("runtime_seconds", "run_time", "How long the job has run, without suspended time (RunTime)."),
    ("exit_code", "exit_code", "The exit code of an ended job (ExitCode)."),
    (
        "exit_signal",
        "exit_signal",
        "The signal that ended the job, or 0. Slurm gives 125 for a job that ran out of memory "
        "(ExitCode).",
    ),
)

_DETAILED = " Only saved files and /probe?job= have it."
DETAIL_INFO = _job.gauge(
    "slurm_job_detail_info",
    "Always 1. The labels give more details of the job (GroupId, Scheduler, NodeList, BatchHost, "
    "Dependency, Features, Licenses)." + _DETAILED,
    "group scheduler node_list batch_host dependency features licenses",
)
REQUESTED_GPUS = _job.gauge(
    "slurm_job_requested_gpus",
    "GPUs that the job requested (ReqTRES, TresPer*)." + _DETAILED,
    "gpu_type",
)
_DETAILS = _by_attribute(
    *(
        (name, path if path == "eligible_time" else f"details.{path}", help + _DETAILED)
        for name, path, help in (
            ("batch", "is_batch", "1 for a batch job, 0 for an interactive one (BatchFlag)."),
            ("requeue_allowed", "can_requeue", "1 if the job may be requeued (Requeue)."),
            (
                "nice",
                "nice",
                "The nice value, which Slurm subtracts from the job's priority (Nice).",
            ),
            ("tasks", "tasks", "The number of tasks that the job requested (NumTasks)."),
            ("cpus_per_task", "cpus_per_task", "CPUs for each task of the job (CPUs/Task)."),
            (
                "step_exit_code",
                "step_exit_code",
                "The highest exit code of the job's steps (DerivedExitCode).",
            ),
            (
                "step_exit_signal",
                "step_exit_signal",
                "The signal that ended a step of the job, or 0 (DerivedExitCode).",
            ),
            (
                "eligible_time_seconds",
                "eligible_time",
                "When the job became eligible to start, or will become so (EligibleTime).",
            ),
            (
                "accrue_time_seconds",
                "accrue_time",
                "When the job began to gain priority by age (AccrueTime).",
            ),
            (
                "deadline_time_seconds",
                "deadline_time",
                "The deadline by which the job must end (Deadline).",
            ),
            (
                "suspend_time_seconds",
                "suspend_time",
                "When the job was last suspended or resumed (SuspendTime).",
            ),
            (
                "evaluated_time_seconds",
                "evaluated_time",
                "When the scheduler last looked at the job (LastSchedEval).",
            ),
            (
                "captured_time_seconds",
                "captured_time",
                "When the job's details were read from Slurm (captured).",
            ),
        )
    )
)
_REQUESTS = _by_attribute(
    *(
        (f"requested_{name}", f"details.requested.{name}", f"{what} (ReqTRES).{_DETAILED}")
        for name, what in (
            ("cpus", "CPUs that the job requested"),
            ("memory_bytes", "Memory that the job requested"),
            ("nodes", "Nodes that the job requested"),
            ("billing", "Billing units that the job requested"),
        )
    )
)


def build(jobs: Sequence[Job], omitted: int) -> Samples:
    samples = Samples()
    keyed = [((str(job.id),), job) for job in jobs]
    info, state = samples[INFO], samples[STATE]
    for (job_id,), job in keyed:
        owner = (job.user, job.account, job.partition.partition(",")[0])
        tasks = job.array_task_id.partition("%")[0]
        # A range changes with each task that starts, and each change would be a new series.
        array = (
            str(job.array_job_id or ""),
            label_text(tasks) if job.details or tasks.isdecimal() else "",
        )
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
