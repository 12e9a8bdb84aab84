import gzip
import os
import random
import time

import pytest

from exporter.core.errors import SettingsError, SourceError
from exporter.core.source import RefreshSettings, Sources
from exporter.workqueue.logs import values
from exporter.workqueue.logs.follower import Follower, add_logs
from exporter.workqueue.settings import WorkQueueSettings
from tests.support.workflow_logs import LOGS, Log, read, series_of, task
from tests.support.workqueue import figures

HOUR = 3600


@pytest.fixture
def log(tmp_path):
    return Log(tmp_path / "secret.log").begin()


def done(follower):
    runs = follower.read().value.runs
    return [sum(sum(each.results.values()) for each in run.tasks.categories) for run in runs]


def aged(log, seconds, *lines):
    log = Log(log, start=time.time() - seconds).begin().write(*lines)
    os.utime(log.path, (log.time, log.time))


def test_a_half_written_line_waits(log):
    follower, text = Follower(str(log.path)), log.text(*task(1, result="SUCCESS  127 "))
    log.append(text[:-3])
    assert (follower.read().skipped, done(follower)) == (0, [0])
    log.append(text[-3:])
    (run,) = follower.read().value.runs
    assert run.tasks.categories[0].results == {"success": 0, "nonzero_exit": 1}


def test_a_later_reading_takes_only_the_new_lines(log, monkeypatch):
    follower = Follower(str(log.write(*(line for n in range(50) for line in task(n))).path))
    assert done(follower) == [50]
    sizes, pread = [], os.pread
    monkeypatch.setattr(os, "pread", lambda *asked: sizes.append(len(got := pread(*asked))) or got)
    log.append(new := log.text(*task(50)))
    assert done(follower) == [51]
    assert sum(sizes) <= len(new) + 512


def test_a_skipped_line_is_counted_once(log):
    follower = Follower(
        str(log.append("x" * 3 * values.BLOCK_BYTES + "\nwhat\n").write(*task(1)).path)
    )
    assert [follower.read().skipped, follower.read().skipped] == [2, 0]
    assert done(follower) == [1]


@pytest.mark.parametrize("tasks", [1, 9])
@pytest.mark.parametrize("is_in_place", [True, False])
def test_a_log_that_is_written_anew_is_a_new_run(log, tasks, is_in_place):
    follower = Follower(str(log.write(*task(1), *task(2), *task(3)).path))
    assert done(follower) == [3]
    os.truncate(log.path, 0) if is_in_place else log.path.unlink()
    log.begin().write(*(line for number in range(tasks) for line in task(number)))
    assert done(follower) == [tasks]


def test_a_log_that_was_cut_does_not_pretend_to_know_the_queue(log):
    os.truncate(log.path, 0)
    got = series_of(log.write(*task(7)[2:], *task(8)).path)
    assert got.labels("workqueue_task_results_total", "category", result="success") == [
        *("fit", "unknown")
    ]
    for name in ("tasks_waiting", "workers_connected", "start_time_seconds"):
        assert not got.select(f"workqueue_{name}")


@pytest.mark.parametrize("pid", [999_999_999, 999_999_998])
def test_a_second_run_in_the_file_ends_the_first(log, pid):
    follower = Follower(str(log.write(*task(1), *task(2)[:2]).path))
    assert done(follower) == [1]
    Log(log.path, pid, log.time + 5).begin().write(*task(1), *task(2))
    assert done(follower) == [1, 2]
    assert [run.reporting for run in follower.read().value.runs] == [False, True]


@pytest.mark.parametrize("pattern", ["", "*", "*/*/*/transaction_log", "**/*_log"])
def test_new_runs_appear_and_other_files_are_passed_over(tmp_path, pattern):
    follower = Follower(str(tmp_path / pattern))
    assert done(follower) == []
    first = Log(tmp_path / "runinfo/000/WorkQueueExecutor/transaction_log").begin().write(*task(1))
    (first.path.parent / "debug_log").write_text("2027/01/02 16:16:39.91 python[1]wq: hello\n")
    os.mkfifo(first.path.parent / "pipe_log")
    (tmp_path / "runinfo/most-recent").symlink_to("000")
    assert done(follower) == [1]
    Log(tmp_path / "runinfo/001/WorkQueueExecutor/transaction_log", start=first.time).begin()
    assert (done(follower), follower.read().skipped) == ([1, 0], 0)


