import errno
import os
import re
from pathlib import Path

import pytest

from exporter.core.errors import SourceError
from exporter.core.files import SavedFiles
from exporter.core.source import Reading
from tests.lab.exporter import Exposition, run
from tests.lab.sandbox import REPOSITORY
from tests.support.slurm import text

DATA = REPOSITORY / "tests/data"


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


def test_check_names_each_bad_file_and_limit(tmp_path):
    record = (DATA / "slurm-26.05/job-shards.txt").read_text()
    (tmp_path / "good.txt").write_text(record)
    (tmp_path / "notes.txt").write_text("to do")
    huge = record.replace("JobId=1", "JobId=2").replace(" NodeList=s1", " NodeList=s[1-200000]")
    (tmp_path / "huge.txt").write_text(record + huge)
    done = run("check", f"--slurm.jobs-file={tmp_path}")
    report = " ".join(done.stdout.split())
    assert done.returncode == 1
    assert "notes.txt: it holds no 'JobId=" in report
    assert re.search("huge.txt: a record .* more than the limit of 100000 names", report)
    assert "good.txt" not in report


def test_check_says_that_a_folder_is_empty(tmp_path):
    done = run("check", f"--slurm.nodes-file={tmp_path}")
    assert done.returncode == 1
    assert "is empty" in done.stdout
