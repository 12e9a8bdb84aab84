"""slurmctld's own statistics, which are read and never reset."""

from exporter.core.collector import Collector
from exporter.core.metrics import OMITTED, Samples, Table
from exporter.slurm import privacy
from exporter.slurm.cluster_model import Statistics
from exporter.slurm.collectors import users
from exporter.slurm.inputs import MAX_USERS, STATISTICS

_DAILY = "Back to 0 at 00:00 UTC and at a restart"

_controller = Table("scheduler")
NUMBERS = {
    "req_time_start": _controller.gauge(
        "slurm_controller_statistics_reset_time_seconds",
        "When the daily counters, means and maxima last began again (Data since).",
    ),
    "server_thread_count": _controller.gauge(
        "slurm_controller_threads", "Threads that are serving requests (Server thread count)."
    ),
    "agent_queue_size": _controller.gauge(
        "slurm_controller_agent_queue_messages",
        "Messages to nodes and clients that wait to be sent (Agent queue size).",
    ),
    "agent_count": _controller.gauge(
        "slurm_controller_agents", "Agents that are sending messages (Agent count)."
    ),
    "agent_thread_count": _controller.gauge(
        "slurm_controller_agent_threads", "Threads of those agents (Agent thread count)."
    ),
    "dbd_agent_queue_size": _controller.gauge(
        "slurm_controller_accounting_queue_messages",
        "Messages that wait for slurmdbd; it grows while that is down (DBD Agent queue size).",
    ),
    "jobs_submitted": _controller.counter(
        "slurm_controller_jobs_submitted_total", f"Jobs submitted. {_DAILY} (Jobs submitted)."
    ),
    "jobs_started": _controller.counter(
        "slurm_controller_jobs_started_total", f"Jobs started. {_DAILY} (Jobs started)."
    ),
    "jobs_completed": _controller.counter(
        "slurm_controller_jobs_completed_total",
        f"Jobs that ran to their end, with any exit code. {_DAILY} (Jobs completed).",
    ),
    "jobs_canceled": _controller.counter(
        "slurm_controller_jobs_cancelled_total", f"Jobs cancelled. {_DAILY} (Jobs canceled)."
    ),
    "jobs_failed": _controller.counter(
        "slurm_controller_jobs_failed_total",
        f"Jobs lost to a fault in Slurm or a node, not to an exit code. {_DAILY} (Jobs failed).",
    ),
    "jobs_pending": _controller.gauge(
        "slurm_controller_pending_jobs",
        "Pending jobs and array tasks, counted every 30 s (Jobs pending).",
    ),
    "jobs_running": _controller.gauge(
        "slurm_controller_running_jobs", "Running jobs, counted every 30 s (Jobs running)."
    ),
    "bf_backfilled_jobs": _controller.counter(
        "slurm_controller_backfilled_jobs_total",
        "Jobs that backfill started (Total backfilled jobs since last slurm start).",
    ),
    "bf_backfilled_het_jobs": _controller.counter(
        "slurm_controller_backfilled_components_total",
        "Parts of heterogeneous jobs that backfill started (Total backfilled heterogeneous job "
        "components).",
    ),
    "bf_active": _controller.gauge(
        "slurm_controller_backfill_active", "1 in the middle of a cycle (Backfilling stats)."
    ),
    "bf_when_last_cycle": _controller.gauge(
        "slurm_controller_backfill_last_cycle_time_seconds",
        "When backfill last ran. It does not run while no job is eligible (Last cycle when).",
    ),
    "bf_last_depth": _controller.gauge(
        "slurm_controller_backfill_last_depth_jobs",
        "Jobs that the last cycle looked at (Last depth cycle).",
    ),
    "bf_last_depth_try": _controller.gauge(
        "slurm_controller_backfill_last_tried_jobs",
        "Jobs that the last cycle tried to place (Last depth cycle, try sched).",
    ),
    "bf_table_size": _controller.gauge(
        "slurm_controller_backfill_last_time_slots",
        "Time slots in the last cycle's plan (Last table size).",
    ),
}

_cycle = Table("scheduler", "scheduler")
CYCLES = _cycle.counter(
    "slurm_controller_cycles_total",
    f"Cycles of the scheduler main or backfill. {_DAILY} (Total cycles).",
)
LAST_CYCLE = _cycle.gauge(
    "slurm_controller_last_cycle_seconds", "How long the last cycle took (Last cycle)."
)
LONGEST_CYCLE = _cycle.gauge(
    "slurm_controller_longest_cycle_seconds", "The longest cycle since the reset (Max cycle)."
)
MEAN_CYCLE = _cycle.gauge(
    "slurm_controller_mean_cycle_seconds", "The mean cycle since the reset (Mean cycle)."
)
MEAN_DEPTH = _cycle.gauge(
    "slurm_controller_mean_depth_jobs",
    "Jobs that a cycle looked at, on average since the reset (Mean depth cycle, Depth Mean).",
)
QUEUE_LENGTH = _cycle.gauge(
    "slurm_controller_last_queue_jobs",
    "Jobs in the last cycle's queue, once for each of their partitions (Last queue length).",
)
EXITS = _cycle.counter(
    "slurm_controller_cycle_exits_total",
    f"Cycles by what ended them, from Slurm 23.11. {_DAILY} (Main scheduler exit, Backfill exit).",
    "reason",
)

REQUESTS = _controller.counter(
    "slurm_controller_requests_total", "Requests that slurmctld served (RPC count).", "type"
)
REQUEST_SECONDS = _controller.counter(
    "slurm_controller_request_seconds_total", "Time spent on them (RPC total_time).", "type"
)
USER_REQUESTS = _controller.counter(
    "slurm_controller_user_requests_total",
    "Requests by sender. Slurm keeps its first 200; capped by --slurm.max-users (RPC count).",
    "user",
)
USER_REQUEST_SECONDS = _controller.counter(
    "slurm_controller_user_request_seconds_total", "Time spent on them (RPC total_time).", "user"
)
OUTGOING = _controller.gauge(
    "slurm_controller_outgoing_requests",
    "Requests that slurmctld has yet to send (Pending RPC statistics).",
    "type",
)


def build(statistics: Statistics, max_users: int) -> Samples:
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
    chosen, omitted = users.choose(((each.name, each.count) for each in senders), max_users)
    for each in senders:
        series = samples if each.name in chosen else samples.retired
        series.add(USER_REQUESTS, (each.name,), each.count)
        series.add(USER_REQUEST_SECONDS, (each.name,), _seconds(each.microseconds))
    samples.set(OMITTED, ("scheduler",), omitted)
    return samples


def _seconds(microseconds: int | None) -> float | None:
    return None if microseconds is None else microseconds / 1e6


COLLECTOR = Collector(
    "scheduler", inputs=[STATISTICS, MAX_USERS], privacy=privacy.USERS, build=build
)
