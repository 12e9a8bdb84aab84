import errno
import gzip
import json
import os
import shutil
import stat
from pathlib import Path

import msgspec
import pytest

from exporter.slurm.ledger.state_file import Position, StateFile, StateFolder
from tests.lab.sandbox import REPOSITORY
from tests.support.ledger import Books

STORED = Position.at(1000)


@pytest.fixture
def path(tmp_path):
    file = StateFolder(tmp_path / "state").file("", "lab1", None)
    file.save(STORED)
    file.close()
    return file.path


def reopened(path, user=None, cluster="lab1"):
    file = StateFile(path, cluster, user)
    try:
        return file.open()
    finally:
        file.close()


def test_the_position_comes_back_and_is_private(path):
    assert reopened(path) == STORED
    modes = {stat.S_IMODE(each.stat().st_mode) for each in path.parent.iterdir()}
    assert (modes, stat.S_IMODE(path.parent.stat().st_mode)) == ({0o600}, 0o700)


def test_a_second_exporter_takes_the_file_over_when_it_is_free(path, caplog):
    first, second = StateFile(path, "lab1", None), StateFile(path, "lab1", None)
    assert (first.open(), second.open(), second.save(Position.at(2000))) == (STORED, None, False)
    first.close()
    assert second.save(Position.at(3000))
    second.close()
    assert reopened(path) == Position.at(3000)
    (line,) = caplog.messages
    assert "in use by another exporter" in line


def test_the_default_folder_has_a_file_for_each_cluster_and_user(monkeypatch):
    monkeypatch.setenv("HOME", "/home/user1")
    monkeypatch.setenv("XDG_STATE_HOME", "a relative path is not valid")
    folder = StateFolder.choose(None)
    assert folder.path == Path("/home/user1/.local/state/hpc-exporter")
    cases = [("", "a", None), ("", "../b", None), ("", "a", "user1"), ("named", "a", None)]
    paths = {folder.file(*case).path for case in cases}
    assert (len(paths), {each.parent for each in paths}) == (4, {folder.path})


def test_a_file_of_release_0_2_0_opens_whole(tmp_path):
    """0.2.0 wrote it with running, suspended, resized, requeued, vanished and cancelled jobs."""
    path = Path(shutil.copy(REPOSITORY / "tests/data/ledger-0.2.0.json.gz", tmp_path))
    written = json.loads(gzip.decompress(path.read_bytes()))["position"]
    assert all(written.values())
    books = Books(accounting=True, position=reopened(path))
    kept = json.loads(msgspec.json.encode(books.ledger.position()))
    for position in (written, kept):  # the tallies' order has no meaning
        position["unshown"] = {name: sorted(each) for name, each in position["unshown"].items()}
    assert {key: kept[key] for key in written} == written
    assert books.ended == {"failed": 1, "requeued": 1}
    assert books.held() == 16 * 246 + 8 * 244 + 2 * 61 + 61 + 120 + (4 * 59 + 185) + 3 * 59


def repacked(old, new):
    return lambda data: gzip.compress(gzip.decompress(data).replace(old, new))


DAMAGE = {
    "empty": (lambda _: b"", "is damaged"),
    "cut short": (lambda data: data[:-3], "is damaged"),
    "a wrong checksum": (lambda data: data[:-6] + bytes([data[-6] ^ 1]) + data[-5:], "is damaged"),
    "not packed": (gzip.decompress, "is damaged"),
    "a wrong type": (repacked(b'"began":1000', b'"began":"x"'), "is damaged"),
    "a later format": (repacked(b'"version":1', b'"version":2'), "has format 2"),
}


@pytest.mark.parametrize("case", DAMAGE)
def test_damage_costs_one_line_and_the_past(path, caplog, case):
    damage, cause = DAMAGE[case]
    path.write_bytes(damage(path.read_bytes()))
    file = StateFile(path, "lab1", None)
    assert file.open() is None
    file.save(Position.at(2000))
    file.close()
    assert reopened(path) == Position.at(2000)
    (line,) = caplog.messages
    assert str(path) in line
    assert cause in line


def test_another_users_position_is_not_used(path):
    assert reopened(path, "user1") != STORED


def refuse(monkeypatch, name, number):
    def fail(*_, **__):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(name, fail)


def test_on_a_full_disk_no_old_position_is_left(path, caplog, monkeypatch):
    file = StateFile(path, "lab1", None)
    file.open()
    refuse(monkeypatch, "os.fsync", errno.ENOSPC)
    for _ in range(3):
        file.save(Position.at(2000))
    file.close()
    assert [each.name for each in path.parent.iterdir()] == [f"{path.name}.lock"]
    (line,) = caplog.messages
    assert "No space left" in line


def test_a_disk_with_room_for_one_copy_keeps_the_position(path, monkeypatch):
    def fsync(_):
        if path.exists():
            raise OSError(errno.EDQUOT, os.strerror(errno.EDQUOT))

    monkeypatch.setattr("os.fsync", fsync)
    assert reopened(path) == reopened(path) == STORED


def test_a_position_that_cannot_be_replaced_is_not_used(path, monkeypatch):
    refuse(monkeypatch, "pathlib.Path.unlink", errno.EROFS)
    assert reopened(path) != STORED
