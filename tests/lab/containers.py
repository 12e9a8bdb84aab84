"""The Docker API, served by podman, which needs no engine, cgroup or registry."""

import contextlib
import os
import shutil
import ssl

import docker

from tests.lab import programs, sandbox
from tests.lab.processes import LIFETIME_SECONDS, Process, wait_for

IMAGE = "hpc-exporter:test"
BASE = "debian:trixie-slim"

_CONFIGURATION = {
    "crun": '#!/bin/sh\nexec crun --cgroup-manager=disabled "$@"\n',
    "storage.conf": """
        [storage]
        driver = "overlay"
        graphroot = "{folder}/graph"
        runroot = "/var/lib/podman-run"
    """,
    "containers.conf": """
        [containers]
        cgroups = "disabled"
        netns = "host"
        default_ulimits = []
        default_sysctls = []
        log_driver = "k8s-file"
        [engine]
        cgroup_manager = "cgroupfs"
        events_logger = "file"
        runtime = "crun"
        pull_policy = "never"
        tmp_dir = "/var/lib/podman-tmp"
        [engine.runtimes]
        crun = ["{folder}/crun"]
    """,
}
# The first process of a PID namespace: when it ends, so does every container.
_SERVE = """set -e
    for folder in /dev/shm /var/lib /var/tmp /etc/cni; do
        if [ -d $folder ]; then mount -t tmpfs podman $folder; fi
    done
    if [ -d /sys/fs/cgroup/unified ]; then
        mount --bind /sys/fs/cgroup/unified /sys/fs/cgroup
        mount -o remount,bind,ro /sys/fs/cgroup
    fi
    podman system service --time=0 "$0" & wait
"""
_BASE_DOCKERFILE = """FROM scratch
ADD base.tar /
COPY ca.crt /etc/build-ca.crt
ENV PIP_CERT=/etc/build-ca.crt PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
"""


class Engine(contextlib.AbstractContextManager):
    """Builds the repository's image, and runs containers in the sandbox's network."""

    def __init__(self, folder):
        sandbox.enter()
        for tool in ("crun", "podman"):
            sandbox.need_host_tool(tool, tool)
        self._folder = folder
        for name, text in _CONFIGURATION.items():
            (folder / name).write_text(text.format(folder=folder))
        (folder / "crun").chmod(0o755)
        (folder / "empty").mkdir()
        self._stack = contextlib.ExitStack()
        with self._service(sandbox.outside) as builder:
            options = {"pull": False, "network_mode": "host", "rm": True}
            builder.images.build(path=str(self._base_context()), tag=BASE, **options)
            context = str(sandbox.REPOSITORY)
            builder.images.build(path=context, tag=IMAGE, **options)
        self.client = self._stack.enter_context(self._service(lambda *command: command))

    @contextlib.contextmanager
    def run(self, *arguments, mounts=None, writable=None, **options):
        """A container as the docs start it. Both mappings give host paths by container path."""
        # Unlike Docker, podman would give a read-only container folders that it can write to.
        empty = dict.fromkeys(("/tmp", "/var/tmp"), self._folder / "empty")
        mounts = empty | (mounts or {})
        volumes = [f"{source}:{target}:ro" for target, source in mounts.items()]
        volumes += [f"{source}:{target}:rw" for target, source in (writable or {}).items()]
        confined = {"read_only": True, "cap_drop": ["ALL"], "security_opt": ["no-new-privileges"]}
        container = self.client.containers.create(
            IMAGE,
            list(map(str, arguments)),
            network_mode="host",
            volumes=volumes,
            **confined | options,
        )
        try:
            container.start()
            yield container
        finally:
            container.stop(timeout=10)
            container.remove(force=True)

    def is_healthy(self, container):
        """Runs the image's health check, which podman leaves to systemd's timers."""
        test = container.attrs["Config"]["Healthcheck"]["Test"]
        assert test[0] == "CMD"
        return container.exec_run(test[1:]).exit_code == 0

    def __exit__(self, *_):
        self._stack.close()
        shutil.rmtree(self._folder / "graph", ignore_errors=True)

    @contextlib.contextmanager
    def _service(self, place):
        socket = self._folder / "api.sock"
        socket.unlink(missing_ok=True)
        isolated = ["unshare", "--mount", "--pid", "--mount-proc", "--kill-child"]
        command = place(*isolated, "bash", "-c", _SERVE, f"unix://{socket}")
        env = os.environ | {
            "CONTAINERS_CONF": str(self._folder / "containers.conf"),
            "CONTAINERS_STORAGE_CONF": str(self._folder / "storage.conf"),
        }
        with Process(command, LIFETIME_SECONDS, env=env) as service:
            wait_for(lambda: socket.exists() or not service.running)
            if not service.running:
                raise sandbox.UnavailableError(f"podman cannot run here: {service.log[-600:]}")
            with contextlib.closing(docker.DockerClient(f"unix://{socket}", timeout=900)) as client:
                yield client

    def _base_context(self):
        """No image registry is needed: this stands in for the official image of that name."""

        def fetch(folder):
            sandbox.need_host_tool("mmdebstrap", "mmdebstrap")
            folder.mkdir()
            slim = [
                f"--dpkgopt=path-exclude=/usr/share/{part}/*"
                for part in ("doc", "info", "locale", "man")
            ]
            options = ["--variant=minbase", *slim, "trixie", folder / "base.tar"]
            return ["unshare", "--mount", "mmdebstrap", *options]

        context = self._folder / "base"
        context.mkdir()
        shutil.copy(programs.cached("image-base", fetch) / "base.tar", context)
        trusted = ssl.get_default_verify_paths().cafile or "/etc/ssl/certs/ca-certificates.crt"
        shutil.copy(trusted, context / "ca.crt")
        (context / "Dockerfile").write_text(_BASE_DOCKERFILE)
        return context
