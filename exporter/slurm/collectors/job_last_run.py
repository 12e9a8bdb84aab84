"""The last finished run of each ended or requeued job under the cap, with its final figures."""

from collections.abc import Mapping, Sequence

from exporter.core.collector import Collector
from exporter.core.inputs import Maybe
from exporter.core.metrics import Samples, Table, label_text
from exporter.slurm import exit_codes, privacy
from exporter.slurm.causes.endings import failed_steps
from exporter.slurm.history.inputs import LAST_RUNS
from exporter.slurm.history.runs import Accounted
from exporter.slurm.job_inputs import CHOICE
from exporter.slurm.model import Job
from exporter.slurm.story import efficiency, last_run

MAX_FAILED_STEPS = 3

_job = Table("job", "job_id")
INFO = _job.gauge(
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


def build(jobs: Sequence[Job], runs: Mapping[int, Accounted]) -> Samples:
    samples = Samples()
    for job in jobs:
        if run := last_run(job, runs.get(job.id)):
            _add(samples, str(job.id), run)
    return samples


def _add(samples: Samples, job_id: str, run: Accounted) -> None:
    samples[INFO][job_id, run.job.state, label_text(run.job.node_list)] = 1
    if run.cancelled_by:
        samples[CANCELLED_BY][job_id, run.cancelled_by] = 1
    if run.job.failed_node:
        samples[FAILED_NODE][job_id, run.job.failed_node] = 1
    for step in failed_steps(run)[:MAX_FAILED_STEPS]:
        status = exit_codes.text(step), "" if step.exit_signal is None else str(step.exit_signal)
        samples[FAILED_STEP][job_id, step.name, step.state, *status] = 1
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


COLLECTOR = Collector(
    "job",
    inputs=[CHOICE, Maybe(LAST_RUNS)],
    privacy=privacy.ACCOUNTING,
    build=lambda choice, runs: build(choice.jobs, runs or {}),
)
