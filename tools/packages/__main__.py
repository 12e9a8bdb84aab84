"""`make dist`."""

import argparse
import hashlib
import os
import platform
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from exporter import __version__
from tools.packages import formats, tree
from tools.packages.common import BuildError, run

_PROGRAMS = ("micromamba", "strip", "tar", "dpkg-deb", "rpmbuild")


def build(output: Path, release: int) -> list[Path]:
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise BuildError("the packages are for Linux on x86-64, and must be built there")
    if missing := [program for program in _PROGRAMS if not shutil.which(program)]:
        raise BuildError(f"install these programs first: {', '.join(missing)}")
    os.umask(0o022)
    output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor() as pool:
        work = Path(name).resolve()
        run(sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={work}")
        [wheel] = work.glob("*.whl")
        folder = work / f"hpc-exporter-{__version__}"
        tree.build(folder, wheel)
        packing = [
            pool.submit(formats.archive, folder, output),
            pool.submit(formats.deb, folder, output, release),
            pool.submit(formats.rpm, folder, output, release),
        ]
        built = [Path(shutil.copy(wheel, output)), *(each.result() for each in packing)]
    sums = (f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}\n" for path in built)
    (output / "SHA256SUMS").write_text("".join(sums))
    return built


def main() -> None:
    parser = argparse.ArgumentParser("python -m tools.packages")
    parser.add_argument("output", type=Path, help="the folder for the packages")
    parser.add_argument("--release", type=int, default=1, help="of the rpm and the deb")
    arguments = parser.parse_args()
    try:
        for path in build(arguments.output.resolve(), arguments.release):
            print(f"{path.stat().st_size / 1e6:5.1f} MB  {path}")
    except BuildError as error:
        sys.exit(str(error))


main()
