import errno
import os
from pathlib import Path

import pytest

from exporter.core.errors import SourceError
from exporter.core.files import SavedFiles
from exporter.core.source import Reading
from tests.lab.exporter import Exposition, run
from tests.support.slurm import text


def words(content, _):
    if content == "bad":
        raise SourceError("it holds no words")
    return Reading(content.split())


@pytest.mark.parametrize("number", [errno.EMFILE, errno.ESTALE])
@pytest.mark.parametrize("call", ["read_text", "stat"])
def test_a_read_error_that_passes_is_tried_again(tmp_path, monkeypatch, call, number):
    for name in "ab":
        (tmp_path / name).write_text(name)
    real = getattr(Path, call)

    def failing(path, **options):
        if path.name == "b":
            raise OSError(number, os.strerror(number))
        return real(path, **options)

    files = SavedFiles(tmp_path, words)
    with monkeypatch.context() as patch:
        patch.setattr(Path, call, failing)
        first = files.read()
    assert (first.value, first.skipped) == (["a"], 1)
    assert files.read() == Reading(["a", "b"])
    assert files.read().value is files.read().value


def test_a_folder_with_nothing_readable_names_each_cause(tmp_path):
    (tmp_path / "older").mkdir()
    with pytest.raises(SourceError, match="holds no file to read: subfolders"):
        SavedFiles(tmp_path, words).read()
    (tmp_path / "link").symlink_to("gone")
    (tmp_path / "notes").write_text("bad")
    with pytest.raises(SourceError, match=r"link: No such file.*; notes: it holds no words"):
        SavedFiles(tmp_path, words).read()


def test_one_path_under_two_flags_is_two_sources(tmp_path):
    path = tmp_path / "dump.txt"
    path.write_text(text("nodes"))
    done = run("once", f"--slurm.jobs-file={path}", f"--slurm.nodes-file={path}")
    assert done.returncode == 1
    assert sorted(up for _, up in Exposition(done.stdout).select("hpc_exporter_source_up")) == [
        0,
        1,
    ]
