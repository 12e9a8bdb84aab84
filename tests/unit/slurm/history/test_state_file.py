import errno
import gzip
import os
import stat
import time

import pytest

from exporter.core.errors import SettingsError
from exporter.slurm.history.position import Position
from exporter.slurm.history.state_file import StateFile

STORED = Position.at(1000)


@pytest.fixture
def path(tmp_path):
    file = StateFile(tmp_path / "state", "", None)
    file.open()
    file.save(STORED)
    file.close()
    return file.path


def reopened(path, user=None):
    file = StateFile(path.parent, "", user)
    try:
        return file.open()
    finally:
        file.close()


def test_the_position_comes_back_and_is_private(path):
    assert reopened(path) == STORED
    modes = {stat.S_IMODE(each.stat().st_mode) for each in path.parent.iterdir()}
    assert (modes, stat.S_IMODE(path.parent.stat().st_mode)) == ({0o600}, 0o700)


def test_a_second_exporter_is_refused_but_not_a_second_cluster(path):
    first, other = StateFile(path.parent, "", None), StateFile(path.parent, "other", None)
    assert first.open() == STORED != other.open()
    with pytest.raises(SettingsError, match="another exporter"):
        reopened(path)
    first.close()
    other.close()


def repacked(old, new):
    return lambda data: gzip.compress(gzip.decompress(data).replace(old, new))


DAMAGE = {
    "empty": (lambda _: b"", "is damaged"),
    "cut short": (lambda data: data[:-3], "is damaged"),
    "a wrong checksum": (lambda data: data[:-6] + bytes([data[-6] ^ 1]) + data[-5:], "is damaged"),
    "not packed": (gzip.decompress, "is damaged"),
    "a wrong type": (repacked(b'"began":1000', b'"began":"x"'), "is damaged"),
    "a later format": (repacked(b'"version":1', b'"version":2'), "has format 2"),
    "from the future": (repacked(b"1000", b"99999999999"), "has not come yet"),
}


@pytest.mark.parametrize("case", DAMAGE)
def test_damage_costs_one_line_and_the_past(path, caplog, case):
    damage, cause = DAMAGE[case]
    path.write_bytes(damage(path.read_bytes()))
    assert reopened(path).began == pytest.approx(time.time(), abs=60)
    reopened(path)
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
    file = StateFile(path.parent, "", None)
    file.open()
    refuse(monkeypatch, "os.fsync", errno.ENOSPC)
    for _ in range(3):
        file.save(Position.at(2000))
    file.close()
    assert [each.name for each in path.parent.iterdir()] == [f"{path.name}.lock"]
    (line,) = caplog.messages
    assert "No space left" in line


def test_a_position_that_cannot_be_replaced_is_not_used(path, monkeypatch):
    refuse(monkeypatch, "pathlib.Path.unlink", errno.EROFS)
    assert reopened(path) != STORED
