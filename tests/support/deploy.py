"""Certificates, passwords and a client for a secured exporter."""

import base64
import contextlib
import http.client
import os
import re
import socket
import ssl

import bcrypt
import pytest
import trustme

from tests.lab.exporter import Exposition, run
from tests.lab.processes import wait_for

USER, PASSWORD = "prometheus", "correct horse: é"
# The salt is fixed, because parallel test processes must agree on the names of the tests.
HASH = bcrypt.hashpw(PASSWORD.encode(), b"$2b$04$" + b"." * 22).decode()

TLS = "tls_server_config:\n  cert_file: server.crt\n  key_file: server.key\n"
CLIENT_CERTIFICATES = (
    f"{TLS}  client_auth_type: RequireAndVerifyClientCert\n  client_ca_file: ca.crt\n"
)
USERS = f"basic_auth_users:\n  {USER}: {HASH}\n"

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other accounts")


class Certificates:
    """An authority's ca.crt, with server.crt and client.crt and their keys, in `folder`."""

    def __init__(self, folder, *server_names):
        self.folder = folder
        folder.mkdir(exist_ok=True)
        self.authority = trustme.CA()
        self.authority.cert_pem.write_to_path(folder / "ca.crt")
        self.issue("server", "127.0.0.1", *server_names)
        self.issue("client", "prometheus.example.org")

    def issue(self, stem, *names):
        issued = self.authority.issue_cert(*names)
        issued.cert_chain_pems[0].write_to_path(self.folder / f"{stem}.crt")
        issued.private_key_pem.write_to_path(self.folder / f"{stem}.key")

    def context(self, client=None):
        """A client that trusts the authority, and shows the certificate of that stem."""
        context = ssl.create_default_context()
        self.authority.configure_trust(context)
        if client:
            context.load_cert_chain(self.folder / f"{client}.crt", self.folder / f"{client}.key")
        return context

    def web_config(self, text):
        """Writes web.yml, and returns its flag."""
        (self.folder / "web.yml").write_text(text)
        return f"--web.config.file={self.folder}/web.yml"


def login(user=USER, password=PASSWORD):
    return {"Authorization": "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()}


def socket_of(uid):
    """A socket that the kernel counts as that account's."""
    made = socket.socket()
    made.settimeout(60)
    os.fchown(made.fileno(), uid, -1)
    return made


def connect(port, context=None, uid=None):
    def open_socket(address, *_):
        made = socket_of(uid)
        made.connect(address)
        return made

    if context:
        connection = http.client.HTTPSConnection("127.0.0.1", port, context=context, timeout=60)
    else:
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    if uid is not None:
        connection._create_connection = open_socket
    return connection


def ask(connection, path="/metrics", headers=None):
    """The response, with its `text`."""
    connection.request("GET", path, headers=headers or {})
    response = connection.getresponse()
    response.text = response.read().decode()
    return response


def get(port, path="/metrics", headers=None, **how):
    with contextlib.closing(connect(port, **how)) as connection:
        return ask(connection, path, headers)


def status(port, path="/metrics", headers=None, **how):
    """None if the handshake is refused."""
    try:
        return get(port, path, headers, **how).status
    except (ssl.SSLError, ConnectionResetError, BrokenPipeError):
        return None


def scrape(port, path="/metrics", headers=None, **how):
    """The first exposition of an exporter that may still be starting."""
    patient = {"X-Prometheus-Scrape-Timeout-Seconds": "50"} | (headers or {})
    response = wait_for(lambda: get(port, path, patient, **how))
    assert response.status == 200, response.text
    return Exposition(response.text)


def client_conf(cluster):
    """All the slurm.conf that Slurm's commands need."""
    return f"ClusterName={cluster.name}\nSlurmctldHost=localhost\nSlurmctldPort={cluster.port}\n"


def assert_shows_cluster(metrics):
    """Of the `cluster` fixture."""
    assert {value for _, value in metrics.select("hpc_exporter_source_up")} == {1}, metrics.text
    assert metrics.value("slurm_queue_cpus", state="running", user="user1") == 3
    assert metrics.value("slurm_queue_jobs", state="pending", user="user2") == 1


def check(*arguments, faults=0, **options):
    """The report of `check`, with single spaces, and each fix on its finding's line."""
    done = run("check", *arguments, **options)
    assert (done.returncode, done.stderr) == (min(faults, 1), ""), done.stdout
    report = re.sub(r"\s+fix:", " fix:", re.sub(" +", " ", done.stdout))
    found = re.findall("FAULT .*", report)
    assert len(found) >= faults, report
    assert all(" fix: " in line for line in found)
    return report
