"""Every setting. `loading` fills these from YAML, the environment and flags."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, field

from exporter.core.settings import Address, Section
from exporter.core.source import RefreshSettings
from exporter.slurm.settings import SlurmSettings
from exporter.workqueue.settings import WorkQueueSettings


class WebSettings(Section, frozen=True):
    listen_address: Annotated[
        Address, Meta(description="The address and port to listen on. ':9341' means all addresses.")
    ] = Address("127.0.0.1", 9341)
    config_file: Annotated[
        Path | None,
        Meta(
            description="A file that turns on TLS and passwords, in the format of Prometheus's "
            "exporter-toolkit."
        ),
    ] = field(default=None, name="config.file")
    allow_user: Annotated[
        tuple[str, ...],
        Meta(
            description="An account of this host that may ask without a password, besides the "
            "exporter's own and root. Give a name, a uid, or '*' for everyone."
        ),
    ] = ("prometheus",)


class LogSettings(Section, frozen=True):
    level: Annotated[
        Literal["debug", "info", "warning", "error"],
        Meta(description="The lowest level of messages to log: debug, info, warning or error."),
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
            description="A folder in which the exporter records which jobs it has counted, so "
            "that a restart loses none. Default: $STATE_DIRECTORY, or else "
            "$XDG_STATE_HOME/hpc-exporter, or else ~/.local/state/hpc-exporter."
        ),
    ] = None


class RulesSettings(Section, frozen=True):
    config: Annotated[
        Path | None,
        Meta(
            description="The YAML file with which `write-assets` tunes the rules. Reports then use "
            "its thresholds too."
        ),
    ] = None


class Settings(Section, frozen=True):
    demo: Annotated[
        bool,
        Meta(
            description="Read a recorded example cluster in place of a real one. Its usage, one "
            "waiting job and the growth of its counters are made up."
        ),
    ] = False
    log: LogSettings = LogSettings()
    web: WebSettings = WebSettings()
    refresh: RefreshSettings = RefreshSettings()
    collectors: CollectorSettings = CollectorSettings()
    state: StateSettings = StateSettings()
    rules: RulesSettings = RulesSettings()
    slurm: SlurmSettings = SlurmSettings()
    clusters: dict[str, SlurmSettings] = field(default_factory=dict)
    workqueue: WorkQueueSettings = WorkQueueSettings()
