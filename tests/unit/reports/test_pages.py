"""The pages, over HTTP."""

import html
import re
from urllib.parse import quote

import pytest

from tests.lab.exporter import Exporter
from tests.support import deploy
from tests.support.stand_in.calls import Reply


def text_of(serving, path, status=200):
    code, _, body = serving.get(path)
    assert code == status, body
    page = re.sub(r"(?s)<style>.*</style>", "", body.decode())
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


@pytest.fixture(scope="module")
def demo():
    with Exporter("--demo") as serving:
        yield serving


def test_the_address_in_the_first_line_shows_both_reference_incidents(demo):
    assert f"serves http://{demo.address}/ " in demo.log.splitlines()[0]
    text = text_of(demo, "/")
    for fact in ("91 tasks wait with no workers", "512 of 518 workers", "290,605 attempts"):
        assert fact in text
        assert fact in text_of(demo, "/manager/gpu-9-9.example.org%3A55125")
    assert "signal 9 (SIGKILL) after 1 h 57 min of 75 h" in text
    assert re.search("An interactive job of user01 that ran on gpu010 [^:]* 1 ampere GPU", text)


def test_every_link_is_relative_and_leads_to_a_page(demo):
    _, headers, body = demo.get("/")
    links = set(re.findall(r'href="([^"#]*)', html.unescape(body.decode())))
    assert {"./job/133753", "./metrics"} <= links
    assert {each: demo.get(each.removeprefix("."))[0] for each in links} == dict.fromkeys(
        links, 200
    )
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    assert 'action="../../find"' in demo.get("/job/1/2")[2].decode()


def led_to(serving, typed):
    connection = deploy.connect(serving.port)
    answer = deploy.ask(connection, f"/find?name={quote(typed)}")
    connection.close()
    return answer.headers.get("Location")


@pytest.mark.parametrize(
    ("typed", "location"),
    {
        " 20 ": "job/20",
        "20.batch": "job/20",
        "20.0": "job/20",
        "20;north": "job/20",
        "9_[1-99:2]": "job/9",
        "9_[1-99:2,101%4": "job/9",
        "9_3.extern": "job/9_3",
        "12+1": "job/12%2B1",
        "12+1.0": "job/12%2B1",
        "Submitted batch job 5": "job/5",
        "salloc: Granted job allocation 7": "job/7",
        "JobId=15 JobName=x": "job/15",
        "Slurm Job_id=15 Name=x Failed, Run time 00:00:01": "job/15",
        "User3@example.org": "jobs?user=user3",
        "Idle": "?list=idle",
        "slurm-9_3.out": "job/9_3",
        "15  cpu  wrap  user10  R  0:05  1 c3": "job/15",
        "USER3": "jobs?user=user3",
        "user=user3": "jobs?user=user3",
        "Account1": "jobs?account=account1",
        "GPU": "jobs?partition=gpu",
        "C6": "node/c6",
        "c6.example.org": "node/c6",
        "c[1-3],g1": "nodes?name=c%5B1-3%5D,g1",
        "c1 c2": "nodes?name=c1,c2",
        "WQ-demo": "manager/login1.example.org:9123",
        "slurmnodedown": "runbook#slurmnodedown",
    }.items(),
)
def test_the_box_takes_what_a_person_would_type(demo, typed, location):
    assert led_to(demo, typed) == f"./{location}"


def test_the_box_keeps_its_text_and_offers_a_choice(demo):
    assert led_to(demo, "//x\r\ny") is None
    status, _, page = demo.get("/find?name=%22%3Cnobody")
    assert (status, b'value="&#34;&lt;nobody"' in page) == (404, True)
    assert re.search("Choose one .* 15 Job 16 Job", text_of(demo, "/find?name=15,16"))
    choice = text_of(demo, "/find?name=forcebalance")
    assert re.search("ForceBalance Run of user02: stalled.* Jobs of this name", choice)
    assert re.search("vine-demo Run .* wq-demo Run", text_of(demo, "/find?name=-DEMO"))


