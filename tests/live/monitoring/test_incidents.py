"""The two reference incidents, from real Slurm and Work Queue to a webhook."""

import contextlib
import signal
from types import SimpleNamespace

import pytest

from exporter.rules.thresholds import Thresholds
from tests.lab import cctools
from tests.lab.exporter import Exporter
from tests.lab.processes import wait_for
from tests.lab.slurm import Cluster
from tests.support.monitoring import alerting, failing_rules

MAX_JOBS = 5
VIEWS = ("roomy", "capped")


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
        groups = []
        for view in VIEWS:
            exporter = Exporter("--refresh.min-interval=1s", *flags[view], env=cluster.env)
            stack.enter_context(exporter)
            groups.append({"targets": [exporter.address], "labels": {"cluster": view}})
        scrape = {"job_name": "hpc-exporter", "static_configs": groups}
        folder, limits = tmp_path_factory.mktemp("rules"), Thresholds(no_workers_for=4)
        prometheus, webhook = stack.enter_context(alerting(folder, limits, scrape))
        prometheus.wait_value('hpc_exporter_omitted{cluster="capped", collector="job"} > 0')
        yield SimpleNamespace(
            cluster=cluster, manager=manager, prometheus=prometheus, webhook=webhook
        )
        assert not failing_rules(prometheus)
        sent = {alert["labels"]["alertname"] for _, alert in webhook.alerts()}
        assert sent <= {"SlurmJobKilled", "WorkQueueNoWorkers"}


@pytest.mark.parametrize("death", ["kill -9 $$", "sh -c 'kill -9 $$'"], ids=["script", "program"])
def test_a_gpu_job_killed_by_signal_9_reaches_its_user(site, death):
    trigger = cctools.new_folder() / "kill"
    script = f"until [ -e {trigger} ]; do sleep 0.2; done; {death}"
    job_id = site.cluster.submit("-J", "bash", "-p", "gpu", "--gres=gpu:a100:1", "--wrap", script)
    site.prometheus.wait_value(f'slurm_job_state{{job_id="{job_id}", state="running"}}')
    assert not site.webhook.alerts(job_id=job_id)

    trigger.touch()

    for view in VIEWS:
        receiver, alert = site.webhook.wait_alert(job_id=job_id, cluster=view)
        assert (receiver, alert["labels"]["user"]) == ("users", "user1")
        assert alert["annotations"]["description"] == (
            f'Job {job_id} ("bash") of user1 was killed by signal 9 in partition gpu. '
            "It held 1 GPU."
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
        assert alert["annotations"]["description"].endswith(
            '(project "ForceBalance") of "user2" has 91 tasks waiting and no workers.'
        )
