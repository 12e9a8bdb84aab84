"""`status --me`, `--watch`, `--notify` and `--fail-on`, as a researcher runs them."""

import contextlib
import json
import os
import pty
import signal
import subprocess
import time

import pytest

from exporter.cli.watch import FORGET_SECONDS, News
from exporter.core.causes import Cause
from exporter.reports.model import Finding, Link, Report
from tests.lab import exporter
from tests.lab.exporter import run
from tests.lab.processes import Process, wait_for
from tests.support.workflow_logs import WORKER, Log, task
from tests.support.workqueue import Server, record

QUICKLY = "--refresh.min-interval=1s"


def stuck(path, age=100, category="fit"):
    """Its only worker is lost, and a task waits."""
    lines = [*task(1, category), task(2, category)[0]]
    log = Log(path, start=time.time() - age).begin()
    return log.write(*lines, f"WORKER worker-1 {WORKER}  DISCONNECTION FAILURE")


def finished(path, age=50):
    return Log(path, start=time.time() - age).begin().write(*task(1), "MANAGER END")


def status(folder, *flags, env=None):
    command = [*exporter.COMMAND, "status", "--json", *flags]
    options = {"env": exporter.environment(env), "capture_output": True, "timeout": 60}
    done = subprocess.run(command, cwd=folder, **options)
    return done.returncode, json.loads(done.stdout)


def watching(folder, *flags, env=None):
    variables = exporter.environment(env)
    variables["PATH"] += ":/usr/bin:/bin"
    return Process([*exporter.COMMAND, "status", QUICKLY, *flags], env=variables, cwd=folder)


def test_me_shows_my_jobs(slurm, tmp_path):
    slurm.account = "user1"
    own, _ = slurm.add_job(), slurm.add_job(user="user2")
    _, found = status(tmp_path, "--me", env=slurm.env)
    assert [each["job_id"] for each in found["jobs"]] == [str(own.id)]


def test_me_shows_the_runs_near_the_current_folder(tmp_path):
    stuck(tmp_path / "logs/my.tr")
    finished(tmp_path / "a/b/vine-run-info/0/vine-logs/transactions", age=90 * 86400)
    os.utime(tmp_path / "a/b/vine-run-info/0/vine-logs/transactions", (1e9, 1e9))
    finished(tmp_path / "a/b/c/too-deep.tr", age=40)
    code, found = status(tmp_path, "--me")
    assert (code, [each["state"] for each in found["runs"]]) == (0, ["stalled", "finished"])
    _, found = status(tmp_path, "--me", "--workqueue.log-retention=1d")
    assert [each["state"] for each in found["runs"]] == ["stalled"]


def test_the_command_that_a_finding_suggests_finds_its_run(tmp_path):
    stuck(tmp_path / "my.tr", age=90 * 86400)
    (row,) = status(tmp_path, "--me")[1]["runs"]
    code, found = status(tmp_path, "--manager", row["manager"])
    assert (code, found["cause"]) == (0, "workers_lost")


def test_an_empty_folder_is_not_called_fine(tmp_path):
    _, found = status(tmp_path, "--me")
    assert found["verdict"] == "No job or run was found."
    assert "squeue must be on PATH" in found["evidence"]


def test_a_newer_run_hides_no_problem(tmp_path):
    stuck(tmp_path / "older.tr")
    Log(tmp_path / "newer.tr").write("MANAGER START", "MANAGER END")
    _, found = status(tmp_path, "--workqueue.log=.")
    assert (found["state"], found["cause"]) == ("stalled", "workers_lost")
    failing = [line for n in range(20) for line in task(n, result="SUCCESS  3  {} {}")]
    Log(tmp_path / "older.tr.new", start=time.time() - 99).begin().write(*failing, "MANAGER END")
    os.replace(tmp_path / "older.tr.new", tmp_path / "older.tr")
    code, found = status(tmp_path, "--workqueue.log=.", "--fail-on=warning")
    assert (code, found["cause"]) == (3, None)
    assert [each["cause"] for each in found["findings"]] == ["nonzero_exits"]


@pytest.mark.parametrize(
    ("make", "severity", "code"),
    [(stuck, "info", 3), (stuck, "warning", 3), (stuck, "critical", 0), (finished, "info", 0)],
)
@pytest.mark.parametrize("flag", ["--me", "--workqueue.log=."])
def test_fail_on(tmp_path, make, severity, code, flag):
    make(tmp_path / "my.tr")
    assert status(tmp_path, flag, f"--fail-on={severity}")[0] == code


def test_a_source_that_is_down_keeps_its_own_exit_status(slurm):
    slurm.fail("squeue", "Unable to contact slurm controller")
    assert run("status", "--fail-on=critical", env=slurm.env).returncode == 1


