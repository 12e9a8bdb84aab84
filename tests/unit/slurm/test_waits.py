"""Why a job waits, where a real cluster would be slow to show it."""

import gc
import weakref

import pytest
from msgspec.structs import replace

from exporter.pilots.runs import batch_job
from exporter.slurm.causes import waits
from exporter.slurm.causes.room import has_features
from exporter.slurm.causes.waits import Obstacles
from exporter.slurm.cluster import License, Limit, Limits, Node, Partition, Qos, Reservation
from exporter.slurm.collectors import waiting
from exporter.slurm.config import SlurmConfig
from exporter.slurm.model import Details, Job, Needs, Queue, Resources, Wait
from exporter.slurm.parse import cluster, values
from exporter.slurm.story import Surroundings
from tests.lab.exporter import run
from tests.lab.sandbox import REPOSITORY

NOW, GIB = 1_000_000, 1 << 30
SIZE = Resources(cpus=16, memory_bytes=8 * GIB, nodes=1)
GPUS = replace(SIZE, gpus=(("", 4),))
NODE = Node("", "idle", partitions=("cpu",), cpus=64, memory_bytes=256 * GIB, gpus=(("a100", 4),))
G1, G2 = replace(NODE, name="g1"), replace(NODE, name="g2")
TREE = Limits(
    parents={"lab": "science", "science": "root", "root": ""},
    associations=frozenset({("lab", "ann", "")}),
)
CONFIG = SlurmConfig(has_accounting=True, enforces_limits=True)


def job(job_id=7, state="pending", reason="Priority", dependency="", needs=None, **fields):
    owner = {"user": "ann", "account": "lab", "partition": "cpu", "qos": "normal"}
    wait = Wait(NOW + 600, dependency=dependency, needs=needs or Needs())
    fields = owner | {"resources": SIZE, "time_limit": 7200} | fields
    return Job(job_id, state, reason, wait=wait if state == "pending" else None, **fields)


def obstacles_of(jobs, *limits, **changes):
    around = {
        "nodes": [G1, G2],
        "reservations": [],
        "partitions": [Partition("cpu", "up")],
        "limits": replace(TREE, counted=list(limits)),
        "qos": [Qos("normal")],
        "queue": Queue(jobs, NOW),
        "config": CONFIG,
    }
    return Obstacles(Surroundings(NOW, **around | changes))


def judge(one, *limits, others=(), **changes):
    obstacles = obstacles_of([*others, one], *limits, **changes)
    return obstacles.verdict(one).needs_action, obstacles.cause(one)


def of_account(account, name, resource, maximum, used=0):
    return Limit("", account, "", "", name, resource, maximum, used)


def of_qos(qos, name, resource, maximum, used=0):
    return Limit(qos, "", "", "", name, resource, maximum, used)


# From job_state_reason.c of Slurm 26.05, and slurm_protocol_defs.c of 22.05.
@pytest.mark.parametrize("reason", (REPOSITORY / "tests/data/job-reasons.txt").read_text().split())
def test_every_reason_has_an_explanation(reason):
    assert values.reason(reason) == reason
    assert waits.by_reason(reason).code != "unknown"


