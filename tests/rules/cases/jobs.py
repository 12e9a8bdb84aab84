"""Cases for the alerts about a job, and for the recording rules."""

from exporter.slurm.causes.endings import ENDINGS
from tests.rules.cases.model import Case, Fires, Given, Yields

NEXT_STEPS = {each.code: each.next_step for each in ENDINGS}
_JOB = "job_id name user account partition"
_TRAIN = 'Job 7 ("train") of user01'
_GIB = 2**30

_RUNNING = {"slurm_job_info": 1, "slurm_job_state state=running": 1}
_SUSPENDED = {"slurm_job_state state=running": None, "slurm_job_state state=suspended": 1}
_KILLED = {
    "slurm_job_info": 1,
    "slurm_job_state state=failed": 1,
    "slurm_job_exit_code": 0,
    "slurm_job_exit_signal": 9,
}
_ONE_GPU = {"slurm_job_gpus gpu_type=a100": 1, "slurm_job_gpu_info gpu_index=3": 1}
_DCGM = "DCGM_FI_DEV_GPU_UTIL instance=gpu010:9400 gpu=3 Hostname=gpu010.example.org cluster="


def _told(cause: str) -> str:
    return f" Cause: {cause}. {NEXT_STEPS[cause]}"


def _ended_as(state: str) -> Given:
    return {"slurm_job_state state=failed": None, f"slurm_job_state state={state}": 1}


def _memory_kind(kind: str) -> Given:
    return {f"hpc_exporter_usage_memory_info figure=used kind={kind}": 1}


def _array(tasks: int, code: int, signal: int, values: str = "1x2") -> Given:
    given: dict[str, float | str] = {}
    for task in range(tasks):
        job = f"job_id={100 + task}"
        given[f"slurm_job_info array_job_id=7 array_task_id={task} {job}"] = 1
        given[f"slurm_job_state state=failed {job}"] = values
        given[f"slurm_job_exit_code {job}"] = code
        given[f"slurm_job_exit_signal {job}"] = signal
    return given


def _last_run(job_id: int, cause: str) -> Given:
    return {
        f"slurm_job_last_run_info job_id={job_id} state=failed node_list=c[3-4]": 1,
        f"slurm_job_cause_info job_id={job_id} cause={cause}": 1,
    }


_NEVER = "slurm_job_cause_info cause=dependency_failed"

