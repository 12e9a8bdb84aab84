"""Findings about what a live cluster lets the exporter's account see."""

import asyncio
import contextlib
from collections.abc import Iterator

from exporter.check.finding import Finding
from exporter.core.errors import SourceError
from exporter.slurm.backends.commands import Commands
from exporter.slurm.config import UNREADABLE, SlurmConfig
from exporter.slurm.settings import SlurmSettings
from exporter.slurm.system import resolve_user

VERSION_TIMEOUT = 10


async def versions(settings: SlurmSettings, site: SlurmConfig | None) -> Finding:
    """Also where the controller is silent, which commands of the wrong version can cause."""
    daemon = "slurmrestd" if site and UNREADABLE in site.private_data else "controller"
    known = [f"{daemon} {site.version if site and site.version else 'unknown'}"]
    if not settings.rest_url:
        with contextlib.suppress(SourceError, OSError):
            async with asyncio.timeout(VERSION_TIMEOUT):
                printed = await Commands(settings).text("squeue", "--version")
            known += [f"commands {version}" for version in printed.split()[-1:]]
    return Finding("ok" if site else "note", "Slurm version", ", ".join(known))


def rights(settings: SlurmSettings, site: SlurmConfig, *, names_allowed: bool) -> Iterator[Finding]:
    role = ", with SlurmUser's rights" if site.is_slurm_user else ", an operator" * site.is_operator
    yield Finding("ok", "account", site.account + role)
    hidden = ",".join(sorted(site.private_data)) or "none"
    if UNREADABLE in site.private_data:
        hidden = "this slurmrestd does not show it"
    if names_allowed:
        yield Finding("ok", "PrivateData", f"{hidden}; jobs and users are named")
    else:
        yield Finding(
            "note",
            "PrivateData",
            f"{hidden}; series that name a job or a user are withheld",
            "ask for a password or client certificate with --web.config.file; "
            "or give --slurm.publish-private",
        )
    if UNREADABLE in site.private_data and not site.is_operator:
        unsure = "if PrivateData hides jobs from this account, totals are too low"
        yield Finding("note", "account", unsure, "use the token of a Slurm operator")
    yield _usage(settings, site)
    yield _accounting(settings, site)


def _usage(settings: SlurmSettings, site: SlurmConfig) -> Finding:
    def note(text: str, fix: str) -> Finding:
        return Finding("note", "job usage", text, fix)

    if not settings.usage_jobs_per_minute:
        return Finding("ok", "job usage", "turned off by --slurm.usage-jobs-per-minute=0")
    if settings.rest_url or Commands(settings).uses_token:
        return note("none: compute nodes accept no token", "use the commands, with munge")
    if not site.gathers_usage:
        return note("none: Slurm gathers none", "set JobAcctGatherType in slurm.conf")
    if site.is_slurm_user:
        return Finding("ok", "job usage", "sstat may read every job")
    own = f"sstat may read only the jobs of {site.account}"
    if resolve_user(settings.user) == site.account:
        return Finding("ok", "job usage", own)
    return note(own, "run as SlurmUser to have every job's usage")


def _accounting(settings: SlurmSettings, site: SlurmConfig) -> Finding:
    if site.has_accounting and not settings.rest_url:
        return Finding("ok", "accounting", "slurmdbd")
    return Finding(
        "note",
        "accounting",
        f"{'not read' if site.has_accounting else 'none'}: "
        "a job's ending is counted only while the controller still lists it",
        f"scrape more often than MinJobAge ({site.min_job_age:g} s)",
    )
