"""The counters as they are served, over the stand-in Slurm."""

import signal
from collections import Counter

import pytest

from tests.lab.exporter import Exporter
from tests.lab.processes import wait_for
from tests.support.stand_in import Step

FLAGS = ("--slurm.new-counter-hold=0s", "--slurm.publish-private")
PATH = "/metrics?collect[]=queue"
ENDED = "slurm_jobs_ended_total"
HELD = "slurm_allocated_cpu_seconds_total"


def later(slurm, exporter, seconds=61, path=PATH):
    slurm.clock.advance(seconds)
    return exporter.scrape(path)


def by_state(got, metric=ENDED):
    counts = Counter()
    for labels, value in got.select(metric):
        counts[labels["state"]] += value
    return +counts


def set_backlog(slurm, size):
    before, found, after = slurm.texts["sdiag"].partition("DBD Agent queue size:")
    slurm.texts["sdiag"] = f"{before}{found} {size}\n{after.partition(chr(10))[2]}"


@pytest.fixture
def exporter(slurm):
    with Exporter(*FLAGS, env=slurm.env) as serving:
        serving.scrape(PATH)
        slurm.clock.advance(2)
        yield serving


def test_jobs_that_private_data_hides_for_a_while_do_not_end(slurm):
    slurm.account, slurm.config["AccountingStorageType"] = "user9", "accounting_storage/none"
    jobs = [slurm.add_job() for _ in range(5)]
    with Exporter(*FLAGS, env=slurm.env) as exporter:
        exporter.scrape(PATH)
        slurm.config["PrivateData"] = "jobs"
        assert by_state(later(slurm, exporter, 12)) == {}
        slurm.config["PrivateData"] = "none"
        later(slurm, exporter, 12)
        for job in jobs:
            slurm.end_job(job)
        assert by_state(later(slurm, exporter)) == {"completed": 5}


def test_what_slurmdbd_hides_from_the_account_is_partial_and_never_zero(slurm):
    slurm.account, slurm.database_config["PrivateData"] = "user9", "jobs"
    slurm.config["SLURM_VERSION"] = "24.11.5"
    with Exporter(*FLAGS, env=slurm.env) as exporter:
        jobs = [slurm.add_job(user=user, steps=[Step()]) for user in ("user1", "user9", "user2")]
        later(slurm, exporter)
        slurm.end_job(jobs[0])
        slurm.end_job(jobs[1])
        slurm.requeue_job(jobs[2])
        got = later(slurm, exporter)
    assert got.labels("slurm_accounted_cpu_allocated_seconds_total", "user") == ["user9"]
    assert got.value("hpc_exporter_source_partial", source="sacct") == 1
    assert by_state(got) == {"completed": 2, "requeued": 1}


def test_endings_that_reach_slurmdbd_late_are_all_counted(slurm, exporter):
    jobs = [slurm.add_job() for _ in range(4)]
    later(slurm, exporter)
    slurm.fail("sacct")
    jobs += [slurm.add_job() for _ in range(36)]
    unsent = [slurm.end_job(job, accounted=False) for job in jobs]
    slurm.purge()
    set_backlog(slurm, 120)
    later(slurm, exporter, 480)
    slurm.restore()
    assert by_state(later(slurm, exporter, 400)) == {}
    slurm.accounting += unsent
    set_backlog(slurm, 0)
    slurm.clock.advance(61)
    exporter.scrape_until(lambda got: by_state(got) == {"completed": 40}, PATH, timeout=10)


