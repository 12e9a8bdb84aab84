"""Why a run ended badly, and what its exit code means.

A new cause is an entry in `ENDINGS`, and a function that finds it.
"""

import signal
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from exporter.core import exits, words
from exporter.core.causes import Cause, Kind
from exporter.slurm import accounting, request
from exporter.slurm.accounting import Accounted, AccountedStep
from exporter.slurm.causes import ceilings
from exporter.slurm.cluster import Limit
from exporter.slurm.model import ENDED_STATES, RUNNING_STATES, Details, Job
from exporter.slurm.parse.ranges import expand_hosts
from exporter.slurm.story import Surroundings

# What "failed" means wherever jobs are counted. In the other bad endings, Slurm stopped the job.
FAILED_STATES = ("failed", "out_of_memory", "node_fail", "boot_fail")

# slurmstepd's error number for a failed setup of the output, of which a signal keeps seven bits.
_OUTPUT_FAILED = 4021 & 0x7F
# ILL, TRAP, ABRT, BUS, FPE, KILL, SEGV, XFSZ and SYS. People send the other signals themselves,
# with `scancel --signal` or `sbatch --signal`.
CRASH_SIGNALS = frozenset({4, 5, 6, 7, 8, 9, 11, 25, 31, _OUTPUT_FAILED})
_USUAL_CRASHES = (signal.SIGABRT, signal.SIGKILL, signal.SIGSEGV)
_WARNING_SIGNALS = (signal.SIGUSR1, signal.SIGUSR2)
# Slurm may send the signal of --signal up to a minute early.
_MINUTE = 60
_LONGEST_USUAL_WARNING = 1800
_STILL_DRAINED_SECONDS = 300
_BUDGETS = ("GrpTRESMins", "GrpWall")


def fatal_signal(job: Job) -> int | None:
    """The signal that ended a failed job, whether Slurm saw it or the job's shell did."""
    if job.state != "failed" or is_rejected(job):
        return None
    return job.exit_signal or exits.signal_of(job.exit_code)


def is_rejected(job: Job) -> bool:
    """Slurm records such a job as failed, with the signal 1 or, in accounting, the exit code 1."""
    has_run = job.node_list or job.run_time
    is_marked = 1 in (job.exit_signal, job.exit_code, job.cut_exit_code)
    return job.state == "failed" and is_marked and not has_run


def failed_steps(run: Accounted) -> list[AccountedStep]:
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
    def request(self) -> Details:
        return request.merged(self.listed.details, self.run.request)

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
            else f"{step.name} (exit code {accounting.exit_code_text(step)})"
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
    is_in_output: bool = False  # Slurm saw only that it failed, and its output may tell why


def _out_of_memory(ended: Ended) -> str | None:
    """Without cgroups, Slurm kills a step that it sees above the request, and records no cause."""
    job, steps = ended.job, ended.run.steps
    peak, held = ended.run.memory_peak_bytes, job.resources.memory_bytes
    signals = (fatal_signal(job), *(step.exit_signal for step in steps))
    was_killed = signal.SIGKILL in signals
    was_above = ended.around.peak_shows_need and peak and held and peak > held
    if "out_of_memory" in (job.state, *(step.state for step in steps)) or (
        was_killed and was_above
    ):
        return f"It ran out of memory{ended.after}.{ended.memory}"
    return None


def _stopped_early(ended: Ended, why: str) -> str | None:
    if not ended.job.was_stopped_early:
        return None
    limit = "did not reach its time limit" if ended.job.time_limit else "had no time limit"
    return f"Slurm stopped it{ended.after}{ended.of_limit}{why}. It {limit}."


def _inactive(ended: Ended) -> str | None:
    if not ended.has_reason("InactiveLimit"):
        return None
    return _stopped_early(ended, ", because its srun or salloc no longer answered")


def _reservation_ended(ended: Ended) -> str | None:
    name, end = ended.request.used_reservation, ended.job.end_time or 0
    goes_on = any(
        each.name == name and (each.start_time or 0) < end < (each.end_time or 0)
        for each in ended.around.reservations or ()
    )
    if name is None or goes_on or (not name and _spent_budget(ended)):
        return None
    return _stopped_early(ended, f", because its reservation {name}".rstrip() + " ended")


