"""Every collector, and how a request chooses among them."""

from collections.abc import Collection

from exporter.core.collector import discover

COLLECTORS = discover(
    *(f"exporter.{system}.collectors" for system in ("slurm", "workqueue", "pilots", "core"))
)
NAMES = tuple(dict.fromkeys(each.name for each in COLLECTORS))


def choose_collectors(collect: Collection[str], exclude: Collection[str]) -> frozenset[str]:
    """The names that `collect[]` and `exclude[]` leave. ValueError for an unknown one."""
    if unknown := {*collect, *exclude}.difference(NAMES):
        raise ValueError(f"no collector {min(unknown)[:64]!r}: choose among {' '.join(NAMES)}")
    parts = (each.name for each in COLLECTORS if each.part_of in exclude)
    return frozenset(collect or NAMES).difference(exclude, parts)
