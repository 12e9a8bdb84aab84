"""Users' text stays text in a terminal and in a log."""

import contextlib
import logging
import os
import pty
import subprocess

import pytest

from exporter.core.words import PrintableFormatter
from tests.lab import exporter

NAME = "a\x1b[2J\x9bb"


def in_terminal(line, env):
    """What a terminal gets from a line of the shell, in which "$@" is the command."""
    ours, theirs = pty.openpty()
    command = ["/bin/sh", "-c", line, "sh", *exporter.COMMAND]
    variables, shown = exporter.environment(env) | {"NO_COLOR": "1", "TERM": "dumb"}, b""
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=variables):
        os.close(theirs)
        with contextlib.suppress(OSError):  # the terminal is closed
            while chunk := os.read(ours, 1 << 16):
                shown += chunk
    os.close(ours)
    return shown.decode()


@pytest.mark.parametrize("line", ['"$@" once', '"$@" once | /bin/cat', '"$@" job 1', '"$@" status'])
def test_a_jobs_name_does_not_act_on_the_terminal(slurm, line):
    slurm.add_job(name=NAME)
    shown = in_terminal(line, slurm.env)
    assert "x1b[2J" in shown
    assert not {"\x1b", "\x9b"} & set(shown)


def test_a_file_gets_the_exact_name(slurm, tmp_path):
    slurm.add_job(name=NAME)
    in_terminal(f'"$@" once > {tmp_path}/out', slurm.env)
    assert f'"{NAME}"' in (tmp_path / "out").read_text()


@pytest.mark.parametrize("exists", [True, False], ids=["logged", "refused"])
def test_a_files_name_stays_text_on_standard_error(tmp_path, exists):
    if exists:
        (tmp_path / NAME).write_text("not a job")
    said = exporter.run("once", f"--slurm.jobs-file={tmp_path / NAME}").stderr
    assert r"a\x1b[2J\x9bb" in said
    assert "\x1b" not in said


def test_text_cannot_pass_for_a_line_of_the_log():
    error = ValueError(f"{NAME}\nERROR forged")
    record = logging.makeLogRecord(
        {"msg": "a\nERROR forged", "exc_info": (ValueError, error, None)}
    )
    assert PrintableFormatter().format(record).split("\n") == [
        r"a\nERROR forged",
        r"  ValueError: a\x1b[2J\x9bb",
        "  ERROR forged",
    ]
