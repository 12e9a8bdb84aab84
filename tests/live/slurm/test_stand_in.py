"""The stand-in Slurm answers as a real one does that holds the same jobs."""

import subprocess
import time

import pytest

from tests.lab.exporter import once
from tests.lab.processes import wait_for
from tests.lab.slurm import Cluster
from tests.support.slurm import flat
from tests.support.stand_in import StandIn, Step

EPOCH = {"SLURM_TIME_FORMAT": "%s", "TZ": "UTC0"}
SAME_IN_BOTH = (
    *("slurm_queue_", "slurm_partition_waiting_jobs", "slurm_job_info", "slurm_job_state"),
    *("slurm_job_cpus", "slurm_job_gpu_info", "slurm_job_node_", "slurm_job_exit_"),
    *("slurm_job_submit_", "slurm_job_start_", "slurm_job_end_", "slurm_job_time_limit_"),
    *("slurm_job_array_", "slurm_job_reason_", "slurm_node_capacity_"),
)


@pytest.fixture(scope="module")
def twins():
    with Cluster(accounting=True) as real, StandIn() as stand_in:

        def mirror(job_id, state, **attributes):
            real.wait_state(job_id, state)
            fields = "--Format=SubmitTime,EligibleTime,StartTime,EndTime"
            shown = real.run("squeue", "-h", "-t", "all", "-j", job_id, fields, env=EPOCH).split()
            submit, eligible, start, end = (int(t) if t.isdecimal() else None for t in shown)
            times = {"submit": submit, "eligible": eligible, "start": start, "name": "wrap"}
            job = stand_in.add_job(state, id=int(job_id), **times | attributes)
            if state == "FAILED":
                stand_in.end_job(job, state, end=end)

        gpu_job = real.submit("-p", "gpu", "-w", "g1", "-c4", "--gpus=2", "--wrap", "sleep 3000")
        tres = "cpu=4,mem=4000M,node=1,billing=4,gres/gpu=2,gres/gpu:a100=2"
        size = {"cpus": 4, "memory": 4000, "gpus": 2, "tres": tres}
        mirror(gpu_job, "RUNNING", partition="gpu", nodes="g1", steps=[Step()], **size)
        failed = real.submit("-w", "c1", "--wrap", "sleep 1; exit 3")
        mirror(failed, "FAILED", reason="NonZeroExitCode", exit_code="3:0", steps=[Step()])
        array = real.submit("--hold", "--array=1-50", "--wrap", "true", user=2)
        owner = {"user": "user2", "account": "account2"}
        mirror(array, "PENDING", reason="JobHeldUser", array=(int(array), "1-50"), **owner)
        wait_for(lambda: real.run("sacct", "-anP", "-j", failed, "-o", "State").count("FAIL") == 2)
        yield real, stand_in


def outputs(twins, *command):
    options = {"capture_output": True, "text": True, "check": True, "timeout": 60}
    return [subprocess.run(command, env=each.env | EPOCH, **options).stdout for each in twins]


def test_the_exporter_reads_the_same_from_both(twins):
    real, stand_in = (once(env=each.env) for each in twins)
    assert flat(stand_in, *SAME_IN_BOTH) == flat(real, *SAME_IN_BOTH)
    assert len(real.select("slurm_job_gpu_info")) == 2
    for got in (real, stand_in):
        assert got.value("slurm_job_memory_used_bytes", job_id=1) > 0
        assert got.total("hpc_exporter_records_skipped_total") == 0


@pytest.mark.parametrize(
    ("filters", "window", "rows"),
    [
        (["--allocations", "--state=CD,F"], (-3600, 0), 1),
        (["--allocations", "--state=CD"], (-3600, 0), 0),
        (["--allocations", "--state=CD,F"], (-7200, -3600), 0),
        (["--allocations", "--state=R"], (-3600, 0), 2),
        (["--jobs=2"], (-3600, 0), 2),
    ],
)
def test_sacct_selects_and_prints_the_same_rows(twins, filters, window, rows):
    begin, end = (time.strftime("%FT%T", time.gmtime(time.time() + each)) for each in window)
    real, stand_in = outputs(
        twins,
        *("sacct", "--allusers", "--duplicates", "--noheader", "--parsable2", "--delimiter=;"),
        "--format=JobIDRaw,JobID,State,Start,End,Partition,Account,User,NodeList,ExitCode",
        *(f"--starttime={begin}", f"--endtime={end}", *filters),
    )
    assert stand_in == real
    assert len(real.splitlines()) == rows