def test_a_job_that_shrank_long_before_it_ended(slurm, exporter):
    job = slurm.add_job(cpus=2, steps=[Step(cpu_seconds=30)])
    start, resized = job.start, job.start + 26
    later(slurm, exporter, 26)
    slurm.end_job(job, "RESIZING", end=resized)
    job.state, job.end, job.cpus, job.steps = "RUNNING", None, 1, []
    for _ in range(2):
        later(slurm, exporter, 400)
    last = slurm.end_job(job, end=start + 826)
    last.submit = last.eligible = last.start = resized
    got = later(slurm, exporter)
    assert by_state(got) == {"completed": 1}
    for name in ("ended_job_allocated_cpu", "ended_job_billing", "accounted_cpu_allocated"):
        assert got.total(f"slurm_{name}_seconds_total") == 2 * 26 + 800
    assert got.total("slurm_accounted_cpu_used_seconds_total") == 30


def test_an_exclusive_job_holds_gpus_that_accounting_does_not_track(slurm):
    slurm.config["AccountingStorageTRES"] = "cpu,mem,node,billing"
    held = ["Nodes=g1 CPU_IDs=0-127 Mem=1000 GRES=gpu:a100:4(IDX:0-3)"]
    with Exporter(*FLAGS, env=slurm.env) as exporter:
        slurm.clock.advance(2)
        asked = {"tres-per-node": "gres/gpu:1"}
        job = slurm.add_job(cpus=128, nodes="g1", allocation=held, fields=asked)
        for _ in range(2):
            got = later(slurm, exporter, 15, "/metrics")
        assert got.total("slurm_queue_gpus") == 4
        slurm.end_job(job, end=job.start + 40)
        got = later(slurm, exporter, path="/metrics")
    assert got.total("slurm_ended_job_allocated_gpu_seconds_total") == 160


def test_a_sibling_clusters_endings_do_not_count(slurm, exporter):
    sibling = slurm.end_job(slurm.jobs.pop(slurm.add_job().id), accounted=False)
    slurm.end_job(slurm.add_job(), "FAILED")

    def federated(call):
        if not call.has("--local") and sibling not in slurm.accounting:
            slurm.accounting.append(sibling)

    slurm.answer("sacct", federated)
    assert by_state(later(slurm, exporter)) == {"failed": 1}


def test_workers_that_time_out_in_a_gap_count_as_in_slurm(slurm, tmp_path):
    (catalog := tmp_path / "catalog.json").write_text("[]")
    with Exporter(*FLAGS, f"--workqueue.file={catalog}", env=slurm.env) as exporter:
        jobs = [slurm.add_job(name="wqWorker-fit") for _ in range(2)]
        later(slurm, exporter, 11, "/metrics")
        jobs += [slurm.add_job(name=name) for name in ("wqWorker-fit", "other")]
        for job in jobs:
            slurm.end_job(job, "TIMEOUT")
        slurm.purge()
        later(slurm, exporter, 600, "/metrics")
        got = later(slurm, exporter, 400, "/metrics")
    assert by_state(got) == {"timeout": 4}
    assert by_state(got, "workqueue_pilot_jobs_ended_total") == {"timeout": 3}


def test_invented_accounts_are_bounded_and_leave_a_real_one_its_series(slurm, exporter):
    for number in range(300):
        slurm.add_job("PENDING", account=f"x{number}", partition="cpu,gpu,all")
    later(slurm, exporter)
    slurm.end_job(slurm.add_job(user="user2", account="real"), "FAILED")
    got = later(slurm, exporter)
    assert got.value(ENDED, account="real", state="failed") == 1
    assert len(got.select(ENDED, state="failed")) < 250
    assert got.value("hpc_exporter_omitted", collector="counters") > 650


