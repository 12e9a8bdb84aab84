"""slurmctld itself: whether it answers, and its statistics, which are read and never reset."""

from exporter.core.inputs import derived, optional
from exporter.core.metrics import OMITTED, Samples, Table
from exporter.core.target import PUBLIC, Collector
from exporter.slurm import caps, inputs, privacy
from exporter.slurm.cluster import Statistics
from exporter.slurm.config import SlurmConfig
from exporter.slurm.inputs import SETTINGS, STATISTICS
from exporter.slurm.parse.controller import Pings
from exporter.slurm.settings import SlurmSettings
from exporter.slurm.sources import PINGS

_controller = Table("scheduler")
INFO = _controller.gauge(
    "slurm_controller_info",
    "Always 1. The labels give the cluster's name and the Slurm version of its controller "
    "(ClusterName, SLURM_VERSION).",
    "cluster_name version",
)
UP = _controller.gauge(
    "slurm_controller_up",
    "1 if this controller answers a ping. There is one series for each SlurmctldHost, with the "
    "role primary or backup (scontrol ping).",
    "controller role",
)


def build_controller(config: SlurmConfig | None, answers: Pings | None) -> Samples:
    samples = Samples()
    if config:
        samples[INFO][config.cluster_name, config.version] = 1
    for place, (host, is_up) in enumerate((answers or {}).items()):
        samples[UP][host, "backup" if place else "primary"] = is_up
    return samples


_CONTROLLERS = derived(
    build_controller,
    optional(inputs.CONFIG),
    optional(PINGS),
    also=[inputs.IS_LIVE, inputs.WHOLE_CLUSTER],
)
CONTROLLER_COLLECTOR = Collector("scheduler", _CONTROLLERS, privacy=PUBLIC)


_DAILY = "Slurm resets it at 00:00 UTC and when slurmctld restarts"

NUMBERS = {
    "req_time_start": _controller.gauge(
        "slurm_controller_statistics_reset_time_seconds",
        "When Slurm last reset the daily counters, means and maxima of sdiag (Data since).",
    ),
    "server_thread_count": _controller.gauge(
        "slurm_controller_threads",
        "Threads of slurmctld that are serving requests (Server thread count).",
    ),
    "agent_queue_size": _controller.gauge(
        "slurm_controller_agent_queue_messages",
        "Messages that slurmctld has not yet sent to nodes and clients (Agent queue size).",
    ),
    "agent_count": _controller.gauge(
        "slurm_controller_agents",
        "Agents of slurmctld that are sending messages to nodes and clients (Agent count).",
    ),
    "agent_thread_count": _controller.gauge(
        "slurm_controller_agent_threads",
        "Threads that slurmctld uses to send messages to nodes and clients (Agent thread count).",
    ),
    "dbd_agent_queue_size": _controller.gauge(
        "slurm_controller_accounting_queue_messages",
        "Messages that slurmctld has not yet sent to slurmdbd. The number grows while slurmdbd is "
        "down (DBD Agent queue size).",
    ),
    "jobs_submitted": _controller.counter(
        "slurm_controller_jobs_submitted_total",
        f"Jobs that were submitted. {_DAILY} (Jobs submitted).",
    ),
    "jobs_started": _controller.counter(
        "slurm_controller_jobs_started_total", f"Jobs that were started. {_DAILY} (Jobs started)."
    ),
    "jobs_completed": _controller.counter(
        "slurm_controller_jobs_completed_total",
        f"Jobs that ran to their end, with any exit code. {_DAILY} (Jobs completed).",
    ),
    "jobs_canceled": _controller.counter(
        "slurm_controller_jobs_cancelled_total",
        f"Jobs that were cancelled. {_DAILY} (Jobs canceled).",
    ),
    "jobs_failed": _controller.counter(
        "slurm_controller_jobs_failed_total",
        "Jobs that failed because of Slurm or a node. A job with a non-zero exit code does not "
        f"count. {_DAILY} (Jobs failed).",
    ),
    "jobs_pending": _controller.gauge(
        "slurm_controller_pending_jobs",
        "Pending jobs and array tasks, as slurmctld counts them every 30 seconds (Jobs pending).",
    ),
    "jobs_running": _controller.gauge(
        "slurm_controller_running_jobs",
        "Running jobs, as slurmctld counts them every 30 seconds (Jobs running).",
    ),
    "bf_backfilled_jobs": _controller.counter(
        "slurm_controller_backfilled_jobs_total",
        "Jobs that backfill started (Total backfilled jobs since last slurm start).",
    ),
    "bf_backfilled_het_jobs": _controller.counter(
        "slurm_controller_backfilled_components_total",
        "Components of heterogeneous jobs that backfill started (Total backfilled heterogeneous "
        "job components).",
    ),
    "bf_active": _controller.gauge(
        "slurm_controller_backfill_active",
        "1 while a backfill cycle is running (Backfilling stats).",
    ),
    "bf_when_last_cycle": _controller.gauge(
        "slurm_controller_backfill_last_cycle_time_seconds",
        "When backfill last ran. It does not run while no job is eligible (Last cycle when).",
    ),
    "bf_last_depth": _controller.gauge(
        "slurm_controller_backfill_last_depth_jobs",
        "Jobs that the last backfill cycle looked at (Last depth cycle).",
    ),
    "bf_last_depth_try": _controller.gauge(
        "slurm_controller_backfill_last_tried_jobs",
        "Jobs that the last backfill cycle tried to schedule (Last depth cycle, try sched).",
    ),
    "bf_table_size": _controller.gauge(
        "slurm_controller_backfill_last_time_slots",
        "Time slots in the plan of the last backfill cycle (Last table size).",
    ),
}

