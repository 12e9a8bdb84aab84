"""Why a run ended badly, and what its exit code means.

A new cause is an entry in `ENDINGS`, and a function that finds it.
"""

import signal
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from exporter.core import words
from exporter.core.causes import Cause, Kind
from exporter.slurm import accounting
from exporter.slurm.accounting import Accounted, Step
from exporter.slurm.model import ENDED_STATES, Job
from exporter.slurm.story import Surroundings

# What "failed" means wherever jobs are counted. In the other bad endings, Slurm stopped the job.
FAILED_STATES = ("failed", "out_of_memory", "node_fail", "boot_fail")

# slurmstepd's error number for a failed setup of the output, of which a signal keeps seven bits.
_OUTPUT_FAILED = 4021 & 0x7F
# ILL, TRAP, ABRT, BUS, FPE, KILL, SEGV, XFSZ and SYS. People send the other signals themselves,
# with `scancel --signal` or `sbatch --signal`.
CRASH_SIGNALS = frozenset({4, 5, 6, 7, 8, 9, 11, 25, 31, _OUTPUT_FAILED})
# A shell exits with 128 plus the signal that killed its program. Programs use the higher codes
# themselves, and SIGPIPE only says that another command of a pipe had ended.
_SIGNAL_BY_EXIT_CODE = {128 + each: each for each in range(1, 16) if each != signal.SIGPIPE}


def fatal_signal(job: Job) -> int | None:
    """The signal that ended a failed job, whether Slurm saw it or the job's shell did."""
    if job.state != "failed":
        return None
    return job.exit_signal or _SIGNAL_BY_EXIT_CODE.get(job.exit_code or 0)


def failed_steps(run: Accounted) -> list[Step]:
    """Also those at their own time limit, but not those that were stopped with their job."""
    return [
        step
        for step in run.steps
        if step.state in (*FAILED_STATES, "timeout")
        or (step.state == "cancelled" and step.exit_signal and run.job.state == "failed")
    ]


class Ended(NamedTuple):
    """A finished run, and the parts that sentences about it share."""

    run: Accounted
    listed: Job  # the newest record of its job, which may have been requeued
    around: Surroundings

    @property
    def job(self) -> Job:
        return self.run.job

    def has_reason(self, reason: str) -> bool:
        return reason in (self.listed.reason, self.job.reason)

    @property
    def after(self) -> str:
        seconds = self.job.run_time
        return "" if seconds is None else f" after {words.duration(seconds)}"

    @property
    def of_limit(self) -> str:
        return f" of {words.duration(self.job.time_limit)}" if self.job.time_limit else ""

    @property
    def where(self) -> str:
        return f" on {self.job.node_list[:200]}" if self.job.node_list else ""

    @property
    def memory(self) -> str:
        peak, held = self.run.memory_peak_bytes, self.job.resources.memory_bytes
        if not held:
            return ""
        cache = "" if self.around.peak_shows_need else ", which may include the file cache"
        seen = f", and the most that Slurm saw in use was {words.size(peak)}{cache}" if peak else ""
        return f" It had {words.size(held)} of memory{seen}."

    @property
    def steps(self) -> str:
        own = [step for step in failed_steps(self.run) if step.name not in ("batch", "extern")]
        listed = [
            f"{step.name} (signal {step.exit_signal})"
            if step.exit_signal
            else f"{step.name} (exit code {accounting.text(step)})"
            for step in own
        ]
        return f" These steps failed: {words.some(listed)}." if listed else ""


@dataclass(frozen=True, kw_only=True)
class EndingKind(Kind):
    """One cause of a bad ending. `find` is asked about runs in one of `states`.

    It gives the evidence, or None if the run does not have this cause.
    """

    states: tuple[str, ...]
    find: Callable[[Ended], str | None]
    # The alert that tells the owner of a failed job. An `error` is told only for a whole array.
    alert: Literal["out_of_memory", "node_failure", "killed", "error"] | None = None
    rerun_is_enough: bool = False  # nothing needs to be done if Slurm has requeued the job


