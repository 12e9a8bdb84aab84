import gzip
import os
import shutil
import time

import pytest

from exporter.workqueue.logs import values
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


def compress(path):
    packed = path.with_name(f"{path.name}.gz")
    packed.write_bytes(gzip.compress(path.read_bytes()))
    shutil.copystat(path, packed)
    os.chown(packed, path.stat().st_uid, -1)
    path.unlink()
    return packed


def in_three_pieces(folder, **options):
    """Ten tasks in each of log.2, log.1 and log."""
    log = Log(folder / "log", **options).begin()
    for first in (0, 10):
        rotate(log.write(*tasks(first, first + 10)).path)
    return log.write(*tasks(20, 30))


@pytest.mark.parametrize("leaves_hole", [False, True])
@pytest.mark.parametrize("pattern", ["", "log", "*"])
@pytest.mark.parametrize("reads_between", [False, True])
def test_compressed_pieces_are_read(tmp_path, monkeypatch, leaves_hole, pattern, reads_between):
    monkeypatch.setattr(values, "BLOCK_BYTES", 1000)
    log = Log(tmp_path / "log").begin().write(*tasks(0, 5))
    follower = Follower(str(tmp_path / pattern))
    (name,) = (run.start_time for run in follower.read().value.runs)
    for first, suffix in ((5, "-20270103"), (20, "-20270104")):
        rotate(log.write(*tasks(first, first + 5)).path, suffix, leaves_hole=leaves_hole)
        compress(tmp_path / f"log{suffix}")
        if reads_between:
            assert done(follower.read()) == done(Follower(str(log.path)).read()) == [first + 5]
        log.write(*tasks(first + 5, first + 15))
    for reading in (follower.read(), Follower(str(tmp_path / pattern)).read()):
        (run,) = reading.value.runs
        assert (done(reading), run.start_time, run.numbers["tasks_waiting"]) == ([35], name, 0)
        assert (reading.skipped, reading.partial) == (0, False)


def test_a_piece_that_is_just_being_compressed_counts_once(tmp_path):
    in_three_pieces(tmp_path)
    (tmp_path / "log.2.gz").write_bytes(gzip.compress((tmp_path / "log.2").read_bytes())[:50])
    reading = Follower(str(tmp_path)).read()
    assert (done(reading), reading.partial) == ([30], False)


@pytest.mark.parametrize(
    ("piece", "loss"),
    [(piece, loss) for piece in ("log.2", "log.1") for loss in ("cut", "xz", "large")]
    + [("log.2", "removed")],
)
def test_a_piece_that_cannot_be_read_makes_the_source_partial(tmp_path, monkeypatch, piece, loss):
    log = in_three_pieces(tmp_path, start=time.time() - 60, step=0.1)
    ended = log.time - (10 if piece == "log.2" else 5) - 0.05
    os.utime(tmp_path / piece, (ended, ended))
    packed = compress(tmp_path / piece)
    if loss == "large":
        monkeypatch.setattr(values, "MAX_UNPACKED_BYTES", -1)
    elif loss == "removed":
        packed.unlink()
    else:
        packed.write_bytes(packed.read_bytes()[:50] if loss == "cut" else b"\xfd7zXZ\0")
        os.utime(packed, (ended, ended))
        packed.rename(packed.with_suffix(".xz" if loss == "xz" else ".gz"))
    reading = Follower(str(tmp_path)).read()
    (run,) = reading.value.runs
    assert sum(each.results.get("success", 0) for each in run.tasks.categories) == 20
    assert (reading.partial, "tasks_waiting" in run.numbers) == (True, False)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
@pytest.mark.parametrize("copier", [0, 61002])
@pytest.mark.parametrize("piece", ["log.2", "log.1", "log"])
@pytest.mark.parametrize("has_lines_since", [False, True])
def test_a_copy_of_a_piece_is_no_run(tmp_path, copier, piece, has_lines_since):
    log = in_three_pieces(tmp_path / "own", start=time.time() - 1)
    if not has_lines_since:
        rotate(log.path, "-20270104")
    source = log.path.with_name("log-20270104" if piece == "log" and not has_lines_since else piece)
    (tmp_path / "other").mkdir()
    copy = shutil.copy(source, tmp_path / "other/wq.log")
    os.chown(copy, copier, -1)
    while copy.stat().st_ctime <= log.path.stat().st_ctime:
        os.chown(copy, copier, -1)
    for each in list(log.path.parent.glob("log?*")):
        compress(each)
    reading = Follower(str(tmp_path)).read()
    assert [run.path for run in reading.value.runs] == [str(log.path)]
    assert done(reading) == [30]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_a_copy_of_a_piece_that_its_owner_has_removed_is_no_run(tmp_path):
    log = in_three_pieces(tmp_path / "own", step=0.39)
    os.chown((tmp_path / "own/log.2").rename(tmp_path / "copy"), 61002, -1)
    reading = Follower(str(tmp_path)).read()
    assert ([run.path for run in reading.value.runs], reading.partial) == ([str(log.path)], True)


@pytest.mark.parametrize(("row_after", "waiting"), [(-1, None), (1, 19)])
def test_a_row_from_before_the_last_result_does_not_give_the_queue(tmp_path, row_after, waiting):
    log = in_three_pieces(tmp_path, step=0.1)
    (tmp_path / "log.2").unlink()
    rows = (f"{round((log.time + at) * 1e6)} 1 19 1 20 0\n" for at in (-16, row_after))
    columns = "workers_connected tasks_waiting tasks_on_workers tasks_done manager_load"
    (tmp_path / "performance").write_text(f"# timestamp {columns}\n{''.join(rows)}")
    (run,) = Follower(str(tmp_path)).read().value.runs
    assert run.numbers.get("tasks_waiting") == waiting
    assert ("tasks_done" in run.numbers) == bool(waiting)


@pytest.mark.parametrize("sign", ["number", "compressed", "hole", "task", "last number"])
@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_restart_notices_that_a_middle_piece_was_deleted(tmp_path, sign, is_deleted):
    suffixes = ("-20270103", "-20270104") if sign in ("hole", "task") else (".1", ".1")
    lines, cuts = tasks(0, 30), (50, 102 if sign == "task" else 100)
    log = Log(tmp_path / "log").begin()
    for suffix, piece in zip(suffixes, (lines[: cuts[0]], lines[cuts[0] : cuts[1]]), strict=True):
        rotate(log.write(*piece).path, suffix, leaves_hole=sign == "hole")
    if sign != "last number":
        log.write(*lines[cuts[1] :])
    if is_deleted:
        (tmp_path / f"log{suffixes[1]}").unlink()
    if sign == "compressed":
        for each in list(tmp_path.glob("log.*")):
            compress(each)
    reading = Follower(str(tmp_path)).read()
    (run,) = reading.value.runs
    assert (reading.partial, "tasks_waiting" in run.numbers) == (is_deleted, not is_deleted)
