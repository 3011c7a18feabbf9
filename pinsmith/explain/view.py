"""What `explain` found, for the terminal and as JSON."""

from __future__ import annotations

from typing import Any

from pinsmith.base.advice import Command, Prose, advice
from pinsmith.checks.finding import NOTE, Report
from pinsmith.explain.blame import UNCLEAR
from pinsmith.explain.causes import BLAMED, RULED_OUT, Cause, Explanation
from pinsmith.explain.wording import why_unblamed
from pinsmith.knowledge.torch import TORCH
from pinsmith.output import console, findings
from pinsmith.output.quoting import shell_setting

_INDENT = 11
_SEARCH = Command("fix", program=("COMMAND",))


def _mending(cause: Cause, report: Report) -> Prose | None:
    """What to type. `report` is the gate's: a bare `install` mends what that finds in the job."""
    finding = cause.finding
    if cause.worth == RULED_OUT:
        return None
    is_about_torch = TORCH in finding.subjects and str(finding.fix).startswith("install ")
    mended = {each.key for each in report.findings if each.severity != NOTE and not each.bystander}
    if cause.confirmed and finding.key in mended and (finding.fixes or is_about_torch):
        return Command("install")
    for fix in finding.fixes:
        if fix.install and not (fix.remove or fix.env):
            return Command("install", fix.install)
        if fix.only_sets:
            return "; ".join(shell_setting(name, value) for name, value in fix.env)
    return _SEARCH if finding.fixes or finding.source or cause.worth >= BLAMED else None


def as_json(explanation: Explanation, report: Report) -> dict[str, Any]:
    causes = [
        {
            **findings.finding_json(cause.finding),
            "confirmed": cause.confirmed,
            "command": _mending(cause, report),
        }
        for cause in explanation.causes
    ]
    return {"causes": causes} if causes else {"causes": [], "reason": why_unblamed(explanation.blame)}


def show(explanation: Explanation, report: Report, title: str) -> None:
    for cause in explanation.causes:
        finding = cause.finding
        label, style = ("cause", "error") if cause.confirmed else ("possibly", "warning")
        if cause.worth == RULED_OUT:
            label, style = "ruled out", "dim"
        console.say(f"{finding.what} [{finding.id}]", style, label=label, indent=_INDENT)
        if cause.worth == RULED_OUT:
            continue
        if finding.why:
            console.say(finding.why, indent=_INDENT)
        if finding.fix:
            console.say(advice("fix: ", finding.fix), "bold", indent=_INDENT)
        if command := _mending(cause, report):
            console.say(advice("run: ", command), "bold", indent=_INDENT)
    if not explanation.causes:
        console.say(
            f"no cause is known: {why_unblamed(explanation.blame)}",
            "warning",
            label="unknown",
            indent=_INDENT,
        )
        if explanation.blame and explanation.blame.kind == UNCLEAR and explanation.blame.callers:
            console.say(advice("If it used to work, try other versions: ", _SEARCH), indent=_INDENT)
    elif not any(cause.confirmed for cause in explanation.causes):
        hint = "If the log is of another image, name that with --python or --from."
        console.say(f"Not confirmed by {title}. {hint}", "dim", indent=_INDENT)
        return
    console.say(f"Compared with {title}.", "dim", indent=_INDENT)
    if not explanation.causes and explanation.blame is None:
        console.suggest("To examine the image without a log:", Command("check"))