def _budget_spent(ended: Ended) -> str | None:
    if limit := _spent_budget(ended):
        holders = (("QOS", limit.qos), ("user", limit.user), ("account", limit.account))
        whose = ", ".join(f"{kind} {name}" for kind, name in holders if name)
        unit = 60 << 20 * (limit.resource == "mem")
        budget = f"{limit.name} of {whose} ({limit.maximum / unit:,.0f} {limit.resource} minutes)"
        return _stopped_early(ended, f", because the budget {budget} was spent")
    # Only accounting tells that it had no reservation. Only a batch job cannot be inactive.
    has_script = ended.request.is_batch or any(step.name == "batch" for step in ended.run.steps)
    is_left = ended.run.request and has_script
    names = {each.name for each in ceilings.limits_of(ended.job, ended.around)}
    if is_left and (not ended.around.limits or names & {*_BUDGETS, "MaxTRESMinsPerJob"}):
        kinds = "GrpTRESMins, GrpWall or MaxTRESMinsPerJob"
        return _stopped_early(ended, f", because a budget of its account or QOS ({kinds}) ran out")
    return None


def _spent_budget(ended: Ended) -> Limit | None:
    """As it is now. A budget that has decayed or was reset since then is not found."""
    limits = ceilings.limits_of(ended.job, ended.around)
    return next((each for each in limits if each.name in _BUDGETS and _is_spent(each)), None)


def _is_spent(limit: Limit) -> bool:
    return limit.used >= limit.maximum


def _stopped_for_unknown_cause(ended: Ended) -> str | None:
    found = _stopped_early(ended, "")
    causes = "its reservation ends, a budget is spent, or its srun no longer answers"
    return found and f"{found} Slurm also stops a job when {causes}."


def _time_limit(ended: Ended) -> str | None:
    job = ended.job
    if job.state == "timeout":
        return f"Slurm stopped it at its time limit{ended.of_limit}."
    number, left = fatal_signal(job), job.seconds_left
    if not (number and job.time_limit) or number in CRASH_SIGNALS:
        return None
    if (lead := ended.request.warning_seconds) is None:  # it may be in the script
        is_late = number in _WARNING_SIGNALS or left < job.time_limit / 2
        is_warned = is_late and left <= min(job.time_limit / 10, _LONGEST_USUAL_WARNING) + 120
        how = "That is probably the warning that --signal asks for"
    else:
        is_warned, how = left <= lead + _MINUTE, "It asked for that warning with --signal"
    when = f"{words.duration(left)} before its time limit{ended.of_limit}"
    return f"It ended by {exits.signal_name(number)}, {when}. {how}." if is_warned else None


def _step_time_limit(ended: Ended) -> str | None:
    """Only where nothing else went wrong: a script may expect that, and fail later."""
    step = next((each for each in ended.run.steps if each.state == "timeout"), None)
    is_passed_on = fatal_signal(ended.job) in (signal.SIGTERM, signal.SIGKILL)
    if not (step and (is_passed_on or ended.job.state == "completed")):
        return None
    after = "" if step.run_time is None else f" after {words.duration(step.run_time)}"
    return (
        f"Its step {step.name} reached the time limit of its srun{after}. "
        f"The job did not reach its own limit{ended.of_limit}."
    )


def _rejected(ended: Ended) -> str | None:
    job = ended.job
    if not is_rejected(job):
        return None
    too_large = ceilings.too_large(job, ended.request.requested or job.resources, ended.around)
    return f"Slurm refused it, and it never ran. {too_large}".strip()


def _node_failure(ended: Ended) -> str:
    job = ended.job
    if job.failed_node and job.failed_node == job.node_list:
        return f"The node {job.failed_node} failed{ended.after}."
    node = f"The node {job.failed_node}" if job.failed_node else "A node"
    return f"{node} failed{ended.after} while the job ran{ended.where}."


def _boot_failure(ended: Ended) -> str:
    return f"A node did not boot when it was to start{ended.where}."


def _preempted(ended: Ended) -> str:
    text = f"It was preempted{ended.where}{ended.after}, to make room for another job."
    if ended.listed.state == "preempted" and ended.request.can_requeue:
        text += " This partition or QOS cancels such jobs, so --requeue does not help."
    return text


