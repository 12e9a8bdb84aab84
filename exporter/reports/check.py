"""What `hpc-exporter check` finds out about each source, and about the account's rights."""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from exporter.core import withholding, words
from exporter.core.errors import SourceError
from exporter.core.inputs import Scrape
from exporter.core.source import Status
from exporter.core.target import Target
from exporter.core.thresholds import THRESHOLDS
from exporter.core.withholding import Withheld
from exporter.service import NAMES
from exporter.slurm import lookup, privacy
from exporter.slurm.backends import one_job
from exporter.slurm.backends.base import Ability
from exporter.slurm.config import UNREADABLE, SlurmConfig
from exporter.slurm.inputs import CONFIG
from exporter.slurm.ledger.history import ACCOUNTING
from exporter.slurm.model import Job, Queue
from exporter.slurm.system import Slurm
from exporter.workqueue.logs.model import Logs
from exporter.workqueue.model import Listing, Manager


class Check(NamedTuple):
    """A `note` is a limit that may be intended. A `FAULT` loses series or makes numbers wrong."""

    verdict: Literal["ok", "note", "FAULT"]
    subject: str
    text: str
    fix: str = ""

    def __str__(self) -> str:
        lines = [f"  {self.verdict:<6}{self.subject:<23} {self.text}"]
        lines += [f"{'fix:':>31} {self.fix}"] if self.fix else []
        return "\n".join(map(words.printable, lines))  # anyone can write a catalog's records


@dataclass
class Measurement:
    seconds: float = 0
    series: Counter[str] = field(default_factory=Counter)  # by collector
    failed_collectors: set[str] = field(default_factory=set)
    withheld: dict[str, list[str]] = field(default_factory=dict)  # the collectors, by the reason
    statuses: dict[str, Status] = field(default_factory=dict)  # by source
    readers: dict[str, list[str]] = field(default_factory=dict)  # the collectors, by source


async def measure(target: Target, time_limit: float) -> Measurement:
    """The target's sources must keep their readings: it is scraped again for each collector."""
    found, started = Measurement(), time.monotonic()
    whole = await target.collect(deadline(time_limit), NAMES)
    found.seconds = time.monotonic() - started
    found.statuses = {each.name: each for each in whole.statuses}
    for each in whole.outcomes:
        if each.samples and each.samples.count:
            found.series[each.collector] += each.samples.count
        if not each.succeeded:
            found.failed_collectors.add(each.collector)
        if each.withheld:
            found.withheld.setdefault(each.withheld, []).append(each.collector)
    for name in found.series:
        for source in (await target.collect(deadline(time_limit), [name])).statuses:
            found.readers.setdefault(source.name, []).append(name)
    return found


def deadline(time_limit: float) -> float:
    """One that outwaits every reading."""
    return time.monotonic() + time_limit + 1


MOST_VERSIONS = 5

# By the beginning of a source's name. The error itself often names a narrower fix.
_FIXES = {
    "catalog:": "check the address (the usual port is 9097), and that catalog_server runs there",
    "manager:": "check that the manager runs and calls wait, its address, and the settings "
    "--workqueue.tls and --workqueue.password-file",
    "file:": "give a file that this account can read, of the kind that its flag expects",
    "log:": "give a log, a folder or a glob that this account can read",
    "slurmrestd": "check --slurm.rest-url, --slurm.token-file and --slurm.ca-file",
    "sstat": "first fix any fault of 'job usage' above; then let this host reach slurmd on the "
    "nodes, or set --slurm.usage-jobs-per-minute=0",
    "sacct": "check that slurmdbd runs, and that this host can reach it",
}
_COMMAND_FIX = "make '{}' work for this account on this host, with the same slurm.conf"


_OPERATOR_FIX = (
    "sacctmgr modify user NAME set AdminLevel=Operator (a new user first needs "
    "'sacctmgr add user NAME account=ACCOUNT'); or give --slurm.user=me"
)