def test_the_box_does_not_tell_whether_a_private_name_exists(slurm):
    slurm.config["PrivateData"] = "jobs,nodes"
    slurm.add_job(user="user71", name="hidden2", account="hidden3")
    slurm.add_node("hidden4")
    with Exporter(env=slurm.env) as serving:
        texts = {
            re.sub(f"{name}|Made [^.]*", "", text_of(serving, f"/find?name={name}", 404))
            for name in ("user71", "user72", "hidden", "hidden2", "hidden3", "hidden4")
        }
        assert "run hpc-exporter job 8" in text_of(serving, "/job/8", 403)
    assert len(texts) == 1


def test_a_page_that_refreshes_has_nothing_to_type_into(demo):
    for path in ("/", "/manager/wq-demo"):
        _, headers, page = demo.get(path)
        assert (headers["Refresh"], b"<input" in page) == ("60", False)
        _, headers, page = demo.get(f"{path}?refresh=off")
        assert (headers.get("Refresh"), b"<input" in page) == (None, True)
    for path in ("/", "/job/133753", "/runbook", "/nowhere"):
        assert re.search(rb"Made \d{4}-\d\d-\d\d \d\d:\d\d", demo.get(path)[2])


def test_a_wrong_address_leads_home(demo):
    assert b'<a href="../">Go to the status' in demo.get("/job/")[2]
    assert "no page at this address" in text_of(demo, "/a/b/c", 404)
    assert "At a glance" in text_of(demo, "/status")


def test_more_leads_to_exactly_those(slurm):
    down = [f"d{n}" for n in range(600)]
    for name in down:
        slurm.add_node(name, State="DOWN", Reason="no power")
    for n in range(22):
        slurm.add_job(user=f"user{n}")

    def follow(page, words):
        [address] = set(re.findall(f'href="\\.([^"]*)">{words}<', page.split('id="nodes"')[-1]))
        return serving.get(html.unescape(address))[2].decode()

    def named(page, pattern):
        return re.findall(f'">({pattern})</a>', page.split('id="nodes"')[-1])

    with Exporter(env=slurm.env) as serving:
        status = serving.get("/")[2].decode()
        nodes, users = follow(status, "592 more"), follow(status, "12 more")
        last = follow(nodes, "92 more")
    assert [name for page in (status, nodes, last) for name in named(page, r"d\d+")] == down
    assert sorted(named(status + users, r"user\d+")) == sorted(f"user{n}" for n in range(22))


def test_what_is_not_there_gets_a_sentence(demo):
    assert "The saved files have no job 99" in text_of(demo, "/job/99", 404)
    assert '"<i>" is not a job id' in text_of(demo, "/job/%3Ci%3E", 400)
    assert 'No run is named "x"' in text_of(demo, "/manager/x", 404)
    assert "Job 133753" in text_of(demo, "/job/133753?cluster=any-label")


def test_users_text_stays_text(slurm):
    job = slurm.add_job(name='"><script>x</script>\u202e', comment="secret")
    slurm.add_node("c1", State="IDLE+DRAIN", Reason="<img src=x>")
    with Exporter("--slurm.publish-private", env=slurm.env) as serving:
        pages = [serving.get(path)[2].decode() for path in ("/", f"/job/{job.id}")]
    assert "&lt;img src=x&gt;" in pages[0]
    for page in pages:
        assert "&#34;&gt;&lt;script&gt;" in page
        assert not re.search("<script|<img|\u202e|secret", page)