# All that slurmctld and its plugins put into a job's state_desc.
SENTENCES = {
    "Reservation big run was deleted": "reservation_gone",
    "Reservation r1 is invalid": "reservation_gone",
    "Reservation r1, which this job was running under, has ended": "being_prepared",
    "launch failure limit exceeded requeued held": "held_after_failure",
    "launch failed requeued held": "held_after_failure",
    "user env retrieval failed requeued held": "held_after_failure",
    "job requeued in held state": "held_by_user",
    "job requeued in special exit state": "held_by_user",
    "RaisedSignal:9(Killed)": "being_prepared",
    "uid 5 not in group permitted to use this partition (a). groups allowed: b": "invalid_request",
    "Job's QOS not known, so it can't use this partition (a allows b)": "invalid_request",
    "Job's QOS not permitted to use this partition (a allows b not c)": "invalid_request",
    "Job's account not permitted to use this partition (a allows b not c)": "invalid_request",
    "Job's account not known, so it can't use this partition (a allows b)": "invalid_request",
    "ReqNodeNotAvail, May be reserved for other job": "nodes_reserved",
    "Nodes required for job are DOWN, DRAINED or reserved for jobs in higher": "resources",
    "Job is at or exceeds QOS a's group wall limit of 5 with 6": "being_prepared",
    "Memory resize to 5MB failed on node c1": "held_after_failure",
    "Requested topology configuration is not available": "other_resources",
    "Required nodes lack available resources": "other_resources",
    "Required nodes do not fit topology": "other_resources",
    "No suitable topology unit found": "other_resources",
    "No suitable topology unit found for segment": "other_resources",
    "Insufficient resources in topology unit": "other_resources",
    "Weight-based selection could not satisfy request within topology unit": "other_resources",
    "Exceeded maximum node limit during topology allocation": "other_resources",
    "No available nodes in topology": "other_resources",
    "burst_buffer/lua: slurm_bb_data_in: failed": "held_after_failure",
    "Burst buffer pre_run error": "held_after_failure",
    "Could not find burst buffer record": "held_after_failure",
    "Error managing persistent burst buffers": "held_after_failure",
}


@pytest.mark.parametrize("sentence", SENTENCES)
def test_every_sentence_has_an_explanation(sentence):
    for spelling in (sentence, sentence.replace(" ", "_")):  # squeue's, and scontrol's
        assert waits.by_reason(values.reason(spelling)).code == SENTENCES[sentence]


def test_a_full_limit_of_a_parent_is_told_with_its_figures():
    limit = of_account("science", "GrpTRES", "cpu", 100, 94)
    needs_action, cause = judge(job(reason="AssocGrpCpuLimit"), limit)
    assert (needs_action, cause.code) == (False, "account_limit")
    assert "science is 100 CPUs. Other jobs hold 94 CPUs, and it needs 16 CPUs." in cause.evidence
    assert "at most 6 CPUs" in cause.next_step


def test_the_shortest_time_counts_against_minutes_but_not_against_wall_time():
    one = job(needs=Needs(shortest_time=300))
    assert judge(one, of_account("lab", "GrpTRESRunMins", "cpu", 100 * 60))[0] is False
    assert judge(one, of_qos("normal", "MaxWall", "time", 600))[0] is True


def test_a_limit_may_stop_an_exclusive_job_that_asks_for_little():
    one = job(details=Details(is_exclusive=True))
    assert judge(one)[0] is False
    assert judge(one, of_account("lab", "GrpTRES", "cpu", 32))[0] is None


def test_a_job_that_can_never_start_gets_no_start_time():
    needs_action, cause = judge(job(), of_account("lab", "GrpTRES", "cpu", 4))
    assert (needs_action, cause.code, cause.severity) == (True, "request_over_limit", "warning")
    assert "expects" not in cause.evidence


@pytest.mark.parametrize(
    ("used", "is_safe", "expected"), [(5000, False, True), (4000, False, False), (4000, True, True)]
)
def test_a_budget_must_cover_the_whole_job_only_with_safe_limits(used, is_safe, expected):
    limit = of_account("lab", "GrpTRESMins", "cpu", 5000 * 60, used * 60)
    needs_action, cause = judge(job(), limit, config=replace(CONFIG, has_safe_limits=is_safe))
    assert (needs_action, cause.code == "budget_spent") == (expected, expected)


@pytest.mark.parametrize(
    ("qos", "expected"),
    [([Qos("normal")], True), ([Qos("normal", ("overpartqos",))], False), ([], None)],
)
def test_which_qos_comes_first(qos, expected):
    limits = (of_qos("small", "GrpTRES", "cpu", 4), of_qos("normal", "GrpTRES", "cpu", 99))
    partitions = [Partition("cpu", "up", qos="small")]
    assert judge(job(), *limits, partitions=partitions, qos=qos)[0] is expected


