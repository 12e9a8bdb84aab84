"""What reports say about their sources."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from exporter.core import words
from exporter.core.causes import Cause
from exporter.core.source import Monitored, Status
from exporter.reports import cells
from exporter.reports.model import Cell, Field, Finding, Row, Table

SOURCE_DOWN = "source_down"
ALERTS = {SOURCE_DOWN: "HpcExporterSourceDown", "source_partial": "HpcExporterPartialView"}
_CHECK = "Run `hpc-exporter check`, which names the fix."
_MAX_TOLD = 3
_OF_THE_CONTROLLER = (("squeue", "scontrol-config"), ("slurmrestd-jobs", "slurmrestd-nodes"))
_UP = cells.state("up", "good")


def failures(statuses: Iterable[Status]) -> list[str]:
    """A sentence for each source that gave no reading."""
    told = (
        f"{each.name} is down: {each.error.rstrip('.')}."
        if each.error
        else f"{each.name} has not answered yet."
        for each in statuses
        if each.reading is None
    )
    return list(dict.fromkeys(told))  # a command may ask accounting more than one question


def notes(told: list[str]) -> list[str]:
    return [f"This report may lack something. {each}" for each in told]


def down(told: list[str]) -> Finding:
    """`told` has a sentence for each source."""
    title = f"{words.count(len(told), 'source gives', 'sources give')} no answer"
    return Finding(title, Cause(SOURCE_DOWN, " ".join(told[:_MAX_TOLD]), _CHECK, "critical"))


def findings(statuses: list[Status]) -> Iterator[Finding]:
    if told := failures(statuses):
        silent = {each.name for each in statuses if each.reading is None}
        is_controller = any(silent.issuperset(names) for names in _OF_THE_CONTROLLER)
        yield replace(down(told), title="Slurm gives no answer") if is_controller else down(told)
    for each in statuses:
        if each.reading and each.reading.faults:
            fault, _, fix = each.reading.faults[0].partition("; fix: ")
            cause = Cause("source_partial", f"{each.name}: {fault}.", f"{fix}." if fix else _CHECK)
            yield Finding("A source leaves something out", cause)


def table(by_path: Mapping[str, Iterable[Monitored]]) -> Table:
    """`by_path` has the sources of each address that Prometheus can scrape."""
    rows = [
        _row(source, path if len(by_path) > 1 else "")
        for path, sources in by_path.items()
        for source in sources
    ]
    note = "A source is read only when a scrape or a page needs it."
    return Table("sources", "Sources", rows, note=note)


def _row(source: Monitored, path: str) -> Row:
    last, took = source.last_success_time, source.duration
    if source.error:
        state = cells.state("down", "critical")
    elif last:
        state = cells.state("partial view", "warning") if source.is_partial else _UP
    else:
        state = cells.state("being read" if source.busy else "not read yet")
    return {
        Field("source", "Source"): cells.text(source.name),
        Field("path", "Served at"): cells.text(path),
        Field("state", "State"): state,
        Field("last_success_time", "Last good reading"): cells.instant(last),
        Field("seconds", "Took"): cells.UNKNOWN
        if took is None
        else Cell(took, f"{took:.2f} s", is_amount=True),
        Field("errors", "Errors"): cells.number(source.errors),
        Field("last_error", "Last error"): Cell(source.last_error, source.last_error or ""),
    }
