"""Job and node text that was wrapped, saved from a browser, shortened, or printed long ago."""

import html
import re
import textwrap
import time

import pytest
from msgspec.structs import replace

from exporter.core.errors import SourceError
from exporter.slurm.model import Resources
from exporter.slurm.parse import nodes, saved_jobs
from tests.lab.sandbox import REPOSITORY

DATA = REPOSITORY / "tests/data"
PAGE = (DATA / "reference/job-page.txt").read_text()
JOB = (DATA / "slurm-26.05/job-shards.txt").read_text()
NODES = (DATA / "slurm-26.05/node-shards-and-mps.txt").read_text()
DRAINED = NODES.replace(
    "AveWatts=0\n", f"AveWatts=0\n   Reason={'a bad fan, ' * 9}see the log [root@1700000000]\n"
)
LOG = (DATA / "saved/job-log-then-workdir.txt").read_text()
RECORD = LOG[: LOG.index("\n\n") + 1]
OLD_NODE = """\
NodeName=n01 Arch=x86_64 CoresPerSocket=8
   CPUAlloc=6 CPUErr=0 CPUTot=16 CPULoad=5.90 Features=(null)
   Gres=gpu:2
   NodeAddr=n01 NodeHostName=n01 Version=14.11
   OS=Linux RealMemory=64000 AllocMem=12288 Sockets=2 Boards=1
   State=MIXED+DRAIN ThreadsPerCore=1 TmpDisk=0 Weight=1
   BootTime=2015-03-01T09:00:00 SlurmdStartTime=2015-03-01T09:01:00
   CurrentWatts=0 LowestJoules=0 ConsumedJoules=0
   ExtSensorsJoules=n/s ExtSensorsWatts=0 ExtSensorsTemp=n/s
"""


def read_jobs(text):
    reading = saved_jobs.parse(text, 0)
    assert not reading.skipped
    return reading.value


def read_nodes(text):
    reading = nodes.parse_saved(text, 0)
    assert not reading.skipped
    return reading.value


def on_one_line(text):
    return re.sub(r"\n +", " ", text)


def fold(text, width):
    return re.sub(rf"(.{{{width}}})(?=.)", "\\1\n", text)


each_text = pytest.mark.parametrize(
    ("read", "text"),
    [
        (read_jobs, PAGE[: PAGE.index("Example HPC clusterJOB")]),
        (read_jobs, JOB),
        (read_nodes, DRAINED),
    ],
    ids=["page", "job", "nodes"],
)


@each_text
@pytest.mark.parametrize("shape", [str, on_one_line])
@pytest.mark.parametrize("trim", [str, lambda text: re.sub(r" +\n", "\n", text)], ids=["", "trim"])
def test_text_cut_at_a_terminals_width_reads_the_same(read, text, shape, trim):
    clean = read(text)
    for width in range(60, 133):
        assert read(trim(fold(shape(text), width))) == clean, width


@each_text
def test_text_wrapped_between_words_reads_the_same_or_says_so(read, text):
    clean = read(text)
    for width in range(50, 133, 3):
        lines = on_one_line(text).split("\n")
        wrapped = "\n".join(textwrap.fill(line, width, break_on_hyphens=False) for line in lines)
        try:
            assert read(wrapped) == clean, width
        except SourceError as error:
            assert "wrapped" in str(error)  # noqa: PT017 - either outcome is right


@each_text
@pytest.mark.parametrize(
    "save",
    [
        lambda text: "<html><body>" + text.replace("\n", "<br>\n") + "</body></html>",
        lambda text: text.replace("\n", "<BR />\n").replace("   ", "&nbsp;" * 3),
        lambda text: "<p>" + text.replace("\n", "<br>") + "</p>",
        lambda text: f"<!DOCTYPE html><script>\nJobId=1 Name=a\n</script><pre>{text}</pre>",
        lambda text: "<table>" + re.sub(r"(\S+=)(.*)\n", r"<tr><td><b>\1</b>\2</td></tr>", text),
    ],
    ids=["lines", "fragment", "one line", "pre", "table"],
)
def test_a_page_saved_as_html_reads_as_its_text(read, text, save):
    assert read(save(html.escape(text))) == read(text)


def test_a_name_that_looks_like_html_stays_as_it_is():
    text = JOB.replace("shard1", "a&amp;<br>", 1)
    assert read_jobs(text)[0].name == "a&amp;<br>"
    assert read_jobs(f"<pre>{html.escape(text)}</pre>")[0].name == "a&amp;<br>"