def describe_sources(found: Measurement) -> Iterator[Check]:
    for status in found.statuses.values():
        yield from _describe_source(status, found)
    for reason, names in found.withheld.items():
        text = f"{reason}, so these collectors withhold series: {', '.join(dict.fromkeys(names))}"
        yield Check("note", "withheld", text, withholding.FIX)
    for name in sorted(found.failed_collectors):
        yield Check("FAULT", name, "a fault in the exporter", "report the traceback above")
    each = ", ".join(f"{name} {count:,}" for name, count in found.series.items()) or "none"
    yield Check("ok", "series", f"{found.series.total():,} in {found.seconds:.2f} s: {each}")


def _describe_source(source: Status, found: Measurement) -> Iterator[Check]:
    took, reading = f"{source.duration or 0:.2f} s", source.reading
    if reading is None:
        yield Check("FAULT", source.name, f"{took}; {source.error or 'no answer'}", _fix(source))
        return
    readers = found.readers.get(source.name, [])
    series = sum(found.series[name] for name in readers)
    used = f"used for {series:,} series ({', '.join(readers)})" if readers else ""
    yield Check("ok", source.name, "; ".join(filter(None, (took, _contents(reading.value), used))))
    for fault in reading.faults:
        text, _, fix = fault.partition("; fix: ")
        yield Check("FAULT", source.name, text, fix or _fix(source))
    if reading.partial and not reading.faults:
        yield Check(
            "FAULT",
            source.name,
            "PrivateData hides other users' records from this account, so totals are too low",
            _OPERATOR_FIX,
        )
    if (skipped := reading.skipped) and not reading.faults:
        yield Check("note", source.name, f"{words.count(skipped, 'record')} could not be read")


def _fix(source: Status) -> str:
    if "PrivateData hides this" in (source.error or ""):
        return _OPERATOR_FIX
    known = (fix for prefix, fix in _FIXES.items() if source.name.startswith(prefix))
    return next(known, _COMMAND_FIX.format(source.name.partition("-")[0]))


def _contents(value: Any) -> str:
    match value:
        case Queue():
            return words.count(len(value.jobs), "job record")
        case [Job(), *_]:
            return words.count(len(value), "job record")
        case Manager():
            return _versions([value])
        case Logs():
            runs = words.count(len(value.runs), "run")
            return f"{runs}, {words.count(len(value.workflows), 'workflow')}"
        case [Listing(), *_]:
            managers = [manager for listing in value for manager in listing.managers]
            factories = sum(len(listing.factories) for listing in value)
            versions = f" ({_versions(managers)})" if managers else ""
            return (
                f"{words.count(len(managers), 'manager')}{versions}, "
                f"{words.count(factories, 'factory', 'factories')}"
            )
    return ""


def _versions(managers: Sequence[Manager]) -> str:
    versions = sorted({f"{each.engine} {each.version}".strip() for each in managers})
    return ", ".join(versions[:MOST_VERSIONS] + ["..."] * (len(versions) > MOST_VERSIONS))


VERSION_TIMEOUT = 10
HELPER_TIMEOUT = 25

_HELPER = "hpc-exporter-sstat"
_HELPER_FIX = (
    f"run 'systemctl enable --now {_HELPER}.socket' as root, "
    f"and give --slurm.sstat-socket=/run/{_HELPER}.sock"
)


async def examine_slurm(slurm: Slurm, scrape: Scrape) -> AsyncIterator[Check]:
    config = await scrape.get(CONFIG)
    yield await _slurm_versions(slurm, config)
    if config is None:
        return
    for finding in _rights(config, await scrape.get(privacy.JOBS)):
        yield finding
    yield await _usage(slurm, config)
    async for finding in _tuned_partitions(scrape):
        yield finding
    # Only a running server has a use for accounting, so no single scrape has asked it.
    is_read = await scrape.get(ACCOUNTING) is not None
    yield _accounting(config, is_read)
    if is_read:
        access = await scrape.get(privacy.ACCOUNTING_ACCESS)
        for finding in _accounting_privacy(access, await scrape.get(privacy.ACCOUNTING)):
            yield finding


async def _slurm_versions(slurm: Slurm, config: SlurmConfig | None) -> Check:
    """Also where the controller is silent, which commands of the wrong version can cause."""
    daemon = "slurmrestd" if config and UNREADABLE in config.private_data else "controller"
    known = [f"{daemon} {config.version if config and config.version else 'unknown'}"]
    with contextlib.suppress(SourceError, OSError):
        async with asyncio.timeout(VERSION_TIMEOUT):
            if version := await slurm.backend.client_version():
                known.append(f"commands {version}")
    return Check("ok" if config else "note", "Slurm version", ", ".join(known))