@pytest.mark.parametrize(
    ("hidden", "words"),
    [
        ({"limits": None}, "the limits of its account and QOS"),
        ({"limits": replace(TREE, parents={})}, "all limits of its user and accounts"),
        ({"nodes": ()}, "the nodes of its partition"),
        ({"reservations": None}, "the reservations"),
        ({"partitions": ()}, "the settings of its partition"),
    ],
)
def test_what_could_not_be_seen_is_named(hidden, words):
    needs_action, cause = judge(job(), **hidden)
    assert needs_action is None
    assert cause.evidence.endswith(f"we could not see {words}.")


@pytest.mark.parametrize(
    "partial",
    [{"partitions": [Partition("cpu", "up", nodes=9)]}, {"partitions": (), "config": None}],
)
def test_a_few_nodes_prove_nothing_about_the_others(partial):
    drained = replace(G1, flags=("drain",))
    assert judge(job(reason="Resources"), nodes=[drained])[0] is True
    assert judge(job(reason="Resources"), nodes=[drained], **partial)[0] is None


def test_what_is_short_and_which_job_holds_it():
    nodes = [replace(each, allocated_gpus=(("a100", 3),)) for each in (G1, G2)]
    three = replace(SIZE, gpus=(("a100", 3),))
    others = [
        job(811, "running", resources=three, node_list="g2", start_time=NOW - 60),
        job(812, "running", resources=three, node_list="g1", start_time=NOW - 3600),
    ]
    needs_action, cause = judge(job(reason="Resources", resources=GPUS), nodes=nodes, others=others)
    assert needs_action is False
    assert "4 GPUs on one node. Free now: 1 GPU on g1, 1 GPU on g2." in cause.evidence
    assert "job 812 on g1 ends" in cause.evidence


def test_a_license_that_is_in_use_is_named():
    one = job(reason="Licenses", needs=Needs(licenses=((("matlab", 5),),)))
    _, cause = judge(one, licenses=[License("matlab", total=20, free=3)])
    assert "5 of the license matlab, which has 3 free" in cause.evidence


@pytest.mark.parametrize(
    ("node_list", "start", "code"),
    [("g[1-2]", 3600, "maintenance"), ("g1", 3600, "priority"), ("g[1-2]", 8000, "priority")],
)
def test_maintenance_counts_if_it_leaves_too_few_nodes(node_list, start, code):
    repair = Reservation("repair", False, "", ("maint",), NOW + start, NOW + 9000, node_list)
    needs_action, cause = judge(job(), reservations=[repair])
    assert (needs_action, cause.code) == (False, code)
    assert ("TimeLimit=55`" in cause.next_step) == (code == "maintenance")


@pytest.mark.parametrize(
    ("count", "days", "expected", "words"),
    [
        (15, 365, True, "The cluster has 20, and reservations always keep 8 of them."),
        (15, 2, False, "which has 2 free. Reservations keep 8."),
        (5, 365, False, "which has 2 free. Reservations keep 8."),
    ],
)
def test_licenses_in_a_reservation_are_not_free(count, days, expected, words):
    (kept,) = cluster.reservations(
        f"ReservationName=course StartTime={NOW} EndTime={NOW + days * 86400} "
        "Duration=1 Nodes=(null) Flags=ANY_NODES Licenses=matlab:8 State=ACTIVE\n"
    ).value
    one = job(needs=Needs(licenses=((("matlab", count),),)))
    licenses = [License("matlab", total=20, free=10)]
    needs_action, cause = judge(one, licenses=licenses, reservations=[kept])
    assert needs_action is expected
    assert words in cause.evidence
    assert "TimeLimit" not in cause.next_step


def test_reservations_that_slurm_hides_leave_the_verdict_open():
    config = replace(CONFIG, private_data=frozenset({"reservations"}), is_operator=False)
    needs_action, cause = judge(job(), config=config)
    assert needs_action is None
    assert cause.evidence.endswith("could not see the reservations of other users.")


