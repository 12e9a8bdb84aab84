"""Ended runs against a real slurmctld, slurmd, slurmdbd and MariaDB."""

import contextlib
import random
import time
from collections import Counter

import pytest

from tests.lab import programs
from tests.lab.exporter import Exporter
from tests.lab.processes import wait_for
from tests.lab.prometheus import Prometheus, scrape_job
from tests.lab.slurm import Cluster

FLAGS = ("--refresh.min-interval=0s", "--slurm.new-counter-hold=0s")
PATH = "/metrics?collect[]=queue"
ENDED = "slurm_jobs_ended_total"


def counted(got):
    return +Counter({(s["state"], s["account"]): value for s, value in got.select(ENDED)})


def accounted(cluster):
    every_id = ",".join(map(str, range(1, 500)))
    rows = cluster.run("sacct", "-aXDPn", "--array", "-j", every_id, "-o", "State,Account")
    cells = (row.split("|") for row in rows.splitlines())
    return Counter((state.split()[0].lower(), account) for state, account in cells)


def is_drained(cluster):
    return not {"PENDING", "RUNNING", "COMPLETING"} & set(cluster.states())


def submit_mixed(cluster, dice, count):
    for _ in range(count):
        user = dice.randint(1, 3)
        match dice.randrange(10):
            case 0:
                cluster.run("scancel", cluster.submit("--hold", "--wrap", "true", user=user))
            case 1 | 2:
                cluster.submit("--wrap", dice.choice(["exit 3", "kill -9 $$"]), user=user)
            case _:
                cluster.submit("--wrap", f"sleep {dice.randrange(3)}", user=user)


def test_three_hundred_jobs_equal_sacct():
    dice = random.Random(7)
    with Cluster(accounting=True, conf="MinJobAge=4") as cluster:
        cluster.wait_state(cluster.submit("--wrap", "exit 1", user=9), "FAILED")
        time.sleep(1)
        with Exporter(*FLAGS, env=cluster.env) as serving:

            def churn(rounds):
                for _ in range(rounds):
                    submit_mixed(cluster, dice, 15)
                    for _ in range(dice.randrange(3)):
                        serving.scrape(PATH)
                        time.sleep(dice.random())

            serving.scrape(PATH)
            requeued = cluster.submit("--wrap", "sleep 3000")
            array = cluster.submit("--array=1-20%4", "--wrap", "sleep 3000", user=2)
            churn(6)
            for job in (requeued, f"{array}_1"):
                cluster.wait_state(job, "RUNNING")
            cluster.run("scontrol", "requeue", f"{requeued},{array}_1")
            cluster.stop_controller()
            cluster.start_controller()
            churn(6)
            cluster.run("scancel", requeued, array)
            serving.scrape(PATH)

            submit_mixed(cluster, dice, 60)
            cluster.submit("--array=1-10", "--wrap", "exit $((SLURM_ARRAY_TASK_ID % 2))", user=4)
            cluster.run("scancel", cluster.submit("--hold", "--array=1-19:2", "--wrap", "true"))
            wait_for(lambda: cluster.states() == [], timeout=300, interval=1)  # all forgotten

            churn(4)
            wait_for(lambda: is_drained(cluster), timeout=120)

            def truth():
                return accounted(cluster) - Counter({("failed", "account9"): 1})

            with contextlib.suppress(TimeoutError):  # slurmdbd hears a moment later
                wait_for(lambda: counted(serving.scrape(PATH)) == truth(), timeout=30, interval=1)
            got = serving.scrape(PATH)
        assert counted(got) == truth()
        assert got.total(ENDED) > 340
        assert got.total(ENDED, state="requeued") == 2
        rows = cluster.run(
            "sacct", "-aXDPn", "-S", "now-1hour", "-o", "CPUTimeRaw,NodeList,Account"
        )
        ran = [r.split("|") for r in rows.splitlines() if "None" not in r and "account9" not in r]
        assert got.total("slurm_queue_wait_seconds_count") == len(ran)
        assert got.total("slurm_ended_job_runtime_seconds_count") == len(ran)
        allocated = got.total("slurm_ended_job_allocated_cpu_seconds_total")
        assert allocated == sum(int(row[0]) for row in ran)
        got.assert_promtool_accepts()


