"""Examines every target as the server would serve it."""

import logging
import math
from collections.abc import Callable

from msgspec.structs import replace

from exporter.check import slurm as slurm_findings
from exporter.check import sources
from exporter.check.finding import Finding, counted
from exporter.check.survey import plan, survey
from exporter.core.scrape import Target
from exporter.service import Service
from exporter.settings.schema import Settings
from exporter.settings.values import Address, Duration
from exporter.slurm.settings import SlurmSettings
from exporter.slurm.system import Slurm
from exporter.web.security import Policy, Security

_LOOPBACK = ("127.0.0.1", "::1", "localhost")


async def examine(settings: Settings, say: Callable[[str], None]) -> bool:
    """Says each target's findings as they come, one target at a time. False if any is a fault."""
    if settings.log.level != "debug":
        logging.getLogger("exporter").setLevel(logging.ERROR)  # the report has its warnings
    policy = Security(settings.web.config_file).policy
    patience = settings.refresh.timeout
    read_once = replace(settings.refresh, min_interval=Duration(math.inf))
    faults = 0
    async with Service(
        replace(settings, refresh=read_once), authenticated=policy.authenticates
    ) as service:
        say(f"{policy.scheme}://{settings.web.listen_address}")
        say(str(_access(policy, settings.web.listen_address)))
        for path, target, cluster in _targets(service):
            say(f"\n{path}")
            own = settings.clusters.get(cluster or "", settings.slurm)
            is_saved = own.jobs_file or own.nodes_file or (settings.demo and not cluster)
            slurm = None if cluster is None or is_saved else service.slurm.get(cluster)
            for finding in await _findings(target, slurm, own, patience):
                faults += finding.verdict == "FAULT"
                say(str(finding))
    say(f"\n{counted(faults, 'fault')}" if faults else "\nNo faults")
    return not faults


def _targets(service: Service) -> list[tuple[str, Target, str | None]]:
    """Each with its key in `service.slurm`, if it can have one."""
    targets: list[tuple[str, Target, str | None]] = [("/metrics", service.metrics, "")]
    targets += [(f"/probe?cluster={name}", each, name) for name, each in service.clusters.items()]
    targets += [(f"/probe?manager={name}", each, None) for name, each in service.managers.items()]
    return [each for each in targets if each[1].collectors]


async def _findings(
    target: Target, slurm: Slurm | None, settings: SlurmSettings, patience: float
) -> list[Finding]:
    found = await survey(target, patience)
    if slurm is None:
        return list(sources.describe(found))
    scrape = plan(patience)
    site = await slurm.read_site(scrape)
    findings = [await slurm_findings.versions(settings, site)]
    if site:
        allowed = await slurm.names_allowed(scrape)
        findings += slurm_findings.rights(settings, site, names_allowed=allowed)
        # Only a running server has a use for sacct, so no single scrape has asked it.
        if site.has_accounting and (sacct := target.sources.by_name.get("sacct")):
            await scrape.read(sacct)
            found.readers.setdefault(sacct, [])
    return [*findings, *sources.describe(found)]


def _access(policy: Policy, address: Address) -> Finding:
    has_users = bool(policy.config.basic_auth_users)
    asked = ["a password"] * has_users + ["a client certificate"] * policy.requires_certificate
    text = f"asks for {' and '.join(asked) or 'no password or client certificate'}"
    if address.host in _LOOPBACK or (asked and policy.context):
        return Finding("ok", "access", text)
    if asked:
        return Finding("note", "access", f"{text}, sent in the clear", "add tls_server_config")
    return Finding("note", "access", f"{text}, and is open to the network", "use --web.config.file")