ALERT_CASES: list[Case] = [
    Fires(
        "SlurmJobCannotStart",
        "warning",
        31,
        {"slurm_job_info": 1, "slurm_job_state state=pending": 1, _NEVER: 1},
        "job_id name user account partition cause=dependency_failed",
        'Job 7 ("train") of user01 cannot start in partition a100. It will never start, because a '
        "job that it depends on did not end as required. Fix that job and submit it again. Then "
        "let the job after it depend on the new one.",
        {
            "its owner holds it": {_NEVER: None, "slurm_job_cause_info cause=held_by_user": 1},
            "waiting is enough": {_NEVER: None, "slurm_job_cause_info cause=priority": 1},
            "it is put right soon": {_NEVER: "1x20 stale"},
        },
    ),
    Fires(
        "SlurmJobKilled",
        "warning",
        1,
        {**_KILLED, "slurm_job_gpus gpu_type=a100": 1},
        f"{_JOB} gpus=1",
        f"{_TRAIN} was killed by signal 9 in partition a100. It held 1 GPU."
        + _told("killed_by_signal"),
        {
            "it exited with 3": {"slurm_job_exit_code": 3, "slurm_job_exit_signal": 0},
            "it exited with 130": {"slurm_job_exit_code": 130, "slurm_job_exit_signal": 0},
            "its terminal hung up": {"slurm_job_exit_signal": 1},
            **{
                f"its user sent {name}": {"slurm_job_exit_signal": number}
                for name, number in {"TERM": 15, "USR1": 10, "USR2": 12, "XCPU": 24}.items()
            },
            "its shell reports TERM": {"slurm_job_exit_code": 143, "slurm_job_exit_signal": 0},
            "it ran out of memory": {"slurm_job_cause_info cause=out_of_memory": 1},
            "it was cancelled": _ended_as("cancelled"),
            "it timed out": _ended_as("timeout"),
        },
    ),
    Fires(
        "SlurmJobKilled",
        "warning",
        1,
        {
            **_KILLED,
            "slurm_job_info": None,
            "slurm_job_info 'name={{ 1 }}\" x'": 1,
            "slurm_job_exit_code": 139,
            "slurm_job_exit_signal": 0,
        },
        f"{_JOB} 'name={{{{ 1 }}}}\" x'",
        'Job 7 ("{{ 1 }}\\" x") of user01 was killed by signal 11 in partition a100.'
        + _told("killed_by_signal"),
    ),
    Fires(
        "SlurmJobKilled",
        "warning",
        25,  # Slurm has long since forgotten the task
        {
            **_array(1, 0, 11, "1x4 stale"),
            "slurm_job_info array_job_id=7 array_task_id=1": 1,
            "slurm_job_state state=completed": 1,
            **_last_run(100, "killed_by_signal"),
        },
        f"{_JOB} job_id=100 array_job_id=7 array_task_id=0",
        'Job 7_0 ("train") of user01 was killed by signal 11 on c[3-4] in partition a100. '
        f"Cause: killed_by_signal. {NEXT_STEPS['killed_by_signal']}",
        {
            "its array has an alert of its own": _array(10, 0, 11, "1x4 stale"),
            "it is the last of such an array": {
                **_array(11, 0, 11, "1x4 stale"),
                "slurm_job_state state=failed job_id=100": "_x10 1x4 stale",
            },
        },
    ),
    Fires(
        "SlurmJobOutOfMemory",
        "warning",
        1,
        {**_KILLED, **_last_run(7, "out_of_memory")},
        _JOB,
        f"{_TRAIN} ran out of memory on c[3-4] in partition a100. "
        f"Cause: out_of_memory. {NEXT_STEPS['out_of_memory']}",
    ),
    Fires(
        "SlurmJobOutOfMemory",
        "warning",
        1,
        {"slurm_job_info": 1, "slurm_job_state state=out_of_memory": 1},
        _JOB,
        f"{_TRAIN} ran out of memory in partition a100." + _told("out_of_memory"),
        {"it was killed instead": {**_KILLED, "slurm_job_state state=out_of_memory": None}},
    ),
    Fires(
        "SlurmJobNodeFailure",
        "warning",
        1,
        {
            "slurm_job_info": 1,
            "slurm_job_state state=node_fail": 1,
            "slurm_job_failed_node_info job_id=7 node=c4": 1,
            **_last_run(7, "node_failure"),
        },
        _JOB,
        f"{_TRAIN} ended by a node failure on c[3-4] in partition a100. The node that failed is "
        f"c4. Cause: node_failure. {NEXT_STEPS['node_failure']}",
    ),
    Fires(
        "SlurmJobNodeFailure",
        "warning",
        1,
        {"slurm_job_info": 1, "slurm_job_state state=node_fail": 1},
        _JOB,
        f"{_TRAIN} ended by a node failure in partition a100." + _told("node_failure"),
        {
            "it was requeued": {
                "slurm_job_state state=node_fail": None,
                "slurm_job_state state=pending": 1,
            }
        },
    ),
    Fires(
        "SlurmArrayFailing",
        "warning",
        1,
        {**_array(10, 1, 0), **_last_run(100, "nonzero_exit")},
        _JOB,
        'At least 10 tasks of array 7 ("train") of user01 failed. One is 7_0 on c[3-4]. '
        f"Cause: nonzero_exit. {NEXT_STEPS['nonzero_exit']}",
        {
            "nine tasks failed": {"slurm_job_state state=failed job_id=100": None},
            "its user sent them TERM": _array(10, 0, 15),
            "their shells report USR1": _array(10, 138, 0),
        },
    ),
    Fires(
        "SlurmArrayFailing",
        "warning",
        20,  # Slurm never lists two of them at once
        {
            **_array(10, 0, 9),
            **{
                f"slurm_job_state state=failed job_id={100 + task}": f"_x{2 * task + 1} 1 stale"
                for task in range(10)
            },
        },
        _JOB,
        'At least 10 tasks of array 7 ("train") of user01 failed. One is 7_9.'
        + _told("killed_by_signal"),
    ),
    Fires(
        "SlurmJobNearTimeLimit",
        "info",
        1,
        {**_RUNNING, "slurm_job_time_limit_seconds": 86400, "slurm_job_runtime_seconds": 85200},
        _JOB,
        f"{_TRAIN} reaches its time limit in 20m 0s.",
        {
            "31 minutes are left": {"slurm_job_runtime_seconds": 84540},
            "it is a short job, half done": {
                "slurm_job_time_limit_seconds": 1200,
                "slurm_job_runtime_seconds": 600,
            },
            "it is suspended": _SUSPENDED,
        },
    ),
    Fires(
        "SlurmJobNearMemoryLimit",
        "warning",
        12,
        {
            **_RUNNING,
            "slurm_job_memory_bytes": 100 * _GIB,
            "slurm_job_memory_used_bytes": 97 * _GIB,
            **_memory_kind("resident"),
        },
        _JOB,
        f"{_TRAIN} uses 97% of the memory that it holds.",
        {
            **{
                f"the figure is {kind}": {
                    **dict.fromkeys(_memory_kind("resident")),
                    **_memory_kind(kind),
                }
                for kind in ("with_cache", "maybe_with_cache", "unknown")
            },
            "it uses 94%": {"slurm_job_memory_used_bytes": 94 * _GIB},
            "the peak was brief": {"slurm_job_memory_used_bytes": f"{97 * _GIB}x8 {_GIB}x4"},
            "Slurm does not count its memory": {"slurm_job_memory_bytes": 0},
        },
    ),
    Fires(
        "SlurmJobGpusIdle",
        "warning",
        62,
        {**_RUNNING, **_ONE_GPU, _DCGM: 1, "slurm_job_node_info": 1},
        _JOB,
        f"{_TRAIN} on gpu010 keeps its GPUs 1% busy.",
        {
            "they are 3% busy": {_DCGM: 3},
            "it works in bursts": {_DCGM: "0x30 90 0x31"},
            "only one of its two GPUs is measured": {"slurm_job_gpus gpu_type=a100": 2},
        },
    ),
    Fires(
        "SlurmJobGpusIdle",
        "warning",
        62,
        {
            **_RUNNING,
            "slurm_job_gpus gpu_type=a100": 1,
            "slurm_job_gpus gpu_type=a100 job_id=8": 2,
            "slurm_job_gpu_utilization_ratio": 0,
            "slurm_job_gpu_utilization_ratio job_id=8": 0.9,
        },
        _JOB,
        f"{_TRAIN} keeps its GPUs 0% busy.",
        {
            "Slurm says 0 of every job": {"slurm_job_gpu_utilization_ratio job_id=8": 0},
            "Slurm says 0 of every job on that type": {
                "slurm_job_gpus gpu_type=a100": None,
                "slurm_job_gpus gpu_type=virtual": 1,
            },
        },
    ),
    Fires(
        "SlurmJobCpusIdle",
        "info",
        62,
        {
            **_RUNNING,
            "slurm_job_cpus": 32,
            "slurm_job_cpu_used_cores": 1,
            "slurm_job_node_info": 1,
            "slurm_job_node_info node=gpu011": 1,
        },
        _JOB,
        f"{_TRAIN} on 2 nodes keeps its CPUs 3.125% busy.",
        {
            "it uses an eighth": {"slurm_job_cpu_used_cores": 4},
            "it is small": {"slurm_job_cpus": 4, "slurm_job_cpu_used_cores": 0},
            "its GPU does the work": _ONE_GPU,
            "it is suspended": _SUSPENDED,
        },
    ),
]

