"""Runs that go wrong in the commonest ways, from real programs to a real Alertmanager.

All run side by side, each as a user of its own, and their workers are Slurm jobs.
"""

import contextlib
import json
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from exporter.core.thresholds import Thresholds
from tests.lab.cctools import Catalog, Factory, Makeflow, Manager, own_folders, submit_worker
from tests.lab.exporter import Exporter
from tests.lab.processes import reserve_ports, wait_for
from tests.lab.prometheus import scrape_job
from tests.lab.slurm import Cluster
from tests.support import monitoring
from tests.support.workqueue import HEADERS, Server, listing

BAD, GOOD = "10.0.0.2", "10.0.0.3"
HEALTHY = ("user0", "user9")
TIMEOUT = 180


def bad_host(site):
    """As Parsl starts it: no project name, and a port that the exporter is not told."""
    manager = site.start(Manager(tasks=[{"command": "$TOOL 1", "count": 400}], user=1))
    submit_worker(site.cluster, manager, host=GOOD, cores=4, variables=["TOOL=sleep"])
    manager.wait_stats(tasks_on_workers=4, timeout=TIMEOUT)
    submit_worker(site.cluster, manager, host=BAD, variables=["TOOL=not-installed"])


def outlasting_tasks(site):
    tasks = [{"command": "sleep 900", "count": 9, "category": "long"}]
    manager = site.start(Manager("taskvine", "long", site.catalog, tasks=tasks, user=2))
    for _ in range(2):
        time_out(site, manager, 2)
    submit_worker(site.cluster, manager, user=2)


def timed_out_workers(site):
    manager = site.start(Manager(tasks=sleeping(9), port=site.ports[0], user=3))
    site.timed_out = time_out(site, manager, 3)


def impossible_worker_jobs(site):
    manager = site.start(Manager(project="never", catalog=site.catalog, tasks=sleeping(9), user=4))
    submit_worker(site.cluster, manager, "-t", "30-0", user=4)


def dead_factory(site):
    manager = site.start(Manager("taskvine", "fed", site.catalog, tasks=sleeping(9), user=5))
    options = ("-B", "-A account5")
    with Factory("taskvine", "fed", site.catalog, *options, cluster=site.cluster, user=5):
        manager.wait_stats(workers_connected=1, timeout=TIMEOUT)
    site.has_dead_factory = True
    site.cluster.run("scancel", "-u", "user5")


def hung_task(site, engine, user, port=None):
    tasks = [{"command": "sleep 100000 # secret-argument"}, {"count": 30}]
    manager = site.start(Manager(engine, tasks=tasks, port=port, user=user))
    if port:
        (manager.folder / "transactions").unlink()  # only the list of tasks can tell
    submit_worker(site.cluster, manager, cores=2, user=user)


def stuck_makeflow(site):
    """Rule 40 hangs, and the last eight need its output."""
    flow = ["true"] * 39 + ["sleep 100000"]
    options = ("-T", "slurm", "-J", 48, "-B", "-A account8", "-N", "blast")
    where = {"catalog": site.catalog, "cluster": site.cluster, "user": 8}
    site.start(Makeflow(flow, *options, after_last=8, **where))


def unlisted_makeflow_beside_a_factory(site):
    """Its jobs have the same names as the factory's. One is cancelled, and it does not notice."""
    where = {"cluster": site.cluster, "user": 10}
    manager = site.start(Manager("taskvine", "beside", site.catalog, tasks=sleeping(1), user=10))
    site.start(Factory("taskvine", "beside", site.catalog, "-B", "-A account10", **where))
    manager.wait_stats(workers_connected=1, timeout=TIMEOUT)
    site.start(Makeflow(["sleep 900"] * 3, "-T", "slurm", "-B", "-A account10", **where))
    running = ("squeue", "-h", "-u", "user10", "-t", "R", "-n", "makeflow2", "-o", "%i")
    job_id = wait_for(lambda: site.cluster.run(*running), TIMEOUT, interval=1)
    site.cluster.run("scancel", job_id)


def steady_makeflow(site):
    """Its manager has only three of the rules at a time."""
    port = reserve_ports(1)
    options = ("-T", "wq", "-p", port, "-J", 3)
    site.steady = site.start(Makeflow(["sleep 2"] * 120, *options, user=9))
    manager = SimpleNamespace(engine="workqueue", port=port)
    submit_worker(site.cluster, manager, cores=3, user=9)


