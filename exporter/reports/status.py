"""The status: what is wrong, the worst first, and then how everything stands."""

from collections.abc import Sequence
from dataclasses import replace

from exporter.core import words
from exporter.core.causes import MOST_SEVERE_FIRST, Severity
from exporter.reports import sources
from exporter.reports.job_cells import JOB_ID
from exporter.reports.model import (
    Cell,
    Facts,
    Finding,
    Part,
    Problems,
    Report,
    Row,
    Section,
    Table,
    Tone,
)
from exporter.slurm.causes import nodes, strain

_OF_THE_CLUSTER = ("events", "nodes", "nodes_out_of_service", "partitions")
_INSTEAD = {"cpus_in_use": "cpus_free", "gpus_in_use": "gpus_free"}
_ALERTS = nodes.ALERTS | strain.ALERTS | sources.ALERTS


def report(title: str, parts: Sequence[Part], *, is_of_cluster: bool = False) -> Report:
    """The verdict on a whole cluster is about its own problems. Its users' come further down."""
    findings = [
        each if each.is_of_users else replace(each, alert=_ALERTS.get(each.cause.code, ""))
        for part in parts
        for each in part.findings
    ]
    findings.sort(key=lambda each: (is_of_cluster and each.is_of_users, *_place(each)))
    of_users = [each for each in findings if is_of_cluster and each.is_of_users]
    own = findings[: len(findings) - len(of_users)]
    notes = [note for part in parts for note in part.notes]
    tone: Tone = own[0].cause.severity if _urgent(own) else "good"
    evidence = ["There may be more, because not every source answers."] if is_blind(own) else []
    if urgent := _urgent(own):
        whose = " of the cluster" if of_users else ""
        verdict = (
            f"{words.count(urgent, f'problem{whose} needs', f'problems{whose} need')} attention."
        )
    else:
        verdict = "Nothing is urgent" if findings else "No problem was found"
        verdict = (
            "No problem of the cluster was found" if _urgent(of_users) and not own else verdict
        )
        verdict += " for the cluster" if _urgent(of_users) and own else ""
        verdict += " in what can be shown." if notes else "."
        if not (findings or any(_has_content(part) for part in parts)):
            verdict, tone = "No job or run was found.", "info"
            evidence.append("Slurm's jobs were not read. To see them, squeue must be on PATH.")
    if count := _urgent(of_users):
        evidence.append(f"Users' jobs and runs have {words.count(count, 'problem')}, further down.")
    sections = _each_job_once([section for part in parts for section in part.sections])
    return Report(
        title,
        verdict,
        tone,
        evidence=" ".join(evidence),
        findings=findings,
        sections=[
            Facts("totals", "At a glance", _totals(parts), prominent=True, is_first=is_of_cluster),
            *(each for each in sections if each.key in _OF_THE_CLUSTER),
            Problems("of_users", "Problems of users' jobs and runs", of_users),
            *(each for each in sections if each.key not in _OF_THE_CLUSTER),
        ],
        notes=notes,
        is_live=True,
    )


def _place(finding: Finding) -> tuple[int, bool]:
    """One user's job matters less than a node or a whole run of the same severity."""
    is_of_jobs = any(link.kind == "job" for link in finding.links)
    return MOST_SEVERE_FIRST.index(finding.cause.severity), is_of_jobs


def _urgent(findings: Sequence[Finding]) -> int:
    return sum(each.cause.severity != "info" for each in findings)


def _totals(parts: Sequence[Part]) -> Row:
    """A reader gets what is free in place of what is in use. JSON has both."""
    totals = {name: cell for part in parts for name, cell in part.totals.items()}
    known = {name.key for name, cell in totals.items() if cell.value is not None}
    return {
        name: Cell(cell.value, "") if _INSTEAD.get(name.key) in known else cell
        for name, cell in totals.items()
    }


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
    links = {row[JOB_ID].link for row in workers}
    return [
        replace(each, rows=[row for row in each.rows if row[JOB_ID].link not in links])
        if isinstance(each, Table) and each.key == "jobs"
        else each
        for each in sections
    ]
