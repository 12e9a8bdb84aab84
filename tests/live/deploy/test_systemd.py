"""The units, judged by systemd's own tools. No systemd runs them here."""

import os
import re
import signal
import subprocess

import pytest

from tests.lab import programs, sandbox
from tests.lab.exporter import COMMAND, environment
from tests.lab.processes import Process, children
from tests.support.deploy import TLS, USERS, assert_shows_cluster, login, scrape

PACKAGING = sandbox.REPOSITORY / "packaging"
UNIT = (PACKAGING / "hpc-exporter.service").read_text()

# `verify` wants each ExecStart to exist, so a program stands where the docs install ours.
_INSIDE = """set -e
    tree=$1 packaging=$2; shift 2
    for folder in opt root mnt run tmp; do mount -t tmpfs tmp $tree/$folder; done
    mount -t proc proc $tree/proc
    mount --rbind /dev $tree/dev
    cp "$packaging"/*.service $tree/mnt
    for prefix in opt root/.local/share; do
        install -D $tree/usr/bin/true $tree/$prefix/hpc-exporter/bin/hpc-exporter
    done
    HOME=/root XDG_RUNTIME_DIR=/run exec chroot $tree systemd-analyze "$@"
"""


def analyze(*arguments):
    tree = programs.debian("systemd", "trixie", "systemd").path
    command = ["unshare", "--mount", "sh", "-c", _INSIDE, "sh", tree, PACKAGING, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    return done.stdout


def setting(name):
    return re.search(f"^{name}=(.*)", UNIT, re.MULTILINE)[1].split()


def system_calls(names):
    """With each @group replaced by its members."""
    calls = set()
    for name in names:
        members = name[0] == "@" and re.findall(
            r"^ +([@\w-]+)$", analyze("syscall-filter", name), re.M
        )
        calls |= system_calls(members) if members else {name}
    return calls


@pytest.mark.parametrize(
    "arguments", [["/mnt/hpc-exporter.service"], ["--user", "/mnt/hpc-exporter-user.service"]]
)
def test_verify_has_nothing_to_say(arguments):
    assert analyze("verify", *arguments) == ""


def test_the_exposure_is_low():
    report = analyze("security", "--offline=true", "/mnt/hpc-exporter.service")
    assert float(re.search(r"exposure level for \S+: ([\d.]+)", report)[1]) < 2, report


def test_reading_slurm_by_munge_stays_within_the_units_limits(cluster, certificates, tmp_path):
    sandbox.need_host_tool("strace", "strace")
    variables = [f"--env={name}={value}" for name, value in environment(cluster.env).items()]
    flags = [f"--config.file={PACKAGING}/config.yml", certificates.web_config(TLS + USERS)]
    trace = ["strace", "--follow-forks", f"--output={tmp_path}/trace", *variables]
    with Process([*trace, "--env=PYTHONDONTWRITEBYTECODE=1", *COMMAND, *flags]) as traced:
        assert_shows_cluster(scrape(9341, headers=login(), context=certificates.context()))
        os.kill(children(traced.pid)[0], signal.SIGTERM)
        assert traced.wait(60) == 0
    calls = (tmp_path / "trace").read_text()
    assert "munge.sock" in calls
    made = set(re.findall(r"^\d+ +(\w+)\(", calls, re.MULTILINE))
    assert made - system_calls(setting("SystemCallFilter")) == set()
    families = set(re.findall(r" socket\((AF_\w+)", calls))
    assert {"AF_UNIX", "AF_INET"} <= families <= set(setting("RestrictAddressFamilies"))
    assert re.findall(r".*(?:PROT_WRITE\|PROT_EXEC|mprotect.*PROT_EXEC).*", calls) == []
    written = re.findall(r'"([^"]*)", O_(?:WRONLY|RDWR)', calls)
    assert set(written) <= {"/dev/null", "/dev/tty"}
