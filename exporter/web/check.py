"""Examines every target as the server would serve it."""

import logging
from collections.abc import Callable, Iterator

from exporter.core import words
from exporter.core.settings import Address
from exporter.core.target import Target
from exporter.reports import check
from exporter.reports.check import Check, deadline, measure
from exporter.service import Service
from exporter.settings.schema import Settings, WebSettings
from exporter.slurm.backends.base import Ability
from exporter.slurm.backends.commands import own_account
from exporter.slurm.system import Slurm
from exporter.web import accounts
from exporter.web.accounts import can_tell_accounts
from exporter.web.security import Security, WebPolicy

_LOOPBACK = ("127.0.0.1", "::1", "localhost")


async def examine(settings: Settings, say: Callable[[str], None]) -> bool:
    """Says each target's findings as they come, one target at a time. False if any is a fault."""
    if settings.log.level != "debug":
        logging.getLogger("exporter").setLevel(logging.ERROR)  # the report has its warnings
    policy = Security(settings.web.config_file).policy
    time_limit = settings.refresh.timeout
    faults = 0
    async with Service(settings, authenticated=policy.authenticates, once=True) as service:
        say(f"{policy.scheme}://{settings.web.listen_address}")
        access = [_access(policy, settings.web.listen_address)]
        if not policy.authenticates:
            access += _local_accounts(accounts.allowed_names(settings))
        for finding in access:
            faults += finding.verdict == "FAULT"
            say(str(finding))
        for path, target, slurm in _targets(service):
            say(f"\n{path}")
            for finding in await _findings(target, slurm, time_limit):
                faults += finding.verdict == "FAULT"
                say(str(finding))
    say(f"\n{words.count(faults, 'fault')}" if faults else "\nNo faults")
    return not faults


def _targets(service: Service) -> list[tuple[str, Target, Slurm | None]]:
    paths = {f"/{path}": each for path, each in service.by_path().items()}
    live = {target: slurm for slurm, target in service.slurm.values() if slurm.can(Ability.LIVE)}
    return [(path, each, live.get(each)) for path, each in paths.items() if each.collectors]


async def _findings(target: Target, slurm: Slurm | None, time_limit: float) -> list[Check]:
    found = await measure(target, time_limit)
    if slurm is None:
        return list(check.describe_sources(found))
    scrape = target.begin(deadline(time_limit))
    findings = [each async for each in check.examine_slurm(slurm, scrape)]
    found.statuses = {each.name: each for each in scrape.statuses()} | found.statuses
    return [*findings, *check.describe_sources(found)]


def _local_accounts(names: tuple[str, ...]) -> Iterator[Check]:
    subject = "accounts of this host"
    if accounts.EVERYONE in names:
        yield Check("note", subject, "all of them may read the exporter")
        return
    if not can_tell_accounts():
        text = f"all are refused, because {accounts.KERNEL_IS_SILENT}"
        yield Check("FAULT", subject, text, accounts.KERNEL_FIX)
        return
    known = [name for name in names if accounts.uid_of(name) is not None]
    admitted = ", ".join(dict.fromkeys([own_account(), "root", *known]))
    fix = "if Prometheus, a proxy or an agent runs as another account, give --web.allow-user=NAME"
    yield Check("note", subject, f"only these get an answer: {admitted}", fix)
    for name in names:
        if name not in (*known, *WebSettings().allow_user):
            text = f"--web.allow-user names {name}, but there is no such account"
            yield Check("FAULT", subject, text, "correct the name, or give the uid")


def _access(policy: WebPolicy, address: Address) -> Check:
    has_users = bool(policy.config.basic_auth_users)
    asked = ["a password"] * has_users + ["a client certificate"] * policy.requires_certificate
    text = f"asks for {' and '.join(asked) or 'no password or client certificate'}"
    if address.host in _LOOPBACK or (asked and policy.context):
        return Check("ok", "access", text)
    if asked:
        return Check("note", "access", f"{text}, sent without encryption", "add tls_server_config")
    return Check("note", "access", f"{text}, and is open to the network", "use --web.config.file")
