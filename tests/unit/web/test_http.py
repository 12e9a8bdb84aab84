import contextlib
import gzip
import os
import signal
import socket

import pytest
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from tests.lab import exporter
from tests.lab.exporter import Exporter
from tests.support import deploy


@pytest.fixture(scope="module")
def demo():
    with Exporter("--demo") as serving:
        yield serving


def test_the_demo_shows_both_reference_incidents(demo):
    got = demo.scrape()
    assert got.value("slurm_job_exit_signal", job_id=133753) == 9
    assert got.value("workqueue_tasks_waiting", project="ForceBalance") == 91
    assert {up for _, up in got.select("hpc_exporter_source_up")} == {1}


def test_openmetrics_and_gzip(demo):
    accept = {"Accept": "application/openmetrics-text;version=1.0.0", "Accept-Encoding": "gzip"}
    _, headers, body = demo.get("/metrics", accept)
    assert headers["Content-Type"].startswith("application/openmetrics-text")
    families = text_string_to_metric_families(gzip.decompress(body).decode())
    assert {s.name for family in families for s in family.samples} == set(demo.scrape().series)


def test_head_gives_the_length_and_no_body(demo):
    with contextlib.closing(deploy.connect(demo.port)) as connection:
        connection.request("HEAD", "/metrics")
        response = connection.getresponse()
        assert (response.status, response.read()) == (200, b"")
        assert int(response.headers["Content-Length"]) > 10_000
        assert deploy.ask(connection, "/-/healthy").text == "OK\n"


@pytest.mark.parametrize(
    ("query", "present", "absent"),
    [
        ("collect[]=queue", "slurm_queue_jobs", "workqueue_tasks_waiting"),
        ("collect[]=queue&collect[]=workqueue", "workqueue_tasks_waiting", "slurm_job_info"),
        ("exclude[]=job", "slurm_queue_jobs", "slurm_job_gpu_info"),
        ("exclude[]=job", "workqueue_tasks_waiting", "slurm_job_disk_read_bytes_total"),
        ("exclude[]=usage", "slurm_job_gpu_info", "slurm_job_disk_read_bytes_total"),
    ],
)
def test_choosing_collectors(demo, query, present, absent):
    got = demo.scrape(f"/metrics?{query}")
    assert got.select(present)
    assert demo.scrape().select(absent)
    assert not got.select(absent)


@pytest.mark.parametrize(
    "path",
    [
        "/metrics?collect[]=jobs",
        "/metrics?exclude[]=",
        "/probe",
        "/probe?cluster=other",
        "/probe?manager=127.0.0.1:9",
        "/probe?job=1&manager=127.0.0.1:9",
    ],
)
def test_a_bad_request(demo, path):
    assert demo.get(path)[0] == 400


@pytest.mark.parametrize("timeout", ["soon", "nan", "inf", "-1"])
def test_a_bad_deadline(demo, timeout):
    assert demo.get("/metrics", {"X-Prometheus-Scrape-Timeout-Seconds": timeout})[0] == 400


def test_the_landing_page_shows_errors_as_text(tmp_path):
    (tmp_path / "<script>.txt").write_text("nothing")
    with Exporter(f"--slurm.jobs-file={tmp_path}") as serving:
        page = serving.get("/")[2].decode()
    assert "&lt;script&gt;.txt: it holds no" in page
    assert "<script>" not in page


def test_a_busy_address_and_a_clean_stop():
    with Exporter("--demo") as serving:
        second = exporter.run("--demo", f"--web.listen-address={serving.address}")
        serving.signal(signal.SIGTERM)
        assert serving.wait() == 0
    assert (second.returncode, second.stderr.count("\n")) == (2, 1)
    assert "cannot listen" in second.stderr


def test_one_client_cannot_hold_every_connection(demo):
    with contextlib.ExitStack() as stack:
        flood = [
            stack.enter_context(socket.create_connection(("127.0.0.1", demo.port), 30))
            for _ in range(300)
        ]
        assert demo.get("/-/healthy")[0] == 200
        assert flood[0].recv(1) == b""
    assert f"closing the oldest of the 256 of uid {os.geteuid()}" in demo.log
