"""Findings about what a live cluster lets the exporter's account see."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from exporter.check.finding import Finding
from exporter.core import withholding
from exporter.core.errors import SourceError
from exporter.core.scrape import Scrape
from exporter.core.withholding import Withheld
from exporter.slurm import privacy
from exporter.slurm.backends import sstat_socket
from exporter.slurm.backends.base import Ability
from exporter.slurm.config import UNREADABLE, SlurmConfig
from exporter.slurm.history.inputs import ACCOUNTING
from exporter.slurm.inputs import CONFIG
from exporter.slurm.system import Slurm

VERSION_TIMEOUT = 10
HELPER_TIMEOUT = 25

_HELPER = "hpc-exporter-sstat"
_HELPER_FIX = (
    f"run 'systemctl enable --now {_HELPER}.socket' as root, "
    f"and give --slurm.sstat-socket=/run/{_HELPER}.sock"
)


async def examine(slurm: Slurm, scrape: Scrape) -> AsyncIterator[Finding]:
    config = await scrape.get(CONFIG)
    yield await _versions(slurm, config)
    if config is None:
        return
    for finding in _rights(config, await scrape.get(privacy.JOBS)):
        yield finding
    yield await _usage(slurm, config)
    # Only a running server has a use for accounting, so no single scrape has asked it.
    is_read = await scrape.get(ACCOUNTING) is not None
    yield _accounting(config, is_read)
    if is_read:
        access = await scrape.get(privacy.ACCOUNTING_ACCESS)
        for finding in _accounting_privacy(access, await scrape.get(privacy.ACCOUNTING)):
            yield finding


async def _versions(slurm: Slurm, config: SlurmConfig | None) -> Finding:
    """Also where the controller is silent, which commands of the wrong version can cause."""
    daemon = "slurmrestd" if config and UNREADABLE in config.private_data else "controller"
    known = [f"{daemon} {config.version if config and config.version else 'unknown'}"]
    with contextlib.suppress(SourceError, OSError):
        async with asyncio.timeout(VERSION_TIMEOUT):
            if version := await slurm.backend.client_version():
                known.append(f"commands {version}")
    return Finding("ok" if config else "note", "Slurm version", ", ".join(known))


def _rights(config: SlurmConfig, jobs: Withheld | None) -> Iterator[Finding]:
    role = ", an operator" if config.is_operator else ""
    role = ", with SlurmUser's rights" if config.is_slurm_user else role
    yield Finding("ok", "account", config.account + role)
    hidden = ",".join(sorted(config.private_data)) or "none"
    if UNREADABLE in config.private_data:
        hidden = "this slurmrestd does not show it"
    if jobs and jobs.labels:
        text = f"{hidden}; series that name a job, a user or an account are withheld"
        yield Finding("note", "PrivateData", text, withholding.FIX)
    else:
        yield Finding("ok", "PrivateData", f"{hidden}; jobs and users are named")
    if config.hides("jobs") is None:
        unsure = "if PrivateData hides jobs from this account, totals are too low"
        yield Finding("note", "account", unsure, "use the token of a Slurm operator")


def _accounting_privacy(
    access: privacy.AccountingAccess | None, withheld: Withheld | None
) -> Iterator[Finding]:
    if access and access.hides_jobs:
        yield Finding(
            "FAULT",
            "accounting",
            "PrivateData in slurmdbd.conf hides other users' jobs from this account",
            "sacctmgr modify user NAME set AdminLevel=Operator; or give --slurm.user=me",
        )
    if withheld and withheld.labels:
        text = f"{withheld.reason}, so figures from accounting name no user or account"
        yield Finding("note", "withheld", text, withholding.FIX)


async def _usage(slurm: Slurm, config: SlurmConfig) -> Finding:
    def note(text: str, fix: str) -> Finding:
        return Finding("note", "job usage", text, fix)

    if not slurm.settings.usage_jobs_per_minute:
        return Finding("ok", "job usage", "turned off by --slurm.usage-jobs-per-minute=0")
    if not slurm.can(Ability.USAGE):
        return note("none: compute nodes accept no token", f"use munge; or {_HELPER_FIX}")
    if not config.gathers_usage:
        return note("none: Slurm does not gather usage", "set JobAcctGatherType in slurm.conf")
    if slurm.settings.sstat_socket:
        return await _helper(slurm.settings.sstat_socket)
    if config.is_slurm_user:
        return Finding("ok", "job usage", "sstat may read every job")
    own = f"sstat may read only the jobs of {config.account}"
    if slurm.settings.user == config.account:
        return Finding("ok", "job usage", own)
    return note(own, f"for every job's usage, {_HELPER_FIX}")


async def _helper(socket: Path) -> Finding:
    """Asks about one step, which need not exist, so that an idle cluster is checked too."""
    try:
        async with asyncio.timeout(HELPER_TIMEOUT):
            await sstat_socket.sstat(socket, "1.batch")
    except (SourceError, TimeoutError) as error:
        fix = (
            f"run 'systemctl enable --now {_HELPER}.socket' as root, and run this check as the "
            f"exporter's account; 'journalctl -u {_HELPER}' shows the helper's errors"
        )
        return Finding("FAULT", "job usage", str(error) or "the sstat helper does not answer", fix)
    return Finding("ok", "job usage", "the sstat helper answers")


def _accounting(config: SlurmConfig, is_read: bool) -> Finding:
    if is_read:
        return Finding("ok", "accounting", "slurmdbd")
    return Finding(
        "note",
        "accounting",
        f"{'slurmrestd has no slurmdb paths' if config.has_accounting else 'none'}: "
        "a job's ending is counted only while the controller still lists it",
        f"scrape more often than MinJobAge ({config.min_job_age:g} s)",
    )
