"""The compose file. Debian's Prometheus and Alertmanager stand in; Grafana is not run."""

import json
import subprocess
import urllib.request
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml

from tests.lab import alertmanager, programs
from tests.lab.processes import Process, wait_for
from tests.lab.sandbox import REPOSITORY


@pytest.fixture(scope="module")
def services():
    program = programs.conda("compose", "docker-compose") / "bin" / "docker-compose"
    command = [program, f"--file={REPOSITORY}/compose.yaml", "config", "--format=json"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


def bound(service):
    """The repository's files, by their path in the container."""
    volumes = service.get("volumes", ())
    return {each["target"]: Path(each["source"]) for each in volumes if each["type"] == "bind"}


def start(services, name, folder):
    """The service's program and arguments, with each container path replaced by what is there."""
    paths = {each["target"]: folder / name for each in services[name]["volumes"]}
    paths |= bound(services[name])
    arguments = []
    for argument in services[name]["command"]:
        for target, source in paths.items():
            argument = argument.replace(f"={target}", f"={source}")
        arguments.append(argument)
    program = {"alertmanager": "prometheus-alertmanager"}.get(name, name)
    return Process([*alertmanager.command(program), *arguments])


def fetch(url):
    with urllib.request.urlopen(url, timeout=30) as response:
        return json.load(response)


def test_ports_are_on_loopback_and_mounted_files_exist(services):
    ports = [port for service in services.values() for port in service.get("ports", ())]
    published = {(port["host_ip"], port["target"]) for port in ports}
    assert published == {("127.0.0.1", port) for port in (3000, 9090, 9093, 9341)}
    assert all(path.exists() for each in services.values() for path in bound(each).values())


def test_grafana_is_pointed_at_prometheus_and_at_the_dashboards(services):
    mounts = bound(services["grafana"])

    def provisioned(kind, key):
        [path] = (mounts["/etc/grafana/provisioning"] / kind).glob("*.y*ml")
        return yaml.safe_load(path.read_text())[key][0]

    url = urlsplit(provisioned("datasources", "datasources")["url"])
    assert url.port == 9090
    assert services[url.hostname]["image"].startswith("prom/prometheus:")
    assert list(mounts[provisioned("dashboards", "providers")["options"]["path"]].glob("*.json"))


def test_the_services_find_each_other(services, engine, tmp_path):
    api = "http://127.0.0.1:9090/api/v1"
    with (
        engine.run(*services["exporter"]["command"]),
        start(services, "alertmanager", tmp_path),
        start(services, "prometheus", tmp_path),
    ):
        wait_for(lambda: fetch(f"{api}/query?query=slurm_job_info")["data"]["result"], 120, 0.5)
        assert fetch(f"{api}/rules")["data"]["groups"]
        [active] = wait_for(lambda: fetch(f"{api}/alertmanagers")["data"]["activeAlertmanagers"])
        assert wait_for(lambda: fetch(active["url"].replace("/alerts", "/receivers")))
