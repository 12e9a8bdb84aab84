"""Fetches real programs from Debian and conda-forge into the cache, once."""

import fcntl
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.lab import sandbox

SLURM_SUITES = {"22.05": "bookworm", "24.11": "trixie", "26.05": "forky"}
PROMETHEUS_SUITES = {2: "trixie", 3: "forky"}
_SLURM_PACKAGES = (
    "slurmctld,slurmd,slurmdbd,slurm-client,slurm-wlm-mysql-plugin,slurm-wlm-jwt-plugin,"
    "slurmrestd,munge,mariadb-server,mount,python3-minimal"
)


@dataclass(frozen=True)
class Tree:
    """A Debian system in a folder."""

    path: Path

    @property
    def libraries(self):
        return next(self.path.glob("usr/lib/*-linux-gnu"))

    def command(self, program):
        """Runs one of the tree's programs on this machine's files, with the tree's libraries."""
        loader = next(self.libraries.glob("ld-linux-*"))
        search = f"{self.libraries}:{self.libraries}/slurm-wlm"
        return [str(loader), "--library-path", search, str(self.path / "usr/bin" / program)]


def cached(name, fetch):
    """The cache's folder of this name, filled by the command `fetch(folder)` if it is new."""
    sandbox.enter()
    folder = sandbox.CACHE / name
    with open(sandbox.CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            done = subprocess.run(
                sandbox.outside(*fetch(folder)), capture_output=True, text=True, timeout=1800
            )
            if done.returncode:
                raise sandbox.UnavailableError(f"cannot fetch {name}: {done.stderr[-600:]}")
            (folder / ".complete").touch()
    return sandbox.PROGRAMS / name


def debian(name, suite, packages, variant="apt"):
    def fetch(folder):
        sandbox.need_host_tool("mmdebstrap", "mmdebstrap")
        options = [f"--variant={variant}", f"--include={packages}"]
        # mmdebstrap reads none of apt's settings, and a mirror that is a snapshot needs this one.
        expiry = _apt("apt-config", "dump", "Acquire::Check-Valid-Until")
        options += [f"--aptopt={line}" for line in expiry]
        mirrors = _apt("apt-get", "indextargets", "--format=$(REPO_URI)", "Label: Debian")
        return ["unshare", "--mount", "mmdebstrap", *options, suite, folder, *mirrors[:1]]

    return Tree(cached(name, fetch))


def _apt(*command):
    return subprocess.run(command, capture_output=True, text=True, timeout=60).stdout.splitlines()


def conda(name, *packages):
    def fetch(folder):
        if not shutil.which("micromamba"):
            raise sandbox.UnavailableError(f"{name} comes from conda-forge: install micromamba")
        return ["micromamba", "create", "-qy", "-p", folder, "-c", "conda-forge", *packages]

    return cached(name, fetch)


def slurm(release):
    suite = SLURM_SUITES[release]
    return debian(suite, suite, _SLURM_PACKAGES)


def monitoring(release=3):
    """Prometheus of this major release, promtool, Alertmanager and amtool."""
    suite, packages = PROMETHEUS_SUITES[release], "prometheus,prometheus-alertmanager"
    return debian(f"prometheus-{release}", suite, packages, "extract")


def cctools():
    return conda("cctools", "ndcctools=7.16.4")


def parsl():
    return _for_cctools_python("parsl", "2026.11.30")


def coffea():
    return _for_cctools_python("coffea", "2026.9.0")


def _for_cctools_python(package, version):
    """A folder for PYTHONPATH, with a package from PyPI for CCTools' Python."""
    cctools()
    pip = [sandbox.CACHE / "cctools/bin/python", "-m", "pip", "install", "--quiet", "--target"]
    return cached(package, lambda folder: [*pip, folder, f"{package}=={version}"])
