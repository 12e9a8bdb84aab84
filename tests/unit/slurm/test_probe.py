"""One job's story: its budget, its privacy, and sources that are down."""

import pytest

from tests.lab.exporter import Exporter, once
from tests.support.stand_in import Step

FOUND = "hpc_exporter_probe_job_found"


@pytest.fixture(autouse=True)
def _accounting_is_public(slurm):
    slurm.config["SLURM_VERSION"] = "24.11.5"  # whose slurmdbd tells its PrivateData


def _forgotten(slurm, state="FAILED", **attributes):
    job = slurm.add_job(start=slurm.clock.now() - 100, steps=[Step(cpu_seconds=50)], **attributes)
    slurm.end_job(job, state, exit_code="3:0")
    slurm.purge()
    return job


def test_probes_cannot_load_accounting(slurm):
    _forgotten(slurm)
    with Exporter("--slurm.probes-per-minute=2", env=slurm.env) as served:
        assert served.scrape("/probe?job=1").value("slurm_job_final_cpu_efficiency_ratio") == 0.5
        assert [served.get(f"/probe?job={n}")[0] for n in (1, 2, 3) * 3] == [200, 200, 429] * 3
        assert len(slurm.calls("sacct --jobs")) == 2
        slurm.clock.advance(61)
        assert served.scrape("/probe?job=3").value(FOUND) == 0


def test_a_job_is_not_said_to_be_unknown_while_accounting_is_down(slurm):
    running = slurm.add_job(restarts=1)
    slurm.fail("sacct --jobs", "Connection refused")
    with Exporter(env=slurm.env) as served:
        assert served.scrape(f"/probe?job={running.id}").value(FOUND) == 1
        got = served.scrape("/probe?job=9")
        assert got.value(FOUND) is None
        assert got.value("hpc_exporter_source_up", source="sacct-probe") == 0
        slurm.clock.advance(30)
        served.scrape("/probe?job=9")
        assert len(slurm.calls("sacct --jobs")) == 2


def test_accounting_answers_while_the_controller_is_down(slurm):
    _forgotten(slurm, fields={"DerivedExitCode": "3:0"})  # by this, 3 is not a cut 131
    slurm.fail("squeue", "Unable to contact slurm controller")
    with Exporter(env=slurm.env) as served:
        assert served.scrape("/probe?job=1").value("slurm_job_exit_code") == 3


def test_private_accounting_is_not_asked(slurm):
    slurm.database_config["PrivateData"] = "jobs"
    _forgotten(slurm)
    with Exporter(env=slurm.env) as served:
        got = served.scrape("/probe?job=1")
    assert got.select("slurm_job_info") == got.select("slurm_job_last_run_info") == []
    assert got.value("hpc_exporter_withheld", collector="job") == 1


def test_an_older_job_with_the_same_id_is_no_run_of_this_one(slurm):
    _forgotten(slurm, "TIMEOUT")
    slurm.clock.advance(90 * 86400)
    job = slurm.add_job(id=1)
    slurm.clock.advance(10)
    slurm.requeue_job(job, "PREEMPTED")
    job.reason = "BeginTime"
    with Exporter("--slurm.publish-private", env=slurm.env) as served:
        got = served.scrape("/probe?job=1")
    assert got.labels("slurm_job_run_info", "state") == ["preempted"]
    assert got.labels("slurm_job_cause_info", "cause") == ["begin_time", "preempted"]


def test_private_reservations_are_no_evidence(slurm):
    now = slurm.clock.now()
    slurm.texts["reservation"] = (
        f"ReservationName=repair StartTime={now + 60} EndTime={now + 9000} Duration=02:29:00\n"
        "   Nodes=c[1-6] Flags=MAINT State=INACTIVE\n"
    )
    slurm.add_job("PENDING", reason="ReqNodeNotAvail, May be reserved for other job")
    for words, cause in (("none", "maintenance"), ("reservations", "nodes_reserved")):
        slurm.config["PrivateData"] = words
        got = once("--collect=job", env=slurm.env)
        assert got.labels("slurm_job_cause_info", "cause") == [cause]


def test_the_place_in_the_queue(slurm):
    def add(priority, reason="Priority", **attributes):
        return slurm.add_job("PENDING", reason=reason, priority=priority, **attributes).id

    last = add(5)
    add(900, "Dependency")
    add(0, "JobHeldUser")
    add(800, partition="gpu")
    array = add(100, array=(5, "1-10"))
    both = add(50, partition="gpu,cpu")
    got = once("--collect=job", env=slurm.env)
    places = {int(each["job_id"]): n for each, n in got.select("slurm_job_queue_position")}
    assert places == {4: 1, array: 1, both: 2, last: 12}
    own = once("--collect=job", "--slurm.user=user1", env=slurm.env)
    assert own.select("slurm_job_queue_position") == []
