"""`make dist`."""

import argparse
import hashlib
import os
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from exporter import __version__
from tools.packages import formats, needs, tree
from tools.packages.common import BuildError, run


def build(output: Path, release: int, chosen: list[str]) -> list[Path]:
    os.umask(0o022)
    output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor() as pool:
        work = Path(name).resolve()
        run(sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={work}")
        [wheel] = work.glob("*.whl")
        folder = work / f"hpc-exporter-{__version__}"
        if chosen != ["wheel"]:
            tree.build(folder, wheel)
        packers = {
            "wheel": lambda: Path(shutil.copy(wheel, output)),
            "archive": lambda: formats.archive(folder, output),
            "deb": lambda: formats.deb(folder, output, release),
            "rpm": lambda: formats.rpm(folder, output, release),
        }
        packing = [pool.submit(packers[name]) for name in chosen]
        built = [each.result() for each in packing]
    # Packages of an earlier call, in other formats, keep their line.
    packages = sorted(filter(Path.is_file, output.glob("hpc[-_]exporter[-_]*")))
    sums = (f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}\n" for path in packages)
    (output / "SHA256SUMS").write_text("".join(sums))
    return built


def main() -> None:
    parser = argparse.ArgumentParser("python -m tools.packages")
    parser.add_argument("output", type=Path, help="the folder for the packages")
    parser.add_argument("formats", nargs="*", help=f"{', '.join(needs.PROGRAMS)}. Default: all")
    parser.add_argument("--release", type=int, default=1, help="of the rpm and the deb")
    arguments = parser.parse_args()
    chosen = needs.checked_formats(arguments.formats)
    try:
        for path in build(arguments.output.resolve(), arguments.release, chosen):
            print(f"{path.stat().st_size / 1e6:5.1f} MB  {path}")
    except BuildError as error:
        sys.exit(str(error))


main()
