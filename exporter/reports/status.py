"""The status: what is wrong, the worst first, and then how everything stands."""

from collections.abc import Sequence
from dataclasses import replace

from exporter.core import words
from exporter.core.causes import MOST_SEVERE_FIRST, Severity, worst_first
from exporter.reports import sources
from exporter.reports.model import Facts, Finding, Part, Report, Section, Table, Tone


def report(title: str, parts: Sequence[Part]) -> Report:
    findings = [finding for part in parts for finding in part.findings]
    # One user's job matters less than a node or a whole run of the same severity.
    findings.sort(key=lambda each: any(link.kind == "job" for link in each.links))
    order = worst_first(each.cause for each in findings)
    findings.sort(key=lambda each: order.index(each.cause))
    urgent = sum(each.cause.severity != "info" for each in findings)
    notes = [note for part in parts for note in part.notes]
    tone: Tone = findings[0].cause.severity if urgent else "good"
    if urgent:
        verdict = f"{words.count(urgent, 'problem needs', 'problems need')} attention."
    else:
        verdict = "Nothing is urgent" if findings else "No problem was found"
        verdict += " in what can be shown." if notes else "."
        if not (findings or any(_has_content(part) for part in parts)):
            verdict, tone = "No job or run was found.", "info"
    doubt = "There may be more, because not every source answers."
    totals = {name: cell for part in parts for name, cell in part.totals.items()}
    return Report(
        title,
        verdict,
        tone,
        evidence=doubt if is_blind(findings) else "",
        findings=findings,
        sections=[
            Facts("totals", "At a glance", totals, prominent=True),
            *_each_job_once([section for part in parts for section in part.sections]),
        ],
        notes=notes,
    )


def _has_content(part: Part) -> bool:
    """Slurm's count of jobs is evidence even if it is 0. A search that found no run is not."""
    counts = [name for name in part.totals if name.key != "active_runs"]
    return bool(counts or part.notes or any(part.sections))


def is_blind(findings: Sequence[Finding]) -> bool:
    """Whether a source gave no answer."""
    return any(each.cause.code == sources.SOURCE_DOWN for each in findings)


def reaches(shown: Report, severity: Severity) -> bool:
    """Whether something this severe was found. A source that is down finds nothing."""
    found: list[Tone] = [
        each.cause.severity for each in shown.findings if each.cause.code != sources.SOURCE_DOWN
    ]
    if shown.state and (shown.cause or shown.tone != "info"):  # the verdict on one run
        found.append(shown.tone)
    return not set(found).isdisjoint(MOST_SEVERE_FIRST[: MOST_SEVERE_FIRST.index(severity) + 1])


def _each_job_once(sections: Sequence[Section]) -> list[Section]:
    """Worker jobs have a table of their own, so the table of jobs leaves them out."""
    workers = [
        r for s in sections if isinstance(s, Table) and s.key == "worker_jobs" for r in s.rows
    ]
    links = {cell.link for row in workers for cell in row.values() if cell.link}
    return [
        replace(each, rows=[r for r in each.rows if links.isdisjoint(c.link for c in r.values())])
        if isinstance(each, Table) and each.key == "jobs"
        else each
        for each in sections
    ]
