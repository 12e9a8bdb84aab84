"""The status: what is wrong, the worst first, and then how everything stands."""

from collections.abc import Sequence

from exporter.core import words
from exporter.core.causes import worst_first
from exporter.reports import sources
from exporter.reports.model import Facts, Part, Report, Tone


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
    is_blind = any(each.cause.code == sources.SOURCE_DOWN for each in findings)
    totals = {name: cell for part in parts for name, cell in part.totals.items()}
    return Report(
        title,
        verdict,
        tone,
        evidence="There may be more, because not every source answers." if is_blind else "",
        findings=findings,
        sections=[
            Facts("totals", "At a glance", totals, prominent=True),
            *(section for part in parts for section in part.sections),
        ],
        notes=notes,
    )
