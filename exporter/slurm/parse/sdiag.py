"""The output of sdiag. Labels repeat, so each is read within its section; others are ignored."""

import re
from collections import defaultdict

from exporter.core.errors import SourceError
from exporter.core.metrics import label_text
from exporter.core.source import Reading
from exporter.slurm.cluster_model import Cycles, Requests, Statistics
from exporter.slurm.parse import records

_SECTIONS = {
    "Main schedule statistics": "main",
    "Main scheduler exit": "main exits",
    "Backfilling stats": "backfill",
    "Backfill exit": "backfill exits",
    "Remote Procedure Call statistics by message type": "types",
    "Remote Procedure Call statistics by user": "users",
    "Pending RPC statistics": "outgoing",
}
_NUMBERS = {
    "": {
        "Data since": "req_time_start",
        "Server thread count": "server_thread_count",
        "Agent queue size": "agent_queue_size",
        "Agent count": "agent_count",
        "Agent thread count": "agent_thread_count",
        "DBD Agent queue size": "dbd_agent_queue_size",
        "Jobs submitted": "jobs_submitted",
        "Jobs started": "jobs_started",
        "Jobs completed": "jobs_completed",
        "Jobs canceled": "jobs_canceled",
        "Jobs failed": "jobs_failed",
        "Jobs pending": "jobs_pending",
        "Jobs running": "jobs_running",
    },
    "backfill": {
        "Total backfilled jobs (since last slurm start)": "bf_backfilled_jobs",
        "Total backfilled heterogeneous job components": "bf_backfilled_het_jobs",
        "Last cycle when": "bf_when_last_cycle",
        "Last depth cycle": "bf_last_depth",
        "Last depth cycle (try sched)": "bf_last_depth_try",
        "Last table size": "bf_table_size",
    },
}
NUMBER_NAMES = tuple(name for names in _NUMBERS.values() for name in names.values())
# To the names that slurmrestd gives them.
EXITS = {
    "End of job queue": "end_job_queue",
    "Hit default_queue_depth": "default_queue_depth",
    "Hit sched_max_job_start": "max_job_start",
    "Blocked on licenses": "licenses",
    "Hit max_rpc_cnt": "max_rpc_cnt",
    "Timeout (max_sched_time)": "max_sched_time",
    "Hit bf_max_job_start": "bf_max_job_start",
    "Hit bf_max_job_test": "bf_max_job_test",
    "System state changed": "state_changed",
    "Hit table size limit (bf_node_space_size)": "bf_node_space_size",
    "Timeout (bf_max_time)": "bf_max_time",
}

MAX_LENGTH = 16 << 20

_NUMBER = re.compile(r"([^:]{1,80}): *+([0-9]{1,20})")
_TIME = re.compile(r"(Data since|Last cycle when)[^(]{1,80}\(([1-9][0-9]{0,18})\)")
_ROW = re.compile(
    r"(.{1,256}?)\( *+-?[0-9]++\) count:([0-9]{1,20}+)(?:.{1,64}total_time:([0-9]{1,20}))?"
)


def parse(text: str) -> Reading[Statistics]:
    """SourceError if the text is not sdiag's."""
    if len(text) > MAX_LENGTH:
        raise SourceError(f"its output is larger than the limit of {MAX_LENGTH >> 20} MiB")
    found: dict[str, dict[str, int]] = defaultdict(dict)
    rows: dict[str, list[str]] = {"types": [], "users": [], "outgoing": []}
    section = ""
    for line in filter(str.strip, text.split("\n")):
        if not line[0].isspace():
            section = next((s for title, s in _SECTIONS.items() if line.startswith(title)), "")
        line = line.strip()
        if section in rows:
            if "count:" in line:
                rows[section].append(line)
        elif match := _NUMBER.fullmatch(line) or _TIME.fullmatch(line):
            found[section][match[1]] = int(match[2])
    if "Server thread count" not in found[""]:
        raise SourceError("its output does not show 'Server thread count'")
    numbers = {
        name: found[section][label]
        for section, names in _NUMBERS.items()
        for label, name in names.items()
        if label in found[section]
    }
    numbers["bf_active"] = int("Backfilling stats (WARNING" in text)
    types, users, outgoing = (records.read_each(each, _requests) for each in rows.values())
    statistics = Statistics(
        numbers=numbers,
        main=_cycles(found["main"], found["main exits"]),
        backfill=_cycles(found["backfill"], found["backfill exits"]),
        by_type=types.value,
        by_user=users.value,
        outgoing={each.name: each.count for each in outgoing.value},
    )
    return Reading(statistics, types.skipped + users.skipped + outgoing.skipped)


def _cycles(numbers: dict[str, int], exits: dict[str, int]) -> Cycles:
    return Cycles(
        count=numbers.get("Total cycles"),
        last_microseconds=numbers.get("Last cycle"),
        longest_microseconds=numbers.get("Max cycle"),
        mean_microseconds=numbers.get("Mean cycle"),
        mean_depth=numbers.get("Mean depth cycle", numbers.get("Depth Mean")),
        queue_length=numbers.get("Last queue length"),
        exits={EXITS[label]: count for label, count in exits.items() if label in EXITS},
    )


def _requests(line: str) -> Requests:
    row = _ROW.match(line)
    if not row:
        raise ValueError("a row of requests is unreadable")
    return Requests(label_text(row[1].strip()), int(row[2]), int(row[3] or 0))
