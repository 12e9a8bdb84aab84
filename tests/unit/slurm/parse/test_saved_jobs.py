import json
import os
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from exporter.core.errors import SourceError
from exporter.slurm.model import ENDED_STATES
from exporter.slurm.parse import saved_jobs, values
from exporter.slurm.parse.ranges import count_indices, expand_hosts
from tests.lab import exporter, sandbox
from tests.lab.exporter import Exporter

DATA = sandbox.REPOSITORY / "tests/data"
PAGE = (DATA / "reference/job-page.txt").read_text()
FIRST_SNAPSHOT = PAGE[: PAGE.index("Example HPC clusterJOB")]
LISTING = (DATA / "slurm-26.05/scontrol-show-job.txt").read_text(errors="replace")
RECORD = LISTING[LISTING.index("JobId=3 ") : LISTING.index("JobId=4 ")]


def read(tmp_path, text, zone="SAST-2"):
    (tmp_path / "jobs.txt").write_bytes(text.encode())
    return exporter.once(f"--slurm.jobs-file={tmp_path / 'jobs.txt'}", env={"TZ": zone})


def test_the_reference_page(tmp_path):
    got = read(tmp_path, PAGE)
    assert got.labels("slurm_job_state", "state", job_id=133753) == ["failed"]
    assert got.labels("slurm_job_reason_info", "reason") == ["RaisedSignal"]
    assert got.value("slurm_job_exit_signal") == 9
    assert got.value("slurm_job_runtime_seconds") == 7038
    assert got.value("slurm_job_time_limit_seconds") == 270000
    assert got.value("slurm_job_memory_bytes") == 9586081792
    assert got.value("slurm_job_gpus", gpu_type="ampere") == 1
    assert got.value("slurm_job_end_time_seconds") == 1746731834
    assert not [name for name in got.series if name.startswith("slurm_queue_")]
    assert not re.search("First|Last\\)|scratch|login001", got.text)


def test_an_ended_job_keeps_its_last_known_gpu_and_usage(tmp_path):
    got = read(tmp_path, PAGE)
    assert got.value("slurm_job_last_run_gpu_info", node="gpu010", gpu_index=3) == 1
    assert not got.select("slurm_job_gpu_info")
    assert not got.select("slurm_job_node_info")
    assert got.value("slurm_job_usage_time_seconds") == 1746731821
    assert got.value("slurm_job_disk_read_bytes_total") == 3936403
    assert got.value("slurm_job_disk_written_bytes_total") == 29091
    assert got.value("slurm_job_cpu_frequency_hertz") == 800e6
    assert not got.select("hpc_exporter_usage_coverage_ratio")
    another_run = FIRST_SNAPSHOT + PAGE[len(FIRST_SNAPSHOT) :].replace("Restarts=0", "Restarts=1")
    got = read(tmp_path, another_run)
    assert not got.select("slurm_job_last_run_gpu_info")
    assert not got.select("slurm_job_disk_read_bytes_total")


def test_its_first_snapshot(tmp_path):
    got = read(tmp_path, FIRST_SNAPSHOT)
    assert got.labels("slurm_job_state", "state") == ["running"]
    assert got.value("slurm_job_gpu_info", node="gpu010", gpu_index=3, gpu_type="ampere") == 1
    assert got.value("slurm_queue_gpus") == 1
    assert got.value("slurm_job_end_time_seconds") is None
    assert got.value("slurm_job_usage_time_seconds") == 1746731821
    assert got.value("slurm_job_disk_read_bytes_total") == 3936403
    assert got.value("slurm_job_disk_written_bytes_total") == 29091
    assert got.value("slurm_job_cpu_frequency_hertz") == 800e6
    assert got.value("slurm_job_task_memory_peak_bytes") is None  # 0G is rounded


def test_a_mean_over_several_tasks_is_not_the_jobs_total(tmp_path):
    got = read(tmp_path, FIRST_SNAPSHOT.replace("NumTasks=1", "NumTasks=4"))
    assert got.value("slurm_job_task_mean_disk_read_bytes") == 3936403
    assert got.value("slurm_job_task_mean_disk_written_bytes") == 29091
    assert not got.select("slurm_job_disk_read_bytes_total")
    assert not got.select("slurm_job_disk_written_bytes_total")


