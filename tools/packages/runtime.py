"""A Python that runs from any folder, with the exporter and its libraries."""

import json
import re
import shutil
from importlib import metadata
from pathlib import Path

from tools.packages.common import PACKAGING, PREFIX, REPOSITORY, BuildError, Component, run

LOCK = PACKAGING / "python.lock"
NEWEST_GLIBC_MINOR = 28
_LICENSE_FILE = re.compile(r"\.dist-info/licenses/|/(LICEN[CS]E|COPYING|NOTICE)[^/]*$")

# Tools for developers, and the modules whose libraries python.lock leaves out.
_UNUSED = (
    *("bin/*", "compiler_compat", "conda-meta", "etc", "include", "man", "share", "ssl"),
    *("lib/*.a", "lib/cmake", "lib/pkgconfig", "lib/libpython*"),
)
_UNUSED_MODULES = (
    *("config-*", "curses", "ensurepip", "idlelib", "pydoc_data", "sqlite3", "test", "tkinter"),
    *("turtle*", "venv", "site-packages/bin", "site-packages/*.dist-info/direct_url.json"),
    *(f"lib-dynload/{name}*" for name in ("_curses", "_sqlite3", "_tkinter", "readline")),
    *(f"lib-dynload/{name}*" for name in ("_ctypes_test", "_test", "_xxtest", "xx")),
    *("site-packages/pip", "site-packages/pip-*", "site-packages/*.pth", "**/__pycache__"),
)


def build(folder: Path, wheel: Path) -> list[Component]:
    components = _install_python(folder)
    python = (folder / "bin/python3").resolve()
    library = folder / "lib" / python.name
    components += _install_wheels(python, library / "site-packages", wheel)
    _remove(folder, _UNUSED, kept={python, folder / "bin/python3"})
    _remove(library, _UNUSED_MODULES, kept=set())
    run("strip", "--strip-debug", python, *library.glob("lib-dynload/*.so"))
    # Nobody may write here later. A hash, unlike a file's time, survives packing.
    compiling = ("-qf", "-j0", "--invalidation-mode=checked-hash", "-s", folder)
    run(python, "-IBm", "compileall", *compiling, "-p", PREFIX / "python", library)
    shutil.copy(REPOSITORY / "exporter/__main__.py", folder / "bin/hpc-exporter")
    return components


def _install_python(folder: Path) -> list[Component]:
    lines = (line for line in LOCK.read_text().splitlines() if line and line[0] != "#")
    pins = dict(line.split() for line in lines)
    # OpenSSL loads its settings from the prefix, so that must be a path which only root can make.
    where = (f"--prefix={folder}", f"--relocate-prefix={PREFIX / 'python'}", "--always-copy")
    channel = ("--override-channels", "--channel=conda-forge")
    run("micromamba", "create", "--yes", "--no-deps", "--no-pyc", *where, *channel, *pins)
    components = []
    for path in sorted(folder.glob("conda-meta/*.json")):
        record = json.loads(path.read_text())
        pin, sha256 = "{name}={version}={build}".format_map(record), record["sha256"]
        if pins.get(pin) != sha256:
            raise BuildError(f"{pin} has the SHA-256 {sha256}, which is not the one in {LOCK}")
        licenses = Path(record["extracted_package_dir"], "info/licenses")
        texts = sorted(each for each in licenses.rglob("*") if each.is_file())
        components.append(
            Component(record["name"], record["version"], record["license"], sha256, texts)
        )
    return [each for each in components if each.name != "pip"]  # only the build uses it


def _install_wheels(python: Path, target: Path, wheel: Path) -> list[Component]:
    report = wheel.with_name("report.json")
    tags = ["manylinux2014", *(f"manylinux_2_{n}" for n in range(5, NEWEST_GLIBC_MINOR + 1))]
    run(
        *(python, "-IBm", "pip", "install", f"--target={target}"),
        *(f"--platform={tag}_x86_64" for tag in reversed(tags)),
        *("--only-binary=:all:", "--no-compile", f"--report={report}"),
        *("--constraint=requirements.lock", wheel),
    )
    components = []
    for item in json.loads(report.read_text())["install"]:
        if not item["requested"]:
            sha256 = item["download_info"]["archive_info"]["hashes"]["sha256"]
            components.append(_describe_wheel(item["metadata"]["name"], target, sha256))
    return sorted(components)


def _describe_wheel(name: str, target: Path, sha256: str) -> Component:
    [installed] = metadata.distributions(name=name, path=[str(target)])
    fields = installed.metadata.json
    classified = [
        each.rpartition(" :: ")[2]
        for each in fields.get("classifier", ())
        if each.startswith("License")
    ]
    license = fields.get("license_expression") or fields.get("license") or ", ".join(classified)
    texts = [target / path for path in installed.files or () if _LICENSE_FILE.search(str(path))]
    return Component(name, installed.version, str(license).partition("\n")[0], sha256, texts)


def _remove(folder: Path, patterns: tuple[str, ...], kept: set[Path]) -> None:
    for pattern in patterns:
        for path in set(folder.glob(pattern)) - kept:
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()
