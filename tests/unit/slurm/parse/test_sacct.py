from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from exporter.slurm import accounting
from exporter.slurm.accounting import TooManyRowsError, join_resized
from exporter.slurm.parse.sacct import FORMAT, RecordParser
from tests.support.ledger import Books

RESIZED = Path(__file__).parents[3] / "data/slurm-26.05/sacct-resized.txt"
ROW = "7|7|FAILED|30001|a|n|p|q|None|1001|1001|1002|1010|00:00:08|01:00:00|1:0|c1|cpu=1|00:00:01|\n"


def parse(text, columns=FORMAT, limit=None):
    parser, data = RecordParser("|", columns, limit), text.encode()
    for start in range(0, len(data), 50):
        parser.feed(data[start : start + 50])
    return parser.finish()


def test_a_resized_job_is_joined():
    columns = "JobIDRaw,JobID,State,Submit,Eligible,Start,End,Elapsed,AllocTRES,TotalCPU,"
    records = parse(RESIZED.read_text(), columns + "TRESUsageInTot,Partition,Account").value
    (run,) = join_resized(records[::-1])
    assert (run.job.state, run.job.run_time, run.cpu_seconds) == ("completed", 51, 0.01)
    assert (run.held.cpus, run.held.billing) == (77, 77)


def test_a_name_of_several_lines_costs_no_row():
    reading = parse(ROW.replace("|a|n|", "|a|é\n8\n|") + ROW.replace("7|7|", "9|9|"))
    assert [(each.job.id, each.job.name) for each in reading.value] == [(7, "é"), (9, "n")]
    assert reading.skipped == 0


@pytest.mark.parametrize(("total", "seconds"), [("00:00:01", 1), ("00:00:00", None)])
def test_without_a_sample_only_a_cpu_time_above_zero_is_known(total, seconds):
    row = ROW.replace("00:00:01", total)
    (run,) = parse(row + row.replace("7|7|", "7.batch|7.batch|")).value
    assert (run.cpu_seconds, run.memory_peak_bytes) == (seconds, None)


@pytest.mark.parametrize(
    ("total", "sampled", "seconds"),
    [
        ("00:00:00", "15:30:00", 55800),
        ("00:00.004", "00:10:00", 600),
        ("10:00.5", "00:10:01", 600.5),
    ],
)
def test_cpu_time_that_total_cpu_lacks_comes_from_the_samples(total, sampled, seconds):
    row = ROW.replace("00:00:01", total)
    step = row.replace("7|7|", "7.batch|7.batch|").replace("|\n", f"|cpu={sampled},mem=6000\n")
    (run,) = parse(row + step).value
    assert run.cpu_seconds == pytest.approx(seconds)


@pytest.mark.parametrize(
    ("printed", "derived", "expected"),
    [
        ({"7": 9, "7.batch": 9}, 0, ["9 or 137", "9 or 137"]),
        ({"7": 0, "7.batch": 0}, 0, ["128", "128"]),
        ({"7": 11, "7.batch": 11, "7.0": 11}, 139, ["139", "139", "139"]),
        ({"7": 3, "7.batch": 3, "7.0": 1, "7.1": 3}, 3, ["3", "3", "1", "3"]),
        ({"7": 1, "7.0": 127, "7.1": 2}, 255, ["1 or 129", "255", "2 or 130"]),
        ({"7": 1, "7.0": 9, "7.1": 9}, 137, ["1 or 129", "9 or 137", "9 or 137"]),
    ],
)
def test_an_exit_code_that_sacct_cuts_is_restored_or_given_both_ways(printed, derived, expected):
    parser = RecordParser("|", FORMAT + ",DerivedExitCode", cuts_exit_codes=True)
    for name, code in printed.items():
        row = ROW.replace("7|7|", f"{name}|{name}|").replace("|1:0|", f"|{code}:0|")
        parser.feed(row.replace("\n", f"|{derived}:0\n").encode())
    (run,) = parser.finish().value
    assert [accounting.exit_code_text(each) for each in (run.job, *run.steps)] == expected


def test_limits():
    with pytest.raises(TooManyRowsError):
        parse(ROW * 9, limit=5)
    with pytest.raises(ValueError, match="cut short"):
        parse(ROW + ROW[:20])


def test_another_sites_accounting(shared):
    text = (shared / "samples/slurm-public/sacct-allocations.txt").read_text()
    columns = (
        "JobID,JobIDRaw,JobName,User,Account,QOS,Partition,State,ExitCode,DerivedExitCode,Reason,"
        "Submit,Start,End,Elapsed,Timelimit,AllocCPUS,ReqMem,ReqTRES,AllocTRES,NNodes,NodeList,Dir"
    )
    jobs = [run.job for run in parse(text, columns).value]
    assert [job.state for job in jobs] == ["cancelled", "completed", "failed", "preempted"]
    assert [job.run_time for job in jobs] == [None, 48911, 150, 64]
    assert [job.resources.gpus for job in jobs[2:]] == [(("rtx6000", 1),), (("", 1),)]


@given(st.integers(0, 19), st.text("0123456789_[]-,.:%|+\n ²"))
def test_a_damaged_row_costs_only_itself(column, text):
    cells = ROW.rstrip().replace("7", "8").split("|")
    cells[column] = text
    books = Books(accounting=True)
    books.ledger.account(parse(f"{ROW}{'|'.join(cells)}\n").value)
    assert books.listed(1020)["failed"] >= 1
