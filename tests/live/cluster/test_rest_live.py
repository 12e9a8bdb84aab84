"""A real slurmrestd."""

import contextlib
import socket
import ssl
import threading
import time
from select import select

import pytest
import trustme

from tests.lab.exporter import Exporter, Exposition, once, run
from tests.lab.processes import wait_for
from tests.lab.rest import Rest
from tests.lab.slurm import Cluster
from tests.support.slurm import flat

OPEN = "--slurm.publish-private"
# These change from one reading to the next, so only their series are compared.
MOVING = (
    *("slurm_controller_", "slurm_node_load", "slurm_node_unused_memory_bytes"),
    *("slurm_job_runtime_seconds", "slurm_partition_longest_wait_seconds"),
)
VERSIONS = [
    *(("24", f"v0.0.{number}") for number in (40, 41, 42)),
    *(("26", f"v0.0.{number}") for number in (43, 44, 45)),
]
# Statistics that v0.0.40 does not have.
LATER = ("slurm_controller_longest_cycle_seconds", ("scheduler", "backfill"))


@pytest.fixture(scope="module")
def rest(busy_26):
    return Rest(busy_26)


def _comparable(got):
    series = flat(got, "slurm_")
    # These gain a series whenever a new kind of request is sent.
    unsteady = ("slurm_controller_request", "slurm_controller_outgoing")
    unsteady += ("slurm_partition_stranded_gpus",)  # it needs defaults that older replies lack
    return {key: value for key, value in series.items() if not key[0].startswith(unsteady)}


def _steady(series):
    return {key: value for key, value in series.items() if not key[0].startswith(MOVING)}


@pytest.mark.parametrize(("release", "version"), VERSIONS)
def test_commands_and_slurmrestd_give_the_same_series(request, release, version):
    cluster = request.getfixturevalue(f"busy_{release}")
    server = Rest(cluster, version)
    both = ("--exclude=limit", "--exclude=usage")

    def read_while_nothing_changes():
        before = _comparable(once(*both, env=cluster.env))
        by_rest = once(*both, *server.flags, OPEN)
        after = _comparable(once(*both, env=cluster.env))
        # A scheduler's first cycle adds series.
        is_same = before.keys() == after.keys() and _steady(before) == _steady(after)
        return is_same and (before, by_rest, after)

    before, got, after = wait_for(read_while_nothing_changes, timeout=120)
    by_rest = _comparable(got)
    assert got.total("hpc_exporter_records_skipped_total") == 0
    assert _steady(by_rest) == _steady(before)
    assert by_rest.keys() | {LATER} == before.keys()
    for key, value in by_rest.items():
        if key[0].endswith(("_total", "runtime_seconds", "wait_seconds")):
            assert before[key] <= value <= after[key], key
    assert got.total("slurm_queue_jobs", state="pending") == 106  # slurmrestd cut one array's list
    assert len(got.select("slurm_job_gpu_info")) == 7
    assert got.value("slurm_controller_requests_total", type="REQUEST_SUBMIT_BATCH_JOB") == 17
    assert got.select("slurm_share_factor")


def test_totals_alone_are_the_same_too(busy_26, rest):
    by_commands = once("--collect=queue", env=busy_26.env)
    by_rest = once("--collect=queue", *rest.flags, OPEN)
    assert flat(by_rest, "slurm_queue_") == flat(by_commands, "slurm_queue_") != {}


def test_unix_socket(rest):
    got = once(f"--slurm.rest-url={rest.unix_url}", f"--slurm.token-file={rest.token_file}")
    assert got.total("slurm_node_capacity_cpus") == 1024


def test_one_users_jobs(rest):
    got = once(*rest.flags, OPEN, "--slurm.user=user7")
    assert set(got.labels("slurm_queue_jobs", "user")) == {"user7"}
    assert got.total("slurm_queue_jobs") == 4
    assert not got.select("slurm_node_state")


def test_names_are_withheld_since_private_data_cannot_be_read(busy_24):
    done = run("once", *Rest(busy_24).flags)
    assert done.returncode == 0
    assert "user1" not in done.stdout
    assert "--slurm.publish-private" in done.stderr
    assert Exposition(done.stdout).value("hpc_exporter_names_withheld") == 1


def test_a_scrape_sends_at_most_ten_requests(busy_26, rest):
    with Exporter(*rest.flags, OPEN) as exporter:
        before = busy_26.requests()
        got = exporter.scrape()
        after = busy_26.requests()
    sent = sum(n - before.get(name, 0) for name, n in after.items())
    assert sent - 1 <= 10  # less the one that counted them
    assert got.select("slurm_share_factor")


