"""What every step of the build needs."""

import subprocess
from pathlib import Path
from typing import NamedTuple

REPOSITORY = Path(__file__).resolve().parents[2]
PACKAGING = REPOSITORY / "packaging"
PREFIX = Path("/opt/hpc-exporter")


class BuildError(Exception):
    """Its message is for the person who runs the build."""


class Component(NamedTuple):
    """Something of other people's that is bundled."""

    name: str
    version: str
    license: str
    sha256: str  # of the file that it was installed from
    license_files: list[Path]


def run(*command: str | Path) -> None:
    done = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    if done.returncode:
        raise BuildError(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
