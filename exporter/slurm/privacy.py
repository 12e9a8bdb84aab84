"""The one place that decides what PrivateData keeps from an endpoint without authentication.

Each privacy class gives the labels that must be empty. The core then sums the series that have
such a label where they add up, and leaves the others out. Where the exporter reads only one
person's jobs, a total is as private as they are.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple, TypeVar

from exporter.core.inputs import (
    Input,
    Providers,
    Scrape,
    constant,
    optional,
    step,
)
from exporter.core.withholding import Withheld
from exporter.slurm.config import UNREADABLE, SlurmConfig
from exporter.slurm.inputs import CONFIG, LISTING

T = TypeVar("T")

# PrivateData is read again at least this often, and is not trusted this much later than that.
SETTING_INTERVAL, SETTING_GRACE = 60, 30


class Restriction(NamedTuple):
    """The words of PrivateData that apply to the endpoint. None stands for all of them."""

    words: frozenset[str] | None
    is_temporary: bool = False


class AccountingAccess(NamedTuple):
    """What slurmdbd's own PrivateData does. None is not known."""

    is_public: bool | None  # sacct shows every job to every user
    hides_jobs: bool | None  # from the exporter's account
    may_learn: bool = False  # `is_public` is unknown only for now


OPEN = Restriction(frozenset())
IS_RESTRICTED: Input[bool] = Input()  # whoever asks may be any user
RESTRICTION: Input[Restriction] = Input()
ACCOUNTING_ACCESS: Input[AccountingAccess] = Input()
ACCOUNTING_RESTRICTION: Input[Restriction] = Input()
_IS_ONE_PERSONS: Input[bool] = Input()  # the jobs that the exporter reads; None is not known


async def _restriction(_: Scrape, config: SlurmConfig | None) -> Restriction:
    """What cannot be read is private."""
    if config is None or UNREADABLE in config.private_data:
        return Restriction(None, is_temporary=config is None)
    return Restriction(config.private_data)


async def _accounting_restriction(
    _: Scrape, config: SlurmConfig | None, access: AccountingAccess | None
) -> Restriction:
    if (config and not config.has_accounting) or (access and access.is_public):
        return OPEN
    if access and access.is_public is False:
        return Restriction(frozenset({"jobs"}))
    return Restriction(None, is_temporary=access is None or access.may_learn)


async def _is_one_persons(scrape: Scrape, config: SlurmConfig | None) -> bool | None:
    """Where the settings do not tell, only the jobs of a second user show that none is hidden."""
    if config and (hides_jobs := config.hides("jobs")) is not None:
        return hides_jobs
    if (queue := await scrape.get(LISTING)) is None:
        return None
    first = config.account if config else next((job.user for job in queue.jobs), "")
    return False if not queue.is_partial and any(job.user != first for job in queue.jobs) else None


def providers(*, is_restricted: bool, user: str | None) -> Providers:
    """`is_restricted` is for a live cluster whose endpoint asks for no password or certificate."""
    if not is_restricted:
        everything = constant(OPEN)
        return {
            IS_RESTRICTED: constant(False),
            RESTRICTION: everything,
            ACCOUNTING_RESTRICTION: everything,
            _IS_ONE_PERSONS: constant(False),
        }
    config = optional(CONFIG)
    return {
        IS_RESTRICTED: constant(True),
        RESTRICTION: step(_restriction, config),
        ACCOUNTING_RESTRICTION: step(_accounting_restriction, config, optional(ACCOUNTING_ACCESS)),
        _IS_ONE_PERSONS: constant(True) if user else step(_is_one_persons, config, also=[LISTING]),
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
    async def withheld(_: Scrape, found: Restriction) -> Withheld:
        return _hiding(found, hidden_by)

    return step(withheld, RESTRICTION)


# Accounts, QOS and projects are often named after people.
_OWNER = ("job_id", "user", "account", "qos", "project", "manager")


def _without_totals(withheld: Withheld, is_one_persons: bool | None) -> Withheld:
    if is_one_persons is False or not (withheld.labels and withheld.has_totals):
        return withheld
    return replace(
        withheld,
        reason=f"{withheld.reason}, and totals {'would' if is_one_persons else 'could'} show "
        "one person's jobs",
        is_temporary=withheld.is_temporary or is_one_persons is None,
        has_totals=False,
    )


async def _jobs(_: Scrape, found: Restriction, is_one_persons: bool | None) -> Withheld:
    """A user who sees all jobs sees their partitions and nodes too, whatever else is private."""
    owners = {"jobs": _OWNER, "usage": _OWNER}
    if not _hiding(found, owners).labels:
        return Withheld()
    places = {"partitions": ["partition", "node"], "nodes": ["node"]}
    return _without_totals(_hiding(found, {**owners, **places}), is_one_persons)


async def _accounting(
    _: Scrape, jobs: Withheld, database: Restriction, is_one_persons: bool | None
) -> Withheld:
    if jobs.labels or database == OPEN:
        return jobs
    reason = "slurmdbd's PrivateData has jobs"
    if database.words is None:
        cannot = "cannot tell at present" if database.is_temporary else "cannot tell"
        reason = f"this account {cannot} whether slurmdbd's PrivateData has jobs"
    withheld = Withheld(frozenset(_OWNER), reason, database.is_temporary)
    return _without_totals(withheld, is_one_persons)


async def _only_accounting(
    _: Scrape, withheld: Withheld, access: AccountingAccess | None
) -> Withheld:
    return _without_totals(withheld, bool(access and access.hides_jobs))


async def _accounting_totals(
    scrape: Scrape, jobs: Withheld, is_one_persons: bool | None
) -> Withheld | None:
    return jobs if is_one_persons is False else await scrape.get(ACCOUNTING)


JOBS = step(_jobs, RESTRICTION, optional(_IS_ONE_PERSONS))
ACCOUNTING = step(_accounting, JOBS, ACCOUNTING_RESTRICTION, optional(_IS_ONE_PERSONS))
# For figures that accounting feeds and that name no owner. They outlast an outage of slurmdbd.
ACCOUNTING_TOTALS = step(_accounting_totals, JOBS, optional(_IS_ONE_PERSONS), also=[ACCOUNTING])
# For figures that the listing has no part in. slurmdbd may show the account only its own jobs.
ONLY_ACCOUNTING = step(_only_accounting, ACCOUNTING, optional(ACCOUNTING_ACCESS))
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


async def allows(scrape: Scrape, kind: Input[Withheld]) -> bool:
    """Whether this privacy class withholds nothing in this scrape."""
    withheld = await scrape.get(kind)
    return withheld is not None and not withheld.labels


def if_public(kind: Input[Withheld], records: Input[T]) -> Input[T]:
    """The records as evidence for something else. They are not read where they are withheld."""

    async def read(scrape: Scrape) -> T | None:
        return await scrape.get(records) if await allows(scrape, kind) else None

    return step(read, also=[kind, records])
