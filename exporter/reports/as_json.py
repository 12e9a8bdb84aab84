"""A report as JSON: each section under its key, with values in place of words."""

import json
from collections.abc import Iterable

from exporter.reports.model import (
    Facts,
    Finding,
    Grid,
    NoReportError,
    Problems,
    Quotation,
    Report,
    Row,
    Script,
    Table,
)


def render(report: Report) -> str:
    """ASCII only, so that no character of a user's text can act on a terminal."""
    document = {
        "title": report.title,
        "summary": report.summary or None,
        "state": report.state or None,
        "severity": report.tone if report.tone not in ("good", "") else None,
        "cause": report.cause or None,
        **report.answers,
        "verdict": report.verdict,
        "evidence": report.evidence or None,
        "next_step": report.next_step or None,
        "findings": [_finding(each) for each in report.findings],
        **{each.key: _section(each) for each in report.sections if not isinstance(each, Problems)},
        "omitted": {
            each.key: each.omitted
            for each in report.sections
            if isinstance(each, Table) and each.omitted
        },
        "notes": report.notes,
    }
    return json.dumps(document, indent=2)


def render_each(answers: Iterable[Report | NoReportError]) -> str:
    texts = (
        render(each) if isinstance(each, Report) else render_refusal(str(each)) for each in answers
    )
    return "[\n" + ",\n".join(texts) + "\n]"


def render_refusal(message: str) -> str:
    return json.dumps({"error": message})


def _finding(finding: Finding) -> dict[str, object]:
    cause = finding.cause
    return {
        "title": finding.title,
        "summary": finding.summary or None,
        "severity": cause.severity,
        "cause": cause.code,
        "evidence": cause.evidence,
        "next_step": cause.next_step,
        "jobs": [each.name for each in finding.links if each.kind == "job"],
        "managers": [each.name for each in finding.links if each.kind == "manager"],
        "alert": finding.alert or None,
    }


def _section(section: Facts | Table | Grid | Script | Quotation) -> object:
    match section:
        case Facts():
            return _values(section.row)
        case Table():
            return [_values(row) for row in section.rows]
        case Grid():
            return section.counts
        case Script():
            return {"lines": section.lines, "note": section.note or None}
        case Quotation():
            return {"path": section.path, "lines": section.lines, "note": section.note or None}


def _values(row: Row) -> dict[str, object]:
    return {name.key: cell.value for name, cell in row.items() if name.key}
