"""A second account of the host, as a process with no capability, against real Slurm."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.lab import sandbox
from tests.lab.exporter import COMMAND, Exporter, environment
from tests.lab.processes import Process, wait_for
from tests.lab.sstat_helper import SstatHelper

OURS, THEIRS = "192.0.2.1", "192.0.2.9"
# Both ends of the link are in the lab, whose network has no other way out.
_SECOND_HOST = f"""set -e
    ip link add near type veth peer name far netns $1
    ip address add {OURS}/24 dev near
    ip address add 192.0.2.2/24 dev near
    ip address add 2001:db8::1/64 dev near nodad
    ip address add fe80::1/64 dev near nodad
    ip link set near up
    nsenter --net=/proc/$1/ns/net sh -ec '
        ip address add {THEIRS}/24 dev far
        ip link set far up'
"""


@pytest.fixture(scope="module", autouse=True)
def _curl(cluster):
    sandbox.need_host_tool("curl", "curl")


def ordinary(user, *command):
    """Unlike with `sandbox.as_user`, the command cannot read other accounts' files."""
    identity = [f"--reuid={sandbox.FIRST_UID + user}", f"--regid={sandbox.GID}", "--clear-groups"]
    return ["setpriv", *identity, *command]


def fetch(user, url, *options, through=()):
    """The status and the body."""
    curl = ["curl", "-q", "-sSg", "--noproxy", "*", "--write-out", "%{http_code}", *options, url]
    done = subprocess.run(
        [*through, *ordinary(user, *curl)], capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 0, done.stderr
    return int(done.stdout[-3:]), done.stdout[:-3]


def test_a_researchers_exporter_answers_only_the_researcher(cluster):
    with Exporter("--slurm.user=me", env=cluster.env, user=1) as serving:
        for path in ("/", "/metrics"):
            status, text = fetch(1, f"http://{serving.address}{path}")
            assert (status, "user1" in text) == (200, True)
            status, text = fetch(2, f"http://{serving.address}{path}")
            assert (status, "user1" in text) == (403, False)
            assert "--web.allow-user=user2" in text


def test_the_researchers_page_works_as_written_and_shows_others_nothing(cluster):
    page = (sandbox.REPOSITORY / "docs/researcher/start.md").read_text()
    blocks = re.findall(r"```sh\n(.*?)```", page[page.index("## 3.") :], re.S)[:3]
    script = "".join(["set -e\n", *blocks, "echo finished; wait"])
    with tempfile.TemporaryDirectory() as home:
        os.chown(home, sandbox.FIRST_UID + 1, sandbox.GID)
        os.chmod(home, 0o755)
        variables = environment(cluster.env) | {"HOME": home}
        variables["PATH"] += f":{Path(COMMAND[0]).parent}:/usr/bin:/bin"
        with Process(sandbox.as_user(1, "sh", "-c", script), env=variables) as shell:
            wait_for(lambda: "finished" in shell.log or not shell.running)
            assert "No faults" in shell.log
            wait_for(
                lambda: " serves " in Path(home, ".config/hpc-exporter/exporter.log").read_text()
            )
            url, password = "http://127.0.0.1:9341/metrics", Path(home, "monitoring/password")
            assert (
                'user="user1"' in fetch(1, url, "--user", f"me:{password.read_text().strip()}")[1]
            )
            assert fetch(2, url)[0] == 401
            for secret in (password, f"{home}/.config/hpc-exporter/password"):
                assert subprocess.run(ordinary(2, "test", "-r", secret), timeout=30).returncode == 1


def test_the_packages_settings_admit_a_prometheus_that_is_installed_later(cluster):
    settings = f"--config.file={sandbox.REPOSITORY}/packaging/config.yml"
    with Exporter(settings, env=cluster.env, user=3) as serving:
        with open(sandbox.ROOT / "passwd", "a") as accounts:
            accounts.write(f"prometheus:x:{sandbox.FIRST_UID - 1}:{sandbox.GID}::/:/bin/false\n")
        assert serving.scrape().select("slurm_job_info")
        found = [fetch(user, f"http://{serving.address}/metrics")[0] for user in (-1, 2)]
        assert found == [200, 403]


def test_accounts_that_a_user_namespace_hides_do_not_pass_for_its_nobody(cluster):
    variables = environment(cluster.env)
    variables["PATH"] += ":/usr/bin:/bin"
    inside = ["unshare", "--user", "--map-user=65534", "--map-group=65534", *COMMAND]
    with Process([*inside, "--web.listen-address=127.0.0.1:19342"], env=variables) as serving:
        wait_for(lambda: " serves " in serving.log or not serving.running)
        assert fetch(2, "http://127.0.0.1:19342/sd")[0] == 403


def test_usage_from_the_sstat_helper_reaches_only_allowed_accounts(cluster):
    with SstatHelper(cluster, "--account=user3") as helper:
        flags = (helper.flag, "--web.allow-user=user4")
        with Exporter(*flags, env=cluster.env, user=3) as serving:
            url = f"http://{serving.address}/metrics"
            wait_for(lambda: "slurm_job_memory_used_bytes{" in fetch(4, url)[1], interval=0.5)
            assert fetch(2, url)[0] == 403


def test_no_address_of_the_host_lets_a_second_account_in(cluster):
    with (
        Process(["unshare", "--net", "sh", "-c", "echo ready; exec sleep 600"]) as far,
        Exporter("--web.listen-address=:19341", env=cluster.env, user=1),
    ):
        wait_for(lambda: "ready" in far.log)
        subprocess.run(["sh", "-c", _SECOND_HOST, "sh", str(far.pid)], check=True, timeout=30)
        try:
            for host, *options in (
                *(["127.0.0.1"], ["127.9.9.9"], ["[::1]"], ["[::ffff:127.0.0.1]"]),
                *([OURS], [f"[::ffff:{OURS}]"], ["[2001:db8::1]"], ["[fe80::1%25near]"]),
                [OURS, "--interface", "192.0.2.2"],
                ["127.0.0.1", "--interface", OURS],
            ):
                found = [fetch(user, f"http://{host}:19341/sd", *options)[0] for user in (1, 2)]
                assert found == [200, 403], (host, options)
            # The kernel does not find a socket that is tied to a device. It is local all the same.
            assert fetch(2, f"http://{OURS}:19341/sd", "--interface", "if!near")[0] == 403
            there = ["nsenter", f"--net=/proc/{far.pid}/ns/net"]
            assert fetch(2, f"http://{OURS}:19341/sd", through=there)[0] == 200
        finally:
            subprocess.run(["ip", "link", "delete", "near"], check=True, timeout=30)
