"""Findings and reports, for the terminal and as JSON."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Iterable
from typing import Any, TextIO

from pinsmith.base.text import counted, listed
from pinsmith.checks.declared import MISSING
from pinsmith.checks.finding import ERROR, NOTE, Finding, Report, Skipped
from pinsmith.checks.gate import is_repairable
from pinsmith.output import console
from pinsmith.output.console import INDENT
from pinsmith.output.suggestions import completed


def finding_json(finding: Finding) -> dict[str, Any]:
    place = {"file": finding.file, "line": finding.line} if finding.file else {}
    return {
        "id": finding.id,
        "severity": finding.severity,
        "subjects": list(finding.subjects),
        "message": finding.message,
        "fix": completed(finding.fix),
        "source": finding.source,
        **place,
    }


def skipped_json(skipped: Iterable[Skipped]) -> list[dict[str, str]]:
    return [{"check": item.check, "reason": completed(item.reason)} for item in skipped]


def report_json(report: Report) -> dict[str, Any]:
    findings = [finding_json(finding) for finding in report.findings]
    return {"ok": report.ok, "findings": findings, "skipped": skipped_json(report.skipped)}


def show_finding(finding: Finding, stream: TextIO | None = None) -> None:
    place = ":".join(str(part) for part in (finding.file, finding.line) if part)
    what = f"{place}: {finding.what}" if place else finding.what
    console.say(
        f"{what} [{finding.id}]", finding.severity, label=finding.severity, indent=INDENT, stream=stream
    )
    if finding.why and finding.severity != NOTE:
        console.say(finding.why, indent=INDENT, stream=stream)
    if finding.fix:
        console.say(f"fix: {completed(finding.fix)}", "bold", indent=INDENT, stream=stream)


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
            # A plan brings in all that the job lacks; what a bystander or a project needs has to be named.
            is_foreign = any(each.bystander or each.file for each in missing)
            fix = shlex.join(["pinsmith", "install", *(names if is_foreign else ())])
            group = Finding(MISSING, severity, tuple(names), what, fix=fix)
            findings = [group if each is missing[0] else each for each in findings if each not in missing[1:]]
    return findings


def show_skipped(skipped: Iterable[Skipped], stream: TextIO | None = None) -> None:
    if console.quiet:
        return
    by_reason: dict[str, list[str]] = {}
    for item in skipped:
        by_reason.setdefault(str(item.reason), []).append(item.check)
    for reason, checks in by_reason.items():
        console.say(
            f"{listed(checks, 3)}: {completed(reason)}", "dim", label="skipped", indent=INDENT, stream=stream
        )


def tally(report: Report) -> str:
    counts = {"error": len(report.errors), "warning": len(report.warnings)}
    return listed(counted(number, noun) for noun, number in counts.items() if number) or "no problems"


def show_report(report: Report, title: str, foreseen: Report, stream: TextIO | None = None) -> None:
    """`foreseen` is the gate's part of it. No install mends a script, or an import that fails by surprise."""
    stream = stream or sys.stdout
    show_findings(report.findings, stream)
    show_skipped(report.skipped, stream)
    console.conclude(report.ok, f"{tally(report)} in {title}", stream)
    keys = {finding.key for finding in foreseen.findings}
    shown = (each for each in report.findings if each.key in keys and not each.file)
    repairable = {each.severity for each in shown if is_repairable(each)}
    if ERROR in repairable or (repairable and report.strict):
        console.suggest("To repair it:", "pinsmith install", stream=stream)
    elif repairable and not console.quiet:
        console.suggest("To see what would clear the warnings:", "pinsmith plan", stream=stream)


def show_no_job(profile: str) -> None:
    """Where nothing is installed to go wrong, "no problems" alone would mislead."""
    console.suggest("No training stack is installed. To add one:", f"pinsmith install --profile {profile}")
