"""The output of sstat: one row a running step."""

from typing import NamedTuple

from exporter.slurm.model import Usage
from exporter.slurm.parse import values
from exporter.slurm.parse.resources import tres
from exporter.sstat_helper import COLUMNS


class StepUsage(NamedTuple):
    job_id: int | None
    name: str
    tasks: int | None
    usage: Usage


def parse(text: str, columns: str = COLUMNS) -> list[StepUsage]:
    """Rows of `sstat -P -n`. ValueError if one has other columns."""
    steps = []
    for line in text.splitlines():
        row = dict(zip(columns.split(","), line.split("|"), strict=True))
        job_id, _, name = row["JobID"].partition(".")
        taken, given = tres(row["TRESUsageInTot"]), tres(row.get("TRESUsageOutTot", ""))
        gpu_percent = values.size(taken.get("gres/gpuutil", ""))
        usage = Usage(
            cpu_seconds=values.duration(taken.get("cpu", "")),
            memory_bytes=values.size(taken.get("mem", "")),
            task_memory_peak_bytes=values.size(row["MaxRSS"]),
            # Gathering by cgroup knows no virtual size, and gives 0.
            task_virtual_memory_peak_bytes=values.size(row.get("MaxVMSize", "")) or None,
            disk_read_bytes=values.size(taken.get("fs/disk", "")),
            disk_written_bytes=values.size(given.get("fs/disk", "")),
            cpu_frequency_hertz=values.frequency(row.get("AveCPUFreq", "")),
            busy_gpus=None if gpu_percent is None else gpu_percent / 100,
            gpu_memory_bytes=values.size(taken.get("gres/gpumem", "")),
        )
        steps.append(StepUsage(values.integer(job_id), name, values.integer(row["NTasks"]), usage))
    return steps


def failure(stderr: str) -> str | None:
    """Why the rows are not all there. sstat exits 0 whatever happened."""
    if "Invalid user id" in stderr or "Access/permission denied" in stderr:
        return "sstat was refused: only a job's owner, root and SlurmUser may read its usage"
    signs = ("slurm_job_step_stat", "problem getting", "couldn't get steps")
    if any(sign in stderr for sign in signs):
        return "sstat had no answer from a node or from slurmctld"
    return None