@pytest.mark.parametrize(("memory", "fits"), [(8 * GIB, True), (255 * GIB, False)])
def test_fewer_cpus_do_not_help_an_exclusive_job(memory, fits):
    nodes = [replace(G1, allocated_cpus=1, allocated_memory_bytes=2 * GIB)]
    size = replace(SIZE, memory_bytes=memory)
    _, cause = judge(job(resources=size, details=Details(is_exclusive=True)), nodes=nodes)
    assert "at most" not in cause.next_step
    assert ("without --exclusive fits now" in cause.next_step) is fits


def test_an_exclusive_job_is_told_why_it_is_over_a_limit():
    needs_action, cause = judge(job(reason="QOSMaxCpuPerNode", details=Details(is_exclusive=True)))
    assert (needs_action, cause.code) == (True, "request_over_limit")
    assert cause.next_step.startswith("Submit it again without --exclusive")


@pytest.mark.parametrize(
    ("listed", "expected"), [("Priority,JobHeldUser", None), ("Priority,BeginTime", False)]
)
def test_a_held_task_in_the_row_of_its_array_is_not_told_to_wait(listed, expected):
    row = job(array_job_id=7, array_task_id="1-6", tasks=6)
    row.wait = values.wait(listed, None, "", Needs())
    needs_action, cause = judge(row)
    assert needs_action is expected
    assert ("`squeue --array --jobs=7`" in cause.next_step) == (expected is None)
    after = job(8, reason="Dependency", dependency="afterok:7_*(unfulfilled)")
    assert judge(after, others=[row])[0] is expected


def totals(counter, jobs, *limits):
    obstacles = obstacles_of(jobs, *limits)
    return counter.build(obstacles.around.queue, obstacles).samples[waiting.WAITING_BY_CAUSE]


def test_totals_count_verdicts_as_jobs_and_limits_change():
    counter, limit = waiting.WaitingJobs(), of_account("lab", "GrpTRES", "gres/gpu", 2)
    first, array = job(1, resources=GPUS), job(2, resources=GPUS, array_job_id=2, tasks=9)
    rest = [job(3), job(4, reason="Dependency", dependency="afterok:1(unfulfilled)")]
    assert totals(counter, [first, array, *rest], limit) == {
        ("cpu", "request_over_limit", "true"): 10,
        ("cpu", "priority", "false"): 1,
        ("cpu", "dependency_stuck", "true"): 1,
    }
    assert totals(counter, [job(1, "running"), array, *rest]) == {
        ("cpu", "priority", "false"): 10,
        ("cpu", "dependency", "false"): 1,
    }
    assert totals(counter, []) == {}


def test_one_users_many_requests_leave_the_others_their_verdicts(monkeypatch):
    monkeypatch.setattr(waiting, "MAX_VERDICTS", 3)
    jobs = [job(n, time_limit=60 * n) for n in range(1, 11)]
    jobs.append(job(11, reason="JobHeldUser", user="bob"))
    assert totals(waiting.WaitingJobs(), jobs) == {
        ("cpu", "priority", "false"): 2,
        ("cpu", "held_by_user", "true"): 1,
        ("cpu", "", ""): 8,
    }


def test_a_worker_job_that_can_never_start_does_not_wait_its_turn():
    worker = job(resources=GPUS)
    assert batch_job(worker, obstacles_of([worker])).waits_its_turn
    found = batch_job(worker, obstacles_of([worker], of_account("lab", "GrpTRES", "gres/gpu", 2)))
    assert not found.waits_its_turn
    assert "It asks for 4 GPUs." in found.obstacle
    assert found.next_step.startswith("Submit it again with at most 2 GPUs.")


def test_the_cause_stays_when_slurm_deletes_the_reservation_that_ended():
    ended = Reservation("gone", start_time=NOW - 90, end_time=NOW - 9, node_list="g1")
    limit = of_account("lab", "GrpTRES", "cpu", 2)
    before = job(reason="Reservation", needs=Needs(reservation="gone"))
    assert judge(before, limit, reservations=[ended])[1].code == "reservation_gone"
    assert judge(job(reason="ReservationDeleted"), limit)[1].code == "reservation_gone"


