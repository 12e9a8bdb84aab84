"""Every recorded reply gives its right values."""

import json
import re

import pytest

from exporter.core.errors import SourceError
from exporter.core.metrics import DECLARED
from exporter.workqueue.parse.replies import parse_manager, parse_saved, parse_workers
from tests.lab import sandbox
from tests.lab.exporter import once
from tests.support.workqueue import DATA, MIB, REFERENCE, figures, listing, record, sample, series
from tests.support.workqueue_truth import assert_equals_stats

NOT_MANAGERS = ("worker_status", "task_status", "wable_status", "truth", "password", "README")
NOT_MANAGERS += ("idle-library",)  # an excerpt
RECORDINGS = sorted(p.name for p in DATA.iterdir() if not any(n in p.name for n in NOT_MANAGERS))


def test_the_reference_record():
    got = once("--workqueue.file", REFERENCE)
    ours = {"manager": "gpu-9-9.example.org:55125", "project": "ForceBalance", "user": "user02"}
    assert got.select("workqueue_tasks_waiting") == [(ours, 91)]
    assert got.value("workqueue_manager_reporting") == 1
    assert got.value("workqueue_workers_connected") == 0
    assert got.value("workqueue_workers_lost_total") == 512
    assert got.value("workqueue_tasks_done_total") == 290605
    assert got.value("workqueue_manager_phase_seconds_total", phase="polling") == 165076.416094
    assert got.value("workqueue_estimated_capacity_memory_bytes") == 12684000 * MIB
    assert got.value("workqueue_estimated_capacity_disk_bytes") is None
    assert got.value("workqueue_category_tasks_waiting", category="default") == 91
    assert got.value("workqueue_manager_info", engine="workqueue", version="7.7.3 FINAL") == 1
    assert not re.search(r"job_358392|192\.0\.2|198\.51|eno8303", got.text)


def test_the_manual_lists_exactly_the_reference_fields_that_are_not_published():
    """A field is published if another value in its place changes the series."""
    rows = dict(re.findall(r"^\| (\w+) \| (.*) \|$", REFERENCE.read_text(), re.MULTILINE))
    whole = {
        k: json.loads(v) if re.fullmatch(r"-?\d+|false|\[.*", v) else v for k, v in rows.items()
    }
    before = figures(series(listing(whole)))

    def altered(value):
        if isinstance(value, dict):
            return {name: altered(each) for name, each in value.items()}
        others = {"na": "7", "wq_master": "vine_manager"}
        return {bool: True, int: 7, list: [], str: others.get(str(value), "other")}[type(value)]

    def is_silent(changes):
        return figures(series(listing(whole | changes))) == before

    category = whole["categories"][0]
    silent = {name for name, value in whole.items() if is_silent({name: altered(value)})}
    silent |= {
        f"categories.{name}"
        for name, value in category.items()
        if is_silent({"categories": [category | {name: altered(value)}]})
    }
    manual = (sandbox.REPOSITORY / "docs/researcher/saved-files.md").read_text()
    section = manual.split("## Manager fields that are not published")[1].split("\n## ")[0]
    first_cells = "".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE))
    assert set(re.findall(r"`([\w.]+)`", first_cells)) == silent


@pytest.mark.parametrize(
    "name",
    [
        *(f"{version}-wq-queue_status" for version in ("7.10.0", "7.16.4", "debian-9.9")),
        *(f"{version}-vine-manager_status" for version in ("7.10.0", "7.16.4")),
        *(f"7.16.4-{engine}-resources_status" for engine in ("wq", "vine")),
    ],
)
def test_a_recorded_manager_equals_its_own_stats(name):
    truth = json.loads(sample(f"{name.rpartition('-')[0]}-truth.json"))
    got = series(sample(f"{name}.json"))
    assert_equals_stats(got, truth["stats"])
    categories = got.labels("workqueue_category_tasks_waiting", "category")
    assert categories == ["exit3", "grow", "huge", "long", "ok"]
    for category in categories:
        own = truth["category_stats"][category]
        for metric in ("tasks_waiting", "tasks_running", "tasks_done_total", "tasks_failed_total"):
            expected = own[metric.removesuffix("_total")]
            assert got.value(f"workqueue_category_{metric}", category=category) == expected
    assert got.value("workqueue_category_limit_cores", category="huge") == 64
    assert got.value("workqueue_category_workers_able", category="huge") == 0
    assert got.value("workqueue_category_limit_memory_bytes", category="ok") is None
    assert got.value("workqueue_category_peak_memory_bytes", category="ok") == 8 * MIB
    assert got.value("workqueue_category_peak_memory_bytes", category="long") is None


