"""A real catalog, and the ways in which one fails."""

import json
import signal
import subprocess
import time

import pytest

from tests.lab.cctools import (
    ENGINES,
    Catalog,
    Factory,
    Foreman,
    Manager,
    Worker,
    environment,
    program,
)
from tests.lab.exporter import Exporter, once, run
from tests.lab.prometheus import Prometheus, scrape_job
from tests.support.workqueue import HEADERS, REFERENCE, Server, figures, listing, record, series

EACH_SCRAPE = "--refresh.min-interval=0s"


@pytest.fixture
def catalog():
    with Catalog() as started:
        yield started


def test_prometheus_sees_real_managers_of_both_engines(catalog):
    with (
        Manager("workqueue", "it's wq", catalog, tasks=[{"count": 4, "category": "fit"}]),
        Manager("taskvine", "vine", catalog, tasks=[{"count": 2}]),
        Exporter(EACH_SCRAPE, env={"CATALOG_HOST": catalog.address}) as exporter,
        Prometheus(scrape_job(exporter.address)) as prometheus,
    ):
        assert prometheus.wait_value("sum(workqueue_tasks_waiting) == 6") == 6
        waiting = 'workqueue_category_tasks_waiting{project="it\'s wq",category="fit"}'
        assert prometheus.wait_value(waiting) == 4
        got = exporter.scrape()
        assert got.labels("workqueue_manager_info", "engine") == ["taskvine", "workqueue"]
        assert got.total("hpc_exporter_records_skipped_total") == 0
        got.assert_promtool_accepts()


@pytest.mark.parametrize("engine", ENGINES)
def test_a_real_factory(catalog, engine):
    with Manager(engine, "fed", catalog, tasks=[{"count": 1}]):
        catalog.wait_listed('"fed"')
        with Factory(engine, "fe.", catalog, "--factory-name", "mill", workers=2):
            catalog.wait_listed("_factory")
            got = once("--workqueue.catalog", catalog.address, "--workqueue.project=fed")
    assert got.value("workqueue_factory_info", name="mill", project="fe.", engine=engine) == 1
    assert got.value("workqueue_factory_workers_needed") == 2
    assert got.value("workqueue_factory_managers") == 1


def test_a_real_foreman_in_no_catalog_counts_once():
    with (
        Manager("workqueue", tasks=[{"command": "sleep 300", "count": 2}]) as manager,
        Foreman(manager, "unlisted", None) as foreman,
        Worker(foreman, cores=2),
        Exporter(
            EACH_SCRAPE, *(f"--workqueue.manager={each.address}" for each in (manager, foreman))
        ) as exporter,
    ):
        got = exporter.scrape_until(
            lambda got: got.value("workqueue_foreman_tasks_on_workers") == 2, timeout=60
        )
    assert got.value("workqueue_foreman_info", parent=manager.address) == 1
    assert got.total("workqueue_tasks_on_workers") == got.total("workqueue_provided_cores") == 2


def test_a_real_foremans_tasks_and_cores_count_once(catalog):
    tasks = [{"command": "sleep 300", "count": 2}]
    with (
        Manager("workqueue", tasks=tasks) as manager,
        Foreman(manager, "middle", catalog) as foreman,
        Worker(foreman, cores=2),
        Exporter(
            EACH_SCRAPE,
            f"--workqueue.catalog={catalog.address}",
            f"--workqueue.manager={manager.address}",
            "--workqueue.allow=127.0.0.1",
        ) as exporter,
    ):
        got = exporter.scrape_until(
            lambda got: got.value("workqueue_foreman_tasks_on_workers") == 2, timeout=120
        )
    assert got.value("workqueue_foreman_info", project="middle", parent=manager.address) == 1
    assert got.total("workqueue_tasks_unfinished") == 2
    assert got.total("workqueue_tasks_on_workers") == 2
    assert got.total("workqueue_tasks_submitted_total") == 2
    assert got.total("workqueue_category_tasks_running") == 2
    assert got.total("workqueue_provided_cores") == 2
    assert got.total("workqueue_worker_tasks_running") == 2
    assert got.value("workqueue_workers_connected", project="middle") == 1


def test_the_catalogs_own_pages_read_as_its_json(catalog):
    catalog.send(record(name=None, address=None, lastheardfrom=None, project="a <b> & c | d"))
    catalog.wait_listed("wq_master")
    expected = figures(series(catalog.get("/query.json")))
    assert expected["workqueue_tasks_waiting"][0][1] == 3
    for path in ("/detail/127.0.0.1:9123:localhost", "/query.text"):
        assert figures(series(catalog.get(path))) == expected
    command = [program("work_queue_status"), "-l"]
    printed = subprocess.check_output(command, env=environment(catalog), text=True, timeout=60)
    assert figures(series(printed)) == expected


def test_a_sender_cannot_override_what_the_catalog_knows_of_it(catalog):
    catalog.send(record(name="ghost", address="192.0.2.1", lastheardfrom=2**40))
    catalog.wait_listed("wq_master")
    got = once("--workqueue.catalog", catalog.address)
    assert got.value("workqueue_last_report_time_seconds", manager="localhost:9123") <= time.time()


def test_one_broken_record_in_a_real_catalog(catalog):
    catalog.send(record())
    catalog.send(json.dumps(record(port=1, tasks_waiting="@")).replace('"@"', "1e999"))
    catalog.wait_listed(":inf")
    got = once("--workqueue.catalog", catalog.address)
    assert got.labels("workqueue_tasks_waiting", "manager") == ["localhost:9123"]
    assert got.value("hpc_exporter_records_skipped_total") == 1