def _deadline(_: Ended) -> str:
    return "It could no longer end before its deadline."


def _requeued(ended: Ended) -> str:
    return f"Its run{ended.where} was stopped{ended.after}. Slurm does not record why."


def _dependency_failed(ended: Ended) -> str | None:
    """Accounting loses the reason. A restart of slurmctld 26.05 also makes it lose a canceller."""
    job, found = ended.job, "It was cancelled because its dependency could never be satisfied."
    if ended.has_reason("DependencyNeverSatisfied"):
        return found
    names_nobody = ended.listed is job and ended.run.request and not ended.run.cancelled_by
    if names_nobody and not (job.eligible_time or job.start_time):
        return f"{found} That is likely, as it was never free to start and no person is named."
    return None


def _prolog_failed(ended: Ended) -> str | None:
    """Accounting names root as who cancelled it. Its script never ran, and so has no exit code."""
    job = ended.job
    by_person = ended.run.cancelled_by == job.user or ended.run.cancelled_by not in ("", "root")
    if by_person or not (job.start_time and job.node_list):
        return None
    drained = [
        node.name
        for node in ended.around.nodes
        if node.reason.startswith("Prolog error")
        and job.start_time <= (node.reason_time or 0) <= (job.end_time or 0) + _MINUTE
        and node.name in expand_hosts(job.node_list)
    ]
    lead = "Slurm cancelled it before its script began"
    if drained:
        reason = 'Slurm drained the node with the reason "Prolog error".'
        return f"{lead}, because the site's Prolog failed on {words.some(drained)}. {reason}"
    if ended.around.nodes and ended.around.time - (job.end_time or 0) < _STILL_DRAINED_SECONDS:
        return None  # root cancelled it while its Prolog ran
    scripts = [step for step in ended.run.steps if step.name == "batch"]
    if scripts and scripts[0].exit_code is None and scripts[0].exit_signal is None:
        return f"{lead}{ended.where}. That usually means that the site's Prolog failed."
    return None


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
    text = f"It was killed by {exits.signal_name(number)}{ended.after}{ended.of_limit}."
    text = f"{text} {exits.meaning(signal_number=number)}".strip()
    if not ended.job.exit_signal:
        text += f" A shell reports that with the exit code {ended.job.exit_code}.{ended.steps}"
    if number == signal.SIGKILL:
        text += " The sender is not recorded: it may be a person, a script, or a lack of memory."
        text += ended.memory
    return text


def _nonzero_exit(ended: Ended) -> str | None:
    if not (ended.job.exit_code or ended.job.cut_exit_code):
        return None
    # Where sacct leaves the choice between 127 and 255, the lower one is the usual one.
    usual = exits.meaning(ended.job.exit_code or ended.job.cut_exit_code)
    text = f"It exited with code {accounting.exit_code_text(ended.job)}{ended.after}. {usual}"
    if (number := ended.job.cut_exit_code) in _USUAL_CRASHES:
        text += f"The code {exits.code_of(number)} would mean {exits.signal_name(number)}. "
        text += exits.meaning(signal_number=number) or "A lack of memory is one cause of that."
    return text.strip() + ended.steps


def _step_failed(ended: Ended) -> str | None:
    if not failed_steps(ended.run):
        return None
    return f"It exited with code 0, but not all of it went well.{ended.steps}"


def _unknown(ended: Ended) -> str:
    return f"It failed{ended.after}, and Slurm gives no exit code or signal."


