"""Findings and reports, for the terminal and as JSON."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any, TextIO

from pinsmith.checks.declared import MISSING
from pinsmith.checks.finding import NOTE, Finding, Report, Skipped
from pinsmith.output import console
from pinsmith.text import counted, listed

_INDENT = 9


def finding_json(finding: Finding) -> dict[str, Any]:
    place = {"file": finding.file, "line": finding.line} if finding.file else {}
    return {
        "id": finding.id,
        "severity": finding.severity,
        "subjects": list(finding.subjects),
        "message": finding.message,
        "fix": finding.fix,
        "source": finding.source,
        **place,
    }


def skipped_json(skipped: Iterable[Skipped]) -> list[dict[str, str]]:
    return [{"check": item.check, "reason": item.reason} for item in skipped]


def report_json(report: Report) -> dict[str, Any]:
    findings = [finding_json(finding) for finding in report.findings]
    return {"ok": report.ok, "findings": findings, "skipped": skipped_json(report.skipped)}


def show_finding(finding: Finding, stream: TextIO | None = None) -> None:
    place = ":".join(str(part) for part in (finding.file, finding.line) if part)
    what = f"{place}: {finding.what}" if place else finding.what
    console.say(
        f"{what} [{finding.id}]", finding.severity, label=finding.severity, indent=_INDENT, stream=stream
    )
    if finding.why and finding.severity != NOTE:
        console.say(finding.why, indent=_INDENT, stream=stream)
    if finding.fix:
        console.say(f"fix: {finding.fix}", "bold", indent=_INDENT, stream=stream)


def show_findings(findings: Iterable[Finding], stream: TextIO | None = None) -> None:
    for finding in _grouped(list(findings)):
        if finding.severity != NOTE or not console.quiet:
            show_finding(finding, stream)


def _grouped(findings: list[Finding]) -> list[Finding]:
    """A bare `--no-deps` leaves a dozen packages out, which reads better as one finding."""
    for severity in {finding.severity for finding in findings}:
        missing = [each for each in findings if (each.id, each.severity) == (MISSING, severity)]
        if len(missing) > 2:
            names = [finding.subjects[0] for finding in missing]
            what = f"{len(names)} required packages are not installed: {listed(names, len(names))}"
            group = Finding(MISSING, severity, tuple(names), what, missing[0].why, "install them")
            findings = [group if each is missing[0] else each for each in findings if each not in missing[1:]]
    return findings


def show_skipped(skipped: Iterable[Skipped], stream: TextIO | None = None) -> None:
    if console.quiet:
        return
    by_reason: dict[str, list[str]] = {}
    for item in skipped:
        by_reason.setdefault(item.reason, []).append(item.check)
    for reason, checks in by_reason.items():
        console.say(f"{listed(checks, 3)}: {reason}", "dim", label="skipped", indent=_INDENT, stream=stream)


def tally(report: Report) -> str:
    counts = {"error": len(report.errors), "warning": len(report.warnings)}
    return listed(counted(number, noun) for noun, number in counts.items() if number) or "no problems"


def show_report(report: Report, title: str, repair: str = "", stream: TextIO | None = None) -> None:
    """`repair` is the command to suggest if the report fails."""
    stream = stream or sys.stdout
    show_findings(report.findings, stream)
    show_skipped(report.skipped, stream)
    label, style = ("ok", "ok") if report.ok else ("failed", "error")
    console.say(f"{tally(report)} in {title}", style, label=label, indent=_INDENT, stream=stream)
    if repair and not report.ok:
        console.say("To repair it:", indent=_INDENT, stream=stream)
        console.command(repair, stream)