def _out_of_memory(ended: Ended) -> str | None:
    """Without cgroups, Slurm kills a step that it sees above the request, and records no cause."""
    job, steps = ended.job, ended.run.steps
    peak, held = ended.run.memory_peak_bytes, job.resources.memory_bytes
    signals = (fatal_signal(job), *(step.exit_signal for step in steps))
    was_killed = job.state == "failed" and signal.SIGKILL in signals
    was_above = ended.around.peak_shows_need and peak and held and peak > held
    if "out_of_memory" in (job.state, *(step.state for step in steps)) or (
        was_killed and was_above
    ):
        return f"It ran out of memory{ended.after}.{ended.memory}"
    return None


def _time_limit(ended: Ended) -> str:
    return f"Slurm stopped it at its time limit{ended.of_limit}."


def _node_failure(ended: Ended) -> str:
    node = f"The node {ended.job.failed_node}" if ended.job.failed_node else "A node"
    return f"{node} failed{ended.after} while it ran{ended.where}."


def _boot_failure(ended: Ended) -> str:
    return f"A node did not boot when it was to start{ended.where}."


def _preempted(ended: Ended) -> str:
    return f"It was preempted{ended.where}{ended.after}, to make room for another job."


def _deadline(_: Ended) -> str:
    return "It could no longer end before its deadline."


def _requeued(ended: Ended) -> str:
    return f"Its run{ended.where} was stopped{ended.after}. Slurm does not record why."


def _dependency_failed(ended: Ended) -> str | None:
    if not ended.has_reason("DependencyNeverSatisfied"):
        return None
    return "It was cancelled because its dependency could never be satisfied."


def _cancelled_by_admin(ended: Ended) -> str | None:
    if ended.run.cancelled_by in ("", ended.job.user):
        return None
    return f"{ended.run.cancelled_by}, who is not its owner, cancelled it{ended.after}."


def _output_not_writable(ended: Ended) -> str | None:
    if ended.job.exit_signal != _OUTPUT_FAILED:
        return None
    return f"Slurm could not open its input or output file{ended.where} (signal 53)."


def _launch_failed(ended: Ended) -> str | None:
    if ended.job.exit_signal or not ended.has_reason("JobLaunchFailure"):
        return None
    return f"Slurm could not start it{ended.where}."


def _killed_by_signal(ended: Ended) -> str | None:
    if not (number := fatal_signal(ended.job)):
        return None
    name = next((f" ({each.name})" for each in signal.Signals if each == number), "")
    text = f"It was killed by signal {number}{name}{ended.after}{ended.of_limit}."
    if not ended.job.exit_signal:
        text += f" A shell reports that with the exit code {ended.job.exit_code}.{ended.steps}"
    if number == signal.SIGKILL:
        text += " The sender is not recorded: it may be a person, a script, or a lack of memory."
        text += ended.memory
    return text


def _nonzero_exit(ended: Ended) -> str | None:
    if not (ended.job.exit_code or ended.job.cut_exit_code):
        return None
    return f"It exited with code {accounting.text(ended.job)}{ended.after}.{ended.steps}"


def _step_failed(ended: Ended) -> str | None:
    if not failed_steps(ended.run):
        return None
    return f"It exited with code 0, but not all of it went well.{ended.steps}"


def _unknown(ended: Ended) -> str:
    return f"It failed{ended.after}, and Slurm gives no exit code or signal."