def test_a_catalog_that_freezes_stops_and_comes_back(catalog):
    def assert_only_the_file_is_served(got):
        assert got.value("hpc_exporter_source_up", source=f"catalog:{catalog.address}") == 0
        assert figures(got) == figures(series(REFERENCE.read_text()))

    catalog.send(record())
    sources = [f"--workqueue.catalog={catalog.address}", f"--workqueue.file={REFERENCE}"]
    with Exporter(EACH_SCRAPE, "--refresh.timeout=6s", *sources) as exporter:
        exporter.scrape_until(lambda got: got.total("workqueue_tasks_waiting") == 94)
        catalog.signal(signal.SIGSTOP)
        assert exporter.scrape(scrape_timeout=1).total("workqueue_tasks_waiting") == 94
        assert_only_the_file_is_served(exporter.scrape())
        catalog.stop()
        assert_only_the_file_is_served(exporter.scrape())
        assert "Connection refused" in exporter.get("/")[2].decode()
        with Catalog(catalog.port) as again:
            again.send(record())
            exporter.scrape_until(lambda got: got.total("workqueue_tasks_waiting") == 94)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ("", "not HTTP"),
        ("SSH-2.0-x\n", "not HTTP"),
        ("HTTP/1.1 503 Busy\n\n[]", "HTTP 503"),
        (HEADERS + "<html>", "holds no listing"),
        (HEADERS + listing(record(), record(port=2))[:-3], "cut short"),
        (lambda _: HEADERS + " " * (65 << 20), "limit of 64 MiB"),
    ],
    ids=range(6),
)
def test_a_bad_reply_is_a_failed_source(reply, cause):
    with Server(reply) as server:
        done = run("once", "--workqueue.catalog", server.address)
    assert (done.returncode, cause in done.stderr) == (1, True), done.stderr
    assert "workqueue_" not in done.stdout


def test_a_live_catalogs_managers_are_judged_as_of_now():
    old = record(lastheardfrom=int(time.time()) - 301)
    with Server(
        HEADERS + listing(old, old | {"type": "wq_factory", "workers_needed": 1})
    ) as server:
        got = once("--workqueue.catalog", server.address, env={"PYTHONDEVMODE": "1"})
    assert got.value("workqueue_manager_reporting") == got.value("workqueue_factory_reporting") == 0
    assert not got.select("workqueue_tasks_waiting") + got.select(
        "workqueue_factory_workers_needed"
    )


@pytest.mark.parametrize(
    ("flags", "ports"),
    [
        (["--workqueue.project=a"], [1, 3]),
        (["--workqueue.project=a.*", "--workqueue.user=u.1"], [1, 2]),
        (["--slurm.user=u.1"], [1]),
        (["--slurm.user=u.1", "--workqueue.user=u2"], [3]),
    ],
)
def test_filters(flags, ports):
    owners = [(1, "a", "u.1"), (2, "ab", "ux1"), (3, "a", "u2")]
    reply = listing(*(record(port=n, project=p, owner=user) for n, p, user in owners))
    with Server(HEADERS + reply) as server:
        got = once("--no-slurm", "--workqueue.catalog", server.address, *flags)
    assert got.labels("workqueue_manager_info", "manager") == [f"host1:{n}" for n in ports]


def test_the_variables_of_cctools_name_the_catalogs_unless_a_flag_does():
    with Server(HEADERS + listing(record())) as one, Server(HEADERS + listing(record())) as two:
        env = {"CATALOG_HOST": f"127.0.0.1,{two.address}", "CATALOG_PORT": one.port}
        both, flagged = once(env=env), once("--workqueue.catalog", two.address, env=env)
    assert both.total("hpc_exporter_source_up") == 2
    assert both.value("workqueue_tasks_waiting") == 3
    assert flagged.labels("hpc_exporter_source_up", "source") == [f"catalog:{two.address}"]


def test_a_scrape_that_excludes_work_queue_asks_nothing():
    with Server("") as server, Exporter("--workqueue.catalog", server.address) as exporter:
        exporter.scrape("/metrics?exclude[]=workqueue&exclude[]=pilot")
        assert server.requests == []


@pytest.mark.parametrize(
    ("flags", "env", "cause"),
    [
        ([], {"CATALOG_PORT": "9097"}, "nothing to read"),
        (["--no-workqueue"], {"CATALOG_HOST": "127.0.0.1"}, "nothing to read"),
        ([], {"CATALOG_HOST": "127.0.0.1", "CATALOG_PORT": "x"}, "CATALOG_PORT"),
        (["--workqueue.catalog=http://127.0.0.1:9"], {}, "is not HOST:PORT"),
        (["--workqueue.manager=:9123"], {}, "is not HOST:PORT"),
        (["--workqueue.catalog=a..b"], {}, "is not HOST:PORT"),
        (["--workqueue.project=("], {}, "not a regular expression"),
        (["--workqueue.allow=cluster"], {}, "--workqueue.allow"),
        (["--workqueue.job-directory=.*"], {}, "needs a group"),
        (
            ["--workqueue.manager=127.0.0.1:9", "--workqueue.password-file=/no"],
            {},
            "password in /no",
        ),
        (["--workqueue.manager=127.0.0.1:9", "--workqueue.ca-file=/no"], {}, "from /no"),
    ],
)
def test_a_bad_setting_is_one_line(flags, env, cause):
    done = run("once", *flags, env=env)
    assert (done.returncode, done.stderr.count("\n"), cause in done.stderr) == (2, 1, True)
