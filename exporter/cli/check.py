"""`hpc-exporter check`."""

import sys
from typing import Any

import click

from exporter.cli import process
from exporter.cli.options import Command, load_settings, with_settings


@click.command(
    cls=Command,
    usual_settings=["slurm.user", "slurm.command-folder"],
    examples=["check --config.file=/etc/hpc-exporter/config.yml"],
)
@with_settings
def check(**_: Any) -> None:
    """Tests each source, and says how to fix what fails. Exits with 1 on a fault."""
    from exporter.web.check import examine

    sys.exit(0 if process.run(examine(load_settings(), click.echo)) else 1)
