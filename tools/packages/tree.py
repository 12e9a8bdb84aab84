"""The folder that the archive holds, and that the rpm and the deb install."""

import os
import shutil
from pathlib import Path

from tools.packages import runtime
from tools.packages.common import REPOSITORY, BuildError, Component

# Each folder of the tree, and the repository's files that go into it.
_COPIES = {
    ".": ("LICENSE", "README.md", "CHANGELOG.md", "docs"),
    "bin": ("packaging/bin/*",),
    "share": ("packaging/config.yml", "packaging/ansible"),
    "share/systemd": ("packaging/*.service", "packaging/*.socket"),
    "share/prometheus": ("prometheus/*.yml",),
}


def build(tree: Path, wheel: Path) -> None:
    components = runtime.build(tree / "python", wheel)
    _write_licenses(tree / "licenses", components)
    for folder, patterns in _COPIES.items():
        (tree / folder).mkdir(parents=True, exist_ok=True)
        for source in (path for pattern in patterns for path in REPOSITORY.glob(pattern)):
            copy = shutil.copytree if source.is_dir() else shutil.copy
            copy(source, tree / folder / source.name)
    for path in [tree, *tree.rglob("*")]:
        if not path.is_symlink():  # only the owner may change what runs as SlurmUser
            path.chmod(0o755 if os.access(path, os.X_OK) else 0o644)


def _write_licenses(folder: Path, components: list[Component]) -> None:
    rows = ["name\tversion\tlicense\tSHA-256 of the package that it came from\n"]
    for name, version, license, sha256, texts in components:
        if not texts:
            raise BuildError(f"{name} {version} has no licence text, so it cannot be bundled")
        (folder / name).mkdir(parents=True)
        base = os.path.commonpath([text.parent for text in texts])
        for text in texts:
            shutil.copy(text, folder / name / str(text.relative_to(base)).replace("/", "-"))
        rows.append(f"{name}\t{version}\t{license}\t{sha256}\n")
    (folder / "bundled.tsv").write_text("".join(rows))
