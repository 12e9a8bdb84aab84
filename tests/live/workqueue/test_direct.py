"""Direct queries of real managers."""

import asyncio
import contextlib
import json
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import trustme

from exporter.core.inputs import Scrape, Wiring
from exporter.core.source import RefreshSettings, Sources
from exporter.workqueue.model import Worker as WorkerRecord
from exporter.workqueue.settings import ManagerSettings, Peer, WorkQueueSettings
from exporter.workqueue.sources.direct import DirectManager, HostLedger, interval
from tests.lab.cctools import ENGINES, Catalog, Manager, Worker
from tests.lab.exporter import Exporter, once, run
from tests.lab.processes import wait_for
from tests.lab.prometheus import Prometheus
from tests.support.workqueue import HEADERS, MIB, Server, listing, record
from tests.support.workqueue_truth import assert_equals_stats

EACH_SCRAPE = "--refresh.min-interval=0s"


@pytest.fixture
def password(tmp_path):
    (path := tmp_path / "password").write_text("sésame\n")
    return path


@pytest.fixture
def certificate(tmp_path):
    """The paths of a key, its certificate and who signed that."""
    issued = (authority := trustme.CA()).issue_cert("127.0.0.1")
    paths = [tmp_path / name for name in ("key", "certificate", "authority")]
    blobs = (issued.private_key_pem, issued.cert_chain_pems[0], authority.cert_pem)
    for blob, path in zip(blobs, paths, strict=True):
        blob.write_to_path(path)
    return paths


def state(got, manager):
    return got.labels("workqueue_manager_state", "state", manager=manager.address)


def backlog(manager):
    """Connections that the manager has yet to accept."""
    command = ["ss", "-Hltn", f"sport = :{manager.port}"]
    return int(subprocess.run(command, capture_output=True, timeout=30).stdout.split()[1])


def answer(**changes):
    unlisted = {"name": None, "address": None, "lastheardfrom": None, "workers_connected": 0}
    return json.dumps([record(tasks_on_workers=0, **unlisted | changes)])


@pytest.mark.parametrize("engine", ENGINES)
def test_our_series_equal_the_managers_own_stats(engine):
    with Manager(engine, "café-日本") as manager, Worker(manager, cores=3), Worker(manager) as lost:
        manager.wait_stats(workers_connected=2)
        lost.stop()
        manager.wait_stats(workers_connected=1)
        manager.submit(count=5, category="größe")
        manager.wait_stats(tasks_done=5)
        manager.submit("sleep 300 # private-words", count=2, category="long")
        manager.limit_category("huge", cores=64)
        manager.submit(count=3, cores=64, category="huge")
        manager.wait_stats(tasks_on_workers=2, tasks_waiting=3)

        def between_equal_stats():
            before, got = manager.stats(), once("--workqueue.manager", manager.address)
            after = manager.stats()
            steady = ("tasks_running", "committed_disk", "total_disk")
            return all(before[name] == after[name] for name in steady) and (before, got, after)

        before, got, after = wait_for(between_equal_stats)
    assert_equals_stats(got, after)
    for phase in ("polling", "application", "send", "receive", "internal"):
        ours = got.value("workqueue_manager_phase_seconds_total", phase=phase)
        assert before[f"time_{phase}"] / 1e6 <= ours <= after[f"time_{phase}"] / 1e6
    ours = {"manager": manager.address, "project": "café-日本", "user": "root"}
    assert got.value("workqueue_manager_info", engine=engine, **ours) == 1
    assert got.value("workqueue_category_tasks_done_total", category="größe") == 5
    assert got.value("workqueue_category_workers_able", category="huge") == 0
    assert got.value("workqueue_worker_connections") == 1
    assert got.value("workqueue_worker_provided_cores") == 3
    assert got.value("workqueue_worker_allocated_memory_bytes") == after["committed_memory"] * MIB
    assert got.value("workqueue_worker_tasks_running") == 2
    assert got.value("workqueue_worker_tasks_done_total") == 5
    assert "private-words" not in got.text
    got.assert_promtool_accepts()