@pytest.mark.parametrize(
    ("has_topology", "start", "expected"),
    [(True, None, None), (True, NOW + 600, False), (False, None, False)],
)
def test_a_topology_may_part_the_nodes_that_are_left(has_topology, start, expected):
    one = replace(job(resources=replace(SIZE, nodes=2)), wait=Wait(start))
    nodes = [G1, G2, replace(NODE, name="g3", state="down")]
    assert judge(one, nodes=nodes, config=replace(CONFIG, has_topology=has_topology))[0] is expected


@pytest.mark.parametrize(("deadline", "expected"), [(7200 + 300, None), (7200 + 900, False)])
def test_a_job_that_is_planned_too_late_for_its_deadline(deadline, expected):
    needs_action, cause = judge(job(details=Details(deadline_time=NOW + deadline)))
    assert needs_action is expected
    assert "Slurm removes it unless it starts by" in cause.evidence
    assert ("a later --deadline" in cause.next_step) == (expected is None)


def test_a_component_is_told_which_other_holds_it():
    first = job(1, reason="Resources", het_job_id=1, needs=Needs(required_nodes="g1"))
    second = job(2, reason="Resources", het_job_id=1)
    second.wait = Wait(NOW + 5000, needs=Needs(required_nodes="g2"))
    obstacles = obstacles_of([first, second], nodes=[G1, replace(G2, allocated_cpus=64)])
    assert obstacles.expected_start(first) == NOW + 5000
    evidence = obstacles.cause(first).evidence
    assert "together with job 1+1" in evidence
    assert "0 CPUs on g2" in evidence
    assert "room on g1" not in evidence


@pytest.mark.parametrize(("held", "words"), [(64, "feature a are short"), (0, "on g1, g2.")])
def test_counts_in_a_constraint_choose_the_nodes(held, words):
    nodes = [replace(G1, features=("a",), allocated_cpus=held), replace(G2, features=("b",))]
    one = job(resources=replace(SIZE, nodes=2), needs=Needs(features="[a*1&b*1]"))
    assert words in judge(one, nodes=[*nodes, replace(NODE, name="g3")])[1].evidence


def test_the_numbers_tell_the_cause_where_slurms_reason_does_not():
    assert judge(job(reason=""))[1].code == "resources"
    licensed = job(needs=Needs(licenses=((("matlab", 10),),)))
    assert judge(licensed, licenses=[License("matlab", total=20, free=5)])[1].code == "licenses"


def test_advice_is_about_the_partition_that_allows_the_most_time():
    partitions = [Partition("short", "up", 600), Partition("cpu", "up", 3600)]
    nodes = [replace(G1, partitions=("short", "cpu"))]
    _, cause = judge(job(partition="short,cpu"), partitions=partitions, nodes=nodes)
    assert "TimeLimit=60`" in cause.next_step


def test_a_delay_counts_from_the_start_of_the_other_job():
    one = job(reason="Dependency", dependency="after:1+600(unfulfilled)")
    evidence = judge(one, others=[job(1, "running", start_time=NOW)])[1].evidence
    assert "ends 10 h after that job's start, at 1970-01-12" in evidence


