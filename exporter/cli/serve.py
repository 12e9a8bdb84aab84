"""`hpc-exporter` without a command name. It is also the group of the other commands."""

from typing import Any

import click

from exporter import __version__
from exporter.cli import process
from exporter.cli.options import MainCommand, load_settings, with_settings


@click.group(
    cls=MainCommand,
    usual_settings=["demo", "web.listen-address", "web.config.file", "slurm.user"],
    examples=["status --demo", "job --help", "--config.file=/etc/hpc-exporter/config.yml"],
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="hpc-exporter")
@with_settings
def serve(**_: Any) -> None:
    """Monitors Slurm, Work Queue and TaskVine.

    Without a command, it serves metrics for Prometheus and web pages for people.
    """
    if click.get_current_context().invoked_subcommand is None:
        from exporter.web import server  # `once` starts faster without the web server

        process.run(server.serve(load_settings()))
