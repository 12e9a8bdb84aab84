"""The cluster's collectors against real controllers, with Slurm's other commands as the truth."""

import re
import time
from collections import Counter

import pytest

from tests.lab import programs
from tests.lab.exporter import Exporter, once, run
from tests.lab.processes import wait_for
from tests.lab.slurm import Cluster
from tests.support.slurm import MEBIBYTE

NO_BUDGETED_CALLS = ("--slurm.usage-jobs-per-minute=0", "--slurm.placement-calls-per-minute=0")
SLOW = {"SHARE_INFO", "ASSOC_MGR_INFO", "LICENSE_INFO", "RESERVATION_INFO"}


@pytest.fixture(scope="module")
def got(busy):
    return once(*NO_BUDGETED_CALLS, env=busy.env)


def test_exposition_is_valid_and_every_record_is_read(got):
    got.assert_promtool_accepts()
    assert got.total("hpc_exporter_records_skipped_total") == 0


def test_totals_equal_slurms_own(busy, got):
    allocated, _, _, total = map(int, busy.run("sinfo", "-h", "-p", "all", "-o", "%C").split("/"))
    assert got.total("slurm_node_capacity_cpus") == total == 1024
    assert got.total("slurm_node_allocated_cpus") == allocated
    assert got.total("slurm_node_capacity_memory_bytes") == 8 * 512000 * MEBIBYTE
    assert got.total("slurm_node_capacity_gpus", gpu_type="a100") == 8
    assert got.total("slurm_node_allocated_gpus", gpu_type="a100") == 7
    for unit in ("cpus", "memory_bytes", "gpus"):
        running = got.total(f"slurm_queue_{unit}", state="running")
        assert got.total(f"slurm_node_allocated_{unit}") == running > 0


def test_partitions_equal_sinfo(busy, got):
    rows = [row.split() for row in busy.run("sinfo", "-ah", "-o", "%R %a %D %C").splitlines()]
    assert sorted(row[0] for row in rows) == got.labels("slurm_partition_state", "partition")
    for name, state, nodes, cpus in rows:
        _, idle, _, total = map(int, cpus.split("/"))
        assert got.labels("slurm_partition_state", "state", partition=name) == [state]
        assert got.value("slurm_partition_capacity_nodes", partition=name) == int(nodes)
        assert got.value("slurm_partition_capacity_cpus", partition=name) == total
        assert got.value("slurm_partition_available_cpus", partition=name) == idle
    assert got.value("slurm_partition_available_gpus", partition="gpu") == 1
    assert got.value("slurm_partition_time_limit_seconds", partition="cpu") == 7 * 86400
    assert got.value("slurm_partition_time_limit_seconds", partition="all") is None


def test_node_in_three_partitions_counts_once(got):
    partitions = got.labels("slurm_node_partition_info", "partition", node="g1")
    assert partitions == ["all", "gpu", "third"]
    assert got.total("slurm_node_capacity_cpus", node="g1") == 128
    assert got.total("slurm_node_allocated_gpus", node="g1") == 3
    assert not got.select("slurm_queue_cpus", partition="third")


def test_default_partition_has_one_spelling(busy, got):
    assert "cpu*" in busy.run("sinfo")
    spellings = {
        labels["partition"]
        for series in got.series.values()
        for labels, _ in series
        if labels.get("partition")
    }
    assert spellings == {"cpu", "gpu", "all", "third", "secret"}


def test_drained_and_down_nodes_show_state_flag_and_reason(got):
    assert got.labels("slurm_node_state", "state", node="c6") == ["idle"]
    assert got.labels("slurm_node_flag", "flag", node="c6") == ["drain"]
    assert got.labels("slurm_node_reason_info", "reason") == [
        "bad DIMM, State=IDLE [ticket 7]",
        "no power",
    ]
    assert 0 <= time.time() - got.value("slurm_node_reason_time_seconds", node="c6") < 3600
    assert got.labels("slurm_node_state", "state", node="c5") == ["down"]
    alive = ["c1", "c2", "c3", "c4", "c6", "g1", "g2"]
    assert got.labels("slurm_node_load", "node") == alive
    assert got.labels("slurm_node_unused_memory_bytes", "node") == alive