@pytest.mark.parametrize(
    ("task", "listed", "expected"),
    [
        ("", "afterok:10_*(unfulfilled)", "afterok:NEW_ID,afterany:10"),
        ("", "afterok:10_1(failed),after:12+5(unfulfilled)", "afterok:NEW_ID,after:12+5"),
        ("", "afterok:10_1(failed),afterok:9(failed)", "afterok:NEW_ID,afterok:NEW_ID_OF_9"),
        ("", "afterok:10_1(failed)?afterok:9(failed)", "afterok:NEW_ID"),
        ("1", "aftercorr:10_*(failed)", "aftercorr:NEW_ID"),
        ("4", "aftercorr:10_*(unfulfilled)", "aftercorr:NEW_ID,afterany:10"),
    ],
)
def test_a_new_dependency_keeps_all_else_that_is_awaited(task, listed, expected):
    failed = job(11, "failed", array_job_id=10, array_task_id="1")
    running = job(12, "running", array_job_id=10, array_task_id="3")
    own = {"array_job_id": 20, "array_task_id": task} if task else {}
    one = job(21, reason="Dependency", dependency=listed, **own)
    needs_action, cause = judge(one, others=[failed, running])
    assert needs_action
    assert cause.next_step.startswith("Fix job 10_1 ")
    assert f"Dependency={expected}`" in cause.next_step


def test_an_awaited_job_whose_excluded_nodes_are_unread_leaves_the_verdict_open():
    chain = [job(1), job(2, reason="Dependency", dependency="afterok:1(unfulfilled)")]
    last = job(reason="Dependency", dependency="afterok:2(unfulfilled)")
    assert obstacles_of([*chain, last]).awaited(last) == chain[::-1]
    assert judge(last, others=chain)[0] is False
    assert judge(last, others=chain, unread_jobs=frozenset({1}))[0] is None


def test_a_long_chain_leads_to_the_job_that_failed():
    chain = [job(1, "failed"), job(2, dependency="afterok:1(failed)")]
    chain += [job(n, dependency=f"afterany:{n - 1}(unfulfilled)") for n in range(3, 5000)]
    needs_action, cause = judge(chain[-1], others=chain[:-1])
    assert (needs_action, cause.code) == (True, "dependency_failed")
    assert "job 1 (afterok), which ended as failed" in cause.evidence
    assert "JobId=2 Dependency=afterok:" in cause.next_step


@pytest.mark.parametrize(
    ("dependency", "expected"),
    [
        ("afterok:1(unfulfilled),afterok:2(unfulfilled)", True),
        ("afterok:1(unfulfilled)?afterok:2(unfulfilled)", False),
        ("afternotok:2(unfulfilled)", None),
        ("afterok:99(unfulfilled)", None),
        ("singleton(unfulfilled)", True),
    ],
)
def test_kinds_of_dependency(dependency, expected):
    others = [job(1, reason="JobHeldUser"), job(2, "running")]
    assert judge(job(reason="Dependency", dependency=dependency), others=others)[0] is expected


@pytest.mark.parametrize(("tasks", "named"), [("3", "9_3"), ("4-6", "'9_[4-6]'")])
def test_advice_names_only_the_held_tasks(tasks, named):
    _, cause = judge(job(reason="JobHeldUser", array_job_id=9, array_task_id=tasks))
    assert f"`scontrol release {named}`" in cause.next_step


@pytest.mark.parametrize(
    ("constraint", "fits"),
    [
        ("a&b", True),
        ("a&c", False),
        ("c|a", True),
        ("a|c&d", False),
        ("c|(a&b)", True),
        ("[c|d]", False),
    ],
)
def test_features(constraint, fits):
    assert has_features(replace(NODE, features=("a", "b")), constraint) is fits


@pytest.mark.parametrize("job_id", ["8", "9"])
def test_saved_files_show_the_drained_node(job_id):
    files = [
        f"--slurm.{kind}-file={REPOSITORY}/tests/data/drained.{kind}.txt"
        for kind in ("jobs", "nodes")
    ]
    told = run("job", job_id, "--json", *files).stdout
    assert '"needs_action": true' in told
    assert "c3 is drained (" in told


def test_the_queue_is_freed_without_the_garbage_collector():
    """A reference cycle would keep the jobs of several scrapes in memory."""
    waiter = job(reason="Dependency", dependency="afterok:6(unfulfilled)")
    gc.disable()
    try:
        obstacles = obstacles_of([job(6), waiter])
        assert obstacles.verdict(waiter).needs_action is False
        alive = weakref.ref(obstacles)
        del obstacles
        assert alive() is None
    finally:
        gc.enable()
