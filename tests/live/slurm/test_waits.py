"""Verdicts on waiting jobs, proven by what the jobs then do.

For a long run with new seeds: WAIT_CASES=500 WAIT_SEED=$RANDOM pytest -s -k drawn, and this file.
"""

import asyncio
import itertools
import json
import os
import re
import shlex
import time
from collections import Counter

import pytest
from msgspec import convert

from exporter.reports import as_json, gather
from exporter.service import Service
from exporter.settings.schema import Settings
from exporter.slurm.causes import waits
from tests.lab import waiting
from tests.lab.exporter import Exporter, once, run
from tests.lab.processes import wait_for
from tests.lab.slurm import Cluster

CASES = int(os.environ.get("WAIT_CASES", 25))
SEED = int(os.environ.get("WAIT_SEED", 1))
TOTALS = "slurm_partition_waiting_cause_jobs"
ROUND = min(2 * CASES, 100)  # some jobs start at once, or are refused


@pytest.fixture(scope="module", params=["26.05", "22.05"])
def shared(request):
    is_safe = (SEED + (request.param == "22.05")) % 2
    conf = waiting.CONF.format(safe=",safe" if is_safe else "")
    with Cluster(request.param, conf=conf, accounting=True, lifetime=3000) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared):
    """Each test finds an empty queue."""
    yield shared
    shared.run("scancel", *shared.run("squeue", "-ah", "-o", "%A").split(), check=False)
    wait_for(lambda: not shared.run("squeue", "-ah"))


def reports(cluster, job_ids):
    """What `job --json` prints for each. One process reads the cluster once for all of them."""
    own = {
        "command-folder": str(cluster.folder / "bin"),
        "conf": cluster.env["SLURM_CONF"],
        "probes-per-minute": 10_000,
    }
    settings = convert({"slurm": own}, Settings, dec_hook=lambda kind, value: kind(value))

    async def read():
        async with Service(settings, authenticated=True, once=True) as service:
            return [await gather.job(service, "", each, time.monotonic() + 60) for each in job_ids]

    found = (json.loads(as_json.render(each)) for each in asyncio.run(read()))
    return dict(zip(job_ids, found, strict=True))


def series_agree(series, case, report):
    """A job that needs action has the same cause in its series, and a start time in neither."""
    job_id = case.job_id
    starts = series.value("slurm_job_expected_start_time_seconds", job_id=job_id)
    stuck = series.labels(TOTALS, "cause", partition=case.name, needs_action="true")
    if not report["needs_action"]:
        return report["needs_action"] is None or not stuck
    return (
        series.labels("slurm_job_cause_info", "cause", job_id=job_id) == [report["cause"]] == stuck
        and waits.BY_CODE[report["cause"]].needs_action
        and (starts, report["job"]["expected_start_time"]) == (None, None)
    )


def test_drawn_jobs_start_exactly_if_waiting_is_enough(cluster):
    counts, causes, wrong = Counter(), Counter(), []
    for number in itertools.count():
        if counts.total() >= CASES:
            break
        drawn = waiting.Round(cluster, 1000 * SEED + number, ROUND)
        # At a moment of its own, Slurm deletes a reservation that has ended, and changes its jobs.
        before = once(env=cluster.env)
        told = reports(cluster, [case.job_id for case in drawn.waiting])
        series = once(env=cluster.env)
        started = drawn.let_time_pass()
        for case in drawn.waiting:
            report, did_start = told[case.job_id], case.job_id in started
            causes[report["cause"]] += 1
            outcome = {None: "unknown", did_start: "wrong"}.get(report["needs_action"], "right")
            # Only `job` sees --exclude where squeue cannot list it.
            may_exclude = re.search(" -[xd] ", " ".join(case.story))  # or a job before it does
            is_listed = cluster.release > "22.05" or not may_exclude
            if is_listed and not any(series_agree(s, case, report) for s in (before, series)):
                outcome = "series differ"
            counts[outcome] += 1
            if outcome != "right":
                reason = cluster.run("squeue", "-ah", "-t", "all", "-j", case.job_id, "-o", "%r")
                lines = [f"{outcome}: job {case.job_id}, started: {did_start}, now {reason}"]
                lines += [f"{report['job']['reason']}: {report['verdict']} {report['evidence']}"]
                lines += [f"series: {series.select(TOTALS, partition=case.name)}"]
                print("\n  ".join([*lines, *case.story, *(each[:75] for each in drawn.story)]))
                wrong += [case.job_id] * (outcome != "unknown")
        print(f"Slurm {cluster.release}, seed {SEED}: {dict(counts)} {dict(causes)}")
        drawn.clear()
    assert not wrong
    assert counts["unknown"] <= counts.total() / 20


