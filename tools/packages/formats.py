"""Packs the tree as an archive, a deb and an rpm. Each function returns the file that it made."""

import shutil
import string
import tempfile
import tomllib
from pathlib import Path

from exporter import __version__
from tools.packages.common import PACKAGING, PREFIX, REPOSITORY, run

_SUMMARY = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["description"]
_SCRIPTS = PACKAGING / "scripts"
_DEB_SCRIPTS = {
    "preinst": "before-install.sh",
    "postinst": "after-install.sh",
    "prerm": "before-removal.sh",
    "postrm": "after-removal.sh",
}
_CONFIGURATION = "etc/hpc-exporter/config.yml"
_UNITS = ("hpc-exporter.service", "hpc-exporter-sstat.service", "hpc-exporter-sstat.socket")


def archive(tree: Path, output: Path) -> Path:
    path = output / f"{tree.name}-linux-x86_64.tar.gz"
    owner = ("--owner=0", "--group=0", "--numeric-owner")
    run("tar", "-czf", path, "--sort=name", *owner, "-C", tree.parent, tree.name)
    return path


def deb(tree: Path, output: Path, release: int) -> Path:
    path = output / f"hpc-exporter_{__version__}-{release}_amd64.deb"
    with tempfile.TemporaryDirectory(dir=tree.parent) as work:
        root = _system_root(tree, Path(work))
        control = string.Template((PACKAGING / "deb-control").read_text()).substitute(
            version=__version__,
            release=release,
            summary=_SUMMARY,
            kibibytes=sum(each.lstat().st_size for each in root.rglob("*")) >> 10,
        )
        (root / "DEBIAN").mkdir()
        (root / "DEBIAN/control").write_text(control)
        (root / "DEBIAN/conffiles").write_text(f"/{_CONFIGURATION}\n")
        for name, script in _DEB_SCRIPTS.items():
            shutil.copyfile(_SCRIPTS / script, root / "DEBIAN" / name).chmod(0o755)
        run("dpkg-deb", "--root-owner-group", "-Zgzip", "-z6", "--build", root, path)
    return path


def rpm(tree: Path, output: Path, release: int) -> Path:
    path = output / f"hpc-exporter-{__version__}-{release}.x86_64.rpm"
    with tempfile.TemporaryDirectory(dir=tree.parent) as work:
        macros = {
            "_topdir": work,
            "_dbpath": work,
            "_rpmdir": output,
            "_rpmfilename": path.name,
            "our_version": __version__,
            "our_release": release,
            "our_summary": _SUMMARY,
            "our_root": _system_root(tree, Path(work)),
            "our_scripts": _SCRIPTS,
        }
        defined = (f"--define={name} {value}" for name, value in macros.items())
        run("rpmbuild", "-bb", "--target=x86_64-linux", *defined, PACKAGING / "hpc-exporter.spec")
    return path


def _system_root(tree: Path, work: Path) -> Path:
    """The files of a package, in their places under a new root folder."""
    root = work / "root"
    shutil.copytree(tree, root / PREFIX.relative_to("/"), symlinks=True)
    copies = {f"usr/lib/systemd/system/{unit}": f"systemd/{unit}" for unit in _UNITS}
    for place, source in (copies | {_CONFIGURATION: "config.yml"}).items():
        (root / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(tree / "share" / source, root / place)
    (root / "usr/bin").mkdir()
    (root / "usr/bin/hpc-exporter").symlink_to(PREFIX / "bin/hpc-exporter")
    return root