@pytest.mark.parametrize(
    ("flags", "sentence"),
    [
        (["--me", "--slurm.user=alice"], "not both"),
        (["--notify", " "], "--notify needs a command"),
        (["--fail-on=bad"], "'critical', 'warning', 'info'"),
        (["--watch", "--demo", "--cluster=other"], "no cluster is named 'other'"),
    ],
)
def test_flags_that_make_no_sense(flags, sentence):
    done = run("status", *flags)
    assert (done.returncode, sentence in done.stderr) == (2, True), done.stderr


def test_each_problem_and_each_end_is_told_once(tmp_path):
    def told(count):
        wait_for(lambda: len(lines()) >= count)
        return lines()

    def lines():
        return [each for each in mail.read_text().splitlines() if each.startswith("New: ")]

    mail = tmp_path / ".mail"
    finished(tmp_path / "before.tr", age=500)
    healthy = Log(tmp_path / "healthy.tr", start=time.time() - 9).begin().write(*task(1)[:2])
    with watching(tmp_path, "--me", "--notify", "cat >> .mail; exit 4") as watch:
        wait_for(lambda: "No problem was found" in watch.log)
        lost = stuck(tmp_path / "stuck.tr")
        assert told(1)[0].endswith(": workers lost.")
        healthy.write(*task(1)[2:], "MANAGER END")
        assert told(2)[1].endswith(" has ended.")
        finished(tmp_path / "short.tr", age=0)  # it begins and ends between two reports
        assert len(set(told(3))) == len(lines()) == 3
        lost.write("MANAGER END")
        assert "work undone" in told(4)[3]
        assert "workers lost" not in lines()[3]
        wait_for(lambda: watch.log.count("The command of --notify exited with status 4.") == 4)
        watch.signal(signal.SIGINT)
        assert watch.wait() == 130


def test_a_manager_is_not_down_while_its_log_has_yet_to_tell_its_end(tmp_path):
    start = time.time() - 5
    log = Log(tmp_path / "my.tr", start=start + 0.001).begin().write(*task(1))
    own = {"starttime": int(start), "time_when_started": int(start * 1e6), "tasks_failed": 0}
    own |= {"working_dir": str(tmp_path), "workers_connected": 0, "tasks_on_workers": 0}
    reply = json.dumps([record(owner=tmp_path.owner(), **own)])
    with contextlib.ExitStack() as running:
        manager = running.enter_context(Server(reply))
        with watching(tmp_path, "--workqueue.manager", manager.address, "--me", "--watch") as watch:
            wait_for(lambda: "1 of 1" in watch.log)
            running.close()
            for number in (2, 3, 4):
                log.write(*task(number))
                wait_for(lambda number=number: f"{number} of {number}" in watch.log)
            assert "no answer" not in watch.log


def test_a_watch_waits_for_its_run_and_ends_at_a_problem(tmp_path):
    with watching(tmp_path, "--workqueue.log=later", "--watch", "--fail-on=warning") as watch:
        wait_for(lambda: "could not be looked up" in watch.log)
        stuck(tmp_path / "later/my.tr")
        assert watch.wait(60) == 3
        assert "stalled" in watch.log


def test_a_terminal_is_drawn_anew_but_the_command_gets_plain_text(slurm, tmp_path):
    slurm.account = "user1"
    slurm.end_job(slurm.add_job(), "FAILED", exit_code="1:0")
    ours, theirs = pty.openpty()
    variables = exporter.environment(slurm.env | {"TERM": "xterm", "LINES": "9", "COLUMNS": "70"})
    command = [*exporter.COMMAND, "status", "--me", "--notify=/bin/cat > mail"]
    with subprocess.Popen(command, env=variables, stdout=theirs, cwd=tmp_path) as watch:
        try:
            mail = wait_for((tmp_path / "mail").read_text)
            screen = os.read(ours, 65536).decode()
        finally:
            watch.terminate()
    os.close(ours)
    os.close(theirs)
    assert screen.startswith("\x1b[2J")
    assert len(screen.splitlines()) <= 9
    assert "every 30 s" in screen
    assert "nonzero exit" in mail
    assert "\x1b" not in mail


def failed(*job_ids, code="nonzero_exit"):
    links = [Link("job", each) for each in job_ids]
    return Report("", "", "", findings=[Finding("failed", Cause(code, "", ""), links)])


def test_which_failed_jobs_are_news():
    news = News(0)
    assert news.of(failed("10_1"), (), 0)
    assert not news.of(failed("10_2", "10_1"), (), 30)
    assert news.of(failed("11", "10_2"), (), 60)
    assert news.of(failed("10_3", code="out_of_memory"), (), 90)


def test_a_problem_is_new_again_only_after_it_was_seen_to_be_gone():
    news, fine, later = News(0), Report("", "", ""), 2 * FORGET_SECONDS
    assert news.of(failed("1"), (), 0)
    assert not news.of(fine, (), 30)
    assert not news.of(failed("1"), (), 60)
    assert news.of(failed(code="source_down"), (), later)
    assert not news.of(failed("1"), (), later + 30)
    assert not news.of(fine, (), 2 * later)
    assert news.of(failed("1"), (), 2 * later + 30)