def _limit(holder, limit):
    return f"sacctmgr -i modify {holder} set {limit}"


_USER, _QOS, _PARTITION = (
    "user {user} account={name}",
    "qos {name}",
    "scontrol update PartitionName={name}",
)
_RESERVE = "scontrol create ReservationName={name} Users=root Nodes={node}"
_DRAIN = "scontrol update NodeName={node} State=DRAIN Reason=broken"
OWNER, ADMINISTRATOR = "the first command, as its owner", "the last command, as root"
# The job's options, what then stops it, its cause, and which advice is followed. A pattern finds
# a figure in the advice, and the job is submitted again with the option that follows it.
ADVICE = {
    "wall": ("-t 120", _limit(_USER, "MaxWall=30"), "request_over_limit", OWNER),
    "raisewall": ("-t 120", _limit(_QOS, "MaxWall=30"), "request_over_limit", ADMINISTRATOR),
    "nojobs": ("", _limit(_USER, "MaxJobs=0"), "request_over_limit", ADMINISTRATOR),
    "memory": (
        "--mem=8G",
        _limit(_QOS, "MaxTRESPerUser=mem=2G"),
        "request_over_limit",
        ADMINISTRATOR,
    ),
    "cpus": (
        "-c 8",
        _limit("account {name}", "GrpTRES=cpu=4"),
        "request_over_limit",
        (r"at most (\d+) CPUs", "-c"),
    ),
    "minutes": ("-c 4", _limit(_QOS, "MaxTRESMinsPerJob=cpu=50"), "request_over_limit", OWNER),
    "least": (
        "",
        _limit(_QOS, "MinTRESPerJob=cpu=3"),
        "request_over_limit",
        (r"at least (\d+) CPUs", "-c"),
    ),
    "budget": ("", _limit("account {name}", "GrpTRESMins=cpu=0"), "budget_spent", ADMINISTRATOR),
    "long": ("-t 120", f"{_PARTITION} MaxTime=30", "request_over_limit", OWNER),
    "wide": ("-N 2", f"{_PARTITION} MaxNodes=1", "request_over_limit", (r"--nodes=(\d+)", "-N")),
    "closed": ("", f"{_PARTITION} State=DOWN", "partition_down", ADMINISTRATOR),
    "held": ("", "", "held_by_user", OWNER),
    "drained": ("-w c2", _DRAIN, "node_unavailable", ADMINISTRATOR),
    "fewer": ("-N 2", _DRAIN, "node_unavailable", (r"--nodes=(\d+)", "-N")),
    "repair": (
        "-w c4",
        f"{_RESERVE} StartTime=now+30minutes Duration=60 Flags=MAINT",
        "maintenance",
        OWNER,
    ),
    "daily": (
        "-w c5 -t 2000",
        f"{_RESERVE} StartTime=now+23hours Duration=120 Flags=DAILY",
        "always_reserved",
        OWNER,
    ),
}
_OWN_NODES = {"drained": "c2", "fewer": "c3", "repair": "c4", "daily": "c5"}


def _follow(cluster, command, user=None):
    cluster.run(*shlex.split(command), user=user)


def _commands(report):
    return re.findall("`(.*?)`", report["next_step"])


