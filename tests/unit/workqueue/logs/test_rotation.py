import os
import shutil

import pytest

from exporter.workqueue.logs.follower import Follower
from tests.support.workflow_logs import LOGS, Log, series_of, task
from tests.support.workqueue import figures


def tasks(first, end):
    return [line for number in range(first, end) for line in task(number)]


def rotate(path, suffix=".1", *, leaves_hole=False):
    """As logrotate's copytruncate does. TaskVine then writes on at its old place."""
    size = path.stat().st_size
    if os.path.exists(copy := f"{path}{suffix}"):
        os.rename(copy, f"{path}.2")
    shutil.copy(path, copy)
    os.truncate(path, 0)
    os.truncate(path, size if leaves_hole else 0)


def done(reading):
    return [run.tasks.categories[0].results["success"] for run in reading.value.runs]


@pytest.mark.parametrize("leaves_hole", [False, True])
@pytest.mark.parametrize("suffixes", [(".1", ".1"), ("-20270103", "-20270104")])
@pytest.mark.parametrize("pattern", ["", "log", "*"])
@pytest.mark.parametrize("reads_between", [False, True])
def test_a_rotated_log_is_one_run(tmp_path, leaves_hole, suffixes, pattern, reads_between):
    log = Log(tmp_path / "log").begin().write(*tasks(0, 5))
    follower = Follower(str(tmp_path / pattern))
    assert done(follower.read()) == [5]
    for first, suffix in zip((5, 20), suffixes, strict=True):
        log.write(*tasks(first, first + 5))
        rotate(log.path, suffix, leaves_hole=leaves_hole)
        if reads_between:
            assert done(follower.read()) == [first + 5]
        log.write(*tasks(first + 5, first + 15))
    log.write("MANAGER END")
    for reading in (follower.read(), Follower(str(tmp_path / pattern)).read()):
        (run,) = reading.value.runs
        assert (done(reading), run.numbers["tasks_submitted"], run.reporting) == ([35], 35, False)
        assert (reading.skipped, reading.partial) == (0, False)


@pytest.mark.parametrize("sample", sorted(LOGS.glob("*log")), ids=lambda path: path.name)
def test_each_kind_of_log_gives_the_same_in_two_pieces(tmp_path, sample):
    lines = sample.read_text().splitlines(keepends=True)
    cut = len(lines) * 3 // 4
    (tmp_path / "log").write_text("".join(lines))
    whole = figures(series_of(tmp_path))
    (tmp_path / "log.1").write_text("".join(lines[:cut]))
    (tmp_path / "log").write_text("".join(lines[cut:]))
    assert figures(series_of(tmp_path)) == whole != {}


@pytest.mark.parametrize("leaves_hole", [False, True])
def test_without_the_copy_the_run_goes_on_and_says_if_lines_may_be_lost(tmp_path, leaves_hole):
    log = Log(tmp_path / "log").begin().write(*tasks(0, 10))
    follower = Follower(str(tmp_path))
    follower.read()
    rotate(log.path, leaves_hole=leaves_hole)
    (tmp_path / "log.1").unlink()
    assert done(follower.read()) == [10]
    log.write(*tasks(10, 30))
    reading = follower.read()
    assert (done(reading), reading.partial) == ([30], not leaves_hole)
    assert ("tasks_waiting" in reading.value.runs[0].numbers) == leaves_hole


@pytest.mark.parametrize("pattern", ["", "log"])
def test_a_process_that_writes_on_to_a_renamed_log_is_alive(tmp_path, pattern):
    log = Log(tmp_path / "log", os.getpid()).begin().write(*tasks(0, 10))
    follower = Follower(str(tmp_path / pattern))
    with log.path.open("a"):
        follower.read()
        log.path = log.path.rename(tmp_path / "log.1")
        (tmp_path / "log").touch()
        log.write(*tasks(10, 30))
        reading = follower.read()
    assert (done(reading), reading.value.runs[0].is_alive) == ([30], True)


def test_logs_that_are_only_numbered_alike_stay_apart(tmp_path):
    first = Log(tmp_path / "run.1", 999_999_991).begin()
    Log(tmp_path / "run", start=first.time + 1).begin().write(*tasks(0, 1))
    follower = Follower(str(tmp_path))
    follower.read()
    first.write(*tasks(0, 2))
    assert done(follower.read()) == [2, 1]
