"""An squeue that misbehaves."""

import pytest

from tests.lab import exporter, sandbox

RECORD = sandbox.REPOSITORY / "tests/data/reference/manager-record.txt"


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("$REAL | head -c 200", "cut short"),
        ("$REAL; exit 1", "exited with 1"),
        ("$REAL; kill -9 $$", "killed by signal 9"),
        ("echo 'JOBID PARTITION NAME'", "not in the format"),
        ("yes", "longer than the limit"),
        ("$REAL; sleep 600 & sleep 600", "no answer within 3s"),
    ],
)
def test_part_of_a_listing_is_never_shown_as_the_whole(slurm, tmp_path, script, cause):
    for _ in range(5):
        slurm.add_job()
    wrapper = tmp_path / "squeue"
    real = f'{slurm.folder}/squeue "$@"'
    wrapper.write_text(f"#!/bin/sh\n{script.replace('$REAL', real)}\n")
    wrapper.chmod(0o755)
    env = slurm.env | {"PATH": f"{tmp_path}:{slurm.folder}:/usr/bin:/bin"}
    flags = ["--collect=queue", "--collect=workqueue", f"--workqueue.file={RECORD}"]
    flags += ["--refresh.timeout=3s"] if "sleep" in script else []
    done = exporter.run("once", *flags, env=env)
    assert done.returncode == 1
    assert cause in done.stderr
    got = exporter.Exposition(done.stdout)
    assert not [name for name in got.series if name.startswith(("slurm_queue", "slurm_job"))]
    assert got.value("workqueue_tasks_waiting") == 91
    assert got.value("hpc_exporter_source_errors_total", source="squeue") >= 1
