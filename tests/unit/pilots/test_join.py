"""The rules of the collector `pilot`, on records."""

import asyncio
import json
import time
import weakref

import pytest

from exporter.core.inputs import SERVING, constant
from exporter.core.settings import Pattern
from exporter.core.source import Reading, RefreshSettings, Sources
from exporter.core.target import Target
from exporter.pilots.endings import PilotEndings
from exporter.pilots.jobs import PROVIDERS
from exporter.service import COLLECTORS
from exporter.slurm import inputs, privacy
from exporter.slurm.config import SlurmConfig
from exporter.slurm.jobs import PINNED
from exporter.slurm.ledger.history import LEDGER
from exporter.slurm.ledger.ledger import Ledger
from exporter.slurm.ledger.state_file import Position
from exporter.slurm.ledger.tally import CounterLimits
from exporter.slurm.model import Job, Queue, Resources
from exporter.slurm.settings import SlurmSettings
from exporter.workqueue.settings import Peer, WorkQueueSettings
from exporter.workqueue.system import WorkQueue
from tests.support.slurm import exposed
from tests.support.workqueue import listing, listings, record, sample

STARTED = record()["starttime"]
NOW = STARTED + 1000


def job(job_id, name="run", state="running", cpus=2, **changes):
    fields = {"user": "root", "node_list": "host[1-2]", "time_limit": 3600, "submit_time": 1}
    fields |= {"start_time": STARTED - 10} if state != "pending" else {}
    return Job(job_id, state, name=name, resources=Resources(cpus), **fields | changes)


def manager(**changes):
    return record(**{"lastheardfrom": NOW} | changes)


FACTORY = {"type": "wq_factory", "name": "h", "port": -1, "owner": "root", "lastheardfrom": NOW}
FACTORY |= {"workers_submitted": 1, "workers_requested": 0, "workers_to_connect": 0}


class Scene:
    """The collector, over a queue and a catalog that the test sets. `records=None` is down."""

    def __init__(self, may_name=True, **settings):
        self.jobs, self.records, self.catalog_reads = [], [], 0
        sources = Sources(RefreshSettings(min_interval=0))
        settings = WorkQueueSettings(**settings)
        workqueue = WorkQueue(settings, sources, [], default_user=None, demo=False)
        words = frozenset() if may_name else frozenset({"jobs"})
        providers = workqueue._providers([sources.add("catalog", self._read)], workqueue._contacts)
        providers |= PROVIDERS | {
            SERVING: constant(True),
            inputs.LISTING: lambda _: asyncio.sleep(0, Queue(self.jobs, NOW)),
            inputs.CONFIG: constant(SlurmConfig()),
            inputs.SETTINGS: constant(SlurmSettings()),
            LEDGER: constant(
                Ledger(Position.at(STARTED), [PilotEndings((), CounterLimits(0, 100))])
            ),
            **privacy.providers(is_restricted=False, user=None),
            privacy.RESTRICTION: constant(privacy.Restriction(words)),
        }
        self.target, self.loop = Target(sources, providers, COLLECTORS), asyncio.new_event_loop()
        weakref.finalize(self, self.loop.close)

    async def _read(self):
        self.catalog_reads += 1
        if self.records is None:
            raise OSError("down")
        return Reading(listings(listing(*self.records)))

    def scrape(self, jobs, records):
        self.jobs, self.records = jobs, records
        answer = self.loop.run_until_complete(self.target.collect(time.monotonic() + 30, ["pilot"]))
        assert all(each.succeeded for each in answer.outcomes)
        return exposed(*answer.parts[1:])


def pilots(jobs, records, **settings):
    return Scene(**settings).scrape(jobs, records)


IN_JOB_8 = {"working_dir": "/scratch/job_8"}
JOINS = {
    "property": ({"slurm_job_id": "8", "name": "other"}, [job(7), job(8)], "8 declared"),
    "property of a job that is not here": ({"slurm_job_id": "9"}, [job(7)], None),
    "property of another user's job": ({"slurm_job_id": "8"}, [job(8, user="other")], None),
    "property of a requeued job": ({"slurm_job_id": "8"}, [job(8, start_time=NOW)], None),
    "id in the project": ({"project": "fit-job8"}, [job(7), job(8)], "8 declared"),
    "long id in the project": ({"project": "fit-80000"}, [job(7), job(80000)], "80000 declared"),
    "small number in the project": ({"project": "fit-8"}, [job(7), job(8)], None),
    "comment": ({}, [job(7), job(8, comment="x manager=wq-demo")], "8 declared"),
    "two comments": ({}, [job(n, comment="manager=wq-demo") for n in (7, 8)], None),
    "directory": (IN_JOB_8, [job(7), job(8)], "8 working_dir"),
    "directory of a job elsewhere": (IN_JOB_8, [job(8, node_list="host3")], None),
    "host": ({"name": "HOST2.example.org"}, [job(7), job(8, node_list="host3")], "7 host"),
    "host with two jobs": ({}, [job(7), job(8)], None),
    "host with a later job": ({}, [job(7), job(8, start_time=STARTED + 60)], "7 host"),
    "host with workers": ({}, [job(7), job(8, "wqWorker"), job(9, "makeflow0")], "7 host"),
    "host with an unreadable list": ({}, [job(7), job(8, node_list="host[1-")], None),
    "login node": ({"name": "login1"}, [job(7)], None),
    "ended job": ({}, [job(7, state="timeout")], None),
}


