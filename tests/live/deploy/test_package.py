"""The package, installed outside the checkout as a user would install it."""

import subprocess
import sys

import pytest

from tests.lab import sandbox
from tests.lab.exporter import Exposition, environment
from tests.lab.processes import Process, free_port
from tests.support.deploy import assert_shows_cluster, scrape

SOURCES = {
    "dashboards": "grafana/dashboards/*.json",
    "rules": "prometheus/rules/*.yml",
    "optional-rules": "prometheus/optional/*.yml",
}


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def pip(*arguments):
    return output(*sandbox.outside(sys.executable, "-m", "pip", *arguments))


def build_wheel(source, folder):
    pip("wheel", "--no-deps", f"--wheel-dir={folder}/dist", source)
    return next(folder.glob("dist/hpc_exporter-*-py3-none-any.whl"))


def commit_to_new_repository(source, folder):
    """So that the URL gives the files as they are now, committed or not."""
    git = ["git", f"--git-dir={folder}/clone.git", f"--work-tree={source}"]
    output("git", "init", "--bare", f"{folder}/clone.git")
    output(*git, "add", "--all")
    output(*git, "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "Test")
    return f"git+file://{folder}/clone.git"


@pytest.mark.parametrize("package", [build_wheel, commit_to_new_repository], ids=["wheel", "git"])
def test_it_installs_and_runs_outside_the_checkout(package, cluster, tmp_path):
    output(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    locked = f"--constraint={sandbox.REPOSITORY}/requirements.lock"
    built = package(sandbox.REPOSITORY, tmp_path)
    pip(f"--python={tmp_path}/venv/bin/python", "install", "--no-compile", locked, built)
    command, there = tmp_path / "venv/bin/hpc-exporter", {"cwd": tmp_path, "env": environment()}

    port = free_port()
    with Process([command, "--demo", f"--web.listen-address=127.0.0.1:{port}"], cwd=tmp_path):
        demo = scrape(port)
    for name in ("slurm_job_info", "slurm_node_state", "workqueue_manager_slurm_job_info"):
        assert demo.select(name), name
    assert output(command, "check", "--demo", **there).endswith("No faults\n")
    live = output(command, "once", cwd=tmp_path, env=environment(cluster.env))
    assert_shows_cluster(Exposition(live))

    output(command, "write-assets", "out", **there)
    for folder, pattern in SOURCES.items():
        written = {path.name: path.read_bytes() for path in (tmp_path / "out" / folder).iterdir()}
        wanted = {path.name: path.read_bytes() for path in sandbox.REPOSITORY.glob(pattern)}
        assert written == wanted != {}
