"""Hours, restarts and endings by node, against real slurmdbd, MariaDB and Prometheus."""

import contextlib
import gzip
import http.client
import json
import random
import signal
import threading
import time
from collections import Counter

import pytest

from exporter.core.thresholds import Thresholds
from exporter.rules import files
from exporter.rules.tuning import Tuning
from exporter.slurm.parse.ranges import array_tasks
from tests.lab.exporter import Exporter, run
from tests.lab.processes import wait_for
from tests.lab.prometheus import Prometheus, scrape_job
from tests.lab.rest import Rest
from tests.lab.slurm import Cluster
from tools import output

FLAGS = ("--refresh.min-interval=1s", "--slurm.publish-private")
NO_HOLD = "--slurm.new-counter-hold=0s"
PATH = "/metrics?collect[]=queue"
ONLY_QUEUE = {"params": {"collect[]": ["queue"]}}
ENDED = "slurm_jobs_ended_total"
BY_NODE = "slurm_node_jobs_ended_total"
EPOCH = {"SLURM_TIME_FORMAT": "%s"}
RESOURCES = {"cpu": "cpu", "gpu": "gres/gpu", "memory_byte": "mem", "billing": "billing"}


@pytest.fixture(scope="module", params=["26.05", "22.05"])
def shared_cluster(request):
    with Cluster(request.param, accounting=True) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    yield shared_cluster
    shared_cluster.run("scancel", "--partition=cpu")
    shared_cluster.run("scancel", "--partition=gpu")
    wait_until_idle(shared_cluster)
    time.sleep(1)  # so that nothing has ended in the second in which the next exporter starts


def wait_until_idle(cluster):
    busy = {"PENDING", "RUNNING", "COMPLETING", "SUSPENDED"}
    wait_for(lambda: not busy & set(cluster.states()), 120, interval=0.3)


def sacct(cluster, since, fields, *options):
    start = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(since))
    command = ("sacct", "-aXDPn", "--noconvert", "-S", start, "-E", "now+1", "-o", fields)
    rows = cluster.run(*command, *options, env=EPOCH | {"TZ": "UTC"})
    return [row.split("|") for row in rows.splitlines()]


def accounted_seconds(cluster, since):
    """By resource and user, by sreport's rule: a suspension is taken off for CPUs alone."""
    seconds = Counter()
    for user, start, end, ran, tres in sacct(cluster, since, "User,Start,End,ElapsedRaw,AllocTRES"):
        held = dict(item.split("=") for item in tres.split(",") if item)
        for resource, name in RESOURCES.items():
            if name in held and end.isdecimal():
                amount = int(held[name].removesuffix("M")) << (20 if name == "mem" else 0)
                seconds[resource, user] += amount * (
                    int(ran) if name == "cpu" else int(end) - int(start)
                )
    return +seconds


def reported_seconds(cluster):
    """sreport's figures, after a rollup of the hours that are not over yet."""
    start, end = (
        time.strftime("%Y-%m-%dT%H:00:00", time.gmtime(time.time() + s)) for s in (-3600, 3600)
    )
    cluster.run("sacctmgr", "-i", "rollup", start, end, env={"TZ": "UTC"})
    rows = cluster.run(
        *("sreport", "-Pn", "-t", "seconds", "-T", ",".join(RESOURCES.values()), "cluster"),
        *("UserUtilizationByAccount", f"start={start}", f"end={end}", "format=Login,TresName,Used"),
        env={"TZ": "UTC"},
    )
    names, seconds = {name: resource for resource, name in RESOURCES.items()}, Counter()
    for user, name, used in (row.split("|") for row in rows.splitlines()):
        seconds[names[name], user] += int(used) << (20 if name == "mem" else 0)
    return +seconds


def served_seconds(got):
    seconds = Counter()
    for resource in RESOURCES:
        for labels, value in got.select(f"slurm_allocated_{resource}_seconds_total"):
            seconds[resource, labels["user"]] += value
    return +seconds


def history(got):
    prefixes = (ENDED, "slurm_accounted_", "slurm_ended_job_", "slurm_node_jobs_ended")
    return {
        (name, *sorted(labels.items())): round(value, 1)
        for name, series in got.series.items()
        for labels, value in series
        if name.startswith(prefixes) and value
    }


def run_a_mixed_load(cluster, restart):
    def sleep(seconds, *options, user):
        return cluster.submit(*options, "--wrap", f"sleep {seconds}", user=user)

    gpus = ("-p", "gpu", "--gres=gpu:2")
    long = sleep(3000, *gpus, "-c8", user=1)
    paused, requeued = sleep(3000, *gpus, "-c4", user=2), sleep(3000, *gpus, "-c2", user=3)
    resized = sleep(3000, "-N3", user=4)
    for job in (long, paused, requeued, resized):
        cluster.wait_state(job, "RUNNING")
    sleep(1, "--array=1-6", user=5)
    time.sleep(6)
    cluster.run("scontrol", "suspend", paused)
    cluster.run("scontrol", "requeue", requeued)
    cluster.run("scontrol", "update", f"job={resized}", "NumNodes=1")
    time.sleep(3)
    with restart():
        cluster.wait_state(sleep(2, *gpus, user=5), "COMPLETED")
        cluster.run("scontrol", "resume", paused)
    cluster.wait_state(requeued, "PENDING")
    cluster.run("scontrol", "update", f"job={requeued}", "StartTime=now")
    cluster.wait_state(requeued, "RUNNING")
    time.sleep(6)
    return long, paused, requeued, resized


