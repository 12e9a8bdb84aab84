"""What slurm.conf means for the exporter."""

import enum
import re

from msgspec import Struct

from exporter.slurm.cluster import JobDefaults


class MemoryKind(enum.StrEnum):
    RESIDENT = "resident"  # the sum of the processes' RSS, so a shared page counts for each
    PROPORTIONAL = "proportional"  # UsePSS: processes divide a shared page among them
    UNSHARED = "unshared"  # NoShared: shared pages are left out
    WITHOUT_CACHE = "without_cache"
    WITH_CACHE = "with_cache"
    MAYBE_WITH_CACHE = "maybe_with_cache"  # it depends on each node's version of cgroups
    UNKNOWN = "unknown"

    @property
    def shows_need(self) -> bool:
        """Otherwise the figure is an upper bound: the kernel frees the file cache on demand."""
        return self not in (self.WITH_CACHE, self.MAYBE_WITH_CACHE, self.UNKNOWN)


class MemoryKinds(Struct, frozen=True):
    """`used` is sstat's TRESUsageInTot. `peak` is MaxRSS, and also sacct's TRESUsageInTot."""

    used: MemoryKind = MemoryKind.UNKNOWN
    peak: MemoryKind = MemoryKind.UNKNOWN


def memory_kinds(version: str, plugin: str, parameters: str, cgroup_plugin: str) -> MemoryKinds:
    """From SLURM_VERSION, JobAcctGatherType, JobAcctGatherParams and cgroup.conf's CgroupPlugin."""
    parameters = parameters.lower()
    if "linux" in plugin:
        if "usepss" in parameters:
            return MemoryKinds(MemoryKind.PROPORTIONAL, MemoryKind.PROPORTIONAL)
        kind = MemoryKind.UNSHARED if "noshare" in parameters else MemoryKind.RESIDENT
        return MemoryKinds(kind, kind)
    numbers = re.match(r"([0-9]{2})\.([0-9]{1,2})", version)
    if "cgroup" not in plugin or not numbers:
        return MemoryKinds()
    release = int(numbers[1]), int(numbers[2])
    # Version 1 reads total_rss, and from 24.11 memory.max_usage_in_bytes for the peak.
    peak_has_cache_in_v1 = release >= (24, 11)
    # Version 2 reads memory.current from 23.11, and memory.peak from 24.11.
    subtracts_cache = release >= (25, 11) and "no_file_cache" in parameters
    has_cache_in_v2 = release >= (23, 11) and not subtracts_cache
    return MemoryKinds(
        used=_by_cgroup(cgroup_plugin, False, has_cache_in_v2),
        peak=_by_cgroup(cgroup_plugin, peak_has_cache_in_v1, has_cache_in_v2),
    )


def _by_cgroup(plugin: str, has_cache_in_v1: bool, has_cache_in_v2: bool) -> MemoryKind:
    if plugin == "cgroup/v1":
        has_cache = has_cache_in_v1
    elif plugin == "cgroup/v2" or has_cache_in_v1 == has_cache_in_v2:
        has_cache = has_cache_in_v2
    else:
        return MemoryKind.MAYBE_WITH_CACHE
    return MemoryKind.WITH_CACHE if has_cache else MemoryKind.WITHOUT_CACHE


def has_topology(plugin: str) -> bool:
    """Whether a job's nodes must lie together in the network."""
    return bool(re.search("tree|block|ring|torus3d", plugin))


USUAL_SAMPLE_SECONDS = 30


def sample_seconds(frequency: str) -> int:
    """From JobAcctGatherFrequency, such as `30` or `energy=10,task=15`."""
    found = re.search(r"(?:^|task=)([1-9][0-9]{0,8})", frequency)
    return int(found[1]) if found else USUAL_SAMPLE_SECONDS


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
    enforces_limits: bool | None = False  # else slurmctld counts no use against them
    has_safe_limits: bool = False  # a job starts only if a budget covers its whole time limit
    has_fair_share: bool = False
    tracks_gpus: bool = False  # GPUs are in each job's TRES
    gathers_usage: bool = False
    sample_seconds: int = USUAL_SAMPLE_SECONDS  # between two samples of a job's usage
    memory_kinds: MemoryKinds = MemoryKinds()
    job_defaults: JobDefaults | None = None  # None if they cannot be read
    schedules_memory: bool = True
    has_topology: bool = False  # by TopologyPlugin, which does not show a topology.yaml
    min_job_age: float = 300
    rate_limit: RateLimit | None = None  # None also where the account is exempt

    def hides(self, *words: str) -> bool | None:
        """Whether one of these words of PrivateData hides records from the exporter's account."""
        if self.is_operator or self.private_data.isdisjoint((*words, UNREADABLE)):
            return False
        return None if self.is_operator is None or UNREADABLE in self.private_data else True
