"""Fair share, by account and by user."""

from collections.abc import Sequence

from exporter.core.inputs import derived
from exporter.core.metrics import OMITTED, Samples, Table
from exporter.core.target import Collector
from exporter.slurm import caps, privacy
from exporter.slurm.cluster import Share
from exporter.slurm.inputs import SETTINGS, Command, Query, RestPath
from exporter.slurm.parse import cluster, rest_cluster
from exporter.slurm.settings import SlurmSettings

_share = Table("share", "account user partition")
SHARES = _share.gauge(
    "slurm_share_assigned",
    "Fair-share shares of the user, or of the account if user is empty. --slurm.max-users keeps "
    "the users with the most usage (RawShares).",
)
NORMALIZED_SHARES = _share.gauge(
    "slurm_share_assigned_ratio",
    "The fair-share shares of the user or account, as a fraction of all shares on its level. "
    "Without Fair Tree, it is a fraction of the whole cluster's (NormShares).",
)
USAGE = _share.gauge(
    "slurm_share_usage_seconds",
    "The fair-share usage of the user or account, in billing units multiplied by seconds. It "
    "decays over time. An account includes everything below it, so do not add levels up "
    "(RawUsage).",
)
NORMALIZED_USAGE = _share.gauge(
    "slurm_share_usage_ratio",
    "The fair-share usage of the user or account, as a fraction of the cluster's usage "
    "(NormUsage).",
)
EFFECTIVE_USAGE = _share.gauge(
    "slurm_share_effective_usage_ratio",
    "The effective usage of the user or account, which Slurm compares with "
    "slurm_share_assigned_ratio (EffectvUsage).",
)
FACTOR = _share.gauge(
    "slurm_share_factor",
    "The fair-share factor of job priority, from 0 to 1. A user without usage in the account has "
    "only this share series (FairShare).",
)
LEVEL_FACTOR = _share.gauge(
    "slurm_share_level_factor",
    "With Fair Tree, the shares of the user or account divided by its usage, on its level. Below "
    "1 means that it used more than its share, and +Inf that it used nothing (LevelFS).",
)
PARENT = Table("share").gauge(
    "slurm_share_account_info",
    "Always 1. The label parent is the account above this one (Account).",
    "account parent",
)


def build(shares: Sequence[Share], settings: SlurmSettings) -> Samples:
    samples = Samples()
    if not any(share.factor or share.usage for share in shares):
        return samples  # Slurm has worked nothing out: it is just starting, or has no fair share
    chosen, omitted = caps.choose_users(
        ((each.user, each.usage or 0) for each in shares), settings.max_users
    )
    for share in shares:
        if share.user not in chosen:
            continue
        labels = (share.account, share.user, share.partition)
        if share.user and share.usage == 0:  # most users of a large site
            samples.set(FACTOR, labels, share.factor)
            continue
        samples.set(USAGE, labels, share.usage)
        if share.parent and not share.user:
            samples.set(PARENT, (share.account, share.parent), 1)
        if share.user or share.account != "root":  # the top of the tree is compared with nothing
            samples.set(SHARES, labels, share.shares)
            samples.set(NORMALIZED_SHARES, labels, share.normalized_shares)
            samples.set(NORMALIZED_USAGE, labels, share.normalized_usage)
            samples.set(EFFECTIVE_USAGE, labels, share.effective_usage)
            samples.set(FACTOR, labels, share.factor)
            if share.level_factor or share.shares == 0:  # any other 0 stands for none
                samples.set(LEVEL_FACTOR, labels, share.level_factor)
    samples.set(OMITTED, ("share",), omitted)
    return samples


_SSHARE = ("sshare", "--all", "--noheader", "--parsable2", f"--format={cluster.SHARE_FORMAT}")
ASSOCIATIONS = Query(
    Command("sshare", _SSHARE, cluster.shares),
    RestPath("shares", rest_cluster.shares),
    recording="sshare.txt",
    is_slow=True,
    exists=lambda config: config.has_accounting and config.has_fair_share,
    hidden_by="usage",
)
COLLECTOR = Collector(
    "share",
    derived(build, ASSOCIATIONS, SETTINGS),
    privacy=privacy.ASSOCIATIONS,
)