def _rights(config: SlurmConfig, jobs: Withheld | None) -> Iterator[Check]:
    role = ", an operator" if config.is_operator else ""
    role = ", with SlurmUser's rights" if config.is_slurm_user else role
    yield Check("ok", "account", config.account + role)
    hidden = ",".join(sorted(config.private_data)) or "none"
    if UNREADABLE in config.private_data:
        hidden = "this slurmrestd does not show it"
    if jobs and jobs.labels:
        text = f"{hidden}; series that name a job, a user or an account are withheld"
        yield Check("note", "PrivateData", text, withholding.FIX)
    else:
        yield Check("ok", "PrivateData", f"{hidden}; jobs and users are named")
    if config.hides("jobs") is None:
        unsure = "if PrivateData hides jobs from this account, totals are too low"
        yield Check("note", "account", unsure, "use the token of a Slurm operator")


async def _tuned_partitions(scrape: Scrape) -> AsyncIterator[Check]:
    """Only a note, because one file can serve several clusters."""
    limits = await scrape.get(THRESHOLDS)
    if limits and limits.partitions and (partitions := await scrape.get(lookup.PARTITIONS)):
        names = [each.name for each in partitions]
        if unknown := sorted(limits.partitions.keys() - names):
            yield Check(
                "note",
                "--rules.config",
                f"this cluster has no partition {words.some(unknown)}, so its settings do nothing",
                f"write each name as Slurm does, in the same case: {words.some(names, shown=20)}",
            )


def _accounting_privacy(
    access: privacy.AccountingAccess | None, withheld: Withheld | None
) -> Iterator[Check]:
    if access and access.hides_jobs:
        yield Check(
            "FAULT",
            "accounting",
            "PrivateData in slurmdbd.conf hides other users' jobs from this account",
            _OPERATOR_FIX,
        )
    if withheld and withheld.labels:
        text = f"{withheld.reason}, so figures from accounting name no user or account"
        yield Check("note", "withheld", text, withholding.FIX)


async def _usage(slurm: Slurm, config: SlurmConfig) -> Check:
    def note(text: str, fix: str) -> Check:
        return Check("note", "job usage", text, fix)

    if not slurm.settings.usage_jobs_per_minute:
        return Check("ok", "job usage", "turned off by --slurm.usage-jobs-per-minute=0")
    if not slurm.can(Ability.USAGE):
        return note("none: compute nodes accept no token", f"use munge; or {_HELPER_FIX}")
    if not config.gathers_usage:
        return note("none: Slurm does not gather usage", "set JobAcctGatherType in slurm.conf")
    if slurm.settings.sstat_socket:
        return await _helper(slurm.settings.sstat_socket)
    if config.is_slurm_user:
        return Check("ok", "job usage", "sstat may read every job")
    own = f"sstat may read only the jobs of {config.account}"
    if slurm.settings.user == config.account:
        return Check("ok", "job usage", own)
    return note(own, f"for every job's usage, {_HELPER_FIX}")


async def _helper(socket: Path) -> Check:
    """Asks about one step, which need not exist, so that an idle cluster is checked too."""
    try:
        async with asyncio.timeout(HELPER_TIMEOUT):
            await one_job.ask_helper(socket, "1.batch")
    except (SourceError, TimeoutError) as error:
        fix = (
            f"run 'systemctl enable --now {_HELPER}.socket' as root, and run this check as the "
            f"exporter's account; 'journalctl -u {_HELPER}' shows the helper's errors"
        )
        return Check("FAULT", "job usage", str(error) or "the sstat helper does not answer", fix)
    return Check("ok", "job usage", "the sstat helper answers")


def _accounting(config: SlurmConfig, is_read: bool) -> Check:
    if is_read:
        return Check("ok", "accounting", "slurmdbd")
    return Check(
        "note",
        "accounting",
        f"{'slurmrestd has no slurmdb paths' if config.has_accounting else 'none'}: "
        "a job's ending is counted only while the controller still lists it",
        f"scrape more often than MinJobAge ({config.min_job_age:g} s)",
    )
