"""Follows every link from `/` in a real browser, on a real cluster that has a past."""

import re
from collections import Counter
from urllib.parse import parse_qs, urldefrag, urlsplit

import pytest

from tests.lab import browser, history
from tests.lab.exporter import Exporter
from tests.lab.processes import wait_for
from tests.support.proxy import prefix_proxy

PRIVATE = r"user\d|account\d|secret|physics|science|\bc[1-6]\b|\bg[12]\b|NHC"
LOOK = """() => ({
    links: [...document.links].map(each => each.href),
    anchors: [...document.querySelectorAll('[id]')].map(each => each.id),
    text: document.body.innerText,
    width: document.documentElement.scrollWidth,
})"""


@pytest.fixture(scope="module")
def cluster():
    """Both GPU nodes are drained. Jobs of four users fail on c3, and succeed on c1."""
    with history.cluster_with_a_past(days=1, jobs_a_day=40, conf="MinJobAge=3600") as cluster:
        for node, script, state in (("c1", "true", "COMPLETED"), ("c3", "false", "FAILED")):
            options = ("-J", "secret", "-w", node, "--wrap", script)
            for job in [cluster.submit(*options, user=user) for user in (1, 2, 3, 4)]:
                cluster.wait_state(job, state)
        running = cluster.submit("-J", "secret", "-N2", "-w", "c[5-6]", "--wrap", "sleep 3000")
        cluster.submit("-J", "secret", "-d", f"afterok:{running}", "--wrap", "true", user=2)
        cluster.submit("-J", "secret", "--array=1-3", "--hold", "--wrap", "true", user=3)
        cluster.run("scontrol", "update", "nodename=g[1-2]", "state=drain", "reason=NHC: no GPU")
        reserve = ("reservationname=secret", "starttime=now+2days", "duration=60", "flags=maint")
        cluster.run("scontrol", "create", "reservation", *reserve, "users=root", "nodes=c[1-2]")
        cluster.wait_state(running, "RUNNING")
        yield cluster


@pytest.fixture(scope="module")
def page():
    with browser.chromium() as chromium:
        yield chromium.new_page(viewport=browser.NARROW, java_script_enabled=False)


def crawl(page, site, *more):
    """The HTML of every page that can be reached, by its address."""
    pages, anchors, wanted, waiting = {}, {}, set(), [site, f"{site}?since=3d"]
    waiting += more
    while waiting:
        address = waiting.pop()
        if address in pages:
            continue
        assert address.startswith(site)
        if address.removeprefix(site) in ("metrics", "sd", "-/healthy"):
            answer = page.request.get(address)
            pages[address] = ""
            assert answer.status == 200, address
            continue
        answer = wait_for(lambda a=address: (got := page.goto(a)).status != 202 and got)
        pages[address], seen = answer.text(), page.evaluate(LOOK)
        assert answer.status == 200, (address, seen["text"])
        assert seen["width"] <= browser.NARROW["width"], address
        anchors[address] = seen["anchors"]
        links = list(map(urldefrag, seen["links"]))
        wanted.update(each for each in links if each.fragment)
        waiting += [each.url for each in links]
    assert [each for each in wanted if each.fragment not in anchors[each.url]] == []
    return pages


def kind_of(address, site):
    parts = urlsplit(address.removeprefix(site))
    return " ".join([parts.path.partition("/")[0], *parse_qs(parts.query)]).strip()


def test_no_link_is_dead(cluster, page):
    """A crawler is quicker than a person, so it gets a larger budget."""
    flags = ("--slurm.publish-private", "--slurm.probes-per-minute=1000")
    with Exporter(*flags, env=cluster.env) as exporter, prefix_proxy("/hpc", exporter.port) as site:
        wait_for(lambda: page.goto(site) and "fails jobs" in page.inner_text("#findings"))
        problems, totals = page.inner_text("#findings"), page.inner_text("#totals")
        page.goto(f"{site}node/c3")
        assert "it fails jobs" in page.inner_text("#verdict")
        kinds = Counter(kind_of(each, site) for each in crawl(page, site, f"{site}jobs?since=3d"))
    assert "On c3, jobs of 4 users failed" in problems
    assert "2 of the 2 nodes of partition gpu" in problems
    assert re.search(r"GPUs free\s+0 of 8\s+Next maintenance, of 2 nodes\s+20\d\d", totals)
    assert (kinds["node"], kinds["job"] > 50) == (8, True)
    assert {"jobs user", "jobs account", "jobs partition", "nodes name", "list", "runbook"} <= {
        *kinds
    }


def test_nothing_private_can_be_reached(cluster, page):
    """The last test, because it changes the cluster."""
    cluster.add_lines("slurm.conf", "PrivateData=accounts,jobs,nodes,reservations,usage,users")
    cluster.run("scontrol", "reconfigure")
    wait_for(lambda: "reservations" in cluster.run("scontrol", "show", "config", check=False))
    with Exporter(env=cluster.env) as exporter, prefix_proxy("/hpc", exporter.port) as site:
        pages = crawl(page, site)
        assert re.search(r"Running jobs</dt><dd>1<", pages[site])
        for address, text in pages.items():
            shown = text.replace("c[1-4]", "") if "runbook" not in address else ""
            assert not re.findall(PRIVATE, re.sub("(?s)<style>.*</style>", "", shown)), address
        answers = set()
        for name in ("user1", "account1", "secret", "c3", "nothing"):
            assert page.goto(f"{site}find?name={name}").status == 404
            answers.add(page.inner_text("#verdict").replace(name, ""))
        assert len(answers) == 1
        for path in ("job/9000000", "jobs", "node/c3", "nodes"):
            assert page.goto(site + path).status == 403
            assert "Log in to the cluster and run" in page.inner_text("#verdict")
        for path in ("?list=running", "?list=drained", "?list=partition-gpu"):
            assert page.goto(site + path).status == 404