def test_200_scrapes_some_while_the_application_is_away_do_no_harm(tmp_path, password, certificate):
    with contextlib.ExitStack() as stack:
        managers, targets = [], []
        for engine in ENGINES:
            for is_guarded in (False, True):
                guards = {"tls": certificate[:2], "password_file": password} if is_guarded else {}
                manager = stack.enter_context(Manager(engine, tasks=[{"cores": 64}], **guards))
                options = ["--ssl", "--password", password] if is_guarded else []
                stack.enter_context(Worker(manager, *options))
                managers.append((manager, options))
                secrets = {"tls": True, "password-file": str(password)} if is_guarded else {}
                targets.append({"address": manager.address, **secrets})
        for manager, _ in managers:
            manager.wait_stats(workers_connected=1)
        (config := tmp_path / "c.yml").write_text(json.dumps({"workqueue": {"targets": targets}}))
        flags = [EACH_SCRAPE, "--refresh.timeout=2s", f"--config.file={config}"]
        exporter = stack.enter_context(Exporter(*flags))
        with ThreadPoolExecutor(5) as pool:
            list(pool.map(lambda _: exporter.scrape(), range(100)))

        for manager, _ in managers:
            manager.leave_wait()
        for _ in range(100):
            got = exporter.scrape()
            time.sleep(0.3)
        assert got.total("hpc_exporter_source_up") == 0
        assert not got.select("workqueue_tasks_waiting")
        for manager, options in managers:
            assert (state(got, manager), backlog(manager)) == (["busy"], 1)
            stack.enter_context(Worker(manager, *options))
            wait_for(lambda manager=manager: backlog(manager) == 2)  # connected while it is away
            assert manager.stats()["workers_joined"] == 1

        for manager, _ in managers:
            manager.return_to_wait()
        got = exporter.scrape_until(lambda got: got.total("workqueue_workers_connected") == 8)
        for manager, _ in managers:
            assert state(got, manager) == ["answering"]
            stats = manager.stats()
            assert (stats["workers_lost"], stats["workers_joined"]) == (0, 2)


@pytest.mark.parametrize("tls", [False, True])
def test_a_busy_manager_is_told_from_one_that_is_gone(tls, certificate):
    flags = [EACH_SCRAPE, *(["--workqueue.tls"] if tls else [])]
    options = {"tls": tls and certificate[:2], "tasks": [{}]}
    with (
        Manager(project="p", **options) as manager,
        Exporter(*flags, "--workqueue.manager", manager.address) as exporter,
    ):
        exporter.scrape_until(lambda got: state(got, manager) == ["answering"])
        manager.leave_wait()
        got = exporter.scrape()
        assert got.value("workqueue_manager_state", state="busy", project="p") == 1
        assert got.value("workqueue_tasks_waiting") == 1  # the previous reading
        manager.stop()
        got = exporter.scrape_until(lambda got: state(got, manager) == ["gone"])
        assert got.value("hpc_exporter_source_up") == 0
        assert not got.select("workqueue_tasks_waiting")
        assert "TLS" not in exporter.log
        with Manager(port=manager.port, **options):
            exporter.scrape_until(lambda got: state(got, manager) == ["answering"])


@pytest.mark.parametrize("engine", ENGINES)
def test_a_password_that_is_missing_or_wrong(engine, password, tmp_path):
    (wrong := tmp_path / "wrong").write_text(password.read_text().strip())
    with Manager(engine, password_file=password) as manager:
        flag = f"--workqueue.manager={manager.address}"
        assert "wants a password" in run("once", flag).stderr
        done = run("once", flag, "--workqueue.password-file", wrong)
        assert "another password" in done.stderr
        assert 'state="refusing"' in done.stdout
        assert "sésame" not in done.stdout + done.stderr
        assert state(once(flag, "--workqueue.password-file", password), manager) == ["answering"]
        assert manager.stats()["workers_lost"] == 0


def test_a_certificate_is_checked_against_the_ca_file(certificate, tmp_path):
    trustme.CA().cert_pem.write_to_path(other := tmp_path / "other")
    with Manager(tls=certificate[:2]) as manager:
        flag = f"--workqueue.manager={manager.address}"
        assert "if it uses TLS" in run("once", flag).stderr
        assert "not trusted" in run("once", flag, "--workqueue.ca-file", other).stderr
        got = once(flag, "--workqueue.ca-file", certificate[2])
        assert got.value("workqueue_manager_connection_info", tls="true") == 1
        assert got.value("workqueue_workers_lost_total") == 0


