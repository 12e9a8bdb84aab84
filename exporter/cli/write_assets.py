"""`hpc-exporter write-assets`."""

from pathlib import Path

import click


@click.command("write-assets")
@click.argument("folder", type=Path)
@click.option("--overwrite", is_flag=True, help="Replace files that differ from the shipped ones.")
def write_assets(folder: Path, overwrite: bool) -> None:
    """Writes the dashboards and rules into FOLDER."""
    from exporter import assets

    for path in assets.write(folder, overwrite=overwrite):
        click.echo(path)
