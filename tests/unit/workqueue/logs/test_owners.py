"""One owner's files cost the other owners nothing, and what is left out is told."""

import functools
import itertools
import os
import pwd
import shutil
import time

import pytest

from exporter.workqueue.logs import follower, search, values
from exporter.workqueue.logs.follower import Follower
from tests.support.workflow_logs import Log, series_of, task

ALICE, BOB = 61001, 61002
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
_starts = itertools.count()


def give(path, owner):
    for each in (path, *path.rglob("*")):
        os.chown(each, owner, -1)


def logged(path, *lines, owner=None):
    log = Log(path, start=time.time() - 5000 + next(_starts)).begin().write(*lines)
    if owner:
        give(path, owner)
    return log


def waiting(count, categories=1):
    return [task(number, f"c{number % categories}")[0] for number in range(count)]


def names(reading):
    return sorted(os.path.basename(run.path) for run in reading.value.runs)


@pytest.mark.parametrize("pattern", ["", "*", "*/runs", "**/log"])
def test_a_forbidden_folder_makes_the_source_partial(tmp_path, monkeypatch, pattern):
    logged(tmp_path / "open/runs/log")
    logged(tmp_path / "secret/runs/log")

    def guarded(real, path, **options):  # because permissions do not hold for root
        if "secret" in str(path):
            raise PermissionError(13, "Permission denied")
        return real(path, **options)

    for name in ("scandir", "lstat"):
        monkeypatch.setattr(os, name, functools.partial(guarded, getattr(os, name)))
    served = Follower(str(tmp_path / pattern)).read()
    checked = Follower(str(tmp_path / pattern), is_command=True).read()
    monkeypatch.undo()
    assert (names(served), served.partial, len(served.faults)) == (["log"], True, 1)
    assert "secret" not in served.faults[0]
    assert checked.faults[0].startswith(f"'{tmp_path}/secret' (Permission denied) cannot be read")


