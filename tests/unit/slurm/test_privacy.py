"""What each word of PrivateData keeps back. tests/live compares this with Slurm's own answers."""

import pytest

from tests.lab.exporter import Exporter, once, run
from tests.support.stand_in import Step


def named(got, label, prefix=""):
    """The values that the label has in the metrics that begin with `prefix`."""
    return {
        labels[label]
        for name, series in got.series.items()
        if name.startswith(prefix)
        for labels, _ in series
        if labels.get(label)
    }


def withheld(got):
    return {labels["collector"] for labels, is_so in got.select("hpc_exporter_withheld") if is_so}


@pytest.fixture
def busy(slurm):
    slurm.add_job(user="user1", account="smith", qos="smith", cpus=4)
    slurm.add_job("PENDING", user="user2", account="jones", cpus=2)
    return slurm


def test_nodes_partitions_and_reservations_are_withheld_and_their_totals_stay(busy):
    busy.config["PrivateData"] = "nodes,partitions,reservations"
    busy.nodes["c6"] |= {"State": "IDLE+DRAIN", "Reason": "bad DIMM [root@1700000000]"}
    got = once(env=busy.env)
    assert "bad DIMM" not in got.text
    assert not named(got, "reservation")
    assert not named(got, "node", "slurm_node")
    assert not got.select("slurm_partition_state") + got.select("slurm_partition_available_cpus")
    assert got.select("slurm_node_capacity_cpus") == [({"node": ""}, 8 * 128)]
    assert got.value("slurm_node_capacity_gpus", node="") == 8
    assert {"node", "reservation"} <= withheld(got)
    assert got.labels("slurm_job_info", "user") == ["user1", "user2"]


def test_accounts_are_withheld_with_their_jobs_and_usage(busy):
    busy.config["PrivateData"] = "jobs,usage,accounts"
    got = once(env=busy.env)
    assert not named(got, "account") | named(got, "user") | named(got, "qos", "slurm_queue")
    assert got.value("slurm_queue_cpus", state="running", account="", partition="cpu") == 4
    assert got.total("slurm_queue_jobs") == 2
    assert {"queue", "job", "share", "limit"} <= withheld(got)
    assert not busy.calls("sstat") + busy.calls("scontrol job")


def test_partitions_of_hidden_jobs_are_withheld_where_partitions_are_private(busy):
    busy.config["PrivateData"] = "jobs,partitions"
    got = once(env=busy.env)
    assert not named(got, "partition") | named(got, "node", "slurm_node")
    assert got.total("slurm_queue_jobs", partition="") == 2


def test_check_says_what_is_kept_back_and_how_to_allow_it(busy):
    busy.config["PrivateData"] = "reservations"
    report = " ".join(run("check", env=busy.env).stdout.split())
    assert "has reservations, so these collectors withhold series: reservation fix:" in report
    assert "--slurm.publish-private" in report
    got = once("--slurm.publish-private", env=busy.env)
    assert named(got, "reservation")
    assert not withheld(got)


def test_names_go_with_the_next_reading(busy):
    with Exporter(env=busy.env) as exporter:
        assert "user1" in exporter.scrape().text
        busy.config["PrivateData"] = "jobs"
        busy.clock.advance(11)
        assert "user1" not in exporter.scrape().text
        assert exporter.get("/probe?job=1")[0] == 403


def test_a_setting_that_cannot_be_read_hides_all_and_invents_no_counter(busy):
    busy.config["SLURM_VERSION"] = "24.11.5"  # whose slurmdbd tells its PrivateData
    with Exporter("--refresh.min-interval=0s", env=busy.env) as exporter:
        assert exporter.scrape().select("slurm_jobs_ended_total", account="smith")
        busy.fail("scontrol config")
        got = exporter.scrape()
    assert not named(got, "account") | named(got, "node") | named(got, "partition")
    assert got.total("slurm_queue_jobs") == 2
    assert not got.select("slurm_jobs_ended_total")


