"""Why a run ended badly."""

import signal

from exporter.explain import words
from exporter.explain.cause import Cause
from exporter.slurm.history.runs import Accounted, Step
from exporter.slurm.model import ENDED_STATES, Job
from exporter.slurm.story import Surroundings

# slurmstepd's error number for a failed setup of the output, of which a signal keeps seven bits.
_OUTPUT_FAILED = 4021 & 0x7F
_BY_STATE = {
    "out_of_memory": "out_of_memory",
    "timeout": "time_limit",
    "node_fail": "node_failure",
    "preempted": "preempted",
    "boot_fail": "boot_failure",
    "deadline": "deadline",
    "requeued": "requeued",
}
NEXT_STEPS = {
    "out_of_memory": "Ask for more memory with --mem, or make the program use less.",
    "time_limit": "Ask for more time with --time, or save checkpoints and go on in another job.",
    "node_failure": "Submit it again. If the node fails more jobs, tell an administrator.",
    "preempted": "Submit it again with --requeue, or use a partition or QOS without preemption.",
    "boot_failure": "Submit it again, and tell an administrator.",
    "deadline": "Submit it again with a later --deadline or a shorter --time.",
    "requeued": "Read the output of that run before the next one overwrites it.",
    "cancelled_by_admin": "Ask that person or an administrator why, before you submit it again.",
    "dependency_failed": "Fix the job that it depended on, and submit both again.",
    "output_not_writable": (
        "Check that the folders of --output and --error exist, and that you can write to them."
    ),
    "launch_failed": "Ask an administrator to read the log of slurmd on that node.",
    "killed_by_signal": "Read the end of the job's output.",
    "nonzero_exit": "Read the end of the job's output.",
    "step_failed": "Read the job's output. With `set -e`, a script stops at the first failure.",
    "unknown": "Read the job's output, or ask an administrator to read Slurm's logs.",
}
_RERUN_CAUSES = ("node_failure", "preempted", "boot_failure")


def failed_steps(run: Accounted) -> list[Step]:
    """Not those that were only stopped because their job ended."""
    return [
        step
        for step in run.steps
        if step.state in ("failed", "out_of_memory", "timeout", "node_fail")
        or (step.state == "cancelled" and step.exit_signal and run.job.state == "failed")
    ]


def code(job: Job, run: Accounted, around: Surroundings) -> str | None:
    """`run` is the last finished run of `job`. None if it went well, or its owner cancelled it."""
    ended = run.job
    if ended.state in _BY_STATE:
        return _BY_STATE[ended.state]
    if ended.state == "cancelled":
        if "DependencyNeverSatisfied" in (job.reason, ended.reason):
            return "dependency_failed"
        return "cancelled_by_admin" if run.cancelled_by not in ("", ended.user) else None
    if _ran_out_of_memory(run, around.peak_shows_need):
        return "out_of_memory"
    if ended.state != "failed":
        return "step_failed" if failed_steps(run) else None
    if ended.exit_signal == _OUTPUT_FAILED:
        return "output_not_writable"
    if "JobLaunchFailure" in (job.reason, ended.reason) and not ended.exit_signal:
        return "launch_failed"
    if ended.exit_signal:
        return "killed_by_signal"
    return "nonzero_exit" if ended.exit_code else "unknown"


def cause(job: Job, run: Accounted, around: Surroundings) -> Cause | None:
    if not (found := code(job, run, around)):
        return None
    evidence, next_step = _evidence(found, run), NEXT_STEPS[found]
    if job.state in ENDED_STATES:
        return Cause(found, evidence, next_step)
    if found in _RERUN_CAUSES:
        next_step = "Nothing needs to be done. The next run starts from the beginning."
    return Cause(found, f"The job was requeued after its last run. {evidence}", next_step, "info")


def _ran_out_of_memory(run: Accounted, peak_shows_need: bool) -> bool:
    """Without cgroups, Slurm kills a step that it sees above the request, and records no cause."""
    if any(step.state == "out_of_memory" for step in run.steps):
        return True
    peak, held = run.memory_peak_bytes, run.job.resources.memory_bytes
    signals = (run.job.exit_signal, *(step.exit_signal for step in run.steps))
    was_killed = run.job.state == "failed" and signal.SIGKILL in signals
    return bool(was_killed and peak_shows_need and peak and held and peak > held)


def _evidence(found: str, run: Accounted) -> str:
    job = run.job
    after = f" after {words.duration(job.run_time)}" if job.run_time is not None else ""
    limit = f" of {words.duration(job.time_limit)}" if job.time_limit else ""
    where = f" on {job.node_list[:200]}" if job.node_list else ""
    sentences = {
        "out_of_memory": f"It ran out of memory{after}.{_memory(run)}",
        "time_limit": f"Slurm stopped it at its time limit{limit}.",
        "node_failure": f"A node failed{after} while it ran{where}.",
        "preempted": f"It was preempted{where}{after}, to make room for another job.",
        "boot_failure": f"A node did not boot when it was to start{where}.",
        "deadline": "It could no longer end before its deadline.",
        "requeued": f"Its run{where} was stopped{after}. Slurm does not record why.",
        "cancelled_by_admin": f"{run.cancelled_by}, who is not its owner, cancelled it{after}.",
        "dependency_failed": "It was cancelled because its dependency could never be satisfied.",
        "output_not_writable": f"Slurm could not open its input or output file{where} (signal 53).",
        "launch_failed": f"Slurm could not start it{where}.",
        "killed_by_signal": f"It was killed by signal {_signal(job.exit_signal)}{after}{limit}.",
        "nonzero_exit": f"It exited with code {job.exit_code}{after}.{_steps(run)}",
        "step_failed": f"It exited with code 0, but not all of it went well.{_steps(run)}",
        "unknown": f"It failed{after}, and Slurm gives no exit code or signal.",
    }
    if found == "killed_by_signal" and job.exit_signal == signal.SIGKILL:
        doubt = " The sender is not recorded: it may be a person, a script, or a lack of memory."
        return sentences[found] + doubt + _memory(run)
    return sentences[found]


def _memory(run: Accounted) -> str:
    peak, held = run.memory_peak_bytes, run.job.resources.memory_bytes
    if not held:
        return ""
    seen = f", and the most that Slurm saw in use was {words.size(peak)}" if peak else ""
    return f" It had {words.size(held)} of memory{seen}."


def _steps(run: Accounted) -> str:
    own = [step for step in failed_steps(run) if step.name not in ("batch", "extern")]
    listed = [
        f"{step.name} (signal {step.exit_signal})"
        if step.exit_signal
        else f"{step.name} (exit code {step.exit_code})"
        for step in own
    ]
    return f" These steps failed: {words.some(listed)}." if listed else ""


def _signal(number: int | None) -> str:
    names = {each.value: f" ({each.name})" for each in signal.Signals}
    return f"{number}{names.get(number or 0, '')}"