@pytest.mark.parametrize("space", ["\u00a0", "\u202f"])
def test_a_page_pasted_with_no_break_spaces(tmp_path, space):
    got = read(tmp_path, FIRST_SNAPSHOT.replace(" ", space))
    assert got.value("slurm_job_captured_time_seconds") == 1746731821
    assert got.value("slurm_job_disk_read_bytes_total") == 3936403


def test_each_field_of_the_page_is_published_or_listed(tmp_path):
    """A field is published if the help of a metric that the page yields names it."""
    sized = FIRST_SNAPSHOT.replace("=0G", "=2G").replace("Unknown", "2025-05-08T19:19:56")
    sized = re.sub("(Deadline|SuspendTime)=\\S+", "\\1=2025-05-08T20:00:00", sized)
    text = read(tmp_path, sized).text + read(tmp_path, PAGE).text
    sources = " ".join(re.findall(r"\((.*?)\)", "\n".join(re.findall("# HELP slurm_.*", text))))
    published = set(re.findall(r"[\w:/]+", sources))
    manual = (sandbox.REPOSITORY / "docs/researcher/saved-files.md").read_text()
    section = manual.partition("## Job fields that are not published")[2].partition("\n#")[0]
    listed = set(re.findall(r"^\| (.*?) \|", section, re.MULTILINE))
    listed = set(re.findall("`(.*?)`", " ".join(listed)))
    fields = set(re.findall(r"(?<!\S)([A-Z][\w:/]*)=", PAGE))
    assert fields - published == listed


def test_the_listing_with_false_records(tmp_path):
    got = read(tmp_path, LISTING)
    assert got.total("slurm_queue_jobs", state="pending") == 105
    assert got.total("slurm_queue_jobs", state="running") == 9
    assert got.total("slurm_queue_gpus", state="running") == 7
    assert len(got.select("slurm_job_gpu_info")) == 7
    assert got.labels("slurm_job_info", "user", job_id=4) == ["user4"]
    assert got.total("hpc_exporter_records_skipped_total") == 4
    assert "999999" not in "".join(got.labels("slurm_job_info", "job_id"))


@pytest.mark.parametrize("field", ["JobName=by-gpus", "SubmitLine=sbatch", "WorkDir=/tmp"])
@pytest.mark.parametrize("copies", [1, 2])
@pytest.mark.parametrize("part", ["JobState", "MinCPUsNode", "StdErr", "TresPerJob"])
def test_a_copy_of_a_real_record_in_free_text_invents_no_job(field, copies, part):
    forged = "\n\n" + RECORD[: RECORD.index(part)].replace("JobId=3", "JobId=999999")
    neighbours = [RECORD.replace("JobId=3", f"JobId={n}") for n in (1, 2)]
    text = neighbours[0] + RECORD.replace(field, field + forged * copies) + neighbours[1]
    reading = saved_jobs.parse(text, 0)
    assert {1, 2} <= {job.id for job in reading.value} <= {1, 2, 3}
    assert reading.skipped >= copies


def public_samples(shared):
    for path in sorted((shared / "samples/slurm-public").glob("*.expect.json")):
        expected = json.loads(path.read_text())
        if expected["kind"] in ("job", "job_page"):
            text = path.with_name(path.name.replace(".expect.json", ".txt")).read_text()
            yield path.name, saved_jobs.parse(text, 0), expected["records"]


def test_other_sites_samples(shared):
    samples = list(public_samples(shared))
    assert len(samples) >= 20
    for name, reading, records in samples:
        assert reading.skipped == 0, name
        for job, record in zip(reading.value, records, strict=True):
            ours, theirs = as_labelled(job), comparable(record, job)
            assert {key: ours[key] for key in theirs} == theirs, name


def as_labelled(job):
    size, usage = job.resources, job.usage
    return {
        **{key: getattr(job, key) or None for key in ("name", "user", "account", "reason")},
        **{key: getattr(job, key) for key in ("restarts", "array_job_id", "het_job_id")},
        **{key: getattr(job, key) for key in ("exit_code", "exit_signal")},
        **{key: getattr(size, key) for key in ("cpus", "memory_bytes", "nodes")},
        "job_id": job.id,
        "state": job.state.upper(),
        "group": job.details.group,
        "partitions": job.partition.split(","),
        "gpus": size.gpu_count,
        "gpus_by_type": dict(size.gpus),
        "node_names": expand_hosts(job.node_list),
        "time_limit_seconds": job.time_limit,
        "run_seconds": job.run_time or 0,
        "stands_for": job.tasks,
        "array_task_id": job.array_task_id.partition("%")[0],
        "captured": job.details.captured_time,
        "disk_read_ave_bytes": usage and usage.task_mean_disk_read_bytes,
        "disk_write_ave_bytes": usage and usage.task_mean_disk_written_bytes,
        "per_node": {
            node: (each.cpus, each.memory_bytes, [index for _, index in each.gpus])
            for each in job.allocations
            for node in expand_hosts(each.node_list)
        },
    }


