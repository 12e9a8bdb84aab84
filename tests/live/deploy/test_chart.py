"""The Helm chart on a real API server, and its pods in the real image."""

import contextlib
import itertools
import json
import socket
from pathlib import Path

import pytest
import yaml

from exporter import __version__
from tests.lab import cctools, kubernetes
from tests.lab.processes import wait_for
from tests.lab.prometheus import Prometheus, scrape_job
from tests.lab.rest import Rest
from tests.lab.sandbox import REPOSITORY
from tests.support.deploy import (
    HASH,
    PASSWORD,
    USER,
    USERS,
    Certificates,
    assert_shows_cluster,
    client_conf,
    login,
    scrape,
    status,
)

CHART = REPOSITORY / "helm" / "hpc-exporter"
NAME = "hpc-exporter"
PORT = 9341

_numbers = itertools.count(1)


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with kubernetes.ApiServer(tmp_path_factory.mktemp("kubernetes")) as started:
        yield started


@pytest.fixture(scope="module")
def operator_kinds(api, shared):
    api.kubectl("apply", "--server-side", "-f", shared / "kube-crds")
    for kind in ("prometheusrules", "servicemonitors"):
        wait_for(lambda kind=kind: api.kubectl("get", kind, "--output=json", check=False))


class Release:
    """In a namespace of its own, which enforces the restricted pod security standard."""

    def __init__(self, api, folder):
        self.api, self.folder, self.namespace = api, folder, f"space{next(_numbers)}"
        api.kubectl("create", "namespace", self.namespace)
        label = "pod-security.kubernetes.io/enforce=restricted"
        api.kubectl("label", "namespace", self.namespace, label)
        api.kubectl("create", "serviceaccount", "default", f"--namespace={self.namespace}")

    def secret(self, name, files):
        self.api.create(self.namespace, "Secret", name, files)
        return name

    def config_map(self, name, files):
        self.api.create(self.namespace, "ConfigMap", name, files)
        return name

    def get(self, *what):
        return self.api.get(self.namespace, *what)

    def helm(self, verb, values, chart=CHART):
        values = json.dumps({"image": {"repository": "hpc-exporter", "tag": "test"}} | values)
        self.api.helm(verb, NAME, chart, f"--namespace={self.namespace}", "-f", "-", stdin=values)

    def install_and_upgrade(self, **values):
        """The upgrade changes one setting, which must replace the pod."""
        self.helm("install", values)
        first = self.template
        self.helm("upgrade", values)
        assert self.template == first
        config = values.get("config", {}) | {"log": {"level": "debug"}}
        self.helm("upgrade", values | {"config": config})
        assert self.template["metadata"] != first["metadata"]

    @property
    def template(self):
        return self.get("deployment", NAME)["spec"]["template"]

    def admit_pod(self):
        pod = {"apiVersion": "v1", "kind": "Pod"} | self.template
        pod["metadata"] |= {"name": "pod", "namespace": self.namespace}
        self.api.kubectl("create", "--dry-run=server", "-f", "-", stdin=json.dumps(pod))

    @contextlib.contextmanager
    def run(self, engine, context=None):
        """Runs the pod, and waits until each of its probes passes without credentials."""
        pod = self.template["spec"]
        with kubernetes.run_pod(self.api, engine, self.namespace, pod, self.folder) as containers:
            exporter = containers["exporter"]
            wait_for(lambda: b"hpc-exporter" in exporter.logs())
            assert b" serves " in exporter.logs()
            for kind in ("startupProbe", "readinessProbe", "livenessProbe"):
                _pass_probe(pod["containers"][0], kind, context)
            if "munged" in containers:
                wait_for((self.folder / "munge-socket" / "munge.socket.2").exists)
            yield containers


def _pass_probe(container, kind, context):
    ports = {each["name"]: each["containerPort"] for each in container["ports"]}
    if request := container[kind].get("httpGet"):
        context = context if request["scheme"] == "HTTPS" else None
        assert status(ports[request["port"]], request["path"], context=context) == 200
    else:
        socket.create_connection(("127.0.0.1", ports[container[kind]["tcpSocket"]["port"]])).close()


@pytest.fixture
def release(api, tmp_path):
    return Release(api, tmp_path / "volumes")


