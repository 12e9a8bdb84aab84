"""Builds one record of accounting from what sacct or slurmrestd says of it and of its steps."""

from typing import TypeVar

from exporter.slurm.gpus import may_hold_slices
from exporter.slurm.history.runs import Accounted, Part, Step, size_of
from exporter.slurm.model import Job

Number = TypeVar("Number", int, float)

MAX_STEPS = 1000  # of one record; past it, as many again are kept if they did not complete
_CPU_ROUNDING_SECONDS = 1


class RecordBuilder:
    """Takes steps one at a time, so that a job with a million of them costs no more memory."""

    def __init__(
        self,
        job: Job,
        cpu_seconds: float | None,
        energy: int | None,
        cancelled_by: str,
        het_offset: int | None,
    ) -> None:
        if job.state != "requeued":  # here it is an ending, not a wait
            end = job.end_time
            job.drop_forecasts()
            if job.state == "resizing":
                job.end_time = end
        self.job = job
        self._cpu_seconds, self._energy, self._cancelled_by = cpu_seconds, energy, cancelled_by
        self._het_offset = het_offset
        self._steps: list[Step] = []
        self._memory: int | None = None
        self._busy_gpus: float | None = None
        self._gpu_memory: int | None = None
        self._is_closing = False

    def add(self, step: Step, total_cpu: float | None, sampled_cpu: float | None) -> None:
        """The step's CPU seconds by TotalCPU and by TRESUsageInTot. Each can miss some.

        TotalCPU lacks processes that were killed, and some releases leave it at 0.
        """
        missed = (sampled_cpu or 0) - (total_cpu or 0)
        if missed > _CPU_ROUNDING_SECONDS:
            self._cpu_seconds = (self._cpu_seconds or 0) + missed
        if len(self._steps) < (MAX_STEPS if step.state == "completed" else 2 * MAX_STEPS):
            self._steps.append(step)
        self._memory = _larger(self._memory, step.memory_peak_bytes)
        self._busy_gpus = _larger(self._busy_gpus, step.busy_gpus)
        self._gpu_memory = _larger(self._gpu_memory, step.gpu_memory_bytes)
        self._is_closing = self._is_closing or not step.end_time

    def finish(self) -> Accounted:
        job, parts = self.job, []
        if job.start_time and job.run_time is not None:
            end = max(job.end_time or 0, job.start_time + job.run_time)
            parts.append(Part(job.start_time, end, job.run_time, size_of(job.resources)))
        # Slurm writes zeros where the site gathers no usage, and for MIG slices. A step that ended
        # before its first sample has only its CPU time.
        is_gathered = bool(self._memory)
        has_gpu_usage = is_gathered and self._busy_gpus is not None and bool(job.resources.gpus)
        slices = may_hold_slices(job, None) if has_gpu_usage else False
        is_ambiguous = slices is None and not (self._busy_gpus or self._gpu_memory)
        has_gpu_usage = has_gpu_usage and not (slices or is_ambiguous)
        return Accounted(
            job,
            tuple(parts),
            tuple(self._steps),
            cpu_seconds=self._cpu_seconds if is_gathered else self._cpu_seconds or None,
            memory_peak_bytes=self._memory or None,
            busy_gpus=self._busy_gpus if has_gpu_usage else None,
            gpu_memory_bytes=self._gpu_memory if has_gpu_usage else None,
            energy_joules=self._energy or None,
            cancelled_by=self._cancelled_by,
            het_offset=self._het_offset,
            has_ambiguous_gpu_zero=is_ambiguous,
            is_closing=self._is_closing,
        )


def _larger(one: Number | None, other: Number | None) -> Number | None:
    if one is None or other is None:
        return other if one is None else one
    return max(one, other)
