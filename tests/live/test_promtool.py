"""Each supported release of promtool accepts what is served, and the shipped rules."""

import subprocess

import pytest

from tests.lab import programs
from tests.lab.exporter import Exporter, once
from tests.lab.sandbox import REPOSITORY
from tests.support.monitoring import CASES
from tests.support.slurm import Replay, recorded_routes
from tests.unit.workqueue.test_samples import RECORDINGS

DATA = REPOSITORY / "tests/data"
each_release = pytest.mark.parametrize("release", programs.PROMETHEUS_SUITES)


@each_release
def test_the_demo(release):
    with Exporter("--demo") as serving:
        serving.scrape().assert_promtool_accepts(release)


def test_saved_jobs_with_false_records():
    got = once(f"--slurm.jobs-file={DATA}/slurm-26.05/scontrol-show-job.txt")
    assert got.select("slurm_job_info")
    got.assert_promtool_accepts()


@pytest.mark.parametrize("version", ["v0.0.42", "v0.0.45"])
def test_replies_of_slurmrestd_with_invalid_utf8(version):
    with Replay(recorded_routes(version)) as server:
        got = once(server.flag, "--slurm.publish-private")
    assert got.select("slurm_job_info")
    got.assert_promtool_accepts()


def test_all_recorded_managers_together():
    got = once(*(f"--workqueue.file={DATA}/workqueue/{name}" for name in RECORDINGS))
    assert len(got.select("workqueue_manager_info")) > 10
    got.assert_promtool_accepts()


@pytest.mark.parametrize("path", sorted(CASES.glob("promtool/*.yml")), ids=lambda path: path.stem)
def test_the_rules_pass_their_cases_on_prometheus_2(path):
    """Prometheus 3 leaves out a sample at the very start of a range, and Prometheus 2 does not."""
    command = [*programs.monitoring(2).command("promtool"), "test", "rules", path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