@pytest.mark.parametrize("case", JOINS)
def test_which_job_a_manager_is_in(case):
    changes, jobs, expected = JOINS[case]
    got = pilots(jobs, [manager(**changes)], job_directory=Pattern(r".*/job_(\d+)"))
    joins = got.select("workqueue_manager_slurm_job_info")
    assert [f"{each['job_id']} {each['method']}" for each, _ in joins] == [expected][
        : bool(expected)
    ]
    assert got.value("workqueue_manager_time_left_seconds") == (expected and 3600 - 1010)


def test_a_comment_does_not_choose_between_managers_of_one_name():
    jobs = [job(8, comment="manager=wq-demo", node_list="elsewhere")]
    assert not pilots(jobs, [manager(), manager(port=1)]).select("workqueue_manager_slurm_job_info")


def test_worker_jobs_by_state_reason_and_time_left():
    jobs = [
        job(1, "wqWorker", run_time=3000),
        job(2, "vineWorker", cpus=8, run_time=600),
        job(3, "wqWorker", time_limit=None),
        job(4, "wqWorker", "pending", reason="Priority", tasks=5),
        job(5, "wqWorker", "timeout"),
        job(6, "wqWorkers"),
    ]
    got = pilots(jobs, [])
    for state, count, cpus in (("running", 3, 12), ("pending", 5, 10)):
        assert got.value("workqueue_pilot_jobs", state=state, user="root", project="") == count
        assert got.value("workqueue_pilot_cpus", state=state) == cpus
    assert got.value("workqueue_pilot_pending_jobs", reason="Priority") == 5
    assert got.value("workqueue_pilot_recently_ended_jobs", state="timeout") == 1
    assert got.value("workqueue_pilot_time_left_seconds") == 600
    spans = ("15m", "1h", "6h")
    assert [got.value("workqueue_pilot_expiring_cpus", within=s) for s in spans] == [2, 10, 10]
    assert not got.select("workqueue_pilot_unconnected_jobs")


def test_a_project_is_declared_by_a_name_or_by_a_comment_that_is_never_shown():
    jobs = [
        job(1, "wqWorker-a"),
        job(2, "pool_b"),
        job(3, "wqWorker", comment="private project=wq-demo"),
        job(4, "wqWorker", comment="project=private"),
        job(5, "wqWorker", comment="project=wq-demo", user="other"),
    ]
    settings = {"worker_job_name": (Pattern("pool_(.*)"),), "user": Pattern("root")}
    got = pilots(jobs, [manager()], **settings)
    assert got.labels("workqueue_pilot_jobs", "project", state="running") == [
        "",
        "a",
        "b",
        "wq-demo",
    ]
    assert "private" not in got.text


def test_parsls_blocks_are_workers_but_need_not_connect_to_a_manager():
    names = ["parsl.htex.block-0.1799097000.25", "parsl.slurm.1599097000.25", "parsl.driver"]
    jobs = [job(number, name) for number, name in enumerate(names + ["wqWorker"] * 2, 1)]
    got = pilots(jobs, [manager()])
    assert got.value("workqueue_pilot_jobs", state="running", project="") == 4
    assert got.value("workqueue_pilot_unconnected_jobs") == 0


def test_numbered_job_names_do_not_make_a_project_each():
    got = pilots([job(n, f"wqWorker-{n}") for n in range(100)], [])
    assert len(got.select("workqueue_pilot_jobs", state="running")) == 21
    assert got.total("workqueue_pilot_jobs") == 100


@pytest.mark.parametrize(
    ("records", "running"),
    [
        ([FACTORY], 2),
        ([], 1),
        ([FACTORY | {"owner": "other"}], 1),
        ([FACTORY | {"lastheardfrom": NOW - 400}, manager()], 1),
        ([FACTORY, {"type": "makeflow", "owner": "root"}], 1),
        ([FACTORY, {"type": "makeflow", "owner": "other"}], 2),
        (None, None),
    ],
)
def test_makeflow_names_are_workers_only_with_a_live_factory_and_no_makeflow(records, running):
    got = pilots([job(1, "makeflow0"), job(2, "wqWorker")], records)
    assert got.value("workqueue_pilot_jobs", state="running") == running