_cycle = Table("scheduler", "scheduler")
CYCLES = _cycle.counter(
    "slurm_controller_cycles_total",
    f"Cycles that the main or the backfill scheduler has run. {_DAILY} (Total cycles).",
)
LAST_CYCLE = _cycle.gauge(
    "slurm_controller_last_cycle_seconds", "How long the last scheduling cycle took (Last cycle)."
)
LONGEST_CYCLE = _cycle.gauge(
    "slurm_controller_longest_cycle_seconds",
    "The longest scheduling cycle since Slurm last reset its statistics (Max cycle).",
)
MEAN_CYCLE = _cycle.gauge(
    "slurm_controller_mean_cycle_seconds",
    "The mean duration of a scheduling cycle since Slurm last reset its statistics (Mean cycle).",
)
MEAN_DEPTH = _cycle.gauge(
    "slurm_controller_mean_depth_jobs",
    "The mean number of jobs that a scheduling cycle looked at since Slurm last reset its "
    "statistics (Mean depth cycle, Depth Mean).",
)
QUEUE_LENGTH = _cycle.gauge(
    "slurm_controller_last_queue_jobs",
    "Jobs in the queue of the last scheduling cycle. A job counts once for each of its partitions "
    "(Last queue length).",
)
EXITS = _cycle.counter(
    "slurm_controller_cycle_exits_total",
    f"Scheduling cycles, by the reason why they ended. It needs Slurm 23.11 or newer. {_DAILY} "
    "(Main scheduler exit, Backfill exit).",
    "reason",
)

REQUESTS = _controller.counter(
    "slurm_controller_requests_total",
    "Requests that slurmctld served, by type of request (RPC count).",
    "type",
)
REQUEST_SECONDS = _controller.counter(
    "slurm_controller_request_seconds_total",
    "Time that slurmctld spent on requests, by type of request (RPC total_time).",
    "type",
)
USER_REQUESTS = _controller.counter(
    "slurm_controller_user_requests_total",
    "Requests that this user sent to slurmctld. Slurm tracks only the first 200 users, and "
    "--slurm.max-users also applies. It is absent while users' names are withheld, and "
    "slurm_controller_requests_total then still has the total (RPC count).",
    "user",
    has_total=False,
)
USER_REQUEST_SECONDS = _controller.counter(
    "slurm_controller_user_request_seconds_total",
    "Time that slurmctld spent on this user's requests (RPC total_time).",
    "user",
    has_total=False,
)
OUTGOING = _controller.gauge(
    "slurm_controller_outgoing_requests",
    "Requests that slurmctld has yet to send (Pending RPC statistics).",
    "type",
)


def build(statistics: Statistics, settings: SlurmSettings) -> Samples:
    samples = Samples()
    for name, metric in NUMBERS.items():
        samples.set(metric, (), statistics.numbers.get(name))
    for name, cycles in (("main", statistics.main), ("backfill", statistics.backfill)):
        own = (name,)
        samples.set(CYCLES, own, cycles.count)
        samples.set(QUEUE_LENGTH, own, cycles.queue_length)
        for reason, count in cycles.exits.items():
            samples.set(EXITS, (name, reason), count)
        if cycles.count:
            samples.set(LAST_CYCLE, own, _seconds(cycles.last_microseconds))
            samples.set(LONGEST_CYCLE, own, _seconds(cycles.longest_microseconds))
            samples.set(MEAN_CYCLE, own, _seconds(cycles.mean_microseconds))
            samples.set(MEAN_DEPTH, own, cycles.mean_depth)
    for each in statistics.by_type:
        samples.add(REQUESTS, (each.name,), each.count)
        samples.add(REQUEST_SECONDS, (each.name,), _seconds(each.microseconds))
    for name, count in statistics.outgoing.items():
        samples.set(OUTGOING, (name,), count)
    senders = statistics.by_user
    chosen, omitted = caps.choose_users(
        ((each.name, each.count) for each in senders), settings.max_users
    )
    for each in senders:
        if each.name in chosen:
            samples.add(USER_REQUESTS, (each.name,), each.count)
            samples.add(USER_REQUEST_SECONDS, (each.name,), _seconds(each.microseconds))
    samples.set(OMITTED, ("scheduler",), omitted)
    return samples


def _seconds(microseconds: int | None) -> float | None:
    return None if microseconds is None else microseconds / 1e6


COLLECTOR = Collector(
    "scheduler",
    derived(build, STATISTICS, SETTINGS),
    privacy=privacy.USERS,
)
