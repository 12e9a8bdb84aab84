"""A site's tuning, from an installed wheel and from the rendered chart to a real Prometheus."""

import json
import subprocess
import sys

import pytest
import yaml

from exporter.rules import files
from exporter.rules.model import as_yaml
from tests.lab import kubernetes
from tests.lab.exporter import Exporter, environment
from tests.lab.processes import held_port
from tests.lab.prometheus import Prometheus, scrape_job
from tests.lab.sandbox import REPOSITORY
from tests.live.deploy.test_package import build_wheel, output, pip
from tests.support.monitoring import failing_rules, run_tool
from tests.support.stand_in import StandIn
from tests.support.tuning import EVERYTHING, REFUSED, as_chart_values


def helm_template(tuning, **more):
    command = [kubernetes.program("helm"), "template", REPOSITORY / "helm/hpc-exporter", "-f", "-"]
    values = json.dumps(as_chart_values(tuning) | more)
    return subprocess.run(command, input=values, capture_output=True, text=True, timeout=120)


def from_chart(tuning, **more):
    """The rule groups, the dashboards, and the job label that targets get."""
    done = helm_template(tuning, **more)
    assert done.returncode == 0, done.stderr
    objects = list(yaml.load_all(done.stdout, yaml.CSafeLoader))
    specs = {each["kind"]: each.get("spec") for each in objects}
    data = {key: text for each in objects for key, text in each.get("data", {}).items()}
    boards = [json.loads(data[key]) for key in sorted(data) if key.endswith(".json")]
    relabelings = specs["ServiceMonitor"]["endpoints"][0]["relabelings"]
    [job] = [each["replacement"] for each in relabelings if each["targetLabel"] == "job"]
    return specs["PrometheusRule"]["groups"], boards, job


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory):
    home = tmp_path_factory.mktemp("wheel")
    output(sys.executable, "-m", "venv", "--without-pip", home / "venv")
    locked = f"--constraint={REPOSITORY}/requirements.lock"
    wheel = build_wheel(REPOSITORY, home)
    pip(f"--python={home}/venv/bin/python", "install", "--no-compile", locked, wheel)

    def from_wheel(tuning, *flags):
        folder = tmp_path_factory.mktemp("assets")
        (folder / "site.yml").write_text(yaml.safe_dump(tuning))
        command = (home / "venv/bin/hpc-exporter", "write-assets", ".", "--rules.config=site.yml")
        output(*command, *flags, cwd=folder, env=environment())
        example = folder / "examples/prometheus.yml"
        checked = run_tool("promtool", "check", "config", "--lint-fatal", example)
        assert f"{5 if flags else 6} rule files found" in checked
        paths = [*sorted(folder.glob("rules/*")), *folder.glob("optional-rules/*")]
        groups = [yaml.safe_load(path.read_text())["groups"][0] for path in paths]
        boards = [json.loads(path.read_text()) for path in sorted(folder.glob("dashboards/*"))]
        return groups, boards, yaml.safe_load(example.read_text())["scrape_configs"][0]["job_name"]

    return from_wheel


@pytest.mark.parametrize("tuning", [{}, EVERYTHING], ids=["defaults", "everything"])
def test_the_wheel_and_the_chart_give_the_same(tuning, from_wheel):
    assert from_chart(tuning) == from_wheel(tuning)


def test_both_can_leave_out_work_queue(from_wheel):
    assert from_chart({}, workqueue={"enabled": False}) == from_wheel({}, "--no-workqueue")


def test_the_chart_gives_the_exporter_the_same_tuning(tmp_path):
    objects = yaml.load_all(helm_template(EVERYTHING).stdout, yaml.CSafeLoader)
    (given,) = (
        each["data"]["rules.yml"] for each in objects if "rules.yml" in each.get("data", {})
    )
    (tmp_path / "chart.yml").write_text(given)
    (tmp_path / "site.yml").write_text(yaml.safe_dump(EVERYTHING))
    by_chart, by_site = (files.load(tmp_path / name) for name in ("chart.yml", "site.yml"))
    assert by_chart.thresholds == by_site.thresholds


