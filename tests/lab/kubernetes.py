"""A real Kubernetes API server and Helm, and a stand-in for the kubelet."""

import base64
import contextlib
import json
import os
import secrets
import subprocess

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.lab import programs
from tests.lab.processes import Process, reserve_ports, wait_for


def program(name):
    packages = ("kubernetes-server=1.34", "kubernetes-client=1.34", "etcd", "kubernetes-helm=4")
    return programs.conda("kubernetes", *packages) / "bin" / name


class ApiServer(contextlib.AbstractContextManager):
    """With etcd, and nothing else: it stores and validates, but no pod is ever scheduled."""

    def __init__(self, folder):
        self._env = {"HOME": str(folder), "KUBECONFIG": f"{folder}/kubeconfig"}
        port = reserve_ports(3)
        store, peer = (f"http://127.0.0.1:{port + n}" for n in (1, 2))
        token = secrets.token_hex()
        (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
        form = (serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL)
        key = rsa.generate_private_key(65537, 2048)
        (folder / "sa.key").write_bytes(key.private_bytes(*form, serialization.NoEncryption()))
        etcd = [
            *(program("etcd"), "--data-dir=etcd", f"--listen-peer-urls={peer}"),
            *(f"--listen-client-urls={store}", f"--advertise-client-urls={store}"),
        ]
        server = [
            *(program("kube-apiserver"), f"--etcd-servers={store}", f"--secure-port={port}"),
            *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--cert-dir=certs"),
            *("--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/24"),
            *("--token-auth-file=tokens.csv", "--authorization-mode=RBAC"),
            *("--service-account-key-file=sa.key", "--service-account-signing-key-file=sa.key"),
            f"--service-account-issuer=https://127.0.0.1:{port}",
        ]
        where = [f"--server=https://127.0.0.1:{port}"]
        where.append(f"--certificate-authority={folder}/certs/apiserver.crt")
        with contextlib.ExitStack() as stack:
            for command in (etcd, server):
                stack.enter_context(Process(command, cwd=folder))
            self.kubectl("config", "set-cluster", "lab", *where)
            self.kubectl("config", "set-credentials", "lab", f"--token={token}")
            self.kubectl("config", "set-context", "lab", "--cluster=lab", "--user=lab")
            self.kubectl("config", "use-context", "lab")
            wait_for(lambda: self.kubectl("get", "--raw=/readyz", check=False), 180, interval=0.5)
            self._stack = stack.pop_all()

    def kubectl(self, *arguments, **options):
        return self._run("kubectl", arguments, **options)

    def helm(self, *arguments, **options):
        return self._run("helm", arguments, **options)

    def get(self, namespace, *what):
        return json.loads(self.kubectl("get", f"--namespace={namespace}", "--output=json", *what))

    def create(self, namespace, kind, name, files):
        """A Secret or ConfigMap of these keys and texts."""
        data = {"stringData" if kind == "Secret" else "data": files}
        whole = {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}} | data
        self.kubectl("create", f"--namespace={namespace}", "-f", "-", stdin=json.dumps(whole))

    def files(self, namespace, kind, name):
        data = self.get(namespace, kind, name)["data"]
        decode = base64.b64decode if kind == "secret" else str.encode
        return {key: decode(value) for key, value in data.items()}

    def __exit__(self, *_):
        self._stack.close()

    def _run(self, name, arguments, stdin="", check=True):
        command = [program(name), *map(str, arguments)]
        done = subprocess.run(
            command, input=stdin, env=self._env, capture_output=True, text=True, timeout=180
        )
        if check and done.returncode:
            raise RuntimeError(done.stderr)
        return "" if done.returncode else done.stdout


@contextlib.contextmanager
def run_pod(api, engine, namespace, pod, folder):
    """Runs a pod spec's containers in the real image, with its users, volumes and arguments."""
    identity = pod["securityContext"]
    volumes = {
        volume["name"]: _lay_volume(api, namespace, volume, folder, identity["fsGroup"])
        for volume in pod["volumes"]
    }
    with contextlib.ExitStack() as stack:
        containers = {}
        for container in pod["containers"]:
            mounts = {True: {}, False: {}}
            for mount in container["volumeMounts"]:
                source = os.path.join(volumes[mount["name"]], mount.get("subPath", ""))
                mounts[mount.get("readOnly", False)][mount["mountPath"]] = source.rstrip("/")
            running = engine.run(
                *container["args"],
                mounts=mounts[True],
                writable=mounts[False],
                entrypoint=container.get("command"),
                user=f"{identity['runAsUser']}:{identity['runAsGroup']}",
                group_add=[str(identity["fsGroup"])],
            )
            containers[container["name"]] = stack.enter_context(running)
        yield containers


def _lay_volume(api, namespace, volume, parent, group):
    """With the owners and modes that a kubelet gives."""
    if "hostPath" in volume:
        return volume["hostPath"]["path"]
    folder = parent / volume["name"]
    folder.mkdir(parents=True)
    os.chown(folder, 0, group)
    folder.chmod(0o2777)
    for kind, name_key in {"secret": "secretName", "configMap": "name"}.items():
        if source := volume.get(kind):
            files = api.files(namespace, kind, source[name_key])
            for item in source.get("items") or [{"key": key, "path": key} for key in files]:
                (folder / item["path"]).write_bytes(files[item["key"]])
                (folder / item["path"]).chmod(source["defaultMode"])
    return folder