@pytest.fixture
def new_york(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EST5EDT,M3.2.0,M11.1.0")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.usefixtures("new_york")
def test_the_hour_that_is_repeated_when_clocks_go_back():
    page = (DATA / "saved/job-page-repeated-hour.txt").read_text()
    for text in (page, page[page.index("JobId=") :]):
        (job,) = read_jobs(text)
        assert (job.submit_time, job.start_time) == (1762063800 - 1200, 1762063800)
    assert read_jobs(page)[0].details.captured_time == 1762063800 + 600
    assert read_jobs(page.replace("EST", "EDT"))[0].details.captured_time == 1762063800 - 3000
    assert read_jobs(page.replace("EST", "-03"))[0].details.captured_time == 1762063800 - 6600
    (waiting,) = read_jobs(
        re.sub("2025-11-02T01:10:00|captured", "", page).replace("RUNNING", "PENDING")
    )
    assert waiting.submit_time is None  # nothing tells which of the two it is


@pytest.mark.parametrize("shape", [str, on_one_line])
@pytest.mark.parametrize(
    "text",
    [
        LOG,
        RECORD + "STDOUT=/scratch/out\nworkdir=/tmp\nWorkDir=/tmp\n",
        "JOBID=7001 JOBNAME=fit\n" + RECORD,
        RECORD[: RECORD.index("   StdErr=")],
        RECORD[: RECORD.index("   WorkDir=")],
        RECORD[: RECORD.index("   Command=")].rstrip(),
        RECORD[: RECORD.index("   MinCPUsNode=")],
        RECORD[: RECORD.index("   MinCPUsNode=")]
        + "...\n\nSee the manual\nwith --mem=1G State=x\n",
    ],
    ids=["log", "echo", "echo above", "no output", "no folder", "no command", "size", "prose"],
)
def test_a_record_in_a_log_or_without_its_last_lines(text, shape):
    (whole,) = read_jobs(RECORD)
    if "MinMemory" not in text:  # the lines that tell these two were left out
        whole.details = replace(whole.details, memory_option="", is_exclusive=None)
    assert read_jobs(shape(text)) == [whole]


def test_several_records_without_their_last_lines():
    short = RECORD[: RECORD.index("   Command=")] + "   ...\n"
    assert [job.id for job in read_jobs(short + short.replace("7001", "7002"))] == [7001, 7002]


def test_a_half_written_record_gives_no_wrong_number():
    (clean,) = read_jobs(RECORD)
    for end in range(RECORD.index("JobState"), RECORD.index("WorkDir")):
        try:
            (job,) = read_jobs(RECORD[:end])
        except SourceError:
            continue
        assert (job.time_limit, job.resources.cpus) == (3600, 6), end
        assert job.resources.memory_bytes in (None, clean.resources.memory_bytes), end


@pytest.mark.parametrize(
    ("old", "new", "size"),
    [
        ("", "", (6, 12 << 30, 1, 2)),
        ("JobName=", "Name=", (6, 12 << 30, 1, 2)),
        ("NumNodes=1 ", "NumNodes=3-5 ", (6, 12 << 30, 3, 6)),
        ("MinMemoryCPU=2G", "MinMemoryNode=500", (6, 500 << 20, 1, 2)),
        ("MinMemoryCPU=2G", "MinMemoryNode=0", (6, None, 1, 2)),
        ("MinCPUsNode", "Nodes=n01 CPU_IDs=0-5 Mem=100\n   MinCPUsNode", (6, 100 << 20, 1, 2)),
    ],
)
def test_a_job_from_before_tres(old, new, size):
    (job,) = read_jobs((DATA / "saved/job-before-tres.txt").read_text().replace(old, new))
    assert job.resources == Resources(*size[:3], gpus=(("", size[3]),))


def test_a_node_from_before_tres():
    (node,) = read_nodes(OLD_NODE)
    assert (node.cpus, node.allocated_cpus, node.memory_bytes) == (16, 6, 64000 << 20)
    assert (node.flags, node.gpus, node.allocated_gpus) == (("drain",), (("", 2),), None)


def test_node_records_without_their_last_lines():
    short = re.sub(r"(?s)   BootTime=.*?\n\n", "   ...\n", NODES) + "See the manual.\n"
    assert read_nodes(short) == [replace(node, boot_time=None) for node in read_nodes(NODES)]
    half_written = nodes.parse_saved(NODES[: NODES.rindex("   Partitions=")], 0)
    assert ([node.name for node in half_written.value], half_written.skipped) == (["s1"], 1)
    with pytest.raises(SourceError, match="must run from"):
        read_nodes(NODES[: NODES.index(",shared")])


def test_nodes_and_jobs_in_one_file():
    assert read_nodes(NODES + JOB) == read_nodes(NODES)
    assert read_jobs(JOB + NODES) == read_jobs(JOB)
