"""The shared listing, when Slurm or the directory service is slow or fails."""

import pytest

from tests.lab.exporter import Exporter
from tests.support.stand_in import Reply

TOTALS = "/metrics?collect[]=queue"


def is_detailed(call):
    return "Name:" in call.env.get("SQUEUE_FORMAT2", "")


def is_up(got):
    return got.value("hpc_exporter_source_up", source="squeue")


@pytest.fixture(autouse=True)
def _one_job(slurm):
    slurm.add_job()


@pytest.mark.parametrize(("age", "jobs"), [(30, 1), (340, 0)])
def test_a_reading_is_served_for_its_interval_and_the_timeout(slurm, age, jobs):
    with Exporter(env=slurm.env) as exporter:
        exporter.scrape(TOTALS)
        slurm.clock.advance(age)
        slurm.hang("squeue")
        got = exporter.scrape(TOTALS, scrape_timeout=0.4)
    assert (got.total("slurm_queue_jobs"), is_up(got)) == (jobs, jobs)


def test_totals_are_served_while_details_are_late(slurm):
    with Exporter(env=slurm.env) as exporter:
        exporter.scrape(TOTALS)
        slurm.hang("squeue")
        got = exporter.scrape("/metrics?collect[]=queue&collect[]=job", scrape_timeout=0.4)
        assert got.total("slurm_queue_jobs") == 1
        assert not got.select("slurm_job_info")
        slurm.restore()
        assert exporter.scrape().select("slurm_job_info")


def test_totals_go_on_while_details_fail(slurm):
    slurm.answer("squeue", lambda call: Reply("", "too big\n", 1) if is_detailed(call) else None)
    with Exporter(env=slurm.env) as exporter:
        for _ in range(6):
            full = exporter.scrape()
            assert (full.total("slurm_queue_jobs"), is_up(full)) == (1, 0)
            totals = exporter.scrape(TOTALS)
            assert (totals.total("slurm_queue_jobs"), is_up(totals)) == (1, 1)
            slurm.clock.advance(11)
        assert sum(map(is_detailed, slurm.calls("squeue"))) == 2
        slurm.restore()
        slurm.clock.advance(60)
        assert exporter.scrape().select("slurm_job_info")


@pytest.mark.parametrize("failed_scrapes", [1, 2])
def test_details_are_back_with_the_first_scrape_after_an_outage(slurm, failed_scrapes):
    with Exporter(env=slurm.env) as exporter:
        slurm.fail("squeue")
        for _ in range(failed_scrapes):
            assert is_up(exporter.scrape()) == 0
            slurm.clock.advance(61)
        slurm.restore()
        assert exporter.scrape().select("slurm_job_info")


def test_names_are_back_as_soon_as_the_jobs_are(slurm):
    with Exporter(env=slurm.env) as exporter:
        slurm.fail("scontrol")
        for _ in range(4):  # its back-off grows to a minute
            slurm.clock.advance(61)
            exporter.scrape("/metrics?collect[]=node")
        slurm.fail("squeue")
        exporter.scrape()
        slurm.restore()
        slurm.clock.advance(21)
        assert exporter.scrape().select("slurm_job_info")


def test_a_new_user_is_a_number_while_the_directory_hangs(slurm):
    with Exporter("--refresh.min-interval=0s", env=slurm.env) as exporter:
        exporter.scrape()
        slurm.clock.hang_directory()
        slurm.add_job(user="user7")
        got = exporter.scrape(scrape_timeout=10)
        assert (got.labels("slurm_job_info", "user"), is_up(got)) == (["30007", "user1"], 1)
        slurm.clock.hang_directory(False)
        exporter.scrape_until(lambda got: got.select("slurm_job_info", user="user7"))


def test_a_backup_controller_that_hangs_is_not_waited_for(slurm):
    def settings_then_silence(call):
        yield slurm.usual(call).partition("Slurmctld(primary)")[0]
        call.caller_left(timeout=30)

    slurm.answer("scontrol config", lambda call: Reply(settings_then_silence(call)))
    with Exporter(env=slurm.env) as exporter:
        assert exporter.scrape(scrape_timeout=5).select("slurm_job_info")


def test_jobs_that_vanish_make_the_listing_ask_whether_they_are_hidden(slurm):
    slurm.account = "user2"
    with Exporter(env=slurm.env) as exporter:
        exporter.scrape(TOTALS)
        slurm.clock.advance(11)
        exporter.scrape("/metrics?collect[]=scheduler")  # the configuration is fresh now
        slurm.config["PrivateData"] = "jobs"
        assert exporter.scrape(TOTALS).value("hpc_exporter_source_partial", source="squeue") == 1
