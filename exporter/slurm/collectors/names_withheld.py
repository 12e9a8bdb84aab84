"""Whether jobs and users are named. `hpc_exporter_withheld` says the same of each collector."""

from exporter.core.collector import PUBLIC, Collector
from exporter.core.metrics import Samples, Table
from exporter.slurm import privacy
from exporter.slurm.inputs import IS_LIVE

WITHHELD = Table("queue").gauge(
    "hpc_exporter_names_withheld",
    "1 if series that name a job or a user are withheld, because PrivateData hides them from users "
    "or could not be read.",
)


def build(names_allowed: bool, _: bool) -> Samples:
    samples = Samples()
    samples.set(WITHHELD, (), not names_allowed)
    return samples


COLLECTOR = Collector("queue", inputs=[privacy.NAMES_ALLOWED, IS_LIVE], privacy=PUBLIC, build=build)