def test_job_held_by_a_qos_limit_shows_it_fully_used(busy, got):
    reasons = got.labels("slurm_job_reason_info", "reason", job_id=busy.ids["limited"])
    assert reasons == ["QOSGrpCpuLimit"]
    limit = {"qos": "small", "limit": "GrpTRES", "resource": "cpu"}
    assert got.value("slurm_limit_used", **limit) == got.value("slurm_limit_maximum", **limit) == 4


def test_every_limit_that_is_set_is_beside_its_use(got):
    used = got.select("slurm_limit_used")
    assert [labels for labels, _ in used] == [each for each, _ in got.select("slurm_limit_maximum")]
    keys = ("qos", "account", "user", "partition", "limit", "resource")
    shown = {
        "|".join(map(labels.get, keys)): (got.value("slurm_limit_maximum", **labels), use)
        for labels, use in used
    }
    assert shown.pop("small||||GrpWall|time")[0] == 1000 * 60
    assert shown.pop("small||||GrpTRESMins|cpu")[0] == 5000 * 60
    assert shown == {
        "small||||GrpTRES|cpu": (4, 4),
        "small|account1|||MaxJobsPerAccount|jobs": (3, 1),
        "small||user1||MaxTRESPerUser|mem": (10240 * MEBIBYTE, 4000 * MEBIBYTE),
        "small||user1||MaxTRESPerUser|gres/gpu": (2, 0),
        "|account1|user1||MaxJobs|jobs": (30, 2),
        "|account2|||GrpTRES|gres/gpu": (6, 4),
        "|account2|user2||MaxSubmitJobs|jobs": (50, 1),
        "|sub|user3|gpu|MaxSubmitJobs|jobs": (50, 0),
        "|sub|user3|gpu|GrpJobs|jobs": (4, 0),
    }


def test_shares_equal_sshare(busy):
    def table():
        return busy.run("sshare", "-anP", "-o", "Account,User,RawShares,RawUsage,FairShare")

    def unchanged_meanwhile():
        before, shares = table(), once("--collect=share", env=busy.env)
        return before == table() and (before, shares)

    rows, got = wait_for(unchanged_meanwhile)
    assert len(rows.splitlines()) == 26
    for account, user, shares, usage, factor in (row.split("|") for row in rows.splitlines()):
        labels = {"account": account.strip(), "user": user}
        assigned = int(shares) if shares.isdigit() else None
        is_idle = user and usage == "0"
        assert got.value("slurm_share_assigned", **labels) == (None if is_idle else assigned)
        assert got.value("slurm_share_usage_seconds", **labels) == (None if is_idle else int(usage))
        assert got.value("slurm_share_factor", **labels) == (float(factor) if factor else None)
    assert got.labels("slurm_share_account_info", "parent", account="sub") == ["account2"]


def test_licences_and_reservations(busy, got):
    assert got.value("slurm_licenses_capacity", license="matlab") == 20
    assert got.value("slurm_licenses_allocated") == 5
    assert got.value("slurm_licenses_available") == 15
    assert got.value("slurm_licenses_reserved") == 3
    assert got.value("slurm_reserved_active", reservation="for a class") == 1
    assert got.value("slurm_reserved_active", reservation="maint") == 0
    assert got.labels("slurm_reserved_node_info", "node") == ["c4", "c5"]
    assert "maint" in got.labels("slurm_reserved_flag", "flag", reservation="maint")
    assert got.value("slurm_reserved_cpus", reservation="maint") == 256
    start = got.value("slurm_reserved_start_time_seconds", reservation="maint")
    assert got.value("slurm_reserved_end_time_seconds", reservation="maint") == start + 7200
    assert 86400 - 3600 < start - time.time() <= 86400


def test_users_are_capped_with_a_count(busy):
    got = once("--exclude=job", "--slurm.max-users=1", env=busy.env)
    assert set(got.labels("slurm_limit_used", "user")) == {"", "user1"}  # the nearest to a limit
    assert got.labels("slurm_controller_user_requests_total", "user") == ["root"]
    assert len(set(got.labels("slurm_share_factor", "user"))) == 1
    omitted = {labels["collector"]: n for labels, n in got.select("hpc_exporter_omitted")}
    assert (omitted["limit"], omitted["share"], omitted["scheduler"]) == (2, 11, 10)


