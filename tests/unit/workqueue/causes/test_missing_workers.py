"""Why tasks wait with no workers."""

import pytest

from exporter.pilots.runs import batch_job
from exporter.slurm.causes.waits import Obstacles
from exporter.slurm.model import Job
from exporter.slurm.story import Surroundings
from exporter.workqueue.causes.diagnosis import BatchJobs, Explainer
from exporter.workqueue.roster import Merger
from tests.lab.exporter import once
from tests.support.workqueue import REFERENCE, listings, record
from tests.support.workqueue_runs import codes, explained, listed

STARTED = record()["starttime"]
NOW = STARTED + 7200
ALONE = {"workers_connected": 0, "tasks_on_workers": 0, "tasks_dispatched": 11}
ALONE |= {"workers_joined": 4, "workers_lost": 4, "lastheardfrom": NOW, "tasks_failed": 0}
FACTORY = {"type": "wq_factory", "name": "login1", "port": -1, "owner": "root"}
FACTORY |= {"project_regex": "wq-.*", "managers": [{"project": "wq-demo"}]}
DEAD = FACTORY | {"lastheardfrom": NOW - 600}


def job(state, project="", job_id=7, **changes):
    times = {"start_time": NOW - 1000} if state != "pending" else {}
    times |= {"end_time": NOW - 100} if state not in ("pending", "running") else {}
    return batch_job(
        Job(job_id, state, **{"user": "root"} | times | changes),
        Obstacles(Surroundings(0)),
        project,
    )


def report(jobs=(), others=(), explainer=None, **changes):
    roster = listed(record(**ALONE | changes), *others)
    return explained(roster, NOW, explainer, BatchJobs(jobs)).managers[0]


def test_the_reference_manager_lost_its_workers():
    got = once("--workqueue.file", REFERENCE)
    assert got.labels("workqueue_manager_cause_info", "cause") == ["workers_lost"]
    assert not got.select("workqueue_time_to_finish_seconds")
    (run,) = explained(Merger().merge([listings(REFERENCE.read_text())], []), NOW).managers
    assert run.state == "stalled"
    assert run.causes[0].evidence == (
        "512 of 518 workers were lost, and 91 tasks wait. 290,605 attempts were done before that."
    )


CASES = {
    "time limit": ([job("timeout")], ["workers_timed_out"]),
    "preemption": ([job("preempted")], ["workers_preempted"]),
    "cancelled": ([job("cancelled")], ["workers_cancelled"]),
    "out of memory": ([job("out_of_memory")], ["worker_jobs_failed"]),
    "cancelled before it ran": ([job("cancelled", start_time=None)], ["workers_lost"]),
    "most decide": (
        [job("timeout", job_id=1), job("timeout", job_id=2), job("failed")],
        ["workers_timed_out"],
    ),
    "an earlier run's": ([job("timeout", end_time=STARTED - 1)], ["workers_lost"]),
    "another user's": ([job("timeout", user="other")], ["workers_lost"]),
    "another project's": ([job("timeout", "other")], ["workers_lost"]),
    "its project's": ([job("timeout", "wq-demo")], ["workers_timed_out"]),
    "held": ([job("pending", reason="JobHeldUser")], ["worker_jobs_pending"]),
    "both": (
        [job("timeout"), job("pending", reason="PartitionTimeLimit")],
        ["worker_jobs_pending", "workers_timed_out"],
    ),
    "one will start": (
        [job("pending", reason="JobHeldUser"), job("pending", reason="Priority")],
        ["worker_jobs_queued", "workers_lost"],
    ),
    "running": ([job("running")], ["worker_jobs_not_connecting"]),
    "only just running": ([job("running", start_time=NOW - 5)], ["workers_lost"]),
}


@pytest.mark.parametrize("name", CASES)
def test_what_slurm_adds(name):
    jobs, expected = CASES[name]
    assert codes(report(jobs)) == expected


def test_the_evidence_names_the_limit_and_a_job_once():
    ended = job("timeout", time_limit=14400)
    (cause,) = report([ended, ended]).causes
    assert cause.evidence == (
        "1 of the last 1 worker job reached the time limit of 4 h, such as job 7."
    )


def test_old_worker_jobs_do_not_explain_workers_from_elsewhere_that_left_later():
    explainer, old = Explainer(), [job("timeout", end_time=NOW - 3000)]
    report(old, explainer=explainer, lastheardfrom=NOW - 60, tasks_on_workers=2)
    assert codes(report(old, explainer=explainer)) == ["workers_lost"]


def test_a_running_job_may_serve_the_users_other_manager():
    assert codes(report([job("running")], [record(port=1, lastheardfrom=NOW)])) == ["workers_lost"]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"workers_idled_out": 4}, ["workers_idled_out"]),
        ({"workers_lost": 0}, ["workers_left"]),
        ({"workers_joined": 0}, ["no_worker_yet"]),
        ({"workers_joined": 0, "starttime": NOW - 30}, []),
        ({"tasks_waiting": 0}, []),
        ({"my_manager": "192.0.2.7:9000"}, []),
        ({"workers_connected": 2}, ["no_worker_fits"]),
    ],
)
def test_what_the_manager_knows(changes, expected):
    assert codes(report(**changes)) == expected


def test_a_manager_that_has_fallen_silent_keeps_its_cause():
    got = report(others=[FACTORY | {"lastheardfrom": NOW + 400}])
    assert (got.state, codes(got)) == ("silent", ["manager_silent", "workers_lost"])


def test_nobody_is_told_to_submit_workers_that_an_administrator_holds():
    causes = report([job("timeout"), job("pending", job_id=8, reason="JobHeldAdmin")]).causes
    assert "administrator" in causes[0].next_step
    assert not [each for each in causes if "Submit" in each.next_step]


def test_lost_workers_are_not_urgent_while_new_ones_wait_their_turn():
    got = report([job("timeout"), job("pending", job_id=8, reason="Priority")])
    assert (got.state, {each.severity for each in got.causes}) == ("waiting", {"info"})
    got = report([job("failed"), job("pending", job_id=8, reason="Priority")])
    assert (got.state, got.causes[0].code) == ("stalled", "worker_jobs_failed")


@pytest.mark.parametrize(
    ("factories", "cause"),
    [
        ([DEAD], "factory_silent"),
        ([DEAD, FACTORY | {"port": -2, "lastheardfrom": NOW}], "workers_lost"),
        ([DEAD | {"managers": []}], "workers_lost"),
        ([DEAD | {"owner": "other"}], "workers_lost"),
        ([DEAD | {"lastheardfrom": STARTED - 1}], "workers_lost"),
    ],
)
def test_a_factory_that_has_died(factories, cause):
    assert codes(report(others=factories)) == [cause]


def test_a_dead_factory_is_remembered_when_the_catalog_forgets_it():
    explainer = Explainer()
    report(others=[DEAD], explainer=explainer)
    (cause,) = report(explainer=explainer).causes
    assert cause.evidence == "The factory on login1 has not reported for 10 min, and 3 tasks wait."


@pytest.mark.parametrize(
    ("done", "age", "state", "expected"),
    [
        (900, 7200, "stalled", ["workers_left"]),
        (0, 7200, "stalled", ["no_worker_yet"]),
        (0, 30, "waiting", []),
    ],
)
def test_a_lean_record_is_stalled_only_with_a_cause(done, age, state, expected):
    lean = dict.fromkeys(("workers_joined", "workers_lost", "tasks_done", "categories"))
    got = report(**lean, tasks_complete=done, starttime=NOW - age)
    assert (got.state, codes(got)) == (state, expected)
