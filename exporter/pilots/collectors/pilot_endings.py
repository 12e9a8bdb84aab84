"""Worker jobs that have ended."""

import time

from exporter.core.collector import Collector
from exporter.core.inputs import SERVING, Kept
from exporter.core.metrics import Samples
from exporter.pilots.endings import PilotEndings
from exporter.pilots.inputs import FOUND, SURVEY, Found
from exporter.pilots.survey import Survey
from exporter.slurm import privacy
from exporter.slurm.config import SlurmConfig
from exporter.slurm.inputs import CONFIG, SETTINGS
from exporter.slurm.settings import SlurmSettings


def build(
    _: bool,
    kept: list[PilotEndings],
    settings: SlurmSettings,
    surveyed: Survey,
    found: Found,
    config: SlurmConfig,
) -> Samples:
    kept[:] = kept or [PilotEndings(time.time(), settings.new_counter_hold)]
    return kept[0].update(surveyed, found.pilots, config)


COLLECTOR = Collector(
    "pilot",
    inputs=[SERVING, Kept(list), SETTINGS, SURVEY, FOUND, CONFIG],
    privacy=privacy.JOBS,
    build=build,
)