def test_a_job_starts_when_its_advice_is_followed(cluster):
    users = {name: 300 + number for number, name in enumerate(ADVICE)}
    nodes = {name: _OWN_NODES.get(name, "c6") for name in ADVICE}
    waiting.add_holders(cluster, users)
    partitions = [f"create PartitionName={name} Nodes=c1,{nodes[name]}" for name in ADVICE]
    waiting.script(cluster, "scontrol", partitions)

    def submit(name, *options):
        own = ("-A", name, "-q", name, "-p", name, *options, "--wrap", "true")
        return cluster.submit(*own, user=users[name])

    ids = {name: submit(name, "--hold", *ADVICE[name][0].split()) for name in ADVICE}
    for name, (_, obstacle, *_) in ADVICE.items():
        if obstacle:
            _follow(
                cluster, obstacle.format(name=name, user=f"user{users[name]}", node=nodes[name])
            )
    waiting.wait_for_accounting(cluster, "advicelimits")
    cluster.run("scontrol", "release", ",".join(ids[name] for name in ADVICE if name != "held"))
    waiting.settle(cluster)
    told = reports(cluster, list(ids.values()))
    assert {name: told[ids[name]]["cause"] for name in ADVICE} == {
        n: a[2] for n, a in ADVICE.items()
    }
    for name, (*_, advice) in ADVICE.items():
        report = told[ids[name]]
        if advice == OWNER:
            _follow(cluster, _commands(report)[0], users[name])
        elif advice == ADMINISTRATOR:
            _follow(cluster, _commands(report)[-1].replace("sacctmgr", "sacctmgr -i"))
        else:
            ids[name] = submit(name, advice[1], re.search(advice[0], report["next_step"])[1])
    waiting.wait_for_accounting(cluster, "advicefollowed")
    now = waiting.settle(cluster)
    assert {name: now[ids[name]] for name in ADVICE} == dict.fromkeys(ADVICE, "COMPLETED")


def test_a_chain_runs_when_its_first_job_is_replaced(cluster):
    chain = [cluster.submit("--wrap", "false", "-w", "c1")]
    for _ in range(3):
        chain.append(cluster.submit("-d", f"afterok:{chain[-1]}", "-w", "c1", "--wrap", "true"))
    cluster.wait_state(chain[0], "FAILED")
    told = reports(cluster, chain[1:])
    for report in told.values():
        assert (report["cause"], report["needs_action"]) == ("dependency_failed", True)
        assert report["job"]["waits_for_job_id"] == chain[0]
    repaired = cluster.submit("--wrap", "true", "-w", "c1")
    _follow(cluster, _commands(told[chain[-1]])[0].replace("NEW_ID", repaired), user=1)
    cluster.wait_state(chain[-1], "COMPLETED")


def test_a_repaired_dependency_still_waits_for_the_other_tasks(cluster):
    script = "test $SLURM_ARRAY_TASK_ID = 2 && sleep 600"
    array = cluster.submit("--array=1-2", "-w", "c1", "--wrap", script)
    last = cluster.submit("-d", f"afterok:{array}", "-w", "c1", "--wrap", "true")
    cluster.wait_state(f"{array}_1", "FAILED")
    cluster.wait_state(f"{array}_2", "RUNNING")
    [command] = _commands(reports(cluster, [last])[last])
    _follow(
        cluster, command.replace("NEW_ID", cluster.submit("--wrap", "true", "-w", "c1")), user=1
    )
    assert waiting.settle(cluster, ("RUNNING", *waiting.AT_REST))[last] == "PENDING"
    cluster.run("scancel", f"{array}_2")
    cluster.wait_state(last, "COMPLETED")


def test_a_job_behind_one_that_excludes_the_last_node(cluster):
    cluster.run("scontrol", "create", "PartitionName=last", "Nodes=c1,g2")
    first = cluster.submit("-p", "last", "-x", "c1", "--begin=now+1hour", "--wrap", "true")
    second = cluster.submit("-d", f"afterok:{first}", "--wrap", "true")
    cluster.run("scontrol", "update", "NodeName=g2", "State=DRAIN", "Reason=broken")
    report = reports(cluster, [second])[second]
    cluster.run("scontrol", "update", "NodeName=g2", "State=RESUME")
    assert (report["cause"], report["needs_action"]) == ("dependency_stuck", True)


def test_a_job_behind_an_exclusive_one_that_a_limit_may_stop(cluster):
    first = cluster.submit("--exclusive", "--begin=now+1hour", "--wrap", "true", user=6)
    second = cluster.submit("-d", f"afterany:{first}", "--wrap", "true")
    cluster.run("sacctmgr", "-i", "modify", "account", "account6", "set", "GrpTRES=cpu=4")
    waiting.wait_for_accounting(cluster, "exclusivelimits")
    assert reports(cluster, [second])[second]["needs_action"] is None