def test_hours_agree_with_accounting(cluster, tmp_path):
    began, reported_before = int(time.time()), reported_seconds(cluster)
    stored = (*FLAGS, "--slurm.new-counter-hold=4s", f"--state.directory={tmp_path}")
    with contextlib.ExitStack() as stack:
        steady = [stack.enter_context(Exporter(*FLAGS, NO_HOLD, env=cluster.env))]
        if cluster.release == "26.05":
            for version in ("v0.0.45", "v0.0.42"):
                rest = Rest(cluster, version)
                steady.append(stack.enter_context(Exporter(*FLAGS, NO_HOLD, *rest.flags)))
        first = stack.enter_context(Exporter(*stored, env=cluster.env))
        jobs = [scrape_job(first.address, **ONLY_QUEUE)]
        jobs += [scrape_job(*(e.address for e in steady), job_name="steady", **ONLY_QUEUE)]
        for job in jobs[1:]:
            job["scrape_interval"] = "2s"
        # The counters are flat at the end, so a late scrape costs nothing. The short interval
        # keeps down what increase() extrapolates.
        prometheus = stack.enter_context(Prometheus(*jobs, interval="250ms"))
        prometheus.wait_value('up{job="hpc-exporter"} == 1')

        @contextlib.contextmanager
        def restart():
            first.signal(signal.SIGTERM)
            first.wait(30)
            yield
            same_address = f"--web.listen-address={first.address}"
            stack.enter_context(Exporter(*stored, same_address, env=cluster.env))

        running = run_a_mixed_load(cluster, restart)
        assert steady[0].scrape(PATH).total("slurm_allocated_gpu_seconds_total", user="user1") > 10
        cluster.run("scancel", *running)
        wait_until_idle(cluster)
        wait_for(lambda: not sacct(cluster, int(time.time()), "JobID", "-s", "R"))
        truth = accounted_seconds(cluster, began)
        assert {user for _, user in truth} == {f"user{n}" for n in range(1, 6)}

        def increases():
            series = 'slurm_allocated_{}_seconds_total{{job="hpc-exporter"}}'
            query = f"sum by (user) (increase({series}[1h]))"
            return {
                (resource, labels["user"]): value
                for resource in RESOURCES
                for labels, value in prometheus.query(query.format(resource))
            }

        def settled(figures, expected):
            with contextlib.suppress(TimeoutError):
                wait_for(lambda: figures() == expected, 30, interval=0.5)
            return figures()

        assert settled(increases, near := pytest.approx(dict(truth), rel=0.02)) == near
        for each in steady:
            assert settled(lambda e=each: served_seconds(e.scrape(PATH)), truth) == truth
        if cluster.release == "26.05":  # 22.05 reports nothing for an hour that is not over
            assert reported_seconds(cluster) - reported_before == truth
        by_commands = history(steady[0].scrape(PATH))
        for each in steady[1:]:
            assert settled(lambda e=each: history(e.scrape(PATH)), by_commands) == by_commands


def test_crashes_lose_no_run(cluster, tmp_path):
    """Each job has an account of its own, so that the counters tell the runs apart."""
    dice, began, accounts = random.Random(3), int(time.time()), []
    flags = (*FLAGS, NO_HOLD, f"--state.directory={tmp_path}")
    unused = [f"run{number}" for number in range(100)]
    cluster.run("sacctmgr", "-i", "add", "account", ",".join(unused))
    cluster.run("sacctmgr", "-i", "add", "user", "user6", f"account={','.join(unused)}")

    def submit():
        if unused:
            accounts.append(account := unused.pop())
            cluster.submit("-A", account, "--wrap", f"sleep {dice.randint(1, 2)}", user=6)

    def served(exporter):
        found = exporter.scrape(PATH).select(ENDED)
        return Counter({labels["account"]: runs for labels, runs in found if runs})

    lives = []  # what each process served last, and the time of the listing that it stored last
    for stop in (signal.SIGKILL,) * 4 + (signal.SIGTERM, signal.SIGKILL):
        with Exporter(*flags, env=cluster.env) as exporter:
            last, crash = Counter(), threading.Timer(dice.uniform(0.5, 4), exporter.signal, [stop])
            crash.start()
            with contextlib.suppress(OSError, http.client.HTTPException):
                while True:
                    submit()
                    last = served(exporter)
                    time.sleep(dice.uniform(0.1, 0.9))
            exporter.wait(30)
        stored = json.loads(gzip.decompress((tmp_path / "ledger.json.gz").read_bytes()))
        lives.append((last, stored["position"]["listed_until"] if stop == signal.SIGKILL else None))
        submit()
    wait_until_idle(cluster)
    with Exporter(*flags, env=cluster.env) as exporter:
        seen = {account for counts, _ in lives for account in counts}
        wait_for(lambda: seen | set(served(exporter)) == set(accounts), 30, interval=0.5)
        lives.append((served(exporter), None))
    ends = {account: int(end) for account, end in sacct(cluster, began, "Account,End")}
    for number, (counts, saved) in enumerate(lives):
        assert set(counts.values()) <= {1}
        again = {
            account for later, _ in lives[number + 1 :] for account in later if counts[account]
        }
        # A job is listed as completing for a moment after its end.
        assert [each for each in again if saved is None or ends[each] < saved - 2] == []


