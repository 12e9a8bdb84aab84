"""Exit codes that sacct has cut. Up to Slurm 25.05 it prints 9 for both 9 and 137.

Where nothing tells which is meant, `exit_code` is None and `cut_exit_code` has what sacct printed.
The controller and slurmrestd give whole codes.
"""

from collections import Counter
from typing import TypeVar

from msgspec.structs import replace

from exporter.slurm.history.runs import Accounted, Step
from exporter.slurm.model import Job

Ended = TypeVar("Ended", Job, Step)

_CUT = 128


def restore(run: Accounted, highest: int | None) -> Accounted:
    """`highest` is DerivedExitCode, the highest code of the steps of srun, which is not cut."""
    if not (_may_be_cut(run.job) or any(map(_may_be_cut, run.steps))):
        return run
    printed = Counter(step.exit_code for step in run.steps if _is_of_srun(step))
    steps = tuple(
        _with_code(step, _step_code(step, highest or 0, printed[step.exit_code] == 1))
        if _may_be_cut(step)
        else step
        for step in run.steps
    )
    if not _may_be_cut(run.job):
        return replace(run, steps=steps)
    # A script passes on the code of its srun, and the job has the code of its script.
    passed_on = (highest, *(step.exit_code for step in steps if step.name == "batch"))
    code = next((each for each in passed_on if each and each % _CUT == run.job.exit_code), None)
    return with_job_code(replace(run, job=_with_code(run.job, None), steps=steps), code)


def with_job_code(run: Accounted, code: int | None) -> Accounted:
    """Gives the job's whole code to its record and to its script's step, where theirs is cut."""
    if code is None or run.job.cut_exit_code != code % _CUT:
        return run
    steps = tuple(
        _with_code(step, code)
        if (step.name, step.cut_exit_code) == ("batch", code % _CUT)
        else step
        for step in run.steps
    )
    return replace(run, job=_with_code(run.job, code), steps=steps)


def text(ended: Job | Step) -> str:
    """Such as `3` or `9 or 137`. Empty if no code is known."""
    if ended.cut_exit_code is not None:
        return f"{ended.cut_exit_code} or {ended.cut_exit_code + _CUT}"
    return "" if ended.exit_code is None else str(ended.exit_code)


def _may_be_cut(ended: Job | Step) -> bool:
    is_failed_zero = ended.exit_code == 0 and ended.state == "failed" and not ended.exit_signal
    return bool(ended.exit_code) or is_failed_zero


def _is_of_srun(step: Step) -> bool:
    return step.name[:1].isdecimal()


def _step_code(step: Step, highest: int, is_alone: bool) -> int | None:
    """`is_alone` says that sacct printed this code for no other step of srun."""
    if not step.exit_code:
        return _CUT  # a step that exits with 0 does not fail
    if not _is_of_srun(step):
        return None
    if step.exit_code <= highest < step.exit_code + _CUT:
        return step.exit_code
    return highest if is_alone and highest == step.exit_code + _CUT else None


def _with_code(ended: Ended, code: int | None) -> Ended:
    return replace(ended, exit_code=code, cut_exit_code=ended.exit_code if code is None else None)
