"""A Debian host in a folder, on which a test may install what it likes."""

import contextlib
import shutil
import subprocess
from pathlib import Path

from tests.lab import programs, sandbox
from tests.lab.processes import Process

BARE = ("bare-host", "systemd,libnss-extrausers,passwd,rpm")
WITH_ANSIBLE = ("ansible", "systemd,ansible-core,ansible-lint,python3-apt")

# The lab's folder is there too, so that a cluster's `env` works on the host.
_ENTER = f"""set -e
    root=$1; shift
    mount --bind $root $root
    mount -t proc proc $root/proc
    mount --rbind /dev $root/dev
    mount --rbind {sandbox.ROOT} $root{sandbox.ROOT}
    exec chroot $root "$@"
"""


class Host(contextlib.AbstractContextManager):
    """A copy of Debian 13 with the packages of `kind`. No systemd runs on it."""

    def __init__(self, folder, kind):
        name, packages = kind
        self.root = Path(folder) / name
        original = programs.debian(name, "trixie", packages).path
        subprocess.run(["cp", "-a", original, self.root], check=True, timeout=300)
        self.path(sandbox.ROOT).mkdir(parents=True)

    def path(self, inside):
        return self.root / Path(inside).relative_to("/")

    def write(self, inside, text):
        self.path(inside).parent.mkdir(parents=True, exist_ok=True)
        self.path(inside).write_text(text)

    def receive(self, file):
        """Copies the file to the host, and returns its path there."""
        shutil.copy(file, self.path("/mnt"))
        return f"/mnt/{file.name}"

    def run(self, *command, status=0, **how):
        """The command's stdout. `user` is the number of a lab user, who has no capabilities."""
        done = subprocess.run(
            self._command(command, **how),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    def start(self, *command, **how):
        return Process(self._command(command, **how))

    def __exit__(self, *_):
        shutil.rmtree(self.root)

    def _command(self, command, user=None, env=None):
        variables = {"PATH": "/usr/sbin:/usr/bin", "HOME": "/tmp"} | (env or {})
        inside = ["env", "-i", *(f"{name}={value}" for name, value in variables.items()), *command]
        if user is not None:
            ids = [f"--reuid={sandbox.FIRST_UID + user}", f"--regid={sandbox.GID}"]
            inside = ["setpriv", *ids, "--clear-groups", *inside]
        return ["unshare", "--mount", "sh", "-c", _ENTER, "sh", *map(str, [self.root, *inside])]
