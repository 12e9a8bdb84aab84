"""Every setting. `loading` fills these from YAML, the environment and flags."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, field

from exporter.core.source import RefreshSettings
from exporter.settings.values import Address, Section
from exporter.slurm.settings import SlurmSettings
from exporter.workqueue.settings import WorkQueueSettings


class WebSettings(Section, frozen=True):
    listen_address: Annotated[Address, Meta(description="Where to serve.")] = Address(
        "127.0.0.1", 9341
    )
    config_file: Annotated[
        Path | None,
        Meta(description="TLS and bcrypt users, in the Prometheus exporter-toolkit format."),
    ] = field(default=None, name="config.file")


class LogSettings(Section, frozen=True):
    level: Annotated[
        Literal["debug", "info", "warning", "error"],
        Meta(description="Log from this level up: debug, info, warning or error."),
    ] = "info"


class CollectorSettings(Section, frozen=True):
    disable: Annotated[
        tuple[str, ...],
        Meta(description="A collector to turn off, such as 'share'. Its sources are not read."),
    ] = ()


class StateSettings(Section, frozen=True):
    directory: Annotated[
        Path | None,
        Meta(
            description="Where to store how far Slurm's jobs are counted, so that a restart loses "
            "none. Default: $STATE_DIRECTORY, else nothing is stored."
        ),
    ] = None


class Settings(Section, frozen=True):
    demo: Annotated[bool, Meta(description="Read recordings in place of a real cluster.")] = False
    log: LogSettings = LogSettings()
    web: WebSettings = WebSettings()
    refresh: RefreshSettings = RefreshSettings()
    collectors: CollectorSettings = CollectorSettings()
    state: StateSettings = StateSettings()
    slurm: SlurmSettings = SlurmSettings()
    clusters: dict[str, SlurmSettings] = field(default_factory=dict)
    workqueue: WorkQueueSettings = WorkQueueSettings()