@pytest.mark.parametrize("name", RECORDINGS)
def test_every_manager_of_every_recording_has_the_figures_of_its_record(name):
    text = sample(name)
    raw = json.loads(text[text.index("[") :].replace(":inf", ":0"))
    managers = [each for each in raw if each["type"] in ("wq_master", "vine_manager")]
    got = series(text)
    assert len(got.select("workqueue_manager_info")) == len(managers) > 0
    assert len(got.select("workqueue_factory_info")) == text.count('_factory"')
    for each in managers:
        label = f"{each.get('name', '')}:{each['port']}"
        for metric, field in {
            "tasks_waiting": "tasks_waiting",
            "tasks_done_total": "tasks_complete",
            "workers_connected": "workers",
            "workers_lost_total": "workers_lost",
            "provided_cores": "cores_total",
            "start_time_seconds": "starttime",
        }.items():
            assert got.value(f"workqueue_{metric}", manager=label) == each.get(field)
    assert parse_saved(text, 0).skipped == ("nonfinite" in name)


def test_no_name_is_taken(shared):
    taken = set((shared / "notes" / "taken-metric-names.txt").read_text().split())
    ours = {name for name, each in DECLARED.items() if each.collector in ("workqueue", "pilot")}
    assert ours
    assert all(name.startswith("workqueue_") and name not in taken for name in ours)


@pytest.mark.parametrize(
    ("name", "project"),
    [("quote", 'a "b" \\ {c},d=e'), ("newline", "two\nlines\tx"), ("utf8", "café-日本")],
)
def test_odd_project_names_stay_text(name, project):
    got = series(sample(f"7.16.4-wq-queue_status-project-{name}.json"))
    assert got.labels("workqueue_manager_info", "project") == [project]


@pytest.mark.parametrize(
    ("printed", "project"),
    [
        (r"it\'s \\\'", "it's \\'"),
        (r"caf\u00c3\u00a9", "café"),  # where char is unsigned
        (r"caf\u00e9 \u65e5", "café 日"),  # saved again by another program
        (r"bad\uffffffff", "bad\ufffd"),
        (r"\ud800", "?"),
    ],
)
def test_escapes(printed, project):
    got = series(listing(record(project="@")).replace("@", printed))
    assert got.labels("workqueue_manager_info", "project") == [project]


def test_a_lean_record_has_no_zeros_for_what_it_lacks():
    got = series(sample("7.16.4-catalog-query-odd.json"))
    for project in ("udp-lean", "vine-udp-lean"):
        assert got.value("workqueue_tasks_done_total", project=project) == 0
        for metric in ("tasks_failed_total", "workers_busy", "workers_blocked", "provided_cores"):
            assert got.value(f"workqueue_{metric}", project=project) is None
    assert len(got.select("workqueue_manager_info", project="same")) == 2


def test_figures_that_managers_get_wrong_are_absent():
    overflowed = series(sample("7.16.4-wq-queue_status-capacity-overflow.json"))
    assert overflowed.value("workqueue_estimated_capacity_disk_bytes") is None
    assert overflowed.value("workqueue_estimated_capacity_cores") > 0
    saturated = series(listing(record(capacity_disk=2**31 - 1)))
    assert saturated.value("workqueue_estimated_capacity_disk_bytes") is None
    assert "estimated_capacity" not in series(sample("7.16.4-wq-queue_status-fresh.json")).text
    old = series(sample("debian-9.9-catalog-query.json"))
    assert old.value("workqueue_demanded_gpus") is None
    assert old.total("workqueue_category_tasks_waiting") == 3
    assert not old.select("workqueue_category_retry_allocation_tasks")
    vine = series(sample("7.16.4-vine-manager_status.json"))
    assert vine.value("workqueue_workers_connecting") == 0
    assert not vine.select("workqueue_category_tasks_on_workers")


def test_factories():
    got = series(sample("7.16.4-catalog-query.json"))
    ours = {"factory": "localhost:-44991", "project": "vine-demo", "user": "root"}
    assert got.value("workqueue_factory_info", name="vine-fac", engine="taskvine", **ours) == 1
    names = ("needed", "requested", "submitted", "to_connect", "maximum")
    assert [got.value(f"workqueue_factory_workers_{n}", **ours) for n in names] == [5, 3, 0, 0, 5]


@pytest.mark.parametrize("name", sorted(path.name for path in DATA.glob("*worker_status.json")))
def test_recorded_workers(name):
    workers = parse_workers(sample(name)).value
    shown = [(each.numbers["cores_total"], each.numbers["total_tasks_running"]) for each in workers]
    assert sorted(shown) == [(2, 0), (4, 2)]
    assert {each.numbers["memory_total"] for each in workers} == {1000 * MIB}
    assert "sleep" not in repr(workers)


@pytest.mark.parametrize("kind", ["worker_status", "task_status", "wable_status", "truth"])
def test_other_replies_are_not_taken_for_a_manager(kind):
    with pytest.raises(SourceError, match="has no type"):
        parse_manager(sample(f"7.16.4-wq-{kind}.json"), 0)


def test_the_demo_shows_a_stalled_manager_both_engines_and_factories():
    got = once("--demo", "--collect=workqueue", env={"CATALOG_HOST": "127.0.0.1:9"})
    assert got.value("workqueue_tasks_waiting", project="ForceBalance") == 91
    assert set(got.labels("workqueue_manager_info", "engine")) == {"taskvine", "workqueue"}
    assert got.total("workqueue_manager_reporting") == 3
    assert got.total("workqueue_factory_reporting") == 2