def test_efficiency_by_user(slurm, exporter):
    busy = [Step(cpu_seconds=50, memory=500 << 20, more_usage="gres/gpuutil=50,gres/gpumem=9")]
    idle = [Step(more_usage="gres/gpuutil=0,gres/gpumem=0")]
    size = "cpu=2,mem=1000M,node=1,gres/gpu=2"
    jobs = [
        slurm.add_job(tres=f"{size},energy=700", steps=busy, time_limit=600),
        slurm.add_job(user="user2", tres=size, steps=idle, nodes="g1"),
        slurm.add_job(user="user3", tres=f"{size},gres/gpu:1g.5gb=2", steps=idle, nodes="g1"),
    ]
    later(slurm, exporter, 100, "/metrics")
    for job in jobs:
        slurm.end_job(job, end=job.start + 100)
    got = later(slurm, exporter)
    # The first job has 2 of its node's 128 CPUs.
    expected = {"cpu_used_seconds": 50, "cpu_allocated_seconds": 200, "energy_joules": 700 / 64}
    expected |= {"gpu_peak_seconds": 50, "gpu_allocated_seconds": 200}
    expected |= {"runtime_seconds": 100, "time_limit_seconds": 600}
    expected |= {"memory_peak_byte_seconds": 100 * (500 << 20)}
    assert {n: got.value(f"slurm_accounted_{n}_total", user="user1") for n in expected} == expected
    assert got.value("slurm_accounted_gpu_peak_seconds_total", user="user2") == 0
    assert got.labels("slurm_accounted_gpu_allocated_seconds_total", "user") == ["user1", "user2"]
    assert got.labels("slurm_accounted_energy_joules_total", "user") == ["user1"]


def test_energy_is_counted_without_the_collector_node(slurm):
    with Exporter(*FLAGS, "--collectors.disable=node", env=slurm.env) as exporter:
        job = slurm.add_job(tres="cpu=32,mem=1000M,node=1,energy=800", steps=[Step()])
        later(slurm, exporter, 100)
        slurm.end_job(job)
        assert later(slurm, exporter).total("slurm_accounted_energy_joules_total") == 200


def test_a_pending_array_keeps_its_series_while_its_tasks_start(slurm, exporter):
    array, seen = slurm.add_job("PENDING"), []
    for first in (1, 2):
        array.array = (array.id, f"{first}-50")
        got = later(slurm, exporter, path="/metrics")
        assert got.value("slurm_job_array_pending_tasks") == 51 - first
        seen.append(got.select("slurm_job_info", array_job_id=array.id))
    assert seen[0] == seen[1] != []


def test_waits_by_qos_and_size(slurm, exporter):
    slurm.add_job(qos="high", cpus=16, submit=slurm.clock.now() - 100)
    got = later(slurm, exporter)
    bucket = "slurm_queue_wait_seconds_bucket"
    assert [got.value(bucket, qos="high", size="9-64", le=le) for le in (60.0, 120.0)] == [0, 1]
    earlier = {10, 60, 300, 900, 3600, 14400, 43200, 86400, 259200, 604800}
    assert earlier < set(map(float, got.labels(bucket, "le")))


def test_endings_by_node(slurm, exporter):
    for nodes, state in (("c[1-2]", "NODE_FAIL"), ("c2", "FAILED"), ("c3", "TIMEOUT")):
        fields = {"FailedNode": "c2"} if state == "NODE_FAIL" else {}
        slurm.end_job(slurm.add_job(nodes=nodes, fields=fields), state)
    slurm.purge()
    found = later(slurm, exporter).select("slurm_node_jobs_ended_total")
    counts = {f"{labels['node']} {labels['outcome']}": runs for labels, runs in found if runs}
    assert counts == {"c1 other": 1, "c2 failed": 2, "c3 other": 1}


def test_time_that_nodes_were_unavailable(slurm):
    slurm.nodes["c1"]["State"] = "DOWN+NOT_RESPONDING"
    slurm.nodes["c2"] |= {"State": "MIXED+DRAIN", "CPUAlloc": 28}
    slurm.nodes["c3"]["State"] = "IDLE+CLOUD+POWERED_DOWN"
    slurm.nodes["g1"]["State"] = "IDLE+RESERVED"
    with Exporter(*FLAGS, env=slurm.env) as exporter:
        exporter.scrape("/metrics?collect[]=node")
        got = later(slurm, exporter, 1000, "/metrics?collect[]=node")
    seconds = got.value("slurm_capacity_node_seconds_total") / 8
    assert seconds == pytest.approx(1000, abs=30)
    cpus = {"down": 128 * seconds, "drained": 100 * seconds, "reserved": 128 * seconds}
    assert by_state(got, "slurm_unavailable_cpu_seconds_total") == cpus
    assert by_state(got, "slurm_unavailable_gpu_seconds_total") == {"reserved": 4 * seconds}


