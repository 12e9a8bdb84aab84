"""An ending is checked against its figures, and advice fits what the job asked for."""

import asyncio
import json
import random

import pytest
from msgspec.structs import replace

from exporter.core.source import Reading
from exporter.reports import as_json, job_cells
from exporter.reports import job as job_report
from exporter.slurm import arrays, job_texts, request
from exporter.slurm.accounting import Accounted, AccountedStep, Amounts, Archive, RunPart, RunQuery
from exporter.slurm.causes import endings
from exporter.slurm.cluster import Limit, Limits, Node, Partition
from exporter.slurm.model import Details, Job, JobId, Resources, Usage
from exporter.slurm.parse.ranges import index_ranges
from exporter.slurm.parse.sstat import StepUsage as Sampled
from exporter.slurm.story import JobStory, Surroundings
from exporter.slurm.usage import UsageHistory

NOW, HOUR, GIB = 1_000_000, 3600, 1 << 30
SIZE = Resources(cpus=16, memory_bytes=64 * GIB, nodes=1)
CLUSTER = Surroundings(
    NOW,
    nodes=[Node("c1", "idle", partitions=("cpu",), cpus=128, memory_bytes=100 * GIB)],
    partitions=[Partition("cpu", "up", 36 * HOUR)],
)
SCRIPT = AccountedStep("batch", "cancelled", 0, 15)


def job(state, seconds=360, **fields):
    usual = {"user": "ann", "account": "lab", "partition": "cpu", "qos": "normal"}
    usual |= {"resources": SIZE, "time_limit": 24 * HOUR, "node_list": "c1", "submit_time": 1}
    return Job(7, state, **usual | {"run_time": seconds, "start_time": NOW - seconds} | fields)


def told(ended, around=CLUSTER, **figures):
    parts = (RunPart(0, 1, ended.run_time, Amounts(ended.resources.cpus)),)
    story = JobStory(ended, around, runs=(Accounted(ended, parts, **figures),))
    return json.loads(as_json.render(job_report.report(JobId(7), story)))


@pytest.mark.parametrize(
    ("ended", "figures", "cause", "words"),
    [
        (job("timeout"), {}, "stopped_early", "did not reach its time limit"),
        (job("timeout", time_limit=None), {}, "stopped_early", "had no time limit"),
        (job("timeout", reason="InactiveLimit"), {}, "inactive", "no longer answered"),
        (job("timeout"), {"request": Details(), "steps": (SCRIPT,)}, "budget_spent", "GrpWall"),
        (
            job("timeout"),
            {"request": Details(used_reservation="r")},
            "reservation_ended",
            "r ended",
        ),
        (job("timeout", 24 * HOUR + 20), {}, "time_limit", "at its time limit of 24 h"),
        (job("failed", 24 * HOUR - 300, exit_code=138), {}, "time_limit", "5 min before"),
        (job("failed", 24 * HOUR - 300, exit_code=139), {}, "killed_by_signal", "not its own"),
        (job("failed", exit_code=138), {}, "killed_by_signal", "SIGUSR1"),
        (
            job("failed", exit_code=143),
            {"steps": (AccountedStep("0", "timeout"),)},
            "step_time_limit",
            "srun",
        ),
        (job("failed", exit_code=126), {}, "nonzero_exit", "permission to execute"),
        (job("failed", exit_code=127), {}, "nonzero_exit", "was not found"),
        (job("failed", 0, exit_signal=1, node_list=""), {}, "rejected", "never ran"),
        (job("failed", 0, exit_code=1), {}, "nonzero_exit", "code 1"),
    ],
)
def test_the_state_is_checked_against_the_figures(ended, figures, cause, words):
    report = told(ended, **figures)
    assert report["cause"] == cause
    assert words in f"{report['verdict']} {report['evidence']}"
    assert ("--time=" in report["next_step"]) == (cause == "time_limit")


@pytest.mark.parametrize(
    ("hours", "most_by_qos", "lines"),
    [(10, 99, ["20:00:00"]), (24, 99, ["36:00:00"]), (10, 12, ["12:00:00"]), (36, 99, [])],
)
def test_more_time_stays_within_the_limits(hours, most_by_qos, lines):
    limit = Limit("normal", "", "", "", "MaxWall", "time", most_by_qos * HOUR, 0)
    around = replace(CLUSTER, limits=Limits(of_one_job=[limit]))
    report = told(job("timeout", hours * HOUR, time_limit=hours * HOUR), around)
    assert report["next_request"]["lines"] == [f"#SBATCH --time={each}" for each in lines]
    assert ("cannot ask for more time" in report["next_step"]) == (not lines)


