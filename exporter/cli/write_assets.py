"""`hpc-exporter write-assets`."""

from pathlib import Path

import click

from exporter.cli.options import Command, complete_path


@click.command(
    "write-assets",
    cls=Command,
    examples=[
        "write-assets /etc/prometheus/hpc-exporter",
        "write-assets monitoring --rules.config=rules.yml --overwrite",
    ],
)
@click.argument("folder", type=Path, shell_complete=complete_path)
@click.option(
    "--rules.config",
    "config_file",
    type=Path,
    shell_complete=complete_path,
    metavar="FILE",
    help="A YAML file that tunes the rules: thresholds, disabled, partitions, scrape_job, labels "
    "and links.",
)
@click.option(
    "--no-workqueue",
    is_flag=True,
    help="Leave out the rules and dashboards of Work Queue and TaskVine, and remove earlier ones.",
)
@click.option("--overwrite", is_flag=True, help="Replace files that differ from the new ones.")
def write_assets(
    folder: Path, config_file: Path | None, no_workqueue: bool, overwrite: bool
) -> None:
    """Writes rules, dashboards and examples into FOLDER.

    The examples are systemd units, and settings for Prometheus, Alertmanager and the exporter.
    """
    from exporter import assets
    from exporter.rules import files
    from exporter.rules.tuning import Tuning

    tuning = files.load(config_file) if config_file else Tuning()
    for path in assets.write(folder, tuning, overwrite=overwrite, workqueue=not no_workqueue):
        click.echo(path)
