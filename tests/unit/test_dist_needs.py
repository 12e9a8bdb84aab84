"""`make dist` on a host that lacks a program."""

import subprocess
import sys

import pytest

from tests.lab.sandbox import REPOSITORY


@pytest.fixture
def needs(tmp_path):
    for program in ("micromamba", "strip", "tar"):
        (tmp_path / program).touch(0o755)

    def run(*formats):
        # -S leaves out every installed library, as on a host before the first `make`.
        command = [sys.executable, "-S", "-m", "tools.packages.needs", *formats]
        environment = {"PATH": str(tmp_path)}
        done = subprocess.run(command, cwd=REPOSITORY, env=environment, capture_output=True)
        return done.returncode, done.stderr.decode().splitlines()

    return run


def test_it_names_all_that_is_missing_and_what_can_be_built(needs):
    status, (deb, rpm, possible) = needs()
    assert status == 1
    assert deb.startswith("dpkg-deb is missing (for deb)")
    assert rpm.startswith("rpmbuild is missing (for rpm)")
    assert possible.endswith('FORMAT="wheel archive"')


def test_one_format_needs_only_its_own_programs(needs):
    assert needs("archive") == needs("wheel,archive") == (0, [])


def test_an_unknown_format_gets_the_choices(needs):
    assert needs("zip") == (1, ["There is no format 'zip'. Choose from: wheel, archive, deb, rpm."])
