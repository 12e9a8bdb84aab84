"""A command names and quotes what failed in a run, and a page does not."""

import getpass
import json
import os
import time

from tests.lab.exporter import Exporter, run
from tests.support.workflow_logs import Log, app, parsl_line, task


def status(folder, *flags, **options):
    return run("status", f"--workqueue.log={folder}", *flags, **options).stdout


def served(folder):
    with Exporter(f"--workqueue.log={folder}", "--no-slurm") as exporter:
        got = exporter.scrape()
        names = got.labels("workqueue_manager_info", "manager")
        names += got.labels("workqueue_workflow_info", "workflow")
        answers = [exporter.get(path) for path in ("/", f"/manager/{names[0]}")]
    assert [code for code, _, _ in answers] == [200, 200]
    return got.text + "".join(bytes(body).decode() for _, _, body in answers)


def test_failed_tasks_have_their_ids_and_exit_codes(tmp_path):
    log = Log(tmp_path / "log").begin().write(*task(1))
    log.write(*(line for n in (2, 3) for line in task(n, result="SUCCESS  127  {} {}")))
    (row,) = json.loads(status(tmp_path, "--no-slurm", "--json"))["failed_tasks"]
    assert (row["task_ids"], row["ending"]) == (
        ["2", "3"],
        "with exit code 127 (command not found)",
    )


def test_a_failed_rule_has_its_job_its_exit_code_and_its_command(tmp_path):
    at = int(time.time() - 10) * 10**6
    (tmp_path / "flow.makeflowlog").write_text(
        f"# STARTED {at}\n# FILE {at} secret file 1 0\n{at} 7 1 4242 0 1 0 0 0 1\n"
        f"{at} 7 3 4242 0 0 0 1 0 1\n# COMPLETED {at}\n"
    )
    (info := tmp_path / "makeflow.failed.7" / "INFO.json").parent.mkdir()
    info.write_text('{\n  "exit_code":3,\n  "command":"secret --command"\n}')
    found = json.loads(status(tmp_path, "--no-slurm", "--json"))
    assert (found["state"], found["verdict"]) == ("failed", "1 of 1 rule failed.")
    expected = [None, "7", "4242", "with exit code 3", "secret file", "secret --command"]
    assert [list(row.values()) for row in found["failed_rules"]] == [expected]
    assert "secret" not in served(tmp_path)
    os.utime(info, (1e9, 1e9))  # that of an earlier workflow
    assert "secret --command" not in status(tmp_path, "--no-slurm")


def test_the_traceback_of_an_app_is_quoted(tmp_path):
    trace = "\nTraceback (most recent call last):\n  File x\nValueError: secret \x1b[2J"
    lines = ["Starting DataFlowKernel with config", *app(0, raises=["ValueError"], end="failed")]
    lines = [each + trace if "failed after" in each else each for each in lines]
    (tmp_path / "parsl.log").write_text("".join(parsl_line(time.time(), each) for each in lines))
    shown = status(tmp_path, "--no-slurm")
    assert "| ValueError: secret" in shown
    assert "\x1b" not in shown
    assert "secret" not in served(tmp_path)


def test_the_output_of_a_failed_worker_job_is_quoted(slurm, tmp_path):
    (path := tmp_path / "out").write_text("work_queue_worker: command not found\n")
    job = slurm.add_job(user=getpass.getuser(), name="wqWorker", fields={"StdOut": str(path)})
    slurm.end_job(job, "FAILED", exit_code="127:0")
    os.utime(path, (job.end,) * 2)
    log = Log(tmp_path / "log", start=job.end - 30).write("MANAGER START", task(1)[0])
    shown = status(log.path, env=slurm.env)
    assert f"failed with exit code 127, such as job {job.id}" in " ".join(shown.split())
    assert "| work_queue_worker: command not found" in shown