def test_more_memory_stays_within_the_largest_node():
    report = told(job("out_of_memory"), request=Details(memory_option="mem-per-cpu"))
    assert report["next_request"]["lines"] == ["#SBATCH --mem-per-cpu=6400M"]


def test_steps_that_ran_side_by_side_need_their_memory_together():
    def step(name, end):
        return AccountedStep(
            name, "completed", run_time=100, end_time=end, memory_peak_bytes=4 * GIB
        )

    steps = (step("0", 100), step("1", 150), step("2", 250))
    report = told(job("completed", 20 * HOUR), steps=steps, memory_peak_bytes=4 * GIB)
    lines = ["#SBATCH --mem=10G", "# Remove any --mem-per-cpu or --mem-per-gpu."]
    assert report["next_request"]["lines"] == lines


def test_use_beyond_its_cpus_gets_a_remark_and_no_share():
    ended = job("completed", resources=replace(SIZE, cpus=2))
    run = Accounted(ended, (RunPart(0, 360, 360, Amounts(2)),), cpu_seconds=92 * 360)
    use = job_report.use_section(JobStory(ended, CLUSTER, runs=(run,)))
    assert "It used 92.0 CPUs and holds only 2" in use.note
    assert [cell.text for cell in use.rows[1].values()] == ["CPUs", "2", "92.0 on average", ""]


def test_a_job_without_a_sample_is_not_called_good():
    report = job_report.report(JobId(7), JobStory(job("running"), CLUSTER))
    assert (report.tone, "not measured yet" in report.evidence) == ("info", True)


@pytest.mark.parametrize(("idle_minutes", "cause"), [(50, ""), (61, "idle_cpus")])
def test_a_busy_job_is_idle_once_the_alert_would_say_so(idle_minutes, cause):
    history, cpu_seconds, minutes = UsageHistory(), 0, 600 + idle_minutes
    for minute in range(minutes + 1):
        cpu_seconds += 60 * (16 - minute / 100) * (minute <= 600)
        usage = Usage(cpu_seconds=cpu_seconds, memory_bytes=40 * GIB)
        history.add([Sampled(7, "batch", 1, usage)], NOW - 60 * (minutes - minute), 0)
    running = job("running", 60 * minutes, usage=history.usage)
    report = job_report.report(JobId(7), JobStory(running, CLUSTER))
    assert (report.cause, report.tone) == (cause, "info" if cause else "good")
    assert "--cpus-per-task" not in as_json.render(report)


def test_options_after_the_script_are_not_those_of_sbatch():
    line = "sbatch --exclusive -c4 -o a-%j --mem-per-cpu 1G -H run.sh --mem=9G -n 3"
    assert request.options(line) == {
        "exclusive": "",
        "cpus-per-task": "4",
        "output": "a-%j",
        "mem-per-cpu": "1G",
        "H": "",
    }


def task(index, state="failed", **fields):
    return replace(job(state, array_job_id=5, array_task_id=str(index), **fields), id=10 + index)


@pytest.mark.parametrize(
    ("pattern", "path"),
    [
        ("", "/w/slurm-5_23.out"),
        ("/w/slurm-33.out", "/w/slurm-5_23.out"),
        ("log/%u-%A-%4a-%b-%N-100%%", "/w/log/ann-5-0023-3-c1-100%"),
        ("/o/\\%j", "/o/%j"),
    ],
)
def test_the_name_of_an_output_file(pattern, path):
    assert job_texts.of_controller("/w", pattern, pattern, "").paths(task(23)) == {"stdout": path}


def test_task_ids_are_whole_and_name_exactly_their_tasks():
    chance = random.Random(1)
    for _ in range(200):
        ids = {*chance.sample(range(60), chance.randrange(1, 30)), *range(100, 130, 7)}
        listed = ",".join(arrays.indices([task(each) for each in ids]))
        assert [n for each in index_ranges(listed) for n in each] == sorted(ids)
    waiting = replace(task(1, "pending"), array_task_id="1001,1003,1005,1007,1009")
    (row,) = job_cells.table("", "", [waiting]).rows
    assert next(iter(row.values())).text == "5_[1001,1003,1005,...]"


def test_a_sample_has_every_way_of_ending():
    tasks = [task(n, exit_code=2 if n == 7777 else 1) for n in range(10_000)]
    chosen = arrays.sample(tasks)
    assert len(chosen) == arrays.SAMPLE
    assert tasks[7777] in chosen
    assert chosen == arrays.sample(reversed(tasks))