_RECORDED_JOB = "job_id user account partition"
_GPU_3 = "job_id node gpu_index=3"
_BOARD_3 = "instance=gpu010:9400 gpu=3 hostname=gpu010"

_TREE = {"science": "root", "physics": "science", "optics": "physics", "art": "root"}
_ABOVE = {
    "science": "science root",
    "physics": "physics science root",
    "optics": "optics physics science root",
    "art": "art root",
}

RECORDING_CASES: list[Case] = [
    Yields(
        "each account is below itself and all above it",
        {f"slurm_share_account_info account={name} parent={up}": 1 for name, up in _TREE.items()},
        {
            "slurm_account:ancestor:info": {
                f"account={name} ancestor={each}": 1
                for name, above in _ABOVE.items()
                for each in above.split()
            }
        },
    ),
    Yields(
        "Efficiency of jobs and accounts",
        {
            **_RUNNING,
            "slurm_job_cpus": 8,
            "slurm_job_cpu_used_cores": 2,
            "slurm_job_memory_bytes": 8 * _GIB,
            "slurm_job_memory_used_bytes": 4 * _GIB,
            "slurm_job_cpus job=another-exporter instance=head1:9341": 1,
            "slurm_accounted_cpu_used_seconds_total": "0+30x2",
            "slurm_accounted_cpu_allocated_seconds_total": "0+40x2",
            "slurm_accounted_cpu_used_seconds_total user=idle": 0,
            "slurm_accounted_cpu_allocated_seconds_total user=idle": "0+80x2",
            "slurm_accounted_memory_peak_byte_seconds_total": 0,
            "slurm_accounted_memory_allocated_byte_seconds_total": 0,
        },
        {
            "slurm_job:cpu_efficiency:ratio": {_RECORDED_JOB: 0.25},
            "slurm_job:memory_efficiency:ratio": {_RECORDED_JOB: 0.5},
            "slurm_account:cpu_efficiency:ratio_1d": {"account": 0.25},
            "slurm_account:memory_efficiency:ratio_1d": {},
        },
    ),
    Yields(
        "DCGM's series go to the job that holds the GPU",
        {
            **_RUNNING,
            **_ONE_GPU,
            f"DCGM_FI_DEV_GPU_UTIL {_BOARD_3}": 75,
            f"DCGM_FI_DEV_FB_USED {_BOARD_3}": 2048,
            f"DCGM_FI_DEV_POWER_USAGE {_BOARD_3}": 250,
            f"DCGM_FI_DEV_GPU_UTIL {_BOARD_3} gpu=2": 5,
            f"DCGM_FI_DEV_GPU_UTIL {_BOARD_3} cluster=beta": 10,
        },
        {
            "slurm_job_gpu:dcgm_utilization:ratio": {_GPU_3: 0.75},
            "slurm_job_gpu:dcgm_memory_used:bytes": {_GPU_3: 2 * _GIB},
            "slurm_job_gpu:dcgm_power:watts": {_GPU_3: 250},
            "slurm_job:gpu_utilization:ratio": {_RECORDED_JOB: 0.75},
        },
    ),
    Yields(
        "A node with MIG is left out",
        {
            **_RUNNING,
            **_ONE_GPU,
            f"DCGM_FI_DEV_GPU_UTIL {_BOARD_3}": 75,
            f"DCGM_FI_DEV_FB_USED {_BOARD_3} gpu=0 GPU_I_ID=1": 10,
        },
        {"slurm_job_gpu:dcgm_utilization:ratio": {}},
    ),
    Yields(
        "DCGM's mark for no value is left out",
        {**_RUNNING, **_ONE_GPU, f"DCGM_FI_DEV_GPU_UTIL {_BOARD_3}": "9.223372036854775e18x2"},
        {"slurm_job_gpu:dcgm_utilization:ratio": {}},
    ),
]