def test_the_alert_names_a_node_that_fails_all_users_jobs(cluster, tmp_path):
    output.write(tmp_path, files.rules(Tuning(Thresholds(failing_users_for=1))))
    rules = {"rule_files": [f"{tmp_path}/rules/cluster.yml"]}
    flags = (*FLAGS, NO_HOLD, f"--state.directory={tmp_path}")
    with (
        Exporter(*flags, env=cluster.env) as exporter,
        Prometheus(scrape_job(exporter.address, **ONLY_QUEUE), config=rules) as prometheus,
    ):
        alerts = 'ALERTS{alertname="SlurmNodeFailsJobs"}'
        failed = f'{BY_NODE}{{outcome="failed"}}'
        prometheus.wait_value("up == 1")
        time.sleep(1)
        array = cluster.submit("--array=1-12", "--exclusive", "--wrap", "sleep 1; exit 1", user=7)
        wait_until_idle(cluster)
        by_node = Counter(cluster.run("squeue", "-h", "-t", "all", "-j", array, "-o", "%N").split())
        got = exporter.scrape_until(lambda got: got.total(ENDED, state="failed") == 12, PATH)
        assert len(by_node) > 1
        assert {n: got.value(BY_NODE, node=n, outcome="failed") for n in by_node} == by_node
        assert got.select("slurm_node_failing_users") == []
        assert prometheus.query(alerts) == []
        for user in range(10, 15):
            cluster.submit("-w", "c1", "--wrap", "true", user=user)
            cluster.submit("-w", "c2", "--wrap", "exit 1", user=user)
        prometheus.wait_value(f'sum({failed}) == 17 and on () {alerts[:-1]}, alertstate="firing"}}')
        assert [labels["node"] for labels, _ in prometheus.query(alerts)] == ["c2"]
        prometheus.wait_value("slurm_node_failing_users == 5")
        exporter.signal(signal.SIGTERM)
        exporter.wait()

    def status():
        return " ".join(run("status", *FLAGS, env=cluster.env).stdout.split())

    named = "On c2, jobs of 5 users failed"
    with Exporter(*flags, env=cluster.env) as exporter:
        assert exporter.scrape(PATH).value("slurm_node_failing_users", node="c2") == 5
        assert named in exporter.get("/")[2].decode()
        assert named in status()
        cluster.submit("-w", "c2", "--wrap", "sleep 1", user=3)
        exporter.scrape_until(lambda got: not got.select("slurm_node_failing_users"), PATH)
        assert named not in exporter.get("/")[2].decode() + status()


def test_arrays_that_are_cancelled_before_they_are_listed(cluster):
    began = int(time.time())
    with Exporter(*FLAGS, NO_HOLD, env=cluster.env) as exporter:
        exporter.scrape(PATH)
        time.sleep(1)
        for user, which in ((1, ["{}"]), (2, ["{}_[3-50]"]), (3, ["--state=PENDING", "{}"])):
            array = cluster.submit("--array=1-50%2", "--wrap", "sleep 8; exit 1", user=user)
            # Without a listing, the range in accounting keeps the tasks that have started.
            running = ("JobID", "-s", "R", "-u", f"user{user}")
            wait_for(lambda asked=running: len(sacct(cluster, began, *asked)) == 2)
            cluster.run("scancel", *(word.format(array) for word in which))
        array = cluster.submit("--hold", "--array=1-50", "--wrap", "true", user=4)
        record = ("sacct", "-XPn", "-j", array, "-o", "JobID")
        wait_for(lambda: "_[" in cluster.run(*record))
        cluster.run("scancel", f"{array}_[11-50]")
        cluster.run("scancel", array)
        exporter.scrape(PATH)
        wait_until_idle(cluster)
        # Slurm need not keep a record of the 40 tasks that were cancelled apart from the rest.
        *_, known = array_tasks(cluster.run(*record))
        got = exporter.scrape_until(lambda got: got.total(ENDED) >= 150 + known, PATH, 20)
    assert [got.total(ENDED, account=f"account{n}") for n in range(1, 5)] == [50, 50, 50, known]
    assert got.total(ENDED, state="failed") == 4
