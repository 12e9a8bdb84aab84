"""Real managers, factories and workers as jobs of a real Slurm."""

import contextlib

import pytest

from tests.lab import sandbox
from tests.lab.cctools import Catalog, Factory, Manager, submit_workers
from tests.lab.exporter import Exporter, once
from tests.lab.processes import reserve_ports
from tests.lab.slurm import Cluster

EACH_SCRAPE = ("--refresh.min-interval=0s", "--slurm.new-counter-hold=0s")
PATH = "/metrics?collect[]=workqueue&collect[]=pilot&collect[]=job"


@pytest.fixture
def cluster():
    with Cluster(nodes=4) as started:
        yield started


def test_workers_time_out_while_tasks_wait_and_their_replacements_are_held(cluster):
    in_a_job = {"cluster": cluster, "properties": {"slurm_job_id": "$SLURM_JOB_ID"}}
    tasks = [{"command": "sleep 900", "count": 6}]
    with (
        Catalog() as catalog,
        Manager("taskvine", "fit", catalog, tasks=tasks, **in_a_job) as manager,
        Exporter(*EACH_SCRAPE, "--workqueue.catalog", catalog.address, env=cluster.env) as exporter,
    ):
        declared = "--comment project=fit"
        workers = submit_workers(cluster, manager, 2, sbatch=f"-t 10 {declared}")
        lost = submit_workers(cluster, manager, sbatch="-t 120", port=reserve_ports(1))
        got = exporter.scrape_until(
            lambda got: (
                got.value("workqueue_tasks_running") == 2
                and got.value("workqueue_pilot_unconnected_jobs", user="user1") == 1
            ),
            PATH,
        )
        label = f"localhost:{manager.port}"
        joined = {"manager": label, "job_id": manager.job_id, "method": "declared"}
        assert got.select("workqueue_manager_slurm_job_info") == [(joined, 1)]
        assert 3300 < got.value("workqueue_manager_time_left_seconds", manager=label) <= 3600
        ours = {"user": "user1", "project": "fit"}
        assert got.value("workqueue_pilot_jobs", state="running", **ours) == 2
        assert 400 < got.value("workqueue_pilot_time_left_seconds", **ours) <= 600
        assert got.total("workqueue_pilot_expiring_cpus", within="15m") == 2
        assert got.total("workqueue_pilot_expiring_cpus", within="6h") == 3
        assert got.value("workqueue_pilot_jobs_ended_total", state="timeout", **ours) == 0
        assert got.value("workqueue_pilot_idle_cores") == 0

        cluster.run("scancel", *lost)
        submit_workers(cluster, manager, 2, sbatch=f"--hold {declared}")
        for job_id in workers:
            cluster.run("scontrol", "update", f"jobid={job_id}", "TimeLimit=1")
        got = exporter.scrape_until(
            lambda got: (
                got.value("workqueue_pilot_jobs_ended_total", state="timeout", **ours) == 2
                and got.value("workqueue_workers_connected") == 0
            ),
            PATH,
            timeout=240,
        )
    # Slurm signals the tasks too, and a worker may still return them as done.
    assert got.value("workqueue_tasks_waiting") == 6 - got.value("workqueue_tasks_done_total") >= 4
    assert got.value("workqueue_workers_removed_total") == 2
    assert got.value("workqueue_pilot_recently_ended_jobs", state="timeout", **ours) == 2
    assert got.total("workqueue_pilot_jobs", state="running") == 0
    assert got.value("workqueue_pilot_pending_jobs", reason="JobHeldUser", **ours) == 2
    assert got.total("workqueue_pilot_jobs_ended_total", state="cancelled") == 1
    assert got.value("workqueue_pilot_unconnected_jobs") == 0
    got.assert_promtool_accepts()


@contextlib.contextmanager
def host_named(name):
    hosts = sandbox.ROOT / "hosts"
    before = hosts.read_text()
    hosts.write_text(f"{before}127.0.0.2 {name}\n")
    try:
        yield
    finally:
        hosts.write_text(before)


def test_a_work_queue_manager_by_its_host_with_idle_workers_of_a_factory_and_a_script(cluster):
    with (
        host_named("c2"),
        Catalog() as catalog,
        Manager("workqueue", "idle", catalog, cluster=cluster, sbatch=["-w", "c2"]) as manager,
    ):
        catalog.wait_listed('"idle"')
        others = [cluster.submit("-c", 16, "--wrap", "sleep 900", user=2) for _ in range(2)]
        sources = [
            f"--workqueue.catalog={catalog.address}",
            f"--workqueue.manager=c2:{manager.port}",
        ]
        with (
            Factory("workqueue", "idle", catalog, "-B", "-A account1", cluster=cluster, user=1),
            Exporter(*EACH_SCRAPE, "--slurm.max-jobs=3", *sources, env=cluster.env) as exporter,
        ):
            exporter.scrape_until(lambda got: got.value("workqueue_workers_connected") == 1, PATH)
            submit_workers(cluster, manager, cores=3)
            cluster.wait_state(others[-1], "RUNNING")
            got = exporter.scrape_until(
                lambda got: got.value("workqueue_pilot_idle_cores") == 4, PATH
            )
            dumps = cluster.requests()["REQUEST_JOB_INFO"]
            exporter.scrape(PATH)
            assert cluster.requests()["REQUEST_JOB_INFO"] == dumps + 1
    joined = {"manager": f"c2:{manager.port}", "job_id": manager.job_id, "method": "host"}
    assert got.select("workqueue_manager_slurm_job_info") == [(joined, 1)]
    assert got.value("workqueue_pilot_jobs", user="user1", state="running") == 2
    assert got.value("workqueue_pilot_unconnected_jobs") == 0
    assert got.value("workqueue_factory_workers_needed", user="user1") == 1
    assert got.labels("slurm_job_info", "name") == ["makeflow0", "manager", "wqWorker"]


def test_private_data_withholds_the_join_and_the_names():
    with (
        Cluster(nodes=4, conf="PrivateData=jobs") as cluster,
        Manager(project="fit-job$SLURM_JOB_ID", cluster=cluster) as manager,
    ):
        submit_workers(cluster, manager, sbatch="--hold")
        flags = ["--collect=pilot", "--workqueue.manager", manager.address]
        hidden = once(*flags, env=cluster.env)
        shown = once(*flags, "--slurm.publish-private", env=cluster.env)
    assert hidden.value("workqueue_pilot_jobs", state="pending", user="") == 1
    assert not [word for word in ("user1", "job_id", "fit-job") if word in hidden.text]
    assert shown.value("workqueue_pilot_jobs", state="pending", user="user1") == 1
    assert shown.value("workqueue_manager_slurm_job_info", job_id=manager.job_id) == 1
    assert not shown.select("workqueue_pilot_jobs_ended_total")


def test_the_demo_shows_why_its_manager_has_stalled():
    got = once("--demo")
    assert got.value("workqueue_manager_slurm_job_info", job_id=358392, method="host") == 1
    assert got.total("workqueue_pilot_recently_ended_jobs", user="user02", state="timeout") > 0
    assert got.total("workqueue_pilot_pending_jobs", user="user02") > 0
