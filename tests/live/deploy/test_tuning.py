"""A site's tuning, from an installed wheel and from the rendered chart to a real Prometheus."""

import json
import subprocess
import sys

import pytest
import yaml

from exporter.rules.model import as_yaml
from tests.lab import kubernetes
from tests.lab.exporter import Exporter, environment
from tests.lab.processes import held_port
from tests.lab.prometheus import Prometheus, scrape_job
from tests.lab.sandbox import REPOSITORY
from tests.live.deploy.test_package import build_wheel, output, pip
from tests.support.monitoring import failing_rules, run_tool
from tests.support.tuning import EVERYTHING, REFUSED, as_chart_values


def helm_template(tuning):
    command = [kubernetes.program("helm"), "template", REPOSITORY / "helm/hpc-exporter", "-f", "-"]
    values = json.dumps(as_chart_values(tuning))
    return subprocess.run(command, input=values, capture_output=True, text=True, timeout=120)


def from_chart(tuning):
    """The rule groups, the dashboards, and the job label that targets get."""
    done = helm_template(tuning)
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

    def from_wheel(tuning):
        folder = tmp_path_factory.mktemp("assets")
        (folder / "site.yml").write_text(yaml.safe_dump(tuning))
        command = (home / "venv/bin/hpc-exporter", "write-assets", ".", "--rules.config=site.yml")
        output(*command, cwd=folder, env=environment())
        example = folder / "examples/prometheus.yml"
        assert "6 rule files found" in run_tool("promtool", "check", "config", example)
        paths = [*sorted(folder.glob("rules/*")), *folder.glob("optional-rules/*")]
        groups = [yaml.safe_load(path.read_text())["groups"][0] for path in paths]
        boards = [json.loads(path.read_text()) for path in sorted(folder.glob("dashboards/*"))]
        return groups, boards, yaml.safe_load(example.read_text())["scrape_configs"][0]["job_name"]

    return from_wheel


@pytest.mark.parametrize("tuning", [{}, EVERYTHING], ids=["defaults", "everything"])
def test_the_wheel_and_the_chart_give_the_same(tuning, from_wheel):
    assert from_chart(tuning) == from_wheel(tuning)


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