@pytest.fixture
def commands(release, cluster):
    """The values that both ways of using Slurm's commands share."""
    passwd = release.config_map("users", {"passwd": Path("/etc/passwd").read_text()})
    return {"conf": client_conf(cluster), "passwdConfigMap": passwd}


def tls_secret(release, name, folder, stem):
    files = {"tls.crt": f"{stem}.crt", "tls.key": f"{stem}.key", "ca.crt": "ca.crt"}
    return release.secret(name, {key: (folder / file).read_text() for key, file in files.items()})


def test_munge_with_its_own_daemon(release, engine, cluster, commands):
    key = release.secret("munge", {"munge.key": (cluster.folder / "munge.key").read_text()})
    release.install_and_upgrade(slurm=commands | {"mode": "munge", "munge": {"keySecret": key}})
    release.admit_pod()
    with release.run(engine):
        assert_shows_cluster(scrape(PORT))


def test_munge_with_the_nodes_socket(release, engine, cluster, commands):
    (folder := cluster.folder / "node-munge").mkdir()
    (folder / "munge.socket.2").hardlink_to(cluster.folder / "munge.sock")
    munge = {"mode": "munge", "munge": {"hostFolder": str(folder)}}
    release.install_and_upgrade(slurm=commands | munge)
    with pytest.raises(RuntimeError, match=r"violates PodSecurity.*hostPath"):
        release.admit_pod()
    with release.run(engine):
        assert_shows_cluster(scrape(PORT))


def test_token_with_tls_and_a_password(release, engine, cluster, commands, certificates):
    conf = release.config_map("slurm", {"slurm.conf": commands.pop("conf")})
    token = release.secret("token", {"token": cluster.token("user3")})
    tls = tls_secret(release, "tls", certificates.folder, "server")
    release.install_and_upgrade(
        slurm=commands | {"mode": "token", "tokenSecret": token, "confConfigMap": conf},
        web={"tlsSecret": tls, "users": {USER: HASH}},
        config={"slurm": {"max-jobs": 1, "max-job-nodes": 10_000_000}},
    )
    release.admit_pod()
    with release.run(engine, context := certificates.context()):
        assert status(PORT, context=context) == 401
        assert_shows_cluster(metrics := scrape(PORT, headers=login(), context=context))
    assert len(metrics.select("slurm_job_info")) == 1


def test_slurmrestd_with_an_existing_web_configuration(release, engine, cluster):
    rest = Rest(cluster)
    token = release.secret("token", {"token": rest.token})
    release.install_and_upgrade(
        slurm={"mode": "rest", "restUrl": rest.url, "tokenSecret": token},
        web={"configSecret": release.secret("web", {"web.yml": USERS})},
    )
    release.admit_pod()
    with release.run(engine):
        assert status(PORT) == 401
        assert_shows_cluster(scrape(PORT, headers=login()))


def test_work_queue_alone(release, engine):
    (password := cctools.new_folder() / "password").write_text("sesame")
    with (
        cctools.Catalog() as catalog,
        cctools.Manager("taskvine", "listed", catalog) as _,
        cctools.Manager(password_file=password, tasks=[{"count": 3}]) as named,
    ):
        catalog.wait_listed("listed")
        release.install_and_upgrade(
            workqueue={
                "catalogs": [catalog.address],
                "managers": [named.address],
                "passwordSecret": release.secret("managers", {"password": "sesame"}),
            }
        )
        release.admit_pod()
        with release.run(engine):
            metrics = wait_for(
                lambda: (got := scrape(PORT)).total("workqueue_tasks_waiting") and got
            )
    assert metrics.value("workqueue_tasks_waiting", manager=named.address) == 3
    assert metrics.value("workqueue_manager_reporting", project="listed") == 1
    assert not any(name.startswith("slurm_") for name in metrics.series)