# The first entry that finds evidence is the cause.
ENDINGS = (
    EndingKind(
        "out_of_memory",
        "A job ran out of memory.",
        "Ask for more memory with --mem, or make the program use less.",
        states=("out_of_memory", "failed", "completed"),
        find=_out_of_memory,
        alert="out_of_memory",
    ),
    EndingKind(
        "time_limit",
        "A job reached its time limit.",
        "Ask for more time with --time, or save checkpoints and go on in another job.",
        states=("timeout",),
        find=_time_limit,
    ),
    EndingKind(
        "node_failure",
        "A job ended because its node failed.",
        "Submit it again. If the node fails more jobs, tell an administrator.",
        states=("node_fail",),
        find=_node_failure,
        alert="node_failure",
        rerun_is_enough=True,
    ),
    EndingKind(
        "boot_failure",
        "A node did not boot for a job.",
        "Submit it again, and tell an administrator.",
        states=("boot_fail",),
        find=_boot_failure,
        alert="node_failure",
        rerun_is_enough=True,
    ),
    EndingKind(
        "preempted",
        "A job had to make room for another one.",
        "Submit it again with --requeue, or use a partition or QOS without preemption.",
        states=("preempted",),
        find=_preempted,
        rerun_is_enough=True,
    ),
    EndingKind(
        "deadline",
        "A job could no longer end before its deadline.",
        "Submit it again with a later --deadline or a shorter --time.",
        states=("deadline",),
        find=_deadline,
    ),
    EndingKind(
        "requeued",
        "A job was stopped and put back into the queue.",
        "Read the output of that run before the next one overwrites it.",
        states=("requeued",),
        find=_requeued,
    ),
    EndingKind(
        "dependency_failed",
        "Slurm cancelled a job because its dependency failed.",
        "Fix the job that it depended on, and submit both again.",
        states=("cancelled",),
        find=_dependency_failed,
    ),
    EndingKind(
        "cancelled_by_admin",
        "Somebody other than its owner cancelled a job.",
        "Ask that person or an administrator why, before you submit it again.",
        states=("cancelled",),
        find=_cancelled_by_admin,
    ),
    EndingKind(
        "output_not_writable",
        "Slurm could not open a job's output file, and reports signal 53.",
        "Check that the folders of --output and --error exist, and that you can write to them.",
        states=("failed",),
        find=_output_not_writable,
        alert="killed",
    ),
    EndingKind(
        "launch_failed",
        "Slurm could not start a job, and gives no signal.",
        "Ask an administrator to read the log of slurmd on that node.",
        states=("failed",),
        find=_launch_failed,
        alert="error",
    ),
    EndingKind(
        "killed_by_signal",
        "A job was killed by a signal.",
        "Read the end of the job's output.",
        states=("failed",),
        find=_killed_by_signal,
        alert="killed",
    ),
    EndingKind(
        "nonzero_exit",
        "A job exited with a code other than 0.",
        "Read the end of the job's output.",
        states=("failed",),
        find=_nonzero_exit,
        alert="error",
    ),
    EndingKind(
        "step_failed",
        "A job's script exited with 0, but one of its steps failed.",
        "Read the job's output. With `set -e`, a script stops at the first failure.",
        states=("completed",),
        find=_step_failed,
    ),
    EndingKind(
        "unknown",
        "A job failed with neither an exit code nor a signal.",
        "Read the job's output, or ask an administrator to read Slurm's logs.",
        states=("failed",),
        find=_unknown,
        alert="error",
    ),
)
BY_CODE = {each.code: each for each in ENDINGS}


def cause(job: Job, run: Accounted, around: Surroundings) -> Cause | None:
    """`run` is the last finished run of `job`. None if it went well, or its owner cancelled it."""
    ended, state = Ended(run, job, around), run.job.state
    for kind in ENDINGS:
        if state in kind.states and (evidence := kind.find(ended)):
            return kind.because(evidence) if job.state in ENDED_STATES else _rerun(kind, evidence)
    return None


def _rerun(kind: EndingKind, evidence: str) -> Cause:
    nothing = "Nothing needs to be done. The next run starts from the beginning."
    found = kind.because(
        f"The job was requeued after its last run. {evidence}",
        next_step=nothing if kind.rerun_is_enough else "",
    )
    return replace(found, severity="info")
