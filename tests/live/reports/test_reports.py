"""The commands and the pages on a real cluster, as an ordinary account and in a real browser."""

import json
import re

import pytest

from tests.lab import browser, stories
from tests.lab.cctools import Catalog, Manager, Worker
from tests.lab.exporter import Exporter, run
from tests.lab.processes import wait_for
from tests.lab.slurm import Cluster
from tests.support.proxy import prefix_proxy

ORDINARY = 5
ODD_NAME = "<b>x</b>\x1b[31m[red]"
VERDICTS = {
    "memory": ("out_of_memory", "It ran out of memory", "--mem"),
    "timeout": ("time_limit", "Slurm stopped it at its time limit", "--time"),
    "node-failure": ("node_unavailable", "out of service", "without --nodelist"),
    "preempted": ("preempted", "It was preempted on c3", "without preemption"),
    "cancelled": ("cancelled_by_admin", "root, who is not its owner, cancelled it", "Ask"),
    "no-folder": ("output_not_writable", "could not open its input or output file", "--output"),
    "dependent": ("dependency_failed", "It will never start", "submit it again"),
    "over-limit": ("account_limit", "A limit of its user or account", "Wait until other jobs"),
    "maintenance": ("maintenance", "reserved for maintenance", "Wait until the maintenance"),
    "one-of-64": ("idle_cpus", "of its 64 CPUs busy", "Ask for --cpus-per-task=1"),
    "killed": ("killed_by_signal", "killed by signal 9", "output"),
}


@pytest.fixture(scope="module")
def cluster():
    with Cluster(conf=stories.CONF, accounting=True) as cluster:
        one_thread = "timeout 12 sh -c 'while :; do :; done'; true"
        wasteful = cluster.submit("-p", "gpu", "-w", "g2", "-c", 64, "--wrap", one_thread)
        odd = cluster.submit("-J", ODD_NAME, "--hold", "--wrap", "true", user=3)
        cluster.ids = stories.submit(cluster) | {"one-of-64": wasteful, "odd": odd}
        accounted = ("sacct", "-nP", "-o", "State", "-j", wasteful)
        wait_for(lambda: cluster.run(*accounted).split() == ["COMPLETED"] * 2, interval=0.5)
        yield cluster


def ask(cluster, *arguments, user=ORDINARY):
    done = run(*arguments, "--json", env=cluster.env, user=user)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


@pytest.mark.parametrize("key", VERDICTS)
def test_the_verdict(cluster, key):
    cause, verdict, next_step = VERDICTS[key]
    report = ask(cluster, "job", cluster.ids[key])
    assert report["cause"] == cause
    assert verdict in report["verdict"]
    assert next_step in report["next_step"]


def test_a_requeued_job_that_waits_for_its_failed_node(cluster):
    [failure] = ask(cluster, "job", cluster.ids["node-failure"])["findings"]
    assert failure["cause"] == "node_failure"
    assert "The node c2 failed" in failure["evidence"]
    assert failure["next_step"] == "If it starts again, it starts from the beginning."


def test_use_agrees_with_sacct(cluster):
    job = cluster.ids["one-of-64"]
    row = cluster.run("sacct", "-nP", "-o", "ElapsedRaw,TotalCPU", "-j", job).splitlines()[0]
    elapsed, minutes, seconds = map(float, re.split("[|:]", row))
    use = {each["resource"]: each for each in ask(cluster, "job", job)["use"]}
    assert (use["time"]["requested"], use["time"]["used"]) == (3600, elapsed)
    assert use["cpus"]["share"] == pytest.approx((60 * minutes + seconds) / elapsed / 64, rel=0.01)


def test_tasks_components_and_arrays(cluster):
    array, het = cluster.ids["array"], cluster.ids["het"]
    assert "exited with code 4" in ask(cluster, "job", f"{array}_4")["verdict"]
    whole = ask(cluster, "job", array)
    assert whole["verdict"] == "2 of 2 tasks ended badly."
    assert [sorted(each["jobs"]) for each in whole["findings"]] == [[f"{array}_3", f"{array}_4"]]
    assert "on c6" in ask(cluster, "job", f"{het}+1")["summary"]
    parts = ask(cluster, "job", het)["components"]
    assert sorted(each["job_id"] for each in parts) == [f"{het}+0", f"{het}+1"]