def scrape_config(release, endpoint, folder):
    """What prometheus-operator makes of a ServiceMonitor's endpoint."""

    def file(selector):
        path = folder / f"{selector['name']}-{selector['key']}"
        secret = release.api.files(release.namespace, "secret", selector["name"])
        path.write_bytes(secret[selector["key"]])
        return path

    tls, auth = endpoint["tlsConfig"], endpoint["basicAuth"]
    files = {"ca": tls["ca"]["secret"], "cert": tls["cert"]["secret"], "key": tls["keySecret"]}
    return scrape_job(
        f"127.0.0.1:{PORT}",
        job_name=f"serviceMonitor {endpoint['path']} {endpoint.get('params')}",
        scheme=endpoint["scheme"],
        metrics_path=endpoint["path"],
        params=endpoint.get("params", {}),
        tls_config={f"{part}_file": str(file(each)) for part, each in files.items()}
        | {"server_name": tls["serverName"]},
        basic_auth={key: file(each).read_text() for key, each in auth.items()},
        relabel_configs=[
            {"target_label": each["targetLabel"], "replacement": each["replacement"]}
            for each in endpoint["relabelings"]
        ],
    )


@pytest.mark.usefixtures("operator_kinds")
def test_the_service_monitor_reaches_metrics_and_probe_targets(release, engine, cluster, tmp_path):
    certificates = Certificates(tmp_path, f"{NAME}.{release.namespace}.svc")
    tls, rest = tls_secret(release, "tls", tmp_path, "server"), Rest(cluster)
    with cctools.Manager() as manager:
        release.install_and_upgrade(
            demo=True,
            workqueue={"probeManagers": [manager.address]},
            config={"clusters": {"north": {"rest-url": rest.url, "token-file": "/north/token"}}},
            extraVolumes=[
                {
                    "name": "north",
                    "secret": {"secretName": release.secret("n", {"token": rest.token})},
                }
            ],
            extraVolumeMounts=[{"name": "north", "mountPath": "/north", "readOnly": True}],
            web={"tlsSecret": tls, "clientCASecret": tls, "users": {USER: HASH}}
            | {"clientAllowedSans": ["prometheus.example.org"]},
            serviceMonitor={
                "enabled": True,
                "cluster": "demo $1",
                "basicAuthSecret": release.secret("auth", {"username": USER, "password": PASSWORD}),
                "clientCertSecret": tls_secret(release, "client", tmp_path, "client"),
            },
        )
        monitor, service = release.get("servicemonitor", NAME)["spec"], release.get("service", NAME)
        assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
        assert service["spec"]["selector"].items() <= release.template["metadata"]["labels"].items()
        assert {each["port"] for each in monitor["endpoints"]} == {
            each["name"] for each in service["spec"]["ports"]
        }
        jobs = [scrape_config(release, each, tmp_path) for each in monitor["endpoints"]]
        with release.run(engine), Prometheus(*jobs, interval="3s") as prometheus:
            assert status(PORT, headers=login(), context=certificates.context()) is None
            for selector in (
                'slurm_job_info{job="hpc-exporter", cluster="demo $1"}',
                'slurm_job_info{job="hpc-exporter", cluster="north", instance="north"}',
                f'workqueue_manager_info{{job="hpc-exporter", instance="{manager.address}"}}',
            ):
                assert prometheus.wait_value(selector) == 1


@pytest.mark.usefixtures("operator_kinds")
def test_a_packaged_chart_holds_the_repositorys_rules_and_dashboards(release, tmp_path):
    release.api.helm("package", CHART, f"--destination={tmp_path}")
    optional = sorted(REPOSITORY.glob("prometheus/optional/*.yml"))
    rules = {"enabled": True, "optional": [path.stem for path in optional]}
    values = {"demo": True, "prometheusRule": rules, "dashboards": {"enabled": True}}
    release.helm("install", values, tmp_path / f"hpc-exporter-{__version__}.tgz")
    files = [*sorted(REPOSITORY.glob("prometheus/rules/*.yml")), *optional]
    groups = [group for path in files for group in yaml.safe_load(path.read_text())["groups"]]
    assert release.get("prometheusrule", NAME)["spec"]["groups"] == groups != []
    maps = release.get("configmap", "--selector=grafana_dashboard=1")["items"]
    dashboards = REPOSITORY.glob("grafana/dashboards/*.json")
    shipped = {f"hpc-exporter-{path.name}": path.read_text() for path in dashboards}
    assert {key: text for each in maps for key, text in each["data"].items()} == shipped != {}


