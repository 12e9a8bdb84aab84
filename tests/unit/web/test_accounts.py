"""Which accounts of the host get answers, as the real kernel names them."""

import asyncio
import contextlib
import socket
import struct
import threading

import pytest

from exporter.web import accounts
from exporter.web.accounts import UNKNOWN, Accounts, Client, client_of
from tests.lab.exporter import Exporter
from tests.lab.processes import wait_for
from tests.support.deploy import TLS, USERS, check, get, login, needs_root, socket_of, status

pytestmark = needs_root

ALLOWED, STRANGER, OTHER = 30001, 30002, 30003  # the stand-in's user1, user2 and user3
PATHS = ("/", "/metrics", "/sd", "/probe?job=1", "/job/1", "/manager/a", "/runbook", "/none")


@pytest.fixture
def pair():
    """A stranger's socket, and the server's end of its connection."""
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        theirs = stack.enter_context(socket_of(STRANGER))
        theirs.connect(listener.getsockname())
        yield theirs, stack.enter_context(listener.accept()[0])


def test_a_client_that_has_finished_sending_is_still_known(pair):
    theirs, accepted = pair
    assert client_of(accepted).uid == STRANGER
    theirs.shutdown(socket.SHUT_WR)
    assert client_of(accepted).uid == STRANGER


@pytest.mark.parametrize("resets", [False, True])
def test_a_closed_connection_is_nobodys_and_not_roots(pair, resets):
    theirs, accepted = pair
    theirs.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", resets, 0))
    theirs.close()
    assert client_of(accepted) == UNKNOWN


def test_a_listener_on_the_port_of_a_vanished_client_is_not_taken_for_it():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        ends = map(accounts._End.of, (listener.getsockname(), ("127.0.0.1", 1)))
        assert accounts._owner(*ends) is None


def test_where_the_kernel_cannot_be_asked_all_are_refused(pair, monkeypatch):
    def forbidden(*_):
        raise PermissionError

    assert accounts.can_tell_accounts()
    monkeypatch.setattr(accounts, "_ask_kernel", forbidden)
    assert not accounts.can_tell_accounts()
    assert "AF_NETLINK" in asyncio.run(Accounts(("prometheus",)).refusal(client_of(pair[1])))


def test_a_stranger_gets_only_the_health_paths_and_is_logged_once(slurm):
    slurm.add_job()
    with Exporter(env=slurm.env) as serving:
        for path in PATHS:
            refusal = get(serving.port, path, uid=STRANGER)
            assert refusal.status == 403, path
            assert "--web.allow-user=user2 " in refusal.text
        for path in ("/-/healthy", "/-/ready"):
            assert status(serving.port, path, uid=STRANGER) == 200
        assert slurm.calls("squeue") == []
        assert serving.scrape().select("slurm_job_info")
        assert serving.log.count("--web.allow-user") == 1


@pytest.mark.parametrize(
    ("allowed", "statuses"),
    [(("user1", OTHER), [200, 200, 200, 403]), (("*",), [200] * 4), (("",), [200, 403, 403, 403])],
)
def test_accounts_are_allowed_by_name_by_uid_or_all(slurm, allowed, statuses):
    with Exporter(*(f"--web.allow-user={each}" for each in allowed), env=slurm.env) as serving:
        assert [
            status(serving.port, "/sd", uid=uid) for uid in (0, ALLOWED, OTHER, STRANGER)
        ] == statuses


def test_a_password_admits_any_account_and_tls_alone_does_not(slurm, certificates):
    with Exporter(certificates.web_config(USERS), env=slurm.env) as serving:
        found = [status(serving.port, "/sd", each, uid=STRANGER) for each in ({}, login())]
        assert found == [401, 200]
    with Exporter(certificates.web_config(TLS), env=slurm.env) as serving:
        context = certificates.context()
        found = [status(serving.port, "/sd", context=context, uid=uid) for uid in (0, STRANGER)]
        assert found == [200, 403]


def test_the_demo_is_open_unless_real_logs_are_read_beside_it(tmp_path):
    for flags, wanted in ([], 200), ([f"--workqueue.log={tmp_path}"], 403):
        with Exporter("--demo", *flags) as serving:
            assert status(serving.port, uid=STRANGER) == wanted


def test_a_new_account_needs_no_restart_and_outlasts_an_outage_of_names(monkeypatch):
    known, hang = {}, threading.Event()
    monkeypatch.setattr(accounts, "uid_of", known.get)
    monkeypatch.setattr(accounts, "REFUSAL_KEPT_SECONDS", 0)
    prometheus, stranger = Client("a", True, OTHER), Client("b", True, STRANGER)

    async def scene():
        gate = Accounts(("prometheus",))
        assert await gate.refusal(prometheus)
        known["prometheus"] = OTHER
        assert await gate.refusal(prometheus) is None
        known.clear()
        assert await gate.refusal(stranger)
        monkeypatch.setattr(accounts, "uid_of", lambda _: hang.wait(60) and None)
        monkeypatch.setattr(accounts, "LOOK_UP_SECONDS", 0.05)
        assert await gate.refusal(stranger)
        assert await gate.refusal(prometheus) is None
        hang.set()

    asyncio.run(scene())


def test_check_names_the_accounts_and_the_flag(slurm):
    report = check("--web.allow-user=user1", "--web.allow-user=mistyped", env=slurm.env, faults=1)
    assert f"only these get an answer: {slurm.account}, root, user1 fix: if Prometheus" in report
    assert "FAULT accounts of this host --web.allow-user names mistyped" in report


def test_one_accounts_connections_push_out_none_of_anothers():
    with Exporter("--demo") as serving, contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket_of(uid)) for uid in [OTHER] + [STRANGER] * 300]
        for each in held:
            each.connect(("127.0.0.1", serving.port))
        wait_for(lambda: f"the 256 of uid {STRANGER}" in serving.log)
        held[0].sendall(b"GET /-/healthy HTTP/1.1\r\nHost: a\r\n\r\n")
        assert held[0].recv(100).startswith(b"HTTP/1.1 200")


def test_one_accounts_unknown_jobs_leave_room_for_another(slurm):
    slurm.config["SLURM_VERSION"] = "24.11.5"  # whose slurmdbd says that accounting is public
    job = slurm.add_job()
    slurm.end_job(job, "FAILED", exit_code="3:0")
    with Exporter("--slurm.probes-per-minute=30", "--web.allow-user=*", env=slurm.env) as serving:
        flood = [get(serving.port, f"/job/{9000 + n}", uid=STRANGER) for n in range(35)]
        assert [each.status for each in flood] == [404] * 23 + [429] * 12
        probe = get(serving.port, "/probe?job=8000", uid=STRANGER)
        for refusal in (flood[-1], probe):
            assert refusal.status == 429
            assert 0 < int(refusal.headers["Retry-After"]) <= 60
        assert status(serving.port, f"/job/{job.id}", uid=OTHER) == 200
        slurm.clock.advance(int(probe.headers["Retry-After"]))
        assert status(serving.port, "/probe?job=8000", uid=STRANGER) == 200