def test_only_a_waiting_job_costs_a_listing_of_the_queue(cluster):
    before = cluster.requests()["REQUEST_JOB_INFO"]
    running = ask(cluster, "job", cluster.ids["gpu"], user=1)
    ask(cluster, "job", cluster.ids["memory"])
    unknown = run("job", "99999", env=cluster.env, user=ORDINARY)
    assert cluster.requests()["REQUEST_JOB_INFO"] == before
    assert running["nodes"][0]["gpu_indices"] == [0]
    assert next(each["used"] for each in running["use"] if each["resource"] == "memory") > 0
    assert (unknown.returncode, unknown.stdout) == (1, "")
    assert "Slurm has no job 99999, in its queue or in accounting." in unknown.stderr
    assert ask(cluster, "job", cluster.ids["behind"])["job"]["queue_position"] == 2


def test_status_agrees_with_sinfo_and_squeue(cluster):
    report = ask(cluster, "status")
    held, _, _, cpus = map(int, cluster.run("sinfo", "-h", "-p", "all", "-o", "%C").split("/"))
    totals = report["totals"]
    assert report["title"] == f"Status of {cluster.name}"
    assert totals["cpus_in_use"] == {"count": held, "of": cpus}
    assert totals["running_jobs"] == cluster.states().count("RUNNING")
    assert totals["waiting_jobs"] == cluster.states().count("PENDING")
    causes = {each["cause"]: each for each in report["findings"]}
    assert {"node_down", "out_of_memory", "cancelled_by_admin"} <= causes.keys()
    assert "bad DIMM" in causes["node_down"]["evidence"]
    own = ask(cluster, "status", "--slurm.user=me", user=2)
    assert {each["job_id"] for each in own["jobs"]} == {
        cluster.ids[key] for key in ("within-limit", "over-limit")
    }
    assert "nodes" not in own


@pytest.fixture(scope="module")
def site(cluster):
    """The address of the pages behind a proxy, with a manager that has lost its worker."""
    tasks = [{"command": "sleep 900", "count": 3}]
    with Catalog() as catalog, Manager("workqueue", "fit", catalog, tasks=tasks) as manager:
        with Worker(manager, catalog=catalog):
            manager.wait_stats(tasks_on_workers=1)
        manager.wait_stats(workers_connected=0)
        flags = ("--slurm.publish-private", f"--workqueue.manager=localhost:{manager.port}")
        flags += ("--workqueue.stall-after=1s",)
        with (
            Exporter(*flags, env=cluster.env) as exporter,
            prefix_proxy("/hpc", exporter.port) as address,
        ):
            exporter.scrape()
            yield address


@pytest.fixture(scope="module")
def chromium():
    with browser.chromium() as started:
        yield started


@pytest.mark.parametrize(("size", "scheme"), [(browser.WIDE, "light"), (browser.NARROW, "dark")])
def test_from_the_status_to_a_failed_job_and_a_stalled_run(cluster, site, chromium, size, scheme):
    page = chromium.new_page(viewport=size, color_scheme=scheme, java_script_enabled=False)
    requested = []
    page.on("request", lambda request: requested.append(request.url))

    def arrives_at(verdict):
        page.locator("#verdict", has_text=verdict).wait_for()
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]

    def follow(link, verdict):
        page.get_by_role("link", name="Status", exact=True).click()
        arrives_at("of the cluster need")
        for closed in page.locator("#of_users summary").all():
            closed.click()
        page.locator("#of_users").get_by_role("link", name=link).click()
        arrives_at(verdict)

    def search(text, verdict):
        if page.locator("a.box").count():  # the page refreshes
            page.locator("a.box").click()
        page.get_by_role("textbox").fill(text)
        page.get_by_role("button", name="Find").click()
        arrives_at(verdict)

    page.goto(site)
    follow(re.compile(rf"^(Job )?{cluster.ids['memory']}( of|$)"), "It ran out of memory")
    follow("Run fit", "3 tasks wait with no workers")
    search(f" {cluster.ids['array']}_4 ", "It exited with code 4")
    search("FIT", "3 tasks wait with no workers")
    search(cluster.ids["het"], "It exited with code 5")
    page.get_by_role("link", name=f"{cluster.ids['het']}+1").first.click()
    page.get_by_role("heading", name=f"Job {cluster.ids['het']}+1").wait_for()
    search("99999", "Slurm has no job 99999")
    search(cluster.ids["odd"], "It is held")
    assert "<b>x</b>" in page.locator("#job").inner_text()
    assert all(each.startswith(site) for each in requested), requested
    background = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert (int(re.findall(r"\d+", background)[0]) < 128) == (scheme == "dark")


def test_a_job_that_the_controller_has_forgotten(cluster):
    """The last test, because it makes the controller forget."""
    stories.forget_ended_jobs(cluster)
    for key in ("memory", "preempted", "one-of-64"):
        assert ask(cluster, "job", cluster.ids[key])["cause"] == VERDICTS[key][0]
    assert ask(cluster, "job", cluster.ids["array"])["verdict"] == "2 of 2 tasks ended badly."
