"""The one place that decides what PrivateData keeps from an endpoint without authentication.

Each privacy class gives the labels that must be empty. The core then sums the series that have
such a label where they add up, and leaves the others out.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from exporter.core.inputs import Derived, Maybe
from exporter.core.scrape import Input, Providers
from exporter.core.withholding import Withheld
from exporter.slurm.config import UNREADABLE, SlurmConfig
from exporter.slurm.inputs import CONFIG


class Restriction(NamedTuple):
    """The words of PrivateData that apply to the endpoint. None stands for all of them."""

    words: frozenset[str] | None
    is_temporary: bool = False


class AccountingAccess(NamedTuple):
    """What slurmdbd's own PrivateData does. None is not known."""

    is_public: bool | None  # sacct shows every job to every user
    hides_jobs: bool | None  # from the exporter's account


OPEN = Restriction(frozenset())
RESTRICTION: Input[Restriction] = Input()
ACCOUNTING_ACCESS: Input[AccountingAccess] = Input()
ACCOUNTING_RESTRICTION: Input[Restriction] = Input()


def restriction(config: SlurmConfig | None) -> Restriction:
    """What cannot be read is private."""
    if config is None or UNREADABLE in config.private_data:
        return Restriction(None, is_temporary=config is None)
    return Restriction(config.private_data)


def accounting_restriction(
    config: SlurmConfig | None, access: AccountingAccess | None
) -> Restriction:
    if (config and not config.has_accounting) or (access and access.is_public):
        return OPEN
    if access and access.is_public is False:
        return Restriction(frozenset({"jobs"}))
    return Restriction(None, is_temporary=access is None)


# For a live cluster whose endpoint asks for no password or certificate.
WITHOUT_AUTHENTICATION: Providers = {
    RESTRICTION: Derived(restriction, Maybe(CONFIG), is_cheap=True),
    ACCOUNTING_RESTRICTION: Derived(
        accounting_restriction, Maybe(CONFIG), Maybe(ACCOUNTING_ACCESS), is_cheap=True
    ),
}


def _hiding(found: Restriction, hidden_by: Mapping[str, Collection[str]]) -> Withheld:
    """`hidden_by` has the labels that each word hides."""
    words = [word for word in hidden_by if found.words is None or word in found.words]
    if not words:
        return Withheld()
    labels = frozenset(label for word in words for label in hidden_by[word])
    is_known = found.words is not None
    reason = f"PrivateData has {','.join(words)}" if is_known else "PrivateData cannot be read"
    return Withheld(labels, reason, found.is_temporary)


def _class(**hidden_by: Collection[str]) -> Input[Withheld]:
    return Derived(lambda found: _hiding(found, hidden_by), RESTRICTION, is_cheap=True)


# Accounts, QOS and projects are often named after people.
_OWNER = ("job_id", "user", "account", "qos", "project", "manager")


def _jobs(found: Restriction) -> Withheld:
    """A user who sees all jobs sees their partitions and nodes too, whatever else is private."""
    owners = {"jobs": _OWNER, "usage": _OWNER}
    if not _hiding(found, owners).labels:
        return Withheld()
    return _hiding(found, {**owners, "partitions": ["partition", "node"], "nodes": ["node"]})


def _accounting(controller: Restriction, database: Restriction) -> Withheld:
    jobs = _jobs(controller)
    if jobs.labels or database == OPEN:
        return jobs
    reason = "slurmdbd's PrivateData has jobs"
    if database.words is None:
        reason = "this account cannot tell whether slurmdbd's PrivateData has jobs"
    return Withheld(frozenset(_OWNER), reason, database.is_temporary)


JOBS: Input[Withheld] = Derived(_jobs, RESTRICTION, is_cheap=True)
ACCOUNTING: Input[Withheld] = Derived(
    _accounting, RESTRICTION, ACCOUNTING_RESTRICTION, is_cheap=True
)
NODES = _class(nodes=["node", "partition"], partitions=["node", "partition"])
PARTITIONS = _class(partitions=["partition"])
RESERVATIONS = _class(reservations=["reservation"])
USERS = _class(jobs=["user"], usage=["user"], users=["user"])
ASSOCIATIONS = _class(
    jobs=["user"],
    users=["user"],
    usage=["user", "account"],
    accounts=["user", "account"],
    partitions=["partition"],
)

NAMES_ALLOWED: Input[bool] = Derived(lambda jobs: not jobs.labels, JOBS, is_cheap=True)
