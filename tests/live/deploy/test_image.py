"""The image, built and run through the Docker SDK: read-only, and without capabilities."""

import signal

import pytest

from tests.lab.processes import free_port, wait_for
from tests.lab.rest import Rest
from tests.support.deploy import (
    CLIENT_CERTIFICATES,
    USERS,
    assert_shows_cluster,
    client_conf,
    scrape,
    status,
)


@pytest.fixture
def slurm_files(cluster, tmp_path):
    (tmp_path / "slurm.conf").write_text(client_conf(cluster))
    return {"/etc/slurm/slurm.conf": tmp_path / "slurm.conf", "/etc/passwd": "/etc/passwd"}


def shell(container, script):
    done = container.exec_run(["sh", "-c", script])
    assert done.exit_code == 0, done.output
    return done.output.decode()


def assert_stops_cleanly(container):
    container.stop(timeout=30)
    assert container.wait()["StatusCode"] == 0
    assert container.logs().decode().endswith("INFO stopped\n")


def test_it_serves_confined_and_stops_cleanly(engine):
    with engine.run("--demo") as container:
        assert scrape(9341).select("slurm_job_info")
        assert engine.is_healthy(container)
        process = dict(
            line.split(":\t", 1) for line in shell(container, "cat /proc/1/status").splitlines()
        )
        assert process["Uid"].split() == ["65532"] * 4
        assert (int(process["CapBnd"], 16), process["NoNewPrivs"]) == (0, "1")
        assert shell(container, "awk '$2 == \"/\" {print $4}' /proc/mounts").startswith("ro,")
        assert_stops_cleanly(container)


def test_it_holds_the_assets_and_no_key_or_setuid_program(engine):
    with engine.run("--demo", user="0", cap_drop=[], tmpfs={"/out": ""}) as container:
        found = shell(container, r"find / -xdev -type f \( -name munge.key -o -perm /6000 \)")
        assert found == ""
        written = shell(container, "hpc-exporter write-assets /out")
    assert "/out/rules/jobs.yml" in written
    assert "/out/dashboards/" in written


def test_it_reads_slurm_by_munge(engine, cluster, slurm_files):
    mounts = slurm_files | {"/run/munge/munge.socket.2": cluster.folder / "munge.sock"}
    with engine.run(mounts=mounts) as container:
        assert_shows_cluster(scrape(9341))
        assert "No faults" in shell(container, "hpc-exporter check")
        assert_stops_cleanly(container)


def test_it_reads_slurm_by_token_alone(engine, cluster, slurm_files, tmp_path):
    (tmp_path / "token").write_text(token := cluster.token("user3"))
    mounts = slurm_files | {"/etc/token": tmp_path / "token"}
    with engine.run("--slurm.token-file=/etc/token", mounts=mounts) as container:
        assert_shows_cluster(scrape(9341))
        shown = shell(container, "cat /proc/1/cmdline /proc/1/environ") + str(container.attrs)
        assert token not in shown + container.logs().decode()
        assert_stops_cleanly(container)


def test_it_reads_slurmrestd(engine, cluster):
    rest = Rest(cluster)
    flags = [*rest.flags, "--slurm.publish-private"]
    with engine.run(*flags, mounts={rest.token_file: rest.token_file}) as container:
        assert_shows_cluster(scrape(9341))
        assert_stops_cleanly(container)


@pytest.mark.parametrize("text", [USERS, CLIENT_CERTIFICATES], ids=["password", "certificate"])
def test_the_health_check_needs_no_secret_and_notices_a_stuck_exporter(engine, certificates, text):
    certificates.web_config(text)
    certificates.folder.chmod(0o755)
    port = free_port()
    flags = ("--demo", "--web.config.file=/web/web.yml", f"--web.listen-address=127.0.0.1:{port}")
    with engine.run(*flags, mounts={"/web": certificates.folder}) as container:
        wait_for(lambda: b" serves " in container.logs())
        assert status(port) != 200
        assert engine.is_healthy(container)
        container.kill(signal.SIGSTOP)
        try:
            assert not engine.is_healthy(container)
        finally:
            container.kill(signal.SIGCONT)