def healthy_with_a_few_long_tasks(site):
    tasks = [{"command": "sleep 45", "count": 2, "category": "long"}]
    tasks.append({"command": "sleep 1", "count": 60, "category": "short"})
    manager = site.start(Manager("taskvine", "fine", site.catalog, tasks=tasks, user=0))
    submit_worker(site.cluster, manager, cores=4, user=0)
    site.healthy = manager


def sleeping(count):
    return [{"command": "sleep 900", "count": count}]


def time_out(site, manager, user):
    """Slurm's shortest limit is a minute, so the job's end is moved forward."""
    job_id = submit_worker(site.cluster, manager, user=user)
    manager.wait_stats(tasks_running=1, timeout=TIMEOUT)
    time.sleep(5)
    site.cluster.run("scontrol", "update", f"jobid={job_id}", "EndTime=now+2")
    manager.wait_stats(workers_connected=0, timeout=TIMEOUT)
    return job_id


def catalog_reply(site):
    """The real catalog's. A dead factory and its manager are aged, in place of a 5-minute wait."""
    records = json.loads(site.catalog.get("/query.json"))
    for each in records:
        if each["type"] == "vine_factory" and site.has_dead_factory:
            each["lastheardfrom"] -= 300
        if each.get("project") == "fed":
            each["starttime"] -= 300
    return HEADERS + listing(*records)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    for address in (BAD, GOOD):
        subprocess.run(["ip", "address", "replace", f"{address}/32", "dev", "lo"], check=True)
    with contextlib.ExitStack() as stack:
        site = SimpleNamespace(start=stack.enter_context, has_dead_factory=False)
        logs = site.start(own_folders())
        site.cluster = site.start(Cluster(nodes=4, conf="MinJobAge=10"))
        site.catalog, site.ports = site.start(Catalog()), (reserve_ports(1), reserve_ports(1))
        catalog = site.start(Server(lambda _: catalog_reply(site)))
        flags = [f"--workqueue.manager=127.0.0.1:{port}" for port in site.ports]
        flags += [f"--workqueue.catalog={catalog.address}", "--refresh.min-interval=1s"]
        flags += [f"--workqueue.log={logs}", "--workqueue.straggler-after=20s"]
        site.exporter = site.start(Exporter(*flags, env=site.cluster.env))
        limits = Thresholds(no_workers_for=30, cause_for=4)
        folder, scrape = tmp_path_factory.mktemp("rules"), scrape_job(site.exporter.address)
        site.prometheus, site.webhook = site.start(monitoring.alerting(folder, limits, scrape))
        scenes = [
            *(bad_host, outlasting_tasks, timed_out_workers, impossible_worker_jobs, dead_factory),
            *(stuck_makeflow, steady_makeflow, healthy_with_a_few_long_tasks),
            unlisted_makeflow_beside_a_factory,
            lambda site: hung_task(site, "workqueue", 6, site.ports[1]),
            lambda site: hung_task(site, "taskvine", 7),
        ]
        with ThreadPoolExecutor(len(scenes)) as pool:
            list(pool.map(lambda scene: scene(site), scenes))
        yield site
        assert not monitoring.failing_rules(site.prometheus)


def alert_text(site, name, user, cause):
    def with_cause():
        sent = site.webhook.alerts(alertname=name, user=user, severity="warning")
        texts = (alert["annotations"]["description"] for _, alert in sent)
        return next((text for text in texts if f" Cause {cause}: " in text), None)

    return wait_for(with_cause, TIMEOUT, interval=0.5)


def causes(site, user):
    return site.exporter.scrape().labels("workqueue_manager_cause_info", "cause", user=user)


def test_tasks_that_exit_127_on_one_host(site):
    assert f'fail on host "{BAD}"' in alert_text(site, "WorkQueueBadHost", "user1", "bad_host")
    assert causes(site, "user1") == ["bad_host"]
    got = site.exporter.scrape()
    by_host = "workqueue_worker_task_results_total"
    assert got.value(by_host, host=BAD, outcome="failure") > 10
    assert got.value(by_host, host=BAD, outcome="success") == 0
    assert got.value(by_host, host=GOOD, outcome="failure") == 0


def test_tasks_that_outlast_their_workers(site):
    alert_text(site, "WorkQueueTasksOutlastWorkers", "user2", "tasks_outlast_workers")
    assert site.exporter.scrape().value("workqueue_workers_joined_total", user="user2") >= 2


