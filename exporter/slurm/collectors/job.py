"""Series for each job under the cap: its record, its causes and its last finished run."""

from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any

from exporter.core.inputs import Scrape, derived, optional, step
from exporter.core.metrics import OMITTED, Labels, Metric, Samples, Table, label_text
from exporter.core.target import Collector
from exporter.slurm import accounting, lookup, privacy
from exporter.slurm.accounting import Accounted
from exporter.slurm.causes import endings, jobs, waits
from exporter.slurm.causes.endings import failed_steps
from exporter.slurm.causes.jobs import positions
from exporter.slurm.jobs import CHOICE, DETAILED_QUEUE, Choice
from exporter.slurm.lookup import LEDGERS_LAST_RUNS
from exporter.slurm.model import WAITING_STATES, Job, Queue, TimedJob
from exporter.slurm.story import efficiency, last_run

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


def build(jobs: Sequence[TimedJob], omitted: int) -> Samples:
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


def _build_chosen(choice: Choice) -> Samples:
    return build(*choice)


COLLECTOR = Collector("job", derived(_build_chosen, CHOICE), privacy=privacy.JOBS)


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
    "When Slurm expects a pending job to start. It is absent until Slurm has planned the job, "
    "and for a job that cannot start until somebody acts (StartTime).",
)
POSITION = _job.gauge(
    "slurm_job_queue_position",
    "The job's place among the eligible jobs of its partition, where 1 is the first. Each waiting "
    "task of an array counts. It is absent if some jobs are hidden from the exporter (Priority).",
)


def build_causes(
    chosen: Sequence[Job],
    runs: Mapping[int, Accounted],
    obstacles: waits.Obstacles,
    places: Mapping[int, int],
) -> Samples:
    samples = Samples()
    causes, starts = samples[CAUSE], samples[EXPECTED_START]
    for job in chosen:
        for code in jobs.codes(job, runs.get(job.id), obstacles):
            causes[str(job.id), code] = 1
        if number := endings.fatal_signal(job):
            kind = "crash" if number in endings.CRASH_SIGNALS else "sent"
            samples[FATAL_SIGNAL][str(job.id), kind] = number
        if start := obstacles.expected_start(job):
            starts[str(job.id),] = start
        if job.id in places and not obstacles.verdict(job).needs_action:
            samples[POSITION][str(job.id),] = places[job.id]
    return samples


async def _causes(
    scrape: Scrape, choice: Choice, queue: Queue, obstacles: waits.Obstacles
) -> Samples:
    runs = await scrape.get(lookup.LAST_RUNS)
    places: Mapping[int, int] = {}
    if lookup.sees_whole_queue(scrape):
        places = await scrape.build(positions, queue, choice.jobs)
    return await scrape.build(build_causes, choice.jobs, runs or {}, obstacles, places)


_CAUSES = step(_causes, CHOICE, DETAILED_QUEUE, lookup.OBSTACLES, also=[optional(lookup.LAST_RUNS)])
CAUSES_COLLECTOR = Collector("job", _CAUSES, privacy=privacy.JOBS)


MAX_FAILED_STEPS = 3