@pytest.mark.parametrize(
    ("numbers", "claims", "running", "unconnected"),
    [
        ([0, 1, 0, 1, 2], {"workers_submitted": 2}, None, None),
        ([0, 1, 0], {"workers_submitted": 9, "workers_to_connect": 7}, None, None),
        ([0, 1, 2, 3, 4], {"workers_submitted": 2}, None, None),
        ([0, 1, 2, 3, 4], {"workers_submitted": 9}, 5, 0),  # its workers are not in Slurm
        ([0, 1, 2, 3, 4], {"workers_submitted": 5, "workers_to_connect": 3}, 5, 3),
        ([0, 1, 2, 3, 4], {"workers_submitted": 2, "workers_requested": 3}, 5, 0),
    ],
)
def test_the_jobs_of_an_unlisted_makeflow_are_not_workers_that_fail_to_connect(
    numbers, claims, running, unconnected
):
    jobs = [job(job_id, f"makeflow{number}") for job_id, number in enumerate(numbers)]
    got = pilots(jobs, [FACTORY | claims, manager()])
    assert got.value("workqueue_pilot_jobs", state="running") == running
    assert got.value("workqueue_pilot_unconnected_jobs") == unconnected


@pytest.mark.parametrize(
    ("records", "unconnected"),
    [
        ([manager()], 3),
        ([manager(), manager(port=1, project="filtered out")], 1),
        ([manager(), manager(port=1, lastheardfrom=NOW - 400)], 1),
        ([manager(workers_total=4)], 1),
        ([manager(workers_connected=6)], 0),
        ([manager(workers_connected=9)], None),  # some workers are from elsewhere
        ([manager(owner="other")], None),
        (None, None),
    ],
)
def test_unconnected_jobs(records, unconnected):
    too_new = job(9, "wqWorker", start_time=NOW + 1)
    jobs = [*(job(n, "wqWorker") for n in range(5)), too_new]
    got = pilots(jobs, records, project=Pattern("wq-demo"))
    assert got.value("workqueue_pilot_unconnected_jobs") == unconnected


def test_a_manager_that_is_gone_does_not_hide_the_unconnected():
    got = pilots(
        [job(n, "wqWorker") for n in range(3)], [manager()], manager=(Peer("127.0.0.1", 9),)
    )
    assert got.value("workqueue_pilot_unconnected_jobs") == 1


@pytest.mark.parametrize(
    ("changes", "cpus", "idle"),
    [
        ({}, 6, 0),
        ({"tasks_waiting": 0}, 6, 4),
        ({"tasks_waiting": 0}, 3, 3),
        (json.loads(sample("7.16.4-vine-idle-library.json"))[0] | {"owner": "root"}, 6, 1),
        ({"tasks_waiting": 0, "cores_total": None}, 6, None),
    ],
)
def test_idle_cores(changes, cpus, idle):
    lean = {"categories": None, "tasks_exhausted_attempts": None}
    got = pilots([job(1, "wqWorker", cpus=cpus)], [manager(**lean | changes)])
    assert got.value("workqueue_pilot_idle_cores") == idle


def test_each_ending_counts_once_even_after_the_factory_has_gone():
    def ended(jobs, records):
        found = scene.scrape(jobs, records).select("workqueue_pilot_jobs_ended_total")
        assert found
        return {labels["state"]: runs for labels, runs in found if runs}

    scene, old = Scene(), job(9, "wqWorker", "failed", end_time=5)
    assert ended([old, job(1, "makeflow0"), job(2, "wqWorker"), job(3)], [FACTORY]) == {}
    jobs = [job(1, "makeflow0", "timeout", end_time=NOW), job(3, state="failed", end_time=NOW)]
    for listed in (jobs, jobs, []):
        assert ended(listed, []) == {"timeout": 1, "unknown": 1}


def test_private_data_leaves_only_sums():
    jobs = [job(7), job(8, "wqWorker-a"), job(9, "wqWorker", user="other")]
    got = pilots(jobs, [manager()], may_name=False)
    assert got.value("workqueue_pilot_jobs", state="running", user="", project="") == 2
    assert not [word for word in ("root", "other", "job_id", '"a"', "host1") if word in got.text]


def test_jobs_of_managers_and_running_workers_are_pinned():
    async def pinned():
        return await scene.target.begin(time.monotonic() + 30).get(PINNED)

    scene = Scene()
    scene.records = [manager()]
    scene.jobs = [job(6, user="other"), job(7), job(8, "wqWorker"), job(9, "wqWorker", "pending")]
    assert asyncio.run(pinned()) == {7, 8}


def test_the_queue_is_walked_once_for_any_number_of_managers(monkeypatch):
    walks, current = [], Queue.current
    monkeypatch.setattr(Queue, "current", lambda *args: walks.append(1) or current(*args))
    jobs = [job(n) for n in range(1, 101)]
    got = pilots(jobs, [manager(port=n, slurm_job_id=str(n)) for n in range(1, 101)])
    joins = got.select("workqueue_manager_slurm_job_info")
    assert [each["manager"] for each, _ in joins] == [f"host1:{e['job_id']}" for e, _ in joins]
    assert (len(joins), len(walks)) == (100, 1)
