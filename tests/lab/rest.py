"""A real slurmrestd beside a lab cluster."""

import socket

from tests.lab import sandbox
from tests.lab.processes import free_port, wait_for

_DAEMON_USER = sandbox.USERS - 1  # slurmrestd refuses to run as root or SlurmUser


class Rest:
    """Serves `url` (TCP) and `unix_url` until the cluster stops. `token_file` holds root's token.

    `versions` limits the API versions, as in "v0.0.40".
    """

    def __init__(self, cluster, versions=None):
        self.port = free_port()
        self.folder = cluster.folder / f"rest{self.port}"
        self.folder.mkdir()
        self.folder.chmod(0o777)
        self.url = f"http://127.0.0.1:{self.port}"
        self.unix_url = f"unix://{self.folder}/socket"
        self.token = cluster.token(lifespan=86400)
        self.token_file = self.folder / "token"
        self.token_file.write_text(f"SLURM_JWT={self.token}\n")
        paths = "slurmctld,slurmdbd" if hasattr(cluster, "database_daemon") else "slurmctld"
        identity = [f"--reuid={sandbox.FIRST_UID + _DAEMON_USER}", f"--regid={sandbox.GID}"]
        self.process = cluster.start_inside(
            *("setpriv", *identity, "--clear-groups", "slurmrestd", "-a", "rest_auth/jwt"),
            *(["-s", paths] if cluster.release >= "23" else []),
            *(["-d", versions] if versions else []),
            *(f"127.0.0.1:{self.port}", f"unix:{self.folder}/socket"),
            env={
                "SLURM_JWT": "daemon",
                "SLURMRESTD_SECURITY": "disable_unshare_sysv,disable_unshare_files",
            },
        )
        wait_for(lambda: not self.process.running or self._listens())
        assert self.process.running, self.process.log

    @property
    def flags(self):
        """What makes the exporter read it."""
        return [f"--slurm.rest-url={self.url}", f"--slurm.token-file={self.token_file}"]

    def _listens(self):
        socket.create_connection(("127.0.0.1", self.port), timeout=5).close()
        return (self.folder / "socket").exists()
