"""`status`, `job` and `--help`, as a person runs them."""

import json
import os
import pty
import re
import subprocess

import pytest

from tests.lab import exporter
from tests.lab.exporter import run
from tests.lab.sandbox import REPOSITORY
from tests.support.stand_in import Step

DATA = REPOSITORY / "tests/data"
JOB_PAGE = f"--slurm.jobs-file={DATA}/reference/job-page.txt"
MANAGER_RECORD = f"--workqueue.file={DATA}/reference/manager-record.txt"


def report(*arguments, **options):
    done = run(*arguments, "--json", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_the_reference_job():
    text = run("job", "133753", JOB_PAGE).stdout
    assert "killed by signal 9 (SIGKILL) after 1 h 57 min of 75 h" in text.splitlines()[1]
    assert re.search("An interactive job .* on gpu010 .* 1 ampere GPU", text)
    assert "ran out of memory" not in text
    assert not [each for each in ("/scratch", "First Last", "\x1b") if each in text]


def test_the_status_of_both_reference_documents():
    manager, job = report("status", JOB_PAGE, MANAGER_RECORD)["findings"]
    assert "91 tasks wait with no workers" in manager["title"]
    assert re.search("512 of 518 workers were lost.* 290,605 attempts", manager["evidence"])
    assert (job["cause"], job["jobs"]) == ("killed_by_signal", ["133753"])


def test_a_finished_run_of_any_age(tmp_path):
    for each in (DATA / "workflow-logs").glob("vine-broken-library.*"):
        (tmp_path / each.name).write_bytes(each.read_bytes())
        os.utime(tmp_path / each.name, (1e9, 1e9))
    found = report("status", f"--workqueue.log={tmp_path}")
    assert (found["state"], found["cause"]) == ("failed", "library_failing")
    assert found["progress"]["done"] == {"count": 0, "of": 10}


def test_an_array_groups_its_failures(slurm):
    for index, ending in enumerate(["FAILED"] * 3 + ["COMPLETED", "OUT_OF_MEMORY", "FAILED"], 1):
        task = slurm.add_job(id=100 + index, array=(100, str(index)))
        slurm.end_job(task, ending, exit_code="2:0" if ending == "FAILED" else "0:0")
    slurm.add_job("PENDING", id=100, array=(100, "7-10"), reason="JobArrayTaskLimit")
    found = report("job", "100", env=slurm.env)
    assert found["verdict"] == "5 of 10 tasks ended badly."
    assert [each["title"] for each in found["findings"]] == [
        *("4 tasks: nonzero exit", "Task 100_5: out of memory", "4 tasks: array throttle")
    ]
    assert {each["state"]: each["task_ids"] for each in found["states"]}["failed"] == "1-3,6"
    assert report("job", "100_9", env=slurm.env)["title"] == "Job 100_9"


def test_an_array_and_the_status_use_what_only_accounting_knows(slurm):
    for index in (1, 2):
        step = Step(memory=2 << 30)
        task = slurm.add_job(id=102 - index, array=(100, str(index)), steps=[step])
        slurm.end_job(task, "FAILED", exit_code="0:9")
    for command in (["job", "100"], ["status"]):
        [finding] = report(*command, env=slurm.env)["findings"]
        assert (finding["cause"], len(finding["jobs"])) == ("out_of_memory", 2)


def test_use_against_request_and_what_to_ask_for(slurm):
    job = slurm.add_job(cpus=64, time_limit=86400, steps=[Step(cpu_seconds=1800)])
    slurm.clock.advance(1800)
    slurm.end_job(job)
    found = report("job", job.id, env=slurm.env)
    assert found["next_step"].startswith("Ask for --cpus-per-task=1 next time")
    assert found["use"][1]["share"] == pytest.approx(1 / 64, rel=0.02)
    assert re.search(r"\n#SBATCH --time=1:[34]0:00\n", run("job", job.id, env=slurm.env).stdout)


def test_several_ids(slurm):
    ids = [str(slurm.add_job().id) for _ in range(40)]
    done = run("job", ",".join(ids[:-1]), "999", ids[-1], "--json", env=slurm.env)
    titles = [each.get("title") for each in json.loads(done.stdout)]
    assert titles == [*(f"Job {each}" for each in ids[:-1]), None, f"Job {ids[-1]}"]
    assert (done.returncode, done.stderr.count("Slurm has no job 999")) == (1, 1)


@pytest.mark.parametrize(("age", "is_quoted"), [(0, True), (-3600, False)])
def test_output_is_shown_as_text_and_only_if_it_is_of_this_run(slurm, tmp_path, age, is_quoted):
    (path := tmp_path / "out").write_text("OSError: \x1b]0;title [red]x\n")
    job = slurm.add_job(user=str(os.getuid()), fields={"StdOut": str(path)})
    slurm.end_job(job, "FAILED", exit_code="1:0")
    os.utime(path, (job.end - age,) * 2)
    text = run("job", job.id, env=slurm.env).stdout
    assert "| OSError: \\x1b]0;title [red]x" in text
    assert ("Its output says" in text, "from another run" in text) == (is_quoted, not is_quoted)


@pytest.mark.parametrize(
    ("text", "causes"),
    [
        ("ModuleNotFoundError: No module named 'torch'\nfinished\n", ["error_in_output"]),
        ("KeyError: 'x'\n" + "step\n" * 9, []),
        ("mean error: 0.1\n", []),
    ],
)
def test_an_error_at_the_end_of_a_completed_job_is_told(slurm, tmp_path, text, causes):
    (path := tmp_path / "out").write_text(text)
    job = slurm.add_job(user=str(os.getuid()), fields={"StdOut": str(path)})
    slurm.end_job(job)
    os.utime(path, (job.end,) * 2)
    findings = report("job", job.id, env=slurm.env)["findings"]
    assert [(each["cause"], each["severity"]) for each in findings] == [(c, "info") for c in causes]


def test_a_requeue_is_told_after_the_job_has_completed(slurm):
    job = slurm.add_job(nodes="c2")
    slurm.clock.advance(60)
    slurm.requeue_job(job, "NODE_FAIL")
    slurm.start_job(job)
    slurm.clock.advance(60)
    slurm.end_job(job, nodes="c3")
    found = report("job", job.id, env=slurm.env)
    assert "on c2, ended in the state node fail" in found["evidence"]
    assert [each["nodes"] for each in found["runs"]] == ["c2", "c3"]


@pytest.mark.parametrize(
    ("job_id", "status", "sentence"),
    [
        ("12x", 2, '"12x" is not a job id'),
        ("\x1b[2J", 2, r'"\x1b[2J" is not a job id'),
        ("77", 1, "Slurm has no job 77, in its queue or in accounting."),
    ],
)
def test_a_bad_or_unknown_id(slurm, job_id, status, sentence):
    done = run("job", job_id, env=slurm.env)
    assert (done.returncode, done.stdout) == (status, "")
    assert sentence in done.stderr


def test_a_source_that_is_down_is_not_good_news(slurm):
    slurm.fail("squeue", "Unable to contact slurm controller")
    done = run("job", "77", "--json", env=slurm.env)
    assert done.returncode == 1
    assert re.match("Job 77 could not be looked up.*Unable to", json.loads(done.stdout)["error"])
    done = run("status", "--json", env=slurm.env)
    found = json.loads(done.stdout)
    assert (done.returncode, found["findings"][0]["cause"]) == (1, "source_down")
    assert "running_jobs" not in found["totals"]
    assert found["partitions"][0]["running_jobs"] is None


def test_a_command_gets_what_its_account_may_see(slurm):
    slurm.config["PrivateData"], slurm.account = "jobs", "user1"
    own, other = slurm.add_job(name="mine"), slurm.add_job(user="user2")
    assert report("job", own.id, env=slurm.env)["job"]["name"] == "mine"
    found = report("status", env=slurm.env)
    assert [each["job_id"] for each in found["jobs"]] == [str(own.id)]
    assert found["partitions"][0]["running_jobs"] is None
    assert "only its own jobs" in found["notes"][0]
    slurm.database_config["PrivateData"] = "jobs"
    assert "that this account may see" in run("job", other.id, env=slurm.env).stderr


def test_a_job_that_only_slurmdbd_hides_is_not_said_to_be_missing(slurm):
    slurm.account, slurm.config["SLURM_VERSION"] = "user1", "24.11.5"
    slurm.database_config["PrivateData"] = "jobs"
    slurm.end_job(job := slurm.add_job(user="user2"))
    slurm.purge()
    said = run("job", job.id, env=slurm.env).stderr
    assert "that this account may see (PrivateData in slurmdbd.conf)" in said


def test_nodes_that_slurm_hides_from_the_account_are_no_fault(slurm):
    slurm.config["PrivateData"], slurm.account = "nodes", "user1"
    slurm.fail("scontrol node", "slurm_load_node error: Access/permission denied")
    found = report("status", env=slurm.env)
    assert found["verdict"] == "No problem was found in what can be shown."
    assert found["notes"] == ["Slurm shows this account no nodes (PrivateData)."]


def in_a_terminal(*arguments, env):
    ours, theirs = pty.openpty()
    variables = exporter.environment({"TERM": "xterm", "LANG": "C.UTF-8"} | env)
    with subprocess.Popen([*exporter.COMMAND, *arguments], env=variables, stdout=theirs):
        os.close(theirs)
        chunks = []
        with open(ours, "rb", 0) as screen, pytest.raises(OSError, match="Input/output"):
            chunks.extend(iter(lambda: screen.read(65536), b""))
    return b"".join(chunks).decode()


def test_colours_and_users_text_in_a_terminal(slurm):
    job = slurm.add_job(name="[blink]a\x1b]0;title\x07\x9b\u202eb")
    slurm.end_job(job, "FAILED", exit_code="1:0")
    text = in_a_terminal("job", str(job.id), env=slurm.env)
    assert "33mfailed" in text
    assert "[blink]a" in text
    assert not re.search(r"\x1b(?!\[[0-9;]*m)|[\x07\x9b\u202e]", text)
    plain = in_a_terminal("job", str(job.id), env=slurm.env | {"NO_COLOR": "1"})
    assert not re.search(r"\x1b\[(?:[0-9]+;)*3[0-9]", plain)


def test_a_narrow_terminal_breaks_no_word_of_a_table():
    text = in_a_terminal("status", "--demo", "--slurm.user=user02", env={"COLUMNS": "80"})
    lines = re.sub(r"\x1b\[[0-9;]*m", "", text).splitlines()
    assert max(map(len, lines)) <= 80
    assert any(re.search("358410 +wqWorker +pending .* JobHeldAdmin", line) for line in lines)
    assert "A wider terminal also shows: Partition, User." in text


def test_help_has_commands_first_and_real_placeholders():
    text = run("--help-all").stdout
    titles = re.findall(r"(?m)^(\w.*):$", text)
    assert titles[:3] == ["Commands", "Options", "Reading Slurm"]
    assert re.search(r"Commands:\n  status .*\n  job ", text)
    assert "VALUE" not in text
    for each in ("--slurm.rest-url URL", "--refresh.timeout DURATION", "--slurm.max-jobs N"):
        assert each in text
