"""Whatever lies on a mount that hangs costs only the sources that need it."""

import shutil
import signal
import time

import pytest

from exporter.web.security import LOOK_INTERVAL
from tests.lab import sandbox
from tests.lab.exporter import Exporter
from tests.lab.mounts import hung
from tests.lab.processes import wait_for
from tests.lab.rest import Rest
from tests.support.deploy import USERS, login, status

REFERENCE = sandbox.REPOSITORY / "tests/data/reference"
FLAGS = (
    *("--refresh.min-interval=0s", "--refresh.timeout=3s"),
    f"--workqueue.file={REFERENCE}/manager-record.txt",
)


@pytest.fixture(params=["commands", "token", "slurmrestd-token", "saved-file"])
def flags(request, cluster, tmp_path):
    """Make the exporter need something in `tmp_path` to read jobs."""
    token = tmp_path / "token"
    token.write_text(cluster.token())
    match request.param:
        case "commands":
            shutil.copytree(cluster.folder / "bin", tmp_path, dirs_exist_ok=True)
            return [f"--slurm.command-folder={tmp_path}"]
        case "token":
            return [f"--slurm.token-file={token}"]
        case "slurmrestd-token":
            return [f"--slurm.rest-url={Rest(cluster).url}", f"--slurm.token-file={token}"]
    (tmp_path / "jobs").write_text(cluster.run("scontrol", "show", "job"))
    return [f"--slurm.jobs-file={tmp_path}/jobs"]


def has_jobs(got):
    return got.total("slurm_queue_jobs") == 2


def test_other_sources_answer_and_slurm_recovers(cluster, flags, tmp_path):
    with Exporter(*FLAGS, *flags, env=cluster.env) as serving:
        serving.scrape_until(has_jobs)
        with hung(tmp_path):
            got = serving.scrape_until(lambda got: not got.select("slurm_queue_jobs"))
            assert got.value("workqueue_tasks_waiting") == 91
        serving.scrape_until(has_jobs)
        with hung(tmp_path):
            serving.scrape(scrape_timeout=1)
            serving.signal(signal.SIGTERM)
            assert serving.wait() == 0
        assert "Traceback" not in serving.log


def test_the_last_web_configuration_stays_and_a_later_one_is_read(certificates):
    with Exporter(*FLAGS, certificates.web_config(USERS)) as serving:
        with hung(certificates.folder):
            time.sleep(2 * LOOK_INTERVAL)
            assert status(serving.port, headers=login()) == 200
            assert status(serving.port) == 401
        certificates.web_config(USERS.replace("prometheus", "other"))
        wait_for(lambda: status(serving.port, headers=login("other")) == 200)


def test_a_hung_home_holds_up_neither_the_start_nor_the_stop(slurm, tmp_path):
    """The default state folder is there."""
    held = "slurm_allocated_cpu_seconds_total"
    slurm.add_job()
    with hung(tmp_path), Exporter(env=slurm.env | {"XDG_STATE_HOME": tmp_path}) as exporter:
        got = exporter.scrape()
        assert got.total("slurm_queue_jobs") == 1
        assert not got.select(held)
        slurm.clock.advance(121)
        exporter.scrape_until(lambda got: got.select(held))
        assert "is still not available" in exporter.log
        exporter.signal(signal.SIGTERM)
        assert exporter.wait(30) == 0