# The first entry that finds evidence is the cause.
ENDINGS = (
    EndingKind(
        "rejected",
        "Slurm refused a job, and it never ran.",
        "Submit it again with a request that a node of the partition can meet. With --test-only, "
        "sbatch says whether it accepts a request.",
        states=("failed",),
        find=_rejected,
    ),
    EndingKind(
        "out_of_memory",
        "A job ran out of memory.",
        "Ask for more memory, or make the program use less.",
        states=("out_of_memory", "failed", "completed"),
        find=_out_of_memory,
        alert="out_of_memory",
    ),
    EndingKind(
        "inactive",
        "Slurm stopped an interactive job whose srun or salloc no longer answered.",
        "Keep the connection open, as with tmux, or submit the work with sbatch.",
        states=("timeout",),
        find=_inactive,
    ),
    EndingKind(
        "reservation_ended",
        "Slurm stopped a job because its reservation ended.",
        "More time does not help. Submit it without --reservation, or ask for a longer one.",
        states=("timeout",),
        find=_reservation_ended,
    ),
    EndingKind(
        "budget_spent",
        "Slurm stopped a job because a budget of its account or QOS was spent.",
        "More time does not help. Use another account or QOS, or ask an administrator to raise "
        "the budget.",
        states=("timeout",),
        find=_budget_spent,
    ),
    EndingKind(
        "stopped_early",
        "Slurm stopped a job before its time limit, and the record does not tell why.",
        "More time does not help. Slurm wrote the reason at the end of the job's output.",
        states=("timeout",),
        find=_stopped_for_unknown_cause,
        is_in_output=True,
    ),
    EndingKind(
        "step_time_limit",
        "A step reached the time limit of its srun.",
        "Raise or remove the --time of that srun. More time for the job does not help.",
        states=("failed", "completed"),
        find=_step_time_limit,
        alert="error",
    ),
    EndingKind(
        "time_limit",
        "A job reached its time limit, or ended at the warning that --signal sends before it.",
        "Ask for more time with --time, or save checkpoints and go on in another job.",
        states=("timeout", "failed"),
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
        "Submit it again, in a partition or QOS without preemption.",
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
        "prolog_failed",
        "Slurm cancelled a job because the site's Prolog failed on its node.",
        "Submit it again. If that happens on other nodes too, tell an administrator.",
        states=("cancelled",),
        find=_prolog_failed,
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
        is_in_output=True,
    ),
    EndingKind(
        "nonzero_exit",
        "A job exited with a code other than 0.",
        "Read the end of the job's output.",
        states=("failed",),
        find=_nonzero_exit,
        alert="error",
        is_in_output=True,
    ),
    EndingKind(
        "step_failed",
        "A job's script exited with 0, but one of its steps failed.",
        "Read the job's output. With `set -e`, a script stops at the first failure.",
        states=("completed",),
        find=_step_failed,
        is_in_output=True,
    ),
    EndingKind(
        "unknown",
        "A job failed with neither an exit code nor a signal.",
        "Read the job's output, or ask an administrator to read Slurm's logs.",
        states=("failed",),
        find=_unknown,
        alert="error",
        is_in_output=True,
    ),
)
BY_CODE = {each.code: each for each in ENDINGS}
_TOLD_BY_CLUSTER = (
    "rejected",
    "out_of_memory",
    "time_limit",
    "prolog_failed",
    "cancelled_by_admin",
)


def cause(job: Job, run: Accounted, around: Surroundings) -> Cause | None:
    """`run` is the last finished run of `job`. None if it went well, or its owner cancelled it."""
    ended, state = Ended(run, job, around), run.job.state
    for kind in ENDINGS:
        if state in kind.states and (evidence := kind.find(ended)):
            if job.state not in ENDED_STATES:
                return _rerun(kind, evidence, job)
            return kind.because(evidence, next_step=_elsewhere(ended) if kind.is_in_output else "")
    return None


def _elsewhere(ended: Ended) -> str:
    """Where to read, if the job has no file of its own."""
    if ended.job.state == "timeout":
        return ""
    if ended.job.is_later_component:
        return f"Read the output of job {ended.job.het_job_id}+0, which started it."
    if ended.request.is_batch is False:
        return "Its output went to the terminal of its srun or salloc. Look for the error there."
    return ""


def needs_cluster(run: Accounted, around: Surroundings) -> bool:
    """Whether nodes, partitions, limits and reservations can add to the cause or to its advice."""
    found = cause(run.job, run, around)
    return run.job.state == "timeout" or (found is not None and found.code in _TOLD_BY_CLUSTER)


def _rerun(kind: EndingKind, evidence: str, job: Job) -> Cause:
    again = "This run started" if job.state in RUNNING_STATES else "The next run starts"
    nothing = f"Nothing needs to be done. {again} from the beginning."
    found = kind.because(
        f"The job was requeued after its last run. {evidence}",
        next_step=nothing if kind.rerun_is_enough else "",
    )
    return replace(found, severity="info")
