"""Compares our series with a manager's own `stats` object."""

from tests.support.workqueue import MIB

_SAME_NAME = (
    *("tasks_waiting", "tasks_on_workers", "tasks_running", "tasks_with_results"),
    *("workers_connected", "workers_idle", "workers_busy", "workers_able", "workers_blocked"),
)
_COUNTERS = (
    *("tasks_submitted", "tasks_dispatched", "tasks_done", "tasks_failed", "tasks_cancelled"),
    *("workers_joined", "workers_removed", "workers_lost", "workers_idled_out", "workers_released"),
)
_RESOURCES = {"cores": "cores", "memory": "memory_bytes", "disk": "disk_bytes", "gpus": "gpus"}


def assert_equals_stats(got, stats):
    expected = {name: stats[name] for name in _SAME_NAME}
    expected |= {f"{name}_total": stats[name] for name in _COUNTERS}
    expected |= {
        "tasks_exhausted_total": stats["tasks_exhausted_attempts"],
        "sent_bytes_total": stats["bytes_sent"],
        "received_bytes_total": stats["bytes_received"],
        "execute_seconds_total": stats["time_workers_execute"] / 1e6,
        "successful_execute_seconds_total": stats["time_workers_execute_good"] / 1e6,
        "exhausted_execute_seconds_total": stats["time_workers_execute_exhaustion"] / 1e6,
        "estimated_capacity_tasks": stats["capacity_tasks"],
        "start_time_seconds": stats["time_when_started"] // 1_000_000,
    }
    if got.select("workqueue_manager_info", engine="taskvine"):
        expected["tasks_failed_total"] -= stats["tasks_cancelled"]
    for field, ending in _RESOURCES.items():
        unit = MIB if ending.endswith("bytes") else 1
        expected[f"provided_{ending}"] = stats[f"total_{field}"] * unit
        expected[f"allocated_{ending}"] = stats[f"committed_{field}"] * unit
        expected[f"estimated_capacity_{ending}"] = stats[f"capacity_{field}"] * unit
    assert {name: got.value(f"workqueue_{name}") for name in expected} == expected
