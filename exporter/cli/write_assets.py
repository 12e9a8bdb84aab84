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
    help="A YAML file that tunes the rules: scrape_job, disabled, thresholds, labels and links.",
)
@click.option("--overwrite", is_flag=True, help="Replace files that differ from the new ones.")
def write_assets(folder: Path, config_file: Path | None, overwrite: bool) -> None:
    """Writes rules, dashboards and examples into FOLDER.

    The examples are systemd units, and settings for Prometheus, Alertmanager and the exporter.
    """
    from exporter import assets
    from exporter.rules import files
    from exporter.rules.tuning import Tuning

    tuning = files.load(config_file) if config_file else Tuning()
    for path in assets.write(folder, tuning, overwrite=overwrite):
        click.echo(path)
