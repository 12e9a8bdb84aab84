"""--web.config.file, against the real command."""

import contextlib
import socket
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import bcrypt
import pytest

from tests.lab.exporter import COMMAND, Exporter
from tests.lab.processes import wait_for
from tests.support.deploy import (
    CLIENT_CERTIFICATES,
    HASH,
    PASSWORD,
    TLS,
    USER,
    USERS,
    Certificates,
    ask,
    connect,
    get,
    login,
    needs_root,
    scrape,
    status,
)


@pytest.fixture
def serve(certificates):
    with contextlib.ExitStack() as stack:
        yield lambda text: stack.enter_context(Exporter("--demo", certificates.web_config(text)))


def test_every_path_but_the_probes_needs_the_password(serve):
    port = serve(USERS).port
    for path in ("/", "/metrics", "/sd", "/probe?job=358392", "/none", "/-/healthy/../../metrics"):
        refusal = get(port, path)
        assert (refusal.status, refusal.headers["WWW-Authenticate"][:5]) == (401, "Basic"), path
    assert [status(port, path) for path in ("/-/healthy", "/-/ready")] == [200, 200]
    assert [status(port, path, login()) for path in ("/", "/metrics", "/sd")] == [200] * 3


def test_odd_credentials_are_refused_before_and_after_the_right_one(serve):
    exporter = serve(USERS)
    odd = [login(password=each) for each in ("", HASH, PASSWORD + "x", "x" * 500, "a\0b")]
    odd += [login(user=each) for each in ("", "nobody", USER.upper())]
    odd += [{"Authorization": each} for each in ("Basic", "Basic !", "Basic /w==", "Basic é")]
    odd.append({"Authorization": login()["Authorization"].replace("Basic", "Bearer")})
    with ThreadPoolExecutor(len(odd)) as pool:
        for _ in range(2):
            assert set(pool.map(lambda each: status(exporter.port, "/", each), odd)) == {401}
            assert status(exporter.port, "/", login()) == 200
    assert "Traceback" not in exporter.log


def test_htpasswd_hashes_and_long_passwords_work_as_in_the_toolkit(serve):
    hashed = bcrypt.hashpw(b"p" * 72, bcrypt.gensalt(4)).decode().replace("$2b$", "$2y$")
    port = serve(f"basic_auth_users:\n  Long: {hashed}\n").port
    assert status(port, "/", login("Long", "p" * 100)) == 200


@needs_root
def test_wrong_passwords_in_bulk_do_not_starve_scrapes(serve):
    # Tried one by one, the guesses below would take minutes.
    hashed = bcrypt.hashpw(PASSWORD.encode(), bcrypt.gensalt(12)).decode()
    port = serve(f"basic_auth_users:\n  {USER}: {hashed}\n").port
    answers, done = [], threading.Event()

    def guess(number):
        for attempt in range(30):
            wrong = login(password=f"{number} {attempt}")
            answers.append(status(port, headers=wrong, uid=54321))
            if done.is_set():
                return

    with ThreadPoolExecutor(100) as pool:
        guessers = [pool.submit(guess, number) for number in range(100)]
        try:
            wait_for(lambda: 429 in answers)
            assert scrape(port, headers=login()).select("slurm_job_info")
            # Once proven, the password passes from the guessers' own account too.
            assert {status(port, headers=login(), uid=54321) for _ in range(20)} == {200}
            assert not all(each.done() for each in guessers)
        finally:
            done.set()
    assert set(answers) == {401, 429}


def test_no_secret_reaches_a_log_a_page_or_the_process_list(certificates):
    flag = certificates.web_config(USERS)
    header = login()["Authorization"]
    with Exporter("--demo", "--log.level=debug", flag) as exporter:
        for malformed in (f"Authorization : {header}", f"Authorization: {header}{'A' * 9000}"):
            with socket.create_connection(("127.0.0.1", exporter.port), 60) as raw:
                raw.sendall(f"GET / HTTP/1.1\r\nHost: a\r\n{malformed}\r\n\r\n".encode())
                assert b" 400 " in raw.recv(100)
        assert status(exporter.port, headers=login(user=PASSWORD)) == 401
        shown = [get(exporter.port, path, login()).text for path in ("/metrics", "/", "/sd")]
        shown += [
            Path(f"/proc/{exporter.pid}/{name}").read_text() for name in ("cmdline", "environ")
        ]
        shown.append(exporter.log)
    for secret in ("correct horse", HASH, header.split()[1][:20], "Traceback"):
        assert secret not in "".join(shown)


