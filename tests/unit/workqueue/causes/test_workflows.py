"""A Makeflow that is stuck, and the time that one needs."""

import pytest
from msgspec.structs import replace

from exporter.pilots.runs import batch_job
from exporter.slurm.causes.waits import Obstacles
from exporter.slurm.model import Job
from exporter.slurm.story import Surroundings
from exporter.workqueue.causes.diagnosis import BatchJobs, Explainer
from exporter.workqueue.logs.makeflow import MakeflowLog
from tests.support.workqueue_runs import START, codes, explained, listed


def logged(completed, *, failed=0):
    """48 rules, one after the other, each of 10 s. The next one runs as job 100 + its number."""
    log = MakeflowLog()
    log.feed(f"# STARTED {START}000000")
    for rule in range(completed + 1):
        begun, waiting = START + 10 * rule, 47 - rule - failed
        log.feed(f"{begun}000000 {rule} 1 {100 + rule} {waiting} 1 {rule} {failed} 0 48")
        if rule < completed:
            log.feed(
                f"{begun + 10}000000 {rule} 2 {100 + rule} {waiting} 0 {rule + 1} {failed} 0 48"
            )
    return replace(log.records()[0], user="root")


def report(workflow, at, jobs=(), explainer=None):
    roster = replace(listed(), workflows=[workflow])
    return explained(roster, START + at, explainer, BatchJobs(makeflow_named=jobs)).workflows[0]


def job(state, **changes):
    return batch_job(
        Job(139, state, **{"user": "root", "submit_time": START + 390} | changes),
        Obstacles(Surroundings(0)),
    )


def test_the_time_to_finish_has_all_the_rules():
    got = report(logged(20), 205)
    assert (got.causes, got.seconds_to_finish) == ([], pytest.approx(280))


def test_a_makeflow_stuck_at_39_of_48_rules():
    waiting, stuck = report(logged(39), 600), report(logged(39), 1400)
    assert (codes(waiting), waiting.seconds_to_finish, stuck.seconds_to_finish) == ([], None, None)
    assert stuck.causes[0].evidence == (
        "39 of 48 rules are complete, and none has started or ended for 16 min 50 s. "
        "Earlier rules took up to about 10 s. It waits for rule 39 (job 139)."
    )


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"outcome": "completed"}, []),
        ({"outcome": "aborted"}, ["workflow_aborted"]),
        ({"has_died": True}, ["workflow_died"]),
    ],
)
def test_one_that_has_finished_or_gone_is_not_stuck(changes, expected):
    assert codes(report(replace(logged(39), reporting=False, **changes), 9000)) == expected


def test_failed_rules_leave_no_time_to_finish():
    got = report(logged(20, failed=1), 205)
    assert (codes(got), got.seconds_to_finish) == (["rules_failed"], None)


@pytest.mark.parametrize(
    ("slurms", "at", "expected"),
    [
        (job("cancelled", end_time=START + 400), 500, ["rule_job_ended"]),
        (job("completed", end_time=START + 495), 500, []),
        (job("cancelled", end_time=START + 400, user="other"), 500, []),
        (job("cancelled", end_time=START + 400, submit_time=1), 500, []),
        (job("pending", reason="JobHeldAdmin"), 500, ["rule_job_pending"]),
        (job("pending", reason="Priority"), 9000, []),
        (job("running"), 9000, ["workflow_stuck"]),
    ],
)
def test_what_slurm_knows_of_the_rules_job(slurms, at, expected):
    assert codes(report(logged(39), at, [slurms])) == expected


def test_an_ended_job_is_remembered_when_slurm_forgets_it():
    explainer = Explainer()
    report(logged(39), 410, [job("cancelled", end_time=START + 400)], explainer)
    assert codes(report(logged(39), 800, [], explainer)) == ["rule_job_ended"]


def test_a_catalogs_records_are_enough_over_time():
    def at_minute(minute):
        done = min(4 * minute, 39)
        counts = {"completed": done, "running": 1, "waiting": 47 - done, "failed": 0, "aborted": 0}
        about = {"type": "makeflow", "owner": "root", "time_started": f"{START}000000"}
        roster = listed(about | counts | {"lastheardfrom": START + 60 * minute})
        return explained(roster, START + 60 * minute, explainer).workflows[0]

    explainer = Explainer()
    reports = [at_minute(minute) for minute in range(30)]
    assert reports[8].seconds_to_finish == pytest.approx(240)
    assert (reports[14].seconds_to_finish, codes(reports[14])) == (None, [])
    assert codes(reports[29]) == ["workflow_stuck"]