def test_a_slurmdbd_that_hangs_holds_up_no_series(slurm, exporter):
    slurm.hang("sacct")
    slurm.end_job(slurm.add_job())
    slurm.clock.advance(61)
    assert by_state(exporter.scrape(PATH, scrape_timeout=3)) == {"completed": 1}


def test_steps_that_slurmdbd_will_not_send_stop_no_counting(slurm, exporter):
    slurm.fail("sacct --jobs")
    for _ in range(2):
        slurm.end_job(slurm.add_job())
        slurm.purge()
        slurm.clock.advance(4000)
    wait_for(lambda: by_state(later(slurm, exporter)) == {"completed": 2}, 20, interval=0.1)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_restart_loses_nothing_and_repeats_nothing(slurm, tmp_path, stop):
    env = slurm.env | {"STATE_DIRECTORY": str(tmp_path)}
    with Exporter(*FLAGS, env=env) as first:
        first.scrape(PATH)
        stored = wait_for((file := tmp_path / "ledger.json.gz").read_bytes)
        slurm.clock.advance(2)
        long, short = slurm.add_job(cpus=4), slurm.add_job()
        slurm.end_job(short, "FAILED", end=short.start + 10)
        before = later(slurm, first, 100)
        if stop == signal.SIGKILL:
            wait_for(lambda: file.read_bytes() != stored)
        first.signal(stop)
        first.wait(30)
    unseen = slurm.add_job()
    slurm.end_job(unseen, end=unseen.start + 7)
    slurm.end_job(long, end=long.start + 500)
    slurm.purge()
    slurm.clock.advance(7200)
    with Exporter(*FLAGS, "--refresh.min-interval=0s", env=env) as second:
        after = second.scrape_until(
            lambda got: got.value("hpc_exporter_source_partial", source="sacct") == 0, PATH
        )
    assert (by_state(before), by_state(after)) == ({"failed": 1}, {"completed": 2})
    assert before.total(HELD) + after.total(HELD) == 4 * 500 + 10 + 7


def test_what_a_new_counter_had_not_shown_yet_survives_a_restart(slurm, tmp_path):
    flag = f"--state.directory={tmp_path}"
    with Exporter(flag, env=slurm.env) as first:
        slurm.clock.advance(2)
        slurm.end_job(slurm.add_job())
        assert by_state(first.scrape(PATH)) == {}
        first.signal(signal.SIGTERM)
        first.wait(30)
    with Exporter(flag, env=slurm.env) as second:
        assert by_state(second.scrape(PATH)) == {}
        assert by_state(later(slurm, second, 121)) == {"completed": 1}


def test_on_a_large_queue_accounting_is_read_between_scrapes(slurm, exporter):
    for _ in range(1001):
        slurm.add_job("PENDING")
    job = slurm.add_job("PENDING")
    later(slurm, exporter, 15)
    slurm.start_job(job)
    slurm.clock.advance(5)
    slurm.end_job(job, "TIMEOUT")
    slurm.purge()
    slurm.clock.advance(45)
    slurm.hang("sacct")
    path = "/metrics?collect[]=queue"
    got = exporter.scrape(path)
    assert got.value("hpc_exporter_source_up", source="sacct") == 1
    assert by_state(got) == {}
    slurm.restore()
    exporter.scrape_until(
        lambda got: slurm.clock.advance(5) or got.total("slurm_jobs_ended_total", state="timeout"),
        path,
    )