def comparable(record, job):
    unused = {"uid", "resources", "sluid", "work_dir", "licenses", "array_throttle"}
    unused |= {"het_job_offset"} if job.state in ENDED_STATES else {"exit_code", "exit_signal"}
    record = {key: value for key, value in record.items() if key not in unused}
    if record.get("reason"):
        record["reason"] = values.reason(record["reason"])
    if "captured" in record:
        record["captured"] = values.instant(record["captured"])
    if "per_node" in record:
        record["per_node"] = {
            node: (
                n["cpu_ids"] and count_indices(n["cpu_ids"]),
                n["memory_bytes"],
                n["gpu_indices"],
            )
            for node, n in record["per_node"].items()
        }
    return record


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\n\n"),
        lambda text: "My jobs, 8 May\n\n" + text,
        lambda text: re.sub(r"(?m)^ +", "", text),
        lambda text: re.sub(r"(?m)^ +", "\t", text),
        lambda text: re.sub(r"(?m)^ +", "\u00a0" * 3, text),
        lambda text: re.sub(r"\w+(?==)", lambda key: key[0].lower(), text),
        lambda text: re.sub(r"(\d)T(\d)", r"\1 \2", text),
        lambda text: text.replace("Thu May 8", "Thu 08 May"),
    ],
    ids=[
        "crlf",
        "bom",
        "blank",
        "title",
        "flush",
        "tabs",
        "nbsp",
        "case",
        "space-in-date",
        "day-first",
    ],
)
def test_as_people_save_it(tmp_path, save):
    def job_series(text):
        return {k: v for k, v in read(tmp_path, text).series.items() if k.startswith("slurm_")}

    assert job_series(save(FIRST_SNAPSHOT)) == job_series(FIRST_SNAPSHOT)


def test_an_empty_queue_is_not_an_error_but_other_text_is(tmp_path):
    assert read(tmp_path, "No jobs in the system\n").value("hpc_exporter_source_up") == 1
    for text in ("", "JOBID PARTITION\n1 cpu\n", RECORD[: RECORD.index("NumNodes")]):
        (tmp_path / "other.txt").write_text(text)
        done = exporter.run("once", f"--slurm.jobs-file={tmp_path / 'other.txt'}")
        assert done.returncode == 1
        assert "other.txt" in done.stderr


def test_a_folder_is_read_again_when_it_changes(tmp_path):
    (tmp_path / "a.txt").write_text(FIRST_SNAPSHOT)
    with Exporter(f"--slurm.jobs-file={tmp_path}", "--refresh.min-interval=0s") as serving:
        assert serving.scrape().labels("slurm_job_state", "state") == ["running"]
        (tmp_path / "b.txt").write_text(PAGE)
        os.utime(tmp_path / "b.txt", (1, 1))  # when a page was captured counts, not saved
        (tmp_path / "notes.txt").write_text("not a job")
        got = serving.scrape()
        assert got.labels("slurm_job_state", "state") == ["failed"]
        assert got.total("hpc_exporter_records_skipped_total") == 1
        assert serving.scrape("/probe?job=133753").value("slurm_job_exit_signal") == 9


@given(st.data())
def test_damaged_text_gives_jobs_of_the_text_or_a_message(data):
    text = data.draw(st.sampled_from([FIRST_SNAPSHOT, RECORD * 2]))
    start = data.draw(st.integers(0, len(text)))
    end = data.draw(st.integers(start, min(start + 60, len(text))))
    text = text[:start] + data.draw(st.text("0123456789[]-:=,()\n %.²")) + text[end:]
    try:
        jobs = saved_jobs.parse(text, 0).value
    except SourceError as error:
        assert "record" in str(error)  # noqa: PT017 - either outcome is right
    else:
        assert all(re.search(rf"JobId=0*{job.id}\s", text) for job in jobs)