@pytest.mark.parametrize(
    ("word", "hidden", "shown"),
    [
        ("jobs", ("user7", "secretjob"), "secretreason"),
        ("nodes", ("secretreason",), "secretjob"),
        ("partitions", ("secretreason", "Partitions"), "secretjob"),
    ],
)
def test_private_data(slurm, word, hidden, shown):
    slurm.config["PrivateData"] = word
    job = slurm.add_job(user="user7", name="secretjob")
    slurm.add_node("c2", State="IDLE+DRAIN", Reason="secretreason")
    with Exporter(env=slurm.env) as serving:
        text = text_of(serving, "/") + text_of(
            serving, f"/job/{job.id}", 403 if word == "jobs" else 200
        )
    assert not [each for each in hidden if each in text]
    assert shown in text
    assert f"because PrivateData has {word}" in text
    assert "Running jobs 1" in text


def test_a_controller_that_is_down_is_not_called_private(slurm):
    for program in ("squeue", "scontrol"):
        slurm.fail(program, "Unable to contact slurm controller")
    with Exporter(env=slurm.env) as serving:
        assert "Unable to contact slurm controller" in text_of(serving, "/job/1", 503)
        assert "Slurm gives no answer" in text_of(serving, "/")


def test_reloading_asks_slurm_nothing_more(slurm):
    job = slurm.add_job()
    with Exporter("--refresh.min-interval=10m", env=slurm.env) as serving:
        assert not slurm.calls()
        for _ in range(3):
            text_of(serving, "/")
            text_of(serving, f"/job/{job.id}")
    for pattern in ("squeue", "scontrol node", "scontrol job"):
        assert len(slurm.calls(pattern)) == 1


def test_a_click_each_second_is_not_refused(slurm):
    slurm.config["AccountingStorageType"] = "accounting_storage/slurmdbd"
    with Exporter("--slurm.publish-private", env=slurm.env) as serving:
        assert {serving.get(f"/job/{n}")[0] for n in range(900, 960)} == {404}
    assert len(slurm.calls("sacct")) >= 60


def test_pages_share_the_budget_of_probes(slurm):
    first, second = slurm.add_job(), slurm.add_job()
    with Exporter("--slurm.probes-per-minute=1", env=slurm.env) as serving:
        serving.scrape(f"/probe?job={first.id}")
        assert "--slurm.probes-per-minute" in text_of(serving, f"/job/{second.id}", 429)


def test_a_named_cluster_keeps_its_name_in_links(slurm, tmp_path):
    job = slurm.add_job()
    config = tmp_path / "config.yml"
    config.write_text(f"clusters:\n  north:\n    command-folder: {slurm.folder}\n")
    with Exporter(f"--config.file={config}", env=slurm.env) as serving:
        assert 'href="./?cluster=north"' in serving.get("/")[2].decode()
        assert "No problem" not in text_of(serving, "/")
        assert f'"./job/{job.id}?cluster=north"' in serving.get("/?cluster=north")[2].decode()
        assert "Choose a cluster: north" in text_of(serving, f"/job/{job.id}", 404)
        assert "It has run for" in text_of(serving, f"/job/{job.id}?cluster=north")


def test_the_first_line_names_the_cluster_the_account_and_the_sources(slurm, tmp_path):
    (tmp_path / "slurm.conf").write_text("#ClusterName=old\nclustername=Tundra # ours\n")
    with Exporter(f"--slurm.conf={tmp_path}/slurm.conf", env=slurm.env) as serving:
        line = serving.log.splitlines()[0]
    assert re.search("cluster: tundra; account: slurm; sources: .*squeue", line)


def test_a_controller_that_comes_back_during_a_request_is_not_called_private(slurm):
    def fail_once(_):
        slurm.restore()
        return Reply("", "Unable to contact slurm controller\n", 1)

    job = slurm.add_job()
    with Exporter("--refresh.min-interval=0s", env=slurm.env) as serving:
        slurm.answer("scontrol config", fail_once)
        assert "Unable to contact slurm controller" in text_of(serving, f"/job/{job.id}", 503)
        assert f"Job {job.id}" in text_of(serving, f"/job/{job.id}")
