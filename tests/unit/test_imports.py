"""Imports point one way, as docs/developer/architecture.md says."""

import ast
import graphlib

from tests.lab.sandbox import REPOSITORY

# Each may import from itself and from the rows above it.
LAYERS = (
    ("__init__", "sstat_helper"),
    ("core",),
    ("slurm", "workqueue"),
    ("pilots",),
    ("settings",),
    ("rules", "demo"),
    ("service", "assets"),
    ("reports",),
    ("web",),
    ("cli",),
    ("__main__",),
)
ROOT = REPOSITORY / "exporter"
MODULES = {path.relative_to(ROOT).with_suffix("").parts: path for path in ROOT.rglob("*.py")}


def imported_by(module):
    for node in ast.walk(ast.parse(MODULES[module].read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "exporter":
            parent = tuple(node.module.split(".")[1:])
            for alias in node.names:
                candidates = ((*parent, alias.name), parent, (*parent, "__init__"))
                yield next(each for each in candidates if each in MODULES)


def test_a_package_imports_only_from_the_layers_below_it():
    layer = {name: number for number, names in enumerate(LAYERS) for name in names}
    upward = [
        (module, other)
        for module in MODULES
        for other in imported_by(module)
        if other[0] != module[0] and layer[other[0]] >= layer[module[0]]
    ]
    assert upward == []


def test_no_modules_import_each_other():
    graph = {module: set(imported_by(module)) for module in MODULES}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(MODULES)
