"""A second account of the host, as a process with no capability, against real Slurm."""

import subprocess

import pytest

from tests.lab import sandbox
from tests.lab.exporter import Exporter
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


def fetch(user, url, *options, through=()):
    """The status and the body. Unlike `sandbox.as_user`, this cannot read others' files."""
    uid, gid = sandbox.FIRST_UID + user, sandbox.GID
    ordinary = ["setpriv", f"--reuid={uid}", f"--regid={gid}", "--clear-groups"]
    curl = ["curl", "-q", "-sSg", "--noproxy", "*", "--write-out", "%{http_code}", *options, url]
    done = subprocess.run([*through, *ordinary, *curl], capture_output=True, text=True, timeout=60)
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
