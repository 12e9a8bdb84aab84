"""Incidents, from real Slurm and Work Queue to a webhook and a mailbox."""

import contextlib
import signal
import urllib.request
from types import SimpleNamespace

import pytest

from exporter.core.thresholds import Thresholds
from tests.lab import cctools
from tests.lab.exporter import Exporter
from tests.lab.processes import wait_for
from tests.lab.slurm import Cluster
from tests.support.monitoring import alerting, failing_rules

MAX_JOBS = 5
VIEWS = ("roomy", "capped")
LOST_GPU_PARTITION = {
    *("SlurmPartitionDown", "SlurmPartitionCapacityLost"),
    *("SlurmGpuCapacityLost", "SlurmNodeDrained"),
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """One exporter queries the manager. The other reads a catalog, and is over its cap of jobs."""
    with contextlib.ExitStack() as stack:
        cluster = stack.enter_context(Cluster(nodes=4))
        catalog = stack.enter_context(cctools.Catalog())
        manager = stack.enter_context(cctools.Manager("workqueue", "ForceBalance", catalog, user=2))
        for _ in range(MAX_JOBS):  # each goes before the victim under the cap
            cluster.run("salloc", "--no-shell", "-A", "account3", "-c", 8, "-t", 60, user=3)
        cluster.run("salloc", "--no-shell", "-p", "gpu", "--gres=gpu:2", "-t", 60, user=3)
        flags = {
            "roomy": [f"--workqueue.manager={manager.address}"],
            "capped": [f"--workqueue.catalog={catalog.address}", f"--slurm.max-jobs={MAX_JOBS}"],
        }
        groups, exporters = [], {}
        for view in VIEWS:
            exporter = Exporter("--refresh.min-interval=1s", *flags[view], env=cluster.env)
            exporters[view] = stack.enter_context(exporter)
            groups.append({"targets": [exporter.address], "labels": {"cluster": view}})
        scrape = {"job_name": "hpc-exporter", "static_configs": groups}
        folder, limits = tmp_path_factory.mktemp("rules"), Thresholds(no_workers_for=4, node_for=4)
        prometheus, webhook = stack.enter_context(alerting(folder, limits, scrape))
        prometheus.wait_value('hpc_exporter_omitted{cluster="capped", collector="job"} > 0')
        yield SimpleNamespace(
            cluster=cluster,
            exporters=exporters,
            manager=manager,
            prometheus=prometheus,
            webhook=webhook,
        )
        assert not failing_rules(prometheus)
        sent = {alert["labels"]["alertname"] for _, alert in webhook.alerts()}
        assert sent <= {"SlurmJobKilled", "WorkQueueNoWorkers", *LOST_GPU_PARTITION}


@pytest.mark.parametrize("death", ["kill -9 $$", "sh -c 'kill -9 $$'"], ids=["script", "program"])
def test_a_gpu_job_killed_by_signal_9_reaches_its_user(site, death):
    trigger = cctools.new_folder() / "kill"
    script = f"until [ -e {trigger} ]; do sleep 0.2; done; {death}"
    job_id = site.cluster.submit("-J", "bash", "-p", "gpu", "--gres=gpu:a100:1", "--wrap", script)
    site.prometheus.wait_value(f'slurm_job_state{{job_id="{job_id}", state="running"}}')
    assert not site.webhook.alerts(job_id=job_id)
    node = site.cluster.run("squeue", "-h", "-o%N", "-j", job_id).strip()

    trigger.touch()

    for view in VIEWS:
        receiver, alert = site.webhook.wait_alert(job_id=job_id, cluster=view)
        assert (receiver, alert["labels"]["user"]) == ("users", "user1")
        assert alert["annotations"]["description"].startswith(
            f'Job {job_id} ("bash") of user1 was killed by signal 9 on {node} in partition gpu. '
            "It held 1 GPU. Cause: "
        )
    running = site.prometheus.wait_value('sum(slurm_queue_jobs{cluster="capped", state="running"})')
    assert running > MAX_JOBS


def test_tasks_waiting_with_all_workers_gone_reach_their_user(site):
    with cctools.Worker(site.manager, user=2) as worker:
        site.manager.wait_stats(workers_connected=1)
        site.manager.submit("sleep 600", count=91)
        site.prometheus.wait_value('workqueue_tasks_on_workers{cluster="roomy"} == 1')
        assert not site.webhook.alerts(alertname="WorkQueueNoWorkers")

        worker.signal(signal.SIGTERM)
        wait_for(lambda: not worker.running)

    for view in VIEWS:  # Work Queue reports to its catalog once a minute
        receiver, alert = site.webhook.wait_alert(180, alertname="WorkQueueNoWorkers", cluster=view)
        assert (receiver, alert["labels"]["severity"]) == ("users", "warning")
        assert alert["labels"]["manager"].endswith(f":{site.manager.port}")
        assert (
            '(project "ForceBalance") of "user2" has 91 tasks waiting and no workers. '
            "Cause workers_lost: "
        ) in alert["annotations"]["description"]


def test_a_crashed_task_is_named_in_a_mail_and_a_users_own_signals_are_not(site):
    cluster = site.cluster
    stopped = {
        name: cluster.submit("--wrap", "exec sleep 600", user=4) for name in ("TERM", "USR1")
    }
    for name, job_id in stopped.items():
        cluster.wait_state(job_id, "RUNNING")
        cluster.run("scancel", "--full", f"--signal={name}", job_id, user=4)
        site.prometheus.wait_value(f'slurm_job_state{{job_id="{job_id}", state="failed"}}')
    script = '[ "$SLURM_ARRAY_TASK_ID" != 4 ] || kill -SEGV $$'
    array = cluster.submit("-J", "scan", "--array=3-5", "--wrap", script, user=4)

    _, alert = site.webhook.wait_alert(user="user4", cluster="roomy")

    own_id = alert["labels"]["job_id"]
    task, node = cluster.run("squeue", "-h", "-tall", "-o%i %N", "-j", own_id).split()
    assert task == f"{array}_4"
    mail = wait_for(lambda: "".join(site.webhook.mailbox.texts("user4@localhost")))
    assert f'Job {task} ("scan") of user4 was killed by signal 11 on {node} ' in mail
    assert "Cause: killed_by_signal." in mail
    assert f"var-job_id={own_id}\n" in mail
    assert {each["labels"]["job_id"] for _, each in site.webhook.alerts(user="user4")} == {own_id}
    for link, words in {"page_url": task, "runbook_url": 'id="slurmjobkilled"'}.items():
        url = alert["annotations"][link].replace("localhost:9341", site.exporters["roomy"].address)
        with urllib.request.urlopen(url, timeout=30) as page:
            assert words in page.read().decode()


def test_a_gpu_partition_that_a_health_check_drained_reaches_the_operators(site):
    nodes = site.cluster.run("sinfo", "-h", "-pgpu", "-o%N").strip()
    site.cluster.run("scontrol", "update", "partition=gpu", "state=down")
    site.cluster.run("scontrol", "update", f"node={nodes}", "state=drain", "reason=NHC: no GPU")

    for name in LOST_GPU_PARTITION:
        receiver, alert = site.webhook.wait_alert(alertname=name, cluster="roomy")
        assert (receiver, alert["labels"]["partition"]) == ("operators", "gpu")
    for line in ('drained for a fault: "NHC: no GPU"', "Partition gpu of cluster roomy is down"):
        wait_for(lambda line=line: line in "".join(site.webhook.mailbox.texts("root@localhost")))