def test_a_job_runs_without_its_reservation_that_has_ended(cluster):
    reserve = ("ReservationName=brief", "Users=user1", "Nodes=g1", "StartTime=now", "Duration=99")
    cluster.run("scontrol", "create", *reserve)
    options = ("-p", "gpu", "--reservation=brief", "--wrap", "true")
    job_id = cluster.submit("--hold", *options)
    cluster.run("scontrol", "update", reserve[0], "EndTime=now+1")
    wait_for(lambda: "INACTIVE" in cluster.run("scontrol", "show", "reservation", "brief"))
    cluster.run("scontrol", "release", job_id, user=1)
    waiting.settle(cluster)
    report = reports(cluster, [job_id])[job_id]
    assert (report["cause"], report["needs_action"]) == ("reservation_gone", True)
    for command in _commands(report):
        _follow(cluster, command, user=1)
    cluster.wait_state(job_id, "COMPLETED")


def test_a_smaller_job_starts_where_the_report_says_that_it_fits(cluster):
    def submit(*options):
        return cluster.submit("-p", "gpu", "-w", "g2", *options, "--wrap", "true")

    held = ("-p", "gpu", "-w", "g2", "--gres=gpu:3", "-L", "matlab:18", "-t", 30)
    holder = cluster.submit(*held, "--wrap", "sleep 600")
    cluster.wait_state(holder, "RUNNING")
    large = submit("--gres=gpu:4", "-c", 128)
    behind = submit()
    licensed = cluster.submit("-w", "c1", "-L", "matlab:5", "--wrap", "true")
    waiting.settle(cluster, ("RUNNING", *waiting.AT_REST))
    told = reports(cluster, [large, behind, licensed])
    assert [each["needs_action"] for each in told.values()] == [False] * 3
    assert [told[each]["job"]["waits_for_job_id"] for each in (large, behind)] == [holder, large]
    assert told[licensed]["cause"] == "licenses", told[licensed]
    assert "of them fits now" in told[licensed]["next_step"], told[licensed]["evidence"]
    _follow(cluster, _commands(told[behind])[0], user=1)
    cluster.wait_state(behind, "COMPLETED")
    cpus, gpus = re.search(r"most (\d+) CPUs and (\d+) GPU fits", told[large]["next_step"]).groups()
    licenses = re.search(r"at most (\d+) of them", told[licensed]["next_step"])[1]
    cluster.run("scancel", large, licensed)
    cluster.wait_state(
        submit(f"--gres=gpu:{gpus}", "-c", cpus, "-L", f"matlab:{licenses}"), "COMPLETED"
    )


def test_the_components_of_a_heterogeneous_job_are_judged_together(cluster):
    def submit(partition, user=1):
        part = ("-p", partition, "-t", 5, "--hold")
        return cluster.submit(*part, "--wrap", "true", ":", *part, user=user)

    cluster.run("scontrol", "create", "PartitionName=pair", "Nodes=c6,g1")
    cluster.run("scontrol", "create", "PartitionName=trio", "Nodes=c6,g1,g2")
    crowded, limited, free = submit("pair"), submit("trio", user=8), submit("trio")
    after = cluster.submit("-d", f"afterok:{crowded}", "-w", "c1", "--wrap", "true")
    cluster.run("scontrol", "update", "NodeName=g1", "State=DRAIN", "Reason=broken")
    cluster.run("scontrol", "update", f"JobId={free}", "StartTime=now+1hour")
    cluster.run("sacctmgr", "-i", "modify", "account", "account8", "set", "GrpJobs=1")
    waiting.wait_for_accounting(cluster, "componentlimits")
    cluster.run("scontrol", "release", f"{crowded},{limited},{free}")
    now = waiting.settle(cluster)
    assert [now[f"{each}+0"] for each in (crowded, limited, free)] == ["PENDING"] * 3
    told = reports(cluster, [crowded, after, limited, free])
    assert [each["needs_action"] for each in told.values()] == [True, True, None, False]
    assert "need 2 different nodes, and 1 can be used" in told[crowded]["evidence"]
    cluster.run("scancel", limited)
    cluster.run("scontrol", "update", "NodeName=g1", "State=RESUME")
    cluster.run("scontrol", "update", f"JobId={free}", "StartTime=now")
    for each in (after, f"{free}+0"):
        cluster.wait_state(each, "COMPLETED")