LAST_RUN_INFO = _job.gauge(
    "slurm_job_last_run_info",
    "Always 1. The labels give the final state and the nodes of the last finished run of an ended "
    "or requeued job (sacct State, NodeList).",
    "state node_list",
)
CANCELLED_BY = _job.gauge(
    "slurm_job_cancelled_by_info",
    "Always 1. The label says who cancelled the job's last run (sacct State).",
    "cancelled_by",
)
FAILED_NODE = _job.gauge(
    "slurm_job_failed_node_info",
    "Always 1. The label names the node whose failure ended the job's last run. It needs Slurm "
    "23.02 or newer (FailedNode).",
    "node",
)
FAILED_STEP = _job.gauge(
    "slurm_job_failed_step_info",
    f"Always 1, for each of the first {MAX_FAILED_STEPS} failed steps of the job's last finished "
    "run. Where sacct before Slurm 25.11 leaves the code in doubt, the label has both, such as "
    "'9 or 137' (sacct State, ExitCode).",
    "step state exit_code exit_signal",
)
CPU_SECONDS = _job.gauge(
    "slurm_job_final_cpu_seconds",
    "CPU time that the job's last finished run used (sacct TotalCPU, TRESUsageInTot cpu).",
)
CPU_RATIO = _job.gauge(
    "slurm_job_final_cpu_efficiency_ratio",
    "The share of its allocated CPU time that the job's last finished run used (TotalCPU, "
    "CPUTimeRAW).",
)
MEMORY = _job.gauge(
    "slurm_job_final_memory_peak_bytes",
    "The peak memory of the largest step of the job's last finished run. Slurm takes samples, so "
    "it can miss a short peak (TRESUsageInTot mem).",
)
MEMORY_RATIO = _job.gauge(
    "slurm_job_final_memory_efficiency_ratio",
    "The peak memory of the job's last finished run, divided by its allocated memory. It is "
    "absent if the run ran out of memory and Slurm's samples missed the peak (TRESUsageInTot mem, "
    "AllocTRES).",
)
GPU_RATIO = _job.gauge(
    "slurm_job_final_gpu_peak_utilization_ratio",
    "The peak GPU utilization of the job's last finished run. Slurm stores no mean "
    "(TRESUsageInTot gres/gpuutil).",
)
GPU_MEMORY = _job.gauge(
    "slurm_job_final_gpu_memory_peak_bytes",
    "The peak GPU memory of the job's last finished run (TRESUsageInTot gres/gpumem).",
)
TIME_RATIO = _job.gauge(
    "slurm_job_final_time_limit_ratio",
    "The share of its time limit that the job's last finished run used (Elapsed, Timelimit).",
)
ENERGY = _job.gauge(
    "slurm_job_final_energy_joules",
    "Energy that the job's nodes used during its last finished run, for all jobs on them "
    "(ConsumedEnergyRaw).",
)


def build_last_runs(jobs: Sequence[Job], runs: Mapping[int, Accounted]) -> Samples:
    samples = Samples()
    for job in jobs:
        if run := last_run(job, runs.get(job.id)):
            _add(samples, str(job.id), run)
    return samples


def _add(samples: Samples, job_id: str, run: Accounted) -> None:
    samples[LAST_RUN_INFO][job_id, run.job.state, label_text(run.job.node_list)] = 1
    if run.cancelled_by:
        samples[CANCELLED_BY][job_id, run.cancelled_by] = 1
    if run.job.failed_node:
        samples[FAILED_NODE][job_id, run.job.failed_node] = 1
    for failed in failed_steps(run)[:MAX_FAILED_STEPS]:
        status = (
            accounting.exit_code_text(failed),
            "" if failed.exit_signal is None else str(failed.exit_signal),
        )
        samples[FAILED_STEP][job_id, failed.name, failed.state, *status] = 1
    shares = efficiency(run)
    for metric, value in (
        (CPU_SECONDS, run.cpu_seconds),
        (CPU_RATIO, shares.cpu),
        (MEMORY, run.memory_peak_bytes),
        (MEMORY_RATIO, shares.memory),
        (GPU_RATIO, shares.gpu),
        (GPU_MEMORY, run.gpu_memory_bytes),
        (TIME_RATIO, shares.time_limit),
        (ENERGY, run.energy_joules),
    ):
        samples.set(metric, (job_id,), value)


def _build_chosen_runs(choice: Choice, runs: Mapping[int, Accounted] | None) -> Samples:
    return build_last_runs(choice.jobs, runs or {})


LAST_RUNS_COLLECTOR = Collector(
    "job",
    derived(_build_chosen_runs, CHOICE, optional(LEDGERS_LAST_RUNS)),
    privacy=privacy.ACCOUNTING,
)