@pytest.mark.parametrize("origin", ["wheel", "chart"])
def test_a_partitions_threshold_takes_effect(origin, from_wheel, tmp_path):
    """A job has waited for three days in each partition, and one for eight days in `bigmem`."""
    patient = {"thresholds": {"long_wait": "7d"}}
    tuning = {
        "thresholds": {"long_wait_for": 0},
        "partitions": {"gpu": patient, "bigmem": patient, "old": {"disabled": ["SlurmLongWait"]}},
    }
    groups, _, job = {"wheel": from_wheel, "chart": from_chart}[origin](tuning)
    (tmp_path / "rules.yml").write_text(as_yaml({"groups": groups}))
    config = {"rule_files": [f"{tmp_path}/rules.yml"]}
    with StandIn() as slurm:
        for partition, days in {"cpu": 3, "gpu": 3, "old": 3, "bigmem": 8}.items():
            since = slurm.clock.now() - days * 86400
            slurm.add_job(state="PENDING", partition=partition, submit=since, eligible=since)
        with (
            Exporter("--slurm.publish-private", env=slurm.env) as exporter,
            Prometheus(scrape_job(exporter.address, job_name=job), config=config) as prometheus,
        ):
            alerts = 'ALERTS{alertname="SlurmLongWait", alertstate="firing"}'
            prometheus.wait_value(f"count({alerts}) >= 2")
            assert prometheus.wait_value("count(slurm_partition_longest_wait_seconds)") == 4
            assert {each["partition"] for each, _ in prometheus.query(alerts)} == {"cpu", "bigmem"}
            assert not failing_rules(prometheus)


@pytest.mark.parametrize(("tuning", "word"), REFUSED)
def test_the_chart_refuses_what_the_command_refuses(tuning, word):
    done = helm_template(tuning)
    assert done.returncode
    assert word in done.stderr


@pytest.mark.parametrize("origin", ["wheel", "chart"])
def test_thresholds_disabled_alerts_and_the_job_name_take_effect(origin, from_wheel, tmp_path):
    """By default the killed job would fire at once, and the dead target after 5 minutes."""
    tuning = {
        "scrape_job": "slurm",
        "disabled": ["SlurmJobKilled"],
        "thresholds": {"down_for": "2s"},
        "labels": {"team": "hpc"},
        "links": {"grafana": "https://grafana.example.org/"},
    }
    groups, boards, job = {"wheel": from_wheel, "chart": from_chart}[origin](tuning)
    (tmp_path / "rules.yml").write_text(as_yaml({"groups": groups}))
    dead = f"127.0.0.1:{held_port()}"
    config = {"rule_files": [f"{tmp_path}/rules.yml"]}
    with Exporter(f"--slurm.jobs-file={REPOSITORY}/tests/data/reference/job-page.txt") as exporter:
        scrape = scrape_job(exporter.address, dead, job_name=job)
        with Prometheus(scrape, config=config) as prometheus:
            prometheus.wait_value("slurm_job_exit_signal == 9")
            prometheus.wait_value(f'ALERTS{{instance="{dead}", alertstate="firing"}}')
            [alert] = [a for a in prometheus.api("alerts")["alerts"] if a["state"] == "firing"]
            assert alert["labels"] == {
                "alertname": "HpcExporterDown",
                "severity": "warning",
                "instance": dead,
                "team": "hpc",
            }
            link = alert["annotations"]["dashboard_url"]
            assert link.startswith("https://grafana.example.org/d/hpc-exporter?")
            assert not failing_rules(prometheus)
    for board in boards:
        [variable] = [each for each in board["templating"]["list"] if each["name"] == "scrape_job"]
        assert (variable["type"], variable["query"]) == ("constant", "slurm")