def test_its_owner_is_told_of_a_job_that_can_never_start(cluster):
    cluster.run("sacctmgr", "-i", "modify", "account", "account7", "set", "GrpTRES=cpu=4")
    waiting.wait_for_accounting(cluster, "ownerlimits")
    job_id = cluster.submit("-c", 8, "--begin=now+1hour", "--wrap", "true", user=7)
    status = json.loads(run("status", "--slurm.user=me", "--json", env=cluster.env, user=7).stdout)
    [finding] = status["findings"]
    assert (finding["cause"], finding["jobs"]) == ("request_over_limit", [job_id])
    assert "account7 is 4 CPUs. It asks for 8 CPUs." in finding["evidence"]


def test_such_a_job_has_series_where_most_jobs_have_none(cluster):
    cluster.run("sacctmgr", "-i", "modify", "account", "account9", "set", "GrpTRES=cpu=4")
    waiting.wait_for_accounting(cluster, "crowdlimits")
    later = ("--begin=now+1hour", "--wrap", "true")
    for _ in range(55):
        cluster.submit(*later, user=9)
    job_id = cluster.submit("-c", 8, *later, user=9)
    flags = ("--slurm.max-jobs=50", "--slurm.publish-private", "--refresh.min-interval=1s")
    with Exporter(*flags, env=cluster.env) as served:
        cause = {"job_id": job_id, "cause": "request_over_limit"}
        served.scrape_until(lambda got: got.value("slurm_job_cause_info", **cause))


def test_preemption_and_a_network_in_parts():
    conf = """
        SchedulerParameters=bf_interval=1,sched_interval=1
        MinJobAge=3600
        PreemptType=preempt/partition_prio
        PreemptMode=REQUEUE
        PartitionName=urgent Nodes=g1 PriorityTier=10
    """
    with Cluster(conf=conf) as cluster:
        cluster.stop_controller()
        switches = {"a": "c[1-3]", "b": "c[4-5]", "d": "c6,g[1-2]"}
        lines = (f"SwitchName={name} Nodes={nodes}\n" for name, nodes in switches.items())
        (cluster.folder / "topology.conf").write_text("".join(lines))
        cluster.add_lines("slurm.conf", "TopologyPlugin=topology/tree")
        cluster.start_controller()
        whole = ("-w", "g1", "-c", 128, "--mem=1G", "--wrap")
        low = cluster.submit("-p", "gpu", "--requeue", *whole, "sleep 600")
        cluster.wait_state(low, "RUNNING")
        urgent = cluster.submit("-p", "urgent", *whole, "sleep 600")
        cluster.wait_state(urgent, "RUNNING")
        cluster.wait_state(low, "PENDING")
        cluster.run("scontrol", "update", f"JobId={low}", "StartTime=now+1hour")
        behind = [cluster.submit("-p", each, *whole, "true") for each in ("gpu", "urgent")]
        apart = cluster.submit("-p", "cpu", "-N", 3, "--hold", "--wrap", "true")
        cluster.run("scontrol", "update", "NodeName=c1", "State=DRAIN", "Reason=broken")
        cluster.run("scontrol", "release", apart)
        waiting.settle(cluster, ("RUNNING", *waiting.AT_REST))
        told = reports(cluster, [low, *behind, apart])
        assert [each["needs_action"] for each in told.values()] == [False, False, False, None]
        assert "lie together in the network" in told[apart]["evidence"]
        cluster.run("scancel", urgent)
        for each in behind:
            cluster.wait_state(each, "COMPLETED")
        cluster.run("scontrol", "update", f"JobId={low}", "StartTime=now")
        cluster.wait_state(low, "RUNNING")
        assert cluster.states(apart) == ["PENDING"]


def test_its_owner_can_release_a_job_whose_prolog_failed():
    with Cluster(nodes=4, conf="Prolog={folder}/prolog*") as cluster:
        prolog = cluster.folder / "prolog"
        prolog.write_text("#!/bin/sh\nexit 1\n")
        prolog.chmod(0o755)
        job_id = cluster.submit("--wrap", "true")
        wait_for(lambda: "requeued held" in cluster.run("squeue", "-h", "-t", "PD", "-o", "%r"))
        report = reports(cluster, [job_id])[job_id]
        assert (report["cause"], report["needs_action"]) == ("held_after_failure", True)
        assert report["job"]["expected_start_time"] is None
        prolog.write_text("#!/bin/sh\n")
        _follow(cluster, _commands(report)[0], user=1)
        # A requeued job first waits for two minutes.
        cluster.run("scontrol", "update", f"JobId={job_id}", "StartTime=now")
        cluster.wait_state(job_id, "COMPLETED")