def test_expired_token_says_so_and_a_new_one_is_picked_up(busy_26, rest, tmp_path):
    path = tmp_path / "token"
    path.write_text(busy_26.token(lifespan=1))
    time.sleep(2)
    flags = (f"--slurm.rest-url={rest.url}", f"--slurm.token-file={path}")
    done = run("once", *flags)
    assert done.returncode == 1
    assert f"the token in {path} has expired" in done.stderr
    with Exporter(*flags, "--refresh.min-interval=0s") as exporter:
        assert exporter.scrape().total("hpc_exporter_source_up") == 0
        path.write_text(rest.token)
        assert exporter.scrape().total("slurm_node_capacity_cpus") == 1024


def test_refused_and_missing_tokens_name_the_cause(rest, tmp_path):
    path = tmp_path / "token"
    signed, _, signature = rest.token.rpartition(".")
    path.write_text(f"{signed}.{signature[::-1]}")
    refused = run("once", f"--slurm.rest-url={rest.url}", f"--slurm.token-file={path}")
    assert "has expired, or is not this cluster's" in refused.stderr
    assert signed not in refused.stderr
    assert Exposition(refused.stdout).total("hpc_exporter_source_up") == 0
    assert "give --slurm.token-file" in run("once", f"--slurm.rest-url={rest.url}").stderr


def test_reply_past_the_limit_points_to_the_commands():
    with Cluster(nodes=4) as cluster:
        server = Rest(cluster)
        exclusive = cluster.submit(
            "-p", "gpu", "--exclusive", "--gres=gpu:1", "--wrap", "sleep 600"
        )
        wait_for(lambda: cluster.states(exclusive) == ["RUNNING"])
        for _ in range(60):
            cluster.run("salloc", "--no-shell", "--immediate=60", "-Q")
        done = run("once", *server.flags, "--slurm.rest-max-mebibytes=1")
    got = Exposition(done.stdout)
    assert "larger than the limit of 1 MiB" in done.stderr
    assert "Slurm's commands" in done.stderr
    assert got.value("hpc_exporter_source_up", source="slurmrestd-jobs") == 0
    assert got.total("slurm_queue_jobs") == 61  # the reply without details is small enough
    assert got.total("slurm_node_allocated_cpus") == got.total("slurm_queue_cpus")
    assert got.total("slurm_queue_gpus") == 4  # accounting does not track them, and it asked for 1


def test_endings_are_counted_without_sacct(busy_26, rest):
    """slurmrestd does not tell slurmdbd's PrivateData, so an open endpoint names no account."""
    flags = (*rest.flags, "--refresh.min-interval=0s", "--slurm.new-counter-hold=0s")
    with Exporter(*flags, OPEN) as named, Exporter(*flags) as nameless:
        accounts = {named: "account0", nameless: ""}
        for exporter in accounts:
            exporter.scrape()
        busy_26.wait_state(busy_26.submit("--wrap", "exit 1", user=0), "FAILED")
        for exporter, account in accounts.items():
            got = exporter.scrape()
            assert got.total("slurm_jobs_ended_total", state="failed", account=account) == 1


def test_slurm_22_is_too_old(busy_22):
    done = run("once", *Rest(busy_22).flags)
    assert "older than 23.11" in done.stderr


@contextlib.contextmanager
def _tls_in_front_of(port, authority):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)

    def relay(plain):
        with (
            contextlib.suppress(OSError),
            context.wrap_socket(plain, server_side=True) as client,
            socket.create_connection(("127.0.0.1", port)) as server,
        ):
            while ready := select([client, server], [], [], 60)[0]:
                if not (data := ready[0].recv(1 << 16)):
                    return
                (server if ready[0] is client else client).sendall(data)

    def accept():
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=relay, args=listener.accept()[:1], daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield f"https://127.0.0.1:{listener.getsockname()[1]}"
        listener.shutdown(socket.SHUT_RDWR)


def test_tls_is_verified(rest, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with _tls_in_front_of(rest.port, authority) as url:
        flags = (f"--slurm.rest-url={url}", f"--slurm.token-file={rest.token_file}")
        got = once(*flags, f"--slurm.ca-file={tmp_path}/ca.pem")
        untrusted = run("once", *flags)
    assert got.total("slurm_node_capacity_cpus") == 1024
    assert untrusted.returncode == 1
    assert "is not trusted" in untrusted.stderr
