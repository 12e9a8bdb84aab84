"""`hpc-exporter write-assets`."""

from pathlib import Path

import click


@click.command("write-assets")
@click.argument("folder", type=Path)
@click.option(
    "--rules.config",
    "config_file",
    type=Path,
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
