"""A controller that is stopped, frozen or restarted."""

import os
import signal

import pytest

from tests.lab import exporter, sandbox
from tests.lab.exporter import Exporter
from tests.lab.processes import children, wait_for
from tests.lab.slurm import Cluster

RECORD = sandbox.REPOSITORY / "tests/data/reference/manager-record.txt"
FLAGS = ("--refresh.min-interval=0s", "--refresh.timeout=4s", f"--workqueue.file={RECORD}")


@pytest.fixture
def cluster():
    with Cluster() as cluster:
        cluster.wait_state(cluster.submit("--wrap", "sleep 3000"), "RUNNING")
        yield cluster


def is_down(got):
    return got.value("hpc_exporter_source_up", source="squeue") == 0


def assert_only_slurm_is_gone(got):
    assert not [name for name in got.series if name.startswith(("slurm_queue", "slurm_job"))]
    assert got.value("workqueue_tasks_waiting") == 91
    assert got.value("hpc_exporter_source_errors_total", source="squeue") >= 1


def test_stopped_and_restarted(cluster):
    with Exporter(*FLAGS, env=cluster.env) as serving:
        assert serving.scrape().total("slurm_queue_jobs") == 1
        cluster.stop_controller()
        assert_only_slurm_is_gone(serving.scrape_until(is_down))
        assert b"down" in serving.get("/")[2]
        cluster.start_controller()
        got = serving.scrape_until(lambda got: got.select("slurm_job_info"))
        assert got.total("slurm_queue_jobs") == 1
        assert got.total("slurm_jobs_ended_total") == 0
        assert "Traceback" not in serving.log


def test_frozen(cluster):
    with Exporter(*FLAGS, env=cluster.env) as serving:
        serving.scrape()
        cluster.signal_controller(signal.SIGSTOP)
        # The deadline comes before the reading is given up, so the one before is served.
        late = serving.scrape(scrape_timeout=1)
        assert late.total("slurm_queue_jobs") == 1
        assert late.value("workqueue_tasks_waiting") == 91
        assert_only_slurm_is_gone(serving.scrape_until(is_down))
        wait_for(lambda: not children(serving.pid))
        cluster.signal_controller(signal.SIGCONT)
        serving.scrape_until(lambda got: got.total("slurm_queue_jobs") == 1)


def test_sigterm_ends_a_command_in_flight(cluster):
    with Exporter(env=cluster.env) as serving:
        cluster.signal_controller(signal.SIGSTOP)
        assert is_down(serving.scrape(scrape_timeout=1))
        commands = children(serving.pid)
        serving.signal(signal.SIGTERM)
        assert serving.wait() == 0
        assert "Traceback" not in serving.log
    assert commands
    assert not [pid for pid in commands if os.path.exists(f"/proc/{pid}")]


def test_a_commands_path_and_arguments_stay_text(awkward, tmp_path):
    text = f"a b'\"$(touch {tmp_path}/ran);*"
    folder = tmp_path / "it's $HOME; *"
    folder.symlink_to(awkward.folder / "bin")
    flags = ("once", "--collect=queue", f"--slurm.command-folder={folder}")
    env = {"SLURM_CONF": awkward.env["SLURM_CONF"], "PATH": os.environ["PATH"]}
    assert exporter.once(*flags[1:], env=env).total("slurm_queue_jobs", state="running") == 9
    assert (
        f"does not know the user {text!r}"
        in exporter.run(*flags, f"--slurm.user={text}", env=env).stderr
    )
    assert not (tmp_path / "ran").exists()
