"""`hpc-exporter once`."""

import os
import stat
import sys
import time
from typing import Any

import click

from exporter.cli import process
from exporter.cli.options import Command, load_settings, with_settings
from exporter.core.encoding import Encoder
from exporter.core.errors import SettingsError
from exporter.core.target import Answer
from exporter.core.words import printable_exposition
from exporter.service import NAMES, Service, choose_collectors
from exporter.settings.schema import Settings


@click.command(
    cls=Command,
    usual_settings=["demo", "slurm.user", "slurm.jobs-file"],
    examples=["once --demo --collect queue", "once --slurm.user=me > metrics.txt"],
)
@click.option("--collect", multiple=True, type=click.Choice(NAMES), help="Run only this collector.")
@click.option("--exclude", multiple=True, type=click.Choice(NAMES), help="Skip this collector.")
@click.option("--cluster", metavar="NAME", help="Read this named cluster of the settings file.")
@with_settings
def once(collect: list[str], exclude: list[str], cluster: str | None, **_: Any) -> None:
    """Prints the metrics once. Exits with 1 if a source failed."""
    settings = load_settings()
    answer = process.run(_collect(settings, choose_collectors(collect, exclude), cluster))
    pieces = Encoder().encode(answer.parts).pieces
    if _may_reach_a_terminal():
        pieces = [printable_exposition(piece.decode()).encode() for piece in pieces]
    sys.stdout.buffer.writelines(pieces)
    sys.stdout.flush()
    sys.exit(0 if answer.is_healthy else 1)


def _may_reach_a_terminal() -> bool:
    """Also through a pipe that a person typed, as in `once | grep`. A file gets exact labels."""
    output = sys.stdout.fileno()
    return os.isatty(output) or (os.isatty(2) and not stat.S_ISREG(os.fstat(output).st_mode))


async def _collect(settings: Settings, collectors: frozenset[str], cluster: str | None) -> Answer:
    async with Service(settings, authenticated=False, once=True) as service:
        target = service.clusters.get(cluster) if cluster else service.metrics
        if target is None:
            raise SettingsError(f"--cluster: the settings have no cluster {cluster!r}")
        if not target.collectors:
            raise SettingsError("the settings hold only /probe targets: name one with --cluster")
        deadline = time.monotonic() + settings.refresh.timeout + 1
        return await target.collect(deadline, collectors)