@pytest.mark.parametrize(
    ("release", "account", "words", "is_named"),
    [
        ("24.11.5", "slurm", "jobs", False),
        ("24.11.5", "slurm", "none", True),
        ("26.05.3", "slurm", "none", False),  # it cannot be known
        ("26.05.3", "user3", "none", True),  # it sees other users' jobs, so every user does
    ],
)
def test_what_slurmdbd_hides_is_summed_under_no_account(slurm, release, account, words, is_named):
    slurm.config["SLURM_VERSION"], slurm.account = release, account
    slurm.database_config["PrivateData"] = words
    slurm.add_job(user="user2")
    job = slurm.add_job(account="smith", steps=[Step(cpu_seconds=30)])
    with Exporter("--slurm.new-counter-hold=0s", env=slurm.env) as exporter:
        exporter.scrape()
        slurm.clock.advance(40)
        slurm.end_job(job)
        for _ in range(2):
            slurm.clock.advance(61)
            got = exporter.scrape()
    used = got.total("slurm_accounted_cpu_used_seconds_total", account="smith" if is_named else "")
    assert used == 30
    assert bool(named(got, "account", "slurm_accounted")) == is_named


def test_accounting_is_known_to_be_public_on_a_quiet_cluster(slurm):
    slurm.account = "user3"
    job = slurm.add_job(user="user2", steps=[Step()])
    slurm.end_job(job, "FAILED")
    slurm.purge()
    slurm.clock.advance(3 * 86400)
    with Exporter(env=slurm.env) as exporter:
        for _ in range(2):
            assert not withheld(exporter.scrape())
            slurm.clock.advance(61)
        assert exporter.scrape(f"/probe?job={job.id}").value("slurm_job_state", state="failed")


def test_an_account_from_which_slurmdbd_hides_jobs_is_a_fault(slurm):
    slurm.account, slurm.database_config["PrivateData"] = "user3", "jobs"
    slurm.add_job(user="user2", start=slurm.clock.now() - 600)
    done = run("check", env=slurm.env)
    assert done.returncode == 1
    assert "PrivateData in slurmdbd.conf hides other users' jobs" in done.stdout


@pytest.mark.parametrize(("account", "flags"), [("slurm", ["--slurm.user=user1"]), ("user1", [])])
def test_totals_that_are_one_persons_are_withheld(busy, account, flags):
    busy.account, busy.config["PrivateData"] = account, "jobs"
    busy.add_job("PENDING", user="user1")
    of_jobs = ("slurm_queue", "slurm_job", "slurm_allocated", "slurm_ended", "slurm_node_jobs")
    of_jobs += ("slurm_partition_waiting", "slurm_partition_longest", "slurm_sampled")
    with Exporter(*flags, "--slurm.new-counter-hold=0s", env=busy.env) as exporter:
        exporter.scrape()
        busy.end_job(busy.add_job(user="user1"), "FAILED")
        busy.clock.advance(61)
        got, page = exporter.scrape(), exporter.get("/")[2].decode()
        busy.fail("scontrol config")
        busy.clock.advance(61)
        unread = exporter.scrape()
    assert not [name for name in (*got.series, *unread.series) if name.startswith(of_jobs)]
    assert "queue" in withheld(got)
    assert "Jobs are not shown, because PrivateData has jobs" in page
    assert not [each for each in ("user1", "Running jobs") if each in page]


def test_one_persons_hours_are_withheld_where_only_slurmdbd_hides_jobs(busy):
    busy.config["SLURM_VERSION"], busy.database_config["PrivateData"] = "24.11.5", "jobs"
    with Exporter("--slurm.user=user1", env=busy.env) as exporter:
        got = exporter.scrape()
    assert got.value("slurm_queue_cpus", user="user1") == 4
    assert not got.select("slurm_allocated_cpu_seconds_total")


def test_what_slurmdbd_shows_only_of_the_exporters_own_account_is_no_total(busy):
    busy.config["SLURM_VERSION"], busy.database_config["PrivateData"] = "24.11.5", "jobs"
    busy.account = "user9"
    own = busy.add_job(user="user9", steps=[Step(cpu_seconds=30)])
    with Exporter("--slurm.new-counter-hold=0s", env=busy.env) as exporter:
        exporter.scrape()
        busy.clock.advance(40)
        busy.end_job(own)
        busy.clock.advance(61)
        got = exporter.scrape()
    assert not got.select("slurm_accounted_cpu_used_seconds_total")
    assert got.value("slurm_allocated_cpu_seconds_total", user="") > 4 * 100  # squeue shows these