@pytest.mark.parametrize("pattern", ["", "*", "**/log"])
@pytest.mark.parametrize("name", ["wq-py-staging-g_i37t6s", "vine-factory-x1y2", "certificates"])
def test_a_folder_that_the_programs_close_is_no_fault(tmp_path, monkeypatch, pattern, name):
    logged(tmp_path / "run/log")
    (tmp_path / "run" / name).mkdir()
    scandir = os.scandir

    def guarded(path):
        if str(path).endswith(f"/{name}"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", guarded)
    reading = Follower(str(tmp_path / pattern)).read()
    monkeypatch.undo()
    assert (names(reading), reading.partial) == (["log"], False)


def test_two_stars_follow_no_links_but_one_star_does(tmp_path):
    logged(tmp_path / "g/deep/t.log")
    logged(tmp_path / "elsewhere/t.log")
    for name, target in {"a": ".", "b": ".", "c": "../elsewhere", "d": "d"}.items():
        (tmp_path / "g" / name).symlink_to(target)
    assert list(search.Search(f"{tmp_path}/g/**/t.log").files) == [f"{tmp_path}/g/deep/t.log"]
    for pattern in ("*/t.log", "*/" * 40 + "t.log"):
        assert len(search.Search(f"{tmp_path}/g/{pattern}").files) == 2


@needs_root
@pytest.mark.parametrize("copy", ["a", "z"])
@pytest.mark.parametrize("is_seen_before", [False, True])
def test_a_copy_of_a_log_does_not_take_the_run(tmp_path, copy, is_seen_before):
    log = Log(tmp_path / "original", start=time.time() - 0.01).begin().write(*task(1))
    give(log.path, ALICE)
    source = Follower(str(tmp_path))
    if is_seen_before:
        source.read()
    shutil.copy2(log.path, tmp_path / copy)
    while (tmp_path / copy).stat().st_ctime <= log.path.stat().st_ctime:
        give(tmp_path / copy, BOB)
    give(tmp_path / copy, BOB)
    if is_seen_before:
        Log(tmp_path / copy, start=time.time()).write(*task(2))
    assert names(source.read()) == ["original"]


@needs_root
@pytest.mark.parametrize("order", [1, -1])
def test_a_copy_under_another_flag_does_not_take_the_run(tmp_path, order):
    log = Log(tmp_path / "original", start=time.time() - 1).begin().write(*task(1))
    copy = shutil.copy2(log.path, tmp_path / "copy")
    give(copy, BOB)
    while copy.stat().st_ctime <= log.path.stat().st_ctime:
        give(copy, BOB)
    assert series_of(*[log.path, copy][::order]).labels("workqueue_manager_info", "user") == [
        "root"
    ]


@needs_root
def test_many_newer_logs_leave_the_others_and_the_live_ones(tmp_path, monkeypatch):
    monkeypatch.setattr(follower, "MAX_FILES", 4)
    logged(tmp_path / "alice", *waiting(1), owner=ALICE)
    logged(tmp_path / "bob-live", *waiting(1), owner=BOB)
    source = Follower(str(tmp_path))
    source.read()
    for number in range(9):
        path = logged(tmp_path / f"bob{number}", "MANAGER END", owner=BOB).path
        os.utime(path, (time.time() + number,) * 2)
    reading = source.read()
    assert (names(reading), reading.partial) == (["alice", "bob-live", "bob7", "bob8"], True)
    assert [reading.skipped, source.read().skipped] == [7, 0]


@needs_root
@pytest.mark.parametrize("folder", ["", "bob"])
@pytest.mark.parametrize("pattern", ["", "*", "**/*"])
def test_many_files_do_not_hide_the_others(tmp_path, monkeypatch, folder, pattern):
    monkeypatch.setattr(search, "MAX_ENTRIES", 30)
    logged(tmp_path / "alice/log")
    give(tmp_path / "alice", ALICE)
    (tmp_path / "bob").mkdir()
    give(tmp_path / "bob", BOB)
    for number in range(100):
        (path := tmp_path / folder / str(number)).touch()
        give(path, BOB)
    reading = Follower(str(tmp_path / pattern)).read()
    assert (names(reading), reading.partial) == (["log"], True)


@needs_root
def test_memory_is_shared(tmp_path, monkeypatch):
    monkeypatch.setattr(follower, "MAX_SIZE", 4000)
    for number in range(3):
        logged(tmp_path / f"bob{number}", *waiting(900), owner=BOB)
    source = Follower(str(tmp_path))
    assert len(names(source.read())) == 3
    logged(tmp_path / "alice", *waiting(1500), owner=ALICE)
    assert "alice" in names(source.read())
    reading = source.read()
    assert (len(names(reading)), names(reading)[0], reading.partial) == (2, "alice", True)
    (tmp_path / "alice").unlink()
    assert len(names(source.read())) == 2  # the third comes back when there is twice its room


@needs_root
def test_categories_are_bounded_for_the_whole_source_and_totals_hold(tmp_path, monkeypatch):
    monkeypatch.setattr(follower, "ALL_CATEGORIES", 400)
    for number in range(10):
        logged(tmp_path / f"bob{number}", *waiting(300, 300), owner=BOB)
    source = Follower(str(tmp_path))
    source.read()
    logged(tmp_path / "alice", *waiting(150, 150), owner=ALICE)
    *bobs, alice = (run.tasks.categories for run in source.read().value.runs)
    assert (len(alice), sorted(map(len, bobs))) == (150, [41] * 8 + [300] * 2)
    assert {sum(each.waiting for each in categories) for categories in bobs} == {300}


@needs_root
def test_a_long_log_does_not_keep_the_others_waiting(tmp_path, monkeypatch):
    monkeypatch.setattr(values, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(time, "monotonic", itertools.count(step=0.1).__next__)
    logged(tmp_path / "a-bob", *waiting(1000), owner=BOB)
    logged(tmp_path / "alice", *waiting(1), owner=ALICE)
    source = Follower(str(tmp_path))
    reading = source.read()
    assert (names(reading), reading.partial) == (["alice"], True)
    reading = next(each for _ in range(9) if not (each := source.read()).partial)
    assert [run.numbers["tasks_waiting"] for run in reading.value.runs] == [1000, 1]


@needs_root
def test_the_ordinary_series_of_one_user_leave_room_for_the_results_of_another(tmp_path):
    logged(tmp_path / "mine", *task(1), owner=pwd.getpwnam("nobody").pw_uid)
    for number in range(20):
        logged(tmp_path / f"many{number}", *waiting(50, 50))
    got = series_of(tmp_path, max_series=400)
    assert got.total("workqueue_task_results_total", user="nobody") == 1