def test_a_scrape_sends_at_most_ten_requests_and_slow_ones_are_not_repeated(busy):
    def asked(exporter):
        before = Counter(busy.requests())
        got = exporter.scrape()
        sent = Counter(busy.requests()) - before - Counter(REQUEST_STATS_INFO=1)
        return got, {k.removeprefix("REQUEST_"): n for k, n in sent.items()}

    with Exporter("--refresh.min-interval=0s", *NO_BUDGETED_CALLS, env=busy.env) as exporter:
        scrapes = [asked(exporter) for _ in range(3)]
    for _, sent in scrapes:
        assert sum(sent.values()) <= 10, sent
        assert sent["JOB_INFO"] == sent["NODE_INFO"] == 1
    assert Counter(name for _, sent in scrapes for name in SLOW & sent.keys()) == Counter(SLOW)
    for got, _ in scrapes[1:]:
        for name in ("share_assigned", "limit_used", "licenses_capacity", "reserved_info"):
            assert got.select(f"slurm_{name}")


def test_what_is_not_asked_for_is_not_read(busy):
    got = once("--collect=license", env=busy.env)
    assert got.labels("hpc_exporter_source_up", "source") == ["scontrol-config", "scontrol-license"]


@pytest.fixture(scope="module", params=list(programs.SLURM_SUITES))
def bare(request):
    """No accounting, licences or reservations."""
    with Cluster(request.param, nodes=4) as cluster:
        conf = cluster.folder / "slurm.conf"
        conf.write_text(re.sub("Licenses=.*", "", conf.read_text()))
        cluster.stop_controller()
        cluster.start_controller()
        # A reset before the statistics have begun is followed by a second one.
        wait_for(lambda: not re.search(r"Data since.*\(0\)", cluster.run("sdiag")))
        yield cluster


def test_what_a_site_lacks_is_quietly_absent(bare):
    done = run("once", env=bare.env)
    assert (done.returncode, done.stderr) == (0, "")
    assert not re.search(r"slurm_(share|limit|licenses|reserved)_|sshare|assoc-mgr", done.stdout)
    assert "slurm_node_state" in done.stdout


def test_statistics_equal_sdiag_and_are_never_reset(bare):
    bare.run("sdiag", "--reset")
    for _ in range(3):
        bare.run("scancel", bare.submit("--hold", "--wrap", "true"))
    first, second = (once("--collect=scheduler", env=bare.env) for _ in range(2))
    since = int(re.search(r"Data since.*\((\d+)\)", bare.run("sdiag"))[1])
    for got in (first, second):
        assert got.value("slurm_controller_jobs_submitted_total") == 3
        assert got.value("slurm_controller_jobs_cancelled_total") == 3
        assert got.value("slurm_controller_requests_total", type="REQUEST_SUBMIT_BATCH_JOB") == 3
        assert got.value("slurm_controller_user_requests_total", user="user1") == 3
        assert got.value("slurm_controller_statistics_reset_time_seconds") == since
    assert "# TYPE slurm_controller_jobs_submitted_total counter" in first.text
    wait_for(lambda: time.time() > since + 1)
    bare.run("sdiag", "--reset")
    after = once("--collect=scheduler", env=bare.env)
    assert after.value("slurm_controller_jobs_submitted_total") == 0
    assert after.value("slurm_controller_statistics_reset_time_seconds") > since


def test_a_comment_cannot_replace_another_node(bare):
    false_record = "x\n\nNodeName=c2 CPUTot=999 State=DOWN AllocTRES="
    bare.run("scontrol", "update", "nodename=c1", f"comment={false_record}")
    got = once("--collect=node", env=bare.env)
    bare.run("scontrol", "update", "nodename=c1", "comment=")
    assert got.labels("slurm_node_state", "node") == ["c1", "c3", "g1"]
    assert got.value("hpc_exporter_records_skipped_total", source="scontrol-node") == 2