@pytest.mark.parametrize("engine", ENGINES)
def test_tls_to_a_plain_manager_is_not_tried_at_each_scrape(engine):
    with (
        Manager(engine) as manager,
        Exporter(
            EACH_SCRAPE, "--workqueue.tls", "--workqueue.manager", manager.address
        ) as exporter,
    ):
        for _ in range(10):
            exporter.scrape_until(lambda got: state(got, manager) == ["refusing"])
        assert "does the manager use TLS?" in exporter.log
        assert manager.stats()["workers_lost"] in (1, 2)


def test_a_handshake_ends_while_the_event_loop_is_blocked(password, certificate):
    async def block_the_loop(manager):
        settings = ManagerSettings(Peer.parse(manager.address), tls=True, password_file=password)
        direct = DirectManager(settings, Sources(RefreshSettings()), WorkQueueSettings())
        await direct.contact(Scrape(Wiring({}), time.monotonic() + 0.1, []))
        manager.return_to_wait()
        return wait_for(lambda: direct.last)

    with Manager(tls=certificate[:2], password_file=password, tasks=[{}]) as manager:
        manager.leave_wait()
        assert asyncio.run(block_the_loop(manager)).numbers["tasks_waiting"] == 1


def test_a_manager_seen_both_ways_appears_once_and_never_steps_back():
    with Catalog() as catalog, Manager("workqueue", "both", catalog) as manager, Worker(manager):
        catalog.wait_listed('"both"')
        sources = [
            f"--workqueue.catalog={catalog.address}",
            f"--workqueue.manager={manager.address}",
        ]
        with Exporter(EACH_SCRAPE, *sources) as exporter:
            manager.submit(count=3)
            got = exporter.scrape_until(lambda got: got.value("workqueue_tasks_done_total") == 3)
            assert got.labels("workqueue_manager_info", "manager") == [manager.address]
            manager.stop()
            got = exporter.scrape_until(lambda got: state(got, manager) == ["gone"])
        assert got.value("workqueue_tasks_done_total", manager=manager.address) == 3
        assert got.value("workqueue_manager_reporting") == 0
        assert not got.select("workqueue_worker_connections")


def test_listed_managers_are_asked_only_where_allowed_and_get_no_password(password):
    with (
        Catalog() as catalog,
        Manager("workqueue", "open", catalog) as manager,
        Server("auth password sha1\n") as asking,
        Server("") as bystander,
    ):
        catalog.send(record(port=asking.port))
        catalog.send(
            record(port=bystander.port, name="localhost", address="127.0.0.1"), "127.0.0.2"
        )
        catalog.wait_listed('"open"')
        manager.submit(count=2)
        flags = [f"--workqueue.catalog={catalog.address}", f"--workqueue.password-file={password}"]
        assert not once(*flags).select("workqueue_manager_state")
        assert asking.requests == []
        with Exporter(*flags, "--workqueue.allow=127.0.0.1/32") as exporter:
            got = exporter.scrape_until(
                lambda got: got.value("workqueue_manager_state", project="open", state="answering")
            )
            assert got.value("workqueue_tasks_waiting", manager=f"localhost:{manager.port}") == 2
            probed = exporter.scrape(f"/probe?manager=localhost:{manager.port}")
            assert probed.value("workqueue_tasks_waiting") == 2
            assert exporter.get(f"/probe?manager={bystander.address}")[0] == 400
        assert len(got.select("workqueue_manager_state")) == 2
        assert (set(asking.requests), bystander.requests) == ({"resources_status"}, [])


def test_listed_managers_are_capped_and_dropped_with_their_records():
    with Server(answer()) as one, Server(answer(starttime=5)) as two:
        ports = (22, one.port, two.port)
        records = [record(address="127.0.0.1", port=port) for port in ports]
        flags = [EACH_SCRAPE, "--workqueue.allow=127.0.0.0/8", "--workqueue.max-queried=1"]
        with (
            Server(HEADERS + listing(*records)) as catalog,
            Exporter(*flags, "--workqueue.catalog", catalog.address) as exporter,
        ):
            for kept in (one, two):
                sources = exporter.scrape().labels("hpc_exporter_source_up", "source")
                assert sources == [f"catalog:{catalog.address}", f"manager:{kept.address}"]
                catalog.reply = HEADERS + listing(records[2])