@pytest.mark.parametrize("release", programs.SLURM_SUITES)
def test_a_restart_amid_launches(release):
    with Cluster(release) as cluster, Exporter(*FLAGS, env=cluster.env) as serving:
        serving.scrape(PATH)
        cluster.submit("--array=1-200", "--wrap", "true")
        wait_for(lambda: cluster.states() != ["PENDING"], interval=0)
        cluster.stop_controller()
        cluster.start_controller()
        wait_for(lambda: is_drained(cluster), timeout=120)
        assert counted(serving.scrape(PATH)) == {("completed", "account1"): 200}


@pytest.mark.parametrize("release", programs.SLURM_SUITES)
def test_without_accounting(release):
    with Cluster(release) as cluster, Exporter(*FLAGS, env=cluster.env) as serving:
        held = [cluster.submit("--hold", "--array=1-10", "--wrap", "true") for _ in range(3)]
        running = cluster.submit("--wrap", "sleep 3000", user=2)
        array = cluster.submit("--array=1-3%1", "--wrap", "sleep 3000", user=3)
        cluster.submit("--wrap", "sleep 3000", user=4)
        serving.scrape_until(lambda got: got.total("slurm_queue_jobs", state="running") == 3, PATH)
        cluster.run("scancel", held[0], f"{held[1]}_[3-5]", f"{held[2]}_[1-10]")
        cluster.run("scontrol", "requeuehold", f"{running},{array}_1")
        expected = {("cancelled", "account1"): 23, ("requeued", "account2"): 1}
        expected["requeued", "account3"] = 1
        serving.scrape_until(lambda got: counted(got) == expected, PATH)

        # A controller that lost its state: jobs vanish, and their ids are used again.
        left = serving.scrape(PATH).total("slurm_queue_jobs")
        cluster.stop_controller()
        time.sleep(1)  # a run is an id and a submit time in whole seconds
        cluster.start_controller("-c")
        cluster.run("scancel", cluster.submit("--hold", "--wrap", "true", user=5))
        got = serving.scrape_until(lambda got: got.total(ENDED, account="account5"), PATH)
    assert got.total(ENDED) == 25 + left + 1
    assert got.value(ENDED, state="unknown", account="account4") == 1
    assert got.total(ENDED, state="cancelled") == 24


def test_final_efficiency_by_account():
    conf = "JobAcctGatherFrequency=1"
    with Cluster(accounting=True, conf=conf) as cluster:
        with Exporter(*FLAGS, env=cluster.env) as serving:
            hold = (
                "import time; m = bytearray(b'x') * (200 << 20)\nwhile time.process_time() < 3: 0"
            )
            job = cluster.submit(
                "-c2", "--mem=400M", "--wrap", f'srun python3 -c "{hold}"; sleep 3'
            )
            used = "slurm_accounted_cpu_used_seconds_total"
            serving.scrape_until(lambda got: got.total(used), PATH)
            got = serving.scrape(PATH)
        elapsed = int(cluster.run("sacct", "-XPn", "-j", job, "-o", "ElapsedRaw"))
    assert got.value(used, account="account1") == pytest.approx(3, rel=0.15)
    assert got.total("slurm_accounted_cpu_allocated_seconds_total") == 2 * elapsed
    peak = got.total("slurm_accounted_memory_peak_byte_seconds_total")
    allocated = got.total("slurm_accounted_memory_allocated_byte_seconds_total")
    assert peak / allocated == pytest.approx(0.5, rel=0.1)


def test_two_servers_both_see_the_first_failure():
    flags = ("--refresh.min-interval=0s", "--slurm.new-counter-hold=15s")
    with Cluster() as cluster, Exporter(*flags, env=cluster.env) as serving:
        job = scrape_job(serving.address)
        with Prometheus(job, interval="2s") as quick, Prometheus(job, interval="5s") as slow:
            assert quick.wait_value("up == 1") == slow.wait_value("up == 1")
            cluster.run("scancel", cluster.submit("--hold", "--wrap", "true", user=1))
            cluster.submit("--wrap", "sleep 2; exit 1", user=2)
            for server in (quick, slow):
                for state in ("cancelled", "failed"):
                    assert server.wait_value(f'increase({ENDED}{{state="{state}"}}[5m]) > 0') >= 1
