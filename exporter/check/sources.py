"""Findings about each source of a target."""

from collections.abc import Iterator, Sequence
from typing import Any

from exporter.check.finding import Finding, counted
from exporter.check.measurement import Measurement
from exporter.core import withholding
from exporter.core.source import Status
from exporter.slurm.model import Job
from exporter.slurm.queue import Queue
from exporter.workqueue.logs.model import Logs
from exporter.workqueue.model import Listing, Manager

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


def describe(found: Measurement) -> Iterator[Finding]:
    for status in found.statuses.values():
        yield from _describe_source(status, found)
    for reason, names in found.withheld.items():
        text = f"{reason}, so these collectors withhold series: {', '.join(dict.fromkeys(names))}"
        yield Finding("note", "withheld", text, withholding.FIX)
    for name in sorted(found.failed_collectors):
        yield Finding("FAULT", name, "a fault in the exporter", "report the traceback above")
    each = ", ".join(f"{name} {count:,}" for name, count in found.series.items()) or "none"
    yield Finding("ok", "series", f"{found.series.total():,} in {found.seconds:.2f} s: {each}")


def _describe_source(source: Status, found: Measurement) -> Iterator[Finding]:
    took, reading = f"{source.duration or 0:.2f} s", source.reading
    if reading is None:
        yield Finding("FAULT", source.name, f"{took}; {source.error or 'no answer'}", _fix(source))
        return
    readers = found.readers.get(source.name, [])
    series = sum(found.series[name] for name in readers)
    used = f"used for {series:,} series ({', '.join(readers)})" if readers else ""
    yield Finding(
        "ok", source.name, "; ".join(filter(None, (took, _contents(reading.value), used)))
    )
    for fault in reading.faults:
        text, _, fix = fault.partition("; fix: ")
        yield Finding("FAULT", source.name, text, fix or _fix(source))
    if reading.partial and not reading.faults:
        yield Finding(
            "FAULT",
            source.name,
            "PrivateData hides other users' records from this account, so totals are too low",
            "sacctmgr modify user NAME set AdminLevel=Operator; or give --slurm.user=me",
        )
    if (skipped := reading.skipped) and not reading.faults:
        yield Finding("note", source.name, f"{counted(skipped, 'record')} could not be read")


def _fix(source: Status) -> str:
    known = (fix for prefix, fix in _FIXES.items() if source.name.startswith(prefix))
    return next(known, _COMMAND_FIX.format(source.name.partition("-")[0]))


def _contents(value: Any) -> str:
    match value:
        case Queue():
            return counted(len(value.jobs), "job record")
        case [Job(), *_]:
            return counted(len(value), "job record")
        case Manager():
            return _versions([value])
        case Logs():
            return f"{counted(len(value.runs), 'run')}, {counted(len(value.workflows), 'workflow')}"
        case [Listing(), *_]:
            managers = [manager for listing in value for manager in listing.managers]
            factories = sum(len(listing.factories) for listing in value)
            versions = f" ({_versions(managers)})" if managers else ""
            return (
                f"{counted(len(managers), 'manager')}{versions}, "
                f"{counted(factories, 'factory', 'factories')}"
            )
    return ""


def _versions(managers: Sequence[Manager]) -> str:
    versions = sorted({f"{each.engine} {each.version}".strip() for each in managers})
    return ", ".join(versions[:MOST_VERSIONS] + ["..."] * (len(versions) > MOST_VERSIONS))