def test_prometheus_finds_probed_managers_which_metrics_leaves_out():
    with Catalog() as catalog, Manager("taskvine", "probed", catalog, tasks=[{}]) as manager:
        catalog.wait_listed('"probed"')
        flags = [
            "--workqueue.catalog",
            catalog.address,
            "--workqueue.probe-manager",
            manager.address,
        ]
        with Exporter(*flags) as exporter, Server("") as other:
            assert "workqueue_" not in exporter.scrape().text
            discovery = [{"url": f"http://{exporter.address}/sd"}]
            with Prometheus({"job_name": "probes", "http_sd_configs": discovery}) as prometheus:
                query = f'workqueue_tasks_waiting{{instance="{manager.address}"}}'
                assert prometheus.wait_value(query) == 1
            assert "workqueue_" not in exporter.scrape().text
            for address in (other.address, "", "x"):
                assert exporter.get(f"/probe?manager={address}")[0] == 400
            assert other.requests == []


def test_scrapes_and_probes_share_one_query_and_then_let_the_manager_rest():
    with Server(answer()) as server, Exporter("--workqueue.manager", server.address) as exporter:
        paths = ["/metrics", f"/probe?manager={server.address}"] * 5
        with ThreadPoolExecutor(10) as pool:
            replies = list(pool.map(exporter.scrape, paths))
    assert [got.value("workqueue_tasks_waiting") for got in replies] == [3] * 10
    assert server.requests == ["resources_status"]


def test_an_answer_that_comes_after_the_timeout_is_used_without_waiting_for_the_back_off():
    released = threading.Event()
    with (
        Server(lambda _: released.wait(60) and answer()) as server,
        Exporter("--refresh.timeout=1s", "--workqueue.manager", server.address) as exporter,
    ):
        got = exporter.scrape_until(lambda got: got.value("hpc_exporter_source_errors_total"))
        assert state(got, server) == ["busy"]
        released.set()
        exporter.scrape_until(lambda got: got.value("workqueue_tasks_waiting") == 3)
    assert server.requests == ["resources_status"]


def test_once_gives_up_on_a_busy_manager_with_one_line():
    with Server(None) as server:
        done = run("once", "--refresh.timeout=2s", "--workqueue.manager", server.address)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert 'state="busy"' in done.stdout


@pytest.mark.parametrize(("took", "rest"), [(0.001, 9.999), (0.5, 25), (1.2, 60), (30, 60)])
def test_the_rest_is_50_times_the_answer_and_60_s_at_most(took, rest):
    assert interval(took, took) - took == pytest.approx(rest)
    assert interval(0, 100 * took) <= 60  # an answer that no reading waited for


def test_a_cut_reply_is_no_reading_and_a_cut_list_of_workers_costs_only_the_workers():
    with Server(answer()[:-1]) as server:
        assert "cut short" in run("once", "--workqueue.manager", server.address).stderr
        server.reply = {"resources_status": answer(workers_connected=1), "worker_status": "[{"}.get
        got = once("--workqueue.manager", server.address)
    assert got.value("workqueue_workers_connected") == 1
    assert got.value("hpc_exporter_records_skipped_total") == 1


def test_worker_hosts_are_summed_and_capped():
    workers = [
        {"hostname": f"n{n % 3}", "addrport": f"192.0.2.1:{n}", "cores_total": 2} for n in range(6)
    ]
    replies = {
        "resources_status": answer(workers_connected=6),
        "worker_status": json.dumps(workers),
    }
    with Server(replies.get) as server:
        got = once("--workqueue.manager", server.address, "--workqueue.max-worker-hosts=2")
        once("--workqueue.manager", server.address, "--workqueue.max-worker-hosts=0")
    assert got.labels("workqueue_worker_provided_cores", "host") == ["n0", "n1"]
    assert got.value("workqueue_worker_provided_cores", host="n1") == 4
    assert got.value("hpc_exporter_omitted") == 1
    assert server.requests == ["resources_status", "worker_status", "resources_status"]


def test_a_hosts_counters_keep_what_workers_that_left_have_done():
    def sums(run, **done):
        numbers = {name: {"total_tasks_complete": n, "cores_total": 1} for name, n in done.items()}
        hosts = ledger.sum_by_host(run, [WorkerRecord("h", n, name) for name, n in numbers.items()])
        return [
            (host.numbers["total_tasks_complete"], host.numbers["cores_total"]) for host in hosts
        ]

    ledger = HostLedger()
    assert sums(1, a=5, b=2) == [(7, 2)]
    assert sums(1, b=3) == [(8, 1)]
    assert sums(1) == []
    assert sums(1, c=1) == [(9, 1)]
    assert sums(2, c=1) == [(1, 1)]
