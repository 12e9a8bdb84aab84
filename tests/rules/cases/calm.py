"""Ordinary days, on which nobody may be disturbed."""

from tests.rules.cases.model import Calm, Case, Given

_MINUTES = 90
_GIB = 2**30

_EXPORTER: Given = {
    "up": 1,
    "hpc_exporter_names_withheld": 0,
    "hpc_exporter_collector_success collector=queue": 1,
    "hpc_exporter_source_up source=squeue": "1x40 0 0 1x47",  # slurmctld restarts
    "hpc_exporter_source_partial source=squeue": 0,
    "hpc_exporter_source_last_success_time_seconds source=squeue": "0+60x90",
}


def _job(job_id: int, state: str, **figures: float | str) -> Given:
    series = {"info": 1, f"state state={state}": 1, **figures}
    return {f"slurm_job_{name} job_id={job_id}": value for name, value in series.items()}


_BUSY_CLUSTER: Given = {
    **_EXPORTER,
    **_job(1, "running", cpus=64, cpu_used_cores=61, memory_bytes=_GIB, memory_used_bytes=9e8),
    "hpc_exporter_usage_memory_info figure=used kind=without_cache": 1,
    **_job(2, "running", time_limit_seconds=5400, runtime_seconds="0+60x90"),
    **_job(3, "running", cpus=16, cpu_used_cores=1, gpus=4, gpu_utilization_ratio="0x20 0.9x70"),
    **_job(4, "failed", exit_code=1, exit_signal=0),
    **_job(5, "cancelled", exit_code=0, exit_signal=9),
    **_job(6, "timeout", exit_code=0, exit_signal=15),
    **_job(7, "preempted", exit_code=0, exit_signal=15),
    **{
        f"slurm_jobs_ended_total state={state} account={account}": f"0+{rate}x90"
        for state, rate in {"completed": 30, "failed": 6, "cancelled": 4, "timeout": 2}.items()
        for account in ("physics", "biology", "chemistry")
    },
    "slurm_partition_longest_wait_seconds": "200000+60x90",
    "slurm_limit_used limit=GrpTRES resource=cpu user=": 512,
    "slurm_limit_maximum limit=GrpTRES resource=cpu user=": 512,
    **{f"slurm_node_state state=allocated node=c{number}": 1 for number in range(8)},
    "slurm_node_flag flag=drain node=c0": 1,
    "slurm_node_flag flag=not_responding node=c1": "_x30 1x2 stale",
    "slurm_node_state state=idle node=cloud1": 1,
    "slurm_node_flag flag=powered_down node=cloud1": 1,
    "hpc_exporter_source_duration_seconds source=sdiag": "0.02x30 9 9 0.02x58",
    "slurm_controller_requests_total type=REQUEST_JOB_INFO": "0+6000x90",
    "slurm_controller_request_seconds_total type=REQUEST_JOB_INFO": "0+300x90",
    "slurm_controller_threads": "3x30 256 256 3x58",
    "slurm_controller_last_cycle_seconds scheduler=main": "0.2x30 2 2 0.2x58",
    "slurm_controller_last_cycle_seconds scheduler=backfill": 30,
    "slurm_controller_accounting_queue_messages": "0x30 6000 3000 0x58",
}


_PRIVATE: Given = {
    **_EXPORTER,
    "hpc_exporter_names_withheld": 1,
    "hpc_exporter_withheld collector=node": 1,
    "slurm_jobs_ended_total state=failed account= partition=": "0+100x30",
    "slurm_node_jobs_ended_total outcome=failed node=": "0+100x30",
    "slurm_partition_longest_wait_seconds partition=": 300000,
    "workqueue_pilot_unconnected_jobs user=": 2,
    "slurm_node_capacity_cpus node=": 640,
    "slurm_node_allocated_cpus node=": 0,
    "slurm_node_capacity_gpus gpu_type=a100 node=": 8,
    "slurm_node_allocated_gpus gpu_type=a100 node=": 0,
}


def _manager(last_unfinished: int, last_workers: int) -> Given:
    """It waits 15 minutes for Slurm, works for 30, and exits; its job ends a minute later."""

    def gauge(before: int, during: int, last: int) -> str:
        return f"{before}x14 {during}x29 {last}x4 stale"

    return {
        **_EXPORTER,
        "workqueue_manager_reporting": "1x49 0x24 stale",
        "workqueue_start_time_seconds": "0x74 stale",
        "workqueue_tasks_unfinished": f"300x14 300-10x29 {last_unfinished}x29 stale",
        "workqueue_tasks_done_total": "0x14 0+10x29 300x29 stale",
        "workqueue_tasks_failed_total": "0x24 2x49 stale",
        "workqueue_tasks_waiting": gauge(300, 100, last_unfinished),
        "workqueue_tasks_running": gauge(0, 10, 0),
        "workqueue_workers_connected": gauge(0, 10, last_workers),
        "workqueue_workers_idle": gauge(0, 0, last_workers),
        "workqueue_category_tasks_waiting category=default": gauge(300, 100, last_unfinished),
        "workqueue_category_workers_able category=default": gauge(0, 10, last_workers),
        "workqueue_pilot_jobs state=pending project=": "10x14 0x35 stale",
        "workqueue_pilot_pending_cause_jobs needs_action=false project=": "10x14 stale",
        "workqueue_pilot_unconnected_jobs": "0x14 10 0x28 10x5 stale",
        "workqueue_manager_slurm_job_info method=host": "1x45 stale",
        "workqueue_manager_time_left_seconds": "3300-60x45 stale",
        "slurm_job_state state=completed": "_x46 1x4 stale",
        "slurm_job_end_time_seconds": "_x46 2760x4 stale",
    }


CASES: list[Case] = [
    Calm("A healthy, busy cluster", _MINUTES, _BUSY_CLUSTER),
    Calm("PrivateData hides all, and one user's array fails", 30, _PRIVATE),
    Calm("A manager finishes, and reports it", _MINUTES, _manager(0, 0)),
    Calm("A manager finishes without a last report", _MINUTES, _manager(7, 10)),
    Calm(
        "A manager that is queried directly finishes",
        _MINUTES,
        {
            **_EXPORTER,
            "hpc_exporter_source_up source=manager:login1:9123": "1x9 0x80",
            "workqueue_manager_state state=answering": "1x9 stale",
            "workqueue_manager_state state=gone": "_x10 1x80",
            "workqueue_manager_reporting": "1x9 stale",
            "workqueue_start_time_seconds": "0x9 stale",
            "workqueue_tasks_unfinished": "100-10x9 stale",
            "workqueue_manager_slurm_job_info method=host": "1x9 stale",
            **_job(7, "running"),  # it goes on to other work
        },
    ),
]