def test_the_network_policy_admits_the_namespace_unless_told_otherwise(release):
    release.helm("install", {"demo": True, "networkPolicy": {"enabled": True}})
    policy = release.get("networkpolicy", NAME)["spec"]
    assert (policy["policyTypes"], policy["ingress"][0]["from"]) == (
        ["Ingress"],
        [{"podSelector": {}}],
    )
    peers = [{"namespaceSelector": {"matchLabels": {"team": "monitoring"}}}]
    egress = {"ports": [{"port": 6817, "protocol": "TCP"}]}
    limited = {"enabled": True, "from": peers, "egress": [egress]}
    release.helm("upgrade", {"demo": True, "networkPolicy": limited})
    policy = release.get("networkpolicy", NAME)["spec"]
    assert (policy["policyTypes"], policy["ingress"][0]["from"]) == (["Ingress", "Egress"], peers)
    assert [policy["egress"][0]["ports"][0]["port"], policy["egress"][1]] == [53, egress]


REFUSED = {
    "": "nothing to read",
    "demo=true,image.repository=": "set image.repository",
    "demo=true,slurm.mod=rest": "additional properties 'mod'",
    "slurm.mode=ssh": "/slurm/mode",
    "demo=true,service.port=99999": "/service/port",
    "workqueue.managers={host}": "/workqueue/managers",
    "slurm.mode=munge,slurm.conf=a": "slurm.munge.keySecret or slurm.munge.hostFolder",
    "slurm.mode=token,slurm.tokenSecret=a": "slurm.conf or slurm.confConfigMap",
    "slurm.mode=rest,slurm.restUrl=https://a": "slurm.tokenSecret",
    "demo=true,slurm.restUrl=https://a": "slurm.restUrl has no effect",
    "demo=true,web.users.a=hunter2": "web.users.a is not a bcrypt hash",
    "demo=true,web.clientCASecret=a": "needs web.tlsSecret",
    f"demo=true,web.users.a={HASH},serviceMonitor.enabled=true": "basicAuthSecret",
    "demo=true,serviceMonitor.interval=15s": "scrapeTimeout is above",
    "demo=true,prometheusRule.enabled=true,prometheusRule.optional={a}": "no prometheus/optional/a",
}


@pytest.mark.parametrize(("values", "cause"), REFUSED.items(), ids=REFUSED.values())
def test_wrong_values_are_refused(api, values, cause):
    with pytest.raises(RuntimeError, match=cause):
        api.helm("template", CHART, "--set=image.repository=a", f"--set={values}")


def test_the_chart_passes_lint_and_has_the_packages_version(api):
    assert "0 chart(s) failed" in api.helm("lint", "--strict", CHART)
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == __version__


def test_without_a_claim_the_state_outlasts_the_container(release):
    slurm = {"mode": "rest", "restUrl": "https://slurm.example.org", "tokenSecret": "token"}
    release.helm("install", {"slurm": slurm})
    release.admit_pod()
    pod = release.template["spec"]
    assert "--state.directory=/var/lib/hpc-exporter" in pod["containers"][0]["args"]
    assert {"name": "state", "emptyDir": {}} in pod["volumes"]


def test_a_claim_keeps_the_state_for_one_pod_at_a_time(release):
    release.helm("install", {"demo": True})
    release.helm("upgrade", {"demo": True, "stateClaim": "ledger"})
    release.admit_pod()
    pod = release.template["spec"]
    [container] = pod["containers"]
    assert "--state.directory=/var/lib/hpc-exporter" in container["args"]
    assert {"name": "state", "mountPath": "/var/lib/hpc-exporter"} in container["volumeMounts"]
    assert {"name": "state", "persistentVolumeClaim": {"claimName": "ledger"}} in pod["volumes"]
    assert release.get("deployment", NAME)["spec"]["strategy"]["rollingUpdate"]["maxSurge"] == 0
    with pytest.raises(Exception, match="stateClaim needs replicaCount 1"):
        release.helm("upgrade", {"demo": True, "stateClaim": "ledger", "replicaCount": 2})


def test_sidecars_are_answered_unless_the_settings_name_the_accounts(release):
    release.helm("install", {"demo": True})
    assert "--web.allow-user=*" in release.template["spec"]["containers"][0]["args"]
    release.helm("upgrade", {"demo": True, "config": {"web": {"allow-user": ["1337"]}}})
    assert "--web.allow-user=*" not in release.template["spec"]["containers"][0]["args"]