def test_only_allowed_names_pass(serve, certificates):
    names = {"dns": "a.example.org", "ip": "2001:db8::1", "mail": "monitor@example.org"}
    for stem, name in names.items():
        certificates.issue(stem, name)
    allowed = "".join(f"    - '{name}'\n" for name in names.values())
    port = serve(f"{CLIENT_CERTIFICATES}  client_allowed_sans:\n{allowed}").port
    found = {stem: status(port, context=certificates.context(stem)) for stem in (*names, "client")}
    assert found == {"dns": 200, "ip": 200, "mail": 200, "client": 403}
    assert status(port, context=certificates.context()) is None


def test_a_certificate_does_not_replace_the_password(serve, certificates):
    port, context = serve(CLIENT_CERTIFICATES + USERS).port, certificates.context("client")
    assert [status(port, "/", each, context=context) for each in ({}, login())] == [401, 200]


def test_versions_suites_and_headers_are_applied(serve, certificates):
    port = serve(
        f"{TLS}  max_version: TLS12\n"
        "  cipher_suites: [TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256]\n"
        f"{USERS}http_server_config:\n  http2: false\n  headers:\n    X-Frame-Options: deny\n"
        "    Strict-Transport-Security: max-age=60\n"
    ).port
    with contextlib.closing(connect(port, certificates.context())) as connection:
        headers = ask(connection).headers
        assert connection.sock.cipher()[:2] == ("ECDHE-ECDSA-CHACHA20-POLY1305", "TLSv1.2")
    assert headers["X-Frame-Options"] == "deny"
    assert headers["Strict-Transport-Security"] == "max-age=60"


def test_an_older_version_is_refused(serve, certificates):
    port, old = serve(f"{TLS}  min_version: TLS13\n").port, certificates.context()
    old.maximum_version = ssl.TLSVersion.TLSv1_2
    assert [status(port, context=each) for each in (old, certificates.context())] == [None, 200]


def test_renewed_certificates_and_authorities_are_picked_up(serve, certificates, tmp_path):
    port = serve(CLIENT_CERTIFICATES).port
    old = certificates.context("client")
    with contextlib.closing(connect(port, old)) as kept:
        assert not ask(kept, "/").will_close
        renewed = Certificates(tmp_path)
        wait_for(lambda: status(port, context=renewed.context("client")) == 200)
        assert ask(kept, "/").will_close
    renewed.authority.configure_trust(old)
    assert status(port, context=old) is None


def test_a_half_done_renewal_keeps_the_old_certificate(serve, certificates, tmp_path):
    exporter, new = serve(TLS), Certificates(tmp_path / "new")
    (new.folder / "server.crt").replace(tmp_path / "server.crt")

    def serves_old_until_logged():
        assert status(exporter.port, "/", context=certificates.context()) == 200
        return "key values mismatch" in exporter.log

    wait_for(serves_old_until_logged)
    (new.folder / "server.key").replace(tmp_path / "server.key")
    wait_for(lambda: status(exporter.port, context=new.context()) == 200)


def test_a_changed_password_takes_effect(serve, certificates):
    port = serve(USERS).port
    assert status(port, "/", login()) == 200
    made = subprocess.run(
        [*COMMAND, "hash-password"], input=b"new one\r\n", capture_output=True, timeout=60
    )
    certificates.web_config(USERS.replace(HASH, made.stdout.decode()))
    wait_for(lambda: status(port, "/", login(password="new one")) == 200)
    assert status(port, "/", login()) == 401


@pytest.mark.parametrize(
    ("text", "logged"),
    [("", "sets nothing"), (TLS, "ending all authentication"), (USERS, "TLS on or off")],
)
def test_a_change_never_opens_the_endpoint(serve, certificates, text, logged):
    exporter = serve(TLS + USERS)
    certificates.web_config(text)

    def refuses_until_logged():
        assert status(exporter.port, context=certificates.context()) == 401
        return logged in exporter.log

    wait_for(refuses_until_logged)


def test_an_open_connection_meets_a_new_demand_for_certificates(serve, certificates):
    port = serve(TLS + USERS).port
    with contextlib.closing(connect(port, certificates.context())) as kept:
        assert ask(kept).status == 401
        certificates.web_config(CLIENT_CERTIFICATES)
        wait_for(lambda: status(port, context=certificates.context("client")) == 200)
        assert ask(kept).status == 403
