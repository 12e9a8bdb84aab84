"""The first line of the log: where the exporter serves, as whom, and what it will read."""

import asyncio
import os
import re
from pathlib import Path

from exporter import __version__
from exporter.core.background import Lane
from exporter.core.errors import SourceError
from exporter.core.files import read_text
from exporter.service import Service
from exporter.slurm.backends.base import Ability
from exporter.slurm.backends.commands import own_account
from exporter.slurm.system import Slurm

# Where Slurm's commands look, the second on a cluster without configuration files.
_USUAL_CONFS = (Path("/etc/slurm/slurm.conf"), Path("/run/slurm/conf/slurm.conf"))
_CLUSTER_NAME = re.compile(r'^[ \t]*ClusterName[ \t]*=[ \t]*"?([\w.-]+)', re.I | re.M)
_PATIENCE = 1.0
_MAX_FILES = 3


async def greeting(service: Service, address: str) -> str:
    """It asks no daemon: with no request, nothing is read."""
    clusters = [name or await _name(each.slurm) for name, each in service.slurm.items()]
    names = [name for each in service.by_path().values() for name in each.sources.by_name]
    files = [name for name in names if name.startswith("file:")]
    if len(files) > _MAX_FILES:
        names = [*(name for name in names if name not in files), f"{len(files)} files"]
    return (
        f"hpc-exporter {__version__} serves {address}/ and {address}/metrics; "
        f"cluster: {', '.join(clusters) or 'none'}; account: {own_account()}; "
        f"sources: {', '.join(dict.fromkeys(names))}"
    )


async def _name(slurm: Slurm) -> str:
    if not slurm.can(Ability.LIVE):
        return "from saved files"
    if slurm.settings.rest_url:
        return "that of --slurm.rest-url"
    try:
        async with asyncio.timeout(_PATIENCE):  # slurm.conf is often on NFS
            name = await Lane().run(_name_in_conf, slurm.settings.conf)
    except (TimeoutError, OSError, SourceError):
        name = None
    return name or "the one that squeue reaches"


def _name_in_conf(chosen: Path | None) -> str | None:
    given = chosen or os.environ.get("SLURM_CONF")
    path = Path(given) if given else next(filter(Path.exists, _USUAL_CONFS), None)
    names = _CLUSTER_NAME.findall(read_text(path)) if path else []
    return names[-1].lower() if names else None
