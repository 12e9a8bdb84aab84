"""What slurm.conf means for the exporter."""

from msgspec import Struct

from exporter.slurm.cluster_model import JobDefaults
from exporter.slurm.memory_kinds import MemoryKinds

# Stands in `private_data` where the setting cannot be read.
UNREADABLE = "unreadable"


class RateLimit(Struct, frozen=True):
    """What slurmctld allows each user (`rl_enable`), in requests."""

    per_second: float
    burst: int


class SlurmConfig(Struct, frozen=True):
    """What a cluster's configuration means for the exporter."""

    version: str = ""
    cluster_name: str = ""
    controllers: tuple[str, ...] = ()  # hosts, the primary first
    private_data: frozenset[str] = frozenset()  # lower case
    account: str = ""  # whom Slurm takes the exporter for
    is_operator: bool | None = False  # PrivateData hides nothing from it; None if not known
    is_slurm_user: bool = False  # root or SlurmUser: may read every job's usage
    has_sstat_helper: bool = False  # so may any other account
    has_accounting: bool = False
    enforces_limits: bool = False  # else slurmctld counts no use against them
    has_fair_share: bool = False
    tracks_gpus: bool = False  # GPUs are in each job's TRES
    gathers_usage: bool = False
    memory_kinds: MemoryKinds = MemoryKinds()
    job_defaults: JobDefaults | None = None  # None if they cannot be read
    schedules_memory: bool = True
    min_job_age: float = 300
    rate_limit: RateLimit | None = None  # None also where the account is exempt

    def hides(self, *words: str) -> bool | None:
        """Whether one of these words of PrivateData hides records from the exporter's account."""
        if self.is_operator or self.private_data.isdisjoint((*words, UNREADABLE)):
            return False
        return None if self.is_operator is None or UNREADABLE in self.private_data else True
