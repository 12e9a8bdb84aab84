"""What each format needs on the building host. It runs before `make dist` installs anything."""

import platform
import shutil
import sys

_FOR_THE_TREE = ("micromamba", "strip")
PROGRAMS = {
    "wheel": (),
    "archive": (*_FOR_THE_TREE, "tar"),
    "deb": (*_FOR_THE_TREE, "dpkg-deb"),
    "rpm": (*_FOR_THE_TREE, "rpmbuild"),
}
_ORIGINS = {
    "micromamba": "it is one file, from https://mamba.readthedocs.io",
    "strip": "install the package binutils",
    "tar": "install the package tar",
    "dpkg-deb": "install the package dpkg",
    "rpmbuild": "install the package rpm (Debian, Ubuntu) or rpm-build",
}


def missing(formats: list[str]) -> list[str]:
    """One line for each thing that keeps these formats from being built here."""
    if unknown := [name for name in formats if name not in PROGRAMS]:
        return [f"There is no format {unknown[0]!r}. Choose from: {', '.join(PROGRAMS)}."]
    if set(formats) != {"wheel"} and (sys.platform, platform.machine()) != ("linux", "x86_64"):
        return ["Only the wheel can be built here. The other formats need Linux on x86-64."]
    absent = [program for program in _ORIGINS if not shutil.which(program)]
    lines = [
        f"{program} is missing (for {', '.join(needing)}): {_ORIGINS[program]}."
        for program in absent
        if (needing := [name for name in formats if program in PROGRAMS[name]])
    ]
    if lines:
        possible = [name for name, needs in PROGRAMS.items() if not set(needs) & set(absent)]
        lines.append(f'This works already: make dist FORMAT="{" ".join(possible)}"')
    return lines


def checked_formats(given: list[str]) -> list[str]:
    """The formats to build, by default all. It exits if one of them cannot be built."""
    formats = list(dict.fromkeys(" ".join(given).replace(",", " ").split() or PROGRAMS))
    if lines := missing(formats):
        sys.exit("\n".join(lines))
    return formats


if __name__ == "__main__":
    checked_formats(sys.argv[1:])
