"""What slurm.conf means for the exporter."""

from msgspec import Struct

# Stands in `private_data` where the setting cannot be read.
UNREADABLE = "unreadable"


class SlurmConfig(Struct, frozen=True):
    """What a cluster's configuration means for the exporter."""

    version: str = ""
    private_data: frozenset[str] = frozenset()  # lower case
    account: str = ""  # whom Slurm takes the exporter for
    is_operator: bool = False  # PrivateData hides nothing from it
    is_slurm_user: bool = False  # root or SlurmUser: may read every job's usage
    has_accounting: bool = False
    enforces_limits: bool = False  # else slurmctld counts no use against them
    has_fair_share: bool = False
    tracks_gpus: bool = False  # GPUs are in each job's TRES
    gathers_usage: bool = False
    min_job_age: float = 300