@pytest.mark.parametrize(
    ("user", "cause"),
    [("user3", "workers_timed_out"), ("user4", "worker_jobs_pending"), ("user5", "factory_silent")],
)
def test_each_reason_for_having_no_workers_has_its_own_sentence(site, user, cause):
    text = alert_text(site, "WorkQueueNoWorkers", user, cause)
    assert re.findall(r"Cause (\w+):", text) == [cause]


def test_a_dead_factory_has_an_alert_of_its_own(site):
    alert_text(site, "WorkQueueFactorySilent", "user5", "factory_silent")


def test_the_cause_stays_when_slurm_has_forgotten_the_worker_job(site):
    wait_for(lambda: not site.cluster.states(site.timed_out), TIMEOUT, interval=1)
    site.exporter.scrape_until(
        lambda got: not got.select("workqueue_pilot_recently_ended_jobs", user="user3")
    )
    assert set(causes(site, "user3")) - {"tasks_failing"} == {
        "workers_timed_out"
    }  # if one was killed


@pytest.mark.parametrize("user", ["user6", "user7"], ids=["listed", "logged"])
def test_a_task_that_hangs(site, user):
    alert_text(site, "WorkQueueStraggler", user, "straggler")
    got = site.exporter.scrape()
    assert got.value("workqueue_oldest_task_seconds", user=user) > 20
    assert bool(got.select("workqueue_task_results_total", user=user)) == (user == "user7")
    assert "secret" not in got.text + site.exporter.log


def test_the_time_to_finish_is_that_of_the_whole_makeflow(site):
    site.steady.wait(TIMEOUT)
    log = (site.steady.folder / "flow.makeflowlog").read_text()
    end = int(re.search(r"# COMPLETED (\d+)", log)[1]) / 1e6
    query = 'workqueue_time_to_finish_seconds{user="user9"}[10m]'
    (series,) = site.prometheus.api("query", query=query)["result"]
    estimates = [(float(value), end - moment) for moment, value in series["values"]]
    assert max(true for _, true in estimates) > 15
    for estimate, true in estimates:
        assert estimate == pytest.approx(true, rel=0.5, abs=8)


def test_runs_that_will_never_finish_have_no_time_to_finish(site):
    doomed = 'workqueue_time_to_finish_seconds{user=~"user[2-7]"}'
    assert not site.prometheus.query(f"max_over_time({doomed}[10m])")


def test_a_makeflow_that_is_stuck_at_39_of_48_rules(site):
    assert '(project "blast")' in alert_text(
        site, "WorkQueueWorkflowStuck", "user8", "workflow_stuck"
    )
    got = site.exporter.scrape()
    rules = got.select("workqueue_workflow_rules", user="user8")
    counts = {labels["state"]: count for labels, count in rules if count}
    assert counts == {"completed": 39, "running": 1, "waiting": 8}
    assert not got.select("workqueue_workflow_time_to_finish_seconds", user="user8")


def test_a_makeflow_that_waits_for_a_job_that_has_ended(site):
    alert_text(site, "WorkQueueWorkflowStuck", "user10", "rule_job_ended")


def test_makeflows_jobs_are_never_workers_that_do_not_connect(site):
    unconnected = 'workqueue_pilot_unconnected_jobs{user="user10"}'
    assert not site.prometheus.query(f"max_over_time({unconnected}[10m]) > 1")  # the factory's own
    assert not site.exporter.scrape().value("workqueue_pilot_unconnected_jobs", user="user10")


def test_the_dashboard_shows_causes_and_workflows(site):
    for panel, target in monitoring.targets(monitoring.dashboards()["workqueue"]):
        if panel["title"].startswith(("Causes", "Workflows")):
            query = monitoring.interpolated(target["expr"])
            assert site.prometheus.query(f"last_over_time(({query})[10m:2s])"), panel["title"]


def test_healthy_and_finished_runs_never_had_a_cause_or_a_warning(site):
    site.healthy.wait_stats(tasks_done=62, timeout=TIMEOUT)
    site.exporter.scrape_until(lambda got: got.value("workqueue_end_time_seconds", user="user9"))
    for kind in ("manager", "workflow"):
        series = f'workqueue_{kind}_cause_info{{user=~"{"|".join(HEALTHY)}"}}'
        assert not site.prometheus.query(f"max_over_time({series}[10m])")
    assert not [alert for user in HEALTHY for alert in site.webhook.alerts(user=user)]
