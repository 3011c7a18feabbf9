"""Findings and reports, for the terminal and as JSON."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, TextIO

from pinsmith.base.advice import Command, Prose, advice
from pinsmith.base.text import counted, listed
from pinsmith.checks.declared import MISSING
from pinsmith.checks.finding import ERROR, NOTE, Finding, Report, Skipped
from pinsmith.checks.gate import is_repairable
from pinsmith.checks.windows import UNMET
from pinsmith.output import console
from pinsmith.output.console import INDENT
from pinsmith.output.settings import ExactCommand, render

_SMALLEST_GROUP = 3  # from this many on, missing packages are shown as one finding


def finding_json(finding: Finding) -> dict[str, Any]:
    """Return one finding as `--json` prints it."""
    data: dict[str, Any] = {
        "id": finding.id,
        "severity": finding.severity,
        "subjects": list(finding.subjects),
        "message": finding.message,
        "fix": render(finding.fix),
        "source": finding.source,
    }
    if finding.file:
        data["file"] = finding.file
        data["line"] = finding.line
    return data


def skipped_json(skipped: Iterable[Skipped]) -> list[dict[str, str]]:
    """Return the skipped checks as `--json` prints them."""
    return [{"check": item.check, "reason": render(item.reason)} for item in skipped]


def report_json(report: Report) -> dict[str, Any]:
    """Return a report as `--json` prints it."""
    findings = [finding_json(finding) for finding in report.findings]
    return {"ok": report.ok, "findings": findings, "skipped": skipped_json(report.skipped)}


def headline(finding: Finding) -> str:
    """Return a finding's first line: where it is, what is wrong, and its id."""
    text = f"{finding.what} [{finding.id}]"
    if finding.file and finding.line:
        return f"{finding.file}:{finding.line}: {text}"
    return f"{finding.file}: {text}" if finding.file else text


def show_finding(finding: Finding, stream: TextIO | None = None) -> None:
    """Print what is wrong, why it matters, and what to type."""
    console.say(headline(finding), finding.severity, label=finding.severity, indent=INDENT, stream=stream)
    if finding.why and finding.severity != NOTE:
        console.say(finding.why, indent=INDENT, stream=stream)
    if finding.fix:
        console.say(advice("fix: ", finding.fix), "bold", indent=INDENT, stream=stream)


def show_findings(findings: Iterable[Finding], stream: TextIO | None = None) -> None:
    """Print the findings. `--quiet` drops the notes."""
    for finding in _group_missing(list(findings)):
        if finding.severity != NOTE or not console.is_quiet():
            show_finding(finding, stream)


def _group_missing(findings: list[Finding]) -> list[Finding]:
    """Merge the missing packages of each severity. An install with `--no-deps` can leave out a dozen."""
    missing: dict[str, list[Finding]] = {}
    for finding in findings:
        if finding.id == MISSING:
            missing.setdefault(finding.severity, []).append(finding)
    shown = []
    for finding in findings:
        if finding.id != MISSING or len(missing[finding.severity]) < _SMALLEST_GROUP:
            shown.append(finding)
        elif finding is missing[finding.severity][0]:
            shown.append(_merge_missing(missing[finding.severity]))
    return shown


def _merge_missing(missing: list[Finding]) -> Finding:
    names = tuple(finding.subjects[0] for finding in missing)
    what = f"{len(names)} required packages are not installed: {listed(names, len(names))}"
    # An install adds all that the job lacks. What a bystander or a project needs has to be named.
    fix = Command("install")
    if any(finding.bystander or finding.file for finding in missing):
        fix = Command("install", names)
    return Finding(MISSING, missing[0].severity, names, what, fix=fix)


def _fold_unmet(findings: Sequence[Finding], project_root: str) -> list[Finding]:
    """On a laptop, most of a project is not installed. That says nothing of whether it will build."""
    unmet = [each for each in findings if each.id == UNMET and each.file and each.severity != NOTE]
    if not unmet:
        return list(findings)
    folded = unmet[0]
    if len(unmet) > 1:
        names = list(dict.fromkeys(each.subjects[0] for each in unmet))
        files = list(dict.fromkeys(each.file or "" for each in unmet))
        what = f"the image does not meet the requirements on {listed(names)} in {listed(files, 3)}"
        folded = replace(folded, what=what, why="", file=None, line=None)
    preflight = ExactCommand("preflight", (project_root,))
    fix = advice(folded.fix, "; or, to see whether the project will build elsewhere, ", preflight)
    others = set(unmet[1:])
    return [replace(folded, fix=fix) if each is unmet[0] else each for each in findings if each not in others]


def show_skipped(skipped: Iterable[Skipped], stream: TextIO | None = None) -> None:
    """Print the checks that could not run, with one line for each reason. `--quiet` drops them."""
    if console.is_quiet():
        return
    checks_by_reason: dict[Prose, list[str]] = {}
    for item in skipped:
        checks_by_reason.setdefault(item.reason, []).append(item.check)
    for reason, checks in checks_by_reason.items():
        text = advice(f"{listed(checks, 3)}: ", reason)
        console.say(text, "dim", label="skipped", indent=INDENT, stream=stream)


def tally(report: Report) -> str:
    """Count the problems in words, as in "2 errors and 1 warning"."""
    counts = []
    if report.errors:
        counts.append(counted(len(report.errors), "error"))
    if report.warnings:
        counts.append(counted(len(report.warnings), "warning"))
    if not counts:
        return "no problems"
    return listed(counts)


def show_verdict(
    report: Report, title: str, stream: TextIO | None = None, project_root: str | None = None
) -> None:
    """Print the findings, the skipped checks, and whether the image passes.

    With `project_root`, the project's unmet requirements are shown as one finding.
    """
    show_findings(_fold_unmet(report.findings, project_root) if project_root else report.findings, stream)
    show_skipped(report.skipped, stream)
    console.conclude(report.ok, f"{tally(report)} in {title}", stream)


def suggest_repair(report: Report, gate_report: Report, stream: TextIO | None = None) -> None:
    """Suggest `install` or `plan`, if that would help.

    Only the gate's findings count. An install fixes neither a script nor an import that fails by surprise.
    """
    gate_keys = {finding.key for finding in gate_report.findings}
    severities = set()
    for finding in report.findings:
        if finding.key in gate_keys and is_repairable(finding):
            severities.add(finding.severity)
    if not severities:
        return
    if ERROR in severities or report.strict:
        console.suggest("To repair it:", Command("install"), stream=stream)
    elif not console.is_quiet():
        console.suggest("To see what would clear the warnings:", Command("plan"), stream=stream)


def show_no_job(profile: str) -> None:
    """Suggest a profile. With nothing installed that could go wrong, "no problems" alone would mislead."""
    install = Command("install", ("--profile", profile))
    console.suggest("No training stack is installed. To add one:", install)
