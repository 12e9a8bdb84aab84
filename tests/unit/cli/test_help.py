"""`--help`, `--help-all` and completion in a shell."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from exporter.cli import _COMMANDS
from exporter.cli.serve import serve
from exporter.settings import loading

COMMANDS = {command.name: command for command in _COMMANDS}
EACH = pytest.mark.parametrize("command", [serve, *_COMMANDS], ids=lambda each: each.name)


def listed(command, option):
    return re.findall(r"(?m)^  (?:-\w, )?--([a-z.-]+)", CliRunner().invoke(command, option).output)


@EACH
def test_help_lists_few_settings_and_help_all_lists_each(command):
    settings = {flag.name for flag in loading.flags()}
    assert len(settings.intersection(listed(command, "--help"))) <= 4
    if command.name not in ("write-assets", "hash-password"):
        assert "help-all" in listed(command, "--help")
        assert settings <= set(listed(command, "--help-all"))


@EACH
def test_the_examples_are_shown_and_can_be_parsed(command):
    text = CliRunner().invoke(command, "--help").output.partition("Examples:\n")[2]
    assert text
    for line in text.splitlines():
        _, *words = shlex.split(re.split(" [<>] ", line)[0].replace("--help", "1"))
        named = COMMANDS.get(words[0])
        (named or serve).make_context("hpc-exporter", words[1:] if named else words).close()


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("jo", ["job", "jobs"]),
        ("status --slurm.rest-u", ["--slurm.rest-url"]),
        ("usage --efficiency l", ["largest"]),
    ],
)
def test_bash_completes_commands_unlisted_settings_and_choices(typed, offered):
    script = f"""
        eval "$(_HPC_EXPORTER_COMPLETE=bash_source hpc-exporter)"
        COMP_WORDS=(hpc-exporter {typed}) COMP_CWORD={len(typed.split())}
        _hpc_exporter_completion hpc-exporter
        echo "${{COMPREPLY[@]}}"
    """
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    output = subprocess.check_output(["bash", "-c", script], env=os.environ | {"PATH": path})
    assert output.decode().split() == offered


@pytest.mark.parametrize("typed", ["--config.file", "status --workqueue.log", "write-assets"])
def test_the_shell_is_told_to_complete_file_names(typed):
    variables = {
        "_HPC_EXPORTER_COMPLETE": "bash_complete",
        "COMP_WORDS": f"hpc-exporter {typed} my",
        "COMP_CWORD": str(len(typed.split()) + 1),
    }
    command = Path(sys.executable).with_name("hpc-exporter")
    assert subprocess.check_output(command, env=variables) == b"file,my\n"
