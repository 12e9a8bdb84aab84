"""The units, judged by systemd's own tools. No systemd runs them here."""

import os
import re
import signal
import subprocess

import pytest

from tests.lab import programs, sandbox
from tests.lab.exporter import COMMAND, environment
from tests.lab.processes import Process, children, wait_for
from tests.lab.sstat_helper import FROM_CHECKOUT, SstatHelper
from tests.support.deploy import TLS, USERS, assert_shows_cluster, login, scrape

PACKAGING = sandbox.REPOSITORY / "packaging"
EXPORTER, HELPER = "hpc-exporter.service", "hpc-exporter-sstat.service"

# `verify` wants each ExecStart to exist, so a program stands where the docs install ours.
_INSIDE = """set -e
    tree=$1 packaging=$2; shift 2
    for folder in opt root mnt run tmp; do mount -t tmpfs tmp $tree/$folder; done
    mount -t proc proc $tree/proc
    mount --rbind /dev $tree/dev
    cp "$packaging"/*.service "$packaging"/*.socket $tree/mnt
    for prefix in opt root/.local/share; do
        for program in hpc-exporter hpc-exporter-sstat; do
            install -D $tree/usr/bin/true $tree/$prefix/hpc-exporter/bin/$program
        done
    done
    HOME=/root XDG_RUNTIME_DIR=/run exec chroot $tree systemd-analyze "$@"
"""


def analyze(*arguments):
    tree = programs.debian("systemd", "trixie", "systemd").path
    command = ["unshare", "--mount", "sh", "-c", _INSIDE, "sh", tree, PACKAGING, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    return done.stdout


def setting(unit, name):
    return re.search(f"^{name}=(.*)", (PACKAGING / unit).read_text(), re.MULTILINE)[1].split()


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
    "arguments",
    [
        ["/mnt/hpc-exporter.service"],
        ["/mnt/hpc-exporter-sstat.socket", "/mnt/hpc-exporter-sstat.service"],
        ["--user", "/mnt/hpc-exporter-user.service"],
    ],
)
def test_verify_has_nothing_to_say(arguments):
    assert analyze("verify", *arguments) == ""


@pytest.mark.parametrize("unit", [EXPORTER, HELPER])
def test_the_exposure_is_low(unit):
    report = analyze("security", "--offline=true", f"/mnt/{unit}")
    assert float(re.search(r"exposure level for \S+: ([\d.]+)", report)[1]) < 2, report


def test_reading_slurm_by_munge_stays_within_the_units_limits(cluster, certificates, tmp_path):
    sandbox.need_host_tool("strace", "strace")
    variables = [f"--env={name}={value}" for name, value in environment(cluster.env).items()]
    flags = [f"--config.file={PACKAGING}/config.yml", certificates.web_config(TLS + USERS)]
    variables.append(f"--env=STATE_DIRECTORY={tmp_path}/state")  # as StateDirectory= sets it
    trace = ["strace", "--follow-forks", f"--output={tmp_path}/trace", *variables]
    with Process([*trace, "--env=PYTHONDONTWRITEBYTECODE=1", *COMMAND, *flags]) as traced:
        assert_shows_cluster(scrape(9341, headers=login(), context=certificates.context()))
        os.kill(children(traced.pid)[0], signal.SIGTERM)
        assert traced.wait(60) == 0
    calls = (tmp_path / "trace").read_text()
    assert "NETLINK_SOCK_DIAG" in calls  # so the unit lets it ask who is behind a connection
    assert_within_limits(EXPORTER, calls, state=f"{tmp_path}/state/")


def test_the_sstat_helper_stays_within_its_units_limits(cluster, tmp_path):
    sandbox.need_host_tool("strace", "strace")
    job = cluster.run("squeue", "-h", "-t", "running", "-o", "%A")
    trace = ["strace", "--daemonize", "--follow-forks", f"--output={tmp_path}/trace"]
    with SstatHelper(cluster, "--account=user3", command=[*trace, *FROM_CHECKOUT]) as helper:
        wait_for(lambda: f"{job}.batch" in helper.ask(f"{job}\n".encode(), 3)["stdout"], interval=1)
        helper.signal(signal.SIGTERM)
        wait_for(lambda: "killed by SIGTERM" in (tmp_path / "trace").read_text())
    assert_within_limits(HELPER, (tmp_path / "trace").read_text())


def assert_within_limits(unit, calls, state=()):
    assert "munge.sock" in calls
    made = set(re.findall(r"^\d+ +(\w+)\(", calls, re.MULTILINE))
    assert made - system_calls(setting(unit, "SystemCallFilter")) == set()
    families = set(re.findall(r" socket\((AF_\w+)", calls))
    assert {"AF_UNIX", "AF_INET"} <= families <= set(setting(unit, "RestrictAddressFamilies"))
    assert re.findall(r".*(?:PROT_WRITE\|PROT_EXEC|mprotect.*PROT_EXEC).*", calls) == []
    written = re.findall(r'"([^"]*)", O_(?:WRONLY|RDWR)', calls)
    assert {path for path in written if not path.startswith(state)} <= {"/dev/null", "/dev/tty"}