def test_a_finished_run_leaves_after_the_retention_and_an_unfinished_one_after_a_day(tmp_path):
    aged(tmp_path / "a", 0.9 * HOUR, *task(1), "MANAGER END")
    aged(tmp_path / "b", 1.1 * HOUR, *task(1), "MANAGER END")
    aged(tmp_path / "c", 1.2 * HOUR, *task(1))
    aged(tmp_path / "d", 23 * HOUR, task(1)[0])
    aged(tmp_path / "e", 25 * HOUR, task(1)[0])
    runs = Follower(str(tmp_path), HOUR).read().value.runs
    assert {os.path.basename(run.path): run.reporting for run in runs} == {"a": False, "d": True}


def test_a_file_that_is_named_is_shown_however_old_it_is_but_not_for_ever(tmp_path, monkeypatch):
    aged(tmp_path / "old", 99 * HOUR, *task(1), "MANAGER END")
    follower, now = Follower(str(tmp_path / "old"), HOUR), time.time()
    assert done(follower) == [1]
    monkeypatch.setattr(time, "time", lambda: now + 1.1 * HOUR)
    assert done(follower) == []


def test_a_run_whose_process_holds_the_log_is_alive_until_it_lets_go(tmp_path):
    log = Log(tmp_path / "log", os.getpid(), time.time() - HOUR).begin()
    follower = Follower(str(log.path))
    with log.path.open("a"):
        (run,) = follower.read().value.runs
    assert (run.is_alive, run.reporting) == (True, True)
    (run,) = follower.read().value.runs
    assert (run.is_alive, run.reporting, bool(run.end_time)) == (False, False, True)


@pytest.mark.parametrize(
    ("content", "hint"),
    [
        (b"2027/01/02 16:16:39.91 vine_manager[22]vine: manager start\n", "debug log"),
        (b'[{"type":"wq_master"}]', "--workqueue.file"),
        (gzip.compress(b"# time manager_pid MANAGER START|END\n", mtime=0), "compressed"),
        ("# time manager_pid MANAGER\n".encode("utf-16"), "UTF-16"),
        (b"out: in\n\tcp in out\n", "is not a transactions, performance or Makeflow log"),
    ],
)
def test_a_file_of_another_kind_is_named_at_the_start_but_never_on_a_page(tmp_path, content, hint):
    (path := tmp_path / "secret").write_bytes(content)
    with pytest.raises(SettingsError, match=f"{path} .*{hint}"):
        add_logs(Sources(RefreshSettings()), WorkQueueSettings(log=(path,)))
    with pytest.raises(SourceError, match=hint) as raised:
        read(path)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("name", ["secret", "secret/*"])
def test_a_missing_path_is_an_error_without_the_path(tmp_path, name):
    with pytest.raises(SourceError, match=r"^--workqueue.log cannot be read: No such file[ a-z]*$"):
        read(tmp_path / name)


@pytest.mark.parametrize(
    "name",
    [
        "vine-broken-library.transactions.log",
        "wq-factory-evictions.performance.log",
        "makeflow-slurm-stuck.makeflowlog",
    ],
)
def test_a_log_as_an_editor_saves_it_gives_the_same(tmp_path, name):
    text = (LOGS / name).read_text()
    (tmp_path / "clean").write_text(text)
    edited = "".join(f"{line.rstrip()}\r\n" for line in text.splitlines())
    (tmp_path / "edited").write_bytes(edited.encode("utf-8-sig"))
    assert figures(series_of(tmp_path / "edited")) == figures(series_of(tmp_path / "clean")) != {}


def test_a_damaged_log_gives_series_and_no_fault(tmp_path):
    chance = random.Random(1)
    junk = ["", "-1", "9" * 30, "\0", "{", '{"memory":[1e999,"MB"]}', "٣", "MANAGER", "\n"]
    for sample in sorted(LOGS.glob("*log")) * 4:
        lines = [line.split(" ") for line in sample.read_text().split("\n")]
        for line in chance.choices(lines[1:], k=40):
            line[chance.randrange(len(line))] = chance.choice(junk + chance.choice(lines))
        text = "\n".join(map(" ".join, lines))
        follower = Follower(str(path := tmp_path / "log"))
        for part in (text[:3000], text):
            path.write_text(part)
            follower.read()
        got = figures(series_of(path))
        assert got
        assert all(value >= 0 for found in got.values() for _, value in found)


@pytest.mark.parametrize("last", ["MANAGER END", "MANAGER 999999999 END 20"])
def test_the_last_line_of_a_run_needs_no_line_end(tmp_path, last):
    log = Log(tmp_path / "log").begin()
    log.append(log.text(last).rstrip())
    follower = Follower(str(log.path))
    assert follower.read().value.runs[0].end_time
    log.append("\n").begin()
    reading = follower.read()
    assert (len(reading.value.runs), reading.skipped) == (2, 0)