def test_an_arrays_time_to_finish():
    tasks = [task(n, "completed", seconds=600) for n in range(3)]
    tasks += [task(3, "running", seconds=100), task(4, "running", seconds=400)]
    assert arrays.seconds_to_finish(tasks) == 500
    assert arrays.seconds_to_finish([*tasks, replace(task(5, "pending"), tasks=3)]) == 200 + 1200
    assert arrays.seconds_to_finish(tasks[1:]) is None


def test_a_step_that_was_killed_above_the_memory_ran_out_although_the_script_went_on():
    steps = (AccountedStep("batch", "completed", 0), AccountedStep("0", "cancelled", 0, 9))
    around = replace(CLUSTER, peak_shows_need=True)
    causes = [
        told(job("completed"), around, steps=steps, memory_peak_bytes=peak * GIB)["cause"]
        for peak in (65, 60)
    ]
    assert causes == ["out_of_memory", None]


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 5400), ("1:30", 90), ("1:30:00", 5400), ("1-2", 26 * HOUR), ("UNLIMITED", None)],
)
def test_the_time_on_the_command_line_is_read_as_sbatch_reads_it(text, seconds):
    assert request.of_accounting(f"sbatch -t {text} a.sh", SIZE, None).time_limit == seconds


def test_a_job_whose_limit_was_lowered_is_not_told_to_ask_for_less_than_it_did():
    asked = request.of_accounting("sbatch -t 30:00:00 --time-min=60 a.sh", SIZE, None)
    report = told(job("timeout", HOUR, time_limit=HOUR), request=asked)
    assert report["next_request"]["lines"] == [
        "#SBATCH --time=30:00:00",
        "# Remove --time-min, with which Slurm may give less time.",
    ]
    assert "lowered it from 30 h" in report["next_step"]


@pytest.mark.parametrize(("state", "memory"), [("completed", "10G"), ("timeout", "16G")])
def test_work_that_did_not_come_to_its_end_keeps_more_memory(state, memory):
    asked = Details(memory_option="mem")
    report = told(job(state, 24 * HOUR), memory_peak_bytes=8 * GIB, request=asked)
    assert report["next_request"]["lines"][0] == f"#SBATCH --mem={memory}"


def test_memory_does_not_depend_on_a_number_of_cpus_that_the_owner_must_choose():
    ended = job("completed", 20 * HOUR, resources=replace(SIZE, nodes=2))
    asked = Details(tasks=16, cpus_per_task=1, memory_option="mem-per-cpu")
    report = told(ended, cpu_seconds=1, memory_peak_bytes=4 * GIB, request=asked)
    assert report["next_step"].startswith("Ask for fewer CPUs")
    assert report["next_request"]["lines"][0] == "#SBATCH --mem=5G"


def test_a_job_without_a_file_is_told_where_its_output_went():
    interactive = request.of_accounting("/usr/bin/salloc -n1 ./a", SIZE, None)
    assert "terminal" in told(job("failed", exit_code=1), request=interactive)["next_step"]
    component = job("failed", exit_code=1, het_job_id=6)
    assert "output of job 6+0" in told(component)["next_step"]
    assert job_texts.JobTexts("/work", "out-%j", "", "").paths(component) == {}


def test_a_cut_exit_code_that_may_be_a_crash_says_so():
    assert "139 would mean signal 11" in told(job("failed", cut_exit_code=11))["evidence"]
    assert told(job("failed", cut_exit_code=1))["evidence"] is None


def test_every_reader_of_accounting_gets_the_request_of_a_run_that_was_stopped_early():
    early, whole = job("timeout"), replace(job("timeout", 24 * HOUR), id=8)
    queries = []

    async def ask(query):
        queries.append(query.jobs)
        asked = Details(used_reservation="course") if query.with_request else None
        jobs = [each for each in (early, whole) if str(each.id) in (query.jobs or ("7", "8"))]
        return Reading([Accounted(each, request=asked) for each in jobs])

    runs = asyncio.run(Archive(ask, None).records(RunQuery(0, NOW))).value
    causes = [endings.cause(run.job, run, Surroundings(NOW)).code for run in runs]
    assert (causes, queries) == (["reservation_ended", "time_limit"], [(), ("7",)])


@pytest.mark.parametrize(
    ("printed", "named"), [("12_[3-9%2]", "12"), ("12.0", "12"), ("12_3.batch", "12_3")]
)
def test_an_id_can_be_pasted_from_squeue_and_sacct(printed, named):
    assert str(JobId.parse(printed)) == named
