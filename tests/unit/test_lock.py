"""requirements.lock fits pyproject.toml. If it does not, run `make lock`."""

import tomllib
from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.lab.sandbox import REPOSITORY

LINES = (REPOSITORY / "requirements.lock").read_text().splitlines()


def applies(requirement, extras=()):
    marker = requirement.marker
    return not marker or any(marker.evaluate({"extra": each}) for each in ("", *extras))


def test_it_pins_what_the_project_needs_and_nothing_else():
    pins = [Requirement(line) for line in LINES if not line.startswith("#")]
    locked = {pin.name: str(pin.specifier).removeprefix("==") for pin in pins if applies(pin)}
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    declared = project["dependencies"] + project["optional-dependencies"]["dev"]
    wanted, needed = list(map(Requirement, declared)), set()
    while wanted:
        requirement = wanted.pop()
        name = canonicalize_name(requirement.name)
        assert name in locked
        assert requirement.specifier.contains(locked[name], prereleases=True), requirement
        if name not in needed:
            needed.add(name)
            its_own = map(Requirement, metadata.requires(name) or ())
            wanted += [each for each in its_own if applies(each, requirement.extras)]
    assert needed == locked.keys()


def test_it_names_no_registry():
    assert not [line for line in LINES if "://" in line or line.startswith("-")]
